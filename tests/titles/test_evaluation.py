import pytest

from lacuna_client.errors import Invalid
from lacuna_workers.evaluation.titles import evaluate_titles, generation_scores
from tests.crae.topics import interactions, train_without_encoder


def test_hidden_titles_are_kept_from_training_and_scored_beside_the_baselines(data):
    shown = []

    def train(data):
        shown.extend(filter(None, data.catalogue.texts))
        return train_without_encoder(data)

    figures = evaluate_titles(data, train)
    assert len(shown) == pytest.approx(0.8 * sum(map(bool, data.catalogue.titles)), rel=0.1)
    decoder = figures["decoder"]
    assert decoder["copied"] < figures["nearest neighbour"]["copied"] == 1
    assert decoder["chrf"] > 25
    assert decoder["fill@5"] > figures["bigram, word before"]["fill@5"]


def test_a_title_is_copied_if_it_is_a_known_one_or_holds_a_long_one():
    made = ["Two Words", "two words and more", "On one two three four", "On one two three four"]
    scores = generation_scores(made, made, known=["two words", "One two three four"])
    assert scores == pytest.approx({"bleu": 100, "chrf": 100, "distinct": 0.75, "copied": 0.75})


def test_a_catalogue_without_titles_cannot_be_evaluated():
    with pytest.raises(Invalid, match="Too few items"):
        evaluate_titles(interactions(30, 30, untitled=30), train_without_encoder)

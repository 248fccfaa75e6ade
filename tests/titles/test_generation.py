from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lacuna.models.recommender.model import Recommender
from lacuna.models.text.words import is_word, split
from lacuna.models.titles import Prompt, Titler
from lacuna_client.errors import Conflict, Invalid
from lacuna_client.types.titles import MAX_CANDIDATES
from tests.crae.topics import (
    TOPICS,
    UNTITLED,
    catalogue,
    interactions,
    topic_of,
    train_without_encoder,
    with_feedback,
)


def untitled(model):
    return [Prompt(factor) for factor in model.factors[:UNTITLED]]


def titles(found):
    return [[candidate.title for candidate in candidates] for candidates in found]


def trained_on(texts):
    """Each item has one reader, who also likes the next item."""
    likes = np.eye(len(texts)) + np.eye(len(texts), k=1)
    return Recommender(train_without_encoder(with_feedback(catalogue(texts), likes)))


def test_an_untitled_item_gets_a_new_title_on_its_readers_topic(data, model, titler):
    made = [best for (best,) in titles(titler.generate(untitled(model)))]
    assert list(map(topic_of, made)) == [item % 3 for item in range(UNTITLED)]
    assert set(made).isdisjoint(data.catalogue.titles)


def test_the_paper_preset_writes_titles_too():
    model = Recommender(train_without_encoder(interactions(120, 60, untitled=3), "paper"))
    made = Titler(model).generate([Prompt(factor) for factor in model.factors[:3]])
    assert [topic_of(best) for (best,) in titles(made)] == [0, 1, 2]


def test_a_title_keeps_to_the_words_of_its_description(model, titler):
    nouns = TOPICS[2][1]
    animals = model.embed([" ".join(nouns)])[0]
    made = titler.generate([Prompt(embedding=animals, text=f"All about {noun}.") for noun in nouns])
    assert [noun in best for noun, (best,) in zip(nouns, titles(made), strict=True)] == [True] * len(nouns)


def test_a_shelf_name_is_on_topic_and_shorter_than_a_title(model, titler):
    (name,), (title,) = titles(titler.generate([Prompt(items=range(13, 40, 3)), Prompt(model.factors[13])]))
    assert topic_of(name) == 1
    assert len(name) < len(title)


@given(st.integers(0, 2**32 - 1), st.integers(1, MAX_CANDIDATES), st.booleans())
def test_whatever_the_factor_every_candidate_is_well_formed(data, model, titler, seed, n, sample):
    factor = np.random.default_rng(seed).standard_normal(model.factors.shape[1], np.float32)
    (candidates,) = titler.generate([Prompt(factor)], n, sample, seed)
    made, scores = zip(*candidates, strict=True)
    assert len(set(made)) == n
    assert list(scores) == sorted(scores, reverse=True)
    assert sum(scores) == pytest.approx(1)
    known = [["^", *split(title), "$"] for title in data.catalogue.titles]
    pairs = {pair for tokens in known for pair in pairwise(tokens)}
    for title in made:
        tokens = split(title)
        # In this very case, so there is no special token, odd capital or cut-off ending.
        assert pairs.issuperset(pairwise(["^", *tokens, "$"])), title
        long = [token for token in tokens if is_word(token) and len(token) > 3]
        assert len(set(long)) == len(long), title
        assert title.count("(") == title.count(")"), title


def test_sampling_follows_its_seed(model, titler):
    first, again, other = (titles(titler.generate(untitled(model), sample=True, seed=s)) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("sample", [False, True])
def test_a_title_does_not_depend_on_the_rest_of_its_batch(model, titler, sample):
    prompts = [*untitled(model), Prompt(), Prompt(items=[20, 23])]
    alone = [titles(titler.generate([prompt], sample=sample))[0] for prompt in prompts]
    together = titles(titler.generate(prompts * 40, sample=sample))
    assert alone[UNTITLED] == []
    # Matrix products round differently with their shape, which can turn a near tie.
    assert np.mean([one == other for one, other in zip(alone * 40, together, strict=True)]) > 0.9


@pytest.mark.parametrize(
    "parts",
    [
        [["История ", "Краткий курс "], ["русской ", "новой ", "древней "], ["музыки", "поэзии", "науки"]],
        [["现代", "古典", "中国"], ["音乐", "文学", "哲学"], ["入门", "简史"]],
        [["تاريخ ", "دليل "], ["الموسيقى ", "الفلسفة ", "الرواية "], ["العربية", "الحديثة", "القديمة"]],
        [["आधुनिक ", "प्राचीन "], ["हिन्दी ", "भारतीय ", "उर्दू "], ["साहित्य", "संगीत", "कविता"]],
    ],
    ids=["Cyrillic", "Han", "Arabic", "Devanagari"],
)
def test_in_any_script_a_new_title_is_made_of_the_parts_of_others(parts):
    every = list(map("".join, product(*parts)))
    missing = every[::4]
    model = trained_on(["", *(title for title in every if title not in missing)])
    assert Titler(model).generate([Prompt(model.factors[0])])[0][0].title in missing


def test_with_one_title_to_learn_from_that_is_the_answer():
    model = trained_on(["", "Bye bye bye (the remix"])
    assert titles(Titler(model).generate([Prompt(model.factors[0])], 3)) == [["Bye bye bye (the remix"]]


def test_with_no_title_to_learn_from_the_error_says_what_to_do():
    with pytest.raises(Conflict, match="Give some items a title"):
        Titler(trained_on(["", ""]))


@pytest.mark.parametrize("n", [0, MAX_CANDIDATES + 1])
def test_the_number_of_candidates_is_limited(titler, n):
    with pytest.raises(Invalid, match=f"from 1 to {MAX_CANDIDATES}"):
        titler.generate([], n)

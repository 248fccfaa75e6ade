import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lacuna.models.artifact import Artifact
from lacuna.models.text.word_vectors import WordVectors
from lacuna.models.text.words import WILDCARD, Lexicon, join, located, split
from lacuna_workers.training.recommender.word_vectors import fit_word_vectors


@given(st.text() | st.text("ab1 -'.,(学习ーกิ्क_"))
def test_joining_the_tokens_gives_the_text_back(text):
    assert join(split(text)) == " ".join(unicodedata.normalize("NFC", text).split())


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Web 2.0: it's peer-to-peer", ["Web", "2.0", ": ", "it's", "peer", "-", "to", "-", "peer"]),
        ("机器学习 in Python入门", ["机", "器", "学", "习", " ", "in", "Python", "入", "门"]),
        ("हिन्दी साहित्य", ["हिन्दी", "साहित्य"]),
        ("Война и мир", ["Война", "и", "мир"]),
        ("ألف ليلة", ["ألف", "ليلة"]),
    ],
)
def test_any_script_is_split(text, tokens):
    assert split(text) == tokens


def test_located_tokens_point_into_the_text_as_typed():
    text = "  Cafe\u0301   ___,  yes"
    tokens, spans = located(text)
    assert tokens == ["Café", "___", ", ", "yes"]
    assert [text[start:end] for start, end in spans] == ["Cafe\u0301", "___", ",  ", "yes"]


def spellings(*titles):
    lexicon = Lexicon.of([split(title) for title in titles], 100)
    return set(lexicon.spellings)


def test_words_are_spelled_in_the_prevailing_style():
    sentences = ["Learning with Bayesian belief networks", "Folding of small RNA chains"]
    assert {"Bayesian", "RNA", "learning", "graphs"} <= spellings(*sentences, "Learning Large Graphs")
    assert {"Story", "of", "Toy"} <= spellings("Toy Story", "Lord of the Rings", "The Toy Maker")


def test_a_word_beyond_the_limit_is_the_wildcard():
    lexicon = Lexicon.of([split("a a a b b c")], 2)
    assert lexicon.numbers(["A", "b", "c"]) == [2, 3, WILDCARD]


def test_word_vectors_relate_words_that_never_meet(tmp_path):
    texts = [
        "cat purrs",
        "kitten purrs",
        "cat fur",
        "kitten fur",
        "car fuel",
        "van fuel",
        "car road",
        "van road",
    ]
    fit_word_vectors(texts, 2).to_artifact().save(tmp_path / "words")
    vectors = WordVectors.from_artifact(Artifact.load(tmp_path / "words"))
    cat, kitten, van, unknown = vectors.embed(["Cat", "kitten", "van", "zebra"])
    assert cat @ kitten > 0.9
    assert cat @ van < 0
    assert not unknown.any()


@pytest.mark.parametrize("texts", [[], ["", "?"], ["one"], ["same words"] * 3])
def test_word_vectors_of_next_to_nothing_are_finite(texts):
    embedded = fit_word_vectors(texts, 8).embed(["one", "same", ""])
    assert embedded.shape == (3, 8)
    assert np.isfinite(embedded).all()

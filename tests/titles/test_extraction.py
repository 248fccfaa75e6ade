"""Titles from descriptions."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lacuna.models.artifact import Artifact
from lacuna.models.recommender.model import Recommender
from lacuna.models.text.words import is_word, split
from lacuna.models.titles import Prompt, Titler
from lacuna.models.titles.extraction import features
from lacuna.models.titles.extraction.passage import Passage
from lacuna_workers.training.monitor import Monitor
from lacuna_workers.training.titles import train_extractor
from lacuna_workers.training.titles.network import TaggerNetwork
from tests.crae.topics import catalogue, train_without_encoder, with_feedback

PRODUCTS = ["desk lamp", "tea towel", "wall clock", "soap dish", "coat hook", "bread bin", "door mat"]
MATERIALS = ["oak", "brass", "linen", "glass", "enamel", "bamboo"]


def product(brand, material, kind):
    """A title, and a description that has its parts late and in another order."""
    description = f"Free delivery on large orders. This {kind} is made of {material}. It comes from {brand}."
    return f"{brand} {material} {kind}".upper(), description


@pytest.fixture(scope="module")
def goods():
    rng = np.random.default_rng(0)
    brands = ["".join(rng.choice(list("abdeiklmnorstu"), 6)).title() for _ in range(80)]
    rows = [product(brand, rng.choice(MATERIALS), rng.choice(PRODUCTS)) for brand in brands]
    return catalogue(*map(list, zip(*rows, strict=True)))


@pytest.fixture(scope="module")
def version(goods):
    return train_without_encoder(with_feedback(goods, np.eye(80) + np.eye(80, k=1)))


@pytest.fixture(scope="module")
def learned(version):
    return Titler(Recommender(version))


@pytest.fixture(scope="module")
def unlearned(version):
    """As a version from before titles were learned from descriptions."""
    manifest = {name: value for name, value in version.manifest.items() if name != "extractor"}
    return Titler(Recommender(Artifact(manifest, version.arrays)))


def written(titler, description, n=1, **options):
    return [found.title for found in titler.generate([Prompt(text=description)], n, **options)[0]]


def test_the_catalogues_pairs_teach_which_parts_make_a_title_and_in_what_order(learned):
    title, description = product("Quixby", "copper", "salad bowl")
    ((best,),) = learned.generate([Prompt(text=description)])
    assert best.title == title and best.score > 0.7


@pytest.mark.parametrize(
    ("description", "title"),
    [
        ("Rechargeable USB bicycle light, 400 lumen, waterproof", "RECHARGEABLE USB BICYCLE LIGHT"),
        ("<p>This sturdy <b>picnic</b> basket is what you need.</p><p>Buy it</p>", "STURDY PICNIC BASKET"),
        ("Not tested on animals. A gentle lavender shampoo that we love.", "GENTLE LAVENDER SHAMPOO"),
        ("Diese schöne Tasse ist nicht spülmaschinenfest", "SCHÖNE TASSE"),
        ("手工陶瓷茶杯。适合送给朋友。", "手工陶瓷茶杯"),
    ],
)
def test_with_no_pairs_a_title_is_the_leading_phrase_in_the_catalogues_case(unlearned, description, title):
    ((best,),) = unlearned.generate([Prompt(text=description)])
    assert best.title == title and best.score < 0.7


def test_a_description_unlike_the_catalogues_gets_its_leading_phrase_and_a_modest_score(learned):
    ((best,),) = learned.generate([Prompt(text="Rechargeable USB bicycle light, 400 lumen, waterproof")])
    assert best.title == "RECHARGEABLE USB BICYCLE LIGHT" and best.score < 0.6


@pytest.mark.parametrize(
    "description", ["N/A", "TODO", "No description available.", "12345", "<br>", "A great product!"]
)
def test_a_placeholder_gives_no_title(learned, description):
    assert written(learned, description) == []


def test_sentence_case_keeps_the_capitals_that_were_meant(titler):
    assert written(titler, "The Hubble pictures of iPhone covers") == ["Hubble pictures of iPhone covers"]
    assert written(titler, "FROZEN NASA TELESCOPE MIRRORS") == ["Frozen NASA telescope mirrors"]


@pytest.mark.parametrize(
    ("description", "false"),
    [
        ("A tea towel that is not machine washable", "(?<!NOT )MACHINE|(?<!NOT MACHINE )WASHABLE"),
        ("Gluten free bread bin, sugar-free", "GLUTEN(?! FREE)|SUGAR(?!-FREE)"),
        ("Desk lamp, 400 lumen, 5% off, for C++ fans", r"400(?! LUMEN)|(?<!400 )LUMEN|5(?!%)|\bC\b(?!\+)"),
        ("50% off solar power bank", "(?<!50% )OFF"),
        ("Faux leather jacket compatible with all helmets", "COMPATIBLE(?! WITH)|^(ALL )?HELMETS"),
        ("Slim wallet. Fits iPhone 12", "FITS|IPHONE"),
        ("Oak bread bin lined with linen and made in Wales", "LINED(?! WITH)|MADE(?! IN)|^LINED"),
        ("Hand cream with vitamin E. Shake well", "E. SHAKE"),
    ],
)
def test_no_cut_changes_what_the_description_states(learned, unlearned, description, false):
    for titler in (learned, unlearned):
        made = written(titler, description, 20)
        assert made and not any(re.search(false, title) for title in made), made


def test_another_items_title_is_never_offered(goods, learned):
    assert goods.titles[0] not in written(learned, goods.descriptions[0], 20)


WORDS = st.sampled_from([*PRODUCTS, "the", "of", "is", "not", "12", "(", ")", ",", ".", "<br>", "Acme", "\n"])


@given(st.lists(WORDS | st.text(max_size=6), max_size=30).map(" ".join), st.booleans())
def test_any_text_gives_whole_titles_of_its_own_words_or_none(learned, unlearned, description, sample):
    passage = Passage(description)
    own = {token for word in passage.tokens for token in split(word.upper())}
    for titler in (learned, unlearned):
        found = titler.generate([Prompt(text=description)], 5, sample)[0]
        scores = [candidate.score for candidate in found]
        assert scores == sorted(scores, reverse=True) and all(0 <= score <= 1 for score in scores)
        for tokens in (split(candidate.title) for candidate in found):
            assert set(filter(is_word, tokens)) <= own
            assert tokens[-1] not in ("THE", "OF", "IS", "NOT") and is_word(tokens[-1])


def test_numpy_computes_what_the_network_does(version, learned):
    tagger, passage = learned.extractor.tagger, Passage(product("Quixby", "oak", "desk lamp")[1] * 2)
    seen = features.sightings(passage, tagger.book, tagger.habits)
    inputs = features.inputs(passage, seen, tagger.book, tagger.habits.pairs, tagger.common)
    network = TaggerNetwork(inputs.features.shape[1], len(tagger.common))
    network.load_state_dict({name: torch.tensor(tagger.weights[name]) for name in network.state_dict()})
    padded = [torch.from_numpy(np.concatenate([array, 0 * array[:5]]))[None] for array in inputs]
    np.testing.assert_allclose(network(*padded)[0, :-5].detach(), tagger.log_odds(inputs), atol=1e-3)


def test_a_title_outside_the_librarys_sample_is_not_offered_either(goods, version, monkeypatch):
    monkeypatch.setattr("lacuna.models.titles.library.MOST_TITLES", 40)
    titler = Titler(Recommender(version))
    assert len(titler.library.items) == 40 and 1 not in titler.library.items
    made = written(titler, goods.descriptions[1], 20)
    assert made and goods.titles[1] not in made


def test_a_retraining_on_much_the_same_pairs_keeps_what_was_learned(goods, version):
    fewer = catalogue(goods.titles[5:], goods.descriptions[5:])
    again = train_extractor(fewer, previous=version, seed=1, monitor=Monitor())
    assert again.arrays["output.weight"] is version.arrays["extractor/output.weight"]

import re
from itertools import cycle, pairwise, permutations, product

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


def trained_on(texts, topics=1):
    """Item j is of topic j % topics. Each has a reader, who also likes the next few of that topic."""
    likes = sum(np.roll(np.eye(len(texts)), topics * step, axis=1) for step in (0, 1, 3, 7)).clip(max=1)
    same = np.arange(len(texts)) % topics
    return Recommender(
        train_without_encoder(with_feedback(catalogue(texts), likes * (same[:, None] == same)))
    )


def test_an_untitled_item_gets_a_new_title_on_its_readers_topic(data, model, titler):
    made = [best for (best,) in titles(titler.generate(untitled(model)))]
    assert list(map(topic_of, made)) == [item % 3 for item in range(UNTITLED)]
    assert set(made).isdisjoint(data.catalogue.titles)


def test_the_paper_preset_writes_titles_too():
    model = Recommender(train_without_encoder(interactions(120, 60, untitled=3), "paper"))
    made = Titler(model).generate([Prompt(factor) for factor in model.factors[:3]])
    assert [topic_of(best) for (best,) in titles(made)] == [0, 1, 2]


def test_a_shelf_name_is_on_topic_and_shorter_than_a_title(model, titler):
    (name,), (title,) = titles(titler.generate([Prompt(items=range(13, 40, 3)), Prompt(model.factors[13])]))
    assert topic_of(name) == 1
    assert len(name) < len(title)


@given(st.integers(0, 2**32 - 1), st.integers(1, MAX_CANDIDATES), st.booleans())
def test_whatever_the_item_every_candidate_is_well_formed(data, model, titler, seed, n, sample):
    factor = np.random.default_rng(seed).choice(model.factors)
    (candidates,) = titler.generate([Prompt(factor)], n, sample, seed)
    made, scores = zip(*candidates, strict=True)
    assert 0 < len(set(made)) == len(made) <= n
    assert list(scores) == sorted(scores, reverse=True)
    assert 0 < scores[-1] <= scores[0] < 0.75  # a title from feedback is a guess, and its score says so
    # "Drawing" only ever opens a title, as a brand does.
    known = [["^", *split(title.removeprefix("Drawing ").lower()), "$"] for title in data.catalogue.titles]
    pairs = {pair for tokens in known for pair in pairwise(tokens)}
    for title in made:
        tokens = split(title.lower())
        # So there is no special token or cut-off ending.
        assert pairs.issuperset(pairwise(["^", *tokens, "$"])), title
        long = [token for token in tokens if is_word(token) and len(token) > 3]
        assert len(set(long)) == len(long), title
        assert title not in data.catalogue.titles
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
    ("manners", "topics", "form"),
    [
        (["русской", "новой", "древней"], ["музыки", "поэзии", "науки"], "{} {} {}"),
        (["现代", "古典", "中国"], ["音乐", "文学", "哲理"], "{}{}{}"),
        (["العربية", "الحديثة", "القديمة"], ["الموسيقى", "الفلسفة", "الرواية"], "{} {} {}"),
        (["हिन्दी", "भारतीय", "उर्दू"], ["साहित्य", "संगीत", "कविता"], "{} {} {}"),
    ],
    ids=["Cyrillic", "Han", "Arabic", "Devanagari"],
)
def test_in_any_script_a_title_is_made_of_the_words_of_others_on_its_topic(manners, topics, form):
    ways = [way for two in permutations(manners, 2) for way in [(*two, "{}"), ("{}", *two)]]
    texts = [form.format(*way).format(topic) for way in ways for topic in topics]
    model = trained_on(["", *texts[1:]] * 2, topics=3)
    (best,) = titles(Titler(model).generate([Prompt(model.factors[0])]))[0]
    assert [topic in best.lower() for topic in topics] == [True, False, False]


def test_feedback_never_gives_a_neighbours_brand_or_size():
    kinds = ["Gentle Curl Shampoo", "Matte Lip Colour", "Rich Night Cream"]
    brands = ["Acme", "Zed Labs", "Lumo", "Orva", "Kepi Paris"]
    extras = ["for Men", "for Women", "with Aloe", "with Honey"]
    texts = [
        f"{brand} {kind} {extra}, {size} ml, SPF 30"
        for (brand, extra), size in zip(product(brands, extras), cycle([50, 100, 250]))
        for kind in kinds
    ]
    model = trained_on(["", *texts[1:]], topics=3)
    titler = Titler(model)
    (made,) = titles(titler.generate([Prompt(model.factors[0])], 10))
    assert made[0].startswith(kinds[0])
    assert "SPF" not in " ".join(made)
    made += [found.title for found in titler.fill("_ Curl Shampoo for Men _", 20)]
    assert not re.search(r"\d|Acme|Zed|Labs|Lumo|Orva|Kepi|Paris", " ".join(made))
    assert titler.fill("Zed _ Gentle Curl Shampoo")[0].title == "Zed Labs Gentle Curl Shampoo"


def test_feedback_never_gives_a_product_line_though_its_words_are_plain():
    brands = ["Acme", "Lumo", "Orva", "Kepi", "Zed", "Nivo"]
    extras = ["for Men", "for Women", "with Aloe", "with Honey"]
    texts = [f"{brand} Night Cream {extra}" for brand in brands for extra in extras]
    texts += [f"Acme Total-Effects Night Cream {extra}" for extra in extras] * 3
    texts += [f"The Kind Bee Night Cream {extra}" for extra in extras]
    others = ("Total Volume Shampoo", "Matte Effects Powder", "Gentle Curl Spray", "Rich Lip Colour")
    rest = [f"{brand} {kind}" for brand in brands for kind in others] * 2
    model = trained_on(["", *[title for pair in zip(texts, rest, strict=False) for title in pair][1:]], 2)
    titler = Titler(model)
    (made,) = titles(titler.generate([Prompt(model.factors[0])], 10))
    assert "Night Cream" in made[0]
    made += [found.title for found in titler.fill("_ _ Night Cream", 20)]
    assert not re.search("Total.Effects|Kind Bee", " | ".join(made))
    assert titler.fill("Acme Total-_ Night Cream")[0].title == "Acme Total-Effects Night Cream"


def test_where_titles_are_names_feedback_gives_none_and_the_reason_says_so():
    rng = np.random.default_rng(0)
    names = ["".join(rng.choice(list("abdeiklmnorstu"), 7)).title() for _ in range(120)]
    model = trained_on(
        ["", *(f"{a} {b} (199{len(a)})" for a, b in zip(names[::2], names[1::2], strict=True))]
    )
    titler, prompts = Titler(model), [Prompt(model.factors[0]), Prompt(items=[1, 2, 3])]
    assert titler.generate(prompts) == [[], []]
    assert "names" in titler.why_none(prompts[0])


def test_with_no_title_to_learn_from_the_error_says_what_to_do():
    with pytest.raises(Conflict, match="Give some items a title"):
        Titler(trained_on(["", ""]))


@pytest.mark.parametrize("n", [0, MAX_CANDIDATES + 1])
def test_the_number_of_candidates_is_limited(titler, n):
    with pytest.raises(Invalid, match=f"from 1 to {MAX_CANDIDATES}"):
        titler.generate([], n)

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lacuna.models.titles import MAX_BLANKS, Prompt
from lacuna_client.errors import Invalid
from lacuna_client.types.titles import MAX_CHARACTERS
from tests.crae.topics import TOPICS, topic_of


@pytest.mark.parametrize(
    ("text", "best"),
    [
        ("A guide ___ wild foxes and owls", "A guide to wild foxes and owls"),
        ("_ baked pies matter _ than soups", "Why baked pies matter more than soups"),
        ("The _ Of Frozen Moons: Notes On Comets", "The History Of Frozen Moons: Notes On Comets"),
        ("Drawing long-_ hares (with owls).", "Drawing long-eared hares (with owls)."),
    ],
)
def test_the_words_on_both_sides_settle_a_blank_and_its_case(titler, text, best):
    assert titler.fill(text)[0].title == best


def test_a_blank_takes_a_new_word_of_the_titles_topic(titler):
    fillers = {found.title.split()[-1] for found in titler.fill("A guide to shy foxes and _", 4)}
    assert fillers == set(TOPICS[2][1]) - {"foxes"}


def test_a_blank_at_the_end_takes_no_function_word(titler):
    last = {found.title.split()[-1].lower() for found in titler.fill("The history of _", 20)}
    assert len(last) == 20 and last.isdisjoint(titler.library.grammar.words)


def test_a_blank_takes_no_piece_of_a_fixed_phrase_and_no_function_word_that_jars(titler):
    assert "guide" not in {found.title.split()[-1] for found in titler.fill("The _", 5)}  # "A guide to"
    first = {found.title.split()[0].lower() for found in titler.fill("_ of shy owls", 20)}
    assert first.isdisjoint(titler.library.grammar.words)


def test_a_description_fills_a_blank_with_a_word_that_no_title_has(titler):
    prompt = Prompt(text="All that is known of the shy pangolins of Borneo.")
    assert titler.fill("A guide to shy _", 3, prompt)[0].title == "A guide to shy pangolins"


def test_a_score_does_not_depend_on_how_many_are_asked_for(titler):
    (only,), (first, *_) = titler.fill("A guide to shy _", 1), titler.fill("A guide to shy _", 5)
    assert only == first and only.score < 0.6


@pytest.mark.parametrize("item", range(3))
def test_an_item_gives_the_topic_where_the_words_do_not(model, titler, item):
    assert topic_of(titler.fill("A guide to _ _ and _", 1, Prompt(model.factors[item]))[0].title) == item


@given(st.lists(st.text(max_size=20) | st.sampled_from(["guide  TO", "cafe\u0301"]), min_size=2, max_size=5))
def test_the_given_words_stay_exactly_as_typed(titler, pieces):
    pieces = [f" {piece.replace('_', '')} " for piece in pieces]
    made = [found.title for found in titler.fill("__".join(pieces), 3)]
    assert len(set(made)) == 3
    assert all(re.fullmatch("[A-Za-z]+".join(map(re.escape, pieces)), title) for title in made)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("snake_case is no blank", "0 blanks"),
        ("_ " * (MAX_BLANKS + 1), f"1 to {MAX_BLANKS}"),
        ("_ " + "x" * MAX_CHARACTERS, f"at most {MAX_CHARACTERS}"),
    ],
)
def test_a_title_that_cannot_be_filled_is_refused_with_the_cause(titler, text, cause):
    with pytest.raises(Invalid, match=cause):
        titler.fill(text)

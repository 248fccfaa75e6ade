"""Filters and boosts, held to SQLite on values of the right type, and to examples on the rest."""

import json
import math
import random
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from lacuna.models.artifact import Artifact
from lacuna.rules.attributes import Attributes
from lacuna.rules.evaluator import Evaluator, Rule
from lacuna_client.errors import Invalid
from tests.rules.random_rules import Oracle, RandomRules

NOW = 1_800_000_000
DAY = 86_400


class Item(NamedTuple):
    item_id: str
    attributes: str = ""
    title: str = ""
    tags: tuple[str, ...] = ()
    first_seen: float | None = None


def log_odds_of(evaluator, *arguments):
    return evaluator.log_odds(*arguments)[np.arange(evaluator.attributes.size)]


def mask_of(evaluator, *arguments, **options):
    parts = evaluator.masks(*arguments, **options)
    return np.logical_and.reduce([part[np.arange(evaluator.attributes.size)] for part in parts])


def evaluator_of(*attributes, **fields):
    items = [Item(str(n), json.dumps(own), **fields) for n, own in enumerate(attributes)]
    return Evaluator(Attributes(Attributes.pack(items), len(items)))


def passing(evaluator, text, subject=None, **params):
    return np.flatnonzero(mask_of(evaluator, Rule(text, params), subject, now=NOW)).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_random_rules_agree_with_sqlite_through_live_changes(seed, tmp_path):
    draw, oracle = RandomRules(random.Random(seed)), Oracle()

    def item(number):
        row = draw.item(str(number))
        oracle.put(row)
        return Item(row["item_id"], json.dumps(row["attributes"]), row["title"], tuple(row["tags"]))

    Attributes.pack([item(number) for number in range(100)]).save(tmp_path / "packed")
    attributes = Attributes(Artifact.load(tmp_path / "packed", writable=True), 100)
    evaluator = Evaluator(attributes)
    for _ in range(60):
        condition, factor = draw.condition(3), draw.boost(2)
        for _ in range(4):
            params, subject = draw.params(), draw.random.randrange(100)
            masks = oracle.values(f"({condition}) IS TRUE", params, str(subject))
            factors = oracle.values(factor, params, str(subject))
            expected = np.array(list(masks.values()), bool)
            odds = np.log(np.clip([1 if f is None else f for f in factors.values()], 1e-9, 1e9))
            for _ in range(2):  # a result is kept once it has been asked for twice
                mask = mask_of(evaluator, Rule(condition, params), subject)
                assert mask.tolist() == expected.tolist(), condition
                log_odds = log_odds_of(evaluator, Rule(factor, params), subject)
                assert log_odds.dtype == np.float32
                np.testing.assert_allclose(log_odds, odds, atol=1e-5, err_msg=factor)
            if (number := draw.random.randrange(attributes.size + 10)) >= attributes.size:
                attributes.resize((number := attributes.size) + 1)
            attributes.put(number, item(number))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v < 20", [0, 1, 6]),
        ("NOT v < 20", [2]),
        ("v < :most", [0, 1, 6]),
        ("v = 7", [0, 1, 4]),
        ("v = '7'", [0, 4]),
        ("v = '007'", [0, 1, 4]),
        ("v <> 7", [2, 3, 5, 6]),
        ("'DE' IN v", [3, 4]),
        ("v IN :wanted", [2, 3, 4]),
        (f"v IN {(*range(20, 40), *'ABCDEFGHIJKLM', 'DE')}", [2, 3, 4]),
        ("v IS NULL", [7, 8]),
        ("v = true", [6]),
        ("v.width = 3", [5]),
        ("v LIKE 'D_'", [3, 4]),
        ("v ILIKE 'd%'", [3, 4]),
        ("v / 0 IS NULL AND v = 30", [2]),
        ("COALESCE(v, 'DE') = 'DE'", [3, 7, 8]),
    ],
)
def test_a_value_of_any_type_breaks_no_other(text, expected):
    values = [7, "007", 30, "DE", ["DE", 7, None], {"width": 3}, True, None]
    evaluator = evaluator_of(*({"v": value} for value in values), {})
    assert passing(evaluator, text, most="20", wanted=["DE", 30]) == expected


def test_dates_large_ids_and_sql_words_as_names():
    evaluator = evaluator_of(
        {"date": "2027-01-10", "order": 2**60, "show": "true", "if": 1, "my size": "50%"},
        {"date": "2027-01-20T10:00:00+02:00", "order": 2**60 + 1, "show": False, "my size": "500"},
    )
    assert passing(evaluator, "date < '2027-01-11' AND if = 1") == [0]
    assert passing(evaluator, "date > CURRENT_DATE") == passing(
        evaluator, "date > :from", **{"from": "2027-01-15"}
    )
    assert passing(evaluator, f"order = {2**60 + 1}") == [1]
    assert passing(evaluator, "show") == passing(evaluator, "show = :on", on="true") == [0]
    assert passing(evaluator, r""""my size" LIKE '50\%'""") == [0]


def test_an_item_is_as_old_as_its_first_event():
    evaluator = evaluator_of({}, {}, {}, first_seen=NOW - DAY)
    assert passing(evaluator, "age_days < 2") == [0, 1, 2]
    evaluator.attributes.backdate(np.array([0, 1, 2], np.int32), np.array([NOW - 5 * DAY, math.nan, NOW]))
    evaluator.attributes.put(0, Item("0", first_seen=NOW - DAY))
    assert passing(evaluator, "age_days < 2") == passing(evaluator, "age_days < item.age_days", 0) == [1, 2]
    assert not mask_of(evaluator, Rule("age_days < 2", {}), now=NOW + 2 * DAY).any()


def test_an_attribute_comes_and_goes_with_its_items():
    evaluator = evaluator_of({"price": 1}, {})
    evaluator.attributes.put(1, Item("1", '{"sale": true}'))
    assert passing(evaluator, "sale") == [1]
    evaluator.attributes.put(1, None)
    with pytest.raises(Invalid, match="no item has the attribute 'sale'"):
        passing(evaluator, "sale")
    assert not mask_of(evaluator, Rule("sale", {}, saved=True)).any()


def test_groups_join_a_number_with_its_text_and_count_each_member_of_a_list():
    evaluator = evaluator_of({"v": 42}, {"v": "42"}, {"v": [42, "a"]}, {"v": "a"}, {})
    number, text, both, letter, none = evaluator.groups("v", np.arange(5, dtype=np.int32))
    assert number == text != letter and set(both) == {*number, *letter} and none == ()
    assert evaluator.in_groups("v", [*letter]).tolist() == [False, False, True, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("price > 0 AND prise < 5", r"character 15 .*'prise'. Did you mean 'price'\?"),
        ("price < item.Price", r"character 9 .*Did you mean 'price'"),
        ('price = "Acme"', "single quotes"),
        ("price < :most", "character 9 .*no value for :most"),
        ("price < 'cheap'", "character 9 .*not 'cheap'"),
        ("price < item.price", "not about an item"),
        ("price = 'Acme", "character 9 .*never closed"),
        ("price > 1 price", "character 11"),
        ("price >", "character 7"),
        ("price > 1; price", "character 10 .*no meaning"),
        ("lower(title) = 'a'", "the functions are"),
        ("price IN (SELECT 1)", "character"),
        ("  ", "no expression"),
        ("(" * 13 + "price" + ")" * 13, "nested 12 deep"),
        ("NOT " * 900 + "price", "nested 12 deep"),
        ("price" + "+1" * 1_900, "cost"),
        ("price" + "=1" * 1_900, "cost"),
        ("price = NOT " * 300 + "1", "character"),
        (" OR ".join(["title LIKE '%a%'"] * 10), "cost"),
        (f"title LIKE '{'%a' * 13}'", "12 of % and _"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_place_and_the_cause(text, message):
    with pytest.raises(Invalid, match=f"^filter, at .*{message}"):
        passing(evaluator_of({"price": 1}), text)


def test_any_jumble_of_tokens_is_answered_or_refused():
    words = """v v v item.v :p :l 1 -2 1e999 1e 0x1 'a' '' NULL true ( ( ) ) , . : + - * / % < = <>
        AND OR NOT IN IS DISTINCT FROM BETWEEN LIKE CASE WHEN THEN ELSE END ABS( COALESCE( LEAST( POWER( LN(
        CURRENT_DATE tags age_days item. "" [""".split()  # noqa: SIM905
    evaluator, draw, answered = evaluator_of({"v": 1}, {"v": ["a"]}, {}), random.Random(0), 0
    for _ in range(4_000):
        rule = Rule(" ".join(draw.choices(words, k=draw.randint(1, 6))), {"p": "a", "l": [1]})
        for evaluate in (partial(mask_of, evaluator), partial(log_odds_of, evaluator)):
            try:
                assert evaluate(rule, 1).shape == (3,), rule.text
                answered += 1
            except Invalid:
                pass
    assert answered > 300

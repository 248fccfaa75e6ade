"""Every fast path against a plain ranking of the whole catalogue, under random writes, filters and paging."""

import shutil
import uuid

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lacuna.demo.books import SHELVES, bookshop
from lacuna.engine import Engine, lists
from lacuna.models.recommender.data import item_text
from lacuna.serving.state import snapshots
from lacuna.settings import Settings
from lacuna.store import upserts
from lacuna.store.database import Database
from lacuna.store.items import remove
from lacuna.store.users import erase, erase_pair
from lacuna_client.errors import NotFound
from lacuna_client.types.lists import ListQuery

users = st.sampled_from(["reader-1", "reader-2", "newcomer"])
items = st.sampled_from([f"book-{n}" for n in range(1, 217, 5)] + [f"new-{n}" for n in range(5)])
tags = st.lists(st.sampled_from([*SHELVES, "sale"]), max_size=2, unique=True)
titles = st.sampled_from(["Notes on Jazz Piano", "The Art of Comets", "Winter Soups", ""])
writes = st.one_of(
    st.tuples(
        st.just("say"), users, items, st.sampled_from(["like", "dislike"]), st.sampled_from([None, 1, 5])
    ),
    st.tuples(st.just("put"), items, titles, tags, st.booleans()),
    st.tuples(st.just("hide_best"), users),
    st.tuples(st.just("unsay"), users, items),
    st.tuples(st.just("delete_item"), items),
    st.tuples(st.just("delete_user"), users),
    st.tuples(st.just("restart"), st.booleans()),
)
filters = st.one_of(
    st.fixed_dictionaries({"m": st.integers(1, 12)}),
    st.fixed_dictionaries(
        {"m": st.integers(5, 60)},
        optional={
            "tag": tags,
            "all_tags": tags,
            "not_tag": tags,
            "exclude": st.lists(items, max_size=5),
            "keep_seen": st.booleans(),
            "diversity": st.sampled_from([0.3, 1.0]),
        },
    ),
)


class World:
    """The store, beside plain dictionaries of what it should hold."""

    def __init__(self, home):
        self.db = Database(Settings(home=home, encoder="none"))
        self.restart(new_snapshot=False)
        self.model = self.live.state.recommender
        catalogue, feedback = bookshop()
        self.items = {row[0]: (row[1], row[2], row[3], False) for row in catalogue.rows()}
        self.trained_texts = {item: item_text(*fields[:3]) for item, fields in self.items.items()}
        self.feedback = {row[:3]: row[3] for row in feedback.rows()}

    def do(self, action, *arguments):
        try:
            with self.live.writing():
                getattr(self, action)(*arguments)
        except NotFound:
            return
        while self.live.state.place_new_texts(self.db):
            pass

    def say(self, user, item, kind, rating):
        row = (user, item, kind, rating, None, None)
        upserts.upsert_feedback(self.db, pl.DataFrame([row], upserts.FEEDBACK_SCHEMA, orient="row"))
        self.feedback[row[:3]] = rating or self.feedback.get(row[:3])
        self.items.setdefault(item, ("", "", [], False))

    def put(self, item, title, tags, hidden):
        row = (item, title, "", tags, hidden, None)
        upserts.upsert_items(self.db, pl.DataFrame([row], upserts.ITEM_SCHEMA, orient="row"))
        self.items[item] = row[1:5]

    def hide_best(self, user):
        scores = self.scores(user, ListQuery())
        self.put(max(scores, key=scores.get), "", [], True)

    def unsay(self, user, item):
        erase_pair(self.db, user, item, None)
        self.feedback = {key: rating for key, rating in self.feedback.items() if key[:2] != (user, item)}

    def delete_item(self, item):
        remove(self.db, item)
        del self.items[item]
        self.feedback = {key: rating for key, rating in self.feedback.items() if key[1] != item}

    def delete_user(self, user):
        erase(self.db, user)
        self.feedback = {key: rating for key, rating in self.feedback.items() if key[0] != user}

    def restart(self, new_snapshot):
        if new_snapshot:
            snapshots.build(self.db)
        self.engine = Engine(self.db)
        self.live = self.engine.live

    def vector_and_bias(self, item):
        number, text = self.model.items.number(item), item_text(*self.items[item][:3])
        if number >= 0 and (self.model.popularity[number] or text == self.trained_texts[item]):
            return self.model.factors[number], self.model.bias[number]
        return tuple(part[0] for part in self.model.place(self.model.embed([text])))

    def seen(self, user):
        strengths = {}
        for (who, item, kind), rating in self.feedback.items():
            if who == user:
                plain = -1 if kind == "dislike" else 1
                strengths[item] = strengths.get(item, 0) + (plain if rating is None else (rating - 3) / 2)
        return strengths

    def scores(self, user, query):
        seen, number = self.seen(user), self.model.items.number
        eligible = [
            item
            for item, (_, _, own, hidden) in self.items.items()
            if not (hidden or item in query.exclude or (item in seen and not query.keep_seen))
            and (not query.tag or set(query.tag) & set(own))
            and set(query.all_tags) <= set(own)
            and not set(query.not_tag) & set(own)
        ]
        popular = {item: self.model.popularity[number(item)] if number(item) >= 0 else 0 for item in eligible}
        if max(seen.values(), default=0) <= 0:
            return popular
        vectors = np.array([self.vector_and_bias(item)[0] for item in seen])
        taste = self.model.user_query(vectors, np.float32(list(seen.values())))
        if not taste.vector.any():
            return popular
        links = np.pad(self.model.links.toarray(), (0, 1))  # number -1 has none
        linked = taste.link_weights @ links[[number(item) for item in seen]]
        parts = {item: self.vector_and_bias(item) for item in eligible}
        return {
            i: v @ taste.vector + taste.bias_weight * b + linked[number(i)] for i, (v, b) in parts.items()
        }


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.lists(writes, max_size=3), users, filters, st.lists(items, max_size=2)), max_size=4)
)
def test_lists_are_those_of_an_exhaustive_ranking(trained_home, tmp_path, rounds):
    world = World(shutil.copytree(trained_home, tmp_path / uuid.uuid4().hex))
    for changes, user, options, liked_between_pages in rounds:
        for change in changes:
            world.do(*change)
        query = ListQuery(**options)
        expected = world.scores(user, query)

        page = lists.recommend_to_user(world.engine, user, query)
        assert len(page["items"]) == min(query.m, len(expected))
        listed = page["items"]
        for item in set(liked_between_pages) & world.items.keys():
            world.do("say", user, item, "like", None)
            if not query.keep_seen and item not in [entry["item_id"] for entry in listed]:
                expected.pop(item, None)
        while page["next_cursor"]:
            page = lists.recommend_to_user(
                world.engine, user, query.model_copy(update={"cursor": page["next_cursor"], "m": 40})
            )
            listed += page["items"]

        assert len(listed) == len(expected)
        # The taste is an iterative solve in float32, and the two take the history in different orders.
        assert {entry["item_id"]: entry["score"] for entry in listed} == pytest.approx(expected, abs=1e-3)
        scores = [entry["score"] for entry in listed]
        assert query.diversity or scores == sorted(scores, reverse=True)
    world.db.close()

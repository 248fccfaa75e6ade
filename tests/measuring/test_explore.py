"""`explore`: where it puts items with little feedback, and which of them it keeps."""

import numpy as np
import pytest

from lacuna.engine import Engine, events, items, lists
from lacuna.serving.pipeline.rules import explore
from lacuna_client.types.events import FeedbackBatch
from lacuna_client.types.items import ItemsIn
from lacuna_client.types.lists import ListQuery, RecommendQuery

OLD, NEW = 30, 20  # every old item has many likes, and so ranks above every new one


@pytest.fixture
def engine(db, monkeypatch):
    monkeypatch.setattr(explore, "STEADY_SECONDS", 10**12)  # so that draws do not depend on the clock
    engine = Engine(db)
    rows = [{"item_id": n, "attributes": {"n": n, "brand": n % 5}} for n in range(OLD + NEW)]
    items.put_items(engine, ItemsIn(items=rows))
    like(engine, [(f"old-{user}", n) for n in range(OLD) for user in range(10 + n)])
    return engine


def like(engine, pairs):
    events.add_feedback(engine, FeedbackBatch(feedback=[{"user_id": u, "item_id": i} for u, i in pairs]))


def ask(engine, user, **options):
    answer = lists.recommend_to_user(engine, str(user), ListQuery(**options))
    return [int(entry["item_id"]) for entry in answer["items"]], answer["next_cursor"]


sqlite_only = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@sqlite_only
@pytest.mark.parametrize(("share", "m"), [(0.1, 10), (0.1, 3), (0.1, 1), (0.35, 8), (0.9, 10), (1, 10)])
def test_it_takes_its_share_of_the_places_and_leaves_the_rest_in_order(engine, share, m):
    pages = np.array([ask(engine, user, m=m, explore=share)[0] for user in range(200)])
    explored = (pages >= OLD).sum(axis=1)
    assert np.abs(explored - share * m).max() < 1 and explored.mean() == pytest.approx(share * m, abs=0.1)
    assert (pages[explored < m, 0] < OLD).all()
    plain = ask(engine, 0, m=m)[0]
    assert all(page[page < OLD].tolist() == plain[: m - n] for page, n in zip(pages, explored, strict=True))
    anonymous = (lists.recommend(engine, RecommendQuery(m=1, explore=1)) for _ in range(30))
    assert len({answer["items"][0]["item_id"] for answer in anonymous}) > 3


@sqlite_only
def test_it_keeps_the_rules_and_the_promises_of_a_cursor(engine):
    assert len(ask(engine, "ann", filter=f"n < {OLD}", explore=0.5)[0]) == 10  # with nothing to explore
    like(engine, [("ann", OLD)])
    rules = {"filter": "n % 7 > 0", "exclude": [OLD + 1], "max_per": {"brand": 2}, "explore": 0.3, "m": 6}
    rules["pin"] = [{"item_id": 1, "position": 4}]
    pages, cursor = [], None
    while cursor or not pages:
        page, following = ask(engine, "ann", cursor=cursor, **rules)
        assert ask(engine, "ann", cursor=cursor, **rules)[0] == page
        assert np.bincount(np.array(page) % 5).max() <= 2
        like(engine, [(f"bob-{len(pages)}", OLD + 2 + len(pages))])
        engine.meter.flush()
        pages, cursor = [*pages, page], following
    listed = [item for page in pages for item in page]
    assert listed[3] == 1 and max(pages[0]) >= OLD
    assert sorted(listed) == [n for n in range(OLD + NEW) if n % 7 and n not in (OLD, OLD + 1)]


def test_it_finds_the_good_item_and_drops_the_poor_ones(engine):
    rng, good, users = np.random.default_rng(0), OLD + 7, iter(range(10**6))
    for _ in range(30):
        shown = [(user, ask(engine, user, m=5, explore=0.4)[0]) for user in (next(users) for _ in range(30))]
        like(engine, [(user, good) for user, page in shown if good in page and rng.random() < 0.3])
        engine.meter.flush()
    assert good in ask(engine, "anyone")[0]  # by its own rank, with no exploration

    poor = set(range(OLD, OLD + NEW)) - {good}
    for _ in range(45):
        last = [item for _ in range(10) for item in ask(engine, next(users), m=20, explore=0.95)[0]]
        engine.meter.flush()
    assert poor.isdisjoint(last)

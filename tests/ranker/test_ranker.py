"""The second stage, from a log to its lists."""

from pathlib import Path

import numpy as np
import pytest

from lacuna.models.arrays import NO_ITEMS
from lacuna.models.artifact import Artifact
from lacuna.models.events import GUEST, NO_EVENTS, EventLog
from lacuna.models.kinds import Kind
from lacuna.models.recommender.latest import DAY
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.ranker import Query, Ranker
from lacuna_workers.training.recommender.holdout import is_dated, log_end
from lacuna_workers.training.recommender.second_stage import train_ranker
from tests.ranker.shops import (
    COVERS,
    ITEMS,
    STAPLES,
    TITLES,
    USERS,
    VOLUMES,
    Served,
    first_stage,
    shop,
    with_sources,
)

LOG = shop()
ALL = np.ones(ITEMS, bool)
JUDGED = np.arange(USERS) % 5 == 0


@pytest.fixture(scope="module")
def artifact(tmp_path_factory: pytest.TempPathFactory) -> Artifact:
    hidden, path = log_end(LOG), Path(tmp_path_factory.mktemp("ranker"), "model")
    ranker = train_ranker(LOG, hidden, Recommender(with_sources(LOG.take(~hidden))), JUDGED)
    with_sources(LOG).nest("ranker", ranker).save(path)
    return Artifact.load(path)


@pytest.fixture
def served(artifact: Artifact) -> Served:
    return Served.of(artifact, LOG)


def events_of(user: int) -> EventLog:
    return LOG.take(LOG.users == user)


def last_volume(events: EventLog) -> int:
    return int(events.items[(events.kinds == Kind.PURCHASE) & (events.items < VOLUMES)][-1])


def basket(*items: int, events: EventLog = NO_EVENTS) -> Query:
    return Query("basket", events, np.array(items, np.int32))


def test_what_comes_next_follows_the_last_purchase_and_not_the_last_view(served: Served) -> None:
    ranker, right = Ranker(served.model), 0
    for events in map(events_of, range(50)):
        best = ranker.rank(Query("next", events), served.live, ALL, events.items).numbers[:2]
        right += COVERS + (last_volume(events) + 1) % VOLUMES in best
    assert ranker.ranks_next
    assert right >= 45
    figures = served.model.artifact.manifest["ranker"]["validation"]["visit"]
    assert figures["ndcg@10"] > figures["without"] + 0.1


def test_a_basket_leads_whoever_holds_it(served: Served) -> None:
    ranker = Ranker(served.model)
    for volume in range(0, VOLUMES, 9):
        for query in (basket(volume), basket(volume, events=events_of(volume))):
            assert COVERS + volume in ranker.rank(query, served.live, ALL, query.basket).numbers[:2]


def test_again_lists_the_users_own_items_with_their_staple_first(served: Served) -> None:
    ranker, first = Ranker(served.model), 0
    for events in map(events_of, range(30)):
        numbers = ranker.rank(Query("again", events), served.live, ALL, NO_ITEMS).numbers
        assert sorted(numbers) == sorted(set(events.items))
        first += numbers[0] >= STAPLES
    assert first >= 27


def test_a_filter_changes_no_score_and_lets_nothing_through(served: Served) -> None:
    ranker, query, rng = Ranker(served.model), Query("next", events_of(3)), np.random.default_rng(0)
    everything = ranker.score(query, served.live, np.arange(ITEMS, dtype=np.int32))
    for share in (0, 0.05, 0.5, 1):
        allowed, excluded = rng.random(ITEMS) < share, rng.integers(ITEMS, size=30, dtype=np.int32)
        numbers, scores = ranker.rank(query, served.live, allowed, excluded)
        assert allowed[numbers].all() and not np.isin(numbers, excluded).any()
        assert len(set(numbers)) == len(numbers) and (np.diff(scores) <= 0).all()
        assert scores == pytest.approx(everything[numbers], abs=1e-3)


def test_the_driver_of_a_place_is_the_item_that_it_follows(served: Served) -> None:
    ranker, right = Ranker(served.model), 0
    for events in map(events_of, range(10)):
        volume = last_volume(events)
        cover = np.array([COVERS + (volume + 1) % VOLUMES], np.int32)
        items, drops = ranker.drivers(Query("next", events), served.live, cover)
        right += items[drops[:, 0].argmax()] in (volume, COVERS + volume)
    assert right >= 9


def test_an_item_added_after_training_gains_neighbours_from_its_first_orders(artifact: Artifact) -> None:
    model, live = Served.of(artifact, LOG, spare=1)
    ranker, allowed, query = Ranker(model), np.ones(ITEMS + 1, bool), basket(ITEMS)
    assert not ranker.rank(
        Query("next", EventLog.of(GUEST, [ITEMS])), live, allowed, query.basket
    ).numbers.size
    buyers = USERS + np.arange(5).repeat(2)
    live.trends.add(EventLog.of(buyers, [ITEMS, 17] * 5, timestamps=live.trends.now + 1))
    assert ranker.rank(query, live, allowed, query.basket).numbers[0] == 17
    assert ITEMS in ranker.rank(basket(17), live, allowed, NO_ITEMS).numbers[:20]


def test_a_basket_of_an_item_that_nobody_has_liked_gets_items_with_like_texts() -> None:
    log = LOG.take((LOG.items != STAPLES) & (LOG.users < 100))
    model, live = Served.of(with_sources(log), log)
    query = basket(STAPLES)
    best = Ranker(model).rank(query, live, ALL, query.basket).numbers[:5]
    assert len(best) == 5 and all(set(TITLES[item].split()) & set(TITLES[STAPLES].split()) for item in best)


def test_only_the_latest_events_of_a_vast_history_are_read(served: Served) -> None:
    items = np.random.default_rng(0).integers(ITEMS, size=100_000)
    events = EventLog.of(GUEST, items, timestamps=served.live.trends.now - np.arange(100_000)[::-1] * 600)
    whole, latest = (
        Ranker(served.model).rank(Query("next", part), served.live, ALL, NO_ITEMS)
        for part in (events, events.take(slice(-2000, None)))
    )
    assert np.isfinite(whole.scores).all() and np.array_equal(whole, latest)


@pytest.mark.parametrize("log", [NO_EVENTS, shop(1), shop(12)], ids=["empty", "one user", "tiny"])
def test_a_tiny_store_keeps_to_the_first_stage(log: EventLog) -> None:
    hidden = log_end(log) if is_dated(log) else np.zeros(log.size, bool)
    artifact = with_sources(log.take(~hidden))
    artifact.nest("ranker", train_ranker(log, hidden, Recommender(artifact), JUDGED))
    model, live = Served.of(artifact, log)
    assert not Ranker(model).ranks_next
    for query in (basket(), basket(3), Query("again", log)):
        assert np.isfinite(Ranker(model).rank(query, live, ALL, NO_ITEMS).scores).all()


def test_a_model_with_no_second_stage_still_completes_baskets_and_knows_repeats() -> None:
    model, live = Served.of(first_stage(LOG), LOG)
    ranker, query = Ranker(model), basket(40)
    assert not ranker.ranks_next
    assert ranker.rank(query, live, ALL, query.basket).numbers[0] == COVERS + 40
    assert ranker.rank(Query("again", events_of(2)), live, ALL, NO_ITEMS).numbers[0] >= STAPLES


def test_untrained_again_puts_what_is_due_before_what_was_just_bought() -> None:
    model, live = Served.of(first_stage(LOG), LOG)
    days_ago = {1: [91, 61, 31], 2: [62, 32, 2], 3: [900, 870, 840], 4: [5]}
    items = [item for item, days in days_ago.items() for _ in days]
    events = EventLog.of(
        GUEST, items, timestamps=live.trends.now - DAY * np.concatenate([*days_ago.values()])
    )
    assert Ranker(model).rank(Query("again", events), live, ALL, NO_ITEMS).numbers[0] == 1


def test_one_upload_that_is_dated_by_its_arrival_counts_as_undated() -> None:
    assert is_dated(LOG)
    burst = 1.7e9 + LOG.arrivals / 100
    burst[0] += 1000 * DAY
    assert not is_dated(LOG._replace(timestamps=burst))
    assert not is_dated(LOG._replace(timestamps=np.full(LOG.size, np.nan)))

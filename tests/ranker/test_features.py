"""Features know nothing of the future, and are the same in training as in serving."""

from itertools import compress

import numpy as np
import pytest

from lacuna.models.events import GUEST, EventLog
from lacuna.models.recommender.features import GROUPS, NAMES
from lacuna.models.recommender.latest import DAY
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.signals import Live, Query, Signals
from lacuna.store.interactions import load_interactions
from lacuna_workers.training.recommender.dataset import replay
from lacuna_workers.training.recommender.examples import Example, dated_examples
from lacuna_workers.training.recommender.holdout import log_end, partings
from tests.ranker.shops import ITEMS, Served, first_stage, shop, with_sources
from tests.shop import engine_of, train


def inputs(signals: Signals, query: Query, live: Live, numbers: np.ndarray) -> np.ndarray:
    """Each item's features, beside the context and whether the item is a candidate."""
    profile, allowed = signals.profile(query, live), np.ones(len(numbers), bool)
    stands = np.isin(numbers, signals.candidates(query.task, profile, live, allowed, numbers[:0]))
    context = np.tile(signals.context(profile, live), (len(numbers), 1))
    return np.column_stack([signals.features(profile, live, numbers), context, stands])


def test_events_from_a_target_on_change_none_of_its_features() -> None:
    log, rng, everything = shop(150), np.random.default_rng(0), np.arange(ITEMS, dtype=np.int32)
    hidden = log_end(log)
    moment = np.median(log.timestamps[hidden])
    future = log.timestamps >= moment
    other = log._replace(items=np.where(future, rng.permutation(log.items), log.items))

    def features_until_then(log: EventLog) -> dict[tuple, np.ndarray]:
        model = Recommender(with_sources(log.take(~hidden)))
        signals, found = Signals(model, dated=True), {}
        for example, live in replay(log, hidden, model, asked):
            events = log.take(np.isin(log.arrivals, example.query.events.arrivals))
            found[len(found), example.holdout] = inputs(
                signals, example.query._replace(events=events), live, everything
            )
        return found

    def target_time(example: Example) -> float:
        """Of the user's first hidden event with a target, after the history."""
        later = hidden & (log.users == example.user) & np.isin(log.items, example.targets)
        later &= (log.timestamps >= example.moment) & ~np.isin(log.arrivals, example.query.events.arrivals)
        return log.timestamps[later].min()

    examples = dated_examples(log, hidden, rng)[::7]
    for example in examples:
        assert example.query.events.timestamps.max(initial=0) <= target_time(example)
    asked = [example for example in examples if target_time(example) < moment]
    before, after = features_until_then(log), features_until_then(other)
    assert {kind for _, kind in before} == {"event", "visit", "basket"}
    assert all(np.array_equal(before[key], after[key]) for key in before)
    heard = np.any([features[:, : len(NAMES)].any(axis=0) for features in before.values()], axis=0)
    assert set(GROUPS) - {name.split(".")[0] for name in compress(NAMES, heard)} == {"links", "sequence"}


def test_a_lapsed_users_last_like_is_asked_at_the_cut_and_is_in_nothing_that_answers() -> None:
    log = shop()
    end = log_end(log)
    hidden, cut = partings(log, end), log.timestamps[~end].max()
    examples = dated_examples(log, hidden | end, np.random.default_rng(0))
    asked = [example for example in examples if example.holdout == "parting"]
    assert len(asked) > 100 and not np.isin(log.users[hidden], log.users[end]).any()
    for example in asked:
        own = log.take(log.users == example.user)
        assert example.targets.tolist() == [own.items[-1]] and example.moment == cut
        assert np.array_equal(example.query.events.arrivals, own.arrivals[:-1])
    *_, (_, live) = replay(log, hidden | end, Recommender(first_stage(shop(1))), asked)
    assert live.trends.totals[-1] == pytest.approx(log.strengths[~hidden & ~end].sum())


def test_a_lapsed_user_is_told_what_was_liked_around_their_last_event() -> None:
    log, everything = shop(60), np.arange(ITEMS, dtype=np.int32)
    model, live = Served.of(with_sources(log), log)
    signals, stopped = Signals(model, dated=True), live.trends.now - 100 * DAY

    def around(last_time: float) -> np.ndarray:
        query = Query("next", EventLog.of(GUEST, [3], timestamps=last_time))
        return inputs(signals, query, live, everything)[:, NAMES.index("era.around")]

    near = np.abs(log.timestamps - stopped) < 3 * DAY
    assert around(stopped).tolist() == np.bincount(log.items[near], minlength=ITEMS).tolist()
    assert not around(live.trends.now - DAY).any()


def test_a_basket_is_asked_before_the_carts_that_give_it_away() -> None:
    log = shop(60)
    orders = log.take(log.orders >= 0)
    carts = orders._replace(timestamps=orders.timestamps - 300, orders=np.full(orders.size, -1))
    columns = {name: np.concatenate(parts) for name, *parts in zip(log._fields, log, carts, strict=True)}
    log = EventLog.of(**columns)
    baskets = [
        e for e in dated_examples(log, log_end(log), np.random.default_rng(0)) if e.holdout == "basket"
    ]
    assert len(baskets) > 50
    for example in baskets:
        own = orders.take((orders.users == example.user) & (orders.timestamps >= example.moment))
        ordered_at = own.timestamps[np.isin(own.items, example.targets)].min()
        assert example.moment <= ordered_at - 300


def test_live_features_equal_those_of_training(client) -> None:
    log, engine = shop(60), engine_of(client)
    log, cut = log.take(log.timestamps.argsort(kind="stable")), np.quantile(log.timestamps, 0.8)

    def post(events: EventLog) -> None:
        rows = [
            {
                "user_id": f"u{user}",
                "item_id": f"i{item}",
                "kind": "view" if order < 0 else "purchase",
                "timestamp": time,
            }
            for user, item, order, time in zip(
                *(c.tolist() for c in (events.users, events.items, events.orders, events.timestamps)),
                strict=True,
            )
        ]
        client.post("/feedback", json={"feedback": rows}).raise_for_status()

    client.post(
        "/items", json={"items": [{"item_id": f"i{item}"} for item in range(ITEMS)]}
    ).raise_for_status()
    post(log.take(log.timestamps <= cut))
    assert train(engine.db).error is None
    engine.live.refresh()
    for part in np.array_split(np.flatnonzero(log.timestamps > cut), 5):
        post(log.take(part))

    data, state = load_interactions(engine.db), engine.live.state
    model, everything = state.recommender, np.arange(ITEMS, dtype=np.int32)
    assert list(data.items) == list(model.items)
    signals, end = Signals(model, dated=True), log.timestamps[-1] + DAY
    nothing = everything[:0]
    examples = [
        Example("visit", u, end, Query("next", data.events(u)), nothing, nothing, nothing)
        for u in range(0, 60, 6)
    ]
    for example, replayed in replay(data.log, data.log.timestamps > cut, model, examples):
        events = state.users.events(state.users.find(data.users[example.user]))
        served = inputs(signals, Query("next", events), state.vectors.live(state.trends), everything)
        assert served == pytest.approx(
            inputs(signals, example.query, replayed, everything), rel=1e-5, abs=1e-7
        )

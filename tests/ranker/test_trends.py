"""Live counts, the present, and who took what last."""

from pathlib import Path

import numpy as np
import pytest

from lacuna.models.artifact import Artifact
from lacuna.models.events import NO_EVENTS, EventLog
from lacuna.models.recommender.latest import DAY, LATEST
from lacuna.models.recommender.trends import HALF_LIVES, LEADERS, Trends

START, YEAR, ITEMS = 1.3e9, 365 * DAY, 150
NUMBERS = np.arange(2 * ITEMS, dtype=np.int32)


def traffic(seed: int, events: int = 1500) -> EventLog:
    """A year's, which arrives in no order, with equal times, undated events, guests and dislikes."""
    rng = np.random.default_rng(seed)
    times = START + DAY * rng.integers(365, size=events)
    return EventLog.of(
        rng.integers(-1, 40, events),
        rng.zipf(1.3, events) % ITEMS,
        timestamps=np.where(rng.random(events) < 0.1, np.nan, times),
        strengths=rng.choice([-1, 0, 0.25, 1], events),
    )


def counts(trends: Trends) -> np.ndarray:
    trends.grow(ITEMS)
    return trends.counts[:ITEMS] * trends.fading


@pytest.mark.parametrize("seed", range(3))
def test_counts_decay_by_their_half_lives_and_the_leaders_are_the_highest(seed: int) -> None:
    log = traffic(seed)
    trends = Trends.of(log, ITEMS)
    assert trends.now == np.nanmax(log.timestamps[log.strengths > 0])
    for column, half_life in enumerate(HALF_LIVES):
        decay = np.nan_to_num(0.5 ** ((trends.now - log.timestamps) / half_life), nan=np.isinf(half_life))
        expected = np.bincount(log.items, log.strengths.clip(0) * decay, ITEMS)
        assert counts(trends)[:, column] == pytest.approx(expected, abs=1e-9)
        leaders = trends.leaders[column]
        best = np.sort(expected)[::-1][:LEADERS]
        assert np.where(leaders < 0, 0, expected[leaders]) == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_adding_events_one_batch_at_a_time_equals_building_from_all(seed: int, tmp_path: Path) -> None:
    log = traffic(seed)
    Trends.of(log.take(log.arrivals < 5), 0).pack().save(tmp_path / "trends")
    live, built = Trends(Artifact.load(tmp_path / "trends", writable=True)), Trends.of(log, ITEMS)
    for first in range(5, log.size, 23):
        live.add(log.take((log.arrivals >= first) & (log.arrivals < first + 23)))
    assert live.now == built.now
    assert counts(live) == pytest.approx(counts(built), abs=1e-9)
    assert np.array_equal(live.latest.takers.numbers[:ITEMS], built.latest.takers.numbers[:ITEMS])
    assert np.array_equal(live.latest.taken.numbers[:40], built.latest.taken.numbers[:40])
    own = log.take((log.users == 7) & (log.strengths > 0))
    assert live.latest.taken.numbers[7].tolist()[:5] == list(dict.fromkeys(own.items[::-1].tolist()))[:5]


def test_a_removed_user_leaves_no_trace() -> None:
    log = traffic(0)
    gone = log.users == 3
    live, built = Trends.of(log, ITEMS), Trends.of(log.take(~gone), ITEMS)
    live.remove(log.take(gone))
    built.advance(live.now)
    assert counts(live) == pytest.approx(counts(built), abs=1e-9)
    assert 3 not in live.latest.takers.numbers
    assert live.latest.taken.numbers[3].tolist() == [-1] * LATEST
    assert not live.stale
    for column, leaders in enumerate(live.leaders):
        assert (np.diff(live.counts[leaders[leaders >= 0], column]) <= 0).all()


def test_a_stray_date_moves_nothing_until_the_traffic_reaches_it() -> None:
    log = traffic(1)
    trends = Trends.of(log, ITEMS)
    now, before = trends.now, counts(trends)
    trends.add(EventLog.of([50] * 30, range(30), timestamps=START + 20 * YEAR))
    assert trends.now == now
    assert np.array_equal(counts(trends)[:, :-1], before[:, :-1])

    later = EventLog.of([51, 52], [140, 140], timestamps=START + 20 * YEAR)
    trends.add(later)
    assert trends.now == START + 20 * YEAR
    assert counts(trends)[[0, 140], 0] == pytest.approx([1, 2])
    trends.remove(later)
    assert trends.stale


def test_what_sells_today_leads_what_sold_more_last_year() -> None:
    old = EventLog.of(range(300), [0] * 300, timestamps=START)
    trends = Trends.of(old, 3)
    trends.add(EventLog.of(range(40), [1] * 40, timestamps=START + YEAR))
    assert np.argsort(-trends.scores_of(NUMBERS[:3])).tolist() == [1, 0, 2]


def test_without_dates_the_score_is_the_count_of_likes() -> None:
    assert Trends.of(NO_EVENTS, 2).scores_of(NUMBERS[:2]).tolist() == [0, 0]
    trends = Trends.of(EventLog.of([0, 1, 2], [1, 1, 0]), 2)
    assert trends.now == 0
    assert trends.scores_of(NUMBERS[:2]) == pytest.approx([1, 2])


def test_fresh_likes_score_their_count() -> None:
    assert Trends.of(EventLog.of([0, 1, 2], [1, 1, 0], timestamps=START), 2).scores_of(
        NUMBERS[:2]
    ) == pytest.approx([1, 2])


def test_a_copy_without_the_latest_events_scores_as_before_them() -> None:
    trends = Trends.of(traffic(2), ITEMS)
    now, leaders = trends.now, trends.leaders.copy()
    scores, likes = trends.scores_of(NUMBERS), trends.likes_of(NUMBERS)
    later = EventLog.of(range(9), [149] * 9, timestamps=now + DAY)
    trends.add(later)
    earlier = trends.without(later, now)
    assert earlier.scores_of(NUMBERS) == pytest.approx(scores, abs=1e-6)
    assert earlier.likes_of(NUMBERS) == pytest.approx(likes) and not likes[ITEMS:].any()
    assert np.array_equal(earlier.leaders[:, :-1], leaders[:, :-1])
    assert trends.scores_of(NUMBERS).argmax() == 149

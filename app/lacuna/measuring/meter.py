"""Counting the lists that one process serves. A request touches only memory, and a thread writes it down."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import lru_cache
from random import Random

from lacuna.background import repeating
from lacuna.measuring.arms import Arm, Split
from lacuna.serving.state.trials import Trial, Trials
from lacuna.store import definitions, measuring
from lacuna.store.database import Database
from lacuna_client.errors import Unavailable
from lacuna_client.types.measuring import Run

FLUSH_SECONDS = 1.0
PRUNE_SECONDS = 600
TRIALS_A_SECOND = 10_000  # a longer table is read less often
DAY_SECONDS = 86_400

_outside = lru_cache(2 * definitions.MOST)(Arm)


@dataclass(slots=True)
class _Lists:
    arm: Arm
    count: int = 0
    users: set[str] = field(default_factory=set)  # in an experiment


@dataclass
class _Tally:
    began: float = field(default_factory=time.time)
    ended: float = 0.0
    lists: dict[str, _Lists] = field(default_factory=dict)  # by the start of their ids
    trials: dict[str, Trial] = field(default_factory=dict)


class Meter:
    def __init__(self, db: Database) -> None:
        self._db, self.trials = db, Trials()
        self._counting, self._flushing = threading.Lock(), threading.Lock()
        self._tally, self._unwritten = _Tally(), deque[_Tally]()
        self._random = Random()  # serial ids would tell a shopper how many lists are served
        self._splits: tuple[object, dict[str, Split]] = (None, {})  # the runs, and theirs by scenario
        self._trials_due = 0.0

    def arm(self, saved: definitions.Definitions, scenario: str | None, user_id: str | None) -> Arm:
        """A list for nobody in particular is in no experiment."""
        if scenario and user_id:
            splits = self._by_scenario(saved.parsed(measuring.EXPERIMENT, Run))
            if scenario in splits:
                return splits[scenario].arm(user_id)
        return _outside(scenario)

    def record(self, arm: Arm, user_id: str | None) -> str:
        """Count one list, and return its recommendation_id."""
        start = _start_of_ids(int(time.time()) // DAY_SECONDS, arm)
        with self._counting:
            if not (lists := self._tally.lists.get(start)):
                lists = self._tally.lists[start] = _Lists(arm)
            lists.count += 1
            if arm.variant and user_id:
                lists.users.add(user_id)
        return f"{start}-{self._random.getrandbits(63):x}"

    @contextmanager
    def running(self) -> Iterator[None]:
        with repeating(self.flush, FLUSH_SECONDS), repeating(self.prune, PRUNE_SECONDS):
            yield
        with suppress(Unavailable):
            self.flush()

    def flush(self) -> None:
        """What cannot be written is kept for the next time, but never for longer than an erasure is."""
        with self._flushing:
            with self._counting:
                tally, self._tally = self._tally, _Tally()
            tally.ended, tally.trials = time.time(), self.trials.take()
            if tally.lists or tally.trials:
                self._unwritten.append(tally)
            while self._unwritten and self._unwritten[0].ended < time.time() - measuring.LATEST_SECONDS:
                self._unwritten.popleft()
            while self._unwritten:
                self._write(self._unwritten[0])
                self._unwritten.popleft()
            if tally.trials and time.monotonic() >= self._trials_due:
                with self._db.read() as connection:
                    stored = measuring.read_trials(connection)
                self.trials.load(stored)
                self._trials_due = time.monotonic() + len(stored) / TRIALS_A_SECOND

    def prune(self) -> None:
        with self._db.write_aside() as connection:
            measuring.prune(connection, self._db.settings)

    def _write(self, tally: _Tally) -> None:
        with self._db.write_aside() as connection:
            for start, lists in sorted(tally.lists.items()):
                arm = lists.arm
                names = arm.scenario, arm.experiment, arm.seed, arm.variant
                measuring.add_lists(connection, measuring.ListCount(start, *names, lists.count))
                if lists.users:
                    measuring.add_users(connection, arm.seed, arm.code, lists.users, tally.began)
            measuring.add_trials(connection, tally.trials)

    def _by_scenario(self, runs: Mapping[str, Run]) -> dict[str, Split]:
        known, splits = self._splits
        if runs is not known:
            splits = {run.scenario: Split(name, run) for name, run in runs.items() if not run.ended_at}
            self._splits = runs, splits
        return splits


@lru_cache(4_096)
def _start_of_ids(day: int, arm: Arm) -> str:
    return measuring.start_of_ids(date(1970, 1, 1) + timedelta(day), arm.code)

"""Random histories on two processes that share a store, each answer held to the plain contract."""

import json
from collections import Counter
from contextlib import ExitStack
from random import Random

import numpy as np
import pytest

from lacuna.engine.transfer import import_file
from lacuna.serving.state import snapshots
from lacuna.store import sweeps
from tests import shop
from tests.events.contract import ARRIVAL, FIELDS, Contract
from tests.servers import eventually

USERS, ITEMS = ["ann", "bob", "visitor-1", "visitor-2"], ["cap", "mug", "pen"]
KINDS = ["view", "purchase", "purchase", "return", "like", "dislike", "impression", "add_to_cart"]


class Server:
    """A real `lacuna serve`, which ends by SIGKILL."""

    def __init__(self, settings):
        self._running = ExitStack()
        self.client = self._running.enter_context(shop.server(settings))

    def follow(self, check):
        eventually(check)

    def close(self):
        self._running.close()


class Application:
    """The same in this process, where its state can be held to one that is made afresh."""

    def __init__(self, settings):
        self.client = shop.client_of(settings)
        self._engine = shop.engine_of(self.client)

    def follow(self, check):
        self._engine.live.refresh()
        assert check()
        np.testing.assert_equal(held(self._engine.live.state), held(snapshots.build(self._engine.db)))

    def close(self):
        self._engine.close()


class Run:
    def __init__(self, db, folder, seed, processes):
        self.rng, self.contract, self.db, self.folder = Random(seed), Contract(), db, folder
        self.processes, self.posts, self.imports = processes, [], []

    def row(self):
        """Dated events of different users never coincide, so a merge has no rows to choose between."""
        rng, user = self.rng, self.rng.choice(USERS)
        day = USERS.index(user) + 4 * rng.randrange(2) + 1
        row = {"user_id": user, "item_id": rng.choice(ITEMS), "kind": rng.choice(KINDS)}
        options = {
            "timestamp": (0.6, f"2024-01-{day:02}T00:00:00Z"),
            "event_id": (0.25, f"e{rng.randrange(4)}"),
            "rating": (0.3, float(rng.randrange(1, 6))),
            "quantity": (0.2, float(rng.choice([1, 2, -1]))),
        }
        row |= {name: value for name, (chance, value) in options.items() if rng.random() < chance}
        if "timestamp" not in row or rng.random() < 0.2:
            row["order_id"] = f"order of {user}"
        return row | {"user_id": None} if "order_id" in row and rng.random() < 0.15 else row

    def rows(self):
        return [self.row() for _ in range(self.rng.randrange(1, 7))]

    def post(self, process, rows=None):
        self.posts.append(rows := rows or self.rows())
        process.client.post("/feedback", json={"feedback": rows}).raise_for_status()
        self.contract.add(rows)

    def retry(self, process):
        self.post(process, self.posts and self.rng.choice(self.posts[-3:]))

    def import_(self, process):
        rows, path = self.rows(), self.folder / "events.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.imports.append(import_file(self.db, "feedback", path).import_id)
        self.contract.add(rows, self.imports[-1])

    def undo(self, process):
        if self.imports:
            import_id = self.rng.choice(self.imports[-3:])
            assert process.client.post(f"/admin/imports/{import_id}/undo").json()["state"] == "undone"
            self.contract.undo(import_id)

    def merge(self, process):
        user, visitor = self.rng.sample(USERS, 2)
        owner = self.contract.merged.get(user, user)
        held = Counter(row[1:5] for row in self.contract.rows() if row[0] in (owner, visitor) and not row[5])
        if max(held.values(), default=0) < 2 and not self.contract.merged.get(visitor):
            process.client.post(f"/users/{user}/merge", json={"from": visitor}).raise_for_status()
            self.contract.merge(user, visitor)

    def erase_user(self, process):
        user = self.rng.choice(USERS)
        known = user in self.contract.users() or user in self.contract.merged.values()
        assert process.client.delete(f"/users/{user}").status_code == (204 if known else 404)
        self.contract.erase(user_id=user)

    def erase_pair(self, process):
        user, item = self.rng.choice(USERS), self.rng.choice(ITEMS)
        known = any(row[:2] == (user, item) for row in self.contract.rows())
        assert process.client.delete(f"/users/{user}/feedback/{item}").status_code == (204 if known else 404)
        self.contract.erase(user_id=user, item_id=item)

    def delete_or_restock(self, process):
        if self.contract.deleted:
            item = self.contract.deleted.pop()
            process.client.post("/items", json={"items": [{"item_id": item, "title": "New"}]})
            self.contract.items.add(item)
        elif process.client.delete(f"/items/{(item := self.rng.choice(ITEMS))}").is_success:
            self.contract.erase(item_id=item)
            self.contract.deleted.add(item)

    def restart(self, process):
        process.close()
        if self.rng.random() < 0.5:
            (self.db.settings.home / "snapshot.safetensors").unlink(missing_ok=True)
        self.processes[self.processes.index(process)] = type(process)(self.db.settings)

    def check(self, process):
        client, expected = process.client, self.contract.rows()
        assert shown(client.get("/feedback?limit=1000").json()["feedback"]) == expected
        status = client.get("/admin/status").json()
        assert (status["feedback"], status["users"]) == (expected.total(), len(self.contract.users()))
        user = self.rng.choice(USERS)
        own = client.get(f"/users/{user}").json().get("feedback", [])
        assert shown(own) == Counter({row: n for row, n in expected.items() if row[0] == user})

        items = {item["item_id"] for item in client.get("/items").json()["items"]}
        assert status["items"] == len(items)
        assert {row[1] for row in expected} <= items <= self.contract.items - self.contract.deleted

        def lists_follow():
            offered = {user: set(shop.ids(client.get(f"/users/{user}/recommendations"))) for user in USERS}
            return offered == {user: items - self.contract.seen(user) for user in USERS}

        process.follow(lists_follow)


def shown(rows):
    def time(row):
        return ARRIVAL if (row["timestamp"] or "") > "2025" else row["timestamp"]

    return Counter(tuple((row | {"timestamp": time(row)})[name] for name in FIELDS) for row in rows)


def held(state):
    """All that a state knows of events, by id, since numbers differ from process to process."""

    def named(items):
        return [state.items.ids[item] for item in items.tolist()]

    found = {}
    for user in USERS:
        events, history = state.users.events(state.users.ids.number(user)), state.history(user)
        _, items, *columns, orders, arrivals = events
        same_order = orders[:, None] == orders
        found[user] = [named(items), *columns, same_order, arrivals, named(history.items), *history[1:]]
    for item in ITEMS:
        if (number := state.items.ids.number(item)) >= 0 and state.items.present[number]:
            state.trends.grow(number + 1)
            found[item] = state.vectors.popularity[number], round(state.trends.counts[number, -1], 4)
    return found


@pytest.mark.parametrize(("start", "seed"), [(Server, 0), (Application, 3)])
def test_every_answer_follows_the_contract(db, tmp_path, monkeypatch, start, seed):
    monkeypatch.setattr(sweeps, "RANGE_ROWS", 7)
    run = Run(db, tmp_path, f"{seed} {bool(db.settings.database_url)}", processes := [])
    steps = [run.post] * 5 + [run.import_] * 4 + [run.retry, run.undo, run.merge] * 2
    steps += [run.erase_user, run.erase_pair, run.delete_or_restock]
    try:
        processes.extend(start(db.settings) for _ in range(2))
        for step in range(80):
            (run.restart if step == 40 else run.rng.choice(steps))(run.rng.choice(processes))
            if step % 2:
                run.check(run.rng.choice(processes))
    finally:
        for process in processes:
            process.close()

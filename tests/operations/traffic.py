"""Steady reads and writes, and what must be true of them whatever goes wrong meanwhile."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from itertools import count

import httpx
from sqlalchemy import select

from lacuna.store import schema
from tests import shop
from tests.servers import eventually

_requests = count()


class Traffic:
    def __init__(self, pause=0.2):
        self.acknowledged = defaultdict(set)  # each visitor's likes
        self.refusals, self.faults = [], []
        self._pause = pause

    @contextmanager
    def to(self, api, *, doomed=False):
        """Visit a server for as long as the block lasts. A doomed one may stop answering."""
        stop = threading.Event()

        def visit():
            with httpx.Client(base_url=api.base_url, headers=api.headers, timeout=60, trust_env=False) as own:
                while not stop.wait(self._pause):
                    try:
                        self._write_and_read(own)
                    except Exception as error:
                        if not (doomed and isinstance(error, httpx.TransportError)):
                            self.faults.append(repr(error))

        thread = threading.Thread(target=visit)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def flows(self, writes=4):
        """Wait until so many more writes are acknowledged."""
        goal = self._writes() + writes
        eventually(lambda: self._writes() >= goal)

    def assert_nothing_lost(self, db, *apis):
        assert self.faults == []
        assert self.acknowledged
        with db.read() as connection:
            stored = set(map(tuple, connection.execute(select(schema.events.c["user_id", "item_id"]))))
        assert {(user, item) for user, items in self.acknowledged.items() for item in items} <= stored

        def leaves_out_what_was_seen(api):
            return all(
                items.isdisjoint(shop.ids(api.get(f"/users/{user}/recommendations?m=1000")))
                for user, items in self.acknowledged.items()
            )

        eventually(lambda: all(map(leaves_out_what_was_seen, apis)))

    def _writes(self):
        return sum(map(len, list(self.acknowledged.values())))

    def _write_and_read(self, api):
        visitor, book = divmod(next(_requests), 30)
        row = {"user_id": f"visitor-{visitor}", "item_id": f"book-{book + 1}"}
        written = api.post("/feedback", json={"feedback": [row]})
        if written.status_code == 503:
            self.refusals.append(written)
        else:
            written.raise_for_status()
            self.acknowledged[row["user_id"]].add(row["item_id"])
        assert len(shop.ids(api.get(f"/users/{row['user_id']}/recommendations"))) == 10

"""What one process serves from: a snapshot, its models, and the changes since."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sqlalchemy import Connection

from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.feedback import FeedbackWeights, Pairs, Rows, Scale
from lacuna.models.imputer.model import Imputer
from lacuna.models.recommender.model import Recommender
from lacuna.models.retrieval.index import Index
from lacuna.serving.state.catalogue import Items
from lacuna.serving.state.histories import NO_HISTORY, History, Users, strengths_of
from lacuna.serving.state.overlays import put_rows
from lacuna.serving.state.vectors import ItemVectors, encode
from lacuna.store import changes, records
from lacuna.store.database import Database
from lacuna.store.datasets import Item
from lacuna_client.errors import Invalid, NotTrained

if TYPE_CHECKING:
    from lacuna.models.titles import Titler

MOST_CHANGES = 50_000
OLDEST_SECONDS = changes.KEPT_SECONDS * 0.75  # so that a restart finds the snapshot within the log's reach
ENCODER_BATCH = 64
USER_BATCH = 32  # about a millisecond's hold of the lock

FeedbackRow = tuple[
    int, str, float | None, float | None, int | None
]  # item number, kind, rating, weight, timestamp


class Models(NamedTuple):
    recommender: Recommender | None
    imputer: Imputer | None
    recommender_version: int | None
    imputer_version: int | None

    @property
    def versions(self) -> list[int | None]:
        return [self.recommender_version, self.imputer_version]


class State:
    """Hold `lock` to read or write the parts. The event loop waits for it, so hold it briefly."""

    def __init__(self, snapshot: Artifact, models: Models) -> None:
        self.snapshot, self.models = snapshot, models
        self.items, self.users = Items(snapshot.part("items")), Users(snapshot.part("users"))
        self.vectors = ItemVectors(snapshot.part("vectors"), self.items)
        manifest = snapshot.manifest
        self.position = changes.Position(*manifest["position"])
        self.meaning = FeedbackWeights(
            manifest["kind_weights"], manifest["scale"] and Scale(*manifest["scale"])
        )
        self.lock = threading.RLock()
        self.outdated = False  # a new snapshot is due; this one serves meanwhile
        self._applied = 0
        self._provisional: set[int] = set()  # users whose taste waits for an item's text to be encoded
        self._plain_like = self.fold([(0, "like", None, None, None)])

    @property
    def recommender(self) -> Recommender:
        if not self.models.recommender:
            raise NotTrained("recommender")
        return self.models.recommender

    @property
    def imputer(self) -> Imputer:
        if not self.models.imputer:
            raise NotTrained("imputer")
        return self.models.imputer

    @cached_property
    def titler(self) -> "Titler":
        from lacuna.models.titles import Titler

        return Titler(self.recommender, self.vectors.by_meaning.rows)

    def embed(self, text: str) -> Floats:
        embedding: Floats = self.recommender.embed([text])[0].astype(np.float32)
        if not embedding.any():
            raise Invalid("The model knows none of the words in this text.")
        return embedding

    def history(self, user_id: str) -> History:
        return self.users.history(self.users.ids.number(user_id))

    def advance(self, connection: Connection) -> None:
        """Apply what has happened since `position`. One thread at a time may call this."""
        head, manifest = changes.read_head(connection), self.snapshot.manifest
        if head.position != self.position:
            if not changes.reaches(connection, self.position):
                self.outdated = True
                return
            self._apply(changes.since(connection, self.position.revision), head.position)
        aged = self._applied and time.time() - manifest["made_at"] > OLDEST_SECONDS
        if [head.recommender, head.imputer] != manifest["active"] or aged or self._applied > MOST_CHANGES:
            self.outdated = True

    def place_new_texts(self, db: Database) -> bool:
        """Encode one batch of new or edited items, the latest first. False if there were none."""
        with self.lock:
            ids = [
                self.items.ids[number] for number in islice(reversed(self.vectors.unplaced), ENCODER_BATCH)
            ]
        if not ids or not self.models.recommender:
            return False
        with db.read() as connection:
            found = [Item.of(row) for row in records.get_items(connection, ids)]
        if not found:
            return False
        encoded = encode(found, self.recommender)
        with self.lock:
            waiting = len(self.vectors.unplaced)
            self.vectors.place(found, encoded)
            placed = len(self.vectors.unplaced) < waiting  # else they were edited again; the log will say so
            provisional, self._provisional = self._provisional, set()
        self._solve_tastes(provisional)
        return placed

    def fold(self, rows: Iterable[FeedbackRow]) -> History:
        """The history of one user who has said this."""
        pairs = self._pairs((0, *row) for row in rows)
        return History(pairs.items, pairs.strengths, pairs.ratings)

    def _pairs(self, rows: Iterable[tuple[int, *FeedbackRow]]) -> Pairs:
        weigh = self.meaning.kind_weights.get
        table = np.array([(user, item, weigh(kind, 1), *rest) for user, item, kind, *rest in rows], float)
        table = table.reshape(-1, 6)
        table = table[np.lexsort((table[:, 1], table[:, 0]))].T
        numbers, values = table[:2].astype(np.int32, order="C"), table[2:5].astype(np.float32, order="C")
        columns = Rows._make([*numbers, *values, table[5]])
        return Pairs.of(columns, self.meaning.scale or columns.scale())

    def liking(self, numbers: Numbers) -> History:
        """What `fold` makes of a plain like of each item, in a tenth of the time."""
        return History(numbers, *(column.repeat(len(numbers)) for column in self._plain_like[1:]))

    def revised(self, rows: Iterable[changes.PairRow]) -> Iterator[tuple[str, History]]:
        """Each named user's history, with these rows in place of all that it held about their items."""
        touched: dict[str, list[int]] = defaultdict(list)
        said: list[tuple[int, *FeedbackRow]] = []
        for user_id, item_id, kind, rating, weight, timestamp in sorted(rows, key=itemgetter(0)):
            if (item := self.items.ids.number(item_id)) >= 0:
                touched[user_id].append(item)
                if kind:
                    said.append((len(touched) - 1, item, kind, rating, weight, timestamp))
        pairs = self._pairs(said)
        bounds = pairwise(pairs.users.searchsorted(range(len(touched) + 1)).tolist())
        for (user_id, items), (start, end) in zip(touched.items(), bounds, strict=True):
            new = History(pairs.items[start:end], pairs.strengths[start:end], pairs.ratings[start:end])
            with self.lock:
                history = self.history(user_id).updated(items, new, self.items.ties)
            yield user_id, history

    def _apply(self, delta: changes.Delta, position: changes.Position) -> None:
        for item_id, row in delta.items.items():
            self._put_item(item_id, Item.of(row) if row else None)
        users = {self._put_user(user_id, NO_HISTORY) for user_id in delta.erased_users}
        for item_id in {item_id for _, item_id, kind, *_ in delta.pairs if kind}:
            if (number := self.items.ids.number(item_id)) < 0 or not self.items.present[number]:
                self._put_item(item_id, Item(item_id))
        users |= {self._put_user(user_id, history) for user_id, history in self.revised(delta.pairs)}
        self._solve_tastes(users)
        self.position = position
        self._applied += len(delta.items) + len(delta.erased_users) + len(delta.pairs)
        if not delta.complete or self._outgrows_scale([row[3] for row in delta.pairs if row[3] is not None]):
            self.outdated = True

    def _put_item(self, item_id: str, item: Item | None) -> None:
        """None removes it. All but its vectors change at once; those wait for the encoder."""
        with self.lock:
            number = self.items.ids.number(item_id)
            was_visible = number >= 0 and self.items.visible[number]
            if item:
                self.vectors.follow(self.items.put(item), was_visible)
            elif number >= 0:
                self.items.remove(number)
                self.vectors.follow(number, was_visible)

    def _put_user(self, user_id: str, history: History) -> int:
        with self.lock:
            if not self.models.recommender:
                recount(self.vectors.popularity, self.history(user_id).likes(), history.likes())
            return self.users.put(user_id, history)

    def _solve_tastes(self, users: Iterable[int]) -> None:
        """Bring the index of users up to date with their histories."""
        waiting, unplaced = iter(users if self.models.recommender else ()), self.vectors.unplaced.keys()
        while batch := list(islice(waiting, USER_BATCH)):
            with self.lock:
                histories = list(map(self.users.history, batch))
                strengths = strengths_of(histories, len(self.items.ties))
                tastes = self.recommender.user_vectors(strengths, self.vectors.by_factors.rows)
                put_rows(self.users.by_taste, np.array(batch, np.int32), Index.of(tastes))
                for user, history in zip(batch, histories, strict=True):
                    if unplaced and not unplaced.isdisjoint(history.items.tolist()):
                        self._provisional.add(user)

    def _outgrows_scale(self, ratings: list[float]) -> bool:
        """Until a setting or a recommender fixes the scale, it follows the ratings."""
        if not ratings or self.snapshot.manifest["scale_is_fixed"]:
            return False
        scale = self.meaning.scale
        return not scale or min(ratings) < scale.low or max(ratings) > scale.high


def recount(popularity: Floats, old_likes: Numbers, new_likes: Numbers) -> None:
    popularity[old_likes] -= 1
    popularity[new_likes] += 1

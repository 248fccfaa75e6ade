"""What one process serves from: a snapshot, its models, and the changes since."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from app.errors import Invalid, NotTrained
from app.models.artifact import Artifact
from app.models.data import Floats, Numbers, Scale, item_text
from app.models.imputer import Imputer
from app.models.ranking import Taste
from app.models.recommender import Recommender
from app.models.signals import Meaning, Pairs, Rows
from app.serving.items import Items
from app.serving.users import NO_HISTORY, History, Users
from app.store import changes, records
from app.store.database import Database
from app.store.datasets import Item

if TYPE_CHECKING:
    from app.models.titles import Titler

MOST_CHANGES = 50_000
OLDEST_SECONDS = changes.KEPT_SECONDS * 0.75  # so that a restart finds the snapshot within the log's reach
ENCODER_BATCH = 64


class Models(NamedTuple):
    recommender: Recommender | None
    imputer: Imputer | None
    recommender_version: int | None
    imputer_version: int | None

    @property
    def versions(self) -> list[int | None]:
        return [self.recommender_version, self.imputer_version]


class State:
    """Hold `lock` to read or write `items` and `users`. It is only ever held briefly."""

    def __init__(self, snapshot: Artifact, models: Models) -> None:
        self.snapshot, self.models = snapshot, models
        self.items, self.users = Items(snapshot.part("items")), Users(snapshot.part("users"))
        manifest = snapshot.manifest
        self.position = changes.Position(*manifest["position"])
        self.meaning = Meaning(manifest["kind_weights"], manifest["scale"] and Scale(*manifest["scale"]))
        self.lock = threading.RLock()
        self.outdated = False  # a new snapshot is due; this one serves meanwhile
        self._applied = 0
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
        from app.models.titles import Titler

        return Titler(self.recommender, self.items.by_meaning.rows)

    def embed(self, text: str) -> Floats:
        embedding: Floats = self.recommender.embed([text])[0].astype(np.float32)
        if not embedding.any():
            raise Invalid("The model knows none of the words in this text.")
        return embedding

    def history(self, user_id: str) -> History:
        return self.users.history(self.users.ids.number(user_id))

    def taste(self, history: History) -> Taste:
        return self.recommender.taste(self.items.by_factors.rows[history.items], history.strengths)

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
            ids = [self.items.ids[number] for number in islice(reversed(self.items.unplaced), ENCODER_BATCH)]
        if not ids or not self.models.recommender:
            return False
        with db.read() as connection:
            found = [Item.of(row) for row in records.get_items(connection, ids)]
        if not found:
            return False
        embeddings = self.recommender.embed([item_text(it.title, it.description, it.tags) for it in found])
        with self.lock:
            waiting = len(self.items.unplaced)
            self.items.place(found, embeddings, self.recommender)
            return len(self.items.unplaced) < waiting  # else they were edited again, and the log will say so

    def fold(self, rows: Iterable[tuple[int, str, float | None, float | None, int | None]]) -> History:
        """One user's rows of (item number, kind, rating, weight, timestamp), in order of item number."""
        weigh = self.meaning.kind_weights.get
        table = np.array([(item, weigh(kind, 1), *rest) for item, kind, *rest in rows], float).reshape(-1, 5)
        table = table[np.argsort(table[:, 0])].T
        items, (kind_weights, ratings, weights) = table[0].astype(np.int32), table[1:4].astype(np.float32)
        columns = Rows(np.zeros_like(items), items, kind_weights, ratings, weights, table[4])
        pairs = Pairs.of(columns, self.meaning.scale or columns.scale())
        return History(pairs.items, pairs.strengths, pairs.ratings)

    def liking(self, numbers: Numbers) -> History:
        """What `fold` makes of a plain like of each item, in a tenth of the time."""
        return History(numbers, *(column.repeat(len(numbers)) for column in self._plain_like[1:]))

    def revised(self, pairs: Iterable[changes.PairRow]) -> Iterator[tuple[str, History]]:
        """Each named user's history, with these rows in place of all that it held about their items."""
        by_user: dict[str, list[Any]] = defaultdict(list)
        for user_id, *row in pairs:
            by_user[user_id].append(row)
        for user_id, rows in by_user.items():
            with self.lock:
                numbers = self.items.ids.numbers(item_id for item_id, *_ in rows)
                left = [(n, *row[1:]) for n, row in zip(numbers, rows, strict=True) if row[1] and n >= 0]
                history = self.history(user_id).updated(numbers, self.fold(left), self.items.ties)
            yield user_id, history

    def _apply(self, delta: changes.Delta, position: changes.Position) -> None:
        for item_id, row in delta.items.items():
            with self.lock:
                self.items.put(Item.of(row)) if row else self.items.remove(item_id)
        for user_id in delta.erased_users:
            self._put_user(user_id, NO_HISTORY)
        for item_id in {item_id for _, item_id, kind, *_ in delta.pairs if kind}:
            with self.lock:
                self.items.ensure(item_id)
        for user_id, history in self.revised(delta.pairs):
            self._put_user(user_id, history)
        self.position = position
        self._applied += len(delta.items) + len(delta.erased_users) + len(delta.pairs)
        if not delta.complete or self._outgrows_scale([row[3] for row in delta.pairs if row[3] is not None]):
            self.outdated = True

    def _put_user(self, user_id: str, history: History) -> None:
        with self.lock:
            taste: Floats = np.zeros(self.users.by_taste.rows.shape[1], np.float32)
            if not self.models.recommender:
                recount(self.items.popularity, self.history(user_id).likes(), history.likes())
            elif len(history.likes()):
                taste = self.taste(history).vector
            self.users.put(user_id, history, taste)

    def _outgrows_scale(self, ratings: list[float]) -> bool:
        """Until a setting or a recommender fixes the scale, it follows the ratings."""
        if not ratings or self.snapshot.manifest["scale_is_fixed"]:
            return False
        scale = self.meaning.scale
        return not scale or min(ratings) < scale.low or max(ratings) > scale.high


def recount(popularity: Floats, old_likes: Numbers, new_likes: Numbers) -> None:
    popularity[old_likes] -= 1
    popularity[new_likes] += 1

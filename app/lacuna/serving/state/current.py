"""What one process serves from: a snapshot, its models, and the changes since."""

import time
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from lacuna.models import records
from lacuna.models.arrays import Floats, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.events import GUEST, NO_EVENTS, EventLog, pair_keys, pairs_of
from lacuna.models.feedback import FeedbackWeights, RatingTally, Scale
from lacuna.models.imputer.model import Imputer
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.cells import Cells
from lacuna.serving.state.catalogue import Items
from lacuna.serving.state.histories import History, Users, strengths_of
from lacuna.serving.state.lock import SharedLock
from lacuna.serving.state.logs import Change
from lacuna.serving.state.selections import Selections
from lacuna.serving.state.standings import Standings
from lacuna.serving.state.vectors import ItemVectors, encode
from lacuna.store import changes
from lacuna.store.database import Database
from lacuna.store.datasets import Item, seconds
from lacuna.store.items import Holders, get_items
from lacuna_client.errors import Invalid, NotTrained

if TYPE_CHECKING:
    from lacuna.models.titles import Titler

MOST_CHANGES, CHANGED_SHARE = 50_000, 0.005  # of the events, since a larger snapshot takes longer to build
OLDEST_SECONDS = changes.KEPT_SECONDS * 0.75  # so that a restart finds the snapshot within the log's reach
ENCODER_BATCH = 64
INDEXED_AT_ONCE = 200  # items of one write. The words of the rest follow in the background.
USER_BATCH = 256
SLOT_BATCH = 200  # a few milliseconds' hold of the lock
_SUPPLIED = 2**62  # the first arrival of a request's own events


class SuppliedEvent(NamedTuple):
    """One that comes with a request, and is not stored."""

    item: int
    kind: str = "like"
    rating: float | None = None
    weight: float | None = None
    timestamp: float | None = None  # epoch seconds


class Models(NamedTuple):
    recommender: Recommender | None
    imputer: Imputer | None
    recommender_version: int | None
    imputer_version: int | None

    @property
    def versions(self) -> list[int | None]:
        return [self.recommender_version, self.imputer_version]


def most_changes(snapshot: Artifact) -> float:
    """After so many, a new snapshot is due."""
    return max(MOST_CHANGES, CHANGED_SHARE * int(snapshot.manifest["events"]))


class State:
    """Hold `lock` to read the parts. The event loop waits for a writer, so each writes little at a time."""

    def __init__(self, snapshot: Artifact, models: Models) -> None:
        self.snapshot, self.models = snapshot, models
        manifest = snapshot.manifest
        self.feedback_weights = FeedbackWeights(manifest["kind_weights"], scale := Scale(*manifest["scale"]))
        cells = {name: Cells(snapshot.part("cells").part(name)) for name in manifest["cells"]}
        self.items = Items(snapshot.part("items"))
        self.users = Users(snapshot.part("users"), scale, cells.get("users"))
        self.selections = Selections(self.items)
        self.vectors = ItemVectors(snapshot.part("vectors"), self.items, models.recommender, cells)
        self.trends = Trends(snapshot.part("trends"))
        self.position = changes.Position(*manifest["position"])
        self.arrival: int = manifest["arrival"]  # of the latest event that has been applied
        self.lock, self._risen = SharedLock(), list[int]()
        self.trending = Standings(self.trends.scores_of, self._risen, self.lock)
        self.popular = Standings(lambda numbers: self.vectors.popularity[numbers], self._risen, self.lock)
        self.newest = Standings(self.items.first_seen, self._risen, self.lock)
        self.outdated = False  # a new snapshot is due; this one serves meanwhile
        self.behind = False  # and until then it lacks a model or some changes
        self._scale, self._applied = scale, 0
        self._arrived = bytearray()  # the records of the events that came after the snapshot
        self._unsolved: dict[int, object] = {}  # users whose vector is out of date, each with a token of why
        # Until a setting or a recommender fixes the scale, it follows the ratings.
        self._tally = manifest["tally"] and RatingTally(*manifest["tally"])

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

        return Titler(self.recommender)

    def embed(self, text: str) -> Floats:
        embedding: Floats = self.recommender.embed([text])[0].astype(np.float32)
        if not embedding.any():
            raise Invalid("The model knows none of the words in this text.")
        return embedding

    def history(self, user_id: str) -> History:
        return self.users.history(self.users.ids.number(user_id))

    def advance(self, connection: Connection) -> None:
        """Apply what has happened since `position`. One thread at a time may call this."""
        (head, reaches), manifest = changes.look_back(connection, self.position), self.snapshot.manifest
        if head.position != self.position:
            if not reaches:
                self.outdated = self.behind = True
                return
            self._apply(changes.since(connection, self.position.revision), head)
        aged = self._applied and time.time() - manifest["made_at"] > OLDEST_SECONDS
        self.behind |= [head.recommender, head.imputer] != manifest["active"]
        if self.behind or aged or self._applied > most_changes(self.snapshot):
            self.outdated = True

    def index_words(self, count: int) -> None:
        """Let search find so many of the new and edited items, the latest first."""
        for _ in range(count):
            with self.lock.alone():
                if not self.items.unindexed:
                    return
                self.items.words.put(*self.items.unindexed.popitem())

    def sort_standings(self) -> None:
        """A small catalogue's are left until a list asks for them."""
        for standings in (self.trending, self.popular, self.newest):
            standings.refresh(
                len(self.items.ties), self.trends.now, unasked=bool(self.vectors.by_factors.cells)
            )

    def place_new_texts(self, db: Database) -> bool:
        """Encode one batch of new or edited items, the latest first. False if there were none."""
        with self.lock:
            ids = [
                self.items.ids[number] for number in islice(reversed(self.vectors.unplaced), ENCODER_BATCH)
            ]
        if not ids or not self.models.recommender:
            return False
        with db.read() as connection:
            found = [Item.of(row) for row in get_items(connection, ids)]
        if not found:
            return False
        encoded = encode(found, self.recommender)
        with self.lock.alone():
            waiting = len(self.vectors.unplaced)
            self.vectors.place(found, encoded)
            placed = len(self.vectors.unplaced) < waiting  # else they were edited again; the log will say so
            moved = self.vectors.moved.intersection(self.items.ids.numbers(ids).tolist())
            self._unsolved |= dict.fromkeys(self.users.logs.holders(moved), object())
        return placed

    def solve_users(self) -> None:
        """Bring the index of users up to date. No write waits for this, so readers of `by_vector` call it."""
        with self.lock:
            waiting = iter(list(self._unsolved) if self.models.recommender else ())
        while batch := list(islice(waiting, USER_BATCH)):
            with self.lock:
                tokens = {user: self._unsolved[user] for user in batch if user in self._unsolved}
                histories, factors = list(map(self.users.history, tokens)), self.vectors.by_factors.rows
            if tokens:
                vectors = self.recommender.user_vectors(strengths_of(histories, len(factors)), factors)
                with self.lock.alone():
                    current = [self._unsolved.get(user) is token for user, token in tokens.items()]
                    solved = np.array(list(tokens), np.int32)[current]
                    self.users.put_vectors(solved, vectors[current])
                    for user in solved.tolist():
                        del self._unsolved[user]

    def history_of(self, events: EventLog) -> History:
        """The history of one user whose events are these."""
        pairs = pairs_of(events._replace(users=np.zeros(events.size, np.int32)))
        order = self.items.ties[pairs.items].argsort()
        return History(pairs.items[order], pairs.strengths[order], pairs.ratings[order])

    def history_of_likes(self, items: Numbers) -> History:
        """`history_of(liking(items))`, which needs no sums where no item is repeated."""
        if len(set(items.tolist())) < len(items):
            return self.history_of(self.liking(items))
        _, _, strength, rating, *_ = self._plain_like
        in_order = items.take(self.items.ties.take(items).argsort())
        return History(in_order, strength.repeat(len(items)), rating.repeat(len(items)))

    def supplied(
        self, rows: Sequence[SuppliedEvent], user: int = GUEST, until: int | None = None
    ) -> EventLog:
        """A request's events in the order given, after those that `users.events(user, until)` gives."""
        if not rows:
            return self.users.events(user, until)
        items, kinds, ratings, weights, timestamps = zip(*rows, strict=True)
        given = records.records_of(
            user,
            items,
            records.coded(kinds),
            ([""], [0] * len(rows)),
            self.feedback_weights.kind_weights,
            timestamps=timestamps,
            arrivals=np.arange(len(rows)) + _SUPPLIED,
            given_ratings=ratings,
            weights=weights,
            quantities=np.nan,
        )
        stored = self.users.logs.latest(user, until) if user >= 0 else records.NO_RECORDS
        return records.log_of(records.settle(records.join([stored, given]), self._scale))

    def liking(self, items: Numbers) -> EventLog:
        """What `supplied` makes of a plain like of each item, in a tenth of the time."""
        count = len(items)
        users, kinds, strengths, ratings, timestamps, orders = [one.repeat(count) for one in self._plain_like]
        return EventLog(
            users,
            items,
            kinds,
            strengths,
            ratings,
            timestamps,
            orders,
            np.arange(_SUPPLIED, _SUPPLIED + count),
        )

    @cached_property
    def _plain_like(self) -> list[Any]:
        like = self.supplied([SuppliedEvent(0)])
        return [like.users, *like[2:-1]]

    def since(self, arrival: int) -> EventLog:
        """The events that this process has applied after the snapshot and `arrival`, in order of arrival."""
        if arrival >= self.arrival:
            return NO_EVENTS
        arrived = np.frombuffer(self._arrived, records.RECORD)
        later = arrived.compress(arrived["arrivals"] > arrival)
        return records.log_of(later.take(later["arrivals"].argsort()))

    def holders(self, item_id: str) -> Holders | None:
        """None while this state may have missed events."""
        with self.lock:
            position, item = self.position, self.items.ids.number(item_id)
            users = self.users.logs.holders([item] if item >= 0 else [])
        return None if self.behind else Holders({self.users.ids[user] for user in users}, position)

    def _apply(self, delta: changes.Delta, head: changes.Head) -> None:
        waiting = len(self.items.unindexed)
        for item_id in delta.reposted_items:
            self._remove_item(item_id, delta.complete)
        for item_id, row in delta.items.items():
            if row:
                self._put_item(item_id, Item.of(row))
            else:
                self._remove_item(item_id, delta.complete)
        for user_id in delta.erased_users:
            with self.lock.alone():
                self._follow(self.users.erase(user_id))
        for item_id in {slot.item_id for slot in delta.slots if slot.kind}:
            if (number := self.items.ids.number(item_id)) < 0 or not self.items.present[number]:
                self._put_item(item_id, Item(item_id, first_seen=head.position.at))
        self.index_words(min(len(self.items.unindexed) - waiting, INDEXED_AT_ONCE))
        for slots in changes.in_batches(delta.slots, SLOT_BATCH):
            with self.lock.alone():
                self._put_slots(slots)
        self._applied += len(delta.items) + len(delta.erased_users) + len(delta.slots)
        if not delta.complete or self.trends.stale or (self._tally and self._tally.scale != self._scale):
            self.outdated = self.behind = True
        self.position, self.arrival = head.position, head.arrival

    def _put_item(self, item_id: str, item: Item | None) -> None:
        """None removes it. All but its vectors change at once; those wait for the encoder."""
        with self.lock.alone():
            number = self.items.ids.number(item_id)
            was_visible = number >= 0 and self.items.visible[number]
            if item:
                self.vectors.follow(number := self.items.put(item), was_visible)
                if not was_visible:
                    self._risen.append(number)
            elif number >= 0:
                self.items.remove(number)
                self.vectors.follow(number, was_visible)

    def _remove_item(self, item_id: str, listed: bool) -> None:
        """Its events go by number, since the id gets another if it is posted again.

        If the log could not list them, they are many, and wait for the snapshot that is due.
        """
        with self.lock.alone():
            if (item := self.items.ids.number(item_id)) < 0 or not self.items.present[item]:
                return
            self._put_item(item_id, None)
            users = np.array(sorted({GUEST, *self.users.logs.holders([item])}) if listed else [], np.int32)
        for first in range(0, len(users), SLOT_BATCH):
            with self.lock.alone():
                held = self.users.logs.of_pairs(
                    pair_keys(users[first : first + SLOT_BATCH], np.array([item], np.int32))
                )
                if len(held):
                    self._follow(self.users.put(held, np.zeros(len(held), bool), self.items.ties))

    def _put_slots(self, slots: list[changes.Held]) -> None:
        user_ids, item_ids, timestamps, kinds, order_ids, *values, arrivals = zip(*slots, strict=True)
        filled = np.array([kind is not None for kind in kinds])
        users = [self.users.enter(user_id) if user_id else GUEST for user_id in user_ids]
        touched = records.records_of(
            users,
            self.items.ids.numbers(item_ids),
            records.coded(kind or "" for kind in kinds),
            records.coded(order_id or "" for order_id in order_ids),
            self.feedback_weights.kind_weights,
            timestamps=seconds(np.array(timestamps)),
            arrivals=[arrival or 0 for arrival in arrivals],
            **dict(zip(("given_ratings", "weights", "quantities"), values, strict=True)),
        )
        if (known := (touched["items"] >= 0) & self.items.present[touched["items"]]).any():
            change = self.users.put(touched.compress(known), filled[known], self.items.ties)
            self._arrived += change.added.compress(change.added["arrivals"] > self.arrival).tobytes()
            self._follow(change)

    def _follow(self, change: Change) -> None:
        """Bring what is derived from events up to date."""
        self.trends.remove(records.log_of(change.removed))
        self.trends.add(added := records.log_of(change.added))
        self.items.backdate(added)
        self._risen += added.items.tolist()
        if self._tally:
            self._tally = self._tally.plus(change.added["given_ratings"]).plus(
                change.removed["given_ratings"], -1
            )
        if self.models.recommender:
            self._unsolved |= dict.fromkeys(set(change.users) - {GUEST}, object())
        else:
            self._risen += change.removed["items"].tolist()  # a like counts again once a dislike has gone
            for events, sign in ((change.before, -1), (change.after, 1)):
                pairs = pairs_of(records.log_of(events))
                np.add.at(self.vectors.popularity, pairs.items[pairs.strengths > 0], sign)

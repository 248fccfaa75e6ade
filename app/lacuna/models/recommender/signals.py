"""From a query to its candidates and their features, for serving and for training alike."""

import threading
from typing import Literal, NamedTuple

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Floats, Mask, Numbers
from lacuna.models.artifact import Artifact
from lacuna.models.events import GUEST, EventLog
from lacuna.models.recommender import candidates, features, views
from lacuna.models.recommender.eras import LAPSE_DAYS, Eras, put_eras
from lacuna.models.recommender.features import COLUMNS, HABITS, NAMES, TABLES
from lacuna.models.recommender.latest import DAY, Seconds
from lacuna.models.recommender.model import Recommender
from lacuna.models.recommender.sequence import SequenceNetwork
from lacuna.models.recommender.trends import Tally, Trends
from lacuna.models.recommender.views import MOST_EVENTS, MOST_IN_BASKET, Summary, User, View
from lacuna.models.retrieval.index import Index
from lacuna.models.retrieval.selection import Selection

Task = Literal["next", "basket", "again"]

CANDIDATES, MOST_OWN = 160, 255
BREADTH, UNDATED_BREADTH = 48, 512  # the history's foremost items, whose neighbours are read
LINKED = 24  # of those, the ones whose links are read beside the sequence network
FRESH = 64  # the latest items added since training, of which those that best suit the taste stand

VOTES: dict[Task, dict[str, float]] = {
    "next": {
        "follows": 1,
        "precedes": 0.5,
        "together": 0.7,
        "similar": 0.8,
        "akin": 2,
        "own": 3,
        "trends": 0.3,
        "peers": 0.06,
        "sequence": 2,
    },
    "basket": {
        "follows": 0.5,
        "precedes": 0.5,
        "together": 2,
        "similar": 0.6,
        "akin": 0.7,
        "own": 1,
        "trends": 0.5,
        "peers": 0.03,
    },
}
_VISIT, _ALL, _IDLE = int(View.VISIT), int(View.ALL), int(User.IDLE)  # kernels are slow to take an enum


class Query(NamedTuple):
    task: Task
    events: EventLog  # one user's, oldest first
    basket: Numbers = NO_ITEMS


class Live(NamedTuple):
    """What changes between trainings. The rows may run past the model's items."""

    index: Index  # type: ignore[assignment]  # of the first stage's factors
    bias: Floats
    trends: Trends
    fresh: Numbers = NO_ITEMS  # the latest items added since training, oldest first


class Table(NamedTuple):
    """Each item's neighbours, strongest first, as a CSR matrix."""

    starts: Numbers
    targets: Numbers
    values: Floats


class Profile(NamedTuple):
    """What is worked out once for a query, whatever its candidates."""

    basket: Numbers
    summary: Summary
    history: Numbers  # the summary's foremost items
    views: Floats  # beside `history`
    weights: Floats  # likewise
    factors: Floats  # (3, K), the views of the first stage's factors. The last is the user's taste
    topics: Floats  # likewise
    peers: tuple[Numbers, Floats]
    sequence: Floats | None  # the sequence network's queries


class _Scratch(threading.local):
    """A thread's arrays by item number. Every use leaves them zero, so a list costs no pass over them."""

    def __init__(self) -> None:
        self.slots, self.votes, self.voted = np.zeros(0, np.int16), np.zeros(0, np.float32), NO_ITEMS

    def fit(self, items: int) -> None:
        if len(self.slots) != items:
            self.slots, self.votes = np.zeros(items, np.int16), np.zeros(items, np.float32)
            self.voted = np.empty(items + 1, np.int32)


class Signals:
    """A model's sources. Any that it lacks say nothing."""

    def __init__(self, model: Recommender, dated: bool) -> None:
        self._model, self.dated, self._scratch = model, dated, _Scratch()
        parts = (name for name in model.artifact.manifest if name.startswith("source_"))
        found = {key: array for part in parts for key, array in model.artifact.part(part).arrays.items()}
        self._tables = {
            name: Table(*(found[f"{name}/{field}"] for field in Table._fields))
            for name in TABLES
            if f"{name}/starts" in found
        }
        self._voters = {
            name: (found[f"{name}/starts"], found[f"{name}/targets"])
            for name in VOTES["next"]
            if f"{name}/starts" in found
        }
        # Beside the other tables, the links' long rows pay only where a sequence network does.
        self._links = Table(model.links.indptr, model.links.indices, model.links.data)
        if not dated or "together" not in self._tables:
            self._tables["links"] = self._links
        recurrent = model.artifact.part("sequence") if "sequence" in model.artifact.manifest else Artifact()
        self._sequence = SequenceNetwork.of(recurrent) if recurrent.arrays and dated else None
        self._eras = Eras(found["eras/starts"], found["eras/times"]) if "eras/times" in found else None
        self._topics: Floats = found.get("topics", np.zeros((0, 0), np.float32))
        self._habits: Floats = found.get("habits", np.zeros((0, len(HABITS)), np.float32))

    def profile(self, query: Query, live: Live, muted: int = -1) -> Profile:
        """Without what the item `muted` says, if one is given."""
        events, trends, factors = query.events, live.trends, live.index.rows
        self._scratch.fit(len(factors))
        latest = slice(-MOST_EVENTS, None)
        columns = (
            events.items[latest],
            events.kinds[latest],
            events.strengths[latest],
            events.timestamps[latest],
        )
        basket = query.basket[-MOST_IN_BASKET:]
        summary = Summary(*views.summarise(*columns, basket, trends.now, muted, self._scratch.slots))
        breadth, whole = BREADTH if self.dated else UNDATED_BREADTH, _VISIT if len(basket) else _ALL
        history, weighed, weights, strengths = views.foremost(*summary[:2], summary.strengths, breadth)
        tastes = features.view_vectors(factors, history, weighed, whole)
        topics = features.view_vectors(self._topics, history, weighed, whole)
        if not (self.dated or len(basket)):  # the first stage leads there, so its fold-in is worth its time
            tastes[-1] = self._model.user_query(factors[history], strengths).vector
        user, (takers, taken, _) = events.users.item(0) if events.size else GUEST, trends.latest
        peers = candidates.peer_items(*takers, *taken, user, trends.now, history, weighed)
        sequence = None
        if self._sequence and query.task != "basket":
            sequence = self._sequence.queries(*columns[:3], muted)
        return Profile(basket, summary, history, weighed, weights, tastes, topics, peers, sequence)

    def candidates(
        self, task: Task, profile: Profile, live: Live, allowed: Selection | Mask, excluded: Numbers
    ) -> Numbers:
        """Eligible items, the most promising first."""
        if task == "next" and not self.dated:
            offsets = self._model.offsets(profile.history, profile.views[:, View.ALL].copy(), live.bias)
            return live.index.top(profile.factors[-1], offsets, allowed, excluded, CANDIDATES).numbers
        votes, voted, summary = self._scratch.votes, self._scratch.voted, profile.summary
        if task == "again":
            count = candidates.vote_for_lists(votes, voted, 0, summary.items[summary.strengths > 0][None], 1)
        else:
            count = self._vote(task, profile, live, allowed)
        most = MOST_OWN if task == "again" else CANDIDATES
        return candidates.most_voted(votes, voted[:count], allowed[voted[:count]], excluded, most)

    def features(self, profile: Profile, live: Live, numbers: Numbers) -> Floats:
        """(numbers, NAMES), for distinct items."""
        _, summary, history, weighed, _, tastes, topics, peers, sequence = profile
        out, slots = np.zeros((len(numbers), len(NAMES)), np.float32), self._scratch.slots
        features.put_products(out, COLUMNS["factors"], numbers, live.index.rows, tastes)
        features.put_products(out, COLUMNS["text"], numbers, self._topics, topics)
        candidates.mark_rows(slots, numbers, True)
        try:
            for name, table in self._tables.items():
                features.add_neighbours(out, COLUMNS[name], slots, *table, history, weighed)
            features.add_rows(out, COLUMNS["own"], slots, summary.items, summary.own)
            features.add_rows(out, COLUMNS["peers"], slots, *peers)
            features.put_facts(out, numbers, live.bias, *self._facts(live.trends))
            if self._sequence and sequence is not None:
                column, rows = COLUMNS["sequence"], self._sequence.rows_of(numbers)
                features.put_products(out, column, rows, self._sequence.vectors, sequence)
                features.put_roots(out, column, 2)
                if "links" not in self._tables:
                    features.add_neighbours(
                        out, COLUMNS["links"], slots, *self._links, history[:LINKED], weighed
                    )
        finally:
            candidates.mark_rows(slots, numbers, False)
        idle = summary.user.item(_IDLE)
        if self._eras and idle > LAPSE_DAYS and len(summary.items) and not len(profile.basket):
            stopped = live.trends.now - idle * DAY
            put_eras(out, COLUMNS["era"], numbers, *self._eras, summary.items.item(0), stopped)
        return out

    def context(self, profile: Profile, live: Live) -> Floats:
        """(CONTEXT,)."""
        return features.context_of(
            profile.summary.user, profile.history, profile.weights, *self._facts(live.trends)
        )

    def knows_any(self, numbers: Numbers) -> bool:
        """Whether any of the items had a like at training."""
        likes = self._model.popularity
        return any(item < len(likes) and likes[item] for item in numbers.data)

    def _vote(self, task: Task, profile: Profile, live: Live, allowed: Selection | Mask) -> int:
        """Gather the sources' votes in the scratch arrays, and count the items that have any."""
        ballot, worth, summary = (self._scratch.votes, self._scratch.voted), VOTES[task], profile.summary
        count = candidates.vote_for_peers(*ballot, 0, *profile.peers, worth["peers"])
        own = views.likeliest_again(summary.items, summary.own, CANDIDATES // 2)
        count = candidates.vote_for_lists(*ballot, count, own[None], worth["own"])
        if self._is_new(task, profile):
            return count  # past their peers, new items' best neighbours are the first stage's, by text
        count = candidates.vote_for_lists(*ballot, count, live.trends.leaders, worth["trends"])
        history = profile.history, profile.weights
        for name, table in self._voters.items():
            count = candidates.vote_for_neighbours(*ballot, count, *table, *history, worth[name])
        if self._sequence and profile.sequence is not None:
            frequent = self._sequence.frequent
            log_chances = self._sequence.vectors[1 : 1 + len(frequent)] @ profile.sequence[0]
            count = candidates.vote_for_likeliest(*ballot, count, frequent, log_chances, worth["sequence"])
        if len(live.fresh):
            fresh = live.fresh[allowed[live.fresh]][-FRESH:]
            fresh = fresh[(live.index.rows[fresh] @ -profile.factors[-1]).argsort()[: FRESH // 8]]
            count = candidates.vote_for_lists(*ballot, count, fresh[None], 1)
        return count

    def _is_new(self, task: Task, profile: Profile) -> bool:
        """Whether a basket's items all came after training, or a history's items all had no like by then."""
        if task == "basket":
            return len(profile.basket) > 0 and min(profile.basket.data) >= len(self._model.items)
        return len(profile.summary.items) > 0 and not self.knows_any(profile.summary.items)

    def _facts(self, trends: Trends) -> tuple[Floats, Tally, Seconds, float]:
        return self._habits, trends.tally, trends.latest.takers.times, trends.now

"""What one list is about, in the state's numbers. Every stage reads it."""

from collections.abc import Sequence

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Floats, Numbers
from lacuna.models.events import EventLog
from lacuna.models.recommender.trends import Trends
from lacuna.models.retrieval.offsets import Boost
from lacuna.models.retrieval.selection import Listed, Selection, both
from lacuna.rules.scenarios import merge
from lacuna.serving.pipeline.cursors import Cursor
from lacuna.serving.state.current import State, SuppliedEvent
from lacuna.serving.state.histories import History
from lacuna.serving.state.logs import LATEST
from lacuna.serving.state.trials import NO_TRIALS, Trials
from lacuna_client.types.lists import ListOptions, ListQuery


class Query:
    """The class holds the defaults, so that a plain list pays for none of them."""

    subject = -1  # the item that the list is about
    supplied: Sequence[SuppliedEvent] | Numbers = ()  # the request's history, or a visitor's plain likes
    basket: Numbers = NO_ITEMS
    embedding: Floats | None = None  # of a text or a search
    candidates: Numbers | None = None
    cursor: Cursor | None = None
    trials: Trials = NO_TRIALS
    until: int | None = None  # the last arrival that counts: that of the first page, if more have come since

    # Set by the filter.
    allowed: Selection
    excluded: Numbers  # -1 and repeats are harmless
    boost: Boost | None = None

    _events: EventLog | None = None
    _stored: History | None = None
    _history: History | None = None

    def __init__(
        self,
        state: State,
        request: ListQuery,
        source: str,
        user_id: str | None,
        scenario: ListOptions | None = None,
    ) -> None:
        self.state, self.request, self.route, self.user_id = state, request, source, user_id
        self.rules = merge(scenario, request)
        self.options = self.rules.query
        self.source = source if source == "search" else self.options.source or source
        self.user = state.users.ids.number(user_id) if user_id else -1
        self.trends: Trends = state.trends

    def among(self, numbers: Numbers | list[int]) -> Listed:
        return Listed(numbers, len(self.state.items.ties))

    def narrowed(self, within: Selection | None, skip: Numbers) -> tuple[Selection, Numbers]:
        """What is allowed and what is excluded, for one look at a ranking."""
        excluded = np.concatenate([self.excluded, skip]) if len(skip) else self.excluded
        return both(self.allowed, within), excluded

    @property
    def stored(self) -> History:
        """The user's whole history, as it is now."""
        if self._stored is None:
            self._stored = self.state.users.history(self.user)
        return self._stored

    @property
    def events(self) -> EventLog:
        """The user's latest stored events, and then the supplied ones."""
        if self._events is None:
            state, supplied = self.state, self.supplied
            if isinstance(supplied, np.ndarray):
                self._events = state.liking(supplied)
            else:
                self._events = state.supplied(supplied, self.user, self.until)
        return self._events

    @property
    def history(self) -> History:
        """What those events say of each item."""
        if self._history is None:
            supplied = self.supplied
            if isinstance(supplied, np.ndarray):
                self._history = self.state.history_of_likes(supplied)
            elif supplied or self.until is not None or len(self.stored.items) > LATEST:
                self._history = self.state.history_of(self.events)
            else:
                self._history = self.stored
        return self._history

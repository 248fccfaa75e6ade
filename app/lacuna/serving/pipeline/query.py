"""What one list is about, in the state's numbers. Every stage reads it."""

from dataclasses import dataclass, field

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Floats, Mask, Numbers
from lacuna.serving.pipeline.cursors import Cursor
from lacuna.serving.state.current import State
from lacuna.serving.state.histories import NO_HISTORY, History
from lacuna_client.types.lists import ListQuery

_NONE: Mask = np.empty(0, bool)


@dataclass(slots=True)
class Query:
    state: State
    options: ListQuery
    source: str
    user_id: str | None = None
    cursor: Cursor | None = None
    subject: int = -1  # the item that the list is about
    supplied: History | None = None  # a history that came with the request
    embedding: Floats | None = None  # of a text or a search
    candidates: Numbers | None = None

    # Set by the stages.
    user: int = -1
    history: History = NO_HISTORY  # stored and supplied, as of the first page
    popularity: Floats | None = None  # as of the first page, where that differs from now
    allowed: Mask = field(default_factory=lambda: _NONE)
    excluded: Numbers = field(default_factory=lambda: NO_ITEMS)  # -1 and repeats are harmless
    boost: Floats | None = None  # for every item, the log of the factor on its odds

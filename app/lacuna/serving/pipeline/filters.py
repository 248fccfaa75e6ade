"""Which items a list may hold. Sources see only these, so that no cut can leave a list short."""

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Numbers
from lacuna.serving.pipeline.query import Query
from lacuna.serving.state.histories import History


def apply(query: Query) -> None:
    items, options = query.state.items, query.options
    query.allowed = items.matching(options.tag, options.all_tags, options.not_tag)
    if query.candidates is not None:
        query.allowed = query.allowed & items.among(query.candidates)
    query.excluded = seen(query, query.history)
    if options.exclude or query.subject >= 0:
        named = items.ids.numbers(options.exclude)
        query.excluded = np.concatenate([query.excluded, named, [query.subject]], dtype=np.int32)


def seen(query: Query, history: History) -> Numbers:
    return NO_ITEMS if query.options.keep_seen else history.items

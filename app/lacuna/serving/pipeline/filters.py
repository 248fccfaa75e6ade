"""Which items a list may hold, and their boosts. Sources see only these, so no cut leaves it short."""

from collections.abc import Sequence

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Numbers
from lacuna.models.kinds import kind_of
from lacuna.serving.pipeline.query import Query
from lacuna.serving.state.current import SuppliedEvent


def apply(query: Query) -> None:
    items, options, rules = query.state.items, query.options, query.rules
    query.allowed = items.matching(rules.tag_sets, options.all_tags, options.not_tag)
    if query.candidates is not None:
        query.allowed = query.allowed & items.among(query.candidates)
    for name in query.request.max_per:
        items.rules.check_groups(name)
    if rules.filters or rules.boosts:
        _evaluate(query)
    query.excluded = seen(query)
    if query.until is not None:  # what was seen after the first page keeps its rank, and paging drops it
        query.excluded = query.excluded[np.isin(query.excluded, query.history.items)]
    if options.exclude or query.subject >= 0 or len(query.basket):
        named = items.ids.numbers(options.exclude)
        query.excluded = np.concatenate(
            [query.excluded, named, query.basket, [query.subject]], dtype=np.int32
        )


def seen(query: Query) -> Numbers:
    """The items that the user's events leave out by now, the supplied ones included."""
    users, supplied, kinds = query.state.users, query.supplied, query.options.seen_kinds
    if query.options.keep_seen or query.source == "again":
        return NO_ITEMS
    stored = users.seen(query.user, list(kinds)) if kinds else query.stored.items
    if not len(supplied):
        return stored
    if not kinds:
        return np.concatenate([stored, query.history.items])
    events = supplied if isinstance(supplied, Sequence) else map(SuppliedEvent, supplied.tolist())
    wanted = {kind_of(kind) or kind for kind in kinds}
    given = [event.item for event in events if (kind_of(event.kind) or event.kind) in wanted]
    return np.concatenate([stored, np.array(given, np.int32)])


def _evaluate(query: Query) -> None:
    evaluator, now = query.state.items.rules, query.cursor.issued if query.cursor else None
    subject = query.subject if query.subject >= 0 else None
    with query.state.lock:  # for the evaluator's caches, which an export's threads share
        for rule in query.rules.filters:
            query.allowed = query.allowed & evaluator.mask(rule, subject, now=now)
        for rule in query.rules.boosts:
            boost = evaluator.log_odds(rule, subject, now=now)
            query.boost = boost if query.boost is None else query.boost + boost

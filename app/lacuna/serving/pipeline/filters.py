"""Which items a list may hold, and their boosts. Sources see only these, so no cut leaves it short."""

from collections.abc import Sequence

import numpy as np

from lacuna.models.arrays import NO_ITEMS, Mask, Numbers
from lacuna.models.kinds import kind_of
from lacuna.models.retrieval.selection import Selection, Tested, both
from lacuna.rules.evaluator import Deferred
from lacuna.serving.pipeline.query import Query
from lacuna.serving.state.current import SuppliedEvent
from lacuna.serving.state.tags import TagFilter


def apply(query: Query) -> None:
    items, options, rules = query.state.items, query.options, query.rules
    subject = query.subject if query.subject >= 0 else None
    now = query.cursor.issued if query.cursor else None
    for name in query.request.max_per:
        items.rules.check_groups(name)
    query.allowed = _allowed(query, subject, now)
    if rules.boosts:
        boosts = [items.rules.log_odds(rule, subject, now) for rule in rules.boosts]
        query.boost = query.state.selections.boost(boosts)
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


def _allowed(query: Query, subject: int | None, now: float | None) -> Selection:
    state, options, rules = query.state, query.options, query.rules
    masks: list[Mask] = []
    deferred: list[Deferred] = []
    for rule in rules.filters:
        for part in state.items.rules.masks(rule, subject, now):
            if isinstance(part, Deferred):
                deferred.append(part)
            else:
                masks.append(part)
    if rules.tag_sets or options.all_tags or options.not_tag:
        one_of_each = *filter(None, rules.tag_sets), *zip(options.all_tags, strict=True)
        masks.append(state.selections.tagged(TagFilter(one_of_each, options.not_tag)))
    eligible = state.selections.eligible(masks)
    allowed = Tested(eligible, deferred) if deferred else eligible
    return allowed if query.candidates is None else both(allowed, query.among(query.candidates))

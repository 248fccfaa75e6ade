"""Events that arrive one request at a time. Those with no timestamp get one, unless they are retries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from lacuna.models.kinds import Kind, kind_of
from lacuna.store import changes, events, items, schema
from lacuna.store.bulk import Incoming
from lacuna.store.database import Database
from lacuna.store.events import Event
from lacuna.store.schema import UNDATED

RETRY_SECONDS = 600
# In place of a timestamp. NULL is what an undated event is read with, so it may be that event again.
NULL, NOW = UNDATED + 1, UNDATED + 2

_STORED = "SELECT events.* FROM {incoming} CROSS JOIN events WHERE "
_OF_PAIR = f"{_STORED} events.user_id = incoming.user_id AND events.item_id = incoming.item_id"
_RECENT = f"{_OF_PAIR} AND events.timestamp BETWEEN incoming.timestamp AND incoming.arrival"
_OPINIONS = (Kind.LIKE, Kind.DISLIKE, Kind.UNLIKE, Kind.WISHLIST, Kind.REMOVE_FROM_WISHLIST)
_TOPICS = dict.fromkeys(_OPINIONS, "opinion") | dict.fromkeys([Kind.CART, Kind.REMOVE_FROM_CART], "cart")


def post(db: Database, requests: Sequence[Sequence[Event]]) -> None:
    """Store some requests' rows in one transaction. No two may share a pair or an event_id."""
    with changes.revise(db) as revision:
        owners = events.owners(revision.connection, {event.user_id for event in chain(*requests)})
        now, rows, stamped = round(revision.position.at * 1e6), dict[object, Event](), dict[object, int]()
        for instant, request in enumerate(requests, now):  # one request's purchases are one order
            for given in request:
                timestamp = instant if given.timestamp in (NULL, NOW) else given.timestamp
                event = Event(owners.of(given.user_id), given.item_id, timestamp, *given[3:])
                earlier = rows.pop(identity := event.identity, None)
                rows[identity] = event.after(earlier) if earlier else event
                stamped[identity] = given.timestamp

        deleted = items.add_named(revision, {event.item_id for event in rows.values()})
        rows = {identity: event for identity, event in rows.items() if event.item_id not in deleted}
        unstamped = [(event, stamped[key]) for key, event in rows.items() if stamped[key] in (NULL, NOW)]
        retries, outdated = _retries(revision, unstamped, now)
        new = [event for identity, event in rows.items() if identity not in retries]
        arrivals = revision.arrivals(len(new))
        new = [Event(*event[:-2], arrival) for event, arrival in zip(new, arrivals, strict=True)]
        events.put(revision, new, {event.user_id for event in new} - owners.known)
        if outdated:
            events.discard(revision, outdated)


def _retries(
    revision: changes.Revision, unstamped: list[tuple[Event, int]], now: int
) -> tuple[set[object], list[Event]]:
    """The identities of the rows that are stored already, and the stored events that are to move to now.

    A row that has been contradicted since it was first sent, as in like, dislike, like, is still one event,
    but it must have the last word.
    """

    def stored(query: str, names: list[str], rows: Iterable[Sequence[str]], **shared: int) -> list[Event]:
        incoming = Incoming.of(schema.events, names, set(map(tuple, rows)), **shared)
        return list(map(Event._make, incoming.select(revision.connection, query)))

    def between(first: int, last: int, rows: Iterable[Event]) -> list[Event]:
        pairs = (event[:2] for event in rows if not event.event_id)
        return stored(_RECENT, ["user_id", "item_id"], pairs, timestamp=first, arrival=last)

    sent, window = {_untimed(event): event for event, _ in unstamped}, RETRY_SECONDS * 10**6
    ids = ([event.event_id] for event in sent.values() if event.event_id)
    same = stored(_STORED + events.SAME_ID, ["event_id"], ids)
    same += between(UNDATED, UNDATED, (event for event, given in unstamped if given == NULL))
    retries = {sent[_untimed(event)].identity for event in same if _untimed(event) in sent}

    recent = between(now - window, now + window, sent.values())
    contradicted, outdated = defaultdict[tuple[str, ...], set[str | None]](set), []
    for event in sorted(recent, key=lambda event: (event.timestamp, event.arrival), reverse=True):
        topics, again = contradicted[event[:2]], sent.get(_untimed(event))
        if not again:
            topics.add(_topic(event))
        elif again.identity not in retries:
            del sent[_untimed(event)]
            if _topic(event) and _topic(event) in topics:
                outdated.append(event)
            else:
                retries.add(again.identity)
    return retries, outdated


def _untimed(event: Event) -> tuple[object, ...]:
    """Its content but for the timestamp."""
    return event[:2] + event[3:-2]


def _topic(event: Event) -> str | None:
    """Of a pair's events on one topic, the latest decides."""
    if event.rating is not None:
        return "opinion"
    return _TOPICS.get(kind_of(event.kind)) if event.weight is None else f"total of {event.kind}"

"""Events as they were sent, and what is left of each once the later ones on its item are heard."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from numba import from_dtype, njit, types
from numpy.typing import ArrayLike, NDArray

from lacuna.models.arrays import Mask, fingerprints
from lacuna.models.events import NO_ORDER, EventLog, by_pair, in_order
from lacuna.models.feedback import Scale, strengths
from lacuna.models.kinds import Kind, kind_of, weight_of

Records = NDArray[np.void]

# The columns of an EventLog, and what they are worked out from. What is absent is NaN.
RECORD = np.dtype(
    [
        ("timestamps", "f8"),
        ("orders", "i8"),
        ("arrivals", "i8"),
        ("users", "i4"),
        ("items", "i4"),
        ("strengths", "f4"),
        ("ratings", "f4"),
        ("given_ratings", "f4"),
        ("weights", "f4"),
        ("quantities", "f4"),
        ("kind_weights", "f4"),
        ("spellings", "u4"),  # a checksum of the kind as it was spelt
        ("kinds", "u1"),
        ("taken_back", "u1"),  # by one of the REVERSALS
        ("padding", "u2"),
    ]
)
NO_RECORDS: Records = np.empty(0, RECORD)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def records_of(
    users: ArrayLike,
    items: Sequence[int] | NDArray[np.integer],
    kinds: tuple[Sequence[str], ArrayLike],
    orders: tuple[Sequence[str], ArrayLike],
    overrides: Mapping[str, float],
    **columns: Any,
) -> Records:
    """`kinds` and `orders` are each the distinct texts, and every event's place among them. "" is no order.

    `columns` are timestamps, arrivals, given_ratings, weights and quantities, with None or NaN for none.
    """
    records = np.zeros(len(items), RECORD)
    for name, column in {"users": users, "items": items, **columns}.items():
        records[name] = column
    spellings, spelt = kinds
    meanings = [(kind_of(kind), weight_of(kind, overrides), crc32(kind.encode())) for kind in spellings]
    records[["kinds", "kind_weights", "spellings"]] = np.array(meanings, "u1, f4, u4")[np.asarray(spelt, int)]
    if (negative := records["quantities"] < 0).any():
        carted = np.isin(records["kinds"], (Kind.CART, Kind.REMOVE_FROM_CART))
        for kind, which in ((Kind.REMOVE_FROM_CART, carted), (Kind.RETURN, ~carted)):
            records["kinds"][negative & which] = kind
            records["kind_weights"][negative & which] = weight_of(kind.name.lower(), overrides)
    records["orders"] = _order_codes(records, *orders)
    return records


def coded(texts: Iterable[str]) -> tuple[list[str], list[int]]:
    """The distinct texts, and each one's place among them."""
    distinct: dict[str, int] = {}
    places = [distinct.setdefault(text, len(distinct)) for text in texts]
    return list(distinct), places


def _order_codes(records: Records, order_ids: Sequence[str], places: ArrayLike) -> NDArray[np.int64]:
    """Without an order id, a user's purchases of one instant are an order."""
    places, times = np.asarray(places, int), records["timestamps"]
    named = np.array([bool(order_id) for order_id in order_ids], bool)[places]
    marks = np.where(named, fingerprints(order_ids)[places], times.view(np.uint64))
    codes = (marks + records["users"].astype(np.uint64) * _GOLDEN) & np.uint64(2**63 - 1)
    ordered = named | ((records["kinds"] == Kind.PURCHASE) & ~np.isnan(times))
    return np.where(ordered, codes.view(np.int64), NO_ORDER)


def sort(records: Records) -> Records:
    """In the order of a log."""
    return records.take(in_order(records["users"], records["timestamps"], records["arrivals"]))


def settle(records: Records, scale: Scale) -> Records:
    """Fill in the strengths and ratings of sorted records, which must hold each of their pairs whole."""
    given, weights, kind_weights = records["given_ratings"], records["weights"], records["kind_weights"]
    records["strengths"], records["ratings"] = strengths(kind_weights, given, weights, scale), given
    records["taken_back"] = 0
    _cancel(records, by_pair(records["users"], records["items"]))
    return records


def join(parts: Iterable[Records | bytes]) -> Records:
    """Many times as fast as `np.concatenate`, which copies field by field."""
    return np.frombuffer(bytearray().join(parts), RECORD)  # type: ignore[arg-type]


def of_kinds(records: Records, spellings: Iterable[str]) -> Mask:
    """Which are of these kinds, under any spelling. A purchase that has been returned is none."""
    wanted = np.zeros(len(records), bool)
    for spelling in spellings:
        kind = kind_of(spelling)
        wanted |= records["kinds"] == kind if kind else records["spellings"] == crc32(spelling.encode())
    wanted &= records["taken_back"] == 0
    return wanted


def view_of(records: Records) -> EventLog:
    """Its columns share the records' memory, so they are not contiguous."""
    return EventLog._make([records[name] for name in EventLog._fields])


def log_of(records: Records) -> EventLog:
    return EventLog._make([records[name].copy() for name in EventLog._fields])


@njit
def _as_they_happened(records: Any, pair: NDArray[np.intp]) -> NDArray[np.intp]:
    """A pair's events, with each undated one after all that had arrived before it."""
    undated = 0
    while undated < len(pair) and np.isnan(records[pair[undated]].timestamps):
        undated += 1
    if undated in (0, len(pair)):
        return pair
    merged, left, right = np.empty_like(pair), undated - 1, len(pair) - 1
    for at in range(len(pair) - 1, -1, -1):
        if right < undated or (left >= 0 and records[pair[left]].arrivals > records[pair[right]].arrivals):
            merged[at], left = pair[left], left - 1
        else:
            merged[at], right = pair[right], right - 1
    return merged


@njit
def _cancel_in_pair(records: Any, pair: NDArray[np.intp]) -> None:
    """Walk from the latest event to the first, with what the later ones have to say of the earlier."""
    has_rating = has_wish = False
    for at in pair:
        has_rating |= not np.isnan(records[at].ratings)
        has_wish |= records[at].kinds == Kind.WISHLIST
    rated = disliked = liked = unliked = unwished = False
    totalled = {np.int64(-1)}  # the spellings whose running total has been met
    units, lines = np.zeros(2), np.zeros(2)  # taken back, of purchases and of additions to the cart
    for at in pair[::-1]:
        event = records[at]
        kind, plain = event.kinds, np.isnan(event.ratings)
        if rated and not plain:
            stands = kind == Kind.VIEW or kind == Kind.CART or kind == Kind.PURCHASE
            event.ratings, event.strengths = np.nan, event.kind_weights if stands else 0
        rated |= not plain
        cancelled = (
            disliked or (kind == Kind.DISLIKE and liked) or (kind == Kind.LIKE and plain and has_rating)
        )
        cancelled |= np.isnan(event.ratings) and np.int64(event.spellings) in totalled
        if not np.isnan(event.weights):
            totalled.add(np.int64(event.spellings))

        side, quantity = int(kind == Kind.CART or kind == Kind.REMOVE_FROM_CART), abs(event.quantities)
        if kind == Kind.RETURN or kind == Kind.REMOVE_FROM_CART:
            if np.isnan(quantity):
                lines[side] += 1
            else:
                units[side] += quantity
        elif kind == Kind.PURCHASE or kind == Kind.CART:
            if units[side]:
                quantity = 1 if np.isnan(quantity) else quantity
                event.taken_back = units[side] >= quantity
                units[side] = max(units[side] - quantity, 0)
            elif lines[side]:
                event.taken_back, lines[side] = 1, lines[side] - 1
        elif plain and ((kind == Kind.LIKE and unliked) or (kind == Kind.WISHLIST and unwished)):
            event.taken_back = 1
        unwished |= kind == Kind.REMOVE_FROM_WISHLIST
        unliked |= kind == Kind.UNLIKE or (unwished and not has_wish)  # some shops send a wish as a like

        if (cancelled or event.taken_back) and (disliked or np.isnan(event.ratings)):
            event.strengths = 0
        disliked |= event.strengths < 0 and (kind == Kind.DISLIKE or not np.isnan(event.ratings))
        liked |= event.strengths > 0 and (kind == Kind.LIKE or kind == Kind.PURCHASE)
        liked |= kind == Kind.LIKE and event.taken_back > 0  # the dislike that it cancelled stays so


@njit((from_dtype(RECORD)[::1], types.intp[::1]), cache=True, nogil=True)
def _cancel(records: Any, order: NDArray[np.intp]) -> None:
    start = 0
    for end in range(1, len(order) + 1):
        first, following = records[order[start]], records[order[min(end, len(order) - 1)]]
        if end == len(order) or following.users != first.users or following.items != first.items:
            if end - start > 1:
                _cancel_in_pair(records, _as_they_happened(records, order[start:end]))
            start = end

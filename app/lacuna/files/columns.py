"""Which column holds which field."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from lacuna_client.errors import Invalid

Places = dict[str, list[int]]
"""The columns of each field that a file has."""

# Each field's usual headers, as their keys. Of two in one file, the earlier wins, but tags come from all.
_THINGS = "item product movie article book track song artist video game business recipe news content asset"
_PEOPLE = (
    "user customer client member visitor reviewer account person reader buyer shopper profile patron borrower"
)


def _ids(owners: str, *others: str) -> list[str]:
    return [*(owner + "id" for owner in owners.split()), *others]


_ITEM_IDS = _ids(_THINGS, "movielensid", "iid", "sku", "variantsku", "asin", "isbn", "stockcode")
_ITEM_IDS += [thing + tail for thing in ("item", "product", "article") for tail in ("code", "number", "no")]
_ITEM_IDS += ["lineitemsku", "itembarcode"]
_USER_IDS = _ids(_PEOPLE, "uid", *_PEOPLE.split(), "username", "customernumber", "sessionid")
_USER_IDS += ["customeruserid", "borrowernumber", "customeremail", "email", "userpseudoid", "anonymousid"]

_VAGUE = ("id", "name", "text", "count", "value")  # brand.name is not the item's name
_JOINED = ("tags", "description", "user_id", "item_id")  # the fields that can take several columns


def _words(names: str) -> list[str]:
    return names.split()


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """`User ID`, `userId`, `user_id:token` and `Timestamp (UTC)` without what sets them apart."""
    name = unicodedata.normalize("NFKC", name[:256]).casefold()
    return re.sub(r"(?<=\w)\s*\((?!html).*\)$|:(token|float)\w*$|[\W_]", "", name)


def last_key(name: str) -> str:
    """The key of a dotted path's last part."""
    last = key(name.rpartition(".")[2])
    return key(name) if last in _VAGUE else last


def find(names: Sequence[str], header: str) -> list[int]:
    """The columns called `header`: exactly, or else by key, or else by the last part of their path."""
    for form in (str.strip, key, last_key):
        sought = header.strip() if form is str.strip else key(header)
        if found := [at for at, name in enumerate(names) if sought and form(name) == sought]:
            return found
    return []


@dataclass(frozen=True)
class Shape:
    """The fields of one kind of record."""

    spellings: dict[str, list[str]]
    required: tuple[str, ...]
    usual: tuple[str, ...] = ()  # what often follows them in a file with no header
    chosen: dict[str, list[str]] = field(default_factory=dict)  # the headers that the user gave

    def recognise(self, row: Sequence[str]) -> int:
        keys = {*map(key, row), *map(last_key, row)}
        spellings = self.spellings | {name: [*map(key, headers)] for name, headers in self.chosen.items()}
        named = {name for name in spellings if not keys.isdisjoint(spellings[name])}
        return len(named) if all(name in named for name in self.required if spellings[name]) else 0

    def with_headers(self, columns: str) -> "Shape":
        """Each `field=Header` requires that header for the field, and `field=` leaves the field out."""
        chosen: dict[str, list[str]] = {}
        for choice in columns.split(","):
            name, equals, header = choice.partition("=")
            if not equals:
                raise Invalid(
                    f"--columns: give {name!r} as field=Header like the others, or all by position."
                )
            chosen.setdefault(self._field(name, chosen), []).extend(filter(str.strip, [header]))
        required = dict.fromkeys([*self.required, *(name for name in chosen if chosen[name])])
        return replace(self, chosen=chosen, required=tuple(required))

    def by_choice(self, names: Sequence[str]) -> Places:
        """The fields whose every chosen header is there."""
        return {
            name: [only(names, find(names, header)) for header in headers]
            for name, headers in self.chosen.items()
            if headers and all(find(names, header) for header in headers)
        }

    def by_header(self, names: Sequence[str], but: Collection[str] = ()) -> Places:
        """The fields that have a usual header, other than the chosen ones and those in `but`."""
        places: Places = {}
        for form in (key, last_key):
            keys = list(map(form, names))
            for name, spellings in self.spellings.items():
                found = [spelling for spelling in spellings if spelling in keys]
                if found and name not in (*places, *self.chosen, *but):
                    places[name] = [
                        only(names, [at for at in range(len(keys)) if keys[at] == spelling])
                        for spelling in (found if name == "tags" else found[:1])
                    ]
        return places

    def by_position(self, columns: str, names: Sequence[str]) -> Places:
        given = [name.strip() for name in columns.split(",")]
        if len(given) > len(names):
            raise Invalid(f"--columns names {len(given)} columns, but the file has {len(names)}.")
        places: Places = {}
        for at, name in enumerate(given):
            if name not in ("_", ""):
                places.setdefault(self._field(name, places), []).append(at)
        for name, (at, *_) in places.items():
            for other in self.required:
                if other != name and key(names[at]) == key(other):
                    raise Invalid(
                        f"--columns makes column {at + 1} {name}, but its header says {names[at]!r}. "
                        f"Leave --columns out, or overrule the header with --columns '{name}={names[at]},…'."
                    )
        return places

    def _field(self, name: str, earlier: Collection[str]) -> str:
        for found in self.by_header([name]):
            if found in earlier and found not in _JOINED:
                raise Invalid(f"--columns names {found} twice. Only {', '.join(_JOINED)} can take several.")
            return found
        raise Invalid(f"--columns: {name!r} is not one of {', '.join(self.spellings)} or _.")


def only(names: Sequence[str], found: list[int]) -> int:
    if len(found) > 1:
        first, second = (names[at] for at in found[:2])
        raise Invalid(f"Two columns are named alike: {first!r} and {second!r}. Choose with --columns.")
    return found[0]


USERS = Shape({"user_id": [*_USER_IDS, "id"]}, ("user_id",))
PAIRS = Shape(
    {
        "user_id": _USER_IDS,
        "item_id": _ITEM_IDS + _words(_THINGS)[:6],
        "timestamp": _words(
            "timestamp datetime eventtime eventtimestamp ratedat updatedat createdat date time ts unixtime "
            "unixreviewtime created eventdate orderdate invoicedate purchasedate reviewdate datecreated "
            "dateadded checkoutdate issuedate"
        ),
    },
    ("user_id", "item_id"),
)
FEEDBACK = Shape(
    {
        "user_id": PAIRS.spellings["user_id"],
        "item_id": PAIRS.spellings["item_id"],
        "kind": _words(
            "kind feedbacktype eventtype eventname event action interactiontype interaction behaviortype"
        ),
        "rating": _words("rating ratings bookrating userrating stars starrating score overall liked"),
        "weight": _words("weight plays playcount count strength"),
        "timestamp": PAIRS.spellings["timestamp"],
        "event_id": _words("eventid messageid"),
        "order_id": _words(
            "orderid ordernumber orderno invoice invoiceno invoicenumber invoiceid transactionid basketid"
        ),
        "quantity": _words("quantity qty lineitemquantity productqty"),
        "value": _words("value revenue linetotal itemrevenue productnetrevenue"),
        "recommendation_id": ["recommendationid"],
        "unit_price": _words("unitprice lineitemprice itemcost"),  # it only gives a value to a row with none
    },
    PAIRS.required,
    ("rating", "timestamp"),
)
ITEMS = Shape(
    {
        "item_id": ["itemid", "id", *_ITEM_IDS, *_words(_THINGS)[:4], "handle", "urlhandle"],
        "title": [
            thing + word for thing in ("", *_words(_THINGS)[:8]) for word in ("title", "name", "headline")
        ],
        "description": _words(
            "description productdescription itemdescription desc abstract plot overview synopsis summary "
            "body bodyhtml shortdescription text"
        ),
        "tags": _words(
            "tags tag genres genre categories category labels keywords categoryl1 categoryl2 categoryl3"
        ),
        "hidden": _words("hidden ishidden"),
        "attributes": _words("attributes metadata"),
    },
    ("item_id",),
    ("title",),
)

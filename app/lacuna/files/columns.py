"""Which column holds which field."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lacuna_client.errors import Invalid

# Each field's usual headers, in lower case without punctuation. Of two in one file, the earlier wins.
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
_USER_IDS += ["customeruserid", "borrowernumber", "customeremail", "email"]


def _words(names: str) -> list[str]:
    return names.split()


@dataclass(frozen=True)
class Shape:
    """The fields of one kind of record."""

    spellings: dict[str, list[str]]
    required: tuple[str, ...]
    usual: tuple[str, ...] = ()  # what often follows them in a file with no header

    def recognise(self, row: Sequence[str]) -> int:
        keys = set(map(_key, row))
        named = {field for field, spellings in self.spellings.items() if not keys.isdisjoint(spellings)}
        return len(named) if named.issuperset(self.required) else 0

    def by_header(self, names: Sequence[str]) -> dict[str, int]:
        keys = list(map(_key, names))
        found = {}
        for field, spellings in self.spellings.items():
            if key := next((spelling for spelling in spellings if spelling in keys), None):
                if keys.count(key) > 1:
                    raise Invalid(f"Two columns are named {names[keys.index(key)]!r}. Choose with --columns.")
                found[field] = keys.index(key)
        return found

    def by_position(self, columns: str, width: int) -> dict[str, int]:
        names = [name.strip() for name in columns.split(",")]
        if len(names) > width:
            raise Invalid(f"--columns names {len(names)} columns, but the file has {width}.")
        found: dict[str, int] = {}
        for at, name in enumerate(names):
            if name in ("_", ""):
                continue
            if (field := self._field(name)) in found:
                raise Invalid(f"--columns names {field} twice.")
            found[field] = at
        return found

    def with_headers(self, columns: str) -> "Shape":
        """Each `field=Header` requires that header for the field, and `field=` leaves the field out."""
        chosen = {}
        for choice in columns.split(","):
            name, equals, header = choice.partition("=")
            if not equals:
                raise Invalid(
                    f"--columns: give {name!r} as field=Header like the others, or all by position."
                )
            chosen[self._field(name)] = [_key(header)] if header.strip() else []
        taken = {key for keys in chosen.values() for key in keys}
        others = {field: [key for key in keys if key not in taken] for field, keys in self.spellings.items()}
        required = dict.fromkeys([*self.required, *(field for field in chosen if chosen[field])])
        return replace(self, spellings=others | chosen, required=tuple(required))

    def _field(self, name: str) -> str:
        for field in self.by_header([name]):
            return field
        raise Invalid(f"--columns: {name!r} is not one of {', '.join(self.spellings)} or _.")


PAIRS = Shape({"user_id": _USER_IDS, "item_id": _ITEM_IDS + _words(_THINGS)[:6]}, ("user_id", "item_id"))
FEEDBACK = Shape(
    PAIRS.spellings
    | {
        "kind": _words("kind feedbacktype eventtype event action interactiontype interaction behaviortype"),
        "rating": _words("rating ratings bookrating userrating stars starrating score overall liked"),
        "weight": _words("weight plays playcount count quantity qty strength lineitemquantity productqty"),
        "timestamp": _words(
            "timestamp datetime eventtime ratedat updatedat createdat date time ts unixtime unixreviewtime "
            "created eventdate orderdate invoicedate purchasedate reviewdate datecreated dateadded "
            "checkoutdate issuedate"
        ),
    },
    PAIRS.required,
    ("rating", "timestamp"),
)
ITEMS = Shape(
    {
        "item_id": ["itemid", "id", *_ITEM_IDS, *_words(_THINGS)[:4]],
        "title": [
            thing + word for thing in ("", *_words(_THINGS)[:8]) for word in ("title", "name", "headline")
        ],
        "description": _words(
            "description productdescription itemdescription desc abstract plot overview synopsis summary "
            "body bodyhtml shortdescription text"
        ),
        "tags": _words("tags tag genres genre categories category labels keywords"),
        "hidden": _words("hidden ishidden"),
        "attributes": _words("attributes metadata"),
    },
    ("item_id",),
    ("title",),
)


def _key(name: str) -> str:
    """`User ID`, `userId`, `user_id:token` and `Timestamp (UTC)` without what sets them apart."""
    name = unicodedata.normalize("NFKC", name[:256]).casefold()
    return re.sub(r"(?<=\w)\s*\((?!html).*\)$|:(token|float)\w*$|[\W_]", "", name)

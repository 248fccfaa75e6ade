"""Which column holds which field."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from app.errors import Invalid

# Each field's usual headers, in lower case without punctuation. Of two in one file, the earlier wins.
_THINGS = "item product movie article book track song artist video game business recipe news content asset"
_PEOPLE = "user customer client member visitor reviewer account person reader buyer shopper profile"


def _ids(owners: str, *others: str) -> list[str]:
    return [*(owner + "id" for owner in owners.split()), *others]


_ITEM_IDS = _ids(_THINGS, "movielensid", "iid", "sku", "variantsku", "asin", "isbn", "stockcode")
_ITEM_IDS += [thing + tail for thing in ("item", "product", "article") for tail in ("code", "number", "no")]
_USER_IDS = _ids(_PEOPLE, "uid", *_PEOPLE.split(), "username", "customernumber", "sessionid")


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
            field = next(iter(self.by_header([name])), None)
            if field is None:
                raise Invalid(f"--columns: {name!r} is not one of {', '.join(self.spellings)} or _.")
            if field in found:
                raise Invalid(f"--columns names {field} twice.")
            found[field] = at
        return found


PAIRS = Shape({"user_id": _USER_IDS, "item_id": _ITEM_IDS + _words(_THINGS)[:6]}, ("user_id", "item_id"))
FEEDBACK = Shape(
    PAIRS.spellings
    | {
        "kind": _words("kind feedbacktype eventtype event action interactiontype interaction behaviortype"),
        "rating": _words("rating ratings bookrating userrating stars starrating score overall liked"),
        "weight": _words("weight plays playcount count quantity qty strength"),
        "timestamp": _words(
            "timestamp datetime eventtime ratedat updatedat createdat date time ts unixtime unixreviewtime "
            "created eventdate orderdate invoicedate purchasedate reviewdate"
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
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\w)\s*\((?!html).*\)$|:(token|float)\w*$|[\W_]", "", name)

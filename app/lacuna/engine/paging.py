"""Pages of the stored items, users and events, in order of key."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from lacuna_client.errors import Invalid
from lacuna_client.types.items import Paging

PAGE_CHARACTERS = 2**24  # a page of long texts ends early

Row = TypeVar("Row", bound=Sequence[Any])


def key_after(request: Paging, *types: type) -> list[Any]:
    """The last key of the page before, whose parts are of these types. Empty for the first page."""
    try:
        parts = urlsafe_b64decode(request.cursor).decode().split("\0") if request.cursor else []
        key = [type_(part) for type_, part in zip(types, parts, strict=True)] if request.cursor else []
        if all(abs(part) < 2**63 for part in key if isinstance(part, int)):
            return key
    except ValueError:
        pass
    raise Invalid("cursor: this is not a next_cursor of this list.")


def page(
    rows: Iterable[Row], limit: int, key: Callable[[Row], Sequence[object]]
) -> tuple[list[Row], str | None]:
    """The rows of one page, and the cursor of the next. `rows` has one more than `limit` if there is one."""
    taken, size = list[Row](), 0
    for row in rows:
        if len(taken) == limit or size > PAGE_CHARACTERS:
            return taken, urlsafe_b64encode("\0".join(map(str, key(taken[-1]))).encode()).decode()
        taken.append(row)
        size += sum([len(value) for value in row if type(value) is str])
    return taken, None

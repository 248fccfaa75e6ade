"""Writing, reading and deleting items."""

from collections.abc import Sequence

import orjson
import polars as pl

from lacuna.engine import Engine, paging
from lacuna.store import items, upserts
from lacuna.store.bulk import AnyRow
from lacuna.store.items import as_json
from lacuna_client.errors import NoSuch
from lacuna_client.types.items import ItemOut, ItemPage, ItemPatch, ItemsIn, Paging, Written


def put_items(engine: Engine, request: ItemsIn) -> Written:
    put_all(engine, [request])
    return Written(received=len(request.items))


def put_all(engine: Engine, requests: Sequence[ItemsIn]) -> None:
    """Several requests in one transaction."""
    rows = [
        (
            item.item_id,
            item.title,
            item.description,
            as_json(item.tags),
            item.hidden,
            as_json(item.attributes),
        )
        for request in requests
        for item in request.items
    ]
    with engine.writing() as db:
        upserts.upsert_items(db, pl.DataFrame(rows, upserts.STORED_ITEM_SCHEMA, orient="row"))


def list_items(engine: Engine, request: Paging) -> ItemPage:
    [after] = paging.key_after(request, str) or [""]
    with engine.db.read() as connection, items.listed(connection, after, request.limit + 1) as listed:
        rows, cursor = paging.page(listed, request.limit, lambda row: row[:1])
    return ItemPage(items=list(map(_shown, rows)), next_cursor=cursor)


def get_item(engine: Engine, item_id: str) -> ItemOut:
    with engine.db.read() as connection:
        for row in items.get_items(connection, [item_id]):
            return _shown(row)
    raise NoSuch("item", item_id)


def patch_item(engine: Engine, item_id: str, request: ItemPatch) -> ItemOut:
    with engine.writing() as db:
        return _shown(items.patch(db, item_id, request))


def delete_item(engine: Engine, item_id: str) -> None:
    holders = engine.live.state.holders(item_id) if engine.loaded else None
    with engine.writing() as db:
        items.remove(db, item_id, holders)


def _shown(row: AnyRow) -> ItemOut:
    return ItemOut(
        item_id=row.item_id,
        title=row.title or None,
        description=row.description or None,
        tags=orjson.loads(row.tags or "[]"),
        hidden=bool(row.hidden),
        attributes=orjson.loads(row.attributes or "{}"),
    )

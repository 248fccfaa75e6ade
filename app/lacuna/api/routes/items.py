"""Writing, reading and deleting items."""

from typing import Annotated

from fastapi import Query

from lacuna.api.bodies import Router
from lacuna.api.deps import EngineDep, ItemWriter, NoOptions, PathId
from lacuna.engine import items
from lacuna_client.types.items import ItemOut, ItemPage, ItemPatch, ItemsIn, Paging, Written

router = Router(tags=["Data"])


@router.post("/items")
async def upsert_items(writer: ItemWriter, body: ItemsIn) -> Written:
    """Add or update items, all or nothing."""
    await writer.store(body, len(body.items), {item.item_id for item in body.items})
    return Written(received=len(body.items))


@router.get("/items")
def list_items(engine: EngineDep, page: Annotated[Paging, Query()]) -> ItemPage:
    return items.list_items(engine, page)


@router.get("/items/{item_id:id}")
def get_item(engine: EngineDep, item_id: PathId) -> ItemOut:
    return items.get_item(engine, item_id)


@router.patch("/items/{item_id:id}")
def patch_item(engine: EngineDep, item_id: PathId, patch: ItemPatch) -> ItemOut:
    """Change some fields. `attributes` are merged with the stored ones, and null removes one."""
    return items.patch_item(engine, item_id, patch)


@router.delete("/items/{item_id:id}", status_code=204)
def delete_item(engine: EngineDep, item_id: PathId, _: NoOptions) -> None:
    """Erase an item and its events, and take no more until it is posted again. To keep them, hide it."""
    items.delete_item(engine, item_id)

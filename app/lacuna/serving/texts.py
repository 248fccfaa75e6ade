"""Items' whole texts. Descriptions are not held in memory, since lists never read them."""

from lacuna.store.database import Database
from lacuna.store.datasets import Item
from lacuna.store.items import get_items


def stored_items(db: Database, item_ids: list[str]) -> list[Item]:
    """In the order given. One that has just been deleted is empty."""
    with db.read() as connection:
        stored = {row.item_id: Item.of(row) for row in get_items(connection, item_ids)}
    return [stored.get(item_id) or Item(item_id) for item_id in item_ids]

"""Search by id, words and meaning, over HTTP."""

import random

import pytest

from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually
from tests.shop import ids

TITLES = {
    "umbrella": "Red Retrospot Umbrella",
    "hat": "Mexican sombrero",
    "mouse": "Toy mouse",
    "house": "Doll's house",
    "mug": "Tin mug",
    "lips": "L'Oréal lipstick",
    "street": "Straße der Träume",
    "tea": "抹茶ラテの素",
    "phone": "华为手机保护壳",
    "kimchi": "김치찌개를 위한 냄비",
    "book": "Война и мир",
    "rice": "ข้าวหอมมะลิ",
    "film": "हिन्दी फ़िल्म",
}
ITEMS = [
    *({"item_id": f"{name}-1", "title": title} for name, title in TITLES.items()),
    *({"item_id": item_id, "title": "Plain box"} for item_id in shop.AWKWARD_IDS),
    {"item_id": "kettle-1", "attributes": {"Variant SKU": ["KT-4410-B"], "ean": 4006381333931}},
    {"item_id": "lid-1", "title": "Lid for KT-4410-B", "attributes": {"brand": "Acme", "note": "zebra"}},
    {
        "item_id": "tent-1",
        "title": "Dome",
        "tags": ["camping"],
        "description": "Waterproof, like an umbrella.",
    },
]
FOUND = {
    "umbrela": "umbrella tent",
    "UMBRELLAS": "umbrella tent",
    "umbr": "umbrella tent",
    "rde umbrlela": "umbrella tent",
    "retruspat": "umbrella",
    "mouse": "mouse",
    "mugs": "mug",
    "loreal": "lips",
    "lip stick": "lips",
    "doll": "house",
    "strasse traume": "street",
    "ラテ": "tea",
    "ﾗﾃ": "tea",
    "手机壳": "phone",
    "壳": "phone",
    "김치": "kimchi",
    "ВОЙНЫ": "book",
    "หอมมะลิ": "rice",
    "हिन्दी": "film",
    "KT-4410-B": "kettle lid",
    "kt4410b": "kettle",
    "kt44": "kettle",
    "4006381333931": "kettle",
    "acme": "lid",
    "camping": "tent",
    **dict.fromkeys(["asdfgh", "qwer zxcv", "zebra", "4006381333932", "?!", "' OR 1=1 --x9", "𝕢" * 2000], ""),
}


def search(client, q, **options):
    return ids(client.get("/search", params={"q": q, **options}))


@pytest.fixture(params=["live", "packed"])
def untrained(request, tmp_path):
    """The same items, laid over an empty snapshot or packed into one."""
    settings = Settings(home=tmp_path, encoder="none", **shop.KEYS)
    with shop.client_of(settings) as client:
        client.post("/items", json={"items": ITEMS}).raise_for_status()
        if request.param == "live":
            yield client
            return
    (tmp_path / "snapshot.safetensors").unlink()
    with shop.client_of(settings) as client:
        yield client


def test_ids_words_and_typos_are_found_without_training(untrained):
    found = {q: " ".join(id_.removesuffix("-1") for id_ in search(untrained, q)) for q in FOUND}
    assert found == FOUND
    for item in ITEMS:
        assert search(untrained, item["item_id"])[0] == item["item_id"]
    assert search(untrained, "7", boost="CASE WHEN item_id = '7' THEN 1e-9 ELSE 1e9 END")[0] == "7"
    assert search(untrained, "umbrella-1", filter="'camping' IN tags") == ["tent-1"]


def test_edits_show_at_once_and_stock_changes_nothing(untrained):
    before = untrained.get("/search?q=plain+umbrella&m=20").json()["items"]
    for item in ITEMS[::2]:
        untrained.patch(f"/items/{shop.segment(item['item_id'])}", json={"attributes": {"stock": "plain"}})
    assert untrained.get("/search?q=plain+umbrella&m=20").json()["items"] == before

    untrained.patch("/items/umbrella-1", json={"title": "Parasol"}).raise_for_status()
    untrained.patch("/items/mug-1", json={"hidden": True}).raise_for_status()
    untrained.delete("/items/mouse-1").raise_for_status()
    assert search(untrained, "parsol") == ["umbrella-1"]
    assert search(untrained, "retrospot") == search(untrained, "mug-1") == search(untrained, "toy") == []
    untrained.post("/items", json={"items": [{"item_id": "mouse-1", "title": "Toy mouse"}]})
    assert search(untrained, "toy") == ["mouse-1"]


def test_another_process_finds_a_new_item(bookshop, trained):
    with shop.client_of(trained) as other:
        bookshop.post("/items", json={"items": [{"item_id": "new", "title": "Xylophone Etudes"}]})
        eventually(lambda: search(other, "xylophne") == ["new"])


def test_an_item_matches_by_its_meaning_alone(bookshop):
    """The shop's books say "jazz" only beside "piano", so the two words mean alike."""
    bookshop.post("/items", json={"items": [{"item_id": "new", "title": "Jazz"}]}).raise_for_status()
    eventually(lambda: "new" in search(bookshop, "piano"))
    assert search(bookshop, "piano")[6:] == ["new"]  # after those that have the word too
    assert "new" not in search(bookshop, "comets", m=1000)


def test_seen_kinds_apply_to_a_search(untrained):
    shop.like(untrained, "ann", "umbrella-1", kind="purchase")
    shop.like(untrained, "ann", "tent-1", kind="view")
    assert search(untrained, "umbrella", user_id="ann") == ["umbrella-1", "tent-1"]
    assert search(untrained, "umbrella", user_id="ann", seen_kinds="purchase") == ["tent-1"]


def test_exploring_leaves_the_best_match_first(untrained):
    for user in range(20):
        assert search(untrained, "KT-4410-B", user_id=user, explore=0.5)[0] == "kettle-1"


def test_meaning_adds_to_words_and_pages_agree_with_one_list(bookshop):
    catalogue = {item["item_id"]: item for item in bookshop.get("/items?limit=1000").json()["items"]}
    found = bookshop.get("/search?q=piano&m=100").json()["items"]
    assert all("music" in catalogue[entry["item_id"]]["tags"] for entry in found)
    assert found[0]["score"] > 1  # more than words alone can give
    assert search(bookshop, "asdfgh") == []

    draw, words = random.Random(0), " ".join(item["title"] for item in catalogue.values()).split()
    for _ in range(12):
        options = {"q": " ".join(draw.sample(words, 2))} | draw.choice([{}, {"user_id": "ann"}])
        whole, paged, cursor = search(bookshop, m=1000, **options), [], {}
        while cursor.get("cursor", True):
            page = bookshop.get("/search", params=options | cursor | {"m": 7}).json()
            paged, cursor = paged + ids(page), {"cursor": page["next_cursor"]}
        assert paged == whole

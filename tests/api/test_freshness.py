"""Changes reach every process without a retrain, and outlive restarts, model switches and the log."""

from sqlalchemy import delete

from lacuna.settings import Settings
from lacuna.store import schema, versions
from lacuna.store.database import Database
from tests import shop
from tests.servers import eventually
from tests.shop import ids, like

NEW_BOOK = {"item_id": "fresh", "title": "Jazz Piano", "description": "A music book about jazz piano."}
JAZZ = ["book-109", "book-110", "book-111"]


def shows_the_changes(client):
    return (
        "fresh" in ids(client.get("/search?q=jazz+piano"))
        and "fresh" in ids(client.get("/users/new/recommendations?m=40"))
        and client.get("/users/new/recommendations").json()["source"] == "personal"
        and client.get("/users/reader-1/recommendations").json()["source"] == "popular"
    )


def test_changes_reach_another_process_and_survive(trained, bookshop):
    with shop.client_of(trained) as other:
        bookshop.post("/items", json={"items": [NEW_BOOK]})
        like(bookshop, "new", *JAZZ)
        bookshop.delete("/users/reader-1")
        eventually(lambda: shows_the_changes(other))
        with shop.client_of(trained) as restarted:
            eventually(lambda: shows_the_changes(restarted))

        db = Database(trained)
        newer = shop.train(db).result["version"]
        eventually(lambda: other.get("/readyz").json()["recommender"] == newer)
        with db.write() as connection:
            connection.execute(delete(schema.changes).where(schema.changes.c.revision < 5))
        versions.roll_back(db, "recommender")
        eventually(lambda: other.get("/readyz").json()["recommender"] == 1)
        assert shows_the_changes(other)
    (trained.home / "snapshot.safetensors").unlink()
    assert shows_the_changes(shop.client_of(trained))


def test_an_edited_item_is_found_by_its_new_text(bookshop):
    bookshop.patch("/items/book-1", json={"title": "Jazz Piano", "description": "", "tags": []})
    eventually(lambda: "book-1" in ids(bookshop.get("/search?q=jazz+piano")))


def test_imports_by_the_command_line_reach_a_running_server(settings, client, tmp_path):
    for name, count in (("few", 3), ("many", 12_000)):
        rows = "".join(f"u{n},{name}\n" for n in range(count))
        (tmp_path / "rows.csv").write_text(f"user_id,item_id\n{rows}")
        shop.lacuna(settings, "import", "feedback", tmp_path / "rows.csv")
        best = {"item_id": name, "score": count, "title": None}
        eventually(lambda best=best: client.get("/users/x/recommendations?m=1").json()["items"] == [best])


def test_a_deleted_user_is_unknown_to_every_route_and_to_the_next_model(trained, bookshop):
    neighbour = bookshop.get("/users/reader-1/similar").json()["users"][0]["user_id"]
    rated = bookshop.get(f"/users/{neighbour}").json()["feedback"][0]["item_id"]
    cursor = bookshop.get(f"/users/{neighbour}/recommendations").json()["next_cursor"]
    assert bookshop.delete(f"/users/{neighbour}").status_code == 204

    for method, path in (("GET", ""), ("GET", "/similar"), ("DELETE", "")):
        assert bookshop.request(method, f"/users/{neighbour}{path}").status_code == 404
    assert bookshop.get(f"/users/{neighbour}/recommendations").json()["source"] == "popular"
    assert bookshop.get(f"/users/{neighbour}/recommendations?cursor={cursor}").status_code == 410
    assert neighbour not in [
        user["user_id"] for user in bookshop.get("/users/reader-1/similar?m=1000").json()["users"]
    ]
    assert bookshop.post("/titles/generate", json={"user_id": neighbour}).status_code == 404
    imputed = bookshop.post("/impute", json={"pairs": [{"user_id": neighbour, "item_id": rated}]}).json()
    assert imputed["ratings"][0]["source"] == "fallback"
    version = shop.train(Database(trained)).result["version"]
    assert bookshop.get(f"/admin/models/{version}").json()["summary"]["users"] == 399


def test_more_new_items_and_users_than_there_is_room_for(bookshop):
    before = ids(bookshop.get("/users/reader-1/recommendations?tag=music&m=100"))
    bookshop.post(
        "/items", json={"items": [NEW_BOOK | {"item_id": f"n{n}", "tags": ["new"]} for n in range(300)]}
    )
    bookshop.post(
        "/feedback", json={"feedback": [{"user_id": f"u{n}", "item_id": JAZZ[0]} for n in range(300)]}
    )
    eventually(
        lambda: min(e["score"] for e in bookshop.get("/search?q=jazz&tag=new&m=300").json()["items"]) > 0
    )
    assert len(bookshop.get("/users/u299/similar?m=1000").json()["users"]) > 600
    assert ids(bookshop.get("/users/reader-1/recommendations?tag=music&m=100")) == before


def test_a_user_who_likes_only_a_new_item_has_neighbours(trained, bookshop):
    like(bookshop, "early", "fresh")
    with shop.client_of(trained) as restarted:
        bookshop.post("/items", json={"items": [NEW_BOOK | {"item_id": "fresher"}]})
        like(bookshop, "early", "fresher")
        eventually(lambda: restarted.get("/users/early/similar").json()["users"])
    (trained.home / "snapshot.safetensors").unlink()
    assert shop.client_of(trained).get("/users/early/similar").json()["users"]


def test_an_item_that_only_erased_feedback_named_is_known_to_every_process(settings, client):
    like(client, "u", "ghost")
    like(client, "v", "phantom")
    client.delete("/users/u")
    client.delete("/users/v/feedback/phantom")
    assert set(ids(shop.client_of(settings).get("/users/w/recommendations"))) == {"ghost", "phantom"}


def test_pages_repeat_nothing_when_a_new_item_in_the_history_gets_another_text(bookshop):
    like(bookshop, "reader-1", "fresh")
    first = bookshop.get("/users/reader-1/recommendations").json()
    bookshop.post("/items", json={"items": [NEW_BOOK]})
    shop.engine_of(bookshop).live.settle()
    rest = ids(bookshop.get(f"/users/reader-1/recommendations?m=1000&cursor={first['next_cursor']}"))
    assert sorted(ids(first) + rest) == sorted(ids(bookshop.get("/users/reader-1/recommendations?m=1000")))


def test_kinds_are_weighed_in_any_case(tmp_path):
    settings = Settings(home=tmp_path, kind_weights={"sentBack": -3}, **shop.KEYS)
    client = shop.client_of(settings)
    like(client, "u", "i", kind="sentBack")
    assert client.get("/users/v/recommendations").json()["items"][0]["score"] == 0

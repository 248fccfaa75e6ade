"""What the library and both clients must do alike."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lacuna
from lacuna_client import errors, limits
from tests.shop import AWKWARD_IDS


def ids(answer):
    return [entry.item_id for entry in getattr(answer, "items", answer)]


def test_lists(shop):
    mine = shop.recommend("u1", m=5, explain=True)
    assert mine.source == "personal" and len(mine.items) == 5 and mine.items[0].because
    assert ids(shop.recommend("u1", m=4, exclude=pl.Series(ids(mine)[:1]))) == ids(mine)[1:]
    assert ids(shop.recommend("u1", m=4, exclude=iter([*range(100, 9_000), ids(mine)[0]]))) == ids(mine)[1:]
    assert ids(shop.recommend("u1", m=2, pin=[{"item_id": ids(mine)[4], "position": 1}]))[0] == ids(mine)[4]
    assert ids(shop.follow(shop.recommend, "u1", m=4)) == ids(shop.recommend("u1", m=100))

    assert set(ids(shop.recommend(history=["b1"], candidates=np.array([7, 99])))) == {"7"}
    users = ["u1", *(f"stranger-{n}" for n in range(150)), "u1"]
    many = shop.recommend_many(users, m=1_000).lists
    assert [one.user_id for one in many] == users and ids(many[-1].items)[:5] == ids(mine)
    assert len(shop.recommend_many(["u1"] * 201, m=1, explain=True).lists) == 201

    assert shop.similar_items("box/12", m=3, user_id=7).source == "similar"
    assert "Jazz Piano" in shop.search("jazz piano", tag="music").items[0].title
    assert len(shop.similar_users("u1", m=3).users) == 3 == len(shop.audience("b1", m=3).users)
    assert shop.trending(m=2).source == "trending" and shop.again("u1").source == "again"
    assert "b1" not in ids(shop.together("b1")) + ids(shop.recommend(basket=["b1"]))
    rules = {"filter": "price IN :prices", "params": {"prices": [5, 6]}, "attributes": True}
    for found in (shop.recommend("u1", **rules), shop.similar_items("b1", max_per={"price": 1}, **rules)):
        assert {entry.attributes["price"] for entry in found.items} == {5, 6}
    optional = {"filter": ":most IS NULL AND item_id NOT IN :cart", "params": {"most": None, "cart": []}}
    assert ids(shop.trending(**optional)) == ids(shop.trending())
    assert len(shop.recommend_many(["u1"] * 21, m=1, history=["unknown"] * 10_000).lists) == 21


def test_scenarios_experiments_and_reports(shop):
    saved = shop.put_scenario("home/top", m=2, filter="price < 9")
    assert shop.scenarios() == {"home/top": saved} == {"home/top": shop.get_scenario("home/top")}
    variants = {"a": {"share": 0.5, "m": 3}, "b": {"share": 0.5, "m": 3, "source": "trending"}}
    assert shop.put_experiment("trial", scenario="home/top", variants=variants).verdict is None
    shown = shop.recommend("u1", scenario="home/top")
    bought = {"user_id": "u1", "item_id": ids(shown)[2], "kind": "purchase", "value": 8}
    shop.add_feedback([bought | {"recommendation_id": shown.recommendation_id}])
    (row,) = shop.report(scenario="home/top", since=date(2024, 1, 5)).rows
    assert (row.variant, row.lists, row.value) == (shown.variant, 1, 8)
    assert shop.get_experiment("trial").variants[shown.variant].conversions == 1
    assert shop.adopt_variant("trial", "b").adopted == "b" == shop.experiments()["trial"].adopted
    assert shop.create_token("u1", scenarios=["home/top"], seconds=60).token
    shop.delete_experiment("trial")
    shop.delete_scenario("home/top")
    assert not shop.scenarios() and not shop.experiments()


def test_ratings_and_titles(shop):
    pairs = pd.DataFrame({"user_id": ["u1", "stranger"] * 5_001, "item_id": "new", "rating": 0})
    imputed = shop.impute(pairs).ratings
    assert [rating.user_id for rating in imputed] == pairs["user_id"].to_list()
    (guess,) = shop.impute([{"item_id": "b8"}], ratings=[{"item_id": "b7", "rating": 5}]).ratings
    assert guess.low <= guess.rating <= guess.high
    assert shop.generate_titles(item_id="b7", n=2).titles
    assert shop.fill_title("The Art of _").titles[0].title.startswith("The Art of ")


def test_records_under_any_id(shop):
    for id_ in [*AWKWARD_IDS, ".", "..", "a?b#c", "100%", "{}"]:
        assert shop.add_items([{"item_id": id_, "title": "Mine"}]).received == 1
        assert shop.update_item(id_, hidden=True).title == "Mine"
        shop.add_feedback([{"user_id": f"{id_}/x", "item_id": id_, "kind": kind} for kind in ("view", "buy")])
        assert shop.merge_user(f"{id_}!", visitor_id=f"{id_}/x").moved == 2
        shop.delete_feedback(f"{id_}!", id_, kind="view")
        assert [event.kind for event in shop.get_user(f"{id_}!").feedback] == ["buy"]
        shop.delete_user(f"{id_}!")
        assert shop.get_item(id_).item_id == id_
    shop.delete_item("..")
    status = shop.status()
    assert len([*shop.users()]) == status.users and len([*shop.items()]) == status.items


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(shop, frame):
    items = {
        "item_id": [901, 902],
        "title": ["Comets Again", None],
        "tags": [["space"], None],
        "price": [Decimal("1.5"), None],
        "stock": [float("nan"), 3.0],
        "since": [date(2024, 1, 5), None],
    }
    shop.add_items(frame(items))
    assert shop.get_item(901).attributes == {"price": 1.5, "since": "2024-01-05"}
    assert shop.get_item(902).attributes == {"stock": 3}

    moment = datetime(2024, 1, 5, 12, tzinfo=UTC)
    events = {
        "user_id": [900, 900, None],
        "item_id": [901, 902, 902],
        "order_id": [None, None, 4],
        "rating": [5, None, None],
        "timestamp": [moment, None, moment],
    }
    assert shop.add_feedback(frame(events)).received == 3
    found = [(event.item_id, event.rating, event.timestamp) for event in shop.get_user(900).feedback]
    assert found == [("901", 5, moment), ("902", None, None)]
    with pytest.raises(errors.Invalid, match="stars"):
        shop.add_feedback(frame({"user_id": [1], "item_id": [2], "stars": [3]}))


def test_the_library_answers_from_all_that_it_has_written(store):
    with lacuna.open(store.home) as shop:
        shop.search("jazz")
        shop.add_items({"item_id": f"new-{n}", "title": f"Comets, part x{n}x"} for n in range(300))
        assert [ids(shop.search(f"x{n}x"))[0] for n in (0, 299)] == ["new-0", "new-299"]
        assert shop.similar_items("new-0").source == "similar"


def test_a_large_write_is_batched_and_a_bad_row_stores_nothing(shop):
    rows = [{"user_id": f"many-{n // 9}", "item_id": f"b{n % 9 + 1}"} for n in range(limits.ROWS + 1)]
    before = shop.status().feedback
    with pytest.raises(errors.Invalid, match=r"feedback\.10001\.rating"):
        shop.add_feedback([*rows, rows[0] | {"rating": float("nan")}])
    assert shop.status().feedback == before
    assert shop.add_feedback(iter(rows)).received == len(rows)
    assert len([*shop.feedback()]) == before + len(rows)


def test_jobs_and_versions(shop, tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("user,item\nzoe,b1\nzoe,\n")
    with pytest.raises(errors.JobFailed, match="ine 3"):
        shop.import_file("feedback", path)
    assert shop.import_file("feedback", path, skip_bad=True, dry_run=True).rejected == 1
    job = shop.wait(shop.start_import("feedback", path, skip_bad=True, kind="view").id)
    assert b"zoe" in shop.get_rejects(job.id) and shop.get_user("zoe").feedback[0].kind == "view"
    assert shop.jobs(limit=1, kind=["import"]) == [shop.get_job(job.id)] == [job]
    assert shop.undo_import(shop.imports()[0].id).state == "undone"
    with pytest.raises(errors.Conflict):
        shop.cancel_job(job.id)

    path.write_text("a,b\n" + "".join(f"{n},{2 * n if n != 9 else ''}\n" for n in range(30)))
    assert shop.impute_table(path, tmp_path / "filled.csv").filled == 1
    assert pl.read_csv(tmp_path / "filled.csv")["b"].null_count() == 0

    assert [version.id for version in shop.versions("imputer")] == [3, 2]
    assert shop.compare_versions(2, 3).metrics and shop.roll_back("imputer", to=2).active
    assert shop.readiness().imputer == 2 and shop.activate(3) == shop.get_version(3)


def test_errors_have_their_types(shop):
    with pytest.raises(errors.NoSuch, match=r"^There is no item 'nothing'\.$"):
        shop.similar_items("nothing")
    with pytest.raises(errors.Invalid, match=r"^m: "):
        shop.recommend("u1", m=0)
    with pytest.raises(errors.Invalid, match=r"^tags: "):
        shop.recommend("u1", tags=["music"])
    with pytest.raises(errors.Invalid, match=r"^cursor: "):
        shop.recommend("u1", cursor="nonsense")
    with pytest.raises(errors.Invalid, match=r"^id: "):
        shop.delete_user("")
    with pytest.raises(errors.Invalid, match="list of rows"):
        shop.add_items({"item_id": "b1"})

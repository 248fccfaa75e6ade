"""The command line, from files to answers."""

import subprocess
import sys

import polars as pl
import pytest

from lacuna.demo.books import bookshop as demo_frames
from lacuna.settings import Settings
from tests import shop
from tests.shop import ids, lacuna


def test_the_main_job_in_the_embedded_mode(tmp_path):
    settings = Settings(home=tmp_path / "home", encoder="none")
    items, feedback = demo_frames()
    untitled = pl.when(pl.col("item_id") != "book-109").then(pl.col("title", "description")).name.keep()
    items = items.select("item_id", untitled, pl.col("tags").list.join("|"))
    pl.concat([items, pl.DataFrame({"item_id": ["bare"]})], how="diagonal").write_csv(tmp_path / "items.csv")
    feedback.write_csv(tmp_path / "feedback.csv")

    with shop.server(settings) as client:
        assert "no data" in lacuna(settings, "train", "recommender", check=False).stderr
        for command in ("import items items.csv", "import feedback feedback.csv", "train recommender"):
            lacuna(settings, *command.split(), cwd=tmp_path)
        url = "/users/reader-1/recommendations?m=7&tag=music&tag=space"
        shop.eventually(lambda: client.get(url).json()["source"] == "personal")
        served = ids(client.get(url))

    lacuna(
        settings,
        "export",
        "recommendations",
        tmp_path / "top.csv",
        "-m",
        7,
        "--tag",
        "music",
        "--tag",
        "space",
    )
    exported = pl.read_csv(tmp_path / "top.csv")
    assert exported.columns == ["user_id", "rank", "item_id", "score"] and len(exported) == 400 * 7
    assert exported.filter(user_id="reader-1")["rank", "item_id"].rows() == list(enumerate(served, 1))
    assert exported.join(feedback, on=["user_id", "item_id"]).is_empty()

    assert "Skipped 1 " in lacuna(settings, "export", "titles", tmp_path / "titles.csv").stdout
    assert pl.read_csv(tmp_path / "titles.csv")["item_id"].to_list() == ["book-109"]


def test_pairs_are_imputed_in_order_as_over_http(trained, bookshop, tmp_path):
    pairs = [{"user_id": user, "item_id": "book-1"} for user in ("reader-2", "007", "reader-1", "reader-2")]
    pl.DataFrame(pairs).write_csv(tmp_path / "pairs.csv")
    lacuna(trained, "impute", "pairs", tmp_path / "pairs.csv", tmp_path / "out.csv", "--intervals")
    assert (
        pl.read_csv(tmp_path / "out.csv").to_dicts()
        == bookshop.post("/impute", json={"pairs": pairs}).json()["ratings"]
    )


def test_exported_factors_give_similar_users_their_scores(trained, bookshop, tmp_path):
    lacuna(trained, "export", "factors", tmp_path / "users.parquet", "--of", "users")
    factors = {user: pl.Series(vector) for user, vector in pl.read_parquet(tmp_path / "users.parquet").rows()}
    nearest = bookshop.get("/users/reader-1/similar").json()["users"][0]
    one, other = factors["reader-1"], factors[nearest["user_id"]]
    assert one.dot(other) / (one.dot(one) * other.dot(other)) ** 0.5 == pytest.approx(
        nearest["score"], abs=1e-4
    )


@pytest.mark.parametrize(
    ("words", "variables", "cause"),
    [
        ("export titles out.csv", {}, "lacuna train recommender"),
        ("import items missing.csv", {}, "missing.csv"),
        ("models rollback", {}, "no earlier recommender"),
        ("migrate", {"LACUNA_DATABASE_URL": "mysql://me:secret@here/db"}, "LACUNA_DATABASE_URL"),
        ("migrate", {"LACUNA_RATING_SCALE": "1-5"}, "LACUNA_RATING_SCALE"),
    ],
)
def test_a_failure_is_one_clear_line(tmp_path, words, variables, cause):
    env = shop.environment(Settings(home=tmp_path / "home"), **variables)
    done = subprocess.run(
        [shop.LACUNA, *words.split()], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and cause in done.stderr and "secret" not in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_serving_never_imports_torch(trained):
    program = """
import sys
from starlette.testclient import TestClient
from lacuna.api.server import from_environment
client = TestClient(from_environment(), headers={"Authorization": "Bearer test-read"})
client.get("/search?q=jazz&user_id=reader-1").raise_for_status()
client.post("/impute", json={"pairs": [{"item_id": "book-1"}]}).raise_for_status()
client.post("/titles/generate", json={"item_id": "book-1"}).raise_for_status()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], env=shop.environment(trained), check=True)

"""The examples in the README, the guide and the reference, run as they are written."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from lacuna.demo.books import bookshop
from lacuna.demo.trade import trade
from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually, free_port

ROOT = Path(__file__).parent.parent
SPACE = [f"book-{number}" for number in range(37, 73)]


def examples(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def shell(script, settings, folder=None):
    """Run `script`, and return the JSON answers that it printed."""
    path = f"{Path(shop.LACUNA).parent}{os.pathsep}{os.environ['PATH']}"
    curl = 'curl() { command curl --noproxy "*" --fail-with-body --write-out "\\n" "$@"; }\n'
    env = shop.environment(settings, PATH=path)
    done = subprocess.run(["bash", "-ec", curl + script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def at(client, script):
    return script.replace("http://127.0.0.1:8000", str(client.base_url).rstrip("/"))


def like_movielens(folder):
    """The bookshop, in the layout of MovieLens-100K."""
    items, feedback = bookshop()
    numbers = pl.col("^.*_id$").str.extract(r"(\d+)")
    titles = pl.col("title").str.replace("Comets", "Star Wars à Paris")
    movies = items.select(numbers, titles, date=pl.lit("01-Jan-1995"), genre=0)
    ratings = feedback.select(numbers, pl.col("rating").cast(int), timestamp=874_965_758)
    folder.mkdir()
    (folder / "u.item").write_text(movies.write_csv(separator="|", include_header=False), "latin-1")
    ratings[100:].write_csv(folder / "u1.base", separator="\t", include_header=False)
    ratings[:100].write_csv(folder / "u1.test", separator="\t", include_header=False)


@pytest.fixture
def exports(tmp_path):
    """The simulated shop's catalogue and orders, under a shop's own headers."""
    items, events, _ = trade(datetime(2024, 6, 1, tzinfo=UTC))
    products = pl.DataFrame(items).unnest("attributes").drop("tags")
    products.rename({"item_id": "SKU", "title": "Name"}).write_csv(tmp_path / "products.csv")
    orders = pl.DataFrame([event for event in events if event["kind"] == "purchase"]).drop("kind")
    headers = {"user_id": "Customer ID", "item_id": "SKU", "order_id": "Invoice", "timestamp": "Date"}
    orders.rename(headers).write_csv(tmp_path / "orders.csv")
    return products


def test_the_readme_and_the_guide_go_from_files_to_an_experiment(exports, tmp_path):
    settings, port = Settings(home=tmp_path / "home", encoder="none"), free_port()
    commands = examples("README.md")[1].replace("8000", str(port))
    assert len(commands.replace("\\\n", "").splitlines()) == 5
    commands = commands.replace("serve &", f'serve --port {port} >&2 &\ntrap "kill $!; wait" EXIT')
    (together,) = shell(commands, settings, tmp_path)
    in_stock = set(exports.filter(pl.col("stock") > 0)["item_id"])
    assert together["source"] == "together" and len(set(shop.ids(together)) & in_stock) == 10

    trained, *steps = examples("docs/guide.md")
    assert trained in commands
    with shop.server(settings) as client:
        *_, found, _, experiment, report = shell(at(client, "".join(steps)), settings, tmp_path)
        program = (
            "".join(examples("docs/guide.md", "python")) + "assert result.variants['lacuna'].share == 0.5"
        )
        env = shop.environment(settings, URL=str(client.base_url), NO_PROXY="*")
        subprocess.run([sys.executable, "-c", program], env=env, check=True)
        assert client.get("/admin/reports?scenario=home").json()["clicks"] == 1
    assert "Jazz Piano" in found["items"][0]["title"]
    assert (experiment["verdict"], report["lists"]) == (None, 1)
    assert pl.read_csv(tmp_path / "email.csv").columns[4:7] == ["title", "price", "recommendation_id"]


def test_movielens_goes_from_files_to_answers(tmp_path):
    like_movielens(tmp_path / "ml-100k")
    shell(examples("docs/reference/files.md")[0], Settings(home=tmp_path / "home", encoder="none"), tmp_path)
    assert pl.read_csv(tmp_path / "top.csv")["rank"].max() == 10
    assert pl.read_csv(tmp_path / "ratings.csv")["rating"].is_between(1, 5).sum() == 100


def test_the_demo_prints_a_line_that_works_and_leaves_other_data_alone(tmp_path):
    settings, log = Settings(home=tmp_path / "home"), tmp_path / "home/serve.log"
    with shop.server(settings, "--demo") as client:
        line = eventually(lambda: re.search(r"curl .*", log.read_text()))[0]
        (answer,) = shell(line, settings)
        experiment = client.get("/admin/experiments/simulated-home-test").json()
        assert experiment["verdict"] == experiment["adopted"] == "personal"
        assert client.get("/search?q=a+book+about+stars+and+planets").json()["items"][0]["item_id"] in SPACE
    assert answer["source"] == "personal" and len(answer["items"]) == 10
    assert not (settings.home / "lacuna.db").exists()


def test_the_examples_of_the_api(trained):
    pages = ("api", "events", "lists", "ratings", "titles")
    script = "".join(block for page in pages for block in examples(f"docs/reference/{page}.md"))
    with shop.server(trained) as client:
        script = re.sub(r"\bb([789])\b", r"book-\1", script)
        assert len(shell(at(client, script), trained)) == script.count("\napi ")


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], page

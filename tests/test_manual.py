"""The examples in the README and the API's page, run as they are written."""

import json
import os
import re
import subprocess
from pathlib import Path

import polars as pl

from lacuna.demo.books import bookshop
from lacuna.settings import Settings
from tests import shop
from tests.servers import eventually

ROOT = Path(__file__).parent.parent


def examples(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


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


def test_the_readme_goes_from_files_to_answers(tmp_path):
    settings = Settings(home=tmp_path / "home", encoder="none")
    _, commands, requests = examples("README.md")
    like_movielens(tmp_path / "ml-100k")
    assert len(commands.splitlines()) <= 5
    shell(commands, settings, tmp_path)
    assert pl.read_csv(tmp_path / "top.csv")["rank"].max() == 10
    assert pl.read_csv(tmp_path / "ratings.csv")["rating"].is_between(1, 5).sum() == 100

    with shop.server(settings) as client:
        _, personal, found, imputed, filled = shell(at(client, requests), settings)
    assert personal["items"][0]["because"][0]["item_id"] == "50"
    assert "Star Wars à Paris" in found["items"][0]["title"]
    assert imputed["ratings"][0]["source"] == "model"
    assert filled["titles"][0]["title"].startswith("Star ")


def test_the_demo_prints_a_line_that_works_and_leaves_other_data_alone(tmp_path):
    settings, log = Settings(home=tmp_path / "home"), tmp_path / "home/serve.log"
    with shop.server(settings, "--demo"):
        line = eventually(lambda: re.search(r"curl .*", log.read_text()))[0]
        (answer,) = shell(line, settings)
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

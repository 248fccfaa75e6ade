"""The two distributions, as they are installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = ["app", "client", "migrations", "workers"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, since a build leaves files behind."""
    copy = tmp_path_factory.mktemp("source")
    for folder in SOURCES:
        shutil.copytree(
            ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def install(project, target):
    """The top-level names that the project's wheel holds."""
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", target, project]
    subprocess.run(build, check=True, capture_output=True)
    with ZipFile(next(target.glob("*.whl"))) as wheel:
        wheel.extractall(target)
    return {path.name for path in target.iterdir() if path.is_dir() and path.suffix != ".dist-info"}


def test_the_server_works_beside_a_project_with_its_own_app(source, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    assert install(source, site) == {"lacuna", "lacuna_client", "lacuna_migrations", "lacuna_workers"}
    shipped = {
        path.relative_to(source / folder)
        for folder in SOURCES
        for path in (source / folder).glob("lacuna*/**/*.*")
    }
    assert not [path for path in shipped if ".egg-info" not in str(path) and not (site / path).exists()]
    (project / "app").mkdir(parents=True)
    (project / "app/__init__.py").write_text("NAME = 'theirs'")
    program = f"""
import app, lacuna
with lacuna.open("home") as shop:
    shop.add_items([{{"item_id": app.NAME}}])
    assert shop.status().items == 1 and lacuna.__file__.startswith({str(site)!r})
"""
    subprocess.run(
        [sys.executable, "-c", program], cwd=project, env=os.environ | {"PYTHONPATH": str(site)}, check=True
    )


def test_the_client_needs_only_httpx_and_pydantic(source, tmp_path):
    assert install(source / "client", tmp_path) == {"lacuna_client"}
    lines = next(tmp_path.glob("*.dist-info/METADATA")).read_text().splitlines()
    assert [line.split()[1].partition(">")[0] for line in lines if "Requires-Dist" in line] == [
        "httpx",
        "pydantic",
    ]
    assert (tmp_path / "lacuna_client/py.typed").exists()

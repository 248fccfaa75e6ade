"""What a killed process, an erased user or a full disk leaves behind."""

import errno
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from lacuna import atomic
from lacuna.engine import admin
from lacuna.jobs import dispatch, scheduler
from lacuna.settings import Settings
from lacuna.store import blobs
from lacuna.store.database import Database
from lacuna_client.errors import NotFound
from tests import shop
from tests.servers import eventually

DIE = "import os; die = lambda *_: os.kill(os.getpid(), 9)\n"


@pytest.fixture
def embedded(tmp_path):
    return Settings(home=tmp_path / "home", encoder="none", **shop.KEYS)


def killed(settings, script):
    done = subprocess.run(
        [sys.executable, "-c", DIE + script], env=shop.environment(settings), cwd=settings.home
    )
    assert done.returncode == -signal.SIGKILL


def holding(folder, text):
    found = []
    for path in folder.rglob("*"):
        # By another process: closing a file would drop this one's SQLite locks on it.
        if path.is_file() and not subprocess.call(["grep", "-qsF", text, path]):
            found.append(path.name)
    return found


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    (path := tmp_path / "file").write_text("old")
    path.chmod(0o640)
    with pytest.raises(KeyError), atomic.replacing(path) as draft:
        draft.write_text("half")
        raise KeyError
    assert path.read_text() == "old"
    with atomic.replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777, [*tmp_path.iterdir()]) == ("new", 0o640, [path])


def test_a_killed_backup_leaves_no_file_under_its_name(embedded):
    with closing(Database(embedded)) as db:
        killed(
            embedded,
            "os.fsync = die; from lacuna.cli.base import open_database; import pathlib\n"
            "open_database().back_up(pathlib.Path('copy.db'))",
        )
        copy = embedded.home / "copy.db"
        assert not copy.exists()
        db.back_up(copy)
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert not [*embedded.home.glob(".*")]


@pytest.mark.parametrize("command", ["backup", "export recommendations"])
def test_a_copy_of_a_mistyped_home_is_an_error(embedded, tmp_path, command):
    done = shop.lacuna(embedded, *command.split(), tmp_path / "copy.csv", check=False)
    assert done.returncode and "There is no store" in done.stderr
    assert not [*tmp_path.iterdir()]


def test_a_copy_of_a_database_with_no_store_is_an_error(settings):
    with pytest.raises(NotFound, match="no store"):
        Database(settings, create=False)
    Database(settings).close()
    Database(settings, create=False).close()


def test_a_killed_processs_files_are_swept_and_a_live_ones_are_not(embedded):
    with closing(Database(embedded)) as db, atomic.scratch(embedded.home) as folder:
        (folder / "in use").write_text("ann@example.org")
        killed(
            embedded,
            "from lacuna import atomic; import pathlib\n"
            "with atomic.scratch(pathlib.Path()) as it: die((it / 'left').write_text('ann@example.org'))",
        )
        assert sorted(holding(embedded.home, "ann@example.org")) == ["in use", "left"]
        with scheduler.running(db):
            assert holding(embedded.home, "ann@example.org") == ["in use"]


def test_an_upload_is_kept_where_it_would_be_swept(embedded, monkeypatch):
    def full(db, path):
        seen.append(path.parent.parent)
        raise OSError(errno.ENOSPC, "No space left on device")

    seen = []
    monkeypatch.setattr(blobs, "put", full)
    with shop.client_of(embedded) as client:
        answer = client.post("/admin/import?entity=feedback", content=b"ann@example.org,b7")
    assert (answer.status_code, answer.json()["detail"]) == (503, "The server's disk is full.")
    assert seen == [embedded.home] and not holding(embedded.home, "ann@example.org")


def test_a_job_that_is_stored_is_accepted_though_no_runner_can_start(embedded, monkeypatch):
    def full(settings, wanted):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(dispatch, "start_local_runners", full)
    with shop.client_of(embedded) as client:
        answer = client.post("/admin/import?entity=feedback", content=b"ann,b7")
        assert answer.status_code == 202
        assert client.get(answer.headers["Location"]).json()["state"] == "queued"


def test_what_is_deleted_leaves_sqlites_files(embedded, monkeypatch, tmp_path):
    monkeypatch.setattr(scheduler, "TIDY_SECONDS", 0.1)
    (upload := tmp_path / "upload").write_text("ann@example.org,b7\n" * 1_000)
    with closing(Database(embedded)) as db:
        blob = blobs.put(db, upload)
        with db.write() as connection:
            blobs.drop(connection, [blob])
        assert holding(embedded.home, "ann@example.org") == ["lacuna.db-wal"]
        with scheduler.running(db):
            eventually(lambda: not holding(embedded.home, "ann@example.org"))


def test_every_500_is_problem_details_and_tells_nothing_of_its_cause(embedded, monkeypatch):
    monkeypatch.setattr(admin, "status", lambda engine: {}["a secret"])
    with shop.client_of(embedded) as client:
        answer = client.get("/admin/status")
    assert (answer.status_code, answer.headers["Content-Type"]) == (500, "application/problem+json")
    assert answer.headers["X-Request-Id"] and "secret" not in answer.text

"""Machines that lack something."""

import os
import sqlite3
import subprocess
import sys

import pytest

from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client.errors import Conflict


def python(script, home, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "NUMBA_"))}
    env = inherited | {"LACUNA_HOME": str(home), **variables}
    return subprocess.run([sys.executable, "-c", script], env=env, cwd=home, capture_output=True, text=True)


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(Conflict, match=r"needs 3\.35 or later"):
        Database(Settings(home=tmp_path))


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "lacuna.db").write_text("not a database" * 100)
    with pytest.raises(Conflict, match="from a backup"):
        Database(Settings(home=tmp_path))


def test_a_processor_without_avx2_gets_one_line(tmp_path):
    """Polars' own check runs, on flags that say no to everything."""
    script = """if True:
        import sys
        def without_features(frame, event, _):
            if frame.f_code.co_name == "check_cpu_flags":
                flags = dict.fromkeys(frame.f_globals["_read_cpu_flags"](), False)
                frame.f_globals["_read_cpu_flags"] = lambda: flags
                sys.setprofile(None)
        sys.setprofile(without_features)
        sys.argv = ["lacuna", "import", "items", "items.csv"]
        from lacuna.cli.main import main
        main()
    """
    (line,) = python(script, tmp_path).stderr.splitlines()
    assert "polars[rtcompat]" in line


def test_kernels_are_cached_in_lacunas_home_when_nowhere_else_can_be_written(tmp_path):
    """Root can write anywhere, so the two questions that are asked of a folder are answered for it."""
    script = f"""if True:
        import os, tempfile
        real = tempfile.TemporaryFile
        def refusing(dir):
            if not dir.startswith({str(tmp_path)!r}):
                raise PermissionError
            return real(dir=dir)
        tempfile.TemporaryFile, os.access = refusing, lambda path, mode: mode != os.W_OK
        import lacuna_workers, lacuna.models.retrieval.scan
    """
    done = python(script, tmp_path)
    assert not done.returncode, done.stderr
    assert [*(tmp_path / "kernels").iterdir()]


def test_a_workers_idle_threads_sleep(tmp_path):
    done = python("import lacuna_workers.runner, torch", tmp_path, OMP_DISPLAY_ENV="VERBOSE")
    assert "GOMP_SPINCOUNT = '0'" in done.stderr

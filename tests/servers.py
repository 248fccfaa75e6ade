"""Throwaway PostgreSQL and Redis servers on free loopback ports."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest
import redis


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(check, seconds=60):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return result


def program(name):
    """Where a program is. Without it the test skips, except in CI."""
    debian = [str(folder) for folder in sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    if found := shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"]])):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


class PostgreSQL:
    def __init__(self):
        self.initdb, self.pg_ctl = program("initdb"), program("pg_ctl")
        self.folder = Path(tempfile.mkdtemp(prefix="lacuna-pg-"))
        self.port = free_port()
        self._url = f"postgresql://lacuna@127.0.0.1:{self.port}"
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(self.initdb, "-A", "trust", "-U", "lacuna", "-E", "UTF8", "--no-sync")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run(self.pg_ctl, "start", "-w", "-l", str(self.folder / "log"), "-o", options)

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run(self.pg_ctl, "stop", "-w", "-m", "immediate")

    def new_database(self):
        """The URL of a new, empty database."""
        return f"{self._url}/{self._create('DATABASE')}"

    def new_schema(self):
        """The URL of a new, empty schema, which is 300 files fewer to make and to delete."""
        return f"{self._url}/postgres?options=-csearch_path%3D{self._create('SCHEMA')}"

    def _create(self, what):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE {what} {name}")
        return name

    def _run(self, *command):
        command = [*command, "-D", str(self.folder / "data")]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


class Redis:
    """It saves nothing, so a restart is also a wipe."""

    def __init__(self):
        self.program = program("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

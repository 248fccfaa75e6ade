"""Throwaway PostgreSQL, PgBouncer, Redis and nginx servers on free loopback ports."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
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
    if found := shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"], "/usr/sbin"])):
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
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder} -c fsync=off"
        self._run(self.pg_ctl, "start", "-w", "-l", str(self.folder / "log"), "-o", options)

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run(self.pg_ctl, "stop", "-w", "-m", "immediate")

    @contextmanager
    def frozen(self):
        """Every process of the server is stopped, and its sockets stay open."""
        first = (self.folder / "data/postmaster.pid").read_text().split()[0]
        os.kill(int(first), signal.SIGSTOP)
        children = Path(f"/proc/{first}/task/{first}/children").read_text().split()
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, first], signal.SIGCONT)

    def new_database(self, options=""):
        """The URL of a new, empty database."""
        return f"{self._url}/{self._create('DATABASE', options)}"

    def new_schema(self):
        """The URL of a new, empty schema, which is 300 files fewer to make and to delete."""
        return f"{self._url}/postgres?options=-csearch_path%3D{self._create('SCHEMA')}"

    def _create(self, what, options=""):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE {what} {name} {options}")
        return name

    def _run(self, *command):
        command = [*command, "-D", str(self.folder / "data")]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(int(pid), number)


@contextmanager
def _listening(port, command, **options):
    def accepts():
        assert process.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command, **options) as process:
        try:
            eventually(accepts)
            yield
        finally:
            process.kill()


@contextmanager
def pgbouncer(postgresql):
    """The port of a pooler in transaction mode, which deals its two server connections out in turn."""
    port, settings = free_port(), postgresql.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgresql.port} user=lacuna\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    with _listening(port, [program("pgbouncer"), "--quiet", settings], user=postgresql.user):
        yield port


@contextmanager
def nginx(folder, directives):
    """The address of a server with these directives."""
    port, settings = free_port(), folder / "nginx.conf"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    settings.write_text(
        f"daemon off; master_process off; user {getpass.getuser()}; pid {folder}/pid; events {{}}"
        f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port}; {directives} }} }}"
    )
    with _listening(port, [program("nginx"), "-e", "stderr", "-c", settings]):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


class Redis:
    """It saves nothing, so a restart is also a wipe."""

    def __init__(self, password=None, tls_folder=None):
        self.password = password
        self.program = program("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._options = ["--requirepass", password] if password else []
        if tls_folder:
            self._add_tls(tls_folder / "certificate", tls_folder / "key")

    def _add_tls(self, certificate, key):
        """A second port, with a certificate that signs itself."""
        self.tls_port = free_port()
        request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        command = [program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        self._options += ["--tls-port", str(self.tls_port), "--tls-auth-clients", "no"]
        self._options += ["--tls-cert-file", certificate, "--tls-key-file", key]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command + self._options, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url, password=self.password) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

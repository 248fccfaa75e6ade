"""docker-compose.yml's services as plain processes, each with a home of its own, as in a container."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import redis
import yaml

from lacuna.settings import Settings
from lacuna.store.database import Database
from tests import shop
from tests.servers import Redis, eventually

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def command(service):
    """With each variable at its default, and on loopback alone."""
    words = (re.sub(r"\$\{\w+:-(.*)\}", r"\1", word) for word in SERVICES[service]["command"])
    return [word.replace("0.0.0.0", "127.0.0.1") for word in words]


def events(log, name):
    """The entries of a structured log whose event starts with `name`."""
    entries = (json.loads(line) for line in log.read_text().split("\n")[:-1] if line.startswith("{"))
    return [entry for entry in entries if entry["event"].startswith(name)]


class Cluster(ExitStack):
    """`api` is the compose file's, with two processes. `spare` is a third, on another machine."""

    def __init__(self, postgresql, folder):
        super().__init__()
        self.postgresql, self.folder, self.workers = postgresql, folder, {}

    def start(self):
        self.redis = self.enter_context(Redis())
        self.broker = self.enter_context(redis.Redis.from_url(self.redis.url))
        self._database_url = self.postgresql.new_database()
        shop.lacuna(self.settings("migrate"), *command("migrate"))
        self.db = self.enter_context(closing(Database(self.settings("test"))))
        self.start_worker("worker-1")
        self.start_worker("worker-2")
        self.scheduler = self.enter_context(shop.process(self.settings("scheduler"), *command("scheduler")))
        self.api = self.enter_context(shop.server(self.settings("api"), *command("api")[1:], **ONE_THREAD))
        self.start_spare()

    def settings(self, service):
        """Leases are long, so that only a test ends one, however busy the machine."""
        servers = {"database_url": self._database_url, "redis_url": self.redis.url}
        return Settings(home=self.folder / service, encoder="none", lease_seconds=600, **servers)

    def start_worker(self, name, *options):
        self.workers[name] = self.enter_context(
            shop.process(self.settings(name), *command("worker"), *options, **ONE_THREAD)
        )

    def start_spare(self):
        self.spare = self.enter_context(shop.server(self.settings("spare"), **ONE_THREAD))

    def await_idle_workers(self):
        eventually(lambda: self.broker.info("clients")["blocked_clients"] == len(self.workers))

    def holder(self, job):
        """The name of the worker that makes this attempt at a job, and the pid of its child that runs it."""

        def find():
            for name in self.workers:
                for entry in events(self.folder / name / "worker.log", "job started"):
                    if (entry["job"], entry["attempt"]) == (job.id, job.attempts):
                        return name, entry["pid"]
            return None

        return eventually(find)

    def is_healthy(self, service, home):
        form, *words = SERVICES[service]["healthcheck"]["test"]
        words = [word.replace("$$", "$").replace(":8000", f":{self.api.base_url.port}") for word in words]
        variables = {
            "LACUNA_HOME": str(self.folder / home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        }
        return not subprocess.call(words, shell=form == "CMD-SHELL", env=variables, stderr=subprocess.DEVNULL)

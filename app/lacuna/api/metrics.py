"""Prometheus metrics. Requests are counted across processes; the rest is read when it is asked for."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lacuna.serving.state.live import Live
from lacuna.store import jobs, versions
from lacuna_client.errors import Unavailable

_REQUESTS = Histogram(
    "lacuna_request_seconds",
    "Time to answer a request; its count by status gives the errors.",
    ["method", "route", "status"],
    buckets=[0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10],
)


@cache
def requests(method: str, route: str, status: int) -> Histogram:
    return _REQUESTS.labels(method, route, status)


def exposition(live: Live) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    registry.register(_Health(live))
    return generate_latest(registry)


class _Health(Collector):
    def __init__(self, live: Live) -> None:
        self._live = live

    def collect(self) -> Iterator[Metric]:
        state, now = self._live.state, time.time()
        lag = now - self._live.checked_at
        yield GaugeMetricFamily(
            "lacuna_freshness_lag_seconds", "Since this process last read the change log.", lag
        )
        yield GaugeMetricFamily("lacuna_rebuilding", "1 while a new snapshot is due.", state.outdated)
        waiting = len(state.vectors.unplaced) if state.models.recommender else 0
        yield GaugeMetricFamily("lacuna_items_to_encode", "New texts that wait for the encoder.", waiting)

        served = GaugeMetricFamily("lacuna_model_version", "The version being served.", labels=["model"])
        age = GaugeMetricFamily("lacuna_model_age_seconds", "Since it was published.", labels=["model"])
        queue = GaugeMetricFamily("lacuna_jobs", "Jobs of the last week, folds included.", labels=["state"])
        ready = GaugeMetricFamily("lacuna_jobs_ready", "Jobs and folds that wait only for a worker.")
        up = False
        with suppress(Unavailable), self._live.db.read() as connection:
            for version in versions.listed(connection):
                if version.id in state.models.versions:
                    served.add_metric([version.model], version.id)
                    age.add_metric([version.model], now - version.created_at.timestamp())
            for job_state, count in jobs.counts(connection).items():
                queue.add_metric([job_state], count)
            ready.add_metric([], len(jobs.ready(connection)))
            up = True
        yield from (served, age, queue, ready)
        yield GaugeMetricFamily("lacuna_database_up", "1 if it answered just now.", up)

"""What /metrics reports."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gpserve.errors import UnavailableError
from gpserve.runtime.node import Node
from gpserve.storage import jobs, workers

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_METHODS = frozenset(HTTPMethod.__members__)


class Metrics(Collector):
    """Requests are counted for this process. Jobs and workers are those of the whole service."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        requests = Counter(
            "gpserve_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        durations = Histogram(
            "gpserve_request_duration_seconds",
            "Time taken to answer a request.",
            ["method", "route"],
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self._requests, self._durations = cache(requests.labels), cache(durations.labels)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        method = method if method in _METHODS else "other"  # callers must not add labels at will
        self._requests(method, route, status).inc()
        self._durations(method, route).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        cached = self._node.catalog.nbytes
        yield GaugeMetricFamily("gpserve_model_cache_bytes", "Memory held by models.", cached)
        shared: list[Metric] = []
        with suppress(UnavailableError):
            shared = self._from_database()
        yield GaugeMetricFamily("gpserve_database_up", "1 if the database answers.", bool(shared))
        yield from shared

    def _from_database(self) -> list[Metric]:
        active = GaugeMetricFamily("gpserve_jobs", "Jobs not yet ended.", labels=["kind", "state"])
        with self._node.database.read() as connection:
            for kind in ("fits", "analyses"):
                for state, count in jobs.count_active(connection, kind).items():
                    active.add_metric([kind, state], count)
            alive = sum(workers.leases(connection).values())
        return [active, GaugeMetricFamily("gpserve_workers", "Workers with a heartbeat.", alive)]

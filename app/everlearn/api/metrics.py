"""Prometheus figures. Their labels are routes and model names, both bounded; never classes."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everlearn.answers import ALERT_KINDS, Status

Table = dict[str, tuple[str, Callable[[Status], float]]]

BUCKETS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30)
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
GAUGES: Table = {
    "backlog_rows": (
        "Stored and not yet learned",
        lambda s: s.position.stored - s.position.learned,
    ),
    "learning_rows_per_second": ("Learned over the last few seconds", lambda s: s.rows_per_second),
    "memory_rows": ("Exemplars in the memory", lambda s: s.memory.size),
    "memory_capacity_rows": ("The memory's capacity", lambda s: s.memory.capacity),
    "model_fault": ("1 while the model has a fault", lambda s: s.fault is not None),
}
COUNTERS: Table = {
    "stored_rows": ("Exemplars accepted", lambda s: s.position.stored),
    "learned_rows": ("Exemplars learned", lambda s: s.position.learned),
    "retired_rows": ("Exemplars retired as no longer true", lambda s: s.retired),
    "discarded_steps": ("Steps discarded for going non-finite", lambda s: s.discarded_steps),
}


class Metrics(Collector):
    def __init__(self) -> None:
        self._statuses: list[Status] = []
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "everlearn_request_seconds",
            "Time to answer; its count is the number of requests",
            ("method", "route", "status"),
            registry=self._registry,
            buckets=BUCKETS,
        )

    def text(self, statuses: list[Status]) -> bytes:
        self._statuses = statuses
        return generate_latest(self._registry)

    @classmethod
    def of_models(cls, statuses: list[Status]) -> bytes:
        """For a key that may see only some models. Figures for requests and the process are left
        out, since they would tell it how the others are used."""
        own = cls()  # another thread may be writing the shared one out
        own._statuses = statuses
        return generate_latest(own)

    def collect(self) -> Iterator[Metric]:
        for family, table in ((GaugeMetricFamily, GAUGES), (CounterMetricFamily, COUNTERS)):
            for name, (meaning, read) in table.items():
                metric = family(f"everlearn_{name}", meaning, labels=["model"])
                for status in self._statuses:
                    metric.add_metric([status.name], read(status))
                yield metric
        quality = GaugeMetricFamily(
            "everlearn_quality", "Recent quality", labels=["model", "figure"]
        )
        for status in self._statuses:
            figures = status.quality or {}
            for figure, value in figures.items() if figures.get("period") != "all_time" else ():
                if value is not None and figure not in ("position", "time", "period", "count"):
                    quality.add_metric([status.name, figure], value)
        yield quality
        alerts = GaugeMetricFamily("everlearn_alerts", "Alerts standing", labels=["model", "kind"])
        for status in self._statuses:
            for kind in ALERT_KINDS:
                alerts.add_metric([status.name, kind], sum(a.kind == kind for a in status.alerts))
        yield alerts


class Timing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._requests = app, metrics.requests
        self._series: dict[tuple[str, str, int], Any] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            method = scope["method"] if scope["method"] in METHODS else "other"
            key = (method, getattr(scope.get("route"), "path", "other"), status)
            if key not in self._series:
                self._series[key] = self._requests.labels(*key)
            self._series[key].observe(time.perf_counter() - started)

"""Metrics and logs. Both name a request by its route, since paths and queries can hold secrets and users' text."""

import logging
import time
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from flask import Flask, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pythonjsonlogger.json import JsonFormatter

from agreegate.services.accounts.tokens import Permission
from agreegate.storage.project_store import ProjectStore
from agreegate.web.api.routing import authorize_request
from agreegate.web.flask_app import get_request

# The shortest timeout of a labeling tool's webhook.
_SLOW_SECONDS = 1
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, _SLOW_SECONDS, 5, 30)
_log = logging.getLogger("agreegate.requests")


class _Metrics(NamedTuple):
    registry: CollectorRegistry
    get_series: Callable[[str, str, int], Histogram]


class _Formatter(JsonFormatter):
    def formatException(self, ei: Any) -> str:  # noqa: N802
        """Leave out the exception's message, which may quote what a user sent."""
        return "".join(traceback.format_tb(ei[2])) + str(ei[0].__name__)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    formatter = _Formatter("%(levelname)s %(name)s %(message)s", timestamp=True, json_ensure_ascii=False)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("agreegate").setLevel(level.upper())


def observe_duration(app: Flask, method: str, route: str, status: int, seconds: float) -> None:
    """Record a request that a worker handled and logged."""
    app.extensions["metrics"].get_series(method, route, status).observe(seconds)


def add_worker_gauge(app: Flask, count_workers: Callable[[], int]) -> None:
    gauge = Gauge("agreegate_workers", "Workers that can take requests.", registry=app.extensions["metrics"].registry)
    gauge.set_function(count_workers)


def install_monitoring(app: Flask, store: ProjectStore) -> None:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    cache_gauge = Gauge("agreegate_cached_bytes", "Memory held by projects' running counts.", registry=registry)
    cache_gauge.set_function(lambda: store.cached_bytes)
    labels = ("method", "route", "status")
    durations = Histogram("agreegate_request_seconds", "Time to respond.", labels, buckets=_BUCKETS, registry=registry)

    series = cache(durations.labels)
    app.extensions["metrics"] = _Metrics(registry, series)

    @app.after_request
    def record_duration(response: Response) -> Response:
        request = get_request()
        seconds, rule = time.perf_counter() - request.started_at, request.url_rule
        method, route, status = request.method if rule else "", rule.rule if rule else "", response.status_code
        series(method, route, status).observe(seconds)
        level = logging.INFO if status >= 400 or seconds >= _SLOW_SECONDS else logging.DEBUG
        if _log.isEnabledFor(level):
            fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            _log.log(level, "request", extra=fields | {"project": (request.view_args or {}).get("slug")})
        return response

    @app.get("/metrics")
    def serve_metrics() -> Response:
        authorize_request(Permission.READ, None)
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

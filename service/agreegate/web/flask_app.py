"""Flask, without the per-request work that this service does not need."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from flask import Flask, Request, request
from werkzeug.exceptions import HTTPException
from werkzeug.routing import MapAdapter

_ROUTING_KEYS = ("REQUEST_METHOD", "wsgi.url_scheme", "HTTP_HOST", "SCRIPT_NAME", "PATH_INFO")
_MAX_CACHED_ROUTES = 512
_MAX_CACHED_URL_LENGTH = 300


class ServiceRequest(Request):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.started_at = time.perf_counter()


def get_request() -> ServiceRequest:
    """Return the object behind the proxy ``flask.request``, through which each attribute costs three calls."""
    current_request: ServiceRequest = request._get_current_object()  # type: ignore[attr-defined]
    return current_request


class ServiceFlask(Flask):
    request_class = ServiceRequest

    def __init__(self) -> None:
        super().__init__("agreegate", None, None)  # no static route: the dashboard serves its own files
        self._match_route = lru_cache(_MAX_CACHED_ROUTES)(self._build_matched_adapter)

    def ensure_sync(self, func: Callable[..., Any]) -> Callable[..., Any]:
        """No view or hook is a coroutine."""
        return func

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        """Cache the route of each URL that matches one. Routing errors, which include redirects, are not cached."""
        if request is not None and request.method != "OPTIONS":  # which matches again, to list the allowed methods
            values = tuple(map(request.environ.get, _ROUTING_KEYS))
            is_cacheable = None not in values and "HTTP_UPGRADE" not in request.environ
            if is_cacheable and len(request.path) + len(request.environ["HTTP_HOST"]) <= _MAX_CACHED_URL_LENGTH:
                try:
                    return self._match_route(values)
                except HTTPException:
                    pass
        return super().create_url_adapter(request)

    def _build_matched_adapter(self, values: tuple[str, ...]) -> MapAdapter:
        adapter: Any = super().create_url_adapter(Request(dict(zip(_ROUTING_KEYS, values, strict=True))))
        rule, arguments = adapter.match(return_rule=True)
        adapter.match = lambda return_rule: (rule, arguments.copy())
        matched_adapter: MapAdapter = adapter
        return matched_adapter

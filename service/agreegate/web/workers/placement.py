"""Classifies requests. The front process keeps the short ones, so that no computation delays a webhook."""

from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qs
from wsgiref.types import WSGIEnvironment

from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map

from agreegate.core import limits

_MAX_FRONT_BODY_BYTES = limits.MIB // 4  # about 3,000 labels
_MAX_CACHED_PATH_LENGTH = 256


class RequestKind(Enum):
    FRONT = auto()
    LABEL_WRITE = auto()  # FRONT if its body is small, otherwise JOB
    INCREMENTAL_READ = auto()  # a READ of running counts, which the front process answers if it has them
    READ = auto()  # needs exclusive use of a cached projection
    JOB = auto()  # a write, or a read of an earlier position; neither makes a reader wait for long


_KINDS_BY_ENDPOINT = {
    "check_health": RequestKind.FRONT,
    "serve_metrics": RequestKind.FRONT,
    "web.static": RequestKind.FRONT,
    "web.get_position": RequestKind.FRONT,
    "api.create_project": RequestKind.FRONT,  # so that it follows an import, and is loaded before the first webhook
    "api.send_labels": RequestKind.LABEL_WRITE,
    "api.set_gold": RequestKind.LABEL_WRITE,
    "api.get_agreement": RequestKind.INCREMENTAL_READ,
    "api.ask_gate": RequestKind.INCREMENTAL_READ,
}


class Placement(NamedTuple):
    kind: RequestKind
    route: str = ""
    slug: str | None = None
    query: str = ""


class RequestClassifier:
    def __init__(self, url_map: Map) -> None:
        self._adapter = url_map.bind("")
        self._match_cached = lru_cache(1024)(self._match_route)

    def classify_request(self, environ: WSGIEnvironment) -> Placement:
        """The result's kind is never LABEL_WRITE."""
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        placement = (self._match_cached if len(path) <= _MAX_CACHED_PATH_LENGTH else self._match_route)(method, path)
        if placement.kind is RequestKind.LABEL_WRITE:
            length = environ.get("CONTENT_LENGTH") or ""
            is_small = length.isdecimal() and len(length) < 10 and int(length) <= _MAX_FRONT_BODY_BYTES
            return Placement(RequestKind.FRONT if is_small else RequestKind.JOB, *placement[1:])
        query = environ.get("QUERY_STRING", "")
        if placement.kind is not RequestKind.FRONT and "as_of" in query and "as_of" in parse_qs(query):
            return Placement(RequestKind.JOB, *placement[1:])
        return placement._replace(query=query) if query else placement

    def _match_route(self, method: str, path: str) -> Placement:
        try:
            rule, arguments = self._adapter.match(path, method, return_rule=True)
        except HTTPException:  # an error or a redirect
            return Placement(RequestKind.FRONT)
        if "/webhooks/" in rule.rule:
            return Placement(RequestKind.FRONT)
        default = RequestKind.READ if method in ("GET", "HEAD") else RequestKind.JOB
        return Placement(_KINDS_BY_ENDPOINT.get(rule.endpoint, default), rule.rule, arguments.get("slug"))

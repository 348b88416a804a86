"""Declares each endpoint's permission, validation and documentation in one place."""

from annotationlib import get_annotations
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from wsgiref.types import WSGIEnvironment

from flask import Flask, Response, g
from marshmallow import Schema
from werkzeug.datastructures import MultiDict
from werkzeug.routing import IntegerConverter

from agreegate.core import limits
from agreegate.core.errors import NotFoundError, UnauthorizedError
from agreegate.core.json_values import dump_json
from agreegate.services.accounts.sessions import get_bearer_principal
from agreegate.services.accounts.tokens import Permission, Principal
from agreegate.web.api.context import get_service, guard_writes
from agreegate.web.api.parsing import load_body, load_query
from agreegate.web.flask_app import get_request

PREFIX = "/api/v1"
PROJECT = "/projects/<slug>"


class RowId(IntegerConverter):
    """A path's ``<int:…>``. A longer number identifies no row, and would overflow the database's integers."""

    regex = "[0-9]{1,9}"


@dataclass(frozen=True)
class Operation:
    """The view gets the path's parts, and ``query`` and ``body`` where it declares their schemas.

    The view's return annotation documents the response. A view that builds the Response itself gives its result type
    or its media types as ``response``. Media types as ``body`` mean that the view reads the body itself.
    A view whose ``right`` is None checks its caller itself; if ``is_anonymous``, by credentials in a small body.
    """

    method: str
    path: str
    view: Callable[..., Any]
    right: Permission | None
    query: type[Schema] | None = None
    body: type[Schema] | tuple[str, ...] | None = None
    response: Any = None
    status: int = 200
    other_status: int | None = None  # of another success with the same response type
    is_anonymous: bool = False

    @property
    def response_type(self) -> Any:
        """A result type, a tuple of media types, or None for an empty response."""
        return self.response or get_annotations(self.view)["return"]

    def build_handler(self) -> Callable[..., Response]:
        query = (self.query or Schema)()
        body = self.body() if isinstance(self.body, type) else None

        load_defaults = cache(partial(load_query, query, MultiDict()))

        def handle_request(**arguments: Any) -> Response:
            request, slug = get_request(), arguments.get("slug")
            principal = None if self.right is None else authorize_request(self.right, slug)
            if "\0" in request.path:
                raise NotFoundError("No name contains a NUL character.")
            if self.query:
                arguments["query"] = load_query(query, request.args) if request.query_string else load_defaults().copy()
            elif request.query_string:
                load_query(query, request.args)
            with guard_writes(principal, slug, "api"):
                if body is not None:
                    arguments["body"] = load_body(body, limits.MIB if self.is_anonymous else limits.JSON_BYTES)
                result = self.view(**arguments)
            if result is None:
                return Response(status=204)
            return result if isinstance(result, Response) else build_json_response(result, self.status)

        return handle_request


class Router:
    """The operations of one feature."""

    def __init__(self, tag: str, prefix: str = "") -> None:
        self.tag, self._prefix = tag, prefix
        self.operations: list[Operation] = []
        self.get, self.post, self.put, self.patch, self.delete = (
            partial(self._declare_operation, method) for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        )

    def register_routes(self, app: Flask) -> None:
        for operation in self.operations:
            endpoint = f"api.{operation.view.__name__}"
            app.add_url_rule(operation.path, endpoint, operation.build_handler(), methods=[operation.method])

    def _declare_operation[View: Callable[..., Any]](
        self, method: str, path: str, right: Permission | None, **details: Any
    ) -> Callable[[View], View]:
        def register_view(view: View) -> View:
            self.operations.append(Operation(method, PREFIX + self._prefix + path, view, right, **details))
            return view

        return register_view


def authorize_request(right: Permission, slug: str | None) -> Principal:
    scheme, _, token = get_request().environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise UnauthorizedError("Send a token in the header 'Authorization: Bearer TOKEN'.")
    g.principal = principal = get_bearer_principal(get_service(), token.strip())
    principal.require_permission(right, slug)
    return principal


def build_format_pattern(formats: Iterable[str]) -> str:
    """Return the part of a path that names a file's format."""
    return f"<any({', '.join(formats)}):format>"


def build_json_response(document: Any, status: int = 200, content_type: str = "application/json") -> Response:
    return _BufferedResponse(dump_json(document), status, content_type=content_type)


class _BufferedResponse(Response):
    """Granian sends a list in one write with the headers, but streams any other iterable through a channel."""

    def get_wsgi_response(self, environ: WSGIEnvironment) -> tuple[Iterable[bytes], str, list[tuple[str, str]]]:
        if environ["REQUEST_METHOD"] == "HEAD" or self._on_close:
            return super().get_wsgi_response(environ)
        return [self.get_data()], self.status, self.headers.to_wsgi_list()

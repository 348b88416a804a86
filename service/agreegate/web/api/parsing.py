"""Parses and validates request bodies and query strings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import orjson
from flask import Response, request
from marshmallow import Schema, ValidationError, fields
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import LengthRequired
from werkzeug.wsgi import get_content_length

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, Problem, TooLargeError
from agreegate.core.json_input import check_container_counts
from agreegate.core.messages import Message
from agreegate.core.pagination import Json
from agreegate.core.spool_files import SpoolFile
from agreegate.core.validation import flatten_errors, load_document, locate_non_finite_number
from agreegate.web.flask_app import get_request


class TruncatedBodyError(Problem):
    def __init__(self) -> None:
        super().__init__(Message("The connection closed before the whole body arrived, so nothing was stored."))


class BodyTimeoutError(Problem):
    status = 408

    def __init__(self) -> None:
        super().__init__(Message("The request body timed out, so nothing was stored. Send the request again."))


def read_body(limit: int = limits.JSON_BYTES) -> bytes:
    """Return the body. Truncated JSON fails to parse; for any other format use ``spool_upload``."""
    content_length = get_content_length(environ := get_request().environ)
    if content_length is None or content_length <= limit:
        content: bytes = environ["wsgi.input"].read(limit + 1 if content_length is None else content_length)
        if content_length is not None and len(content) < content_length:
            raise TruncatedBodyError
        if len(content) <= limit:
            return content
    raise TooLargeError(t"The body can be at most {limit // limits.MIB} MiB.")


@contextmanager
def spool_upload(limit: int) -> Iterator[IO[bytes]]:
    """Yield an upload. The server cannot detect a truncated chunked body, so a Content-Length is required."""
    if request.content_length is None and request.input_stream.read(1):
        raise LengthRequired("Send a file with its Content-Length, so that one cut short can be told from a whole one.")
    with spool_body(limit) as body:
        yield body


@contextmanager
def spool_body(limit: int) -> Iterator[IO[bytes]]:
    """Yield the whole body, in a temporary file if it is large."""
    content_length = request.content_length
    with SpoolFile(limits.MIB) as body:
        expected_size = limit + 1 if content_length is None else content_length
        if (content_length or 0) <= limit:
            while (size := min(limits.MIB, expected_size - body.tell())) and (chunk := request.input_stream.read(size)):
                body.write(chunk)
        if (content_length or body.tell()) > limit:
            raise TooLargeError(t"The body can be at most {limit // limits.MIB} MiB.")
        if body.tell() < (content_length or 0):
            raise TruncatedBodyError
        body.seek(0)
        yield body


def drain_body(response: Response) -> Response:
    """Discard the unread part of a proxied request's body.

    Granian closes a connection with unread input. A proxy that is still sending would drop the response and mark the
    replica as failed. A direct client gets its response at once instead.
    """
    if "HTTP_X_FORWARDED_FOR" in get_request().environ:
        with suppress(BodyTimeoutError, TruncatedBodyError):
            for _ in range(limits.EXPORT_BYTES // limits.MIB + 1):
                if not request.input_stream.read(limits.MIB):
                    break
    return response


def load_body(schema: Schema, limit: int = limits.JSON_BYTES) -> Json:
    content = read_body(limit)
    check_container_counts(content)
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        pointer = locate_non_finite_number(content)
        raise InvalidInputError(t"The body is not valid JSON: {error}.", pointer=pointer) from None
    return load_document(schema, document)


def load_query(schema: Schema, arguments: MultiDict[str, str]) -> Json:
    """Validate a query string. Unknown and repeated parameters are rejected, so that a typo never widens a report."""
    parameters: Json = {}
    for name, values in arguments.lists():
        parameters[name] = values if isinstance(schema.fields.get(name), fields.List) else values[0]
        if len(values) > 1 and parameters[name] is not values:
            raise InvalidInputError(t"The parameter {name!r} can be given only once.", parameter=name)
    try:
        loaded: Json = schema.load(parameters)
    except ValidationError as error:
        errors = [
            {"detail": text, "parameter": pointer.split("/")[1]}
            for pointer, text in flatten_errors(error.messages, "", "/")
        ]
        raise InvalidInputError(t"Parameter {errors[0]['parameter']!r}: {errors[0]['detail']}", errors) from None
    return loaded


def select_options(query: Json, *names: str) -> Json:
    """Return those of ``names`` that are in ``query``, so that each default is defined only by the analysis."""
    return {name: query[name] for name in names if name in query}

"""Both ends of one WSGI request over a connection between two processes.

The front process sends the environ. The worker asks for the body as it reads it, so that nothing is buffered for an
unauthorized request, and then sends the response in chunks. Closing the connection stops a streamed response.
"""

import io
import sys
from collections.abc import Buffer, Callable, Iterator
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any, NamedTuple
from wsgiref.types import WSGIApplication, WSGIEnvironment

from agreegate.core.limits import MIB
from agreegate.web.api.parsing import BodyTimeoutError, TruncatedBodyError

_BODY_CHUNK_BYTES = MIB // 4  # the front process holds several copies of each chunk


class BodyRequest(NamedTuple):
    byte_count: int


class ResponseHead(NamedTuple):
    status: str
    headers: list[tuple[str, str]]
    body: bytes | None  # None if chunks follow, ending with None


def forward_request(
    connection: Connection, environ: WSGIEnvironment, read_body: Callable[[int], bytes]
) -> ResponseHead:
    """Raise EOFError or OSError if the worker has stopped."""
    connection.send({name: value for name, value in environ.items() if isinstance(value, str | int | tuple)})
    while isinstance(message := connection.recv(), BodyRequest):
        try:
            connection.send(read_body(message.byte_count))
        except (BodyTimeoutError, TruncatedBodyError) as error:
            connection.send(type(error))
    head: ResponseHead = message
    return head


def receive_chunks(connection: Connection) -> Iterator[bytes]:
    return iter(connection.recv, None)


def serve_request(app: WSGIApplication, connection: Connection, environ: WSGIEnvironment) -> None:
    """Raise EOFError or OSError if the front process has closed ``connection``."""
    environ |= {"wsgi.input": io.BufferedReader(_RemoteBody(connection)), "wsgi.errors": sys.stderr}
    heads: list[ResponseHead] = []

    def start_response(status: str, headers: list[tuple[str, str]], _: object = None) -> Any:
        heads.append(ResponseHead(status, headers, None))

    with ExitStack() as stack:
        chunks = app(environ, start_response)
        if close := getattr(chunks, "close", None):
            stack.callback(close)
        head = heads[-1]
        length = next((int(value) for name, value in head.headers if name.lower() == "content-length"), None)
        if length is not None and length <= MIB:
            connection.send(head._replace(body=b"".join(chunks)))
            return
        connection.send(head)
        for chunk in chunks:
            for offset in range(0, len(chunk) or 1, MIB):  # an empty chunk lets the server detect a disconnection
                connection.send(chunk[offset : offset + MIB])
    connection.send(None)


class _RemoteBody(io.RawIOBase):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        self._connection.send(BodyRequest(min(len(view), _BODY_CHUNK_BYTES)))
        content: bytes | type[Exception] = self._connection.recv()
        if not isinstance(content, bytes):
            raise content
        view[: len(content)] = content
        return len(content)

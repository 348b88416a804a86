"""The front process's WSGI application: it answers short requests itself, and forwards the others to a worker."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask

from agreegate.core.errors import UnavailableError
from agreegate.storage.database import OUTAGE_ERRORS
from agreegate.storage.project_store import ProjectStore
from agreegate.web.monitoring import observe_duration
from agreegate.web.workers.forwarding import ResponseHead, forward_request, receive_chunks
from agreegate.web.workers.placement import RequestClassifier, RequestKind
from agreegate.web.workers.pool import WorkerHandle
from agreegate.web.workers.scheduler import Assignment, Scheduler


class Dispatcher:
    def __init__(self, app: Flask, store: ProjectStore, scheduler: Scheduler) -> None:
        self._app, self._store, self._scheduler = app, store, scheduler
        self._classifier = RequestClassifier(app.url_map)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        placement = self._classifier.classify_request(environ)
        if placement.kind is RequestKind.FRONT:
            return self._app(environ, start_response)
        started_at, method = time.perf_counter(), environ["REQUEST_METHOD"]
        assignment = self._scheduler.assign_request(placement)
        try:
            if assignment.worker is None:
                assigned_at = time.perf_counter()
                response = self._app(environ, start_response)
                self._scheduler.record_front_read(placement, time.perf_counter() - assigned_at)
                return response
            head, body = _forward_to_worker(assignment.worker, assignment, environ)
        except EOFError, OSError:
            return self._report_stopped_worker(environ, start_response)
        finally:
            assignment.end_request()
        status = int(head.status[:3])
        if placement.slug and method not in ("GET", "HEAD") and status < 400:
            with suppress(*OUTAGE_ERRORS):
                self._store.follow_bulk_write(placement.slug)
        observe_duration(self._app, method, placement.route, status, time.perf_counter() - started_at)
        start_response(head.status, head.headers)
        return body

    def _report_stopped_worker(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        error = UnavailableError(
            "The process that handled this request stopped. Send the request again: repeating it is safe."
        )
        with self._app.request_context(environ):
            self._app.preprocess_request()
            response = self._app.finalize_request(self._app.handle_user_exception(error))
        return response(environ, start_response)


class _StreamedBody:
    """If the client disconnects, the server calls ``close``, which stops the worker at its next chunk."""

    def __init__(self, connection: Connection, release_connection: Callable[[Connection], None]) -> None:
        self._connection: Connection | None = connection
        self._release_connection = release_connection

    def __iter__(self) -> Iterator[bytes]:
        if connection := self._connection:
            yield from receive_chunks(connection)
            self._connection = None
            self._release_connection(connection)

    def close(self) -> None:
        if self._connection:
            self._connection.close()


def _forward_to_worker(
    worker: WorkerHandle, assignment: Assignment, environ: WSGIEnvironment
) -> tuple[ResponseHead, Iterable[bytes]]:
    def read_body(byte_count: int) -> bytes:
        with assignment.pause_request():
            content: bytes = environ["wsgi.input"].read(byte_count)
        return content

    connection = worker.acquire_connection()
    try:
        head = forward_request(connection, environ, read_body)
    except BaseException:
        connection.close()
        raise
    if head.body is None:
        return head, _StreamedBody(connection, worker.release_connection)
    worker.release_connection(connection)
    return head, [head.body]

"""Times out request bodies, so that stalled uploads cannot hold all of Granian's threads.

Granian has no such timeout, and its ``wsgi.input.read`` cannot be interrupted. ``_read_cb``, the read of its gevent
adapter, can. That read's callback waits in the same queue as new requests, for another of the same threads.
"""

import sys
import threading
from collections.abc import Iterable
from io import BytesIO
from queue import Empty, SimpleQueue
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wsgi import get_content_length

from agreegate.core import limits
from agreegate.web.api.parsing import BodyTimeoutError, TruncatedBodyError

_STALL_SECONDS = 0.25  # a read that has waited this long counts as stalled
_MIN_SWITCH_SECONDS = sys.getswitchinterval()
_MAX_WAKEUPS_PER_SECOND = 5_000

type _ResultQueue = SimpleQueue[bytes | None]  # None cancels the read


class BodyTimeoutMiddleware:
    """Wraps the application of a Granian worker with ``thread_count`` threads, a quarter of which stay available."""

    def __init__(self, app: WSGIApplication, thread_count: int) -> None:
        self._app, self._thread_count = app, thread_count
        self.active_requests: set[object] = set()
        self._timed_reads: set[_ResultQueue] = set()
        self._untimed_read_slots = threading.Semaphore(thread_count // 4)
        self._stalled_reads: dict[_ResultQueue, None] = {}  # oldest first
        self._stalled_reads_lock = threading.Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        stream = environ["wsgi.input"] = _TimedInput(self, environ)
        self.active_requests.add(stream)
        self._update_switch_interval()
        try:
            return self._app(environ, start_response)
        finally:
            self.active_requests.remove(stream)

    def _update_switch_interval(self) -> None:
        """Each thread that waits for the GIL wakes once per interval, and hundreds of them would starve its holder."""
        request_count = len(self.active_requests) - len(self._stalled_reads)
        sys.setswitchinterval(max(_MIN_SWITCH_SECONDS, request_count / _MAX_WAKEUPS_PER_SECOND))

    def read_chunk(self, stream: Any, size: int, is_whole_body: bool) -> bytes:
        """Return ``size`` bytes of ``stream``, or fewer at its end. Raise BodyTimeoutError if they arrive too late."""
        # In a burst of more requests than threads, no thread would be left for callbacks unless some reads needed none.
        is_burst = is_whole_body and len(self._timed_reads) >= self._thread_count // 4
        if is_burst and self._untimed_read_slots.acquire(blocking=False):
            try:
                return bytes(stream.read(size))
            finally:
                self._untimed_read_slots.release()
        results: _ResultQueue = SimpleQueue()
        self._timed_reads.add(results)
        try:
            cancel_read = stream._read_cb(size, results.put)
            chunk = results.get(timeout=_STALL_SECONDS)
        except Empty:
            chunk = self._wait_for_stalled_chunk(results)
        finally:
            self._timed_reads.remove(results)
        if chunk is None:
            cancel_read()
            raise BodyTimeoutError
        return chunk

    def _wait_for_stalled_chunk(self, results: _ResultQueue) -> bytes | None:
        """Return None after the timeout, or once half the threads hold reads that stalled later than this one."""
        with self._stalled_reads_lock:
            self._stalled_reads[results] = None
            if len(self._stalled_reads) > self._thread_count // 2:
                del self._stalled_reads[oldest := next(iter(self._stalled_reads))]
                oldest.put(None)
        try:
            return results.get(timeout=limits.BODY_CHUNK_SECONDS - _STALL_SECONDS)
        except Empty:
            return None
        finally:
            with self._stalled_reads_lock:
                self._stalled_reads.pop(results, None)


class _TimedInput:
    """Raises once if the body is late or shorter than its Content-Length, and is at its end from then on."""

    def __init__(self, middleware: BodyTimeoutMiddleware, environ: WSGIEnvironment) -> None:
        self._middleware, self._stream = middleware, environ["wsgi.input"]
        self._content_length = get_content_length(environ)
        is_chunked = "HTTP_TRANSFER_ENCODING" in environ
        self._remaining_bytes = self._content_length or (sys.maxsize if is_chunked else 0)

    def read(self, size: int | None = -1) -> bytes:
        size = self._remaining_bytes if size is None or size < 0 else min(size, self._remaining_bytes)
        if 0 < size <= limits.BODY_CHUNK_BYTES:
            return self._read_chunk(size)
        content = BytesIO()
        while self._remaining_bytes and (chunk_size := min(size - content.tell(), limits.BODY_CHUNK_BYTES)):
            content.write(self._read_chunk(chunk_size))
        return content.getvalue()

    def _read_chunk(self, size: int) -> bytes:
        remaining_bytes, self._remaining_bytes = self._remaining_bytes, 0
        chunk = self._middleware.read_chunk(self._stream, size, size == self._content_length)
        if len(chunk) == size:
            self._remaining_bytes = remaining_bytes - size
        elif self._content_length is not None:
            raise TruncatedBodyError
        return chunk

"""Starts the worker processes, and restarts one that dies."""

import logging
import multiprocessing
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import sendfds

from agreegate.core.settings import Settings
from agreegate.storage.cache_budget import CacheBudget
from agreegate.web.workers.control import (
    CachedSize,
    ControlChannel,
    EvictProject,
    GrantReservation,
    Ready,
    ReleaseReservation,
    RequestReservation,
    Stop,
)
from agreegate.web.workers.worker import run_worker

_MAX_IDLE_CONNECTIONS = 16  # per worker; each has a thread there
_MIN_RESTART_INTERVAL_SECONDS = 1
_START_TIMEOUT_SECONDS = 60

_log = logging.getLogger(__name__)


class WorkerHandle:
    """One worker process, as the front process uses it."""

    def __init__(self, settings: Settings, index: int) -> None:
        control, control_end = multiprocessing.Pipe()
        self._acceptor, acceptor_end = socket.socketpair()  # passes the descriptor of each new connection
        self.channel = ControlChannel(control)
        self.process = multiprocessing.get_context("forkserver").Process(
            target=run_worker, args=(settings, index, control_end, acceptor_end), name=f"agreegate-worker-{index}"
        )
        with control_end, acceptor_end:
            self.process.start()
        self._idle_connections: list[Connection] = []
        self._lock = threading.Lock()

    def evict_project(self, slug: str) -> None:
        self.channel.send_message(EvictProject(slug))

    def acquire_connection(self) -> Connection:
        """Raise OSError if the worker has stopped."""
        with suppress(IndexError):
            return self._idle_connections.pop()
        local_end, worker_end = socket.socketpair()
        with local_end, worker_end, self._lock:
            try:
                sendfds(self._acceptor, [worker_end.fileno()])
            except RuntimeError as error:  # no acknowledgement
                raise ConnectionError from error
            return Connection(local_end.detach())

    def release_connection(self, connection: Connection) -> None:
        """``connection`` must have no request in progress."""
        with self._lock:
            if self._acceptor.fileno() < 0 or len(self._idle_connections) >= _MAX_IDLE_CONNECTIONS:
                connection.close()
            else:
                self._idle_connections.append(connection)

    def stop_worker(self) -> None:
        self.channel.send_message(Stop())
        with self._lock, suppress(IndexError):
            self._acceptor.close()
            while True:
                self._idle_connections.pop().close()


class WorkerPool:
    def __init__(
        self, settings: Settings, budget: CacheBudget, on_change: Callable[[WorkerHandle, str | None], None]
    ) -> None:
        """``on_change`` receives a worker and the slug that it has used, or None if it has started or stopped."""
        self.workers: list[WorkerHandle] = []  # those that can take requests; replaced, never mutated
        self._settings, self._budget, self._on_change = settings, budget, on_change
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._started = threading.Semaphore(0)

    def start_workers(self) -> None:
        for index in range(self._settings.worker_count):
            threading.Thread(target=self._supervise_worker, args=(index,), name="supervisor", daemon=True).start()
        for _ in range(self._settings.worker_count):
            if not self._started.acquire(timeout=_START_TIMEOUT_SECONDS):
                self.stop_workers()
                raise TimeoutError(f"A worker did not start within {_START_TIMEOUT_SECONDS} seconds.")

    def stop_workers(self) -> None:
        with self._lock:
            self._stopping.set()
        for worker in self.workers:
            worker.stop_worker()

    def _supervise_worker(self, index: int) -> None:
        while not self._stopping.is_set():
            started_at = time.monotonic()
            try:
                exit_code = self._run_worker(WorkerHandle(self._settings, index))
            except EOFError, OSError:  # for example, no memory is left for a process
                _log.exception("Worker %d could not be started.", index)
            else:
                if not self._stopping.is_set():
                    _log.error("Worker %d exited with code %s, and is being restarted.", index, exit_code)
            self._stopping.wait(started_at + _MIN_RESTART_INTERVAL_SECONDS - time.monotonic())

    def _run_worker(self, worker: WorkerHandle) -> int | None:
        """Process the messages of ``worker`` until it exits, and return its exit code."""
        with suppress(EOFError, OSError):
            while True:
                match worker.channel.connection.recv():
                    case Ready():
                        self._add_worker(worker)
                        self._on_change(worker, None)
                    case CachedSize(slug, byte_count):
                        self._budget.record_size(worker, slug, byte_count)
                        self._on_change(worker, slug)
                    case RequestReservation(reservation):
                        on_grant = partial(worker.channel.send_message, GrantReservation(reservation.id))
                        self._budget.request_reservation(worker, reservation, on_grant)
                    case ReleaseReservation(reservation_id):
                        self._budget.release_reservation(worker, reservation_id)
        with self._lock:
            self.workers = [other for other in self.workers if other is not worker]
        self._budget.remove_cache(worker)
        self._on_change(worker, None)
        worker.stop_worker()
        worker.channel.close_connection()
        worker.process.join()
        return worker.process.exitcode

    def _add_worker(self, worker: WorkerHandle) -> None:
        with self._lock:
            self.workers = [*self.workers, worker]
            if self._stopping.is_set():
                worker.stop_worker()
        self._started.release()

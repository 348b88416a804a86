"""Timeouts that release the locks of a frozen replica's PostgreSQL transaction.

PostgreSQL cannot distinguish a frozen client from one that is computing, so open transactions send heartbeats.
Its idle timeout does not cover a client that freezes within a statement, such as COPY, so waiters terminate those.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.pq import ExecStatus, TransactionStatus
from sqlalchemy import Engine, exc, text

from agreegate.core.threads import start_thread

IDLE_TIMEOUT_SECONDS: float = 120
HEARTBEAT_SECONDS: float = 10
_APPLICATION_NAME = "agreegate write"
_STALLED_BACKENDS = (
    "FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user"
    f" AND application_name = '{_APPLICATION_NAME}' AND state = 'active' AND wait_event_type = 'Client'"
    " AND query_start < now() - make_interval(secs => :seconds)"
)
_SELECT_STALLED = text(f"SELECT pid {_STALLED_BACKENDS}")
_TERMINATE_STALLED = text(f"SELECT pg_terminate_backend(pid) {_STALLED_BACKENDS} AND pid = ANY(:pids)")
_log = logging.getLogger(__name__)


def build_timeout_settings(lock_timeout_seconds: float) -> str:
    """Return the statements to send with BEGIN. SET LOCAL does not leak to a pooler's other clients."""
    return (
        f"SET LOCAL lock_timeout = '{lock_timeout_seconds}s'; SET LOCAL application_name = '{_APPLICATION_NAME}';"
        f" SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TIMEOUT_SECONDS}s'"
    )


class _Transaction:
    def __init__(self, driver: Any) -> None:
        self.driver, self.started_at = driver, time.monotonic()
        self.is_open, self.has_failed = True, False
        self.heartbeat_lock = threading.Lock()

    def send_heartbeat(self) -> None:
        """Restart the idle timer with an empty query, unless a statement is in progress."""
        if not self.driver.lock.acquire(blocking=False):
            return
        try:
            with self.heartbeat_lock:
                if self.is_open and self.driver.pgconn.transaction_status == TransactionStatus.INTRANS:
                    self.has_failed = True
                    with suppress(psycopg.OperationalError):
                        self.has_failed = self.driver.pgconn.exec_(b"").status != ExecStatus.EMPTY_QUERY
        finally:
            self.driver.lock.release()


class TransactionMonitor:
    """Runs one thread while transactions are open. Those shorter than HEARTBEAT_SECONDS cause no extra query."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._transactions = set[_Transaction]()
        self._lock = threading.Lock()
        self._is_running = False
        self._termination_lock = threading.Lock()
        self._stalled_pids: list[int] = []

    @contextmanager
    def monitor_transaction(self, driver: Any) -> Iterator[None]:
        """Send heartbeats on the psycopg connection ``driver``. Exit this context before COMMIT."""
        transaction = _Transaction(driver)
        with self._lock:
            if not self._is_running:
                start_thread("transaction-monitor", self._poll_transactions)
                self._is_running = True
            self._transactions.add(transaction)
        try:
            yield
        finally:
            with self._lock:
                self._transactions.remove(transaction)
            with transaction.heartbeat_lock:
                transaction.is_open = False
        if transaction.has_failed:  # COMMIT on an aborted transaction would roll back without an error
            raise psycopg.OperationalError("A heartbeat failed, which aborted the transaction.")

    def _poll_transactions(self) -> None:
        while True:
            threshold = time.monotonic()
            time.sleep(HEARTBEAT_SECONDS)
            with self._lock:
                if not self._transactions:
                    self._is_running = False
                    return
                long_running = [entry for entry in self._transactions if entry.started_at <= threshold]
            # Each query has its own thread, so that one blocked connection delays no other heartbeat.
            for transaction in long_running:
                start_thread("heartbeat", transaction.send_heartbeat)
            if long_running and not self._termination_lock.locked():
                start_thread("backend-terminator", self._terminate_stalled_backends)

    def _terminate_stalled_backends(self) -> None:
        """Terminate write transactions whose statement is past the timeout and blocked on its client in two samples."""
        with self._termination_lock, suppress(exc.SQLAlchemyError), self._engine.connect() as db:
            parameters = {"seconds": IDLE_TIMEOUT_SECONDS, "pids": self._stalled_pids}
            if self._stalled_pids and any(db.scalars(_TERMINATE_STALLED, parameters).all()):
                _log.warning("Terminated a transaction whose client stalled for %s seconds.", IDLE_TIMEOUT_SECONDS)
            self._stalled_pids = list(db.scalars(_SELECT_STALLED, parameters))

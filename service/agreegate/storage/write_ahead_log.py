"""Keeps fsync and checkpoints out of a series of short SQLite transactions. Raw SQL, because Core has no PRAGMA."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection

_CHECKPOINT_INTERVAL_SECONDS = 0.25
_RETRY_SECONDS = 0.1
_TRUNCATION_WAIT_MILLISECONDS = 50
_MAX_LOG_PAGES = 32_768  # 128 MiB


@contextmanager
def defer_durability(db: Connection) -> Iterator[None]:
    """Commit without fsync or checkpoints. A power failure can lose these commits until any later one calls fsync."""
    (page_count,) = _execute_pragma(db, "wal_autocheckpoint")
    _execute_pragma(db, "wal_autocheckpoint=0")
    _execute_pragma(db, "synchronous=NORMAL")
    try:
        yield
    finally:
        _execute_pragma(db, "synchronous=FULL")
        _execute_pragma(db, f"wal_autocheckpoint={page_count}")


class Checkpointer:
    """Copies the log of ``db`` into the database file on another thread, which holds no lock that writers need."""

    def __init__(self, db: Connection) -> None:
        self._db, self._executor = db, ThreadPoolExecutor(1, "checkpoint")
        self._log_page_count: Future[int] | None = None
        self._due_at = time.monotonic() + _CHECKPOINT_INTERVAL_SECONDS

    def run_if_due(self) -> None:
        """Call it between transactions. It waits for the previous checkpoint, so that writes cannot outrun the disk."""
        if time.monotonic() < self._due_at:
            return
        if self._log_page_count and self._log_page_count.result() > _MAX_LOG_PAGES:
            self._log_page_count = None
            _run_checkpoint(self._db)  # the log restarts only after a checkpoint that no write has overlapped
        else:
            self._log_page_count = self._executor.submit(self._run_on_other_connection)
        self._due_at = time.monotonic() + _CHECKPOINT_INTERVAL_SECONDS

    def run_in_background(self) -> None:
        """Call it before a pause in the writes. Otherwise another writer's commit would sync and copy their pages.

        It does nothing if a checkpoint is queued, or in a write so short that none has been due.
        """
        if (latest := self._log_page_count) and (latest.running() or latest.done()):
            self._log_page_count = self._executor.submit(self._run_on_other_connection)

    def close(self) -> None:
        self._executor.shutdown()

    def _run_on_other_connection(self) -> int:
        with self._db.engine.connect() as db:
            return _run_checkpoint(db)


def truncate_log(db: Connection) -> None:
    """Empty the log, retrying for the busy timeout of ``db`` while readers or another checkpoint prevent that.

    A truncating checkpoint blocks writers while it copies pages and waits, so each follows a passive one and is brief.
    """
    (timeout_milliseconds,) = _execute_pragma(db, "busy_timeout")
    deadline = time.monotonic() + timeout_milliseconds / 1000
    _execute_pragma(db, f"busy_timeout={_TRUNCATION_WAIT_MILLISECONDS}")
    try:
        _run_checkpoint(db)
        while _execute_pragma(db, "wal_checkpoint(TRUNCATE)")[0] and time.monotonic() < deadline:
            time.sleep(_RETRY_SECONDS)
            _run_checkpoint(db)
    finally:
        _execute_pragma(db, f"busy_timeout={timeout_milliseconds}")


def _run_checkpoint(db: Connection) -> int:
    """Return the number of pages in the log, or -1 if another checkpoint is running."""
    return int(_execute_pragma(db, "wal_checkpoint(PASSIVE)")[1])


def _execute_pragma(db: Connection, pragma: str) -> Any:
    driver: Any = db.connection.driver_connection
    return driver.execute(f"PRAGMA {pragma}").fetchone()

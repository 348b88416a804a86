"""Locks between the threads and processes that write to one SQLite file.

SQLite's own busy handler polls, and can starve a writer. ``flock`` blocks in the kernel, which releases it when its
holder dies. Each acquisition opens its own descriptor, so it also excludes other threads, and none stays open.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import OperationalError

from agreegate.core.errors import LockTimeoutError, UnavailableError
from agreegate.core.threads import start_thread


class FileLocks:
    """Acquire them in this order: project, restore, database. A wait past its timeout raises LockTimeoutError."""

    def __init__(self, database_path: str, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._directory = f"{Path(database_path).resolve()}-locks"

    def lock_project(self, slug: str, timeout_seconds: float | None = None) -> int:
        """Return the descriptor that holds the lock until it is closed."""
        name = _get_project_file_name(slug)
        while not os.fstat(descriptor := self._lock_file(name, timeout_seconds=timeout_seconds)).st_nlink:
            os.close(descriptor)  # its previous holder deleted the file
        return descriptor

    def delete_project_file(self, slug: str) -> None:
        """Delete the file of a lock that the caller holds. Close its descriptor next, because it excludes nobody."""
        with suppress(FileNotFoundError):
            Path(self._directory, _get_project_file_name(slug)).unlink()

    @contextmanager
    def mark_long_write(self, slug: str) -> Iterator[None]:
        """Make ``has_long_write`` true during the block, or until this process dies. The caller locks the project."""
        descriptor = self._lock_file(name := _get_marker_file_name(slug))
        try:
            yield
        finally:
            Path(self._directory, name).unlink(missing_ok=True)
            os.close(descriptor)

    def has_long_write(self, slug: str) -> bool:
        with suppress(FileNotFoundError), Path(self._directory, _get_marker_file_name(slug)).open("rb") as marker:
            try:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def lock_database(self) -> int:
        """Return the descriptor that holds the lock until it is closed."""
        turnstile = self._lock_file("turnstile")  # prevents the holder from reacquiring the lock ahead of a waiter
        try:
            return self._lock_file("database")
        finally:
            os.close(turnstile)

    @contextmanager
    def hold_restore_lock(self, *, is_exclusive: bool) -> Iterator[None]:
        """A restore holds it exclusively, so that it cannot run between the transactions of a staged write."""
        descriptor = self._lock_file("restore", fcntl.LOCK_EX if is_exclusive else fcntl.LOCK_SH)
        try:
            yield
        finally:
            os.close(descriptor)

    def _lock_file(self, name: str, operation: int = fcntl.LOCK_EX, timeout_seconds: float | None = None) -> int:
        try:
            descriptor = self._open_file(name)
            try:
                _acquire_lock(descriptor, operation, timeout_seconds or self._timeout_seconds)
            except BaseException:
                os.close(descriptor)
                raise
        except OSError as error:
            raise OperationalError(None, None, error) from None
        return descriptor

    def _open_file(self, name: str) -> int:
        arguments = f"{self._directory}/{name}", os.O_RDONLY | os.O_CREAT, 0o666
        try:
            return os.open(*arguments)
        except FileNotFoundError:
            Path(self._directory).mkdir(exist_ok=True)
            return os.open(*arguments)


def _acquire_lock(descriptor: int, operation: int, timeout_seconds: float) -> None:
    """``flock`` has no timeout, so another thread blocks in it, on a duplicate descriptor that shares the lock."""
    try:
        fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        duplicate = os.dup(descriptor)
        try:
            start_thread("lock-waiter", _lock_and_close, duplicate, operation).join(timeout_seconds)
        except UnavailableError:
            os.close(duplicate)
            raise
        try:
            fcntl.flock(descriptor, operation | fcntl.LOCK_NB)  # succeeds if that thread has acquired the lock
        except BlockingIOError:
            raise LockTimeoutError from None


def _lock_and_close(descriptor: int, operation: int) -> None:
    try:
        fcntl.flock(descriptor, operation)
    finally:
        os.close(descriptor)


def _get_marker_file_name(slug: str) -> str:
    return f"{_get_project_file_name(slug)}-long-write"


def _get_project_file_name(slug: str) -> str:
    return hashlib.sha256(slug.encode(errors="surrogatepass")).hexdigest()  # ``slug`` can be any text from a URL

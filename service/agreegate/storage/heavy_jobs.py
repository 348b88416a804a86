"""Admission of jobs that hold a project's or a file's worth of temporary memory."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agreegate.core import limits
from agreegate.core.errors import UnavailableError
from agreegate.storage.allocator import trim_heap
from agreegate.storage.cache_budget import Budget, Evictable, Reservation

_MAX_LIGHT_JOB_BYTES = 320 * 1024  # the estimate for 64 KiB of text


class HeavyJobQueue:
    """Runs one job at a time in this process, and rejects a job when ``limits.QUEUED_JOBS`` others are waiting.

    Enter its blocks before any snapshot or write: a running job may need the locks that those hold.
    """

    def __init__(self, budget: Budget, cache: Evictable) -> None:
        self._budget, self._cache = budget, cache
        self._run_lock = threading.Lock()
        self._capacity = threading.Semaphore(limits.QUEUED_JOBS + 1)
        self._owner_id: int | None = None
        self._reservation_ids = itertools.count()

    @contextmanager
    def admit_job(self, byte_count: int, slug: str | None = None) -> Iterator[None]:
        """Unless ``byte_count`` is small, wait for the earlier jobs and then for ``reserve_memory``. Reentrant."""
        if byte_count <= _MAX_LIGHT_JOB_BYTES or self._owner_id == threading.get_ident():
            yield
            return
        if not self._capacity.acquire(blocking=False):
            raise UnavailableError("Too many large jobs are waiting, so this one was not started. Send it again later.")
        try:
            with self._run_lock, self.reserve_memory(byte_count, slug):
                self._owner_id = threading.get_ident()
                try:
                    yield
                finally:
                    self._owner_id = None
        finally:
            self._capacity.release()

    @contextmanager
    def reserve_memory(
        self, byte_count: int, slug: str | None = None, *, is_background: bool = False
    ) -> Iterator[None]:
        """Wait until the budget has ``byte_count`` bytes for the block. That evicts no copy of the project ``slug``."""
        if byte_count <= _MAX_LIGHT_JOB_BYTES:
            yield
            return
        reservation = Reservation(next(self._reservation_ids), byte_count, slug, is_background)
        granted = threading.Event()
        self._budget.request_reservation(self._cache, reservation, granted.set)
        try:
            granted.wait()
            yield
        finally:
            trim_heap()
            self._budget.release_reservation(self._cache, reservation.id)

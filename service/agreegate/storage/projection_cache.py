"""The projections that one process holds, and which of them a reader or a writer gets."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agreegate.core.errors import LockTimeoutError
from agreegate.storage.allocator import trim_heap
from agreegate.storage.cache_budget import Budget
from agreegate.storage.cached_projection import CachedProjection

# A writer waits for a reader only as long as copying the projection would take.
_COPY_BYTES_PER_SECOND = 2e9
_MIN_WAIT_SECONDS = 0.005
# Measuring takes as long as a small write, and a use this short allocates little. A series of them is sampled.
_MIN_MEASURED_SECONDS = 0.003
_MAX_UNMEASURED_SECONDS = 0.05
_MIN_TRIMMED_BYTES = 4_000_000


class CacheEntry:
    """Readers take turns on ``primary``. A writer that meets one continues on ``standby``, a copy without counts."""

    def __init__(self) -> None:
        self.primary = CachedProjection()
        self.standby: CachedProjection | None = None
        self.write_lock = threading.Lock()  # queues this process's writers before they take a connection
        self.user_count = self.byte_count = self._measured_copy_count = 0
        self._measured_at = 0.0

    @contextmanager
    def lock_for_reading(self) -> Iterator[CachedProjection]:
        while True:
            with (cached := self.primary).use_lock:
                if cached is self.primary:  # a bulk write may have replaced it meanwhile
                    try:
                        yield cached
                    finally:
                        self.standby = None
                    return

    @contextmanager
    def hold_write_lock(self, timeout_seconds: float | None) -> Iterator[None]:
        if not self.write_lock.acquire(timeout=timeout_seconds or -1):
            raise LockTimeoutError
        try:
            yield
        finally:
            self.write_lock.release()

    def try_lock_primary(self) -> CachedProjection | None:
        """Return ``primary`` with its ``use_lock`` held, unless a reader keeps it."""
        cached = self.primary
        timeout = 0 if self.standby else max(_MIN_WAIT_SECONDS, self.byte_count / _COPY_BYTES_PER_SECOND)
        return cached if cached.use_lock.acquire(timeout=timeout) else None

    def lock_for_writing(self) -> CachedProjection:
        """Return a projection with its ``use_lock`` held. The caller holds ``write_lock``."""
        if cached := self.try_lock_primary():
            self.standby = None
        else:
            cached = self.standby = self.standby or self.primary.copy_state()
            cached.use_lock.acquire()
        return cached

    def replace_primary(self, cached: CachedProjection) -> None:
        previous, self.primary, self.standby = self.primary, cached, None
        if previous.use_lock.acquire(blocking=False):
            previous.discard_projection()
            previous.use_lock.release()

    def measure_size(self, used_since: float) -> int:
        """Return the bytes held after a use that began at ``used_since``, a value of ``time.thread_time``."""
        now = time.monotonic()
        copies = [cached for cached in (self.primary, self.standby) if cached and cached.nonce is not None]
        is_short = time.thread_time() - used_since < _MIN_MEASURED_SECONDS
        is_recent = now - self._measured_at < _MAX_UNMEASURED_SECONDS
        if not (is_short and is_recent) or len(copies) != self._measured_copy_count:
            self.byte_count = sum(cached.projection.nbytes + 1 for cached in copies)
            self._measured_at, self._measured_copy_count = now, len(copies)
        return self.byte_count


class ProjectionCache:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._entries: dict[str, CacheEntry] = {}
        self._lock = threading.Lock()

    def get_entry(self, slug: str) -> CacheEntry | None:
        return self._entries.get(slug)

    @contextmanager
    def use_entry(self, slug: str) -> Iterator[CacheEntry]:
        """Protect the entry from eviction during the block, and record its size afterwards."""
        with self._lock:
            entry = self._entries.get(slug) or self._entries.setdefault(slug, CacheEntry())
            entry.user_count += 1
        used_since = time.thread_time()
        try:
            yield entry
        finally:
            with self._lock:
                entry.user_count -= 1
            byte_count = entry.measure_size(used_since)
            self.budget.record_size(self, slug, byte_count)
            if not byte_count:
                self.evict_project(slug)

    def evict_project(self, slug: str) -> None:
        with self._lock:
            entry = self._entries.get(slug)
            if entry is None or entry.user_count:
                return
            del self._entries[slug]
        entry.primary.projection.clear_counts()
        if entry.byte_count > _MIN_TRIMMED_BYTES:  # another process may be about to use its share of the budget
            del entry
            trim_heap()

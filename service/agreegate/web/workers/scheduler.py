"""Chooses the process that handles a request."""

import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from agreegate.core.settings import Settings
from agreegate.storage.cache_budget import CacheBudget
from agreegate.storage.project_store import ProjectStore
from agreegate.web.workers.control import LoadProject
from agreegate.web.workers.placement import Placement, RequestKind
from agreegate.web.workers.pool import WorkerHandle, WorkerPool

_SPREAD_DELAY_SECONDS = 0.05  # a read that has waited this long has one more worker load its project
_MAX_WAIT_SECONDS = 1  # after that it queues inside the least busy process
_RESTART_TIMEOUT_SECONDS = 10
# A read that is slow in the front process this often in a row goes to a worker. The first may only build the counts.
_MAX_SLOW_READS, _SLOW_READ_SECONDS = 2, 0.2
_MAX_SLOW_READ_ENTRIES = 256


class Assignment:
    """A request in progress in one process. ``worker`` is None for the front process."""

    def __init__(self, scheduler: Scheduler, worker: WorkerHandle | None, placement: Placement) -> None:
        self._scheduler, self.worker, self._placement = scheduler, worker, placement

    def end_request(self) -> None:
        self._scheduler.count_request(self.worker, self._placement, -1)

    @contextmanager
    def pause_request(self) -> Iterator[None]:
        """While a request waits for its client, it does not count as load."""
        self.end_request()
        try:
            yield
        finally:
            self._scheduler.count_request(self.worker, self._placement, 1)


class Scheduler:
    """Sends a request to a process that has its project cached, and spreads a project whose reads queue."""

    def __init__(self, settings: Settings, store: ProjectStore, budget: CacheBudget) -> None:
        self.pool = WorkerPool(settings, budget, self._notify_waiters)
        self._store, self._budget = store, budget
        self._condition = threading.Condition()
        self._request_counts = Counter[WorkerHandle | None]()
        self._project_request_counts = Counter[tuple[WorkerHandle | None, str | None]]()
        self._read_counts = Counter[tuple[WorkerHandle | None, str | None]]()
        self._slow_read_counts = Counter[Placement]()
        self._pending_loads: dict[str, WorkerHandle] = {}

    def assign_request(self, placement: Placement) -> Assignment:
        started_at = time.monotonic()
        with self._condition:
            self._condition.wait_for(lambda: self.pool.workers, _RESTART_TIMEOUT_SECONDS)
            while True:
                candidates = self._list_candidates(placement)
                worker = min(candidates, key=lambda worker: self._rank_process(worker, placement))
                waited_seconds = time.monotonic() - started_at
                is_busy = _is_exclusive(placement) and self._read_counts[worker, placement.slug]
                if not is_busy or (waited_seconds > _MAX_WAIT_SECONDS and placement.slug not in self._pending_loads):
                    self.count_request(worker, placement, 1)
                    return Assignment(self, worker, placement)
                if placement.slug and waited_seconds >= _SPREAD_DELAY_SECONDS:
                    self._spread_project(placement.slug)
                self._condition.wait(_SPREAD_DELAY_SECONDS)

    def count_request(self, worker: WorkerHandle | None, placement: Placement, increment: int) -> None:
        with self._condition:
            _add_count(self._request_counts, worker, increment)
            _add_count(self._project_request_counts, (worker, placement.slug), increment)
            if _is_exclusive(placement):
                _add_count(self._read_counts, (worker, placement.slug), increment)
                self._condition.notify_all()

    def record_front_read(self, placement: Placement, seconds: float) -> None:
        with self._condition:
            slow_count = self._slow_read_counts.pop(placement, 0)
            if seconds > _SLOW_READ_SECONDS:
                self._slow_read_counts[placement] = slow_count + 1
                if len(self._slow_read_counts) > _MAX_SLOW_READ_ENTRIES:
                    del self._slow_read_counts[next(iter(self._slow_read_counts))]

    def is_cached_in_worker(self, slug: str) -> bool:
        return any(self._budget.is_cached(worker, slug) for worker in self.pool.workers)

    def _list_candidates(self, placement: Placement) -> list[WorkerHandle | None]:
        workers, slug = self.pool.workers, placement.slug
        if slug is None or not workers:
            return [*workers] or [None]
        candidates: list[WorkerHandle | None] = [worker for worker in workers if self._has_project(worker, slug)]
        if self._store.is_cached(slug):
            is_fast = self._slow_read_counts[placement] < _MAX_SLOW_READS
            if placement.kind is RequestKind.INCREMENTAL_READ and is_fast and not self._store.is_loading(slug):
                return [None, *candidates]
            if not candidates and not self._budget.can_add_copy(workers[0], slug):
                return [None]
        # Equally busy workers are tried in an order that the slug fixes, so that consecutive requests agree.
        first_index = zlib.crc32(slug.encode()) % len(workers)
        return candidates or [*workers[first_index:], *workers[:first_index]]

    def _has_project(self, worker: WorkerHandle, slug: str) -> bool:
        return self._budget.is_cached(worker, slug) or (worker, slug) in self._project_request_counts

    def _rank_process(self, worker: WorkerHandle | None, placement: Placement) -> tuple[int, int]:
        return self._read_counts[worker, placement.slug], 0 if worker is None else self._request_counts[worker]

    def _spread_project(self, slug: str) -> None:
        workers = [worker for worker in self.pool.workers if not self._has_project(worker, slug)]
        if workers and slug not in self._pending_loads and self._budget.has_space_for_copy(workers[0], slug):
            worker = self._pending_loads[slug] = min(workers, key=self._request_counts.__getitem__)
            worker.channel.send_message(LoadProject(slug))

    def _notify_waiters(self, worker: WorkerHandle, used_slug: str | None) -> None:
        with self._condition:
            for slug, loading_worker in list(self._pending_loads.items()):
                if loading_worker is worker and used_slug in (slug, None):
                    del self._pending_loads[slug]
            self._condition.notify_all()


def _is_exclusive(placement: Placement) -> bool:
    return placement.slug is not None and placement.kind is not RequestKind.JOB


def _add_count[Key](counts: Counter[Key], key: Key, increment: int) -> None:
    """Keep no zero, because slugs come from unauthenticated requests."""
    counts[key] += increment
    if not counts[key]:
        del counts[key]

"""One memory budget for the projections and the heavy jobs of every process of a service."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, Protocol

# Reservations leave the remainder to the cache, so that small projects stay loaded during a job of any size.
_MAX_RESERVED_FRACTION = 7 / 8
# A job's client usually reads its project next. If a background job evicted it, both would load at the same time.
_PROTECTION_SECONDS = 2.0
_MAX_DEFERRAL_SECONDS = 20.0  # of a background job, because each of consecutive jobs renews the protection


class Evictable(Protocol):
    def evict_project(self, slug: str) -> None:
        """Drop the projection of ``slug``. If it is in use, keep it, and record its size again afterwards."""


class Reservation(NamedTuple):
    """The estimated temporary memory of a job."""

    id: int  # unique in its process
    byte_count: int
    slug: str | None  # the project that the job needs cached
    is_background: bool = False  # whether no request waits for the job


class Budget(Protocol):
    """What a cache needs of its CacheBudget, which can be in another process."""

    used_bytes: int

    def record_size(self, cache: Evictable, slug: str, byte_count: int) -> None: ...

    def can_add_copy(self, cache: Evictable, slug: str) -> bool: ...

    def request_reservation(self, cache: Evictable, reservation: Reservation, on_grant: Callable[[], None]) -> None: ...

    def release_reservation(self, cache: Evictable, reservation_id: int) -> None: ...


class _Request(NamedTuple):
    reservation: Reservation
    on_grant: Callable[[], None]
    requested_at: float  # by ``time.monotonic``


type _SizeKey = tuple[Evictable, str]
type _ReservationKey = tuple[Evictable, int]


class CacheBudget:
    """Evicts the least recently used projections as soon as they and the reservations exceed ``max_bytes``."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.used_bytes, self.reserved_bytes = max_bytes, 0, 0
        self._sizes: OrderedDict[_SizeKey, int] = OrderedDict()
        self._caches: set[Evictable] = set()
        self._granted: dict[_ReservationKey, Reservation] = {}
        self._waiting: dict[_ReservationKey, _Request] = {}  # oldest first
        self._protected_key: _SizeKey | None = None  # the projection of the last job that was not a background job
        self._protected_until = 0.0
        self._is_retry_scheduled = False
        self._lock = threading.Lock()

    def record_size(self, cache: Evictable, slug: str, byte_count: int) -> None:
        """Record a use, or with a ``byte_count`` of 0 a removal. This does not evict the most recently used."""
        with self._lock:
            self.used_bytes += byte_count - self._sizes.pop((cache, slug), 0)
            if byte_count:
                self._sizes[cache, slug] = byte_count
                self._caches.add(cache)
            evicted = self._remove_excess(keeps_latest=True)
        for evicted_cache, evicted_slug in evicted:
            evicted_cache.evict_project(evicted_slug)

    def request_reservation(self, cache: Evictable, reservation: Reservation, on_grant: Callable[[], None]) -> None:
        """Call ``on_grant``, in the order of requests, once ``reservation`` fits beside the others or is alone.

        A background job is skipped while it would evict the project of a job that has just ended, for at most
        _MAX_DEFERRAL_SECONDS.
        """
        with self._lock:
            self._waiting[cache, reservation.id] = _Request(reservation, on_grant, time.monotonic())
        self._grant_reservations()

    def release_reservation(self, cache: Evictable, reservation_id: int) -> None:
        """Remove a reservation, whether or not it has been granted."""
        with self._lock:
            ended = self._granted.pop((cache, reservation_id), None)
            if ended and ended.slug and not ended.is_background:
                self._protected_key, self._protected_until = (cache, ended.slug), time.monotonic() + _PROTECTION_SECONDS
            self._waiting.pop((cache, reservation_id), None)
        self._grant_reservations()

    def remove_cache(self, cache: Evictable) -> None:
        """Remove the projections and the reservations of a process that has stopped."""
        with self._lock:
            self._caches.discard(cache)
            for key in [key for key in self._sizes if key[0] is cache]:
                self.used_bytes -= self._sizes.pop(key)
            self._granted = {key: value for key, value in self._granted.items() if key[0] is not cache}
            self._waiting = {key: value for key, value in self._waiting.items() if key[0] is not cache}
        self._grant_reservations()

    def is_cached(self, cache: Evictable, slug: str) -> bool:
        return (cache, slug) in self._sizes

    def can_add_copy(self, cache: Evictable, slug: str) -> bool:
        """Return whether ``cache`` can hold ``slug`` without evicting another cache's copy of it."""
        sizes = self._list_other_sizes(cache, slug)
        return sum(sizes) + max(sizes, default=0) <= self.max_bytes

    def has_space_for_copy(self, cache: Evictable, slug: str) -> bool:
        """Return whether another cache holds ``slug``, and ``cache`` can hold it too without evicting anything."""
        free_bytes = self.max_bytes - self.used_bytes - self.reserved_bytes
        return 0 < max(self._list_other_sizes(cache, slug), default=0) <= free_bytes

    def _list_other_sizes(self, cache: Evictable, slug: str) -> list[int]:
        with self._lock:
            return [self._sizes.get((other, slug), 0) for other in self._caches if other is not cache]

    def _grant_reservations(self) -> None:
        callbacks = []
        with self._lock:
            max_reserved_bytes = int(_MAX_RESERVED_FRACTION * self.max_bytes)
            total_bytes = sum(reservation.byte_count for reservation in self._granted.values())
            for key, (reservation, on_grant, requested_at) in list(self._waiting.items()):
                if self._granted and total_bytes + reservation.byte_count > max_reserved_bytes:
                    break
                delay = min(self._protected_until, requested_at + _MAX_DEFERRAL_SECONDS) - time.monotonic()
                if reservation.is_background and delay > 0 and self._evicts_protected_project(reservation, total_bytes):
                    self._schedule_retry(delay)
                    continue
                del self._waiting[key]
                self._granted[key] = reservation
                total_bytes += reservation.byte_count
                callbacks.append(on_grant)
            self.reserved_bytes = min(total_bytes, max_reserved_bytes)
            evicted = self._remove_excess(keeps_latest=False) if callbacks else []
        for cache, slug in evicted:
            cache.evict_project(slug)
        for on_grant in callbacks:
            on_grant()

    def _evicts_protected_project(self, reservation: Reservation, granted_bytes: int) -> bool:
        key = self._protected_key
        if key is None or key not in self._sizes or key[1] == reservation.slug:
            return False
        return self._sizes[key] + granted_bytes + reservation.byte_count > self.max_bytes

    def _schedule_retry(self, delay_seconds: float) -> None:
        """Start a timer, unless one is running. The caller holds ``_lock``."""
        if not self._is_retry_scheduled:
            timer = threading.Timer(delay_seconds, self._retry_reservations)
            timer.daemon = True
            timer.start()
            self._is_retry_scheduled = True

    def _retry_reservations(self) -> None:
        with self._lock:
            self._is_retry_scheduled = False
        self._grant_reservations()

    def _remove_excess(self, keeps_latest: bool) -> list[_SizeKey]:
        """Remove and return the projections to evict. Those of running jobs stay. The caller holds ``_lock``."""
        available_bytes, evicted = self.max_bytes - self.reserved_bytes, list[_SizeKey]()
        if self.used_bytes > available_bytes:
            needed_slugs = {reservation.slug for reservation in self._granted.values()}
            for key in list(self._sizes)[: -1 if keeps_latest else None]:
                if self.used_bytes <= available_bytes:
                    break
                if key[1] not in needed_slugs:
                    self.used_bytes -= self._sizes.pop(key)
                    evicted.append(key)
        return evicted

"""A worker's proxy for the CacheBudget in the front process."""

import threading
from collections.abc import Callable

from agreegate.storage.cache_budget import Evictable, Reservation
from agreegate.web.workers.control import CachedSize, ControlChannel, ReleaseReservation, RequestReservation


class RemoteBudget:
    def __init__(self, channel: ControlChannel) -> None:
        self._channel = channel
        self.used_bytes = 0  # the front process serves the metrics
        self._grant_callbacks: dict[int, Callable[[], None]] = {}  # by reservation id
        self._is_connected = True
        self._lock = threading.Lock()

    def record_size(self, cache: Evictable, slug: str, byte_count: int) -> None:
        self._channel.send_message(CachedSize(slug, byte_count))

    def can_add_copy(self, cache: Evictable, slug: str) -> bool:
        return True  # the front process sends a worker only the projects that fit

    def request_reservation(self, cache: Evictable, reservation: Reservation, on_grant: Callable[[], None]) -> None:
        with self._lock:
            if not self._is_connected:
                on_grant()
                return
            self._grant_callbacks[reservation.id] = on_grant
        self._channel.send_message(RequestReservation(reservation))

    def release_reservation(self, cache: Evictable, reservation_id: int) -> None:
        self._channel.send_message(ReleaseReservation(reservation_id))

    def grant_reservation(self, reservation_id: int) -> None:
        with self._lock:
            self._grant_callbacks.pop(reservation_id)()

    def grant_all_reservations(self) -> None:
        """Grant current and later requests. Once the worker stops receiving messages, they would block its exit."""
        with self._lock:
            self._is_connected = False
            while self._grant_callbacks:
                self._grant_callbacks.popitem()[1]()

"""The messages on the control connection between the front process and a worker."""

import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

from agreegate.storage.cache_budget import Reservation


class Ready(NamedTuple):
    """From a worker that can take requests."""


class CachedSize(NamedTuple):
    """From a worker, after each use of a project."""

    slug: str
    byte_count: int


class RequestReservation(NamedTuple):
    """From a worker, whose job waits for ``GrantReservation``."""

    reservation: Reservation


class GrantReservation(NamedTuple):
    reservation_id: int


class ReleaseReservation(NamedTuple):
    reservation_id: int


class EvictProject(NamedTuple):
    slug: str


class LoadProject(NamedTuple):
    slug: str


class Stop(NamedTuple):
    """The worker exits once its requests have ended."""


class ControlChannel:
    """A connection on which any thread can send."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self._send_lock = connection, threading.Lock()

    def send_message(self, message: object) -> None:
        """A message to a process that has stopped is dropped: the receiving thread detects that."""
        with self._send_lock, suppress(OSError):
            self.connection.send(message)

    def close_connection(self) -> None:
        with self._send_lock:
            self.connection.close()

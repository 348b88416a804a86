"""A least-recently-used cache, keyed by the content of the arrays that its values were computed from."""

import threading
from hashlib import sha256

import numpy as np

from agreegate.core.arrays import Array

_ENTRY_BYTES = 300  # the key and the objects around a value's data


def digest_arrays(*arrays: Array, prefix: bytes = b"") -> bytes:
    """Return a key for ``prefix`` and the contents of ``arrays``. All keys of one cache must have the same dtypes."""
    digest = sha256(np.array([len(prefix), *(array.size for array in arrays)]).tobytes() + prefix)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


class ContentCache[Value]:
    """Thread-safe. Callers must not modify the values."""

    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[Value, int]] = {}  # with their bytes, least recently used first
        self._lock = threading.Lock()
        self.nbytes = 0

    def get_value(self, key: bytes) -> Value | None:
        with self._lock:
            if (entry := self._entries.pop(key, None)) is None:
                return None
            self._entries[key] = entry
            return entry[0]

    def get_latest_value(self) -> Value | None:
        with self._lock:
            return next(reversed(self._entries.values()))[0] if self._entries else None

    def set_value(self, key: bytes, value: Value, value_bytes: int, max_bytes: int) -> None:
        """Store ``value``, then evict until at most ``max_bytes`` are held."""
        with self._lock:
            if key in self._entries:
                self.nbytes -= self._entries.pop(key)[1]
            self._entries[key] = value, value_bytes + _ENTRY_BYTES
            self.nbytes += value_bytes + _ENTRY_BYTES
            while self.nbytes > max_bytes:
                self.nbytes -= self._entries.pop(next(iter(self._entries)))[1]

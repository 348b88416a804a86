"""Temporary files for large bodies, which do not stall the commits of a database on the same disk."""

import os
import tempfile
from typing import Any

from agreegate.core.limits import MIB

_MAX_UNSYNCED_BYTES = 16 * MIB


class SpoolFile(tempfile.SpooledTemporaryFile[bytes]):
    """Calls fsync as it grows. If the kernel wrote hundreds of megabytes back at once, every commit would wait."""

    def __init__(self, max_memory_bytes: int) -> None:
        super().__init__(max_memory_bytes)
        self._unsynced_bytes = 0

    def write(self, content: Any) -> int:
        byte_count = super().write(content)
        self._unsynced_bytes += byte_count
        if self._unsynced_bytes > _MAX_UNSYNCED_BYTES:
            os.fsync(self.fileno())
            self._unsynced_bytes = 0
        return byte_count

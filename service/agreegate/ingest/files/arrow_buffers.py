"""The memory of Arrow's readers."""

from collections.abc import Buffer
from typing import Any

import pyarrow as pa

from agreegate.core.limits import MIB

_MIN_RELEASED_BYTES = MIB


def copy_to_arrow(content: Buffer) -> Any:
    """Return a buffer that Arrow owns.

    A reader's thread can release its input after the read returns. Releasing a Python object needs the GIL, so it
    would hang a process that is exiting.
    """
    source = memoryview(content)
    buffer = pa.allocate_buffer(len(source))
    memoryview(buffer).cast("B")[:] = source
    return buffer


def release_freed_buffers(byte_count: int) -> None:
    """Return free memory to the system if a step has freed a large ``byte_count``.

    glibc seldom reuses the gaps between Arrow's aligned buffers, and Python's objects cannot use them.
    """
    if byte_count >= _MIN_RELEASED_BYTES:
        pa.system_memory_pool().release_unused()

"""Returns freed memory to the operating system."""

import threading
import time
from typing import Any

import pyarrow
from sqlalchemy import Connection

_TRIM_INTERVAL_SECONDS = 1


def trim_heap() -> None:
    """glibc otherwise keeps what a large job freed, unless it is at the end of the heap."""
    pyarrow.system_memory_pool().release_unused()


def release_page_cache(db: Connection) -> None:
    """Free the unmodified pages that a SQLite connection has cached."""
    if db.dialect.name == "sqlite":
        driver: Any = db.connection.driver_connection  # through ``db``, a PRAGMA would end a staged write's staging
        driver.execute("PRAGMA shrink_memory")
        trim_heap()


def start_heap_trimming() -> None:
    """Trim periodically. After every request, the next one would have to fault its arrays in again."""

    def trim_repeatedly() -> None:
        while True:
            time.sleep(_TRIM_INTERVAL_SECONDS)
            trim_heap()

    threading.Thread(target=trim_repeatedly, name="heap-trimmer", daemon=True).start()

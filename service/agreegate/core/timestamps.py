"""Inside the service a time is a count of microseconds since 1970, UTC."""

import time
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING

import orjson

if TYPE_CHECKING:
    from agreegate.core.arrays import Array

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Earlier than any real time, so a label that has a time takes precedence over a missing one.
MISSING_TIMESTAMP = -(2**62)
# The maximum by which a sender's clock may be ahead of the service's.
CLOCK_SKEW = 5 * MINUTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def get_now() -> int:
    return time.time_ns() // 1000


def from_datetime(date_time: datetime, zone: tzinfo = UTC) -> int:
    """Convert ``moment``, taking it to be in ``zone`` if it has no offset."""
    return ((date_time if date_time.tzinfo else date_time.replace(tzinfo=zone)) - _EPOCH) // timedelta.resolution


def to_datetime(timestamp: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(timestamp))


def parse_iso(text: str, zone: tzinfo = UTC) -> int:
    """Parse ISO 8601, or raise ValueError.

    >>> format_iso(parse_iso("2026-03-02T18:00+08:00"))
    '2026-03-02T10:00:00Z'
    """
    timestamp = from_datetime(datetime.fromisoformat(text), zone)
    if timestamp < 0:
        raise ValueError("the time is before 1970")
    return timestamp


def format_iso(timestamp: int) -> str:
    return to_datetime(timestamp).isoformat().replace("+00:00", "Z")


def format_iso_array(timestamps: Array) -> list[str]:
    """Return ``format_iso`` of each of ``timestamps``, which has shape (row_count,)."""
    date_times = timestamps.astype("datetime64[us]").tolist()  # orjson rejects a datetime64 at the end of 9999
    options = orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
    texts: list[str] = orjson.loads(orjson.dumps(date_times, option=options))
    return texts

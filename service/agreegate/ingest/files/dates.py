"""Parses the timestamp formats of spreadsheets and tools."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

from agreegate.core import timestamps
from agreegate.core.arrays import Array
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import Table, mask_column

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Only abbreviations with one meaning: CST is both Chicago and China.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "pst": -8, "pdt": -7, "est": -5, "edt": -4, "cet": 1, "cest": 2, "jst": 9}
_TIME_OF_DAY = re.compile(
    r"t?(上午|下午)? ?(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    rf" ?({'|'.join(_ZONES)})? ?(?:([+-])(\d\d?):?(\d\d)?(?!\d))?"
)
_MINUTES_AND_SECONDS = re.compile(r":(?:(?<=[ T]\d:)|(?<=[ T]\d\d:))([0-5]\d)(?::([0-5]\d))?(?![\d.,:])")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_NUMBER = re.compile(r"\d{5}(?:[.,]\d+)?|\d{9,10}(?:[.,]\d+)?|\d{13}")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_QUARTER_HOUR = 15 * timestamps.MINUTE
MAX_TIMESTAMP = timestamps.from_datetime(datetime(9000, 1, 1, tzinfo=UTC))


def get_time_zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InvalidInputError(t"There is no time zone {name[:80]!r}. Use a name such as 'Asia/Shanghai'.") from None


def read_timestamps(table: Table, index: int, options: ReadOptions, rows: Array | None = None) -> Array:
    """Return column ``index`` as microseconds; MISSING_TIMESTAMP where it is blank or the mask ``rows`` is false."""
    zone = get_time_zone(options.timezone)
    parsed_times = table.cells[index].parse_timestamps(zone)
    if parsed_times is not None:
        return parsed_times
    column = table.get_column(index)
    if rows is not None:
        column = mask_column(column, rows)
    order = options.date_order or _infer_date_order(column.values)
    parse_cached = cache(lambda text: parse_time(text, zone, order))

    def convert_cell(text: object) -> int:
        # Timestamps seldom repeat but their hours do, so the slow parse is cached per hour.
        if isinstance(text, str) and (match := _MINUTES_AND_SECONDS.search(text)):
            try:
                hour = parse_cached(f"{text[: match.start()]}:00{text[match.end() :]}")
                return hour + int(match[1]) * timestamps.MINUTE + int(match[2] or 0) * timestamps.SECOND
            except ValueError:
                pass  # raised again below, with the cell's original text
        return parse_time(text, zone, order)

    parsed = table.convert_column(column, convert_cell, table.get_title(index))
    times = [value if isinstance(value, int) else MISSING_TIMESTAMP for value in parsed.values]
    return parsed.map_codes(times, MISSING_TIMESTAMP)


def from_wall_clock(wall: Array, zone: tzinfo) -> Array:
    """Convert the local times ``wall`` in ``zone`` to UTC. Offsets change only at multiples of 15 minutes."""
    if zone is UTC:
        return wall
    quarters, codes = np.unique(wall // _QUARTER_HOUR * _QUARTER_HOUR, return_inverse=True)
    utc = [timestamps.from_datetime(timestamps.to_datetime(start).replace(tzinfo=zone)) for start in quarters.tolist()]
    shifted: Array = wall + (np.array(utc, np.int64) - quarters)[codes]
    return shifted


def parse_time(text: object, zone: tzinfo = UTC, order: str | None = None) -> int:
    """Return ``text`` as microseconds, or raise ValueError.

    >>> texts = "2026年3月4日 下午2:30", "Mon Jan 05 10:00:25 PST 2026", "46085.5"
    >>> [timestamps.format_iso(parse_time(text)) for text in texts]
    ['2026-03-04T14:30:00Z', '2026-01-05T18:00:25Z', '2026-03-04T12:00:00Z']
    """
    try:
        if not isinstance(text, str) or len(text) > 80:
            raise ValueError
        timestamp = timestamps.from_datetime(_parse_datetime(text, order), zone)
    except _AmbiguousDateError:
        advice = Message("Say which with `date_order=day-first` or `date_order=month-first`.")
        raise ValueError(Message(t"{text!r} could have the day or the month first. {advice}")) from None
    except ValueError, OverflowError:
        raise ValueError(Message(t"{str(text)[:80]!r} is not a time. Write it like 2026-03-04 14:30.")) from None
    if not 0 <= timestamp < MAX_TIMESTAMP:
        raise ValueError(Message(t"{text!r} is before 1970." if timestamp < 0 else t"{text!r} is in the future."))
    return timestamp


class _AmbiguousDateError(Exception):
    pass


def _infer_date_order(texts: list[object]) -> str | None:
    """Return the order of day and month if numbers above 12 in ``texts`` determine it, else None."""
    orders = set()
    for start in {text[:12] for text in texts if isinstance(text, str)}:
        if match := _YEAR_LAST.match(start):
            orders |= {order for order, group in (("day-first", 1), ("month-first", 3)) if int(match[group]) > 12}
    return orders.pop() if len(orders) == 1 else None


def _parse_datetime(text: str, order: str | None) -> datetime:
    if _NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        if value < 100_000:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(value * 86_400))
        return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = unicodedata.normalize("NFKC", text).lower()
    match = _TIME_OF_DAY.search(text)
    if match is None:
        return datetime(*_parse_date(text, order))  # noqa: DTZ001
    before, hour, minute, second, fraction, after, name, sign, hours, minutes = match.groups()
    meridiem = before or after
    zone: tzinfo | None = _get_fixed_zone(_ZONES[name] * 60) if name else None
    if sign:
        zone = _get_fixed_zone(int(sign + "1") * (int(hours) * 60 + int(minutes or 0)))
    return datetime(  # noqa: DTZ001
        *_parse_date(f"{text[: match.start()]} {text[match.end() :]}".strip(), order),
        int(hour) % 12 + 12 * (meridiem in ("pm", "下午")) if meridiem and int(hour) <= 12 else int(hour),
        int(minute),
        int(second or 0),
        int((fraction or "")[:6].ljust(6, "0")),
        zone,
    )


@cache
def _get_fixed_zone(minutes: int) -> tzinfo:
    return timezone(timedelta(minutes=minutes))


def _parse_date(text: str, order: str | None) -> tuple[int, int, int]:
    tokens = re.findall(r"\d+|[a-z]+", _WEEKDAY.sub("", text))
    words = [token for token in tokens if not token.isdigit()]
    if len(words) == 1:
        day, year = sorted((token for token in tokens if token.isdigit()), key=len)
        return _parse_year(year), _MONTHS.index(words[0][:3]) + 1, int(day)
    first, second, third = tokens
    if len(first) == 4 or "年" in text:
        return _parse_year(first), int(second), int(third)
    if order is None and "." in text:
        order = "day-first"  # dotted dates are never month-first
    if order is None and int(first) != int(second):
        raise _AmbiguousDateError
    day, month = (first, second) if order == "day-first" else (second, first)
    return _parse_year(third), int(month), int(day)


def _parse_year(digits: str) -> int:
    return int(digits) + 2000 * (len(digits) == 2)

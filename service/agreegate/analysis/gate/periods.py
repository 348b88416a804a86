"""UTC days and ISO weeks, each numbered from 1970."""

from datetime import date, timedelta

from agreegate.core.arrays import Array

_EPOCH = date(1970, 1, 1)
_EPOCH_WEEKDAY = _EPOCH.weekday()


def compute_week_numbers(day_numbers: Array) -> Array:
    week_numbers: Array = (day_numbers + _EPOCH_WEEKDAY) // 7
    return week_numbers


def get_day(day_number: int) -> date:
    return _EPOCH + timedelta(days=day_number)


def get_monday(week_number: int) -> date:
    return get_day(7 * week_number - _EPOCH_WEEKDAY)


def get_week_name(iso_day: str) -> str:
    """
    >>> get_week_name("2026-04-13"), get_week_name("2027-01-01")
    ('2026-W16', '2026-W53')
    """
    year, week, _ = date.fromisoformat(iso_day).isocalendar()
    return f"{year}-W{week:02}"

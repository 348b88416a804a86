"""Collects the errors in a batch or table, so that one response reports every invalid row."""

from heapq import nsmallest
from itertools import cycle
from operator import itemgetter
from typing import Any, Protocol

from agreegate.core import limits
from agreegate.core.arrays import Array
from agreegate.core.errors import InvalidInputError


class RowLocator(Protocol):
    def locate_field(self, row: int, name: str, /) -> dict[str, Any]: ...


class RowErrors:
    def __init__(self, locator: RowLocator) -> None:
        self._locator, self._count = locator, 0
        self._entries: list[tuple[int, str, str]] = []

    def add_errors(self, rows: Array | list[int], field: str, *details: str) -> None:
        """``details`` is one message for all ``rows``, or one for each of the first ``ERRORS_SHOWN``."""
        self._count += len(rows)
        self._entries += [(int(row), field, detail) for row, detail in zip(rows[: limits.ERRORS_SHOWN], cycle(details))]
        if len(self._entries) > 10 * limits.ERRORS_SHOWN:
            self._entries = self._get_first_entries()

    def raise_errors(self) -> None:
        if self._count:
            entries, locate_field = self._get_first_entries(), self._locator.locate_field
            errors = [{"detail": detail, **locate_field(row, field)} for row, field, detail in entries]
            if self._count == 1:
                raise InvalidInputError(t"1 row is invalid, so nothing was stored. {entries[0][2]}", errors)
            raise InvalidInputError(t"{self._count:,} rows are invalid, so nothing was stored. {entries[0][2]}", errors)

    def _get_first_entries(self) -> list[tuple[int, str, str]]:
        return nsmallest(limits.ERRORS_SHOWN, self._entries, key=itemgetter(0))

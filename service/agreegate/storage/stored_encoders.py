"""Encoders that look up item ids and label values in the database, instead of holding them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import batched, chain
from typing import Any

from sqlalchemy import ColumnElement, select

from agreegate.core.arrays import MISSING_CODE, ValueEncoder
from agreegate.core.json_values import dump_json
from agreegate.storage import tables
from agreegate.storage.log_range import LogRange, parse_values

_KEYS_PER_QUERY = 10_000


class _StoredEncoder[Value: Hashable](ValueEncoder[Value], ABC):
    """Behaves as a ValueEncoder of the rows in ``log`` whose code is in ``code_column``, and of the added values."""

    def __init__(self, log: LogRange, code_column: Any, *conditions: ColumnElement[bool]) -> None:
        self._log, self._code_column, columns = log, code_column, code_column.table.c
        is_committed = columns.position + 0 <= log.parameters["last"]  # the sum keeps SQLite off the position's index
        self._select_codes = select(code_column).where(columns.project_id == log.project_id, is_committed, *conditions)
        self._added_values: list[Value] = []
        self._known_codes: dict[Value, int] = {}  # MISSING_CODE for a value that is known to have none
        self._known_values: dict[int, Value] = {}

    def __len__(self) -> int:
        return self.stored_count + len(self._added_values)

    def __getitem__(self, code: int) -> Value:
        if (code := range(len(self))[code]) not in self._known_values:
            self._fetch_values([code])
        return self._known_values[code]

    @cached_property
    def stored_count(self) -> int:
        last_code = self._log.db.scalar(self._select_codes.order_by(self._code_column.desc()).limit(1))
        return 0 if last_code is None else int(last_code) + 1

    @property
    def values(self) -> list[Value]:  # type: ignore[override]
        return self._stored_values + self._added_values

    def get_code(self, value: Value) -> int:
        return self.get_codes([value])[0]

    def get_codes(self, values: Sequence[Value]) -> list[int]:
        if unknown := [value for value in values if value not in self._known_codes]:
            self._fetch_codes(unknown)
        return [self._known_codes.setdefault(value, MISSING_CODE) for value in values]

    def add_values(self, new_values: Sequence[Value]) -> None:
        self._cache_entries(enumerate(new_values, len(self)))
        self._added_values += new_values

    @cached_property
    def _stored_values(self) -> list[Value]:
        return list(chain.from_iterable(self._iterate_pages()))

    def _cache_entries(self, entries: Iterable[tuple[int, Value]]) -> None:
        for code, value in entries:
            self._known_codes[value], self._known_values[code] = code, value

    def _select_rows(self, column: Any, keys: Sequence[Any], *names: str) -> list[Any]:
        """Return the code and the columns ``names`` of each stored row whose ``column`` is in ``keys``."""
        # Without the order, SQLite scans the project's items instead of using the index of their keys.
        query = self._select_codes.add_columns(*(column.table.c[name] for name in names)).order_by(column)
        chunks = batched(keys, _KEYS_PER_QUERY, strict=False)
        results = (self._log.db.execute(query.where(column.in_(chunk))) for chunk in chunks)
        return sorted(chain.from_iterable(results))

    @abstractmethod
    def _iterate_pages(self) -> Iterable[list[Value]]: ...

    @abstractmethod
    def _fetch_codes(self, values: list[Value]) -> None: ...

    @abstractmethod
    def _fetch_values(self, codes: list[int]) -> None: ...


class StoredItems(_StoredEncoder[str]):
    """Before it first returns a stored item, it calls ``load_items`` with the positions of such items by code."""

    def __init__(self, log: LogRange, load_items: Callable[[dict[int, int]], None]) -> None:
        super().__init__(log, tables.items.c.id)
        self._load_items = load_items

    def resolve_codes(self, codes: Iterable[int]) -> None:
        """Load the stored items among ``codes``."""
        if unknown := [code for code in codes if code < self.stored_count and code not in self._known_values]:
            self._fetch_values(unknown)

    def _iterate_pages(self) -> Iterable[list[str]]:
        return self._log.iterate_item_keys(0)

    def _fetch_codes(self, values: list[str]) -> None:
        self._fetch_items(tables.items.c.key, values)

    def _fetch_values(self, codes: list[int]) -> None:
        self._fetch_items(tables.items.c.id, codes)

    def _fetch_items(self, column: Any, keys: Sequence[Any]) -> None:
        if rows := self._select_rows(column, keys, "key", "position"):
            self._cache_entries((code, key) for code, key, _ in rows)
            self._load_items({code: position for code, _, position in rows})


class StoredLabelValues(_StoredEncoder[Any]):
    """With ``has_unique_json``, equal values have equal JSON, so a lookup needs only the rows with that text."""

    def __init__(self, log: LogRange, question_id: int, has_unique_json: bool) -> None:
        super().__init__(log, tables.answers.c.code, tables.answers.c.question_id == question_id)
        self._question_id, self._has_unique_json = question_id, has_unique_json

    @cached_property
    def _stored_codes(self) -> ValueEncoder[Any]:
        return ValueEncoder(self._stored_values)

    def _iterate_pages(self) -> Iterable[list[Any]]:
        return self._log.iterate_label_values(self._question_id, 0)

    def _fetch_codes(self, values: list[Any]) -> None:
        if self._has_unique_json:
            self._cache_entries(self._read_entries(tables.answers.c.value, [dump_json(v).decode() for v in values]))
        else:
            self._known_codes.update(zip(values, self._stored_codes.get_codes(values), strict=True))

    def _fetch_values(self, codes: list[int]) -> None:
        self._known_values.update(self._read_entries(tables.answers.c.code, codes))

    def _read_entries(self, column: Any, keys: Sequence[Any]) -> Iterable[tuple[int, Any]]:
        rows = self._select_rows(column, keys, "value")
        return zip([code for code, _ in rows], parse_values([text for _, text in rows]), strict=True)

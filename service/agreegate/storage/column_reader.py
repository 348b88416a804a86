"""Columnar reads, which need no tuple per row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Integer,
    Select,
    Text,
    any_,
    bindparam,
    cast,
    func,
    literal,
    select,
    tuple_,
)

type Query = Select[*tuple[Any, ...]]

_PAGE_ROWS = 16_384  # bounds the temporary memory, and the time for which parsing a page holds the GIL
_TEXT_ROW_WEIGHT = 2  # a page with text has fewer rows, since Python keeps part of the memory of freed strings


def read_columns(db: Connection, query: Query) -> list[Any]:
    """Return the columns of ``query``: integers, which must not be null, as arrays, and text as lists."""
    return _PackedQuery(query, db.dialect.name).read_columns(db, {})


def match_ids(db: Connection, column: ColumnElement[int], ids: Sequence[int]) -> ColumnElement[bool]:
    """Return ``column IN ids`` with at most two parameters, because SQLAlchemy's cost is per parameter."""
    if ids and list(ids) == list(range(ids[0], ids[0] + len(ids))):
        return column.between(ids[0], ids[-1])
    if db.dialect.name == "sqlite":
        return column.in_(select(func.json_each(orjson.dumps(list(ids)).decode()).table_valued("value")))
    return column == any_(literal(list(ids), ARRAY(Integer)))


class PagedQuery:
    """``query`` in the order of the integer columns ``key``. Keep an instance: building one takes a millisecond."""

    def __init__(self, query: Query, *key: ColumnElement[int]) -> None:
        self._query, self._key = query, key
        self._has_text = not all(isinstance(column.type, Integer) for column in query.selected_columns)
        self._start_names = [f"start_{index}" for index in range(len(key))]
        start = tuple_(*(bindparam(name, type_=Integer) for name in self._start_names))
        remaining, page_rows = query.where(tuple_(*key) >= start).order_by(*key), bindparam("page_rows", type_=Integer)
        self._select_page = remaining.limit(page_rows)
        self._select_next_key = remaining.with_only_columns(*key).offset(page_rows).limit(1)
        self._packed_queries: dict[str, _PackedQuery] = {}  # by dialect

    def add_condition(self, condition: ColumnElement[bool]) -> PagedQuery:
        return PagedQuery(self._query.where(condition), *self._key)

    def add_columns(self, *columns: ColumnElement[Any]) -> PagedQuery:
        return PagedQuery(self._query.add_columns(*columns), *self._key)

    def iterate_pages(self, db: Connection, parameters: Mapping[str, Any], *start: int) -> Iterator[list[Any]]:
        """Yield each non-empty page from the key ``start`` on, in the form of ``read_columns``."""
        if (dialect := db.dialect.name) not in self._packed_queries:
            self._packed_queries[dialect] = _PackedQuery(self._select_page, dialect)
        page_rows = math.ceil(_PAGE_ROWS / _TEXT_ROW_WEIGHT) if self._has_text else _PAGE_ROWS
        key: Any = start
        while key:
            values = {**parameters, **dict(zip(self._start_names, key, strict=True)), "page_rows": page_rows}
            page = self._packed_queries[dialect].read_columns(db, values)
            key = db.execute(self._select_next_key, values).first() if len(page[0]) == page_rows else None
            if len(page[0]):
                yield page

    def read_columns(self, db: Connection, parameters: Mapping[str, Any], *start: int) -> list[Any]:
        """Return the concatenated pages of ``iterate_pages``."""
        pages = list(self.iterate_pages(db, parameters, *start))
        return [
            np.concatenate([np.empty(0, np.int64), *(page[index] for page in pages)])
            if isinstance(column.type, Integer)
            else [cell for page in pages for cell in page[index]]
            for index, column in enumerate(self._query.selected_columns)
        ]


class _PackedQuery:
    """Selects one row, with each column of ``query`` aggregated into a string."""

    def __init__(self, query: Query, dialect: str) -> None:
        columns = query.subquery().columns
        self._integer_flags = [isinstance(column.type, Integer) for column in columns]
        aggregate_json = func.json_group_array if dialect == "sqlite" else func.json_agg
        packed = [
            func.aggregate_strings(column if dialect == "sqlite" else cast(column, Text), ",")
            if is_integer
            else cast(aggregate_json(column), Text)
            for column, is_integer in zip(columns, self._integer_flags, strict=True)
        ]
        self._statement = select(*packed)

    def read_columns(self, db: Connection, parameters: Mapping[str, Any]) -> list[Any]:
        return [
            np.fromstring(text or "", np.int64, sep=",") if is_integer else orjson.loads(text or "[]")
            for is_integer, text in zip(self._integer_flags, db.execute(self._statement, parameters).one(), strict=True)
        ]

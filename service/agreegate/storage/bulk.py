"""Columnar writes, which need neither a statement nor a tuple per row."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.storage.database import execute_sql
from agreegate.storage.staging import Write, stage_write

_STATEMENT_ROWS = 200
_COPY_ROWS = 50_000
_VECTOR_TYPES = (list, np.ndarray)


def replace_missing(codes: Array) -> Array | list[int | None]:
    if len(codes) > _STATEMENT_ROWS and MISSING_CODE not in codes:
        return codes
    return [None if code == MISSING_CODE else code for code in codes.tolist()]


def insert_columns(db: Connection, table: Table, **columns: Any) -> None:
    """Insert one list or array of shape (row_count,) per column. A scalar is repeated in every row."""
    for write, _ in _prepare_inserts(db, table, columns):
        write()


def stage_columns(db: Connection, table: Table, **columns: Any) -> None:
    """As ``insert_columns``, for rows that no snapshot sees before the commit and that ``staging_rollback`` deletes."""
    for write, row_count in _prepare_inserts(db, table, columns):
        stage_write(db, write, row_count)


def upsert_rows(db: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert ``rows``, updating their columns in any stored row with the same primary key."""
    if rows:
        db.execute(_build_upsert(db.dialect.name, table, tuple(rows[0])), rows)


def _prepare_inserts(db: Connection, table: Table, columns: dict[str, Any]) -> Iterator[tuple[Write, int]]:
    """Yield each statement, with its parameters bound, and its row count."""
    vectors = {name: cells for name, cells in columns.items() if isinstance(cells, _VECTOR_TYPES)}
    row_count = len(next(iter(vectors.values()))) if vectors else 1
    if row_count == 1:
        row = columns | {name: cells[0] if isinstance(cells, list) else cells.item() for name, cells in vectors.items()}
        yield partial(execute_sql, db, _build_insert(table.name, (), tuple(row), 1), *row.values()), 1
    elif row_count <= _STATEMENT_ROWS:
        if row_count:
            filled = {name: vectors.get(name, [value] * row_count) for name, value in columns.items()}
            yield _prepare_insert(db, table, {}, filled)
    elif db.dialect.name == "postgresql":
        filled = {name: vectors.get(name, np.full(row_count, value)) for name, value in columns.items()}
        yield partial(_copy_columns, db, table, filled, row_count), row_count
    else:
        # Binding is most of SQLite's cost, so a constant column is bound once per statement.
        for name, cells in list(vectors.items())[1:]:
            if isinstance(cells, np.ndarray) and (cells == cells[0]).all():
                columns[name] = vectors.pop(name)[0].item()
            elif isinstance(cells, list) and cells[0] == cells[-1] and cells.count(cells[0]) == row_count:
                columns[name] = vectors.pop(name)[0]
            elif isinstance(cells, np.ndarray) and cells.dtype == bool:
                vectors[name] = cells.view(np.uint8)  # sqlite3 looks up an adapter for each bool
        constants = {name: value for name, value in columns.items() if name not in vectors}
        for start in range(0, row_count, _STATEMENT_ROWS):
            chunk = {name: cells[start : start + _STATEMENT_ROWS] for name, cells in vectors.items()}
            yield _prepare_insert(db, table, constants, chunk)


def _prepare_insert(
    db: Connection, table: Table, constants: dict[str, Any], vectors: dict[str, Any]
) -> tuple[Write, int]:
    row_count = len(next(iter(vectors.values())))
    cells = [None] * (row_count * len(vectors))
    for offset, column in enumerate(vectors.values()):
        cells[offset :: len(vectors)] = column if isinstance(column, list) else column.tolist()
    sql = _build_insert(table.name, tuple(constants), tuple(vectors), row_count)
    return partial(execute_sql, db, sql, *constants.values(), *cells), row_count


@lru_cache(maxsize=1024)
def _build_insert(table: str, constants: tuple[str, ...], vectors: tuple[str, ...], row_count: int) -> str:
    # Raw SQL: Core takes about 40 ms to compile 200 rows, and each table and ``row_count`` is another statement.
    first = ", ".join("?" * (len(constants) + len(vectors)))
    later = ", ".join([*(f"?{index + 1}" for index in range(len(constants))), *"?" * len(vectors)])
    # OR FAIL saves SQLite a statement journal. Only SQLite has constants, and an error rolls the transaction back.
    head = f"INSERT {'OR FAIL ' if constants else ''}INTO {table} ({_quote_names(*constants, *vectors)})"
    return f"{head} VALUES ({first})" + f", ({later})" * (row_count - 1)


@lru_cache
def _build_upsert(dialect: str, table: Table, columns: tuple[str, ...]) -> Any:
    statement = (sqlite.insert if dialect == "sqlite" else postgresql.insert)(table)
    changes = {name: statement.excluded[name] for name in columns if not table.c[name].primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)


def _copy_columns(db: Connection, table: Table, columns: dict[str, Any], row_count: int) -> None:
    cursor: Any = db.connection.cursor()  # Core has no COPY
    with cursor:
        for start in range(0, row_count, _COPY_ROWS):
            chunk = pyarrow.table({name: cells[start : start + _COPY_ROWS] for name, cells in columns.items()})
            text = pyarrow.BufferOutputStream()
            pyarrow.csv.write_csv(chunk, text, pyarrow.csv.WriteOptions(include_header=False))
            # One statement per chunk, because ``transaction_timeouts`` measures a stall from the statement's start.
            with cursor.copy(f"COPY {table.name} ({_quote_names(*columns)}) FROM STDIN (FORMAT csv)") as copy:
                copy.write(text.getvalue().to_pybytes())


def _quote_names(*names: str) -> str:
    return ", ".join(f'"{name}"' for name in names)

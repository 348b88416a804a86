"""A header and columns of cells: the common form of every file before layout detection."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from string.templatelib import Template
from typing import Any, NamedTuple, NoReturn

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn
from agreegate.core.errors import InvalidInputError, TooLargeError
from agreegate.core.messages import Message
from agreegate.ingest.files.cell_parser import casefold_text
from agreegate.ingest.files.raw_cells import format_raw_cell
from agreegate.ingest.row_errors import RowErrors


class Cells:
    """One column's cells, fetched and encoded lazily so that an ignored column has no cost."""

    def __init__(self, fetch: Callable[[], Sequence[Any]]) -> None:
        self._fetch = fetch

    @staticmethod
    def from_column(column: EncodedColumn) -> Cells:
        cells = Cells(column.to_list)
        cells.column = column
        return cells

    @cached_property
    def column(self) -> EncodedColumn:
        """The cells as trimmed text, or tuples of it; a blank cell is missing."""
        cells = self._fetch()
        if set(map(type, cells)) <= {str, type(None)}:
            return trim_column(EncodedColumn.from_values(cells))
        column = EncodedColumn.from_values(map(format_raw_cell, cells))
        values = [(value.strip() or None) if type(value) is str else value for value in column.values]
        return replace_values(column, values)

    @property
    def raw_column(self) -> EncodedColumn:
        """As ``column``, but untrimmed. The empty string is a value."""
        return EncodedColumn.from_values(map(format_raw_cell, self._fetch()))

    def parse_timestamps(self, zone: tzinfo) -> Array | None:
        """Return the cells as timestamps if a vectorized conversion is possible, else None."""
        return None


class _RowSubset(Cells):
    def __init__(self, cells: Cells, rows: Array) -> None:
        self._cells, self._rows = cells, rows

    @cached_property
    def column(self) -> EncodedColumn:
        return take_column_rows(self._cells.column, self._rows)

    @property
    def raw_column(self) -> EncodedColumn:
        return take_column_rows(self._cells.raw_column, self._rows)


class FileLocator(NamedTuple):
    origin: str

    def locate_field(self, line: int, _name: str = "") -> dict[str, Any]:
        return {"line": line} | ({"file": self.origin} if self.origin else {})


@dataclass
class Table:
    origin: str  # the file or sheet, for messages
    header: list[str]
    cells: list[Cells]
    line: Array  # per row
    header_line: int = 1
    owner: str = ""  # the annotator if no column names one; for a worksheet, initially its name
    notes: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    is_json: bool = False
    is_delimited: bool = False
    errors: RowErrors = field(init=False)  # indexed by line number

    def __post_init__(self) -> None:
        check_size(len(self.line), len(self.header))
        self.errors = RowErrors(FileLocator(self.origin))

    def __len__(self) -> int:
        return len(self.line)

    def get_title(self, index: int) -> str:
        return self.header[index] or f"column {index + 1}"

    def get_key(self, index: int) -> str:
        return normalize_header(self.header[index])

    def list_keys(self) -> list[str]:
        return list(map(normalize_header, self.header))

    def get_column(self, index: int) -> EncodedColumn:
        return self.cells[index].column

    def set_column(self, index: int, title: str, column: EncodedColumn) -> None:
        self.header[index], self.cells[index] = title, Cells.from_column(column)

    def add_note(self, note: str | Template) -> None:
        self.notes.append(Message(note))

    def iter_rows(self, titles: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each row's line and its cells under those of ``titles`` that the table has."""
        requested = set(titles)
        columns = {title: self.get_column(i).to_list() for i, title in enumerate(self.header) if title in requested}
        for line, row in zip(self.line.tolist(), zip(*columns.values(), strict=True), strict=False):
            yield line, dict(zip(columns, row, strict=True))

    def add_error(self, mask: Array, detail: str | Template) -> None:
        self.errors.add_errors(self.line[mask], "", Message(detail))

    def convert_column(self, column: EncodedColumn, convert: Callable[[Any], Any], title: str) -> EncodedColumn:
        """Convert each distinct value. One that raises ValueError is left unchanged, and its rows get an error."""
        values, errors = list(column.values), {}
        for code, value in enumerate(values):
            try:
                values[code] = convert(value)
            except ValueError as error:
                errors[code] = str(error)
        if errors:
            rows = np.isin(column.codes, list(errors)).nonzero()[0]
            codes = column.codes[rows[: limits.ERRORS_SHOWN]].tolist()
            details = [Message(t"Column {title!r}: {errors[code]}") for code in codes]
            self.errors.add_errors(self.line[rows], "", *details)
        return replace_values(column, values)

    def to_long_table(self, columns: Iterable[EncodedColumn], line: Array, note: str) -> Table:
        """Return the replacement of this table, whose ``columns`` are the item, the annotator and the label."""
        cells = list(map(Cells.from_column, columns))
        return replace(self, header=["item", "annotator", "label"], cells=cells, line=line, notes=[*self.notes, note])

    def take_rows(self, rows: Array) -> Table:
        """Return a table of the rows at the indices ``rows``, which may repeat."""
        cells: list[Cells] = [_RowSubset(column_cells, rows) for column_cells in self.cells]
        return replace(self, header=[*self.header], cells=cells, line=self.line[rows])

    def raise_invalid_input(self, detail: str | Template) -> NoReturn:
        raise_invalid_input(self.origin, detail, self.header_line)


def normalize_header(header: str) -> str:
    """Return ``header`` without case, character width and word separators.

    >>> normalize_header(" Labeled At"), normalize_header("ＩＴＥＭ_id")
    ('labeledat', 'itemid')
    """
    return re.sub(r"[\s_\-\ufeff]+", "", casefold_text(header))


def raise_invalid_input(origin: str, detail: str | Template, line: int = 1) -> NoReturn:
    raise InvalidInputError(detail, **FileLocator(origin).locate_field(line))


def check_size(row_count: int, column_count: int = 1) -> None:
    if row_count > limits.FILE_ROWS:
        raise TooLargeError(t"One import can have at most {limits.FILE_ROWS:,} rows. Split it into several.")
    if column_count > limits.FILE_COLUMNS:
        raise TooLargeError(t"One import can have at most {limits.FILE_COLUMNS:,} columns. Split it into several.")
    if row_count * column_count > limits.FILE_CELLS:
        raise TooLargeError(t"One import can have at most {limits.FILE_CELLS:,} cells. Split it into several.")


def trim_column(column: EncodedColumn) -> EncodedColumn:
    """Trim a column of text. Blank cells become missing."""
    values = column.values
    if all(values) and list(map(str.strip, values)) == values:
        return column
    return replace_values(column, [(value and value.strip()) or None for value in values])


def replace_values(column: EncodedColumn, values: list[Any]) -> EncodedColumn:
    """Replace the distinct values one for one, merging any that become equal."""
    if values == column.values and None not in values:
        return column
    merged = EncodedColumn.from_values(values)
    return EncodedColumn(merged.values, column.map_codes(merged.codes, dtype=np.int32))


def take_column_rows(column: EncodedColumn, rows: Array) -> EncodedColumn:
    """Return the rows at the indices ``rows``, and drop unused values."""
    return EncodedColumn(column.values, column.codes[rows]).drop_unused_values()


def take_values(values: Iterable[Any], indices: Array) -> EncodedColumn:
    """Return the column of ``values[index]`` for each of ``indices``."""
    return take_column_rows(EncodedColumn.from_values(values), indices)


def mask_column(column: EncodedColumn, mask: Array) -> EncodedColumn:
    """Set the rows where ``mask`` is false to missing."""
    return EncodedColumn(column.values, np.where(mask, column.codes, MISSING_CODE)).drop_unused_values()


def select_rows(mask: Array, selected: EncodedColumn, other: EncodedColumn) -> EncodedColumn:
    """Return the cells of ``selected`` where ``mask`` is true, and elsewhere those of ``other``."""
    rows = np.arange(len(mask)) + np.where(mask, 0, len(mask))
    return take_column_rows(concatenate_columns([selected, other]), rows)


def fill_missing(column: EncodedColumn | None, default: str, mask: Array) -> EncodedColumn:
    """Set the missing cells to ``default`` where ``mask``, of shape (row_count,), is true. None is an empty column."""
    if column is None:
        column = EncodedColumn.from_constant(None, len(mask))
    is_target = mask & ~get_filled_mask(column)
    if not is_target.any():
        return column
    values = column.values if default in column.values else [*column.values, default]
    return EncodedColumn(values, np.where(is_target, values.index(default), column.codes))


def concatenate_columns(columns: Iterable[EncodedColumn]) -> EncodedColumn:
    seen: dict[Any, int] = {}
    chunks = [column.map_codes([seen.setdefault(value, len(seen)) for value in column.values]) for column in columns]
    return EncodedColumn(list(seen), np.concatenate(chunks).astype(np.int32))


def get_filled_mask(column: EncodedColumn) -> Array:
    filled: Array = column.codes != MISSING_CODE
    return filled


def is_constant_per_item(column: EncodedColumn, item: EncodedColumn) -> bool:
    """Return whether the rows of each item have the same value in ``column``, ignoring missing cells."""
    rows = get_filled_mask(column) & get_filled_mask(item)
    item_codes = np.empty(len(item.values), column.codes.dtype)
    item_codes[item.codes[rows]] = column.codes[rows]
    return bool((item_codes[item.codes[rows]] == column.codes[rows]).all())


def count_values(column: EncodedColumn) -> Array:
    return np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]

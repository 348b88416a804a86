"""Label rows, stored in the narrowest record layout that holds them: 18 bytes for most projects."""

import sys
from array import array
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from agreegate.core.arrays import Array

# One row per item, annotator and trial. A withdrawn label stays, with MISSING_CODE, to retain its timestamp.
# ``counted_code`` is the value code that agreement uses for a human: it differs from ``answer`` only after a decision.
ROW = np.dtype(
    [
        ("at", "i8"), ("counted_at", "i8"), ("answer", "i4"), ("counted_code", "i4"),
        ("annotator", "i4"), ("position", "i4"), ("trial", "u1"), ("assisted", "?"),
    ]
)  # fmt: skip
_MAX_NARROW_CODE = np.iinfo(np.int16).max
_CODE_FIELDS = ("answer", "counted_code", "annotator")
_ALIASES = {"counted_at": "at", "counted_code": "answer"}


@cache
def _build_layout(has_wide_codes: bool, has_counted_fields: bool) -> np.dtype[Any]:
    """Return a dtype that casts to and from ROW. Without ``has_counted_fields``, those overlap their ``_ALIASES``."""
    formats = {name: ROW[name] for name in ROW.names or ()}
    if not has_wide_codes:
        formats |= dict.fromkeys(_CODE_FIELDS, np.dtype(np.int16))
    offsets: dict[str, int] = {}
    size = 0
    for name, dtype in formats.items():
        if name in _ALIASES and not has_counted_fields:
            offsets[name] = offsets[_ALIASES[name]]
        else:
            offsets[name], size = size, size + dtype.itemsize
    return np.dtype({"names": list(formats), "formats": list(formats.values()), "offsets": list(offsets.values())})


class RowStore:
    """A growable array of ROW records."""

    def __init__(self, has_wide_codes: bool = False, has_counted_fields: bool = False) -> None:
        self.row_count = 0
        self._options = has_wide_codes, has_counted_fields
        self._layout = _build_layout(*self._options)
        # Whole rows copy several times faster as plain bytes than field by field.
        self._cell_type = np.dtype((np.void, self._layout.itemsize))
        self._buffer = array("B")  # resized by ``realloc``, whereas a new NumPy array would briefly double the memory

    def take_rows(self, indices: Array) -> Array:
        """Return a new array of the ROW records at the 1-D ``indices``."""
        return self._get_cells().take(indices).view(self._layout).astype(ROW)

    def get_annotators(self, start: int, row_count: int) -> list[int]:
        rows = np.frombuffer(self._buffer, self._layout, row_count, start * self._layout.itemsize)
        annotators: list[int] = rows["annotator"].tolist()
        return annotators

    def append_with_row(self, start: int, row_count: int, index: int, row: tuple[int, ...]) -> None:
        """Append a copy of ``row_count`` rows from ``start``, with the fields ``row`` inserted at ``index``."""
        at, counted_at, answer, counted_code, annotator = row[:5]
        is_split = (at, answer) != (counted_at, counted_code)
        self._widen_layout(max(answer, counted_code, annotator) > _MAX_NARROW_CODE, is_split)
        cells = self._allocate_rows(row_count + 1)
        old = self._get_cells()[start : start + row_count]
        cells[:index], cells[index + 1 :] = old[:index], old[index:]
        np.frombuffer(cells, self._layout)[index] = row  # ``view`` checks overlapping fields in Python

    def append_rows(self, rows: Array) -> None:
        """Append the non-empty 1-D array ``rows`` of ROW records, first widening the layout if they need it."""
        self._widen_layout(
            any(np.count_nonzero(rows[name] > _MAX_NARROW_CODE) for name in _CODE_FIELDS),
            any(np.count_nonzero(rows[name] != rows[alias]) for name, alias in _ALIASES.items()),
        )
        self._allocate_rows(len(rows)).view(self._layout)[:] = rows

    def keep_rows(self, index_chunks: Iterable[Array]) -> None:
        """Remove in place every row whose index is not in ``index_chunks``, whose concatenation must be ascending."""
        kept_count = 0
        for indices in index_chunks:
            self._get_cells()[kept_count : kept_count + len(indices)] = self._get_cells().take(indices)
            kept_count += len(indices)
        del self._buffer[kept_count * self._layout.itemsize :]
        self.row_count = kept_count

    def copy(self) -> RowStore:
        duplicate = RowStore(*self._options)
        duplicate.row_count, duplicate._buffer = self.row_count, self._buffer[:]
        return duplicate

    @property
    def nbytes(self) -> int:
        return sys.getsizeof(self._buffer)

    def _widen_layout(self, has_wide_codes: bool, has_counted_fields: bool) -> None:
        options = has_wide_codes or self._options[0], has_counted_fields or self._options[1]
        if options != self._options:
            widened = RowStore(*options)
            widened._allocate_rows(self.row_count).view(widened._layout)[:] = self._get_cells().view(self._layout)
            vars(self).update(vars(widened))

    def _get_cells(self) -> Array:
        """Return a view of the rows. Resizing ``_buffer`` raises BufferError while one exists."""
        return np.frombuffer(self._buffer, self._cell_type)

    def _allocate_rows(self, row_count: int) -> Array:
        self._buffer.frombytes(bytes(row_count * self._layout.itemsize))
        self.row_count += row_count
        return self._get_cells()[self.row_count - row_count :]

"""Append-only columnar storage, and the objects of label values in it."""

from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from agreegate.core.arrays import MISSING_CODE, Array, GrowableArray, concatenate_ranges, find_unique
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.overlaps import Shapes, build_shapes
from agreegate.stats.ragged import RaggedIndex

COUNT_DTYPE = np.uint16  # holds the object count of two labels, each within limits.LABEL_OBJECTS
_DECODED_VALUES = 500  # at once; more would leave the processor cache and slow the garbage collector
_POLYGON_BYTES_PER_ENCODED_BYTE = 3


class TableRows:
    """Some rows of a table. A column is gathered on first use, which needs no lock. A slice must start at 0.

    With ``offsets`` the table is ragged: a column has a value per entry, and ``lists`` groups those by row.
    """

    def __init__(self, columns: dict[str, Array], rows: Array | slice, offsets: Array | None = None) -> None:
        self._columns, self._rows, self._offsets = columns, rows, offsets
        self._gathered: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        """The result must not be modified. Counts of type COUNT_DTYPE become floats, which cannot overflow."""
        if name not in self._gathered:
            column, entries = self._columns[name], self._rows if self._offsets is None else self._layout[1]
            values = column[entries] if isinstance(entries, slice) else column.take(entries)
            self._gathered[name] = values.astype(float) if values.dtype == COUNT_DTYPE else values
        return self._gathered[name]

    @property
    def lists(self) -> RaggedIndex:
        return self._layout[0]

    @cached_property
    def _layout(self) -> tuple[RaggedIndex, Array | slice]:
        offsets, rows = self._offsets, self._rows
        assert offsets is not None
        if isinstance(rows, slice):
            return RaggedIndex(offsets[: rows.stop + 1]), slice(offsets[rows.stop])
        starts = offsets.take(rows)
        lists = RaggedIndex.from_lengths(offsets[1:].take(rows) - starts)
        starts -= lists.offsets[:-1]
        entries = lists.broadcast_rows(starts)
        entries += np.arange(len(entries))
        return lists, entries


class ColumnTable:
    """Named columns of equal length. Appending never changes a view that was returned earlier."""

    def __init__(self, **dtypes: DTypeLike) -> None:
        self._columns = {name: GrowableArray(dtype) for name, dtype in dtypes.items()}
        self.size = 0

    def __getitem__(self, name: str) -> Array:
        return self._columns[name].get_view(self.size)

    def append_columns(self, size: int, **columns: Array) -> None:
        for name, values in columns.items():
            self._columns[name].get_view(self.size + size)[self.size :] = values
        self.size += size

    def take_rows(self, rows: Array | slice) -> TableRows:
        return TableRows({name: self[name] for name in self._columns}, rows)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns.values())


class RaggedTable(ColumnTable):
    """Columns whose entries are grouped into rows, in CSR layout."""

    def __init__(self, **dtypes: DTypeLike) -> None:
        super().__init__(**dtypes)
        self._offsets, self.row_count = GrowableArray(np.int64), 0

    @property
    def offsets(self) -> Array:
        return self._offsets.get_view(self.row_count + 1)

    def append_rows(self, lengths: Array, **columns: Array) -> None:
        self._offsets.get_view(self.row_count + len(lengths) + 1)[self.row_count + 1 :] = self.size + lengths.cumsum()
        self.append_columns(int(lengths.sum()), **columns)
        self.row_count += len(lengths)

    def get_ranges(self, rows: Array) -> tuple[Array, Array]:
        """Return the first entry and the entry count of each of ``rows``."""
        offsets = self.offsets
        starts = offsets.take(rows)
        return starts, offsets.take(rows + 1) - starts

    def get_entries(self, rows: Array) -> tuple[Array, Array]:
        """Return the concatenated entry indices of ``rows``, and their lengths."""
        starts, lengths = self.get_ranges(rows)
        return concatenate_ranges(starts, lengths), lengths

    def take_rows(self, rows: Array | slice) -> TableRows:
        return TableRows({name: self[name] for name in self._columns}, rows, self.offsets)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._offsets.nbytes


class ObjectTable(RaggedTable):
    """A row per distinct label value, and an entry per object. Row 0 is the empty label."""

    def __init__(self, category_ranks: Mapping[str, int]) -> None:
        super().__init__(**dict.fromkeys(Shapes._fields, float), category=np.int32)
        self._category_ranks = category_ranks
        self._rows: dict[bytes, int] = {b"": 0}
        self._rows_by_code: WeakKeyDictionary[Any, GrowableArray] = WeakKeyDictionary()  # by ValueSpace.encoder
        self._digests = GrowableArray(np.uint64)
        self._polygons: GrowableArray | None = None
        self._polygon_bytes = 0
        self.append_rows(np.zeros(1, np.int64))

    @property
    def shapes(self) -> Shapes:
        return Shapes(*map(self.__getitem__, Shapes._fields))

    @property
    def polygons(self) -> Array | None:
        """Per entry, its shapely geometry, or None for a box. None if no entry is a polygon."""
        return None if self._polygons is None else self._polygons.get_view(self.size)

    @property
    def digests(self) -> Array:
        """Per row, a hash of its value: an order that does not depend on the order of arrival."""
        return self._digests.get_view(self.row_count)

    def intern_values(self, space: ValueSpace, codes: Array) -> Array:
        """Return the row of the value of each of ``codes``, adding the values that are new."""
        values, rows_by_code = space.label_values, GrowableArray(np.int32, MISSING_CODE)
        if space.encoder is not None:
            rows_by_code = self._rows_by_code.setdefault(space.encoder, rows_by_code)
        known_rows = rows_by_code.get_view(len(values))
        rows = known_rows.take(codes)
        if rows.min(initial=0) == MISSING_CODE:
            new_codes = find_unique(codes[rows == MISSING_CODE])
            for start in range(0, len(new_codes), _DECODED_VALUES):
                block = new_codes[start : start + _DECODED_VALUES]
                known_rows[block] = self._intern_block([values[code] for code in block.tolist()])
            rows = known_rows.take(codes)
        return rows

    @property
    def nbytes(self) -> int:
        polygon_bytes = 0 if self._polygons is None else self._polygons.nbytes + self._polygon_bytes
        index_bytes = 100 * len(self._rows) + sum(rows.nbytes for rows in self._rows_by_code.values())
        return super().nbytes + self._digests.nbytes + index_bytes + polygon_bytes

    def _intern_block(self, values: list[Any]) -> list[int]:
        keys = [value.encoded if value else b"" for value in values]
        if new_values := {key: value for key, value in zip(keys, values, strict=True) if key not in self._rows}:
            self._append_values(list(new_values.values()))
        return list(map(self._rows.__getitem__, keys))

    def _append_values(self, values: list[Any]) -> None:
        decoded, keys = [value.decode() for value in values], [value.encoded for value in values]
        objects, first_row, first_entry = list(chain.from_iterable(decoded)), self.row_count, self.size
        shapes, polygons = build_shapes(objects)
        categories = np.array([self._category_ranks[entry["category"]] for entry in objects])
        self.append_rows(np.array(list(map(len, decoded))), category=categories, **shapes._asdict())
        if polygons is not None and self._polygons is None:
            self._polygons = GrowableArray(object)
            self._polygons.get_view(first_entry)[:] = None
        if self._polygons is not None:
            self._polygons.get_view(self.size)[first_entry:] = polygons
        if polygons is not None:
            self._polygon_bytes += _POLYGON_BYTES_PER_ENCODED_BYTE * sum(map(len, keys)) + 300 * len(objects)
        self.digests[first_row:] = np.frombuffer(
            b"".join([blake2b(key, digest_size=8).digest() for key in keys]), "<u8"
        )
        self._rows.update(zip(keys, range(first_row, self.row_count), strict=True))

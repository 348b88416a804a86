"""Array primitives, and dictionary encoding of values."""

import copy
import sys
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]

MISSING_CODE = -1
_MIN_KEYS_FOR_COMPARISON = 50
_MIN_KEYS_FOR_BITMAP = 2_000
_MIN_KEYS_FOR_PACKING = 1_000
_ARRAY_BYTES = 200  # the objects around an array's data
_CODE_BYTES = 32  # one int object
_REFERENCE_BYTES = 16  # a list entry, and the mean alignment padding of its object


def append_value(array: Array, value: int) -> Array:
    """Return a copy of the 1-D ``array`` with ``value`` appended, where MISSING_CODE indexes it. Keeps the dtype.

    >>> append_value(np.array([4, 7], np.int32), 0).take([1, MISSING_CODE])
    array([7, 0], dtype=int32)
    """
    return np.concatenate((array, np.array([value], array.dtype)))


def concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Return the indices of several ranges, concatenated. Both arrays have shape (range_count,).

    >>> concatenate_ranges(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    if len(starts) == 1:
        return np.arange(starts[0], starts[0] + lengths[0])
    ends = lengths.cumsum()
    indices: Array = (starts - ends + lengths).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def count_matches(keys: Array, value: int) -> int:
    """Count the entries of the 1-D ``keys`` that equal ``value``. A short list is faster than two array operations.

    >>> count_matches(np.array([4, 9, 4]), 4), count_matches(np.arange(100) % 4, 3)
    (2, 25)
    """
    if len(keys) < _MIN_KEYS_FOR_COMPARISON:
        return int(keys.tolist().count(value))
    return int(np.count_nonzero(keys == value))


def find_runs(sorted_keys: Array) -> tuple[Array, Array]:
    """Return the start and length of each run of equal values in the 1-D ``sorted_keys``.

    >>> [part.tolist() for part in find_runs(np.array([4, 4, 9]))]
    [[0, 2], [2, 1]]
    """
    changes = np.empty(len(sorted_keys) + 1, bool)
    changes[0] = changes[-1] = True
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=changes[1:-1])
    boundaries = changes.nonzero()[0]
    return boundaries[:-1], boundaries[1:] - boundaries[:-1]


def sort_keys(keys: Array) -> tuple[Array, Array]:
    """Return the stable sort order of the 1-D, non-negative 64-bit ``keys``, and the sorted keys.

    >>> [part.tolist() for part in sort_keys(np.array([9, 4, 9]))]
    [[1, 0, 2], [4, 9, 9]]
    """
    if len(keys) < _MIN_KEYS_FOR_PACKING:
        order = keys.argsort(kind="stable")
        return order, keys[order]
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys)), keys.copy()
    # Sorting values is four times faster than argsort, so each key's leading bits are sorted with its index appended.
    index_bits = len(keys).bit_length()
    dropped_bits = max(0, int(keys.max()).bit_length() + index_bits - 64)
    packed = keys.view(np.uint64) >> dropped_bits
    packed <<= index_bits
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    order = packed.view(np.int64) & ((1 << index_bits) - 1)
    if not dropped_bits:
        packed >>= index_bits
        return order, packed.view(keys.dtype)
    sorted_keys = keys.take(order, out=packed.view(keys.dtype), mode="clip")
    if (sorted_keys[1:] < sorted_keys[:-1]).any():  # they differ in the dropped bits; nearly sorted, so this is fast
        correction = sorted_keys.argsort(kind="stable")
        return order[correction], sorted_keys[correction]
    return order, sorted_keys


def find_unique(keys: Array) -> Array:
    """Return the sorted unique values of the 1-D ``keys``; several times faster than ``np.unique``."""
    if len(keys) < 2:
        return keys
    if len(keys) > _MIN_KEYS_FOR_BITMAP and keys.dtype.kind == "i":
        minimum, maximum = int(keys.min()), int(keys.max())
        if minimum == maximum:
            return keys[:1].copy()
        if maximum - minimum < 16 * len(keys):  # for dense codes, a bitmap is faster than sorting
            seen = np.zeros(maximum - minimum + 1, bool)
            seen[np.subtract(keys, minimum, dtype=np.int64) if minimum else keys] = True
            indices = seen.nonzero()[0]
            indices += minimum
            return indices.astype(keys.dtype, copy=False)
    sorted_keys = np.sort(keys)
    unique_keys: Array = sorted_keys[find_runs(sorted_keys)[0]]
    return unique_keys


def decode_codes(values: Sequence[Any], codes: Array) -> list[Any]:
    """Return the entry of ``values`` for each of ``codes``, or None for MISSING_CODE. Each entry is read once.

    >>> decode_codes(["a", ("b", "c")], np.array([1, MISSING_CODE, 0, 1]))
    [('b', 'c'), None, 'a', ('b', 'c')]
    """
    unique_codes, inverse = np.unique(codes, return_inverse=True)
    entries = [None if code == MISSING_CODE else values[code] for code in unique_codes.tolist()]
    cells: list[Any] = np.fromiter(entries, object, len(entries)).take(inverse).tolist()
    return cells


def group_rows(keys: Array) -> list[tuple[int, Array | slice]]:
    """Return each value of the 1-D ``keys`` with its row indices. A single value gets a slice, which copies nothing."""
    values = find_unique(keys).tolist()
    if len(values) <= 1:
        return [(value, slice(None)) for value in values]
    order = keys.argsort(kind="stable")
    return list(zip(values, np.split(order, keys[order].searchsorted(values[1:])), strict=True))


class GrowableArray:
    """An array that grows on demand, in amortised constant time."""

    def __init__(self, dtype: DTypeLike, fill: float = 0, width: tuple[int, ...] = ()) -> None:
        self._fill = fill
        self._cells: Array = np.empty((0, *width), dtype)

    def get_view(self, size: int) -> Array:
        """Return a writable view of the first ``size`` entries."""
        if size > len(self._cells):
            self.reserve_exactly(size + size // 4 + 16)
        return self._cells[:size]

    def reserve_exactly(self, capacity: int) -> None:
        """Grow to ``capacity`` entries, which is at least the current capacity."""
        # Zeroed pages cost no memory until they are written.
        known, cells = len(self._cells), np.zeros((capacity, *self._cells.shape[1:]), self._cells.dtype)
        cells[:known] = self._cells
        if self._fill:
            cells[known:] = self._fill
        self._cells = cells

    def get_fill_view(self, size: int) -> Array:
        """Return a read-only array of ``size`` entries with the fill value, without allocating them."""
        return np.broadcast_to(np.array(self._fill, self._cells.dtype), (size, *self._cells.shape[1:]))

    def copy(self) -> Self:
        duplicate = copy.copy(self)
        duplicate._cells = duplicate._cells.copy()
        return duplicate

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes


class LazyArray(GrowableArray):
    """A GrowableArray that allocates nothing until its first ``set_entries``."""

    def get_view(self, size: int) -> Array:
        """Return a view of the first ``size`` entries, for reading."""
        return super().get_view(size) if len(self._cells) or not size else self.get_fill_view(size)

    def set_entries(self, size: int, indices: Array | int, values: Array | int) -> None:
        """Assign ``values`` at ``indices``, which are below ``size``."""
        super().get_view(size)[indices] = values


def sum_nbytes(owner: object) -> int:
    """Return the bytes of the arrays among the attributes of ``owner``, and in lists there. Views are not counted."""
    total = 0
    for value in [*vars(owner).values()]:  # copied, because another thread may set an attribute
        for member in value if type(value) is list else (value,):
            if isinstance(member, GrowableArray) or (type(member) is np.ndarray and member.base is None):
                total += member.nbytes + _ARRAY_BYTES
    return total


class ValueEncoder[Value: Hashable]:
    """Maps distinct values to integer codes, from 0 in insertion order."""

    def __init__(self, values: Iterable[Value] = ()) -> None:
        self.values = list(values)
        self._measured = (0, 0)  # a count of values and their bytes; one tuple, because nbytes is read without a lock

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, code: int) -> Value:
        return self.values[code]

    @cached_property
    def _codes(self) -> dict[Value, int]:
        # Built on first use: computing estimates never looks up an item id.
        return dict(zip(self.values, range(len(self.values)), strict=True))

    def get_code(self, value: Value) -> int:
        return self._codes.get(value, MISSING_CODE) if self.values else MISSING_CODE

    def get_codes(self, values: Sequence[Value]) -> list[int]:
        return list(map(self._codes.get, values, repeat(MISSING_CODE)))

    def preview_codes(self, values: Sequence[Value]) -> tuple[Array, list[Value]]:
        """Return the codes that the distinct ``values`` would get if added, and the values that are new."""
        if not len(self):
            return np.arange(len(values)), list(values)
        codes = self.get_codes(values)
        new_values = [value for value, code in zip(values, codes, strict=True) if code == MISSING_CODE]
        previewed = np.array(codes, np.int64)
        if new_values:
            previewed[previewed == MISSING_CODE] = np.arange(len(self), len(self) + len(new_values))
        return previewed, new_values

    def add_values(self, new_values: Sequence[Value]) -> None:
        if "_codes" in vars(self):
            self._codes.update(zip(new_values, range(len(self), len(self) + len(new_values)), strict=True))
        self.values.extend(new_values)

    def copy(self) -> Self:
        duplicate = type(self)(self.values)
        duplicate._measured = self._measured
        if "_codes" in vars(self):
            duplicate._codes = self._codes.copy()
        return duplicate

    @property
    def nbytes(self) -> int:
        """The memory of the values and their index. Measures only the values added since the previous call."""
        value_count, value_bytes = self._measured
        if new_values := self.values[value_count:]:
            value_count, value_bytes = value_count + len(new_values), value_bytes + _measure_values(new_values)
            self._measured = value_count, value_bytes
        index_bytes = sys.getsizeof(self._codes) + _CODE_BYTES * value_count if "_codes" in vars(self) else 0
        return value_bytes + _REFERENCE_BYTES * value_count + index_bytes


def _measure_values(values: Sequence[Any]) -> int:
    """Return the bytes of ``values``, including the members of tuples."""
    if set(map(type, values)) == {str}:
        return sum(map(str.__sizeof__, values))  # several times faster than sys.getsizeof
    members = [member for value in values if isinstance(value, tuple) for member in value]
    return sum(map(sys.getsizeof, values)) + (_measure_values(members) if members else 0)


@dataclass(frozen=True)
class EncodedColumn:
    """A column as its distinct values and a code per row, so that each value is processed once."""

    values: list[Any]
    codes: Array

    @classmethod
    def from_values(cls, cells: Iterable[Any]) -> Self:
        """Encode hashable cells; None is missing.

        >>> column = EncodedColumn.from_values(["b", None, "a", "b"])
        >>> column.values, column.codes.tolist()
        (['b', 'a'], [0, -1, 1, 0])
        """
        cells = [None, *cells]
        seen = dict(zip(dict.fromkeys(cells), count(MISSING_CODE)))
        return cls(list(seen)[1:], np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells))[1:])

    @classmethod
    def from_constant(cls, value: Any, row_count: int) -> Self:
        return (
            cls([], np.full(row_count, MISSING_CODE, np.int32))
            if value is None
            else cls([value], np.zeros(row_count, np.int32))
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> Any:
        return None if self.codes[row] == MISSING_CODE else self.values[self.codes[row]]

    def to_list(self) -> list[Any]:
        return list(map([*self.values, None].__getitem__, self.codes.tolist()))

    def drop_unused_values(self) -> Self:
        used = np.zeros(len(self.values) + 1, bool)
        used[self.codes] = True
        used = used[:-1]
        if used.all():
            return self
        values = [self.values[code] for code in used.nonzero()[0].tolist()]
        return type(self)(values, self.map_codes(used.cumsum() - 1, dtype=np.int32))

    def map_codes(self, table: Sequence[int] | Array, missing: int = MISSING_CODE, dtype: type = np.int64) -> Array:
        """Return each row's entry in ``table``, which has shape (len(values),), or ``missing``."""
        padded: Array = np.empty(len(table) + 1, dtype)
        padded[:-1], padded[-1] = table, missing
        entries: Array = padded[self.codes]  # ``take`` would first copy the codes to 64 bits
        return entries

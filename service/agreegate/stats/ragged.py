"""Ragged arrays in CSR layout, so that one NumPy call processes all rows, and integer key utilities."""

from functools import cached_property
from typing import Self

import numpy as np

from agreegate.core.arrays import Array, concatenate_ranges, find_runs, sort_keys


class RaggedIndex:
    """Row ``i`` holds the entries from ``offsets[i]`` up to ``offsets[i + 1]``."""

    def __init__(self, offsets: Array) -> None:
        self.offsets = offsets
        self.row_count = len(offsets) - 1

    @classmethod
    def from_lengths(cls, lengths: Array) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        return cls(offsets)

    @classmethod
    def from_row_indices(cls, row_indices: Array, row_count: int) -> Self:
        """``row_indices`` has shape (entry_count,) and is ascending."""
        index = cls.from_lengths(np.bincount(row_indices, minlength=row_count))
        index.row_indices = row_indices
        return index

    @cached_property
    def lengths(self) -> Array:
        lengths: Array = self.offsets[1:] - self.offsets[:-1]
        return lengths

    @cached_property
    def row_indices(self) -> Array:
        return np.arange(self.row_count).repeat(self.lengths)

    @property
    def pair_count(self) -> int:
        """The number of ordered pairs of entries that share a row."""
        return int((self.lengths.astype(np.int64) ** 2).sum())

    def sum_rows(self, values: Array) -> Array:
        """Sum ``values`` from shape (entry_count,) to (row_count,)."""
        return sum_by_index(self.row_indices, values, self.row_count)

    def broadcast_rows(self, values: Array) -> Array:
        """Repeat ``values`` from shape (row_count,) to (entry_count,)."""
        return values.take(self.row_indices)

    def compute_running_sums(self, values: Array) -> Array:
        """Return the cumulative sums of ``values``, shape (entry_count,), restarting at each row."""
        sums = np.concatenate(([0.0], values.cumsum()))
        running_sums: Array = sums[1:] - self.broadcast_rows(sums.take(self.offsets[:-1]))
        return running_sums

    def take_rows(self, rows: Array) -> tuple[RaggedIndex, Array]:
        """Return a new index of ``rows``, and the indices of their entries in this one."""
        lengths = self.lengths.take(rows)
        return RaggedIndex.from_lengths(lengths), concatenate_ranges(self.offsets.take(rows), lengths)

    def list_later_pairs(self, entries: Array) -> tuple[Array, Array]:
        """Pair each of ``entries`` with every later entry of its row.

        >>> [side.tolist() for side in RaggedIndex(np.array([0, 3, 5])).list_later_pairs(np.arange(5))]
        [[0, 0, 1, 3], [1, 2, 2, 4]]
        """
        later_counts = self.offsets.take(self.row_indices.take(entries) + 1) - entries - 1
        return entries.repeat(later_counts), concatenate_ranges(entries + 1, later_counts)


class UniformIndex(RaggedIndex):
    """Rows of equal length, which are summed and broadcast without an index per entry."""

    def __init__(self, row_count: int, width: int) -> None:
        super().__init__(np.arange(row_count + 1) * width)
        self._width = width

    def sum_rows(self, values: Array) -> Array:
        table = values.reshape(self.row_count, self._width)
        # einsum has a higher cost per call, and a lower one per row.
        sums: Array = np.add.reduce(table, 1, float) if self.row_count == 1 else np.einsum("ij->i", table, dtype=float)
        return sums

    def broadcast_rows(self, values: Array) -> Array:
        return values.repeat(self._width)


def sum_by_index(indices: Array, values: Array, size: int) -> Array:
    """Sum ``values`` by ``indices`` into shape (size,). Unlike ``np.bincount``, returns floats for empty input too."""
    return np.bincount(indices, values, size).astype(float, copy=False)


def sum_by_runs(indices: Array, values: Array) -> Array:
    """As ``sum_by_index``, up to the highest index, and several times faster where equal ``indices`` are adjacent.

    >>> sum_by_runs(np.array([2, 2, 0, 2]), np.array([1, 2, 4, 8])).tolist()
    [4.0, 0.0, 11.0]
    """
    starts = find_runs(indices)[0]
    if 8 * len(starts) >= len(indices):
        return sum_by_index(indices, values, 0)
    return sum_by_index(indices.take(starts), np.add.reduceat(values, starts), 0)


def factorize_keys(keys: Array, bound: int) -> tuple[Array, Array]:
    """Return the sorted unique keys, and each key's index among them. ``keys`` lie in ``range(bound)``.

    >>> [array.tolist() for array in factorize_keys(np.array([9, 4, 9]), 10)]
    [[4, 9], [1, 0, 1]]
    """
    if bound <= 4 * len(keys) + 4096:
        is_present = np.zeros(bound, bool)
        is_present[keys] = True
        unique_keys = is_present.nonzero()[0]
        indices = np.empty(bound, np.int64)
        indices[unique_keys] = np.arange(len(unique_keys))
        return unique_keys, indices.take(keys)
    order, sorted_keys = sort_keys(keys.astype(np.int64, copy=False))
    starts, lengths = find_runs(sorted_keys)
    indices = np.empty(len(keys), np.int64)
    indices[order] = np.arange(len(starts)).repeat(lengths)
    return sorted_keys.take(starts), indices


def split_into_blocks(costs: Array, budget: int) -> list[slice]:
    """Split ``costs`` into consecutive slices that each sum to under ``budget``, excluding their last element.

    >>> split_into_blocks(np.array([1, 1, 9, 1]), 3)
    [slice(0, 3, None), slice(3, 4, None)]
    """
    if len(costs) > 0 and costs.sum() < budget:
        return [slice(0, len(costs))]
    starts, lengths = find_runs((costs.cumsum() - costs) // budget)
    return [slice(start, start + length) for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)]


def combine_keys(major: Array, minor: Array, minor_bound: int) -> Array:
    """Return one key per pair, which sorts by ``major`` first and which ``divmod(key, minor_bound)`` splits again."""
    keys: Array = np.multiply(major, minor_bound, dtype=np.int64)
    keys += minor
    return keys

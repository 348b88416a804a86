"""The labels on each row of a sample: by annotator, or as counts per value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from agreegate.core.arrays import Array, find_runs
from agreegate.stats.ragged import RaggedIndex, UniformIndex, combine_keys, factorize_keys, sum_by_index
from agreegate.stats.samples import PerSubset, WeightedSample

# From this many entries on, SciPy's sparse products repay their import and setup time.
_MIN_SPARSE_ENTRIES = 60_000


class MarginalIndex:
    """One slot per (subset, value code), in that order. ``slot`` has the slot of each input entry."""

    def __init__(self, subsets: Array | None, subset_count: int, codes: Array, code_count: int) -> None:
        keys = codes if subsets is None or subset_count == 1 else combine_keys(subsets, codes, code_count)
        self.lists: RaggedIndex
        if subset_count * code_count <= len(keys) + 32:
            self.slot, self.lists = keys, UniformIndex(subset_count, code_count)
            self.codes = np.arange(code_count) if subset_count == 1 else np.tile(np.arange(code_count), subset_count)
        else:
            slot_keys, self.slot = factorize_keys(keys, subset_count * code_count)
            slot_subsets, self.codes = np.divmod(slot_keys, max(code_count, 1))
            self.lists = RaggedIndex.from_row_indices(slot_subsets, subset_count)

    @classmethod
    def from_codes(cls, codes: Array, subset_count: int) -> Self:
        """Return the slots of a table in which every subset has each of the ascending ``codes``."""
        index = cls(None, 1, np.arange(subset_count * len(codes)), subset_count * len(codes))
        index.lists, index.codes = UniformIndex(subset_count, len(codes)), np.tile(codes, subset_count)
        return index

    def repeat_subsets(self, count: int) -> MarginalIndex:
        """Return the slots of ``count`` consecutive copies of the subsets."""
        index, lengths = MarginalIndex.from_codes(self.codes, count), np.tile(self.lists.lengths, count)
        is_uniform = isinstance(self.lists, UniformIndex)
        index.lists = UniformIndex(len(lengths), int(lengths[0])) if is_uniform else RaggedIndex.from_lengths(lengths)
        return index

    def normalize_totals(self, totals: Array) -> Array:
        """Scale ``totals``, shape (slot_count,), so that each subset's sum to one."""
        lists = self.lists
        if lists.row_count == 1:
            shares: Array = totals / max(float(np.add.reduce(totals)), 1e-300)
        else:
            shares = totals / lists.broadcast_rows(np.maximum(lists.sum_rows(totals), 1e-300))
        return shares

    def has_variation(self, shares: Array) -> Array:
        """Return whether each subset has more than one value. Rounding error hides this in a sum of distances."""
        return self.lists.sum_rows(shares > 0) > 1


@dataclass
class ValueCounts:
    """Per row, a list of value codes in ascending order and the number of labels with each."""

    sample: WeightedSample
    lists: RaggedIndex
    codes: Array  # shape (entry_count,), as is ``count``
    count: Array
    sizes: Array  # labels per row
    code_count: int  # the exclusive upper bound of the codes
    matching_pair_counts: Array | None = None  # the result of ``count_matching_pairs``, if precomputed
    # The table of count vectors that the rows come from, and their codes in it, or None for all. A key for caches.
    origin: tuple[Any, Array | None] | None = None
    text_lengths: Array | None = None  # per row, the length of its item's text; negative if it has none

    def __post_init__(self) -> None:
        self.count, self.sizes = self.count.astype(float, copy=False), self.sizes.astype(float, copy=False)

    def take_rows(self, rows: Array, sample: WeightedSample) -> ValueCounts:
        lists, entries = self.lists.take_rows(rows)
        codes, counts = self.codes.take(entries), self.count.take(entries)
        result = ValueCounts(sample, lists, codes, counts, self.sizes.take(rows), self.code_count)
        if self.origin is not None:
            table, vectors = self.origin
            result.origin = table, rows if vectors is None else vectors.take(rows)
        if self.text_lengths is not None:
            result.text_lengths = self.text_lengths.take(rows)
        return result

    def get_row_statistic(self, name: str, compute: Callable[[ValueCounts], Array]) -> Array:
        """Return ``compute(self)``, a number per row that depends only on its labels. ``origin`` caches it."""
        if self.origin is None:
            return compute(self)
        table, vectors = self.origin
        vectors, cache = np.arange(self.lists.row_count) if vectors is None else vectors, table.get_statistic(name)
        values: Array = cache.take(vectors)
        if len(rows := np.flatnonzero(np.isnan(values))):
            unknown = self if len(rows) == len(values) else self.take_rows(rows, WeightedSample(np.ones(len(rows))))
            values[rows] = cache[vectors.take(rows)] = compute(unknown)
        return values

    @cached_property
    def marginals(self) -> MarginalIndex:
        subsets = None if self.sample.subset_count == 1 else self.lists.broadcast_rows(self.sample.subset_index)
        return MarginalIndex(subsets, self.sample.subset_count, self.codes, self.code_count)

    def count_marginals(self, weight: Array) -> Array:
        """Return the label count of each marginal slot. ``weight`` has shape (row_count,)."""
        if len(self.count) < _MIN_SPARSE_ENTRIES:
            return sum_by_index(
                self.marginals.slot, self.lists.broadcast_rows(weight) * self.count, len(self.marginals.codes)
            )
        totals: Array = self._matrix.T @ weight
        return totals

    def sum_over_labels(self, values: Array) -> Array:
        """Sum ``values``, shape (slot_count,), over each row's labels."""
        if len(self.count) < _MIN_SPARSE_ENTRIES:
            return self.lists.sum_rows(values.take(self.marginals.slot) * self.count)
        sums: Array = self._matrix @ values
        return sums

    def count_coincidences(self) -> tuple[Array, Array, Array]:
        """Return ``build_cross_table`` of all ordered pairs of labels on one item."""
        first, second = self.lists.list_later_pairs(np.arange(len(self.codes)))
        totals = self.lists.broadcast_rows(self.sample.weight) * self.count
        off_diagonal, diagonal = totals.take(first) * self.count.take(second), totals * (self.count - 1)
        first, second = self.codes.take(first), self.codes.take(second)
        rows, columns = np.concatenate((first, second, self.codes)), np.concatenate((second, first, self.codes))
        return build_cross_table(rows, columns, np.concatenate((off_diagonal, off_diagonal, diagonal)), self.code_count)

    def list_entry_pairs(self) -> tuple[Array, Array]:
        """Return the entry indices of each unordered pair of distinct values in a row."""
        return self.lists.list_later_pairs(np.arange(len(self.codes)))

    def sum_pair_values(self, first: Array, second: Array, forward: Array, backward: Array) -> Array:
        """Sum, per entry, a value of each of ``list_entry_pairs`` over the row's other labels.

        ``forward`` counts toward the entry in ``first``, and ``backward`` toward the one in ``second``.
        """
        sums = sum_by_index(first, forward * self.count.take(second), len(self.codes))
        sums += sum_by_index(second, backward * self.count.take(first), len(self.codes))
        return sums

    def count_matching_pairs(self) -> Array:
        """Return how many ordered pairs of a row's labels are equal, counting each label with itself."""
        if self.matching_pair_counts is not None:
            return self.matching_pair_counts
        squares = self.count * self.count
        return np.add.reduceat(squares, self.lists.offsets[:-1]) if len(squares) else np.zeros(self.lists.row_count)

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csr_array

        shape = (self.lists.row_count, len(self.marginals.codes))
        return csr_array((self.count, self.marginals.slot, self.lists.offsets), shape)


@dataclass
class Ratings:
    """Per row, a list of annotators in ascending order and the value code of each, both of shape (entry_count,)."""

    sample: WeightedSample
    lists: RaggedIndex
    annotator: Array
    codes: Array
    code_count: int

    @staticmethod
    def from_pairs(sample: WeightedSample, first: Array, second: Array, code_count: int) -> Ratings:
        lists = RaggedIndex(np.arange(0, 2 * len(first) + 1, 2))
        return _PairRatings(
            sample, lists, np.tile([0, 1], len(first)), np.column_stack((first, second)).ravel(), code_count
        )

    def take_rows(self, rows: Array, sample: WeightedSample) -> Ratings:
        lists, entries = self.lists.take_rows(rows)
        return Ratings(sample, lists, self.annotator.take(entries), self.codes.take(entries), self.code_count)

    def split_pair(self, first: int) -> tuple[Array, Array]:
        """With two annotators, return each row's code from the annotator ``first`` and from the other."""
        starts = self.lists.offsets[:-1]
        is_swapped = self.annotator.take(starts) != first
        return self.codes.take(starts + is_swapped), self.codes.take(starts + ~is_swapped)

    @cached_property
    def value_counts(self) -> ValueCounts:
        keys = combine_keys(self.lists.row_indices, self.codes, self.code_count)
        keys.sort()
        starts, counts = find_runs(keys)
        rows, codes = self.lists.row_indices.take(starts), keys.take(starts)
        codes -= rows * self.code_count
        lists = RaggedIndex.from_row_indices(rows, self.lists.row_count)
        return ValueCounts(self.sample, lists, codes, counts, self.lists.lengths, self.code_count)

    @cached_property
    def annotator_index(self) -> MarginalIndex:
        """One slot per (subset, annotator)."""
        subsets, bound = self.lists.broadcast_rows(self.sample.subset_index), int(self.annotator.max(initial=0)) + 1
        return MarginalIndex(subsets, self.sample.subset_count, self.annotator, bound)

    @cached_property
    def annotator_label_counts(self) -> Array:
        index = self.annotator_index
        return sum_by_index(index.slot, self.lists.broadcast_rows(self.sample.weight), len(index.codes))

    @cached_property
    def annotator_count(self) -> PerSubset:
        return self.annotator_index.lists.sum_rows(self.annotator_label_counts > 0)

    @property
    def is_complete(self) -> PerSubset:
        """Whether every annotator of a subset labelled all its items."""
        return self.sample.sum_subsets(self.lists.lengths) == self.annotator_count * self.sample.size


class _PairRatings(Ratings):
    """Two labels per row, which are counted without sorting."""

    @cached_property
    def value_counts(self) -> ValueCounts:
        first, second = self.codes[0::2], self.codes[1::2]
        codes, is_equal = np.empty(len(self.codes), np.int64), first == second
        codes[0::2], codes[1::2] = np.minimum(first, second), np.maximum(first, second)
        is_distinct, lengths = np.ones(len(codes), bool), 2 - is_equal
        is_distinct[1::2] = ~is_equal
        lists, counts = RaggedIndex.from_lengths(lengths), (is_equal + 1.0).repeat(lengths)
        return ValueCounts(self.sample, lists, codes[is_distinct], counts, self.lists.lengths, self.code_count)


def build_cross_table(rows: Array, columns: Array, weight: Array, code_count: int) -> tuple[Array, Array, Array]:
    """Return the row, column and total ``weight`` of each nonzero cell, in row-major order."""
    keys, cells = factorize_keys(combine_keys(rows, columns, code_count), code_count * code_count)
    totals = sum_by_index(cells, weight, len(keys))
    rows, columns = np.divmod(keys[totals > 0], max(code_count, 1))
    return rows, columns, totals[totals > 0]

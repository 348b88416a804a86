"""Sampling designs, as weighted rows.

A row represents all the items that have one label pattern. Rows belong to *subsets* (strata, periods, pairs, bootstrap
draws), and every statistic is computed for all subsets at once. Array arguments have shape (row_count,). A PerSubset
value has shape (subset_count,), or is a scalar if there is one subset.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agreegate.core.arrays import Array, concatenate_ranges, find_runs
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys, sum_by_index

type PerSubset = Any

_MIN_THREADED_ROWS = 10_000  # from here on dot starts BLAS's threads, which costs more than the sum
_MIN_RUN_ROWS, _MIN_RUN_LENGTH = 10_000, 8  # with fewer rows, or shorter runs on average, bincount is as fast


class _Runs(NamedTuple):
    """The runs of adjacent rows in one subset."""

    starts: Array
    lengths: Array
    subsets: Array
    has_unit_weights: bool


class WeightedSample:
    """Independent items. ``weight`` is each row's observation count, and ``subsets`` its subset index."""

    is_independent = True
    needs_errors = True

    def __init__(self, weight: Array, subsets: Array | None = None, subset_count: int = 1) -> None:
        self.weight, self.subset_count = weight.astype(float, copy=False), subset_count
        self.is_divided = subsets is not None  # possibly into a single subset
        self._subsets = subsets = None if subset_count == 1 else subsets
        self._runs = self._find_runs()
        self.size: PerSubset = self.weight.sum() if subsets is None else self._sum_by_subset(subsets, self.weight)

    @property
    def subset_index(self) -> Array:
        return np.zeros(len(self.weight), np.int64) if self._subsets is None else self._subsets

    @property
    def item_count(self) -> PerSubset:
        return self.size

    @property
    def observations_per_label(self) -> PerSubset:
        """The number of observations that one wrong label affects."""
        return 1

    def sum_subsets(self, values: Array) -> PerSubset:
        """Sum ``values`` over each subset's observations."""
        if self._subsets is None:
            if len(self.weight) < _MIN_THREADED_ROWS:
                return self.weight.dot(values)
            return np.einsum("i,i", self.weight, values)
        is_weighted = self._runs is None or not self._runs.has_unit_weights
        return self._sum_by_subset(self._subsets, self.weight * values if is_weighted else values)

    def compute_mean(self, values: Array) -> PerSubset:
        return self.sum_subsets(values) / self.size

    def broadcast_subsets(self, values: PerSubset) -> Any:
        """Repeat each subset's value for its rows. A scalar is returned unchanged."""
        if self._subsets is None or np.ndim(values) == 0:
            return values
        runs = self._runs
        return values.take(self._subsets) if runs is None else values.take(runs.subsets).repeat(runs.lengths)

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        """Sum ``values`` within each cluster, and return the sum of the squares."""
        return self.sum_subsets(values * values)

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        """Return the number of clusters and the sum of their squared sizes, over all rows or those in ``mask``."""
        size = self.size if mask is None else self.sum_subsets(mask)
        return size, size

    def take_rows(self, rows: Array, subsets: Array | None = None, subset_count: int = 1) -> WeightedSample:
        """Return ``rows`` in new ``subsets``. A row may be in several subsets, but only once in each."""
        return WeightedSample(self.weight.take(rows), subsets, subset_count)

    def mask_rows(self, mask: Array) -> WeightedSample:
        """Return the same rows, with zero weight where ``mask`` is false."""
        return _MaskedSample(self, mask)

    def merge_rows(self, keys: Array, bound: int) -> tuple[WeightedSample, Array]:
        """Merge rows with equal ``keys``, which must share a subset. Also returns one source row per merged row."""
        unique_keys, merged_rows = factorize_keys(keys, bound)
        source_rows = np.empty(len(unique_keys), np.int64)
        source_rows[merged_rows] = np.arange(len(merged_rows))
        weight, subsets = sum_by_index(merged_rows, self.weight, len(unique_keys)), self.subset_index.take(source_rows)
        if self.is_independent:
            return WeightedSample(weight, subsets, self.subset_count), source_rows
        return _MergedSample(weight, subsets, self, merged_rows), source_rows

    def _find_runs(self) -> _Runs | None:
        """Return the runs if they are long: summing them is several times faster than bincount."""
        subsets = self._subsets
        if subsets is None or len(subsets) < _MIN_RUN_ROWS:
            return None
        if _MIN_RUN_LENGTH * np.count_nonzero(subsets[1:] != subsets[:-1]) > len(subsets):
            return None
        starts, lengths = find_runs(subsets)
        return _Runs(starts, lengths, subsets.take(starts), bool((self.weight == 1).all()))

    def _sum_by_subset(self, subsets: Array, values: Array) -> Array:
        if (runs := self._runs) is not None:
            subsets, values = runs.subsets, np.add.reduceat(values, runs.starts, dtype=float)
        return sum_by_index(subsets, values, self.subset_count)


class Membership(NamedTuple):
    """Each item's label pattern and cluster, both of shape (item_count,)."""

    patterns: Array
    clusters: Array
    pattern_count: int


class ClusteredSample(WeightedSample):
    """Items in clusters, such as the sentences of one document. Without ``patterns``, row ``i`` has pattern ``i``."""

    is_independent = False

    def __init__(
        self,
        weight: Array,
        subsets: Array | None,
        subset_count: int,
        members: Membership,
        patterns: Array | None = None,
    ) -> None:
        super().__init__(weight, subsets, subset_count)
        self._members, self._patterns = members, patterns

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        sums = self._sum_cells(values)
        return self._sum_cell_products(sums, sums)

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._cluster_counts if mask is None else self._count_cells(self._sum_cells(mask))

    def take_rows(self, rows: Array, subsets: Array | None = None, subset_count: int = 1) -> WeightedSample:
        patterns = rows if self._patterns is None else self._patterns.take(rows)
        return ClusteredSample(self.weight.take(rows), subsets, subset_count, self._members, patterns)

    def get_observations(self) -> tuple[Array, Array]:
        """Return the row and the cluster of each item, once per row that contains it, in item order."""
        members = self._members
        if self._patterns is None:
            return members.patterns, members.clusters
        rows = RaggedIndex.from_lengths(np.bincount(self._patterns, minlength=members.pattern_count))
        lengths = rows.lengths.take(members.patterns)
        entries = concatenate_ranges(rows.offsets.take(members.patterns), lengths)
        return self._patterns.argsort().take(entries), members.clusters.repeat(lengths)

    def sum_cluster_sizes(self) -> Array:
        """Return, per row, the sum over its items of the size of their clusters."""
        patterns, clusters, pattern_count = self._members
        sums = sum_by_index(patterns, np.bincount(clusters).take(clusters), pattern_count)
        return sums if self._patterns is None else sums.take(self._patterns)

    @cached_property
    def _cluster_counts(self) -> tuple[PerSubset, PerSubset]:
        _, cells, cell_count, _ = self._cells
        return self._count_cells(np.bincount(cells, minlength=cell_count))

    @cached_property
    def _cells(self) -> tuple[Array, Array, int, Array | None]:
        """Each observation's row and cell, the cell count, and each cell's subset. A cell is a (cluster, subset) pair.

        The last is None if the cells form a dense table of clusters by subsets.
        """
        rows, clusters = self.get_observations()
        cell_count = (int(clusters.max(initial=0)) + 1) * self.subset_count
        if self._subsets is None:
            return rows, clusters.astype(np.int64, copy=False), cell_count, None
        cells = combine_keys(clusters, self._subsets.take(rows), self.subset_count)
        if cell_count <= 3 * len(rows):
            return rows, cells, cell_count, None
        keys, cells = factorize_keys(cells, cell_count)
        return rows, cells, len(keys), keys % self.subset_count

    def _sum_cells(self, values: Array) -> Array:
        rows, cells, cell_count, _ = self._cells
        return sum_by_index(cells, values.take(rows), cell_count)

    def _count_cells(self, sizes: Array) -> tuple[PerSubset, PerSubset]:
        is_present = (sizes > 0).astype(np.int32)
        return self._sum_cell_products(is_present, is_present), self._sum_cell_products(sizes, sizes)

    def _sum_cell_products(self, first: Array, second: Array) -> Array:
        if (subsets := self._cells[3]) is not None:
            return sum_by_index(subsets, first * second, self.subset_count)
        sums: Array = np.einsum("cp,cp->p", first.reshape(-1, self.subset_count), second.reshape(-1, self.subset_count))
        return sums.astype(float, copy=False)


class _MergedSample(WeightedSample):
    is_independent = False

    def __init__(self, weight: Array, subsets: Array, source: WeightedSample, merged_rows: Array) -> None:
        super().__init__(weight, subsets, source.subset_count)
        self._source, self._merged_rows = source, merged_rows

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        return self._source.sum_cluster_squares(values.take(self._merged_rows))

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._source.count_clusters(None if mask is None else mask.take(self._merged_rows))


class _MaskedSample(WeightedSample):
    def __init__(self, source: WeightedSample, mask: Array) -> None:
        super().__init__(source.weight * mask, source.subset_index, source.subset_count)
        self._source, self._mask, self.is_independent = source, mask, source.is_independent

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        return self._source.sum_cluster_squares(values * self._mask)

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._source.count_clusters(self._mask)


class RepeatedMeasuresSample(WeightedSample):
    """Several observations of each item, such as one label paired with each of the others.

    ``lists`` maps each row of ``source`` to its rows here, and each of those represents ``counts`` observations.
    """

    is_independent = False

    def __init__(self, source: WeightedSample, lists: RaggedIndex, counts: Array) -> None:
        weight = lists.broadcast_rows(source.weight) * counts
        super().__init__(weight, lists.broadcast_rows(source.subset_index), source.subset_count)
        self._source, self._lists, self._counts, self._sizes = source, lists, counts, lists.sum_rows(counts)

    @property
    def item_count(self) -> PerSubset:
        return self._source.item_count

    @property
    def observations_per_label(self) -> PerSubset:
        return self._source.sum_subsets(self._sizes**2) / self.size

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        return self._source.sum_cluster_squares(self._lists.sum_rows(values * self._counts))

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._cluster_counts

    @cached_property
    def _cluster_counts(self) -> tuple[PerSubset, PerSubset]:
        (cluster_count, squared_cluster_sizes), sizes = self._source.count_clusters(), self._sizes
        if len(sizes) and sizes.min() == sizes.max():
            return cluster_count, squared_cluster_sizes * sizes[0] ** 2
        return cluster_count, self._source.sum_cluster_squares(sizes)


class NestedSample(WeightedSample):
    """Each row is one observation of every item in the row ``parents`` of ``source``."""

    is_independent = False

    def __init__(self, source: WeightedSample, parents: Array, subsets: Array) -> None:
        super().__init__(source.weight.take(parents), subsets, source.subset_count)
        self.source, self._parents = source, parents

    @cached_property
    def parent_sizes(self) -> Array:
        """Per row of ``source``, its observation count."""
        return np.bincount(self._parents, minlength=len(self.source.weight)).astype(float)

    def sum_parents(self, values: Array) -> Array:
        """Sum ``values`` by the rows of ``source``."""
        return sum_by_index(self._parents, values, len(self.source.weight))

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        return self.source.sum_cluster_squares(self.sum_parents(values))

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._cluster_counts if mask is None or mask.all() else self._count_clusters(self.sum_parents(mask))

    @cached_property
    def _cluster_counts(self) -> tuple[PerSubset, PerSubset]:
        return self._count_clusters(self.parent_sizes)

    def _count_clusters(self, sizes: Array) -> tuple[PerSubset, PerSubset]:
        return self.source.count_clusters(sizes > 0)[0], self.source.sum_cluster_squares(sizes)


class ComplementedSample(WeightedSample):
    """Subsets that each cover all of ``full``: the rows of ``partial``, then a row per subset for its other items."""

    def __init__(self, partial: WeightedSample, full: WeightedSample) -> None:
        remaining = np.broadcast_to(full.size - partial.size, partial.subset_count)
        subsets = np.concatenate((partial.subset_index, np.arange(partial.subset_count)))
        super().__init__(np.concatenate((partial.weight, remaining)), subsets, partial.subset_count)
        self._partial, self._full, self.is_independent = partial, full, full.is_independent

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        partial = self._partial
        if not isinstance(partial, ClusteredSample):
            return super().sum_cluster_squares(values)
        # A cluster's sum is its size times the complement row's value, plus the excess of its rows in ``partial``.
        base = values[len(partial.weight) :]
        excess = values[: len(partial.weight)] - partial.broadcast_subsets(base)
        cross_term = sum_by_index(partial.subset_index, excess * partial.sum_cluster_sizes(), partial.subset_count)
        squares = base**2 * self._full.count_clusters()[1] + 2 * base * cross_term + partial.sum_cluster_squares(excess)
        return np.maximum(squares, 0)

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._full.count_clusters()

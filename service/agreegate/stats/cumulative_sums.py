"""Sums of per-item features over each period and all earlier ones, without a copy of the items for each period."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.cumulative import find_first_subsets
from agreegate.stats.ragged import combine_keys, factorize_keys, sum_by_index
from agreegate.stats.samples import ClusteredSample, PerSubset, WeightedSample
from agreegate.stats.sparse import SparseMatrix, build_column, build_matrix

_BLOCK_SLOTS, _MAX_BLOCK_POINTS = 330_000, 16
_CHUNK_CELLS = 16_384  # cells processed at once
_MAX_GRAM_FEATURES, _MAX_CLUSTER_SUMS = 64, 4_000_000
_GRAM_COST = 12  # of a cell for each feature, in units of one entry of a sparse product at one point
_CANCELLATION = 1e-13  # a sum under this share of its terms' magnitude is rounding error


def split_points(point_count: int, feature_count: int) -> list[range]:
    """Split the points into blocks whose tables of ``feature_count`` columns fit in the processor's cache."""
    size = min(max(_BLOCK_SLOTS // feature_count, 1), _MAX_BLOCK_POINTS)
    return [range(first, min(first + size, point_count)) for first in range(0, point_count, size)]


class CumulativeDesign:
    """The items of ``periods``, whose rows are in time order, with one *point* for each period in ``window``.

    A *cell* is a row, or for clustered items those of one cluster in one period. Cells are in time order.
    """

    def __init__(self, periods: WeightedSample, window: range) -> None:
        self.points = find_first_subsets(periods, window)
        self.weight, self.point_count = periods.weight[: len(self.points)], len(window)
        self.clusters: Array | None = None
        self.cluster_count, self._members = 0, None
        if isinstance(periods, ClusteredSample):
            self._merge_clusters(periods)
        self.offsets = self.points.searchsorted(np.arange(self.point_count + 1))
        self._item_counts = FeatureSums(self, build_column(np.ones(len(periods.weight))))

    def merge_rows(self, features: SparseMatrix) -> SparseMatrix:
        """Return ``features``, which has a row for each row of the periods, with a row for each cell."""
        return features if self._members is None else self._members @ features

    def build_sample(self, block: range) -> WeightedSample:
        """Return a sample with one row for each point of ``block``. It supports only counts, not sums of squares."""
        sizes = self._item_counts.get_totals(block)[:, 0]
        if self.clusters is None:
            return WeightedSample(sizes, np.arange(len(block)), len(block))
        squares = self._item_counts.sum_squares(block, np.ones((len(block), 1)))
        return _PointSample(sizes, self._cluster_counts[block.start : block.stop], squares)

    def _merge_clusters(self, periods: ClusteredSample) -> None:
        from scipy.sparse import csr_array

        rows, clusters = periods.get_observations()
        is_included = rows < len(self.points)
        rows, clusters = rows[is_included], clusters[is_included]
        used, clusters = factorize_keys(clusters, int(clusters.max()) + 1)
        self.cluster_count = count = len(used)
        keys, cells = factorize_keys(combine_keys(self.points.take(rows), clusters, count), self.point_count * count)
        indices = cells.astype(np.int32), rows.astype(np.int32)
        self._members = csr_array((np.ones(len(rows)), indices), (len(keys), len(periods.weight)))
        self.points, self.clusters = np.divmod(keys, count)
        self.weight, first_points = np.ones(len(keys)), np.full(count, self.point_count)
        np.minimum.at(first_points, self.clusters, self.points)
        self._cluster_counts = np.bincount(first_points, minlength=self.point_count).cumsum()


class _PointSample(WeightedSample):
    is_independent = False

    def __init__(self, sizes: Array, cluster_counts: Array, squared_cluster_sizes: Array) -> None:
        super().__init__(sizes, np.arange(len(sizes)), len(sizes))
        self._cluster_counts = cluster_counts, squared_cluster_sizes

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._cluster_counts


class FeatureSums:
    """Cumulative sums of ``features``, which has a row for each row of the periods of ``design``.

    Blocks of points must be requested in order and without gaps. With few features, sums of squares come from a running
    Gram matrix, in one pass over the cells. Otherwise each block takes one sparse product with the cells up to it.
    """

    def __init__(self, design: CumulativeDesign, features: SparseMatrix, needs_squares: bool = True) -> None:
        self._points, self._weight, self._clusters = design.points, design.weight, design.clusters
        self._offsets, self._cluster_count = design.offsets, design.cluster_count
        self._matrix, self._width = design.merge_rows(features), features.shape[1]
        self._block, self._totals = range(0), np.zeros((1, self._width))
        is_narrow = self._width <= _MAX_GRAM_FEATURES and self._width * self._cluster_count <= _MAX_CLUSTER_SUMS
        is_cheaper = _GRAM_COST * self._width * self._matrix.shape[0] <= design.point_count * self._matrix.nnz
        self._has_gram = needs_squares and is_narrow and is_cheaper
        if self._has_gram:
            self._grams = np.zeros((1, self._width, self._width))
            self._cluster_sums = np.zeros((self._cluster_count, self._width))

    def get_totals(self, block: range) -> Array:
        """Return the sum of each feature at each point, of shape (len(block), feature_count)."""
        if block != self._block:
            self._block = block
            self._add_totals(block)
            if self._has_gram:
                self._add_grams(block)
        return self._totals

    def sum_squares(self, block: range, coefficients: Array) -> Array:
        """Return, per point, the sum of the clusters' squared sums of the features times that point's coefficients.

        ``coefficients`` has shape (len(block), feature_count).
        """
        self.get_totals(block)
        if not self._has_gram:
            return self._sum_products(block, np.ascontiguousarray(coefficients.T))
        terms = self._grams * coefficients[:, None, :] * coefficients[:, :, None]
        squares = terms.sum(axis=(1, 2))
        sums: Array = np.where(squares < _CANCELLATION * np.abs(terms).sum(axis=(1, 2)), 0.0, squares)
        return sums

    @cached_property
    def _chunks(self) -> list[tuple[slice, SparseMatrix]]:
        return list(self._iter_chunks(0, len(self._points), max(_CHUNK_CELLS, self._cluster_count)))

    def _add_totals(self, block: range) -> None:
        start, stop = self._offsets[block.start], self._offsets[block.stop]
        offsets = self._matrix.indptr[start : stop + 1]
        entries, lengths = slice(offsets[0], offsets[-1]), np.diff(offsets)
        keys = ((self._points[start:stop] - block.start) * self._width).repeat(lengths) + self._matrix.indices[entries]
        values = self._weight[start:stop].repeat(lengths) * self._matrix.data[entries]
        previous = self._totals[-1]
        self._totals = sum_by_index(keys, values, len(block) * self._width).reshape(len(block), self._width)
        for totals in self._totals:  # faster than cumsum along the first axis
            totals += previous
            previous = totals

    def _add_grams(self, block: range) -> None:
        changes = np.zeros((len(block), self._width, self._width))
        start, stop = int(self._offsets[block.start]), int(self._offsets[block.stop])
        for chunk, matrix in self._iter_chunks(start, stop, _CHUNK_CELLS):
            table = matrix.toarray()
            for point in range(self._points[chunk.start], self._points[chunk.stop - 1] + 1):
                cells = slice(max(self._offsets[point], chunk.start), min(self._offsets[point + 1], chunk.stop))
                new = table[cells.start - chunk.start : cells.stop - chunk.start]
                if self._clusters is None:
                    changes[point - block.start] += new.T @ (new * self._weight[cells, None])
                    continue
                before = self._cluster_sums.take(self._clusters[cells], axis=0)
                after = self._cluster_sums[self._clusters[cells]] = before + new
                # (X + N)'(X + N) - X'X, up to a transposition that a quadratic form ignores.
                changes[point - block.start] += new.T @ (before + after)
        self._grams = self._grams[-1] + changes.cumsum(axis=0)

    def _sum_products(self, block: range, coefficients: Array) -> Array:
        squares, cluster_sums = np.zeros(len(block)), np.zeros((self._cluster_count, len(block)))
        for chunk, matrix in self._chunks:
            if chunk.start >= self._offsets[block.stop]:
                break
            values = matrix @ coefficients
            first_new = max(self._offsets[block.start] - chunk.start, 0)
            values[first_new:] *= self._points[chunk][first_new:, None] <= np.array(block)
            if self._clusters is None:
                values *= values
                squares += self._weight[chunk] @ values
            else:
                offsets = np.arange(len(values) + 1)
                members = build_matrix(self._weight[chunk], self._clusters[chunk], offsets, self._cluster_count)
                cluster_sums += members.T @ values
        squares += np.einsum("cp,cp->p", cluster_sums, cluster_sums)
        return squares

    def _iter_chunks(self, start: int, stop: int, size: int) -> Iterator[tuple[slice, SparseMatrix]]:
        """Yield the cells from ``start`` up to ``stop``, at most ``size`` at a time, with their rows of the matrix."""
        for first in range(start, stop, size):
            chunk = slice(first, min(first + size, stop))
            offsets = self._matrix.indptr[chunk.start : chunk.stop + 1]
            entries = slice(offsets[0], offsets[-1])
            values, columns = self._matrix.data[entries], self._matrix.indices[entries]
            yield chunk, build_matrix(values, columns, offsets - offsets[0], self._width)

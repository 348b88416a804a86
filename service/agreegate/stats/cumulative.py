"""Cumulative samples: one subset per period in ``window``, holding its items and all earlier ones.

The rows of ``periods`` are in time order, and ``patterns`` has shape (row_count,).
"""

import numpy as np

from agreegate.core.arrays import Array, concatenate_ranges
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys, sum_by_index
from agreegate.stats.samples import ClusteredSample, PerSubset, WeightedSample

_MAX_PATTERNS = 128
_MAX_CELLS = 16_000_000


def compute_cumulative_totals(periods: WeightedSample, patterns: Array, pattern_count: int, window: range) -> Array:
    """Return the cumulative item counts, of shape (len(window), pattern_count)."""
    starts = find_first_subsets(periods, window)
    keys = combine_keys(starts, patterns[: len(starts)], pattern_count)
    totals = sum_by_index(keys, periods.weight[: len(starts)], len(window) * pattern_count)
    return totals.reshape(len(window), -1).cumsum(axis=0)


def is_compact(periods: WeightedSample, patterns: Array, subset_count: int) -> bool:
    """Return whether ``subset_count`` subsets can be built without a pass over the items for each."""
    if not isinstance(periods, ClusteredSample):
        return True
    used, cluster_count = int(np.count_nonzero(np.bincount(patterns))), int(periods.get_observations()[1].max()) + 1
    return used <= _MAX_PATTERNS and used * max(cluster_count, used * subset_count) <= _MAX_CELLS


def build_cumulative_sample(
    periods: WeightedSample, patterns: Array, window: range, needs_masks: bool = False
) -> tuple[WeightedSample, Array]:
    """Return the cumulative sample, and the pattern of each of its rows.

    With ``needs_masks``, the sample's ``count_clusters`` applies its mask, which the compact form cannot.
    """
    if (needs_masks and not periods.is_independent) or not is_compact(periods, patterns, len(window)):
        starts = find_first_subsets(periods, window)
        rows, subsets = (
            np.arange(len(starts)).repeat(len(window) - starts),
            concatenate_ranges(starts, len(window) - starts),
        )
        return periods.take_rows(rows, subsets, len(window)), patterns.take(rows)
    used_patterns, patterns = factorize_keys(patterns, int(patterns.max()) + 1)
    table = compute_cumulative_totals(periods, patterns, len(used_patterns), window)
    if isinstance(periods, ClusteredSample):
        sample: WeightedSample = _CumulativeSample(table, periods, patterns, window)
    else:
        sample = WeightedSample(table[table > 0], table.nonzero()[0], len(window))
    return sample, used_patterns.take(table.nonzero()[1])


def find_first_subsets(periods: WeightedSample, window: range) -> Array:
    """Return the first subset that each row belongs to. Rows after ``window`` are omitted."""
    starts: Array = np.maximum(periods.subset_index[: periods.subset_index.searchsorted(window.stop)] - window.start, 0)
    return starts


class _CumulativeSample(WeightedSample):
    """With X the count of each pattern in each cluster, the clusters' squared sums of v add up to v'X'Xv."""

    is_independent = False

    def __init__(self, table: Array, periods: ClusteredSample, patterns: Array, window: range) -> None:
        from scipy.sparse import csr_array

        self._is_used, (subset_count, width) = table > 0, table.shape
        super().__init__(table[self._is_used], self._is_used.nonzero()[0], subset_count)
        rows, clusters = periods.get_observations()
        cluster_count, starts = int(clusters.max()) + 1, np.clip(periods.subset_index - window.start, 0, subset_count)
        cells = combine_keys(starts, patterns, width).astype(np.int32).take(rows), clusters.astype(np.int32, copy=False)
        increments = csr_array((np.ones(len(rows)), cells), ((subset_count + 1) * width, cluster_count))
        counts, changes = np.zeros((cluster_count, width)), np.empty((subset_count, width, width))
        for subset in range(subset_count):
            new = increments[subset * width : (subset + 1) * width]
            before = new @ counts
            counts[new.indices, RaggedIndex(new.indptr).row_indices] += new.data
            changes[subset] = before + new @ counts  # (X + N)'(X + N) - X'X, up to a transposition that v'...v ignores
        cluster_starts = np.full(cluster_count, subset_count)
        np.minimum.at(cluster_starts, clusters, starts.take(rows))
        self._products = changes.cumsum(axis=0)
        self._cluster_counts = np.bincount(cluster_starts, minlength=subset_count)[:subset_count].cumsum()

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        table = np.zeros(self._is_used.shape)
        table[self._is_used] = values
        return np.maximum(np.einsum("pa,pab,pb->p", table, self._products, table), 0)

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        return self._cluster_counts, self._products.sum(axis=(1, 2))

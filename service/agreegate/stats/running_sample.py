"""A cumulative sample that keeps one copy of each row, for estimates whose influence is linear in its features."""

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.cumulative import find_first_subsets
from agreegate.stats.cumulative_sums import CumulativeDesign, FeatureSums, split_points
from agreegate.stats.ragged import sum_by_index
from agreegate.stats.samples import ClusteredSample, PerSubset, WeightedSample
from agreegate.stats.sparse import SparseMatrix, build_column


class RunningSample(WeightedSample):
    """The rows of ``periods``, with a subset for each period in ``window`` that holds its rows and all earlier ones.

    A row is in several subsets, so it has no ``subset_index``, and values cannot be broadcast to it.
    """

    def __init__(self, periods: WeightedSample, window: range) -> None:
        super().__init__(periods.weight)
        self._periods, self._design = periods, CumulativeDesign(periods, window)
        self._starts = find_first_subsets(periods, window)
        self.subset_count, self.is_independent = len(window), periods.is_independent
        self.size = self.sum_subsets(np.ones(len(self.weight)))

    def sum_subsets(self, values: Array) -> PerSubset:
        return sum_by_index(self._starts, (self.weight * values)[: len(self._starts)], self.subset_count).cumsum()

    def sum_cluster_squares(self, values: Array) -> PerSubset:
        return self.sum_feature_squares(build_column(values), np.ones((self.subset_count, 1)))

    def count_clusters(self, mask: Array | None = None) -> tuple[PerSubset, PerSubset]:
        mask = np.ones(len(self.weight), bool) if mask is None else mask
        if not isinstance(self._periods, ClusteredSample):
            return super().count_clusters(mask)
        rows, clusters = self._periods.get_observations()
        is_included = mask.take(rows) & (rows < len(self._starts))
        first_subsets = np.full(int(clusters.max()) + 1, self.subset_count)
        np.minimum.at(first_subsets, clusters[is_included], self._starts.take(rows[is_included]))
        cluster_counts = np.bincount(first_subsets, minlength=self.subset_count)[: self.subset_count].cumsum()
        return cluster_counts, self.sum_cluster_squares(mask)

    def sum_features(self, features: SparseMatrix) -> Array:
        """Sum ``features`` from shape (row_count, feature_count) to (subset_count, feature_count)."""
        return FeatureSums(self._design, features, needs_squares=False).get_totals(range(self.subset_count))

    def sum_feature_squares(self, features: SparseMatrix, coefficients: Array) -> Array:
        """As ``sum_cluster_squares``, of ``features`` times each subset's row of ``coefficients``."""
        sums, blocks = FeatureSums(self._design, features), split_points(self.subset_count, features.shape[1])
        return np.concatenate([sums.sum_squares(block, coefficients[block.start : block.stop]) for block in blocks])

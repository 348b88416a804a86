"""How much more each annotator disagrees than the other annotators of the same items."""

from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.linearization import ignore_float_errors
from agreegate.stats.samples import PerSubset, WeightedSample


class DistanceSums(NamedTuple):
    """Sums of distances over ordered pairs of labels."""

    within: Array  # per item row, over all its pairs
    own: Array  # per label row, from that label
    others: Array  # per label row, among the item's other labels


class ExcessEstimator:
    """``labels`` has one subset per annotator, and each of its rows is on the row ``rows`` of ``items``.

    ``sizes`` has the label count of each row of ``items``. The others' disagreement is taken on the same items, to
    control for item difficulty. Where an item has only one other label, it is taken on the items that the annotator
    did not label, if there are ``min_item_count`` of those.
    """

    @ignore_float_errors
    def __init__(
        self, items: WeightedSample, sizes: Array, labels: WeightedSample, rows: Array, min_item_count: int
    ) -> None:
        self._items, self._labels, self._rows, self._min_item_count = items, labels, rows, min_item_count
        self._pair_counts, self._remaining = sizes * (sizes - 1.0), np.maximum(items.size - labels.size, 1)
        self._is_pair = is_pair = (sizes == 2).take(rows)
        self._mask = mask = ~is_pair | labels.broadcast_subsets(items.size - labels.size >= min_item_count)
        self._own_weights = (1 / (sizes - 1)).take(rows) * mask
        self._other_weights = (1 / np.maximum((sizes - 1) * (sizes - 2), 1)).take(rows) * ~is_pair
        self._count, self._baseline_count = labels.sum_subsets(mask), labels.sum_subsets(is_pair & mask)

    @ignore_float_errors
    def compute_means(self, sums: DistanceSums) -> tuple[PerSubset, PerSubset]:
        """Return each annotator's mean disagreement, and the others'."""
        own = self._labels.sum_subsets(sums.own * self._own_weights)
        others = self._labels.sum_subsets(sums.others * self._other_weights)
        if np.any(self._baseline_count):
            others = others + self._baseline_count * self._compute_baseline(sums)
        return own / self._count, others / self._count

    @ignore_float_errors
    def compute_excess(self, sums: DistanceSums) -> tuple[PerSubset, PerSubset, PerSubset, PerSubset]:
        """Return ``compute_means``, and the error and the degrees of freedom of their difference."""
        team, labels, mask, n = self._items, self._labels, self._mask, self._count
        baseline = labels.broadcast_subsets(self._compute_baseline(sums))
        others = np.where(self._is_pair, baseline * mask, sums.others * self._other_weights)
        differences, row_means = sums.own * self._own_weights - others, sums.within / self._pair_counts
        cluster_count = np.minimum(labels.count_clusters()[0], n)
        residuals = differences - labels.broadcast_subsets(np.nan_to_num(labels.sum_subsets(differences) / n)) * mask
        # A small sample can understate the variance, so the pooled variance is a lower bound on each annotator's.
        pooled_variance = np.sum(labels.sum_subsets(differences * differences)) / np.sum(n)
        squares = labels.sum_cluster_squares(residuals) * cluster_count / (cluster_count - 1)
        variance = np.maximum(squares, pooled_variance * n) / n**2
        team_variance = team.sum_cluster_squares(row_means - team.compute_mean(row_means)) / team.size
        variance = variance + (self._baseline_count / n) ** 2 * team_variance / self._remaining
        dof = np.where(n >= self._min_item_count, cluster_count - 1, np.nan)
        return *self.compute_means(sums), np.sqrt(variance), dof

    def _compute_baseline(self, sums: DistanceSums) -> PerSubset:
        """Return the mean disagreement on the items that each annotator did not label."""
        row_means = sums.within / self._pair_counts
        own_total = self._labels.sum_subsets(row_means.take(self._rows))
        return (self._items.sum_subsets(row_means) - own_total) / self._remaining

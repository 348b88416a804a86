"""Statistics that compare each annotator's labels with the other labels on the same items."""

from functools import cached_property

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.distances import Distance, Ranks
from agreegate.stats.excess import DistanceSums, ExcessEstimator
from agreegate.stats.linearization import ignore_float_errors
from agreegate.stats.ragged import combine_keys, sum_by_index
from agreegate.stats.ratings import MarginalIndex, ValueCounts
from agreegate.stats.samples import PerSubset, WeightedSample


class TeamSums:
    """The sums of ``distance`` on the labels of ``counts``, which are the same for every annotator."""

    def __init__(self, counts: ValueCounts, distance: Distance) -> None:
        self.counts, self.distance = counts, distance
        self.entry_keys = combine_keys(counts.lists.row_indices, counts.codes, counts.code_count)
        self.totals = counts.count_marginals(counts.sample.weight)
        self.points = distance.get_points(counts.marginals, counts.marginals.normalize_totals(self.totals))
        self.entry_sums = distance.sum_distances(counts.lists, self.points.take(counts.marginals.slot), counts.count)
        self.row_sums = counts.lists.sum_rows(self.entry_sums * counts.count)

    @cached_property
    def observed(self) -> PerSubset:
        """The sum of the distances in the coincidence matrix."""
        return self.counts.sample.sum_subsets(self.row_sums / (self.counts.sizes - 1))

    @cached_property
    def marginal_sums(self) -> Array:
        """Per marginal slot, the sum of its distances to all labels."""
        return self.distance.sum_distances(self.counts.marginals.lists, self.points, self.totals)


class LeaveOneOutStatistics:
    """``labels`` has one subset per annotator. Its row ``i`` is ``codes[i]`` in row ``rows[i]`` of ``sums.counts``."""

    def __init__(self, sums: TeamSums, labels: WeightedSample, rows: Array, codes: Array) -> None:
        self._sums, self._team, self._distance, self._totals = sums, sums.counts, sums.distance, sums.totals
        self._entries = sums.entry_keys.searchsorted(combine_keys(rows, codes, self._team.code_count))
        self.labels, self._rows, self._sizes = labels, rows, self._team.sizes.take(rows)
        self._own = sums.entry_sums.take(self._entries)
        self._others = sums.row_sums.take(rows) - 2 * self._own

    def compute_excess(self, min_item_count: int) -> tuple[PerSubset, PerSubset, PerSubset, PerSubset]:
        """As ``ExcessEstimator.compute_excess``."""
        estimator = ExcessEstimator(self._team.sample, self._team.sizes, self.labels, self._rows, min_item_count)
        return estimator.compute_excess(DistanceSums(self._sums.row_sums, self._own, self._others))

    def compute_match_shares(self) -> Array:
        """Return, per row of ``labels``, the share of the item's other labels that are equal to it."""
        shares: Array = (self._team.count.take(self._entries) - 1) / (self._sizes - 1)
        return shares

    @ignore_float_errors
    def compute_alpha_without(self) -> PerSubset:
        """Return Krippendorff's alpha without each annotator, by subtraction from the team's sums."""
        team, labels, distance, sizes, totals = self._team, self.labels, self._distance, self._sizes, self._totals
        # On an item with two labels, the other label is removed too.
        pairs = (sizes == 2).nonzero()[0]
        ends = team.lists.offsets.take(self._rows[pairs]) + team.lists.offsets.take(self._rows[pairs] + 1) - 1
        slots = team.marginals.slot.take(np.concatenate((self._entries, ends - self._entries[pairs])))
        subsets = np.concatenate((labels.subset_index, labels.subset_index[pairs]))
        index = MarginalIndex(subsets, labels.subset_count, slots, len(totals))
        removed = sum_by_index(index.slot, np.concatenate((labels.weight, labels.weight[pairs])), len(index.codes))
        lists, codes = index.lists, index.codes
        if isinstance(distance, Ranks):
            sums = [self._sum_reranked(subset, index, removed) for subset in range(labels.subset_count)]
            observed, expected = np.array(sums).T
        else:
            decrease = (self._others + 2 * self._own) / (sizes - 1) - self._others / np.maximum(sizes - 2, 1)
            observed, to_all = self._sums.observed - labels.sum_subsets(decrease), self._sums.marginal_sums
            to_removed = distance.sum_distances(lists, self._sums.points.take(codes), removed)
            expected = (totals * to_all).sum() - lists.sum_rows(removed * (2 * to_all.take(codes) - to_removed))
        value_count = np.count_nonzero(totals) - lists.sum_rows((removed > 0) & (removed == totals.take(codes)))
        return np.where(value_count > 1, 1 - observed * (totals.sum() - lists.sum_rows(removed) - 1) / expected, np.nan)

    def _sum_reranked(self, subset: int, index: MarginalIndex, removed: Array) -> tuple[float, float]:
        """Return the observed and expected sums without one annotator, whose removal changes every value's rank."""
        team, distance, rows = self._team, self._distance, (self.labels.subset_index == subset).nonzero()[0]
        own_removed = removed * (index.lists.row_indices == subset)
        remaining = self._totals - sum_by_index(index.codes, own_removed, len(self._totals))
        points = distance.get_points(team.marginals, team.marginals.normalize_totals(remaining))
        distances = distance.sum_distances(team.lists, points.take(team.marginals.slot), team.count)
        within = team.lists.sum_rows(distances * team.count)
        before, sizes = within.take(self._rows[rows]), self._sizes[rows]
        decrease = before / (sizes - 1) - (before - 2 * distances.take(self._entries[rows])) / np.maximum(sizes - 2, 1)
        observed = team.sample.sum_subsets(within / (team.sizes - 1)) - (self.labels.weight[rows] * decrease).sum()
        return observed, (remaining * distance.sum_distances(team.marginals.lists, points, remaining)).sum()

"""Distances between label values. A scale contributes nothing else to a coefficient.

A distance works on *points*: its own representation of values, such as a number or a code. ``sum_distances`` serves
both the labels of one item and the marginal distribution of all labels, so it must not take quadratic time.
"""

from abc import ABC, abstractmethod

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import MarginalIndex, ValueCounts
from agreegate.stats.samples import PerSubset


class Distance(ABC):
    bounded = True  # at most 1, so that one minus it is an agreement
    cache_name: str | None = None  # if sums within an item are worth caching; its points must not depend on ``shares``

    def get_points(self, marginals: MarginalIndex, shares: Array) -> Array:
        """Return the point of each slot of ``marginals``. ``shares`` has shape (slot_count,)."""
        return marginals.codes

    @abstractmethod
    def compute_pairwise(self, first: Array, second: Array) -> Array: ...

    @abstractmethod
    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        """Return, per entry, the weighted sum of its distances to the entries of its row, each raised to ``power``.

        All arrays have shape (entry_count,). A row holds each value once, in ascending order of their codes.
        """

    def sum_marginal_distances(self, lists: RaggedIndex, points: Array, shares: Array, power: int = 1) -> Array:
        """As ``sum_distances``, for a caller that does not use the sums of the entries whose share is 0."""
        return self.sum_distances(lists, points, shares, power)

    def sum_within_rows(self, counts: ValueCounts, points: Array) -> Array:
        """Return the sum of the distances between all ordered pairs of each row's labels."""
        sums = self.sum_distances(counts.lists, points.take(counts.marginals.slot), counts.count)
        return counts.lists.sum_rows(counts.count * sums)

    def compute_uniform_moments(self, category_count: int) -> tuple[float, float]:
        """Return the mean and the mean square of the distance between two categories drawn uniformly."""
        marginals = MarginalIndex(None, 1, np.arange(category_count), category_count)
        shares = np.full(category_count, 1 / category_count)
        points = self.get_points(marginals, shares)
        mean, square = (self.sum_distances(marginals.lists, points, shares, power).mean() for power in (1, 2))
        return mean, square

    def compute_unseen_factor(
        self, lists: RaggedIndex, points: Array, shares: Array, disagreement_scale: PerSubset
    ) -> PerSubset:
        """Return, per subset, the assumed size of an unobserved disagreement, divided by ``disagreement_scale``."""
        return 1.0

    def transpose_distance(self) -> Distance:
        """Return the distance from the second value to the first."""
        return self


class Identity(Distance):
    """0 for equal values, otherwise 1."""

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        return np.not_equal(first, second).astype(float)

    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        sums: Array = lists.broadcast_rows(lists.sum_rows(weights)) - weights
        return sums

    def sum_within_rows(self, counts: ValueCounts, points: Array) -> Array:
        sums: Array = counts.sizes * counts.sizes - counts.count_matching_pairs()
        return sums

    def compute_uniform_moments(self, category_count: int) -> tuple[float, float]:
        return 1 - 1 / category_count, 1 - 1 / category_count


class Squared(Distance):
    """The squared difference of two numbers. ``values`` has the number for each code."""

    def __init__(self, values: Array, bounded: bool = False, cache_name: str | None = None) -> None:
        self.values, self.bounded, self.cache_name = values, bounded, cache_name

    def get_points(self, marginals: MarginalIndex, shares: Array) -> Array:
        return self.values.take(marginals.codes)

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        squares: Array = (first - second) ** 2
        return squares

    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        return _sum_powers(lists, points, weights, 2 * power)

    def sum_within_rows(self, counts: ValueCounts, points: Array) -> Array:
        lists, offsets = counts.lists, points.take(counts.marginals.slot)
        if not len(offsets):
            return np.zeros(lists.row_count)
        offsets -= lists.broadcast_rows(offsets.take(lists.offsets[:-1], mode="clip"))  # avoids cancellation
        weighted = offsets * counts.count
        totals = lists.sum_rows(weighted)
        weighted *= offsets
        sums: Array = 2 * (counts.sizes * lists.sum_rows(weighted) - totals * totals)
        return sums


class Ranks(Squared):
    """Krippendorff's ordinal distance: the squared difference of mid-ranks among the pooled labels."""

    def get_points(self, marginals: MarginalIndex, shares: Array) -> Array:
        order = np.lexsort((self.values.take(marginals.codes), marginals.lists.row_indices))
        ranks = np.empty(len(order))
        ranks[order] = marginals.lists.compute_running_sums(shares.take(order))
        ranks -= shares / 2
        return ranks


class Linear(Distance):
    """The number of steps between two ordered categories, divided by its maximum."""

    def __init__(self, category_count: int) -> None:
        self._max_steps = max(category_count - 1, 1)

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        distances: Array = np.abs(first - second) / self._max_steps
        return distances

    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        if power == 2:
            return _sum_powers(lists, points / self._max_steps, weights, 2)

        def subtract_later(values: Array) -> Array:
            difference: Array = 2 * lists.compute_running_sums(values) - lists.broadcast_rows(lists.sum_rows(values))
            return difference

        steps: Array = points * subtract_later(weights) - subtract_later(weights * points)
        return steps / self._max_steps


def _sum_powers(lists: RaggedIndex, points: Array, weights: Array, power: int) -> Array:
    """Return each entry's weighted sum of (its point - another's) to an even ``power``, from the row's moments."""
    total = lists.sum_rows(weights)
    centred = points - lists.broadcast_rows(lists.sum_rows(weights * points) / np.maximum(total, 1e-300))
    sums, term, binomial = lists.broadcast_rows(total), weights, 1.0
    for order in range(1, power + 1):
        term, binomial = term * centred, -binomial * (power - order + 1) / order
        sums = sums * centred + lists.broadcast_rows(binomial * lists.sum_rows(term))
    return sums

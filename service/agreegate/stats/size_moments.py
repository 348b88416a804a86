"""Coefficients with identity weights on independent items, from running sums by the number of labels on an item."""

from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.coefficients import ChanceModel, Disagreement, MomentCoefficients
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import MarginalIndex
from agreegate.stats.samples import PerSubset, WeightedSample


class ValueProducts(NamedTuple):
    """Sparse upper triangular matrices, one below the other: the sums of the items' products of two values' counts.

    Entries off the diagonal are doubled. ``groups`` has the index of each group's matrix.
    """

    lists: RaggedIndex
    codes: Array  # shape (entry_count,), as is ``sums``
    sums: Array
    groups: Array

    def sum_squares(self, values: Array) -> Array:
        """Sum ``values``, of shape (code_count,), over each item's labels, and return each group's sum of squares."""
        terms, rows = values.take(self.codes), self.lists.lengths.nonzero()[0]
        terms *= self.sums
        row_sums = np.zeros(self.lists.row_count)
        row_sums[rows] = np.add.reduceat(terms, self.lists.offsets.take(rows))
        squares: Array = row_sums.reshape(-1, len(values)) @ values
        return squares.take(self.groups)


class SizeMoments(NamedTuple):
    """Sums over groups of items that have ``sizes`` labels. A mismatch is an ordered pair of unequal labels."""

    sizes: Array  # shape (group_count,), as is ``squared_mismatches``
    squared_mismatches: Array  # the sum of the items' squared mismatch counts
    label_counts: Array  # shape (group_count, code_count), as is ``mismatch_products``
    mismatch_products: Array  # the sum of each item's mismatch count times its count of the value
    value_products: ValueProducts


class SizeMomentCoefficients(MomentCoefficients):
    """The time taken depends on the number of value pairs that share an item, not on the number of items."""

    def __init__(self, moments: SizeMoments) -> None:
        super().__init__(WeightedSample(moments.label_counts.sum(axis=1) / moments.sizes), moments.sizes)
        self._moments, code_count = moments, moments.label_counts.shape[1]
        self._marginals = MarginalIndex(None, 1, np.arange(code_count), code_count)
        # Per group, the sums of the items' observed disagreements and of their squares.
        self._observed = moments.mismatch_products.sum(axis=1) / moments.sizes * self._pair_weights
        self._observed_squares = moments.squared_mismatches * self._pair_weights**2
        self._chance_sums: dict[ChanceModel, tuple[float, float, float]] = {}

    def _count_marginals(self, weight: Array | None) -> tuple[MarginalIndex, Array]:
        label_counts = self._moments.label_counts
        return self._marginals, (1 / self._sizes) @ label_counts if weight is None else label_counts.sum(axis=0)

    def _sum_observed(self, disagreement: Disagreement) -> PerSubset:
        return self._observed.sum() if disagreement.weight is None else self._observed @ self._sizes

    def _sum_influence_squares(self, disagreement: Disagreement, offset: PerSubset, factor: PerSubset) -> PerSubset:
        scales = np.ones(len(self._sizes)) if disagreement.weight is None else self._sizes * self._sizes
        constant, linear = scales.dot(self.sample.weight), scales.dot(self._observed)
        squares = scales.dot(self._observed_squares) + offset * (2 * linear + offset * constant)
        if chance := disagreement.chance:
            if chance not in self._chance_sums:
                self._chance_sums[chance] = self._sum_chance(chance.distances, scales / self._sizes)
            total, product, square = self._chance_sums[chance]
            squares += factor * (2 * (offset * total + product) + factor * square)
        return np.maximum(squares, 0)

    def _sum_chance(self, distances: Array, scales: Array) -> tuple[float, float, float]:
        """Return the sums of the items' mean ``distances``, of those times the observed ones, and of their squares."""
        moments = self._moments
        total = scales.dot(moments.label_counts @ distances)
        product = (scales * self._pair_weights).dot(moments.mismatch_products @ distances)
        return total, product, (scales / self._sizes).dot(moments.value_products.sum_squares(distances))

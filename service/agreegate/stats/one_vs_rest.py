"""One category against the rest, for several categories at once."""

from typing import Self

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.linearization import (
    CoefficientResult,
    estimate_coefficient,
    estimate_proportion,
    ignore_float_errors,
)
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys, sum_by_index
from agreegate.stats.ratings import ValueCounts
from agreegate.stats.samples import ComplementedSample, PerSubset, WeightedSample


class CategoryIndex:
    """For each value code, the subset index of each requested category that it contains."""

    def __init__(self, lists: RaggedIndex, subsets: Array, subset_count: int) -> None:
        self.lists = RaggedIndex.from_row_indices(lists.row_indices[subsets >= 0], lists.row_count)
        self.subsets, self.subset_count = subsets[subsets >= 0], subset_count

    @property
    def is_identity(self) -> bool:
        """Whether each value is one category, whose subset index is the value's code."""
        codes = np.arange(self.lists.row_count)
        return np.array_equal(self.subsets, codes) and np.array_equal(self.lists.row_indices, codes)

    def expand_values(self, codes: Array) -> tuple[Array, Array]:
        """Return an index into ``codes`` and a subset index for each category that each value contains."""
        lists, entries = self.lists.take_rows(codes)
        return lists.row_indices, self.subsets.take(entries)

    def count_by_row(self, rows: Array, codes: Array, counts: Array, row_count: int) -> tuple[Array, Array, Array]:
        """Sum ``counts`` by row and category. Returns the row, the subset index and the sum of each nonempty cell."""
        entries, subsets = self.expand_values(codes)
        keys = combine_keys(rows.take(entries), subsets, self.subset_count)
        keys, cells = factorize_keys(keys, row_count * self.subset_count)
        rows, subsets = np.divmod(keys, max(self.subset_count, 1))
        return rows, subsets, sum_by_index(cells, counts.take(entries), len(keys))


class CategoryChoices:
    """``sample`` has a subset per category, with the rows of ``full`` in which some annotator chose it.

    ``first`` and ``second`` say whether each of two annotators chose it. With more, both are the share that did.
    """

    def __init__(
        self, full: WeightedSample, sample: WeightedSample, first: Array, second: Array, sizes: Array, mean: PerSubset
    ) -> None:
        self.sample, self.first, self.second = sample, first, second
        self._full, self._sizes, self._mean_size = full, sizes, mean
        self._shares = (first + second) / 2
        self.label_count: PerSubset = sample.sum_subsets(self._shares * sizes).round()

    @classmethod
    @ignore_float_errors
    def from_value_counts(cls, counts: ValueCounts, index: CategoryIndex) -> Self:
        full, lists = counts.sample, counts.lists
        if index.is_identity:
            rows, subsets, totals = lists.row_indices, counts.codes.astype(np.int64), counts.count
        else:
            rows, subsets, totals = index.count_by_row(lists.row_indices, counts.codes, counts.count, lists.row_count)
        sample, sizes = full.take_rows(rows, subsets, index.subset_count), counts.sizes.take(rows)
        shares = totals / sizes
        return cls(full, sample, shares, shares, sizes, full.compute_mean(counts.sizes))

    @classmethod
    def from_pair(cls, full: WeightedSample, first: Array, second: Array, index: CategoryIndex) -> Self:
        row_count = len(first)
        rows, annotator_bits = np.tile(np.arange(row_count), 2), np.repeat([1.0, 2.0], row_count)
        rows, subsets, bits = index.count_by_row(rows, np.concatenate((first, second)), annotator_bits, row_count)
        sample = full.take_rows(rows, subsets, index.subset_count)
        return cls(full, sample, bits % 2, bits // 2, np.full(len(rows), 2.0), 2.0)

    @ignore_float_errors
    def compute_agreement(self) -> CoefficientResult:
        """Return the probability that a second annotator also chose the category, given that one did."""
        mean_size = self.sample.compute_mean(self._sizes)
        return estimate_proportion(self.sample, self._compute_disagreement(), weight=self._shares, labels=mean_size)

    @ignore_float_errors
    def compute_kappa(self) -> CoefficientResult:
        """Return Cohen's kappa for two annotators and Fleiss's for more, with all other categories merged."""
        sample, zeros = ComplementedSample(self.sample, self._full), np.zeros(self.sample.subset_count)
        first, second = np.concatenate((self.first, zeros)), np.concatenate((self.second, zeros))
        first_mean, second_mean = (sample.broadcast_subsets(sample.compute_mean(side)) for side in (first, second))
        observed = np.concatenate((2 * self._shares * self._compute_disagreement(), zeros))
        expected = (first + second + first_mean + second_mean) / 2 - first * second_mean - second * first_mean
        return estimate_coefficient(sample, observed, expected, labels=self._mean_size)

    @ignore_float_errors
    def compute_rates(self) -> dict[str, PerSubset]:
        """Return plain ratios, with the first annotator as the reference. Indices: Byrt, Bishop and Carlin (1993)."""
        first, second = self.sample.sum_subsets(self.first), self.sample.sum_subsets(self.second)
        both, item_count = self.sample.sum_subsets(self.first * self.second), self._full.size
        return {
            "share": self.label_count / (item_count * self._mean_size),
            "prevalence_index": (first + second) / item_count - 1,
            "bias_index": (first - second) / item_count,
            "precision": both / second,
            "recall": both / first,
            "f1": 2 * both / (first + second),
        }

    def count_disputes(self) -> tuple[Array, Array]:
        """Return each category's total disagreement and its disputed item count, both of shape (subset_count,)."""
        disagreement = self._compute_disagreement()
        totals = self.sample.sum_subsets(2 * self._shares * disagreement)
        return np.ravel(totals), np.ravel(self.sample.sum_subsets(disagreement > 0))

    def _compute_disagreement(self) -> Array:
        """Return, per row, the share of the other annotators who did not choose the category, given that one did."""
        shares: Array = (1 - self._shares) * self._sizes / np.maximum(self._sizes - 1, 1)
        return shares

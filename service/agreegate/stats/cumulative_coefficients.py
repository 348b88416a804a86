"""Coefficients at each point of a cumulative trend. An item's influence on them is linear in fixed features of it."""

from functools import cached_property

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.coefficients import ChanceModel, Disagreement, MomentCoefficients, PooledCoefficients
from agreegate.stats.cumulative_sums import CumulativeDesign, FeatureSums, split_points
from agreegate.stats.distances import Distance, Ranks
from agreegate.stats.kappas import AnnotatorMarginals
from agreegate.stats.linearization import (
    CoefficientResult,
    add_error_from_squares,
    build_ratio_fit,
    ignore_float_errors,
)
from agreegate.stats.ragged import RaggedIndex, UniformIndex, combine_keys, factorize_keys
from agreegate.stats.ratings import MarginalIndex, Ratings, ValueCounts
from agreegate.stats.samples import PerSubset
from agreegate.stats.sparse import SparseMatrix, build_column, build_matrix, join_columns


class CumulativeCounts:
    """The features of ``counts``, which has a row for each row of the periods of ``design``, in a single subset."""

    def __init__(self, design: CumulativeDesign, counts: ValueCounts) -> None:
        self.design, self._counts, self._pooled = design, counts, PooledCoefficients(counts)
        self.codes = counts.marginals.codes
        self.label_counts = FeatureSums(design, build_column(counts.sizes), needs_squares=False)
        self._value_sums: dict[bool, FeatureSums] = {}
        self._feature_sums: dict[tuple[Distance, bool, bool], FeatureSums] = {}

    @cached_property
    def value_pairs(self) -> tuple[Array, Array, SparseMatrix]:
        """The indices in ``codes`` of each pair of values that share an item, and its share of each row's pairs."""
        counts, slots, width = self._counts, self._counts.marginals.slot, len(self.codes)
        first, second = counts.list_entry_pairs()
        keys, columns = factorize_keys(combine_keys(slots.take(first), slots.take(second), width), width * width)
        lists = RaggedIndex.from_row_indices(counts.lists.row_indices.take(first), counts.lists.row_count)
        row_shares = lists.broadcast_rows(2 / (counts.sizes * (counts.sizes - 1)))
        shares = row_shares * counts.count.take(first) * counts.count.take(second)
        return keys // width, keys % width, build_matrix(shares, columns, lists.offsets, len(keys))

    def get_value_sums(self, is_weighted: bool) -> FeatureSums:
        """Return the sums of each value's share of an item, or with ``is_weighted`` of its count."""
        if is_weighted not in self._value_sums:
            features = self._build_value_features(is_weighted)
            self._value_sums[is_weighted] = FeatureSums(self.design, features, needs_squares=False)
        return self._value_sums[is_weighted]

    def get_feature_sums(self, disagreement: Disagreement) -> FeatureSums:
        """Return sums whose features are an item's observed disagreement, then its values or without chance a 1.

        For Ranks, whose distances differ from point to point, the former has a feature for each of ``value_pairs``.
        """
        distance, is_weighted = disagreement.distance, disagreement.weight is not None
        key = distance, is_weighted, disagreement.chance is None
        if key not in self._feature_sums:
            sizes = self._counts.sizes
            if isinstance(distance, Ranks):
                observed = self.value_pairs[2].copy()
            else:
                observed = build_column(self._pooled.compute_observed(distance))
            if is_weighted:
                observed.data = observed.data * sizes.repeat(np.diff(observed.indptr))
            values = self._build_value_features(is_weighted) if disagreement.chance else build_column(sizes > 0)
            self._feature_sums[key] = FeatureSums(self.design, join_columns(observed, values))
        return self._feature_sums[key]

    def _build_value_features(self, is_weighted: bool) -> SparseMatrix:
        counts = self._counts
        values = counts.count if is_weighted else counts.count / counts.lists.broadcast_rows(counts.sizes)
        return build_matrix(values, counts.marginals.slot, counts.lists.offsets, len(self.codes))


class CumulativeCoefficients(MomentCoefficients):
    """The coefficients at the points of ``block``, without null errors. Blocks must be used in order."""

    def __init__(self, counts: CumulativeCounts, block: range) -> None:
        sample = counts.design.build_sample(block)
        label_counts = counts.label_counts.get_totals(block)[:, 0]
        super().__init__(sample, label_counts / sample.weight)
        self._counts, self._block, self.label_count = counts, block, label_counts
        self._marginals = MarginalIndex.from_codes(counts.codes, len(block))

    def _count_marginals(self, weight: Array | None) -> tuple[MarginalIndex, Array]:
        return self._marginals, self._counts.get_value_sums(weight is not None).get_totals(self._block).ravel()

    def _sum_observed(self, disagreement: Disagreement) -> PerSubset:
        coefficients = self._compute_observed_coefficients(disagreement)
        totals = self._counts.get_feature_sums(disagreement).get_totals(self._block)
        return (coefficients * totals[:, : coefficients.shape[1]]).sum(axis=1)

    def _sum_influence_squares(self, disagreement: Disagreement, offset: PerSubset, factor: PerSubset) -> PerSubset:
        values = offset[:, None]
        if chance := disagreement.chance:
            values = values + factor[:, None] * chance.distances.reshape(len(self._block), -1)
        coefficients = np.hstack((self._compute_observed_coefficients(disagreement), values))
        return self._counts.get_feature_sums(disagreement).sum_squares(self._block, coefficients)

    def _add_null_error(self, fit: CoefficientResult, chance: ChanceModel, weight: Array | None) -> None:
        """A trend reports no test, and the sample's rows have only mean sizes."""

    def _compute_observed_coefficients(self, disagreement: Disagreement) -> Array:
        if disagreement.points is None or not isinstance(disagreement.distance, Ranks):
            return np.ones((len(self._block), 1))
        (first, second, _), points = self._counts.value_pairs, disagreement.points.reshape(len(self._block), -1)
        return disagreement.distance.compute_pairwise(points.take(first, axis=1), points.take(second, axis=1))


@ignore_float_errors
def compute_cumulative_conger(
    design: CumulativeDesign, ratings: Ratings, observed: Array, distance: Distance
) -> list[tuple[range, CoefficientResult]]:
    """Return Conger's kappa for each block of points.

    ``ratings`` and their ``observed`` disagreements have a row for each row of the periods of ``design``.
    """
    annotators = MarginalIndex(None, 1, ratings.annotator, int(ratings.annotator.max()) + 1)
    annotator_count = len(annotators.codes)
    own = MarginalIndex(annotators.slot, annotator_count, ratings.codes, ratings.code_count)
    labels = build_matrix(np.ones(len(own.slot)), own.slot, ratings.lists.offsets, len(own.codes))
    sums = FeatureSums(design, join_columns(build_column(observed), build_column(np.ones(len(observed))), labels))
    results, marginals = [], {}
    for block in split_points(design.point_count, len(own.codes)):
        if len(block) not in marginals:
            lists = UniformIndex(len(block), annotator_count)
            marginals[len(block)] = AnnotatorMarginals(lists, own.repeat_subsets(len(block)), ratings.code_count)
        sample, totals = design.build_sample(block), sums.get_totals(block)
        chance = marginals[len(block)].fit_chance(totals[:, 2:].ravel(), distance)
        mean, expected = totals[:, 0] / sample.size, chance.mean * chance.has_variation
        fit, ratio = build_ratio_fit(sample, mean, expected, 2.0, chance.disagreement_scale)
        coefficients = np.empty(totals.shape)
        coefficients[:, 0], coefficients[:, 1] = 1, mean - 2 * ratio * chance.mean
        factor = -2 * ratio * sample.size
        np.multiply(chance.excess.reshape(len(block), -1), factor[:, None], out=coefficients[:, 2:])
        squares, mean_size = sums.sum_squares(block, coefficients), totals[:, 2:].sum(axis=1) / sample.size
        add_error_from_squares(fit, sample, squares, sample.size * expected, mean_size)
        results.append((block, fit))
    return results

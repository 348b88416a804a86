"""Kappas whose chance model gives each annotator their own marginal distribution."""

from typing import NamedTuple

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import Array
from agreegate.core.messages import Message
from agreegate.stats.coefficients import PooledCoefficients
from agreegate.stats.distances import Distance, Identity
from agreegate.stats.linearization import (
    CoefficientResult,
    add_error,
    add_null_error,
    estimate_coefficient,
    ignore_float_errors,
)
from agreegate.stats.ragged import RaggedIndex, sum_by_index
from agreegate.stats.ratings import MarginalIndex, Ratings
from agreegate.stats.samples import PerSubset, WeightedSample

_NEEDS_PAIR = Message("Cohen's kappa needs exactly two annotators. Name two, or use fleiss_kappa.")
_NEEDS_COMPLETE = Message("Light's kappa needs every annotator to label every item. Use conger_kappa.")
_TOO_MANY_PAIRS = Message("There are too many pairs of annotators. Use conger_kappa.")


@ignore_float_errors
def compute_kappa(
    sample: WeightedSample,
    first: Array,
    second: Array,
    code_count: int,
    distance: Distance,
    weight: Array | None = None,
) -> CoefficientResult:
    """Return Cohen's (1960, 1968) kappa between the value codes ``first`` and ``second``, of shape (row_count,).

    >>> from agreegate.stats.distances import Identity
    >>> table = WeightedSample(np.array([20, 5, 10, 15]))
    >>> compute_kappa(table, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), 2, Identity()).value.round(9).tolist()
    [0.4]
    """
    subsets = None if sample.subset_count == 1 else np.concatenate((sample.subset_index, sample.subset_index))
    index = MarginalIndex(subsets, sample.subset_count, np.concatenate((first, second)), code_count)
    lists, first, second = index.lists, index.slot[: len(first)], index.slot[len(first) :]
    row_weight = sample.weight if weight is None else sample.weight * weight
    first_shares = index.normalize_totals(sum_by_index(first, row_weight, len(index.codes)))
    second_shares = index.normalize_totals(sum_by_index(second, row_weight, len(index.codes)))
    shares = first_shares + second_shares
    points = distance.get_points(index, shares / 2)
    to_second = distance.sum_distances(lists, points, second_shares)
    to_first = distance.transpose_distance().sum_distances(lists, points, first_shares)
    mean = lists.sum_rows(first_shares * to_second)
    square = lists.sum_rows(first_shares * distance.sum_distances(lists, points, second_shares, 2))
    observed = distance.compute_pairwise(points.take(first), points.take(second))
    expected = (to_second / 2).take(first) + (to_first / 2).take(second)
    scale, is_defined = square / mean, index.has_variation(shares)
    fit = estimate_coefficient(
        sample, observed, expected, weight=weight, disagreement_scale=scale, is_defined=is_defined
    )
    fit.is_bounded = distance.bounded
    fit.rescale_smoothing(distance.compute_unseen_factor(lists, points, shares, scale))
    if sample.needs_errors and weight is None:
        # Fleiss, Cohen and Everitt's (1969) variance under independence.
        variance = square - lists.sum_rows(first_shares * to_second**2 + second_shares * to_first**2) + mean * mean
        fit.null_se = np.sqrt(np.maximum(variance, 0) / sample.size) / mean
    return fit


@ignore_float_errors
def compute_balanced_kappa(
    sample: WeightedSample, reference: Array, codes: Array, code_count: int, distance: Distance
) -> CoefficientResult:
    """Return ``compute_kappa`` with the rows weighted so that each class in ``reference`` is equally frequent."""
    classes = MarginalIndex(sample.subset_index, sample.subset_count, reference, code_count)
    sizes = sum_by_index(classes.slot, sample.weight, len(classes.codes))
    mean_size = sample.broadcast_subsets(sample.size / classes.lists.sum_rows(sizes > 0))
    weight = mean_size / np.maximum(sizes, 1).take(classes.slot)
    fit = compute_kappa(sample, reference, codes, code_count, distance, weight)
    fit.smoothing_term *= sample.compute_mean(weight * weight)  # an error on a rare class has a larger effect
    return fit


@ignore_float_errors
def compute_cohen_kappa(ratings: Ratings, distance: Distance) -> CoefficientResult:
    starts = ratings.lists.offsets[:-1]
    first, second = ratings.codes.take(starts), ratings.codes.take(starts + 1)
    fit = compute_kappa(ratings.sample, first, second, ratings.code_count, distance)
    add_null_error(fit, ratings.sample, fit.null_se**2)
    fit.is_applicable, fit.requirement = ratings.annotator_count == 2, _NEEDS_PAIR
    return fit


class CongerChance(NamedTuple):
    """An item's expected disagreement is ``mean``, plus the subset's item count times its labels' ``excess``."""

    mean: PerSubset
    excess: Array  # per slot of an annotator's value
    disagreement_scale: PerSubset
    has_variation: PerSubset


class AnnotatorMarginals:
    """``annotators`` lists the annotators of each subset, and ``own`` has a subset for each of its entries."""

    def __init__(self, annotators: RaggedIndex, own: MarginalIndex, code_count: int) -> None:
        self._annotators, self._own = annotators, own
        subsets = own.lists.broadcast_rows(annotators.row_indices)
        self._team = MarginalIndex(subsets, annotators.row_count, own.codes, code_count)

    def fit_chance(self, totals: Array, distance: Distance) -> CongerChance:
        """Return the mean disagreement over all pairs of annotators. ``totals`` has the label count of each slot."""
        annotators, own, team = self._annotators, self._own, self._team
        label_counts = own.lists.sum_rows(totals)
        annotator_count, label_counts = annotators.sum_rows(label_counts > 0), np.maximum(label_counts, 1)
        own_shares = totals / own.lists.broadcast_rows(label_counts)
        team_shares = sum_by_index(team.slot, own_shares, len(team.codes))
        points = distance.get_points(team, team_shares)
        own_points, pair_count = points.take(team.slot), annotator_count * np.maximum(annotator_count - 1, 1)

        def sum_peer_distances(power: int) -> Array:
            sums = distance.sum_distances(team.lists, points, team_shares, power).take(team.slot)
            sums -= distance.sum_distances(own.lists, own_points, own_shares, power)
            return sums

        excess = sum_peer_distances(1)
        annotator_means = own.lists.sum_rows(own_shares * excess)
        mean = square = annotators.sum_rows(annotator_means) / pair_count
        if not isinstance(distance, Identity):
            square = annotators.sum_rows(own.lists.sum_rows(own_shares * sum_peer_distances(2))) / pair_count
        excess -= own.lists.broadcast_rows(annotator_means)
        excess /= own.lists.broadcast_rows(label_counts * annotators.broadcast_rows(pair_count))
        return CongerChance(mean, excess, square / mean, team.has_variation(team_shares))


@ignore_float_errors
def compute_conger_kappa(ratings: Ratings, distance: Distance) -> CoefficientResult:
    """Conger (1980): the chance disagreement is the mean over all pairs of annotators."""
    sample, lists, index = ratings.sample, ratings.lists, ratings.annotator_index
    own = MarginalIndex(index.slot, len(index.codes), ratings.codes, ratings.code_count)
    totals = sum_by_index(own.slot, lists.broadcast_rows(sample.weight), len(own.codes))
    chance = AnnotatorMarginals(index.lists, own, ratings.code_count).fit_chance(totals, distance)
    excess = lists.sum_rows(chance.excess.take(own.slot))
    return estimate_coefficient(
        sample,
        PooledCoefficients(ratings.value_counts).compute_observed(distance),
        sample.broadcast_subsets(chance.mean) + sample.broadcast_subsets(sample.size) * excess,
        labels=sample.compute_mean(lists.lengths),
        disagreement_scale=chance.disagreement_scale,
        is_defined=chance.has_variation,
    )


@ignore_float_errors
def compute_light_kappa(ratings: Ratings, distance: Distance) -> CoefficientResult:
    """Light (1971): the mean of Cohen's kappa over the pairs of annotators for which it is defined."""
    sample, lists, is_complete = ratings.sample, ratings.lists, ratings.is_complete
    rows = (is_complete.take(sample.subset_index) & (sample.weight > 0)).nonzero()[0]
    sizes = lists.lengths.take(rows).astype(np.int64)
    if (sizes * (sizes - 1)).sum() > 2 * limits.LABEL_PAIRS:
        return CoefficientResult(np.nan, sample.item_count, is_applicable=False, requirement=_TOO_MANY_PAIRS)
    max_size = int(sizes.max(initial=1))
    sums, influence = np.zeros((5, sample.subset_count)), np.zeros(lists.row_count)
    # In a complete design, an offset within a row is the same annotator throughout a subset.
    for offset in range(max_size - 1):
        first, second = lists.list_later_pairs(lists.offsets.take(rows[sizes > offset]) + offset)
        pair_rows = lists.row_indices.take(first)
        subsets = sample.subset_index.take(pair_rows) * max_size + second - first
        pairs = WeightedSample(sample.weight.take(pair_rows), subsets, sample.subset_count * max_size)
        fit = compute_kappa(pairs, ratings.codes.take(first), ratings.codes.take(second), ratings.code_count, distance)
        is_defined = np.isfinite(fit.value)
        terms = np.where(is_defined, [is_defined, fit.value, fit.expected, fit.disagreement_scale, fit.null_se**2], 0)
        sums += terms.reshape(len(sums), sample.subset_count, max_size).sum(axis=2)
        scaled = np.where(pairs.broadcast_subsets(is_defined), fit.influence / pairs.broadcast_subsets(fit.expected), 0)
        influence += sum_by_index(pair_rows, scaled, lists.row_count)
    pair_count, (value, expected, scale, variance) = sums[0], sums[1:] / sums[0]
    observed = (1 - value) * expected
    fit = CoefficientResult(value, sample.item_count, observed=observed, expected=expected, disagreement_scale=scale)
    fit.is_applicable, fit.requirement = is_complete, _NEEDS_COMPLETE
    add_error(fit, sample, influence, sample.size * pair_count, ratings.annotator_count)
    add_null_error(fit, sample, variance / pair_count)
    return fit

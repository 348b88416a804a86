"""Intraclass correlations in the six forms of Shrout and Fleiss (1979), with their intervals."""

from typing import Any

import numpy as np
from scipy.special import fdtri

from agreegate.core.arrays import Array
from agreegate.core.messages import Message
from agreegate.stats.intervals import Confidence, UncorrectedConfidence, compute_interval, compute_tail_probability
from agreegate.stats.linearization import CoefficientResult, add_error, ignore_float_errors
from agreegate.stats.ragged import sum_by_index
from agreegate.stats.ratings import MarginalIndex, Ratings
from agreegate.stats.samples import PerSubset, WeightedSample

_NEEDS_BALANCED = Message("This ICC needs the same number of labels on every item. Use krippendorff_alpha.")
_NEEDS_COMPLETE = Message("This ICC needs every annotator to label every item. Use krippendorff_alpha.")


@ignore_float_errors
def compute_icc(
    ratings: Ratings, values: Array, model: int, is_averaged: bool, confidence: Confidence
) -> CoefficientResult:
    """``values`` has the number for each code. ``is_averaged`` selects the reliability of an item's mean label.

    ``model`` is 1 for one-way random, 2 for two-way absolute agreement, and 3 for two-way consistency.

    The F interval holds only for independent items with normal errors, so each bound is the wider of it and the
    smoothed beta interval's, which assumes neither.
    """
    sample, lists = ratings.sample, ratings.lists
    n, k, subsets = sample.size, sample.compute_mean(lists.lengths), lists.broadcast_rows(sample.subset_index)
    weight, scores = lists.broadcast_rows(sample.weight), values.take(ratings.codes)
    for _ in range(2):  # the second pass removes the rounding error of a large mean
        scores = scores - (sum_by_index(subsets, weight * scores, sample.subset_count) / (n * k)).take(subsets)
    means = lists.sum_rows(scores) / lists.lengths
    deviations = residuals = scores - lists.broadcast_rows(means)
    ms_items, dof, ms_annotators = k * sample.sum_subsets(means**2) / (n - 1), n * (k - 1), np.zeros(0)
    if model == 1:
        is_applicable = sample.sum_subsets((lists.lengths - sample.broadcast_subsets(k)) ** 2) == 0
    else:
        is_applicable, index = ratings.is_complete, ratings.annotator_index
        offsets = sum_by_index(index.slot, weight * residuals, len(index.codes))
        offsets /= np.maximum(ratings.annotator_label_counts, 1)
        residuals = residuals - offsets.take(index.slot)
        ms_annotators, dof = n * index.lists.sum_rows(offsets**2) / (k - 1), (n - 1) * (k - 1)
    row_errors = lists.sum_rows(residuals**2) * sample.broadcast_subsets(n / dof)
    ms_error = sample.compute_mean(row_errors)
    bias = (ms_annotators - ms_error) / n if model == 2 else 0.0
    marginals = MarginalIndex(subsets, sample.subset_count, ratings.codes, ratings.code_count)
    has_variation = marginals.has_variation(sum_by_index(marginals.slot, weight, len(marginals.codes)))
    tolerance = 1e-12 * sample.compute_mean(lists.sum_rows(scores**2))

    def compute_correlation(mean_square: Any, is_averaged: bool) -> Any:
        total = mean_square + bias if is_averaged else mean_square + (k - 1) * ms_error + k * bias
        return np.where(has_variation & (total > tolerance), (mean_square - ms_error) / total, np.nan)

    if model == 2:
        dof = _compute_satterthwaite_dof(compute_correlation(ms_items, False), ms_annotators, ms_error, n, k)
    quantile = 1 - compute_tail_probability(confidence, n)
    low = compute_correlation(ms_items / fdtri(n - 1, dof, quantile), is_averaged)
    high = compute_correlation(ms_items * fdtri(dof, n - 1, quantile), is_averaged)
    cluster_count = n
    if sample.needs_errors and not isinstance(confidence, UncorrectedConfidence):
        if model == 3:
            deviations = residuals
        within = lists.sum_rows(deviations**2) / sample.broadcast_subsets(k - 1) if model == 2 else row_errors
        total = means**2 * sample.broadcast_subsets(n / (n - 1)) - row_errors / sample.broadcast_subsets(k) + within
        squares = (lists.broadcast_rows(means) + deviations) ** 2
        second, fourth = (sample.compute_mean(lists.sum_rows(power)) / k for power in (squares, squares**2))
        single = _fit_linearized(sample, 2 * within, 2 * total, k, fourth / second + 3 * second)
        lower, upper, _ = compute_interval(single, confidence)
        if is_averaged:  # Spearman-Brown
            lower, upper = (k * bound / np.maximum(1 + (k - 1) * bound, 0) for bound in (lower, upper))
        low, high, cluster_count = np.minimum(low, lower), np.maximum(high, upper), single.cluster_count
    return CoefficientResult(
        compute_correlation(ms_items, is_averaged),
        sample.item_count,
        cluster_count=cluster_count,
        bounds=(low, high),
        is_applicable=is_applicable,
        requirement=_NEEDS_BALANCED if model == 1 else _NEEDS_COMPLETE,
        is_chance_corrected=False,
    )


def _fit_linearized(
    sample: WeightedSample, observed: Array, expected: Array, k: PerSubset, scale: PerSubset
) -> CoefficientResult:
    """Return the single-label ICC as 1 - mean(observed) / mean(expected), both squared differences per row."""
    chance = sample.compute_mean(expected)
    ratio = sample.compute_mean(observed) / chance
    fit = CoefficientResult(1 - ratio, sample.item_count, span=k / (k - 1), expected=chance, disagreement_scale=scale)
    add_error(fit, sample, observed - sample.broadcast_subsets(ratio) * expected, sample.size * chance, k)
    return fit


def _compute_satterthwaite_dof(icc: Any, ms_annotators: Any, ms_error: Any, n: Any, k: Any) -> Any:
    """Return the degrees of freedom of a linear combination of the two mean squares."""
    first, second = k * icc * ms_annotators, (n * (1 + (k - 1) * icc) - k * icc) * ms_error
    dof = (first + second) ** 2 / (first**2 / (k - 1) + second**2 / ((n - 1) * (k - 1)))
    return np.where(dof > 0, dof, (n - 1) * (k - 1))

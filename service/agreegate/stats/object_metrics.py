"""Ratios and nominal alpha over units, such as objects or characters, that come in clusters of one item or group."""

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.linearization import CLUSTER_CORRELATION, CoefficientResult, ignore_float_errors
from agreegate.stats.ragged import factorize_keys
from agreegate.stats.ratings import MarginalIndex, ValueCounts
from agreegate.stats.running_sample import RunningSample
from agreegate.stats.samples import PerSubset, WeightedSample
from agreegate.stats.sparse import build_column, build_matrix, join_columns

_MIN_COINCIDENCES = 1 + 1e-9


@ignore_float_errors
def estimate_object_ratio(
    sample: WeightedSample, successes: Array, totals: Array, labels: PerSubset = 2.0
) -> CoefficientResult:
    """Return the sum of ``successes`` over that of ``totals``, both of shape (row_count,).

    ``labels`` is the mean label count of an item.
    """
    total = sample.sum_subsets(totals)
    value = sample.sum_subsets(successes) / total
    fit = CoefficientResult(value, sample.item_count, span=1, observed=1 - value, expected=1.0)
    fit.is_chance_corrected = False
    if isinstance(sample, RunningSample):
        features = join_columns(build_column(totals), build_column(-successes))
        squares = sample.sum_feature_squares(features, np.column_stack((value, np.ones(len(value)))))
        _add_error(fit, sample, squares, totals, total, labels)
    elif sample.needs_errors:
        fit.influence = sample.broadcast_subsets(value) * totals - successes
        _add_error(fit, sample, sample.sum_cluster_squares(fit.influence), totals, total, labels)
    return fit


@ignore_float_errors
def estimate_unit_alpha(
    margins: ValueCounts, disagreements: Array, labels: PerSubset
) -> tuple[CoefficientResult, PerSubset]:
    """Return nominal alpha, and whether the coincidence matrix sums to too little to define it.

    Each row has a coincidence matrix: ``margins`` holds its row sums, and ``disagreements`` its off-diagonal sum.
    """
    sample, totals = margins.sample, margins.sizes
    if isinstance(sample, RunningSample):
        codes, columns = factorize_keys(margins.codes, margins.code_count)
        matrix = build_matrix(margins.count, columns, margins.lists.offsets, len(codes))
        marginals, code_totals = (
            MarginalIndex.from_codes(codes, sample.subset_count),
            sample.sum_features(matrix).ravel(),
        )
    else:
        marginals, code_totals = margins.marginals, margins.count_marginals(sample.weight)
    total, shares = sample.sum_subsets(totals), marginals.normalize_totals(code_totals)
    is_too_small = total <= _MIN_COINCIDENCES
    is_defined = marginals.has_variation(shares) & ~is_too_small
    chance = np.where(is_defined, marginals.lists.sum_rows(shares * (1 - shares)), np.nan)
    observed = sample.sum_subsets(disagreements) / total
    ratio, correction = observed / chance, 1 - 1 / total  # chance pairs are drawn without replacement
    fit = CoefficientResult(1 - ratio * correction, sample.item_count, observed=observed, expected=chance)
    if isinstance(sample, RunningSample):
        features = join_columns(build_column(disagreements), build_column(totals), matrix)
        chance_terms = -2 * ratio[:, None] * (1 - shares).reshape(len(ratio), len(codes))
        squares = sample.sum_feature_squares(features, np.column_stack((np.ones(len(ratio)), observed, chance_terms)))
        _add_error(fit, sample, squares, totals, total, labels)
    elif sample.needs_errors:
        fit.influence = disagreements - sample.broadcast_subsets(2 * ratio) * margins.sum_over_labels(1 - shares)
        fit.influence += sample.broadcast_subsets(observed) * totals
        _add_error(fit, sample, sample.sum_cluster_squares(fit.influence), totals, total, labels)
    fit.expected = chance / correction
    return fit, is_too_small


def _add_error(
    fit: CoefficientResult,
    sample: WeightedSample,
    influence_squares: PerSubset,
    totals: Array,
    total: PerSubset,
    labels: PerSubset,
) -> None:
    """Set the standard error and the smoothing term. Rows without units are not evidence, and count as no cluster.

    An unobserved disagreement is assumed to affect all the units of an item, drawn in proportion to its units.
    """
    cluster_count = sample.count_clusters(totals > 0)[0]
    fit.cluster_count, fit.influence_squares = cluster_count, influence_squares
    fit.informative_count = sample.sum_subsets(totals > 0)
    fit.se = np.sqrt(cluster_count / (cluster_count - 1) * fit.influence_squares) / (total * fit.expected)
    squares = sample.sum_subsets(totals * totals)
    if not sample.is_independent:
        squares = squares + CLUSTER_CORRELATION * (sample.sum_cluster_squares(totals) - squares)
    fit.smoothing_term = squares / (total * total * fit.expected * fit.span) * labels / (2 * (labels - 1))

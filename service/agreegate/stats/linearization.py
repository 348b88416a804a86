"""One minus observed over expected disagreement, and its standard error. This is every coefficient but the ICC."""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.samples import PerSubset, WeightedSample

# The correlation within a cluster that is assumed for an unobserved disagreement.
_UNCORRECTED_CORRELATION, CLUSTER_CORRELATION = 0.1, 0.25

# Undefined estimates are NaN until they are reported, so division by zero is expected.
ignore_float_errors = np.errstate(all="ignore")


@dataclass
class CoefficientResult:
    """An estimate for each subset of a sample, with the inputs of its interval."""

    value: PerSubset
    item_count: PerSubset
    se: PerSubset = nan
    cluster_count: PerSubset = nan
    span: PerSubset = 2.0  # one minus the minimum of ``value``
    smoothing_term: PerSubset = nan  # the effect of one more disagreement on ``value``, divided by ``span``
    observed: PerSubset = nan  # disagreement
    expected: PerSubset = nan
    null_se: PerSubset = nan  # the standard error if labels were assigned by chance
    bounds: tuple[PerSubset, PerSubset] | None = None  # for a coefficient that computes its own interval
    is_applicable: PerSubset = True  # false where the design does not meet ``requirement``
    requirement: str = ""
    undefined_reason: str = ""  # why ``value`` is NaN, if not for lack of variation
    subset_reason: tuple[PerSubset, str] | None = (
        None  # a mask of the subsets that have another reason, and that reason
    )
    is_chance_corrected: bool = True
    is_bounded: bool = True  # one minus a disagreement is an agreement
    influence: Any = None  # per row, the linearised value times the expected disagreement
    influence_squares: PerSubset = nan  # the sum of the clusters' squared influences
    disagreement_scale: PerSubset = 1.0  # the size of a typical disagreement
    smoothing_factor: PerSubset = 1.0  # the factor in ``smoothing_term`` that an UncorrectedConfidence leaves out
    informative_count: PerSubset = nan  # the items that affect ``value``, if fewer than ``item_count`` can

    def rescale_smoothing(self, factor: PerSubset) -> None:
        self.smoothing_term, self.smoothing_factor = self.smoothing_term * factor, self.smoothing_factor * factor


@ignore_float_errors
def estimate_coefficient(
    sample: WeightedSample,
    observed: Array,
    expected: Array | float,
    *,
    weight: Array | None = None,
    labels: PerSubset = 2.0,
    disagreement_scale: PerSubset = 1.0,
    span: float = 2.0,
    is_defined: PerSubset = True,
) -> CoefficientResult:
    """Return 1 - mean(observed) / mean(expected), with Gwet's (2008) linearised standard error.

    The disagreements ``observed`` and ``expected``, and the extra ``weight``, have shape (row_count,).
    ``labels`` is the mean label count of an item, and ``disagreement_scale`` is mean(δ²) / mean(δ).
    """
    total = sample.size if weight is None else sample.sum_subsets(weight)

    def compute_mean(values: Array) -> PerSubset:
        return sample.sum_subsets(values if weight is None else values * weight) / total

    mean = compute_mean(observed)
    chance = (compute_mean(expected) if isinstance(expected, np.ndarray) else np.float64(expected)) * is_defined
    fit, ratio = build_ratio_fit(sample, mean, chance, span, disagreement_scale)
    if sample.needs_errors:
        influence = observed - (sample.broadcast_subsets(2 * ratio) * expected - sample.broadcast_subsets(mean))
        if weight is not None:
            influence *= weight
        add_error(fit, sample, influence, total * chance, labels)
    return fit


def build_ratio_fit(
    sample: WeightedSample, observed: PerSubset, expected: PerSubset, span: float, disagreement_scale: PerSubset
) -> tuple[CoefficientResult, PerSubset]:
    """Return the fit of the mean disagreements ``observed`` and ``expected``, without an error, and their ratio."""
    ratio = observed / expected * (expected / expected)  # NaN, never infinite, where ``expected`` is zero
    fit = CoefficientResult(1 - ratio, sample.item_count, span=span, observed=observed, expected=expected)
    fit.disagreement_scale = disagreement_scale
    return fit, ratio


def add_error(
    fit: CoefficientResult, sample: WeightedSample, influence: Array, scale: PerSubset, labels: PerSubset
) -> None:
    """Set ``fit.se`` and its smoothing term. ``influence`` is each row's influence on the value, times ``scale``."""
    fit.influence = influence
    add_error_from_squares(fit, sample, sample.sum_cluster_squares(influence), scale, labels)


def add_error_from_squares(
    fit: CoefficientResult, sample: WeightedSample, squares: PerSubset, scale: PerSubset, labels: PerSubset
) -> None:
    """As ``add_error``, from the sum of the clusters' squared influences."""
    cluster_count, squared_cluster_sizes = sample.count_clusters()
    fit.cluster_count, fit.influence_squares = cluster_count, squares
    fit.se = np.sqrt(cluster_count / (cluster_count - 1) * fit.influence_squares) / scale
    item_effect = fit.disagreement_scale / (sample.size * fit.expected * fit.span)
    per_label, cluster_size = sample.observations_per_label, squared_cluster_sizes / sample.size
    uncorrected = per_label + _UNCORRECTED_CORRELATION * (cluster_size - per_label)
    design_effect = per_label + CLUSTER_CORRELATION * (cluster_size - per_label)
    fit.smoothing_term = item_effect * labels / (2 * (labels - 1)) * uncorrected
    fit.rescale_smoothing(design_effect / uncorrected)


def add_null_error(fit: CoefficientResult, sample: WeightedSample, variance: PerSubset) -> None:
    """Set ``fit.null_se`` from ``variance``, which assumes independent items. Clustering can only increase it."""
    if not sample.is_independent and fit.influence is not None:
        squares = sample.sum_subsets(fit.influence**2)
        variance = variance * np.where(squares > 1e-20, np.fmax(fit.influence_squares / squares, 1), 1)
    fit.null_se = np.sqrt(np.maximum(variance, 0))


def estimate_proportion(sample: WeightedSample, errors: Array, **options: PerSubset) -> CoefficientResult:
    """Return one minus the mean of ``errors``, shape (row_count,). ``options`` go to ``estimate_coefficient``."""
    fit = estimate_coefficient(sample, errors.astype(float, copy=False), 1.0, span=1, **options)
    fit.is_chance_corrected = False
    return fit

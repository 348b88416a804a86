"""Reported estimates: each with an interval, a band, and a reason if it is undefined."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from agreegate.analysis.agreement.results import Band, Estimate
from agreegate.core.messages import Message
from agreegate.stats import intervals
from agreegate.stats.intervals import Confidence
from agreegate.stats.linearization import CoefficientResult

# The last digits of a sum depend on the order in which labels were loaded. Rounding makes all replicas agree.
DECIMALS = 12

NO_ITEMS = Message("No item has two counted labels.")
_NO_VARIATION = Message("Every label is the same, so chance explains all the agreement.")
_NO_ITEM_VARIANCE = Message("It needs two or more items whose scores differ.")
NO_INTERVAL = Message("An interval needs two or more items or groups.")
_NO_FINITE_BOUND = Message("The interval has no finite bound.")

_BAND_UPPER_BOUNDS = (0.2, 0.4, 0.6, 0.8)
_BANDS: tuple[Band, ...] = ("slight", "fair", "moderate", "substantial", "almost perfect")


def get_band(value: float) -> Band:
    """Return Landis and Koch's (1977) term for a chance-corrected value.

    >>> get_band(-0.1), get_band(0), get_band(0.8), get_band(0.81)
    ('poor', 'slight', 'substantial', 'almost perfect')
    """
    return "poor" if value < 0 else _BANDS[bisect_left(_BAND_UPPER_BOUNDS, value)]


def round_finite(value: Any) -> float | None:
    """Return ``value`` as a rounded float, or None if it is None, NaN or infinite."""
    return round(float(value), DECIMALS) + 0.0 if value is not None and math.isfinite(value) else None


def build_undefined_estimate(reason: str | None, weights: str | None = None) -> Estimate:
    return Estimate(
        value=None,
        se=None,
        low=None,
        high=None,
        observed=None,
        expected=None,
        weights=weights,
        band=None,
        reason=reason,
    )


def subtract_estimates(first: Estimate, second: Estimate, correlation: float = 0.0) -> Estimate:
    """Return ``first`` minus ``second``. The default ``correlation`` is that of independent samples."""
    result = build_undefined_estimate(first["reason"] or second["reason"], first["weights"])
    if first["value"] is not None and second["value"] is not None:
        a, b = (np.array([side["value"], side["low"], side["high"], side["se"]], float) for side in (first, second))
        interval = intervals.compute_difference_interval(tuple(a[:3]), tuple(b[:3]), correlation)
        result["value"], result["low"], result["high"] = map(round_finite, interval)
        result["se"] = round_finite(math.hypot(a[3] - correlation * b[3], math.sqrt(1 - correlation**2) * b[3]))
    return result


@dataclass(frozen=True)
class ScopedEstimate:
    """One estimate for the whole selection (``scope`` is None), or for a category, annotator, stratum or pair."""

    scope: Any
    item_count: int
    estimate: Estimate
    confidence: Confidence = 0.95
    effective_size: float = math.nan  # of a smoothed beta interval
    span: float = 2.0
    cluster_count: float = math.nan
    is_applicable: bool = True  # false where the design does not meet the metric's requirement
    informative_count: float = math.nan  # as in CoefficientResult

    def estimate_items_needed(self, threshold: float) -> int | None:
        """Return how many more items would probably raise the lower bound to ``threshold``.

        Returns None unless ``threshold`` lies strictly between the lower bound and the value.
        """
        value, low = self.estimate["value"], self.estimate["low"]
        if value is None or low is None or not low < threshold < value:
            return None
        arguments = (value, threshold, self.item_count, self.cluster_count)
        if math.isnan(self.effective_size):
            item_count = intervals.estimate_items_by_width(*arguments, low, self.confidence)
        else:
            item_count = intervals.estimate_items_needed(*arguments, self.effective_size, self.span, self.confidence)
        return item_count if item_count < 2**53 else None  # the largest exact integer of most JSON parsers


def build_absent_estimate(scope: Any, reason: str, weights: str | None = None) -> ScopedEstimate:
    return ScopedEstimate(scope, 0, build_undefined_estimate(reason, weights))


class MetricResult(NamedTuple):
    """A fit, the name of its weights, and the reason to report for a subset without items."""

    fit: CoefficientResult
    weights: str | None = "identity"
    empty_reason: str = NO_ITEMS


class _Row(NamedTuple):
    """One metric on one subset. The first six fields are reported, and therefore rounded."""

    low: float
    high: float
    value: float
    se: float
    observed: float
    expected: float
    null_se: float
    item_count: float
    cluster_count: float
    span: float
    is_applicable: float
    smoothing_term: float
    effective_size: float
    informative_count: float


_get_fit_fields = attrgetter(*_Row._fields[2:-3])


class EstimateTable:
    """The estimates of several metrics on several subsets. All their intervals are computed in one call."""

    def __init__(
        self, results: Mapping[str, MetricResult], subset_count: int, confidence: Confidence, has_z_test: bool = False
    ) -> None:
        self._results, self._confidence, self._has_z_test = results, confidence, has_z_test
        table = np.empty((len(_Row._fields), len(results), subset_count))
        for index, (fit, _, _) in enumerate(results.values()):
            fields = (*_get_fit_fields(fit), intervals.get_smoothing_term(fit, confidence))
            for row, field in enumerate(fields, 2):
                table[row, index] = field
            table[-1, index] = fit.informative_count
        low, high, value, se, observed, expected, _, _, cluster_count, span, _, smoothing, size, _ = table
        low[:], high[:], size[:] = intervals.compute_smoothed_beta(
            value, se, cluster_count, span, smoothing, confidence
        )
        for index, (fit, _, _) in enumerate(results.values()):
            if fit.bounds is not None:
                low[index], high[index] = fit.bounds
        observed[:], expected[:] = 1 - observed, 1 - expected
        table[~np.isfinite(table)] = np.nan
        with np.errstate(over="ignore"):
            table[:6] = table[:6].round(DECIMALS) + 0.0
        self._rows = dict(zip(results, table.transpose(1, 2, 0).tolist(), strict=True))

    def get_estimates(self, subset: int = 0) -> dict[str, Estimate]:
        return {metric: self.get_estimate(metric, subset) for metric in self._results}

    def get_item_count(self, metric: str, subset: int = 0) -> int:
        return round(_Row._make(self._rows[metric][subset]).item_count)

    def is_applicable(self, metric: str, subset: int = 0) -> bool:
        return bool(_Row._make(self._rows[metric][subset]).is_applicable)

    def get_fit(self, metric: str) -> CoefficientResult:
        return self._results[metric].fit

    def get_scoped_estimate(self, metric: str, subset: int = 0, scope: Any = None) -> ScopedEstimate:
        row, estimate = _Row._make(self._rows[metric][subset]), self.get_estimate(metric, subset)
        interval_inputs = (self._confidence, row.effective_size, row.span, row.cluster_count)
        return ScopedEstimate(
            scope, round(row.item_count), estimate, *interval_inputs, bool(row.is_applicable), row.informative_count
        )

    def get_estimate(self, metric: str, subset: int = 0) -> Estimate:
        (fit, weights, empty_reason), row = self._results[metric], self._rows[metric][subset]
        low, high, value, se, observed, expected, null_se, item_count, cluster_count, _, is_applicable, *_ = row
        if not item_count or not is_applicable or math.isnan(value):
            reason = _get_undefined_reason(fit, subset) if is_applicable else fit.requirement
            estimate = build_undefined_estimate(reason if item_count else empty_reason, weights)
        else:
            has_interval, has_agreement = not math.isnan(low + high), fit.is_chance_corrected and fit.is_bounded
            estimate = {
                "value": value,
                "se": se if cluster_count > 1 and not math.isnan(se) else None,
                "low": low if has_interval else None,
                "high": high if has_interval else None,
                "observed": observed if has_agreement else None,
                "expected": expected if has_agreement else None,
                "weights": weights,
                "band": get_band(value) if fit.is_chance_corrected else None,
                "reason": None if has_interval else NO_INTERVAL if cluster_count < 2 else _NO_FINITE_BOUND,
            }
        if self._has_z_test:
            _add_z_test(estimate, null_se if cluster_count > 1 else math.nan)
        return estimate


def _get_undefined_reason(fit: CoefficientResult, subset: int) -> str:
    if fit.subset_reason is not None and np.ravel(fit.subset_reason[0])[subset]:
        return fit.subset_reason[1]
    return fit.undefined_reason or (_NO_VARIATION if fit.bounds is None else _NO_ITEM_VARIANCE)


def _add_z_test(estimate: Estimate, null_se: float) -> None:
    """Add the one-sided test of agreement above chance to ``estimate``."""
    # ``null_se`` is zero but for rounding error when one annotator never varies.
    if estimate["value"] is None or not null_se > 1e-7:
        estimate.update({"null_se": None, "z": None, "p_value": None})
    else:
        z = round(estimate["value"] / null_se, 6)
        estimate.update({"null_se": round_finite(null_se), "z": z, "p_value": math.erfc(z / math.sqrt(2)) / 2})

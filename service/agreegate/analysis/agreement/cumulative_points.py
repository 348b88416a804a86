"""The estimates of each period together with all earlier ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult
from agreegate.analysis.agreement.metrics import (
    ALL,
    POOLED_METRICS,
    Coefficients,
    fit_pooled_metric,
    needs_ratings,
    resolve_metrics,
)
from agreegate.analysis.agreement.results import Estimate, MetricEstimates
from agreegate.analysis.agreement.subsets import (
    ItemSubsets,
    PatternKind,
    build_ratings,
    build_value_counts,
    build_value_space,
    find_only_pair,
)
from agreegate.core import limits
from agreegate.core.arrays import Array, sort_keys
from agreegate.core.errors import InvalidInputError
from agreegate.domain.label_counts import FIT_BYTES
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.coefficients import PooledCoefficients
from agreegate.stats.content_cache import ContentCache, digest_arrays
from agreegate.stats.cumulative import build_cumulative_sample, compute_cumulative_totals, is_compact
from agreegate.stats.cumulative_coefficients import (
    CumulativeCoefficients,
    CumulativeCounts,
    compute_cumulative_conger,
)
from agreegate.stats.cumulative_sums import CumulativeDesign, split_points
from agreegate.stats.distances import Distance, Ranks
from agreegate.stats.linearization import CoefficientResult
from agreegate.stats.running_sample import RunningSample
from agreegate.stats.samples import WeightedSample

_BLOCK_ROWS = 50_000  # rows of cumulative points processed at once
_MAX_PAIRS_PER_ENTRY = 16  # of distinct values on an item; each is a feature of the ordinal distance
_POINT_BYTES, _MAX_CACHE_BYTES = 128, 8 << 20  # of the cached fits
_CONGER = "conger_kappa"
_PAIR_KAPPAS = ("cohen_kappa", "light_kappa")  # with two annotators, these equal Conger's

type _Metrics = dict[str, str | None]  # each with its weights
type _BlockFits = Iterator[tuple[range, dict[str, MetricResult]]]


def estimate_cumulative_points(
    periods: ItemSubsets, window: range, metric: str | None, weights: str | None, confidence: float
) -> list[MetricEstimates]:
    """Return a row for each of the ``periods`` in ``window``."""
    space, has_pair = build_value_space(periods.selection), find_only_pair(periods.selection) is not None
    metrics = resolve_metrics(space.question, metric, weights)
    if metric is None and not has_pair:
        metrics.pop("cohen_kappa", None)
    kinds: list[PatternKind] = ["count_vectors"]
    if metric == ALL or (needs_ratings(metric) if metric else has_pair):
        kinds.append("response_patterns")
    entry_count = sum(len(getattr(periods.label_counts, kind).keys) for kind in kinds)
    is_structured, work = space.question.label_type.is_structured, entry_count
    if is_structured or not all(is_compact(*periods.get_rows(kind), len(window)) for kind in kinds):
        work += len(periods.selection.items)
    blocks = split_cumulative_window(window, work)
    estimates: dict[str, list[Estimate]] = {name: [] for name in metrics}
    for block, fits in _fit_running_sums(periods, window, metrics, space, has_pair) if len(blocks) > 1 else ():
        _append_estimates(estimates, fits, len(block), confidence)
    remaining = {name: weights for name, weights in metrics.items() if not estimates[name]}
    digests = _digest_periods(periods) if remaining and len(blocks) > 1 else None
    for block in blocks:
        if not remaining:
            break
        coefficients = Coefficients(_CumulativeSubsets(periods, block), space)
        if digests is None:
            fits = _fit_metrics(coefficients, remaining, confidence)
        else:
            cache, digest = periods.label_counts.cumulative_fits, digests[block[-1]]
            fits = _get_cached_fits(cache, digest, len(block), coefficients, remaining, confidence)
        table = _append_estimates(estimates, fits, len(block), confidence)
        for name in filter(needs_ratings, fits):
            if not table.is_applicable(name, len(block) - 1):  # no further item makes a design complete or balanced
                estimates[name] += [estimates[name][-1].copy() for _ in range(block.stop, window.stop)]
                del remaining[name]
    item_counts = np.ravel(periods.get_rows("count_vectors")[0].size).cumsum()[window.start : window.stop].tolist()
    return [
        {"items": round(item_count), "metrics": {name: column[point] for name, column in estimates.items()}}
        for point, item_count in enumerate(item_counts)
    ]


def split_cumulative_window(window: range, work: int) -> list[range]:
    """Split ``window`` into blocks that fit in memory. ``work`` is the number of rows that one point takes."""
    if len(window) * work > limits.REPEATED_WORK:
        maximum = limits.REPEATED_WORK // work
        raise InvalidInputError(
            t"These labels allow {maximum:,} cumulative points at once. Lower 'limit', or use longer periods."
        )
    block_size = max(_BLOCK_ROWS // work, 1)
    return [range(first, min(first + block_size, window.stop)) for first in window[::block_size]]


def _fit_metrics(coefficients: Coefficients, metrics: _Metrics, confidence: float = 0.95) -> dict[str, MetricResult]:
    return {
        name: MetricResult(coefficients.fit_metric(name, weights, confidence), weights)
        for name, weights in metrics.items()
    }


def _digest_periods(periods: ItemSubsets) -> list[bytes]:
    """Return, per period, a digest of the response patterns and clusters of its items and of all earlier ones.

    They determine every fit but those on objects, which running sums give.
    """
    selection, (order, subsets) = periods.selection, sort_keys(periods.get_subset_indices())
    columns = [selection.label_counts.pattern_codes.take(selection.items)]
    if (clusters := selection.get_clusters(selection.items)) is not None:
        columns.append(clusters)
    table, digests = np.column_stack(columns).take(order, axis=0), [bytes(len(columns))]
    for rows in np.split(table, subsets.searchsorted(np.arange(1, periods.subset_count))):
        digests.append(digest_arrays(rows, prefix=digests[-1]))
    return digests[1:]


def _get_cached_fits(
    cache: ContentCache[CoefficientResult],
    digest: bytes,
    point_count: int,
    coefficients: Coefficients,
    metrics: _Metrics,
    confidence: float,
) -> dict[str, MetricResult]:
    """As ``_fit_metrics``, for the last ``point_count`` periods in ``digest``. A write changes only later points."""
    fits = {}
    for name, weights in metrics.items():
        key = digest + repr((point_count, name, weights, confidence)).encode()
        if (fit := cache.get_value(key)) is None:
            fit = replace(coefficients.fit_metric(name, weights, confidence), influence=None)
            cache.set_value(key, fit, FIT_BYTES + _POINT_BYTES * point_count, _MAX_CACHE_BYTES)
        fits[name] = MetricResult(fit, weights)
    return fits


def _append_estimates(
    estimates: dict[str, list[Estimate]], fits: dict[str, MetricResult], point_count: int, confidence: float
) -> EstimateTable:
    table = EstimateTable(fits, point_count, confidence)
    for name in fits:
        estimates[name] += [table.get_estimate(name, point) for point in range(point_count)]
    return table


def _fit_running_sums(
    periods: ItemSubsets, window: range, metrics: _Metrics, space: ValueSpace, has_pair: bool
) -> _BlockFits:
    """Yield the fits of those ``metrics`` that running sums give. Each one's blocks of points cover ``window``."""
    scale = space.question.label_type
    if scale.has_objects:
        yield window, _fit_metrics(Coefficients(_RunningSubsets(periods, window), space), metrics)
    elif not scale.is_structured:
        if pooled := {name: weights for name, weights in metrics.items() if name in POOLED_METRICS}:
            yield from _fit_pooled(periods, window, pooled, space)
        kappas = [name for name in metrics if name == _CONGER or (has_pair and name in _PAIR_KAPPAS)]
        if kappas:  # they accept the same weights
            weights = metrics[kappas[0]]
            for block, fit in _fit_conger(periods, window, space.get_distance(weights)):
                yield block, dict.fromkeys(kappas, MetricResult(fit, weights))


def _fit_pooled(periods: ItemSubsets, window: range, metrics: _Metrics, space: ValueSpace) -> _BlockFits:
    sample, vectors = periods.get_rows("count_vectors")
    value_counts = build_value_counts(periods.label_counts, WeightedSample(sample.weight), vectors)
    has_ranks = any(isinstance(space.get_distance(weights), Ranks) for weights in metrics.values())
    if has_ranks and value_counts.lists.pair_count > _MAX_PAIRS_PER_ENTRY * len(value_counts.codes):
        return
    counts = CumulativeCounts(CumulativeDesign(sample, window), value_counts)
    for block in split_points(len(window), len(counts.codes) + (len(counts.value_pairs[0]) if has_ranks else 0)):
        coefficients = CumulativeCoefficients(counts, block)
        fits = {
            name: MetricResult(fit_pooled_metric(coefficients, name, weights, space), weights)
            for name, weights in metrics.items()
        }
        yield block, fits


def _fit_conger(periods: ItemSubsets, window: range, distance: Distance) -> list[tuple[range, CoefficientResult]]:
    counts = periods.label_counts
    sample, patterns = periods.get_rows("response_patterns")
    all_vectors = build_value_counts(counts, WeightedSample(np.ones(len(counts.count_vectors))), None)
    observed = PooledCoefficients(all_vectors).compute_observed(distance).take(counts.vector_codes.take(patterns))
    design, ratings = CumulativeDesign(sample, window), build_ratings(counts, sample, patterns)
    return compute_cumulative_conger(design, ratings, observed, distance)


class _WindowSubsets(ItemSubsets):
    """A subset for each of the ``periods`` in ``window``, with its items and all earlier ones."""

    def __init__(self, periods: ItemSubsets, window: range) -> None:
        super().__init__(periods.selection, periods.selection.items, subset_count=len(window))
        self._periods, self._window = periods, window


class _RunningSubsets(_WindowSubsets):
    def get_rows(self, kind: PatternKind) -> tuple[WeightedSample, Array]:
        sample, patterns = self._periods.get_rows(kind)
        return RunningSample(sample, self._window), patterns


class _CumulativeSubsets(_WindowSubsets):
    """Each subset has its own copy of the rows."""

    def get_rows(self, kind: PatternKind) -> tuple[WeightedSample, Array]:
        needs_masks = self.selection.question_labels.question.label_type.is_structured
        return build_cumulative_sample(*self._periods.get_rows(kind), self._window, needs_masks)

    def get_pattern_totals(self, kind: PatternKind) -> Array | None:
        sample, patterns = self._periods.get_rows(kind)
        if self.subset_count > 1 or not sample.is_independent:
            return None
        return compute_cumulative_totals(sample, patterns, len(getattr(self.label_counts, kind)), self._window).ravel()

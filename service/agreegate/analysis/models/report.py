"""A model's agreement with the humans: overall, by stratum and by period."""

from dataclasses import replace
from functools import partial

import numpy as np

from agreegate.analysis.agreement.cumulative_points import split_cumulative_window
from agreegate.analysis.agreement.results import AgreementReport, MetricEstimates, StratumAgreement, TrendPoint
from agreegate.analysis.agreement.strata import find_strata, get_stratum_subsets
from agreegate.analysis.agreement.subsets import build_inverse_index
from agreegate.analysis.agreement.trend import (
    TrendSeries,
    list_trend_labels,
    list_trend_points,
)
from agreegate.analysis.models.estimates import ModelEstimates, resolve_model_metrics
from agreegate.core.arrays import Array, find_unique
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.model_selection import ModelSelection
from agreegate.domain.projection import Projection
from agreegate.domain.selection import Filters


def compute_model_agreement(
    selection: ModelSelection, metric: str | None = None, weights: str | None = None, confidence: float = 0.95
) -> AgreementReport:
    """Return the body of ``GET /agreement?model=``. ``labels`` and ``annotators`` include the model's."""
    labels, counts = selection.question_labels, selection.label_counts
    metrics = resolve_model_metrics(labels.question, metric, weights)
    row = ModelEstimates(selection, weights=weights, confidence=confidence, metrics=metrics).get_row()
    entries, _ = counts.response_patterns.get_entries(find_unique(selection.patterns))
    annotators = np.concatenate((counts.response_patterns.keys.take(entries), selection.annotators))
    report: AgreementReport = {
        "question": labels.question.name,
        "scale": labels.question.scale,
        "guideline": labels.version,
        "model": selection.model,
        "position": selection.projection.position,
        "confidence": confidence,
        "items": row["items"],
        "labels": int(counts.sizes.take(selection.vectors).sum()) + len(selection.items),
        "annotators": len(find_unique(annotators)),
        "not_counted": selection.not_counted,
        "metrics": row["metrics"],
    }
    if selection.humans.min_iou is not None:
        report["min_iou"] = selection.humans.min_iou
    return report


def list_model_strata(
    selection: ModelSelection,
    by: str,
    page: Page = EVERYTHING,
    metric: str | None = None,
    weights: str | None = None,
    confidence: float = 0.95,
) -> Listing[StratumAgreement]:
    """List the strata of the key ``by`` that have items, by name. Items without the key come last, as None."""
    metrics = resolve_model_metrics(selection.question_labels.question, metric, weights)
    strata = find_strata(selection.humans, by, selection.items)
    rows: list[StratumAgreement] = []
    if names := list(strata)[page.window]:
        subsets = get_stratum_subsets(selection.humans, by, [strata[name] for name in names], selection.items)
        table = ModelEstimates(selection, subsets, len(names), weights=weights, confidence=confidence, metrics=metrics)
        rows = [{"stratum": name, **table.get_row(index)} for index, name in enumerate(names)]
    return page.wrap_results(rows, len(strata))


def compute_model_trend(
    projection: Projection,
    filters: Filters,
    model: str,
    page: Page = EVERYTHING,
    interval: str = "week",
    timezone: str = "UTC",
    cumulative: bool = False,
    metric: str | None = None,
    weights: str | None = None,
    confidence: float = 0.95,
) -> Listing[TrendPoint]:
    """List a point for each version and each period in which the model labelled a human-labelled item, oldest first."""

    def estimate_periods(
        selection: ModelSelection, metrics: list[str], periods: Array, period_count: int, window: range
    ) -> list[MetricEstimates]:
        estimate = partial(ModelEstimates, selection, weights=weights, confidence=confidence, metrics=metrics)
        if not cumulative:
            table = estimate(build_inverse_index(np.array(window), period_count).take(periods), len(window))
            return [table.get_row(subset) for subset in range(len(window))]
        rows = []
        for block in split_cumulative_window(window, _count_cumulative_rows(selection)):
            table = estimate(periods, period_count, cumulative_window=block)
            rows += [table.get_row(subset) for subset in range(len(block))]
        return rows

    series = []
    for labels in list_trend_labels(projection, filters):
        metrics = resolve_model_metrics(labels.question, metric, weights)
        version_filters = replace(filters, question=labels.question.name, guideline=labels.version)
        selection = ModelSelection(projection, version_filters, model)
        series.append(TrendSeries(labels.version, selection.timestamps, partial(estimate_periods, selection, metrics)))
    return list_trend_points(series, page, interval, timezone)


def _count_cumulative_rows(selection: ModelSelection) -> int:
    """Return an upper bound on the rows that one cumulative point takes."""
    labels = selection.question_labels
    if labels.question.label_type.is_structured or "group" in selection.projection.attributes:
        return len(selection.items)
    return min(len(selection.items), len(selection.label_counts.count_vectors) * len(labels.label_values))

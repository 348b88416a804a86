"""The agreement in each period, under each guideline version."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from agreegate.analysis.agreement.cumulative_points import estimate_cumulative_points
from agreegate.analysis.agreement.metrics import resolve_metrics
from agreegate.analysis.agreement.results import MetricEstimates, TrendPoint
from agreegate.analysis.agreement.subsets import ItemSubsets, SubsetMetrics, build_inverse_index
from agreegate.core import timestamps
from agreegate.core.arrays import Array
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.selection import Filters, Selection
from agreegate.stats.ragged import factorize_keys

INTERVALS = ("day", "week", "month")


class TrendSeries(NamedTuple):
    """The items of one guideline version, by their ``times``."""

    version: str
    times: Array
    # Maps each item's period index, the period count and a range of periods to a row for each period in that range.
    estimate_periods: Callable[[Array, int, range], list[MetricEstimates]]


def compute_trend(
    projection: Projection,
    filters: Filters,
    page: Page = EVERYTHING,
    interval: str = "week",
    timezone: str = "UTC",
    cumulative: bool = False,
    metric: str | None = None,
    weights: str | None = None,
    confidence: float = 0.95,
) -> Listing[TrendPoint]:
    """List a point for each period and version that has items, oldest first."""

    def estimate_periods(
        selection: Selection, periods: Array, period_count: int, window: range
    ) -> list[MetricEstimates]:
        if cumulative:
            subsets = ItemSubsets(selection, selection.items, periods, period_count)
            return estimate_cumulative_points(subsets, window, metric, weights, confidence)
        if len(window) < period_count:
            periods = build_inverse_index(np.array(window), period_count).take(periods)
        subsets = ItemSubsets(selection, selection.items, periods, len(window))
        metrics = SubsetMetrics(subsets, metric, weights, confidence)
        return [metrics.get_row(subset) for subset in range(len(window))]

    series = []
    for labels in list_trend_labels(projection, filters):
        resolve_metrics(labels.question, metric, weights)
        selection = Selection(projection, replace(filters, question=labels.question.name, guideline=labels.version))
        times = selection.label_counts.last_timestamps.take(selection.items)
        series.append(TrendSeries(labels.version, times, partial(estimate_periods, selection)))
    return list_trend_points(series, page, interval, timezone)


def select_trend_interval(selection: Selection) -> str:
    """Return "day", "week" or "month", whichever gives the trend of ``selection`` a readable point count."""
    return select_interval(selection.label_counts.last_timestamps.take(selection.items))


def select_interval(times: Array) -> str:
    """As ``select_trend_interval``, for items at ``times``."""
    days = (times.max() - times.min()) / timestamps.DAY if len(times) else 0
    return "day" if days < 14 else "week" if days < 400 else "month"


def list_trend_labels(projection: Projection, filters: Filters) -> list[QuestionLabels]:
    """Return the labels of the filters' question under their version, by default under each version."""
    question = filters.question or projection.get_question_labels(None, filters.guideline).question.name
    return projection.list_question_labels(question, filters.guideline)


def list_trend_points(series: list[TrendSeries], page: Page, interval: str, timezone: str) -> Listing[TrendPoint]:
    """List the points of all ``series``, oldest first. Only those on ``page`` are estimated."""
    assignments = [_assign_periods(one.times, interval, ZoneInfo(timezone)) for one in series]
    points = sorted(
        (start, i, period) for i, (starts, _) in enumerate(assignments) for period, start in enumerate(starts)
    )
    page_points = points[page.window]
    rows: dict[tuple[int, int], MetricEstimates] = {}
    for index, (starts, periods) in enumerate(assignments):
        if page_periods := [period for _, series_index, period in page_points if series_index == index]:
            window = range(page_periods[0], page_periods[-1] + 1)
            estimates = series[index].estimate_periods(periods, len(starts), window)
            rows |= {(index, period): row for period, row in zip(window, estimates, strict=True)}
    results: list[TrendPoint] = [
        {"start": start.isoformat(), "guideline": series[index].version, **rows[index, period]}
        for start, index, period in page_points
    ]
    return page.wrap_results(results, len(points))


def _assign_periods(times: Array, interval: str, zone: ZoneInfo) -> tuple[list[date], Array]:
    """Return the first day of each period that contains one of ``times``, and each time's index among those."""
    if not len(times):
        return [], times
    day, last_day = (timestamps.to_datetime(end).astimezone(zone).date() for end in (times.min(), times.max()))
    days = [{"day": day, "week": day - timedelta(day.weekday()), "month": day.replace(day=1)}[interval]]
    while (next_start := _get_next_start(days[-1], interval)) <= last_day:
        days.append(next_start)
    edges = np.array([timestamps.from_datetime(datetime.combine(day, time(), zone)) for day in days[1:]], np.int64)
    used, periods = factorize_keys(edges.searchsorted(times, "right"), len(days))
    return [days[index] for index in used.tolist()], periods


def _get_next_start(day: date, interval: str) -> date:
    if interval == "month":
        return (day + timedelta(31)).replace(day=1)
    return day + timedelta(7 if interval == "week" else 1)

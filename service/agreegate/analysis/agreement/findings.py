"""The main sources of disagreement, as a short ranked list of messages with their evidence."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from agreegate.analysis.agreement.categories import build_category_choices
from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult, round_finite
from agreegate.analysis.agreement.finding_messages import format_finding
from agreegate.analysis.agreement.metrics import Coefficients, resolve_metrics
from agreegate.analysis.agreement.outliers import Candidate, OutlierDetector, find_weak_strata
from agreegate.analysis.agreement.results import Finding
from agreegate.analysis.agreement.selection_query import build_selection_query
from agreegate.analysis.agreement.structured_findings import find_structured_candidates
from agreegate.analysis.agreement.subsets import ItemSubsets, build_value_space
from agreegate.core import limits
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.selection import Selection
from agreegate.stats.coefficients import IDENTITY
from agreegate.stats.ratings import ValueCounts

_MIN_ITEM_COUNT = 30
_MAX_INTERVAL_WIDTH = 0.25
_MIN_DOMINANT_SHARE = 0.8  # of the labels
_MIN_EXCESS_SHARE = 0.15  # of all disagreement, beyond what a pair's share of the labels explains
_MAX_PER_KIND = 3


def compute_findings(selection: Selection, page: Page = EVERYTHING) -> Listing[Finding]:
    """List the significant findings by descending impact, then the descriptive ones."""
    question = selection.question_labels.question
    metric = question.label_type.headline_metric
    weights = resolve_metrics(question, metric, None)[metric]
    coefficients = ItemSubsets(selection).build_coefficients(build_value_space(selection))
    fit = coefficients.fit_metric(metric, weights)
    table = EstimateTable({metric: MetricResult(fit, weights)}, 1, 0.95)
    estimate, item_count = table.get_estimate(metric), table.get_item_count(metric)
    candidates: list[Candidate] = []
    if (value := estimate["value"]) is not None and value < 1:
        if question.label_type.is_structured:
            candidates = find_structured_candidates(selection, weights, value)
        else:
            candidates = _find_candidates(selection, OutlierDetector(selection, weights, fit), coefficients, value)
        candidates += find_weak_strata(selection, metric, weights, fit)
    significant = [candidate for candidate in candidates if candidate.impact is not None]
    descriptive = [candidate for candidate in candidates if candidate.impact is None]
    ranked = [*sorted(significant, key=lambda candidate: -(candidate.impact or 0)), *descriptive]
    low, high, is_small = estimate["low"], estimate["high"], item_count < _MIN_ITEM_COUNT
    if is_small or (low is not None and high is not None and high - low > _MAX_INTERVAL_WIDTH):
        evidence = {"items": item_count, "low": low, "high": high, **selection.not_counted}
        ranked.insert(0 if is_small and not significant else len(ranked), Candidate("too_few_items", evidence))
    counters: dict[str, Iterator[int]] = defaultdict(count)
    selected = [candidate for candidate in ranked if next(counters[candidate.kind]) < _MAX_PER_KIND]
    return page.slice_results([_build_finding(candidate, selection) for candidate in selected])


def _find_candidates(
    selection: Selection, detector: OutlierDetector, coefficients: Coefficients, alpha: float
) -> list[Candidate]:
    """Return the candidates of a scale that is not structured, other than weak strata."""
    scale = selection.question_labels.question.label_type
    swaps = detector.find_swaps()
    # A swap also makes its annotator look weak and its categories confused, so those are not reported again.
    reported = {name for swap in swaps for name in swap.evidence["annotators"]}
    weak = [outlier for outlier in detector.find_annotators() if outlier.evidence["annotator"] not in reported]
    candidates = swaps + weak
    if scale.is_single_category:
        counts = coefficients.pooled.value_counts
        agreement = 1 - float(counts.sample.compute_mean(coefficients.pooled.compute_observed(IDENTITY)))
        candidates += _find_dominant_category(selection, counts, agreement, alpha)
        pairs = _find_confused_pair(selection, counts)
        candidates += [pair for pair in pairs if all(pair.filter != swap.filter for swap in swaps)]
    elif scale.is_multi_category:
        candidates.append(_find_disputed_category(selection))
    return candidates


def _build_finding(candidate: Candidate, selection: Selection) -> Finding:
    return {
        "kind": candidate.kind,
        "message": format_finding(candidate.kind, candidate.evidence, selection.projection),
        "impact": round_finite(None if candidate.impact is None else min(candidate.impact, 1)),
        "evidence": candidate.evidence,
        # /disagreements rejects min_iou: the question's own threshold defines a dispute.
        "filter": _build_query(selection, candidate, candidate.filter | {"min_iou": None}),
        "item_filter": _build_query(selection, candidate, candidate.item_filter),
    }


def _build_query(selection: Selection, candidate: Candidate, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the query of ``selection`` with ``overrides``. The candidate's stratum replaces those of its key."""
    query, key = build_selection_query(selection), candidate.evidence.get("key")
    strata = [f"{name}:{value}" for name, value in selection.filters.strata if name != key]
    query |= overrides | {"stratum": strata + overrides.get("stratum", [])}
    return {name: value for name, value in query.items() if value}


def _find_dominant_category(
    selection: Selection, counts: ValueCounts, agreement: float, alpha: float
) -> Iterator[Candidate]:
    shares = counts.marginals.normalize_totals(counts.count_marginals(counts.sample.weight))
    if min(shares.max(), agreement) >= _MIN_DOMINANT_SHARE and alpha < 2 / 3:
        category = selection.question_labels.label_values[int(counts.marginals.codes[shares.argmax()])]
        rates = {"share": round_finite(shares.max()), "percent_agreement": round_finite(agreement), "alpha": alpha}
        yield Candidate("dominant_category", {"category": category, **rates})


def _find_confused_pair(selection: Selection, counts: ValueCounts) -> Iterator[Candidate]:
    """Yield the two categories with the most disagreement. It has an impact if their frequency does not explain it."""
    if counts.lists.pair_count > limits.LABEL_PAIRS:
        return
    rows, columns, cells = counts.count_coincidences()
    shares = np.bincount(rows, cells, counts.code_count) / cells.sum()
    category_count, cells = np.count_nonzero(shares), cells * (rows < columns)
    first, second, share = rows[cells.argmax()], columns[cells.argmax()], cells.max() / cells.sum()
    # Random errors may be uniform over the categories, or proportional to their frequencies.
    uniform = (shares[first] + shares[second]) / (category_count - 1)
    expected = min(max(uniform, 2 * shares[first] * shares[second] / (1 - (shares**2).sum())), 1)
    has_both = counts.lists.sum_rows((counts.codes == first) | (counts.codes == second)) == 2
    disputed_count = counts.sample.sum_subsets(counts.lists.lengths > 1)
    names = [selection.question_labels.label_values[first], selection.question_labels.label_values[second]]
    evidence = {"categories": names, "items": round(counts.sample.sum_subsets(has_both)), "share": round_finite(share)}
    is_significant = share - expected >= max(_MIN_EXCESS_SHARE, 3 * np.sqrt(expected * (1 - expected) / disputed_count))
    impact = (share - expected) / (1 - expected) if is_significant else None
    yield Candidate("confused_categories", evidence, {"between": names}, impact, {"pair": names})


def _find_disputed_category(selection: Selection) -> Candidate:
    names = selection.question_labels.question.categories
    disagreements, item_counts = build_category_choices(selection, names, clustered=False).count_disputes()
    index = int(disagreements.argmax())
    share = round_finite(disagreements[index] / disagreements.sum())
    evidence = {"category": names[index], "items": round(item_counts[index]), "share": share}
    return Candidate("disputed_label", evidence, {"between": [names[index]]}, item_filter={"disputed": names[index]})

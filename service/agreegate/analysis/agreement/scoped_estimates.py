"""One metric, overall or per scope, for the rules of gates and alerts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from agreegate.analysis.agreement import metrics
from agreegate.analysis.agreement.categories import build_category_choices, estimate_categories
from agreegate.analysis.agreement.estimates import EstimateTable, ScopedEstimate, build_absent_estimate
from agreegate.analysis.agreement.object_categories import ItemCategories
from agreegate.analysis.agreement.pairs import NO_COMMON_ITEMS, AnnotatorPairs
from agreegate.analysis.agreement.peer_comparison import PeerComparison
from agreegate.analysis.agreement.ranking_categories import RankingCategories
from agreegate.analysis.agreement.reference import ReferenceMetrics, estimate_gold_recall
from agreegate.analysis.agreement.scorecards import compute_peer_kappa
from agreegate.analysis.agreement.strata import find_strata, split_by_stratum
from agreegate.analysis.agreement.structured_scorecards import StructuredComparison
from agreegate.analysis.agreement.subsets import ItemSubsets, SubsetMetrics
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, find_unique
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.json_values import freeze_value
from agreegate.core.messages import Message
from agreegate.domain.questions import Question
from agreegate.domain.selection import Selection
from agreegate.stats.intervals import Confidence

_STRATUM_PREFIX = "stratum:"
_METRICS = {
    None: metrics.METRICS,
    "category": metrics.CATEGORY_METRICS,
    "pair": metrics.PAIR_METRICS,
    "annotator": metrics.ANNOTATOR_METRICS,
}
_UNKNOWN_SCOPE = {
    "category": Message("There is no such category among these labels."),
    "annotator": Message("There is no such annotator among these labels."),
    "stratum": Message("There is no such stratum among these labels."),
}


def check_metric(question: Question, metric: str, weights: str | None = None, per: str | None = None) -> str | None:
    """Return the weights that ``metric`` will use, or raise InvalidInputError listing the supported values."""
    kind = None if per and per.startswith(_STRATUM_PREFIX) and per != _STRATUM_PREFIX else per
    if kind not in _METRICS:
        raise InvalidInputError(t"'per' must be 'category', 'pair', 'annotator' or 'stratum:KEY', not {per!r}.")
    if metric not in _METRICS[kind]:
        supported = format_names(name for name, scales in _METRICS[kind].items() if question.scale in scales)
        if per:
            raise InvalidInputError(t"{metric!r} is not measured per {per}; use {supported}.")
        raise InvalidInputError(t"{metric!r} is not measured overall; use {supported}.")
    return metrics.resolve_metrics(question, metric, weights, _METRICS[kind])[metric]


def compute_estimates(
    selection: Selection,
    metric: str,
    *,
    weights: str | None = None,
    per: str | None = None,
    only: Sequence[Any] | None = None,
    confidence: Confidence = 0.95,
) -> list[ScopedEstimate]:
    """Return the overall estimate, or one for each scope.

    A pair's scope is a list of two ids. In ``only``, a single id stands for all of that annotator's pairs. A scope in
    ``only`` is never dropped, even if it does not exist: its estimate is undefined. Without ``only`` the list is
    empty if there are no labels, which is not evidence of agreement.
    """
    weights = check_metric(selection.question_labels.question, metric, weights, per)
    if per is None:
        table = SubsetMetrics(ItemSubsets(selection), metric, weights, confidence).estimates
        return [table.get_scoped_estimate(metric)]
    only, (kind, _, key) = list(dict.fromkeys(map(freeze_value, only or ()))), per.partition(":")
    if kind == "pair":
        return _estimate_pairs(selection, metric, weights, only, confidence)
    if kind == "category":
        estimates = _estimate_categories(selection, metric, only, confidence)
    elif kind == "annotator":
        estimates = _estimate_annotators(selection, metric, weights, only, confidence)
    else:
        estimates = _estimate_strata(selection, key, metric, weights, only, confidence)
    by_scope, reason = {estimate.scope: estimate for estimate in estimates}, _UNKNOWN_SCOPE[kind]
    return [by_scope.get(scope) or build_absent_estimate(scope, reason, weights) for scope in only or by_scope]


def _check_scope_count(scope_count: int) -> None:
    if scope_count > limits.SCOPES:
        raise InvalidInputError(t"A rule can check at most {limits.SCOPES:,} scopes. Name those that matter in 'only'.")


def _iter_scopes(scopes: Sequence[Any], metric: str, build: Callable[[], EstimateTable]) -> Iterator[ScopedEstimate]:
    _check_scope_count(len(scopes))
    if scopes:
        table = build()
        yield from (table.get_scoped_estimate(metric, index, scope) for index, scope in enumerate(scopes))


def _estimate_categories(
    selection: Selection, metric: str, only: list[Any], confidence: Confidence
) -> Iterator[ScopedEstimate]:
    question = selection.question_labels.question
    names = [name for name in only or question.categories if name in question.rank]
    return _iter_scopes(names, metric, lambda: _build_category_table(selection, metric, names, confidence))


def _build_category_table(selection: Selection, metric: str, names: list[str], confidence: Confidence) -> EstimateTable:
    scale = selection.question_labels.question.label_type
    if metric == "gold_recall":
        return estimate_gold_recall(selection, names, confidence)
    if scale.has_objects:
        return ItemCategories(selection, names).estimate_f1(metric, confidence)
    if scale.is_ranking:
        return RankingCategories(selection, names).estimate_categories(confidence)
    return estimate_categories(build_category_choices(selection, names), confidence)


def _estimate_strata(
    selection: Selection, key: str, metric: str, weights: str | None, only: list[Any], confidence: Confidence
) -> Iterator[ScopedEstimate]:
    # A stratum whose items are all labelled once, targeted or previously labelled is listed too: it has no evidence.
    strata = find_strata(selection, key, selection.replace_filters(sample="all", fresh_only=False).labelled_items)
    names = [name for name in only or strata if name in strata]
    subsets = split_by_stratum(selection, key, [strata[name] for name in names])
    return _iter_scopes(names, metric, lambda: SubsetMetrics(subsets, metric, weights, confidence).estimates)


def _estimate_annotators(
    selection: Selection, metric: str, weights: str | None, only: list[Any], confidence: Confidence
) -> Iterator[ScopedEstimate]:
    names = selection.projection.annotators
    requested = [code for code in map(names.get_code, only) if code != MISSING_CODE]
    comparison = PeerComparison(selection, requested or selection.annotator_codes)
    codes = np.array(requested, np.int64) if only else comparison.list_annotators(selection)
    _check_scope_count(len(codes))
    if not len(codes):
        return
    if selection.question_labels.question.label_type.is_structured:
        result = StructuredComparison(comparison, codes).fit_rule_metric(metric, weights)
        tables = [(codes, EstimateTable({metric: result}, len(codes), confidence))]
    elif metric == "self_agreement":
        tables = [(codes, EstimateTable({metric: comparison.compute_self_agreement(codes)}, len(codes), confidence))]
    elif metric == "gold_accuracy":
        metric, tables = (
            "accuracy",
            [(codes, ReferenceMetrics(*comparison.join_gold(codes), weights, confidence).estimates)],
        )
    else:
        tables = []
        for block in comparison.iter_blocks(codes):
            results = {metric: compute_peer_kappa(block, comparison.space, weights)}
            tables.append((block.annotators, EstimateTable(results, len(block.annotators), confidence)))
    for annotators, table in tables:
        yield from (table.get_scoped_estimate(metric, index, names[int(code)]) for index, code in enumerate(annotators))


def _estimate_pairs(
    selection: Selection, metric: str, weights: str | None, only: list[Any], confidence: Confidence
) -> list[ScopedEstimate]:
    annotators, is_counted = selection.projection.annotators, selection.projection.is_counted
    names = {name for scope in only for name in (scope if isinstance(scope, tuple) else [scope])}
    requested = [code for code in map(annotators.get_code, names) if code != MISSING_CODE]
    if not selection.annotator_codes and not is_counted[requested].all():  # naming a model includes it
        codes = {*requested, *is_counted.nonzero()[0].tolist()}
        selection = selection.replace_filters(annotators=tuple(sorted(annotators[code] for code in codes)))
    pairs = AnnotatorPairs.from_selection(selection)
    indices = {name: index for index, name in enumerate(pairs.names)}
    keys, missing = pairs.list_overlapping_pairs(slice(0, None if only else limits.SCOPES + 1))[0], []
    if only:
        matches = []
        for scope in only:
            matches.append(
                pairs.filter_pairs(keys, [indices.get(name, MISSING_CODE) for name in np.ravel(scope).tolist()])
            )
            if not len(matches[-1]):
                missing.append(list(scope) if isinstance(scope, tuple) else scope)
        keys = find_unique(np.concatenate(matches, dtype=np.int64))
    _check_scope_count(len(keys))
    rows = pairs.estimate_pairs(keys, {metric: weights}, confidence)
    estimates = [table.get_scoped_estimate(metric, subset, pair) for pair, table, subset in rows]
    return estimates + [build_absent_estimate(scope, NO_COMMON_ITEMS, weights) for scope in missing]

"""Labels against a reference: accuracy, kappa, class imbalance and cost."""

from collections.abc import Sequence

import numpy as np

from agreegate.analysis.agreement.categories import build_category_choices, build_category_index
from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult, round_finite
from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.analysis.agreement.metrics import ANNOTATOR_METRICS, resolve_metrics
from agreegate.analysis.agreement.object_categories import PairedCategories
from agreegate.analysis.agreement.report import compute_agreement
from agreegate.analysis.agreement.results import Estimate, ImbalanceReport, ReferenceComparison
from agreegate.analysis.agreement.subsets import (
    ItemSubsets,
    PatternKind,
    build_sample,
    build_value_counts,
    build_value_space,
    find_only_pair,
    get_patterns,
)
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.domain.questions import Question
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.intervals import Confidence
from agreegate.stats.kappas import compute_balanced_kappa, compute_kappa
from agreegate.stats.linearization import estimate_proportion
from agreegate.stats.ragged import combine_keys
from agreegate.stats.samples import RepeatedMeasuresSample, WeightedSample

NO_GOLD = Message("None of these labels is on an item that has gold.")
_NO_GOLD_IN_CATEGORY = Message("No item with two counted labels has this category as its gold.")


class GoldSample:
    """Those of ``items`` that have gold, with a row for each (label pattern, gold code)."""

    def __init__(self, selection: Selection, items: Array, kind: PatternKind) -> None:
        counts, (gold, values) = selection.label_counts, selection.get_gold_codes()
        self.space = ValueSpace(selection.question_labels.question, values, selection.filters.min_iou)
        items, bound = items[gold.take(items) != MISSING_CODE], max(len(values), 1)
        keys = combine_keys(get_patterns(counts, items, kind), gold.take(items), bound)
        self.sample, keys = build_sample(keys, len(getattr(counts, kind)) * bound, selection.get_clusters(items))
        self.patterns, self.gold_codes = np.divmod(keys, bound)


def resolve_kappa_weights(question: Question, weights: str | None) -> str | None:
    return resolve_metrics(question, "peer_kappa", weights, ANNOTATOR_METRICS)["peer_kappa"]


class ReferenceMetrics:
    """The estimates of ``codes`` against ``reference``, both of shape (row_count,), for each subset of ``sample``."""

    def __init__(
        self,
        sample: WeightedSample,
        reference: Array,
        codes: Array,
        space: ValueSpace,
        weights: str | None,
        confidence: Confidence,
    ) -> None:
        question, distance = space.question, space.get_distance(weights)
        arguments = (sample, reference, codes, len(space.label_values))
        results = {
            "accuracy": MetricResult(estimate_proportion(sample, reference != codes), empty_reason=NO_GOLD),
            "kappa": MetricResult(compute_kappa(*arguments, distance), weights, NO_GOLD),
        }
        if question.label_type.is_single_category:
            results["balanced_kappa"] = MetricResult(compute_balanced_kappa(*arguments, distance), weights, NO_GOLD)
        if question.costs:
            costs = space.get_distance("costs")
            self._max_cost = max([1.0, *(cost for row in question.costs.values() for cost in row.values())])
            fit = estimate_proportion(sample, costs.compute_pairwise(reference, codes) / self._max_cost)
            results["expected_cost"] = MetricResult(fit, "costs", NO_GOLD)
            results["cost_kappa"] = MetricResult(compute_kappa(*arguments, costs), "costs", NO_GOLD)
        self.estimates = EstimateTable(results, sample.subset_count, confidence)

    def get_estimates(self, subset: int = 0) -> dict[str, Estimate]:
        estimates = self.estimates.get_estimates(subset)
        if "expected_cost" in estimates:
            estimates["expected_cost"] = invert_rate(estimates["expected_cost"], self._max_cost)
        return estimates


def invert_rate(rate: Estimate, unit: float = 1.0) -> Estimate:
    """Return ``unit * (1 - rate)``, which turns an accuracy into an error rate or a cost."""
    value, low, high = (
        None if share is None else round_finite(unit * (1 - share))
        for share in (rate["value"], rate["high"], rate["low"])
    )
    se = None if rate["se"] is None else round_finite(unit * rate["se"])
    return {**rate, "value": value, "se": se, "low": low, "high": high}


def estimate_gold_recall(selection: Selection, names: Sequence[str], confidence: Confidence) -> EstimateTable:
    """For each category: of the counted labels on items whose gold contains it, the share that contain it too.

    On an object scale, the share of its gold objects that a label matches with the same category.
    """
    if selection.question_labels.question.label_type.has_objects:
        pairs = LabelPairs.from_gold(selection, selection.items)
        return PairedCategories(pairs, names).estimate_gold_recall(confidence)
    gold = GoldSample(selection, selection.items, "count_vectors")
    counts, index = (
        build_value_counts(selection.label_counts, gold.sample, gold.patterns),
        build_category_index(gold.space, names),
    )
    rows, subsets = index.expand_values(gold.gold_codes)
    counts = counts.take_rows(rows, gold.sample.take_rows(rows, subsets, len(names)))
    entries, entry_subsets = index.expand_values(counts.codes)
    errors = np.ones(len(counts.codes))
    errors[entries[entry_subsets == counts.lists.broadcast_rows(subsets).take(entries)]] = 0
    fit = estimate_proportion(RepeatedMeasuresSample(counts.sample, counts.lists, counts.count), errors)
    return EstimateTable({"gold_recall": MetricResult(fit, empty_reason=_NO_GOLD_IN_CATEGORY)}, len(names), confidence)


def compute_imbalance_report(
    selection: Selection, weights: str | None = None, confidence: float = 0.95
) -> ImbalanceReport:
    question, pair = selection.question_labels.question, find_only_pair(selection)
    if not question.label_type.is_single_category:
        raise InvalidInputError(
            t"Imbalance is measured on nominal and ordinal questions; {question.name!r} is {question.scale}."
        )
    weights = resolve_kappa_weights(question, weights)
    counts = ItemSubsets(selection, clustered=False).value_counts
    totals = np.bincount(counts.marginals.codes, counts.count_marginals(counts.sample.weight), len(question.categories))
    mode = question.categories[totals.argmax()]
    rates = build_category_choices(selection, [mode], clustered=False).compute_rates()
    gold = GoldSample(selection, selection.items, "count_vectors")
    counts = build_value_counts(selection.label_counts, gold.sample, gold.patterns)
    labels, gold_codes = (
        RepeatedMeasuresSample(gold.sample, counts.lists, counts.count),
        counts.lists.broadcast_rows(gold.gold_codes),
    )
    accuracy = ReferenceMetrics(labels, gold_codes, counts.codes, gold.space, weights, confidence)
    against_first: ReferenceComparison | None = None
    if pair is not None:
        ratings, space = ItemSubsets(selection).ratings, build_value_space(selection)
        metrics = ReferenceMetrics(ratings.sample, *ratings.split_pair(pair[0]), space, weights, confidence)
        against_first = {"reference": selection.projection.annotators[pair[0]], "metrics": metrics.get_estimates()}
    report = compute_agreement(selection, None, weights, confidence)
    report["metrics"] |= compute_agreement(selection, "brennan_prediger", weights, confidence)["metrics"]
    return {
        **report,
        "commonest_category": mode if report["items"] else None,
        "share": round_finite(np.sum(rates["share"])),
        "prevalence_index": round_finite(np.sum(rates["prevalence_index"])),
        "bias_index": None if pair is None else round_finite(np.sum(rates["bias_index"])),
        "against_gold": {"items": accuracy.estimates.get_item_count("accuracy"), "metrics": accuracy.get_estimates()},
        "against_first": against_first,
    }

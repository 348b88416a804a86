"""Subset estimates on objects, rankings and text."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from agreegate.analysis.agreement.metrics import ALPHA, Coefficients, LabelSource
from agreegate.analysis.agreement.object_categories import ItemCategories
from agreegate.analysis.agreement.ranking_categories import RankingCategories
from agreegate.analysis.agreement.reference import GoldSample
from agreegate.analysis.agreement.subsets import build_value_counts, build_value_space
from agreegate.analysis.gate.policy import CLASS_ALPHA, DEFAULT_THRESHOLD, OBJECT_F1, Rule
from agreegate.analysis.gate.subset_estimates import SubsetEstimator, SubsetFit
from agreegate.core.arrays import Array
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.matching.metrics import MatchCoefficients
from agreegate.domain.scales.base import CHARACTER_ALPHA
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.linearization import CoefficientResult, ignore_float_errors
from agreegate.stats.ratings import Ratings, ValueCounts
from agreegate.stats.samples import WeightedSample

_OVERLAP_MIN_IOU = 0.5


def build_structured_estimator(
    sample: Selection, rule: Rule, min_item_count: int, source: LabelSource | None = None
) -> SubsetEstimator:
    """object_f1 on overlapping spans replaces character_alpha, since pairs of labels have no text lengths."""
    if not sample.question_labels.question.label_type.has_objects:
        return _AlphaEstimator(sample, rule, min_item_count, source)
    if rule.metric == CHARACTER_ALPHA:
        rule = Rule(OBJECT_F1, min(rule.min, DEFAULT_THRESHOLD), min_iou=_OVERLAP_MIN_IOU)
    return _ObjectEstimator(sample.replace_filters(min_iou=rule.min_iou), rule, min_item_count, source)


class _StructuredEstimator(SubsetEstimator):
    """The chance floor divides the observed disagreement, a ratio with its own error, by the sample's chance term."""

    def __init__(self, sample: Selection, rule: Rule, min_item_count: int, source: LabelSource | None = None) -> None:
        super().__init__(sample, rule, min_item_count, source)
        self._value_space = build_value_space(sample)

    @cached_property
    def _reference(self) -> CoefficientResult:  # type: ignore[override]
        return self._build_reference_coefficients().fit_metric(self.metric, self.weights)

    @abstractmethod
    def _fit_counts(self, counts: ValueCounts, space: ValueSpace) -> CoefficientResult:
        """Fit the metric on each subset of ``counts``, with the chance floor."""

    def _fit_subsets(self, coefficients: Coefficients) -> CoefficientResult:
        return self._fit_counts(coefficients.pooled.value_counts, self._value_space)

    def _fit_pairs(self, sample: WeightedSample, first: Array, second: Array, space: ValueSpace) -> CoefficientResult:
        return self._fit_counts(Ratings.from_pairs(sample, first, second, len(space.label_values)).value_counts, space)

    def _fit_gold_sample(self, gold: GoldSample, label_counts: LabelCounts) -> CoefficientResult:
        """Undisputed labels can be unequal, so the label to release, their medoid, is compared."""
        question, encoder = gold.space.question, label_counts.question_labels.label_values
        counts = build_value_counts(label_counts, gold.sample, gold.patterns)
        medoids: list[Any] = question.label_type.aggregate_labels(encoder.values, counts)
        codes = encoder.preview_codes(medoids)[0]
        space = ValueSpace(question, gold.space.label_values, self._sample.filters.min_iou)
        return self._fit_pairs(gold.sample, codes, gold.gold_codes, space)

    @ignore_float_errors
    def _fit_with_floor(
        self,
        coefficients: Coefficients | MatchCoefficients,
        fit_agreement: Callable[[], CoefficientResult],
        sample: WeightedSample,
    ) -> CoefficientResult:
        """``fit_agreement`` returns one minus the observed disagreement of the chance-corrected metric."""
        if self.metric not in (ALPHA, CLASS_ALPHA) or not self._chance_floor > 0:
            return coefficients.fit_metric(self.metric, self.weights)
        floored_fit = self._divide_by_chance_floor(fit_agreement())
        if not np.any(floored_fit.value < self.threshold):
            return floored_fit  # a subset's own chance term, which is slow on text, could only raise its value
        return self._merge_fits(coefficients.fit_metric(self.metric, self.weights), floored_fit, sample)

    def _divide_by_chance_floor(self, agreement: CoefficientResult) -> CoefficientResult:
        expected, span = self._chance_floor, self._reference.span
        return replace(
            agreement,
            value=1 - (1 - agreement.value) / expected,
            se=agreement.se / expected,
            span=span,
            smoothing_term=agreement.smoothing_term * agreement.span / (expected * span),
        )


class _ObjectEstimator(_StructuredEstimator):
    category_metric, category_weights = OBJECT_F1, None

    def fit_categories(self, limit: float) -> SubsetFit | None:
        """Fit each category's F1. Its item count is the items that have an object of it."""
        categories = self._sample.question_labels.question.categories
        if len(categories) < 2 or self._sample.vector_item_counts.sum() < self.min_item_count:
            return None
        return self.take_tested_categories(ItemCategories(self._sample, categories).fit_f1())

    def _fit_counts(self, counts: ValueCounts, space: ValueSpace) -> CoefficientResult:
        coefficients = MatchCoefficients.from_counts(space, counts)
        return self._fit_with_floor(coefficients, coefficients.fit_class_agreement, counts.sample)

    def _fit_pairs(self, sample: WeightedSample, first: Array, second: Array, space: ValueSpace) -> CoefficientResult:
        coefficients = MatchCoefficients.from_pairs(space, sample, first, second)
        return self._fit_with_floor(coefficients, coefficients.fit_class_agreement, sample)


class _AlphaEstimator(_StructuredEstimator):
    """For rankings and text."""

    category_weights = None

    @ignore_float_errors
    def fit_categories(self, limit: float) -> SubsetFit | None:
        """Fit alpha on each category's sub-questions, with the chance floor: a category may nearly always be last."""
        categories = self._sample.question_labels.question.categories
        if len(categories) < 3 or self._sample.vector_item_counts.sum() < self.min_item_count:
            return None
        coefficients = RankingCategories(self._sample, categories).coefficients
        subsets = self.take_tested_categories(coefficients.compute_alpha())
        floored_values = np.ravel(self._divide_by_chance_floor(coefficients.compute_percent_agreement()).value)
        return subsets.take_subsets((floored_values.take(subsets.codes) < limit).nonzero()[0])

    def _fit_counts(self, counts: ValueCounts, space: ValueSpace) -> CoefficientResult:
        coefficients = Coefficients(counts, space)
        fit_agreement = partial(coefficients.fit_metric, "percent_agreement", self.weights)
        return self._fit_with_floor(coefficients, fit_agreement, counts.sample)

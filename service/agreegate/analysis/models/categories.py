"""A model against the humans on each category, and their confusion matrix. The humans are the reference."""

from collections.abc import Sequence

import numpy as np

from agreegate.analysis.agreement.categories import (
    build_category_index,
    build_category_rows,
    build_confusion_listing,
    check_has_categories,
    check_has_confusion_matrix,
    estimate_categories,
)
from agreegate.analysis.agreement.estimates import EstimateTable
from agreegate.analysis.agreement.label_pairs import LabelPairs, PairSubsets
from agreegate.analysis.agreement.object_categories import PairedCategories, count_pair_confusions
from agreegate.analysis.agreement.results import CategoryAgreement, ConfusionListing
from agreegate.analysis.agreement.subsets import build_sample
from agreegate.analysis.models.pairs import list_model_pairs
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.model_selection import ModelSelection
from agreegate.domain.questions import Question
from agreegate.stats.intervals import Confidence
from agreegate.stats.linearization import CoefficientResult, ignore_float_errors
from agreegate.stats.one_vs_rest import CategoryChoices
from agreegate.stats.ragged import combine_keys
from agreegate.stats.ratings import build_cross_table


class _PairChoices(CategoryChoices):
    """Choices whose observations are pairs, clustered by item or group. Its fits count items, not pairs."""

    def __init__(self, pairs: LabelPairs, names: Sequence[str]) -> None:
        index, code_count = build_category_index(pairs.space, names), max(len(pairs.space.label_values), 1)
        keys = combine_keys(pairs.first, pairs.second, code_count)
        full, keys = build_sample(keys, code_count * code_count, pairs.clusters.take(pairs.rows))
        choices = CategoryChoices.from_pair(full, keys // code_count, keys % code_count, index)
        super().__init__(full, choices.sample, choices.first, choices.second, np.full(len(choices.first), 2.0), 2.0)
        rows, codes = np.tile(pairs.rows, 2), np.concatenate((pairs.first, pairs.second))
        self._item_count = len(pairs.clusters)
        _, subsets, _ = index.count_by_row(rows, codes, np.ones(len(rows)), self._item_count)
        self._category_item_counts = np.bincount(subsets, minlength=len(names))
        self._smoothing_factor = PairSubsets(pairs, np.zeros(len(pairs.rows), np.int64), 1).smoothing_factor

    def compute_agreement(self) -> CoefficientResult:
        fit = self._correct_smoothing(super().compute_agreement())
        fit.item_count = self._category_item_counts
        return fit

    def compute_kappa(self) -> CoefficientResult:
        fit = self._correct_smoothing(super().compute_kappa())
        fit.item_count = self._item_count
        return fit

    @ignore_float_errors
    def _correct_smoothing(self, fit: CoefficientResult) -> CoefficientResult:
        fit.smoothing_term = fit.smoothing_term * self._smoothing_factor
        return fit


def estimate_model_categories(selection: ModelSelection, names: Sequence[str], confidence: Confidence) -> EstimateTable:
    """Return ``category_kappa`` and ``category_agreement``, or ``object_f1``, with a subset for each of ``names``."""
    question = selection.question_labels.question
    _check_scale(question)
    pairs = list_model_pairs(selection)
    if question.label_type.has_objects:
        return PairedCategories(pairs, names).estimate_f1("object_f1", confidence)
    return estimate_categories(_PairChoices(pairs, names), confidence)


def list_model_categories(
    selection: ModelSelection, page: Page = EVERYTHING, confidence: Confidence = 0.95
) -> Listing[CategoryAgreement]:
    """List every declared category, in its declared order. ``labels`` counts both sides of every pair."""
    question = selection.question_labels.question
    _check_scale(question)
    names, pairs = question.categories[page.window], list_model_pairs(selection)
    if not names:
        rows = []
    elif question.label_type.has_objects:
        rows = PairedCategories(pairs, names).build_rows(confidence)
    else:
        rows = build_category_rows(names, _PairChoices(pairs, names), True, confidence)
    return page.wrap_results(rows, len(question.categories))


def list_model_confusion(
    selection: ModelSelection, page: Page = EVERYTHING, order: str = "category"
) -> ConfusionListing:
    """Count the pairs by the human's value, in rows, and the model's, in columns."""
    labels = selection.question_labels
    check_has_confusion_matrix(labels.question)
    pairs = list_model_pairs(selection)
    if labels.question.label_type.has_objects:
        cells = count_pair_confusions(pairs, True)
    else:
        cells = build_cross_table(pairs.first, pairs.second, np.ones(len(pairs.rows)), len(labels.label_values))
    return build_confusion_listing(labels, cells, ["humans", selection.model], page, order)


def _check_scale(question: Question) -> None:
    check_has_categories(question)
    if question.label_type.is_ranking:
        raise InvalidInputError(
            t"A model has no estimates per category on the ranking question {question.name!r}.", parameter="model"
        )

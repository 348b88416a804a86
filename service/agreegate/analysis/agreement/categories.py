"""The agreement on each category, and the confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult, round_finite
from agreegate.analysis.agreement.object_categories import build_object_categories, count_object_confusions
from agreegate.analysis.agreement.ranking_categories import RankingCategories
from agreegate.analysis.agreement.results import CategoryAgreement, ConfusionCell, ConfusionListing
from agreegate.analysis.agreement.subsets import ItemSubsets, build_inverse_index, build_value_space, find_only_pair
from agreegate.core import limits
from agreegate.core.arrays import Array, sort_keys
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import Question
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.intervals import Confidence
from agreegate.stats.one_vs_rest import CategoryChoices, CategoryIndex
from agreegate.stats.ragged import combine_keys
from agreegate.stats.ratings import build_cross_table

_UNUSED_CATEGORY = Message("Nobody chose this category on an item with two counted labels.")


def check_has_categories(question: Question) -> None:
    if not question.label_type.has_categories:
        raise InvalidInputError(t"The {question.scale} question {question.name!r} has no categories.")


def check_has_confusion_matrix(question: Question) -> None:
    if question.label_type.is_structured and not question.label_type.has_objects:
        raise InvalidInputError(
            t"The {question.scale} question {question.name!r} has no confusion matrix. List its disagreements instead."
        )


def list_category_estimates(
    selection: Selection, page: Page = EVERYTHING, confidence: Confidence = 0.95
) -> Listing[CategoryAgreement]:
    """List every declared category, in its declared order."""
    question = selection.question_labels.question
    check_has_categories(question)
    names, is_pair = question.categories[page.window], find_only_pair(selection) is not None
    if not names:
        rows = []
    elif question.label_type.has_objects:
        rows = build_object_categories(selection, names).build_rows(confidence)
    elif question.label_type.is_ranking:
        rows = RankingCategories(selection, names).build_rows(confidence)
    else:
        rows = build_category_rows(names, build_category_choices(selection, names), is_pair, confidence)
    return page.wrap_results(rows, len(question.categories))


def build_category_index(space: ValueSpace, names: Sequence[str]) -> CategoryIndex:
    """Return which of the categories ``names`` each label value contains."""
    lists, members = space.members
    ranks = np.array([space.question.rank[name] for name in names], np.int64)
    return CategoryIndex(lists, build_inverse_index(ranks, space.category_count).take(members), len(names))


def build_category_choices(selection: Selection, names: Sequence[str], clustered: bool = True) -> CategoryChoices:
    labels, pair = ItemSubsets(selection, clustered=clustered), find_only_pair(selection)
    index = build_category_index(build_value_space(selection), names)
    if pair is None:
        return CategoryChoices.from_value_counts(labels.value_counts, index)
    return CategoryChoices.from_pair(labels.ratings.sample, *labels.ratings.split_pair(pair[0]), index)


def estimate_categories(choices: CategoryChoices, confidence: Confidence) -> EstimateTable:
    kappa, agreement = choices.compute_kappa(), MetricResult(choices.compute_agreement(), empty_reason=_UNUSED_CATEGORY)
    kappa.is_applicable, kappa.requirement = choices.label_count > 0, _UNUSED_CATEGORY
    results = {"category_agreement": agreement, "category_kappa": MetricResult(kappa)}
    return EstimateTable(results, choices.sample.subset_count, confidence)


def build_category_rows(
    names: Sequence[str], choices: CategoryChoices, is_pair: bool, confidence: Confidence
) -> list[CategoryAgreement]:
    estimates, label_counts = estimate_categories(choices, confidence), np.ravel(choices.label_count).tolist()
    rates = {rate: np.ravel(values) for rate, values in choices.compute_rates().items()}
    rows: list[CategoryAgreement] = [
        {
            "category": name,
            "items": estimates.get_item_count("category_agreement", index),
            "labels": round(label_counts[index]),
            "share": round_finite(rates["share"][index]),
            "prevalence_index": round_finite(rates["prevalence_index"][index]),
            "agreement": estimates.get_estimate("category_agreement", index),
            "kappa": estimates.get_estimate("category_kappa", index),
        }
        for index, name in enumerate(names)
    ]
    if is_pair:
        for rate in ("bias_index", "precision", "recall", "f1"):
            for row, value in zip(rows, rates[rate].tolist(), strict=True):
                row[rate] = round_finite(value)
    return rows


def list_confusion_cells(selection: Selection, page: Page = EVERYTHING, order: str = "category") -> ConfusionListing:
    """List the nonzero cells in row-major order or, with ``order="count"``, by descending count."""
    pair = find_only_pair(selection)
    names = None if pair is None else [selection.projection.annotators[code] for code in pair]
    return build_confusion_listing(selection.question_labels, count_confusion_cells(selection), names, page, order)


def build_confusion_listing(
    labels: QuestionLabels, table: tuple[Array, Array, Array], names: list[str] | None, page: Page, order: str
) -> ConfusionListing:
    """Return one page of ``table``, which has the form of ``count_confusion_cells``."""
    (rows, columns, counts), question = table, labels.question
    values: Sequence[Any] = labels.label_values.values
    ranks = np.arange(len(question.categories) + 1)
    if question.label_type.has_objects:
        values = [*question.categories, None]
    elif not question.label_type.is_single_category:  # other codes are in order of arrival
        sorted_codes = np.array(sorted(range(len(values)), key=values.__getitem__), np.int64)
        ranks = build_inverse_index(sorted_codes, len(values))
    indices = sort_keys(combine_keys(ranks.take(rows), ranks.take(columns), len(values)))[0]
    if order == "count":
        indices = indices.take(np.argsort(-counts.take(indices), kind="stable"))
    cells = zip(*(array.take(indices[page.window]).tolist() for array in (rows, columns, counts)), strict=True)
    results: list[ConfusionCell] = [{"row": values[i], "column": values[j], "count": round(n)} for i, j, n in cells]
    return {**page.wrap_results(results, len(counts)), "annotators": names}


def count_confusion_cells(selection: Selection) -> tuple[Array, Array, Array]:
    """Return the row code, column code and count of each nonzero cell.

    On an object scale the codes are category ranks, and the category count stands for no object.
    """
    question = selection.question_labels.question
    if question.label_type.has_objects:
        return count_object_confusions(selection)
    check_has_confusion_matrix(question)
    labels, pair = ItemSubsets(selection, clustered=False), find_only_pair(selection)
    if pair is not None:
        ratings = labels.ratings
        return build_cross_table(*ratings.split_pair(pair[0]), ratings.sample.weight, ratings.code_count)
    if labels.value_counts.lists.pair_count > limits.LABEL_PAIRS:
        raise InvalidInputError("There are too many distinct label values to list. Name two annotators, or filter.")
    return labels.value_counts.count_coincidences()

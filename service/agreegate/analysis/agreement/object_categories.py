"""Per-category F1, gold recall and the confusion matrix of an object scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult, build_undefined_estimate, round_finite
from agreegate.analysis.agreement.label_pairs import LabelPairs, fit_item_ratio
from agreegate.analysis.agreement.results import CategoryAgreement
from agreegate.analysis.agreement.subsets import ItemSubsets, build_inverse_index, build_value_space, find_only_pair
from agreegate.core.arrays import MISSING_CODE, Array, find_unique
from agreegate.core.messages import Message
from agreegate.domain.matching.metrics import MatchCoefficients
from agreegate.domain.matching.tables import TableRows
from agreegate.domain.questions import Question
from agreegate.domain.selection import Selection
from agreegate.stats.intervals import Confidence
from agreegate.stats.linearization import CoefficientResult, ignore_float_errors
from agreegate.stats.object_metrics import estimate_object_ratio
from agreegate.stats.ragged import sum_by_index
from agreegate.stats.ratings import build_cross_table

_UNUSED_CATEGORY = Message("No item with two counted labels has an object of this category.")
_NO_GOLD_OBJECT = Message("No item with two counted labels has a gold object of this category.")
_NO_KAPPA = Message("It does not suit objects. See object_f1.")


class ObjectCategories(ABC):
    """Objects and same-category matches, with one subset for each category in ``names``.

    ``entries`` has those of each category on each row, and ``weights``, of shape (row_count,), the rows' weights.
    """

    def __init__(self, question: Question, names: Sequence[str], entries: TableRows, weights: Array) -> None:
        self._question, self._names, self._entries = question, names, entries
        self._weights = entries.lists.broadcast_rows(weights)
        self._ranks = np.array([question.rank[name] for name in names], np.int64)

    def estimate_f1(self, metric: str, confidence: Confidence) -> EstimateTable:
        """Return the F1 of each category under the name ``metric``."""
        results = {metric: MetricResult(self.fit_f1(), None, _UNUSED_CATEGORY)}
        return EstimateTable(results, len(self._names), confidence)

    def fit_f1(self) -> CoefficientResult:
        return self._fit_matched_share(self._entries["same"], self._entries["objects"])

    @ignore_float_errors
    def build_rows(self, confidence: Confidence) -> list[CategoryAgreement]:
        table, totals = self.estimate_f1("object_f1", confidence), self._sum_categories(self._entries["objects"])
        shares, rows = totals / totals.sum(), list[CategoryAgreement]()
        for index, (name, rank) in enumerate(zip(self._names, self._ranks.tolist(), strict=True)):
            f1 = table.get_estimate("object_f1", index)
            row: CategoryAgreement = {
                "category": name,
                "items": table.get_item_count("object_f1", index),
                "labels": round(totals[rank]),
                "share": round_finite(shares[rank]),
                "prevalence_index": None,
                "agreement": f1,
                "kappa": build_undefined_estimate(_NO_KAPPA),
                "object_f1": f1,
            }
            rows.append(row)
        return rows

    def _sum_categories(self, counts: Array) -> Array:
        """Sum ``counts`` per entry by rank. A label is in m - 1 pairs of weight 1 / (m - 1), so it counts once."""
        return sum_by_index(self._entries["code"], self._weights * counts, len(self._question.categories))

    def _select_entries(self, totals: Array) -> tuple[Array | slice, Array]:
        """Return the entries of ``names`` whose ``totals`` are positive, and their subsets."""
        subsets = build_inverse_index(self._ranks, len(self._question.categories)).take(self._entries["code"])
        mask = (subsets != MISSING_CODE) & (totals > 0)
        entries = slice(None) if mask.all() else mask.nonzero()[0]
        return entries, subsets[entries]

    @abstractmethod
    def _fit_matched_share(self, matched: Array, totals: Array) -> CoefficientResult:
        """Return the ratio of two counts per entry, for each of ``names``."""


class ItemCategories(ObjectCategories):
    """All pairs of labels on the items of ``selection``, from the cached sums of their count vectors."""

    def __init__(self, selection: Selection, names: Sequence[str]) -> None:
        space, counts = build_value_space(selection), ItemSubsets(selection).value_counts
        self._sample, entries = counts.sample, MatchCoefficients.from_counts(space, counts).rows.entries
        super().__init__(space.question, names, entries, counts.sample.weight)

    def _fit_matched_share(self, matched: Array, totals: Array) -> CoefficientResult:
        entries, subsets = self._select_entries(totals)
        sample = self._sample.take_rows(self._entries.lists.row_indices[entries], subsets, len(self._names))
        return estimate_object_ratio(sample, matched[entries], totals[entries])


class PairedCategories(ObjectCategories):
    """The pairs of labels ``pairs``, whose second side is compared with the first."""

    def __init__(self, pairs: LabelPairs, names: Sequence[str]) -> None:
        self._pairs = pairs
        super().__init__(pairs.space.question, names, pairs.matches.entries, pairs.weights)

    def estimate_gold_recall(self, confidence: Confidence) -> EstimateTable:
        """Return the matched share of each category's objects on the pairs' second side, which is the gold."""
        fit = self._fit_matched_share(self._entries["same"] / 2, self._pairs.matches.count_category_objects()[1])
        return EstimateTable({"gold_recall": MetricResult(fit, None, _NO_GOLD_OBJECT)}, len(self._names), confidence)

    @ignore_float_errors
    def build_rows(self, confidence: Confidence) -> list[CategoryAgreement]:
        """Add the precision and recall of the second side against the first."""
        rows, matched = super().build_rows(confidence), self._sum_categories(self._entries["same"]) / 2
        first, second = map(self._sum_categories, self._pairs.matches.count_category_objects())
        for row, rank in zip(rows, self._ranks.tolist(), strict=True):
            row["precision"] = round_finite(matched[rank] / second[rank])
            row["recall"] = round_finite(matched[rank] / first[rank])
            row["f1"], row["bias_index"] = row["agreement"]["value"], None
        return rows

    def _fit_matched_share(self, matched: Array, totals: Array) -> CoefficientResult:
        (entries, subsets), rows = self._select_entries(totals), self._entries.lists.broadcast_rows(self._pairs.rows)
        matched, totals = (self._weights * counts for counts in (matched, totals))
        sample = self._pairs.build_nested_sample(rows[entries], subsets, len(self._names))
        return fit_item_ratio(sample, matched[entries], totals[entries])


def build_object_categories(selection: Selection, names: Sequence[str]) -> ObjectCategories:
    """With exactly two annotators, each has one side of the pairs."""
    if find_only_pair(selection) is None:
        return ItemCategories(selection, names)
    return PairedCategories(list_confusion_pairs(selection)[0], names)


def list_confusion_pairs(selection: Selection, items: Array | None = None) -> tuple[LabelPairs, bool]:
    """Return the pairs of labels, and whether there are exactly two annotators. If so, each has one side."""
    pairs, annotators = LabelPairs.from_selection(selection, items), find_only_pair(selection)
    if annotators is None:
        return pairs, False
    return pairs.take_pairs(np.arange(len(pairs.rows)), pairs.first_annotators != annotators[0]), True


def count_object_confusions(selection: Selection) -> tuple[Array, Array, Array]:
    """Return the row rank, column rank and count of each nonzero cell, with ``category_count`` for no object."""
    return count_pair_confusions(*list_confusion_pairs(selection))


def count_confused_items(selection: Selection, rank_pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Return the number of items in each cell of ``count_object_confusions`` or in its mirror image."""
    pairs = LabelPairs.from_selection(selection)
    return [len(find_unique(pairs.rows.take(pairs.matches.find_cell_pairs(*ranks, False)))) for ranks in rank_pairs]


def count_pair_confusions(pairs: LabelPairs, is_pair: bool) -> tuple[Array, Array, Array]:
    """As ``count_object_confusions``. With ``is_pair`` rows are the first side; otherwise both orders count."""
    category_count, entries = pairs.space.category_count, pairs.matches.entries
    _, rows, columns = pairs.matches.differences
    ranks, diagonal = np.arange(category_count), sum_by_index(entries["code"], entries["equal"], category_count)
    counts = np.concatenate((np.ones(len(rows)), diagonal))
    cells = build_cross_table(np.append(rows, ranks), np.append(columns, ranks), counts, category_count + 1)
    if is_pair:
        return cells
    rows, columns, counts = cells
    return build_cross_table(np.append(rows, columns), np.append(columns, rows), np.tile(counts, 2), category_count + 1)

"""Filters on an item's labels, which select the items that a finding or a confusion cell counts."""

from dataclasses import dataclass

import numpy as np

from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.analysis.agreement.object_categories import list_confusion_pairs
from agreegate.analysis.agreement.object_faults import Fault, ObjectFaults
from agreegate.analysis.agreement.ranking_categories import RankingCategories
from agreegate.analysis.agreement.subsets import find_only_pair
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.domain.questions import Question, format_cell
from agreegate.domain.selection import Selection, get_annotator_codes


@dataclass(frozen=True)
class ItemFilter:
    """Label values are in the form of ``format_cell``. An item must match every field that is set.

    On an object scale ``cell`` and ``pair`` hold the categories of a match, or the empty string for no object.
    """

    cell: tuple[str, ...] = ()  # (row, column); with exactly two annotators, the first one's value and the second's
    pair: tuple[str, ...] = ()  # two values, from any two annotators
    disputed: str | None = None  # a category that some of the item's labels contain and others do not
    labelled_by: str | None = None
    gave: tuple[str, ...] = ()  # alternatives for the label of ``labelled_by``
    fault: Fault | None = None  # on an object scale: in the label of ``labelled_by``, or else in any

    def check_question(self, question: Question) -> None:
        """Raise InvalidInputError unless ``disputed`` and ``fault`` suit ``question``."""
        if self.disputed is not None:
            _get_category_rank(question, self.disputed)
        if self.fault is not None and not question.label_type.has_objects:
            raise InvalidInputError(
                t"'fault' needs a question with objects; {question.name!r} is {question.scale}.", parameter="fault"
            )

    def select_items(self, selection: Selection) -> Array:
        """Return those of ``selection.items`` that match."""
        counts, question = selection.label_counts, selection.question_labels.question
        scale, annotator = question.label_type, None
        self.check_question(question)
        pattern_mask = np.ones(len(counts.response_patterns), bool)
        if self.cell and not scale.has_objects:
            pattern_mask &= _match_cell(selection, *get_value_codes(selection, self.cell))
        if self.pair and not scale.has_objects:
            pattern_mask &= _match_pair(selection, *get_value_codes(selection, self.pair))
        if self.disputed is not None and not scale.is_structured:
            pattern_mask &= _match_disputed_category(selection, self.disputed)
        if self.labelled_by is not None:
            (annotator,) = get_annotator_codes(selection.projection, (self.labelled_by,))
            pattern_mask &= _match_annotator(selection, annotator, get_value_codes(selection, self.gave))
        items: Array = selection.items[pattern_mask.take(counts.pattern_codes.take(selection.items))]
        if scale.has_objects:
            return self._filter_by_objects(selection, items, annotator)
        if scale.is_ranking and self.disputed is not None:
            return np.intersect1d(items, RankingCategories(selection, [self.disputed]).find_disputed_items(), True)
        return items

    def _filter_by_objects(self, selection: Selection, items: Array, annotator: int | None) -> Array:
        if not (self.cell or self.pair or self.disputed is not None or self.fault):
            return items
        selected: Array = items[self.match_object_pairs(*list_confusion_pairs(selection, items), annotator)]
        return selected

    def match_object_pairs(self, pairs: LabelPairs, is_pair: bool, annotator: int | None) -> Array:
        """Return whether each item of ``pairs`` matches the fields on objects. ``fault`` is that of ``annotator``."""
        question, mask = pairs.space.question, np.ones(len(pairs.clusters), bool)
        matches, category_count = pairs.matches, len(question.categories)
        row_sets = [] if self.fault is None else [ObjectFaults(pairs).find_rows(self.fault, annotator)]
        for names, is_ordered in ((self.cell, is_pair), (self.pair, False)):
            if names:
                row, column = (_get_category_rank(question, name) if name else category_count for name in names)
                row_sets.append(pairs.rows.take(matches.find_cell_pairs(row, column, is_ordered)))
        if self.disputed is not None:
            row_sets.append(pairs.rows.take(matches.find_disputed_pairs(question.rank[self.disputed])))
        for rows in row_sets:
            mask &= np.bincount(rows, minlength=len(mask)) > 0
        return mask


def _get_category_rank(question: Question, category: str) -> int:
    if not question.categories:
        raise InvalidInputError(t"The {question.scale} question {question.name!r} has no categories.")
    if category not in question.rank:
        raise InvalidInputError(
            t"{format_names([category])} is not a category of {question.name!r}: {format_names(question.categories)}."
        )
    return question.rank[category]


def get_value_codes(selection: Selection, cells: tuple[str, ...]) -> list[int]:
    if not cells:
        return []
    labels = selection.question_labels
    codes = {format_cell(value, labels.question.scale): code for code, value in enumerate(labels.label_values.values)}
    return [codes.get(cell, MISSING_CODE) for cell in cells]


def _match_cell(selection: Selection, row: int, column: int) -> Array:
    annotators = find_only_pair(selection)
    if annotators is None:
        return _match_pair(selection, row, column)
    mask: Array = _match_annotator(selection, annotators[0], [row])
    mask &= _match_annotator(selection, annotators[1], [column])
    return mask


def _match_pair(selection: Selection, first: int, second: int) -> Array:
    """Return, per response pattern, whether one label has the code ``first`` and another label ``second``."""
    vectors, min_count = selection.label_counts.count_vectors, 2 if first == second else 1
    has_both = vectors.find_containing((vectors.keys == first) & (vectors.values >= min_count))
    has_both &= vectors.find_containing(vectors.keys == second)
    return has_both.take(selection.label_counts.vector_codes)


def _match_annotator(selection: Selection, annotator: int, value_codes: list[int]) -> Array:
    """Return, per response pattern, whether ``annotator`` gave one of ``value_codes``; any label if that is empty."""
    patterns = selection.label_counts.response_patterns
    entry_mask = patterns.keys == annotator
    if value_codes:
        entry_mask &= np.isin(patterns.values, value_codes)
    return patterns.find_containing(entry_mask)


def _match_disputed_category(selection: Selection, category: str) -> Array:
    vectors, values = selection.label_counts.count_vectors, selection.question_labels.label_values.values
    value_mask = np.array([category in (value if isinstance(value, tuple) else (value,)) for value in values], bool)
    entry_mask = value_mask.take(vectors.keys)
    is_disputed = vectors.find_containing(entry_mask) & vectors.find_containing(~entry_mask)
    return is_disputed.take(selection.label_counts.vector_codes)

"""Which version's labels are an item's final ones.

An item's newest version is the last under which it has a counted human's label or a decision. Each question of that
version takes its label from there or, if it has none there, from the newest older version where it has one.
"""

from functools import cached_property

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels


class FinalVersionResolver:
    """Every array has one entry for each of ``items``, by default all. Valid until the projection next changes."""

    def __init__(self, projection: Projection, items: Array | None = None) -> None:
        self.projection = projection
        self._items = slice(None) if items is None else items
        self._item_count = len(projection.items if items is None else items)
        self._labelled_masks: dict[int, Array] = {}
        self._question_label_sets = {
            (labels.guideline_index, labels.question.name): labels for labels in projection.question_label_sets
        }

    def get_final_mask(self, labels: QuestionLabels) -> Array:
        """Whether ``labels`` supplies the item's final label for its question. The result is read-only."""
        mask = self.get_labelled_mask(labels)
        for guideline_index in range(labels.guideline_index + 1, len(self.projection.guidelines)):
            later = self._question_label_sets.get((guideline_index, labels.question.name))
            mask = mask & (
                self.newest_guideline_index != guideline_index if later is None else ~self.get_labelled_mask(later)
            )
        return mask

    def get_decided_codes(self, labels: QuestionLabels) -> Array:
        """The code of the decided value in ``labels``, or MISSING_CODE. The result is read-only."""
        if not labels.decided_at:
            return labels.decided_codes.get_fill_view(self._item_count)
        return labels.decided_codes.get_view(len(self.projection.items))[self._items]

    def get_labelled_mask(self, labels: QuestionLabels) -> Array:
        """Whether the item has a counted human's label or a decision in ``labels``."""
        if labels.id not in self._labelled_masks:
            mask = self._find_counted_items(labels)
            if labels.frozen_at:
                mask &= ~self._find_withdrawn_items(labels)
                mask |= self.get_decided_codes(labels) != MISSING_CODE
            self._labelled_masks[labels.id] = mask
        return self._labelled_masks[labels.id]

    @cached_property
    def newest_guideline_index(self) -> Array:
        """The item's newest version, or MISSING_CODE."""
        newest = np.full(self._item_count, MISSING_CODE, np.int32)
        for labels in self.projection.question_label_sets:
            newest[self.get_labelled_mask(labels)] = labels.guideline_index
        return newest

    def find_decision_question_ids(self, question: str) -> Array:
        """Return, per item, the id of the QuestionLabels to which a decision belongs unless it names a version.

        That is the newest where the item has a label for ``question``, else that of its newest version, else the last.
        """
        candidates = self.projection.list_question_labels(question)
        question_ids = np.full(self._item_count, candidates[-1].id)
        if len(candidates) == 1:
            return question_ids
        is_unresolved = np.ones(self._item_count, bool)
        for labels in reversed(candidates):
            is_match = is_unresolved & self.get_labelled_mask(labels)
            question_ids[is_match], is_unresolved[is_match] = labels.id, False
            if not is_unresolved.any():
                return question_ids  # ``newest_guideline_index`` would read the labels of every question
        for labels in candidates:
            question_ids[is_unresolved & (self.newest_guideline_index == labels.guideline_index)] = labels.id
        return question_ids

    def _find_counted_items(self, labels: QuestionLabels) -> Array:
        """Mask the items with a counted label. Given ``items``, it reads only their rows and builds no counts."""
        if isinstance(self._items, slice):
            mask: Array = self.projection.get_label_counts(labels).pattern_codes != MISSING_CODE
            return mask
        row_items, rows = labels.get_rows(self._items)
        if not len(rows):
            return np.zeros(self._item_count, bool)
        has_code = (rows["counted_code"] != MISSING_CODE) & (rows["trial"] == 1)
        return np.isin(self._items, row_items[has_code & self.projection.is_counted[rows["annotator"]]])

    def _find_withdrawn_items(self, labels: QuestionLabels) -> Array:
        """Mask the reopened items whose labels were all withdrawn. Agreement still counts those labels."""
        is_withdrawn = np.zeros(len(self.projection.items), bool)
        decided = labels.decided_codes.get_view(len(is_withdrawn))
        if np.count_nonzero(decided != MISSING_CODE) < len(labels.frozen_at):
            frozen = np.fromiter(labels.frozen_at, np.int64, len(labels.frozen_at))
            reopened = frozen[decided[frozen] == MISSING_CODE]
            row_items, rows = labels.get_rows(reopened)
            is_live = (
                (rows["answer"] != MISSING_CODE) & (rows["trial"] == 1) & self.projection.is_counted[rows["annotator"]]
            )
            is_withdrawn[reopened] = True
            is_withdrawn[row_items[is_live]] = False
        return is_withdrawn[self._items]

"""Everything that estimates depend on, as of one position in a project's log."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from agreegate.core.arrays import (
    MISSING_CODE,
    Array,
    GrowableArray,
    ValueEncoder,
    count_matches,
    find_unique,
    sum_nbytes,
)
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.object_sizes import measure_objects
from agreegate.core.packed_strings import StringEncoder
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.annotator_totals import AnnotatorTotals
from agreegate.domain.changes import (
    ABSENT_ATTRIBUTE,
    AddedQuestion,
    Annotator,
    AttributeUpdate,
    Changes,
    Guideline,
    LabelRows,
)
from agreegate.domain.item_attribute import ItemAttribute, is_removable_attribute
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.label_states import apply_dated_exclusions
from agreegate.domain.model_labels import ModelLabels
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import Question

NEVER = np.iinfo(np.int32).max
_NO_EXCLUSION = np.iinfo(np.int64).max
_MAX_FILTERED_COUNTS = 6
_ANNOTATOR_BYTES = 26  # an entry in ``annotator_details`` and in each array per annotator
_BASE_BYTES = 2_000  # of the objects of an empty projection
_MAX_MODEL_LABEL_SETS = 32  # 20 bytes per item each; only estimates over all of a model's items create one
_COPIED_FIELDS = (
    "guidelines", "items", "annotators", "annotator_details", "_erased", "is_model", "is_counted", "excluded_from",
    "merged_codes", "_first_guideline_index",
)  # fmt: skip

type _CountsKey = tuple[int, int, frozenset[int] | None, bool, int | None]


def hash_former_id(id: str) -> str:
    return hashlib.sha256(id.encode()).hexdigest()


class Projection:
    """Not thread-safe: the store provides it under a lock."""

    def __init__(self) -> None:
        self.clear_state()

    def clear_state(self) -> None:
        """Return to position 0."""
        self.position = 0
        self.guidelines: list[Guideline] = []
        self.question_label_sets: list[QuestionLabels] = []
        self.items: ValueEncoder[str] = StringEncoder()
        self.attributes: dict[str, ItemAttribute] = {}
        self.annotators = ValueEncoder[str]()
        self.annotator_details: list[Annotator] = []
        self._erased: dict[str, str] = {}
        self.is_model: Array = np.zeros(0, bool)
        self.is_counted: Array = np.zeros(0, bool)  # humans who are not merged, and not excluded without a timestamp
        self.excluded_from: Array = np.zeros(0, np.int64)  # per annotator, the first timestamp that does not count
        self.merged_codes: Array = np.zeros(0, np.int64)  # per annotator, the code that now has their labels
        self.has_merges = False
        self._settings_bytes = 0  # of the guidelines, the questions and the annotator details
        self._first_guideline_index = GrowableArray(np.int32, NEVER)
        self._label_count_sets: OrderedDict[_CountsKey, LabelCounts] = OrderedDict()
        self._model_label_sets: OrderedDict[tuple[int, int, tuple[int, ...]], ModelLabels] = OrderedDict()
        self._annotator_totals: dict[int, AnnotatorTotals] = {}  # by question id

    def clear_counts(self) -> None:
        """Drop the running counts. They refer to this projection, which would outlive its users until a collection."""
        self._label_count_sets, self._model_label_sets, self._annotator_totals = OrderedDict(), OrderedDict(), {}

    def copy_state(self) -> Projection:
        """Return an independent copy of the logged state, without counts. Another thread may be reading this one.

        The copy shares immutable values, and each ``Question``, whose scale caches matches and distances. Those caches
        are keyed by label value and have their own locks, and planning or applying changes never uses them.
        """
        duplicate = Projection()
        duplicate.position, duplicate.has_merges = self.position, self.has_merges
        duplicate._settings_bytes = self._settings_bytes
        duplicate.question_label_sets = [labels.copy() for labels in self.question_label_sets]
        duplicate.attributes = {name: attribute.copy() for name, attribute in self.attributes.items()}
        for name in _COPIED_FIELDS:
            setattr(duplicate, name, getattr(self, name).copy())
        return duplicate

    def get_guideline_index(self, version: str | None = None) -> int:
        """Return the index of ``version`` in ``guidelines``, by default the last."""
        versions = [guideline.version for guideline in self.guidelines]
        if version is None:
            return len(versions) - 1
        if version not in versions:
            raise InvalidInputError(t"There is no guideline version {version!r}; there are {format_names(versions)}.")
        return versions.index(version)

    def get_version_labels(self, guideline_index: int) -> dict[str, QuestionLabels]:
        return {
            labels.question.name: labels
            for labels in self.question_label_sets
            if labels.guideline_index == guideline_index
        }

    def get_question_labels(self, question: str | None = None, version: str | None = None) -> QuestionLabels:
        """Return the labels of a question, by default the only one, under a version, by default the current one."""
        guideline_index = self.get_guideline_index(version)
        candidates = self.get_version_labels(guideline_index)
        if question is None and len(candidates) == 1:
            return next(iter(candidates.values()))
        if question not in candidates:
            version, known = self.guidelines[guideline_index].version, format_names(candidates)
            if question is None:
                raise InvalidInputError(t"Name a question: guideline {version!r} has {known}.")
            raise InvalidInputError(t"There is no question {question!r}: guideline {version!r} has {known}.")
        return candidates[question]

    def list_question_labels(self, question: str | None = None, version: str | None = None) -> list[QuestionLabels]:
        """Return the labels of a question and of a version, by default of all, oldest first."""
        candidates = (
            self.question_label_sets
            if version is None
            else list(self.get_version_labels(self.get_guideline_index(version)).values())
        )
        names = dict.fromkeys(labels.question.name for labels in candidates)
        if question is not None and question not in names:
            raise InvalidInputError(t"There is no question {question!r}; there are {format_names(names)}.")
        return [labels for labels in candidates if question in (None, labels.question.name)]

    def resolve_annotator_id(self, annotator_id: str) -> str:
        """Follow erasures and merges. Otherwise importing a file again would duplicate an annotator."""
        if self._erased:
            annotator_id = self._erased.get(hash_former_id(annotator_id), annotator_id)
        return self.resolve_merged_id(annotator_id)

    def resolve_merged_id(self, annotator_id: str) -> str:
        if not self.has_merges or (code := self.annotators.get_code(annotator_id)) == MISSING_CODE:
            return annotator_id
        return self.annotators[int(self.merged_codes[code])]

    @property
    def is_partly_excluded(self) -> Array:
        """Per annotator, whether they have a dated exclusion."""
        mask: Array = self.excluded_from != _NO_EXCLUSION
        return mask

    def is_invalidated_by(self, changes: Changes) -> bool:
        """Whether ``changes`` alter a dated exclusion, which applies as rows load and so needs a reload of the log."""
        return any(
            code < len(self.annotator_details) and details.excluded_from != self.annotator_details[code].excluded_from
            for code, details in changes.annotator_details.items()
        )

    def get_attribute(self, name: str) -> tuple[Array, ValueEncoder[Any]]:
        """Return each item's code for the attribute ``name``, or MISSING_CODE, and the encoder of its values."""
        attribute = self.attributes.get(name) or ItemAttribute()
        return attribute.codes.get_view(len(self.items)), attribute.values

    @property
    def has_absent_items(self) -> bool:
        return ABSENT_ATTRIBUTE in self.attributes

    def get_absent_item_mask(self) -> Array:
        """Return a mask of the items that only reverted imports wrote, with shape (len(items),)."""
        mask: Array = self.get_attribute(ABSENT_ATTRIBUTE)[0] != MISSING_CODE
        return mask

    @property
    def item_count(self) -> int:
        """The number of items, excluding absent ones."""
        return len(self.items) - (int(self.get_absent_item_mask().sum()) if self.has_absent_items else 0)

    def list_annotator_codes(self) -> list[int]:
        """Return the codes of the annotators that are neither absent nor merged into another."""
        return [
            code for code, row in enumerate(self.annotator_details) if not row.is_absent and row.merged_into is None
        ]

    def list_annotator_ids(self) -> list[str]:
        return [self.annotators[code] for code in self.list_annotator_codes()]

    @property
    def stratum_keys(self) -> list[str]:
        return sorted(name.removeprefix("stratum:") for name in self.attributes if name.startswith("stratum:"))

    def get_stratum(self, key: str) -> tuple[Array, ValueEncoder[str]]:
        if f"stratum:{key}" not in self.attributes:
            raise InvalidInputError(
                t"No item has the stratum key {key!r}; the keys are {format_names(self.stratum_keys)}."
            )
        return self.get_attribute(f"stratum:{key}")

    def get_targeted_mask(self, items: Array) -> Array:
        if "sample" not in self.attributes:
            return np.zeros(len(items), bool)
        codes, values = self.get_attribute("sample")
        return np.array([value == "targeted" for value in values.values] + [False]).take(codes[items])

    @property
    def needs_text_lengths(self) -> bool:
        """Whether writes record the attribute "text_length". The texts themselves are too large to hold in memory."""
        return any(labels.question.label_type.has_text_offsets for labels in self.question_label_sets)

    def get_text_lengths(self, items: Array) -> Array:
        """Return the number of code points in the text of each of ``items``, or MISSING_CODE if it has none."""
        codes, values = self.get_attribute("text_length")
        return np.array([*map(int, values.values), MISSING_CODE]).take(codes[items])

    @property
    def first_guideline_index(self) -> Array:
        """Per item, the earliest version under which a human ever labelled it, or NEVER."""
        return self._first_guideline_index.get_view(len(self.items))

    def get_label_counts(
        self,
        labels: QuestionLabels,
        trial: int = 1,
        annotators: frozenset[int] | None = None,
        unassisted_only: bool = False,
        restored_code: int | None = None,
    ) -> LabelCounts:
        """Return up-to-date running counts over the named annotators, by default the counted humans."""
        unassisted_only = unassisted_only and labels.assisted_label_count > 0
        key = (labels.id, trial, annotators, unassisted_only, restored_code)
        counts = self._label_count_sets.get(key)
        if counts is None or counts.needs_rebuild:
            counts = self._label_count_sets[key] = LabelCounts(self, labels, *key[1:])
            filtered_keys = [other for other in self._label_count_sets if (*other[1:3], other[4]) != (1, None, None)]
            for unused in filtered_keys[:-_MAX_FILTERED_COUNTS]:
                del self._label_count_sets[unused]
        self._label_count_sets.move_to_end(key)
        counts.refresh_counts()
        return counts

    def get_model_labels(self, labels: QuestionLabels, model_codes: Sequence[int], trial: int = 1) -> ModelLabels:
        """Return the up-to-date label of ``model_codes``, a result of ``resolve_model``, on every item."""
        key = (labels.id, trial, tuple(model_codes))
        if key not in self._model_label_sets:
            self._model_label_sets[key] = ModelLabels(self, labels, key[2], trial)
            if len(self._model_label_sets) > _MAX_MODEL_LABEL_SETS:
                self._model_label_sets.popitem(last=False)
        self._model_label_sets.move_to_end(key)
        self._model_label_sets[key].refresh_labels()
        return self._model_label_sets[key]

    def get_model_totals(self, labels: QuestionLabels) -> AnnotatorTotals:
        """Return totals that are up to date for every model with labels."""
        totals = self._annotator_totals.get(labels.id)
        if totals is None or totals.needs_recount(self.is_model):
            totals = self._annotator_totals[labels.id] = AnnotatorTotals(labels, len(self.annotators))
        return totals

    def get_first_label_times(self, guideline_index: int) -> Array:
        """Return per item the time of its first counted label under a version, or MISSING_TIMESTAMP. Read-only."""
        # Viewed as unsigned, MISSING_TIMESTAMP is later than any real time, so the minimum ignores it.
        timestamps = [
            self.get_label_counts(labels).first_timestamps.view(np.uint64)
            for labels in self.get_version_labels(guideline_index).values()
        ]
        return reduce(np.minimum, timestamps).view(np.int64)

    def get_item_dates(self, guideline_index: int) -> Array:
        """As ``get_first_label_times``, with the time of the first decision for an item that has no counted label."""
        dates = self.get_first_label_times(guideline_index).copy()
        is_unlabelled = dates == MISSING_TIMESTAMP
        for labels in self.get_version_labels(guideline_index).values():
            items = np.fromiter(labels.frozen_at, np.int64, len(labels.frozen_at))
            decided_at = np.fromiter(labels.frozen_at.values(), np.uint64, len(items))
            mask = is_unlabelled[items]
            np.minimum.at(dates.view(np.uint64), items[mask], decided_at[mask])
        return dates

    def apply_changes(self, changes: Changes, position: int) -> None:
        added_questions = {added.id: added for added in changes.added_questions}
        self._apply_added_questions(added_questions)
        for guideline in changes.guidelines:
            for question in guideline.questions:
                self.question_label_sets.append(
                    self._create_labels(
                        len(self.question_label_sets), question, guideline.version, len(self.guidelines)
                    )
                )
            self.guidelines.append(guideline)
            self._apply_added_questions(added_questions)
        self.items.add_values(changes.items)
        self._erased |= changes.erased
        if settings := [*changes.guidelines, *changes.added_questions, *changes.annotator_details.values()]:
            self._settings_bytes += measure_objects(settings)
        if changes.annotators or changes.annotator_details:
            self._apply_annotators(changes)
        for update in changes.attributes:
            self._apply_attributes(update)
        for question_id, values in changes.label_values.items():
            self.question_label_sets[question_id].label_values.add_values(values)
        for rows in changes.labels:
            self._apply_labels(rows)
        for decision in changes.decisions:
            self.question_label_sets[decision.question_id].apply_decision(decision)
        self.position = position

    @property
    def nbytes(self) -> int:
        """The memory held, for the store's budget. Any thread may read it at any time."""
        components: list[Any] = [self.items, self._first_guideline_index, self.annotators, *self.question_label_sets]
        for parts in (self.attributes, self._label_count_sets, self._model_label_sets):
            components += parts.values()  # atomic, unlike a loop
        other_bytes = _BASE_BYTES + self._settings_bytes + _ANNOTATOR_BYTES * len(self.annotators)
        other_bytes += sum(map(sum_nbytes, [*self._annotator_totals.values()]))
        return other_bytes + sum(int(component.nbytes) for component in components)

    def _create_labels(self, id: int, question: Question, version: str, guideline_index: int) -> QuestionLabels:
        return QuestionLabels(id, question, version, guideline_index)

    def _apply_labels(self, rows: LabelRows) -> None:
        labels, annotator_count = self.question_label_sets[rows.question_id], len(self.annotators)
        if count_matches(self.excluded_from, _NO_EXCLUSION) < annotator_count:
            rows = apply_dated_exclusions(rows, self.excluded_from)
        if totals := self._annotator_totals.get(labels.id):
            old_totals = AnnotatorTotals(labels, annotator_count, find_unique(rows.item))
            items = labels.add_labels(rows)
            totals.replace_totals(old_totals, AnnotatorTotals(labels, annotator_count, items))
        else:
            items = labels.add_labels(rows)
        if count_matches(rows.timestamp, MISSING_TIMESTAMP):
            self.first_guideline_index[items] = NEVER
            for other in self.question_label_sets:
                row_items, stored = other.get_rows(items)
                self._update_first_guideline(other, row_items, stored["annotator"])
        else:
            self._update_first_guideline(labels, rows.item, rows.annotator)
        self._mark_dirty(items, labels)
        for model_labels in self._model_label_sets.values():
            if model_labels.question_labels is labels:
                model_labels.mark_dirty(items)

    def _apply_added_questions(self, questions_by_id: dict[int, AddedQuestion]) -> None:
        """Apply the questions that have the next ids. The others follow a later guideline version."""
        while added := questions_by_id.get(len(self.question_label_sets)):
            id, index, question = added
            guideline = self.guidelines[index]
            self.question_label_sets.append(self._create_labels(id, question, guideline.version, index))
            self.guidelines[index] = replace(guideline, questions=(*guideline.questions, question))

    def _apply_annotators(self, changes: Changes) -> None:
        was_model, was_counted = self.is_model, self.is_counted
        self.annotators.add_values(changes.annotators)
        self.annotator_details += [Annotator()] * len(changes.annotators)
        self.is_model = np.concatenate((was_model, np.zeros(len(changes.annotators), bool)))
        self.is_counted = np.concatenate((was_counted, np.ones(len(changes.annotators), bool)))
        self.excluded_from = np.concatenate((self.excluded_from, np.full(len(changes.annotators), _NO_EXCLUSION)))
        self.merged_codes = np.concatenate((self.merged_codes, np.arange(len(was_model), len(self.annotators))))
        for annotator, details in changes.annotator_details.items():
            self.annotator_details[annotator] = details
            self.is_model[annotator] = details.kind == "model"
            is_active = details.merged_into is None and (not details.excluded or details.excluded_from is not None)
            self.is_counted[annotator] = details.kind == "human" and is_active
            self.excluded_from[annotator] = _NO_EXCLUSION if details.excluded_from is None else details.excluded_from
            if details.merged_into is not None:
                self.merged_codes[annotator], self.has_merges = details.merged_into, True
        while self.has_merges and ((codes := self.merged_codes[self.merged_codes]) != self.merged_codes).any():
            self.merged_codes = codes
        old_count = len(was_model)
        if (self.is_model[:old_count] != was_model).any() or (self.is_counted[:old_count] != was_counted).any():
            self._label_count_sets.clear()
            self.first_guideline_index[:] = NEVER
            for labels in self.question_label_sets:
                items, rows = labels.get_rows()
                self._update_first_guideline(labels, items, rows["annotator"])

    def _apply_attributes(self, update: AttributeUpdate) -> None:
        if update.name not in self.attributes:
            self.attributes[update.name] = ItemAttribute(update.name)
        self.attributes[update.name].apply_update(update, len(self.items))
        if is_removable_attribute(update.name) and MISSING_CODE in update.value.codes:
            self._remove_if_unused(update.name)
        if update.name == "sample":
            self._mark_dirty(update.item)

    def _remove_if_unused(self, name: str) -> None:
        if self.get_attribute(name)[0].max() == MISSING_CODE:
            del self.attributes[name]

    def _update_first_guideline(self, labels: QuestionLabels, items: Array, annotators: Array) -> None:
        first, human_items = self.first_guideline_index, items[~self.is_model[annotators]]
        first[human_items] = np.minimum(first[human_items], labels.guideline_index)

    def _mark_dirty(self, items: Array, changed: QuestionLabels | None = None) -> None:
        for counts in self._label_count_sets.values():
            # A label under one version also flags its item as previously labeled under every later one.
            if (
                changed is None
                or counts.question_labels is changed
                or counts.question_labels.guideline_index > changed.guideline_index
            ):
                counts.mark_dirty(items)

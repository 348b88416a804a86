"""Computes the changes that a batch would make, without applying them. Batches of every size take this path."""

from dataclasses import dataclass

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn, find_unique, group_rows
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.core.timestamps import CLOCK_SKEW, MISSING_TIMESTAMP
from agreegate.domain.changes import (
    ABSENT_ATTRIBUTE,
    DEFAULT_PREFIX,
    INCOMING_LABEL,
    Annotator,
    AttributeUpdate,
    Changes,
    LabelRows,
)
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import LabelValue
from agreegate.ingest.batch import Batch
from agreegate.ingest.item_attributes import plan_annotator_kinds, plan_item_attributes, take_update_rows
from agreegate.ingest.precedence import IncomingLabels, Outcome, mask_rows_after_stored, resolve_precedence
from agreegate.ingest.protection import ProtectedEdits, filter_attributes
from agreegate.ingest.row_errors import RowErrors

_FUTURE_TIME = Message("This time is in the future. Is its time zone missing?")
_AMBIGUOUS_VERSION = Message(
    "This row has no time and the project has several guideline versions: name one with 'guideline'."
)


@dataclass(frozen=True)
class WritePlan:
    changes: Changes
    outcomes: Array  # shape (row_count,)
    question_ids: Array  # shape (row_count,); MISSING_CODE for a row without a label
    dropped_object_counts: Array  # shape (row_count,)

    def count_outcomes(self, rows: slice = slice(None)) -> dict[str, int]:
        totals = np.bincount(self.outcomes[rows], minlength=len(Outcome)).tolist()
        created, updated, withdrawn, unchanged, _, superseded = totals
        counts = {"created": created, "updated": updated, "withdrawn": withdrawn, "unchanged": unchanged + superseded}
        return counts | {"dropped_objects": int(self.dropped_object_counts[rows].sum())}

    def count_superseded(self) -> int:
        """Count the unchanged rows that differ from a newer label."""
        return int(np.count_nonzero(self.outcomes == Outcome.SUPERSEDED))


def plan_write(
    projection: Projection, batch: Batch, now: int, position: int, edits: ProtectedEdits = ProtectedEdits.IGNORE
) -> WritePlan:
    """Return what storing ``batch`` at ``position`` would change, or raise InvalidInputError or ForbiddenError."""
    plan = _Planner(projection, batch, now, position).plan_write()
    requested = plan.changes.attributes
    plan.changes.attributes = filter_attributes(projection, requested, edits)
    permitted_items = {update.name: update.item for update in plan.changes.attributes}
    for update in requested:
        if len(items := permitted_items.get(update.name, update.item[:0])) < len(update.item):
            ignored = take_update_rows(update, np.isin(update.item, items, invert=True).nonzero()[0])
            plan.changes.unchanged_attributes.append(ignored._replace(name=DEFAULT_PREFIX + update.name))
    return plan


def _build_presence_update(items: Array) -> AttributeUpdate:
    return AttributeUpdate(ABSENT_ATTRIBUTE, items, EncodedColumn.from_constant(None, len(items)))


def _find_guideline_indices(projection: Projection, timestamps: Array) -> Array:
    """Return the index of the version in force at each of ``timestamps``. Index 0 has no lower bound."""
    starts = np.array([guideline.effective_from for guideline in projection.guidelines[1:]], np.int64)
    return starts.searchsorted(timestamps, side="right")


class _Planner:
    def __init__(self, projection: Projection, batch: Batch, now: int, position: int) -> None:
        self.projection, self.batch, self.now, self.position = projection, batch, now, position
        self.changes, self.errors = Changes(), RowErrors(batch)
        items, self.changes.items = projection.items.preview_codes(batch.item.values)
        annotators, self.changes.annotators = projection.annotators.preview_codes(
            [projection.resolve_annotator_id(name) for name in batch.annotator.values]
        )
        self.item = batch.item.map_codes(items, dtype=np.int32)
        self.annotator = batch.annotator.map_codes(annotators, dtype=np.int32)
        self.stored_items = items[items < len(projection.items)]
        self.stored_annotators = annotators[annotators < len(projection.annotators)]
        self.trial = np.ones(len(batch), np.uint8) if batch.trial is None else batch.trial
        self.timestamp = np.full(len(batch), MISSING_TIMESTAMP) if batch.labeled_at is None else batch.labeled_at
        self.all_false = np.zeros(len(batch), bool)
        self.dropped_object_counts = np.zeros(len(batch), np.int32)

    def plan_write(self) -> WritePlan:
        self._plan_presence()
        plan_annotator_kinds(self.projection, self.batch, self.annotator, self.changes, self.errors)
        plan_item_attributes(self.projection, self.batch, self.item, self.changes, self.errors)
        if self.batch.labeled_at is not None:
            future_rows = (self.timestamp > self.now + CLOCK_SKEW).nonzero()[0]
            self.errors.add_errors(future_rows, "labeled_at", _FUTURE_TIME)
        question_ids = self._resolve_questions(self._resolve_guidelines())
        outcomes = np.full(len(self.batch), Outcome.NO_LABEL, np.int8)
        for question_id, rows in group_rows(question_ids):
            if question_id != MISSING_CODE:
                outcomes[rows] = self._plan_labels(self.projection.question_label_sets[question_id], rows)
        self.errors.raise_errors()
        return WritePlan(self.changes, outcomes, question_ids, self.dropped_object_counts)

    def _plan_presence(self) -> None:
        """Restore the absent items and annotators that the batch names, and record the items that it only names."""
        projection = self.projection
        for code in self.stored_annotators.tolist():
            if projection.annotator_details[code].is_absent:
                self.changes.annotator_details[code] = Annotator()
        if projection.has_absent_items:
            absent_items = self.stored_items[projection.get_attribute(ABSENT_ATTRIBUTE)[0][self.stored_items] >= 0]
            if len(absent_items):
                self.changes.attributes.append(_build_presence_update(absent_items))
        if len(self.stored_items) and len(unlabelled_items := self.item[self.annotator == MISSING_CODE]):
            self.changes.unchanged_attributes.append(_build_presence_update(find_unique(unlabelled_items)))

    def _resolve_guidelines(self) -> Array:
        """Return each row's guideline index."""
        projection, versions = self.projection, self.batch.guideline
        if versions is None and len(projection.guidelines) == 1:
            return np.zeros(len(self.batch), np.int32)
        indices = np.full(len(self.batch), MISSING_CODE)
        if versions is not None:
            for code, version in enumerate(versions.values):
                try:
                    indices[versions.codes == code] = projection.get_guideline_index(version)
                except InvalidInputError as error:
                    self.errors.add_errors((versions.codes == code).nonzero()[0], "guideline", error.detail)
                    self.errors.raise_errors()
        if len(projection.guidelines) == 1:
            return np.zeros(len(self.batch), np.int32)
        is_implicit = (indices == MISSING_CODE) & (self.annotator != MISSING_CODE)
        is_undated = is_implicit & (self.timestamp == MISSING_TIMESTAMP)
        if self.batch.line is not None:
            self.errors.add_errors(is_undated.nonzero()[0], "guideline", _AMBIGUOUS_VERSION)
        indices[is_implicit] = _find_guideline_indices(projection, self.timestamp[is_implicit])
        indices[is_undated] = projection.get_guideline_index()
        self._restore_stored_versions(indices, (is_implicit & ~is_undated & (indices > 0)).nonzero()[0])
        return indices

    def _restore_stored_versions(self, guideline_indices: Array, rows: Array) -> None:
        """A resent label keeps its stored version, even if a later version was backdated to before the label."""
        published = np.array([guideline.position for guideline in self.projection.guidelines])
        in_force, names = guideline_indices.copy(), self.batch.question
        for labels in self.projection.question_label_sets:
            later = rows[(in_force[rows] > labels.guideline_index) & (self.item[rows] < labels.item_bound)]
            if names is not None:
                later = later[names.map_codes([name == labels.question.name for name in names.values], 1)[later] == 1]
            if len(later):
                stored = labels.find_rows(self.item[later], self.annotator[later], self.trial[later])
                is_resent = (stored["at"] >= self.timestamp[later]) & (stored["position"] < published[in_force[later]])
                guideline_indices[later[is_resent]] = labels.guideline_index

    def _resolve_questions(self, guideline_indices: Array) -> Array:
        """Return each row's ``QuestionLabels.id``."""
        column = self.batch.question
        names = [None] if column is None else [None, *column.values]
        keys = guideline_indices if column is None else guideline_indices * np.int64(len(names)) + column.codes + 1
        question_ids = np.full(len(self.batch), MISSING_CODE, np.int32)
        for key, rows in group_rows(np.where(self.annotator == MISSING_CODE, MISSING_CODE, keys)):
            if key != MISSING_CODE:
                guideline_index, name_index = divmod(key, len(names))
                version = self.projection.guidelines[guideline_index].version
                try:
                    question_ids[rows] = self.projection.get_question_labels(names[name_index], version).id
                except InvalidInputError as error:
                    self.errors.add_errors(self._to_indices(rows), "question", error.detail)
        return question_ids

    def _plan_labels(self, labels: QuestionLabels, rows: Array | slice) -> Array:
        """Add the ``rows`` of one question to ``self.changes``, and return their outcomes."""
        batch = self.batch
        overrides, assisted = (self.all_false if mask is None else mask for mask in (batch.overrides, batch.assisted))
        keys, timestamp = (self.item[rows], self.annotator[rows], self.trial[rows]), self.timestamp[rows]
        codes = self._encode_values(labels, rows)
        incoming = IncomingLabels(*keys, codes, timestamp, overrides[rows])
        outcomes, is_current, is_counted, conflicts = resolve_precedence(
            labels, incoming, self.now, self._is_counted, self.projection.excluded_from
        )
        if batch.line is not None and conflicts:
            indices = self._to_indices(rows)
            for later, earlier in conflicts:
                if self._are_merged_ids(indices[later], indices[earlier]):
                    continue
                line = batch.line[indices[earlier]]
                detail = Message(t"Line {line} gives another label for this item and annotator.")
                self.errors.add_errors([indices[later]], "label", detail)
        if (is_undated := timestamp == MISSING_TIMESTAMP).any():
            timestamp = np.where(is_undated, self.now, timestamp)
        position = np.full(len(codes), self.position, np.int32)
        columns = [*keys, codes, timestamp, position, is_current, is_counted, assisted[rows] & (codes != MISSING_CODE)]
        is_stored = is_current | is_counted
        if is_stored.all():
            self.changes.labels.append(LabelRows(labels.id, *columns))
            return outcomes
        is_unchanged = ~is_stored
        unchanged = np.zeros(np.count_nonzero(is_unchanged), INCOMING_LABEL)
        for name, column in (incoming._asdict() | {"assisted": columns[-1]}).items():
            unchanged[name] = column[is_unchanged]
        if is_stored.any():
            self.changes.labels.append(LabelRows(labels.id, *(column[is_stored] for column in columns)))
            if (is_later := mask_rows_after_stored(incoming, is_stored)[is_unchanged]).any():
                self.changes.unchanged_later_labels[labels.id], unchanged = unchanged[is_later], unchanged[~is_later]
        self.changes.unchanged_labels[labels.id] = unchanged
        return outcomes

    def _are_merged_ids(self, row: int, other_row: int) -> bool:
        """Whether two rows of one annotator have different ids. A file from before their merge stays valid."""
        return (
            bool(self.batch.annotator.codes[row] != self.batch.annotator.codes[other_row])
            and self.projection.has_merges
        )

    def _is_counted(self, annotator: int) -> bool:
        if annotator < len(self.projection.annotators) and annotator not in self.changes.annotator_details:
            return bool(self.projection.is_counted[annotator])
        return self.changes.annotator_details.get(annotator, Annotator()).kind == "human"

    def _encode_values(self, labels: QuestionLabels, rows: Array | slice) -> Array:
        """Parse each distinct label in ``rows`` once, and return each row's code in ``labels.label_values``."""
        question, column = labels.question, EncodedColumn(self.batch.label.values, self.batch.label.codes[rows])
        parsed: dict[int, LabelValue] = {}
        parse_errors: dict[int, str] = {}
        dropped_counts: dict[int, int] = {}
        parse_label = question.label_type.parse_label
        for code in find_unique(column.codes).tolist():
            try:
                if code != MISSING_CODE:
                    parsed[code], dropped_count = parse_label(self.batch.convert_value(column.values[code], question))
                    if dropped_count:
                        dropped_counts[code] = dropped_count
            except ValueError as error:
                parse_errors[code] = str(error)
        if parse_errors:
            invalid = np.isin(column.codes, list(parse_errors))
            for row, code in zip(self._to_indices(rows)[invalid].tolist(), column.codes[invalid].tolist(), strict=True):
                self.errors.add_errors([row], "label", parse_errors[code])
        if dropped_counts:
            counts_by_code = [dropped_counts.get(code, 0) for code in range(len(column.values))]
            self.dropped_object_counts[rows] = column.map_codes(counts_by_code, 0)
        values = EncodedColumn.from_values(parsed.values())
        codes, new_values = labels.label_values.preview_codes(values.values)
        if new_values:
            self.changes.label_values[labels.id] = new_values
        code_map = np.full(len(column.values), MISSING_CODE)
        code_map[list(parsed)] = codes[values.codes]
        return column.map_codes(code_map, dtype=np.int32)

    def _to_indices(self, rows: Array | slice) -> Array:
        return np.arange(len(self.batch))[rows]

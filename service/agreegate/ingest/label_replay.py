"""Recomputes the labels of some items from a project's log, leaving out reverted imports."""

import numpy as np

from agreegate.core.arrays import Array, find_runs, group_rows
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.changes import Annotator, LabelRows, take_label_rows
from agreegate.domain.import_log import DecisionEntry, FullLog, RevertScope
from agreegate.domain.label_states import apply_dated_exclusions, concatenate_label_rows
from agreegate.domain.question_labels import QuestionLabels, build_label_keys
from agreegate.ingest.merging import plan_merged_labels
from agreegate.ingest.precedence import IncomingLabels, resolve_precedence

_NO_DECISION = -1
_NO_EXCLUSION = np.iinfo(np.int64).max
# ``order`` is twice the position, plus one for an unchanged row. ``decision`` is an index into a list of decisions.
_EVENT = np.dtype(
    [
        ("item", "i4"), ("annotator", "i4"), ("trial", "u1"), ("value_code", "i4"), ("timestamp", "i8"),
        ("overrides", "?"), ("assisted", "?"), ("now", "i8"), ("order", "i8"), ("seq", "i8"), ("decision", "i4"),
    ]
)  # fmt: skip


def create_empty_labels(labels: QuestionLabels) -> QuestionLabels:
    return QuestionLabels(labels.id, labels.question, labels.version, labels.guideline_index)


class ReplayState:
    """The replayed ``labels``, and the log ``rows`` that produced them, oldest first."""

    def __init__(self, template: QuestionLabels, annotator_count: int) -> None:
        self.labels = create_empty_labels(template)
        self.rows: list[LabelRows] = []
        self._is_counted = np.ones(annotator_count, bool)
        self._excluded_from = np.full(annotator_count, _NO_EXCLUSION)
        self._masked_labels: QuestionLabels | None = None

    def set_details(self, code: int, details: Annotator) -> None:
        self._is_counted[code] = details.kind == "human" and (not details.excluded or details.excluded_from is not None)
        excluded_from = _NO_EXCLUSION if details.excluded_from is None else details.excluded_from
        if excluded_from != self._excluded_from[code]:
            self._excluded_from[code], self._masked_labels = excluded_from, None

    def add_rows(self, rows: LabelRows) -> None:
        self.labels.add_labels(rows)
        self.rows.append(rows)
        if self._masked_labels is not None:
            self._masked_labels.add_labels(apply_dated_exclusions(rows, self._excluded_from))

    def apply_events(self, events: Array) -> None:
        incoming = IncomingLabels(*(np.ascontiguousarray(events[name]) for name in IncomingLabels._fields))
        labels = self._get_masked_labels()
        result = resolve_precedence(labels, incoming, events["now"], self._is_counted.item, self._excluded_from)
        timestamps = np.where(incoming.timestamp == MISSING_TIMESTAMP, events["now"], incoming.timestamp)
        flags = result.is_current, result.is_counted, events["assisted"]
        rows = LabelRows(self.labels.id, *incoming[:4], timestamps, events["order"] // 2, *flags)
        if (is_stored := result.is_current | result.is_counted).any():
            self.add_rows(take_label_rows(rows, is_stored))

    def _get_masked_labels(self) -> QuestionLabels:
        """Return ``labels`` under the current dated exclusions, as the freeze rule saw them in the projection."""
        if (self._excluded_from == _NO_EXCLUSION).all():
            return self.labels
        if self._masked_labels is None:
            self._masked_labels = create_empty_labels(self.labels)
            self._masked_labels.frozen_at = self.labels.frozen_at  # shared, so later decisions apply to both
            if self.rows:
                rows = concatenate_label_rows(self.rows)
                self._masked_labels.add_labels(apply_dated_exclusions(rows, self._excluded_from))
        return self._masked_labels


class LabelReplay:
    """The writes to one question on the items in ``item_mask``. ``rows`` and ``seqs`` are their stored log rows."""

    def __init__(
        self, log: FullLog, scope: RevertScope, labels: QuestionLabels, item_mask: Array, rows: LabelRows, seqs: Array
    ) -> None:
        self._log, self._scope, self._labels = log, scope, labels
        parts = [self._build_stored_events(rows, seqs)]
        for key, question_id, records in log.unchanged.labels:
            if question_id == labels.id and key.import_id not in scope.reverted_ids:
                selected = records[item_mask[records["item"]]]
                events = np.zeros(len(selected), _EVENT)
                for name in selected.dtype.names:
                    events[name] = selected[name]
                events["now"], events["order"], events["seq"] = key.written_at, 2 * key.position + 1, key.id
                parts.append(events)
        self._events = np.concatenate(parts)
        self._events["decision"] = _NO_DECISION

    def replay_writes(self, decisions: list[DecisionEntry]) -> ReplayState:
        """Return the labels that result from the writes and ``decisions``."""
        decision_events = np.zeros(len(decisions), _EVENT)
        decision_events["item"] = [entry.decision.item for entry in decisions]
        decision_events["order"] = [2 * entry.position for entry in decisions]
        decision_events["seq"] = [entry.seq for entry in decisions]
        decision_events["decision"] = np.arange(len(decisions))
        events = np.concatenate((self._events, decision_events))

        # Merges and, for the freeze rule, annotator details affect every item, so they split the log into segments.
        merges = {position: (source, target) for position, source, target in self._scope.merges}
        details_by_position: dict[int, dict[int, Annotator]] = {}
        for position, code, details in self._log.annotator_details if decisions else ():
            if position not in self._scope.reverted_positions:
                details_by_position.setdefault(position, {})[code] = details
        boundaries = sorted({*merges, *details_by_position})
        segments = dict(group_rows(np.searchsorted(boundaries, events["order"] // 2, side="right")))
        state = ReplayState(self._labels, len(self._log.annotator_positions))
        for index, position in enumerate([0, *boundaries]):
            for code, details in details_by_position.get(position, {}).items():
                state.set_details(code, details)
            if position in merges and (
                merged := plan_merged_labels(state.labels, state.rows, *merges[position], position)
            ):
                state.add_rows(merged)
            if index in segments:
                _apply_segment(state, events[segments[index]], decisions)
        return state

    def _build_stored_events(self, rows: LabelRows, seqs: Array) -> Array:
        derived_positions = [*self._scope.reverted_positions, *(merge[0] for merge in self._scope.merges)]
        indices = (~np.isin(rows.position, derived_positions)).nonzero()[0]
        events, kept = np.zeros(len(indices), _EVENT), take_label_rows(rows, indices)
        if len(indices):
            for name in ("item", "annotator", "trial", "value_code", "assisted"):
                events[name] = getattr(kept, name)
            events["now"] = self._log.commit_times[kept.position]
            # An undated label was stored with the time of its commit.
            events["timestamp"] = np.where(kept.timestamp == events["now"], MISSING_TIMESTAMP, kept.timestamp)
            events["overrides"] = _mask_overrides(rows)[indices]
            events["order"], events["seq"] = 2 * kept.position.astype(np.int64), seqs[indices]
        return events


def _mask_overrides(rows: LabelRows) -> Array:
    """Return a mask of the ``rows`` that replaced a label with a later timestamp."""
    indices = rows.current.nonzero()[0]
    keys = build_label_keys(rows.item, rows.annotator, rows.trial)
    indices = indices[keys[indices].argsort(kind="stable")]
    keys, timestamps = keys[indices], rows.timestamp[indices]
    mask = np.zeros(len(rows.item), bool)
    mask[indices[1:]] = (keys[1:] == keys[:-1]) & (timestamps[1:] < timestamps[:-1])
    return mask


def _apply_segment(state: ReplayState, events: Array, decisions: list[DecisionEntry]) -> None:
    """Items are independent, so pass ``k`` applies the ``k``-th write of every item at once."""
    events = events.take(np.lexsort((events["seq"], events["order"], events["item"])))
    is_write_start = np.ones(len(events), bool)
    is_write_start[1:] = (np.diff(events["order"]) != 0) | (np.diff(events["decision"]) != 0)
    write_numbers = is_write_start.cumsum()
    starts, lengths = find_runs(events["item"])
    for _, indices in group_rows(write_numbers - write_numbers[starts].repeat(lengths)):
        batch = events[indices]
        is_label = batch["decision"] == _NO_DECISION
        for index in batch["decision"][~is_label].tolist():
            state.labels.apply_decision(decisions[index].decision)
        if is_label.any():
            state.apply_events(batch[is_label])

"""Plans the label rows and decisions that revert an import."""

from dataclasses import dataclass, field

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, find_unique
from agreegate.domain.changes import Changes, Decision, LabelRows, take_label_rows
from agreegate.domain.import_log import DecisionEntry, FullLog, RevertScope
from agreegate.domain.label_states import build_absent_rows, build_state_rows, concatenate_label_rows
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels, build_label_keys
from agreegate.ingest.label_replay import LabelReplay, ReplayState, create_empty_labels

REVERT_REVIEWER = "revert"


@dataclass
class LabelRevert:
    changes: Changes = field(default_factory=Changes)
    removed_count: int = 0
    restored_count: int = 0
    frozen_items: set[int] = field(default_factory=set)  # those whose decisions ``changes`` discards
    discarded_decisions: list[DecisionEntry] = field(default_factory=list)


def list_surviving_decisions(log: FullLog, scope: RevertScope) -> list[DecisionEntry]:
    return [
        entry
        for entry in log.decisions
        if entry.position not in scope.reverted_positions and entry[:2] not in scope.discarded_decisions
    ]


def plan_label_revert(projection: Projection, log: FullLog, scope: RevertScope, now: int) -> LabelRevert:
    """Discards the decisions made after the import on every item whose frozen labels it changes."""
    planner = _Planner(projection, log, scope, now)
    for rows, seqs in log.labels:
        planner.plan_question(rows, seqs)
    planner.plan_decisions()
    return planner.result


class _Planner:
    def __init__(self, projection: Projection, log: FullLog, scope: RevertScope, now: int) -> None:
        self._projection, self._log, self._scope, self._now = projection, log, scope, now
        self._decisions = list_surviving_decisions(log, scope)
        self.result = LabelRevert()

    def plan_question(self, rows: LabelRows, seqs: Array) -> None:
        labels = self._projection.question_label_sets[rows.question_id]
        item_mask = self._mask_written_items(rows)
        indices = item_mask[rows.item]
        if not indices.any():
            return
        if not indices.all():
            rows = take_label_rows(rows, indices)
        # Built from the log, because the projection masks the labels under a dated exclusion.
        stored = create_empty_labels(labels)
        stored.add_labels(rows)
        replay = LabelReplay(self._log, self._scope, labels, item_mask, rows, seqs[indices])
        decisions = [
            entry
            for entry in self._decisions
            if entry.decision.question_id == labels.id and item_mask[entry.decision.item]
        ]
        replayed = replay.replay_writes(decisions)
        items, old, new = _pair_labels(stored, replayed.labels)

        later = [entry for entry in decisions if entry.position > self._scope.import_position]
        is_frozen_change = (old["counted_code"] != new["counted_code"]) & ~self._projection.is_model[new["annotator"]]
        frozen_items = {entry.decision.item for entry in later if entry.decision.value_code != MISSING_CODE}
        frozen_items &= labels.frozen_at.keys()
        if frozen_items and (frozen_items := frozen_items.intersection(items[is_frozen_change].tolist())):
            discarded = {entry for entry in later if entry.decision.item in frozen_items}
            self.result.frozen_items |= frozen_items
            self.result.discarded_decisions += sorted(discarded)
            replayed = replay.replay_writes([entry for entry in decisions if entry not in discarded])
            items, old, new = _pair_labels(stored, replayed.labels)

        is_changed, is_removed = old["answer"] != new["answer"], new["answer"] == MISSING_CODE
        self.result.removed_count += int(np.count_nonzero(is_changed & is_removed))
        self.result.restored_count += int(np.count_nonzero(is_changed & ~is_removed))
        is_rewritten = _mask_differences(old, new)
        keys = [items, new["annotator"], new["trial"]]
        if not is_rewritten.all():
            is_rewritten |= np.isin(build_label_keys(*keys), self._list_written_keys(rows))
        if is_rewritten.any():
            self._rewrite_keys(replayed, *(column[is_rewritten] for column in keys))

    def _rewrite_keys(self, replayed: ReplayState, items: Array, annotators: Array, trials: Array) -> None:
        """Remove these keys, then repeat all their replayed rows: a dated exclusion can make an earlier one count."""
        question_id, position = replayed.labels.id, self._projection.position + 1
        parts = [build_state_rows(question_id, items, build_absent_rows(annotators, trials), position)]
        if replayed.rows:
            history = concatenate_label_rows(replayed.rows)
            keys = build_label_keys(history.item, history.annotator, history.trial)
            parts.append(take_label_rows(history, np.isin(keys, build_label_keys(items, annotators, trials))))
        combined = concatenate_label_rows(parts)
        self.result.changes.labels.append(combined._replace(position=np.full(len(combined.item), position, np.int32)))

    def _list_written_keys(self, rows: LabelRows) -> Array:
        """Return the keys of the import's rows, and of those that reverts and merges repeated after it."""
        derived_positions = (*self._scope.revert_positions, *(merge[0] for merge in self._scope.merges))
        later_positions = [position for position in derived_positions if position > self._scope.import_position]
        written = take_label_rows(rows, np.isin(rows.position, [self._scope.commit_position or 0, *later_positions]))
        return build_label_keys(written.item, written.annotator, written.trial)

    def plan_decisions(self) -> None:
        """Reopen each item that loses a decision, and repeat the decisions that it keeps."""
        dropped = {entry for entry in self._log.decisions if entry.position == self._scope.commit_position}
        dropped.update(self.result.discarded_decisions)
        kept: dict[tuple[int, int], list[Decision]] = {entry.decision[:2]: [] for entry in sorted(dropped)}
        for entry in self._decisions:
            if entry not in dropped and (decisions := kept.get(entry.decision[:2])) is not None:
                decisions.append(entry.decision)
        for (question_id, item), decisions in kept.items():
            reopening = Decision(question_id, item, MISSING_CODE, self._now, REVERT_REVIEWER, unfreezes=True)
            self.result.changes.decisions += [reopening, *decisions]

    def _mask_written_items(self, rows: LabelRows) -> Array:
        """Return a mask of the items on which the import wrote a label or a decision for this question."""
        mask = np.zeros(len(self._projection.items), bool)
        mask[rows.item[rows.position == (self._scope.commit_position or 0)]] = True
        for key, question_id, records in self._log.unchanged.labels:
            if (key.import_id, question_id) == (self._scope.import_id, rows.question_id):
                mask[records["item"]] = True
        for position, _, decision in self._log.decisions:
            if (position, decision.question_id) == (self._scope.commit_position, rows.question_id):
                mask[decision.item] = True
        return mask


def _pair_labels(stored: QuestionLabels, replayed: QuestionLabels) -> tuple[Array, Array, Array]:
    """Return the item, the stored row and the replayed row of each key. A missing row is absent."""
    items, old = stored.get_rows()
    if not replayed.item_bound:
        return items, old, build_absent_rows(old["annotator"], old["trial"])
    keys = find_unique(np.concatenate([_list_keys(labels) for labels in (stored, replayed)]))
    items, annotators, trials = keys >> 32, (keys & 0xFFFFFFFF) >> 7, keys & 127
    old, new = (labels.find_rows(items, annotators, trials) for labels in (stored, replayed))
    new["annotator"], new["trial"] = annotators, trials
    return items, old, new


def _mask_differences(old: Array, new: Array) -> Array:
    differs: Array = (old["counted_at"] != new["counted_at"]) & (new["counted_code"] != MISSING_CODE)
    for name in ("at", "answer", "counted_code", "assisted"):
        differs |= old[name] != new[name]
    return differs


def _list_keys(labels: QuestionLabels) -> Array:
    items, rows = labels.get_rows()
    return build_label_keys(items, rows["annotator"], rows["trial"])

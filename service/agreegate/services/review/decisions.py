"""Recording decisions, and undoing them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlalchemy import exists

from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE
from agreegate.core.errors import ConflictError, ForbiddenError, NotFoundError
from agreegate.core.pagination import Json
from agreegate.domain.changes import Changes, Decision
from agreegate.ingest.decisions import plan_decisions
from agreegate.services.review.history import read_commit_decisions, read_histories
from agreegate.services.review.preconditions import check_preconditions
from agreegate.services.review.results import DecisionReceipt, UndoReceipt
from agreegate.services.review.unfreezing import mark_unfreezing
from agreegate.storage.operations import get_origin
from agreegate.storage.planned_writes import ConcurrentWrites, begin_planned_write
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import claims, decisions


class DecisionPlan:
    """Decisions that are valid on a snapshot. Those for which ``is_dated`` is False take the time of their commit."""

    def __init__(self, project: ProjectSnapshot, changes: Changes, is_dated: Sequence[bool]) -> None:
        self._changes, self._is_dated = changes, is_dated
        self.question_ids = np.array([decision.question_id for decision in changes.decisions], np.int64)
        self.items = np.array([decision.item for decision in changes.decisions], np.int64)
        label_sets = project.projection.question_label_sets
        self._value_counts = {id: len(label_sets[id].label_values) for id in changes.label_values}

    def is_outdated(self, writes: ConcurrentWrites) -> bool:
        """Whether ``writes`` changed a decided item, or took the codes of the new label values."""
        label_sets = writes.writer.projection.question_label_sets
        has_new_values = any(len(label_sets[id].label_values) != count for id, count in self._value_counts.items())
        return has_new_values or writes.has_written_items(self.items)

    def save_decisions(self, writer: ProjectWriter) -> list[Decision]:
        """Store the decisions, and release the claims on their items."""
        self._changes.decisions = [
            decision if is_dated else Decision._make((*decision[:3], writer.now, *decision[4:]))
            for decision, is_dated in zip(self._changes.decisions, self._is_dated, strict=True)
        ]
        writer.append_changes(self._changes)
        join_conditions = [decisions.c[name] == claims.c[name] for name in ("project_id", "question_id", "item_id")]
        just_decided = exists().where(*join_conditions, decisions.c.position == writer.position)
        writer.db.execute(claims.delete().where(claims.c.project_id == writer.id, just_decided))
        return self._changes.decisions


def plan_decision_rows(
    project: ProjectSnapshot, rows: Sequence[Json], pointer: str | None = None, may_unfreeze: bool = False
) -> DecisionPlan:
    """Validate decisions in the format of ``POST /decisions``. With ``may_unfreeze``, a reopening counts as an undo.

    Raises ConflictError if a row's ``if_unchanged_since`` fails.
    """
    changes = plan_decisions(project.projection, rows, now := timestamps.get_now(), pointer)
    check_preconditions(project, changes.decisions, [row.get("if_unchanged_since") for row in rows], pointer)
    if may_unfreeze:
        changes.decisions = mark_unfreezing(project, changes.decisions, now)
    return DecisionPlan(project, changes, ["decided_at" in row for row in rows])


def record_decisions(writer: ProjectWriter, rows: Sequence[Json], may_unfreeze: bool = False) -> list[Decision]:
    """Validate and store a few ``rows`` under the write lock."""
    return plan_decision_rows(writer, rows, may_unfreeze=may_unfreeze).save_decisions(writer)


def record_decision_batch(store: ProjectStore, slug: str, rows: Sequence[Json], pointer: str) -> DecisionReceipt:
    """Validate ``rows`` on a snapshot, and store them. ``pointer`` is their list's JSON pointer."""
    create_plan = partial(plan_decision_rows, rows=rows, pointer=pointer)
    with begin_planned_write(
        store, slug, "decisions.record", create_plan, DecisionPlan.is_outdated, lambda _: len(rows)
    ) as (writer, plan):
        return {"decided": len(plan.save_decisions(writer)), "position": writer.projection.position}


def undo_decisions(store: ProjectStore, slug: str, position: int, reviewer: str) -> UndoReceipt:
    """Restore the state before ``reviewer``'s decisions at ``position``, except on items that have a later decision.

    Raises ForbiddenError if they were recorded by another actor than the request's.
    """
    with begin_planned_write(
        store,
        slug,
        "decisions.undo",
        partial(_plan_undo, position=position, reviewer=reviewer),
        lambda plan, writes: plan[0].is_outdated(writes),
        lambda plan: len(plan[0].items),
    ) as (writer, (plan, superseded_count)):
        reversals = plan.save_decisions(writer)
        return {
            "undone": len(reversals),
            "unfrozen": sum(decision.unfreezes for decision in reversals),
            "superseded": superseded_count,
            "position": writer.position,
        }


def _plan_undo(project: ProjectSnapshot, position: int, reviewer: str) -> tuple[DecisionPlan, int]:
    """Return the reversals, and the number of decisions that a later one has replaced."""
    committed = read_commit_decisions(project, position) if position <= project.projection.position else []
    keys = dict.fromkeys((row.question_id, row.item) for row in committed if row.reviewer == reviewer)
    if not keys:
        raise NotFoundError(t"{reviewer!r} has no decision at position {position}.")
    histories, reversals, now = read_histories(project, keys), [], timestamps.get_now()
    actor = next(entry.actor for entry in histories[next(iter(keys))] if entry.position == position)
    if actor not in (None, get_origin().actor):  # 0.1.0 stored no actor
        raise ForbiddenError(t"Only {actor!r}, who recorded the decisions at position {position}, may undo them.")
    for key in keys:
        history = histories[key]
        if (history[-1].position, history[-1].decision.reviewer) == (position, reviewer):
            earlier = [entry.decision for entry in history if entry.position < position]
            restored = earlier[-1] if earlier else Decision(*key, MISSING_CODE, now)
            reversals.append(restored._replace(reviewer=reviewer, unfreezes=False))
    if not reversals:
        raise ConflictError("Nothing was undone, because a later decision has replaced this one.")
    changes = Changes(decisions=mark_unfreezing(project, reversals, now))
    return DecisionPlan(project, changes, [False] * len(reversals)), len(keys) - len(reversals)

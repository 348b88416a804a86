"""Determines which undone decisions also unfreeze their item's labels.

Unfreezing changes no estimate, because it requires that the frozen labels are still the current ones. The result is
stored with the reopening, so a reader of the log evaluates no rule and needs no clock.
"""

from collections.abc import Sequence

from sqlalchemy import func, select

from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE
from agreegate.domain.changes import Decision
from agreegate.services.review.history import DisputeKey, LoggedDecision, read_histories
from agreegate.storage import tables
from agreegate.storage.project_access import ProjectSnapshot

# Measured from the decision that froze the labels, so that deciding again does not extend it.
UNFREEZE_WINDOW = 5 * timestamps.MINUTE


def mark_unfreezing(project: ProjectSnapshot, decisions: Sequence[Decision], now: int) -> list[Decision]:
    """Set ``unfreezes`` on each reopening whose item was frozen within UNFREEZE_WINDOW and has no label row since."""
    recent_keys = []
    for question_id, item, value_code, *_ in decisions:
        frozen_at = project.projection.question_label_sets[question_id].frozen_at.get(item)
        if value_code == MISSING_CODE and frozen_at is not None and now - frozen_at <= UNFREEZE_WINDOW:
            recent_keys.append((question_id, item))
    if not recent_keys:
        return list(decisions)
    freeze_positions = {key: _get_freeze_position(rows) for key, rows in read_histories(project, recent_keys).items()}
    label_positions = _read_label_positions(project, min(freeze_positions.values()))
    # A label in the freezing commit itself can follow the decision, as in a tool's export.
    eligible_keys = {key for key, position in freeze_positions.items() if label_positions.get(key, 0) < position}
    return [row._replace(unfreezes=(row.question_id, row.item) in eligible_keys) for row in decisions]


def _get_freeze_position(history: list[LoggedDecision]) -> int:
    """Return the position of the decision that froze the item, which must be frozen now."""
    start = max((index for index, entry in enumerate(history) if entry.decision.unfreezes), default=0)
    return next(entry.position for entry in history[start:] if entry.decision.value_code != MISSING_CODE)


def _read_label_positions(project: ProjectSnapshot, first_position: int) -> dict[DisputeKey, int]:
    """Return the last position, from ``first_position`` on, at which each question and item has a label row."""
    row = tables.labels.c
    query = select(row.question_id, row.item_id, func.max(row.position)).group_by(row.question_id, row.item_id)
    is_in_range = row.position.between(first_position, project.projection.position)
    rows = project.db.execute(query.where(row.project_id == project.id, is_in_range))
    return {(question_id, item): position for question_id, item, position in rows}

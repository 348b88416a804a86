"""Optimistic concurrency control: a decision can require that its item is unchanged since a position in the log."""

from collections.abc import Sequence

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import ConflictError, InvalidInputError
from agreegate.core.messages import Message
from agreegate.domain.changes import Decision
from agreegate.domain.projection import Projection
from agreegate.services.review.history import DisputeKey, LoggedDecision, describe_decision, read_histories
from agreegate.services.review.results import DecisionConflict
from agreegate.storage.project_access import ProjectSnapshot


def check_preconditions(
    project: ProjectSnapshot, decisions: Sequence[Decision], positions: Sequence[int | None], pointer: str | None
) -> None:
    """Raise ConflictError if a decision's item was labelled or decided after its entry in ``positions``."""
    projection, conditions = project.projection, []
    for index, (decision, position) in enumerate(zip(decisions, positions, strict=True)):
        if position is None:
            continue
        if position > projection.position:
            prefix = f"{pointer}/{index}" if pointer else ""
            raise InvalidInputError(
                t"'if_unchanged_since' must be a position from 1 to {projection.position}.",
                pointer=f"{prefix}/if_unchanged_since",
            )
        conditions.append(((decision.question_id, decision.item), position))
    if not conditions:
        return
    histories = read_histories(project, (key for key, _ in conditions))
    items, item_indices = np.unique([item for (_, item), _ in conditions], return_inverse=True)
    names = {projection.question_label_sets[question_id].question.name for (question_id, _), _ in conditions}
    label_positions = {name: _get_label_positions(projection, name, items) for name in names}
    conflicts: list[DecisionConflict] = []
    for (key, position), item_index in zip(conditions, item_indices.tolist(), strict=True):
        latest = histories[key][-1] if key in histories else None
        is_decided = latest is not None and latest.position > position
        name = projection.question_label_sets[key[0]].question.name
        if is_decided or label_positions[name][item_index] > position:
            conflicts.append(_describe_conflict(projection, key, latest, is_decided))
            if len(conflicts) == limits.PAGE:
                break
    if conflicts:
        raise ConflictError(_explain_conflict(conflicts[0]), conflicts=conflicts, position=projection.position)


def _get_label_positions(projection: Projection, question: str, items: Array) -> Array:
    """Return for each of the sorted ``items`` the position of its latest label for ``question``, under any version."""
    positions: Array = np.zeros(len(items), np.int32)
    for labels in projection.list_question_labels(question):
        row_items, rows = labels.get_rows(items)
        np.maximum.at(positions, items.searchsorted(row_items), rows["position"])
    return positions


def _describe_conflict(
    projection: Projection, key: DisputeKey, latest: LoggedDecision | None, is_decided: bool
) -> DecisionConflict:
    labels = projection.question_label_sets[key[0]]
    _, rows = labels.get_rows(np.array([key[1]]))
    rows = rows[(rows["answer"] != MISSING_CODE) & (rows["trial"] == 1)]
    return {
        "item": projection.items[key[1]],
        "question": labels.question.name,
        "guideline": labels.version,
        "changed": "decision" if is_decided else "labels",
        "decision": describe_decision(projection, *latest) if latest else None,
        "labels": [
            {"annotator": projection.annotators[annotator], "label": labels.label_values[code]}
            for annotator, code in zip(rows["annotator"].tolist(), rows["answer"].tolist(), strict=True)
        ],
    }


def _explain_conflict(conflict: DecisionConflict) -> str:
    item, decision = conflict["item"], conflict["decision"]
    if decision is None or conflict["changed"] == "labels":
        return Message(t"Nothing was stored, because the labels of {item!r} have changed in the meantime.")
    reviewer = decision["reviewer"]
    if decision["label"] is None:
        return Message(t"Nothing was stored, because {reviewer} has reopened {item!r} in the meantime.")
    return Message(t"Nothing was stored, because {reviewer} has decided {item!r} in the meantime.")

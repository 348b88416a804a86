"""Reading decisions back from the log."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import batched
from typing import NamedTuple

from sqlalchemy import func, select

from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE
from agreegate.core.pagination import Listing, Page
from agreegate.domain.changes import Decision
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.services.review.results import DecisionRecord
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.tables import decisions

type DisputeKey = tuple[int, int]  # a question id and an item code

_MAX_QUERY_KEYS = 5000
_ROW = decisions.c
_DECISION_COLUMNS = (_ROW.question_id, _ROW.item_id, func.coalesce(_ROW.answer, MISSING_CODE), _ROW.decided_at)
_DECISIONS = select(
    _ROW.position, _ROW.seq, *_DECISION_COLUMNS, *_ROW["reviewer", "cause", "note", "unfreezes", "actor"]
)


class LoggedDecision(NamedTuple):
    position: int
    decision: Decision
    actor: str | None


def describe_decision(projection: Projection, position: int, decision: Decision, actor: str | None) -> DecisionRecord:
    labels = projection.question_label_sets[decision.question_id]
    return {
        "item": projection.items[decision.item],
        "question": labels.question.name,
        "guideline": labels.version,
        "label": None if decision.value_code == MISSING_CODE else labels.label_values[decision.value_code],
        "reviewer": decision.reviewer,
        "actor": actor,
        "cause": decision.cause,
        "note": decision.note,
        "decided_at": timestamps.format_iso(decision.timestamp),
        "position": position,
    }


def list_decisions(
    project: ProjectSnapshot,
    page: Page,
    item: str | None = None,
    question: str | None = None,
    guideline: str | None = None,
    reviewer: str | None = None,
    cause: str | None = None,
) -> Listing[DecisionRecord]:
    """List decisions, the latest first. One that was replaced or reopened stays in the list."""
    projection = project.projection
    question_ids = [labels.id for labels in projection.list_question_labels(question, guideline)]
    filters = {
        "item_id": None if item is None else projection.items.get_code(item),
        "reviewer": reviewer,
        "cause": cause,
    }
    conditions = [
        _ROW.project_id == project.id,
        _ROW.position <= projection.position,
        _ROW.question_id.in_(question_ids),
    ]
    conditions += [_ROW[name] == value for name, value in filters.items() if value is not None]
    query = _DECISIONS.where(*conditions).order_by(_ROW.position.desc(), _ROW.seq.desc())
    total = project.db.execute(select(func.count()).where(*conditions)).scalar_one()
    rows = project.db.execute(query.offset(page.cursor).limit(page.limit))
    records = [
        describe_decision(projection, position, Decision(*fields), actor) for position, _, *fields, actor in rows
    ]
    return page.wrap_results(records, total)


def read_commit_decisions(project: ProjectSnapshot, position: int) -> list[Decision]:
    """Return the decisions of the commit at ``position``, in order."""
    query = _DECISIONS.where(_ROW.project_id == project.id, _ROW.position == position).order_by(_ROW.seq)
    return [Decision(*fields) for _, _, *fields, _ in project.db.execute(query)]


def read_histories(project: ProjectSnapshot, keys: Iterable[DisputeKey]) -> dict[DisputeKey, list[LoggedDecision]]:
    """Return the decisions, oldest first and up to the project's position, of each of ``keys`` that has any."""
    items_by_question: dict[int, list[int]] = defaultdict(list)
    for question_id, item in set(keys):
        items_by_question[question_id].append(item)
    histories: dict[DisputeKey, list[LoggedDecision]] = {}
    for question_id, items in items_by_question.items():
        query = _DECISIONS.where(_ROW.project_id == project.id, _ROW.question_id == question_id)
        for chunk in batched(items, _MAX_QUERY_KEYS, strict=False):
            # Sorted here: with ORDER BY position, SQLite would scan the whole log instead of the items' index.
            for position, _, *fields, actor in sorted(
                map(tuple, project.db.execute(query.where(_ROW.item_id.in_(chunk))))
            ):
                if position <= project.projection.position:
                    entry = LoggedDecision(position, Decision(*fields), actor)
                    histories.setdefault((question_id, fields[1]), []).append(entry)
    return histories


def get_latest_decisions(
    project: ProjectSnapshot, labels: QuestionLabels, items: list[int], position: int
) -> dict[int, DecisionRecord]:
    return {
        item: describe_decision(project.projection, *entry)
        for (_, item), history in read_histories(project, ((labels.id, item) for item in items)).items()
        for entry in history
        if entry.position <= position
    }

"""Who changed a project, and how. A commit's first operation is stored in its ``commits`` row, at no extra INSERT."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Literal, NamedTuple

from sqlalchemy import Connection, func, select

from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE, count_matches
from agreegate.core.json_values import dump_json
from agreegate.domain.changes import Changes
from agreegate.storage import bulk
from agreegate.storage.tables import commits, operations

type Source = Literal["api", "dashboard", "files", "tool"]
type OperationType = Literal[
    "project.create",
    "project.update",
    "guideline.publish",
    "questions.add",
    "labels.record",
    "gold.record",
    "items.register",
    "import",
    "import.revert",
    "tool.webhook",
    "tool.sync",
    "tool.update",
    "held.settle",
    "decisions.record",
    "decisions.accept",
    "decisions.undo",
    "annotators.update",
    "annotators.merge",
    "annotators.erase",
    "policy.post",
    "policy.waive",
    "plan.create",
    "release.create",
    "token.create",
    "token.revoke",
    "member.update",
    "alert_target.create",
    "alert_target.delete",
    "other",
]
# The key "annotators" holds annotator codes. No value holds an annotator's id, so erasure need not rewrite summaries.
type Summary = dict[str, int | str | list[int] | list[str]]

_SOURCE_OVERRIDES: dict[OperationType, Source] = {"import": "files", "tool.webhook": "tool", "tool.sync": "tool"}
_MAX_SUMMARY_ANNOTATORS = 20


class Origin(NamedTuple):
    actor: str | None = None  # the name of the signed-in user or of the token
    source: Source | None = None


class Operation(NamedTuple):
    type: OperationType
    origin: Origin
    summary: Summary
    item_ids: Sequence[int] | None = None  # in a group commit, the items whose rows this operation wrote

    def to_columns(self) -> dict[str, str | None]:
        return {
            "operation": self.type,
            "actor": self.origin.actor,
            "source": _SOURCE_OVERRIDES.get(self.type, self.origin.source),
            "summary": dump_json(self.summary).decode(),
        }


_UNKNOWN_ORIGIN = Origin()
_active_origin: ContextVar[Origin] = ContextVar("origin", default=_UNKNOWN_ORIGIN)


def get_origin() -> Origin:
    return _active_origin.get()


def use_origin(origin: Origin) -> AbstractContextManager[object]:
    """Attribute this thread's writes to ``origin``."""
    return _active_origin.set(origin)


def summarize_changes(summary: Summary, changes: Changes) -> None:
    """Add the nonzero counts of ``changes`` to ``summary``, with the names of any new version and questions."""
    withdrawn_count = sum(count_matches(rows.value_code, MISSING_CODE) for rows in changes.labels)
    counts = {
        "labels": sum(len(rows.item) for rows in changes.labels) - withdrawn_count,
        "withdrawn": withdrawn_count,
        "gold": sum(len(update.item) for update in changes.attributes if update.name.startswith("gold:")),
        "items": len(changes.items),
        "texts": len(changes.texts),
        "decisions": len(changes.decisions),
    }
    for key, count in counts.items():
        if count:
            summary[key] = count + (previous if isinstance(previous := summary.get(key), int) else 0)
    if changes.guidelines:
        summary["version"] = changes.guidelines[-1].version
    if changes.added_questions:
        summary["questions"] = [added.question.name for added in changes.added_questions]
    if changes.annotator_details and not changes.labels:
        summary.setdefault("annotators", list(changes.annotator_details)[:_MAX_SUMMARY_ANNOTATORS])


def save_commit(
    db: Connection, project_id: int, position: int, nonce: int, now: int, commit_operations: Sequence[Operation]
) -> None:
    first, *others = commit_operations
    key = {"project_id": project_id, "position": position}
    bulk.insert_columns(db, commits, **key, stamp=nonce, committed_at=now, **first.to_columns())
    for seq, operation in enumerate(others, 1):
        item_ids = dump_json(operation.item_ids).decode()
        bulk.insert_columns(db, operations, **key, seq=seq, at=now, item_ids=item_ids, **operation.to_columns())


def record_operation(db: Connection, project_id: int, type: OperationType, summary: Summary) -> None:
    """Record a change that takes no position, after the latest commit. ``db`` must hold the project's write lock."""
    position = db.scalar(select(func.max(commits.c.position)).where(commits.c.project_id == project_id))
    key = {"project_id": project_id, "position": position}
    seq = (db.scalar(select(func.max(operations.c.seq)).filter_by(**key)) or 0) + 1
    columns = Operation(type, get_origin(), summary).to_columns()
    bulk.insert_columns(db, operations, **key, seq=seq, at=timestamps.get_now(), **columns)

"""The stored history of one item's annotations in one tool. Field names are stored JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Self, TypedDict

import orjson

from agreegate.core.json_values import dump_json


class StoredValue(TypedDict, total=False):
    """A structured control's label value, or the reason why it has none."""

    value: Any
    error: str
    assisted: bool  # it is the ranking that the tool showed


@dataclass(slots=True)
class Revision:
    """An annotation as saved once. Settling a held label edits the fields from ``version`` on."""

    saved_at: int  # by the tool's clock, which identifies the revision
    at: int  # the same, unless that is in the future
    answers: dict[str, Any]
    other_controls: Sequence[str]
    skipped: bool
    ground_truth: bool
    imported: bool  # imported into the tool, not saved by a user
    assisted: bool
    version: str
    editor: str | None  # set only if it is not the author
    early: bool  # ``saved_at`` was in the future on arrival
    fixes: dict[str, Any] = field(default_factory=dict)  # values that replace the tool's; None drops one
    discarded: bool = False
    vouched: bool = False  # it counts as the author's label, although another user saved it
    decided: Sequence[str] = ()  # questions on which the editor's decision has been recorded
    contested: Sequence[str] = ()  # questions on which it contradicts a decision made here, until that is settled
    hidden: Sequence[str] = ()  # controls that the tool did not display
    # By control. One of ``other_controls`` that is absent here was no question when the revision arrived.
    structured: dict[str, StoredValue] = field(default_factory=dict)

    def get_tool_values(self) -> dict[str, Any]:
        return self.answers | {name: stored.get("value") for name, stored in self.structured.items()}

    def get_values(self) -> dict[str, Any]:
        """Return each control's value, with ``fixes`` applied."""
        return (self.get_tool_values() if self.structured else self.answers) | self.fixes


BY_TIME = attrgetter("at")


@dataclass(slots=True)
class Record:
    """One annotation."""

    id: str
    task: str
    source: str
    author: str
    revisions: list[Revision] = field(default_factory=list)  # oldest first
    deleted: bool = False
    position: int = 0  # of the last change; a sync that began earlier does not override it
    missing_at: int | None = None  # when a sync lacked it, if that is the only evidence of its deletion
    role: str | None = None  # a ``ScoreRole`` if the record is one score of a tracing tool


@dataclass
class History:
    """An item has several tasks if the mapping gives them one item id."""

    unticked_is_empty: bool = False
    records: dict[str, Record] = field(default_factory=dict)  # by uid
    exports: dict[str, tuple[int, list[str]]] = field(default_factory=dict)  # per task, the latest one's time and uids
    # What was last written to the log.
    ratings: list[tuple[str, str, str, Any, int]] = field(default_factory=list)  # author, version, question, value, at
    gold: dict[str, Any] = field(default_factory=dict)
    held: list[str] = field(default_factory=list)
    decisions: dict[str, tuple[Any, int]] | None = None  # value and timestamp, by question

    def get_live_records(self) -> dict[str, Record]:
        return self.select_live_records(self.records)

    def select_live_records(self, records: dict[str, Record]) -> dict[str, Record]:
        """An export that lacks an annotation shows that it was deleted, unless it has been saved since."""
        tasks = {record.task for record in records.values()}
        exported_uids = {task: set(self.exports[task][1]) for task in tasks if task in self.exports}
        return {
            uid: record
            for uid, record in records.items()
            if not record.deleted
            and (
                record.task not in exported_uids
                or uid in exported_uids[record.task]
                or record.revisions[-1].saved_at > self.exports[record.task][0]
            )
        }

    def record_export(self, task: str, at: int, uids: list[str]) -> None:
        known_at, known_uids = self.exports.get(task, (at, uids))
        if at > known_at:
            self.exports[task] = (at, uids)
        elif at == known_at:  # a deletion need not advance the task's time
            exported_uids = set(uids)
            self.exports[task] = (at, [uid for uid in known_uids if uid in exported_uids])

    def to_json(self) -> str:
        return dump_json(self).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        history = cls(**(state := orjson.loads(text)))
        for uid, record in state["records"].items():
            history.records[uid] = Record(**record | {"revisions": [Revision(**row) for row in record["revisions"]]})
        return history

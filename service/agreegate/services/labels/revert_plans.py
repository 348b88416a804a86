"""Plans a revert on a snapshot, and detects the concurrent writes that outdate the plan."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import select

from agreegate.core import timestamps
from agreegate.core.arrays import Array
from agreegate.core.errors import ConflictError, NotFoundError
from agreegate.domain.changes import ABSENT_ATTRIBUTE, RECORDS_PREFIX, Changes
from agreegate.domain.import_log import DecisionEntry, FullLog, RevertScope, UnchangedRows, WriteKey
from agreegate.ingest.revert_attributes import find_repeated_texts, plan_absences, plan_attribute_revert
from agreegate.ingest.revert_labels import list_surviving_decisions, plan_label_revert
from agreegate.services.labels.import_log import fetch_import
from agreegate.services.labels.recording import build_receipt
from agreegate.services.labels.results import RevertReceipt
from agreegate.services.projects.corrections import list_merges
from agreegate.storage import column_reader
from agreegate.storage.item_texts import find_restored_texts
from agreegate.storage.log_reader import read_full_log
from agreegate.storage.planned_writes import ConcurrentWrites
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.tables import imports, replaced_texts
from agreegate.storage.unchanged_rows import read_unchanged_rows

_MAX_LISTED_ITEMS = 1000


class RevertPlan(NamedTuple):
    scope: RevertScope
    changes: Changes
    receipt: RevertReceipt  # without effects
    frozen_ids: list[str]  # of the items whose decisions ``changes`` discards
    discarded_decisions: set[DecisionEntry]
    texts: dict[int, str | None]
    unchanged: UnchangedRows
    dependent_items: Array  # a write to any other item leaves the plan valid

    def count_rows(self) -> int:
        return len(self.dependent_items) + sum(len(rows.item) for rows in self.changes.labels)

    def is_outdated(self, writes: ConcurrentWrites) -> bool:
        writer = writes.writer
        last_id = max((key.id for key, _ in _iterate_record_items(self.unchanged)), default=0)
        last_id = max(last_id, max((key.id for key, _ in self.unchanged.kinds), default=0))
        records = read_unchanged_rows(writer.db, writer.id, writer.projection.position, last_id)
        if records.kinds or any(update.name.startswith(RECORDS_PREFIX) for _, update in records.attributes):
            return True
        items = np.concatenate(
            [writes.items, writes.text_items, *(items for _, items in _iterate_record_items(records))]
        )
        annotators = np.concatenate([writes.label_keys[1], *(rows["annotator"] for *_, rows in records.labels)])
        changed_annotators = list(self.changes.annotator_details)
        return bool(np.isin(items, self.dependent_items).any() or np.isin(annotators, changed_annotators).any())


def plan_revert(project: ProjectSnapshot, import_id: int) -> RevertPlan:
    """Raise ConflictError if the import is already reverted."""
    projection, scope = project.projection, _load_scope(project, import_id)
    log = read_full_log(project.db, project.id, projection.position)
    plan = plan_label_revert(projection, log, scope, timestamps.get_now())
    frozen_ids = [projection.items[item] for item in sorted(plan.frozen_items)]
    changes, discarded = plan.changes, set(plan.discarded_decisions)
    plan_attribute_revert(projection, log, scope, changes)
    changes.unchanged_attributes.clear()
    kept_decisions = [entry for entry in list_surviving_decisions(log, scope) if entry not in discarded]
    removed_item_count = plan_absences(projection, log, scope, kept_decisions, changes)
    counts = {"updated": plan.restored_count, "withdrawn": plan.removed_count}
    receipt: RevertReceipt = {
        **build_receipt(counts, projection.position),
        "effects": [],
        "import_id": import_id,
        "removed_items": removed_item_count,
        "restored_attributes": sum(len(row.item) for row in changes.attributes if row.name != ABSENT_ATTRIBUTE),
        "discarded_decisions": len(discarded),
        "frozen_items": frozen_ids[:_MAX_LISTED_ITEMS],
    }
    texts = find_restored_texts(
        project, scope.commit_position, scope.reverted_positions, find_repeated_texts(log, scope)
    )
    items = np.concatenate((_find_dependent_items(project, log, scope, changes), np.fromiter(texts, np.int64)))
    return RevertPlan(scope, changes, receipt, frozen_ids, discarded, texts, log.unchanged, items)


def _load_scope(project: ProjectSnapshot, import_id: int) -> RevertScope:
    target = fetch_import(project, import_id)
    if target.position > project.projection.position:  # the snapshot lacks its rows
        raise NotFoundError(t"There is no import {import_id}.")
    if target.reverted_position is not None:
        raise ConflictError(t"Import {import_id} is already reverted.")
    is_earlier = imports.c.reverted_position <= project.projection.position
    earlier = project.db.execute(select(imports).filter_by(project_id=project.id).where(is_earlier)).all()
    revert_positions = frozenset(row.reverted_position for row in earlier)
    return RevertScope(
        import_id=import_id,
        import_position=target.position,
        commit_position=target.position if target.has_commit else None,
        reverted_ids=frozenset(row.id for row in (*earlier, target)),
        revert_positions=revert_positions,
        reverted_positions=revert_positions | {row.position for row in (*earlier, target) if row.has_commit},
        discarded_decisions=frozenset(
            (position, seq) for row in earlier for position, seq in row.revert_summary["discarded_decisions"]
        ),
        merges=tuple(list_merges(project)),
    )


def _find_dependent_items(project: ProjectSnapshot, log: FullLog, scope: RevertScope, changes: Changes) -> Array:
    """Return the items that the import created or wrote, and those whose attributes ``changes`` set."""
    position = scope.commit_position or 0
    replaced_ids = select(replaced_texts.c.item_id).filter_by(project_id=project.id, position=position)
    mask: Array = log.item_positions == position
    for items in (
        *column_reader.read_columns(project.db, replaced_ids),
        *(rows.item[rows.position == position] for rows, _ in log.labels),
        *(update.item[positions == position] for update, positions in log.attributes),
        *(items for key, items in _iterate_record_items(log.unchanged) if key.import_id == scope.import_id),
        *(update.item for update in changes.attributes),
        [entry.decision.item for entry in log.decisions if entry.position == position],
    ):
        mask[items] = True
    return np.flatnonzero(mask)


def _iterate_record_items(records: UnchangedRows) -> Iterator[tuple[WriteKey, Array]]:
    yield from ((key, rows["item"]) for key, _, rows in records.labels)
    yield from ((key, update.item) for key, update in records.attributes)

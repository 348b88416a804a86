"""Stores a sync. Most of its tasks are unchanged, and those are found before the write lock is taken."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import func, select

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.pagination import Json
from agreegate.domain.changes import Changes
from agreegate.ingest.batch import Batch
from agreegate.ingest.connectors import chunking
from agreegate.ingest.connectors.diff import HistoryDiff, diff_histories
from agreegate.ingest.connectors.events import CONFIG_FIELDS, EventBatch, Task
from agreegate.ingest.connectors.history_set import HistorySet
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.ingest.connectors.redeliveries import plan_redeliveries
from agreegate.ingest.connectors.task_spool import TaskSpool
from agreegate.ingest.item_attributes import take_update_rows
from agreegate.ingest.planner import plan_write
from agreegate.ingest.protection import ProtectedEdits
from agreegate.services.connectors import sync_checkpoints as checkpoints
from agreegate.services.connectors.receiving import complete_batches, store_events
from agreegate.services.connectors.settings import load_settings
from agreegate.services.connectors.stored_histories import StoredHistoryReader, StoredHistorySet
from agreegate.services.labels.results import Receipt
from agreegate.storage.cached_projection import Head, has_commit
from agreegate.storage.database import use_read_snapshot
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import imports, staged_writes
from agreegate.storage.unchanged_rows import has_revertible_import


class _Baseline(NamedTuple):
    """The state of a project when a comparison began."""

    head: Head
    settings: Json


def receive_export(store: ProjectStore, slug: str, export: EventBatch, force: bool) -> Receipt:
    """Make the labels of ``export.source`` equal ``export``. ``force`` permits any number of withdrawals."""
    tasks = export.tasks if isinstance(export.tasks, TaskSpool) else TaskSpool(export.tasks)
    head = store.get_head(slug)
    with store.get_snapshot(slug) as project:
        baseline = _Baseline(head, _read_settings(project, export.tool))
        (completed,) = complete_batches(project, [export])
    comparison = _ExportComparison(completed, tasks, baseline)
    is_compared = comparison.compare_tasks(store, slug)
    with store.begin_write(slug, "tool.sync", is_bulk=True) as writer:
        deleted_ids = _list_deleted_tasks(writer, export, tasks)
        if is_compared and _is_baseline_valid(writer, baseline, export.tool):
            return _store_changed_tasks(writer, comparison, deleted_ids, force)
        batches = complete_batches(writer, [replace(export, deleted_tasks=deleted_ids)])
        return store_events(writer, batches, is_admin=True, limits_withdrawals=not force)


def _store_changed_tasks(
    writer: ProjectWriter, comparison: _ExportComparison, deleted_ids: list[str], force: bool
) -> Receipt:
    export, head, start_position = comparison.export, comparison.baseline.head, comparison.export.export_position or 0
    comparison.changed_items |= checkpoints.list_written_items(writer, export.tool, head.position)
    comparison.changed_items |= StoredHistorySet(writer, export.tool).list_linked_items(
        f"task:{id}" for id in deleted_ids
    )
    # This sync does not override what was written after ``start_position``, so the next one must compare those items.
    recent_items = None
    if checkpoints.has_only_item_operations(writer, start_position):
        recent_items = checkpoints.list_written_items(writer, export.tool, start_position)
    row_arrays = [unchanged_rows := comparison.select_unchanged_rows()]

    def add_stored_tasks(history_set: StoredHistorySet, chunk: list[EventBatch]) -> None:
        histories = history_set.histories.items()
        label_counts = {item: sum(row[3] is not None for row in history.ratings) for item, history in histories}
        row_arrays.extend(checkpoints.build_task_rows(history_set, batch.tasks, label_counts) for batch in chunk)

    for changes in comparison.iterate_redeliveries(writer):
        writer.append_changes(changes)
    receipt = store_events(
        writer,
        [replace(export, tasks=comparison.select_other_tasks(unchanged_rows), deleted_tasks=deleted_ids)],
        is_admin=True,
        limits_withdrawals=not force,
        other_sources=comparison.sources,
        # While an import can be reverted, a task is skipped only once a comparison has recorded its redelivery.
        on_chunk=None if comparison.records_redeliveries else add_stored_tasks,
    )
    if recent_items is not None:
        rows = checkpoints.omit_items(np.concatenate(row_arrays), recent_items)
        checkpoints.save_checkpoint(writer, comparison.context, head, rows)
    receipt["unchanged"] += int(unchanged_rows["label_count"].sum())
    return receipt


class _ExportComparison:
    """Finds the items that an export would change: by the last checkpoint, or by applying it to stored histories."""

    def __init__(self, export: EventBatch, tasks: TaskSpool, baseline: _Baseline) -> None:
        self.export, self.baseline = export, baseline
        self.context = checkpoints.hash_context(export, baseline.settings)
        self.sources: set[str] = set()  # of the compared records
        self.changed_items: set[str] = set()
        self.records_redeliveries = False
        self._tasks, self._mapping = tasks, Mapping(**baseline.settings["mapping"] or {})
        self._row_arrays: list[Array] = []  # of TASK_ROW
        self._redeliveries: list[Changes] = []

    def compare_tasks(self, store: ProjectStore, slug: str) -> bool:
        """Return False if a concurrent write invalidates the comparison."""
        with store.begin_write(slug, is_bulk=True) as writer:  # it stores nothing, but sees no staged rows
            self.records_redeliveries = has_revertible_import(writer)
            has_links = StoredHistoryReader(writer, self.export.tool).has_links()
            rows = checkpoints.load_unchanged_rows(writer, self.export, self.context, self._tasks.get_digests())
        del writer  # it has a copy of the projection
        self._row_arrays.append(rows)
        chunks = _split_tasks(self.select_other_tasks(rows) if has_links else ())
        return all(self._compare_chunk(store, slug, tasks) for tasks in chunks)

    def select_unchanged_rows(self) -> Array:
        return checkpoints.omit_items(np.concatenate(self._row_arrays), self.changed_items)

    def select_other_tasks(self, rows: Array) -> TaskSpool:
        """Return the tasks that have no TASK_ROW in ``rows``."""
        has_row = np.isin(self._tasks.get_digests(), rows["digest"])
        return self._tasks.select_tasks(np.flatnonzero(~has_row).tolist())

    def iterate_redeliveries(self, project: ProjectSnapshot) -> Iterator[Changes]:
        """Yield the unchanged rows of the items that are not applied again."""
        codes = map(project.projection.items.get_code, self.changed_items)
        is_changed = np.zeros(len(project.projection.items), bool)
        is_changed[[code for code in codes if code != MISSING_CODE]] = True
        return (_omit_items(changes, is_changed) for changes in self._redeliveries)

    def _compare_chunk(self, store: ProjectStore, slug: str, tasks: list[Task]) -> bool:
        batch = replace(self.export, tasks=tasks)
        with store.get_snapshot(slug) as project:
            history_set = StoredHistoryReader(project, batch.tool, is_admin=True)
            with use_read_snapshot(project.db):
                history_set.load_histories(batch, self._mapping)
                # Checked second, so that it covers every write whose rows were read.
                if _has_staged_write(project) or not _is_baseline_valid(project, self.baseline, batch.tool):
                    return False
            if not (history_set.histories or history_set.links):  # after a revert, a link can lack its history
                return True
            self.sources.update(history_set.count_annotations())
            history_set.apply_events(batch, self._mapping)
            diff = diff_histories(history_set)
            self.changed_items.update(history_set.list_changed_items(), history_set.deleted_items)
            # A remembered mapping can apply to a held label, and ``history_set`` has none.
            self.changed_items.update(item for item, history in history_set.histories.items() if history.held)
            self.changed_items.update(row["item"] for row in diff.labels if "annotator" in row)
            label_counts = Counter(row["item"] for row in diff.redelivered if "annotator" in row)
            self._row_arrays.append(checkpoints.build_task_rows(history_set, tasks, label_counts))
            descriptions = self._compare_descriptions(project, history_set, diff)
            if self.records_redeliveries:
                diff.redelivered = [row for row in diff.redelivered if row["item"] not in self.changed_items]
                self._redeliveries += [plan_redeliveries(history_set, batch.tool, diff), descriptions]
        return True

    def _compare_descriptions(self, project: ProjectSnapshot, history_set: HistorySet, diff: HistoryDiff) -> Changes:
        """Mark the items whose attributes or text differ from the stored ones. Return the plan of ``diff``'s items."""
        projection = project.projection
        rows = [row for row in diff.labels if row["item"] not in self.changed_items]
        batch = Batch.from_rows(rows)
        changes = plan_write(projection, batch, history_set.now, history_set.position, ProtectedEdits.ALLOW).changes
        project.omit_stored_texts(changes)
        codes = {*changes.texts, *(code for update in changes.attributes for code in update.item.tolist())}
        self.changed_items.update(changes.items, (projection.items[c] for c in codes if c < len(projection.items)))
        return Changes(unchanged_attributes=changes.unchanged_attributes)


def _split_tasks(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    chunk, link_count = [], 0
    for task in tasks:
        chunk.append(task)
        if (link_count := link_count + 1 + len(task.annotations)) >= chunking.CHUNK_LINKS:
            yield chunk
            chunk, link_count = [], 0
    if chunk:
        yield chunk


def _omit_items(changes: Changes, item_mask: Array) -> Changes:
    """Return the unchanged rows of ``changes`` outside ``item_mask``, which has shape (item_count,)."""

    def select_rows(items: Array) -> Array:
        stored = (items < len(item_mask)).nonzero()[0]
        indices: Array = stored[~item_mask[items[stored]]]
        return indices

    return Changes(
        unchanged_labels={id: rows[select_rows(rows["item"])] for id, rows in changes.unchanged_labels.items()},
        unchanged_attributes=[take_update_rows(row, select_rows(row.item)) for row in changes.unchanged_attributes],
    )


def _read_settings(project: ProjectSnapshot, tool: str) -> Json:
    """Return the inputs of a comparison that can change without a commit. An import that changes nothing has none."""
    stored = load_settings(project.db, project.slug, tool)
    last_import_id = project.db.scalar(select(func.max(imports.c.id)).filter_by(project_id=project.id))
    return {name: stored.get(name) for name in ("mapping", *CONFIG_FIELDS)} | {"last_import_id": last_import_id}


def _is_baseline_valid(project: ProjectSnapshot, baseline: _Baseline, tool: str) -> bool:
    return (
        has_commit(project.db, project.id, baseline.head)
        and _read_settings(project, tool) == baseline.settings
        and checkpoints.has_only_item_operations(project, baseline.head.position)
    )


def _has_staged_write(project: ProjectSnapshot) -> bool:
    return project.db.scalar(select(staged_writes.c.position).filter_by(project_id=project.id)) is not None


def _list_deleted_tasks(writer: ProjectWriter, export: EventBatch, tasks: TaskSpool) -> list[str]:
    live_ids = StoredHistorySet(writer, export.tool).list_live_tasks(export.source, export.export_position or 0)
    exported_ids = set(tasks.list_ids())
    return [id for id in live_ids if id not in exported_ids]

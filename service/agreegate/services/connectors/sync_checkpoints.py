"""Records which tasks a sync left stored exactly, so that the next sync can skip those with the same digest.

A checkpoint is only a cache: without a valid one, each task is compared with its stored history.
"""

import hashlib
import zlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Mapping
from importlib import metadata

import numpy as np
from sqlalchemy import select

from agreegate.core.arrays import Array
from agreegate.core.json_values import dump_json
from agreegate.core.pagination import Json
from agreegate.ingest.connectors.events import EventBatch, Task
from agreegate.ingest.connectors.history_set import HistorySet
from agreegate.ingest.connectors.task_spool import DIGEST_TYPE
from agreegate.services.connectors.settings import CHECKPOINT_KEY, load_settings
from agreegate.services.connectors.stored_histories import StoredHistorySet
from agreegate.storage import bulk
from agreegate.storage.cached_projection import Head, has_commit
from agreegate.storage.planned_writes import ConcurrentWrites
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.tables import commits, replaced_tool_rows, tool_histories, tool_links, tool_settings

# An item's label count is in one of its tasks' rows. A collision of item hashes only makes more tasks count as changed.
TASK_ROW = np.dtype([("digest", DIGEST_TYPE), ("item_hash", "<u4"), ("label_count", "<u4"), ("is_reusable", "?")])
_MAX_ROWS = 1_000_000  # a checkpoint is stored in the sync's final transaction, which blocks other writers on SQLite
# These affect a task's result only through the rows that they write for its item, if at all.
_ITEM_OPERATIONS = (
    *("tool.webhook", "labels.record", "gold.record", "items.register"),
    *("decisions.record", "decisions.accept", "decisions.undo"),
    *("annotators.update", "policy.post", "policy.waive", "release.create", "project.update"),
)


def hash_context(export: EventBatch, settings: Json) -> str:
    """Digest everything outside the log and the task itself on which applying a task of ``export`` depends."""
    inputs = [export.tool, export.source, export.inferred_controls, export.added_controls, settings]
    return hashlib.sha256(dump_json([metadata.version("agreegate"), TASK_ROW.descr, *inputs])).hexdigest()


def build_task_rows(history_set: HistorySet, tasks: Iterable[Task], label_counts: Mapping[str, int]) -> Array:
    """Return a TASK_ROW for each of the applied ``tasks`` that is live. ``label_counts`` is by item."""
    rows, reusable_items = [], dict[str, bool]()
    for task in tasks:
        link = history_set.links[f"task:{task.id}"]
        if (item := link.item) is not None and link.deleted_at is None:
            label_count = 0 if item in reusable_items else label_counts.get(item, 0)
            if item not in reusable_items:
                # A held label depends on the remembered mappings, and another source's record on that source's feed.
                history = history_set.histories[item]
                sources = {record.source for record in history.records.values()}
                reusable_items[item] = not history.held and sources <= {task.source}
            rows.append((task.digest, _hash_item(item), label_count, reusable_items[item]))
    return np.array(rows, TASK_ROW)


def omit_items(rows: Array, items: Collection[str]) -> Array:
    """Return those of ``rows``, of TASK_ROW, whose item is not in ``items``."""
    return _omit_hashes(rows, np.fromiter(map(_hash_item, items), np.uint32, len(items)))


def has_only_item_operations(project: ProjectSnapshot, position: int) -> bool:
    """Return whether ``list_written_items`` covers the effect of every commit after ``position``."""
    query = select(commits.c.operation).filter_by(project_id=project.id).where(commits.c.position > position)
    return all(operation in _ITEM_OPERATIONS for operation in project.db.scalars(query.distinct()).all())


def list_written_items(writer: ProjectWriter, tool: str, position: int) -> set[str]:
    """Return the items with a log row, a text, a link of ``tool`` or a history that was written after ``position``."""
    if writer.projection.position <= position:
        return set()
    writes, row = ConcurrentWrites(writer, position, 0), replaced_tool_rows.c
    items = {writer.projection.items[code] for code in np.union1d(writes.items, writes.text_items).tolist()}
    keys = select(row.key).filter_by(project_id=writer.id).where(row.position > position)
    items.update(writer.db.scalars(keys.filter_by(table_name=tool_histories.name)))
    link_keys = writer.db.scalars(keys.filter_by(table_name=tool_links.name, tool=tool)).all()
    return items | StoredHistorySet(writer, tool).list_linked_items(link_keys)


def load_unchanged_rows(writer: ProjectWriter, export: EventBatch, context: str, digests: Array) -> Array:
    """Return the checkpoint's rows for the items that have changed neither here nor in ``export``.

    ``digests`` are those of ``export.tasks``, with shape (task_count,).
    """
    stored = load_settings(writer.db, writer.slug, CHECKPOINT_KEY)
    if not (
        stored.get("context") == context
        and stored["position"] <= (export.export_position or 0)
        and has_commit(writer.db, writer.id, Head(**stored["head"]))
        and has_only_item_operations(writer, stored["position"])
    ):
        return np.zeros(0, TASK_ROW)
    rows = np.frombuffer(b64decode(stored["rows"]), TASK_ROW)
    rows = omit_items(rows, list_written_items(writer, export.tool, stored["position"]))
    is_exported = np.isin(rows["digest"], digests)
    return _omit_hashes(rows, rows["item_hash"][~is_exported])


def save_checkpoint(writer: ProjectWriter, context: str, head: Head, rows: Array) -> None:
    """Store the reusable items of ``rows``, which has all of an item's tasks or none, after the sync's other writes.

    ``head`` is a commit before the sync's own. An erasure takes no position, but changes that commit's nonce.
    """
    rows = _omit_hashes(rows, rows["item_hash"][~rows["is_reusable"]])
    if len(rows) <= _MAX_ROWS:
        settings = {
            "context": context,
            "head": head._replace(name="")._asdict(),
            "position": writer.projection.position,
        }
        row = {"tool": CHECKPOINT_KEY, "settings": settings | {"rows": b64encode(rows.tobytes()).decode()}}
        bulk.upsert_rows(writer.db, tool_settings, [{"project_id": writer.id} | row])


def _omit_hashes(rows: Array, item_hashes: Array) -> Array:
    is_omitted = np.isin(rows["item_hash"], item_hashes)
    remaining: Array = rows[~is_omitted]
    return remaining


def _hash_item(item: str) -> int:
    return zlib.crc32(item.encode())

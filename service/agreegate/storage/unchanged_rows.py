"""Rows that changed nothing because of what an import stored, and that must hold if it is reverted.

They take no position and no estimate reads them, so resending stays idempotent.
"""

import hashlib
import zlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson
from sqlalchemy import Connection, Row, bindparam, case, func, select

from agreegate.core.arrays import Array, EncodedColumn
from agreegate.core.json_values import dump_json, freeze_value
from agreegate.domain.changes import INCOMING_LABEL, AttributeUpdate, Changes
from agreegate.domain.import_log import UnchangedRows, WriteKey
from agreegate.storage.staging import stage_write
from agreegate.storage.tables import imports, staged_writes, unchanged_rows

if TYPE_CHECKING:
    from agreegate.storage.project_access import ProjectWriter

_LABELS_PREFIX, _KINDS_NAME = "labels:", "kinds"
_IS_LIVE = imports.c.reverted_position.is_(None)
_SELECT_BOUNDS = select(
    func.min(case((_IS_LIVE, imports.c.position))).label("first_position"),
    func.max(case((_IS_LIVE, imports.c.item_count))).label("item_count"),
    func.max(imports.c.id).label("last_import_id"),
    func.max(imports.c.reverted_position).label("last_revert_position"),
).where(imports.c.project_id == bindparam("project_id"))
_IN_PROJECT = unchanged_rows.c.project_id == bindparam("project_id")
_SELECT_BY_DIGEST = select(unchanged_rows.c.id).where(_IN_PROJECT, unchanged_rows.c.digest == bindparam("digest"))
_SELECT_LAST_ID = select(func.coalesce(func.max(unchanged_rows.c.id), 0)).where(_IN_PROJECT)


class _Record(NamedTuple):
    name: str
    content: bytes
    follows_commit: bool = False  # whether a revert replays it after the rows that its write stores


def has_revertible_import(writer: ProjectWriter) -> bool:
    return writer.db.execute(_SELECT_BOUNDS, {"project_id": writer.id}).one().first_position is not None


def save_unchanged_rows(writer: ProjectWriter, changes: Changes) -> None:
    """Store the unchanged rows of ``changes`` that can depend on an import, unless an identical write stored them."""
    if not (changes.unchanged_labels or changes.unchanged_attributes or changes.unchanged_kinds):
        return
    db, scope = writer.db, {"project_id": writer.id}
    bounds = db.execute(_SELECT_BOUNDS, scope).one()
    if bounds.first_position is None:
        return
    # After another import or a revert, the same rows can have another effect, so they are stored again.
    epoch = (writer.import_id, bounds.last_import_id, bounds.last_revert_position)
    for name, content, follows_commit in _encode_records(writer, changes, bounds):
        position = writer.position if follows_commit else writer.projection.position
        digest = hashlib.sha256(dump_json([*epoch, name, follows_commit and position]) + content).hexdigest()
        if db.execute(_SELECT_BY_DIGEST, scope | {"digest": digest}).first() is None:
            row = {"id": db.execute(_SELECT_LAST_ID, scope).scalar_one() + 1, "position": position}
            row |= {"import_id": writer.import_id, "written_at": writer.now, "name": name, "digest": digest}
            row |= {"content": zlib.compress(content, 1)}
            stage_write(db, partial(db.execute, unchanged_rows.insert(), scope | row), 1)


def read_unchanged_rows(db: Connection, project_id: int, position: int, after_id: int = 0) -> UnchangedRows:
    """Return the published records up to ``position`` whose id exceeds ``after_id``, oldest first."""
    rows, record = UnchangedRows([], [], []), unchanged_rows.c
    # Uncorrelated, because Citus cannot join a distributed table to a local one in a subquery.
    first_staged_id = select(staged_writes.c.unchanged_row_id).filter_by(project_id=project_id).scalar_subquery()
    is_staged = record.id >= func.coalesce(first_staged_id, record.id + 1)
    conditions = (record.project_id == project_id, record.id > after_id, record.position <= position, ~is_staged)
    for row in db.execute(select(unchanged_rows).where(*conditions).order_by(record.id)):
        key, content = WriteKey(row.position, row.id, row.import_id, row.written_at), zlib.decompress(row.content)
        if row.name.startswith(_LABELS_PREFIX):
            rows.labels.append(
                (key, int(row.name.removeprefix(_LABELS_PREFIX)), np.frombuffer(content, INCOMING_LABEL))
            )
        elif row.name == _KINDS_NAME:
            rows.kinds.append((key, dict(orjson.loads(content))))
        else:
            items, values, codes = orjson.loads(content)
            column = EncodedColumn(list(map(freeze_value, values)), np.array(codes, np.int64))
            rows.attributes.append((key, AttributeUpdate(row.name, np.array(items, np.int64), column)))
    return rows


def _encode_records(writer: ProjectWriter, changes: Changes, bounds: Row[*tuple[Any, ...]]) -> Iterator[_Record]:
    for follows_commit, label_sets in ((False, changes.unchanged_labels), (True, changes.unchanged_later_labels)):
        for question_id, labels in label_sets.items():
            if len(dependent := _filter_dependent_labels(writer, question_id, labels, bounds)):
                yield _Record(f"{_LABELS_PREFIX}{question_id}", dependent.tobytes(), follows_commit)
    for name, items, value in changes.unchanged_attributes:
        if (mask := items < bounds.item_count).any():
            column = EncodedColumn(value.values, value.codes[mask]).drop_unused_values()
            yield _Record(name, dump_json([items[mask].tolist(), column.values, column.codes.tolist()]))
    if changes.unchanged_kinds:
        yield _Record(_KINDS_NAME, dump_json(sorted(changes.unchanged_kinds.items())))


def _filter_dependent_labels(
    writer: ProjectWriter, question_id: int, rows: Array, bounds: Row[*tuple[Any, ...]]
) -> Array:
    """Drop the ``rows`` whose item is newer than every import, or whose stored label is older and not frozen."""
    labels, rows = writer.projection.question_label_sets[question_id], rows[rows["item"] < bounds.item_count]
    positions = labels.find_rows(rows["item"], rows["annotator"], rows["trial"])["position"]
    is_frozen = np.fromiter(map(labels.frozen_at.__contains__, rows["item"].tolist()), bool, len(rows))
    dependent: Array = rows[(positions >= bounds.first_position) | is_frozen]
    return dependent

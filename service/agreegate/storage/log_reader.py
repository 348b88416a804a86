"""Applies a project's log to a projection, page by page, or reads it whole."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Table, select

from agreegate.core.arrays import MISSING_CODE, find_unique
from agreegate.domain.changes import Annotator, Changes, Decision, LabelRows
from agreegate.domain.import_log import DecisionEntry, FullLog
from agreegate.domain.label_states import concatenate_label_rows
from agreegate.domain.projection import Projection
from agreegate.storage import log_range, tables
from agreegate.storage.column_reader import PagedQuery
from agreegate.storage.database import use_index_scans
from agreegate.storage.log_range import LogRange, select_committed, select_in_order
from agreegate.storage.shard_commits import wait_for_shard_commit
from agreegate.storage.unchanged_rows import read_unchanged_rows


def apply_new_commits(
    db: Connection,
    project_id: int,
    projection: Projection,
    position: int,
    annotator_details: dict[int, Annotator] | None = None,
) -> None:
    """Apply the commits after ``projection.position``, up to and including ``position``.

    ``annotator_details``, by code, replace the stored ones. After an exception, ``projection`` must be discarded.
    """
    with use_index_scans(db):
        wait_for_shard_commit(db, project_id)
        log = LogRange(db, project_id, projection.position + 1, position)
        settings = log.read_settings(len(projection.annotators))
        if projection.is_invalidated_by(settings):
            projection.clear_state()
            log = LogRange(db, project_id, 1, position)
            settings = log.read_settings(0)
        settings.annotator_details |= annotator_details or {}
        projection.apply_changes(settings, projection.position)
        for keys in log.iterate_item_keys(len(projection.items)):
            projection.items.add_values(keys)
        for question_id in log.list_questions_with_values():
            encoder = projection.question_label_sets[question_id].label_values
            for values in log.iterate_label_values(question_id, len(encoder)):
                encoder.add_values(values)
        apply_item_state(log, projection)
    if not projection.position:
        for labels in projection.question_label_sets:
            labels.compact_rows()
    projection.position = position


def load_projection(
    db: Connection, project_id: int, position: int, annotator_details: dict[int, Annotator] | None = None
) -> Projection:
    """Return a new projection at ``position``. ``annotator_details``, by code, replace the stored ones."""
    projection = Projection()
    apply_new_commits(db, project_id, projection, position, annotator_details)
    return projection


def apply_item_state(log: LogRange, projection: Projection) -> None:
    """Apply the attributes, labels and decisions in ``log``, and leave ``projection.position`` unchanged."""
    for update in log.iterate_attributes():
        projection.apply_changes(Changes(attributes=[update]), projection.position)
    for rows in _batch_label_rows(log.iterate_labels(), projection):
        projection.apply_changes(Changes(labels=[rows]), projection.position)
    if decisions := log.read_decisions():
        projection.apply_changes(Changes(decisions=decisions), projection.position)


def read_full_log(db: Connection, project_id: int, position: int) -> FullLog:
    """Return every write up to ``position``, including those that later ones replaced."""
    parameters = LogRange(db, project_id, 1, position).parameters

    def read_column(table: Table, name: str, key: str = "id") -> Any:
        return PagedQuery(select_committed(table, name), table.c[key]).read_columns(db, parameters, 0)[0]

    details = select_in_order(tables.annotator_details, "position", "annotator_id", *Annotator._fields)
    columns = (*log_range.DECISION_COLUMNS, "reviewer", "cause", "note", "unfreezes")
    decisions = select_in_order(tables.decisions, "position", "seq", *columns)
    assignments = select(*tables.plan_items.c["first_annotator_id", "second_annotator_id"]).distinct()
    attributes = log_range.ATTRIBUTE_QUERY.add_columns(tables.item_facts.c.position)
    labels = log_range.LABEL_QUERY.add_columns(tables.labels.c.seq)
    with use_index_scans(db):
        wait_for_shard_commit(db, project_id)
        plan_ids = db.scalars(select_committed(tables.plans, "id"), parameters).all()  # Citus cannot join these tables
        assignments = assignments.filter_by(project_id=project_id).where(tables.plan_items.c.plan_id.in_(plan_ids))
        return FullLog(
            commit_times=np.concatenate(([0], read_column(tables.commits, "committed_at", "position"))),
            item_positions=read_column(tables.items, "position"),
            annotator_positions=read_column(tables.annotators, "position"),
            annotator_details=[(row[0], row[1], Annotator(*row[2:])) for row in db.execute(details, parameters)],
            assigned_annotators={code for pair in db.execute(assignments) for code in pair} - {MISSING_CODE},
            attributes=list(log_range.split_attributes(*attributes.read_columns(db, parameters, 1, 0))),
            labels=list(log_range.split_labels(*labels.read_columns(db, parameters, 1, 0))),
            decisions=[DecisionEntry(row[0], row[1], Decision(*row[2:])) for row in db.execute(decisions, parameters)],
            unchanged=read_unchanged_rows(db, project_id, position),
        )


def read_annotator_rows(db: Connection, project_id: int, position: int, codes: Sequence[int]) -> list[LabelRows]:
    """Return per question the label rows up to ``position`` of the annotators ``codes``, oldest first."""
    query = log_range.LABEL_QUERY.add_condition(tables.labels.c.annotator_id.in_(codes))
    with use_index_scans(db):
        wait_for_shard_commit(db, project_id)
        columns = query.read_columns(db, LogRange(db, project_id, 1, position).parameters, 1, 0)
    return [rows for (rows,) in log_range.split_labels(*columns)]


def _batch_label_rows(pages: Iterable[LabelRows], projection: Projection) -> Iterator[LabelRows]:
    """Join each question's ``pages`` until they outnumber the rows that applying them would move.

    Applying a label moves all of its item's rows, so single pages of a log ordered by annotator take quadratic time.
    """
    pending: dict[int, list[LabelRows]] = defaultdict(list)
    for page in pages:
        parts, labels = pending[page.question_id], projection.question_label_sets[page.question_id]
        parts.append(page)
        if len(parts).bit_count() == 1:  # testing at powers of two takes linear time
            items = np.concatenate([part.item for part in parts])
            stored_items = find_unique(items[items < labels.item_bound])
            if labels.lengths.get_view(labels.item_bound)[stored_items].sum() <= len(items):
                yield _drain_parts(parts)
    yield from map(_drain_parts, filter(None, pending.values()))


def _drain_parts(parts: list[LabelRows]) -> LabelRows:
    rows = parts[0] if len(parts) == 1 else concatenate_label_rows(parts)
    parts.clear()
    return rows

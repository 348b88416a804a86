"""Optimistic writes: planned on a snapshot, then validated under the write lock against the commits since."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np
from sqlalchemy import ColumnElement, Table, exists, or_, select

from agreegate.core.arrays import Array
from agreegate.domain.changes import Changes
from agreegate.storage import column_reader, tables
from agreegate.storage.cached_projection import has_commit
from agreegate.storage.operations import OperationType
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore

_SNAPSHOT_ATTEMPTS = 2
_MIN_BULK_ROWS = 1_000  # a bulk write first copies the projection, which fewer rows do not justify


class _OutdatedPlanError(Exception):
    """Rolls back the transaction, including the key of a submitted form."""


class ConcurrentWrites:
    """The rows committed after ``position``, the position of the snapshot on which a write was planned."""

    def __init__(self, writer: ProjectWriter, position: int, annotator_count: int) -> None:
        self.writer, self._position, self._annotator_count = writer, position, annotator_count
        self.has_commits = writer.projection.position > position

    @property
    def has_new_annotators(self) -> bool:
        """Whether the codes that the plan previewed for new annotators are taken."""
        return len(self.writer.projection.annotators) > self._annotator_count

    @cached_property
    def label_keys(self) -> list[Array]:
        """Parallel arrays of the items and the annotators of the label rows."""
        return self._read_columns(tables.labels, "item_id", "annotator_id")

    @cached_property
    def items(self) -> Array:
        """The items that have a label, decision or attribute row, with repetitions."""
        others = (self._read_columns(table, "item_id")[0] for table in (tables.decisions, tables.item_facts))
        return np.concatenate((self.label_keys[0], *others))

    @property
    def text_items(self) -> Array:
        """The items whose text was replaced."""
        return self._read_columns(tables.replaced_texts, "item_id")[0]

    def has_written_items(self, items: Array) -> bool:
        return bool(np.isin(self.items, items).any())

    def has_project_wide_change(self) -> bool:
        """Whether a commit changed guidelines, questions, policies, plans or a known annotator, or was a revert."""
        if not self.has_commits:
            return False
        details, imports = tables.annotator_details, tables.imports
        setting_tables = (tables.guidelines, tables.questions, tables.policies, tables.plans)
        conditions = (
            *(exists().where(self._match_new_rows(table)) for table in setting_tables),
            exists().where(self._match_new_rows(details), details.c.annotator_id < self._annotator_count),
            exists().where(imports.c.project_id == self.writer.id, imports.c.reverted_position > self._position),
        )
        return bool(self.writer.db.scalar(select(or_(*conditions))))

    def _match_new_rows(self, table: Table) -> ColumnElement[bool]:
        is_new = table.c.position.between(self._position + 1, self.writer.projection.position)
        return (table.c.project_id == self.writer.id) & is_new

    def _read_columns(self, table: Table, *names: str) -> list[Array]:
        if not self.has_commits:
            return [np.zeros(0, np.int64) for _ in names]
        return list(
            column_reader.read_columns(self.writer.db, select(*table.c[names]).where(self._match_new_rows(table)))
        )


@contextmanager
def begin_planned_write[Plan](
    store: ProjectStore,
    slug: str,
    operation: OperationType,
    create_plan: Callable[[ProjectSnapshot], Plan],
    is_outdated: Callable[[Plan, ConcurrentWrites], bool] = lambda _plan, _writes: False,
    count_rows: Callable[[Plan], int] = lambda _plan: 0,
) -> Iterator[tuple[ProjectWriter, Plan]]:
    """Yield a writer, and a result of ``create_plan`` that is valid under its lock.

    ``count_rows`` estimates the rows that saving the plan reads or writes, and so selects a bulk write.
    A plan is outdated by a project-wide change, an erasure or a restore, or if ``is_outdated`` returns True.
    After _SNAPSHOT_ATTEMPTS outdated plans, ``create_plan`` runs under the lock, so that the write cannot starve.
    """
    for _ in range(_SNAPSHOT_ATTEMPTS):
        head = store.get_head(slug)  # first, so that it precedes any erasure that the plan misses
        with store.get_snapshot(slug) as project:
            position, annotator_count = project.projection.position, len(project.projection.annotators)
            plan = create_plan(project)
        is_bulk = count_rows(plan) >= _MIN_BULK_ROWS
        with suppress(_OutdatedPlanError), store.begin_write(slug, operation, is_bulk=is_bulk) as writer:
            writes = ConcurrentWrites(writer, position, annotator_count)
            if (
                not has_commit(writer.db, writer.id, head)
                or writes.has_project_wide_change()
                or is_outdated(plan, writes)
            ):
                raise _OutdatedPlanError
            yield writer, plan
            return
        del plan  # it can be as large as the project
    with store.begin_write(slug, operation, is_bulk=True) as writer:
        yield writer, create_plan(writer)


def set_label_positions(changes: Changes, position: int) -> None:
    """Assign the label rows of ``changes``, which were planned on a snapshot, to the commit at ``position``."""
    changes.labels = [rows._replace(position=np.full_like(rows.position, position)) for rows in changes.labels]

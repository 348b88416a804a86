"""Undoes a staged write that was not published. Each short transaction leaves a state from which it can resume."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from sqlalchemy import Column, Connection, Row, Table, bindparam, func, select, tuple_

from agreegate.storage import tables
from agreegate.storage.paged_deletes import delete_in_pages
from agreegate.storage.staging import TransactionFactory
from agreegate.storage.tool_rewrites import PUBLISHED, drain_redo_log
from agreegate.storage.tool_versions import decode_delta, get_value_columns, parse_row, serialize_row
from agreegate.storage.write_ahead_log import Checkpointer, defer_durability

type _LogRows = Sequence[Row[*tuple[Any, ...]]]

_NARROW_PAGE_ROWS = 10_000
_WIDE_PAGE_ROWS = 500


def roll_back_staged_write(db: Connection, project_id: int, begin_transaction: TransactionFactory) -> None:
    """Undo the project's staged write, if any, or apply the redo log of a published one: see ``tool_rewrites``.

    The caller holds the project's lock and the shared restore lock.
    """
    if marker := db.execute(select(tables.staged_writes).filter_by(project_id=project_id)).first():
        with defer_durability(db), closing(Checkpointer(db)) as checkpointer:
            rollback = _Rollback(db, project_id, begin_transaction, checkpointer)
            drain_redo_log(db, project_id, rollback.begin_transaction, is_published=marker.position == PUBLISHED)
            rollback.undo_replacements(tables.replaced_tool_rows, marker.position, rollback.restore_tool_rows)
            rollback.undo_replacements(tables.replaced_texts, marker.position, rollback.restore_texts)
            for table in (tables.labels, tables.item_facts, tables.answers, tables.annotator_details, tables.decisions):
                rollback.delete_rows(table.c.position, marker.position, _NARROW_PAGE_ROWS)
            rollback.restore_held_labels(marker.position)
            last_plan_id = db.scalar(select(func.max(tables.plans.c.id)).filter_by(project_id=project_id))
            rollback.delete_rows(tables.plan_items.c.plan_id, (last_plan_id or 0) + 1, _NARROW_PAGE_ROWS)
            rollback.delete_rows(tables.item_texts.c.item_id, marker.item_id, _WIDE_PAGE_ROWS)
            rollback.delete_rows(tables.items.c.id, marker.item_id, _NARROW_PAGE_ROWS)
            rollback.delete_rows(tables.annotators.c.id, marker.annotator_id, _WIDE_PAGE_ROWS)
            rollback.delete_rows(tables.unchanged_rows.c.id, marker.unchanged_row_id, 1)
            with begin_transaction():
                db.execute(tables.staged_writes.delete().filter_by(project_id=project_id))


class _Rollback:
    def __init__(
        self, db: Connection, project_id: int, begin_transaction: TransactionFactory, checkpointer: Checkpointer
    ) -> None:
        self._db, self._scope = db, {"project_id": project_id}
        self._transaction_factory, self._checkpointer = begin_transaction, checkpointer

    def delete_rows(self, column: Column[Any], first_value: int, page_size: int) -> None:
        """Delete the project's rows whose ``column`` is at least ``first_value``."""
        condition = (column.table.c.project_id == self._scope["project_id"]) & (column >= first_value)
        delete_in_pages(self._db, self.begin_transaction, column, condition, page_size)

    def undo_replacements(self, log: Table, position: int, restore_rows: Callable[[_LogRows], None]) -> None:
        """Pass the rows of ``log`` from ``position`` on to ``restore_rows``, each key's newest first; delete them."""
        key = list(log.primary_key)[1:]
        query = select(log).filter_by(**self._scope).where(log.c.position >= position).limit(_WIDE_PAGE_ROWS)
        remaining = query = query.order_by(*(column.desc() for column in key))
        while rows := self._db.execute(remaining).all():
            with self.begin_transaction():
                restore_rows(rows)
                self._replace_rows(log, [row._asdict() for row in rows], [])
            remaining = query.where(tuple_(*key) < tuple(rows[-1]._mapping[column] for column in key))

    def restore_held_labels(self, position: int) -> None:
        """Delete the labels held from ``position`` on, and reopen those settled from ``position`` on."""
        held = tables.held
        first_id_query = select(func.min(held.c.id)).filter_by(**self._scope).where(held.c.position >= position)
        if (first_id := self._db.scalar(first_id_query)) is not None:
            self.delete_rows(held.c.id, first_id, _WIDE_PAGE_ROWS)
        settled = select(held.c.id).filter_by(**self._scope).where(held.c.settled_position >= position)
        reopen = held.update().filter_by(**self._scope).values(settled_position=None, settlement=None, settled_by=None)
        while ids := self._db.scalars(settled.limit(_WIDE_PAGE_ROWS)).all():
            with self.begin_transaction():
                self._db.execute(reopen.where(held.c.id.in_(ids)))

    def restore_texts(self, log_rows: _LogRows) -> None:
        rows = {row.item_id: self._scope | {"item_id": row.item_id, "text": row.text} for row in log_rows}.values()
        self._replace_rows(tables.item_texts, list(rows), [row for row in rows if row["text"] is not None])

    def restore_tool_rows(self, log_rows: _LogRows) -> None:
        groups = defaultdict(list)
        for row in log_rows:
            groups[row.table_name, row.tool].append(row)
        for (table_name, tool), rows in groups.items():
            table, scope = tables.metadata.tables[table_name], self._scope | {"tool": tool}
            query = select(table.c.key, *(table.c[name] for name in get_value_columns(table))).filter_by(**scope)
            stored = self._db.execute(query.where(table.c.key.in_([row.key for row in rows])))
            versions: dict[str, str | None] = {key: serialize_row(table, values) for key, *values in stored}
            for row in rows:
                versions[row.key] = decode_delta(row.delta, versions.get(row.key))
            restored = [scope | {"key": key} | parse_row(table, text) for key, text in versions.items() if text]
            self._replace_rows(table, [scope | {"key": key} for key in versions], restored)

    @contextmanager
    def begin_transaction(self) -> Iterator[Connection]:
        with self._transaction_factory():
            yield self._db
        self._checkpointer.run_if_due()

    def _replace_rows(self, table: Table, old_rows: list[dict[str, Any]], new_rows: list[dict[str, Any]]) -> None:
        """Delete ``old_rows`` by their primary keys, then insert ``new_rows``."""
        self._db.execute(table.delete().where(*(key == bindparam(key.name) for key in table.primary_key)), old_rows)
        if new_rows:
            self._db.execute(table.insert(), new_rows)

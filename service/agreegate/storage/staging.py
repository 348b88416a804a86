"""Splits a large SQLite write into short transactions, which stay invisible until a final transaction publishes them.

The project's lock is held throughout, and the database's lock only during each transaction. Until the final one, a row
in ``staged_writes`` marks what ``staging_rollback`` must undo. A write is stageable only if no snapshot can see it.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

from sqlalchemy import Connection, bindparam, event, func, select
from sqlalchemy.engine.cursor import FullyBufferedCursorFetchStrategy

from agreegate.storage.tables import annotators, commits, items, staged_writes, unchanged_rows
from agreegate.storage.write_ahead_log import Checkpointer, defer_durability

type Write = Callable[[], object]
type TransactionFactory = Callable[[], AbstractContextManager[None]]

_MAX_QUEUED_ROWS = 30_000
_TRANSACTION_SECONDS = 0.05
_SELECT_MARKER_VALUES = select(
    *(
        select(func.coalesce(func.max(column) + 1, 0))
        .where(column.table.c.project_id == bindparam("project_id"))
        .scalar_subquery()
        .label(name)
        for name, column in (
            ("position", commits.c.position),
            ("item_id", items.c.id),
            ("annotator_id", annotators.c.id),
            ("unchanged_row_id", unchanged_rows.c.id),
        )
    )
)
# A connection is a member while its statements need interception: outside any transaction of its staged write.
staged_connections: dict[Connection, StagedWrite] = {}


def stage_write(db: Connection, write: Write, row_count: int) -> None:
    """Run ``write`` atomically: at once, or in a staged write before the next statement that could depend on it."""
    if staged := staged_connections.get(db):
        staged.enqueue_write(write, row_count)
    else:
        write()


class StagedWrite:
    """``begin_transaction`` takes the database's lock. ``on_final`` runs first in the final transaction."""

    def __init__(self, db: Connection, project_id: int, begin_transaction: TransactionFactory, on_final: Write) -> None:
        self._db, self._begin_transaction, self._on_final = db, begin_transaction, on_final
        scope = {"project_id": project_id}
        self._marker = scope | db.execute(_SELECT_MARKER_VALUES, scope).one()._asdict()
        self._has_marker = False
        self._error: BaseException | None = None
        self._queue: deque[Write] = deque()
        self._queued_row_count = 0
        self._final_transaction = ExitStack()
        self._checkpointer = Checkpointer(db)

    @contextmanager
    def intercept_statements(self) -> Iterator[None]:
        """Stage the block's writes, and publish them on exit."""
        event.listen(self._db, "before_cursor_execute", _prepare_statement)
        event.listen(self._db, "after_cursor_execute", _buffer_result)
        with closing(self._checkpointer), self._final_transaction:
            staged_connections[self._db] = self
            try:
                yield
                if self._db in staged_connections:
                    self._begin_final_transaction()
            finally:
                staged_connections.pop(self._db, None)

    def enqueue_write(self, write: Write, row_count: int) -> None:
        self._queue.append(write)
        self._queued_row_count += row_count
        if self._queued_row_count >= _MAX_QUEUED_ROWS:
            self._flush_queue()

    def prepare_statement(self, sql: str) -> None:
        """Make earlier writes visible to a query, or begin the final transaction for any other statement."""
        if not sql.startswith("SELECT"):
            self._begin_final_transaction()
        elif self._queue:
            self._flush_queue()

    def _flush_queue(self) -> None:
        with self._end_interception(), defer_durability(self._db):
            while self._queue:
                with self._begin_transaction():
                    self._run_queued_writes()
                    self._insert_marker()
                self._checkpointer.run_if_due()
            self._checkpointer.run_in_background()
        self._queued_row_count = 0
        staged_connections[self._db] = self

    def _begin_final_transaction(self) -> None:
        with self._end_interception():
            while True:  # a write whose queue fits in one transaction needs no other
                self._final_transaction.enter_context(self._begin_transaction())
                self._run_queued_writes()
                if not self._queue:
                    break
                self._insert_marker()
                self._final_transaction.close()
            self._on_final()
            if self._has_marker:
                self._db.execute(staged_writes.delete().filter_by(project_id=self._marker["project_id"]))

    @contextmanager
    def _end_interception(self) -> Iterator[None]:
        """A failure loses queued writes, so every later write raises it again, even if the caller has caught it."""
        if self._error:
            raise self._error
        del staged_connections[self._db]
        try:
            yield
        except BaseException as error:
            self._error, staged_connections[self._db] = error, self
            raise

    def _run_queued_writes(self) -> None:
        deadline = time.monotonic() + _TRANSACTION_SECONDS
        while self._queue:
            self._queue.popleft()()
            if time.monotonic() > deadline:
                break

    def _insert_marker(self) -> None:
        if not self._has_marker:
            self._db.execute(staged_writes.insert(), self._marker)
            self._has_marker = True


def _prepare_statement(db: Connection, _cursor: object, sql: str, *_: object) -> None:
    if staged := staged_connections.get(db):
        staged.prepare_statement(sql)


def _buffer_result(db: Connection, cursor: Any, _sql: str, _parameters: object, context: Any, _is_many: bool) -> None:
    """An unfinished query would keep its read snapshot, and SQLite cannot begin a write from an outdated one."""
    if db in staged_connections:
        context.cursor_fetch_strategy = FullyBufferedCursorFetchStrategy(cursor)

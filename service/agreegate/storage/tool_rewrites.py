"""Rewrites tool histories and their replaced versions in place, in short transactions on SQLite.

An undo log would keep the content that an erasure removes, so a staged write stores a redo log instead: compressed
chunks of new rows, in ``replaced_tool_rows`` at position 0. Its final transaction publishes them by leaving a marker.
Only writers read these tables, and each first applies a published redo log, or deletes an unpublished one.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from compression import zstd
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, bindparam, select

from agreegate.storage.staging import stage_write, staged_connections
from agreegate.storage.tables import replaced_tool_rows, staged_writes, tool_histories

# Each value of the marker, which is above every position and id so that nothing is rolled back.
PUBLISHED = 2**31 - 1
_REDO_KEY = {"table_name": "redo", "key": "", "position": 0}
_STAGED_ROW_COUNT = 1_000  # that a chunk counts as in the staging queue, which bounds memory by rows


class RewrittenRows(NamedTuple):
    """New content for stored rows of one tool."""

    states: list[tuple[str, str]]  # of ``tool_histories``: key and state
    deltas: list[tuple[str, int, int, bytes]]  # of their rows in ``replaced_tool_rows``: key, position, seq and delta


class HistoryRewriter:
    """Call ``save_rows`` for each chunk, and then ``publish_rows``. The write must not read histories afterwards."""

    def __init__(self, db: Connection, project_id: int) -> None:
        self._db, self._project_id = db, project_id
        self._chunk_count = 0

    def save_rows(self, tool: str, rows: RewrittenRows) -> None:
        if self._db not in staged_connections:
            _update_rows(self._db, self._project_id, tool, rows)
        elif rows.states or rows.deltas:
            deltas = [(*key, b64encode(delta).decode()) for *key, delta in rows.deltas]
            row = _REDO_KEY | {"project_id": self._project_id, "tool": tool, "seq": self._chunk_count}
            row["delta"] = zstd.compress(orjson.dumps([rows.states, deltas]))
            stage_write(self._db, partial(self._db.execute, replaced_tool_rows.insert(), row), _STAGED_ROW_COUNT)
            self._chunk_count += 1

    def publish_rows(self) -> None:
        """Begin the final transaction. After it, the project's next write applies the redo log."""
        if self._chunk_count:
            marker = dict.fromkeys(staged_writes.c.keys(), PUBLISHED) | {"project_id": self._project_id}
            self._db.execute(staged_writes.insert(), marker)


def drain_redo_log(
    db: Connection,
    project_id: int,
    begin_transaction: Callable[[], AbstractContextManager[object]],
    *,
    is_published: bool,
) -> None:
    """Delete each chunk of the project's redo log, in a transaction that also applies it if ``is_published``."""
    scope = _REDO_KEY | {"project_id": project_id}
    while chunk := db.execute(select(replaced_tool_rows).filter_by(**scope).limit(1)).first():
        states, deltas = orjson.loads(zstd.decompress(chunk.delta)) if is_published else ([], [])
        rows = RewrittenRows(states, [(key, position, seq, b64decode(delta)) for key, position, seq, delta in deltas])
        with begin_transaction():
            _update_rows(db, project_id, chunk.tool, rows)
            db.execute(replaced_tool_rows.delete().filter_by(**scope, tool=chunk.tool, seq=chunk.seq))


def _update_rows(db: Connection, project_id: int, tool: str, rows: RewrittenRows) -> None:
    scope = {"project_id": project_id, "tool": tool, "key": bindparam("row_key")}
    if rows.states:
        parameters = [{"row_key": key, "state": state} for key, state in rows.states]
        db.execute(tool_histories.update().filter_by(**scope), parameters)
    if rows.deltas:
        scope |= {"table_name": tool_histories.name, "position": bindparam("row_position"), "seq": bindparam("row_seq")}
        names = ("row_key", "row_position", "row_seq", "delta")
        db.execute(
            replaced_tool_rows.update().filter_by(**scope), [dict(zip(names, row, strict=True)) for row in rows.deltas]
        )

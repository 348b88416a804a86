"""A projection that follows its project's log, and the queries that tell how far behind it is."""

import threading
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from sqlalchemy import Connection, bindparam, literal_column, select

from agreegate.core.errors import NotFoundError
from agreegate.domain.projection import Projection
from agreegate.storage.database import PROJECT_ID_QUERY, compile_sql, execute_sql
from agreegate.storage.log_reader import apply_new_commits
from agreegate.storage.tables import commits, decisions, item_facts, items, labels, projects

_LARGE_BACKLOG_ROWS = 20_000  # of one table; loading them takes about 20 ms
_SELECT_HEAD = compile_sql(
    select(*commits.c["project_id", "position", "stamp", "committed_at"], projects.c.name)
    .join_from(commits, projects)
    .where(commits.c.project_id == PROJECT_ID_QUERY.correlate(None).scalar_subquery())
    .order_by(commits.c.position.desc())
    .limit(literal_column("1"))
)
_SELECT_NONCE = compile_sql(
    select(commits.c.stamp).where(commits.c.project_id == bindparam("id"), commits.c.position == bindparam("position"))
)
_SELECT_BACKLOGS = [
    compile_sql(
        select(table.c.position)
        .where(table.c.project_id == bindparam("id"), table.c.position.between(bindparam("first"), bindparam("last")))
        .order_by(table.c.position)
        .limit(literal_column("1"))
        .offset(literal_column(str(_LARGE_BACKLOG_ROWS)))
    )
    for table in (labels, item_facts, decisions)
]
_SELECT_ITEM = compile_sql(
    select(items.c.id).where(
        items.c.project_id == bindparam("id"), items.c.id == bindparam("item"), items.c.position <= bindparam("last")
    )
)


class Head(NamedTuple):
    """A project's latest commit."""

    project_id: int
    position: int
    nonce: int
    committed_at: int
    name: str


@dataclass
class CachedProjection:
    projection: Projection = field(default_factory=Projection)
    id: int = 0
    name: str = ""
    nonce: int | None = None  # of the last commit applied; None while the projection is invalid
    committed_at: int = 0
    # One thread at a time uses a projection, because a read also updates its counts.
    use_lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    # Held while stored commits are applied, and while the projection is copied.
    update_lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def apply_commits(self, db: Connection, head: Head) -> bool:
        """Advance to ``head``. The caller holds ``use_lock``.

        Return False, with no projection, if a deletion, an erasure or a restore replaced the log between two queries.
        The project's write lock excludes those.
        """
        self.name = head.name  # renaming a project adds no commit
        if head.nonce != self.nonce:
            with self.update_lock:
                is_valid, self.nonce = self._is_in_log(db, head), None
                if not is_valid:
                    self.discard_projection()
                apply_new_commits(db, head.project_id, self.projection, head.position)
                self.id, self.nonce, self.committed_at = head.project_id, head.nonce, head.committed_at
                if not self._is_in_log(db, head):
                    self.discard_projection()
        return head.nonce == self.nonce

    def has_large_backlog(self, db: Connection, head: Head) -> bool:
        """Return whether ``apply_commits`` would take long."""
        if head.nonce == self.nonce:
            return False
        if not self._is_in_log(db, head):
            return has_many_rows(db, head)
        return has_many_rows(db, head, self.projection.position, len(self.projection.items))

    def copy_state(self) -> Self:
        """Return an independent copy without counts, even while another thread reads this one."""
        with self.update_lock:
            return replace(self, projection=self.projection.copy_state())

    def discard_projection(self) -> None:
        self.projection.clear_counts()
        self.projection, self.nonce = Projection(), None

    def _is_in_log(self, db: Connection, head: Head) -> bool:
        return self.nonce is not None and _read_nonce(db, head.project_id, self.projection.position) == self.nonce


def read_head(db: Connection, slug: str) -> Head:
    rows = execute_sql(db, _SELECT_HEAD, slug).fetchall()
    if not rows:
        raise build_missing_error(slug)
    return Head(*rows[0])


def has_commit(db: Connection, project_id: int, head: Head) -> bool:
    """Return whether the log of ``project_id`` has the earlier ``head``."""
    return project_id == head.project_id and _read_nonce(db, project_id, head.position) == head.nonce


def _read_nonce(db: Connection, project_id: int, position: int) -> int | None:
    """A restored backup reuses positions, and an erasure changes every nonce."""
    rows = execute_sql(db, _SELECT_NONCE, project_id, position).fetchall()
    return rows[0][0] if rows else None


def has_many_rows(db: Connection, head: Head, after_position: int = 0, item_count: int = 0) -> bool:
    """Return whether the log after ``after_position``, when there were ``item_count`` items, takes long to load."""
    if execute_sql(db, _SELECT_ITEM, head.project_id, item_count + _LARGE_BACKLOG_ROWS, head.position).fetchall():
        return True
    bounds = (head.project_id, after_position + 1, head.position)
    return any(execute_sql(db, sql, *bounds).fetchall() for sql in _SELECT_BACKLOGS)


def build_missing_error(slug: str) -> NotFoundError:
    return NotFoundError(t"There is no project {slug!r}.")

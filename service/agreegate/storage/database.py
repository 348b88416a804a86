"""Connections and transactions. The differences between SQLite and PostgreSQL are confined to ``storage``.

BEGIN, SET and PRAGMA are raw SQL, because SQLAlchemy Core has no constructs for them.
"""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import orjson
import psycopg
from sqlalchemy import Boolean, ClauseElement, Connection, bindparam, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.exc import ArgumentError

from agreegate.core.errors import InvalidInputError, LockTimeoutError
from agreegate.core.json_values import dump_json
from agreegate.storage import shard_commits
from agreegate.storage.connection_cache import ConnectionCache
from agreegate.storage.file_locks import FileLocks
from agreegate.storage.grants import verify_grants
from agreegate.storage.staging import StagedWrite, staged_connections
from agreegate.storage.staging_rollback import roll_back_staged_write
from agreegate.storage.submissions import check_submission_key, insert_submission_key, mark_submission_committed
from agreegate.storage.tables import projects, staged_writes, tokens, user_sessions
from agreegate.storage.transaction_timeouts import TransactionMonitor, build_timeout_settings


def compile_sql(statement: ClauseElement) -> str:
    """Compile ``statement`` for ``execute_sql``, in PostgreSQL's syntax with ``?`` placeholders."""
    return str(statement.compile(dialect=PGDialect(paramstyle="qmark")))  # type: ignore[no-untyped-call]


# A write waits for even the longest import.
_LOCK_TIMEOUT_SECONDS = 600
_LONG_WRITE_LOCK = 1_607_260_001  # the first key of an advisory lock; the second is a project's id
PROJECT_ID_QUERY = select(projects.c.id).where(projects.c.slug == bindparam("slug"))
_SELECT_PROJECT_ID = compile_sql(PROJECT_ID_QUERY)
_LOCK_PROJECT = compile_sql(PROJECT_ID_QUERY.with_for_update(key_share=True))
_SELECT_STAGING_STATE = compile_sql(
    PROJECT_ID_QUERY.add_columns(staged_writes.c.position).outerjoin(
        staged_writes, staged_writes.c.project_id == projects.c.id
    )
)
_SELECT_VALID_TOKEN = compile_sql(
    select(tokens.c.id).where(tokens.c.digest == bindparam("digest"), tokens.c.revoked_at.is_(None))
)
_SELECT_SESSION = compile_sql(select(user_sessions.c.user_id).where(user_sessions.c.digest == bindparam("digest")))
# Rows are read in key order. Until a large import is analysed, the planner would sort the remainder for each page.
_PLANNER_SETTING = "enable_bitmapscan = off"
# Each SQLite connection has its own page cache, which the budget does not count, so the others have only 512 KiB.
_BULK_CACHE_SETTING = "PRAGMA cache_size=-16000"
OUTAGE_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.TimeoutError,
    sqlite3.OperationalError,
    psycopg.OperationalError,
    psycopg.InterfaceError,
)


class Database:
    """Reads run outside transactions, bounded by a position; ``begin_transaction`` is for writes."""

    def __init__(self, url: str, max_idle_connections: int = 16) -> None:
        try:
            parsed_url = make_url(url)
        except ArgumentError, ValueError:
            raise InvalidInputError("The database URL must be sqlite:///FILE or postgresql://HOST/NAME.") from None
        self.is_sqlite = parsed_url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            if parsed_url.database in (None, "", ":memory:"):
                raise InvalidInputError("The database URL must name a file: sqlite:///FILE.")
            options: dict[str, Any] = {"connect_args": {"timeout": _LOCK_TIMEOUT_SECONDS}, "max_overflow": -1}
        elif parsed_url.get_backend_name() in ("postgresql", "postgres"):
            parsed_url = parsed_url.set(drivername="postgresql+psycopg")
            arguments = {"connect_timeout": 5, "client_encoding": "utf8"}
            options = {"connect_args": arguments, "pool_pre_ping": True, "max_overflow": 20}
        else:
            raise InvalidInputError("The database must be SQLite or PostgreSQL.")
        self.engine = create_engine(
            parsed_url,
            isolation_level="AUTOCOMMIT",
            pool_size=max_idle_connections,
            pool_use_lifo=True,
            hide_parameters=True,  # errors are logged, and parameters hold users' text
            json_serializer=lambda value: dump_json(value).decode(),
            json_deserializer=orjson.loads,
            **options,
        )
        self._monitor = TransactionMonitor(self.engine)
        self._connection_cache = ConnectionCache(self.engine, max_idle_connections)
        weakref.finalize(self, self.engine.dispose)
        self.file_locks = FileLocks(parsed_url.database or "", _LOCK_TIMEOUT_SECONDS)  # used only on SQLite
        event.listen(self.engine, "connect", _configure_sqlite if self.is_sqlite else _configure_postgresql)

    def open_connection(self) -> Connection:
        """Return a connection for one ``with`` block."""
        return self._connection_cache.open_connection() if self.is_sqlite else self.engine.connect()

    @contextmanager
    def begin_transaction(
        self, slug: str | None = None, *, lock_timeout_seconds: float | None = None, is_staged: bool = False
    ) -> Iterator[Connection]:
        """Commit on exit, or roll back on an exception. The commit is on disk when this returns.

        It holds the write lock of the project ``slug``, under which it first verifies the request's grants.
        With ``is_staged``, a large write on SQLite holds the database's lock only briefly: see ``staging``.
        ``lock_timeout_seconds`` replaces the default for the project's lock; on PostgreSQL, 0 disables the timeout.
        """
        if self.is_sqlite and slug is not None:
            with self._begin_sqlite_project_write(slug, is_staged, lock_timeout_seconds) as db:
                yield db
        else:
            if lock_timeout_seconds is None:
                lock_timeout_seconds = _LOCK_TIMEOUT_SECONDS
            with self.open_connection() as db:
                with self._begin_write(db, lock_timeout_seconds):
                    project_id = None if slug is None else get_project_id(db, slug, lock=True)
                    shard_commits.wait_for_shard_commit(db, project_id)
                    _authorize_write(db, slug, project_id)
                    if is_staged and project_id is not None:
                        db.execute(select(func.pg_advisory_xact_lock(_LONG_WRITE_LOCK, project_id)))
                    yield db
                    if slug is not None and shard_commits.is_citus(db):
                        project_id = project_id or get_project_id(db, slug)  # this transaction may have created it
                        shard_commits.prepare_shard_commit(db, project_id)
                shard_commits.wait_for_shard_commit(db, project_id)  # Citus only warns if COMMIT PREPARED fails
        mark_submission_committed()

    def has_long_write(self, slug: str) -> bool:
        """Return whether a transaction with ``is_staged``, or its rollback, holds the lock of the project ``slug``."""
        if self.is_sqlite:
            return self.file_locks.has_long_write(slug)
        query = select(~func.pg_try_advisory_xact_lock_shared(_LONG_WRITE_LOCK, projects.c.id, type_=Boolean))
        with self.open_connection() as db:
            return bool(db.scalar(query.where(projects.c.slug == slug)))

    def wait_for_writers(self, slug: str | None) -> None:
        """Block until no write to the project ``slug``, or to any if it is None, can commit on an earlier grant."""
        # On SQLite, grants are verified under the database's lock, for which the caller's own commit has waited.
        if not self.is_sqlite:
            with self.open_connection() as db:
                for project_slug in [slug] if slug else db.scalars(select(projects.c.slug)).all():
                    with self._begin_write(db, lock_timeout_seconds=0):
                        get_project_id(db, project_slug, lock=True)

    def delete_project_lock(self, slug: str) -> None:
        """Delete the lock file of a deleted project."""
        if self.is_sqlite:
            descriptor = self.file_locks.lock_project(slug)
            self.file_locks.delete_project_file(slug)
            os.close(descriptor)

    @contextmanager
    def _begin_sqlite_project_write(
        self, slug: str, is_staged: bool, lock_timeout_seconds: float | None
    ) -> Iterator[Connection]:
        descriptor, project_id = self.file_locks.lock_project(slug, lock_timeout_seconds), None
        try:
            with self.open_connection() as db:
                while True:
                    with self._begin_sqlite_write(db) if not is_staged else nullcontext():
                        rows = execute_sql(db, _SELECT_STAGING_STATE, slug).fetchall()
                        project_id, staged_position = rows[0] if rows else (None, None)
                        if staged_position is None and not is_staged:
                            _authorize_write(db, slug, project_id)
                            yield db
                            return
                    with self.file_locks.mark_long_write(slug), self.file_locks.hold_restore_lock(is_exclusive=False):
                        if (project_id := get_project_id(db, slug)) is None:  # read again, as a restore can change it
                            is_staged = False
                            continue
                        roll_back_staged_write(db, project_id, partial(self._begin_sqlite_write, db))
                        if is_staged:
                            with self._begin_staged_write(db, slug, project_id):
                                yield db
                            return
        finally:
            if project_id is None:
                self.file_locks.delete_project_file(slug)
            os.close(descriptor)

    @contextmanager
    def _begin_staged_write(self, db: Connection, slug: str, project_id: int) -> Iterator[None]:
        check_grants(db, slug, project_id)
        check_submission_key(db)
        execute_sql(db, _BULK_CACHE_SETTING)
        begin_transaction = partial(self._begin_sqlite_write, db)
        staged = StagedWrite(db, project_id, begin_transaction, partial(_authorize_write, db, slug, project_id))
        try:
            with staged.intercept_statements():
                yield
        except Exception:
            with suppress(*OUTAGE_ERRORS):  # on a full disk, for example, the project's next write rolls it back
                roll_back_staged_write(db, project_id, begin_transaction)
            raise
        finally:
            db.detach()  # closing the connection frees its cache

    @contextmanager
    def _begin_sqlite_write(self, db: Connection) -> Iterator[None]:
        descriptor = self.file_locks.lock_database()
        try:
            with _begin_transaction(db):
                yield
        finally:
            os.close(descriptor)

    @contextmanager
    def _begin_write(self, db: Connection, lock_timeout_seconds: float) -> Iterator[None]:
        """Begin a transaction, on PostgreSQL with timeouts. A ``lock_timeout_seconds`` of 0 disables that timeout."""
        if self.is_sqlite:
            with self._begin_sqlite_write(db):
                yield
            return
        try:
            with (
                _begin_transaction(db, build_timeout_settings(lock_timeout_seconds)),
                self._monitor.monitor_transaction(db.connection.driver_connection),
            ):
                yield
        except (exc.DBAPIError, psycopg.Error) as error:
            match getattr(error, "orig", error):
                case psycopg.errors.LockNotAvailable():
                    raise LockTimeoutError from error
                case psycopg.errors.IdleInTransactionSessionTimeout() as cause:  # an InternalError in psycopg
                    raise psycopg.OperationalError(str(cause)) from error
            raise


def _authorize_write(db: Connection, slug: str | None, project_id: int | None) -> None:
    check_grants(db, slug, project_id)
    insert_submission_key(db)


def get_project_id(db: Connection, slug: str, lock: bool = False) -> int | None:
    rows = execute_sql(db, _LOCK_PROJECT if lock else _SELECT_PROJECT_ID, slug).fetchall()
    return rows[0][0] if rows else None


def check_grants(db: Connection, slug: str | None, project_id: int | None) -> None:
    verify_grants(
        lambda digest: bool(execute_sql(db, _SELECT_VALID_TOKEN, digest).fetchall()),
        lambda digest: bool(execute_sql(db, _SELECT_SESSION, digest).fetchall()),
        slug,
        project_id,
    )


def is_pooled(db: Connection) -> bool:
    """Return whether ``db`` goes through a pooler, where no session state outlasts a transaction."""
    return bool(db.info.get("is_pooled"))


def use_index_scans(db: Connection) -> AbstractContextManager[None]:
    """Apply ``_PLANNER_SETTING`` to a block of reads. Behind a pooler or on Citus, that needs a transaction."""
    driver: Any = db.connection.driver_connection
    needs_transaction = (is_pooled(db) or shard_commits.is_citus(db)) and driver.info.transaction_status.name == "IDLE"
    return _begin_transaction(db) if needs_transaction else nullcontext()


def use_read_snapshot(db: Connection) -> AbstractContextManager[None]:
    """Make a block of reads on SQLite see one state, even if a staged write is rolled back between them."""
    driver: Any = db.connection.driver_connection
    if db.dialect.name != "sqlite" or driver.in_transaction or db in staged_connections:
        return nullcontext()
    return _begin_transaction(db, is_read_only=True)


@contextmanager
def _begin_transaction(db: Connection, settings: str | None = None, *, is_read_only: bool = False) -> Iterator[None]:
    sqlite_begin = "BEGIN" if is_read_only else "BEGIN IMMEDIATE"
    begin = sqlite_begin if db.dialect.name == "sqlite" else "BEGIN ISOLATION LEVEL READ COMMITTED"
    if settings:
        begin = f"{begin}; {settings}"
    execute_sql(db, f"{begin}; SET LOCAL {_PLANNER_SETTING}" if is_pooled(db) else begin)
    try:
        shard_commits.propagate_setting(db, _PLANNER_SETTING)
        yield
        db.connection.commit()
    except BaseException:
        if not db.invalidated:
            db.connection.rollback()
        raise


def execute_sql(db: Connection, sql: str, *values: Any) -> Any:
    """Execute ``sql`` on the driver. For per-request statements: this takes 8 µs, and ``db.execute`` 45 µs."""
    if staged := staged_connections.get(db):
        staged.prepare_statement(sql)
    driver: Any = db.connection.driver_connection
    return driver.execute(sql if db.dialect.name == "sqlite" else sql.replace("?", "%s"), values)


def _configure_sqlite(connection: Any, _: object) -> None:
    _enable_wal(connection)
    connection.executescript(
        "PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;PRAGMA secure_delete=ON; PRAGMA journal_size_limit=67108864;"
        "PRAGMA cache_size=-512;"
    )


def _enable_wal(connection: sqlite3.Connection) -> None:
    """Changing the journal mode ignores SQLite's busy timeout, so replicas that create a file together must retry."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return


def _configure_postgresql(connection: Any, record: Any) -> None:
    # A pooler announces a process id of its own at startup, since it has no single backend to name.
    (backend_pid,) = connection.execute(compile_sql(select(func.pg_backend_pid()))).fetchone()
    record.info["is_pooled"] = backend_pid != connection.info.backend_pid
    (record.info["is_citus"],) = connection.execute(shard_commits.SELECT_IS_CITUS).fetchone()
    if record.info["is_pooled"]:
        connection.prepare_threshold = None
    else:
        connection.execute(f"SET {_PLANNER_SETTING}")
    connection.commit()

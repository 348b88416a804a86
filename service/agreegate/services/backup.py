"""Consistent copies of a database that is in use, with each database's native tools."""

import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import bindparam, column, false, func, inspect, literal_column, null, select, table
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DatabaseError

from agreegate.core import timestamps
from agreegate.core.errors import ConflictError, InvalidInputError, NotFoundError
from agreegate.services import postgresql_backup
from agreegate.storage.database import Database, compile_sql
from agreegate.storage.migration import migrate_database
from agreegate.storage.tables import commits, password_links, revocations, tokens, user_roles, user_sessions, users

_COLUMNS = ("digest", "role", "created_at", "revoked_at")
_SELECT_REVOKED = compile_sql(select(*tokens.c[_COLUMNS]).where(tokens.c.revoked_at.is_not(None)))
# A token that the backup lacks is inserted as revoked, so that restoring a later backup does not make it valid either.
_INSERT = insert(tokens).inline()
_UPSERT = _INSERT.on_conflict_do_update(index_elements=["digest"], set_={"revoked_at": _INSERT.excluded.revoked_at})
_SAVED_TOKENS = table(postgresql_backup.REVOKED_TABLE, *map(column, _COLUMNS), schema="pg_temp")
_SELECT_KEYS = select(revocations.c.key)
_INSERT_KEY = insert(revocations).inline().on_conflict_do_nothing()
_SAVED_KEYS = table(postgresql_backup.REVOKED_KEYS_TABLE, column("key"), schema="pg_temp")
_PROBE_SCHEMA = compile_sql(select(func.count()).select_from(commits, table("alembic_version")).where(false()))
_LOCK_TIMEOUT_SECONDS = 600


def create_backup(database: Database, target: Path, session_pooling: bool = False) -> None:
    """The file appears only once it is complete, and only its owner can read it."""
    url = database.engine.url
    if target.exists():
        raise ConflictError(t"{target} already exists.")
    if database.is_sqlite and not Path(url.database or "").exists():
        raise NotFoundError(t"There is no database at {url.database}. Check AGREEGATE_DATABASE_URL.")
    with tempfile.TemporaryDirectory(dir=target.parent) as directory:
        partial = Path(directory) / "backup"
        partial.touch(0o600)
        if database.is_sqlite:
            _copy_sqlite(Path(url.database or ""), partial)
        else:
            postgresql_backup.dump_tables(database, partial, session_pooling)
        partial.rename(target)


def restore_backup(database: Database, source: Path, session_pooling: bool = False) -> bool:
    """Replace Agreegate's data in one transaction. Running replicas notice and reload.

    Return whether the live tokens could be read, in which case revoked tokens and removed users and roles stay so.
    """
    if not database.is_sqlite:
        upsert = compile_sql(_UPSERT.from_select(_COLUMNS, select(_SAVED_TOKENS)))
        statements = [compile_sql(_INSERT_KEY.from_select(["key"], select(_SAVED_KEYS))), *_compile_account_cleanup()]
        key_rows = _read_revoked_keys(database)
        has_tokens = postgresql_backup.restore_tables(
            database, source, _SELECT_REVOKED, upsert, statements, session_pooling
        )
        migrate_database(database)
        if key_rows:  # a backup that predates accounts had no table for them, and a later restore needs them
            with database.begin_transaction() as db:
                db.execute(_INSERT_KEY, key_rows)
        return has_tokens
    target = Path(database.engine.url.database or "")
    with tempfile.TemporaryDirectory(dir=target.parent) as directory:
        staged = Path(directory) / "restore"
        _copy_sqlite(source, staged)
        staged_database = Database(f"sqlite:///{staged}")
        try:
            migrate_database(staged_database)
        finally:
            staged_database.engine.dispose()
        with database.file_locks.hold_restore_lock(is_exclusive=True):
            has_tokens = _copy_revocations(target, staged)
            with closing(sqlite3.connect(staged)) as writer, writer:
                for statement in _compile_account_cleanup():
                    writer.execute(statement)
            _copy_sqlite(staged, target)
    return has_tokens


def _compile_account_cleanup() -> list[str]:
    """Return SQL that applies ``revocations``, and ends the sessions and links, which may have ended since."""
    is_removed = users.c.key.in_(_SELECT_KEYS) & users.c.removed_at.is_(None)
    removal = {"removed_at": literal_column(str(timestamps.get_now())), "name_key": null(), "password_hash": null()}
    has_no_user = user_roles.c.user_id.in_(select(users.c.id).where(is_removed))
    statements = (
        user_roles.delete().where(user_roles.c.key.in_(_SELECT_KEYS) | has_no_user),
        users.update().where(is_removed).values(removal),
        user_sessions.delete(),
        password_links.delete(),
    )
    return [compile_sql(statement) for statement in statements]


def _read_revoked_keys(database: Database) -> list[dict[str, str]]:
    with suppress(DatabaseError), database.open_connection() as db:  # ``restore_tables`` reports an outage
        if inspect(db).has_table(revocations.name):
            return [{"key": key} for key in db.scalars(_SELECT_KEYS).all()]
    return []


def _copy_revocations(live: Path, staged: Path) -> bool:
    try:
        with closing(sqlite3.connect(live, timeout=_LOCK_TIMEOUT_SECONDS)) as reader:
            reader.execute("BEGIN IMMEDIATE")  # waits for a revocation that is being committed
            rows = reader.execute(_SELECT_REVOKED).fetchall()
            has_keys = reader.execute(f"PRAGMA table_info({revocations.name})").fetchall()  # Core has no PRAGMA
            keys = reader.execute(compile_sql(_SELECT_KEYS)).fetchall() if has_keys else []
    except sqlite3.DatabaseError:
        return False
    with closing(sqlite3.connect(staged)) as writer, writer:
        writer.executemany(compile_sql(_UPSERT.values({name: bindparam(name) for name in _COLUMNS})), rows)
        writer.executemany(compile_sql(_INSERT_KEY.values(key=bindparam("key"))), keys)
    return True


def _copy_sqlite(source: Path, target: Path) -> None:
    try:
        with closing(sqlite3.connect(source, timeout=_LOCK_TIMEOUT_SECONDS)) as reader:
            reader.execute(_PROBE_SCHEMA)  # raises unless this is an Agreegate database
            try:
                with closing(sqlite3.connect(target, timeout=_LOCK_TIMEOUT_SECONDS)) as writer:
                    reader.backup(writer)
            except sqlite3.DatabaseError as error:
                raise InvalidInputError(t"Cannot write {target}: {error}. If it is damaged, move it first.") from None
    except sqlite3.DatabaseError as error:
        raise InvalidInputError(t"Cannot copy {source} as an Agreegate SQLite database: {error}.") from None

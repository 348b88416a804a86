"""Migrates a database to this version's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DatabaseError

from agreegate.core.errors import ConflictError, InvalidInputError, UnavailableError
from agreegate.storage import distribution
from agreegate.storage.database import Database

_PACKAGE = Path(__file__).parent.parent
_MIGRATION_LOCK = 0x61677265


def build_alembic_config(db: Connection) -> Config:
    packaged_directory = _PACKAGE / "_migrations"
    directory = packaged_directory if packaged_directory.exists() else _PACKAGE.parent.parent / "migrations"
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(directory).replace("%", "%%"))
    return config


def migrate_database(database: Database) -> None:
    """Upgrade to the latest revision. In a distributed database, also distribute the bulk tables that this adds."""
    with _begin_migration(database) as db:
        _upgrade_schema(db)
        if distribution.is_distributed(db):
            distribution.distribute_tables(db)


def prepare_database(database: Database) -> None:
    """Migrate at start-up. Raises UnavailableError if the database cannot be opened."""
    try:
        migrate_database(database)
    except DatabaseError as error:
        raise UnavailableError(t"Cannot open the database: {error.orig}") from None


def distribute_database(database: Database) -> list[str]:
    """Upgrade and distribute a Citus database in one transaction. Return the names of the newly distributed tables."""
    if database.is_sqlite:
        raise InvalidInputError("SQLite cannot be distributed. Set AGREEGATE_DATABASE_URL to a Citus coordinator.")
    try:
        with _begin_migration(database) as db:
            distribution.check_cluster(db)
            _upgrade_schema(db)
            return distribution.distribute_tables(db)
    except (DatabaseError, psycopg.Error) as error:
        cause = getattr(error, "orig", error)
        raise UnavailableError(t"Cannot distribute the database: {cause}") from None


@contextmanager
def _begin_migration(database: Database) -> Iterator[Connection]:
    """Begin a transaction under a lock that serializes replicas that start concurrently."""
    with database.begin_transaction(lock_timeout_seconds=0) as db:
        db.begin()  # otherwise Alembic commits after each revision, which releases the lock
        if not database.is_sqlite:
            db.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            distribution.configure_schema_transaction(db)
        yield db


def _upgrade_schema(db: Connection) -> None:
    try:
        command.upgrade(build_alembic_config(db), "head")
    except CommandError as error:
        raise ConflictError(t"The database was written by a newer version of Agreegate. {error}") from error

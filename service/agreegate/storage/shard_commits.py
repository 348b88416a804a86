"""Makes a project's commit atomic on Citus, where its bulk rows are on a worker and the rest on the coordinator.

Citus commits a single worker's rows before the coordinator's, so a crash can leave rows without a commit. With
two-phase commit it commits them afterwards, so a reader can see a commit without its rows. A write therefore forces
two-phase commit, and takes an advisory lock on the worker. The prepared transaction holds that lock until its rows are
visible, even across a restart.
"""

from typing import Any

from sqlalchemy import Connection

from agreegate.storage.tables import labels

SELECT_IS_CITUS = "SELECT current_setting('citus.version', true) IS NOT NULL"
_LOCK_CLASS_ID = 0x61677265
# Matches no row, and routes the statement to the project's worker.
_FROM_SHARD = f"FROM {labels.name} WHERE project_id = {{id:d}} AND position < 0"
_LOCK_KEY = f"{_LOCK_CLASS_ID}, {{id:d}}"
_ACQUIRE_LOCK = f"SELECT pg_advisory_xact_lock({_LOCK_KEY}), count(*) {_FROM_SHARD}"
_WAIT_FOR_LOCK = (
    f"SELECT pg_advisory_lock_shared({_LOCK_KEY}), pg_advisory_unlock_shared({_LOCK_KEY}), count(*) {_FROM_SHARD}"
)


def is_citus(db: Connection) -> bool:
    """Return whether the server has loaded Citus. Unlike the tables' distribution, only a restart changes that."""
    return bool(db.info.get("is_citus"))


def propagate_setting(db: Connection, setting: str) -> None:
    """On Citus, apply ``setting`` to the current transaction, also on the workers."""
    if is_citus(db):
        # Citus forwards the whole query string, which must not hold the idle timeout: heartbeats do not reach workers.
        driver: Any = db.connection.driver_connection
        driver.execute(f"SET LOCAL citus.propagate_set_commands = 'local'; SET LOCAL {setting}")


def prepare_shard_commit(db: Connection, project_id: int | None) -> None:
    """Call last in a transaction that holds the project's write lock, so that readers wait only for the commit."""
    if project_id is not None and is_citus(db):
        cursor: Any = db.connection.cursor()
        with cursor:
            with cursor.copy(f"COPY {labels.name} FROM STDIN"):  # Citus has no setting for this, but COPY forces 2PC
                pass
            cursor.execute(_ACQUIRE_LOCK.format(id=project_id), prepare=False)


def wait_for_shard_commit(db: Connection, project_id: int | None) -> None:
    """Block until every commit of the project that is visible on the coordinator is also visible on its worker."""
    if project_id is not None and is_citus(db):
        driver: Any = db.connection.driver_connection
        driver.execute(_WAIT_FOR_LOCK.format(id=project_id), prepare=False)

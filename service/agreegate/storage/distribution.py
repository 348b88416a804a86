"""Distributes the bulk tables over a Citus cluster's workers, colocated by ``project_id``.

Tables with foreign keys stay on the coordinator. Raw SQL, because Core has no SET or LOCK, and psql runs some of it.
"""

from collections.abc import Collection

from sqlalchemy import Connection, func, inspect, select, text

from agreegate.core.errors import ConflictError, InvalidInputError
from agreegate.storage.shard_commits import is_citus, wait_for_shard_commit
from agreegate.storage.tables import labels, metadata, projects

# ``labels`` is first, because the others are colocated with it.
BULK_TABLE_NAMES = sorted(
    (table.name for table in metadata.tables.values() if table.info.get("is_bulk")),
    key=lambda name: (name != labels.name, name),
)
# One connection per worker, which lets one transaction mix DDL, writes and distribution.
SEQUENTIAL_SETTING = "SET LOCAL citus.multi_shard_modify_mode = 'sequential'"
_SELECT_EXTENSION = text("SELECT count(*) FROM pg_extension WHERE extname = 'citus'")
_COUNT_WORKERS = text(
    "SELECT count(*) FROM pg_dist_node WHERE groupid <> 0 AND isactive AND shouldhaveshards AND noderole = 'primary'"
)
_SELECT_DISTRIBUTED = text(
    "SELECT name, colocationid, column_to_column_name(logicalrelid, partkey)"
    " FROM unnest(CAST(:names AS text[])) AS name JOIN pg_dist_partition ON logicalrelid = to_regclass(name)"
)


def check_cluster(db: Connection) -> None:
    """Raise InvalidInputError unless ``db`` has the Citus extension and a worker that accepts shards."""
    if not db.scalar(_SELECT_EXTENSION):
        raise InvalidInputError(
            "The database lacks the citus extension. Install Citus, and run CREATE EXTENSION citus on every node."
        )
    if not db.scalar(_COUNT_WORKERS):
        raise InvalidInputError(
            "The Citus coordinator has no active workers. Add each with SELECT citus_add_node('HOST', PORT)."
        )


def is_distributed(db: Connection) -> bool:
    return labels.name in _read_distributions(db)


def distribute_tables(db: Connection) -> list[str]:
    """Distribute the existing bulk tables that are still local, with their rows, and return their names."""
    distributions, existing_names = _read_distributions(db), inspect(db).get_table_names()
    for name, (colocation_id, column) in distributions.items():
        if column != "project_id" or colocation_id != distributions.get(labels.name, (None,))[0]:
            raise ConflictError(
                t"The table {name!r} is not colocated with 'labels' by project_id. Run undistribute_table on it first."
            )
    names = [name for name in BULK_TABLE_NAMES if name in existing_names and name not in distributions]
    if names:
        block_writes(db)  # otherwise this transaction and a writer could lock the tables in opposite orders
        for statement in build_distribution_statements(names):
            db.exec_driver_sql(statement)
    return names


def build_distribution_statements(table_names: Collection[str]) -> list[str]:
    """Return SQL that distributes the bulk tables among ``table_names``. It must run in a transaction."""
    statements = [SEQUENTIAL_SETTING, "SET LOCAL citus.shard_replication_factor = 1"]
    for name in BULK_TABLE_NAMES:
        if name in table_names:
            colocation = "none" if name == labels.name else labels.name
            statements += [
                f"SELECT create_distributed_table('{name}', 'project_id', colocate_with => '{colocation}')",
                # Citus keeps a copy on the coordinator, which erasure and deletion would not reach.
                f"SELECT truncate_local_data_after_distributing_table('{name}')",
            ]
    return statements


def block_writes(db: Connection) -> None:
    """Block every project's writes until this transaction ends, and wait until the committed ones are visible."""
    db.exec_driver_sql(f"LOCK TABLE {projects.name} IN EXCLUSIVE MODE")
    for project_id in db.scalars(select(projects.c.id)).all():
        wait_for_shard_commit(db, project_id)


def configure_schema_transaction(db: Connection) -> None:
    """Configure a transaction whose DDL may reach the workers."""
    if is_citus(db):
        db.exec_driver_sql(SEQUENTIAL_SETTING)
        # Citus reports a wait for a worker as a wait for the client, which ``transaction_timeouts`` would terminate.
        db.execute(select(func.set_config("application_name", "agreegate migration", True)))


def _read_distributions(db: Connection) -> dict[str, tuple[int, str | None]]:
    """Return the colocation id and the distribution column of each bulk table that Citus manages."""
    if not is_citus(db) or not db.scalar(_SELECT_EXTENSION):
        return {}
    rows = db.execute(_SELECT_DISTRIBUTED, {"names": BULK_TABLE_NAMES})
    return {name: (colocation_id, column) for name, colocation_id, column in rows}

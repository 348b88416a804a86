"""Dumps and restores Agreegate's tables with PostgreSQL's programs, and leaves other database objects unchanged."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import Select, cast, column, func, inspect, select, table
from sqlalchemy.dialects.postgresql import REGCLASS
from sqlalchemy.exc import DatabaseError

from agreegate.core.errors import InvalidInputError, Problem, UnavailableError
from agreegate.storage import distribution
from agreegate.storage.database import Database, is_pooled
from agreegate.storage.tables import metadata

REVOKED_TABLE = "revoked_tokens"
REVOKED_KEYS_TABLE = "revoked_keys"
_TABLES = frozenset((*metadata.tables, "alembic_version"))
_OWN_VIEW = "current_labels"
_ARCHIVE_ENTRY = re.compile(r"^(\d+); \d+ \d+ (.*)(?:\n;\s+depends on:(.*))?", re.MULTILINE)
# Running replicas lock these tables in several orders, so this transaction may be chosen as a deadlock's victim.
_LOCK_TABLES = """
    DO $$ BEGIN LOOP
        BEGIN LOCK TABLE {tables}; EXIT; EXCEPTION WHEN deadlock_detected THEN NULL; END;
    END LOOP; END $$
"""


def dump_tables(database: Database, target: Path, session_pooling: bool) -> None:
    schema, tables, views = _inspect_database(database, session_pooling)
    if "commits" not in tables:
        raise InvalidInputError("The database at AGREEGATE_DATABASE_URL has no Agreegate tables.")
    patterns = [f"--table={_quote_name(schema)}.{_quote_name(name)}" for name in (*tables, *views)]
    with ExitStack() as stack:
        if _is_distributed(database):  # Citus has no snapshot that spans nodes
            distribution.block_writes(stack.enter_context(database.begin_transaction(lock_timeout_seconds=0)))
        _run_client(database, "pg_dump", "--format=custom", f"--file={target}", *patterns)


def restore_tables(
    database: Database,
    source: Path,
    select_revoked: str,
    insert_revoked: str,
    account_statements: Sequence[str],
    session_pooling: bool,
) -> bool:
    """Replace the tables, and return whether there were live tokens to read.

    The rows of ``select_revoked`` are first saved in ``REVOKED_TABLE``; ``insert_revoked`` runs before the commit.
    So do ``account_statements``, if the backup has accounts; they find the live revocations in ``REVOKED_KEYS_TABLE``.
    """
    schema, tables, views = _inspect_database(database, session_pooling)
    archive, table_list = str(source.resolve()), ", ".join(tables)
    entries = _select_entries(_run_program("pg_restore", "--list", "--verbose", archive), schema)
    replaced_views = [
        _quote_name(view) for view in views if view == _OWN_VIEW or _has_entry(entries, f"VIEW {schema} {view} ")
    ]
    # psql runs these; Core has no LOCK, DO, SET or multi-table DROP.
    set_search_path = f"SET search_path = {_quote_name(schema)}"
    before, after = [], [set_search_path]
    if tables:
        before = [_LOCK_TABLES.format(tables=table_list), f"DROP TABLE {table_list}"]
    if replaced_views:
        before.insert(1, f"DROP VIEW {', '.join(replaced_views)}")
    if "tokens" in tables:
        before.insert(1, f"CREATE TEMPORARY TABLE {REVOKED_TABLE} ON COMMIT DROP AS {select_revoked}")
        after.append(insert_revoked)
    if _has_entry(entries, f"TABLE {schema} revocations "):
        keys = "SELECT key FROM revocations" if "revocations" in tables else "SELECT text '' WHERE false"
        before.insert(1, f"CREATE TEMPORARY TABLE {REVOKED_KEYS_TABLE} (key) ON COMMIT DROP AS {keys}")
        after.extend(account_statements)
    before_data = []
    if _is_distributed(database):  # before the data, so that the coordinator needs no space for the rows
        names = [name for name in _TABLES if _has_entry(entries, f"TABLE {schema} {name} ")]
        before.insert(0, distribution.SEQUENTIAL_SETTING)
        before_data = [set_search_path, *distribution.build_distribution_statements(names)]
    with tempfile.TemporaryDirectory() as directory:
        listing, steps = Path(directory) / "entries", []
        listing.write_text("".join(f"{entry};\n" for entry in entries))
        # The whole script is extracted first, so that a damaged archive fails before any table is locked.
        for statements, sections in ((before, ["pre-data"]), (before_data, ["data", "post-data"])):
            script, options = Path(directory) / f"{sections[0]}.sql", [f"--section={name}" for name in sections]
            _run_program("pg_restore", "--no-owner", *options, f"--use-list={listing}", f"--file={script}", archive)
            steps += [*(f"--command={sql}" for sql in statements), f"--file={script}"]
        steps += [f"--command={sql}" for sql in after]
        _run_client(database, "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--single-transaction", *steps)
    return "tokens" in tables


def _inspect_database(database: Database, session_pooling: bool) -> tuple[str, list[str], list[str]]:
    """Return the current schema, those of Agreegate's tables that exist in it, and this role's views on them."""
    try:
        with database.open_connection() as db:
            if is_pooled(db) and not session_pooling:
                raise InvalidInputError(
                    "AGREEGATE_DATABASE_URL names a connection pooler, where PostgreSQL's backup programs would leave "
                    "session settings that break other clients. Name the server itself, or pass --session-pooling "
                    "if the pooler gives each client its own session."
                )
            schema = db.scalar(select(func.current_schema())) or "public"
            tables = sorted(_TABLES.intersection(inspect(db).get_table_names(schema)))
            return schema, tables, list(db.scalars(_select_dependent_views(schema, tables)))
    except DatabaseError as error:
        raise UnavailableError(t"Cannot open the database: {error.orig}") from None


def _select_dependent_views(schema: str, tables: list[str]) -> Select[Any]:
    """Select this role's views in ``schema`` that depend on ``tables``, directly or through other views."""
    relation = table("pg_class", *map(column, ("oid", "relname", "relkind", "relowner", "relnamespace"))).c
    dependency = table("pg_depend", *map(column, ("objid", "classid", "refobjid"))).c
    rule = table("pg_rewrite", column("oid"), column("ev_class")).c
    in_schema = relation.relnamespace == func.to_regnamespace(_quote_name(schema))
    roots = select(relation.oid).where(in_schema, relation.relname.in_(tables)).cte(recursive=True)
    is_rule = (rule.oid == dependency.objid) & (dependency.classid == cast("pg_rewrite", REGCLASS))
    dependents = roots.union(select(rule.ev_class).where(is_rule, dependency.refobjid == roots.c.oid))
    is_own_view = (relation.relkind == "v") & func.pg_has_role(relation.relowner, "USAGE")
    return select(relation.relname).where(in_schema, is_own_view, relation.oid == dependents.c.oid)


def _select_entries(listing: str, schema: str) -> dict[str, str]:
    """Return by id the entries of ``listing`` for Agreegate's tables, and for what depends on them alone."""
    selected: dict[str, str] = {}
    schema_ids: set[str] = set()
    prefixes = tuple(f"TABLE {schema} {name} " for name in _TABLES)
    for id, description, dependency_list in _ARCHIVE_ENTRY.findall(listing):
        dependencies = set(dependency_list.split()) - schema_ids
        is_table = description.startswith("TABLE ") and not description.startswith("TABLE DATA ")
        if description.startswith("SCHEMA "):
            schema_ids.add(id)
        elif description.startswith(prefixes) if is_table else dependencies and dependencies <= selected.keys():
            selected[id] = description
    if not _has_entry(selected, f"TABLE DATA {schema} commits "):
        raise InvalidInputError(t"The backup has no Agreegate data in the schema {schema!r}.")
    return selected


def _has_entry(entries: dict[str, str], prefix: str) -> bool:
    return any(description.startswith(prefix) for description in entries.values())


def _is_distributed(database: Database) -> bool:
    with database.open_connection() as db:
        return distribution.is_distributed(db)


def _quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _run_client(database: Database, program: str, *arguments: str) -> None:
    url = database.engine.url
    client_url = url._replace(drivername="postgresql", password=None).render_as_string()
    _run_program(program, f"--dbname={client_url}", *arguments, password=url.password)


def _run_program(*command: str, password: str | None = None) -> str:
    # In the environment, because other users can read a command line.
    environment = os.environ | ({"PGPASSWORD": password} if password else {})
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise Problem(t"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout

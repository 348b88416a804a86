"""The tests that use the ``cluster`` fixture need CITUS_URL."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from agreegate.core.errors import ConflictError, InvalidInputError
from agreegate.services import postgresql_backup
from agreegate.services.backup import create_backup, restore_backup
from agreegate.storage import distribution, tables, transaction_timeouts
from agreegate.storage.database import Database, get_project_id, use_index_scans
from agreegate.storage.migration import build_alembic_config, distribute_database, migrate_database
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.citus import CitusCluster, execute_sql
from tests.postgresql import find_binaries
from tests.services.operations.load import Load
from tests.studio import LabelStudioSimulator
from tests.support import AGREEGATE, InProcess, wait_until

BULK_TABLES = set(distribution.BULK_TABLE_NAMES)
ROW_COUNT = 300  # enough to be inserted with COPY
CSV = "item,annotator,label,text\n" + "".join(f"i{index},a,spam,text {index}\n" for index in range(ROW_COUNT))


@pytest.fixture(scope="module")
def cluster():
    if not os.environ.get("CITUS_URL"):
        pytest.skip("CITUS_URL is not set")
    with CitusCluster(os.environ["CITUS_URL"]) as running:
        yield running


@pytest.fixture(scope="module")
def api(cluster):
    url = cluster.create_database()
    distribute_database(Database(url))
    with InProcess(url) as running:
        yield running


@pytest.fixture(autouse=True)
def postgresql_programs(monkeypatch):
    monkeypatch.setenv("PATH", f"{find_binaries()}{os.pathsep}{os.environ['PATH']}")


def run_distribute(url):
    environment = os.environ | {"AGREEGATE_DATABASE_URL": url}
    return subprocess.run([AGREEGATE, "distribute"], env=environment, capture_output=True, text=True, timeout=300)


def list_distributed_tables(url):
    rows = execute_sql(url, "SELECT table_name::text, distribution_column, colocation_id FROM citus_tables")
    assert {row[1:] for row in rows} == {("project_id", rows[0][2])}
    return {row[0] for row in rows}


def find_project_id(api, project):
    with api.service.store.database.open_connection() as db:
        return get_project_id(db, project.slug)


def count_lock_waiters(url):
    query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    return execute_sql(url, query)[0][0]


@contextmanager
def hold_prepared_transaction(cluster, api, project, annotator):
    """Store a label, then return its row to the state between the coordinator's COMMIT and the worker's.

    Yield the worker's URL. The prepared transaction has the row, and the locks that the real write took on the worker.
    """
    worker_url, shard_name = cluster.find_shard(api.database_url, project_id := find_project_id(api, project))
    lock_query = "SELECT classid::int, objid::int FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2"
    lock_query += f" AND objid = {project_id} AND mode = 'ExclusiveLock'"
    lock_keys, commit = [], psycopg.Connection.commit

    def record_locks_and_commit(connection):
        lock_keys.extend(execute_sql(worker_url, lock_query))
        commit(connection)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(psycopg.Connection, "commit", record_locks_and_commit)
        position = project.label_item("one", **{annotator: "ham"})["position"]
    with psycopg.connect(worker_url, autocommit=True) as worker:
        worker.execute("SET citus.enable_manual_changes_to_shards = on")
        delete = f"DELETE FROM {shard_name} WHERE project_id = %s AND position = %s RETURNING {shard_name}::text"
        (row,) = worker.execute(delete, (project_id, position)).fetchone()
        worker.execute("BEGIN")
        worker.execute(f"INSERT INTO {shard_name} SELECT (%s::text::{shard_name}).*", (row,))
        for key in lock_keys:
            worker.execute("SELECT pg_advisory_xact_lock(%s::integer, %s::integer)", key)
        worker.execute(f"PREPARE TRANSACTION '{project.slug}'")
        try:
            yield worker_url
        finally:
            worker.execute(f"COMMIT PREPARED '{project.slug}'")


def test_bulk_tables_have_no_foreign_keys_and_project_id_in_every_unique_key():
    assert {"labels", "items", "item_texts", "operations", "tool_histories"} <= BULK_TABLES
    for table in tables.metadata.tables.values():
        assert BULK_TABLES.isdisjoint(key.column.table.name for key in table.foreign_keys)
        if table.name in BULK_TABLES:
            unique_keys = [*table.constraints, *(index for index in table.indexes if index.unique)]
            assert not table.foreign_keys
            assert all("project_id" in key.columns for key in unique_keys)


def test_sqlite_is_refused_and_no_file_is_created(tmp_path):
    result = run_distribute(f"sqlite:///{tmp_path}/agreegate.db")

    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "SQLite cannot be distributed" in result.stderr


def test_postgresql_without_the_extension_is_refused_and_unchanged(postgresql):
    url = postgresql.create_database()
    with pytest.raises(InvalidInputError, match="lacks the citus extension"):
        distribute_database(Database(url))

    assert execute_sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_coordinator_without_workers_is_refused(cluster):
    with pytest.raises(InvalidInputError, match="no active workers"):
        distribute_database(Database(cluster.create_database(has_workers=False)))


def test_a_table_that_is_not_colocated_is_refused(cluster):
    database = Database(url := cluster.create_database())
    migrate_database(database)
    execute_sql(url, "SELECT create_distributed_table('item_texts', 'item_id')")

    with pytest.raises(ConflictError, match="'item_texts' is not colocated"):
        distribute_database(database)


def test_a_filled_database_is_distributed_once_under_write_load(cluster):
    with InProcess(url := cluster.create_database()) as api:
        imported, project = api.create_project(), api.create_project()
        imported.upload_file(CSV)
        expected = imported.list_all("/labels")
        with Load(project) as load:
            first, second = run_distribute(url), run_distribute(url)
            load.wait_for_progress()

    assert (first.returncode, first.stderr, second.stdout) == (0, "", "The tables are already distributed.\n")
    assert list_distributed_tables(url) == BULK_TABLES
    assert execute_sql(url, "SELECT pg_relation_size('labels') + pg_relation_size('item_texts')") == [(0,)]
    assert load.statuses.keys() == {200}
    with InProcess(url) as restarted:
        assert imported.switch_client(restarted.http).list_all("/labels") == expected
        load.replicas = [project.switch_client(restarted.http)]
        load.verify_labels()


def test_the_first_revision_is_upgraded_after_distribution_and_later_tables_are_distributed(cluster):
    database = Database(url := cluster.create_database())
    with database.begin_transaction() as db:
        command.upgrade(build_alembic_config(db), "0001")
    with database.begin_transaction() as db:
        assert len(distribution.distribute_tables(db)) == 8

    with InProcess(url) as api:
        assert api.create_project().upload_file(CSV)["created"] == ROW_COUNT
    assert list_distributed_tables(url) == BULK_TABLES
    with database.open_connection() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_imports_reverts_erasure_and_deletion_reach_the_worker(api, project):
    studio, project_id = LabelStudioSimulator(), find_project_id(api, project)
    project.post("/webhooks/label-studio", studio.create_annotation(1, 7, "spam"))
    project.post("/webhooks/label-studio", studio.create_annotation(1, 8, "ham"))
    import_id = project.upload_file(CSV)["import_id"]
    assert len(project.get_current_labels()) == ROW_COUNT + 2
    project.post(f"/imports/{import_id}/revert", {})
    alias = project.post("/annotators/erase", {"id": "7"})["id"]

    assert project.get_current_labels() == {("1", alias): "spam", ("1", "8"): "ham"}
    assert [row["operation"] for row in project.list_all("/activity")[:2]] == ["annotators.erase", "import.revert"]
    query = "SELECT annotator, label FROM current_labels WHERE project = %s ORDER BY label"
    assert execute_sql(api.database_url, query, project.slug) == [("8", "ham"), (alias, "spam")]
    assert project.request("DELETE", "").status_code == 204
    for name in BULK_TABLES:
        assert execute_sql(api.database_url, f"SELECT 1 FROM {name} WHERE project_id = {project_id}") == []


def test_a_single_label_uses_two_phase_commit(api, project):
    """By default, Citus commits a single INSERT on the worker before the coordinator has committed."""
    query = "SELECT gid FROM pg_dist_transaction"
    with psycopg.connect(api.database_url) as connection:
        connection.execute("SELECT recover_prepared_transactions()")  # its lock stops recovery from deleting records
        earlier_ids = set(execute_sql(api.database_url, query))
        project.label_item("one", a="spam")

        assert set(execute_sql(api.database_url, query)) > earlier_ids


def test_a_reader_and_a_writer_wait_for_a_commit_that_the_worker_has_only_prepared(cluster, api, project):
    project.label_item("one", a="spam")
    with InProcess(api.database_url) as replica, ThreadPoolExecutor() as pool:
        reader = project.switch_client(replica.http)
        assert reader.get_current_labels() == {("one", "a"): "spam"}
        with hold_prepared_transaction(cluster, api, project, "b") as worker_url:
            read = pool.submit(reader.get_current_labels)
            write = pool.submit(project.label_item, "two", a="spam")
            wait_until(lambda: read.done() or write.done() or count_lock_waiters(worker_url) == 2)
            assert not write.done()

        assert read.result()["one", "b"] == "ham"
        assert write.result()["created"] == 1


def test_a_write_that_waits_for_the_worker_times_out(cluster, api, project, monkeypatch):
    with hold_prepared_transaction(cluster, api, project, "a"):
        monkeypatch.setattr(transaction_timeouts, "IDLE_TIMEOUT_SECONDS", 1)
        monkeypatch.setattr(transaction_timeouts, "HEARTBEAT_SECONDS", 0.1)
        with pytest.raises(psycopg.OperationalError), Database(api.database_url).begin_transaction(project.slug):
            pass


def test_workers_get_the_planner_setting_but_not_the_idle_timeout(api, project):
    names = ("enable_bitmapscan", "idle_in_transaction_session_timeout")
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    query = f"SELECT {settings}, count(*) FROM labels WHERE project_id = {find_project_id(api, project)}"
    database = api.service.store.database
    with database.begin_transaction(project.slug) as db:
        assert db.exec_driver_sql(query).one() == ("off", "0", 0)
    with database.open_connection() as db, use_index_scans(db):
        assert db.exec_driver_sql(query).one() == ("off", "0", 0)


def test_a_backup_is_consistent_and_a_restore_keeps_the_tables_distributed(api, project, tmp_path, monkeypatch):
    database, run_client, writes = api.service.store.database, postgresql_backup._run_client, []
    project.upload_file(CSV)
    expected = project.list_all("/labels")

    def start_write_and_dump(*arguments):
        writes.append(threading.Thread(target=project.label_item, args=["later"], kwargs={"a": "ham"}))
        writes[0].start()
        wait_until(lambda: count_lock_waiters(api.database_url) == 1)
        run_client(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(postgresql_backup, "_run_client", start_write_and_dump)
        create_backup(database, tmp_path / "backup")
    writes[0].join()
    assert project.get_current_labels()["later", "a"] == "ham"

    restore_backup(database, tmp_path / "backup")

    assert project.list_all("/labels") == expected
    assert list_distributed_tables(api.database_url) == BULK_TABLES
    assert execute_sql(api.database_url, "SELECT pg_relation_size('labels')") == [(0,)]
    assert project.label_item("later", a="spam")["created"] == 1


def test_a_backup_of_plain_postgresql_at_the_first_revision_restores_into_a_cluster(cluster, postgresql, tmp_path):
    earlier, database = Database(postgresql.create_database()), Database(url := cluster.create_database())
    with earlier.begin_transaction() as db:
        command.upgrade(build_alembic_config(db), "0001")
    create_backup(earlier, tmp_path / "backup")
    distribute_database(database)

    restore_backup(database, tmp_path / "backup")

    assert list_distributed_tables(url) == BULK_TABLES

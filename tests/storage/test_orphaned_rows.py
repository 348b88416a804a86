"""On SQLite, a deleted project's bulk rows are deleted in pages, also after a crash."""

import pytest
from agreegate.services.projects import catalogue
from agreegate.storage import orphaned_rows
from agreegate.storage.tables import labels
from sqlalchemy import event, func, select

from tests.support import InProcess, Server


@pytest.fixture
def api(tmp_path):
    with InProcess(f"sqlite:///{tmp_path}/agreegate.db") as running:
        yield running


def create_projects(api, count):
    projects = [api.create_project() for _ in range(count)]
    for project in projects:
        project.send_cross_table({("spam", "ham"): 10}, text="text", strata={"source": "web"})
    return projects


def list_project_ids(api):
    """Return the ids that have a row in any bulk table."""
    database = api.service.store.database
    with database.open_connection() as db:
        tables = orphaned_rows.list_deferred_tables(database)
        return {id for table in tables for id in db.scalars(select(table.c.project_id))}


def test_a_deletion_takes_several_transactions_and_leaves_only_other_projects(api, monkeypatch):
    monkeypatch.setattr(orphaned_rows, "_PAGE_ROWS", 5)
    monkeypatch.setattr(orphaned_rows, "_WIDE_PAGE_ROWS", 5)
    first, deleted, last = create_projects(api, 3)
    engine, statements = api.service.store.database.engine, []
    engine.dispose()
    event.listen(engine, "connect", lambda connection, _: connection.set_trace_callback(statements.append))

    assert deleted.request("DELETE", "").status_code == 204

    assert list_project_ids(api) == {1, 3}
    assert statements.count("BEGIN IMMEDIATE") > 10
    assert len(first.get_current_labels()) == len(last.get_current_labels()) == 20


def test_an_interrupted_deletion_reaches_no_new_project_and_ends_at_the_next_start(api, tmp_path, monkeypatch):
    (deleted,) = create_projects(api, 1)
    monkeypatch.setattr(catalogue, "delete_orphaned_rows", lambda database: None)
    deleted.request("DELETE", "").raise_for_status()
    (created,) = create_projects(api, 1)
    assert (list_project_ids(api), len(created.get_current_labels())) == ({1, 2}, 20)

    with Server(tmp_path, AGREEGATE_WORKERS="0"):
        assert list_project_ids(api) == {2}


def test_a_project_that_exists_again_keeps_its_rows(api, monkeypatch):
    create_projects(api, 1)
    monkeypatch.setattr(orphaned_rows, "_list_orphaned_ids", lambda database, table: [1])  # as before a restore

    orphaned_rows.delete_orphaned_rows(database := api.service.store.database)

    with database.open_connection() as db:
        assert db.scalar(select(func.count()).select_from(labels)) == 20

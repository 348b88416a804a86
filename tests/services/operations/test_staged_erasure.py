"""An erasure on SQLite: its short transactions, and a crash after any of them."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from agreegate.services import erasure
from agreegate.storage import staging, tool_rows
from agreegate.storage.file_locks import FileLocks
from agreegate.storage.tables import tool_histories

from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import InProcess, wait_until

ID = "leaver@example.com"


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_MAX_QUEUED_ROWS", 1)
    monkeypatch.setattr(tool_rows, "_HISTORIES_PER_REWRITE", 2)
    monkeypatch.setattr(erasure, "_NONCES_PER_WRITE", 6)
    with InProcess(f"sqlite:///{tmp_path}/agreegate.db") as running:
        yield running


@pytest.fixture
def project(api):
    project, studio = api.create_project(), LabelStudioSimulator()
    for task in range(1, 6):
        deliver_webhooks(project, studio.create_annotation(task, ID, "spam"), studio.edit_annotation(task, ID, "ham"))
    return project


def open_database(api):
    return closing(sqlite3.connect(api.database_url.removeprefix("sqlite:///")))


def read_state(api, slug):
    """Return the annotator's id, and every version of every history with that id as ``ID``."""
    with api.service.store.begin_write(slug) as writer:
        (id,) = writer.projection.annotators.values
        versions = str(list(tool_rows.iterate_chains(writer, tool_histories)))
    assert (ID in versions) == (id == ID)
    with open_database(api) as db:
        counts = [db.execute(f"SELECT count(*) FROM {name}").fetchone() for name in ("replaced_tool_rows", "labels")]
    return id, (versions.replace(id, ID), counts)


def test_a_crash_after_any_transaction_leaves_an_erasure_whole_or_absent(api, project, tmp_path, monkeypatch):
    (_, expected), paths, lock_database = read_state(api, project.slug), [], FileLocks.lock_database

    def copy_database_and_lock(locks):
        paths.append(tmp_path / f"crash-{len(paths)}.db")
        with open_database(api) as db, closing(sqlite3.connect(paths[-1])) as copy:
            db.backup(copy)
        return lock_database(locks)

    with monkeypatch.context() as patch:
        patch.setattr(FileLocks, "lock_database", copy_database_and_lock)
        alias = erasure.erase_annotator(api.service.store, project.slug, ID)["id"]

    ids = []
    for path in paths:
        with InProcess(f"sqlite:///{path}") as restarted:
            id, state = read_state(restarted, project.slug)
        assert state == expected
        ids.append(id)
    assert ids == [ID] * ids.count(ID) + [alias] * ids.count(alias)
    assert min(ids.count(ID), ids.count(alias)) > 3


def test_another_project_commits_while_histories_are_rewritten(api, project, monkeypatch):
    other_project, rename_in_history, receipts = api.create_project(), erasure._rename_in_history, []

    def write_and_rename(state, aliases):
        receipts.append(threads.submit(other_project.label_item, f"i{len(receipts)}", a="ham").result(30))
        return rename_in_history(state, aliases)

    monkeypatch.setattr(erasure, "_rename_in_history", write_and_rename)
    with ThreadPoolExecutor(1) as threads:
        project.post("/annotators/erase", {"id": ID})

    assert [receipt["created"] for receipt in receipts] == [1] * 10


def test_a_replica_that_reloads_during_an_erasure_reloads_after_it(api, project, monkeypatch):
    publish_rows = erasure.HistoryRewriter.publish_rows

    def read_and_publish(rewriter):
        assert [row["id"] for row in threads.submit(replica_view.list_all, "/annotators").result(30)] == [ID]
        publish_rows(rewriter)

    with InProcess(api.database_url) as replica, ThreadPoolExecutor(1) as threads:
        replica_view = project.switch_client(replica.http)
        replica_view.get("/annotators")
        project.label_item("later", **{ID: "spam"})
        monkeypatch.setattr(erasure.HistoryRewriter, "publish_rows", read_and_publish)
        alias = project.post("/annotators/erase", {"id": ID})["id"]

        assert [row["id"] for row in replica_view.list_all("/annotators")] == [alias]


def test_a_long_read_delays_the_truncation_of_the_log_but_no_write(api, project, tmp_path):
    other_project = api.create_project()
    with ThreadPoolExecutor(2) as threads:
        with open_database(api) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM labels").fetchall()
            erasing = threads.submit(project.post, "/annotators/erase", {"id": ID})
            wait_until(lambda: project.list_all("/annotators")[0]["id"] != ID)
            with pytest.raises(TimeoutError):
                erasing.result(0.5)
            assert threads.submit(other_project.label_item, "one", a="ham").result(30)["created"] == 1
        erasing.result()

    assert ID.encode() not in b"".join(path.read_bytes() for path in tmp_path.glob("agreegate.db*") if path.is_file())

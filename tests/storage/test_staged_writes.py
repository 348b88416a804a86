"""Staged writes on SQLite. Each scenario is compared with a dump of every table that it can touch."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from agreegate.core.errors import UnauthorizedError
from agreegate.ingest.batch import Batch
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.planner import plan_write
from agreegate.services.alerts.checking import _read_feed_times
from agreegate.services.backup import create_backup, restore_backup
from agreegate.services.connectors.held_labels import count_held
from agreegate.services.connectors.receiving import receive_events
from agreegate.services.connectors.settlement import Settlement, apply_settlement
from agreegate.storage import staging, tables, tool_rows
from agreegate.storage.grants import Grant, use_grants
from agreegate.storage.project_access import ProjectWriter
from agreegate.storage.submissions import DuplicateSubmissionError, Submission, active_submission
from sqlalchemy import event, select
from sqlalchemy.exc import IntegrityError

from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import InProcess, parse_response

ITEM_COUNT = 600
QUESTIONS = [
    {"name": "label", "scale": "nominal", "categories": ["spam", "ham"]},
    {"name": "score", "scale": "interval"},
]
STAGED_TABLES = (
    *("labels", "items", "item_facts", "item_texts", "replaced_texts", "answers", "annotators", "annotator_details"),
    *("unchanged_rows", "tool_histories", "tool_links", "replaced_tool_rows"),
)
# Imports a file each time that it reads a slug, optionally under a limit on file sizes.
IMPORTER = """
import resource, sys
from pathlib import Path
from agreegate.ingest.files.options import ReadOptions
from agreegate.services.labels.imports import ImportMode, import_files
from agreegate.core.settings import Settings
from agreegate.services.context import open_service
from agreegate.storage import database, staging, write_ahead_log

staging._MAX_QUEUED_ROWS = 200
store = open_service(Settings(sys.argv[1])).store
files = [("labels.csv", Path(sys.argv[2]).read_bytes())]
for line in sys.stdin:
    slug, size_limit = line.split()
    if int(size_limit) > 0:  # a checkpoint would restart the log, which then stays under the limit
        write_ahead_log._CHECKPOINT_INTERVAL_SECONDS = 3600
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size_limit), resource.RLIM_INFINITY))
    try:
        import_files(store, slug, files, ReadOptions(), ImportMode())
        print("stored", flush=True)
    except database.OUTAGE_ERRORS:
        print("unavailable", flush=True)
"""


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_MAX_QUEUED_ROWS", 200)
    with InProcess(f"sqlite:///{tmp_path}/agreegate.db") as running:
        yield running


@pytest.fixture
def store(api):
    """Another process's store, in effect: it shares only the database with ``api``."""
    with InProcess(api.database_url) as other_api:
        yield other_api.service.store


@pytest.fixture
def project(api, store):
    project = api.create_project(questions=QUESTIONS)
    rows = "".join(f"i{index},a,label,spam,old {index}\n" for index in range(ITEM_COUNT // 2))
    project.upload_file(f"item,annotator,question,label,text\n{rows}")
    with store.begin_write(project.slug) as writer:
        keys = [f"i{index}" for index in range(ITEM_COUNT)]
        tool_rows.insert_rows(writer, tables.tool_histories, "tool", keys, state=[f"first {key}" for key in keys])
        tool_rows.insert_rows(writer, tables.tool_links, "tool", ["task:1"], source=["s"], position=[1])
    return project


def write_every_staged_table(writer):
    rows = [
        {"item": f"i{index}", "annotator": annotator, "question": question, "label": label}
        | {"text": f"new {index}", "group": f"g{index % 7}", "annotator_kind": kind}
        for index in range(ITEM_COUNT)
        for annotator, kind, question, label in (("a", "human", "label", "spam"), ("m", "model", "score", index))
    ]
    writer.append_changes(plan_write(writer.projection, Batch.from_rows(rows), writer.now, writer.position).changes)
    keys = [f"i{index}" for index in range(ITEM_COUNT)]
    tool_rows.insert_rows(writer, tables.tool_histories, "tool", ["added"], state=["first added"])
    for before, after in (("first", "second"), ("second", "third")):
        versions = {key: (f"{before} {key}", f"{after} {key}") for key in [*keys, "added"]}
        tool_rows.replace_rows(writer, tables.tool_histories, "tool", versions)
    link = tool_rows.read_versions(writer, tables.tool_links, "tool", ["task:1"])["task:1"]
    tool_rows.replace_rows(writer, tables.tool_links, "tool", {"task:1": (link, None)})
    assert tool_rows.read_versions(writer, tables.tool_histories, "tool", ["added"]) == {"added": "third added"}


@contextmanager
def stage_rows(store, project):
    with store.begin_write(project.slug, "import", is_bulk=True) as writer:
        write_every_staged_table(writer)
        yield writer


def query_database(api, sql):
    with closing(sqlite3.connect(api.database_url.removeprefix("sqlite:///"))) as db:
        return db.execute(sql).fetchall()


def dump_tables(api):
    names = (*STAGED_TABLES, "commits", "staged_writes")
    return {name: set(query_database(api, f"SELECT * FROM {name}")) for name in names}


def read_project(api, project):
    """Read through a new store, which has nothing cached."""
    with InProcess(api.database_url) as cold_api, cold_api.service.store.database.open_connection() as db:
        project = project.switch_client(cold_api.http)
        return (
            project.list_all("/labels"),
            project.list_all("/labels", as_of=2),
            project.list_all("/items"),
            project.list_all("/annotators"),
            project.get("/agreement", question="label"),
            query_database(api, "SELECT * FROM current_labels"),
            _read_feed_times(db, 1),
        )


def test_staged_rows_are_invisible_until_the_commit(api, store, project):
    expected, initial_dump = read_project(api, project), dump_tables(api)

    with stage_rows(store, project):
        staged_dump = dump_tables(api)
        assert [name for name in STAGED_TABLES if staged_dump[name] == initial_dump[name]] == []
        assert read_project(api, project) == expected

    assert dump_tables(api)["staged_writes"] == set()
    assert len(project.list_all("/labels", question="score")) == ITEM_COUNT
    assert [row["text"] for row in project.list_all("/items")] == [f"new {index}" for index in range(ITEM_COUNT)]
    assert query_database(api, "SELECT count(*) FROM current_labels") == [(2 * ITEM_COUNT,)]


def test_another_project_commits_midway_and_the_same_project_waits(api, store, project):
    other_project = api.create_project()

    with ThreadPoolExecutor(1) as threads, stage_rows(store, project) as writer:
        waiting = threads.submit(project.label_item, "late", {"question": "label"}, a="ham")
        time.sleep(0.1)
        assert other_project.label_item("one", a="ham")["created"] == 1
        assert not waiting.done()

    assert waiting.result()["position"] == writer.position + 1


@pytest.mark.parametrize("path", ["/labels", "/gold"])
def test_a_large_request_is_planned_outside_the_database_lock(api, path, monkeypatch):
    project, other_project, append_changes = api.create_project(), api.create_project(), ProjectWriter.append_changes
    fields = {"annotator": "a"} if path == "/labels" else {}
    rows = [{"item": f"{index:0>200}", "label": "spam", **fields} for index in range(11_000)]

    def append_after_other_write(writer, changes):
        if writer.slug == project.slug:
            assert threads.submit(other_project.label_item, "one", a="ham").result(10)["created"] == 1
        append_changes(writer, changes)

    monkeypatch.setattr(ProjectWriter, "append_changes", append_after_other_write)

    with ThreadPoolExecutor(1) as threads:
        assert project.post(path, {"labels": rows})["created"] == len(rows)

    assert project.get(path, limit=1)["total"] == len(rows)
    assert other_project.get_current_labels() == {("one", "a"): "ham"}


def test_a_preview_does_not_wait_for_a_staged_write(store, project):
    with stage_rows(store, project):
        preview = project.upload_file("item,annotator,question,label\ni500,a,label,spam\n", dry_run=True)

    assert (preview["created"], preview["position"]) == (1, 3)


@pytest.mark.parametrize("is_final", [False, True])
def test_an_exception_restores_every_table(api, store, project, is_final):
    expected = dump_tables(api)

    with pytest.raises(InterruptedError), stage_rows(store, project) as writer:
        if is_final:
            writer.db.execute(tables.projects.update().values(name="renamed"))
        raise InterruptedError

    assert dump_tables(api) == expected
    assert project.get("")["name"] != "renamed"


@pytest.mark.parametrize(
    ("table_name", "path", "body"),
    [
        ("decisions", "/disagreements/accept", {"reviewer": "r", "method": "vote"}),
        ("plan_items", "/plans", {"size": 1_000, "annotators": ["x", "y"]}),
    ],
)
def test_decisions_and_plan_items_are_staged_and_rolled_back(api, monkeypatch, table_name, path, body):
    project, row_counts = api.create_project(), []
    project.send_cross_table({("spam", "spam", "ham"): 1_000})
    project.post("/items", {"items": [{"item": f"new-{index}"} for index in range(2_000)]})
    project.post("/plans", {"size": 1}, 201)
    project.post("/decisions", {"item": "new-0", "label": "ham", "reviewer": "r"}, 201)
    count_query = f"SELECT count(*) FROM {table_name}"

    def fail_commit(*_):
        row_counts.extend(query_database(api, count_query))
        raise UnauthorizedError("The commit failed.")

    with monkeypatch.context() as patch:
        patch.setattr("agreegate.storage.project_store.save_commit", fail_commit)
        project.post(path, body, 401)

    assert (row_counts, query_database(api, count_query)) == ([(1_001,)], [(1,)])
    assert project.request("POST", path, json=body).is_success
    assert query_database(api, count_query) == [(1_001,)]


def test_held_labels_and_their_settlements_are_staged_and_rolled_back(api, store):
    project, studio = api.create_project(), LabelStudioSimulator()
    deliver_webhooks(project, *(studio.create_annotation(task, "a", "junk") for task in (1, 2)))
    expected_rows, expected = query_database(api, "SELECT * FROM held"), project.list_all("/held")

    with pytest.raises(InterruptedError), store.begin_write(project.slug, is_bulk=True) as writer:
        apply_settlement(writer, Settlement("discard"), "reviewer", matching={})
        batch = CONNECTORS["label-studio"].parse_webhook(studio.create_annotation(3, "a", "junk"), {})
        receive_events(writer, [batch], is_admin=True)
        assert count_held(writer) == 1
        assert query_database(api, "SELECT settlement FROM held ORDER BY id") == [("discard",), ("discard",), (None,)]
        assert project.list_all("/held") == expected
        raise InterruptedError

    assert query_database(api, "SELECT * FROM held") == expected_rows


def test_a_caught_storage_error_still_fails_the_write(api, store, project):
    expected = dump_tables(api)

    with pytest.raises(sqlite3.IntegrityError), stage_rows(store, project) as writer:
        tool_rows.insert_rows(writer, tables.tool_histories, "tool", ["i0"], state=["duplicate"])
        with pytest.raises((IntegrityError, sqlite3.IntegrityError)):
            writer.db.execute(select(tables.projects))

    assert dump_tables(api) == expected


def test_a_write_can_follow_an_unfinished_query_and_another_commit(api, store, project):
    other_project = api.create_project()

    with store.begin_write(project.slug, is_bulk=True) as writer:
        keys = writer.db.scalars(select(tables.items.c.key).filter_by(project_id=writer.id).order_by(tables.items.c.id))
        assert next(keys) == "i0"
        other_project.label_item("one", a="ham")
        write_every_staged_table(writer)
        assert len(list(keys)) == ITEM_COUNT // 2 - 1


def test_a_token_revoked_midway_cancels_the_write(api, store, project):
    token = parse_response(api.http.post("/tokens", json={"role": "admin"}), 201)
    ((digest,),), expected = query_database(api, "SELECT digest FROM tokens"), dump_tables(api)

    with pytest.raises(UnauthorizedError), use_grants([Grant(digest)]), stage_rows(store, project), use_grants([]):
        parse_response(api.http.delete(f"/tokens/{token['id']}"), 204)

    assert dump_tables(api) == expected


def test_a_duplicate_submission_is_rejected_before_any_work(store, project):
    reset_token = active_submission.set(Submission("key"))
    try:
        with stage_rows(store, project):
            pass
        active_submission.set(Submission("key"))
        with pytest.raises(DuplicateSubmissionError), store.begin_write(project.slug, is_bulk=True):
            pytest.fail("the block must not run")
    finally:
        active_submission.reset(reset_token)


def test_a_backup_taken_midway_lacks_the_write_and_a_restore_waits_for_it(api, store, project, tmp_path):
    expected, expected_dump = read_project(api, project), dump_tables(api)

    with ThreadPoolExecutor(1) as threads, stage_rows(store, project):
        create_backup(store.database, tmp_path / "backup")
        restoring = threads.submit(restore_backup, store.database, tmp_path / "backup")
        time.sleep(0.5)
        assert not restoring.done()
    restoring.result()

    assert dump_tables(api)["staged_writes"]
    assert read_project(api, project) == expected
    with store.begin_write(project.slug):
        pass
    assert dump_tables(api) == expected_dump
    assert project.label_item("i500", {"question": "label"}, m="ham")["created"] == 1


def test_a_small_import_is_one_transaction_with_fsync(api):
    project, statements = api.create_project(), []
    engine = api.service.store.database.engine
    engine.dispose()
    event.listen(engine, "connect", lambda connection, _: connection.set_trace_callback(statements.append))

    project.upload_file("item,annotator,label,text\n1,a,spam,one\n1,b,ham,one\n")

    assert [sql for sql in statements if sql.startswith(("BEGIN IMMEDIATE", "PRAGMA synchronous"))] == [
        "BEGIN IMMEDIATE"
    ]


@contextmanager
def start_importer(api, tmp_path, label_count):
    rows = "".join(f"i{index // 2},a{index % 2},spam,text {index // 2}\n" for index in range(label_count))
    (tmp_path / "labels.csv").write_text(f"item,annotator,label,text\n{rows}")
    command = [sys.executable, "-c", IMPORTER, api.database_url, tmp_path / "labels.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


def write_and_count_labels(api, project):
    assert project.label_item("i0", z="ham")["created"] == 1
    assert query_database(api, "SELECT * FROM staged_writes") == []
    ((row_count,),) = query_database(
        api, f"SELECT count(*) FROM labels JOIN projects p ON p.id = project_id WHERE slug = '{project.slug}'"
    )
    assert project.get("/labels", limit=1)["total"] == row_count
    return row_count - 1


def test_a_killed_import_is_whole_or_absent(api, tmp_path):
    generator, label_count = random.Random(0), 20_000
    for _ in range(int(os.environ.get("TEST_KILLS", "3"))):
        project = api.create_project()
        with start_importer(api, tmp_path, label_count) as importer:
            print(project.slug, -1, file=importer.stdin)
            while not query_database(api, "SELECT 1 FROM staged_writes") and not project.get("/imports")["total"]:
                assert importer.poll() is None
            time.sleep(generator.uniform(0, 0.08))
            importer.send_signal(signal.SIGKILL)
        expected_count = label_count * project.get("/imports")["total"]

        assert project.get("/labels", limit=1)["total"] == expected_count
        assert write_and_count_labels(api, project) == expected_count


def test_a_full_disk_stores_nothing_and_a_retry_succeeds(api, tmp_path):
    project = api.create_project()
    size_limit = Path(tmp_path, "agreegate.db-wal").stat().st_size + 500_000

    with start_importer(api, tmp_path, 10_000) as importer:
        print(project.slug, size_limit, file=importer.stdin)
        assert importer.stdout.readline() == "unavailable\n"
        assert query_database(api, "SELECT count(*) > 0 FROM items") == [(1,)]
        assert project.get("/items")["total"] == 0
        print(project.slug, -1, file=importer.stdin)
        assert importer.stdout.readline() == "stored\n"

    assert write_and_count_labels(api, project) == 10_000

"""Readers and writers of one project in one process do not wait for each other."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.core import limits
from agreegate.core.errors import NotFoundError
from agreegate.domain.selection import Filters, Selection
from agreegate.services.projects.catalogue import delete_project
from agreegate.storage import cached_projection
from agreegate.storage.database import Database
from agreegate.storage.log_range import LogRange
from pytest import approx

from tests import recount
from tests.support import InProcess, wait_until

TIMEOUT_SECONDS = 30


@pytest.fixture
def executor():
    with ThreadPoolExecutor(limits.QUEUED_JOBS + 4) as running:
        yield running


def build_csv(item_count, prefix):
    rows = (f"{prefix}{item},{name},{'spam' if item % 3 else 'ham'}\n" for item in range(item_count) for name in "ab")
    return ("item,annotator,label\n" + "".join(rows)).encode()


def test_writes_commit_during_a_read_and_leave_its_snapshot_unchanged(api, project, executor):
    project.send_cross_table({("spam", "spam"): 3, ("ham", "spam"): 1})

    with api.service.store.get_snapshot(project.slug) as snapshot:
        position = snapshot.projection.position
        executor.submit(project.label_item, "item-0", a="ham", c="ham").result(TIMEOUT_SECONDS)
        executor.submit(project.send_cross_table, {("spam", "spam"): 5}, "new").result(TIMEOUT_SECONDS)
        receipt = executor.submit(project.label_item, "new-0", a="ham", b="spam").result(TIMEOUT_SECONDS)

        assert (receipt["unchanged"], receipt["updated"], receipt["position"]) == (1, 1, position + 3)
        assert (snapshot.projection.position, len(snapshot.projection.annotators)) == (position, 2)
        assert Selection(snapshot.projection, Filters()).items.tolist() == [0, 1, 2, 3]

    assert project.get_metric_value() == approx(recount.recount_alpha(project.get_current_labels()))
    assert project.get("/agreement")["items"] == 9


def test_a_write_that_waits_for_the_lock_does_not_block_reads(api, project, executor):
    project.label_item("one", a="spam", b="spam")
    entry = api.service.store.cache.get_entry(project.slug)

    with Database(api.database_url).begin_transaction(project.slug):
        write = executor.submit(project.label_item, "two", a="ham", b="ham")
        wait_until(entry.write_lock.locked)

        assert executor.submit(project.get, "/agreement").result(TIMEOUT_SECONDS)["items"] == 1
        assert not write.done()

    assert write.result(TIMEOUT_SECONDS)["created"] == 2


def test_a_bulk_write_does_not_block_reads(api, project, executor):
    project.label_item("one", a="spam", b="spam")

    with api.service.store.begin_write(project.slug, is_bulk=True) as writer:
        writer.take_position()
        report = executor.submit(project.get, "/agreement").result(TIMEOUT_SECONDS)

        assert report["position"] == writer.position - 1

    assert project.get("/agreement")["position"] == writer.position


def test_a_label_is_stored_while_its_project_is_still_loading(new_database, executor, monkeypatch):
    with InProcess(new_database()) as first, InProcess(first.database_url) as cold:
        project = first.create_project()
        project.upload_file(build_csv(11_000, "item"))
        may_load, apply_new_commits = threading.Event(), cached_projection.apply_new_commits

        def apply_after_event(*arguments):
            assert may_load.wait(2 * TIMEOUT_SECONDS)
            apply_new_commits(*arguments)

        monkeypatch.setattr(cached_projection, "apply_new_commits", apply_after_event)
        project = project.switch_client(cold.http)
        try:
            receipts = [
                executor.submit(project.label_item, item, a="spam", b="ham").result(TIMEOUT_SECONDS)
                for item in ("item1", "new")
            ]
            assert cold.service.store.is_loading(project.slug)
        finally:
            may_load.set()

        assert [(row["created"], row["updated"], row["unchanged"]) for row in receipts] == [(0, 1, 1), (2, 0, 0)]
        assert project.get("/agreement")["items"] == 11_001


def test_concurrent_reads_and_writes_end_equal_to_a_recount(api, project, executor):
    expected_labels, is_done = {}, threading.Event()

    def write_labels(annotator):
        rng = random.Random(annotator)
        for _ in range(40):
            item, label = f"item{rng.randrange(20)}", rng.choice(("spam", "ham"))
            if rng.random() < 0.2:
                project.upload_file(f"item,annotator,label\n{item},{annotator},{label}\n".encode())
            else:
                project.label_item(item, **{annotator: label})
            expected_labels[item, annotator] = label

    def hold_snapshots():
        while not is_done.is_set():
            with api.service.store.get_snapshot(project.slug) as snapshot:
                position = Selection(snapshot.projection, Filters()).projection.position
                is_done.wait(0.02)
                assert snapshot.projection.position == position

    readers = [executor.submit(hold_snapshots) for _ in range(2)]
    try:
        list(executor.map(write_labels, "abc"))
    finally:
        is_done.set()

    assert [reader.result() for reader in readers] == [None, None]
    assert project.get_current_labels() == expected_labels
    assert project.get_metric_value() == approx(recount.recount_alpha(expected_labels))


@pytest.mark.parametrize("as_of", [None, 2])
@pytest.mark.parametrize("step", ["read_settings", "iterate_labels"])
def test_a_project_that_is_deleted_while_it_loads_is_not_found(new_database, executor, monkeypatch, step, as_of):
    with InProcess(new_database()) as first, InProcess(first.database_url) as cold:
        project, read_rows = first.create_project(), getattr(LogRange, step)
        project.label_item("one", a="spam", b="ham")
        project.label_item("two", a="spam", b="spam")

        def read_after_deletion(*arguments):
            executor.submit(delete_project, first.service.store, project.slug).result(TIMEOUT_SECONDS)
            return read_rows(*arguments)

        monkeypatch.setattr(LogRange, step, read_after_deletion)
        with pytest.raises(NotFoundError), cold.service.store.get_snapshot(project.slug, as_of):
            pass

        assert not cold.service.store.is_cached(project.slug)

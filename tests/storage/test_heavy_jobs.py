"""Heavy jobs reserve their memory in the cache's budget, and small writes never wait for them."""

import gzip
import io
import itertools
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pyarrow.parquet
import pytest
from agreegate.core import limits
from agreegate.core.errors import UnavailableError
from agreegate.core.limits import MIB
from agreegate.ingest.files.upload_estimates import estimate_import_bytes
from agreegate.storage import cache_budget
from agreegate.storage.cache_budget import CacheBudget, Reservation
from agreegate.storage.heavy_jobs import HeavyJobQueue
from agreegate.storage.load_estimates import estimate_load_bytes

from tests.studio import LabelStudioSimulator
from tests.support import InProcess, wait_until

TIMEOUT_SECONDS = 30
SMALL_CSV = b"item,annotator,label\none,a,spam\n"


class RecordingCache:
    def __init__(self, budget):
        self.budget, self.evicted_slugs, self.granted_ids = budget, [], []

    def evict_project(self, slug):
        self.evicted_slugs.append(slug)

    def request_bytes(self, id, byte_count, slug=None, is_background=False):
        reservation = Reservation(id, byte_count, slug, is_background)
        self.budget.request_reservation(self, reservation, lambda: self.granted_ids.append(id))


@pytest.fixture
def executor():
    with ThreadPoolExecutor(limits.QUEUED_JOBS + 4) as running:
        yield running


def build_zip(content):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.csv", content)
    return output.getvalue()


def build_parquet(row_count):
    columns = {"item": ["one"] * row_count, "annotator": ["a"] * row_count, "label": ["spam"] * row_count}
    pyarrow.parquet.write_table(pyarrow.table(columns), output := io.BytesIO())
    return output.getvalue()


def test_heavy_jobs_run_one_at_a_time_and_a_full_queue_rejects_the_next(executor):
    budget, started_jobs = CacheBudget(100 * MIB), []
    queue = HeavyJobQueue(budget, RecordingCache(budget))

    def run_job(byte_count=MIB):
        with queue.admit_job(byte_count):
            started_jobs.append(byte_count)

    with ExitStack() as stack:
        stack.enter_context(queue.admit_job(MIB))
        stack.enter_context(queue.admit_job(MIB))  # reentrant
        jobs = [executor.submit(run_job) for _ in range(limits.QUEUED_JOBS + 1)]
        (rejected,) = wait_until(lambda: [job for job in jobs if job.done()])
        executor.submit(run_job, 1_000).result(TIMEOUT_SECONDS)

        assert isinstance(rejected.exception(), UnavailableError)
        assert (started_jobs, budget.reserved_bytes) == ([1_000], MIB)

    wait(jobs, TIMEOUT_SECONDS)
    assert (len(started_jobs), budget.reserved_bytes) == (limits.QUEUED_JOBS + 1, 0)


def test_reservations_that_fit_are_granted_together_and_the_others_in_order():
    cache = RecordingCache(budget := CacheBudget(800))
    for id, byte_count in enumerate([300, 300, 5_000, 10]):
        cache.request_bytes(id, byte_count)
    assert cache.granted_ids == [0, 1]

    budget.release_reservation(cache, 0)
    assert cache.granted_ids == [0, 1]
    budget.release_reservation(cache, 1)
    assert (cache.granted_ids, budget.reserved_bytes) == ([0, 1, 2], 700)
    budget.release_reservation(cache, 2)
    assert (cache.granted_ids, budget.reserved_bytes) == ([0, 1, 2, 3], 10)


def test_a_reservation_evicts_the_least_recently_used_projects_except_its_own():
    cache = RecordingCache(budget := CacheBudget(800))
    for slug in ("own", "old", "recent", "latest"):
        budget.record_size(cache, slug, 200)

    cache.request_bytes(0, 300, "own")
    assert (cache.evicted_slugs, budget.used_bytes) == (["old", "recent"], 400)

    budget.record_size(cache, "new", 200)
    assert cache.evicted_slugs == ["old", "recent", "latest"]


def test_a_background_job_does_not_at_once_evict_the_project_of_the_previous_job():
    cache = RecordingCache(budget := CacheBudget(800))
    cache.request_bytes(0, 700, "imported")
    cache.request_bytes(1, 600, is_background=True)
    budget.record_size(cache, "imported", 300)
    budget.release_reservation(cache, 0)
    assert (cache.granted_ids, cache.evicted_slugs) == ([0], [])

    cache.request_bytes(2, 100, is_background=True)
    assert (cache.granted_ids, cache.evicted_slugs) == ([0, 2], [])

    wait_until(lambda: cache.granted_ids == [0, 2, 1])
    assert cache.evicted_slugs == ["imported"]


def test_consecutive_jobs_neither_starve_a_background_job_nor_accumulate_timers(monkeypatch):
    monkeypatch.setattr(cache_budget, "_MAX_DEFERRAL_SECONDS", 0.3)
    cache, job_ids = RecordingCache(budget := CacheBudget(800)), itertools.count(1)
    budget.record_size(cache, "imported", 300)

    def run_job():
        cache.request_bytes(job_id := next(job_ids), 10, "imported")
        budget.release_reservation(cache, job_id)
        return cache.granted_ids

    run_job()
    thread_count = threading.active_count()
    cache.request_bytes(0, 600, is_background=True)
    for _ in range(20):
        run_job()

    assert threading.active_count() <= thread_count + 1
    wait_until(lambda: 0 in run_job())


def test_a_job_waits_for_a_background_snapshot_and_then_evicts_its_project(new_database):
    with InProcess(new_database(), cache_mb=8) as api:
        store, project = api.service.store, api.create_project()
        rows = "".join(f"{item:0100},a,spam\n" for item in range(10_000))
        project.upload_file(f"item,annotator,label\n{rows}".encode())
        project.get("/agreement")
        other = RecordingCache(store.cache.budget)

        with store.get_background_snapshot(project.slug) as (snapshot, _):
            other.request_bytes(0, 100 * MIB)
            assert (len(snapshot.projection.items), other.granted_ids) == (10_000, [])

        assert (other.granted_ids, store.is_cached(project.slug)) == ([0], False)
        store.cache.budget.release_reservation(other, 0)


def test_the_reservations_of_a_stopped_process_are_released():
    budget = CacheBudget(800)
    stopped, running = RecordingCache(budget), RecordingCache(budget)
    for id, cache in enumerate([stopped, stopped, running]):
        cache.request_bytes(id, 600)

    budget.remove_cache(stopped)

    assert (stopped.granted_ids, running.granted_ids, budget.reserved_bytes) == ([0], [2], 600)


def test_only_heavy_jobs_and_background_loads_wait_for_the_job_of_another_process(new_database, executor):
    with InProcess(new_database(), cache_mb=8) as api:
        store, project = api.service.store, api.create_project()
        rows = "".join(f"{item:0100},a,spam\n" for item in range(21_000))
        project.upload_file(f"item,annotator,label\n{rows}".encode())
        project.label_item("new", a="spam")
        with store.database.open_connection() as db:
            assert estimate_load_bytes(db, store.get_head(project.slug)) == pytest.approx(22.3e6, rel=0.01)
        (other := RecordingCache(store.cache.budget)).request_bytes(0, 100 * MIB)
        try:
            assert not store.is_cached(project.slug)
            earlier_read = executor.submit(project.get, "/labels", as_of=2)
            receipt = project.post("/webhooks/label-studio", LabelStudioSimulator().create_annotation(1, 1, "spam"))
            project.label_item("new", b="spam")

            assert wait([earlier_read], timeout=0.3).not_done
            assert (receipt["created"], store.is_loading(project.slug)) == (1, True)
            assert project.get("")["labels"] == 21_003
        finally:
            store.cache.budget.release_reservation(other, 0)

        assert earlier_read.result(TIMEOUT_SECONDS)["total"] == 21_000
        wait_until(lambda: not store.is_loading(project.slug))


@pytest.mark.parametrize("content", [gzip.compress(SMALL_CSV), build_zip(SMALL_CSV), build_parquet(1)], ids=len)
def test_a_small_compressed_upload_is_queued(api, project, executor, content):
    with api.service.store.heavy_jobs.admit_job(MIB):
        upload = executor.submit(project.upload_file, content)
        executor.submit(project.upload_file, SMALL_CSV.replace(b"one", b"two")).result(TIMEOUT_SECONDS)
        assert wait([upload], timeout=0.2).not_done

    assert upload.result(TIMEOUT_SECONDS)["created"] == 1


def test_the_estimate_of_a_compressed_file_follows_its_unpacked_size():
    text = SMALL_CSV * 100_000
    expected_bytes = estimate_import_bytes([("", text)], None)

    for content in (gzip.compress(text), build_zip(text)):
        assert estimate_import_bytes([("", io.BytesIO(content))], None) == pytest.approx(expected_bytes, rel=0.01)
    assert len(content := build_parquet(100_000)) < 64 * 1024
    assert estimate_import_bytes([("", content)], None) > expected_bytes


@pytest.mark.parametrize("content", [b"\x1f\x8b", b"PK\3\4 damaged", b"PAR1 damaged PAR1", b"\xd0\xcf\x11\xe0"])
def test_a_damaged_compressed_file_is_rejected_by_its_reader(project, content):
    assert project.upload_file(content, status=422)["detail"]

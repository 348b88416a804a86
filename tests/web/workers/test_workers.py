"""A real server's worker processes: their failures, their shared budget, and requests forwarded to them."""

import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from agreegate.core import limits
from agreegate.storage.database import Database
from prometheus_client.parser import text_string_to_metric_families

from tests.studio import LabelStudioSimulator
from tests.support import Server, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the server's processes in /proc")
CACHE_MB = 12


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"AGREEGATE_WORKERS": "2", "AGREEGATE_CACHE_MB": str(CACHE_MB)}
    with Server(tmp_path_factory.mktemp("workers"), **settings) as running:
        yield running


def read_samples(server, name, **labels):
    families = text_string_to_metric_families(server.http.get(f"{server.url}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]


def replace_workers(server):
    """Kill every worker, and wait for as many new ones."""
    old_pids = server.worker_pids
    for pid in old_pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(set(server.worker_pids) - set(old_pids)) == len(old_pids))
    wait_until(lambda: read_samples(server, "agreegate_workers") == [len(old_pids)])


@contextmanager
def suspend_workers(server):
    pids = server.worker_pids
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in set(pids) & set(server.worker_pids):
            os.kill(pid, signal.SIGCONT)


def upload_long_rows(project, item_count, column):
    """Give each item 5 kB of distinct characters in ``column``."""
    rows = "".join(f"{item},a,spam,{item:05000}\n" for item in range(item_count))
    project.upload_file(f"item,annotator,label,{column}\n{rows}".encode())


def count_worker_threads(server):
    return sum(len(list(Path(f"/proc/{pid}/task").iterdir())) for pid in server.worker_pids)


def test_labels_webhooks_and_agreement_need_no_worker(server):
    project, studio = server.create_project(), LabelStudioSimulator()

    with suspend_workers(server):
        project.label_item("one", a="spam", b="spam")
        receipt = project.post("/webhooks/label-studio", studio.create_annotation(1, 1, "spam"))

        assert (receipt["created"], project.get("/agreement")["items"], server.is_healthy()) == (1, 1, True)


def test_a_worker_sees_a_write_of_the_front_process_at_once_and_the_reverse(server):
    project = server.create_project()
    for count in range(1, 6):
        project.label_item(f"sent-{count}", a="spam", b="ham")
        assert project.get("")["items"] == 2 * count - 1

        project.upload_file(f"item,annotator,label\nfile-{count},a,spam\nfile-{count},b,spam\n".encode())
        assert project.get("/agreement")["items"] == 2 * count


def test_a_forwarded_request_is_counted_once_in_the_metrics(server):
    project, route = server.create_project(), "/api/v1/projects/<slug>/gold"
    project.get("/gold")

    assert read_samples(server, "agreegate_request_seconds_count", route=route, status="200") == [1]


def test_a_request_whose_worker_dies_gets_503_and_stores_nothing(server):
    project = server.create_project()
    content = b"item,annotator,label\none,a,spam\n"

    with ThreadPoolExecutor() as executor, Database(server.database_url).begin_transaction(project.slug):
        with pytest.raises(TimeoutError):
            (upload := executor.submit(project.request, "POST", "/imports", content=content)).result(1)
        replace_workers(server)

    response = upload.result()
    assert (response.status_code, response.headers["Content-Type"]) == (503, "application/problem+json")
    assert project.get_current_labels() == {}
    assert project.upload_file(content)["created"] == 1


def test_a_page_whose_worker_dies_gets_an_error_page(server):
    with ThreadPoolExecutor() as executor, suspend_workers(server):
        with pytest.raises(TimeoutError):
            (page := executor.submit(server.http.get, f"{server.url}/p/any/")).result(0.5)
        replace_workers(server)

    assert (page.result().status_code, page.result().headers["Content-Type"]) == (503, "text/html; charset=utf-8")


def test_a_worker_takes_requests_again_after_it_had_no_file_descriptor_left(server):
    replace_workers(server)  # new workers have no idle connection
    project, pids = server.create_project(), server.worker_pids
    original_limits = resource.prlimit(pids[0], resource.RLIMIT_NOFILE)
    try:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, original_limits[1]))
        assert project.request("GET", "").status_code == 503
    finally:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, original_limits)

    assert (project.get("")["items"], server.worker_pids) == (0, pids)


def test_a_download_whose_worker_dies_does_not_look_complete(server):
    project = server.create_project()
    upload_long_rows(project, 8_000, "text")

    with server.http.stream("GET", f"/projects/{project.slug}/labels.csv") as response:
        chunks = response.iter_bytes()
        next(chunks)
        replace_workers(server)

        with pytest.raises(httpx.TransportError):
            list(chunks)


def test_a_download_stops_when_its_client_disconnects(server):
    project = server.create_project()
    upload_long_rows(project, 8_000, "text")

    with server.http.stream("GET", f"/projects/{project.slug}/labels.csv") as response:
        next(chunks := response.iter_bytes())
        thread_count = count_worker_threads(server)
        assert next(chunks)

    wait_until(lambda: count_worker_threads(server) < thread_count)


def test_all_processes_share_one_budget(server):
    projects = [server.create_project() for _ in range(6)]
    for project in projects:
        ids = [f"{index:0500}" for index in range(2_000)]
        project.send_labels([{"item": id, "annotator": "a", "label": "spam", "strata": {"x": id}} for id in ids])
        project.label_item(ids[0], b="spam")

    for project in projects * 2:
        assert (project.get("")["labels"], project.get("/agreement")["items"]) == (2_001, 1)
        assert 2 * limits.MIB < read_samples(server, "agreegate_cached_bytes")[0] <= CACHE_MB * limits.MIB


def test_the_front_process_is_restarted_and_its_old_workers_exit(tmp_path):
    with Server(tmp_path, AGREEGATE_WORKERS="1") as server:
        project, old_pids = server.create_project(), server.serving_pids
        project.label_item("one", a="spam")

        os.kill(server.front_pid, signal.SIGKILL)

        wait_until(server.is_healthy, 90)
        wait_until(lambda: not any(map(is_running, old_pids)))
        assert project.get_current_labels() == {("one", "a"): "spam"}


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # empty for a zombie
    except OSError:
        return False


def test_a_signal_to_every_process_lets_a_forwarded_write_finish(tmp_path):
    with Server(tmp_path, AGREEGATE_WORKERS="1") as server, ThreadPoolExecutor() as executor:
        project, pids = server.create_project(), server.serving_pids
        with Database(server.database_url).begin_transaction(project.slug):
            upload = executor.submit(project.upload_file, b"item,annotator,label\none,a,spam\n")
            with pytest.raises(TimeoutError):
                upload.result(1)
            os.killpg(server.process.pid, signal.SIGTERM)
            with pytest.raises(TimeoutError):
                upload.result(1)

        assert (upload.result()["created"], server.process.wait(30)) == (1, 0)
        wait_until(lambda: not any(map(is_running, pids)))


def test_without_workers_one_process_answers_everything(tmp_path):
    with Server(tmp_path, AGREEGATE_WORKERS="0") as server:
        project = server.create_project()
        project.upload_file(b"item,annotator,label\none,a,spam\n")

        assert (project.get_current_labels(), server.worker_pids) == ({("one", "a"): "spam"}, [])


def test_a_heavy_job_runs_after_the_worker_that_reserved_the_whole_budget_has_died(server):
    blocked, project = server.create_project(), server.create_project()

    with ThreadPoolExecutor() as executor, Database(server.database_url).begin_transaction(blocked.slug):
        with pytest.raises(TimeoutError):
            executor.submit(upload_long_rows, blocked, 1_000, "text").result(1)
        replace_workers(server)

    upload_long_rows(project, 1_000, "text")
    assert project.get("")["labels"] == 1_000


def test_a_job_waits_until_the_job_of_another_worker_has_released_the_budget(server):
    blocked, project = server.create_project(), server.create_project()

    with ThreadPoolExecutor() as executor:
        with Database(server.database_url).begin_transaction(blocked.slug, is_staged=True):
            for uploading_project in (blocked, project):
                with pytest.raises(TimeoutError):
                    (upload := executor.submit(upload_long_rows, uploading_project, 1_000, "text")).result(1)
            assert project.label_item("one", a="spam")["created"] == 1
        upload.result(30)

    assert [blocked.get("")["labels"], project.get("")["labels"]] == [1_000, 1_001]

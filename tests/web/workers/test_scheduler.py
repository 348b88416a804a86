"""Which process gets a request."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.web.workers.placement import _KINDS_BY_ENDPOINT, Placement, RequestClassifier, RequestKind
from agreegate.web.workers.scheduler import Scheduler

from tests.support import InProcess, wait_until

READ, INCREMENTAL_READ, JOB = (
    Placement(kind, "", "one") for kind in (RequestKind.READ, RequestKind.INCREMENTAL_READ, RequestKind.JOB)
)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with InProcess(f"sqlite:///{tmp_path_factory.mktemp('scheduler')}/agreegate.db", worker_count=2) as api:
        guideline = {"version": "v1", "questions": [{"name": "label", "scale": "interval"}]}
        api.http.post("/projects", json={"slug": "one", "guideline": guideline}).raise_for_status()
        budget = api.service.store.cache.budget
        scheduler = Scheduler(api.service.settings, api.service.store, budget)
        scheduler.pool.start_workers()
        yield api, scheduler, budget
        scheduler.pool.stop_workers()
        wait_until(lambda: not scheduler.pool.workers)


def get_process(scheduler, placement):
    (assignment := scheduler.assign_request(placement)).end_request()
    return assignment.worker


@pytest.mark.parametrize(
    ("method", "path", "environ", "kind"),
    [
        ("POST", "/webhooks/label-studio", {"CONTENT_LENGTH": "9000000"}, RequestKind.FRONT),
        ("POST", "/webhooks/argilla", {}, RequestKind.FRONT),
        ("POST", "/labels", {"CONTENT_LENGTH": "100"}, RequestKind.FRONT),
        ("POST", "/labels", {"CONTENT_LENGTH": "9000000"}, RequestKind.JOB),
        ("POST", "/labels", {}, RequestKind.JOB),
        ("POST", "/imports", {"CONTENT_LENGTH": "100"}, RequestKind.JOB),
        ("GET", "/agreement", {}, RequestKind.INCREMENTAL_READ),
        ("GET", "/agreement", {"QUERY_STRING": "as_of=3"}, RequestKind.JOB),
        ("GET", "/agreement/trend", {}, RequestKind.READ),
        ("GET", "/unknown", {}, RequestKind.FRONT),
    ],
)
def test_requests_are_classified_by_route_and_size(running, method, path, environ, kind):
    app = running[0].app
    environ = {"REQUEST_METHOD": method, "PATH_INFO": f"/api/v1/projects/one{path}", **environ}

    assert RequestClassifier(app.url_map).classify_request(environ).kind is kind
    assert _KINDS_BY_ENDPOINT.keys() <= app.view_functions.keys()


def test_a_project_that_fits_only_once_is_read_where_it_is_cached(running, monkeypatch):
    _, scheduler, budget = running
    assert get_process(scheduler, INCREMENTAL_READ) is None
    assert get_process(scheduler, READ) is not None

    monkeypatch.setattr(budget, "max_bytes", budget.used_bytes)

    assert get_process(scheduler, READ) is None


def test_a_read_that_is_slow_twice_in_a_row_leaves_the_front_process(running):
    _, scheduler, _ = running
    placement, is_in_front = INCREMENTAL_READ._replace(query="bootstrap=true"), []
    for seconds in (1, 0.001, 1, 1):
        scheduler.record_front_read(placement, seconds)
        is_in_front.append(get_process(scheduler, placement) is None)

    assert is_in_front == [True, True, True, False]
    assert get_process(scheduler, INCREMENTAL_READ) is None


def test_a_read_that_queues_has_another_worker_load_the_project_but_a_write_does_not_queue(running):
    _, scheduler, budget = running
    first = scheduler.assign_request(READ)
    assert get_process(scheduler, JOB) is first.worker

    with ThreadPoolExecutor() as executor:
        second_worker = executor.submit(get_process, scheduler, READ).result(30)
    first.end_request()

    assert second_worker not in (None, first.worker)
    assert budget.is_cached(second_worker, "one")

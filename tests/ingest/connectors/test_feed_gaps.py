"""Deliveries in flight are no gap; lost deliveries block the gate until a sync."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from agreegate.core import timestamps
from agreegate.services import policies
from agreegate.services.connectors.feeds import IN_FLIGHT_TIMEOUT

from tests.gating import GOOD, get_outcome, post_release
from tests.ingest.connectors.test_label_studio import post_sync
from tests.studio import LabelStudioSimulator, deliver_webhooks

PASSED, BLOCKED = ("pass", []), ("insufficient", ["feed_gap"])


class Clock:
    """Replaces the service's clock, so that no assertion depends on the machine's speed."""

    def __init__(self):
        self.time = timestamps.get_now()

    def advance_time(self, microseconds):
        self.time += microseconds


class ConcurrentStudio(LabelStudioSimulator):
    """Dates annotations by ``service_clock`` plus ``skew``."""

    def __init__(self, service_clock, skew=0):
        super().__init__()
        self.service_clock, self.skew = service_clock, skew

    def advance_clock(self):
        self.service_clock.advance_time(1)
        return timestamps.format_iso(self.service_clock.time + self.skew)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timestamps, "get_now", lambda: clock.time)
    return clock


@pytest.fixture
def studio(project, clock):
    project.send_cross_table(GOOD)
    return ConcurrentStudio(clock)


def create_annotations(studio, *tasks):
    return [studio.create_annotation(task, "a", "spam") for task in tasks]


def test_an_out_of_order_delivery_is_no_gap(project, studio, clock):
    first, second = create_annotations(studio, 1, 2)

    deliver_webhooks(project, second)
    assert (get_outcome(project), project.get("/gate")["warnings"]) == (PASSED, [])

    deliver_webhooks(project, first)
    clock.advance_time(IN_FLIGHT_TIMEOUT)
    assert get_outcome(project) == PASSED


@pytest.mark.parametrize("skew", [0, 4 * timestamps.MINUTE])
def test_a_lost_delivery_blocks_after_the_timeout_while_others_arrive_and_a_sync_clears_it(
    project, studio, clock, skew
):
    studio.skew = skew
    deliver_webhooks(project, create_annotations(studio, 1, 2)[1])
    clock.advance_time(IN_FLIGHT_TIMEOUT - timestamps.SECOND)
    deliver_webhooks(project, *create_annotations(studio, 3))
    assert get_outcome(project) == PASSED

    clock.advance_time(timestamps.SECOND)
    deliver_webhooks(project, *create_annotations(studio, 4))
    assert get_outcome(project) == BLOCKED

    assert post_sync(project, studio)["created"] == 1
    assert get_outcome(project) == PASSED


def test_a_long_write_that_commits_during_the_gate_hides_no_lost_delivery(api, project, studio, clock, monkeypatch):
    deliver_webhooks(project, create_annotations(studio, 1, 2)[1])
    count_held, snapshot_opened, write_committed = policies.count_held, Event(), Event()

    def count_after_commit(snapshot):
        snapshot_opened.set()
        assert write_committed.wait(20)
        return count_held(snapshot)

    monkeypatch.setattr(policies, "count_held", count_after_commit)
    with ThreadPoolExecutor(1) as executor:
        with api.service.store.begin_write(project.slug, is_bulk=True) as writer:
            writer.take_position()
            clock.advance_time(timestamps.MINUTE)
            outcome = executor.submit(get_outcome, project)
            assert snapshot_opened.wait(20)
        write_committed.set()

    assert outcome.result() == BLOCKED


def test_a_project_that_is_deleted_during_the_gate_does_not_pass(project, studio, monkeypatch):
    deliver_webhooks(project, create_annotations(studio, 1, 2, 3)[2])
    count_held = policies.count_held

    def count_after_deletion(snapshot):
        with ThreadPoolExecutor(1) as executor:
            assert executor.submit(project.request, "DELETE", "").result().status_code == 204
        return count_held(snapshot)

    monkeypatch.setattr(policies, "count_held", count_after_deletion)
    assert project.get("/gate", 404)["detail"] == f"There is no project {project.slug!r}."


def test_a_gap_larger_than_the_other_annotators_can_explain_blocks_at_once(project, studio):
    deliver_webhooks(project, create_annotations(studio, 1, 2, 3)[2])

    assert get_outcome(project) == BLOCKED


def test_a_lost_deletion_blocks(project, studio, clock):
    deliver_webhooks(project, *create_annotations(studio, 1, 2))
    studio.delete_annotation(1)
    clock.advance_time(timestamps.MINUTE)
    deliver_webhooks(project, *create_annotations(studio, 3))
    clock.advance_time(IN_FLIGHT_TIMEOUT)

    assert get_outcome(project) == BLOCKED


def test_the_outdated_count_of_an_out_of_order_edit_is_no_gap(project, studio, clock):
    deliver_webhooks(project, *create_annotations(studio, 1))
    edit = studio.edit_annotation(1, "a", "ham")
    deliver_webhooks(project, *create_annotations(studio, 2), edit)
    clock.advance_time(IN_FLIGHT_TIMEOUT)

    assert get_outcome(project) == PASSED


@pytest.mark.parametrize(("delay", "expected"), [(timestamps.SECOND, PASSED), (IN_FLIGHT_TIMEOUT, BLOCKED)])
def test_an_earlier_position_keeps_the_last_verdict_that_it_had(project, studio, clock, delay, expected):
    first, second = create_annotations(studio, 1, 2)
    position = deliver_webhooks(project, second)["position"]
    clock.advance_time(delay)
    assert get_outcome(project) == expected

    deliver_webhooks(project, first)
    clock.advance_time(timestamps.HOUR)
    assert get_outcome(project, as_of=position) == expected


def test_a_release_waits_for_a_delivery_in_flight_and_is_blocked_if_it_is_lost(project, studio, clock, monkeypatch):
    deliver_webhooks(project, create_annotations(studio, 1, 2)[1])
    assert get_outcome(project) == PASSED
    monkeypatch.setattr(
        "agreegate.services.releases.creation.sleep",
        lambda seconds: clock.advance_time(int(seconds * timestamps.SECOND)),
    )

    assert [check["cause"] for check in post_release(project, status=409)["checks"] if check["cause"]] == ["feed_gap"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_reverting_the_exports_that_closed_a_gap_reopens_it(project, studio, clock, order):
    lost, delivered = create_annotations(studio, 1, 2)
    deliver_webhooks(project, delivered)
    import_ids = [project.upload_file(studio.build_export())["import_id"] for _ in order]

    for index, expected in zip(order, (PASSED, BLOCKED), strict=True):
        project.post(f"/imports/{import_ids[index]}/revert", {})
        clock.advance_time(IN_FLIGHT_TIMEOUT)
        assert get_outcome(project) == expected

    deliver_webhooks(project, lost, *create_annotations(studio, 3))
    clock.advance_time(IN_FLIGHT_TIMEOUT)
    assert get_outcome(project) == PASSED


def test_reverting_an_export_with_no_webhooks_opens_no_gap(project, studio, clock):
    create_annotations(studio, 1, 2)
    project.post(f"/imports/{project.upload_file(studio.build_export())['import_id']}/revert", {})
    clock.advance_time(IN_FLIGHT_TIMEOUT)
    assert get_outcome(project) == PASSED

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from agreegate.core import timestamps
from agreegate.core.errors import UnavailableError
from agreegate.services import erasure
from agreegate.services.alerts import checking
from agreegate.services.connectors import delivery_queue
from agreegate.services.connectors.delivery_queue import Delivery
from agreegate.services.summaries import refreshing
from agreegate.storage.database import Database
from agreegate.storage.operations import Origin, use_origin
from agreegate.storage.tables import metadata, queued_deliveries
from sqlalchemy import select
from standardwebhooks import Webhook

from tests.ingest.connectors.test_argilla import SECRET, build_export, build_webhook
from tests.ingest.connectors.test_label_studio import post_sync
from tests.services.alerts.receiver import Receiver
from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import InProcess, Server, parse_response, wait_until
from tests.web.dashboard.visiting import DashboardClient

WEBHOOK_PATH = "/webhooks/label-studio"


@contextmanager
def hold_project_lock(api, project):
    """Hold the lock as an import in another process does."""
    with Database(api.database_url).begin_transaction(project.slug, is_staged=True):
        yield


def enqueue_bodies(api, project, *bodies):
    """Leave ``bodies`` in the queue with no thread to apply them, as a crash does."""
    for body in bodies:
        delivery = Delivery("label-studio", body, {}, is_admin=False)
        delivery_queue.enqueue_delivery(api.service.store.database, project.slug, delivery)


def wait_for_empty_queue(project):
    wait_until(lambda: project.get("")["queued_deliveries"] == 0)


def dump_tables(api, *tables):
    with api.service.store.database.open_connection() as db:
        return str([db.execute(select(table)).all() for table in tables or metadata.sorted_tables])


def test_queued_deliveries_give_the_same_labels_as_direct_ones(api, project):
    studio, direct = LabelStudioSimulator(), api.create_project()
    bodies = [
        studio.create_annotation(1, 1, "spam"),
        studio.create_annotation(1, 2, "junk"),
        studio.edit_annotation(1, 1, "ham"),
        studio.create_annotation(2, 1, "ham"),
        studio.delete_annotation(3),
        studio.create_annotation(3, 2, "spam"),
    ]
    assert deliver_webhooks(direct, *bodies)["queued"] is False
    token = parse_response(api.http.post("/tokens", json={"role": "ingest", "name": "studio"}), 201)["token"]

    with hold_project_lock(api, project):
        receipts = [project.switch_client(api.as_token(token)).post(WEBHOOK_PATH, body, 202) for body in bodies]
        assert {(receipt["queued"], receipt["created"], receipt["position"]) for receipt in receipts} == {(True, 0, 1)}
        assert (project.get("")["queued_deliveries"], project.get_current_labels()) == (6, {})
        assert "studio-secret" not in dump_tables(api, queued_deliveries)
    wait_for_empty_queue(project)

    assert project.get_current_labels() == direct.get_current_labels() == {("1", "1"): "ham", ("3", "2"): "spam"}
    assert project.get("/held")["total"] == direct.get("/held")["total"] == 1
    assert project.get("/gate")["checks"] == direct.get("/gate")["checks"]
    assert {entry["actor"] for entry in project.list_all("/activity", operation="tool.webhook")} == {"studio"}


def test_a_delivery_waits_for_a_short_write_that_stalls(api, project):
    body, other_project = LabelStudioSimulator().create_annotation(1, 1, "spam"), api.create_project()

    with ThreadPoolExecutor() as pool, hold_project_lock(api, other_project):
        with Database(api.database_url).begin_transaction(project.slug):
            receipt = pool.submit(project.post, WEBHOOK_PATH, body)
            with pytest.raises(TimeoutError):
                receipt.result(0.7)

        assert (receipt.result()["created"], receipt.result()["queued"]) == (1, False)


def test_only_one_of_a_projects_waiting_deliveries_polls_for_the_lock(api, project, monkeypatch):
    studio, database, polling_threads = LabelStudioSimulator(), api.service.store.database, []
    bodies, has_long_write = (
        [studio.create_annotation(task, 1, "spam") for task in range(1, 9)],
        database.has_long_write,
    )

    def record_poll(slug):
        polling_threads.append(threading.get_ident())
        return has_long_write(slug)

    monkeypatch.setattr(database, "has_long_write", record_poll)
    with ThreadPoolExecutor(len(bodies)) as pool:
        with Database(api.database_url).begin_transaction(project.slug):
            receipts = [pool.submit(project.post, WEBHOOK_PATH, body) for body in bodies]
            wait_until(lambda: len(polling_threads) >= 4)
            assert len(set(polling_threads)) == 1

        assert [receipt.result()["created"] for receipt in receipts] == [1] * len(bodies)


def test_a_signed_delivery_is_queued_without_its_secret(api, project):
    parse_response(project.request("PUT", "/tools/argilla", json={"dataset": "reviews", "secret": SECRET}))
    content, now = json.dumps(build_webhook("ham", 5)), datetime.now(UTC)
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = Webhook(SECRET).sign("1", now, content)

    with hold_project_lock(api, project):
        anonymous = project.switch_client(api.as_token(None))
        parse_response(anonymous.request("POST", "/webhooks/argilla", content=content, headers=headers), 202)
        assert SECRET not in dump_tables(api, queued_deliveries)
    wait_for_empty_queue(project)

    assert project.get_current_labels() == {("r1", "u1"): "ham"}


def test_an_invalid_delivery_is_refused_instead_of_queued(api, project):
    with hold_project_lock(api, project):
        project.post(WEBHOOK_PATH, {"annotation": {}}, 422)
        assert project.get("")["queued_deliveries"] == 0


def test_a_queued_delivery_does_not_gain_admin_rights(api, project):
    project.post("/gold", {"labels": [{"item": "1", "label": "ham"}]})
    body, direct = LabelStudioSimulator().create_annotation(1, 1, "spam", ground_truth=True), api.create_project()
    direct.post("/gold", {"labels": [{"item": "1", "label": "ham"}]})
    sender = api.as_token(api.create_token("ingest"))
    direct.switch_client(sender).post(WEBHOOK_PATH, body)

    with hold_project_lock(api, project):
        project.switch_client(sender).post(WEBHOOK_PATH, body, 202)
    project.get("/gate")

    assert [row["label"] for row in project.list_all("/gold")] == ["ham"]
    assert project.list_all("/held") == direct.list_all("/held")


@pytest.mark.parametrize("path", ["/gate", "/releases"])
def test_a_verdict_waits_for_the_queue(api, project, path):
    project.send_cross_table({("spam", "spam"): 30, ("ham", "ham"): 30})
    passed = project.get("/gate")
    assert passed["verdict"] == "pass"
    enqueue_bodies(api, project, LabelStudioSimulator().create_annotation(1, 1, "junk"))

    with ThreadPoolExecutor() as pool:
        with hold_project_lock(api, project):
            arguments = (project.get, path) if path == "/gate" else (project.post, path, {"name": "1"}, 409)
            result = pool.submit(*arguments)
            assert project.get("/gate", as_of=passed["position"])["verdict"] == "pass"
            with pytest.raises(TimeoutError):
                result.result(0.2)

        assert result.result()["verdict"] == "insufficient"


def test_an_alert_reports_no_pass_that_ignores_the_queue(new_database):
    with InProcess(new_database(), alert_allow=("127.0.0.1",)) as api, Receiver() as receiver:
        project, store = api.create_project(), api.service.store
        project.post("/alerts/targets", {"url": receiver.url, "events": ["gate.changed"]}, 201)
        project.send_cross_table({("spam", "spam"): 30, ("ham", "ham"): 30})
        enqueue_bodies(api, project, LabelStudioSimulator().create_annotation(1, 1, "junk"))

        now = timestamps.get_now()
        checking.check_targets(store, *checking.list_due_targets(store, now), now)

        assert (project.list_all("/alerts"), project.get("/gate")["verdict"]) == ([], "insufficient")


def test_the_project_list_shows_no_pass_that_ignores_the_queue(new_database):
    with InProcess(new_database()) as api:
        queued, idle, store = api.create_project(), api.create_project(), api.service.store
        for project in (queued, idle):
            project.send_cross_table({("spam", "spam"): 30, ("ham", "ham"): 30})
        for due_project in refreshing.list_due_projects(store, timestamps.get_now()):
            refreshing.refresh_summary(store, due_project)

        enqueue_bodies(api, queued, LabelStudioSimulator().create_annotation(1, 1, "junk"))

        rows = parse_response(api.http.get("/projects"))["results"]
        verdicts = {row["slug"]: (row["verdict"], row["summary"]["stale"]) for row in rows}
        assert verdicts == {queued.slug: (None, True), idle.slug: ("pass", False)}


def test_the_queue_keeps_its_order_when_a_replica_has_an_earlier_clock(api, project, monkeypatch):
    studio, now = LabelStudioSimulator(), timestamps.get_now()
    for task in (1, 2, 3):
        with monkeypatch.context() as patch:
            patch.setattr(timestamps, "get_now", lambda task=task: now - task * timestamps.SECOND)
            enqueue_bodies(api, project, studio.create_annotation(task, 1, "spam"))

    project.get("/gate")

    with api.service.store.get_snapshot(project.slug) as snapshot:
        assert list(snapshot.projection.items) == ["1", "2", "3"]


@pytest.mark.parametrize("error", [MemoryError(), OSError("Too many open files")])
def test_a_delivery_stays_queued_when_the_process_is_at_a_resource_limit(api, project, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    enqueue_bodies(api, project, LabelStudioSimulator().create_annotation(1, 1, "spam"))
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(api.service.store, "begin_write", raise_error)
        delivery_queue.apply_queued_deliveries(api.service.store, project.slug)

    project.get("/gate")

    assert project.get_current_labels() == {("1", "1"): "spam"}


def test_a_delivery_stays_queued_when_the_process_is_at_its_thread_limit(api, project, monkeypatch):
    def raise_error(_):
        raise RuntimeError("can't start new thread")

    store = api.service.store
    enqueue_bodies(api, project, LabelStudioSimulator().create_annotation(1, 1, "spam"))
    with hold_project_lock(api, project), monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(threading.Thread, "start", raise_error)
        with InProcess(api.database_url) as replica:
            delivery_queue.apply_queued_deliveries(replica.service.store, project.slug)

    assert delivery_queue.apply_queued_deliveries(store, project.slug)
    assert project.get_current_labels() == {("1", "1"): "spam"}


def test_a_webhook_is_queued_when_the_process_is_at_its_thread_limit(api, project, monkeypatch):
    def raise_error(_):
        raise RuntimeError("can't start new thread")

    body = LabelStudioSimulator().create_annotation(1, 1, "spam")
    with hold_project_lock(api, project), monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", raise_error)
        assert project.post(WEBHOOK_PATH, body, 202)["queued"]

    api.service.webhooks.resume_queues()
    wait_for_empty_queue(project)
    assert project.get_current_labels() == {("1", "1"): "spam"}


def test_a_delivery_that_was_read_before_an_erasure_does_not_restore_its_actor(api, project, monkeypatch):
    studio, store, read_first_row = LabelStudioSimulator(), api.service.store, delivery_queue._read_first_row
    deliver_webhooks(project, studio.create_annotation(1, "queued-actor", "spam"))
    with use_origin(Origin("queued-actor")):
        enqueue_bodies(api, project, studio.create_annotation(2, 1, "ham"))

    def read_row_and_erase(*arguments):
        row = read_first_row(*arguments)
        monkeypatch.setattr(delivery_queue, "_read_first_row", read_first_row)
        erasure.erase_annotator(store, project.slug, "queued-actor")
        return row

    monkeypatch.setattr(erasure, "apply_queued_deliveries", lambda *_: False)  # the queue's thread gets the lock first
    monkeypatch.setattr(delivery_queue, "_read_first_row", read_row_and_erase)
    delivery_queue.apply_queued_deliveries(store, project.slug)

    assert "queued-actor" not in dump_tables(api)
    assert project.get_current_labels()["2", "1"] == "ham"


def test_a_new_delivery_does_not_overtake_the_queue(api, project):
    studio = LabelStudioSimulator()
    enqueue_bodies(api, project, *(studio.create_annotation(task, 1, "spam") for task in (1, 2, 3)))

    project.request("POST", WEBHOOK_PATH, json=studio.create_annotation(4, 1, "ham")).raise_for_status()
    wait_for_empty_queue(project)

    with api.service.store.get_snapshot(project.slug) as snapshot:
        assert list(snapshot.projection.items) == ["1", "2", "3", "4"]


def test_replicas_apply_each_delivery_once(api, project):
    studio = LabelStudioSimulator()
    enqueue_bodies(api, project, *(studio.create_annotation(task, 1, "spam") for task in range(1, 21)))

    with InProcess(api.database_url) as replica, ThreadPoolExecutor() as pool:
        views = [project, project.switch_client(replica.http)] * 2
        positions = list(pool.map(lambda view: view.get("/gate")["position"], views))

    assert (positions, len(project.get_current_labels())) == ([21] * 4, 20)


def test_a_refused_delivery_blocks_the_gate_but_not_the_queue(api, project):
    enqueue_bodies(api, project, {"project": {}}, LabelStudioSimulator().create_annotation(1, 1, "spam"))

    assert has_feed_gap(project)

    assert project.get_current_labels() == {("1", "1"): "spam"}
    summaries = [entry["summary"] for entry in project.list_all("/activity", operation="tool.webhook")]
    assert summaries[1:] == [{"tool": "label-studio", "refused": 1}]
    assert "Queued deliveries that were refused" in DashboardClient(api).get_text(f"/p/{project.slug}/activity")


def has_feed_gap(project):
    return "feed_gap" in [check["cause"] for check in project.get("/gate")["checks"]]


def test_a_sync_repairs_a_refused_delivery_only_if_it_began_afterwards(api, project):
    studio, earlier_position = LabelStudioSimulator(), project.get("")["position"]
    studio.create_annotation(1, 1, "spam")
    enqueue_bodies(api, project, {"project": {}})
    assert has_feed_gap(project)

    post_sync(project, studio, earlier_position)
    assert has_feed_gap(project)
    post_sync(project, studio)
    assert not has_feed_gap(project)


def test_a_refused_argilla_delivery_blocks_the_gate_until_a_later_export_is_imported(api, project, monkeypatch):
    def raise_error(*_, **__):
        raise ValueError

    delivery = Delivery("argilla", build_webhook("ham", 30), {"dataset": "reviews"}, is_admin=False)
    delivery_queue.enqueue_delivery(api.service.store.database, project.slug, delivery)
    monkeypatch.setattr(delivery_queue, "receive_events", raise_error)
    assert has_feed_gap(project)

    for export in (build_export("flat"), build_export("api", "spam", second=1)):
        project.upload_file(export)
        assert has_feed_gap(project)
    project.upload_file(build_export("api", "ham", second=29))  # a webhook's time follows its response's
    assert not has_feed_gap(project)

    project.post("/imports/3/revert", {})
    assert has_feed_gap(project)


def test_the_gate_command_suggests_an_import_for_a_tool_that_has_no_sync(server):
    project = server.create_project()
    delivery = Delivery("argilla", {"type": "response.created"}, {"dataset": "reviews"}, is_admin=False)
    delivery_queue.enqueue_delivery(Database(server.database_url), project.slug, delivery)

    output = server.run("gate", project.slug).stdout

    assert "1 change in argilla arrived without content or could not be stored." in output
    assert f"agreegate import {project.slug} FILE" in output


def test_erasure_and_deletion_leave_no_queued_delivery(api, project):
    studio, deleted = LabelStudioSimulator(), api.create_project()
    deliver_webhooks(project, studio.create_annotation(1, "queued-person", "spam"))
    for target in (project, deleted):
        enqueue_bodies(api, target, studio.create_annotation(2, "queued-person", "ham"))

    alias = project.post("/annotators/erase", {"id": "queued-person"})["id"]
    deleted.request("DELETE", "").raise_for_status()

    assert "queued-person" not in dump_tables(api)
    assert project.get_current_labels() == {("1", alias): "spam", ("2", alias): "ham"}


@pytest.mark.parametrize(("language", "expected"), [("en", "not counted yet: 1."), ("zh", "尚未计入的推送：1 条")])
def test_pages_say_that_deliveries_are_queued(api, project, language, expected):
    client = DashboardClient(api, **{"Accept-Language": language})
    enqueue_bodies(api, project, LabelStudioSimulator().create_annotation(1, 1, "spam"))

    assert expected in client.get_text(f"/p/{project.slug}/")
    project.get("/gate")
    assert expected not in client.get_text(f"/p/{project.slug}/")


def test_a_queued_delivery_survives_a_kill(tmp_path, new_database):
    with Server(tmp_path, new_database()) as server:
        project = server.create_project()
        with hold_project_lock(server, project):
            project.post(WEBHOOK_PATH, LabelStudioSimulator().create_annotation(1, 1, "spam"), 202)
            assert "not counted yet: 1\n" in server.run("project", "show", project.slug).stdout
            server.kill()
        server.start()

        wait_until(lambda: project.get_current_labels() == {("1", "1"): "spam"})

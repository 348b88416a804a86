import pytest
from agreegate.core import timestamps
from agreegate.services.alerts import outbox
from agreegate.storage.tables import alerts

from tests.services.alerts.receiver import Receiver
from tests.support import InProcess, parse_response
from tests.web.dashboard.visiting import DashboardClient, extract_text


@pytest.fixture
def api(new_database):
    with InProcess(new_database(), alert_allow=("127.0.0.1",)) as running:
        yield running


def send_test_alert(project, target):
    return project.post(f"/alerts/targets/{target['id']}/test?wait=true", None, 202)


def test_a_target_is_named_and_renamed(api, project):
    with Receiver() as receiver:
        target = project.post("/alerts/targets", {"url": receiver.url, "name": "值班"}, 201)
    path = f"/alerts/targets/{target['id']}"

    assert (target["name"], target["error"], target["last_attempt_at"]) == ("值班", None, None)
    assert parse_response(project.request("PATCH", path, json={"name": "On call"}))["name"] == "On call"
    assert api.create_project().request("PATCH", path, json={"name": None}).status_code == 404
    assert [row["name"] for row in project.list_all("/alerts/targets")] == ["On call"]


def test_a_test_alert_is_attempted_once_and_sets_the_targets_status(project):
    with Receiver(500) as receiver:
        target = project.post("/alerts/targets", {"url": receiver.url}, 201)
        failed = send_test_alert(project, target)
        assert (failed["status"], failed["attempts"], failed["next_attempt_at"]) == ("failed", 1, None)
        assert project.list_all("/alerts/targets")[0]["error"] == failed["error"] == "The receiver returned 500."

        delivered = send_test_alert(project, target)

    (status,) = project.list_all("/alerts/targets")
    assert (status["error"], status["last_attempt_at"]) == (None, delivered["delivered_at"])
    assert [request.headers["webhook-id"] for request in receiver.received] == [failed["id"], delivered["id"]]


def test_the_first_failure_is_shown_and_a_delivered_test_ends_the_backoff(api, project):
    database, page = api.service.store.database, f"/p/{project.slug}/alerts"
    with Receiver(503) as receiver:
        target = project.post("/alerts/targets", {"url": receiver.url}, 201)
        queued = project.post(f"/alerts/targets/{target['id']}/test", None, 202)
        outbox.deliver_alert(database, api.service.settings, outbox.claim_alert(database))
        with database.begin_transaction() as db:  # as after many failures
            db.execute(alerts.update().values(next_attempt_at=timestamps.get_now() + timestamps.HOUR))

        text = DashboardClient(api).get_text(page)
        assert "Failing The receiver returned 503." in text
        assert "Failed, will retry The receiver returned 503. Next attempt:" in text
        assert "接收方返回了 503。" in DashboardClient(api, **{"Accept-Language": "zh"}).get_text(page)
        assert send_test_alert(project, target)["status"] == "delivered"

    assert outbox.claim_alert(database).message_id == queued["id"]


def test_a_test_alert_ignores_retry_after_but_keeps_it_for_pending_alerts(api, project):
    with Receiver(429, retry_after="600") as receiver:
        target = project.post("/alerts/targets", {"url": receiver.url}, 201)
        project.post(f"/alerts/targets/{target['id']}/test", None, 202)
        assert [send_test_alert(project, target)["status"] for _ in range(2)] == ["failed", "delivered"]

    assert outbox.claim_alert(api.service.store.database) is None


@pytest.mark.parametrize(
    ("field", "value"), [("url", "example"), ("policy", "missing"), ("silence_hours", "0"), ("name", "x" * 513)]
)
def test_the_form_shows_an_error_beside_its_field_and_keeps_the_input(api, project, field, value):
    with Receiver() as receiver:
        fields = {"form_id": "add", "url": receiver.url, "labels.held": "on", field: value}
        page = DashboardClient(api).post(f"/p/{project.slug}/alerts", fields, status=None)

    assert f'data-field="{field}"' in page.text
    assert f'name="{field}" value="{value}"' in page.text
    assert f"/{field}" not in extract_text(page)
    assert project.list_all("/alerts/targets") == []

import shutil
import sqlite3
import ssl
import subprocess
from contextlib import closing

import pytest
from agreegate.core import timestamps
from agreegate.core.settings import Settings
from agreegate.services.alerts import checking, outbox
from agreegate.services.alerts.addresses import BlockedAddressError, Destination
from agreegate.services.alerts.formats import FORMATS
from agreegate.services.alerts.sending import send_alert
from agreegate.services.alerts.watcher import Watcher
from agreegate.storage.tables import alerts
from standardwebhooks import Webhook
from werkzeug.http import http_date

from tests.services.alerts.receiver import DRIP, Receiver
from tests.support import InProcess, Server, parse_response, wait_until

AGREED = {("spam", "spam"): 30, ("ham", "ham"): 30}
LOOPBACK = Settings(alert_allow=("127.0.0.0/8", "localhost"))
FAST_POLLING = {"AGREEGATE_ALERT_ALLOW": "127.0.0.1", "AGREEGATE_ALERT_SECONDS": "0.1"}


def send_request(url, settings=LOOPBACK, **options):
    failure = send_alert(FORMATS["webhook"], url, "whsec_c2VjcmV0", "msg_1", {}, settings, **options)
    return failure and failure.message


def find_latest_alert(project, **expected):
    matches = project.list_all("/alerts")[:1]
    return matches and expected.items() <= matches[0].items() and matches[0]


@pytest.fixture
def loopback_api(new_database):
    with InProcess(new_database(), alert_allow=("127.0.0.1",)) as api:
        yield api


def test_an_alert_survives_two_failures_and_a_restart_of_both_replicas_under_one_id(new_database, tmp_path):
    database = new_database()
    with (
        Receiver(500, 503) as receiver,
        Server(tmp_path, database, **FAST_POLLING) as one,
        Server(tmp_path, database, **FAST_POLLING) as two,
    ):
        project = one.create_project()
        target = project.post("/alerts/targets", {"url": receiver.url}, 201)
        project.switch_client(two.http).send_cross_table(AGREED)
        wait_until(lambda: find_latest_alert(project, error="The receiver returned 503."))
        one.kill(), two.kill()
        assert len(receiver.received) == 2

        two.start(wait=False), one.start()
        alert = wait_until(lambda: find_latest_alert(project, status="delivered"))

        assert (len(project.list_all("/alerts")), alert["attempts"]) == (1, 3)
        assert [request.headers["webhook-id"] for request in receiver.received] == [alert["id"]] * 3
        payload = Webhook(target["secret"]).verify(receiver.received[-1].body, receiver.received[-1].headers)
        assert (payload["type"], payload["data"]["verdict"]) == ("gate.changed", "pass")


def test_alerts_are_managed_from_the_command_line_and_the_server_still_stops_cleanly(tmp_path):
    with Receiver(404) as broken, Receiver() as chat, Server(tmp_path, **FAST_POLLING) as server:
        slug = server.create_project().slug
        assert "whsec_" in server.run("alerts", "add", slug, broken.url).stdout
        server.run("alerts", "add", slug, chat.url, "--format", "slack", "--event", "labels.held")

        failed, passed = server.run("alerts", "test", slug, 1), server.run("alerts", "test", slug, 2)

        assert (passed.returncode, chat.received[0].json["text"].startswith(f"Agreegate, {slug}: ")) == (0, True)
        assert (failed.returncode, "returned 404" in failed.stderr) == (2, True)
        assert "delivered" in server.run("alerts", "list", slug).stdout
        server.run("alerts", "remove", slug, 1)
        output = server.run("alerts", "targets", slug).stdout
        assert str(chat.port) in output and str(broken.port) not in output
        server.process.terminate()
        assert server.process.wait(20) == 0
        assert "s3cret" not in output + server.log.read_text()


def test_only_administrators_see_or_set_targets_and_only_their_projects(loopback_api):
    project, other = loopback_api.create_project(), loopback_api.create_project()
    with Receiver() as receiver:
        target = project.post("/alerts/targets", {"url": receiver.url}, 201)
        reviewer = project.switch_client(loopback_api.as_token(loopback_api.create_token("review")))
        reviewer.post("/alerts/targets", {"url": receiver.url}, 403)

    reviewer.get("/alerts/targets", 403)
    assert not {"url", "secret"} & project.list_all("/alerts/targets")[0].keys()
    assert other.request("DELETE", f"/alerts/targets/{target['id']}").status_code == 404
    parse_response(project.request("POST", f"/alerts/targets/{target['id']}/test"), 202)
    assert project.request("DELETE", "").status_code == 204


def test_alerts_of_one_type_arrive_in_order_and_fail_after_max_attempts(loopback_api):
    project, database = loopback_api.create_project(), loopback_api.service.store.database
    with Receiver(*[500] * outbox.MAX_ATTEMPTS) as receiver:
        id = project.post("/alerts/targets", {"url": receiver.url}, 201)["id"]
        first, second = (
            parse_response(project.request("POST", f"/alerts/targets/{id}/test"), 202)["id"] for _ in range(2)
        )

        while alert := outbox.claim_alert(database):
            assert outbox.claim_alert(database) is None
            outbox.deliver_alert(database, LOOPBACK, alert)
            with database.begin_transaction() as db:  # instead of waiting out the backoff
                db.execute(alerts.update().where(alerts.c.next_attempt_at.is_not(None)).values(next_attempt_at=1))

    assert [request.headers["webhook-id"] for request in receiver.received] == [first] * outbox.MAX_ATTEMPTS + [second]
    assert [alert["status"] for alert in project.list_all("/alerts")] == ["delivered", "failed"]


@pytest.mark.parametrize(
    ("header", "expected_seconds"),
    [("120", 120), ("date", 600), ("9" * 400, 86400), ("-5", 1), ("x", 1)],
    ids=lambda value: str(value)[:8],
)
def test_retry_after_delays_all_of_a_targets_alerts(loopback_api, monkeypatch, header, expected_seconds):
    project, database = loopback_api.create_project(), loopback_api.service.store.database
    now = timestamps.get_now() // timestamps.SECOND * timestamps.SECOND
    monkeypatch.setattr(timestamps, "get_now", lambda: now)
    with Receiver(
        429, retry_after=http_date(now // timestamps.SECOND + 600) if header == "date" else header
    ) as receiver:
        path = f"/alerts/targets/{project.post('/alerts/targets', {'url': receiver.url}, 201)['id']}/test"
        project.post(path, None, 202)
        project.post(path, None, 202)
        outbox.deliver_alert(database, LOOPBACK, outbox.claim_alert(database))
        project.post(path, None, 202)

    retry_at = timestamps.format_iso(now + expected_seconds * timestamps.SECOND)
    others_at = retry_at if expected_seconds > 1 else timestamps.format_iso(now)
    assert [alert["next_attempt_at"] for alert in project.list_all("/alerts")] == [others_at, others_at, retry_at]


def test_a_410_disables_the_target(loopback_api):
    project, store = loopback_api.create_project(), loopback_api.service.store
    with Receiver(410) as receiver:
        path = f"/alerts/targets/{project.post('/alerts/targets', {'url': receiver.url}, 201)['id']}/test"
        project.post(path, None, 202)
        project.post(path, None, 202)
        project.send_cross_table(AGREED)
        (stale_targets,) = checking.list_due_targets(store, timestamps.get_now())
        outbox.deliver_alert(store.database, LOOPBACK, outbox.claim_alert(store.database))

    for targets in (stale_targets, *checking.list_due_targets(store, timestamps.get_now())):
        checking.check_targets(store, targets, timestamps.get_now())
    assert [alert["status"] for alert in project.list_all("/alerts")] == ["failed", "failed"]
    assert [target["disabled"] for target in project.list_all("/alerts/targets")] == [True]


def test_watching_resumes_after_the_database_fails(tmp_path, caplog):
    url, options = f"sqlite:///{tmp_path}/db", {"alert_allow": ("127.0.0.1",), "alert_seconds": 0.02}
    with Receiver() as receiver, InProcess(url, **options) as api, closing(sqlite3.connect(tmp_path / "db")) as db:
        project = api.create_project()
        project.post("/alerts/targets", {"url": receiver.url}, 201)
        project.send_cross_table(AGREED)
        db.execute("ALTER TABLE alert_targets RENAME TO away")
        watcher = Watcher(api.service.store, api.service.settings).start_alerts()
        wait_until(lambda: len(caplog.records) == 2)

        db.execute("ALTER TABLE away RENAME TO alert_targets")

        wait_until(lambda: receiver.received)
        watcher.stop()
        assert len(caplog.records) == 2


def test_loopback_is_refused_by_default_when_a_target_is_added_and_at_every_attempt(project):
    with Receiver() as receiver:
        for host in ("127.0.0.1", "localhost", "2130706433"):
            url = receiver.url.replace("127.0.0.1", host)
            assert "AGREEGATE_ALERT_ALLOW" in project.post("/alerts/targets", {"url": url}, 422)["detail"]
            assert "private address" in send_request(url, Settings())

    assert receiver.received == []


@pytest.mark.parametrize(
    "address",
    [
        "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "240.0.0.1",
        "::1", "::", "fd00::1", "fe80::1", "fec0::1", "ff0e::1", "::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::10.1.2.3",
        "2002:a01:203::",
    ],
)  # fmt: skip
def test_no_private_range_passes_the_address_check(address):
    with pytest.raises(BlockedAddressError, match="private"):
        Destination.from_url("https://hooks.example/x").check_address(address, ["192.0.2.0/24", "other.example"])


def test_a_public_address_needs_https_and_the_allow_list_takes_names_and_networks():
    secure, plain = Destination.from_url("https://Hooks.example/x"), Destination.from_url("http://hooks.example/x")

    assert secure.check_address("1.2.3.4", []) is secure.check_address("2600::1", []) is None
    assert plain.check_address("10.1.2.3", ["10.0.0.0/8"]) is plain.check_address("10.1.2.3", ["hooks.example"]) is None
    with pytest.raises(BlockedAddressError, match="Use https"):
        plain.check_address("1.2.3.4", [])


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hooks.example",
        "ftp://a.example:21",
        "https://",
        "https://a:b@c.example",
        "https://a:x",
        "https://[a",
        "https://a..b",
    ],
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(BlockedAddressError):
        Destination.from_url(url)


def test_a_redirect_is_not_followed():
    with Receiver(307) as receiver:
        assert "Redirects are not followed" in send_request(receiver.url)

    assert len(receiver.received) == 1


def test_a_slow_response_times_out():
    with Receiver(DRIP) as receiver:
        assert send_request(receiver.url, timeout=0.3) == "The receiver did not respond in time."


def test_a_proxy_is_used_only_when_the_operator_names_it(monkeypatch):
    with Receiver() as receiver, Receiver() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        assert (send_request(receiver.url), proxy.received) == (None, [])

        proxy_settings = Settings(alert_allow=LOOPBACK.alert_allow, alert_proxy=f"http://u:p@127.0.0.1:{proxy.port}")
        assert send_request(receiver.url, proxy_settings) is None

    assert [request.path for request in proxy.received] == [f"127.0.0.1:{receiver.port}", "/hook/s3cret"]
    assert proxy.received[0].headers["Proxy-Authorization"] == "Basic dTpw"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate_against_the_name_in_the_url(tmp_path, monkeypatch):
    request = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Receiver(tls=tls) as receiver:
        assert "certificate" in send_request(f"https://localhost:{receiver.port}/")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert "certificate" in send_request(f"https://127.0.0.1:{receiver.port}/")
        assert send_request(f"https://localhost:{receiver.port}/警报?a=b c") is None

    (received,) = receiver.received
    assert (received.path, received.headers["Host"]) == ("/%E8%AD%A6%E6%8A%A5?a=b%20c", f"localhost:{receiver.port}")


def test_users_names_stay_text_in_slack():
    name = "<!channel> @here <https://a.example|b> [c](https://d.example) &"

    message = FORMATS["slack"].build_body({"data": {"project": "p", "text": name}})

    assert not any(markup in message["text"] for markup in ("<", ">", "@here", "](")) and message["mrkdwn"] is False

import json
import os
import re

import httpx
import pytest
from pytest import approx

from tests import recount
from tests.postgresql import find_binaries
from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import ADMIN_TOKEN, Server, parse_response, wait_until


def test_the_first_start_prints_an_administrators_token_and_later_ones_do_not(tmp_path):
    with Server(tmp_path, AGREEGATE_ADMIN_TOKEN="") as server:
        server.kill()
        server.start()

        (token,) = re.findall(r"AGREEGATE_TOKEN=(\S+)", server.log.read_text())
        parse_response(server.as_token(token).get("/tokens"))
        parse_response(server.http.get("/tokens"), 401)


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({}, "Cannot listen"),
        ({"AGREEGATE_ADMIN_TOKEN": "short"}, "at least 16"),
        ({"AGREEGATE_CACHE_MB": "lots"}, "whole number"),
    ],
)
def test_a_server_that_cannot_start_says_why(server, environment, cause):
    result = server.run("serve", "--port", server.port, **environment)

    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (2, True, False)


def test_the_worker_exits_when_only_its_parent_is_killed(tmp_path):
    def is_gone():
        try:
            httpx.get(f"{server.url}/healthz", trust_env=False)
        except httpx.TransportError:
            return True

    with Server(tmp_path) as server:
        server.http.close()
        server.process.kill()
        wait_until(is_gone)


def test_logs_and_metrics_hold_neither_secrets_nor_users_text(tmp_path):
    with Server(tmp_path, AGREEGATE_LOG_LEVEL="debug") as server:
        project, studio = server.create_project(), LabelStudioSimulator()
        studio.create_task(1, text="private words")
        deliver_webhooks(project, studio.create_annotation(1, 1, "junk"))
        project.label_item("one", status=422, a="private words")
        project.get("/labels", item="private words")
        metrics = server.http.get(f"{server.url}/metrics").text
        parse_response(server.as_token(None).get(f"{server.url}/metrics"), 401)

    log = server.log.read_text()
    requests = [json.loads(line) for line in log.splitlines()[1:]]
    assert (project.slug, 422) in [(request.get("project"), request.get("status")) for request in requests]
    assert (
        'agreegate_request_seconds_count{method="POST",route="/api/v1/projects/<slug>/labels",status="422"} 1'
        in metrics
    )
    assert not any(secret in log + metrics for secret in ("private", ADMIN_TOKEN))
    assert not any(b"studio-secret" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())


def test_a_backup_restored_under_a_running_service_gives_the_earlier_estimates(tmp_path, new_database):
    url = new_database()
    with Server(tmp_path, url, PATH=f"{find_binaries()}{os.pathsep}{os.environ['PATH']}") as server:
        project = server.create_project()
        project.send_cross_table({("spam", "spam"): 5, ("spam", "ham"): 2, ("ham", "ham"): 4})
        backed_up = project.get_current_labels()
        assert server.run("backup", "copy").returncode == 0
        position = project.send_cross_table({("spam", "ham"): 9}, "lost")["position"]
        project.get_metric_value()

        assert server.run("restore", "copy", "--yes").returncode == 0
        with Server(tmp_path, url) as replica:
            # The same position now stands for other labels.
            assert project.switch_client(replica.http).label_item("new", a="ham", b="ham")["position"] == position

        assert project.get_current_labels() == backed_up | {("new", "a"): "ham", ("new", "b"): "ham"}
        assert project.get_metric_value() == approx(recount.recount_alpha(project.get_current_labels()))
        assert [
            server.run(*command).returncode for command in (("backup", "copy"), ("restore", server.log, "--yes"))
        ] == [2, 2]
        assert len(project.get_current_labels()) == len(backed_up) + 2

"""The topology of docker-compose.yml as plain processes, with nginx and the real configuration."""

import re
import subprocess
from pathlib import Path

import httpx
from agreegate.core import settings

from tests.postgresql import find_free_port
from tests.services.operations.load import Load
from tests.services.operations.programs import require_program
from tests.support import ADMIN_TOKEN, Api, Server, wait_until

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
TEMPLATE = Path(__file__).parents[3] / "deploy/proxy.conf.template"


class Proxy(Api):
    def __init__(self, directory, first, second):
        port = find_free_port()
        self.directory, self.url = directory, f"http://127.0.0.1:{port}"
        self.http = self.as_token(ADMIN_TOKEN)
        addresses = {"LISTEN": port, "REPLICA_1": first.port, "REPLICA_2": second.port}
        site = re.sub(r"\$\{(\w+)\}", lambda name: f"127.0.0.1:{addresses[name[1]]}", TEMPLATE.read_text())
        scratch = "".join(
            f"{kind}_temp_path {directory}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (directory / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{{scratch}\n{site}}}"
        )

    def __enter__(self):
        self.process = subprocess.Popen(
            [require_program("nginx"), "-p", self.directory, "-c", "nginx.conf", "-e", "nginx.log"]
        )
        wait_until(self.is_healthy)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def is_healthy(self):
        try:
            return self.http.get(f"{self.url}/healthz").is_success
        except httpx.TransportError:
            return False


def has_served_labels(replica):
    return '/labels",status="200"' in replica.http.get(f"{replica.url}/metrics").text


def test_a_refused_upload_gets_its_status_and_marks_no_replica_failed(tmp_path):
    content = b"item,annotator,label\n" * 1_500_000
    with Server(tmp_path) as first, Server(tmp_path) as second, Proxy(tmp_path, first, second) as proxy:
        project, other = proxy.create_project(), proxy.create_project()
        path = f"/projects/{project.slug}"
        cases = [
            ("unknown-token", f"{path}/imports", 401),
            ("unknown-token", f"{path}/labels", 401),
            ("unknown-token", f"{path}/webhooks/argilla", 401),
            (proxy.create_token("read"), f"{path}/webhooks/label-studio", 403),
            (ADMIN_TOKEN, f"{path}/imports?unknown=1", 422),
            (ADMIN_TOKEN, f"{path}/missing", 404),
            (None, f"{proxy.url}/p/{project.slug}/imports", 303),
            (None, f"{proxy.url}/signin", 413),
        ]
        for token, url, expected in cases * 2:
            assert proxy.as_token(token).post(url, content=content, headers=FORM).status_code == expected, url
            other.label_item("one", a="spam")

    assert "upstream" not in (tmp_path / "nginx.log").read_text()


def test_compose_passes_every_setting_to_the_replicas():
    variables = set(re.findall(r"AGREEGATE_[A-Z_]+", Path(settings.__file__).read_text()))

    assert variables == set(
        re.findall(r"(?m)^ +(AGREEGATE_\w+):", (TEMPLATE.parents[1] / "docker-compose.yml").read_text())
    )


def test_a_project_stays_on_one_replica_and_moves_when_that_dies(tmp_path, postgresql):
    url = postgresql.create_database()
    with Server(tmp_path, url) as first, Server(tmp_path, url) as second, Proxy(tmp_path, first, second) as proxy:
        project = proxy.create_project()
        with Load(project) as load:
            (home,) = filter(has_served_labels, (first, second))
            home.kill()
            load.wait_for_progress()
        load.verify_labels()
        assert load.statuses.keys() == {200}

        first.kill()
        second.kill()
        response = project.request("GET", "/gate")
        assert (response.status_code, response.headers["Retry-After"], response.json()["status"]) == (503, "2", 503)

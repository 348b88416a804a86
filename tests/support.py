"""Clients for the service, in this process or over a socket."""

import os
import re
import signal
import subprocess
import sys
import time
import uuid
import weakref
from pathlib import Path

import httpx
from agreegate.core.settings import Settings
from agreegate.services.context import open_service
from agreegate.web.app import create_app

from tests.postgresql import find_free_port

ADMIN_TOKEN = "the-tests-own-administrator"
AGREEGATE = Path(sys.executable).with_name("agreegate")
WARNINGS_AS_ERRORS = {"PYTHONWARNINGS": "error"}  # for subprocesses, which pytest's filterwarnings does not reach


def parse_response(response, status=200):
    assert response.status_code == status, f"{response.request.url}: {response.status_code} {response.text[:500]}"
    return response.json() if response.content else None


def wait_until(predicate, seconds=30):
    """Poll ``predicate`` and return its first truthy result."""
    deadline = time.monotonic() + seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"the predicate is still false after {seconds} seconds"
        time.sleep(0.05)
    return result


def list_child_pids(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


class Api:
    """``http`` is signed in as an administrator, with paths relative to /api/v1."""

    url = "http://agreegate.test"

    @property
    def transport(self):
        """A new connection pool, which is closed with this object so that no socket leaks."""
        transport = httpx.HTTPTransport(trust_env=False)
        weakref.finalize(self, transport.close)
        return transport

    def as_token(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, transport=self.transport, timeout=120, trust_env=False
        )

    def create_token(self, role, project=None):
        return parse_response(self.http.post("/tokens", json={"role": role, "project": project}), 201)["token"]

    def create_project(self, *categories, scale="nominal", questions=None):
        """Create a project; by default its one question, "label", takes spam or ham."""
        if not categories and scale not in ("interval", "ratio"):
            categories = ("spam", "ham")
        questions = questions or [{"name": "label", "scale": scale, "categories": categories}]
        new = {"slug": f"p{uuid.uuid4().hex[:10]}", "guideline": {"version": "v1", "questions": questions}}
        return Project(self.http, parse_response(self.http.post("/projects", json=new), 201)["slug"])


class InProcess(Api):
    def __init__(self, database_url, **settings):
        self.database_url = database_url
        self.service = open_service(Settings(database_url, ADMIN_TOKEN, **settings))
        self.app = create_app(self.service)
        self.http = self.as_token(ADMIN_TOKEN)

    @property
    def transport(self):
        return httpx.WSGITransport(self.app)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.service.tokens.usage_recorder.flush()
        self.service.store.database.engine.dispose()


class Server(Api):
    """An `agreegate serve` process, which logs to ``log``."""

    def __init__(self, directory, database_url=None, **environment):
        self.directory, self.port = directory, find_free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", directory / f"serve-{self.port}.log"
        self.database_url = database_url or f"sqlite:///{directory}/agreegate.db"
        self.environment = os.environ | {
            "AGREEGATE_DATABASE_URL": self.database_url,
            "AGREEGATE_ADMIN_TOKEN": ADMIN_TOKEN,
            "AGREEGATE_URL": self.url,
            "AGREEGATE_TOKEN": ADMIN_TOKEN,
            **WARNINGS_AS_ERRORS,
            **environment,
        }
        self.http = self.as_token(ADMIN_TOKEN)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, wait=True):
        with self.log.open("ab") as log:
            command = [AGREEGATE, "serve", "--port", str(self.port)]
            options = {"cwd": self.directory, "env": self.environment, "start_new_session": True}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        if wait:
            wait_until(self.is_healthy, 90)
        return self

    def is_healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get(f"{self.url}/healthz").status_code == 200
        except httpx.TransportError:
            return False

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @property
    def front_pid(self):
        """The process that receives requests (Linux only)."""
        return list_child_pids(self.process.pid)[-1]

    @property
    def worker_pids(self):
        """The children of the front process's fork server."""
        return [pid for parent_pid in list_child_pids(self.front_pid) for pid in list_child_pids(parent_pid)]

    @property
    def serving_pids(self):
        return [self.front_pid, *self.worker_pids]

    def read_memory(self, field="VmRSS"):
        """Return the sum of ``field`` in /proc/PID/status over ``serving_pids``, in bytes."""
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self.serving_pids)
        return sum(1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1]) for status in statuses)

    def reset_peak_memory(self):
        for pid in self.serving_pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")

    def run(self, *arguments, **environment):
        """Run the command line against this server."""
        options = {"cwd": self.directory, "env": self.environment | environment, "timeout": 300}
        return subprocess.run([AGREEGATE, *map(str, arguments)], capture_output=True, text=True, **options)


class Project:
    def __init__(self, http, slug):
        self.http, self.slug = http, slug

    def switch_client(self, http):
        """The same project through another replica or token."""
        return Project(http, self.slug)

    def request(self, method, path, **options):
        return self.http.request(method, f"/projects/{self.slug}{path}", **options)

    def get(self, path, status=200, **params):
        return parse_response(self.request("GET", path, params=params), status)

    def post(self, path, body, status=200):
        return parse_response(self.request("POST", path, json=body), status)

    def list_all(self, path, **params):
        results, cursor = [], "0"
        while cursor:
            page = parse_response(self.request("GET", path, params={"limit": 1000, "cursor": cursor, **params}))
            results, cursor = results + page["results"], page["next"]
        return results

    def send_labels(self, labels, status=200):
        return self.post("/labels", {"labels": labels}, status)

    def label_item(self, item, fields=(), status=200, **values_by_annotator):
        """``label_item("item-1", a="spam", b="ham")`` has annotators a and b label one item."""
        rows = [
            {"item": item, "annotator": annotator, "label": value, **dict(fields)}
            for annotator, value in values_by_annotator.items()
        ]
        return self.send_labels(rows, status)

    def send_cross_table(self, counts, prefix="item", **fields):
        """``{("spam", "ham"): 3}`` sends spam from a and ham from b on three items; a third value is c's."""
        response_patterns = [response_pattern for response_pattern, items in counts.items() for _ in range(items)]
        return self.send_labels(
            [
                {"item": f"{prefix}-{index}", "annotator": annotator, "label": value, **fields}
                for index, response_pattern in enumerate(response_patterns)
                for annotator, value in zip("abcdefgh", response_pattern, strict=False)
            ]
        )

    def upload_file(self, content, status=200, **params):
        return parse_response(self.request("POST", "/imports", content=content, params=params), status)

    def get_current_labels(self, **params):
        return {(row["item"], row["annotator"]): row["label"] for row in self.list_all("/labels", **params)}

    def get_metric_value(self, metric="krippendorff_alpha", **params):
        return self.get("/agreement", metric=metric, **params)["metrics"][metric]["value"]

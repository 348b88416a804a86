"""Stalled, slow and truncated request bodies, against a server with few threads and a short timeout."""

import json
import os
import re
import socket
import time
from contextlib import ExitStack
from http.client import HTTPResponse

import httpx
import pytest
from agreegate.core import limits

from tests.support import ADMIN_TOKEN, Server

THREAD_COUNT, TIMEOUT_SECONDS = 32, 2
# Python imports ``sitecustomize`` at start-up, so the limits apply in every process of the server.
SITECUSTOMIZE = f"""
from agreegate.core import limits
limits.SERVER_THREADS, limits.BODY_CHUNK_SECONDS = {THREAD_COUNT}, {TIMEOUT_SECONDS}
"""
CSV_ROWS = b"item,annotator,label\n1,a,spam\n1,b,ham\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("body-timeout")
    (directory / "sitecustomize.py").write_text(SITECUSTOMIZE)
    python_path = os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))
    with Server(directory, PYTHONPATH=python_path, AGREEGATE_WORKERS="1") as running:
        yield running


def send_request(server, path, content, *headers):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    lines = [f"POST {path} HTTP/1.1", "Host: test", f"Authorization: Bearer {ADMIN_TOKEN}", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode() + content)
    return connection


def read_status(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status


def encode_label(item):
    return json.dumps({"labels": [{"item": item, "annotator": "a", "label": "spam"}]}).encode()


def test_a_stalled_body_times_out_and_stores_nothing(server):
    project, label = server.create_project(), encode_label("one")
    prefix, content_length = f"/api/v1/projects/{project.slug}", "Content-Length: 1000"
    connections = [
        send_request(server, f"{prefix}/labels", label, content_length),
        send_request(server, f"{prefix}/labels", b"%x\r\n%b\r\n" % (len(label), label), "Transfer-Encoding: chunked"),
        send_request(server, f"{prefix}/imports", CSV_ROWS, content_length),
        send_request(server, "/signin", b"token=", content_length, "Content-Type: application/x-www-form-urlencoded"),
        send_request(server, "/api/v1/missing", b"", content_length, "X-Forwarded-For: 127.0.0.1"),  # is drained
    ]

    assert list(map(read_status, connections)) == [408, 408, 408, 408, 404]
    assert project.get_current_labels() == {}
    assert "Traceback" not in server.log.read_text()
    assert "A request failed" not in server.log.read_text()


def test_a_slow_upload_may_outlast_the_timeout(server):
    project = server.create_project()
    content = b"item,annotator,label\n" + b"".join(b"%010d,a,spam\n" % index for index in range(4000))
    path = f"/api/v1/projects/{project.slug}/imports"
    connection = send_request(server, path, b"", f"Content-Length: {len(content)}")
    for offset in range(0, len(content), limits.BODY_CHUNK_BYTES):
        time.sleep(TIMEOUT_SECONDS / 4)
        connection.sendall(content[offset : offset + limits.BODY_CHUNK_BYTES])

    assert read_status(connection) == 200
    assert len(project.get_current_labels()) == 4000


def test_more_stalled_uploads_than_threads_do_not_block_other_requests(server):
    project = server.create_project()
    path = f"/api/v1/projects/{project.slug}/labels"
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(send_request(server, path, b"{", "Content-Length: 100000"))
            for _ in range(THREAD_COUNT + 6)
        ]

        assert server.is_healthy()
        assert project.label_item("one", a="spam")["created"] == 1
        assert list(map(read_status, stalled)) == [408] * len(stalled)

    entries = [json.loads(line) for line in server.log.read_text().splitlines() if project.slug in line]
    assert any(entry["status"] == 408 and entry["seconds"] < TIMEOUT_SECONDS for entry in entries)
    assert sum(entry["status"] == 408 and entry["seconds"] >= TIMEOUT_SECONDS for entry in entries) >= THREAD_COUNT // 2


def test_a_burst_of_more_requests_than_threads_is_stored(server):
    project, labels = server.create_project(), [encode_label(index) for index in range(3 * THREAD_COUNT)]
    path = f"/api/v1/projects/{project.slug}/labels"
    connections = [send_request(server, path, label, f"Content-Length: {len(label)}") for label in labels]

    assert list(map(read_status, connections)) == [200] * len(labels)
    assert len(project.get_current_labels()) == len(labels)


def test_a_truncated_form_stores_nothing(server):
    project = server.create_project()
    with httpx.Client(base_url=server.url, trust_env=False) as browser:

        def get_csrf_token(path):
            return re.search(r'name="csrf_token" value="([^"]+)"', browser.get(path).text)[1]

        browser.post("/signin", data={"token": ADMIN_TOKEN, "csrf_token": get_csrf_token("/signin")})
        path = f"/p/{project.slug}/settings"
        content = f"csrf_token={get_csrf_token(path)}&name=Renamed".encode()
        headers = (
            "Content-Type: application/x-www-form-urlencoded",
            f"Cookie: agreegate={browser.cookies['agreegate']}",
        )

    with send_request(server, path, content[:-2], f"Content-Length: {len(content)}", *headers):
        time.sleep(0.3)
    time.sleep(0.3)

    assert project.get("")["name"] == project.slug
    assert read_status(send_request(server, path, content, f"Content-Length: {len(content)}", *headers)) == 303
    assert project.get("")["name"] == "Renamed"

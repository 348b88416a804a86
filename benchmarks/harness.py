"""A test server, timing functions and result formatting for the benchmarks."""

import argparse
import http.client
import itertools
import json
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlencode

from tests.postgresql import PostgreSQL
from tests.support import ADMIN_TOKEN, Server

HEADERS = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": "application/json"}
_label_counter = itertools.count()


def build_argument_parser(description, labels=1_000_000):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--labels", type=int, default=labels)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    return parser


@contextmanager
def start_server(database="sqlite", **environment):
    """Yield a Server in a temporary directory, which is its ``directory``."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(PostgreSQL(durable=True)).create_database() if database == "postgresql" else None
        server = stack.enter_context(Server(directory, url, **environment))
        server.http.timeout = None
        yield server


def load_project(server, workload, grouped=False, scale="nominal"):
    project = server.create_project(*(() if scale in ("interval", "ratio") else workload.categories), scale=scale)
    upload_files(project, workload.to_files(grouped, scale))
    return project


def upload_files(project, files):
    for content in files:
        project.upload_file(content, format="csv", strata="source")


def measure_seconds(action, repeats=3):
    """Return the median time of ``action``."""
    return statistics.median(_time_call(action) for _ in range(repeats))


def build_label_body(label="class-0000"):
    """Return a request body with one new label; each three make a new item."""
    item, annotator = divmod(next(_label_counter), 3)
    return json.dumps({"labels": [{"item": f"new-{item}", "annotator": f"person-{annotator:04}", "label": label}]})


def send_request(connection, project, method, target, body=None):
    connection.request(method, f"/api/v1/projects/{project.slug}{target}", body, HEADERS)
    response = connection.getresponse()
    content = response.read()
    assert response.status == 200, content[:300]


def read_after_write(server, project, path, label="class-0000", budget=1.5, **params):
    """Return the median seconds of a GET that follows a write, over a light, kept-alive connection."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    target, durations = f"{path}?{urlencode(params, doseq=True)}", []
    while len(durations) < 3 or (len(durations) < 200 and sum(durations) < budget):
        send_request(connection, project, "POST", "/labels", build_label_body(label))
        durations.append(_time_call(lambda: send_request(connection, project, "GET", target)))
    connection.close()
    return statistics.median(durations)


def print_result(job, seconds, baseline=None, target=None):
    """Print a row: ``seconds``, ``baseline``, the speedup and its ``target``."""
    row = f"{job:<58}{seconds * 1000:>10,.1f} ms"
    if baseline is not None:
        row += f"{baseline * 1000:>10,.1f} ms{baseline / seconds:>9.2f}x"
    if target is not None:
        row += f"   target {target:g}x{'' if baseline / seconds >= target else '   MISSED'}"
    print(row, flush=True)


def _time_call(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start

"""Seconds per acknowledged label, beside a bare Flask application that makes one durable INSERT."""

import asyncio
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks import harness, workloads
from tests.postgresql import find_free_port
from tests.studio import LabelStudioSimulator

TARGETS = {"sqlite": {1: 0.6, 16: 1.2}, "postgresql": {1: None, 16: 0.45}}
ROUNDS = 7


async def measure_request_seconds(port, path, clients, body=harness.build_label_body):
    """Each client keeps its connection, and waits for each response before it sends again."""
    head = f"POST {path} HTTP/1.1\r\nHost: here\r\n" + "".join(
        f"{name}: {value}\r\n" for name, value in harness.HEADERS.items()
    )
    start = time.perf_counter()

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        response_count = 0
        while time.perf_counter() < start + 1:
            content = body()
            writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            assert headers.startswith(b"HTTP/1.1 200"), headers
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
            response_count += 1
        writer.close()
        return response_count

    response_count = sum(await asyncio.gather(*(run_client() for _ in range(clients))))
    return (time.perf_counter() - start) / response_count


@contextmanager
def start_floor_server(server):
    port = find_free_port()
    command = [
        sys.executable,
        "-m",
        "granian",
        "--interface=wsgi",
        f"--port={port}",
        "--blocking-threads=16",
        "--no-log",
    ]
    environment = os.environ | {"FLOOR_DATABASE_URL": server.database_url, "PYTHONPATH": str(Path(__file__).parents[1])}
    process = subprocess.Popen(
        [*command, "benchmarks.floor:app"], cwd=server.directory, env=environment, start_new_session=True
    )
    try:
        time.sleep(4)
        yield port
    finally:
        os.killpg(process.pid, signal.SIGKILL)


def measure_alternately(clients, *endpoints):
    """Alternate between ``endpoints``, so that variations in machine load affect all equally."""
    rounds = [
        [asyncio.run(measure_request_seconds(port, path, clients)) for port, path in endpoints] for _ in range(ROUNDS)
    ]
    return map(statistics.median, zip(*rounds, strict=True))


def main():
    options = harness.build_argument_parser(__doc__).parse_args()
    workload = workloads.simulate_workload("team", options.labels, options.seed)
    with harness.start_server(options.database) as server, start_floor_server(server) as floor_port:
        projects = (server.create_project(*workload.categories), harness.load_project(server, workload))
        endpoints = [(server.port, f"/api/v1/projects/{project.slug}/labels") for project in projects]
        for clients, target in TARGETS[options.database].items():
            floor, new, full = measure_alternately(clients, (floor_port, "/labels"), *endpoints)
            harness.print_result(f"{clients} clients ({1 / full:,.0f} a second), beside the floor", full, floor, target)
        harness.print_result("a full project, beside a new one", full, new, 0.85)

        studio = LabelStudioSimulator()

        def build_webhook_body():
            studio.annotations.clear()
            return json.dumps(studio.create_annotation(len(studio.tasks) + 1, 1, "class-0000"))

        path = f"/api/v1/projects/{projects[1].slug}/webhooks/label-studio"
        harness.print_result(
            "a Label Studio delivery", asyncio.run(measure_request_seconds(server.port, path, 1, build_webhook_body))
        )


if __name__ == "__main__":
    main()

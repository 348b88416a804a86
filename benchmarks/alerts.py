"""Writes with alerts on and off. Writes alternate between two servers, so that both see the same machine load."""

import http.client
import time
from contextlib import ExitStack

import numpy as np

from benchmarks import workloads
from benchmarks.harness import (
    HEADERS,
    build_argument_parser,
    build_label_body,
    load_project,
    print_result,
    start_server,
)
from tests.services.alerts.receiver import DRIP, Receiver
from tests.support import parse_response


def time_write(connection, project, body):
    start = time.perf_counter()
    connection.request("POST", f"/api/v1/projects/{project.slug}/labels", body, HEADERS)
    response = connection.getresponse()
    assert response.read() and response.status == 200
    return time.perf_counter() - start


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=65)
    parser.add_argument("--check-every", default="30", help="Seconds; the default is the service's.")
    options = parser.parse_args()
    workload = workloads.simulate_workload("team", options.labels, options.seed)
    environment = {"AGREEGATE_ALERT_ALLOW": "127.0.0.1", "AGREEGATE_ALERT_SECONDS": options.check_every}
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver(*[DRIP] * 100))
        servers = [stack.enter_context(start_server(options.database, **environment)) for _ in range(2)]
        alerting_project, _ = projects = [load_project(server, workload) for server in servers]
        for project in projects:
            project.get("/gate")
        target = alerting_project.post("/alerts/targets", {"url": receiver.url}, 201)
        parse_response(alerting_project.request("POST", f"/alerts/targets/{target['id']}/test"), 202)

        connections = [http.client.HTTPConnection("127.0.0.1", server.port) for server in servers]
        durations, end = ([], []), time.monotonic() + options.seconds
        while time.monotonic() < end:
            body = build_label_body()
            for side in np.random.default_rng(len(durations[1])).permutation(2):
                durations[side].append(time_write(connections[side], projects[side], body))
    print(
        f"{len(durations[0]):,} writes each, and {len(receiver.received)} attempts on a stalled receiver. On, then off:"
    )
    for name, statistic in (
        ("mean", np.mean),
        ("median", np.median),
        ("99th percentile", lambda x: np.quantile(x, 0.99)),
        ("slowest", max),
    ):
        print_result(f"a write, {name}", *map(statistic, durations))


if __name__ == "__main__":
    main()

"""The longest wait of a one-label write during heavy work, and the throughput of concurrent heavy reads."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import harness, workloads
from tests.studio import LabelStudioSimulator

WEBHOOK_TIMEOUT_SECONDS = 1  # Label Studio's
READER_COUNT, READ_COUNT = 8, 32


def post_label(project):
    project.request("POST", "/labels", content=harness.build_label_body()).raise_for_status()


def deliver_webhook(project, studio, category):
    body = studio.create_annotation(len(studio.tasks) + 1, 1, category)
    project.request("POST", "/webhooks/label-studio", json=body).raise_for_status()


def measure_longest_write(write, job):
    with ThreadPoolExecutor(1) as executor:
        running, durations = executor.submit(job), []
        while not (durations and running.done()):
            durations.append(harness.measure_seconds(write, 1))
        running.result()
    return max(durations)


def measure_isolation(server, options):
    dense, team = (workloads.simulate_workload(name, options.labels, options.seed) for name in ("dense", "team"))
    project, other, files = (
        harness.load_project(server, dense),
        server.create_project(*team.categories),
        team.to_files(),
    )
    trend = {"interval": "day", "cumulative": "true", "metric": "conger_kappa"}
    for description, job, target in (
        ("a cumulative trend", partial(project.get, "/agreement/trend", **trend), 10),
        ("an attribute study", partial(project.get, "/agreement/attribute-study"), 10),
        ("another project's import", partial(harness.upload_files, other, files), 2),
        ("another project's deletion", partial(other.request, "DELETE", ""), 2),
    ):
        seconds = measure_longest_write(partial(post_label, project), job)
        harness.print_result(description, seconds, WEBHOOK_TIMEOUT_SECONDS, target)
    send_webhook = partial(deliver_webhook, studio=LabelStudioSimulator(), category=team.categories[0])
    for description, write in (("a webhook", send_webhook), ("POST /labels", post_label)):
        write(project := server.create_project(*team.categories))
        seconds = measure_longest_write(partial(write, project), partial(harness.upload_files, project, files))
        harness.print_result(f"its own project's import: {description}", seconds, WEBHOOK_TIMEOUT_SECONDS, 2)


def measure_throughput(server, options):
    project = harness.load_project(server, workloads.simulate_workload("wide", options.labels, options.seed))
    counter = itertools.count()

    def read_trend(_):
        return project.get("/agreement/trend", interval="week", confidence=0.9 + next(counter) / 1e5)

    with ThreadPoolExecutor(READER_COUNT) as executor:
        list(executor.map(read_trend, range(2 * READ_COUNT)))  # until every worker has the project
        serial_seconds, concurrent_seconds = (
            harness.measure_seconds(lambda map_reads=map_reads: list(map_reads(read_trend, range(READ_COUNT))))
            for map_reads in (map, executor.map)
        )
    job = f"{READ_COUNT} trends from {READER_COUNT} clients, beside one client"
    harness.print_result(job, concurrent_seconds, serial_seconds, 1.5)


def main():
    options = harness.build_argument_parser(__doc__).parse_args()
    with harness.start_server(options.database) as server:
        measure_isolation(server, options)
        measure_throughput(server, options)


if __name__ == "__main__":
    main()

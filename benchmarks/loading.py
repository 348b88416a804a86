"""A file to its first response, a cold start, and memory."""

import uuid
from functools import partial

import psycopg

from benchmarks import baselines, harness, workloads


def run_raw_copy(url, content):
    """The baseline on PostgreSQL: COPY into one table with one unique index."""
    table, (header, _, _) = f"t{uuid.uuid4().hex}", content.partition(b"\n")
    columns = ", ".join(f"{name} text" for name in header.decode().split(","))
    with psycopg.connect(url) as db:
        db.execute(f"CREATE TABLE {table} ({columns}, UNIQUE (item, annotator))")
        with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(content)


def read_megabytes(server, field):
    return server.read_memory(field) / 1e6


def restart_server(server):
    server.kill()
    server.start()
    return read_megabytes(server, "VmRSS")


def import_and_query(project, files):
    harness.upload_files(project, files)
    project.get_metric_value()


def measure_loading(name, options):
    workload = workloads.simulate_workload(name, options.labels, options.seed)
    content, files, millions = workload.to_csv(), workload.to_files(), options.labels / 1e6
    with harness.start_server(options.database) as server:
        if options.database == "sqlite":
            baseline, target = partial(baselines.run_bare_import, server.directory, content), 1
        else:
            baseline, target = partial(run_raw_copy, server.database_url, content), 0.5
        floor = harness.measure_seconds(baseline, options.repeats)
        empty, projects = read_megabytes(server, "VmRSS"), []

        def load_project():
            projects.append(server.create_project(*workload.categories))
            import_and_query(projects[-1], files)

        harness.print_result(
            f"{name}: file to first response, beside a bare import",
            harness.measure_seconds(load_project, 1),
            floor,
            target,
        )
        print(f"  peak memory: {(read_megabytes(server, 'VmHWM') - empty) / millions:,.0f} MB a million rows")
        print(f"  memory afterwards: {(read_megabytes(server, 'VmRSS') - empty) / millions:,.0f} MB a million labels")
        empty = restart_server(server)
        harness.print_result(
            "  cold project to first response", harness.measure_seconds(projects[0].get_metric_value, 1), floor, 2
        )
        projects[0].label_item("one more", a="class-0000")
        print(f"  memory when served: {(read_megabytes(server, 'VmRSS') - empty) / millions:,.0f} MB a million labels")


def main():
    parser = harness.build_argument_parser(__doc__)
    parser.add_argument("--workload", choices=workloads.SHAPES, action="append")
    parser.add_argument("--repeats", type=int, default=3, help="of the baseline")
    options = parser.parse_args()
    for name in options.workload or workloads.SHAPES:
        measure_loading(name, options)


if __name__ == "__main__":
    main()

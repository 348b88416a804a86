"""The disagreement queue after a write, against recounting alpha from a bare table."""

from benchmarks import baselines, workloads
from benchmarks.harness import (
    build_argument_parser,
    load_project,
    measure_seconds,
    print_result,
    read_after_write,
    start_server,
)

PAGES = {
    "a page": {},
    "a page, by age": {"order": "age"},
    "a page, one category pair": {"between": ["class-0000", "class-0001"]},
    "a page, one annotator": {"annotator": "person-0003"},
    "a page, one stratum": {"stratum": "source:source-0001"},
    "page 20": {"cursor": 1900},
}


def measure_queue(server, name, labels, seed):
    workload = workloads.simulate_workload(name, labels, seed)
    table = baselines.run_bare_import(server.directory, workload.to_csv())
    project = load_project(server, workload)
    print_result(
        f"{name}: the first page, with the first fit", measure_seconds(lambda: project.get("/disagreements"), 1)
    )
    while project.get("/disagreements")["fitting"]:
        pass
    recount = measure_seconds(lambda: baselines.recompute_alpha(table))
    for job, params in PAGES.items():
        seconds = read_after_write(server, project, "/disagreements", **params)
        print_result(f"{name}: {job}", seconds, recount, 25 if name == "team" and not params else None)
    print_result(f"{name}: claim 10", measure_seconds(lambda: project.post("/disagreements/claim", {"reviewer": "r"})))
    total = project.get("/disagreements")["total"]
    print_result(
        f"{name}: export {total:,} disputes", measure_seconds(lambda: project.request("GET", "/disagreements.csv"), 1)
    )
    body, receipts = {"reviewer": "r", "method": "vote"}, []
    seconds = measure_seconds(lambda: receipts.append(project.post("/disagreements/accept", body)), 1)
    print_result(f"{name}: accept {receipts[0]['accepted']:,} suggestions", seconds)
    print_result(
        f"{name}: a page of decided items", read_after_write(server, project, "/disagreements", status="decided")
    )
    print_result(f"{name}: totals of causes", read_after_write(server, project, "/disagreements/causes"))


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--workload", action="append", choices=workloads.SHAPES)
    options = parser.parse_args()
    for name in options.workload or workloads.SHAPES:
        with start_server(options.database) as server:
            measure_queue(server, name, options.labels, options.seed)


if __name__ == "__main__":
    main()

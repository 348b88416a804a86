"""GET /agreement right after a write, beside recounting alpha from a database."""

from functools import partial

from benchmarks import baselines, harness, workloads

TARGETS = {"team": 250, "crowd": 120, "dense": 80, "wide": 60}
SCALES = ("ordinal", "interval", "ratio", "multilabel")
NEXT_LABEL = {"interval": 1.5, "ratio": 1.5, "multilabel": ["class-0000"]}


def main():
    parser = harness.build_argument_parser(__doc__)
    parser.add_argument("--workload", choices=workloads.SHAPES, action="append")
    parser.add_argument("--scales", action="store_true", help="also every other scale")
    options = parser.parse_args()
    for name in options.workload or workloads.SHAPES:
        workload = workloads.simulate_workload(name, options.labels, options.seed)
        with harness.start_server(options.database) as server:
            recount = harness.measure_seconds(
                partial(baselines.recompute_alpha, baselines.run_bare_import(server.directory, workload.to_csv()))
            )
            cases = [("nominal", False), ("nominal", True), *((scale, False) for scale in SCALES if options.scales)]
            for scale, grouped in cases:
                project = harness.load_project(server, workload, grouped, scale)
                seconds = harness.read_after_write(server, project, "/agreement", NEXT_LABEL.get(scale, "class-0000"))
                target = TARGETS[name] if (scale, grouped, options.labels) == ("nominal", False, 1_000_000) else None
                harness.print_result(f"{name}, {scale}{', grouped' * grouped}", seconds, recount, target)


if __name__ == "__main__":
    main()

"""Each breakdown over HTTP, right after a write, against what a script on the same labels would have to do.

    python -m benchmarks.breakdowns [--workload team] [--labels 1000000]

The baseline only reads the columns that the breakdown needs, and computes nothing: no script can be quicker than that.
On the team workload it is instead the tuned recompute of alpha alone, which the breakdown must beat tenfold.
"""

from functools import cache

import numpy as np
from sklearn.metrics import cohen_kappa_score

from benchmarks import baselines, harness, workloads

# The path, its parameters, and the column that it needs besides items and labels. Times would cost a script more to
# read than sources do, so sources stand in for them.
BREAKDOWNS = {
    "overall": ("/agreement", {}, None),
    "pairs": ("/agreement/pairs", {}, "annotator"),
    "categories": ("/agreement/categories", {}, None),
    "confusion": ("/agreement/confusion", {}, None),
    "strata": ("/agreement/strata", {"by": "source"}, "source"),
    "random against targeted": ("/agreement/samples", {}, "source"),
    "daily trend": ("/agreement/trend", {"interval": "day"}, "source"),
    "cumulative weekly trend": ("/agreement/trend", {"interval": "week", "cumulative": "true"}, "source"),
    "cumulative daily trend": ("/agreement/trend", {"interval": "day", "cumulative": "true"}, "source"),
    "imbalance": ("/agreement/imbalance", {}, None),
    "scorecards": ("/scorecards", {}, "annotator"),
    "findings": ("/findings", {}, "annotator"),
}
SOURCE = "source-0001"


def measure_breakdowns(server, name, workload):
    database = baselines.run_bare_import(server.directory, workload.to_csv(grouped=True))
    ungrouped_database = baselines.run_bare_import(server.directory, workload.to_csv()) if name == "team" else None
    recompute = ungrouped_database and harness.measure_seconds(lambda: baselines.recompute_alpha(ungrouped_database))

    @cache
    def time_column_read(columns, where):
        return harness.measure_seconds(lambda: baselines.read_coded_columns(database, *columns, where=where))

    ungrouped, grouped = (harness.load_project(server, workload, grouped) for grouped in (False, True))
    for variant, project in (("", ungrouped), (", filtered", ungrouped), (", clustered", grouped)):
        filters = {"stratum": f"source:{SOURCE}"} if variant == ", filtered" else {}
        for job, (path, params, column) in BREAKDOWNS.items():
            seconds = harness.read_after_write(server, project, path, budget=0.2, **params, **filters)
            columns = tuple(filter(None, ("item", "label", column, project is grouped and "group")))
            baseline = recompute or time_column_read(columns, f"source = '{SOURCE}'" if filters else "1")
            harness.print_result(f"{name}: {job}{variant}", seconds, baseline, 10 if recompute else 2)


def measure_comparison(server, workload):
    """Half the labels under each of two versions."""
    project, lines = server.create_project(*workload.categories), workload.to_csv().splitlines(keepends=True)
    project.post("/guidelines", {"version": "v2"}, 201)
    for version, half in (("v1", lines[1 : len(lines) // 2]), ("v2", lines[len(lines) // 2 :])):
        project.upload_file(b"".join([lines[0], *half]), format="csv", guideline=version)
    database = baselines.run_bare_import(server.directory, workload.to_csv())
    seconds = harness.read_after_write(server, project, "/agreement/compare", budget=0.2)
    harness.print_result(
        "team: comparison of versions",
        seconds,
        harness.measure_seconds(lambda: baselines.recompute_alpha(database)),
        10,
    )


def measure_bootstrap(server, seed, item_count=10_000, draws=2000):
    rng, categories = np.random.default_rng(seed), workloads.simulate_workload("team", 3).categories
    first = rng.integers(5, size=item_count)
    second = np.where(rng.random(item_count) < 0.8, first, rng.integers(5, size=item_count))
    project = server.create_project(*categories)
    project.send_labels(
        [
            {"item": item, "annotator": annotator, "label": categories[label]}
            for annotator, labels in (("a", first), ("b", second))
            for item, label in enumerate(labels.tolist())
        ]
    )

    def bootstrap_with_sklearn():
        resamples = (rng.integers(item_count, size=item_count) for _ in range(draws))
        return np.quantile([cohen_kappa_score(first[rows], second[rows]) for rows in resamples], [0.025, 0.975])

    query = {"metric": "cohen_kappa", "annotator": ["a", "b"], "bootstrap": "true", "draws": draws}
    seconds = harness.read_after_write(server, project, "/agreement", budget=0.5, **query)
    harness.print_result(
        "Cohen bootstrap, against looping scikit-learn",
        seconds,
        harness.measure_seconds(bootstrap_with_sklearn, 1),
        300,
    )


def main():
    parser = harness.build_argument_parser(__doc__)
    parser.add_argument("--workload", choices=workloads.SHAPES, action="append")
    options = parser.parse_args()
    for name in options.workload or workloads.SHAPES:
        with harness.start_server(options.database) as server:
            workload = workloads.simulate_workload(name, options.labels, options.seed)
            measure_breakdowns(server, name, workload)
            if name == "team":
                measure_comparison(server, workload)
                measure_bootstrap(server, options.seed)


if __name__ == "__main__":
    main()

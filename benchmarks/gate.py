"""The gate right after a write, against recounting alpha; then a release, its downloads and its verification."""

import hashlib
import sqlite3

import pandas as pd

from benchmarks import harness
from benchmarks.baselines import recompute_alpha, run_bare_import
from benchmarks.workloads import SHAPES, simulate_workload

RULES = {
    "per category": {"metric": "category_kappa", "per": "category"},
    "per stratum": {"metric": "krippendorff_alpha", "per": "stratum:source"},
    "per annotator": {"metric": "peer_kappa", "per": "annotator"},
}


def export_majorities(database, output):
    """What a team would run instead of a release: majority labels to CSV with a digest, and no evidence."""
    labels = pd.read_sql("SELECT item, label FROM labels", sqlite3.connect(database))
    votes = labels.value_counts(sort=False).rename("votes").reset_index()
    votes[2 * votes.votes > votes.groupby("item").votes.transform("sum")].to_csv(output, index=False)
    return hashlib.sha256(output.read_bytes()).hexdigest()


def measure_with_memory(server, job, action, baseline=None):
    """Report an action's time, and how far it raised the server's memory (Linux only)."""
    server.reset_peak_memory()
    before, seconds = server.read_memory("VmHWM"), harness.measure_seconds(action, repeats=1)
    growth = max(server.read_memory("VmHWM") - before, 0) / 2**20
    harness.print_result(f"{job} (+{growth:.0f} MiB in the server)", seconds, baseline)


def download_file(server, project, file):
    endpoint = f"/projects/{project.slug}/releases/1.0/{file}"
    with server.http.stream("GET", endpoint) as response, (server.directory / file).open("wb") as output:
        response.raise_for_status()
        output.writelines(response.iter_bytes())


def main():
    parser = harness.build_argument_parser(__doc__)
    parser.add_argument("--workload", choices=SHAPES, default="team")
    options = parser.parse_args()
    workload = simulate_workload(options.workload, options.labels, options.seed)
    with harness.start_server(options.database) as server:
        project, database = harness.load_project(server, workload), run_bare_import(server.directory, workload.to_csv())
        recount = harness.measure_seconds(lambda: recompute_alpha(database))
        target = 25 if options.workload == "team" and options.labels >= 1_000_000 else None
        # A threshold that the workload passes, since a failed rule skips most of the safeguards.
        project.post("/policies", {"rules": [{"metric": "krippendorff_alpha", "min": 0.4}]}, 201)
        harness.print_result(
            "gate with every safeguard", harness.read_after_write(server, project, "/gate"), recount, target
        )
        seconds = harness.read_after_write(server, project, "/gate", stratum="source:source-0000")
        harness.print_result("the same, one stratum", seconds, recount)
        for name, rule in RULES.items():
            project.post("/policies", {"name": name, "rules": [rule | {"min": 0}]}, 201)
            harness.print_result(
                f"gate {name}", harness.read_after_write(server, project, "/gate", policy=name), recount
            )

        project.post("/policies", {"rules": [{"metric": "krippendorff_alpha", "min": 0}], "max_unresolved": 10**9}, 201)
        pandas_seconds = harness.measure_seconds(
            lambda: export_majorities(database, server.directory / "pandas.csv"), repeats=1
        )
        measure_with_memory(server, "release", lambda: project.post("/releases", {"name": "1.0"}, 201), pandas_seconds)
        for file in ("labels.csv", "labels.jsonl", "labels.xlsx", "bundle.zip"):
            measure_with_memory(server, f"download {file}", lambda file=file: download_file(server, project, file))
        seconds = harness.measure_seconds(lambda: server.run("verify", "bundle.zip").check_returncode(), repeats=1)
        harness.print_result(f"verify ({(server.directory / 'bundle.zip').stat().st_size / 2**20:.0f} MiB)", seconds)


if __name__ == "__main__":
    main()

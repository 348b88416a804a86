"""Every read through the API, the pages, the commands and the client, then the large writes. Slowest first.

Each row has a job's first time, its time after a write, and the ratio of a recount of nominal alpha to the latter.
Slow jobs are also reported on stderr as they finish.
"""

import inspect
import sys
import tempfile
from annotationlib import Format
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from agreegate import Client
from agreegate.core.errors import Problem
from agreegate.web.api.routing import PREFIX, PROJECT

from benchmarks import baselines, harness, structured_workloads, workloads
from benchmarks.reads import NEXT_LABEL, SCALES
from tests.structured_simulation import SCALES as STRUCTURED_SCALES
from tests.support import ADMIN_TOKEN, InProcess
from tests.web.dashboard.visiting import DashboardClient

ALL_SCALES = ("nominal", *SCALES, *STRUCTURED_SCALES)
INTERFACES = ("api", "pages", "downloads", "commands", "client", "writes")
PARAMETERS = {"/agreement/strata": {"by": "source"}, "/sample-size": {"expected": 0.8}}
CUMULATIVE_TRENDS = [f"/agreement/trend?cumulative=true&interval=day{metric}" for metric in ("", "&metric=all")]
DOWNLOADS = ("/labels.csv", "/labels.jsonl", "/disagreements.csv", "/disagreements.xlsx")
COMMANDS = (
    "gate", "agreement", "trend", "categories", "confusion", "pairs", "teams", "findings", "scorecards", "imports",
    "activity", "models list", "annotators list", "gold list", "policy show", "review list", "review causes",
    "review history", "plan list", "alerts drift", "held list", "project show",
)  # fmt: skip
MAX_REPEATED_SECONDS = 2  # a slower job is repeated once, and a faster one three times


def list_read_paths(server, prefix):
    """Return the paths under ``prefix`` of the GET routes that have no other parameter."""
    with InProcess(f"sqlite:///{server.directory}/routes.db") as api:
        rules = [rule for rule in api.app.url_map.iter_rules() if "GET" in rule.methods and rule.arguments == {"slug"}]
    return [rule.rule.removeprefix(prefix) for rule in rules if rule.rule.startswith(prefix)]


def is_accepted(response):
    """Some reads suit only some scales or designs, and the others get 4xx."""
    assert response.status_code < 500, response.request.url
    return response.is_success


def list_api_jobs(server, project, paths=()):
    for path in paths or [*list_read_paths(server, PREFIX + PROJECT), *CUMULATIVE_TRENDS]:
        request = partial(project.request, "GET", path, params=PARAMETERS.get(path))
        yield f"GET {path or '/'}", lambda request=request: is_accepted(request())


def list_page_jobs(server, project):
    http = (client := DashboardClient(server, None)).http
    http.timeout = None
    client.sign_in(ADMIN_TOKEN, follow_redirects=False)
    for path in sorted(set(list_read_paths(server, "/p/<slug>")) - {"/disputes.xlsx"}):  # one of DOWNLOADS
        yield f"page {path}", lambda path=path: is_accepted(http.get(f"/p/{project.slug}{path}"))


def list_command_jobs(server, project):
    for command in COMMANDS:
        yield f"agreegate {command}", lambda words=command: server.run(*words.split(), project.slug).returncode != 2


def list_client_jobs(server, project):
    def call_method(method):
        try:
            result = method()
            return next(result, None) is not None if isinstance(result, Iterator) else True
        except Problem:
            return False

    with Client(server.url, ADMIN_TOKEN) as client:
        for name, method in inspect.getmembers(client.project(project.slug), inspect.ismethod):
            parameters = inspect.signature(method, annotation_format=Format.STRING).parameters.values()
            if name[0] != "_" and all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters):
                yield f"client {name}", partial(call_method, method)


def list_write_jobs(server, project, label):
    """Each of these runs once, in this order."""

    def post(path, body):
        return is_accepted(project.request("POST", path, json=body))

    rows = [{"item": f"sent-{n // 3}", "annotator": f"person-{n % 3:04}", "label": label} for n in range(100_000)]
    policy = {"name": "default", "rules": [{"metric": "krippendorff_alpha", "min": 0}], "max_unresolved": 10**9}
    decision = {"item": "item-0000", "label": label, "reviewer": "lead"}
    with Client(server.url, ADMIN_TOKEN) as client:
        yield "client: send 100,000 labels", partial(client.project(project.slug).send, rows)
    yield "decide a dispute", partial(post, "/decisions", decision)
    yield "claim disputes", partial(post, "/disagreements/claim", {"reviewer": "lead", "limit": 10})
    yield "register 1,000 items", partial(post, "/items", {"items": [{"item": f"bare-{n}"} for n in range(1_000)]})
    yield "draw a plan of 100", partial(post, "/plans", {"size": 100, "seed": 1})
    yield "post a policy", partial(post, "/policies", policy)
    yield "attempt a release", lambda: project.request("POST", "/releases", json={"name": "one"}).status_code < 500
    exclusion = {"annotators": [{"id": "person-0005", "excluded": True, "reason": "Simulated"}]}
    yield "exclude an annotator", partial(post, "/annotators", exclusion)
    yield "merge two annotators", partial(post, "/annotators/merge", {"source": "person-0003", "target": "person-0004"})
    yield "publish a guideline", partial(post, "/guidelines", {"version": "v2"})
    yield "erase an annotator", partial(post, "/annotators/erase", {"id": "person-0006"})
    yield "delete the project", lambda: is_accepted(project.request("DELETE", ""))


def measure_job(job, write_label=None):
    """Return the first time and the time after a write, or None if the service rejects the job."""
    outcomes = []
    first_seconds = harness.measure_seconds(lambda: outcomes.append(job()), 1)
    if not outcomes[0]:
        return None
    durations = []
    for _ in range(0 if write_label is None else 3 if first_seconds < MAX_REPEATED_SECONDS else 1):
        write_label()
        durations.append(harness.measure_seconds(job, 1))
    return first_seconds, sorted(durations)[len(durations) // 2] if durations else first_seconds


def measure_scale(options, workload, scale):
    is_structured = scale in STRUCTURED_SCALES
    label = structured_workloads.build_label(scale, 0, 0) if is_structured else NEXT_LABEL.get(scale, "class-0000")
    with harness.start_server(options.database) as server:
        if is_structured:
            project = structured_workloads.load_project(server, workload, scale)
        else:
            project = harness.load_project(server, workload, options.grouped, scale)

        def write_label():
            project.request("POST", "/labels", content=harness.build_label_body(label)).raise_for_status()

        listers = (
            list_api_jobs,
            list_page_jobs,
            partial(list_api_jobs, paths=DOWNLOADS),
            list_command_jobs,
            list_client_jobs,
        )
        for interface, list_jobs in zip(INTERFACES, (*listers, partial(list_write_jobs, label=label)), strict=True):
            if interface in (options.interface or INTERFACES):
                for name, job in list_jobs(server, project):
                    yield name, measure_job(job, None if interface == "writes" else write_label)


def main():
    parser = harness.build_argument_parser(__doc__)
    parser.add_argument("--workload", choices=workloads.SHAPES, default="team")
    parser.add_argument("--scale", choices=ALL_SCALES, action="append", help="by default, each in turn")
    parser.add_argument("--interface", choices=INTERFACES, action="append", help="by default, all")
    parser.add_argument("--grouped", action="store_true")
    options = parser.parse_args()
    workload = workloads.simulate_workload(options.workload, options.labels, options.seed)
    with tempfile.TemporaryDirectory() as directory:
        database = baselines.run_bare_import(Path(directory), workload.to_csv())
        recount_seconds = harness.measure_seconds(partial(baselines.recompute_alpha, database))
    for scale in options.scale or ALL_SCALES:
        timings = {}
        for name, timing in measure_scale(options, workload, scale):
            timings[name] = timing
            if timing and max(timing) > MAX_REPEATED_SECONDS:
                print(f"{scale}: {name} took {timing[0]:.1f} s, then {timing[1]:.1f} s", file=sys.stderr, flush=True)
        rejected = [name for name, timing in timings.items() if timing is None]
        print(f"{scale}, {options.labels:,} labels. Rejected or empty: {', '.join(rejected)}")
        for name in sorted(timings.keys() - rejected, key=lambda name: -timings[name][1]):
            first_seconds, seconds = timings[name]
            harness.print_result(f"  {name:<42}{first_seconds * 1000:>10,.0f} ms", seconds, recount_seconds)


if __name__ == "__main__":
    main()

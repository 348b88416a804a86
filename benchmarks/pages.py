"""Times each page of the dashboard against the API calls that would be needed to draw it."""

import http.client
import statistics
from functools import partial

from benchmarks.harness import (
    HEADERS,
    build_argument_parser,
    build_label_body,
    load_project,
    measure_seconds,
    print_result,
    start_server,
)
from benchmarks.workloads import SHAPES, simulate_workload
from tests.web.dashboard.visiting import DashboardClient

TARGET = 0.5  # a page may take twice as long as its calls
SECONDS_PER_PAGE = 1.5
PROJECT = ""  # every page of a project shows its name, and most its strata and annotators in their filters
SHARES = "/agreement/categories?limit=6"
ANNOTATORS = "/annotators?limit=60"
CELL = "row=class-0000&column=class-0001"
PAGES = {
    "": ["/gate", "/policies", "/agreement", "/findings", "/agreement/trend", SHARES],
    "diagnosis": ["/agreement", "/findings", SHARES, ANNOTATORS],
    "confusion": ["/agreement/confusion?order=count&limit=1000", ANNOTATORS],
    "categories": ["/agreement/categories?limit=50", ANNOTATORS],
    "pairs": ["/agreement/pairs?limit=50", "/agreement/pairs?limit=66", ANNOTATORS],  # the table, and the heatmap
    "scorecards": ["/scorecards?limit=50", ANNOTATORS],
    "strata": ["/agreement/strata?by=source", ANNOTATORS],
    "study": ["/agreement/attribute-study?limit=50", ANNOTATORS],
    f"items?{CELL}": ["/disagreements?between=class-0000&between=class-0001&limit=25", ANNOTATORS],
    "review": ["/disagreements?limit=25", ANNOTATORS],
    "review/desk?item=disputed": ["/disagreements?item=disputed", "/disagreements?limit=1", "/guidelines"],
    "review/causes": ["/disagreements/causes"],
    "held": ["/held", "/guidelines"],
    "releases": ["/gate", "/policies", "/releases", "/blocked-releases"],
    "releases/first": ["/releases/first"],
    "releases/first/report.html": [
        "/releases/first",
        *(
            f"/agreement{suffix}as_of={{released}}"
            for suffix in ("?", "/categories?limit=60&", "/confusion?", "/trend?")
        ),
    ],
    "guidelines": ["/guidelines"],
    "policies": ["/policies"],
    "annotators": ["/annotators?limit=50"],
    "imports": ["/guidelines"],
    "connect": ["/tools/label-studio"],
    "plans": ["/plans"],
    "alerts": ["/alerts", "/alerts/targets"],
}
WITH_TWO_VERSIONS = {"compare": ["/agreement/compare", SHARES, f"{SHARES}&guideline=v1", ANNOTATORS]}


def prepare_project(server, workload):
    project = load_project(server, workload)
    project.label_item("disputed", **{"person-0000": "class-0000", "person-0001": "class-0001"})
    project.post(
        "/policies",
        {"name": "lenient", "rules": [{"metric": "krippendorff_alpha", "min": 0.1}], "max_unresolved": 10**9},
        201,
    )
    return project, project.post("/releases", {"name": "first", "policy": "lenient"}, 201)["position"]


def compare_pages(server, project, pages, released):
    """Alternate a page and its calls, each right after a write, over one kept-alive connection."""
    connection, api = http.client.HTTPConnection("127.0.0.1", server.port), f"/api/v1/projects/{project.slug}"
    cookie = {"Cookie": f"agreegate={DashboardClient(server).http.cookies['agreegate']}"}

    def send_requests(method, targets, headers, body=None):
        for target in targets:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            content = response.read()
            assert response.status == 200, (target, content[-300:])

    for page, calls in pages.items():
        targets = [api + endpoint.format(released=released) for endpoint in (PROJECT, *calls)]
        jobs = (
            partial(send_requests, "GET", [f"/p/{project.slug}/{page}"], cookie),
            partial(send_requests, "GET", targets, HEADERS),
        )
        page_times, api_times = [], []
        while len(page_times) < 4 or (len(page_times) < 60 and sum(page_times + api_times) < SECONDS_PER_PAGE):
            for job, durations in zip(jobs, (page_times, api_times), strict=True):
                send_requests("POST", [f"{api}/labels"], HEADERS, build_label_body())
                durations.append(measure_seconds(job, 1))
        print_result(f"  /{page}", statistics.median(page_times[1:]), statistics.median(api_times[1:]), TARGET)
    connection.close()


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--workload", choices=SHAPES, action="append")
    options = parser.parse_args()
    for name in options.workload or SHAPES:
        with start_server(options.database) as server:
            project, released = prepare_project(server, simulate_workload(name, options.labels, options.seed))
            print(f"{name}: the page, then its API calls")
            compare_pages(server, project, PAGES, released)
            project.post("/guidelines", {"version": "v2"}, 201)
            compare_pages(server, project, WITH_TWO_VERSIONS, released)


if __name__ == "__main__":
    main()

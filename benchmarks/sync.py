"""A Label Studio sync and import of simulated tasks: time, peak memory, and the wait of webhooks meanwhile."""

import os
import random
import threading
import time
import uuid
from functools import partial
from pathlib import Path

import orjson
from agreegate.core import timestamps

from benchmarks import harness
from tests.studio import LabelStudioSimulator, build_span, deliver_webhooks
from tests.support import parse_response

QUESTIONS = [
    {"name": "sentiment", "scale": "nominal", "categories": ["positive", "neutral", "negative"]},
    {"name": "aspects", "scale": "multilabel", "categories": ["price", "delivery", "quality"]},
    {"name": "clarity", "scale": "ordinal", "categories": [1, 2, 3, 4, 5]},
    {"name": "severity", "scale": "interval"},
    {"name": "entities", "scale": "spans", "categories": ["PRODUCT", "ISSUE"]},
]
_START_TIME = timestamps.parse_iso("2026-03-02T09:00:00Z")
_UNREAD_FIELDS = dict.fromkeys(
    ("draft_created_at", "import_id", "last_action", "parent_prediction", "parent_annotation", "last_created_by")
)


def simulate_results(rng):
    sentiment, aspects = (question["categories"] for question in QUESTIONS[:2])
    values = {
        "sentiment": ("choices", [rng.choice(sentiment)]),
        "aspects": ("choices", rng.sample(aspects, rng.randint(1, 2))),
        "clarity": ("rating", rng.randint(1, 5)),
        "severity": ("number", rng.randint(0, 10)),
    }
    results = [
        {"value": {kind: value}, "id": rng.randbytes(5).hex(), "from_name": name, "to_name": "text", "type": kind}
        for name, (kind, value) in values.items()
    ]
    start = rng.randrange(100)
    results += [build_span(start, start + 5, "PRODUCT"), build_span(start + 6, start + 11, "ISSUE")]
    return [result | {"origin": "manual"} for result in results]


def simulate_annotation(rng, task_id, index, user, saved_at, results):
    return _UNREAD_FIELDS | {
        "id": 3 * task_id + index,
        "unique_id": str(uuid.UUID(int=rng.getrandbits(128))),
        "result": results,
        **dict.fromkeys(("completed_by", "updated_by"), user),
        **dict.fromkeys(("created_at", "updated_at"), saved_at),
        **dict.fromkeys(("was_cancelled", "ground_truth", "bulk_created"), False),
        "lead_time": round(rng.uniform(5, 60), 3),
        "task": task_id,
        "project": 7,
    }


def write_export(path, task_count, seed, edit_interval=None):
    """Write tasks with three annotations each. In every ``edit_interval``-th task, one annotation is saved again."""
    rng = random.Random(seed)
    result_pool = [simulate_results(rng) for _ in range(2000)]
    with path.open("wb") as file:
        for id in range(1, task_count + 1):
            saved_at = timestamps.format_iso(_START_TIME + id * timestamps.SECOND)
            users = enumerate(rng.sample(range(1, 21), 3))
            annotations = [simulate_annotation(rng, id, *pair, saved_at, rng.choice(result_pool)) for pair in users]
            if edit_interval and id % edit_interval == 0:
                annotations[0]["result"] = result_pool[id % len(result_pool)]
                annotations[0]["updated_at"] = timestamps.format_iso(_START_TIME + (id + 1) * timestamps.SECOND)
            task = {"id": id, "project": 7, "created_at": saved_at, "updated_at": annotations[0]["updated_at"]}
            task |= {"data": {"text": rng.randbytes(150).hex(" ", 3), "source": "web"}, "annotations": annotations}
            file.write((b"[" if id == 1 else b",") + orjson.dumps(task))
        file.write(b"]")
        file.flush()
        os.fsync(file.fileno())  # otherwise the file's writeback would delay the measured commits


def post_export(project, path, route, /, **params):
    with path.open("rb") as file:
        return parse_response(project.request("POST", route, params=params, content=file, timeout=None))


def sync_export(project, path):
    return post_export(project, path, "/sync/label-studio", project=7, position=project.get("")["position"])


def list_sizes(pid, file_name, field):
    """Return ``field`` in MB from the /proc file ``file_name`` of the process ``pid`` and of each descendant."""
    directory = Path(f"/proc/{pid}")
    size_kb = int((directory / file_name).read_text().partition(f"\n{field}:")[2].split()[0])
    children = [child for path in directory.glob("task/*/children") for child in path.read_text().split()]
    return [size_kb // 1000, *(size for child in children for size in list_sizes(child, file_name, field))]


def read_total_memory(server):
    """Return the server's proportional set size in MB, in which a page that processes share counts once."""
    return sum(list_sizes(server.process.pid, "smaps_rollup", "Pss"))


def print_memory(server, total_sizes):
    peak_sizes = list_sizes(server.process.pid, "status", "VmHWM")
    print(f"  peak memory: {max(total_sizes):,} MB; each process's resident peak so far: {peak_sizes}", flush=True)


def measure_job(server, job, action):
    """Run ``action`` while another project receives webhooks."""
    project, studio, waits, is_done = server.create_project(), LabelStudioSimulator(), [], threading.Event()
    total_sizes = [read_total_memory(server)]

    def send_webhooks():
        while not is_done.wait(0.2):
            body, start = studio.create_annotation(len(waits) + 1, 1, "spam"), time.perf_counter()
            deliver_webhooks(project, body)
            waits.append(time.perf_counter() - start)
            total_sizes.append(read_total_memory(server))

    thread = threading.Thread(target=send_webhooks)
    thread.start()
    try:
        harness.print_result(job, harness.measure_seconds(action, 1))
    finally:
        is_done.set()
        thread.join()
    harness.print_result("  longest webhook of another project", max(waits, default=0))
    print_memory(server, total_sizes)


def main():
    parser = harness.build_argument_parser(__doc__)
    parser.add_argument("--tasks", type=int, default=200_000)
    parser.add_argument("--job", choices=["sync", "import"], action="append", help="By default both.")
    options = parser.parse_args()
    for job in options.job or ("sync", "import"):
        with harness.start_server(options.database) as server:
            path, project = server.directory / "export.json", server.create_project(questions=QUESTIONS)
            write_export(path, options.tasks, options.seed)
            print(f"{options.tasks:,} tasks in {path.stat().st_size / 1e6:,.0f} MB")
            print_memory(server, [read_total_memory(server)])
            if job == "import":
                measure_job(server, "import", partial(post_export, project, path, "/imports", format="label-studio"))
                continue
            measure_job(server, "first sync", partial(sync_export, project, path))
            write_export(path, options.tasks, options.seed, edit_interval=100)
            measure_job(server, "sync with 1% of the tasks edited", partial(sync_export, project, path))


if __name__ == "__main__":
    main()

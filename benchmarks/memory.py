"""The service's resident memory above its idle size, summed over its processes, in the cases that strain the budget."""

import gzip
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from agreegate.core import limits

from benchmarks import harness, workloads

SMALL_BUDGET_MB = 64
MAX_SERVING_BYTES, MAX_SMALL_BUDGET_BYTES = 120e6, 1.3 * SMALL_BUDGET_MB * limits.MIB
PEAK_INTERVAL_SECONDS = 0.02


def restart_server(server):
    """Return the idle size of new processes, once they have answered for a small project."""
    server.kill()
    server.start()
    for project in [server.create_project() for _ in range(8)]:
        project.upload_file(b"item,annotator,label\n1,a,spam\n1,b,ham\n2,a,ham\n2,b,ham\n")
        for path in ("/agreement", "/agreement/trend"):
            project.get(path)
    return server.read_memory()


def wait_for_stable_memory(server):
    """Wait for background loads and summaries: until four samples, a second apart, are within 0.5 MB."""
    samples = [server.read_memory()]
    while len(samples) < 4 or max(samples[-4:]) - min(samples[-4:]) > 500_000:
        time.sleep(1)
        samples.append(server.read_memory())


def format_size(name, byte_count, max_bytes=None):
    return f"{name} {byte_count / 1e6:>5,.0f} MB{' MISSED' if max_bytes and byte_count > max_bytes else ''}"


@contextmanager
def measure_case(server, idle_bytes, case, max_held_bytes, max_peak_bytes=None):
    """Print the memory held after the block, and its peak.

    The peak is the largest sum of the processes' high-water marks in any one interval. The kernel keeps those marks,
    so that no short peak is missed, and the sum is an upper bound of the simultaneous total.
    """
    is_done, peaks = threading.Event(), []

    def record_peaks():
        while not is_done.wait(PEAK_INTERVAL_SECONDS):
            peaks.append(server.read_memory("VmHWM"))
            server.reset_peak_memory()

    server.reset_peak_memory()
    with ThreadPoolExecutor(1) as executor:
        recording = executor.submit(record_peaks)
        try:
            yield
            wait_for_stable_memory(server)
        finally:
            is_done.set()
    recording.result()
    held_bytes, peak_bytes = server.read_memory() - idle_bytes, max(peaks) - idle_bytes
    metrics = server.http.get(f"{server.url}/metrics").text.splitlines()
    (cached_bytes,) = (float(line.split()[1]) for line in metrics if line.startswith("agreegate_cached_bytes"))
    cells = (
        format_size("gauge", cached_bytes),
        format_size("held", held_bytes, max_held_bytes),
        format_size("peak", peak_bytes, max_peak_bytes),
    )
    print(f"{case:<66}{', '.join(cells)}", flush=True)


def measure_serving(options):
    with harness.start_server(options.database) as server:
        idle_bytes = restart_server(server)
        print(f"Idle: {idle_bytes / 1e6:,.0f} MB, in which shared pages count once for each process")
        with measure_case(server, idle_bytes, "imported and read", MAX_SERVING_BYTES):
            project = harness.load_project(server, workloads.simulate_workload("team", options.labels, options.seed))
            project.get("/agreement")
        idle_bytes = restart_server(server)
        with measure_case(server, idle_bytes, "read after a restart", MAX_SERVING_BYTES):
            project.get("/agreement")
        with measure_case(server, idle_bytes, "also written", MAX_SERVING_BYTES):
            project.label_item("new", {}, a="class-0000")
        with measure_case(server, idle_bytes, "also read and gated in the front process", MAX_SERVING_BYTES):
            project.get("/agreement")
            project.get("/gate")


def measure_small_budget_case(server, case):
    """Restart ``server``, and return ``measure_case`` with the limit of the small budget."""
    case = f"budget {SMALL_BUDGET_MB}: {case}"
    return measure_case(server, restart_server(server), case, MAX_SMALL_BUDGET_BYTES, MAX_SMALL_BUDGET_BYTES)


def measure_imports(server, options, case):
    rows = (f"{item},{name},spam,{item:0100}\n" for item in range(options.labels // 10) for name in "ab")
    content = ("item,annotator,label,source\n" + "".join(rows)).encode()
    with measure_small_budget_case(server, case):
        for project in [server.create_project() for _ in range(5)]:
            project.upload_file(content, strata="source")
            project.get("/agreement")


def measure_small_budget(options):
    with harness.start_server(options.database, AGREEGATE_CACHE_MB=str(SMALL_BUDGET_MB)) as server:
        measure_imports(server, options, "five imports with a distinct stratum per item")
    with harness.start_server(options.database, AGREEGATE_CACHE_MB=str(SMALL_BUDGET_MB)) as server:
        large = harness.load_project(server, workloads.simulate_workload("team", options.labels, options.seed))
        large.label_item("new", {}, a="class-0000")
        measure_imports(server, options, "the same, while a larger project's summary is due")
        with (
            measure_small_budget_case(server, "16 concurrent reads of an earlier position"),
            ThreadPoolExecutor(16) as executor,
        ):
            list(executor.map(lambda _: large.get("/agreement", as_of=2), range(16)))


def build_gzip_bomb():
    """Return about 2 MB that unpack to 2 GB."""
    with gzip.open(content := io.BytesIO(), "wb", compresslevel=6) as stream:
        for _ in range(2_000):
            stream.write(b"a" * limits.MIB)
    return content.getvalue()


def measure_large_bodies(options):
    with harness.start_server(options.database, AGREEGATE_CACHE_MB=str(SMALL_BUDGET_MB)) as server:
        project = server.create_project()
        for first_item in range(0, options.labels // 500, 100):
            texts = {item: str(item).ljust(limits.TEXT_LENGTH, "x") for item in range(first_item, first_item + 100)}
            rows = "".join(f"{item},{name},spam,{text}\n" for item, text in texts.items() for name in "ab")
            project.upload_file(f"item,annotator,label,text\n{rows}".encode())
        empty_objects, gzip_bomb = b'{"labels":[' + b"{}," * (21 * limits.MIB) + b"{}]}", build_gzip_bomb()
        with measure_small_budget_case(server, "a 63 MiB body of empty objects"):
            assert project.request("POST", "/labels", content=empty_objects, headers=harness.HEADERS).status_code == 413
        with measure_small_budget_case(server, "a 2 MB gzip bomb"):
            project.upload_file(gzip_bomb, status=413)
        with (
            measure_small_budget_case(server, "labels.csv with texts of 100,000 characters"),
            server.http.stream("GET", f"/projects/{project.slug}/labels.csv") as response,
        ):
            assert sum(map(len, response.iter_bytes())) > options.labels // 250 * limits.TEXT_LENGTH


def main():
    options = harness.build_argument_parser(__doc__).parse_args()
    measure_serving(options)
    measure_small_budget(options)
    measure_large_bodies(options)


if __name__ == "__main__":
    main()

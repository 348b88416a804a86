"""A plan over a million registered items, against a stratified sample in pandas."""

import io
import itertools

import numpy as np
import pandas as pd

from benchmarks import baselines
from benchmarks.harness import build_argument_parser, measure_seconds, print_result, start_server
from tests.support import parse_response

ANNOTATORS = [f"person-{index:04}" for index in range(12)]


def simulate_items(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"item": [f"item-{index:07}" for index in range(count)]})
    frame["source"] = rng.choice([f"source-{index}" for index in range(8)], count, p=np.arange(1, 9) / 36)
    frame["language"] = rng.choice(["zh", "en", "ja"], count, p=[0.7, 0.29, 0.01])
    return frame.to_csv(index=False).encode()


def draw_with_pandas(content, size):
    frame = pd.read_csv(io.BytesIO(content))
    drawn = frame.groupby(["source", "language"]).sample(frac=size / len(frame), random_state=1)
    pairs = list(itertools.islice(itertools.cycle(itertools.combinations(ANNOTATORS, 2)), len(drawn)))
    return drawn.assign(annotators=pairs)


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    options = parser.parse_args()
    content, seeds = simulate_items(options.items, options.seed), itertools.count()
    with start_server(options.database) as server:
        project = server.create_project()

        def register_items():
            parse_response(
                project.request("POST", "/items/imports", content=content, params={"strata": ["source", "language"]})
            )

        def draw_plan(size):
            return project.post("/plans", {"size": size, "seed": next(seeds), "annotators": ANNOTATORS}, 201)

        bare = measure_seconds(
            lambda: baselines.run_bare_import(server.directory, content.replace(b"source,", b"annotator,", 1)), 1
        )
        print_result(
            f"register {options.items:,} items, against a bare table", measure_seconds(register_items, 1), bare
        )
        for size in (options.items // 1000, options.items // 10):
            seconds = measure_seconds(lambda size=size: draw_plan(size))
            print_result(
                f"draw and record {size:,}, against pandas",
                seconds,
                measure_seconds(lambda size=size: draw_with_pandas(content, size)),
            )
        print_result(
            f"export {size:,} as CSV", measure_seconds(lambda: project.request("GET", "/plans/4/tasks.csv"), 1)
        )
        print_result("advise on the size", measure_seconds(lambda: project.get("/sample-size", expected=0.8)))


if __name__ == "__main__":
    main()

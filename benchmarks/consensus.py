"""Dawid-Skene against crowd-kit for equal rounds, from a table of labels to a label for each item.

crowd-kit is large, so it is not among the development dependencies: give a Python that has it as --python.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
from agreegate.domain.patterns import PatternTable
from agreegate.stats.dawid_skene import fit_dawid_skene
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import WeightedSample

from benchmarks import workloads
from benchmarks.harness import build_argument_parser, measure_seconds, print_result

CROWD_KIT = """
import json, sys, time
import pandas
from crowdkit.aggregation import DawidSkene

table = pandas.read_csv(sys.argv[1], dtype=str).rename(columns={"item": "task", "annotator": "worker"})
model = DawidSkene(n_iter=int(sys.argv[2]), tol=float("-inf")) if len(sys.argv) > 2 else DawidSkene()
start = time.perf_counter()
labels = model.fit_predict(table[["task", "worker", "label"]])
print(json.dumps({"seconds": time.perf_counter() - start, "labels": labels.to_dict()}))
"""


def run_crowd_kit(python, path, *rounds):
    command = [python, "-W", "ignore", "-c", CROWD_KIT, path, *map(str, rounds)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def read_table(path):
    as_text = dict.fromkeys(("item", "annotator", "label", "gold"), pyarrow.string())
    return pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=as_text)).combine_chunks()


def run_dawid_skene(table, **options):
    """Includes encoding the names and interning the response patterns, which the service does before it fits."""
    coded = [table[name].chunk(0).dictionary_encode() for name in ("item", "annotator", "label")]
    item, annotator, label = (column.indices.to_numpy() for column in coded)
    order, row_index = (
        ((item.astype(np.int64) << 32) | annotator).argsort(),
        RaggedIndex.from_lengths(np.bincount(item)),
    )
    patterns = PatternTable()
    pattern_codes = patterns.intern_patterns(row_index.offsets[:-1], row_index.lengths, annotator[order], label[order])
    sample, category_count = WeightedSample(np.bincount(pattern_codes)), len(coded[2].dictionary)
    ratings = Ratings(sample, RaggedIndex(patterns.offsets), patterns.keys, patterns.values, category_count)
    best = fit_dawid_skene(ratings, **options).predict_probabilities(ratings).argmax(axis=1)[pattern_codes]
    return dict(zip(coded[0].dictionary.to_pylist(), coded[2].dictionary.take(best).to_pylist(), strict=True))


def compute_match_rate(labels, reference):
    return np.mean([labels[item] == label for item, label in reference.items() if label])


def measure_fit(python, path, name, rounds):
    table, baseline = read_table(path), run_crowd_kit(python, path, rounds)
    match_rate = compute_match_rate(run_dawid_skene(table, rounds=rounds, tolerance=0), baseline["labels"])
    seconds = measure_seconds(lambda: run_dawid_skene(table, rounds=rounds, tolerance=0))
    print_result(f"{name}: {rounds} rounds ({match_rate:.1%} the same labels)", seconds, baseline["seconds"], 4)


def main():
    parser = build_argument_parser(__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--workload", action="append", choices=("team", "crowd", "dense"))
    parser.add_argument("--gold", type=Path, action="append", help="A CSV file with item, annotator, label and gold.")
    options = parser.parse_args()
    for path in options.gold or ():
        table = read_table(path)
        gold = dict(zip(table["item"].to_pylist(), table["gold"].to_pylist(), strict=True))
        accuracy, baseline = (
            compute_match_rate(run_dawid_skene(table), gold),
            compute_match_rate(run_crowd_kit(options.python, path)["labels"], gold),
        )
        print(f"{path.name}: accuracy {accuracy:.2%}, crowd-kit's {baseline:.2%}", flush=True)
        measure_fit(options.python, path, path.name, options.rounds)
    for name in options.workload or ("team", "crowd", "dense"):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "labels.csv")
            path.write_bytes(workloads.simulate_workload(name, options.labels, options.seed).to_csv())
            measure_fit(options.python, path, name, options.rounds)


if __name__ == "__main__":
    main()

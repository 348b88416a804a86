"""The default gate's error rates: wrong passes under repeated queries, and sound teams that a safeguard blocks."""

import argparse

import numpy as np
from agreegate.analysis.gate.evaluation import evaluate_gate
from agreegate.analysis.gate.policy import Policy
from agreegate.core import timestamps
from agreegate.core.arrays import EncodedColumn
from agreegate.ingest.batch import Batch

from benchmarks.simulation import build_batch, create_projection, record_batch, simulate_paired_labels

POLICY = Policy()
SHARES = [(0.5, 0.5), (0.9, 0.1), (0.4, 0.25, 0.2, 0.1, 0.05)]
ANNOTATOR_COUNT = 8


def list_query_sizes(max_item_count):
    """Return the item counts at which to query: after every 5 items, then after every 5% of growth."""
    sizes = [POLICY.min_items]
    while sizes[-1] < max_item_count:
        sizes.append(min(max(sizes[-1] + 5, round(sizes[-1] * 1.05)), max_item_count))
    return sizes


def simulate_repeated_queries(rng, shares, max_item_count):
    """Return whether a pair whose true alpha equals the threshold ever passes."""
    projection, item_count = create_projection(len(shares)), 0
    for size in list_query_sizes(max_item_count):
        labels = simulate_paired_labels(rng, size - item_count, shares, POLICY.rules[0].min)
        ids = list(map(str, range(item_count, size)))
        record_batch(projection, build_batch(projection, ids, labels, at=np.zeros(len(ids), np.int64)))
        item_count = size
        # Blank final labels are not held against it, as if reviewers had decided every dispute.
        if evaluate_gate(projection, POLICY, is_release=False)["verdict"] == "pass":
            return True
    return False


def simulate_uniform_team(rng, shares, scale, item_count):
    """Return the blocking causes for a team at alpha 0.8 over 8 weeks and 2 stratum keys; half the items are paired."""
    projection = create_projection(len(shares), scale)
    first = rng.integers(ANNOTATOR_COUNT, size=item_count)
    annotators = np.column_stack((first, (first + rng.integers(1, ANNOTATOR_COUNT, item_count)) % ANNOTATOR_COUNT))
    has_label = np.column_stack((np.ones(item_count, bool), rng.random(item_count) < 0.5))
    items = has_label.nonzero()[0]

    def build_column(value_count, codes):
        return EncodedColumn(list(map(str, range(value_count))), codes)

    batch = Batch(
        build_column(item_count, items),
        build_column(ANNOTATOR_COUNT, annotators[has_label]),
        build_column(len(shares), simulate_paired_labels(rng, item_count, shares, 0.8)[has_label]),
        labeled_at=rng.integers(56 * timestamps.DAY, size=item_count)[items],
        strata={f"key{size}": build_column(size, rng.integers(size, size=item_count)[items]) for size in (3, 12)},
    )
    record_batch(projection, batch)
    return {check["cause"] for check in evaluate_gate(projection, POLICY, is_release=False)["checks"] if check["cause"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--items", type=int, default=5_000, help="the size up to which the gate is queried")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng, runs = np.random.default_rng(arguments.seed), range(arguments.runs)
    for shares in SHARES:
        for item_count in (1_000, 8_000):
            scale = "ordinal" if len(shares) > 2 else "nominal"
            causes = [simulate_uniform_team(rng, shares, scale, item_count) for _ in runs]
            weak_rate = np.mean([any(cause.startswith("weak_") for cause in run) for run in causes])
            unsampled_rate = np.mean(["unsampled" in run for run in causes])
            print(f"uniform team, {scale} {shares}, {item_count:,} items: {weak_rate=:.2%} {unsampled_rate=:.2%}")
    query_count = len(list_query_sizes(arguments.items))
    for shares in SHARES:
        pass_rate = np.mean([simulate_repeated_queries(rng, shares, arguments.items) for _ in runs])
        print(f"alpha at the threshold, {shares}, {query_count} queries: {pass_rate=:.2%}", flush=True)


if __name__ == "__main__":
    main()

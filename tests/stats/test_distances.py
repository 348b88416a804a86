"""Each optimized sum of distances must equal the brute-force sum over all pairs."""

import numpy as np
import pytest
from agreegate.stats import cooccurrence, pairwise
from agreegate.stats.cooccurrence import find_overlapping_pairs
from agreegate.stats.distances import Identity, Linear, Squared
from agreegate.stats.pairwise import Costs, Ratio, Sets
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import ValueCounts
from agreegate.stats.samples import WeightedSample

VALUE_COUNT = 400


def build_set_distance(masi):
    rng, value_sets = np.random.default_rng(1), {()}
    while len(value_sets) < VALUE_COUNT:
        value_sets.add(tuple(np.sort(rng.choice([*range(12), 70, 130], rng.integers(1, 12), replace=False))))
    ordered = sorted(value_sets)
    return Sets(RaggedIndex.from_lengths(np.array([*map(len, ordered)])), np.concatenate(ordered[1:]), masi), None


def build_numeric_distance(distance_class, values):
    return distance_class(values), values


DISTANCES = {
    "identity": lambda: (Identity(), None),
    "linear": lambda: (Linear(VALUE_COUNT), None),
    "interval far from zero": lambda: build_numeric_distance(Squared, 1e12 + np.arange(VALUE_COUNT) / 8),
    "ratio over 24 orders of magnitude": lambda: build_numeric_distance(
        Ratio, np.append(0.0, np.logspace(-9, 15, VALUE_COUNT - 1))
    ),
    "ratio of near neighbours": lambda: build_numeric_distance(Ratio, 1000 + np.arange(VALUE_COUNT) / 100),
    "masi": lambda: build_set_distance(True),
    "jaccard": lambda: build_set_distance(False),
    "one-way costs": lambda: (Costs({(gold, (gold * 7) % VALUE_COUNT): 5.0 for gold in range(1, VALUE_COUNT)}), None),
}


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("name", DISTANCES)
def test_a_sum_over_a_short_or_a_long_list_equals_the_sum_over_its_pairs(name, power):
    (distance, values), rng = DISTANCES[name](), np.random.default_rng(0)
    rows = [np.sort(rng.choice(VALUE_COUNT, length, replace=False)) for length in (1, 0, 5, 127, VALUE_COUNT, 2, 200)]
    points = [codes if values is None else values[codes] for codes in rows]
    weights = [rng.integers(0, 4, len(codes)).astype(float) for codes in rows]
    lists = RaggedIndex.from_lengths(np.array([*map(len, rows)]))

    sums = distance.sum_distances(lists, np.concatenate(points), np.concatenate(weights), power)

    expected = [distance.compute_pairwise(p[:, None], p) ** power @ w for p, w in zip(points, weights, strict=True)]
    assert sums == pytest.approx(np.concatenate(expected), rel=1e-9, abs=1e-20)


@pytest.mark.parametrize("length", [2, 8, 20], ids=["sparse product", "dense table", "bit sets"])
def test_every_window_of_overlapping_pairs_matches_brute_force(length, monkeypatch):
    monkeypatch.setattr(cooccurrence, "_BLOCK_WORDS", 1)
    monkeypatch.setattr(cooccurrence, "_BLOCK_PAIRS", 100)
    rng = np.random.default_rng(0)
    panels = [rng.choice(90, length, replace=False).tolist() for _ in range(800 // length**2 + 5)]
    expected = sorted({a * 90 + b for panel in panels for a in panel for b in panel if a < b})
    lists = RaggedIndex.from_lengths(np.full(len(panels), length))
    for start in (0, 7, 100, len(expected) - 1, len(expected) + 5):
        pairs, total = find_overlapping_pairs(lists, np.ravel(panels), 90, slice(start, start + 9))
        assert (pairs.tolist(), total) == (expected[start : start + 9], len(expected))


@pytest.mark.parametrize("build_distance", [Squared, Ratio])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_sums_within_rows_match_brute_force(build_distance, offset, monkeypatch):
    monkeypatch.setattr(pairwise, "_MIN_TABLE_ENTRIES", 16)
    rng, distance = np.random.default_rng(0), build_distance(offset + np.arange(30) / 7)
    rows = [np.sort(rng.choice(30, length, replace=False)) for length in rng.integers(1, 7, 60)]
    weights = [rng.integers(1, 4, len(row)) for row in rows]
    lists, sizes = RaggedIndex.from_lengths(np.array([len(row) for row in rows])), np.array(list(map(sum, weights)))
    counts = ValueCounts(WeightedSample(np.ones(60)), lists, np.concatenate(rows), np.concatenate(weights), sizes, 30)
    tables = [distance.compute_pairwise(distance.values[row, None], distance.values[row]) for row in rows]
    expected = [weight @ table @ weight for weight, table in zip(weights, tables, strict=True)]
    sums = distance.sum_within_rows(counts, distance.get_points(counts.marginals, np.empty(0)))
    assert sums == pytest.approx(expected, rel=1e-12, abs=0)

"""A ring's distances and sums, against a loop over its pairs. The texts are simulated."""

import numpy as np
import pytest
from agreegate.stats.text_index import TextIndex
from agreegate.stats.text_rings import TextRing
from pytest import approx
from rapidfuzz.distance import Levenshtein


def create_index(rng, text_count=200):
    texts = sorted({"", *("".join(rng.choice(list("abc"), rng.integers(4, 20))) for _ in range(text_count))})
    index = TextIndex(str)
    return index, texts, index.intern_texts(texts)


@pytest.mark.parametrize("pair_count", [1, 1_000, 20_000])
def test_distances_reused_from_earlier_rings_are_exact(pair_count):
    rng = np.random.default_rng(4)
    index, texts, ids = create_index(rng)
    weights = rng.integers(0, 4, len(ids)).astype(float)
    for change_count in (0, 1, 5, 400, 2):
        weights[rng.integers(len(ids), size=change_count)] = rng.integers(0, 4, change_count)
        ring = TextRing(index, ids, weights, pair_count)
        expected = [
            Levenshtein.normalized_distance(texts[a], texts[b]) for a, b in zip(*ring.list_pairs(), strict=True)
        ]
        assert ring.compute_distances().ravel() == approx(expected)


def test_a_new_label_compares_only_its_own_pairs_and_the_cache_counts_as_memory(monkeypatch):
    index, _, ids = create_index(np.random.default_rng(5))
    weights, initial_bytes, count_edits, pair_counts = np.ones(len(ids)), index.nbytes, index.count_edits, []
    monkeypatch.setattr(index, "count_edits", lambda *sides: pair_counts.append(len(sides[0])) or count_edits(*sides))
    for weights[7] in (1, 2):
        TextRing(index, ids, weights, 1).compute_distances()
    assert pair_counts == [2 * len(ids), 4]
    assert index.nbytes >= initial_bytes + 12 * len(ids)


def test_a_ring_with_every_pair_gives_the_exact_sums():
    index, texts, ids = create_index(np.random.default_rng(6), 20)
    weights = np.arange(len(ids)) % 3 + 1.0
    matrix = np.array([[Levenshtein.normalized_distance(first, second) for second in texts] for first in texts])
    ring = TextRing(index, ids, weights, 10**6)
    assert ring.sum_moments(ring.compute_distances()) == approx(np.array([matrix @ weights, matrix**2 @ weights]))

"""The shortcuts of samples against plain sums."""

import numpy as np
import pytest
from agreegate.stats.samples import ClusteredSample, Membership, NestedSample, WeightedSample
from pytest import approx


@pytest.mark.parametrize("max_weight", [1, 5])
def test_long_runs_of_one_subset_sum_as_single_rows_do(max_weight):
    rng = np.random.default_rng(1)
    subsets = rng.choice([0, 2, 3], 300).repeat(rng.integers(1, 100, 300))
    weight = rng.integers(1, max_weight + 1, len(subsets))
    sample = WeightedSample(weight, subsets, 5)
    assert sample.size.tolist() == np.bincount(subsets, weight, 5).tolist()
    for values in (rng.random(len(subsets)), rng.random(len(subsets)) < 0.5):
        assert sample.sum_subsets(values) == approx(np.bincount(subsets, weight * values, 5))
    assert sample.broadcast_subsets(np.arange(5) * 2).tolist() == (subsets * 2).tolist()


@pytest.mark.parametrize("has_groups", [False, True])
def test_a_nested_sample_equals_one_clustered_by_row(has_groups):
    rng = np.random.default_rng(2)
    parents, parent_subsets, values = rng.integers(40, size=200), rng.integers(3, size=40), rng.normal(size=200)
    clusters, source = np.arange(40), WeightedSample(np.ones(40), parent_subsets, 3)
    if has_groups:
        clusters = rng.integers(9, size=40)
        source = ClusteredSample(np.ones(40), parent_subsets, 3, Membership(np.arange(40), clusters, 40))
    sample = NestedSample(source, parents, parent_subsets[parents])
    expected = ClusteredSample(
        np.ones(200), parent_subsets[parents], 3, Membership(np.arange(200), clusters[parents], 200)
    )
    assert sample.sum_subsets(values) == approx(expected.sum_subsets(values))
    assert sample.sum_cluster_squares(values) == approx(expected.sum_cluster_squares(values))
    for mask in (None, values > 1, values > -9):
        assert np.array(sample.count_clusters(mask)) == approx(np.array(expected.count_clusters(mask)))

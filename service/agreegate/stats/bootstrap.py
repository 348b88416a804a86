"""The percentile bootstrap over items or clusters. A draw is only a new weight for each row."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from agreegate.core.arrays import Array
from agreegate.stats.ragged import combine_keys
from agreegate.stats.ratings import Ratings, ValueCounts
from agreegate.stats.samples import ClusteredSample, WeightedSample

_BLOCK_ENTRIES = 32_000  # small enough to stay in the processor's cache


class _BootstrapSample(WeightedSample):
    needs_errors = False


def generate_resamples(labels: ValueCounts | Ratings, draw_count: int, seed: int) -> Iterator[ValueCounts | Ratings]:
    """Yield ``labels`` with one subset per draw, in blocks that total at least ``draw_count`` draws."""
    sample, rng, row_count = labels.sample, np.random.default_rng(seed), labels.lists.row_count
    entry_count = max(len(labels.codes), count_sampling_units(sample), 1)
    block_count = math.ceil(draw_count / max(_BLOCK_ENTRIES // entry_count, 1))
    block_size = math.ceil(draw_count / block_count)
    copies, draws = labels.take_rows(np.tile(np.arange(row_count), block_size), sample), np.arange(block_size)
    # Clusters are numbered by their first item, so that a seed gives the same draws on every replica.
    subsets, matrix = draws.repeat(row_count), None
    if isinstance(sample, ClusteredSample):
        from scipy.sparse import csr_array

        rows, clusters = sample.get_observations()
        _, starts, clusters = np.unique(clusters, return_index=True, return_inverse=True)
        clusters = starts.argsort().argsort().take(clusters)
        matrix = csr_array((np.ones(len(rows)), (rows, clusters)), (row_count, len(starts)))
    for _ in range(block_count):
        if matrix is None:
            weights = rng.multinomial(round(sample.size), sample.weight / sample.size, block_size)
        else:
            count = matrix.shape[1]
            keys = combine_keys(draws.repeat(count), rng.integers(0, count, block_size * count), count)
            weights = (matrix @ np.bincount(keys, minlength=block_size * count).reshape(block_size, count).T).T
        yield replace(copies, sample=_BootstrapSample(weights.ravel(), subsets, block_size))


def count_sampling_units(sample: WeightedSample) -> int:
    """Return approximately how many random numbers one draw takes."""
    return int(np.sum(sample.count_clusters()[0])) if isinstance(sample, ClusteredSample) else len(sample.weight)


def compute_percentiles(values: Array, confidence: float) -> tuple[float, float, float, int]:
    """Return the bounds and the standard deviation of the finite ``values``, and the number of the others."""
    finite = values[np.isfinite(values)]
    if len(finite) < 2:
        return np.nan, np.nan, np.nan, len(values) - len(finite)
    low, high = np.quantile(finite, [(1 - confidence) / 2, (1 + confidence) / 2])
    return low, high, finite.std(ddof=1), len(values) - len(finite)

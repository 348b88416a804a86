"""Seeded draws. A sort key depends only on the name and the seed, not on the input order or NumPy's version."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from agreegate.core.arrays import Array, concatenate_ranges
from agreegate.domain.patterns import hash_splitmix64

_BISECTIONS = 60


def hash_sort_keys(names: Sequence[str], seed: int) -> Array:
    """Return a pseudorandom integer in [0, 2**32) for each of ``names``."""
    hashes = np.fromiter(map(crc32, map(str.encode, names)), np.uint64, len(names))
    hashes += hash_splitmix64(np.array([seed], np.uint64))
    return (hash_splitmix64(hashes) >> np.uint64(32)).astype(np.int64)


def allocate_sample(size: int, population: Array, sampled: Array, available: Array, seed: int) -> Array:
    """Split ``size`` among strata so that each quota plus ``sampled`` is proportional to ``population``.

    All arrays have shape (stratum_count,). Quotas are rounded systematically from a seeded start (Madow, 1949), so a
    stratum with a quota under 1 gets an item with that probability.

    >>> allocate_sample(10, np.array([80, 20]), np.array([10, 0]), np.array([70, 20]), seed=1).tolist()
    [6, 4]
    """
    if size in (0, available.sum()):
        return available * (size > 0)
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_sufficient = np.clip(middle * population - sampled, 0, available).sum() >= size
        low, high = (low, middle) if is_sufficient else (middle, high)
    ends = np.clip(high * population - sampled, 0, available).cumsum()
    # The margin keeps the start away from integers, where rounding errors would change a quota.
    start = 0.001 + 0.998 * hash_sort_keys(["start"], seed)[0] / 2**32
    quotas: Array = np.diff(np.floor(ends + start), prepend=0).astype(np.int64)
    return quotas


def select_lowest_keys(stratum_indices: Array, sort_keys: Array, quotas: Array) -> Array:
    """Return the ``quotas[i]`` rows with the lowest keys in each stratum i, ordered by stratum and key.

    ``stratum_indices`` and ``sort_keys`` have shape (row_count,).
    """
    stratum_sizes = np.bincount(stratum_indices, minlength=len(quotas))
    # Only keys under a bound slightly above the quota's quantile are sorted, unless a stratum has too few.
    key_bounds = (quotas + 6 * np.sqrt(quotas) + 10 * (quotas > 0)) / np.maximum(stratum_sizes, 1) * 2**32
    rows = (sort_keys < key_bounds.take(stratum_indices)).nonzero()[0]
    candidate_counts = np.bincount(stratum_indices[rows], minlength=len(quotas))
    if (candidate_counts < quotas).any():
        rows, candidate_counts = np.arange(len(stratum_indices)), stratum_sizes
    order = rows[((stratum_indices[rows] << 32) | sort_keys[rows]).argsort(kind="stable")]
    lowest: Array = order.take(concatenate_ranges(candidate_counts.cumsum() - candidate_counts, quotas))
    return lowest

"""Distances between texts. A point is a text's id in a TextIndex, which texts share if they normalize equally."""

from itertools import pairwise, starmap

import numpy as np

from agreegate.core.arrays import Array, find_unique
from agreegate.stats.content_cache import digest_arrays
from agreegate.stats.distances import Distance
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys, sum_by_index
from agreegate.stats.ratings import MarginalIndex, ValueCounts
from agreegate.stats.text_index import PREFIX_LENGTH, SAMPLE_WORK, TextIndex, compute_work
from agreegate.stats.text_rings import TextRing

EXACT_TEXTS = 2_000
EXACT_WORK = 4e10  # 2,000 texts of about 1,000 code points
_SHORT_ROW = 12  # entries up to which a row is always exact
_MIN_ROW_PAIRS, _MAX_ROW_PAIRS, _TOTAL_PAIRS = 2_000, 250_000, 1_000_000
_RING_BYTES_PER_TEXT = 128  # cached; each partition of the items takes 16, and each of pairs of labels about 50


class _TextDistance(Distance):
    def __init__(self, index: TextIndex, ids: Array) -> None:
        """``ids`` has the text id of each value code."""
        self._index, self._ids = index, ids

    def get_points(self, marginals: MarginalIndex, shares: Array) -> Array:
        return self._ids.take(marginals.codes)

    def compute_uniform_moments(self, category_count: int) -> tuple[float, float]:
        """Text has no categories, so an unobserved disagreement is assumed to have the maximum size."""
        return 1.0, 1.0

    def _merge_entries(self, lists: RaggedIndex, points: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
        """Return the row, point and total weight of each distinct (row, point), and each entry's index among them."""
        bound = int(points.max(initial=0)) + 1
        keys, inverse = factorize_keys(combine_keys(lists.row_indices, points, bound), lists.row_count * bound)
        rows, points = np.divmod(keys, bound)
        return rows, points, sum_by_index(inverse, weights, len(keys)), inverse


class ExactMatch(_TextDistance):
    """0 for texts that are equal after normalization, otherwise 1."""

    cache_name = "exact_match"

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        return np.not_equal(first, second).astype(float)

    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        rows, _, weights, inverse = self._merge_entries(lists, points, weights)
        sums: Array = sum_by_index(rows, weights, lists.row_count).take(rows) - weights
        return sums.take(inverse)


class Edit(_TextDistance):
    """The Levenshtein distance over the longer length. Sums within items are exact; those over many texts are sampled.

    The sample is a TextRing. Each label's sum has its own sampling error, which thereby enters the linearized
    standard error.
    """

    cache_name = "edit"

    def __init__(self, index: TextIndex, ids: Array) -> None:
        super().__init__(index, ids)
        self._last_call: tuple[tuple[Array, ...], Array] | None = None  # callers request both powers in turn

    def compute_pairwise(self, first: Array, second: Array) -> Array:
        first, second = np.broadcast_arrays(first, second)
        return self._index.get_distances(first.ravel(), second.ravel()).reshape(first.shape)

    def sum_within_rows(self, counts: ValueCounts, points: Array) -> Array:
        points, (first, second) = points.take(counts.marginals.slot), counts.list_entry_pairs()
        distances = self._index.get_distances(points.take(first), points.take(second))
        return counts.lists.sum_rows(counts.count * counts.sum_pair_values(first, second, distances, distances))

    def sum_marginal_distances(self, lists: RaggedIndex, points: Array, shares: Array, power: int = 1) -> Array:
        """Values that no label has any longer must not affect the sample."""
        sums, is_used = np.zeros(len(points)), shares > 0
        used_lists = RaggedIndex.from_row_indices(lists.row_indices[is_used], lists.row_count)
        sums[is_used] = self.sum_distances(used_lists, points[is_used], shares[is_used], power)
        return sums

    def sum_distances(self, lists: RaggedIndex, points: Array, weights: Array, power: int = 1) -> Array:
        arguments, last_call = (lists.offsets, points, weights), self._last_call
        if last_call is None or not all(map(np.array_equal, arguments, last_call[0], strict=True)):
            rows, points, weights, inverse = self._merge_entries(lists, points, weights)
            moments = self._sum_moments(RaggedIndex.from_row_indices(rows, lists.row_count), points, weights)
            last_call = self._last_call = tuple(map(np.copy, arguments)), moments.take(inverse, axis=1)
        sums: Array = last_call[1][power - 1].copy()
        return sums

    def _sum_moments(self, lists: RaggedIndex, points: Array, weights: Array) -> Array:
        """Return each entry's weighted sums of distances and of squared distances, of shape (2, entry_count)."""
        first, second = lists.list_later_pairs(np.flatnonzero(lists.broadcast_rows(lists.lengths <= _SHORT_ROW)))
        distances = self._index.get_distances(points.take(first), points.take(second))
        moments = _sum_pairs(first, second, np.stack((distances, distances**2)), weights)
        if len(long_rows := np.flatnonzero(lists.lengths > _SHORT_ROW)):
            lists, entries = lists.take_rows(long_rows)
            ids = find_unique(points.take(entries))
            mean_length = self._index.lengths.take(ids).mean()
            is_exact = len(ids) <= EXACT_TEXTS and len(ids) ** 2 / 2 * compute_work(*[mean_length] * 2) <= EXACT_WORK
            sum_rows = self._sum_exactly if is_exact else self._sum_by_sampling
            moments[:, entries] = sum_rows(lists, points.take(entries), weights.take(entries))
        return moments

    def _sum_exactly(self, lists: RaggedIndex, points: Array, weights: Array) -> Array:
        ids, inverse = np.unique(points, return_inverse=True)
        matrix, indices = self._index.get_matrix(ids)
        moments, indices = np.empty((2, len(points))), indices.take(inverse)
        for start, end in zip(lists.offsets[:-1].tolist(), lists.offsets[1:].tolist(), strict=True):
            members, block, row_weights = indices[start:end], matrix, weights[start:end]
            if 3 * len(members) < len(matrix):
                block, members = matrix[np.ix_(members, members)], np.arange(len(members))
            row_weights = sum_by_index(members, row_weights, len(block))
            moments[0, start:end] = np.einsum("ij,j->i", block, row_weights).take(members)
            moments[1, start:end] = np.einsum("ij,ij,j->i", block, block, row_weights).take(members)
        return moments

    def _sum_by_sampling(self, lists: RaggedIndex, points: Array, weights: Array) -> Array:
        mean_length = self._index.lengths.take(points).clip(1, PREFIX_LENGTH).mean()
        total_pairs = min(_TOTAL_PAIRS, SAMPLE_WORK / compute_work(mean_length, mean_length))
        row_pairs = int(np.clip(total_pairs / lists.row_count, _MIN_ROW_PAIRS, _MAX_ROW_PAIRS))
        is_complete = lists.lengths * (lists.lengths - 1) <= 2 * row_pairs
        first, second = lists.list_later_pairs(np.flatnonzero(lists.broadcast_rows(is_complete)))
        distances = self._index.estimate_distances(points.take(first), points.take(second))
        moments = _sum_pairs(first, second, np.stack((distances, distances.clip(0, 1) ** 2)), weights)
        lists, entries = lists.take_rows(np.flatnonzero(~is_complete & (lists.sum_rows(weights) > 0)))
        if len(entries):
            moments[:, entries] = self._sum_on_rings(lists, points.take(entries), weights.take(entries), row_pairs)
        return moments

    def _sum_on_rings(self, lists: RaggedIndex, points: Array, weights: Array, row_pairs: int) -> Array:
        rows = [(points[entries], weights[entries]) for entries in starmap(slice, pairwise(lists.offsets.tolist()))]
        if self._index.lengths.take(points).max() <= PREFIX_LENGTH:
            return np.hstack([self._get_ring_sums(*row, row_pairs) for row in rows])
        # The distances of long texts are calibrated on all the rows together.
        rings = [TextRing(self._index, *row, row_pairs) for row in rows]
        first, second = zip(*(ring.list_pairs() for ring in rings), strict=True)
        distances = self._index.estimate_distances(np.concatenate(first, dtype=int), np.concatenate(second, dtype=int))
        ring_distances = np.split(distances, np.cumsum(list(map(len, first)))[:-1])
        return np.hstack(list(map(TextRing.sum_moments, rings, ring_distances, strict=True)))

    def _get_ring_sums(self, points: Array, weights: Array, pair_count: int) -> Array:
        """Return the moments of one row, cached by its content: a write leaves most periods and pairs unchanged."""
        cache, key = self._index.ring_sums, digest_arrays(points, weights, np.array(pair_count))
        if (sums := cache.get_value(key)) is None:
            ring = TextRing(self._index, points, weights, pair_count)
            sums = ring.sum_moments(ring.compute_distances())
            cache.set_value(key, sums, sums.nbytes, _RING_BYTES_PER_TEXT * len(self._index.lengths))
        return sums


def _sum_pairs(first: Array, second: Array, pair_values: Array, weights: Array) -> Array:
    """For each row of ``pair_values``, add each pair's value to both its entries, weighted by the other entry."""
    first_weights, second_weights, size = weights.take(first), weights.take(second), len(weights)
    return np.array(
        [
            sum_by_index(first, values * second_weights, size) + sum_by_index(second, values * first_weights, size)
            for values in pair_values
        ]
    )

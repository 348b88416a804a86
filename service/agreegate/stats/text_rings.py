"""The sample of pairs from which the sums of edit distances among many texts are estimated.

It is an incomplete U-statistic: the labels form a ring in the order of their hashes, and each is compared with its
nearest neighbors. So it depends only on the values, and a new label changes only a few pairs.
"""

import numpy as np

from agreegate.core.arrays import Array, concatenate_ranges, sort_keys
from agreegate.stats.ragged import sum_by_index
from agreegate.stats.text_index import RingEdits, TextIndex, mix_bits

_MIN_NEIGHBORS = 2
_MAX_COPIES = 1 << 21  # per ring
_SIGNATURE_KEYS = 8  # two rings that start with as many equal keys have most of their nodes in common
_MIN_CACHE_BYTES, _CACHE_BYTES_PER_TEXT = 32 << 20, 320  # a node takes 12 bytes or more, and is on about ten rings
_UNKNOWN_INDEX = 1 << 28  # beyond any ring


class TextRing:
    """The distinct text ids ``points``, with ``weights`` of which some are positive, and about ``pair_count`` pairs.

    A text is on the ring once per label, so that the weights of the nodes are equal. A text without weight is a node
    after the ring, and is compared with a stretch of it. Arrays of pairs have shape (neighbor_count, node_count).
    """

    def __init__(self, index: TextIndex, points: Array, weights: Array, pair_count: int) -> None:
        self._index, self._total, hashes = index, weights.sum(), index.hashes.take(points)
        unit = max(weights.min(where=weights > 0, initial=np.inf), self._total / _MAX_COPIES)
        copy_counts = np.ceil(weights / unit * (1 - 1e-9)).astype(np.int64)
        entries = np.arange(len(points)).repeat(copy_counts)
        copy_numbers = concatenate_ranges(np.zeros(len(points), np.int64), copy_counts).view(np.uint64)
        order, keys = sort_keys(mix_bits(hashes.take(entries) + copy_numbers))
        self._keys = (keys >> np.uint64(32)).astype(np.uint32)  # enough to find nearly every node on another ring
        size, outsiders = len(entries), np.flatnonzero(copy_counts == 0)
        neighbor_count = max(min(max(pair_count // max(len(points), size), _MIN_NEIGHBORS), size - 1), 1)
        positions = np.concatenate((np.arange(size), (hashes.take(outsiders) / 2.0**64 * size).astype(np.int64)))
        self._neighbors = positions + np.arange(1, neighbor_count + 1)[:, None]
        self._neighbors[self._neighbors >= size] -= size
        self._entries = np.concatenate((entries.take(order), outsiders))
        self._copy_counts, self._points = copy_counts.clip(1), points.take(self._entries).astype(np.int32)
        self._weights = (weights / self._copy_counts).take(self._entries)

    def list_pairs(self) -> tuple[Array, Array]:
        """Return the two text ids of each pair, flattened."""
        return np.tile(self._points, len(self._neighbors)), self._points.take(self._neighbors).ravel()

    def compute_distances(self) -> Array:
        """Return the exact distance of each pair of short texts. A similar cached ring supplies those it has."""
        index, points, size = self._index, self._points, len(self._keys)
        signature = self._keys[:_SIGNATURE_KEYS].tobytes()
        similar = index.ring_edits.get_value(signature) or index.ring_edits.get_latest_value()
        edit_counts, is_known = np.zeros(self._neighbors.shape, np.uint16), np.zeros(self._neighbors.shape, bool)
        if similar is not None:
            edit_counts[:, :size], is_known[:, :size] = self._look_up_edits(similar)
        nodes, steps = np.divmod(np.flatnonzero(~is_known.T), len(is_known))  # by node, so that a text is loaded once
        edit_counts[steps, nodes] = index.count_edits(points.take(nodes), points.take(self._neighbors[steps, nodes]))
        edits = RingEdits(self._keys, points[:size].copy(), edit_counts[:, :size].copy())
        max_bytes = max(_MIN_CACHE_BYTES, _CACHE_BYTES_PER_TEXT * len(index.lengths))
        index.ring_edits.set_value(signature, edits, sum(array.nbytes for array in edits), max_bytes)
        lengths = index.lengths.take(points).clip(1)
        distances: Array = edit_counts / np.maximum(lengths, lengths.take(self._neighbors))
        return distances

    def sum_moments(self, distances: Array) -> Array:
        """Estimate each text's weighted sums of distances and of squared distances, of shape (2, text_count)."""
        neighbors, weights = self._neighbors, self._weights
        distances, neighbor_weights = distances.reshape(neighbors.shape), weights.take(neighbors)

        def sum_pairs(values: Array) -> Array:
            sums = sum_by_index(neighbors.ravel(), (values * weights).ravel(), len(weights))
            sums += np.einsum("ij,ij->j", values, neighbor_weights)
            return sums

        factors = (self._total - weights) / sum_pairs(np.broadcast_to(1.0, neighbors.shape))
        powers, text_count = (distances, distances.clip(0, 1) ** 2), len(self._copy_counts)
        sums = np.array([sum_by_index(self._entries, sum_pairs(values) * factors, text_count) for values in powers])
        sums /= self._copy_counts
        return sums

    def _look_up_edits(self, other: RingEdits) -> tuple[Array, Array]:
        """Return the edit counts of the pairs on the ring, and a mask of the valid ones: those that ``other`` has."""
        size, (other_neighbor_count, other_size) = len(self._keys), other.edit_counts.shape
        indices = other.keys.searchsorted(self._keys).clip(0, other_size - 1).astype(np.int32)
        is_shared = other.points.take(indices) == self._points[:size]
        offsets = np.where(is_shared, indices, -_UNKNOWN_INDEX).take(self._neighbors[:, :size])
        offsets -= np.where(is_shared, indices + 1, _UNKNOWN_INDEX)
        offsets[offsets < 0] += other_size
        is_known = (offsets >= 0) & (offsets < other_neighbor_count)
        return other.edit_counts.take(offsets * is_known * other_size + indices), is_known

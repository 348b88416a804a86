"""The distinct texts of one question, with their edit distances cached between requests.

A distance is the Levenshtein distance in code points over the longer length. *Work* counts the steps of rapidfuzz's
bit-parallel algorithm, each of which takes a few nanoseconds.
"""

import threading
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from agreegate.core.arrays import Array, GrowableArray, find_runs, sort_keys
from agreegate.stats.content_cache import ContentCache

PREFIX_LENGTH = 1_000  # code points of a long text that a sampled pair compares
SAMPLE_WORK = 3e9
_MIN_CALIBRATION_PAIRS = 32
_WORD_BITS = 64
_MAX_CACHED_PAIRS = 4_000_000
_MAX_MATRIX_TEXTS = 2_200
_BYTES_PER_TEXT = 176  # its entries in the dictionaries and arrays
_BLOCK_PAIRS = 2_000  # whose texts stay in the processor's cache
_BLOCK_TEXTS = 1_024  # compared at once


def mix_bits(keys: Array) -> Array:
    """Return a well-distributed hash of each ``uint64`` key (the finalizer of SplitMix64)."""
    hashes: Array = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashes ^= hashes >> np.uint64(31)
    return hashes


def compute_work(first_lengths: Any, second_lengths: Any) -> Any:
    return first_lengths * (second_lengths / _WORD_BITS + 1)


def _measure_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the length of the common prefix, rounded down to whole blocks. Identical objects compare fastest."""
    start, stop = 0, min(len(first), len(second)) - _BLOCK_TEXTS
    while start <= stop and first[start : start + _BLOCK_TEXTS] == second[start : start + _BLOCK_TEXTS]:
        start += _BLOCK_TEXTS
    return start


def _compute_in_blocks(compute: Callable[[Array, Array], Array], first: Array, second: Array) -> Array:
    """Return ``compute(first, second)``, without listing the texts of more than _BLOCK_PAIRS at once."""
    values = np.empty(len(first))
    for start in range(0, len(first), _BLOCK_PAIRS):
        block = slice(start, start + _BLOCK_PAIRS)
        values[block] = compute(first[block], second[block])
    return values


class RingEdits(NamedTuple):
    """A TextRing's ascending ``keys`` and text ids, of shape (node_count,), and each node's edits to its successors."""

    keys: Array
    points: Array
    edit_counts: Array  # shape (neighbor_count, node_count)


class _PairCache:
    """Memoizes a symmetric function of two text ids that is 0 on equal ids. Threads replace the table atomically."""

    def __init__(self, compute: Callable[[Array, Array], Array]) -> None:
        self._compute = compute
        self._table = self._empty_table = np.array([np.iinfo(np.int64).max]), np.zeros(1)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._table)

    def get_distances(self, first: Array, second: Array) -> Array:
        distances, pairs = np.zeros(len(first)), np.flatnonzero(first != second)
        low, high = np.minimum(first, second).take(pairs), np.maximum(first, second).take(pairs)
        order, keys = sort_keys(high * (high - 1) // 2 + low)  # dense keys, which sort fastest
        starts, repeats = find_runs(keys)
        keys, (cached_keys, cached_values) = keys.take(starts), self._table
        indices = cached_keys.searchsorted(keys)
        values = cached_values.take(indices)
        if len(missing := np.flatnonzero(cached_keys.take(indices) != keys)):
            missing_pairs = order.take(starts.take(missing))
            values[missing] = _compute_in_blocks(self._compute, low.take(missing_pairs), high.take(missing_pairs))
            if len(cached_keys) > max(_MAX_CACHED_PAIRS, 2 * len(keys)):  # evict all but the current pairs
                (cached_keys, cached_values), missing = self._empty_table, np.arange(len(keys))
                indices = np.zeros(len(keys), np.int64)
            positions = indices[missing]
            new_keys = np.insert(cached_keys, positions, keys[missing])
            self._table = new_keys, np.insert(cached_values, positions, values[missing])
        distances[pairs.take(order)] = values.repeat(repeats)
        return distances


class TextIndex:
    """Assigns one id to all the texts that ``normalize`` makes equal. Thread-safe.

    Ids depend on the order of arrival, so anything that selects texts must use ``hashes``.
    """

    def __init__(self, normalize: Callable[[str], str]) -> None:
        self._normalize, self._lock = normalize, threading.Lock()
        self._ids: dict[str, int] = {}  # by text as given
        self._normalized_ids: dict[str, int] = {}
        self._texts: list[str] = []
        self._text_cells = GrowableArray(object)  # a copy of ``_texts``, in which a random gather is faster
        self._interned_texts: list[str] = []  # the longest argument of ``intern_texts``, and its result
        self._interned_ids: Array = np.empty(0, np.int64)
        self._lengths, self._hashes = GrowableArray(np.int64), GrowableArray(np.uint64)
        self.lengths, self.hashes = self._lengths.get_view(0), self._hashes.get_view(0)
        # Two labels of one item are usually similar, and the hint makes their cost proportional to the distance.
        self._item_pairs = _PairCache(lambda first, second: self._compare_texts(first, second, score_hint=_WORD_BITS))
        self._sampled_pairs, self._prefix_pairs = _PairCache(self._compare_texts), _PairCache(self._compare_prefixes)
        self._matrix = np.empty(0, np.int64), np.empty((0, 0))
        self.ring_sums, self.ring_edits = ContentCache[Array](), ContentCache[RingEdits]()  # of ``Edit``

    @property
    def nbytes(self) -> int:
        caches = (self._item_pairs, self._sampled_pairs, self._prefix_pairs, self.ring_sums, self.ring_edits)
        text_bytes = _BYTES_PER_TEXT * len(self.lengths) + int(self.lengths.sum())
        return text_bytes + self._matrix[1].nbytes + sum(cache.nbytes for cache in caches)

    def intern_texts(self, texts: Sequence[str]) -> Array:
        """Return the id of each of ``texts``. A question's values only grow, so their known prefix is not looked up."""
        with self._lock:
            start = _measure_common_prefix(self._interned_texts, texts)
            ids: Array = np.concatenate((self._interned_ids[:start], self._look_up_ids(texts[start:])))
            if len(texts) >= len(self._interned_texts):
                self._interned_texts[start:], self._interned_ids = texts[start:], ids
        return ids

    def get_distances(self, first: Array, second: Array) -> Array:
        """Return the exact distance of each pair of ids."""
        return self._item_pairs.get_distances(first, second)

    def count_edits(self, first: Array, second: Array) -> Array:
        """Return the Levenshtein distance of each pair of ids, without caching it."""
        return _compute_in_blocks(self._count_block_edits, first, second)

    def estimate_distances(self, first: Array, second: Array) -> Array:
        """Return an unbiased estimate of each pair's distance, which is exact if that takes under SAMPLE_WORK.

        Otherwise long texts are compared by their prefixes, and a sample of those pairs in full. Its residuals correct
        the mean, and are scaled by their inverse sampling fraction, so that a standard error includes their variance.
        """
        if self.lengths.max(initial=0) <= PREFIX_LENGTH:
            return self._sampled_pairs.get_distances(first, second)
        first_lengths, second_lengths = self.lengths.take(first), self.lengths.take(second)
        work = compute_work(first_lengths, second_lengths) * (first != second)
        is_long = (np.maximum(first_lengths, second_lengths) > PREFIX_LENGTH) & (first != second)
        if work.sum() <= SAMPLE_WORK or not is_long.any():
            return self._sampled_pairs.get_distances(first, second)
        distances = np.empty(len(first))
        distances[~is_long] = self._sampled_pairs.get_distances(first[~is_long], second[~is_long])
        first, second = first[is_long], second[is_long]
        estimates = self._prefix_pairs.get_distances(first, second)
        hashes = mix_bits(self.hashes.take(first) + self.hashes.take(second))
        size = min(max(int(SAMPLE_WORK / work[is_long].mean()), _MIN_CALIBRATION_PAIRS), len(first))
        is_sampled = hashes <= np.partition(hashes, size - 1)[size - 1]
        residuals = self._sampled_pairs.get_distances(first[is_sampled], second[is_sampled]) - estimates[is_sampled]
        estimates += residuals.mean()
        estimates[is_sampled] += (residuals - residuals.mean()) / is_sampled.mean()
        distances[is_long] = estimates
        return distances

    def get_matrix(self, ids: Array) -> tuple[Array, Array]:
        """Return a matrix of exact distances that covers the distinct ``ids``, and each one's index in it."""
        cached_ids, matrix = self._matrix
        if len(added := ids[~np.isin(ids, cached_ids)]):
            if len(cached_ids) + len(added) > _MAX_MATRIX_TEXTS:
                is_kept = np.isin(cached_ids, ids)
                cached_ids, matrix = cached_ids[is_kept], matrix[np.ix_(is_kept, is_kept)]
            start, matrix = len(cached_ids), np.pad(matrix, (0, len(added)))
            texts = self._list_texts(added)
            options: dict[str, Any] = {"scorer": Levenshtein.normalized_distance, "dtype": np.float64}
            matrix[start:, start:] = process.cdist(texts, texts, **options)
            matrix[start:, :start] = process.cdist(texts, self._list_texts(cached_ids), **options)
            matrix[:start, start:] = matrix[start:, :start].T
            cached_ids = np.concatenate((cached_ids, added))
            self._matrix = cached_ids, matrix
        order = cached_ids.argsort()
        return matrix, order.take(cached_ids.searchsorted(ids, sorter=order))

    def _look_up_ids(self, texts: Sequence[str]) -> Array:
        ids = list(map(self._ids.get, texts))
        if None in ids:
            start = len(self._texts)
            ids = [self._add_text(text) if known is None else known for text, known in zip(texts, ids, strict=True)]
            added, count = self._texts[start:], len(self._texts)
            lengths, hashes = self._lengths.get_view(count), self._hashes.get_view(count)
            lengths[start:] = list(map(len, added))
            digests = b"".join([blake2b(text.encode(), digest_size=8).digest() for text in added])
            hashes[start:] = np.frombuffer(digests, "<u8")
            self._text_cells.get_view(count)[start:] = added
            self.lengths, self.hashes = lengths, hashes
        return np.array(ids, np.int64)

    def _add_text(self, text: str) -> int:
        normalized = self._normalize(text)
        normalized = text if normalized == text else normalized  # shares the memory
        text_id = self._ids[text] = self._normalized_ids.setdefault(normalized, len(self._texts))
        if text_id == len(self._texts):
            self._texts.append(normalized)
        return text_id

    def _list_texts(self, ids: Array) -> list[str]:
        texts: list[str] = self._text_cells.get_view(len(self.lengths)).take(ids).tolist()
        return texts

    def _count_block_edits(self, first: Array, second: Array, score_hint: int | None = None) -> Array:
        texts = self._list_texts(first), self._list_texts(second)
        edit_counts: Array = process.cpdist(*texts, scorer=Levenshtein.distance, score_hint=score_hint)
        return edit_counts

    def _compare_texts(self, first: Array, second: Array, score_hint: int | None = None) -> Array:
        edit_counts = self._count_block_edits(first, second, score_hint)
        distances: Array = edit_counts / np.maximum(self.lengths.take(first), self.lengths.take(second))
        return distances

    def _compare_prefixes(self, first: Array, second: Array) -> Array:
        """Both texts are cut by the same fraction, which keeps the ratio of their lengths."""
        fractions = PREFIX_LENGTH / np.maximum(self.lengths.take(first), self.lengths.take(second))
        prefixes = []
        for ids in (first, second):
            ends = np.rint(self.lengths.take(ids) * fractions).astype(np.int64).tolist()
            prefixes.append([text[:end] for text, end in zip(self._list_texts(ids), ends, strict=True)])
        distances: Array = process.cpdist(*prefixes, scorer=Levenshtein.normalized_distance, dtype=np.float64)
        return distances

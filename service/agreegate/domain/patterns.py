"""Items with identical labels are stored, and later computed, once.

An item's *response pattern* is its (annotator, value) pairs, and its *count vector* its (value, count) pairs. A million
labels from a small team make some thirty thousand response patterns and a few dozen count vectors.
"""

import threading

import numpy as np

from agreegate.core.arrays import (
    MISSING_CODE,
    Array,
    GrowableArray,
    concatenate_ranges,
    find_runs,
    sort_keys,
    sum_nbytes,
)

_INCREMENT, *_FACTORS = (
    np.array(bits, np.uint64) for bits in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_SHIFTS = [np.array(bits, np.uint64) for bits in (30, 27, 31)]
_STATISTICS_LOCK = threading.Lock()  # slow estimates read a table outside the project's lock


def hash_splitmix64(tokens: Array) -> Array:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    bits: Array = tokens.view(np.uint64) + _INCREMENT
    bits ^= bits >> _SHIFTS[0]
    for factor, shift in zip(_FACTORS, _SHIFTS[1:], strict=True):
        bits *= factor
        bits ^= bits >> shift
    return bits


class PatternTable:
    """Distinct lists of (key, value) pairs, coded in insertion order and laid out like a CSR matrix.

    Lists are distinguished by a 64-bit hash. Among a million the chance of any collision is 3 in 100 million,
    and one would miscount a single item.
    """

    def __init__(self) -> None:
        self._offsets, self._keys, self._values = (GrowableArray(np.int32) for _ in range(3))
        self._hashes: Array = np.empty(0, np.uint64)  # ascending
        self._codes: Array = np.empty(0, np.int32)
        self._statistics: dict[str, GrowableArray] = {}
        self._update_views(0)

    def __len__(self) -> int:
        return len(self._hashes)

    @property
    def by_content(self) -> Array:
        """The pattern codes, in an order that does not depend on insertion order."""
        return self._codes

    def get_entries(self, patterns: Array) -> tuple[Array, Array]:
        """Return the concatenated indices of these patterns' pairs in ``keys`` and ``values``, and their lengths."""
        if len(patterns) == 1:
            start, stop = self.offsets[patterns[0] : patterns[0] + 2].tolist()
            return np.arange(start, stop), np.array([stop - start], np.int32)
        starts = self.offsets[patterns]
        lengths = self.offsets[patterns + 1] - starts
        return concatenate_ranges(starts, lengths), lengths

    def get_statistic(self, name: str) -> Array:
        """Return a writable cache of a number for each pattern, which depends only on its pairs. NaN means unknown."""
        with _STATISTICS_LOCK:
            return self._statistics.setdefault(name, GrowableArray(float, np.nan)).get_view(len(self))

    def find_containing(self, entries: Array) -> Array:
        """Return whether each pattern has an entry in the mask ``entries``, which is parallel to ``keys``."""
        mask = np.zeros(len(self), bool)
        mask[self.offsets.searchsorted(entries.nonzero()[0], side="right") - 1] = True
        return mask

    def intern_patterns(self, starts: Array, lengths: Array, keys: Array, values: Array) -> Array:
        """Return the code of each non-empty list, adding those that are new."""
        hashes = np.add.reduceat(hash_splitmix64((keys.astype(np.int64) << 32) | values), starts)
        if len(hashes) == 1 and len(self):
            index = min(int(self._hashes.searchsorted(hashes[0])), len(self) - 1)
            if self._hashes[index] == hashes[0]:
                return self._codes[index : index + 1].copy()
        order, sorted_hashes = sort_keys(hashes)
        run_starts, repeats = find_runs(sorted_hashes)
        representatives = order[run_starts]
        indices = self._hashes.searchsorted(hashes[representatives])
        if len(self):
            is_known = self._hashes.take(indices, mode="clip") == hashes[representatives]
            codes = np.where(is_known, self._codes.take(indices, mode="clip"), MISSING_CODE)
        else:
            codes = np.full(len(representatives), MISSING_CODE, np.int32)
        new = (codes == MISSING_CODE).nonzero()[0]
        if len(new):
            # Coded in input order, so that their entries are copied sequentially.
            in_input_order = new[sort_keys(representatives[new])[0]]
            codes[in_input_order] = np.arange(len(self), len(self) + len(new))
            added = representatives[in_input_order]
            entries = concatenate_ranges(starts[added], lengths[added])
            self._append_patterns(lengths[added], keys[entries], values[entries])
            self._hashes = np.insert(self._hashes, indices[new], hashes[representatives[new]])
            self._codes = np.insert(self._codes, indices[new], codes[new])
        result = np.empty(len(hashes), np.int32)
        result[order] = codes.repeat(repeats)
        return result

    @property
    def nbytes(self) -> int:
        return sum_nbytes(self) + sum(array.nbytes for array in [*self._statistics.values()])

    def _append_patterns(self, lengths: Array, keys: Array, values: Array) -> None:
        count, used = len(self), len(self.keys)
        self._offsets.get_view(count + len(lengths) + 1)[count + 1 :] = used + lengths.cumsum()
        self._update_views(count + len(lengths))
        self.keys[used:], self.values[used:] = keys, values

    def _update_views(self, count: int) -> None:
        self.offsets = self._offsets.get_view(count + 1)
        entry_count = int(self.offsets[-1])
        self.keys, self.values = self._keys.get_view(entry_count), self._values.get_view(entry_count)

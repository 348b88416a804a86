"""Codes for the pairs of label values that have been compared."""

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.domain.matching.tables import ColumnTable, ObjectTable
from agreegate.stats.ragged import combine_keys, factorize_keys

_ROW_BOUND = 2**31


class ValuePairTable(ColumnTable):
    """A row per unordered pair of rows of ``objects``. ``first`` is the one with the lower digest."""

    def __init__(self, objects: ObjectTable) -> None:
        super().__init__(first=np.int32, second=np.int32)
        self._objects = objects
        # Ascending, and ending in a sentinel. Values of one item have close rows, so searches have good locality.
        self._keys: Array = np.array([_ROW_BOUND**2])
        self._rows: Array = np.array([MISSING_CODE], np.int32)

    def intern_pairs(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return the row of each pair, adding those that are new, and whether that row has the sides exchanged."""
        keys = combine_keys(np.minimum(first, second), np.maximum(first, second), _ROW_BOUND)
        indices = self._keys.searchsorted(keys)
        rows = self._rows.take(indices).astype(np.int64)
        if len(missing := (self._keys.take(indices) != keys).nonzero()[0]):
            new_keys, new_indices = factorize_keys(keys.take(missing), _ROW_BOUND**2)
            rows[missing] = new_indices + self.size
            self._append_keys(new_keys)
        return rows, self["first"].take(rows) != first

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._keys.nbytes + self._rows.nbytes

    def _append_keys(self, keys: Array) -> None:
        indices, digests = self._keys.searchsorted(keys), self._objects.digests
        self._keys = np.insert(self._keys, indices, keys)
        self._rows = np.insert(self._rows, indices, np.arange(self.size, self.size + len(keys)))
        low, high = np.divmod(keys, _ROW_BOUND)
        is_swapped = digests.take(low) > digests.take(high)
        self.append_columns(len(keys), first=np.where(is_swapped, high, low), second=np.where(is_swapped, low, high))

"""Running counts of one question's items, by subset (such as a day or a stratum), item flags and count vector."""

from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, GrowableArray, find_runs
from agreegate.domain.sparse_counts import SparseCounts

_FLAGS_SHIFT, _SUBSET_SHIFT = 32, 36


class Cells(NamedTuple):
    """Parallel arrays of shape (cell_count,). Several cells can share a subset and a count vector."""

    subset: Array
    count_vector: Array
    item_count: Array


class SubsetCounts:
    """A sparse count table. It stores the subset that each item is counted in, so that the item can be subtracted."""

    def __init__(self) -> None:
        self.subset_codes = GrowableArray(np.int32, MISSING_CODE)  # per item
        self._table = SparseCounts()

    def add_items(self, subset: Array, flags: Array, count_vector: Array, sign: int) -> None:
        """Count one item per entry of the arrays, or subtract it if ``sign`` is -1."""
        keys = (subset.astype(np.int64) << _SUBSET_SHIFT) | (flags.astype(np.int64) << _FLAGS_SHIFT) | count_vector
        keys.sort()
        starts, counts = find_runs(keys)
        self._table.add_counts(keys[starts], sign * counts)

    def get_cells(self, flags_mask: int) -> Cells:
        """Return the non-empty cells whose flags value has its bit set in ``flags_mask``."""
        keys, counts = self._table.keys, self._table.counts
        flags = (keys >> _FLAGS_SHIFT).astype(np.uint16) & (2 ** (_SUBSET_SHIFT - _FLAGS_SHIFT) - 1)
        indices = (((np.uint16(flags_mask) >> flags) & 1).astype(bool) & (counts > 0)).nonzero()[0]
        keys = keys.take(indices)
        return Cells(keys >> _SUBSET_SHIFT, keys & (2**_FLAGS_SHIFT - 1), counts.take(indices))

    @property
    def nbytes(self) -> int:
        return self.subset_codes.nbytes + self._table.nbytes

"""A sparse table of integer counts."""

import numpy as np

from agreegate.core.arrays import Array


class SparseCounts:
    """``counts`` has the count of each of the ascending ``keys``. A key stays when its count returns to 0."""

    def __init__(self) -> None:
        self.keys: Array = np.empty(0, np.int64)
        self.counts: Array = np.empty(0, np.int64)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.counts.nbytes

    def add_counts(self, keys: Array, counts: Array) -> None:
        """Add ``counts``, which may be negative, at the distinct ascending ``keys``."""
        indices = self.keys.searchsorted(keys)
        is_known = self.keys.take(indices, mode="clip") == keys if len(self.keys) else np.zeros(len(keys), bool)
        self.counts[indices[is_known]] += counts[is_known]
        if not is_known.all():
            self.keys = np.insert(self.keys, indices[~is_known], keys[~is_known])
            self.counts = np.insert(self.counts, indices[~is_known], counts[~is_known])

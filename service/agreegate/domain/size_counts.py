"""Running sums over one question's items, by item flags and the number of labels on an item."""

from collections.abc import Collection

import numpy as np

from agreegate.core.arrays import Array, concatenate_ranges, find_runs, sort_keys
from agreegate.domain.patterns import PatternTable
from agreegate.domain.sparse_counts import SparseCounts
from agreegate.stats.ragged import RaggedIndex, split_into_blocks
from agreegate.stats.size_moments import SizeMoments, ValueProducts

_BLOCK_PAIRS = 200_000  # pairs of values processed at once
_SIZE_BITS = _CODE_BITS = 32


class SizeCounts:
    """The fields of SizeMoments. All are integers, so that they do not depend on the order of updates."""

    def __init__(self, count_vectors: PatternTable, code_count: int) -> None:
        self._count_vectors, self._code_count = count_vectors, code_count
        self._groups: dict[int, int] = {}  # a row of the table, by flags and size
        self._table: Array = np.empty((0, 2 * code_count + 1))  # label counts, mismatch products, squared mismatches
        self._products = SparseCounts()  # by group, a value code, and that code or a higher one

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._products.nbytes

    def add_items(self, flags: Array, vectors: Array, item_counts: Array) -> None:
        """Add ``item_counts`` items, which may be negative, for each of ``flags`` and the count vector codes."""
        offsets = self._count_vectors.offsets
        pair_counts = np.square(offsets.take(vectors + 1) - offsets.take(vectors), dtype=np.int64)
        for block in split_into_blocks(pair_counts, _BLOCK_PAIRS):
            self._add_block(flags[block], vectors[block], item_counts[block])

    def get_moments(self, flag_sets: Collection[int]) -> SizeMoments:
        """Return the sums over the items whose flags are in ``flag_sets``. They are valid until the next update."""
        keys, width = sorted(key for key in self._groups if key >> _SIZE_BITS in flag_sets), self._code_count
        groups = np.array([self._groups[key] for key in keys], np.int64)
        table, sizes = self._table.take(groups, axis=0), np.array([key % 2**_SIZE_BITS for key in keys], float)
        offsets = self._products.keys.searchsorted(np.arange(len(self._groups) * width + 1) << _CODE_BITS)
        codes = self._products.keys & (2**_CODE_BITS - 1)
        products = ValueProducts(RaggedIndex(offsets), codes, self._products.counts, groups)
        return SizeMoments(sizes, table[:, -1], table[:, :width], table[:, width:-1], products)

    def _add_block(self, flags: Array, vectors: Array, item_counts: Array) -> None:
        entries, lengths = self._count_vectors.get_entries(vectors)
        codes, counts = (
            self._count_vectors.keys.take(entries),
            self._count_vectors.values.take(entries).astype(np.int64),
        )
        ends, width = lengths.cumsum(), self._code_count
        sizes = np.add.reduceat(counts, ends - lengths)
        mismatches = (sizes * sizes - np.add.reduceat(counts * counts, ends - lengths)).astype(float)
        groups, totals = self._find_groups(flags, sizes), counts * item_counts.repeat(lengths)
        starts, sums = groups * (2 * width + 1), self._table.ravel()
        cells = starts.repeat(lengths) + codes
        np.add.at(sums, cells, totals.astype(float))
        np.add.at(sums[width:], cells, totals * mismatches.repeat(lengths))
        np.add.at(sums[2 * width :], starts, item_counts * mismatches * mismatches)
        first = np.arange(len(entries))
        pair_counts = ends.repeat(lengths) - first
        second = concatenate_ranges(first, pair_counts)
        rows = (groups.repeat(lengths) * width + codes) << _CODE_BITS
        order, keys = sort_keys(rows.repeat(pair_counts) | codes.take(second))
        products = totals.repeat(pair_counts) * counts.take(second) * (1 + (second != first.repeat(pair_counts)))
        run_starts = find_runs(keys)[0]
        self._products.add_counts(keys.take(run_starts), np.add.reduceat(products.take(order), run_starts))

    def _find_groups(self, flags: Array, sizes: Array) -> Array:
        keys = (flags.astype(np.int64) << _SIZE_BITS) | sizes
        groups = np.array([self._groups.setdefault(key, len(self._groups)) for key in keys.tolist()], np.int64)
        if len(self._groups) > len(self._table):
            self._table = np.pad(self._table, ((0, len(self._groups) - len(self._table)), (0, 0)))
        return groups

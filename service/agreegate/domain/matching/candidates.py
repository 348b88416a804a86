"""For pairs of label values, the pairs of objects that overlap enough to match at some threshold."""

from collections.abc import Iterator

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import Array, concatenate_ranges
from agreegate.core.errors import InvalidInputError
from agreegate.domain.matching.tables import ObjectTable, RaggedTable
from agreegate.domain.matching.value_pairs import ValuePairTable
from agreegate.stats.overlaps import BLOCK_PAIRS, compare_shapes, iter_intersecting_bounds
from agreegate.stats.ragged import split_into_blocks

_MAX_EXHAUSTIVE_PAIRS = 20_000  # above this many pairs of objects, a spatial index is faster


class CandidateTable(RaggedTable):
    """A row per row of ``pairs``, and an entry per pair of objects with at least ``min_iou``.

    ``first`` and ``second`` are entries of ``objects``. ``safe_iou`` is the threshold at which labels were checked
    when written; below it, nothing else bounds the number of entries.
    """

    def __init__(self, objects: ObjectTable, min_iou: float, safe_iou: float) -> None:
        super().__init__(first=np.int32, second=np.int32, iou=float)
        self.objects, self.min_iou, self.pairs = objects, min_iou, ValuePairTable(objects)
        self._safe_iou = safe_iou

    def intern_pairs(self, first: Array, second: Array) -> tuple[Array, Array]:
        """As ``ValuePairTable.intern_pairs``, and computes the rows that are new."""
        result = self.pairs.intern_pairs(first, second)
        if self.row_count < self.pairs.size:
            first, second = self.pairs["first"][self.row_count :], self.pairs["second"][self.row_count :]
            costs = self.objects.get_ranges(first)[1] * self.objects.get_ranges(second)[1] + 1
            for block in split_into_blocks(costs, BLOCK_PAIRS):
                self._append_pairs(first[block], second[block])
        return result

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.pairs.nbytes

    def _append_pairs(self, first_rows: Array, second_rows: Array) -> None:
        shapes, polygons, parts, size = self.objects.shapes, self.objects.polygons, [], 0
        for pairs, first, second in self._iter_object_pairs(first_rows, second_rows):
            indices, ious = compare_shapes(shapes, polygons, first, second, self.min_iou)
            parts.append((pairs.take(indices), first.take(indices), second.take(indices), ious))
            size += len(indices)
            if size > 2 * limits.LABEL_OVERLAPS and self.min_iou < self._safe_iou:
                raise InvalidInputError(
                    t"Too many objects of one item overlap at 'min_iou' {self.min_iou}. Use {self._safe_iou} or more."
                )
        if len(identical := (first_rows == second_rows).nonzero()[0]):  # each object's best match is itself
            entries, lengths = self.objects.get_entries(first_rows.take(identical))
            parts.append((identical.repeat(lengths), entries, entries, np.ones(len(entries))))
        pairs, first, second, ious = parts[0]
        if len(parts) > 1:
            columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
            order = columns[0].argsort(kind="stable")
            pairs, first, second, ious = (column.take(order) for column in columns)
        self.append_rows(np.bincount(pairs, minlength=len(first_rows)), first=first, second=second, iou=ious)

    def _iter_object_pairs(self, first_rows: Array, second_rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield blocks of object pairs to compare: the index of their pair of different rows, and their entries."""
        first_starts, first_counts = self.objects.get_ranges(first_rows)
        second_starts, second_counts = self.objects.get_ranges(second_rows)
        first_counts *= first_rows != second_rows
        is_large = first_counts * second_counts > _MAX_EXHAUSTIVE_PAIRS
        small_counts = first_counts * ~is_large
        pairs = np.arange(len(first_rows)).repeat(small_counts)
        repeats = second_counts.take(pairs)
        first = concatenate_ranges(first_starts, small_counts).repeat(repeats)
        yield pairs.repeat(repeats), first, concatenate_ranges(second_starts.take(pairs), repeats)
        for pair in is_large.nonzero()[0].tolist():
            first_entries = np.arange(first_counts[pair]) + first_starts[pair]
            second_entries = np.arange(second_counts[pair]) + second_starts[pair]
            for first, second in iter_intersecting_bounds(self.objects.shapes, first_entries, second_entries):
                yield np.full(len(first), pair, np.int32), first.astype(np.int32), second.astype(np.int32)

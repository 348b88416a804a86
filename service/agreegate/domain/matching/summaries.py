"""What the breakdowns need of the matchings of a pair of label values, stored once per pair.

A match counts once for each of its two objects, so that most counts do not depend on the order of the sides.
"""

from abc import ABC, abstractmethod

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, GrowableArray, find_unique
from agreegate.domain.matching.matches import Matcher, ObjectMatches
from agreegate.domain.matching.tables import COUNT_DTYPE, ColumnTable, RaggedTable, TableRows
from agreegate.domain.matching.value_pairs import ValuePairTable
from agreegate.stats.overlaps import IOU_TOLERANCE
from agreegate.stats.ragged import combine_keys, factorize_keys, split_into_blocks, sum_by_index

BLOCK_OBJECTS = 2**17
SUM_NAMES = ("objects", "same", "blind", "iou", "disagreements")


def sum_matches(matches: ObjectMatches) -> dict[str, Array]:
    """Return each of SUM_NAMES, of shape (pair_count,). ``disagreements`` are blind matches of two categories."""
    blind, pair_count = matches.blind, len(matches.first_counts)
    return {
        "objects": matches.first_counts + matches.second_counts,
        "same": 2 * matches.same_counts,
        "blind": 2 * matches.blind_counts,
        "iou": 2 * matches.iou_sums,
        "disagreements": 2 * sum_by_index(blind.pairs, blind.first_categories != blind.second_categories, pair_count),
    }


class CategoryCounter:
    """Counts the objects of ``matches`` by row and category. ``rows`` and ``weights`` have shape (pair_count,).

    ``cell_rows`` and ``cell_categories`` list the cells that have an object, in that order.
    """

    def __init__(self, matches: ObjectMatches, rows: Array, weights: Array, category_count: int) -> None:
        self._matches, self._weights, (first, second) = matches, weights, matches.list_objects()
        self._pairs = np.concatenate((first.pairs, second.pairs))
        keys = combine_keys(
            rows.take(self._pairs), np.concatenate((first.categories, second.categories)), category_count
        )
        keys, self._cells = factorize_keys(keys, (int(rows.max(initial=0)) + 1) * category_count)
        self.cell_rows, self.cell_categories = np.divmod(keys, category_count)
        self._first_count = len(first.pairs)
        self._first_starts = matches.first_counts.cumsum() - matches.first_counts
        self._second_starts = matches.second_counts.cumsum() - matches.second_counts + self._first_count

    def count_symmetric(self) -> dict[str, Array]:
        """Return, per cell, its ``objects``, those with a ``same`` match, and as ``margin`` those with a blind one."""
        same, blind = self._matches.same, self._matches.blind
        first = self._first_starts.take(blind.pairs) + blind.first_indices
        second = self._second_starts.take(blind.pairs) + blind.second_indices
        return {
            "objects": self._count_objects(slice(None)),
            "same": 2 * self._count_objects(self._first_starts.take(same.pairs) + same.first_indices),
            "margin": self._count_objects(np.concatenate((first, second))),
        }

    def count_first_side(self) -> dict[str, Array]:
        """Return, per cell, its objects on the ``first`` side, and its blind matches with ``equal`` categories."""
        blind = self._matches.blind
        matched = self._first_starts.take(blind.pairs) + blind.first_indices
        equal = matched[blind.first_categories == blind.second_categories]
        return {"first": self._count_objects(slice(self._first_count)), "equal": self._count_objects(equal)}

    def _count_objects(self, objects: Array | slice) -> Array:
        return sum_by_index(self._cells[objects], self._weights.take(self._pairs[objects]), len(self.cell_rows))


class SummaryTable(ABC):
    """A row for each row of ``pairs`` that has been requested, with its sides in the order of ``pairs``."""

    def __init__(self, matcher: Matcher, pairs: ValuePairTable, category_count: int) -> None:
        self._matcher, self._pairs, self._category_count = matcher, pairs, category_count
        self._table, self._rows, self._row_count = self._create_table(), GrowableArray(np.int32, MISSING_CODE), 0

    def take_pairs(self, pair_rows: Array) -> TableRows:
        """Return the summaries of the rows ``pair_rows`` of ``pairs``, computing those that are new."""
        known_rows = self._rows.get_view(self._pairs.size)
        rows = known_rows.take(pair_rows)
        if rows.min(initial=0) == MISSING_CODE:
            missing = (rows == MISSING_CODE).nonzero()[0]
            new_pairs, objects = find_unique(pair_rows.take(missing)), self._matcher.candidates.objects
            first, second = self._pairs["first"].take(new_pairs), self._pairs["second"].take(new_pairs)
            costs = objects.get_ranges(first)[1] + objects.get_ranges(second)[1] + 1
            for block in split_into_blocks(costs, BLOCK_OBJECTS):
                self._append_matches(self._matcher.match_rows(first[block], second[block]))
                start, self._row_count = self._row_count, self._row_count + block.stop - block.start
                known_rows[new_pairs[block]] = np.arange(start, self._row_count)
            rows[missing] = known_rows.take(pair_rows.take(missing))
        return self._table.take_rows(rows.astype(np.int64))

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._rows.nbytes

    @abstractmethod
    def _create_table(self) -> ColumnTable: ...

    @abstractmethod
    def _append_matches(self, matches: ObjectMatches) -> None:
        """Append a row for each pair of ``matches``."""


class PairSums(SummaryTable):
    """The columns of ``sum_matches``, and the object count of the ``first`` side."""

    def _create_table(self) -> ColumnTable:
        return ColumnTable(**dict.fromkeys((*SUM_NAMES, "first"), COUNT_DTYPE) | {"iou": float})

    def _append_matches(self, matches: ObjectMatches) -> None:
        self._table.append_columns(len(matches.first_counts), first=matches.first_counts, **sum_matches(matches))


class _RaggedSummaryTable(SummaryTable):
    _table: RaggedTable

    def _append_entries(self, matches: ObjectMatches, pairs: Array, **columns: Array) -> None:
        """``pairs`` has the index in ``matches`` of each entry, and is ascending."""
        self._table.append_rows(np.bincount(pairs, minlength=len(matches.first_counts)), **columns)


class PairCategories(_RaggedSummaryTable):
    """An entry per category that has an object: its rank in ``code``, and the counts of CategoryCounter."""

    def _create_table(self) -> ColumnTable:
        return RaggedTable(code=np.int32, **dict.fromkeys(("objects", "same", "margin", "first", "equal"), COUNT_DTYPE))

    def _append_matches(self, matches: ObjectMatches) -> None:
        pair_count = len(matches.first_counts)
        counter = CategoryCounter(matches, np.arange(pair_count), np.ones(pair_count), self._category_count)
        counts = counter.count_symmetric() | counter.count_first_side()
        self._append_entries(matches, counter.cell_rows, code=counter.cell_categories, **counts)


class PairDifferences(_RaggedSummaryTable):
    """The entries of ``ObjectMatches.list_category_pairs`` whose ``first`` and ``second`` ranks differ."""

    def _create_table(self) -> ColumnTable:
        return RaggedTable(first=np.int32, second=np.int32)

    def _append_matches(self, matches: ObjectMatches) -> None:
        pairs, first, second = matches.list_category_pairs(self._category_count)
        entries = (first != second).nonzero()[0]
        entries = entries.take(pairs.take(entries).argsort(kind="stable"))
        self._append_entries(matches, pairs.take(entries), first=first.take(entries), second=second.take(entries))


class LooseMatchCounts(SummaryTable):
    """The ``count`` of category-blind matches with an IoU under ``tight_iou``."""

    def __init__(self, matcher: Matcher, pairs: ValuePairTable, category_count: int, tight_iou: float) -> None:
        super().__init__(matcher, pairs, category_count)
        self._tight_iou = tight_iou

    def _create_table(self) -> ColumnTable:
        return ColumnTable(count=COUNT_DTYPE)

    def _append_matches(self, matches: ObjectMatches) -> None:
        blind, pair_count = matches.blind, len(matches.first_counts)
        counts = np.bincount(blind.pairs[blind.ious < self._tight_iou - IOU_TOLERANCE], minlength=pair_count)
        self._table.append_columns(pair_count, count=counts)

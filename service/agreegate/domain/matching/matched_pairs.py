"""The stored summaries of the matchings of many pairs of labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from agreegate.core.arrays import Array
from agreegate.domain.matching.cache import MatchCache
from agreegate.domain.matching.summaries import (
    LooseMatchCounts,
    PairCategories,
    PairDifferences,
    PairSums,
    SummaryTable,
)
from agreegate.domain.matching.tables import TableRows
from agreegate.domain.scales.objects import ObjectScale
from agreegate.domain.scales.value_space import ValueSpace


@dataclass(frozen=True)
class MatchedPairs:
    """Pairs of labels at the threshold ``min_iou``. Unlike ObjectMatches, it does not list their objects.

    Arrays have shape (pair_count,), unless they are per entry. It has the attributes of Contributions.
    """

    cache: MatchCache
    min_iou: float
    rows: Array  # in the ValuePairTable of ``cache``
    is_swapped: Array  # whether the table has the sides exchanged

    @classmethod
    def from_codes(cls, space: ValueSpace, first: Array, second: Array) -> MatchedPairs:
        scale = cast("ObjectScale", space.question.label_type)
        cache = scale.cache
        return cls(cache, scale.get_min_iou(space), *cache.intern_pairs(space, first, second))

    def take_pairs(self, indices: Array, is_swapped: Array | bool = False) -> MatchedPairs:
        """Return the pairs at ``indices``, with their sides exchanged where ``is_swapped``."""
        return replace(self, rows=self.rows.take(indices), is_swapped=self.is_swapped.take(indices) ^ is_swapped)

    def replace_min_iou(self, min_iou: float) -> MatchedPairs:
        return self if min_iou == self.min_iou else replace(self, min_iou=min_iou)

    @cached_property
    def sums(self) -> TableRows:
        """The symmetric columns of PairSums."""
        return self._take_summaries(PairSums)

    @cached_property
    def entries(self) -> TableRows:
        """The symmetric columns of PairCategories."""
        return self._take_summaries(PairCategories)

    def count_objects(self) -> tuple[Array, Array]:
        """Return the object counts of the first labels, and of the second."""
        return _orient_sides(self.sums["first"], self.sums["objects"] - self.sums["first"], self.is_swapped)

    def count_category_objects(self) -> tuple[Array, Array]:
        """As ``count_objects``, per entry of ``entries``."""
        entries = self.entries
        is_swapped = entries.lists.broadcast_rows(self.is_swapped)
        return _orient_sides(entries["first"], entries["objects"] - entries["first"], is_swapped)

    @cached_property
    def differences(self) -> tuple[Array, Array, Array]:
        """The entries of ``ObjectMatches.list_category_pairs`` whose two ranks differ."""
        pairs = (self.sums["blind"] - self.sums["disagreements"] < self.sums["objects"]).nonzero()[0]
        entries = self.cache.take_summaries(self.rows.take(pairs), self.min_iou, PairDifferences)
        pairs = entries.lists.broadcast_rows(pairs)
        return pairs, *_orient_sides(entries["first"], entries["second"], self.is_swapped.take(pairs))

    def find_cell_pairs(self, row: int, column: int, is_ordered: bool) -> Array:
        """Return the pairs that have the ranks ``row`` and ``column`` in ``ObjectMatches.list_category_pairs``."""
        pairs: Array
        if row == column:
            pairs, mask = self.entries.lists.row_indices, (self.entries["code"] == row) & (self.entries["equal"] > 0)
        else:
            pairs, first, second = self.differences
            mask = (first == row) & (second == column)
            if not is_ordered:
                mask |= (first == column) & (second == row)
        selected: Array = pairs[mask]
        return selected

    def find_disputed_pairs(self, rank: int) -> Array:
        """Return the pairs in which an object of the category ``rank`` has no match of that category."""
        entries = self.entries
        pairs: Array = entries.lists.row_indices[(entries["code"] == rank) & (entries["same"] < entries["objects"])]
        return pairs

    def count_loose_matches(self, tight_iou: float) -> Array:
        """Return how many category-blind matches have an IoU under ``tight_iou``."""
        return self._take_summaries(LooseMatchCounts, tight_iou)["count"]

    def _take_summaries(self, table_type: type[SummaryTable], *parameters: float) -> TableRows:
        return self.cache.take_summaries(self.rows, self.min_iou, table_type, *parameters)


def _orient_sides(first: Array, second: Array, is_swapped: Array) -> tuple[Array, Array]:
    """Exchange the whole numbers ``first`` and ``second`` where ``is_swapped``; faster than ``np.where``."""
    shift = second - first
    np.multiply(shift, is_swapped, out=shift)
    return first + shift, second - shift

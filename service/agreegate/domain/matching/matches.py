"""The two one-to-one matchings between the objects of pairs of labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from agreegate.core.arrays import Array, GrowableArray, find_unique
from agreegate.domain.matching.candidates import CandidateTable
from agreegate.stats.matching import find_best_matching
from agreegate.stats.overlaps import BLOCK_PAIRS, IOU_TOLERANCE
from agreegate.stats.ragged import RaggedIndex, split_into_blocks, sum_by_index

if TYPE_CHECKING:
    from agreegate.domain.scales.objects import ObjectScale
    from agreegate.domain.scales.value_space import ValueSpace

_SAME, _BLIND = 1, 2  # a candidate's bit flags: the matchings that contain it
# Added to the IoU of equal categories: far above the rounding error of a sum of IoUs, and below any real difference.
_CATEGORY_BONUS = 1e-10


class MatchList(NamedTuple):
    """An entry per match, by ascending ``pairs``. Indices are into the decoded labels, and categories are ranks."""

    pairs: Array
    first_indices: Array
    second_indices: Array
    first_categories: Array
    second_categories: Array
    ious: Array


class ObjectRefs(NamedTuple):
    """An entry per object on one side of the pairs, by ascending ``pairs``."""

    pairs: Array
    indices: Array
    categories: Array


@dataclass
class ObjectMatches:
    """The matchings of several pairs of labels. Counts and sums have shape (pair_count,)."""

    first_counts: Array
    second_counts: Array
    same: MatchList  # among objects of equal category
    blind: MatchList
    _first_starts: Array  # per pair, where its objects start in ``_categories``
    _second_starts: Array
    _categories: Array

    @cached_property
    def same_counts(self) -> Array:
        return np.bincount(self.same.pairs, minlength=len(self.first_counts))

    @cached_property
    def blind_counts(self) -> Array:
        return np.bincount(self.blind.pairs, minlength=len(self.first_counts))

    @cached_property
    def iou_sums(self) -> Array:
        return sum_by_index(self.blind.pairs, self.blind.ious, len(self.first_counts))

    def list_objects(self) -> tuple[ObjectRefs, ObjectRefs]:
        """Return all the objects of the first labels, and of the second."""
        first = self._list_side(self._first_starts, self.first_counts)
        return first, self._list_side(self._second_starts, self.second_counts)

    def list_unmatched(self, matches: MatchList) -> tuple[ObjectRefs, ObjectRefs]:
        """As ``list_objects``, without those in ``matches``, which is ``same`` or ``blind``."""
        first, second = self.list_objects()
        return (
            _drop_objects(first, self.first_counts, matches.pairs, matches.first_indices),
            _drop_objects(second, self.second_counts, matches.pairs, matches.second_indices),
        )

    def list_category_pairs(self, category_count: int) -> tuple[Array, Array, Array]:
        """Return the pair index and the two category ranks of each category-blind match and each unmatched object.

        ``category_count`` is the rank opposite an unmatched object.
        """
        blind, (first, second) = self.blind, self.list_unmatched(self.blind)
        no_first, no_second = (np.full(len(side.pairs), category_count) for side in (second, first))
        return (
            np.concatenate((blind.pairs, first.pairs, second.pairs)),
            np.concatenate((blind.first_categories, first.categories, no_first)),
            np.concatenate((blind.second_categories, no_second, second.categories)),
        )

    def _list_side(self, starts: Array, counts: Array) -> ObjectRefs:
        index = RaggedIndex.from_lengths(counts)
        indices = np.arange(index.offsets[-1]) - index.broadcast_rows(index.offsets)
        return ObjectRefs(index.row_indices, indices, self._categories.take(index.broadcast_rows(starts) + indices))


def match_objects(space: ValueSpace, first_codes: Array, second_codes: Array) -> ObjectMatches:
    """Match the objects of each pair of values of ``space``. The codes have shape (pair_count,)."""
    scale = cast("ObjectScale", space.question.label_type)
    return scale.cache.match_values(space, first_codes, second_codes, scale.get_min_iou(space))


class Matcher:
    """Matches at one threshold, and solves each pair of values once."""

    def __init__(self, candidates: CandidateTable, min_iou: float) -> None:
        self.candidates, self._min_iou = candidates, min_iou
        self._flags, self._is_solved = GrowableArray(np.uint8), GrowableArray(bool)

    def match_rows(self, first: Array, second: Array) -> ObjectMatches:
        """``first`` and ``second`` are rows of the object table. Exchanging them mirrors the result exactly."""
        candidates, objects = self.candidates, self.candidates.objects
        (rows, is_swapped), categories = candidates.intern_pairs(first, second), objects["category"]
        is_solved = self._is_solved.get_view(candidates.row_count)
        if len(unsolved := find_unique(rows[~is_solved.take(rows)])):
            for block in split_into_blocks(candidates.get_ranges(unsolved)[1] + 1, BLOCK_PAIRS):
                self._solve_pairs(unsolved[block])
            is_solved[unsolved] = True
        entries, lengths = candidates.get_entries(rows)
        flags, all_pairs = self._flags.get_view(candidates.size).take(entries), np.arange(len(rows)).repeat(lengths)
        first_starts, first_counts = objects.get_ranges(first)
        second_starts, second_counts = objects.get_ranges(second)

        def list_matches(flag: int) -> MatchList:
            selected = (flags & flag).nonzero()[0]
            pairs, matched = all_pairs.take(selected), entries.take(selected)
            left, right = candidates["first"].take(matched), candidates["second"].take(matched)
            shift = (right - left) * is_swapped.take(pairs)
            left, right = left + shift, right - shift
            indices = left - first_starts.take(pairs), right - second_starts.take(pairs)
            ious = candidates["iou"].take(matched)
            return MatchList(pairs, *indices, categories.take(left), categories.take(right), ious)

        same, blind = list_matches(_SAME), list_matches(_BLIND)
        return ObjectMatches(first_counts, second_counts, same, blind, first_starts, second_starts, categories)

    @property
    def nbytes(self) -> int:
        return self._flags.nbytes + self._is_solved.nbytes

    def _solve_pairs(self, rows: Array) -> None:
        candidates, objects = self.candidates, self.candidates.objects
        entries, lengths = candidates.get_entries(rows)
        selected = (candidates["iou"].take(entries) >= self._min_iou - IOU_TOLERANCE).nonzero()[0]
        pairs, entries = np.arange(len(rows)).repeat(lengths).take(selected), entries.take(selected)
        first, second = candidates["first"].take(entries), candidates["second"].take(entries)
        is_same = objects["category"].take(first) == objects["category"].take(second)
        left = self._number_nodes(candidates.pairs["first"].take(rows), pairs, first)
        right = self._number_nodes(candidates.pairs["second"].take(rows), pairs, second)
        scores = candidates["iou"].take(entries) + _CATEGORY_BONUS * is_same
        is_blind_match = find_best_matching(left, right, scores)
        flags = is_blind_match * np.uint8(_BLIND)
        if is_same.all():
            flags += is_blind_match
        else:
            same = is_same.nonzero()[0]
            flags[same] += find_best_matching(left.take(same), right.take(same), scores.take(same))
        self._flags.get_view(candidates.size)[entries] = flags

    def _number_nodes(self, object_rows: Array, pairs: Array, entries: Array) -> Array:
        """Number the objects of each pair's row consecutively, so that pairs that share a value share no node."""
        starts, counts = self.candidates.objects.get_ranges(object_rows)
        nodes: Array = entries + (counts.cumsum() - counts - starts).take(pairs)
        return nodes


def _drop_objects(objects: ObjectRefs, counts: Array, pairs: Array, indices: Array) -> ObjectRefs:
    mask = np.ones(len(objects.pairs), bool)
    mask[(counts.cumsum() - counts).take(pairs) + indices] = False
    return ObjectRefs(objects.pairs[mask], objects.indices[mask], objects.categories[mask])

"""A question's label values, indexed by code, with the arrays and distances that its scale derives from them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agreegate.core.arrays import Array, find_runs
from agreegate.domain.questions import LabelValue, Question
from agreegate.stats.distances import Distance, Ranks, Squared
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys
from agreegate.stats.ratings import MarginalIndex, ValueCounts


class ValueSpace:
    """``label_values[code]`` is the value of a code. Everything else is computed on first use.

    ``encoder`` is the append-only owner of ``label_values``, if it has one: a key for caches by code.
    """

    def __init__(
        self,
        question: Question,
        label_values: Sequence[LabelValue],
        min_iou: float | None = None,
        encoder: object | None = None,
    ) -> None:
        self.question, self.label_values, self.encoder = question, label_values, encoder
        self.min_iou = min_iou  # overrides the question's
        self.category_count = len(question.categories)
        self._distances: dict[str | None, Distance] = {}

    @cached_property
    def coordinates(self) -> Array:
        """Per code, its number or its category's rank."""
        return self.question.label_type.compute_coordinates(self.label_values)

    @cached_property
    def members(self) -> tuple[RaggedIndex, Array]:
        """Per code, a row of the ascending ranks of its categories."""
        return self.question.label_type.list_members(self.label_values)

    def get_distance(self, weights: str | None) -> Distance:
        if weights not in self._distances:
            self._distances[weights] = self.question.label_type.build_distance(self, weights)
        return self._distances[weights]

    def freeze_ranks(self, label_counts: Array) -> None:
        """Take the ordinal distance's mid-ranks from ``label_counts``, per code, instead of from each subset."""
        marginals = MarginalIndex(None, 1, np.arange(len(self.label_values)), len(self.label_values))
        proportions = marginals.normalize_totals(np.pad(label_counts, (0, len(self.label_values) - len(label_counts))))
        self._distances["ordinal"] = Squared(Ranks(self.coordinates).get_points(marginals, proportions))

    def compute_mean_distance(self, counts: ValueCounts, weights: str) -> Array:
        """Return the mean distance between two labels of each row, of shape (row_count,)."""
        distance = self.get_distance(weights)
        points = distance.get_points(counts.marginals, np.ones(len(counts.marginals.codes)))
        pair_counts = np.maximum(counts.sizes * (counts.sizes - 1), 1)
        means: Array = np.maximum(distance.sum_within_rows(counts, points), 0) / pair_counts
        return means

    def count_members(self, counts: ValueCounts) -> tuple[Array, Array, Array]:
        """Return the row, the rank and the label count of each category that occurs in a row, in that order."""
        member_index, ranks = self.members
        repeats = counts.count.astype(int)
        label_index, entries = member_index.take_rows(counts.codes.repeat(repeats))
        rows = label_index.broadcast_rows(counts.lists.row_indices.repeat(repeats))
        keys = np.sort(combine_keys(rows, ranks[entries], self.category_count))
        starts, label_counts = find_runs(keys)
        rows, ranks = np.divmod(keys[starts], self.category_count)
        return rows, ranks, label_counts


def compact_values(
    question: Question, values: Sequence[LabelValue], counts: ValueCounts, min_iou: float | None = None
) -> tuple[ValueSpace, ValueCounts]:
    """Return the space of only the values in ``counts``, of what may be a million, and ``counts`` recoded to it."""
    if question.label_type.is_single_category:
        return ValueSpace(question, values), counts
    used_codes, codes = factorize_keys(counts.codes, len(values))
    recoded = ValueCounts(
        counts.sample, counts.lists, codes, counts.count, counts.sizes, len(used_codes), counts.matching_pair_counts
    )
    return ValueSpace(question, [values[code] for code in used_codes.tolist()], min_iou), recoded

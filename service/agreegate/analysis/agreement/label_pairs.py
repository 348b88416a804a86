"""Pairs of labels on the same item, from which the breakdowns of structured scales are computed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agreegate.analysis.agreement.metrics import Coefficients
from agreegate.analysis.agreement.subsets import build_ratings, build_value_space
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, find_unique
from agreegate.core.errors import InvalidInputError
from agreegate.domain.matching.matched_pairs import MatchedPairs
from agreegate.domain.matching.metrics import MatchCoefficients
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.linearization import CLUSTER_CORRELATION, CoefficientResult, ignore_float_errors
from agreegate.stats.object_metrics import estimate_object_ratio
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import ClusteredSample, Membership, NestedSample, PerSubset, WeightedSample


@dataclass(frozen=True)
class LabelPairs:
    """``clusters`` and ``label_counts`` have shape (item_count,), and the other arrays (pair_count,).

    With ``patterns``, an item index stands for all the items in a row of that sample, and ``clusters`` is unused.
    """

    space: ValueSpace
    clusters: Array
    label_counts: Array
    rows: Array  # each pair's item index
    first_annotators: Array
    second_annotators: Array
    first: Array  # value codes in ``space``, as is ``second``
    second: Array
    source: tuple[LabelPairs, Array, Array | bool] | None = None  # the arguments of ``take_pairs``
    patterns: WeightedSample | None = None

    @classmethod
    def from_selection(cls, selection: Selection, items: Array | None = None) -> LabelPairs:
        """Return every unordered pair of counted labels on ``items``, by default ``selection.items``."""
        items = selection.items if items is None else items
        ratings, clusters = build_item_ratings(selection, items), list_clusters(selection, items)
        return cls.from_labels(build_value_space(selection), clusters, ratings.lists, ratings.annotator, ratings.codes)

    @classmethod
    def from_ratings(cls, space: ValueSpace, ratings: Ratings) -> LabelPairs:
        """Return every unordered pair in each response pattern: fewer than by item, where items share patterns."""
        lists = ratings.lists
        pairs = cls.from_labels(space, np.arange(lists.row_count), lists, ratings.annotator, ratings.codes)
        return replace(pairs, patterns=ratings.sample)

    @classmethod
    def from_labels(
        cls, space: ValueSpace, clusters: Array, lists: RaggedIndex, annotators: Array, codes: Array
    ) -> LabelPairs:
        """Return every unordered pair within a row of ``lists``, whose entries have ``annotators`` and ``codes``."""
        if lists.pair_count > limits.LABEL_PAIRS:
            raise InvalidInputError("There are too many pairs to list. Name the annotators to compare, or filter.")
        first, second = lists.list_later_pairs(np.arange(len(codes)))
        sides = (annotators.take(first), annotators.take(second), codes.take(first), codes.take(second))
        return cls(space, clusters, lists.lengths, lists.row_indices.take(first), *sides)

    @classmethod
    def from_gold(cls, selection: Selection, items: Array) -> LabelPairs:
        """Return each counted label on those of ``items`` that have gold, with the gold on the second side."""
        gold, values = selection.get_gold_codes()
        items = items[gold.take(items) != MISSING_CODE]
        ratings = build_item_ratings(selection, items)
        space = ValueSpace(selection.question_labels.question, values, selection.filters.min_iou)
        rows, no_annotators = ratings.lists.row_indices, np.full(len(ratings.codes), MISSING_CODE)
        sides = (ratings.annotator, no_annotators, ratings.codes, gold.take(items).take(rows))
        return cls(space, list_clusters(selection, items), np.full(len(items), 2), rows, *sides)

    @cached_property
    def weights(self) -> Array:
        """Per pair, 1 / (m - 1) on an item with m labels, as in the overall metrics."""
        item_weights: Array = 1 / np.maximum(self.label_counts - 1, 1)
        return item_weights.take(self.rows)

    @cached_property
    def matches(self) -> MatchedPairs:
        """On an object scale. Pairs that were taken from others share one lookup with those."""
        if self.source is None:
            return MatchedPairs.from_codes(self.space, self.first, self.second)
        pairs, indices, is_swapped = self.source
        return pairs.matches.take_pairs(indices, is_swapped)

    @cached_property
    def side_annotators(self) -> Array:
        """Each pair's first and second annotator, in shape (pair_count, 2)."""
        return np.column_stack((self.first_annotators, self.second_annotators))

    def take_pairs(self, indices: Array, is_swapped: Array | bool = False) -> LabelPairs:
        """Return the pairs at ``indices``, with their sides exchanged where ``is_swapped``."""
        first_sides = 2 * indices + is_swapped
        second_sides = first_sides ^ 1
        return replace(
            self,
            rows=self.rows.take(indices),
            first_annotators=self.side_annotators.take(first_sides),
            second_annotators=self.side_annotators.take(second_sides),
            first=self._side_codes.take(first_sides),
            second=self._side_codes.take(second_sides),
            source=(self, indices, is_swapped),
        )

    def group_by_item(self, rows: Array, subsets: Array, subset_count: int) -> tuple[Array, Array, Array]:
        """Return the subset and item index of each distinct (subset, item), and each input's index among those."""
        item_count = max(len(self.clusters), 1)
        keys, cells = factorize_keys(combine_keys(subsets, rows, item_count), subset_count * item_count)
        cell_subsets, cell_rows = np.divmod(keys, item_count)
        return cell_subsets, cell_rows, cells

    def build_sample(self, rows: Array, subsets: Array | None = None, subset_count: int = 1) -> WeightedSample:
        """Return one observation for each item index in ``rows``, which may occur only once in each subset."""
        if self.patterns is not None:
            return self.patterns.take_rows(rows, subsets, subset_count)
        if not self._has_groups:
            return WeightedSample(np.ones(len(rows)), subsets, subset_count)
        members = Membership(np.arange(len(rows)), self.clusters.take(rows), len(rows))
        return ClusteredSample(np.ones(len(rows)), subsets, subset_count, members)

    def build_nested_sample(self, rows: Array, subsets: Array, subset_count: int) -> NestedSample:
        """As ``build_sample``, for item indices that can repeat. Its ``source`` has the distinct (subset, item)."""
        cell_subsets, cell_rows, cells = self.group_by_item(rows, subsets, subset_count)
        return NestedSample(self.build_sample(cell_rows, cell_subsets, subset_count), cells, subsets)

    @cached_property
    def _side_codes(self) -> Array:
        return np.column_stack((self.first, self.second))

    @cached_property
    def _has_groups(self) -> bool:
        return len(find_unique(self.clusters)) < len(self.clusters)


class PairSubsets:
    """Equally weighted pairs in subsets. ``subsets`` has shape (pair_count,)."""

    def __init__(self, pairs: LabelPairs, subsets: Array, subset_count: int) -> None:
        self.pairs, self.sample = pairs, pairs.build_nested_sample(pairs.rows, subsets, subset_count)

    def fit_metric(self, metric: str, weights: str | None) -> CoefficientResult:
        """Return an overall metric of the scale."""
        fit = self._coefficients.fit_metric(metric, weights)
        fit.item_count, fit.smoothing_term = self.sample.source.size, fit.smoothing_term * self.smoothing_factor
        return fit

    @cached_property
    @ignore_float_errors
    def smoothing_factor(self) -> PerSubset:
        """One wrong label affects every pair on its item, which a fit assumes to be only partly correlated."""
        sample, pair_count = self.sample, np.maximum(self.sample.size, 1)
        per_item = sample.source.sum_subsets(sample.parent_sizes**2) / pair_count
        per_cluster = sample.count_clusters()[1] / pair_count
        assumed, actual = (size + CLUSTER_CORRELATION * (per_cluster - size) for size in (1, per_item))
        return actual / assumed

    @cached_property
    def _coefficients(self) -> Coefficients | MatchCoefficients:
        pairs, space = self.pairs, self.pairs.space
        if space.question.label_type.has_objects:
            return MatchCoefficients(self.sample, pairs.matches, space.category_count)
        return Coefficients(Ratings.from_pairs(self.sample, pairs.first, pairs.second, len(space.label_values)), space)


def fit_item_ratio(sample: NestedSample, successes: Array, totals: Array) -> CoefficientResult:
    """Return sum(successes) / sum(totals) per subset, with an item as the unit of observation."""
    return estimate_object_ratio(sample.source, sample.sum_parents(successes), sample.sum_parents(totals))


def build_item_ratings(selection: Selection, items: Array) -> Ratings:
    """Return the counted labels with one row for each of ``items``."""
    counts = selection.label_counts
    return build_ratings(counts, WeightedSample(np.ones(len(items))), counts.pattern_codes.take(items))


def list_clusters(selection: Selection, items: Array) -> Array:
    """Return the cluster of each of ``items``: its group, or else one of its own."""
    clusters = selection.get_clusters(items)
    return np.arange(len(items)) if clusters is None else clusters

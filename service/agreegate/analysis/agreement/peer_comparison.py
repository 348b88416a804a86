"""Each annotator's labels joined with their peers' labels, the gold and their own repeats."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from agreegate.analysis.agreement.estimates import MetricResult
from agreegate.analysis.agreement.metrics import ALPHA, resolve_metrics
from agreegate.analysis.agreement.reference import GoldSample
from agreegate.analysis.agreement.subsets import (
    ItemSubsets,
    build_inverse_index,
    build_ratings,
    build_sample,
    build_value_counts,
    build_value_space,
    sort_annotators,
)
from agreegate.core.arrays import MISSING_CODE, Array, append_value, find_runs, sort_keys
from agreegate.core.messages import Message
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.leave_one_out import LeaveOneOutStatistics, TeamSums
from agreegate.stats.linearization import estimate_proportion
from agreegate.stats.ragged import RaggedIndex, combine_keys, split_into_blocks, sum_by_index
from agreegate.stats.ratings import Ratings, ValueCounts
from agreegate.stats.samples import RepeatedMeasuresSample, WeightedSample

_BLOCK_PAIRS = 150_000  # pairs of values processed at once, which fit in the processor's cache
_MERGED_BLOCK_PAIRS = 1_000_000  # counted before equal labels are merged
NO_PEERS = Message("No other counted human labelled any of this annotator's items.")
NO_PEER_PAIRS = Message("None of this annotator's items has two counted humans' labels.")
NO_REPEATS = Message("This annotator has labelled no item twice.")


class PeerComparison:
    """The labels of ``annotators``, by default all, and of their peers.

    The peers are the humans that the filter names, or all counted humans if it names fewer than two annotators.
    The comparison with them is slow, so ``team`` and ``iter_blocks`` work on copies and need no lock.
    """

    def __init__(self, selection: Selection, annotators: list[int] | None = None) -> None:
        projection, named = selection.projection, selection.annotator_codes
        humans = [code for code in named if not projection.is_model[code]] if len(named) > 1 else []
        self.is_peer = build_inverse_index(np.array(humans, np.int64), len(projection.annotators))[:-1] != MISSING_CODE
        if not humans:
            self.is_peer = projection.is_counted.copy()
        is_included = self.is_peer.copy()
        is_included[(named or slice(None)) if annotators is None else annotators] = True
        self._peers, self.space = _select_annotators(selection, self.is_peer), build_value_space(selection)
        peer_counts = self._peers.label_counts
        self.count_vectors = build_value_counts(peer_counts, WeightedSample(self._peers.vector_item_counts), None)
        self.included, self.items = self._peers, self._peers.labelled_items
        if (is_included != self.is_peer).any():
            self.included = _select_annotators(selection, is_included).replace_filters(start=None, end=None)
            self.items = self._filter_by_time(self.included.labelled_items)
        counts = self.included.label_counts
        sample, patterns = ItemSubsets(self.included, self.items).get_rows("response_patterns")
        self.ratings = ratings = build_ratings(counts, sample, patterns)
        self.label_totals = sum_by_index(
            ratings.annotator, ratings.lists.broadcast_rows(sample.weight), len(is_included)
        )
        if self.included is not self._peers:
            peer_patterns = np.empty(len(counts.response_patterns), np.int64)
            peer_patterns[counts.pattern_codes.take(self.items)] = peer_counts.pattern_codes.take(self.items)
            patterns = peer_patterns.take(patterns)
        # Per row, the count vector of the peers' labels alone.
        self._vectors = append_value(peer_counts.vector_codes, MISSING_CODE).take(patterns)

    def list_annotators(self, selection: Selection) -> Array:
        """Return the annotators that the filter names, or else all that have labels."""
        codes = np.array(selection.annotator_codes) if selection.annotator_codes else self.label_totals.nonzero()[0]
        return sort_annotators(selection, codes)

    def iter_blocks(self, annotators: Array) -> Iterator[PeerLabelPairs]:
        """Yield the labels of ``annotators`` paired with their peers', in blocks of bounded size."""
        ratings, sizes = self.ratings, append_value(self.count_vectors.sizes, 0).take(self._vectors)
        subsets = build_inverse_index(annotators, len(self.is_peer)).take(ratings.annotator)
        has_peer = ratings.lists.broadcast_rows(sizes) > self.is_peer.take(ratings.annotator)
        entries = ((subsets != MISSING_CODE) & has_peer).nonzero()[0]
        subsets, rows = subsets.take(entries), ratings.lists.row_indices.take(entries)
        lengths = append_value(self.count_vectors.lists.lengths, 0).take(self._vectors)
        costs = sum_by_index(subsets, lengths.take(rows), len(annotators))
        blocks = split_into_blocks(costs, _MERGED_BLOCK_PAIRS if self._has_shared_vectors else _BLOCK_PAIRS)
        if len(blocks) > 1:  # so that each block's labels are a slice
            order, subsets = sort_keys(subsets)
            entries, rows = entries.take(order), rows.take(order)
        offsets = RaggedIndex.from_lengths(np.bincount(subsets, minlength=len(annotators))).offsets
        codes = ratings.codes.take(entries)
        for block in blocks:
            labels = slice(offsets[block.start], offsets[block.stop])
            sample = ratings.sample.take_rows(rows[labels], subsets[labels] - block.start, block.stop - block.start)
            yield PeerLabelPairs(self, annotators[block], *self._merge_labels(sample, rows[labels], codes[labels]))

    def join_gold(self, annotators: Array) -> tuple[WeightedSample, Array, Array, ValueSpace]:
        """Return the labels of ``annotators`` on items that have gold, as the first arguments of ReferenceMetrics."""
        gold = GoldSample(self.included, self.items, "response_patterns")
        ratings, bound = (
            build_ratings(self.included.label_counts, gold.sample, gold.patterns),
            len(gold.space.label_values),
        )
        sample, rows, codes = self._take_labels(ratings, annotators)
        gold_codes = gold.gold_codes.take(rows)
        keys = combine_keys(combine_keys(sample.subset_index, gold_codes, bound), codes, bound)
        sample, rows = sample.merge_rows(keys, len(annotators) * bound * bound)
        return sample, gold_codes.take(rows), codes.take(rows), gold.space

    def compute_self_agreement(self, annotators: Array) -> MetricResult:
        """Return the share of each annotator's repeated items on which all their trials match."""
        items, subsets, codes = self.list_trials(annotators)
        starts, lengths = find_runs(combine_keys(items, subsets, len(annotators)))
        differs = (np.maximum.reduceat(codes, starts) != np.minimum.reduceat(codes, starts))[lengths > 1]
        starts = starts[lengths > 1]
        clusters = self.included.get_clusters(items.take(starts))
        sample, differs = build_sample(differs.astype(np.int64), 2, clusters, subsets.take(starts), len(annotators))
        return MetricResult(estimate_proportion(sample, differs), empty_reason=NO_REPEATS)

    def list_trials(self, annotators: Array) -> tuple[Array, Array, Array]:
        """Return the item, index in ``annotators`` and code of each label on a repeated item, by item and annotator."""
        selection = self.included if self.included.filters.trial == 1 else self.included.replace_filters(trial=1)
        repeated = self._filter_by_time((selection.covered & (selection.label_counts.repeats > 0)).nonzero()[0])
        items, rows = selection.question_labels.get_rows(repeated)
        codes = selection.label_counts.get_counted_values(rows)[0]
        subsets = build_inverse_index(annotators, len(self.is_peer)).take(rows["annotator"])
        counted = ((codes != MISSING_CODE) & (subsets != MISSING_CODE)).nonzero()[0]
        return items.take(counted), subsets.take(counted), codes.take(counted)

    @cached_property
    def team(self) -> tuple[ValueCounts, Array]:
        """The peers' value counts, and each count vector's row in them."""
        weight = self.count_vectors.sample.weight
        rows = weight.nonzero()[0]
        counts = self.count_vectors.take_rows(rows, WeightedSample(weight.take(rows)))
        return counts, build_inverse_index(rows, len(weight))

    @cached_property
    def team_sums(self) -> TeamSums:
        """The sums of alpha's distance on ``team``."""
        return TeamSums(self.team[0], self.space.get_distance(resolve_metrics(self.space.question, ALPHA, None)[ALPHA]))

    @property
    def _has_shared_vectors(self) -> bool:
        """Whether enough labels share a count vector to repay merging them."""
        return 2 * self.count_vectors.lists.row_count <= len(self._vectors)

    def _merge_labels(self, sample: WeightedSample, rows: Array, codes: Array) -> tuple[WeightedSample, Array, Array]:
        """Merge the labels that have the same annotator, code and count vector. Returns the latter two as well."""
        vectors, vector_count = self._vectors.take(rows), self.count_vectors.lists.row_count
        if not self._has_shared_vectors:
            return sample, vectors, codes
        code_count = self.ratings.code_count
        keys = combine_keys(combine_keys(sample.subset_index, vectors, vector_count), codes, code_count)
        sample, rows = sample.merge_rows(keys, sample.subset_count * vector_count * code_count)
        return sample, vectors.take(rows), codes.take(rows)

    def _take_labels(self, ratings: Ratings, annotators: Array) -> tuple[WeightedSample, Array, Array]:
        """Return a sample of single labels, with a subset for each of ``annotators``, and each label's row and code."""
        subsets = build_inverse_index(annotators, len(self.is_peer)).take(ratings.annotator)
        entries = (subsets != MISSING_CODE).nonzero()[0]
        rows, codes = ratings.lists.row_indices.take(entries), ratings.codes.take(entries)
        return ratings.sample.take_rows(rows, subsets.take(entries), len(annotators)), rows, codes

    def _filter_by_time(self, items: Array) -> Array:
        """Keep the ``items`` in the filter's time range, by the peers' labels if they have any: not by a model's."""
        filters, counts = self._peers.filters, self._peers.label_counts
        if filters.start is None and filters.end is None:
            return items
        has_peer = counts.pattern_codes[items] != MISSING_CODE
        times = np.where(has_peer, counts.last_timestamps[items], self.included.label_counts.last_timestamps[items])
        selected: Array = items[(times >= (filters.start or 0)) & (filters.end is None or times < filters.end)]
        return selected


def _select_annotators(selection: Selection, mask: Array) -> Selection:
    projection = selection.projection
    if (mask == projection.is_counted).all():
        return selection.replace_filters(annotators=()) if selection.annotator_codes else selection
    names = tuple(projection.annotators[code] for code in mask.nonzero()[0].tolist())
    return selection.replace_filters(annotators=names)


def build_peer_pairs(counts: ValueCounts, codes: Array, is_peer: Array) -> tuple[RepeatedMeasuresSample, Array, Array]:
    """Pair each row's value in ``codes`` with each peer's label in ``counts``. Returns the pairs and their two codes.

    ``codes`` and ``is_peer`` have shape (row_count,). Where ``is_peer`` is true, ``counts`` includes the label itself.
    """
    own = counts.lists.broadcast_rows(codes)
    pair_counts = counts.count - ((own == counts.codes) & counts.lists.broadcast_rows(is_peer))
    return RepeatedMeasuresSample(counts.sample, counts.lists, pair_counts), own, counts.codes


class PeerLabelPairs:
    """The labels of ``annotators``. Each row has a value in ``codes`` and the peers' count vector in ``vectors``."""

    def __init__(
        self, comparison: PeerComparison, annotators: Array, sample: WeightedSample, vectors: Array, codes: Array
    ) -> None:
        self.annotators, self._comparison, self._vectors, self._codes = annotators, comparison, vectors, codes
        self._counts = comparison.count_vectors.take_rows(vectors, sample)
        self._is_peer = comparison.is_peer.take(annotators).take(sample.subset_index)
        self.sample, self.own_codes, self.peer_codes = build_peer_pairs(self._counts, codes, self._is_peer)

    def get_peer_counts(self) -> ValueCounts:
        """Return the peers' value counts on the items of annotators who are not peers, where there are two labels."""
        return replace(self._counts, sample=self._counts.sample.mask_rows(~self._is_peer & (self._counts.sizes > 1)))

    def compute_alpha_without(self) -> Array:
        comparison, rows, sample = self._comparison, self._is_peer.nonzero()[0], self._counts.sample
        labels = WeightedSample(sample.weight[rows], sample.subset_index[rows], sample.subset_count)
        team_rows = comparison.team[1][self._vectors[rows]]
        statistics = LeaveOneOutStatistics(comparison.team_sums, labels, team_rows, self._codes[rows])
        return np.ravel(statistics.compute_alpha_without())

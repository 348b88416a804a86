"""A selection's items as the weighted rows that the statistics take, undivided or in subsets."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult
from agreegate.analysis.agreement.metrics import Coefficients, resolve_metrics
from agreegate.analysis.agreement.results import MetricEstimates
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.patterns import PatternTable
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.intervals import Confidence
from agreegate.stats.ragged import RaggedIndex, combine_keys, factorize_keys
from agreegate.stats.ratings import Ratings, ValueCounts
from agreegate.stats.samples import ClusteredSample, Membership, WeightedSample
from agreegate.stats.size_moments import SizeMomentCoefficients

type PatternKind = Literal["count_vectors", "response_patterns", "items"]  # as "items", no two share a row


def build_value_space(selection: Selection) -> ValueSpace:
    """The result can be used after the project's lock is released, when more label values may have been appended."""
    question, encoder = selection.question_labels.question, selection.question_labels.label_values
    # Matching reads values only by code, so it needs no copy of what may be a million.
    values = encoder.values if question.label_type.has_objects else encoder.values.copy()
    return ValueSpace(question, values, selection.filters.min_iou, encoder)


def build_sample(
    patterns: Array, pattern_count: int, clusters: Array | None, subsets: Array | None = None, subset_count: int = 1
) -> tuple[WeightedSample, Array]:
    """Return a sample with a row per (subset, pattern), and each row's pattern. Arrays have shape (item_count,)."""
    keys = patterns if subsets is None else combine_keys(subsets, patterns, pattern_count)
    keys, rows = factorize_keys(keys, subset_count * pattern_count)
    weight, (subsets, patterns) = np.bincount(rows, minlength=len(keys)), np.divmod(keys, max(pattern_count, 1))
    if clusters is None:
        return WeightedSample(weight, subsets, subset_count), patterns
    return ClusteredSample(weight, subsets, subset_count, Membership(rows, clusters, len(keys))), patterns


def get_patterns(counts: LabelCounts, items: Array, kind: PatternKind) -> Array:
    if kind == "items":
        return items
    patterns = counts.pattern_codes.take(items)
    return patterns if kind == "response_patterns" else counts.vector_codes.take(patterns)


class _VectorCounts(ValueCounts):
    """The rows ``vectors`` of ``table``. Entries are copied on first use: cached statistics need only ``origin``."""

    def __init__(
        self, sample: WeightedSample, table: PatternTable, vectors: Array, sizes: Array, code_count: int
    ) -> None:
        self.sample, self.sizes, self.code_count = sample, sizes.astype(float), code_count
        self._table, self._vectors, self.origin = table, vectors, (table, vectors)

    @cached_property
    def lists(self) -> RaggedIndex:  # type: ignore[override]
        return RaggedIndex.from_lengths(self._entries[1])

    @cached_property
    def codes(self) -> Array:  # type: ignore[override]
        return self._table.keys.take(self._entries[0])

    @cached_property
    def count(self) -> Array:  # type: ignore[override]
        return self._table.values.take(self._entries[0]).astype(float)

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        return self._table.get_entries(self._vectors)


def build_value_counts(counts: LabelCounts, sample: WeightedSample, vectors: Array | None) -> ValueCounts:
    """Return the count vectors with the codes ``vectors``, or all if it is None, as the rows of ``sample``."""
    table, code_count = counts.count_vectors, len(counts.question_labels.label_values)
    if vectors is None:
        lists = RaggedIndex(table.offsets)
        return ValueCounts(
            sample, lists, table.keys, table.values, counts.sizes, code_count, counts.squared_count_sums, (table, None)
        )
    return _VectorCounts(sample, table, vectors, counts.sizes.take(vectors), code_count)


def build_ratings(counts: LabelCounts, sample: WeightedSample, patterns: Array) -> Ratings:
    """Return the response patterns with the codes ``patterns`` as the rows of ``sample``."""
    table, code_count = counts.response_patterns, len(counts.question_labels.label_values)
    entries, lengths = table.get_entries(patterns)
    lists = RaggedIndex.from_lengths(lengths)
    return Ratings(sample, lists, table.keys.take(entries), table.values.take(entries), code_count)


class ItemSubsets:
    """``items``, by default ``selection.items``, each with its index in ``subsets``; MISSING_CODE excludes it.

    Without ``clustered``, groups are ignored: that is faster, but the intervals are invalid.
    """

    def __init__(
        self,
        selection: Selection,
        items: Array | None = None,
        subsets: Array | None = None,
        subset_count: int = 1,
        clustered: bool = True,
    ) -> None:
        self.selection, self.label_counts, self.subset_count = selection, selection.label_counts, subset_count
        self._is_clustered = clustered and "group" in selection.projection.attributes
        self._rows: dict[PatternKind, tuple[WeightedSample, Array]] = {}
        if items is not None and subsets is not None and subsets.min(initial=0) == MISSING_CODE:
            items, subsets = items[subsets != MISSING_CODE], subsets[subsets != MISSING_CODE]
        self._items, self._subsets = items, subsets

    @cached_property
    def value_counts(self) -> ValueCounts:
        weight = self.get_pattern_totals("count_vectors")
        if weight is not None and 2 * np.count_nonzero(weight) > len(weight):  # too few are unused to repay a copy
            return build_value_counts(self.label_counts, WeightedSample(weight), None)
        return build_value_counts(self.label_counts, *self.get_rows("count_vectors"))

    @property
    def text_counts(self) -> ValueCounts:
        """As ``value_counts``, with a row per item and its ``text_lengths``."""
        sample, items = self.get_rows("items")
        counts = build_value_counts(self.label_counts, sample, get_patterns(self.label_counts, items, "count_vectors"))
        counts.text_lengths = self.selection.projection.get_text_lengths(items)
        return counts

    @cached_property
    def ratings(self) -> Ratings:
        return build_ratings(self.label_counts, *self.get_rows("response_patterns"))

    def get_rows(self, kind: PatternKind) -> tuple[WeightedSample, Array]:
        """Return a sample with a row for each pattern that occurs in each subset, and each row's pattern."""
        if (weight := self.get_pattern_totals(kind)) is not None:
            patterns = weight.nonzero()[0]
            return WeightedSample(weight.take(patterns)), patterns
        if kind not in self._rows:
            patterns = get_patterns(self.label_counts, self._item_indices, kind)
            pattern_count = len(
                self.selection.projection.items if kind == "items" else getattr(self.label_counts, kind)
            )
            self._rows[kind] = build_sample(patterns, pattern_count, self._clusters, self._subsets, self.subset_count)
        return self._rows[kind]

    def get_subset_indices(self) -> Array:
        """Return the subset index of each item that is not excluded."""
        return np.zeros(len(self._item_indices), np.int64) if self._subsets is None else self._subsets

    def get_pattern_totals(self, kind: PatternKind) -> Array | None:
        """Return the item count of each pattern if those determine the sample: one subset, and no clusters."""
        if kind == "items" or not self._has_running_counts:
            return None
        return self.selection.pattern_item_counts if kind == "response_patterns" else self.selection.vector_item_counts

    def build_coefficients(self, space: ValueSpace, weights: Iterable[str | None] = ()) -> Coefficients:
        """``weights`` are those of the metrics to be fitted, if all of them are known."""
        can_use_moments = self._has_running_counts and set(weights) == {"identity"}
        moments = self.selection.get_size_moments() if can_use_moments else None
        # Single categories make few count vectors, so that a fit is cheap. A fit on objects depends on min_iou.
        scale = space.question.label_type
        is_cached = self._has_running_counts and not (scale.is_single_category or scale.has_objects)
        fit_cache = self.selection.get_fit_cache() if is_cached else None
        return Coefficients(self, space, moments and SizeMomentCoefficients(moments), fit_cache)

    def can_contain_pair(self) -> bool:
        """Return whether some subset could have exactly two annotators, without reading the response patterns."""
        if self._items is None:
            return bool(np.count_nonzero(self.selection.annotator_labels) == 2)
        sample = self.value_counts.sample
        label_count = sample.sum_subsets(self.value_counts.sizes)
        return bool(np.any((label_count == 2 * sample.size) & (label_count > 0)))

    @property
    def _has_running_counts(self) -> bool:
        return self._items is None and not (self._is_clustered and self._clusters is not None)

    @property
    def _item_indices(self) -> Array:
        return self.selection.items if self._items is None else self._items

    @cached_property
    def _clusters(self) -> Array | None:
        return self.selection.get_clusters(self._item_indices) if self._is_clustered else None


class SubsetMetrics:
    """The estimates for each subset. If ``metric`` is None, Cohen's kappa is omitted where it is not applicable."""

    def __init__(
        self,
        subsets: ItemSubsets,
        metric: str | None,
        weights: str | None,
        confidence: Confidence,
        has_z_test: bool = False,
    ) -> None:
        metrics = resolve_metrics(subsets.selection.question_labels.question, metric, weights)
        coefficients = subsets.build_coefficients(build_value_space(subsets.selection), metrics.values())
        self._is_optional = metric is None and "cohen_kappa" in metrics
        if self._is_optional and not subsets.can_contain_pair():
            del metrics["cohen_kappa"]
        results = {
            name: MetricResult(coefficients.fit_metric(name, weights, confidence), weights)
            for name, weights in metrics.items()
        }
        self.estimates = EstimateTable(results, subsets.subset_count, confidence, has_z_test)
        self._first_metric = next(iter(metrics))

    def get_row(self, subset: int = 0) -> MetricEstimates:
        metrics = self.estimates.get_estimates(subset)
        if self._is_optional and "cohen_kappa" in metrics and not self.estimates.is_applicable("cohen_kappa", subset):
            del metrics["cohen_kappa"]
        return {"items": self.estimates.get_item_count(self._first_metric, subset), "metrics": metrics}


def sort_annotators(selection: Selection, annotators: Array) -> Array:
    """Sort annotator codes in the order of the filter's ``annotators``, or else by id."""
    ranks = {code: index for index, code in enumerate(selection.annotator_codes)}
    names = selection.projection.annotators
    return np.array(sorted(annotators.tolist(), key=lambda code: (ranks.get(code, 0), names[code])), np.int64)


def find_only_pair(selection: Selection) -> Array | None:
    """Return the sorted annotator codes if there are exactly two."""
    annotators = selection.annotator_labels.nonzero()[0]
    return sort_annotators(selection, annotators) if len(annotators) == 2 else None


def build_inverse_index(codes: Array, bound: int) -> Array:
    """Return each code's index in ``codes``, or MISSING_CODE. The shape (bound + 1,) lets MISSING_CODE index it too."""
    table = np.full(bound + 1, MISSING_CODE)
    table[codes] = np.arange(len(codes))
    return table

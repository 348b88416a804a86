"""Agreement within subsets of a question's items, on the scale of the whole sample.

A subset's chance disagreement is the larger of its own and the sample's. With only its own, a subset that has one
dominant category would score near 0 however few its errors; with only the sample's, a balanced subset of a skewed
question would.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agreegate.analysis.agreement.metrics import ALPHA, ICCS, Coefficients, LabelSource, needs_ratings, resolve_metrics
from agreegate.analysis.agreement.peer_comparison import build_peer_pairs
from agreegate.analysis.agreement.reference import GoldSample
from agreegate.analysis.agreement.subsets import ItemSubsets, build_inverse_index, build_value_counts
from agreegate.analysis.gate.partitions import Partition
from agreegate.analysis.gate.policy import Rule
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.domain.subset_counts import Cells
from agreegate.stats.linearization import CoefficientResult, ignore_float_errors
from agreegate.stats.ragged import combine_keys, sum_by_runs
from agreegate.stats.samples import WeightedSample

_PER_SUBSET_FIELDS = ("value", "se", "cluster_count", "span", "smoothing_term", "smoothing_factor")


class SubsetFit(NamedTuple):
    """``fit`` has one entry for each of ``codes``."""

    codes: Array
    fit: CoefficientResult

    def take_subsets(self, indices: Array) -> SubsetFit:
        """Return the subsets at ``indices``, with only the fields that an interval needs."""
        fields: dict[str, Any] = {
            name: np.broadcast_to(getattr(self.fit, name), len(self.codes)).take(indices)
            for name in ("item_count", *_PER_SUBSET_FIELDS)
        }
        return SubsetFit(self.codes.take(indices), CoefficientResult(**fields))


class SubsetEstimator(ABC):
    """Estimates the metric of ``rule`` on subsets that have at least ``min_item_count`` items.

    ``tested_subset_count`` counts those subsets, including those that a lower limit on the value exempts from fitting.
    ``source`` replaces the labels of ``sample`` as the reference for chance disagreement.
    """

    category_metric = "category_kappa"
    category_weights: str | None = "identity"
    _value_space: ValueSpace
    _reference: CoefficientResult  # the fit on the whole sample

    def __init__(self, sample: Selection, rule: Rule, min_item_count: int, source: LabelSource | None = None) -> None:
        self._sample, self.threshold, self.min_item_count = sample, rule.min, max(min_item_count, 2)
        self.tested_subset_count = 0
        self.metric, weights = (ALPHA, None) if rule.metric in ICCS else (rule.metric, rule.weights)
        self.weights = resolve_metrics(sample.question_labels.question, self.metric, weights)[self.metric]
        self._subsets: LabelSource = ItemSubsets(sample, clustered=False) if source is None else source

    def _build_reference_coefficients(self) -> Coefficients:
        if isinstance(self._subsets, ItemSubsets):
            return self._subsets.build_coefficients(self._value_space, [self.weights])
        return Coefficients(self._subsets, self._value_space)

    @property
    def _chance_floor(self) -> float:
        return float(np.ravel(self._reference.expected)[0])

    @ignore_float_errors
    def fit_partition(
        self, selection: Selection, partition: Partition, is_tested: Callable[[Array], Array]
    ) -> SubsetFit | None:
        """Fit each subset of ``selection.items``. ``is_tested`` maps subset codes to whether to include them."""
        cells = selection.count_cells(partition.counts_name, partition.item_codes)
        cell_codes = partition.map_codes(cells.subset)
        item_counts = sum_by_runs(cell_codes + 1, cells.item_count)
        codes = (item_counts >= self.min_item_count).nonzero()[0] - 1
        codes = codes[is_tested(codes)]
        self.tested_subset_count += len(codes)
        if not len(codes) or not len(codes := self._screen_subsets(cells, cell_codes, codes)):
            return None
        subset_indices = build_inverse_index(codes + 1, len(item_counts))
        if selection.is_narrowed or needs_ratings(self.metric) or "group" in selection.projection.attributes:
            item_codes = partition.map_codes(partition.item_codes.take(selection.items))
            subsets = ItemSubsets(selection, selection.items, subset_indices.take(item_codes + 1), len(codes))
            coefficients = Coefficients(subsets, self._value_space)
        else:
            subset_index = subset_indices.take(cell_codes + 1)
            rows = (subset_index != MISSING_CODE).nonzero()[0]
            sample = WeightedSample(cells.item_count.take(rows), subset_index.take(rows), len(codes))
            value_counts = build_value_counts(selection.label_counts, sample, cells.count_vector.take(rows))
            coefficients = Coefficients(value_counts, self._value_space)
        return SubsetFit(codes, self._fit_subsets(coefficients))

    def fit_annotators(self, selection: Selection, is_tested: Array) -> SubsetFit | None:
        """Fit each annotator's labels against their peers'. ``is_tested`` has shape (annotator_count,)."""
        codes = (is_tested & (selection.annotator_labels >= self.min_item_count)).nonzero()[0]
        self.tested_subset_count += len(codes)
        if not len(codes):
            return None
        counts, patterns = selection.label_counts, selection.label_counts.response_patterns
        sample, row_patterns = ItemSubsets(selection).get_rows("response_patterns")
        annotator_subsets = build_inverse_index(codes, len(is_tested))
        entries = (annotator_subsets != MISSING_CODE).take(patterns.keys).nonzero()[0]
        entry_patterns = np.arange(len(patterns), dtype=np.int32).repeat(np.diff(patterns.offsets)).take(entries)
        rows = build_inverse_index(row_patterns, len(patterns)).take(entry_patterns)
        entries, rows = entries[rows != MISSING_CODE], rows[rows != MISSING_CODE]
        value_codes = patterns.values.take(entries)
        sample = sample.take_rows(rows, annotator_subsets.take(patterns.keys.take(entries)), len(codes))
        vector_codes = counts.vector_codes.take(row_patterns.take(rows))
        vector_count, value_count = len(counts.count_vectors), len(self._value_space.label_values)
        keys = combine_keys(combine_keys(sample.subset_index, vector_codes, vector_count), value_codes, value_count)
        sample, rows = sample.merge_rows(keys, len(codes) * vector_count * value_count)
        value_counts = build_value_counts(counts, sample, vector_codes.take(rows))
        pairs = build_peer_pairs(value_counts, value_codes.take(rows), np.ones(len(rows), bool))
        return SubsetFit(codes, self._fit_pairs(*pairs, self._value_space))

    def fit_label_pairs(self, codes: Array, sample: WeightedSample, first: Array, second: Array) -> SubsetFit:
        """Fit the value codes ``first`` against ``second``. ``sample`` has one subset for each of ``codes``."""
        self.tested_subset_count += len(codes)
        return SubsetFit(codes, self._fit_pairs(sample, first, second, self._value_space))

    def drop_exempt_categories(self, subsets: SubsetFit, limit: float) -> SubsetFit:
        """Return ``subsets`` without the categories that reach ``limit`` by another measure."""
        return subsets

    def fit_gold(self, selection: Selection, item_indices: Array) -> SubsetFit | None:
        """Fit the label against the gold on those of ``item_indices`` that have gold. Each must be undisputed."""
        gold = GoldSample(selection, item_indices, "count_vectors")
        if gold.sample.size < self.min_item_count:
            return None
        self.tested_subset_count += 1
        return SubsetFit(np.zeros(1, int), self._fit_gold_sample(gold, selection.label_counts))

    @abstractmethod
    def fit_categories(self, limit: float) -> SubsetFit | None:
        """Fit ``category_metric`` on the sample. Categories that reach ``limit`` by another measure may be omitted."""

    @abstractmethod
    def _fit_subsets(self, coefficients: Coefficients) -> CoefficientResult:
        """Fit the metric on each subset of the labels of ``coefficients``."""

    @abstractmethod
    def _fit_pairs(self, sample: WeightedSample, first: Array, second: Array, space: ValueSpace) -> CoefficientResult:
        """Fit the value codes ``first`` against ``second``, both of shape (row_count,)."""

    @abstractmethod
    def _fit_gold_sample(self, gold: GoldSample, label_counts: LabelCounts) -> CoefficientResult:
        """Fit each row's label against its gold. The rows' count vectors are undisputed."""

    def _screen_subsets(self, cells: Cells, cell_codes: Array, codes: Array) -> Array:
        """Return those of the subset ``codes`` whose value may be under the threshold."""
        return codes

    def take_tested_categories(self, fit: CoefficientResult) -> SubsetFit:
        """Return the categories with enough items. ``fit`` has one subset for each category."""
        item_counts = np.ravel(fit.item_count)
        codes = (item_counts >= self.min_item_count).nonzero()[0]
        self.tested_subset_count += len(codes)
        return SubsetFit(np.arange(len(item_counts)), fit).take_subsets(codes)

    def _merge_fits(
        self, own_fit: CoefficientResult, floored_fit: CoefficientResult, sample: WeightedSample
    ) -> CoefficientResult:
        """Take ``floored_fit`` for the subsets whose chance disagreement in ``own_fit`` is under the sample's."""
        is_above_floor = own_fit.is_applicable & (own_fit.expected >= self._chance_floor)
        fields = {
            name: np.where(is_above_floor, getattr(own_fit, name), getattr(floored_fit, name))
            for name in _PER_SUBSET_FIELDS
        }
        return CoefficientResult(item_count=sample.item_count, **fields)

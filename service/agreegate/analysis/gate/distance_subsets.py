"""Subset estimates on the scales whose metrics are coefficients on a distance between whole labels."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from agreegate.analysis.agreement.categories import build_category_choices
from agreegate.analysis.agreement.metrics import ALPHA, Coefficients, LabelSource, needs_ratings
from agreegate.analysis.agreement.reference import GoldSample
from agreegate.analysis.agreement.subsets import build_value_counts, build_value_space
from agreegate.analysis.gate.policy import Rule
from agreegate.analysis.gate.subset_estimates import SubsetEstimator, SubsetFit
from agreegate.core.arrays import Array
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.domain.subset_counts import Cells
from agreegate.stats.coefficients import PooledCoefficients
from agreegate.stats.kappas import compute_kappa
from agreegate.stats.linearization import CoefficientResult, estimate_coefficient, ignore_float_errors
from agreegate.stats.ragged import sum_by_index, sum_by_runs
from agreegate.stats.ratings import MarginalIndex
from agreegate.stats.samples import PerSubset, WeightedSample


class DistanceSubsetEstimator(SubsetEstimator):
    @ignore_float_errors
    def __init__(self, sample: Selection, rule: Rule, min_item_count: int, source: LabelSource | None = None) -> None:
        super().__init__(sample, rule, min_item_count, source)
        self._value_space = self._freeze_distances(build_value_space(sample))
        coefficients = self._build_reference_coefficients()
        self._reference = coefficients.fit_metric(self.metric, self.weights)
        if needs_ratings(self.metric) and not np.all(self._reference.is_applicable):
            self.metric = "fleiss_kappa"  # the rule's own check says that its metric does not apply
            self._reference = coefficients.fit_metric(self.metric, self.weights)

    def _screen_subsets(self, cells: Cells, cell_codes: Array, codes: Array) -> Array:
        if needs_ratings(self.metric) or not self._chance_floor > 0:
            return codes
        # The chance disagreement is at least the sample's, which gives a cheap lower limit on each value.
        weights, disagreements = self._count_vector_disagreements
        weights = weights.take(cells.count_vector) * cells.item_count
        observed = sum_by_runs(cell_codes + 1, weights * disagreements.take(cells.count_vector))
        observed /= sum_by_runs(cell_codes + 1, weights)
        low_codes: Array = codes[~(1 - observed.take(codes + 1) / self._reference.expected >= self.threshold)]
        return low_codes

    def _fit_subsets(self, coefficients: Coefficients) -> CoefficientResult:
        pooled, own_fit = coefficients.pooled, coefficients.fit_metric(self.metric, self.weights)
        if not self._chance_floor > 0:  # as with an empty sample, which freezes no ordinal distances
            return replace(own_fit, value=np.where(own_fit.is_applicable, own_fit.value, np.nan))
        return self._apply_chance_floor(
            own_fit,
            pooled.sample,
            pooled.compute_observed(self._value_space.get_distance(self.weights)),
            pooled.value_counts.sizes if self.metric == ALPHA else None,
            pooled.label_count / pooled.sample.size,
        )

    def _fit_gold_sample(self, gold: GoldSample, label_counts: LabelCounts) -> CoefficientResult:
        count_vectors = label_counts.count_vectors
        value_codes = count_vectors.keys.take(count_vectors.offsets.take(gold.patterns))
        return self._fit_pairs(gold.sample, value_codes, gold.gold_codes, self._freeze_distances(gold.space))

    def fit_categories(self, limit: float) -> SubsetFit | None:
        """Fit category_kappa on the sample for each category; its item count is the items where it was chosen.

        Where the rule gives near misses partial credit, a category that reaches ``limit`` with that credit is
        omitted: reliable annotators on a fine ordinal scale rarely choose exactly the same middle category.
        """
        categories = self._sample.question_labels.question.categories
        if not categories or self._sample.vector_item_counts.sum() < self.min_item_count:
            return None
        category_choices = build_category_choices(self._sample, categories)
        fit = replace(category_choices.compute_kappa(), item_count=category_choices.sample.size)
        return self.drop_exempt_categories(self.take_tested_categories(fit), limit)

    def drop_exempt_categories(self, subsets: SubsetFit, limit: float) -> SubsetFit:
        if self._sample.question_labels.question.label_type.has_ordered_categories and self.weights != "identity":
            is_exempt = self._compute_weighted_category_kappas().take(subsets.codes) >= limit
            return subsets.take_subsets((~is_exempt).nonzero()[0])
        return subsets

    @ignore_float_errors
    def _compute_weighted_category_kappas(self) -> Array:
        """Per category, one minus the distance from its labels to their peers' over that to a random label."""
        category_count, distance = self._value_space.category_count, self._value_space.get_distance(self.weights)
        marginals = MarginalIndex(None, 1, np.arange(category_count), category_count)
        points = distance.get_points(marginals, np.empty(0))
        rows, columns, pair_counts = self._subsets.value_counts.count_coincidences()
        totals = sum_by_index(rows, pair_counts, category_count)
        distances = distance.compute_pairwise(points.take(rows), points.take(columns))
        observed = sum_by_index(rows, pair_counts * distances, category_count)
        expected = distance.sum_distances(marginals.lists, points, marginals.normalize_totals(totals))
        kappas: Array = 1 - observed / totals / expected
        return kappas

    @cached_property
    def _count_vector_disagreements(self) -> tuple[Array, Array]:
        """Per count vector, an item's weight in the metric and the mean distance between its labels."""
        label_counts = self._sample.label_counts
        value_counts = build_value_counts(label_counts, WeightedSample(np.ones(len(label_counts.count_vectors))), None)
        weights = value_counts.sizes if self.metric == ALPHA else np.ones(len(value_counts.sizes))
        return weights, PooledCoefficients(value_counts).compute_observed(self._value_space.get_distance(self.weights))

    def _freeze_distances(self, space: ValueSpace) -> ValueSpace:
        """Give every subset the sample's ordinal distances, so that their disagreements are comparable."""
        if self.weights == "ordinal" and (counts := self._subsets.value_counts).sample.size:
            space.freeze_ranks(sum_by_index(counts.marginals.codes, counts.count_marginals(counts.sample.weight), 0))
        return space

    @ignore_float_errors
    def _fit_pairs(self, sample: WeightedSample, first: Array, second: Array, space: ValueSpace) -> CoefficientResult:
        distance = space.get_distance(self.weights)
        own_fit = compute_kappa(sample, first, second, len(space.label_values), distance)
        if not np.all(self._reference.expected > 0):
            return own_fit
        value_count = len(space.label_values)
        points = distance.get_points(MarginalIndex(None, 1, np.arange(value_count), value_count), np.empty(0))
        return self._apply_chance_floor(
            own_fit, sample, distance.compute_pairwise(points.take(first), points.take(second))
        )

    def _apply_chance_floor(
        self,
        own_fit: CoefficientResult,
        sample: WeightedSample,
        observed: Array,
        weight: Array | None = None,
        label_count: PerSubset = 2.0,
    ) -> CoefficientResult:
        """Replace ``own_fit`` where its chance disagreement is under the sample's. ``observed`` is per row."""
        reference, expected = self._reference, self._chance_floor
        floored_fit = estimate_coefficient(
            sample,
            observed,
            expected,
            weight=weight,
            labels=label_count,
            disagreement_scale=reference.disagreement_scale,
            span=reference.span,
        )
        return self._merge_fits(own_fit, floored_fit, sample)

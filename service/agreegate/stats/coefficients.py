"""Coefficients that need only the count of each value on an item, not the annotators' identities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from agreegate.core.arrays import Array
from agreegate.core.messages import Message
from agreegate.stats.distances import Distance, Identity, Ranks
from agreegate.stats.linearization import (
    CoefficientResult,
    add_error_from_squares,
    add_null_error,
    build_ratio_fit,
    estimate_coefficient,
    ignore_float_errors,
)
from agreegate.stats.ratings import MarginalIndex, ValueCounts
from agreegate.stats.samples import PerSubset, WeightedSample

IDENTITY = Identity()
_NEEDS_CATEGORIES = Message("It needs two or more declared categories.")


@dataclass(eq=False)
class ChanceModel:
    """The disagreement of labels drawn independently from the marginal distribution."""

    points: Array
    distances: Array  # per slot, the mean distance from its value to the marginal distribution
    mean: PerSubset
    has_variation: PerSubset
    disagreement_scale: PerSubset
    variance: PerSubset  # of one pair's distance, less what each of its two labels explains alone
    smoothing_factor: PerSubset


@dataclass
class Disagreement:
    """An item's observed disagreement is the mean ``distance`` between its labels.

    The expected one is ``intercept`` plus ``slope`` times the mean of ``chance.distances`` over its labels.
    """

    distance: Distance
    disagreement_scale: PerSubset
    chance: ChanceModel | None = None
    intercept: float = 0.0
    slope: float = 1.0
    weight: Array | None = None  # per row of the sample
    points: Array | None = None  # of ``distance``, if they can depend on the marginal distribution
    span: float = 2.0
    is_defined: PerSubset = True


class PooledFormulas(ABC):
    """The coefficients of ``sample``, whose rows have ``sizes`` labels. A subclass supplies the sums over its items."""

    def __init__(self, sample: WeightedSample, sizes: Array) -> None:
        self.sample, self._sizes = sample, sizes
        self.label_count: PerSubset = sample.sum_subsets(sizes)
        self._chance_models: dict[Distance, ChanceModel] = {}

    @ignore_float_errors
    def compute_percent_agreement(self, distance: Distance, category_count: int) -> CoefficientResult:
        mean, square = distance.compute_uniform_moments(category_count)
        fit = self._estimate_ratio(Disagreement(distance, square / mean if mean else 1.0, intercept=1.0, span=1))
        fit.is_chance_corrected = False
        return fit

    @ignore_float_errors
    def compute_fleiss_kappa(self, distance: Distance) -> CoefficientResult:
        """Fleiss (1971), with equal item weights as in Gwet's generalisation."""
        return self._fit_marginal(self._get_unweighted_chance(distance), distance, None)

    @ignore_float_errors
    def compute_alpha(self, distance: Distance) -> CoefficientResult:
        fit = self._fit_marginal(self._build_chance(distance, self._sizes), distance, self._sizes)
        # Chance pairs are drawn without replacement.
        correction = 1 - 1 / self.label_count
        fit.value, fit.expected = 1 - (1 - fit.value) * correction, fit.expected / correction
        return fit

    @ignore_float_errors
    def compute_gwet_ac(self, distance: Distance, category_count: int) -> CoefficientResult:
        """AC1, or AC2 with weights (Gwet, 2008)."""
        scale = (1 - distance.compute_uniform_moments(category_count)[0]) * category_count / max(category_count - 1, 1)
        return self._fit_uniform(distance, category_count, self._get_unweighted_chance(IDENTITY), 1.0, -scale)

    @ignore_float_errors
    def compute_brennan_prediger(self, distance: Distance, category_count: int) -> CoefficientResult:
        return self._fit_uniform(distance, category_count, None, distance.compute_uniform_moments(category_count)[0])

    @abstractmethod
    def _count_marginals(self, weight: Array | None) -> tuple[MarginalIndex, Array]:
        """Return the slots and the total of each. An item's ``weight``, by default 1, is divided among its labels."""

    @abstractmethod
    def _estimate_ratio(self, disagreement: Disagreement) -> CoefficientResult:
        """Return one minus the observed over the expected ``disagreement``, with its standard error."""

    @cached_property
    def _pair_weights(self) -> Array:
        # A row with zero weight may hold a single label.
        weights: Array = 1 / np.maximum(self._sizes * (self._sizes - 1), 1)
        return weights

    def _get_unweighted_chance(self, distance: Distance) -> ChanceModel:
        if distance not in self._chance_models:
            self._chance_models[distance] = self._build_chance(distance, None)
        return self._chance_models[distance]

    def _build_chance(self, distance: Distance, weight: Array | None) -> ChanceModel:
        marginals, totals = self._count_marginals(weight)
        lists, shares = marginals.lists, marginals.normalize_totals(totals)
        points = distance.get_points(marginals, shares)
        distances = distance.sum_marginal_distances(lists, points, shares)
        weighted = shares * distances
        sum_slots: Any = lists.sum_rows if self.sample.is_divided else np.add.reduce  # scalars are faster
        mean = square = sum_slots(weighted)
        if not isinstance(distance, Identity):
            square = sum_slots(shares * distance.sum_marginal_distances(lists, points, shares, 2))
        variance, scale = square - 2 * sum_slots(weighted * distances) + mean * mean, square / mean
        factor = distance.compute_unseen_factor(lists, points, shares, scale)
        return ChanceModel(points, distances, mean, sum_slots(shares > 0) > 1, scale, variance, factor)

    def _fit_marginal(self, chance: ChanceModel, distance: Distance, weight: Array | None) -> CoefficientResult:
        disagreement = Disagreement(distance, chance.disagreement_scale, chance, weight=weight, points=chance.points)
        disagreement.is_defined = chance.has_variation
        fit = self._estimate_ratio(disagreement)
        fit.is_bounded = distance.bounded
        fit.rescale_smoothing(chance.smoothing_factor)
        if self.sample.needs_errors:
            self._add_null_error(fit, chance, weight)
        return fit

    def _add_null_error(self, fit: CoefficientResult, chance: ChanceModel, weight: Array | None) -> None:
        sample = self.sample
        squares = sample.sum_subsets(self._pair_weights if weight is None else self._pair_weights * weight * weight)
        add_null_error(fit, sample, 2 * chance.variance * squares / (self._sum_weights(weight) * fit.expected) ** 2)

    def _sum_weights(self, weight: Array | None) -> PerSubset:
        if weight is None:
            return self.sample.size
        return self.label_count if weight is self._sizes else self.sample.sum_subsets(weight)

    def _fit_uniform(
        self, distance: Distance, category_count: int, chance: ChanceModel | None, intercept: float, slope: float = 1.0
    ) -> CoefficientResult:
        mean, square = distance.compute_uniform_moments(category_count)
        if category_count < 2:
            return CoefficientResult(np.nan, self.sample.item_count, is_applicable=False, requirement=_NEEDS_CATEGORIES)
        return self._estimate_ratio(Disagreement(distance, square / mean, chance, intercept, slope, span=1 / mean))


class PooledCoefficients(PooledFormulas):
    """The coefficients of one ValueCounts, which share their intermediate results."""

    def __init__(self, counts: ValueCounts) -> None:
        super().__init__(counts.sample, counts.sizes)
        self.value_counts = counts
        self._observed: dict[Distance, Array] = {}
        self._expected: dict[ChanceModel, Array] = {}

    @ignore_float_errors
    def compute_pairs_kappa(self, distance: Distance) -> CoefficientResult:
        """Cohen's kappa on all ordered pairs of labels on an item."""
        pair_counts = 1 / self._pair_weights
        return self._fit_marginal(self._build_chance(distance, pair_counts), distance, pair_counts)

    def compute_observed(self, distance: Distance, points: Array | None = None) -> Array:
        """Return the mean distance between each row's labels. Ranks need ``points``, which depend on the marginals."""
        if distance not in self._observed or isinstance(distance, Ranks):
            counts = self.value_counts
            if distance.cache_name is not None:
                sums = counts.get_row_statistic(distance.cache_name, partial(_sum_within_rows, distance))
            else:
                sums = _sum_within_rows(distance, counts, points)
            self._observed[distance] = sums * self._pair_weights
        return self._observed[distance]

    def _count_marginals(self, weight: Array | None) -> tuple[MarginalIndex, Array]:
        label_weight = self.sample.weight
        if weight is not self._sizes:
            label_weight = (label_weight if weight is None else label_weight * weight) / self._sizes
        return self.value_counts.marginals, self.value_counts.count_marginals(label_weight)

    def _estimate_ratio(self, disagreement: Disagreement) -> CoefficientResult:
        expected: Array | float = disagreement.intercept
        if chance := disagreement.chance:
            if chance not in self._expected:
                self._expected[chance] = self.value_counts.sum_over_labels(chance.distances) / self._sizes
            means = self._expected[chance]
            expected = expected + disagreement.slope * means if expected else means
        return estimate_coefficient(
            self.sample,
            self.compute_observed(disagreement.distance, disagreement.points),
            expected,
            weight=disagreement.weight,
            labels=self.label_count / self.sample.size,
            disagreement_scale=disagreement.disagreement_scale,
            span=disagreement.span,
            is_defined=disagreement.is_defined,
        )


def _sum_within_rows(distance: Distance, counts: ValueCounts, points: Array | None = None) -> Array:
    points = distance.get_points(counts.marginals, np.empty(0)) if points is None else points
    return distance.sum_within_rows(counts, points)


class MomentCoefficients(PooledFormulas):
    """Coefficients from sums that are known without each item's influence."""

    @abstractmethod
    def _sum_observed(self, disagreement: Disagreement) -> PerSubset:
        """Return the weighted sum of the items' observed disagreements."""

    @abstractmethod
    def _sum_influence_squares(self, disagreement: Disagreement, offset: PerSubset, factor: PerSubset) -> PerSubset:
        """Return the sum of the clusters' squared influences.

        An item's is its weight times: observed + ``offset`` + ``factor`` * the mean of its labels' chance distances.
        """

    def _estimate_ratio(self, disagreement: Disagreement) -> CoefficientResult:
        sample, total = self.sample, self._sum_weights(disagreement.weight)
        intercept, slope, chance = disagreement.intercept, disagreement.slope, disagreement.chance
        observed = self._sum_observed(disagreement) / total
        expected = (intercept + slope * chance.mean if chance else np.float64(intercept)) * disagreement.is_defined
        fit, ratio = build_ratio_fit(sample, observed, expected, disagreement.span, disagreement.disagreement_scale)
        squares = self._sum_influence_squares(disagreement, observed - 2 * ratio * intercept, -2 * ratio * slope)
        add_error_from_squares(fit, sample, squares, total * expected, self.label_count / sample.size)
        return fit

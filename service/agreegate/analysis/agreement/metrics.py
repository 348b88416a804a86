"""The metrics, the scales and weights that each supports, and how each is computed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, filterfalse
from typing import Protocol, runtime_checkable

from agreegate.core.errors import InvalidInputError
from agreegate.core.terms import format_terms, mark_term
from agreegate.domain.questions import Question
from agreegate.domain.scales import SCALES, base
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats import kappas
from agreegate.stats.coefficients import PooledCoefficients, PooledFormulas
from agreegate.stats.icc import compute_icc
from agreegate.stats.intervals import Confidence
from agreegate.stats.linearization import CoefficientResult
from agreegate.stats.ratings import Ratings, ValueCounts

# Per metric and name of a scale that supports it, its weights. The first is the default.
type MetricTable = dict[str, dict[str, tuple[str, ...]]]


def _build_metric_table(*metrics: str) -> MetricTable:
    return {
        metric: {name: scale.metric_weights[metric] for name, scale in SCALES.items() if metric in scale.metric_weights}
        for metric in metrics
    }


ALPHA, ICCS = base.ALPHA, base.ICCS
ALL = "all"  # instead of a metric: every one that the scale supports
_OBJECT_METRICS = (*base.OBJECT_METRICS, base.CHARACTER_ALPHA)
METRICS = _build_metric_table(ALPHA, "percent_agreement", *base.KAPPAS, *ICCS, *_OBJECT_METRICS)
PAIR_METRICS = _build_metric_table("cohen_kappa", "percent_agreement", ALPHA, *base.OBJECT_METRICS)
CATEGORY_METRICS = _build_metric_table(*base.PER_CATEGORY_METRICS, base.OBJECT_F1)
ANNOTATOR_METRICS = _build_metric_table("peer_kappa", *base.EXACT_MATCH_WEIGHTS, *base.OBJECT_METRICS)
POOLED_METRICS = frozenset((ALPHA, "percent_agreement", "fleiss_kappa", "gwet_ac", "brennan_prediger"))
_LISTED_FIRST = ("identity", "linear", "quadratic", "ordinal", "interval", "ratio")
WEIGHTS = tuple(dict.fromkeys(chain(_LISTED_FIRST, *(chain(*row.values()) for row in METRICS.values()))))

_DEFAULT_METRICS = (ALPHA, "percent_agreement", "cohen_kappa", "fleiss_kappa", "gwet_ac", *_OBJECT_METRICS)
_BY_ANNOTATOR = {
    "cohen_kappa": kappas.compute_cohen_kappa,
    "conger_kappa": kappas.compute_conger_kappa,
    "light_kappa": kappas.compute_light_kappa,
}


def resolve_metrics(
    question: Question,
    metric: str | None,
    weights: str | None,
    metric_table: MetricTable = METRICS,
    default_metrics: Sequence[str] = _DEFAULT_METRICS,
) -> dict[str, str | None]:
    """Return the requested metrics, each with its weights, or raise InvalidInputError listing the supported ones.

    If ``metric`` is None, ``weights`` apply to the default metrics that accept them, and the others keep their own.
    """
    scale, name = question.scale, question.name
    supported = {
        key: weights_by_scale[scale] for key, weights_by_scale in metric_table.items() if scale in weights_by_scale
    }
    if metric is not None and metric != ALL and metric not in supported:
        raise InvalidInputError(
            t"{mark_term(metric, is_quoted=True)} does not suit the {mark_term(scale)} question {name!r}; "
            t"use {format_terms(supported)}."
        )
    selected = {
        key: row
        for key, row in supported.items()
        if metric in (key, ALL) or (metric is None and key in default_metrics)
    }
    get_unmet_requirement = question.label_type.get_unmet_requirement
    if requirement := get_unmet_requirement(weights):
        raise InvalidInputError(requirement)
    if weights is not None and not any(weights in row for row in selected.values()):
        usable_weights = filterfalse(get_unmet_requirement, chain(*selected.values()))
        expected = format_terms(dict.fromkeys(usable_weights), "weights")
        weights_term, scale_term = mark_term(weights, "weights", is_quoted=True), mark_term(scale)
        raise InvalidInputError(
            t"The weights {weights_term} do not suit {mark_term(metric)} on the {scale_term} question {name!r}; "
            t"use {expected}."
            if metric in supported
            else t"The weights {weights_term} do not suit the {scale_term} question {name!r}; use {expected}."
        )
    return {key: weights if weights in row else next(iter(row), None) for key, row in selected.items()}


def needs_ratings(metric: str) -> bool:
    return metric in _BY_ANNOTATOR or metric in ICCS


class LabelSource(Protocol):
    """Labels in both forms. Ratings are slower to build, so they are read only when a metric needs them."""

    @property
    def value_counts(self) -> ValueCounts: ...

    @property
    def ratings(self) -> Ratings: ...


@runtime_checkable
class TextLabelSource(LabelSource, Protocol):
    @property
    def text_counts(self) -> ValueCounts: ...


class Coefficients:
    """The metrics of one set of labels. ``identity`` computes the POOLED_METRICS that have those weights.

    ``fit_cache`` keeps the fits of POOLED_METRICS on these labels, by metric and weights, without their ``influence``.
    """

    def __init__(
        self,
        labels: LabelSource | Ratings | ValueCounts,
        space: ValueSpace,
        identity: PooledFormulas | None = None,
        fit_cache: dict[tuple[str, str | None], CoefficientResult] | None = None,
    ) -> None:
        self._labels, self._space, self._identity, self._fit_cache = labels, space, identity, fit_cache

    @cached_property
    def pooled(self) -> PooledCoefficients:
        return PooledCoefficients(self.value_counts)

    @property
    def value_counts(self) -> ValueCounts:
        return self._labels if isinstance(self._labels, ValueCounts) else self._labels.value_counts

    @property
    def ratings(self) -> Ratings:
        if isinstance(self._labels, ValueCounts):
            raise TypeError("This metric needs Ratings; ValueCounts have no annotators.")
        return self._labels if isinstance(self._labels, Ratings) else self._labels.ratings

    def fit_metric(self, metric: str, weights: str | None, confidence: Confidence = 0.95) -> CoefficientResult:
        if self._fit_cache is None or metric not in POOLED_METRICS:
            return self._compute_fit(metric, weights, confidence)
        if (metric, weights) not in self._fit_cache:
            self._fit_cache[metric, weights] = replace(self._compute_fit(metric, weights, confidence), influence=None)
        return replace(self._fit_cache[metric, weights])  # a copy, because callers modify fits

    def _compute_fit(self, metric: str, weights: str | None, confidence: Confidence) -> CoefficientResult:
        space = self._space
        if metric in (scale := space.question.label_type).fitted_metrics:
            if metric == base.CHARACTER_ALPHA and isinstance(self._labels, TextLabelSource):
                return scale.fit_metric(metric, weights, self._labels.text_counts, space)
            return scale.fit_metric(metric, weights, self.value_counts, space)
        if metric in ICCS:
            _, model, size = metric.split("_")
            return compute_icc(self.ratings, space.coordinates, int(model), size == "k", confidence)
        if metric in POOLED_METRICS:
            formulas = self._identity if self._identity and weights == "identity" else self.pooled
            return fit_pooled_metric(formulas, metric, weights, space)
        return _BY_ANNOTATOR[metric](self.ratings, space.get_distance(weights))


def fit_pooled_metric(
    formulas: PooledFormulas, metric: str, weights: str | None, space: ValueSpace
) -> CoefficientResult:
    """Fit one of POOLED_METRICS."""
    distance = space.get_distance(weights)
    match metric:
        case "krippendorff_alpha":
            return formulas.compute_alpha(distance)
        case "percent_agreement":
            return formulas.compute_percent_agreement(distance, space.category_count)
        case "fleiss_kappa":
            return formulas.compute_fleiss_kappa(distance)
        case "gwet_ac":
            return formulas.compute_gwet_ac(distance, space.category_count)
    return formulas.compute_brennan_prediger(distance, space.category_count)

"""The scorecards' coefficients, fitted to a model's pairs with humans on subsets of the items."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from agreegate.analysis.agreement.estimates import MetricResult
from agreegate.analysis.agreement.label_pairs import LabelPairs, PairSubsets
from agreegate.analysis.agreement.metrics import Coefficients
from agreegate.analysis.agreement.peer_comparison import NO_PEER_PAIRS, build_peer_pairs
from agreegate.analysis.agreement.reference import resolve_kappa_weights
from agreegate.analysis.agreement.structured_scorecards import resolve_peer_metrics
from agreegate.analysis.agreement.subsets import build_sample, build_value_counts, build_value_space
from agreegate.analysis.models.pairs import list_model_pairs
from agreegate.core.arrays import Array
from agreegate.core.messages import Message
from agreegate.domain.model_selection import ModelSelection
from agreegate.domain.questions import Question
from agreegate.stats.coefficients import PooledCoefficients
from agreegate.stats.cumulative import build_cumulative_sample
from agreegate.stats.kappas import compute_kappa
from agreegate.stats.linearization import estimate_proportion
from agreegate.stats.ragged import combine_keys, factorize_keys, sum_by_index
from agreegate.stats.ratings import Ratings

NO_SHARED_ITEMS = Message("No item has both this model's label and an unassisted human's.")


class RowSubsets(NamedTuple):
    """Indices into ``ModelSelection.items``, and the subset index of each."""

    rows: Array
    subsets: Array
    subset_count: int


class ModelFit(NamedTuple):
    """A fit, and the sum of its ``influence`` over the pairs of one item, per row of the item sample."""

    result: MetricResult
    influence: Array


class PatternFits:
    """Fits on unstructured scales. ``sample`` has a row per subset, count vector and model value.

    With ``window``, the subsets are periods, and those in ``window`` accumulate all earlier ones.
    """

    def __init__(
        self, selection: ModelSelection, row_subsets: RowSubsets, weights: str | None, window: range | None = None
    ) -> None:
        rows, subsets, subset_count = row_subsets
        counts, self._space = selection.label_counts, build_value_space(selection.humans)
        self._weights, code_count = weights, max(len(self._space.label_values), 1)
        keys = combine_keys(selection.vectors.take(rows), selection.codes.take(rows), code_count)
        keys, patterns = factorize_keys(keys, len(counts.count_vectors) * code_count)
        clusters = selection.get_clusters(selection.items.take(rows))
        sample, row_patterns = build_sample(patterns, len(keys), clusters, subsets, subset_count)
        self._item_keys = (subsets, patterns), (sample.subset_index, row_patterns), len(keys)
        vectors, codes = np.divmod(keys, code_count)
        if window is not None:
            needs_masks = bool((counts.sizes.take(vectors) < 2).any())
            sample, row_patterns = build_cumulative_sample(sample, row_patterns, window, needs_masks)
        self.sample, self._counts = sample, build_value_counts(counts, sample, vectors.take(row_patterns))
        self._pairs = build_peer_pairs(self._counts, codes.take(row_patterns), np.zeros(len(row_patterns), bool))

    def find_sample_rows(self) -> Array:
        """Return the row in ``sample`` of each input row. Not valid with ``window``."""
        item_keys, row_keys, bound = self._item_keys
        sample_rows: Array = combine_keys(*row_keys, bound).searchsorted(combine_keys(*item_keys, bound))
        return sample_rows

    def fit_metric(self, metric: str) -> ModelFit:
        (pairs, own, peer), counts, space = self._pairs, self._counts, self._space
        weights, code_count = resolve_kappa_weights(space.question, self._weights), len(space.label_values)
        if metric == "humans_peer_kappa":
            has_pair = counts.sizes > 1
            masked = counts.take_rows(np.arange(len(has_pair)), self.sample.mask_rows(has_pair))
            fit = PooledCoefficients(masked).compute_pairs_kappa(space.get_distance(weights))
            return ModelFit(MetricResult(fit, weights, NO_PEER_PAIRS), np.where(has_pair, fit.influence, 0))
        if metric == "peer_kappa":
            fit = compute_kappa(pairs, own, peer, code_count, space.get_distance(weights))
        elif (weights := _resolve_agreement_weights(space.question, self._weights)) == "identity":
            fit = estimate_proportion(pairs, own != peer)
        else:
            fit = Coefficients(Ratings.from_pairs(pairs, own, peer, code_count), space).fit_metric(metric, weights)
        influence = counts.lists.sum_rows(fit.influence * counts.count)
        return ModelFit(MetricResult(fit, weights, NO_SHARED_ITEMS), influence)


class StructuredFits:
    """Fits on structured scales. ``sample`` has a row per input row."""

    def __init__(self, selection: ModelSelection, row_subsets: RowSubsets, weights: str | None) -> None:
        self._selection, self._row_subsets, self._weights = selection, row_subsets, weights
        rows, subsets, subset_count = row_subsets
        self._model_pairs = self._split_pairs(list_model_pairs(selection, rows))
        self.sample = self._model_pairs.pairs.build_sample(np.arange(len(rows)), subsets, subset_count)

    def find_sample_rows(self) -> Array:
        return np.arange(len(self._row_subsets.rows))

    def fit_metric(self, metric: str) -> ModelFit:
        subsets, row_count = self._model_pairs, len(self._row_subsets.rows)
        question, empty_reason = subsets.pairs.space.question, NO_SHARED_ITEMS
        kappa, agreement = resolve_peer_metrics(question, self._weights)
        name, weights = kappa if metric.endswith("kappa") else agreement
        if metric == "percent_agreement":
            weights = _resolve_agreement_weights(question, self._weights)
        if metric.startswith("humans"):
            subsets, empty_reason = self._human_pairs, NO_PEER_PAIRS
        fit, rows = subsets.fit_metric(name, weights), subsets.pairs.rows
        influence = np.zeros(row_count) if fit.influence is None else sum_by_index(rows, fit.influence, row_count)
        return ModelFit(MetricResult(fit, weights, empty_reason), influence)

    @cached_property
    def _human_pairs(self) -> PairSubsets:
        items = self._selection.items.take(self._row_subsets.rows)
        return self._split_pairs(LabelPairs.from_selection(self._selection.humans, items))

    def _split_pairs(self, pairs: LabelPairs) -> PairSubsets:
        return PairSubsets(pairs, self._row_subsets.subsets.take(pairs.rows), self._row_subsets.subset_count)


def _resolve_agreement_weights(question: Question, weights: str | None) -> str | None:
    """Return ``weights`` if percent agreement supports them, else its default. Numbers must match exactly."""
    supported = question.label_type.metric_weights.get("percent_agreement", ("identity",))
    return weights if weights in supported else next(iter(supported), None)

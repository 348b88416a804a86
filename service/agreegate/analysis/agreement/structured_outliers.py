"""On structured scales: the annotators who disagree significantly more than the others, and in what way."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from agreegate.analysis.agreement.estimates import round_finite
from agreegate.analysis.agreement.label_pairs import LabelPairs
from agreegate.analysis.agreement.object_faults import FAULTS, Fault, ObjectFaults
from agreegate.analysis.agreement.outliers import ANNOTATOR_LEVEL, MIN_ITEM_COUNT, Candidate
from agreegate.analysis.agreement.pair_scores import PairScores, score_pairs
from agreegate.analysis.agreement.results import FindingKind
from agreegate.core.arrays import Array
from agreegate.domain.selection import Selection
from agreegate.stats.excess import DistanceSums, ExcessEstimator
from agreegate.stats.linearization import ignore_float_errors
from agreegate.stats.ragged import sum_by_index

_MIN_DIFFERENCE = 0.05  # between two error rates
_FAULT_KINDS: dict[Fault, FindingKind] = {
    "missed": "missed_objects",
    "extra": "extra_objects",
    "boundary": "loose_boundaries",
    "category": "wrong_categories",
}


class _Outlier(NamedTuple):
    code: int
    rate: float
    others_rate: float
    p_value: float
    impact: float


class StructuredOutlierDetector:
    """``faults`` is given on object scales, where an annotator with a specific fault is not also reported as weak."""

    def __init__(
        self, selection: Selection, pairs: LabelPairs, weights: str | None, faults: ObjectFaults | None
    ) -> None:
        self._names, self._pairs, self._faults = selection.projection.annotators, pairs, faults
        self._scores = score_pairs(pairs, weights)
        self._level = ANNOTATOR_LEVEL / (1 if faults is None else 1 + len(FAULTS))
        annotators = np.concatenate((pairs.first_annotators, pairs.second_annotators))
        subsets, self._rows, sides = pairs.group_by_item(np.tile(pairs.rows, 2), annotators, len(self._names))
        self._first_labels, self._second_labels = np.split(sides, 2)
        self._labels, items = pairs.build_sample(self._rows, subsets, len(self._names)), np.arange(len(pairs.clusters))
        self._items = pairs.build_sample(items)
        self._excess = ExcessEstimator(self._items, pairs.label_counts, self._labels, self._rows, MIN_ITEM_COUNT)

    def find_annotators(self) -> list[Candidate]:
        candidates = [] if self._faults is None else list(self._iter_faults(self._faults))
        reported = {candidate.evidence["annotator"] for candidate in candidates}
        for outlier in self._iter_outliers(self._scores, self._scores):
            if self._names[outlier.code] not in reported:
                evidence = {
                    "items": round(self._labels.size[outlier.code]),
                    "agreement": round_finite(1 - outlier.rate),
                    "others_agreement": round_finite(1 - outlier.others_rate),
                }
                candidates.append(self._build_candidate("weak_annotator", outlier, evidence, {}))
        return candidates

    def _iter_faults(self, faults: ObjectFaults) -> Iterator[Candidate]:
        is_pair = np.count_nonzero(self._labels.size) == 2
        for fault in FAULTS:
            forward, backward = faults.count_fault(fault), faults.count_fault(fault, is_reversed=True)
            # Between two annotators only the direction of the unmatched objects distinguishes one from the other.
            if is_pair and fault != "missed":
                continue
            for outlier in (self._iter_asymmetries if is_pair else self._iter_outliers)(forward, backward):
                evidence: dict[str, Any] = {
                    "items": len(faults.find_rows(fault, outlier.code)),
                    "rate": round_finite(outlier.rate),
                    "others_rate": round_finite(outlier.others_rate),
                }
                if fault == "boundary":
                    evidence["iou"] = faults.tight_iou
                yield self._build_candidate(_FAULT_KINDS[fault], outlier, evidence, {"fault": fault})

    def _build_candidate(
        self, kind: FindingKind, outlier: _Outlier, evidence: dict[str, Any], item_filter: dict[str, Any]
    ) -> Candidate:
        name = self._names[outlier.code]
        evidence = {"annotator": name, **evidence, "p_value": outlier.p_value}
        return Candidate(kind, evidence, {"annotator": [name]}, outlier.impact, {"labelled_by": name, **item_filter})

    @ignore_float_errors
    def _iter_outliers(self, forward: PairScores, backward: PairScores) -> Iterator[_Outlier]:
        """``forward`` scores each pair's first label against its second, and ``backward`` the reverse."""
        if not (forward.errors.any() or backward.errors.any()):
            return iter(())
        errors, totals = map(self._sum_distances, forward, backward, strict=True)
        own_errors, other_errors = self._excess.compute_means(errors)
        own_totals, other_totals = self._excess.compute_means(totals)
        rates, others_rates = own_errors / own_totals, other_errors / other_totals
        if not np.any(rates - others_rates >= _MIN_DIFFERENCE):
            return iter(())
        # The residual linearizes the ratio, so that items with many objects or none do not distort the test.
        rate = self._items.sum_subsets(errors.within) / self._items.sum_subsets(totals.within)
        residuals = DistanceSums(*(error - total * rate for error, total in zip(errors, totals, strict=True)))
        own, others, se, dof = self._excess.compute_excess(residuals)
        return self._select_outliers(rates, others_rates, stdtr(dof, (others - own) / se), totals.own)

    @ignore_float_errors
    def _iter_asymmetries(self, forward: PairScores, backward: PairScores) -> Iterator[_Outlier]:
        """With exactly two annotators, test each one's errors against the other's on the same items."""
        labels = self._labels
        own, own_totals = map(self._sum_labels, forward, backward, strict=True)
        others, other_totals = map(self._sum_labels, backward, forward, strict=True)
        differences, cluster_count = own - others, labels.count_clusters()[0]
        residuals = differences - labels.broadcast_subsets(labels.compute_mean(differences))
        squares = labels.sum_cluster_squares(residuals) * cluster_count / (cluster_count - 1)
        variance = np.maximum(squares, labels.sum_subsets(differences * differences))
        dof = np.where(labels.size >= MIN_ITEM_COUNT, cluster_count - 1, np.nan)
        p_values = stdtr(dof, -labels.sum_subsets(differences) / np.sqrt(variance))
        rates = labels.sum_subsets(own) / labels.sum_subsets(own_totals)
        others_rates = labels.sum_subsets(others) / labels.sum_subsets(other_totals)
        # An annotator with no objects leaves the other nothing to miss.
        return self._select_outliers(rates, np.nan_to_num(others_rates), p_values, own_totals)

    def _select_outliers(self, rates: Array, others_rates: Array, p_values: Array, totals: Array) -> Iterator[_Outlier]:
        """``totals`` has the denominators of the rates, per label."""
        weights, differences = self._pairs.weights * self._items.weight.take(self._pairs.rows), rates - others_rates
        is_significant = p_values * np.isfinite(p_values).sum() < self._level
        own_totals = self._labels.sum_subsets(totals / (self._pairs.label_counts.take(self._rows) - 1))
        impacts = differences * own_totals / (weights * self._scores.errors).sum()
        codes = (is_significant & (differences >= _MIN_DIFFERENCE)).nonzero()[0].tolist()
        return (_Outlier(code, rates[code], others_rates[code], float(p_values[code]), impacts[code]) for code in codes)

    def _sum_labels(self, first: Array, second: Array) -> Array:
        """Sum ``first`` by the label on each pair's first side, and ``second`` by that on its second side."""
        sums = sum_by_index(self._first_labels, first, len(self._rows))
        sums += sum_by_index(self._second_labels, second, len(self._rows))
        return sums

    def _sum_distances(self, forward: Array, backward: Array) -> DistanceSums:
        own = self._sum_labels(forward, backward)
        within = sum_by_index(self._rows, own, len(self._pairs.clusters))
        others = within.take(self._rows)
        others -= own
        others -= own if forward is backward else self._sum_labels(backward, forward)
        return DistanceSums(within, own, others)

"""Annotators and strata with significantly lower agreement than the others, corrected for multiple testing."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import betainc, ndtri, stdtr

from agreegate.analysis.agreement.estimates import round_finite
from agreegate.analysis.agreement.metrics import ALPHA, Coefficients
from agreegate.analysis.agreement.results import FindingKind
from agreegate.analysis.agreement.strata import find_strata, split_by_stratum
from agreegate.analysis.agreement.subsets import (
    ItemSubsets,
    build_inverse_index,
    build_ratings,
    build_value_counts,
    build_value_space,
)
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.domain.selection import Selection
from agreegate.stats.intervals import compute_smoothed_beta
from agreegate.stats.leave_one_out import LeaveOneOutStatistics, TeamSums
from agreegate.stats.linearization import CoefficientResult, ignore_float_errors
from agreegate.stats.ragged import combine_keys, factorize_keys, sum_by_index

# The family-wise error rate is at most 5%: each of these levels is Bonferroni-divided among its tests.
ANNOTATOR_LEVEL, _STRATUM_LEVEL, _SWAP_LEVEL = 0.025, 0.02, 0.005
MIN_ITEM_COUNT = 10
_MIN_DIFFERENCE = 0.1  # on alpha's scale


@dataclass
class Candidate:
    """A finding before ranking. ``impact`` is the share of all disagreement that correcting it would remove."""

    kind: FindingKind
    evidence: dict[str, Any]
    filter: dict[str, Any] = field(default_factory=dict)
    impact: float | None = None
    item_filter: dict[str, Any] = field(default_factory=dict)


class OutlierDetector:
    def __init__(self, selection: Selection, weights: str | None, overall: CoefficientResult) -> None:
        self._selection, self._weights, self._space = selection, weights, build_value_space(selection)
        self._expected = float(np.sum(overall.expected))
        self._total_disagreement = float(np.sum(overall.observed * overall.item_count))
        counts, (sample, patterns) = selection.label_counts, ItemSubsets(selection).get_rows("response_patterns")
        ratings = build_ratings(counts, sample, patterns)
        team, vectors = ItemSubsets(selection, clustered=False).get_rows("count_vectors")
        self._team, self._codes = build_value_counts(counts, team, vectors), ratings.codes
        team_rows = build_inverse_index(vectors, len(counts.count_vectors)).take(counts.vector_codes.take(patterns))
        self._rows, distance = ratings.lists.broadcast_rows(team_rows), self._space.get_distance(weights)
        self._labels = sample.take_rows(
            ratings.lists.row_indices, ratings.annotator, len(selection.projection.annotators)
        )
        self._statistics = LeaveOneOutStatistics(TeamSums(self._team, distance), self._labels, self._rows, self._codes)

    @ignore_float_errors
    def find_annotators(self) -> list[Candidate]:
        own, others, se, dof = self._statistics.compute_excess(MIN_ITEM_COUNT)
        p_values = stdtr(dof, (others - own) / se)
        is_significant = p_values * np.isfinite(p_values).sum() < ANNOTATOR_LEVEL
        # An annotator is in 2 of every m pairs on an item with m labels.
        pair_shares = self._labels.sum_subsets(2 / self._team.sizes.take(self._rows))
        impacts, candidates = (own - others) * pair_shares / self._total_disagreement, []
        for code in (is_significant & (own - others >= _MIN_DIFFERENCE * self._expected)).nonzero()[0].tolist():
            name = self._selection.projection.annotators[code]
            evidence = {
                "annotator": name,
                "items": round(self._labels.size[code]),
                "agreement": round_finite(1 - own[code] / self._expected),
                "others_agreement": round_finite(1 - others[code] / self._expected),
                "p_value": float(p_values[code]),
            }
            candidates.append(
                Candidate("weak_annotator", evidence, {"annotator": [name]}, impacts[code], {"labelled_by": name})
            )
        return candidates

    @ignore_float_errors
    def find_swaps(self) -> list[Candidate]:
        """Find annotators whose x is usually the others' y, and whose y is usually the others' x."""
        if not self._space.question.label_type.is_single_category:
            return []
        labels, team, bound = self._labels, self._team, self._space.category_count
        # A slot is an (annotator, value) pair, and a cell is a slot with a value of the peers.
        keys = combine_keys(labels.subset_index, self._codes, bound)
        slot_keys, slots = factorize_keys(keys, labels.subset_count * bound)
        totals = sum_by_index(slots, labels.weight, len(slot_keys))
        matches = sum_by_index(slots, labels.weight * self._statistics.compute_match_shares(), len(slot_keys))
        rows = ((matches <= totals / 3) & (totals >= 3)).take(slots).nonzero()[0]
        lists, entries = team.lists.take_rows(self._rows.take(rows))
        pair_weights = lists.broadcast_rows(labels.weight[rows] / (team.sizes.take(self._rows[rows]) - 1))
        keys = combine_keys(lists.broadcast_rows(slots[rows]), team.codes.take(entries), bound)
        keys, cells = factorize_keys(keys, len(slot_keys) * bound)
        cell_totals = sum_by_index(cells, team.count.take(entries) * pair_weights, len(keys))
        slots, peer_codes = np.divmod(keys, bound)
        annotators, own_codes = np.divmod(slot_keys.take(slots), bound)
        majorities = ((2 * cell_totals > totals.take(slots)) & (own_codes != peer_codes)).nonzero()[0]
        cell_by_key = {(int(annotators[i]), int(own_codes[i]), int(peer_codes[i])): i for i in majorities.tolist()}
        test_count, swaps = len(slot_keys) * (bound - 1) / 2, []
        for (code, first, second), cell in cell_by_key.items():
            if first < second and (reverse := cell_by_key.get((code, second, first))) is not None:
                swapped, both_slots = cell_totals[cell] + cell_totals[reverse], slots[[cell, reverse]]
                p_value = float(betainc(swapped, matches[both_slots].sum() + 1, 0.5))  # a sign test
                if p_value * test_count < _SWAP_LEVEL:
                    swaps.append(
                        self._build_swap(code, (first, second), round(totals[both_slots].sum()), swapped, p_value)
                    )
        if (present := labels.size.nonzero()[0]).size == 2:  # the labels cannot identify which of the two is wrong
            names = sorted(self._selection.projection.annotators[code] for code in present)
            swaps = list({tuple(swap.evidence["categories"]): swap for swap in swaps}.values())
            for swap in swaps:
                swap.evidence["annotators"] = names
        return swaps

    def _build_swap(
        self, code: int, pair: tuple[int, int], item_count: int, swapped: float, p_value: float
    ) -> Candidate:
        team, distance = self._team, self._space.get_distance(self._weights)
        name, categories = (
            self._selection.projection.annotators[code],
            [self._space.label_values[index] for index in pair],
        )
        evidence = {"annotators": [name], "categories": categories, "items": item_count}
        evidence |= {"share": round_finite(swapped / item_count), "p_value": p_value}
        points = distance.get_points(
            team.marginals, team.marginals.normalize_totals(team.count_marginals(team.sample.weight))
        )
        pair_distance = distance.compute_pairwise(*points.take(team.marginals.codes.searchsorted(pair))[:, None])[0]
        impact = pair_distance * swapped * 2 / team.sample.compute_mean(team.sizes) / self._total_disagreement
        return Candidate(
            "swapped_labels", evidence, {"between": categories}, impact, {"labelled_by": name, "gave": categories}
        )


@ignore_float_errors
def find_weak_strata(
    selection: Selection, metric: str, weights: str | None, overall: CoefficientResult
) -> list[Candidate]:
    """Test the strata of every key on ``metric``, whose fit on all the items is ``overall``."""
    keys, total_disagreement = selection.projection.stratum_keys, float(np.sum(overall.observed * overall.item_count))
    field_name, space, candidates = "alpha" if metric == ALPHA else "f1", build_value_space(selection), []
    for key in keys:
        strata = find_strata(selection, key, selection.items)
        if len(strata) < 2:
            continue
        names, codes = list(strata), list(strata.values())
        fit = Coefficients(split_by_stratum(selection, key, codes), space).fit_metric(metric, weights)
        others, is_significant = _compare_with_others(fit, np.array(codes) != MISSING_CODE, _STRATUM_LEVEL / len(keys))
        impacts = (others - fit.value) * fit.expected * fit.item_count / total_disagreement
        for index in is_significant.nonzero()[0].tolist():
            evidence = {"key": key, "stratum": names[index], "items": round(fit.item_count[index])}
            evidence |= {
                field_name: round_finite(fit.value[index]),
                f"others_{field_name}": round_finite(others[index]),
            }
            stratum_filter = {"stratum": [f"{key}:{names[index]}"]}
            candidates.append(Candidate("weak_stratum", evidence, stratum_filter, impacts[index], stratum_filter))
    return candidates


@ignore_float_errors
def _compare_with_others(fit: CoefficientResult, mask: Array, level: float) -> tuple[Array, Array]:
    """Return the item-weighted mean of the other subsets, and whether each in ``mask`` is significantly under it."""
    is_defined = np.isfinite(fit.value + fit.se)
    sizes, value, se = (np.where(is_defined, array, 0) for array in (fit.item_count, fit.value, fit.se))
    other_sizes = sizes.sum() - sizes
    others = ((sizes * value).sum() - sizes * value) / other_sizes
    others_se = np.sqrt(np.maximum(((sizes * se) ** 2).sum() - (sizes * se) ** 2, 0)) / other_sizes
    is_tested = mask & (sizes >= MIN_ITEM_COUNT) & (other_sizes >= MIN_ITEM_COUNT)
    tail, tested_value = level / max(is_tested.sum(), 1), np.where(is_tested, value, np.nan)
    high = compute_smoothed_beta(tested_value, se, fit.cluster_count, fit.span, fit.smoothing_term, 1 - 2 * tail)[1]
    margin = np.maximum(np.hypot(high - value, ndtri(tail) * others_se), _MIN_DIFFERENCE)
    return others, is_tested & (others - value >= margin)

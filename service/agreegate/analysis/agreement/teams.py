"""Agreement within each team of annotators, and between each two teams."""

from typing import Annotated, TypedDict

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult
from agreegate.analysis.agreement.label_pairs import LabelPairs, PairSubsets
from agreegate.analysis.agreement.metrics import ALPHA, PAIR_METRICS, resolve_metrics
from agreegate.analysis.agreement.results import Estimate
from agreegate.analysis.agreement.subsets import ItemSubsets, build_inverse_index, build_value_space
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.scales.base import OBJECT_METRICS
from agreegate.domain.selection import Selection
from agreegate.stats.ragged import combine_keys, factorize_keys

_METRICS = (ALPHA, "percent_agreement", *OBJECT_METRICS)


class TeamAgreement(TypedDict):
    """The agreement within one team, or between two."""

    teams: Annotated[list[str | None], "One team, or two. Null stands for the annotators without a team."]
    annotators: Annotated[list[int], "Per team, its members with a label on an item that has two."]
    items: int
    metrics: dict[str, Estimate]


def list_team_estimates(
    selection: Selection, page: Page = EVERYTHING, weights: str | None = None, confidence: float = 0.95
) -> Listing[TeamAgreement]:
    """List each team in which two members share an item, then each two teams that share an item, by name."""
    metrics = resolve_metrics(selection.question_labels.question, None, weights, PAIR_METRICS, _METRICS)
    members = _group_annotators(selection)
    pairs = LabelPairs.from_ratings(build_value_space(selection), ItemSubsets(selection).ratings)
    teams, team_count = list(members), max(len(members), 1)
    team_indices = np.full(len(selection.projection.annotators), MISSING_CODE)
    for index, codes in enumerate(members.values()):
        team_indices[codes] = index
    first, second = team_indices.take(pairs.first_annotators), team_indices.take(pairs.second_annotators)
    low, high = np.minimum(first, second), np.maximum(first, second)
    # A row's key is the team's index within a team, and (low + 1) * team_count + high between two.
    pair_keys = combine_keys(np.where(low == high, 0, low + 1), high, team_count)
    keys, pair_rows = factorize_keys(pair_keys, (team_count + 1) * team_count)
    page_rows = np.arange(len(keys))[page.window]
    between_rows = page_rows[keys.take(page_rows) >= team_count]

    def build_row(row_teams: list[str | None], table: EstimateTable, subset: int) -> TeamAgreement:
        return {
            "teams": row_teams,
            "annotators": [len(members[team]) for team in row_teams],
            "items": table.get_item_count(next(iter(metrics)), subset),
            "metrics": table.get_estimates(subset),
        }

    rows = [
        build_row([teams[key]], _estimate_within(selection, members[teams[key]], metrics, confidence), 0)
        for key in keys.take(page_rows).tolist()
        if key < team_count
    ]
    if len(between_rows):
        subsets = build_inverse_index(between_rows, len(keys)).take(pair_rows)
        table = _estimate_between(pairs, subsets, len(between_rows), metrics, confidence)
        for subset, key in enumerate(keys.take(between_rows).tolist()):
            rows.append(build_row([teams[key // team_count - 1], teams[key % team_count]], table, subset))
    return page.wrap_results(rows, len(keys))


def _group_annotators(selection: Selection) -> dict[str | None, list[int]]:
    """Return the codes of the selection's annotators by team, sorted by name with None last."""
    members: dict[str | None, list[int]] = {}
    for code in selection.annotator_labels.nonzero()[0].tolist():
        members.setdefault(selection.projection.annotator_details[code].team, []).append(code)
    return {team: members[team] for team in sorted(members, key=lambda team: (team is None, team))}


def _estimate_within(
    selection: Selection, codes: list[int], metrics: dict[str, str | None], confidence: float
) -> EstimateTable:
    """Return the overall metrics under a filter that names the annotators ``codes``."""
    names = tuple(selection.projection.annotators[code] for code in codes)
    has_all = len(codes) == np.count_nonzero(selection.label_counts.annotator_labels.any(axis=1))
    team = selection if has_all else selection.replace_filters(annotators=names)
    coefficients = ItemSubsets(team).build_coefficients(build_value_space(team))
    results = {name: MetricResult(coefficients.fit_metric(name, weights), weights) for name, weights in metrics.items()}
    return EstimateTable(results, 1, confidence)


def _estimate_between(
    pairs: LabelPairs, subsets: Array, subset_count: int, metrics: dict[str, str | None], confidence: float
) -> EstimateTable:
    """``subsets`` has shape (pair_count,), with MISSING_CODE for the pairs to omit."""
    indices = (subsets != MISSING_CODE).nonzero()[0]
    between = PairSubsets(pairs.take_pairs(indices), subsets.take(indices), subset_count)
    results = {name: MetricResult(between.fit_metric(name, weights), weights) for name, weights in metrics.items()}
    return EstimateTable(results, subset_count, confidence)

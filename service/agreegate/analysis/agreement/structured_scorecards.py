"""Each annotator against their peers, the gold and their own repeats, on scales whose labels can agree in part."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult, round_finite, subtract_estimates
from agreegate.analysis.agreement.label_biases import find_label_biases
from agreegate.analysis.agreement.label_pairs import LabelPairs, PairSubsets, fit_item_ratio, list_clusters
from agreegate.analysis.agreement.metrics import ALPHA, resolve_metrics
from agreegate.analysis.agreement.pair_scores import AgreementMetric, get_agreement_metric, score_pairs
from agreegate.analysis.agreement.peer_comparison import NO_PEER_PAIRS, NO_PEERS, NO_REPEATS, PeerComparison
from agreegate.analysis.agreement.reference import NO_GOLD, invert_rate
from agreegate.analysis.agreement.results import AnnotatorScores, Estimate, LabelBias
from agreegate.analysis.agreement.subsets import build_inverse_index
from agreegate.core.arrays import MISSING_CODE, Array, find_runs, sort_keys
from agreegate.core.messages import Message
from agreegate.domain.questions import Question
from agreegate.stats.intervals import Confidence
from agreegate.stats.linearization import ignore_float_errors
from agreegate.stats.ragged import RaggedIndex, combine_keys, split_into_blocks, sum_by_index
from agreegate.stats.samples import WeightedSample

_BLOCK_PAIRS = 100_000  # processed at once, which fit in the processor's cache
_NO_OBJECTS = Message("Its denominator has no objects.")


class _PeerRow(NamedTuple):
    """One annotator against their peers."""

    item_count: int
    estimates: dict[str, Estimate]
    biases: list[LabelBias]


def resolve_peer_metrics(question: Question, weights: str | None) -> tuple[AgreementMetric, AgreementMetric]:
    """Return the overall metrics that ``peer_kappa`` and ``peer_agreement`` apply to an annotator's pairs."""
    name = "class_alpha" if question.label_type.has_objects else ALPHA
    kappa = AgreementMetric(name, resolve_metrics(question, name, weights)[name])
    return kappa, get_agreement_metric(question, kappa.weights)


class StructuredComparison:
    """The pairs of labels of ``annotators``, with one subset for each. Its methods need no lock."""

    def __init__(self, comparison: PeerComparison, annotators: Array) -> None:
        selection, items = comparison.included, comparison.items
        self._annotators, self._is_peer, self._space = annotators, comparison.is_peer, comparison.space
        self._subsets = build_inverse_index(annotators, len(self._is_peer))
        self._is_listed = self._subsets[:-1] != MISSING_CODE
        self._all_pairs = LabelPairs.from_ratings(self._space, comparison.ratings)
        gold = LabelPairs.from_gold(selection, items)
        self._gold_pairs = self._split_pairs(gold.take_pairs(self._is_listed.take(gold.first_annotators).nonzero()[0]))
        trial_items, subsets, codes = comparison.list_trials(annotators)
        lists = RaggedIndex.from_lengths(find_runs(combine_keys(trial_items, subsets, len(annotators)))[1])
        clusters = list_clusters(selection, trial_items.take(lists.offsets[:-1]))
        repeats = LabelPairs.from_labels(self._space, clusters, lists, annotators.take(subsets), codes)
        self._repeat_pairs = self._split_pairs(repeats)

    def fit_rule_metric(self, metric: str, weights: str | None) -> MetricResult:
        """Return one of ``ANNOTATOR_METRICS`` for each annotator."""
        agreement = get_agreement_metric(self._space.question, weights)
        if metric == "gold_accuracy":
            return self._fit_pairs(self._gold_pairs, agreement, NO_GOLD)
        if metric == "self_agreement":
            return self._fit_pairs(self._repeat_pairs, agreement, NO_REPEATS)
        name = ALPHA if metric == "peer_kappa" else metric
        peer_pairs = self._take_peer_pairs(slice(0, len(self._annotators)))
        return self._fit_pairs(peer_pairs, AgreementMetric(name, weights), NO_PEERS)

    def compute_scores(self, weights: str | None, confidence: Confidence) -> tuple[list[AnnotatorScores], float | None]:
        """Return each annotator's scores, and the agreement of all the peers."""
        question, scale = self._space.question, self._space.question.label_type
        kappa, agreement = resolve_peer_metrics(question, weights)
        exact_weights = resolve_metrics(question, agreement.name, weights)[agreement.name]
        overall, without = self._compute_agreement_without(agreement)
        if not len(self._annotators):
            return [], round_finite(overall)
        results = {
            "gold_kappa": self._fit_pairs(self._gold_pairs, kappa, NO_GOLD),
            **{name: self.fit_rule_metric(name, exact_weights) for name in ("gold_accuracy", "self_agreement")},
        }
        if scale.has_objects:
            results |= self._fit_objects(self._gold_pairs, "gold", NO_GOLD)
        else:
            results["gold_agreement"] = self._fit_pairs(self._gold_pairs, agreement, NO_GOLD)
        table = EstimateTable(results, len(self._annotators), confidence)
        scores = [
            self._build_scores(table, index, peers, overall, without[self._annotators[index]])
            for index, peers in enumerate(self._iter_peer_rows(kappa, agreement, confidence))
        ]
        return scores, round_finite(overall)

    def _iter_peer_rows(
        self, kappa: AgreementMetric, agreement: AgreementMetric, confidence: Confidence
    ) -> Iterator[_PeerRow]:
        scale, blocks = self._space.question.label_type, [slice(0, len(self._annotators))]
        if not scale.is_free_text:  # the sample of distances between texts depends on the number of subsets
            blocks = split_into_blocks(self._peer_sides[0].lengths, _BLOCK_PAIRS)
        for pairs in map(self._take_peer_pairs, blocks):
            results = {
                "peer_agreement": self._fit_pairs(pairs, agreement, NO_PEERS),
                "peer_kappa": self._fit_pairs(pairs, kappa, NO_PEERS),
                "humans": self._fit_humans(pairs, agreement),
            }
            if scale.has_objects:
                results |= self._fit_objects(pairs, "peer", NO_PEERS)
            table = EstimateTable(results, pairs.sample.subset_count, confidence)
            for subset, biases in enumerate(self._find_biases(pairs)):
                yield _PeerRow(table.get_item_count("peer_agreement", subset), table.get_estimates(subset), biases)

    def _build_scores(
        self, table: EstimateTable, index: int, peers: _PeerRow, overall: float, without: float
    ) -> AnnotatorScores:
        estimates, is_peer = table.get_estimates(index) | peers.estimates, self._is_peer[self._annotators[index]]
        humans = None if is_peer else estimates["humans"]
        scores: AnnotatorScores = {
            "peer_items": peers.item_count,
            "peer_agreement": estimates["peer_agreement"],
            "peer_kappa": estimates["peer_kappa"],
            "humans_peer_agreement": humans,
            "humans_peer_kappa": None,
            "gap_to_humans": None if humans is None else subtract_estimates(estimates["peer_agreement"], humans),
            "alpha_without": None,
            "alpha_change": None,
            "agreement_without": round_finite(without) if is_peer else None,
            "agreement_change": round_finite(without - overall) if is_peer else None,
            "leans": peers.biases,
            "gold_items": table.get_item_count("gold_accuracy", index),
            "gold_accuracy": estimates["gold_accuracy"],
            "gold_kappa": estimates["gold_kappa"],
            "repeated_items": table.get_item_count("self_agreement", index),
            "self_agreement": estimates["self_agreement"],
        }
        if self._space.question.label_type.has_objects:
            for name in ("peer_precision", "peer_recall", "peer_iou", "gold_precision", "gold_recall", "gold_iou"):
                scores[name] = estimates[name]
        else:
            scores["gold_distance"] = invert_rate(estimates["gold_agreement"])
        return scores

    @cached_property
    def _peer_sides(self) -> tuple[RaggedIndex, Array]:
        """Per annotator, their sides of the pairs with a peer, as flat indices in ``side_annotators``."""
        annotators = self._all_pairs.side_annotators
        sides = np.flatnonzero(self._is_listed.take(annotators) & self._is_peer.take(annotators)[:, ::-1])
        order, subsets = sort_keys(self._subsets.take(annotators.take(sides)))
        return RaggedIndex(subsets.searchsorted(np.arange(len(self._annotators) + 1))), sides.take(order)

    @cached_property
    def _team_pairs(self) -> LabelPairs:
        pairs = self._all_pairs
        is_team = self._is_peer.take(pairs.first_annotators) & self._is_peer.take(pairs.second_annotators)
        return pairs if is_team.all() else pairs.take_pairs(is_team.nonzero()[0])

    @cached_property
    def _team_lists(self) -> RaggedIndex:
        """Per item index, its ``_team_pairs``."""
        return RaggedIndex.from_row_indices(self._team_pairs.rows, len(self._team_pairs.label_counts))

    def _take_peer_pairs(self, block: slice) -> PairSubsets:
        """Return the pairs of each annotator in ``block`` with their peers, who are on the second side."""
        lists, sides = self._peer_sides
        sides, subset_count = sides[lists.offsets[block.start] : lists.offsets[block.stop]], block.stop - block.start
        pairs = self._all_pairs.take_pairs(sides >> 1, (sides & 1).astype(bool))
        return PairSubsets(pairs, np.arange(subset_count).repeat(lists.lengths[block]), subset_count)

    def _split_pairs(self, pairs: LabelPairs) -> PairSubsets:
        return PairSubsets(pairs, self._subsets.take(pairs.first_annotators), len(self._annotators))

    def _fit_pairs(self, subsets: PairSubsets, metric: AgreementMetric, empty_reason: str) -> MetricResult:
        return MetricResult(subsets.fit_metric(*metric), metric.weights, empty_reason)

    def _fit_objects(self, subsets: PairSubsets, prefix: str, empty_reason: str) -> dict[str, MetricResult]:
        """Return the precision, recall and mean IoU of each pair's first label against its second."""
        matches = subsets.pairs.matches
        results = {f"{prefix}_iou": self._fit_pairs(subsets, AgreementMetric("mean_iou", None), empty_reason)}
        for name, totals in zip(("precision", "recall"), matches.count_objects(), strict=True):
            fit = fit_item_ratio(subsets.sample, matches.sums["same"] / 2, totals)
            fit.undefined_reason = _NO_OBJECTS
            results[f"{prefix}_{name}"] = MetricResult(fit, None, empty_reason)
        return results

    def _fit_humans(self, peer_pairs: PairSubsets, metric: AgreementMetric) -> MetricResult:
        """Return the peers' agreement with each other on the items of each annotator who is not a peer."""
        own, team, subset_count = peer_pairs.pairs, self._team_pairs, peer_pairs.sample.subset_count
        outside = (~self._is_peer.take(own.first_annotators)).nonzero()[0]
        subsets = peer_pairs.sample.subset_index.take(outside)
        subsets, rows, _ = own.group_by_item(own.rows.take(outside), subsets, subset_count)
        lists, indices = self._team_lists.take_rows(rows)
        humans = PairSubsets(team.take_pairs(indices), lists.broadcast_rows(subsets), subset_count)
        return self._fit_pairs(humans, metric, NO_PEER_PAIRS)

    @ignore_float_errors
    def _compute_agreement_without(self, metric: AgreementMetric) -> tuple[float, Array]:
        """Return the peers' agreement and, per annotator code, that of the other peers, by subtraction."""
        pairs, lists, annotator_count = self._team_pairs, self._team_lists, len(self._is_peer)
        sizes = np.rint((1 + np.sqrt(1 + 8 * lists.lengths)) / 2)  # m labels make m (m - 1) / 2 pairs
        # Objects weigh a pair by 1 / (m - 1), as do rankings; text weighs every item equally.
        is_per_item = self._space.question.label_type.is_free_text
        before, after = (np.maximum((size - 1) * (size if is_per_item else 1), 1) for size in (sizes, sizes - 1))
        item_counts = pairs.build_sample(np.arange(lists.row_count)).weight
        before, after, sums = item_counts / before, item_counts / after, []
        for values in score_pairs(pairs, metric.weights):
            # Without a label, its pairs are removed and the item's sum is reweighted; its m - 1 pairs share the latter.
            within = lists.sum_rows(values)
            decrease = lists.broadcast_rows(within * (before - after) / (sizes - 1))
            decrease += values * lists.broadcast_rows(after)
            total, sides = (within * before).sum(), (pairs.first_annotators, pairs.second_annotators)
            sums.append((total, total - sum(sum_by_index(side, decrease, annotator_count) for side in sides)))
        (errors, errors_without), (total, total_without) = sums
        without: Array = np.where(total_without > 1e-9 * total, 1 - errors_without / total_without, np.nan)
        return 1 - errors / total, without

    def _find_biases(self, peer_pairs: PairSubsets) -> list[list[LabelBias]]:
        sample, question = peer_pairs.sample, self._space.question
        if not question.label_type.has_objects:
            return [[] for _ in range(sample.subset_count)]
        indices, own, peer = peer_pairs.pairs.matches.differences
        differences = WeightedSample(
            sample.weight.take(indices), sample.subset_index.take(indices), sample.subset_count
        )
        return find_label_biases(differences, own, peer, [*question.categories, None])

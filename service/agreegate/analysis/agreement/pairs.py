"""The agreement of each pair of annotators with a common item."""

from collections.abc import Iterator, Sequence

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult, build_undefined_estimate
from agreegate.analysis.agreement.metrics import ALPHA, PAIR_METRICS, Coefficients, resolve_metrics
from agreegate.analysis.agreement.results import PairAgreement
from agreegate.analysis.agreement.subsets import ItemSubsets, build_inverse_index, build_value_space, sort_annotators
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, find_runs, find_unique
from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.core.pagination import EVERYTHING, Listing, Page
from agreegate.domain.matching.metrics import MatchCoefficients
from agreegate.domain.scales.base import OBJECT_METRICS
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.cooccurrence import find_overlapping_pairs
from agreegate.stats.intervals import Confidence
from agreegate.stats.ragged import combine_keys, split_into_blocks, sum_by_index
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import WeightedSample

NO_COMMON_ITEMS = Message("No item has labels from both of this pair.")
_BLOCK_PAIRS = 4_000_000  # pairs of labels processed at once
_OBJECT_BLOCK_COUNT, _MIN_OBJECT_BLOCK_PAIRS = 12, 300_000  # matches take many passes, which are faster in the cache


class AnnotatorPairs:
    """A pair's key is ``i * len(annotators) + j``, where ``i < j`` are its indices in ``annotators``."""

    def __init__(self, ratings: Ratings, annotators: Array, names: Sequence[str], space: ValueSpace) -> None:
        self.names, self._ratings, self._space = [names[code] for code in annotators.tolist()], ratings, space
        self._members = build_inverse_index(annotators, len(names)).take(ratings.annotator)
        self._count = max(len(annotators), 1)
        # The arguments and the results of ``list_page``: by key, a table and the pair's subset index in it.
        self._listed: tuple[dict[str, str | None], Confidence, dict[int, tuple[EstimateTable, int]]] = ({}, 0.0, {})

    @classmethod
    def from_selection(cls, selection: Selection) -> AnnotatorPairs:
        annotators = sort_annotators(selection, selection.annotator_labels.nonzero()[0])
        names = selection.projection.annotators.values
        return cls(ItemSubsets(selection).ratings, annotators, names, build_value_space(selection))

    def filter_pairs(self, pairs: Array, members: list[int]) -> Array:
        """Return those of the sorted keys ``pairs`` that contain the one or two annotator indices ``members``."""
        if len(members) == 1:
            matches: Array = pairs[(pairs // self._count == members[0]) | (pairs % self._count == members[0])]
            return matches
        key = min(members) * self._count + max(members) if len(members) == 2 else MISSING_CODE
        return pairs[pairs.searchsorted(key) : pairs.searchsorted(key, "right")]

    def list_overlapping_pairs(self, window: slice) -> tuple[Array, int]:
        """Return ``window`` of the sorted keys of the pairs with a common item, and the total pair count."""
        lists = self._ratings.lists
        if min(self._count**2, lists.pair_count) > 2 * limits.LABEL_PAIRS:
            raise InvalidInputError("There are too many pairs to list. Name the annotators to compare, or filter.")
        return find_overlapping_pairs(lists, self._members, self._count, window)

    def estimate_pairs(
        self, pairs: Array, metrics: dict[str, str | None], confidence: Confidence
    ) -> Iterator[tuple[list[str], EstimateTable, int]]:
        """For each of the sorted keys ``pairs``, yield the two names, a table, and the pair's subset index in it."""
        listed_metrics, listed_confidence, listed = self._listed
        if confidence is not listed_confidence or not metrics.items() <= listed_metrics.items():
            listed = {}
        new_rows = self._iter_rows(pairs[~np.isin(pairs, list(listed))], metrics, confidence)
        for key in pairs.tolist():
            table, subset = listed.get(key) or next(new_rows)
            yield [self.names[index] for index in divmod(key, self._count)], table, subset

    def _iter_rows(
        self, pairs: Array, metrics: dict[str, str | None], confidence: Confidence
    ) -> Iterator[tuple[EstimateTable, int]]:
        lists, (starts, lengths) = self._ratings.lists, find_runs(pairs // self._count)
        costs, block_pairs = np.zeros(self._count), _BLOCK_PAIRS
        if self._space.question.label_type.has_objects:  # each block also takes a pass over all the labels
            block_pairs = min(max(lists.pair_count // _OBJECT_BLOCK_COUNT, _MIN_OBJECT_BLOCK_PAIRS), _BLOCK_PAIRS)
        if lists.pair_count > block_pairs:
            costs = sum_by_index(self._members, lists.broadcast_rows(lists.lengths), self._count)
        for block in split_into_blocks(costs.take(pairs.take(starts) // self._count), block_pairs):
            keys = pairs[int(starts[block.start]) : int(starts[block.stop - 1] + lengths[block.stop - 1])]
            table = self._estimate_block(keys, metrics, confidence)
            yield from ((table, subset) for subset in range(len(keys)))

    def _estimate_block(self, pairs: Array, metrics: dict[str, str | None], confidence: Confidence) -> EstimateTable:
        ratings, members = self._ratings, self._members
        is_first = np.zeros(self._count + 1, bool)
        is_first[find_unique(pairs // self._count)] = True
        own = is_first.take(members).nonzero()[0]
        lists, other = ratings.lists.take_rows(ratings.lists.row_indices.take(own))
        own = lists.broadcast_rows(own)
        later = (members.take(other) > members.take(own)).nonzero()[0]
        own, other = own.take(later), other.take(later)
        subsets = _find_indices(pairs, combine_keys(members.take(own), members.take(other), self._count))
        if subsets.min(initial=0) == MISSING_CODE:
            own, other, subsets = (array[subsets != MISSING_CODE] for array in (own, other, subsets))
        first, second = ratings.codes.take(own), ratings.codes.take(other)
        sample = ratings.sample.take_rows(ratings.lists.row_indices.take(own), subsets, len(pairs))
        coefficients = self._build_coefficients(sample, first, second)
        results = {
            name: MetricResult(coefficients.fit_metric(name, weights), weights, NO_COMMON_ITEMS)
            for name, weights in metrics.items()
        }
        return EstimateTable(results, len(pairs), confidence)

    def _build_coefficients(
        self, sample: WeightedSample, first: Array, second: Array
    ) -> Coefficients | MatchCoefficients:
        scale, bound = self._space.question.label_type, self._ratings.code_count
        if scale.has_objects:
            return MatchCoefficients.from_pairs(self._space, sample, first, second)
        # Among many distinct numbers or texts, few pairs of labels are equal.
        if scale.has_categories or bound * bound <= len(first):
            keys = combine_keys(combine_keys(sample.subset_index, first, bound), second, bound)
            sample, rows = sample.merge_rows(keys, sample.subset_count * bound * bound)
            first, second = first.take(rows), second.take(rows)
        return Coefficients(Ratings.from_pairs(sample, first, second, bound), self._space)

    def list_page(self, page: Page, weights: str | None, confidence: Confidence) -> Listing[PairAgreement]:
        question = self._space.question
        scale = question.label_type
        defaults = ("cohen_kappa", "percent_agreement", *(() if scale.is_single_category else (ALPHA, *OBJECT_METRICS)))
        metrics = resolve_metrics(question, None, weights, PAIR_METRICS, defaults)
        pairs, total = self.list_overlapping_pairs(page.window)
        reason = Message(t"It does not suit the {question.scale} scale. See {scale.headline_metric}.")
        first_metric, unsupported, rows = next(iter(metrics)), build_undefined_estimate(reason), []
        results = list(self.estimate_pairs(pairs, metrics, confidence))
        self._listed = metrics, confidence, {key: row[1:] for key, row in zip(pairs.tolist(), results, strict=True)}
        for names, table, subset in results:
            estimates = table.get_estimates(subset)
            row: PairAgreement = {
                "annotators": names,
                "items": table.get_item_count(first_metric, subset),
                "cohen_kappa": estimates.get("cohen_kappa", unsupported),
                "percent_agreement": estimates.get("percent_agreement", unsupported),
            }
            for name in ("krippendorff_alpha", "object_f1", "localization_f1", "mean_iou", "class_alpha"):
                if name in estimates:
                    row[name] = estimates[name]
            rows.append(row)
        return page.wrap_results(rows, total)


def list_pair_estimates(
    selection: Selection, page: Page = EVERYTHING, weights: str | None = None, confidence: Confidence = 0.95
) -> Listing[PairAgreement]:
    """List the pairs in the order of the filter's ``annotators``, or else by id."""
    return AnnotatorPairs.from_selection(selection).list_page(page, weights, confidence)


def _find_indices(sorted_keys: Array, keys: Array) -> Array:
    """Return each key's index in ``sorted_keys``, or MISSING_CODE."""
    bound = int(sorted_keys[-1]) + 1
    if bound <= 4 * len(keys):
        return build_inverse_index(sorted_keys, bound).take(keys, mode="clip")
    indices = sorted_keys.searchsorted(keys)
    return np.where(sorted_keys.take(indices, mode="clip") == keys, indices, MISSING_CODE)

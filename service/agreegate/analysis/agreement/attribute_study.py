"""The attribute agreement study of AIAG's Measurement Systems Analysis manual: appraisers judge parts repeatedly."""

from collections.abc import Sequence

import numpy as np

from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult
from agreegate.analysis.agreement.pairs import AnnotatorPairs
from agreegate.analysis.agreement.reference import NO_GOLD, invert_rate
from agreegate.analysis.agreement.results import Appraiser, AttributeStudy
from agreegate.analysis.agreement.subsets import build_inverse_index, build_sample, sort_annotators
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, find_runs, find_unique, sort_keys
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.messages import Message
from agreegate.core.pagination import EVERYTHING, Page
from agreegate.domain.patterns import PatternTable
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.domain.selection import Selection
from agreegate.stats.coefficients import IDENTITY, PooledCoefficients
from agreegate.stats.kappas import compute_kappa
from agreegate.stats.linearization import estimate_proportion
from agreegate.stats.ragged import RaggedIndex, combine_keys
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import WeightedSample

_MAX_PAIRS = 100
_MAX_MERGED_APPRAISERS = 20  # with more, few trials have equal labels, and the listed pairs read few of them
_NO_SHARED_PART = Message("No part was judged by two appraisers.")
_NO_REPEATED_PART = Message("This appraiser judged no part twice.")
_NO_BAD_PART, _NO_GOOD_PART = Message("No part is bad by its gold."), Message("No part is good by its gold.")
_NO_GOOD_CATEGORIES = Message("Name the categories that accept a part in 'good'.")

type _Rows = Array | slice  # a slice of all rows copies nothing


class _Judgements:
    """Every counted label in every trial, ordered by item, appraiser and trial. Arrays have shape (label_count,)."""

    def __init__(self, selection: Selection, is_part_a_group: bool) -> None:
        items, rows = selection.question_labels.get_rows(selection.covered.nonzero()[0])
        codes = selection.label_counts.get_counted_values(rows)[0]
        counted = _select_rows(codes != MISSING_CODE)
        self.items, self.codes = items[counted], codes[counted]
        self.appraisers, self.trials = rows["annotator"][counted].astype(np.int64), rows["trial"][counted].copy()
        gold, values = selection.get_gold_codes()
        self.gold, self.space = gold.take(self.items), ValueSpace(selection.question_labels.question, values)
        clusters = selection.get_clusters(np.arange(len(gold)))
        self.clusters = self.items if clusters is None else clusters.take(self.items)
        self.parts = self.clusters if is_part_a_group else self.items
        # The labels' order by part and appraiser, and their keys in that order.
        keys = combine_keys(self.parts, self.appraisers, len(selection.projection.annotators))
        self.part_order, self.part_keys = _sort_rows(keys)

    def group_trials(self, needs_merging: bool) -> Ratings:
        """Return Ratings with one row per item and trial, or with ``needs_merging`` per distinct such row."""
        order, keys = _sort_rows(combine_keys(self.items, self.trials, limits.TRIALS + 1))
        ratings = self.build_ratings(order, keys, None, 1)
        if not needs_merging or not len(keys):
            return ratings
        table, starts = PatternTable(), ratings.lists.offsets[:-1]
        patterns = table.intern_patterns(starts, ratings.lists.lengths, ratings.annotator, ratings.codes)
        clusters = None if ratings.sample.is_independent else self.clusters[order].take(starts)
        sample = build_sample(patterns, len(table), clusters)[0]
        return Ratings(sample, RaggedIndex(table.offsets), table.keys, table.values, ratings.code_count)

    def build_ratings(self, rows: _Rows, keys: Array, subsets: Array | None, subset_count: int) -> Ratings:
        """Return the labels ``rows`` with one row for each of their sorted ``keys``, which determine ``subsets``."""
        starts, lengths = find_runs(keys)
        subsets, clusters = None if subsets is None else subsets.take(starts), self.clusters[rows].take(starts)
        sample, indices = WeightedSample(np.ones(len(starts)), subsets, subset_count), np.arange(len(starts))
        if len(find_unique(combine_keys(clusters, sample.subset_index, subset_count))) < len(starts):
            sample = build_sample(indices, len(starts), clusters)[0].take_rows(indices, subsets, subset_count)
        lists, code_count = RaggedIndex.from_lengths(lengths), len(self.space.label_values)
        return Ratings(sample, lists, self.appraisers[rows], self.codes[rows], code_count)


def _select_rows(mask: Array) -> _Rows:
    return slice(None) if mask.all() else mask.nonzero()[0]


def _sort_rows(keys: Array) -> tuple[_Rows, Array]:
    """Return the stable order of ``keys``, and the sorted keys."""
    return sort_keys(keys.astype(np.int64)) if (keys[1:] < keys[:-1]).any() else (slice(None), keys)


def compute_attribute_study(
    selection: Selection,
    page: Page = EVERYTHING,
    good: Sequence[str] = (),
    part: str = "item",
    confidence: float = 0.95,
) -> AttributeStudy:
    """List the appraisers, with the estimates for all of them together.

    A part is an item, judged in several trials; with ``part="group"`` it is a group, each of whose items is a trial.
    The gold is the reference, and ``good`` names the categories that accept a part.
    """
    question = selection.question_labels.question
    if not question.label_type.is_single_category:
        raise InvalidInputError(
            t"An attribute study needs a nominal or ordinal question; {question.name!r} is {question.scale}."
        )
    if unknown := [name for name in good if name not in question.rank]:
        raise InvalidInputError(
            t"{format_names(unknown)} is not a category of {question.name!r}: {format_names(question.categories)}."
        )
    labels, names = _Judgements(selection, part == "group"), selection.projection.annotators.values
    appraisers = sort_annotators(selection, find_unique(labels.appraisers))
    page_codes, results = appraisers[page.window], []
    if len(page_codes):
        subsets = build_inverse_index(page_codes, len(names))
        fits = _fit_appraisers(labels, subsets, len(page_codes), [question.rank[name] for name in good])
        table = EstimateTable(fits, len(page_codes), confidence)
        results = [_build_appraiser(names[code], table, index) for index, code in enumerate(page_codes.tolist())]
    order = labels.part_order
    ratings = labels.build_ratings(order, labels.parts[order], None, 1)
    is_shared = ratings.annotator.take(ratings.lists.offsets[:-1]) != ratings.annotator.take(
        ratings.lists.offsets[1:] - 1
    )
    team_fits = _fit_unanimity(labels.gold[order], ratings, is_shared, _NO_SHARED_PART)
    team = EstimateTable(
        dict(zip(("all_agree", "fleiss_kappa", "effectiveness"), team_fits, strict=True)), 1, confidence
    )
    by_trial = labels.group_trials(len(appraisers) <= _MAX_MERGED_APPRAISERS)
    pairs = AnnotatorPairs(by_trial, appraisers, names, labels.space).list_page(
        Page(_MAX_PAIRS), "identity", confidence
    )
    return {
        **page.wrap_results(results, len(appraisers)),
        "parts": ratings.lists.row_count,
        "judgements": len(labels.items),
        "all_appraisers": team.get_estimates(),
        "between_appraisers": pairs["results"],
        "pairs": pairs["total"],
    }


def _build_appraiser(name: str, table: EstimateTable, subset: int) -> Appraiser:
    estimates = table.get_estimates(subset)
    return {
        "annotator": name,
        "repeated_parts": table.get_item_count("repeatability", subset),
        "reference_parts": table.get_item_count("effectiveness", subset),
        "repeatability": estimates["repeatability"],
        "repeatability_kappa": estimates["repeatability_kappa"],
        "effectiveness": estimates["effectiveness"],
        "reference_kappa": estimates["reference_kappa"],
        "miss_rate": invert_rate(estimates["miss_rate"]),
        "false_alarm_rate": invert_rate(estimates["false_alarm_rate"]),
    }


def _fit_unanimity(gold: Array, ratings: Ratings, is_repeated: Array, empty_reason: str) -> tuple[MetricResult, ...]:
    """Return the share of rows whose labels all match, their Fleiss's kappa, and the share that all match ``gold``."""
    counts, lists, gold_entries = ratings.value_counts, ratings.lists, (gold != MISSING_CODE).nonzero()[0]
    counts.sample = ratings.sample.mask_rows(is_repeated)
    has_gold, has_error = np.zeros((2, lists.row_count), bool)
    gold_rows = lists.row_indices.take(gold_entries)
    has_gold[gold_rows] = True
    has_error[gold_rows[gold.take(gold_entries) != ratings.codes.take(gold_entries)]] = True
    gold_sample = ratings.sample.mask_rows(has_gold)
    return (
        MetricResult(estimate_proportion(counts.sample, counts.lists.lengths > 1), empty_reason=empty_reason),
        MetricResult(PooledCoefficients(counts).compute_fleiss_kappa(IDENTITY), empty_reason=empty_reason),
        MetricResult(estimate_proportion(gold_sample, has_error), empty_reason=NO_GOLD),
    )


def _fit_appraisers(labels: _Judgements, subsets: Array, subset_count: int, good: list[int]) -> dict[str, MetricResult]:
    """``subsets`` has each annotator's subset index, or MISSING_CODE."""
    code_count, order, keys = len(labels.space.label_values), labels.part_order, labels.part_keys
    subsets, has_gold = subsets.take(labels.appraisers), labels.gold != MISSING_CODE
    # A part that was judged once and has no gold has zero weight in every unanimity metric.
    is_used, is_repeat, is_listed = has_gold[order].copy(), keys[1:] == keys[:-1], subsets[order] != MISSING_CODE
    is_used[1:] |= is_repeat
    is_used[:-1] |= is_repeat
    is_used[is_listed.argmax()] = True  # the estimators need at least one row
    used = (is_used & is_listed).nonzero()[0]
    rows = used if isinstance(order, slice) else order.take(used)
    ratings, gold = (
        labels.build_ratings(rows, keys.take(used), subsets.take(rows), subset_count),
        labels.gold.take(rows),
    )
    unanimity = _fit_unanimity(gold, ratings, ratings.lists.lengths > 1, _NO_REPEATED_PART)
    fits = dict(zip(("repeatability", "repeatability_kappa", "effectiveness"), unanimity, strict=True))
    # The remaining metrics are over single judgements, which are not independent within a cluster.
    rows = (has_gold & (subsets != MISSING_CODE)).nonzero()[0]
    cells = combine_keys(labels.gold.take(rows), labels.codes.take(rows), code_count)
    sample, cells = build_sample(cells, code_count**2, labels.clusters.take(rows), subsets.take(rows), subset_count)
    gold, codes = np.divmod(cells, code_count)
    fits["reference_kappa"] = MetricResult(
        compute_kappa(sample, gold, codes, code_count, IDENTITY), "identity", NO_GOLD
    )
    is_good, is_accepted = np.isin(gold, good), np.isin(codes, good)
    for name, mask, reason in (("miss_rate", ~is_good, _NO_BAD_PART), ("false_alarm_rate", is_good, _NO_GOOD_PART)):
        fit = estimate_proportion(sample.mask_rows(mask & bool(good)), is_good != is_accepted)
        fits[name] = MetricResult(fit, empty_reason=reason if good else _NO_GOOD_CATEGORIES)
    return fits

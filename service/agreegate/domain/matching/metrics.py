"""The object metrics of each subset of a sample of items, or of pairs of labels."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from agreegate.core.arrays import Array
from agreegate.core.messages import Message
from agreegate.domain.matching.cache import MatchCache
from agreegate.domain.matching.contributions import Contributions
from agreegate.domain.matching.matched_pairs import MatchedPairs
from agreegate.domain.scales.objects import ObjectScale
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.linearization import CoefficientResult, ignore_float_errors
from agreegate.stats.object_metrics import estimate_object_ratio, estimate_unit_alpha
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import ValueCounts
from agreegate.stats.samples import PerSubset, WeightedSample

NO_OBJECTS = Message("No counted label has an object.")
_NO_MATCHES = Message("No two objects overlap enough to match.")
_FEW_MATCHES = Message("Too few objects overlap enough to match.")
_ONE_CATEGORY = Message("Every matched object has the same category, so chance explains all the agreement.")
_NO_TEXT = Message("It needs the text of every counted item.")
_UNIFORM_CHARACTERS = Message("Every character has the same categories, so chance explains all the agreement.")

# Per ratio, the names of its numerator and denominator, and the reason why it can be undefined.
_RATIOS = {
    "object_f1": ("same", "objects", NO_OBJECTS),
    "localization_f1": ("blind", "objects", NO_OBJECTS),
    "mean_iou": ("iou", "blind", _NO_MATCHES),
}


class MatchCoefficients(NamedTuple):
    """The metrics that derive from matches. ``rows`` are those of ``sample``."""

    sample: WeightedSample
    rows: Contributions | MatchedPairs
    category_count: int
    label_count: PerSubset = 2.0  # the mean of a row

    @classmethod
    @ignore_float_errors
    def from_counts(cls, space: ValueSpace, counts: ValueCounts) -> MatchCoefficients:
        scale = cast("ObjectScale", space.question.label_type)
        rows = scale.cache.sum_matches(space, counts, scale.get_min_iou(space))
        return cls(counts.sample, rows, space.category_count, counts.sample.compute_mean(counts.sizes))

    @classmethod
    def from_pairs(cls, space: ValueSpace, sample: WeightedSample, first: Array, second: Array) -> MatchCoefficients:
        """Each row of ``sample`` has the two labels with the codes ``first`` and ``second``."""
        return cls(sample, MatchedPairs.from_codes(space, first, second), space.category_count)

    def fit_metric(self, metric: str, weights: str | None = None) -> CoefficientResult:
        """Return one of the ratios, or ``class_alpha``. None of them has ``weights``."""
        sample, sums = self.sample, self.rows.sums
        if metric in _RATIOS:
            numerator, denominator, reason = _RATIOS[metric]
            fit = estimate_object_ratio(sample, sums[numerator], sums[denominator], self.label_count)
            fit.undefined_reason = reason
            return fit
        entries = self.rows.entries
        margins = ValueCounts(
            sample, entries.lists, entries["code"], entries["margin"], sums["blind"], self.category_count
        )
        fit, is_too_small = estimate_unit_alpha(margins, sums["disagreements"], self.label_count)
        fit.undefined_reason, fit.subset_reason = _ONE_CATEGORY, (is_too_small, _FEW_MATCHES)
        return fit

    def fit_class_agreement(self) -> CoefficientResult:
        """Return the share of category-blind matches whose categories are equal."""
        sums = self.rows.sums
        return estimate_object_ratio(
            self.sample, sums["blind"] - sums["disagreements"], sums["blind"], self.label_count
        )


@ignore_float_errors
def fit_character_alpha(cache: MatchCache, space: ValueSpace, counts: ValueCounts) -> CoefficientResult:
    sample, row_count = counts.sample, counts.lists.row_count
    if counts.text_lengths is None or (counts.text_lengths < 0).all():
        return CoefficientResult(np.full(sample.subset_count, np.nan), sample.item_count, undefined_reason=_NO_TEXT)
    lacks_text, text_lengths = sample.sum_subsets(counts.text_lengths < 0) > 0, np.maximum(counts.text_lengths, 0)
    counts = copy(counts)
    counts.text_lengths = text_lengths
    sums, entries = cache.sum_characters(space, counts)
    lists, codes, margins = entries.lists, entries["code"], entries["margin"]
    disagreements, covered = sums["disagreements"], sums["covered"]
    if len(overlong := (sums["end"] > text_lengths).nonzero()[0]):  # their clipped contributions are not cached
        sums, entries = cache.sum_characters(space, replace(counts.take_rows(overlong, sample), origin=None))
        rows = np.arange(row_count)
        rows[overlong] = np.arange(row_count, row_count + len(overlong))
        disagreements = np.concatenate((disagreements, sums["disagreements"])).take(rows)
        covered = np.concatenate((covered, sums["covered"])).take(rows)
        lists, indices = RaggedIndex.from_lengths(np.concatenate((lists.lengths, entries.lists.lengths))).take_rows(
            rows
        )
        codes = np.concatenate((codes, entries["code"])).take(indices)
        margins = np.concatenate((margins, entries["margin"])).take(indices)
    totals, starts = counts.sizes * text_lengths, lists.offsets[:-1]
    # Each row gains an entry for the characters that no span covers.
    codes, margins = np.insert(codes, starts, 0), np.insert(margins, starts, totals - covered)
    lists = RaggedIndex(lists.offsets + np.arange(row_count + 1))
    set_margins = ValueCounts(sample, lists, codes, margins, totals, int(codes.max()) + 1)
    fit, _ = estimate_unit_alpha(set_margins, disagreements, sample.compute_mean(counts.sizes))
    fit.value = np.where(lacks_text, np.nan, fit.value)
    fit.undefined_reason, fit.subset_reason = _UNIFORM_CHARACTERS, (lacks_text, _NO_TEXT)
    return fit

"""The filters that every report takes, and the items that they select."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.terms import mark_term
from agreegate.domain.label_counts import DEPENDENT, FLAG_COMBINATIONS, PREVIOUSLY_LABELED, SINGLE, TARGETED
from agreegate.domain.projection import Projection
from agreegate.domain.scales.objects import ObjectScale
from agreegate.domain.subset_counts import Cells
from agreegate.stats.linearization import CoefficientResult
from agreegate.stats.size_moments import SizeMoments

SAMPLES = ("random", "targeted", "all")
_ALL_ITEMS = slice(None)
_SPARSE_RATIO = 8  # with more items than this per labelled one, indexing is faster than masking all items


@dataclass(frozen=True)
class Filters:
    question: str | None = None
    guideline: str | None = None
    trial: int = 1
    annotators: tuple[str, ...] = ()
    strata: tuple[tuple[str, str], ...] = ()  # values of one key are alternatives; different keys must all match
    sample: str | None = None  # estimates default to "random"; queues and releases to "all"
    start: int | None = None
    end: int | None = None
    fresh_only: bool = False
    independent_only: bool = False  # leaves out items on which two or more labels started from a prediction
    omitted_strata: tuple[tuple[str, str], ...] = ()  # the empty value stands for the items that lack the key
    item_date_range: tuple[int | None, int | None] = (None, None)  # on the first label; ``start`` is on the latest
    min_iou: float | None = None  # overrides the question's, on an object scale
    unassisted_only: bool = False  # leaves out each label that started from a prediction
    restored_code: int | None = None  # an annotator whose current labels count in spite of a dated exclusion


def get_annotator_codes(projection: Projection, names: tuple[str, ...]) -> list[int]:
    codes = [projection.annotators.get_code(name) for name in names]
    if MISSING_CODE in codes:
        known = format_names(projection.annotators.values)
        raise InvalidInputError(t"There is no annotator {names[codes.index(MISSING_CODE)]!r}; there are {known}.")
    return list(dict.fromkeys(codes))


def build_strata_mask(projection: Projection, strata: tuple[tuple[str, str], ...]) -> Array:
    """Return, per item, whether it is in ``strata``. An absent item is in none."""
    mask = ~projection.get_absent_item_mask()
    for key in dict(strata):
        codes, values = projection.get_stratum(key)
        is_requested = np.zeros(len(values) + 1, bool)
        is_requested[[values.get_code(value) for name, value in strata if name == key]] = True
        is_requested[MISSING_CODE] = False
        mask &= is_requested.take(codes)
    return mask


def build_scope_mask(projection: Projection, filters: Filters, guideline_index: int) -> Array | None:
    """Return per item whether the strata, omitted strata and item dates of ``filters`` match; None if unset."""
    start, end = filters.item_date_range
    if not filters.strata and not filters.omitted_strata and start is None and end is None:
        return None
    mask = build_strata_mask(projection, filters.strata)
    for key, value in filters.omitted_strata:
        codes, values = projection.get_attribute(f"stratum:{key}")
        if not value or values.get_code(value) != MISSING_CODE:
            mask &= codes != values.get_code(value)
    if start is not None or end is not None:
        dates = projection.get_item_dates(guideline_index)
        mask &= dates >= (start or 0)
        if end is not None:
            mask &= dates < end
    return mask


def is_sample_fixed(projection: Projection, items: Array) -> Array:
    """Mask the ``items`` that a plan has drawn, or that have had two labels on a question, so a possible dispute."""
    fixed = np.zeros(len(items), bool)
    if "plan" in projection.attributes:
        fixed |= projection.get_attribute("plan")[0].take(items) != MISSING_CODE
    for labels in projection.question_label_sets:
        has_rows = items < labels.item_bound
        fixed[has_rows] |= labels.lengths.get_view(labels.item_bound)[items[has_rows]] > 1
    return fixed


def build_flags_mask(flag_sets: Iterable[int]) -> int:
    """Return the integer that has one bit set for each of ``flag_sets``."""
    return sum(1 << flags for flags in flag_sets)


class Selection:
    """A filtered view of one QuestionLabels. Valid until the projection next changes."""

    def __init__(self, projection: Projection, filters: Filters) -> None:
        self.projection, self.filters = projection, filters
        self.question_labels = projection.get_question_labels(filters.question, filters.guideline)
        question = self.question_labels.question
        if filters.min_iou is not None and not question.label_type.has_objects:
            raise InvalidInputError(
                t"'min_iou' applies to spans, segments and regions, not to the {mark_term(question.scale)} "
                t"question {question.name!r}."
            )
        self.annotator_codes = get_annotator_codes(
            projection, filters.annotators
        )  # in the order of ``filters.annotators``
        self.label_counts = projection.get_label_counts(
            self.question_labels,
            filters.trial,
            frozenset(self.annotator_codes) or None,
            filters.unassisted_only,
            filters.restored_code,
        )
        self._scope_mask = self._build_scope()
        excluded_flags = PREVIOUSLY_LABELED * filters.fresh_only | DEPENDENT * filters.independent_only
        self._eligible_flag_sets = [flags for flags in range(FLAG_COMBINATIONS) if not flags & excluded_flags]
        sample_flags = {"random": (0,), "targeted": (TARGETED,), "all": (0, TARGETED)}[filters.sample or "random"]
        self._flag_sets = [flags for flags in self._eligible_flag_sets if flags & TARGETED in sample_flags]
        used_flags = self.label_counts.used_flags
        self._paired_flag_sets = [flags for flags in self._flag_sets if not flags & SINGLE and flags in used_flags]

    @property
    def min_iou(self) -> float | None:
        """The threshold in effect, or None unless the scale has objects."""
        scale = self.question_labels.question.label_type
        return (self.filters.min_iou or scale.min_iou) if isinstance(scale, ObjectScale) else None

    def replace_filters(self, **filters: Any) -> Selection:
        return Selection(self.projection, replace(self.filters, **filters))

    @cached_property
    def items(self) -> Array:
        """The items that enter estimates: those with two or more counted labels, in order."""
        return self._list_labelled_items(self._paired_flag_sets)

    @cached_property
    def labelled_items(self) -> Array:
        """As ``items``, and those with one counted label."""
        return self._list_labelled_items(self._flag_sets)

    @cached_property
    def covered(self) -> Array:
        """Per item, whether the filters select it, even if it has no label in this trial."""
        return self._build_item_mask(self._flag_sets)

    @cached_property
    def vector_item_counts(self) -> Array:
        """Per count vector, how many of ``items`` have it."""
        counts, size = self.label_counts, len(self.label_counts.count_vectors)
        if self._scope_mask is None:
            return sum(map(counts.get_vector_item_counts, self._paired_flag_sets), np.zeros(size, np.int64))
        return np.bincount(counts.vector_codes, self.pattern_item_counts, size).astype(np.int64)

    @cached_property
    def pattern_item_counts(self) -> Array:
        """Per response pattern, how many of ``items`` have it."""
        counts, size = self.label_counts, len(self.label_counts.response_patterns)
        if self._scope_mask is None:
            return sum(map(counts.get_pattern_item_counts, self._paired_flag_sets), np.zeros(size, np.int64))
        return np.bincount(counts.pattern_codes.take(self.items), minlength=size)

    @cached_property
    def annotator_labels(self) -> Array:
        """Per annotator of the project, their counted labels on ``items``."""
        if self._scope_mask is None:
            table = self.label_counts.annotator_labels
            return sum((table[:, flags] for flags in self._paired_flag_sets), np.zeros(len(table), np.int64))
        patterns = self.label_counts.response_patterns
        weights = self.pattern_item_counts.repeat(np.diff(patterns.offsets))
        return np.bincount(patterns.keys, weights, len(self.projection.annotators)).astype(np.int64)

    def count_cells(self, partition_name: str, subset_codes: Array) -> Cells:
        """Count ``items`` by subset and count vector. ``subset_codes`` has shape (item_count,)."""
        if self._scope_mask is None:
            counts = self.label_counts.count_subsets(partition_name, subset_codes)
            return counts.get_cells(build_flags_mask(self._paired_flag_sets))
        count_vectors = self.label_counts.vector_codes.take(self.label_counts.pattern_codes.take(self.items))
        return Cells(subset_codes.take(self.items), count_vectors, np.ones(len(count_vectors), np.int64))

    def get_size_moments(self) -> SizeMoments | None:
        """Return the running sums over ``items``, if the label counts keep them and the filters allow their use."""
        has_items = any(self.label_counts.item_totals[flags] for flags in self._paired_flag_sets)
        counts = self.label_counts.count_sizes() if has_items and self._scope_mask is None else None
        return counts.get_moments(self._paired_flag_sets) if counts else None

    def get_fit_cache(self) -> dict[tuple[str, str | None], CoefficientResult] | None:
        """Return the fits on ``vector_item_counts`` since they last changed, or None if the filters narrow them."""
        if self._scope_mask is not None:
            return None
        return self.label_counts.overall_fits.setdefault(build_flags_mask(self._paired_flag_sets), {})

    @property
    def is_narrowed(self) -> bool:
        """Whether strata or dates exclude some items, so that the running counts do not apply."""
        return self._scope_mask is not None

    def get_clusters(self, items: Array) -> Array | None:
        """Return each item's cluster, or None if no item has a group. An item without one is its own cluster."""
        if "group" not in self.projection.attributes:
            return None
        codes, values = self.projection.get_attribute("group")
        clusters = codes.take(items)
        ungrouped = (clusters == MISSING_CODE).nonzero()[0]
        if len(ungrouped) == len(items):
            return None
        clusters[ungrouped] = np.arange(len(values), len(values) + len(ungrouped))
        return clusters

    def get_gold_codes(self) -> tuple[Array, list[Any]]:
        """Return each item's gold code or MISSING_CODE, and the values by code: the labels', then gold-only ones."""
        codes, values = self.projection.get_attribute(f"gold:{self.question_labels.question.name}")
        valid_values = {}
        for code, value in enumerate(values.values):
            try:
                valid_values[code] = self.question_labels.question.parse_value(value)
            except ValueError:
                continue  # gold from a version with other categories does not apply to this one
        unique = list(dict.fromkeys(valid_values.values()))
        label_codes, new = self.question_labels.label_values.preview_codes(unique)
        code_by_value = dict(zip(unique, label_codes.tolist(), strict=True))
        table = np.full(len(values) + 1, MISSING_CODE)
        table[list(valid_values)] = [code_by_value[value] for value in valid_values.values()]
        return table.take(codes), self.question_labels.label_values.values + new

    @cached_property
    def not_counted(self) -> dict[str, int]:
        counts = self.label_counts
        single = [flags for flags in self._flag_sets if flags & SINGLE]
        targeted = [flags for flags in self._eligible_flag_sets if flags & TARGETED and flags not in self._flag_sets]
        repeats = counts.repeat_totals
        if self._scope_mask is None:
            item_counts = counts.item_totals
        else:
            item_flags = counts.item_flags[self._scope_mask]
            is_labelled = counts.pattern_codes[self._scope_mask] != MISSING_CODE
            item_counts = np.bincount(item_flags[is_labelled], minlength=FLAG_COMBINATIONS).tolist()
            if repeats.any():
                repeats = np.bincount(item_flags, counts.repeats[self._scope_mask], FLAG_COMBINATIONS).astype(np.int64)
        return {
            "single_label_items": sum(item_counts[flags] for flags in single),
            "targeted_items": sum(item_counts[flags] for flags in targeted),
            "repeat_labels": sum(map(repeats.tolist().__getitem__, self._flag_sets)),
        }

    def _build_scope(self) -> Array | None:
        """Return a mask of the items that the strata and dates select, or None if no such filter is set."""
        filters = self.filters
        scope = build_scope_mask(self.projection, filters, self.question_labels.guideline_index)
        if filters.start is None and filters.end is None:
            return scope
        if scope is None:
            scope = np.ones(len(self.projection.items), bool)
        if filters.start is not None:
            scope &= self.label_counts.last_timestamps >= filters.start
        if filters.end is not None:
            scope &= self.label_counts.last_timestamps < filters.end
        return scope

    def _build_item_mask(self, flag_sets: list[int], items: Array | slice = _ALL_ITEMS) -> Array:
        bits = np.uint16(build_flags_mask(flag_sets)) >> self.label_counts.item_flags[items].view(np.uint8)
        mask: Array = (bits & 1).astype(bool)
        return mask if self._scope_mask is None else mask & self._scope_mask[items]

    def _list_labelled_items(self, flag_sets: list[int]) -> Array:
        is_labelled = self.label_counts.pattern_codes != MISSING_CODE
        if _SPARSE_RATIO * np.count_nonzero(is_labelled) < len(is_labelled):
            candidates = is_labelled.nonzero()[0]
            selected: Array = candidates[self._build_item_mask(flag_sets, candidates)]
            return selected
        items: Array = (self._build_item_mask(flag_sets) & is_labelled).nonzero()[0]
        return items

"""Selection of the items to label twice: a stratified random sample, then extra items that are marked targeted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agreegate.analysis.sampling.assignment import assign_annotators
from agreegate.analysis.sampling.results import DrawCounts, DrawSummary, OversampleRule, StratumDrawCounts
from agreegate.analysis.sampling.stratified import allocate_sample, hash_sort_keys, select_lowest_keys
from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import InvalidInputError, TooLargeError
from agreegate.domain.projection import Projection
from agreegate.domain.selection import build_strata_mask, is_sample_fixed
from agreegate.stats.ragged import combine_keys, factorize_keys


@dataclass(frozen=True)
class PlanRequest:
    """The field names are the keys of a plan's stored request."""

    size: int
    seed: int
    annotators: Sequence[int] = ()
    strata: Sequence[Sequence[str]] = ()
    by: Sequence[str] | None = None
    min_per_stratum: int = 0
    oversample: Sequence[OversampleRule] = ()
    reuse: bool = False


class DrawnItems(NamedTuple):
    """Arrays of shape (item_count,), in labeling order. If ``is_started``, ``first_annotator`` has given a label."""

    item: Array
    is_targeted: Array
    first_annotator: Array
    second_annotator: Array
    is_started: Array


class Draw:
    """Valid until the projection next changes. ``names`` are the ids of ``request.annotators``."""

    def __init__(self, projection: Projection, request: PlanRequest, names: Sequence[str]) -> None:
        self._projection, self._request = projection, request
        self.guideline_index = self._get_guideline_index()
        self._items = items = self._find_population()
        all_ids = projection.items.values
        ids = all_ids if len(items) == len(all_ids) else list(map(all_ids.__getitem__, items.tolist()))
        self._sort_keys = hash_sort_keys(ids, request.seed)
        self._stratum_keys = list(projection.stratum_keys if request.by is None else request.by)
        self._stratum_indices, self._stratum_count = self._factorize_strata()
        self._is_targeted = projection.get_targeted_mask(items)
        rows, is_targeted = self._choose_rows()
        if len(rows) > limits.PLAN_ITEMS:
            raise TooLargeError(t"A plan can have at most {limits.PLAN_ITEMS:,} items.")
        if not len(rows):
            raise InvalidInputError("The plan would have no items.", pointer="/size")
        pool = np.array(request.annotators, np.int64)[hash_sort_keys(names, request.seed).argsort(kind="stable")]
        first, second = self._assign_annotators(pool, rows)
        columns = (items[rows], is_targeted, first, second, self._authors[rows] != MISSING_CODE)
        # Shuffled, so that any prefix is a random sample and the order does not reveal the targeted items.
        order = hash_sort_keys([ids[row] for row in rows.tolist()], request.seed + 1).argsort(kind="stable")
        self.drawn = DrawnItems(*(column[order] for column in columns))
        self._rows = rows[order]

    def summarize_draw(self) -> DrawSummary:
        """Count the items, overall and in the largest strata."""
        is_targeted, population = self.drawn.is_targeted, self._count_by_stratum(slice(None))
        random, targeted = (self._count_by_stratum(self._rows[mask]) for mask in (~is_targeted, is_targeted))
        counts = np.column_stack((population, self._sampled_counts, random, targeted))
        largest = np.sort((-population).argsort(kind="stable")[: limits.PAGE])
        example_items = np.empty(self._stratum_count, np.int64)
        example_items[self._stratum_indices] = self._items
        columns = {key: self._projection.get_stratum(key) for key in self._stratum_keys}
        per_stratum: list[StratumDrawCounts] = []
        for row, item in zip(counts[largest].tolist(), example_items[largest].tolist(), strict=True):
            strata = {
                key: None if codes[item] == MISSING_CODE else values[codes[item]]
                for key, (codes, values) in columns.items()
            }
            per_stratum.append({"strata": strata, **_build_counts(*row)})
        totals = _build_counts(*counts.sum(axis=0).tolist())
        return {**totals, "by": self._stratum_keys, "per_stratum": per_stratum, "uncovered": None}

    def _get_guideline_index(self) -> int:
        """Return the index of the guideline version to label under."""
        return self._projection.get_guideline_index()

    def _find_population(self) -> Array:
        """Return the indices of the items to draw from. A row is an index into this array."""
        projection = self._projection
        scope = build_strata_mask(projection, tuple((key, value) for key, value in self._request.strata))
        return (scope & (projection.first_guideline_index >= projection.get_guideline_index())).nonzero()[0]

    def _choose_rows(self) -> tuple[Array, Array]:
        """Return the drawn rows and whether each is targeted. Also sets ``_authors`` and ``_sampled_counts``."""
        projection, items = self._projection, self._items
        self._authors, is_excluded = self._find_progress()
        if not self._request.reuse:
            is_excluded |= projection.get_attribute("plan")[0].take(items) != MISSING_CODE
        self._is_available = ~is_excluded
        self._can_be_targeted = self._is_targeted | ~is_sample_fixed(projection, items)
        self._sampled_counts = self._count_by_stratum(is_excluded & ~self._is_targeted)
        random_rows = self._draw_random()
        rows = np.concatenate((random_rows, *self._draw_oversample(), self._draw_stratum_minimums()))
        return rows, np.arange(len(rows)) >= len(random_rows)

    def _assign_annotators(self, pool: Array, rows: Array) -> tuple[Array, Array]:
        return assign_annotators(pool, self._authors[rows])

    def _factorize_strata(self) -> tuple[Array, int]:
        """Return each row's index among the sorted combinations of stratum values, and the combination count."""
        indices, count = np.zeros(len(self._items), np.int64), min(len(self._items), 1)
        for key in self._stratum_keys:
            codes, values = self._projection.get_stratum(key)
            rank = np.full(len(values) + 1, len(values))
            rank[sorted(range(len(values)), key=values.__getitem__)] = np.arange(len(values))
            combined_keys = combine_keys(indices, rank.take(codes.take(self._items)), len(rank))
            unique_keys, indices = factorize_keys(combined_keys, count * len(rank))
            count = len(unique_keys)
        return indices, count

    def _find_progress(self) -> tuple[Array, Array]:
        """Return each row's first annotator under the current version, and whether it has two labels or a decision."""
        projection, items = self._projection, self._items
        authors, is_done = np.full(len(items), MISSING_CODE), np.zeros(len(items), bool)
        for labels in projection.get_version_labels(projection.get_guideline_index()).values():
            if labels.item_bound:
                counts = projection.get_label_counts(labels)
                rows = (counts.pattern_codes.take(items) != MISSING_CODE).nonzero()[0]
                codes, patterns = counts.pattern_codes.take(items[rows]), counts.response_patterns
                is_done[rows] |= np.diff(patterns.offsets).take(codes) > 1
                authors[rows] = patterns.keys.take(patterns.offsets.take(codes))
            is_done |= labels.decided_codes.get_view(len(projection.items)).take(items) != MISSING_CODE
        return authors, is_done

    def _draw_random(self) -> Array:
        is_eligible, size = self._is_available & ~self._is_targeted, self._request.size
        available = self._count_by_stratum(is_eligible)
        if size > available.sum():
            raise InvalidInputError(
                t"The plan needs {size:,} items, and {available.sum():,} can be drawn. Register more. An item is "
                t"left out once it is labelled twice or under an earlier version, decided, targeted or in a plan.",
                pointer="/size",
            )
        population = self._count_by_stratum(slice(None))
        quotas = allocate_sample(size, population, self._sampled_counts, available, self._request.seed)
        return self._draw_quotas(is_eligible, quotas)

    def _draw_oversample(self) -> list[Array]:
        drawn_rows = []
        for index, rule in enumerate(self._request.oversample):
            try:
                is_match = self._match_items(rule).take(self._items)
            except InvalidInputError as error:
                raise InvalidInputError(error.detail, pointer=f"/oversample/{index}") from None
            rows = (self._is_available & self._can_be_targeted & is_match).nonzero()[0]
            drawn_rows.append(rows[self._sort_keys[rows].argsort(kind="stable")[: rule.get("size")]])
            self._is_available[drawn_rows[-1]] = False
        return drawn_rows

    def _match_items(self, rule: OversampleRule) -> Array:
        is_match = build_strata_mask(self._projection, tuple(rule.get("strata", {}).items()))
        if "items" in rule:
            codes = np.array([self._projection.items.get_code(item) for item in rule["items"]], np.int64)
            if MISSING_CODE in codes:
                raise InvalidInputError(t"There is no item {rule['items'][codes.argmin()]!r}.")
            is_match &= np.bincount(codes, minlength=len(is_match)) > 0
        if not is_match.any():
            raise InvalidInputError("No item matches this 'oversample' entry. Check its 'strata' and 'items'.")
        return is_match

    def _draw_stratum_minimums(self) -> Array:
        is_eligible = self._is_available & self._can_be_targeted
        deficits = self._request.min_per_stratum - self._count_by_stratum(~self._is_available)
        return self._draw_quotas(is_eligible, np.clip(deficits, 0, self._count_by_stratum(is_eligible)))

    def _draw_quotas(self, is_eligible: Array, quotas: Array) -> Array:
        rows = is_eligible.nonzero()[0]
        drawn_rows: Array = rows[select_lowest_keys(self._stratum_indices[rows], self._sort_keys[rows], quotas)]
        self._is_available[drawn_rows] = False
        return drawn_rows

    def _count_by_stratum(self, rows: Array | slice) -> Array:
        return np.bincount(self._stratum_indices[rows], minlength=self._stratum_count)


def _build_counts(population: int, sampled_before: int, random: int, targeted: int) -> DrawCounts:
    return {"population": population, "sampled_before": sampled_before, "random": random, "targeted": targeted}

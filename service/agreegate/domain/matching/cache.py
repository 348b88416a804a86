"""Everything that matching keeps between requests, for one question."""

from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from agreegate.core.arrays import Array, ValueEncoder, find_unique
from agreegate.domain.matching.candidates import CandidateTable
from agreegate.domain.matching.contributions import (
    CharacterContributions,
    Contributions,
    ContributionTable,
    MatchContributions,
)
from agreegate.domain.matching.matches import Matcher, ObjectMatches
from agreegate.domain.matching.summaries import SummaryTable
from agreegate.domain.matching.tables import ObjectTable, TableRows
from agreegate.domain.questions import Question
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.overlaps import get_candidate_iou
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import ValueCounts

MAX_THRESHOLDS = 6
_MAX_SUMMARY_TABLES = 8  # per threshold

# Per table of count vectors, the contributions of a prefix of it. An entry is freed with its table.
type ContributionTables = WeakKeyDictionary[Any, ContributionTable]


class _Threshold(NamedTuple):
    matcher: Matcher
    contributions: ContributionTables
    summaries: dict[tuple[Any, ...], SummaryTable]  # by type and parameters, least recently used first


class MatchCache:
    """Keyed by label value, so that it serves any coding of the values. Thread-safe, for the bootstrap."""

    def __init__(self, question: Question) -> None:
        self._lock, self._category_count = Lock(), len(question.categories)
        self._objects = ObjectTable(question.rank)
        candidate_iou = get_candidate_iou(question.min_iou)
        self._candidates = CandidateTable(self._objects, candidate_iou, candidate_iou)
        self._thresholds: dict[float, _Threshold] = {}  # least recently used first
        self._character_tables: ContributionTables = WeakKeyDictionary()
        self._set_hashes = ValueEncoder([0])  # code 0 is the empty set of categories
        self.nbytes = 0  # as of the last call, so that reading it needs no lock

    def match_values(self, space: ValueSpace, first: Array, second: Array, min_iou: float) -> ObjectMatches:
        """Match the value with the code ``first[i]`` with that of ``second[i]``."""
        with self._lock:
            matches = self._get_threshold(min_iou).matcher.match_rows(*self._intern_sides(space, first, second))
            self._update_size()
            return matches

    def list_categories(self, space: ValueSpace, codes: Array) -> Array:
        """Return the ranks of the categories that the objects of the values ``codes`` have."""
        with self._lock:
            entries, _ = self._objects.get_entries(self._objects.intern_values(space, codes))
            self._update_size()
            return find_unique(self._objects["category"].take(entries))

    def intern_pairs(self, space: ValueSpace, first: Array, second: Array) -> tuple[Array, Array]:
        """As ``ValuePairTable.intern_pairs``, for value codes. The rows are valid at every threshold."""
        with self._lock:
            result = self._candidates.pairs.intern_pairs(*self._intern_sides(space, first, second))
            self._update_size()
            return result

    def take_summaries(
        self, pair_rows: Array, min_iou: float, table_type: type[SummaryTable], *parameters: float
    ) -> TableRows:
        """``pair_rows`` are from ``intern_pairs``, and ``parameters`` are the extra arguments of ``table_type``."""
        with self._lock:
            (matcher, _, tables), key = self._get_threshold(min_iou), (table_type, *parameters)
            if key not in tables:
                if len(tables) == _MAX_SUMMARY_TABLES:
                    del tables[next(iter(tables))]
                tables[key] = table_type(matcher, self._candidates.pairs, self._category_count, *parameters)
            table = tables[key] = tables.pop(key)
            summaries = table.take_pairs(pair_rows)
            self._update_size()
            return summaries

    def sum_matches(self, space: ValueSpace, counts: ValueCounts, min_iou: float) -> Contributions:
        """Return the MatchContributions of the rows of ``counts``."""
        with self._lock:
            matcher, tables, _ = self._get_threshold(min_iou)
            return self._get_rows(space, counts, tables, lambda: MatchContributions(matcher, self._category_count))

    def sum_characters(self, space: ValueSpace, counts: ValueCounts) -> Contributions:
        """Return the CharacterContributions of the rows of ``counts``: unclipped if it has an ``origin``."""

        def create_table() -> ContributionTable:
            return CharacterContributions(self._objects, self._category_count, self._set_hashes)

        with self._lock:
            return self._get_rows(space, counts, self._character_tables, create_table)

    def _intern_sides(self, space: ValueSpace, first: Array, second: Array) -> tuple[Array, Array]:
        rows = self._objects.intern_values(space, np.concatenate((first, second)).astype(np.int64, copy=False))
        return rows[: len(first)], rows[len(first) :]

    def _get_threshold(self, min_iou: float) -> _Threshold:
        state = self._thresholds.pop(min_iou, None)
        if state is None:
            candidates = self._candidates
            if min_iou < candidates.min_iou:
                candidates = CandidateTable(self._objects, min_iou, candidates.min_iou)
            state = _Threshold(Matcher(candidates, min_iou), WeakKeyDictionary(), {})
            if len(self._thresholds) == MAX_THRESHOLDS:
                del self._thresholds[next(iter(self._thresholds))]
        self._thresholds[min_iou] = state
        return state

    def _get_rows(
        self,
        space: ValueSpace,
        counts: ValueCounts,
        tables: ContributionTables,
        create_table: Callable[[], ContributionTable],
    ) -> Contributions:
        if counts.origin is None:
            table = create_table()
            table.append_counts(space, counts)
            self._update_size()
            return table.get_rows(slice(len(table)))
        vectors, rows = counts.origin
        if vectors not in tables:
            tables[vectors] = create_table()
        table, bound = tables[vectors], counts.lists.row_count if rows is None else int(rows.max(initial=-1)) + 1
        if len(table) < bound:
            # ``vectors`` only grows, and the values of its first ``bound`` rows are all in ``space``.
            offsets = vectors.offsets[len(table) : bound + 1]
            lists, entries = RaggedIndex(offsets - offsets[0]), slice(offsets[0], offsets[-1])
            codes, repeats = vectors.keys[entries], vectors.values[entries]
            new_counts = ValueCounts(counts.sample, lists, codes, repeats, lists.sum_rows(repeats), counts.code_count)
            table.append_counts(space, new_counts)
            self._update_size()
        return table.get_rows(slice(bound) if rows is None else rows)

    def _update_size(self) -> None:
        parts: set[Any] = {self._objects, self._candidates, *self._character_tables.values()}
        for matcher, contributions, summaries in self._thresholds.values():
            parts.update((matcher, matcher.candidates, *contributions.values(), *summaries.values()))
        self.nbytes = sum(part.nbytes for part in parts)

"""What each row of a ValueCounts adds to the sums behind the object metrics."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import Array, ValueEncoder
from agreegate.domain.matching.matches import Matcher
from agreegate.domain.matching.summaries import BLOCK_OBJECTS, SUM_NAMES, CategoryCounter, sum_matches
from agreegate.domain.matching.tables import ColumnTable, ObjectTable, RaggedTable, TableRows
from agreegate.domain.patterns import hash_splitmix64
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.characters import Intervals, count_characters
from agreegate.stats.ragged import split_into_blocks, sum_by_index
from agreegate.stats.ratings import ValueCounts


class Contributions(NamedTuple):
    """``sums`` has shape (row_count,). ``entries`` has each row's coincidence ``margin`` for each ``code``."""

    sums: TableRows
    entries: TableRows


class ContributionTable(ABC):
    """The contributions of the rows that were appended, in that order."""

    def __init__(self, objects: ObjectTable, sum_names: tuple[str, ...], entry_names: tuple[str, ...]) -> None:
        self._objects, self._sums = objects, ColumnTable(**dict.fromkeys(sum_names, float))
        self._entries = RaggedTable(code=np.int32, **dict.fromkeys(entry_names, float))

    def __len__(self) -> int:
        return self._sums.size

    def append_counts(self, space: ValueSpace, counts: ValueCounts) -> None:
        object_rows = self._objects.intern_values(space, counts.codes)
        costs = counts.lists.sum_rows(self._objects.get_ranges(object_rows)[1] + 1) * counts.lists.lengths
        if costs.sum() <= BLOCK_OBJECTS:
            self._append_block(counts, object_rows)
            return
        for block in split_into_blocks(costs, BLOCK_OBJECTS):
            start, stop = counts.lists.offsets[[block.start, block.stop]]
            rows = np.arange(block.start, block.stop)
            self._append_block(counts.take_rows(rows, counts.sample), object_rows[start:stop])

    def get_rows(self, rows: Array | slice) -> Contributions:
        """A slice must start at 0, and returns views."""
        return Contributions(self._sums.take_rows(rows), self._entries.take_rows(rows))

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes + self._entries.nbytes

    @abstractmethod
    def _append_block(self, counts: ValueCounts, object_rows: Array) -> None:
        """``object_rows`` has the row in the object table of each entry of ``counts``."""

    def _store_rows(self, row_count: int, sums: dict[str, Array], entry_rows: Array, **entries: Array) -> None:
        self._entries.append_rows(np.bincount(entry_rows, minlength=row_count), **entries)
        self._sums.append_columns(row_count, **sums)


class MatchContributions(ContributionTable):
    """Sums over all pairs of a row's labels, each with weight 1 / (label count - 1). A match counts on both sides.

    The sums are those of ``sum_matches``, and the entries those of ``CategoryCounter.count_symmetric``.
    """

    def __init__(self, matcher: Matcher, category_count: int) -> None:
        super().__init__(matcher.candidates.objects, SUM_NAMES, ("objects", "same", "margin"))
        self._matcher, self._category_count = matcher, category_count

    def _append_block(self, counts: ValueCounts, object_rows: Array) -> None:
        lists, row_count = counts.lists, counts.lists.row_count
        first, second = counts.list_entry_pairs()
        weights = counts.count.take(first) * counts.count.take(second)
        if len(repeated := (counts.count > 1).nonzero()[0]):
            repeats = counts.count.take(repeated)
            first, second = np.concatenate((first, repeated)), np.concatenate((second, repeated))
            weights = np.concatenate((weights, repeats * (repeats - 1) / 2))
        rows = lists.row_indices.take(first)
        weights /= counts.sizes.take(rows) - 1
        matches = self._matcher.match_rows(object_rows.take(first), object_rows.take(second))
        sums = {name: sum_by_index(rows, weights * values, row_count) for name, values in sum_matches(matches).items()}
        counter = CategoryCounter(matches, rows, weights, self._category_count)
        self._store_rows(row_count, sums, counter.cell_rows, code=counter.cell_categories, **counter.count_symmetric())


class CharacterContributions(ContributionTable):
    """Sums over the characters that some span covers. Spans are clipped to ``counts.text_lengths``, if those are set.

    A code is that of a set of categories in ``set_hashes``. ``end`` is a row's greatest offset.
    """

    def __init__(self, objects: ObjectTable, category_count: int, set_hashes: ValueEncoder[int]) -> None:
        super().__init__(objects, ("disagreements", "covered", "end"), ("margin",))
        self._category_hashes, self._set_hashes = hash_splitmix64(np.arange(category_count)).view(np.int64), set_hashes

    def _append_block(self, counts: ValueCounts, object_rows: Array) -> None:
        objects, row_count = self._objects, counts.lists.row_count
        entries, lengths = objects.get_entries(object_rows)
        groups = np.arange(len(lengths)).repeat(lengths)
        rows = counts.lists.row_indices.take(groups)
        starts, ends = objects["left"].take(entries).astype(np.int64), objects["right"].take(entries).astype(np.int64)
        if counts.text_lengths is not None:
            text_lengths = counts.text_lengths.take(rows)
            starts, ends = np.minimum(starts, text_lengths), np.minimum(ends, text_lengths)
        spans = Intervals(groups, starts, ends, objects["category"].take(entries))
        result = count_characters(counts, spans, self._category_hashes)
        hashes, hash_indices = np.unique(result.set_hashes, return_inverse=True)
        codes, new_hashes = self._set_hashes.preview_codes(hashes.tolist())
        self._set_hashes.add_values(new_hashes)
        last_offsets = np.zeros(row_count, np.int64)
        np.maximum.at(last_offsets, rows, ends)
        covered = sum_by_index(result.rows, result.margins, row_count)
        sums = {"disagreements": result.disagreements, "covered": covered, "end": last_offsets}
        self._store_rows(row_count, sums, result.rows, code=codes.take(hash_indices), margin=result.margins)

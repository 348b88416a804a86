"""Running counts over one QuestionLabels. A label changes them only through its own item."""

from typing import TYPE_CHECKING

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, GrowableArray, LazyArray, find_runs, find_unique, sum_nbytes
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.patterns import PatternTable
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.size_counts import SizeCounts
from agreegate.domain.subset_counts import SubsetCounts
from agreegate.stats.content_cache import ContentCache
from agreegate.stats.ragged import RaggedIndex

if TYPE_CHECKING:
    from agreegate.domain.projection import Projection
    from agreegate.stats.linearization import CoefficientResult

# An item's bit flags. Counts are kept per combination, so the common filters need no scan of the items.
TARGETED, PREVIOUSLY_LABELED, SINGLE = 1, 2, 4
DEPENDENT = 8  # two or more of its counted labels started from a prediction
FLAG_COMBINATIONS = 16
FIT_BYTES = 2_000  # one cached CoefficientResult
_MAX_LOOP_INDICES = 8
_MIN_VECTORS_FOR_SIZE_COUNTS = 2_000  # with fewer count vectors, a pass over them is as fast
_MAX_PAIRS_PER_ENTRY = 32  # of the count vectors; SizeCounts stores each distinct pair
_MAX_SIZE_COUNT_UPDATE = 20_000  # items; after a larger write, SizeCounts is built again


class LabelCounts:
    """The labels that count, of some annotators in one trial.

    ``response_patterns`` holds (annotator, value code) pairs and ``count_vectors`` (value code, count) pairs, each
    sorted by key. Both keep patterns that no item has any longer. The current labels of the annotator
    ``restored_code`` count in spite of a dated exclusion.
    """

    def __init__(
        self,
        projection: Projection,
        question_labels: QuestionLabels,
        trial: int,
        annotators: frozenset[int] | None,
        unassisted_only: bool = False,
        restored_code: int | None = None,
    ) -> None:
        self.question_labels = question_labels
        self.response_patterns, self.count_vectors = PatternTable(), PatternTable()
        self.repeat_totals = np.zeros(FLAG_COMBINATIONS, np.int64)
        self.item_totals = [0] * FLAG_COMBINATIONS  # the labelled items with each combination
        self.used_flags = {0}  # every combination that a labelled item has had
        # By the mask of flag combinations, then by metric and weights. They are dropped when the counts change.
        self.overall_fits: dict[int, dict[tuple[str, str | None], CoefficientResult]] = {}
        self.cumulative_fits: ContentCache[CoefficientResult] = ContentCache()  # by the pattern codes of their items
        self._projection = projection
        self._trial, self._unassisted_only = trial, unassisted_only
        self._restored_code = restored_code
        self._annotator_codes = None if annotators is None else np.fromiter(annotators, np.int64)
        self._dirty_items = [np.arange(question_labels.item_bound)]
        self._pattern_codes, self._last_timestamps = GrowableArray(np.int32, MISSING_CODE), GrowableArray(np.int64)
        self._first_timestamps = GrowableArray(np.int64, MISSING_TIMESTAMP)
        self._subset_counts: dict[str, SubsetCounts] = {}
        self._size_counts: SizeCounts | None = None
        self._refresh_count = 0
        self._has_repeats = False
        self._flags, self._repeats = GrowableArray(np.int8), LazyArray(np.int32)
        self._vector_codes, self._sizes = GrowableArray(np.int32), GrowableArray(np.int32)
        self._matching = GrowableArray(float)
        self._vector_item_counts = [GrowableArray(np.int32) for _ in range(FLAG_COMBINATIONS)]
        self._pattern_item_counts = [GrowableArray(np.int32) for _ in range(FLAG_COMBINATIONS)]
        self._annotator_labels = GrowableArray(np.int64, width=(FLAG_COMBINATIONS,))

    @property
    def pattern_codes(self) -> Array:
        """Per item, the code of its response pattern, or MISSING_CODE if it has no counted label."""
        return self._get_item_view(self._pattern_codes)

    @property
    def last_timestamps(self) -> Array:
        """Per item, the time of its latest counted label."""
        return self._get_item_view(self._last_timestamps)

    @property
    def first_timestamps(self) -> Array:
        """Per item, the time of its first counted label, or MISSING_TIMESTAMP."""
        return self._get_item_view(self._first_timestamps)

    @property
    def item_flags(self) -> Array:
        return self._get_item_view(self._flags)

    @property
    def repeats(self) -> Array:
        """Per item, how many labels these annotators gave it in trials after the first, excluding this trial."""
        return self._get_item_view(self._repeats)

    @property
    def vector_codes(self) -> Array:
        """Per response pattern, the code of its count vector."""
        return self._vector_codes.get_view(len(self.response_patterns))

    @property
    def sizes(self) -> Array:
        """Per count vector, its number of labels."""
        return self._sizes.get_view(len(self.count_vectors))

    @property
    def squared_count_sums(self) -> Array:
        """Per count vector, the sum of its squared counts."""
        return self._matching.get_view(len(self.count_vectors))

    def get_vector_item_counts(self, flags: int) -> Array:
        """Per count vector, how many items with exactly ``flags`` have it."""
        return self._vector_item_counts[flags].get_view(len(self.count_vectors))

    def get_pattern_item_counts(self, flags: int) -> Array:
        """Per response pattern, how many items with exactly ``flags`` have it."""
        return self._pattern_item_counts[flags].get_view(len(self.response_patterns))

    @property
    def annotator_labels(self) -> Array:
        """The number of counted labels, of shape (annotator_count, FLAG_COMBINATIONS)."""
        return self._annotator_labels.get_view(len(self._projection.annotators))

    @property
    def needs_rebuild(self) -> bool:
        """Whether edits have left so many unused patterns that rebuilding is cheaper."""
        return len(self.response_patterns) > 2 * self.question_labels.item_bound + 1000

    @property
    def nbytes(self) -> int:
        tables = (self.response_patterns, self.count_vectors, self._size_counts, *self._subset_counts.values())
        fit_bytes = FIT_BYTES * sum(map(len, [*self.overall_fits.values()])) + self.cumulative_fits.nbytes
        return sum_nbytes(self) + fit_bytes + sum(table.nbytes for table in tables if table is not None)

    def count_subsets(self, partition_name: str, subset_codes: Array) -> SubsetCounts:
        """Return running counts by ``subset_codes``, of shape (item_count,), cached under ``partition_name``.

        Only the items whose code differs from the previous call's are counted again.
        """
        counts = self._subset_counts.get(partition_name)
        if counts is None:
            counts = self._subset_counts[partition_name] = SubsetCounts()
            counts.subset_codes.get_view(len(subset_codes))[:] = subset_codes
            self._count_subset_items(counts, np.arange(len(subset_codes)), 1)
        elif len(moved := (counts.subset_codes.get_view(len(subset_codes)) != subset_codes).nonzero()[0]):
            self._count_subset_items(counts, moved, -1)
            counts.subset_codes.get_view(len(subset_codes))[moved] = subset_codes[moved]
            self._count_subset_items(counts, moved, 1)
        return counts

    def count_sizes(self) -> SizeCounts | None:
        """Return running sums by item size, or None where a pass over the count vectors costs less.

        Building them takes several such passes, so they are kept only for counts that a write has changed.
        """
        if self._size_counts is None and self._needs_size_counts():
            counts = SizeCounts(self.count_vectors, len(self.question_labels.label_values))
            for flags in sorted(flags for flags in self.used_flags if not flags & SINGLE):
                vectors = (item_counts := self.get_vector_item_counts(flags)).nonzero()[0]
                counts.add_items(np.full(len(vectors), flags), vectors, item_counts.take(vectors))
            self._size_counts = counts
        return self._size_counts

    def mark_dirty(self, items: Array) -> None:
        self._dirty_items.append(items)
        if len(self._dirty_items) > 4096:
            self._dirty_items = [find_unique(np.concatenate(self._dirty_items))]

    def refresh_counts(self) -> None:
        if not self._dirty_items:
            return
        items = self._dirty_items[0] if len(self._dirty_items) == 1 else find_unique(np.concatenate(self._dirty_items))
        self._dirty_items, self.overall_fits = [], {}
        if not self.question_labels.item_bound:
            return
        if len(items) > _MAX_SIZE_COUNT_UPDATE:
            self._size_counts = None
        self._refresh_count += 1
        for chunk in self.question_labels.split_items(items):
            self._recount_items(chunk)

    def get_counted_values(self, rows: Array) -> tuple[Array, Array]:
        """Return each row's counted value code and timestamp, in any trial; MISSING_CODE for other annotators."""
        annotator = rows["annotator"]
        if self._annotator_codes is None:
            return np.where(self._projection.is_counted.take(annotator), rows["counted_code"], MISSING_CODE), rows[
                "counted_at"
            ]
        is_selected = np.zeros(len(self._projection.annotators), bool)
        is_selected[self._annotator_codes] = True
        is_model = self._projection.is_model.take(annotator)
        codes = np.where(is_model, rows["answer"], rows["counted_code"])
        codes[~is_selected.take(annotator)] = MISSING_CODE
        return codes, np.where(is_model, rows["at"], rows["counted_at"])

    def _get_item_view(self, array: GrowableArray) -> Array:
        """Return ``array`` with shape (item_count,). For a question without labels it is read-only and unallocated."""
        item_count = len(self._projection.items)
        return array.get_view(item_count) if self.question_labels.item_bound else array.get_fill_view(item_count)

    def _needs_size_counts(self) -> bool:
        vectors, code_count = self.count_vectors, len(self.question_labels.label_values)
        if self._refresh_count < 2 or len(vectors) < _MIN_VECTORS_FOR_SIZE_COUNTS:
            return False
        return (
            self.question_labels.question.label_type.is_single_category
            and RaggedIndex(vectors.offsets).pair_count <= _MAX_PAIRS_PER_ENTRY * len(vectors.keys)
            and len(find_unique(self.sizes)) * code_count <= len(vectors.keys)
        )

    def _recount_items(self, items: Array) -> None:
        removed = self._count_items(items, -1)
        self._reload_items(items)
        added = self._count_items(items, 1)
        if self._size_counts is not None:
            flags, pattern_codes = np.concatenate((removed[0], added[0])), np.concatenate((removed[1], added[1]))
            signs, paired = np.repeat((-1, 1), (len(removed[0]), len(added[0]))), (flags & SINGLE) == 0
            self._size_counts.add_items(flags[paired], self.vector_codes.take(pattern_codes[paired]), signs[paired])

    def _reload_items(self, items: Array) -> None:
        (row_items, rows), attributes = self.question_labels.get_rows(items), self._projection.attributes
        (codes, timestamps), annotator, trial = self.get_counted_values(rows), rows["annotator"], rows["trial"]
        if self._restored_code is not None:
            is_restored = (annotator == self._restored_code) & (rows["answer"] != MISSING_CODE)
            codes[is_restored] = rows["answer"][is_restored]
        if self._unassisted_only:
            codes[rows["assisted"]] = MISSING_CODE
        pattern_codes, flags, first_timestamps = self.pattern_codes, self.item_flags, self.first_timestamps
        pattern_codes[items], first_timestamps[items] = MISSING_CODE, MISSING_TIMESTAMP
        flags[items] = self._projection.get_targeted_mask(items) * TARGETED if "sample" in attributes else 0
        if self._has_repeats:
            self._repeats.set_entries(len(flags), items, 0)
        if index := self.question_labels.guideline_index:
            flags[items] += (self._projection.first_guideline_index[items] < index) * np.int8(PREVIOUSLY_LABELED)
        mask = (codes != MISSING_CODE) & (trial == self._trial)
        if np.count_nonzero(mask) < len(mask):
            if len(repeated := row_items[(codes != MISSING_CODE) & (trial > 1) & ~mask]):
                starts, lengths = find_runs(repeated)
                self._repeats.set_entries(len(flags), repeated[starts], lengths)
                self._has_repeats = True
            row_items, annotator, codes, timestamps = row_items[mask], annotator[mask], codes[mask], timestamps[mask]
        if len(row_items):
            starts, lengths = find_runs(row_items)
            labelled, previous_count = row_items[starts], len(self.response_patterns)
            pattern_codes[labelled] = self.response_patterns.intern_patterns(starts, lengths, annotator, codes)
            timestamps = timestamps.copy()  # ufunc.at is faster than reduceat on short runs, but only when aligned
            for extremes, ufunc in ((first_timestamps, np.minimum), (self.last_timestamps, np.maximum)):
                extremes[labelled] = timestamps[starts]
                ufunc.at(extremes, row_items, timestamps)
            flags[labelled[lengths == 1]] += SINGLE
            if self.question_labels.assisted_label_count:
                flags[labelled[np.add.reduceat(rows["assisted"][mask], starts, dtype=np.int32) > 1]] += DEPENDENT
            if len(self.response_patterns) > previous_count:
                self._intern_count_vectors(np.arange(previous_count, len(self.response_patterns)))

    def _intern_count_vectors(self, pattern_codes: Array) -> None:
        entries, sizes = self.response_patterns.get_entries(pattern_codes)
        keys = (pattern_codes.repeat(sizes) << 32) | self.response_patterns.values[entries]
        keys.sort()
        run_starts, counts = find_runs(keys)
        cells = keys[run_starts]
        starts, lengths = find_runs(cells >> 32)
        vector_codes = self.count_vectors.intern_patterns(starts, lengths, cells & 0xFFFFFFFF, counts)
        self.vector_codes[pattern_codes] = vector_codes
        self.sizes[vector_codes], self.squared_count_sums[vector_codes] = (
            sizes,
            np.add.reduceat(counts * counts, starts),
        )

    def _count_items(self, items: Array, sign: int) -> tuple[Array, Array]:
        """Add ``items`` to the counts, or subtract them. Returns the flags and pattern codes of the labelled ones."""
        item_flags, pattern_codes = self.item_flags.take(items), self.pattern_codes.take(items)
        if self._has_repeats:
            np.add.at(self.repeat_totals, item_flags, sign * self.repeats[items].astype(np.int64))
        labelled = pattern_codes != MISSING_CODE
        item_flags, pattern_codes = item_flags[labelled], pattern_codes[labelled]
        for flags in find_unique(item_flags).tolist():
            selected = pattern_codes[item_flags == flags]
            self.used_flags.add(flags)
            self.item_totals[flags] += sign * len(selected)
            entries, _ = self.response_patterns.get_entries(selected)
            _add_at(self.get_pattern_item_counts(flags), selected, sign)
            _add_at(self.get_vector_item_counts(flags), self.vector_codes.take(selected), sign)
            _add_at(self.annotator_labels[:, flags], self.response_patterns.keys.take(entries), sign)
        for counts in self._subset_counts.values():
            self._count_subset_items(counts, items, sign)
        return item_flags, pattern_codes

    def _count_subset_items(self, counts: SubsetCounts, items: Array, sign: int) -> None:
        items = items[self.pattern_codes[items] != MISSING_CODE]
        if len(items):
            subsets = counts.subset_codes.get_view(len(self._projection.items))[items]
            counts.add_items(subsets, self.item_flags[items], self.vector_codes[self.pattern_codes[items]], sign)


def _add_at(counts: Array, indices: Array, sign: int) -> None:
    """Add ``sign`` to ``counts`` once for each of ``indices``. A loop is faster than ``np.add.at`` for a few."""
    if len(indices) > _MAX_LOOP_INDICES:
        np.add.at(counts, indices, counts.dtype.type(sign))
    else:
        for index in indices.tolist():
            counts[index] += sign

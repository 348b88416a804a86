"""The labels given to one question under one guideline version."""

import copy
import sys
from bisect import bisect
from typing import Self

import numpy as np

from agreegate.core.arrays import (
    MISSING_CODE,
    Array,
    GrowableArray,
    LazyArray,
    ValueEncoder,
    concatenate_ranges,
    find_runs,
    find_unique,
    sort_keys,
)
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.changes import Decision, LabelRows, take_label_rows
from agreegate.domain.questions import LabelValue, Question
from agreegate.domain.row_store import ROW, RowStore

# Whole rows copy several times faster as plain bytes than field by field.
_BYTES = np.dtype((np.void, ROW.itemsize))
_CHUNK_ROWS = 32_768  # merged at a time, which bounds the temporary memory and the time that a step holds the GIL
_READ_CHUNK_ROWS = 50_000
_BASE_BYTES = 2_000  # of the objects of a question without labels
_TIMESTAMP_ENTRY_BYTES = 64  # the key and the value of an entry in ``decided_at``, which ``frozen_at`` mostly shares


def build_label_keys(item: Array, annotator: Array, trial: Array) -> Array:
    """Return one key per label that sorts by item, annotator and trial."""
    keys: Array = np.left_shift(item, 25, dtype=np.int64)
    keys |= annotator
    keys <<= 7
    keys |= trial
    return keys


class QuestionLabels:
    """Each item's rows are contiguous, so that a change costs as much as that item's labels, not the project's."""

    def __init__(self, id: int, question: Question, version: str, guideline_index: int) -> None:
        self.id = id
        self.question = question
        self.version = version
        self.guideline_index = guideline_index  # into the project's guidelines
        self.label_values = ValueEncoder[LabelValue](
            question.categories if question.label_type.is_single_category else ()
        )
        self.item_bound = 0  # no item from this code on has a row
        self.assisted_label_count = 0
        self.lengths = LazyArray(np.int32)  # rows per item
        self.active_lengths = LazyArray(np.int32)  # those of them that are not withdrawn
        self.decided_codes = LazyArray(np.int32, MISSING_CODE)  # per item, the decided value's code
        self.frozen_at: dict[int, int] = {}  # the time of an item's first decision since it was last unfrozen
        self.decided_at: dict[int, int] = {}  # and of its latest
        self._starts = GrowableArray(np.int32)
        self._rows = RowStore()
        self._live_count = 0

    def get_rows(self, items: Array | None = None) -> tuple[Array, Array]:
        """Return the item of each row and the rows, for ``items`` or all; each item's by annotator and trial."""
        items = np.arange(self.item_bound) if items is None else items[items < self.item_bound]
        indices, lengths = self._find_indices(items)
        return items.repeat(lengths), self._rows.take_rows(indices)

    def find_rows(self, item: Array, annotator: Array, trial: Array) -> Array:
        """Return the row for each of these keys, blank where there is none."""
        row_items, rows = self.get_rows(find_unique(item))
        matches = np.zeros(len(item), ROW)
        matches["answer"] = matches["counted_code"] = MISSING_CODE
        matches["at"] = matches["counted_at"] = MISSING_TIMESTAMP
        if len(rows):
            stored = build_label_keys(row_items, rows["annotator"], rows["trial"])
            requested = build_label_keys(item, annotator, trial)
            indices = stored.searchsorted(requested)
            is_match = stored.take(indices, mode="clip") == requested
            matches.view(_BYTES)[is_match] = rows.view(_BYTES)[indices[is_match]]
        return matches

    def split_items(self, items: Array) -> list[Array]:
        """Split ``items`` into chunks with about ``_READ_CHUNK_ROWS`` rows, to bound the memory of ``get_rows``."""
        if len(items) < 2 or self._live_count <= _READ_CHUNK_ROWS:
            return [items]
        row_count = int(self.lengths.get_view(self.item_bound)[items[items < self.item_bound]].sum())
        return np.array_split(items, min(row_count // _READ_CHUNK_ROWS + 1, len(items)))

    def list_annotators(self, item: int) -> list[int]:
        """Return the annotator of each row of ``item``, in ascending order."""
        return self._rows.get_annotators(*self._get_range(item))

    def add_labels(self, labels: LabelRows) -> Array:
        """Apply ``labels``, and return the items that they change. A row with MISSING_TIMESTAMP removes its key."""
        if len(labels.item) == 1 and self._insert_first_label(labels):
            items = labels.item
        elif len(labels.item) <= _CHUNK_ROWS:
            items = self._merge_labels(labels)
        else:
            # Keys without gaps sort faster. Each chunk is sorted again, by trial too.
            order = sort_keys(labels.item * np.int64(labels.annotator.max() + 1) + labels.annotator)[0]
            for start in range(0, len(order), _CHUNK_ROWS):
                self._merge_labels(take_label_rows(labels, order[start : start + _CHUNK_ROWS]))
            items = find_unique(labels.item)
        if self._rows.row_count > 1.25 * self._live_count + 10_000:
            self.compact_rows()
        return items

    def compact_rows(self) -> None:
        """Free the rows that later ones replaced."""
        if self._rows.row_count > self._live_count:
            starts = self._starts.get_view(self.item_bound)
            items = starts.argsort(kind="stable")
            chunks = np.array_split(items, self._live_count // _CHUNK_ROWS + 1)
            self._rows.keep_rows(self._find_indices(chunk)[0] for chunk in chunks)
            lengths = self.lengths.get_view(self.item_bound).take(items)
            starts[items] = lengths.cumsum(dtype=np.int32) - lengths

    def apply_decision(self, decision: Decision) -> None:
        self.decided_codes.set_entries(decision.item + 1, decision.item, decision.value_code)
        self.decided_at[decision.item] = decision.timestamp
        if decision.value_code != MISSING_CODE:
            self.frozen_at.setdefault(decision.item, decision.timestamp)
        elif decision.unfreezes:
            self.frozen_at.pop(decision.item, None)

    def copy(self) -> Self:
        """Return an independent copy, which shares only ``question``."""
        duplicate = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, GrowableArray | ValueEncoder | RowStore | dict):
                setattr(duplicate, name, value.copy())
        return duplicate

    @property
    def nbytes(self) -> int:
        value_bytes = self.label_values.nbytes + self.question.label_type.cache_nbytes
        arrays = (self._rows, self._starts, self.lengths, self.active_lengths, self.decided_codes)
        decision_bytes = sys.getsizeof(self.frozen_at) + sys.getsizeof(self.decided_at)
        decision_bytes += _TIMESTAMP_ENTRY_BYTES * len(self.decided_at)
        return _BASE_BYTES + sum(array.nbytes for array in arrays) + decision_bytes + value_bytes

    def _merge_labels(self, labels: LabelRows) -> Array:
        items = find_unique(labels.item)
        row_items, old = self.get_rows(items)
        keys = build_label_keys(labels.item, labels.annotator, labels.trial)
        rows, current, counted = _as_rows(labels), labels.current, labels.counted
        if len(old):
            all_true = np.ones(len(old), bool)
            keys = np.concatenate((build_label_keys(row_items, old["annotator"], old["trial"]), keys))
            rows = np.concatenate((old.view(_BYTES), rows))
            current, counted = np.concatenate((all_true, current)), np.concatenate((all_true, counted))
        order, keys = sort_keys(keys)
        if (keys[1:] != keys[:-1]).all():
            merged = rows.take(order).view(ROW)
        else:
            run_starts, _ = find_runs(keys)
            keys = keys[run_starts]
            merged = rows.take(_find_last_rows(current, order, run_starts)).view(ROW)
            counted_rows = rows.take(_find_last_rows(counted, order, run_starts)).view(ROW)
            merged["counted_code"], merged["counted_at"] = counted_rows["counted_code"], counted_rows["counted_at"]
        row_items = np.right_shift(keys, 32, out=keys)
        if (labels.timestamp == MISSING_TIMESTAMP).any():
            is_present = merged["at"] != MISSING_TIMESTAMP
            row_items, merged = row_items[is_present], merged.view(_BYTES)[is_present].view(ROW)
            for lengths in (self.lengths, self.active_lengths):
                lengths.set_entries(int(items[-1]) + 1, items, 0)
        self.assisted_label_count += int(np.count_nonzero(merged["assisted"]) - np.count_nonzero(old["assisted"]))
        self._live_count += len(merged) - len(old)
        self._append_rows(row_items, merged)
        return items

    def _find_indices(self, items: Array) -> tuple[Array, Array]:
        """Return the concatenated indices in ``_rows`` of the rows of ``items``, and each item's row count."""
        lengths = self.lengths.get_view(self.item_bound)[items]
        return concatenate_ranges(self._starts.get_view(self.item_bound)[items], lengths), lengths

    def _get_range(self, item: int) -> tuple[int, int]:
        """Return the index in ``_rows`` of the first row of ``item``, and its row count."""
        if item >= self.item_bound:
            return 0, 0
        return self._starts.get_view(self.item_bound).item(item), self.lengths.get_view(self.item_bound).item(item)

    def _insert_first_label(self, labels: LabelRows) -> bool:
        """Apply the only row of ``labels`` and return True, if it is its annotator's first label for its item.

        Scalar operations take a third of the time of the vectorized merge.
        """
        item, annotator, trial, code, at, position, _, is_counted, is_assisted = map(np.ndarray.item, labels[1:])
        old_start, old_count = self._get_range(item)
        annotators = self._rows.get_annotators(old_start, old_count)
        if annotator in annotators or code == MISSING_CODE or at == MISSING_TIMESTAMP:
            return False
        bound = self.item_bound = max(self.item_bound, item + 1)
        self._starts.get_view(bound)[item] = self._rows.row_count
        row = (at, at, code, code if is_counted else MISSING_CODE, annotator, position, trial, is_assisted)
        self._rows.append_with_row(old_start, old_count, bisect(annotators, annotator), row)
        self.lengths.set_entries(bound, item, old_count + 1)
        self.active_lengths.set_entries(bound, item, self.active_lengths.get_view(bound).item(item) + 1)
        self.assisted_label_count += is_assisted
        self._live_count += 1
        return True

    def _append_rows(self, row_items: Array, rows: Array) -> None:
        if not len(rows):
            return
        layout = find_runs(row_items)
        items = row_items[layout[0]]
        self.item_bound = max(self.item_bound, int(items[-1]) + 1)
        self._starts.get_view(self.item_bound)[items] = layout[0] + self._rows.row_count
        self.lengths.set_entries(self.item_bound, items, layout[1])
        has_answer = rows["answer"] != MISSING_CODE
        answered = layout[1] if has_answer.all() else np.add.reduceat(has_answer, layout[0], dtype=np.int32)
        self.active_lengths.set_entries(self.item_bound, items, answered)
        self._rows.append_rows(rows)


def _as_rows(labels: LabelRows) -> Array:
    rows = np.empty(len(labels.item), ROW)
    rows["annotator"], rows["trial"], rows["position"] = labels.annotator, labels.trial, labels.position
    rows["answer"], rows["at"] = labels.value_code, labels.timestamp
    rows["counted_code"], rows["counted_at"] = (
        np.where(labels.counted, labels.value_code, MISSING_CODE),
        labels.timestamp,
    )
    rows["assisted"] = labels.assisted
    return rows.view(_BYTES)


def _find_last_rows(mask: Array, order: Array, run_starts: Array) -> Array:
    """Return the last row in ``mask`` of each run of ``order``, or the run's first row if it has none."""
    latest = np.maximum.reduceat(np.where(mask[order], order, 0), run_starts)
    indices: Array = np.maximum(latest, np.minimum.reduceat(order, run_starts))
    return indices

"""Resolves precedence among the labels with the same item, question, annotator, version and trial."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, find_unique
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.question_labels import QuestionLabels, build_label_keys

_MAX_SCALAR_ROWS = 16  # up to this row count, vectorizing costs more than it saves


class Outcome(IntEnum):
    CREATED = 0
    UPDATED = 1
    WITHDRAWN = 2
    UNCHANGED = 3
    NO_LABEL = 4
    SUPERSEDED = 5  # unchanged, because a newer label has a different value


class IncomingLabels(NamedTuple):
    """Labels for one QuestionLabels, in order of arrival. Each array has shape (row_count,)."""

    item: Array
    annotator: Array
    trial: Array
    value_code: Array
    timestamp: Array
    overrides: Array


class PrecedenceResult(NamedTuple):
    """Each array has shape (row_count,)."""

    outcomes: Array
    is_current: Array
    is_counted: Array
    conflicts: list[tuple[int, int]]  # (later, earlier) rows with the same key and timestamp but different values


def resolve_precedence(
    labels: QuestionLabels,
    incoming: IncomingLabels,
    now: int | Array,
    is_counted: Callable[[int], bool],
    excluded_from: Array | None = None,
) -> PrecedenceResult:
    """Return the effect of each ``incoming`` label on the stored ``labels``.

    ``now`` is a scalar, or has shape (row_count,). ``excluded_from`` is the projection's."""
    size = len(incoming.item)
    result = PrecedenceResult(np.zeros(size, np.int8), np.zeros(size, bool), np.zeros(size, bool), [])
    if size > _MAX_SCALAR_ROWS:
        rows = _resolve_trivial_rows(labels, incoming, result)
        incoming = IncomingLabels(*(column[rows] for column in incoming))
    else:
        rows = np.arange(size)
    arrival_times = now[rows] if isinstance(now, np.ndarray) else np.full(len(rows), now)
    _resolve_rows(_FreezeRule(labels, is_counted, excluded_from), labels, incoming, rows, result, arrival_times)
    return result


def mask_rows_after_stored(incoming: IncomingLabels, is_stored: Array) -> Array:
    """Mask the labels that follow a stored one with the same key. ``is_stored`` has at least one True."""
    keys, stored_rows = build_label_keys(incoming.item, incoming.annotator, incoming.trial), is_stored.nonzero()[0]
    stored_keys, first_indices = np.unique(keys[stored_rows], return_index=True)
    indices = stored_keys.searchsorted(keys).clip(max=len(stored_keys) - 1)
    mask: Array = (stored_keys[indices] == keys) & (stored_rows[first_indices[indices]] < np.arange(len(keys)))
    return mask


def _resolve_trivial_rows(labels: QuestionLabels, incoming: IncomingLabels, result: PrecedenceResult) -> Array:
    """Resolve, vectorized, the labels that are new or identical to the stored ones. Return the remaining rows."""
    is_trivial = (incoming.value_code != MISSING_CODE) & ~_mask_duplicate_keys(incoming)
    is_new = is_trivial.copy()
    if incoming.item.min() < labels.item_bound:
        stored = labels.find_rows(incoming.item, incoming.annotator, incoming.trial)
        is_new &= stored["at"] == MISSING_TIMESTAMP
        is_trivial &= is_new | ((stored["answer"] == incoming.value_code) & (stored["at"] == incoming.timestamp))
        result.outcomes[~is_new] = Outcome.UNCHANGED
    if labels.frozen_at:
        is_trivial &= ~np.fromiter(map(labels.frozen_at.__contains__, incoming.item.tolist()), bool, len(is_trivial))
    result.is_current[:] = result.is_counted[:] = is_new
    remaining_rows: Array = (~is_trivial).nonzero()[0]
    return remaining_rows


def _mask_duplicate_keys(incoming: IncomingLabels) -> Array:
    """Return a mask of the labels that share their item, annotator and trial with another."""
    columns = incoming.item, incoming.annotator, incoming.trial
    sorted_keys = build_label_keys(*columns)
    sorted_keys.sort()
    duplicate_keys = sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]
    if not len(duplicate_keys):
        return np.zeros(len(sorted_keys), bool)
    return np.isin(build_label_keys(*columns), duplicate_keys)


def _resolve_rows(
    rule: _FreezeRule,
    labels: QuestionLabels,
    incoming: IncomingLabels,
    rows: Array,
    result: PrecedenceResult,
    arrival_times: Array,
) -> None:
    """Resolve ``incoming`` sequentially. ``rows`` holds each label's index in ``result``."""
    stored_items, stored = labels.get_rows(find_unique(incoming.item))
    stored_keys = zip(stored_items.tolist(), stored["annotator"].tolist(), stored["trial"].tolist(), strict=True)
    stored_labels = zip(stored["answer"].tolist(), stored["at"].tolist(), stored["counted_code"].tolist(), strict=True)
    states = dict(zip(stored_keys, stored_labels, strict=True))
    first_rows: dict[tuple[int, int, int, int], tuple[int, int]] = {}
    columns = zip(rows.tolist(), arrival_times.tolist(), *(column.tolist() for column in incoming), strict=True)
    for row, now, item, annotator, trial, code, labeled_at, overrides in columns:
        first_row, first_code = first_rows.setdefault((item, annotator, trial, labeled_at), (row, code))
        if first_code != code:
            result.conflicts.append((row, first_row))

        key = item, annotator, trial
        old_code, old_time, counted_code = states.get(key, (MISSING_CODE, MISSING_TIMESTAMP, MISSING_CODE))
        time = now if labeled_at == MISSING_TIMESTAMP else labeled_at
        # A repeat with a new timestamp is stored, so that it supersedes an older edit that has not arrived yet.
        is_changed = code != old_code or labeled_at not in (MISSING_TIMESTAMP, old_time)
        is_counted = is_current = is_changed and (overrides or time >= old_time)
        if item in labels.frozen_at:
            # Resending a label that was withdrawn before the item's decision must not make it count.
            is_eligible = (is_current or old_time >= labels.frozen_at[item]) and counted_code == MISSING_CODE
            is_counted = is_eligible and code != MISSING_CODE and rule.accept_label(*key, time, is_current)
        states[key] = (*((code, time) if is_current else (old_code, old_time)), code if is_counted else counted_code)
        result.outcomes[row] = _get_outcome(old_code, code) if is_current or code == old_code else Outcome.SUPERSEDED
        result.is_current[row], result.is_counted[row] = is_current, is_counted


def _get_outcome(old: int, new: int) -> Outcome:
    if old == new:
        return Outcome.UNCHANGED
    return Outcome.WITHDRAWN if new == MISSING_CODE else Outcome.CREATED if old == MISSING_CODE else Outcome.UPDATED


class _FreezeRule:
    """After a decision, an annotator's first label counts only if it predates it or the item has under two labels."""

    def __init__(self, labels: QuestionLabels, is_counted: Callable[[int], bool], excluded_from: Array | None) -> None:
        self._labels, self._is_counted = labels, is_counted
        self._excluded_from = () if excluded_from is None else excluded_from
        self._counts: dict[tuple[int, int], int] = {}  # of counted labels, by item and trial

    def accept_label(self, item: int, annotator: int, trial: int, timestamp: int, is_current: bool) -> bool:
        if annotator < len(self._excluded_from) and timestamp >= self._excluded_from[annotator]:
            return False
        if (item, trial) not in self._counts:
            _, rows = self._labels.get_rows(np.array([item]))
            annotators = rows["annotator"][(rows["counted_code"] != MISSING_CODE) & (rows["trial"] == trial)]
            self._counts[item, trial] = sum(map(self._is_counted, annotators.tolist()))
        is_accepted = timestamp < self._labels.frozen_at[item] or (is_current and self._counts[item, trial] < 2)
        if is_accepted and self._is_counted(annotator):
            self._counts[item, trial] += 1
        return is_accepted

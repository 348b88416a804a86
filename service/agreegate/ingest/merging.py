"""Plans the label rows and tool histories that result from merging one annotator into another."""

from collections.abc import Callable

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, find_unique
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.changes import LabelRows, take_label_rows
from agreegate.domain.label_states import build_absent_rows, build_state_rows, concatenate_label_rows
from agreegate.domain.question_labels import QuestionLabels, build_label_keys
from agreegate.ingest.connectors.history import History


def plan_merged_labels(
    labels: QuestionLabels, log_rows: list[LabelRows], source: int, target: int, position: int
) -> LabelRows | None:
    """Return the rows that move the labels of ``source`` to ``target``, or None if ``source`` has none.

    Per item and trial, the current label and the counted label are chosen separately, so a frozen label stays frozen.
    ``log_rows`` has every row of both ids. Superseded labels move too, since a dated exclusion can make one count.
    """
    if not log_rows:
        return None
    log = concatenate_label_rows(log_rows)
    row_items, rows = labels.get_rows(find_unique(log.item[log.annotator == source]))
    is_source = rows["annotator"] == source
    if not is_source.any():
        return None
    items, moved = row_items[is_source], rows[is_source]
    removed = build_absent_rows(moved["annotator"], moved["trial"])
    stored = labels.find_rows(items, np.full(len(items), target), moved["trial"])
    is_current = _mask_preferred(moved, stored, "answer", "at")
    is_counted = _mask_preferred(moved, stored, "counted_code", "counted_at")
    merged = moved.copy()
    merged["annotator"] = target
    for field in ("answer", "at", "assisted", "position"):
        merged[field] = np.where(is_current, moved[field], stored[field])
    for field in ("counted_code", "counted_at"):
        merged[field] = np.where(is_counted, moved[field], stored[field])
    keys = build_label_keys(items, merged["annotator"], merged["trial"])
    superseded = _list_counted_history(log, source, target, position)
    superseded_keys = build_label_keys(superseded.item, superseded.annotator, superseded.trial)
    indices = keys.searchsorted(superseded_keys).clip(max=len(keys) - 1)
    is_earlier = (keys[indices] == superseded_keys) & (superseded.timestamp < merged["counted_at"][indices])
    is_changed = is_current | is_counted
    is_changed[indices[is_earlier]] = True
    parts = [
        build_state_rows(labels.id, items, removed, position),
        take_label_rows(superseded, is_earlier),
        build_state_rows(labels.id, items[is_changed], merged[is_changed], position),
    ]
    return concatenate_label_rows(parts)


def _list_counted_history(rows: LabelRows, source: int, target: int, position: int) -> LabelRows:
    """Return both ids' ``rows`` that a dated exclusion can count, by timestamp, as non-current rows of ``target``."""
    rows = take_label_rows(rows, rows.counted & np.isin(rows.annotator, (source, target)))
    keys = build_label_keys(rows.item, rows.annotator, rows.trial)
    order = keys.argsort(kind="stable")
    rows = take_label_rows(rows, order)
    # A row never counts if a later row of its key, such as a removal, has the same or an earlier timestamp.
    key_ranks, time_ranks = (np.unique(column, return_inverse=True)[1] for column in (keys[order], rows.timestamp))
    ranks = key_ranks * len(order) + time_ranks
    is_countable = rows.timestamp != MISSING_TIMESTAMP
    is_countable[:-1] &= ranks[:-1] < np.minimum.accumulate(ranks[::-1])[::-1][1:]
    rows = take_label_rows(rows, is_countable)
    rows = take_label_rows(rows, np.lexsort((rows.annotator == target, rows.timestamp)))
    return rows._replace(
        annotator=np.full_like(rows.annotator, target),
        position=np.full_like(rows.position, position),
        current=np.zeros_like(rows.current),
    )


def _mask_preferred(moved: Array, stored: Array, code_field: str, time_field: str) -> Array:
    """Mask the rows where ``moved`` replaces ``stored``: a label replaces a withdrawal, otherwise the later one."""
    has_moved, has_stored = moved[code_field] != MISSING_CODE, stored[code_field] != MISSING_CODE
    mask: Array = np.where(has_moved == has_stored, moved[time_field] > stored[time_field], has_moved)
    return mask


def merge_history_authors(history: History, resolve_id: Callable[[str], str]) -> None:
    """Replace the merged ids in ``history``, and combine its written labels as ``plan_merged_labels`` does.

    Otherwise deleting one id's annotation would withdraw the label that the other id's annotation still supplies.
    """
    for record in history.records.values():
        record.author = resolve_id(record.author)
    if any(resolve_id(rating[0]) != rating[0] for rating in history.ratings):
        ordered = sorted(history.ratings, key=lambda row: (row[3] is not None, row[4], resolve_id(row[0]) == row[0]))
        latest = {(resolve_id(author), version, name): (value, at) for author, version, name, value, at in ordered}
        history.ratings = [key + rating for key, rating in latest.items()]

"""Compensating log rows, which set a label's state regardless of precedence."""

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.changes import LabelRows
from agreegate.domain.row_store import ROW


def concatenate_label_rows(parts: list[LabelRows]) -> LabelRows:
    return LabelRows(parts[0].question_id, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))


def apply_dated_exclusions(rows: LabelRows, excluded_from: Array) -> LabelRows:
    """An edit or withdrawal from ``excluded_from[annotator]`` on leaves the earlier label counted."""
    return rows._replace(counted=rows.counted & (rows.timestamp < excluded_from[rows.annotator]))


def build_absent_rows(annotator: Array, trial: Array) -> Array:
    """Return the ``ROW`` records that remove these keys. Unlike a withdrawal, they leave no timestamp."""
    blank = np.zeros(1, ROW)
    blank["answer"] = blank["counted_code"] = MISSING_CODE
    blank["at"] = blank["counted_at"] = MISSING_TIMESTAMP
    rows = blank.repeat(len(annotator))
    rows["annotator"], rows["trial"] = annotator, trial
    return rows


def build_state_rows(question_id: int, items: Array, rows: Array, position: int) -> LabelRows:
    """Return the log rows that set each key to its ``ROW`` record. Both arrays have shape (key_count,).

    A key whose counted label is not its current one takes a second log row.
    """
    is_split = (rows["answer"] != rows["counted_code"]) | (rows["at"] != rows["counted_at"])
    split = is_split.nonzero()[0]
    indices = np.concatenate((np.arange(len(rows)), split))
    return LabelRows(
        question_id,
        items.take(indices),
        rows["annotator"].take(indices),
        rows["trial"].take(indices),
        np.concatenate((rows["answer"], rows["counted_code"][split])),
        np.concatenate((rows["at"], rows["counted_at"][split])),
        np.full(len(indices), position, np.int32),
        np.arange(len(indices)) < len(rows),
        np.concatenate((~is_split, np.ones(len(split), bool))),
        rows["assisted"].take(indices),
    )

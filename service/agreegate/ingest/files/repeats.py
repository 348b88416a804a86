"""Handles rows that share an item and annotator: they hold several questions, or one selected category each."""

import numpy as np

from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn, find_runs, find_unique
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.cell_parser import split_members
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import Table, get_filled_mask, normalize_header

_KEY_FIELDS = ("item", "annotator", "question", "trial", "guideline", "labeled_at")


def find_question_column(table: Table, fields: dict[str, int], unused: list[int], options: ReadOptions) -> int | None:
    """Return the column that distinguishes repeated rows, if it contains the name of a known question."""
    questions = {normalize_header(name) for name in (*options.question_names, options.question) if name} - {"label"}
    if not questions or "question" in fields or "question" in options.columns:
        return None
    for index in _find_key_columns(table, fields, unused):
        if any(normalize_header(str(value)) in questions for value in table.get_column(index).values):
            return index
    return None


def check_unique_rows(table: Table, fields: dict[str, int], unused: list[int]) -> None:
    """Raise InvalidInputError if rows repeat an item and annotator, and differ in one of the columns ``unused``."""
    for index in _find_key_columns(table, fields, unused):
        title = table.header[index]
        table.raise_invalid_input(
            t"Rows repeat an item and differ in the column {title!r}. If it names the question, use "
            t"`column=question:{title}`; if a repeat, `column=trial:{title}`; otherwise `ignore_column={title}`."
        )


def merge_selected_categories(batch: Batch, options: ReadOptions) -> bool:
    """Where rows each hold one category of a multi-label value, give each the whole value. Return whether any did."""
    names = batch.question.values if batch.question is not None else []
    is_multilabel = [options.get_scale(name).is_multi_category for name in (*names, None)]
    if not any(is_multilabel) or not len(batch):
        return False
    selected = get_filled_mask(batch.label)
    if batch.question is not None:
        selected &= np.array(is_multilabel)[batch.question.codes]
    values, rows = batch.label.values, selected.nonzero()[0]
    codes = find_unique(batch.label.codes[rows])
    if not len(rows) or any(split_members(values[code]) != (values[code],) for code in codes):
        return False
    keys = _combine_keys([getattr(batch, name) for name in _KEY_FIELDS])[rows]
    rows = rows[keys.argsort(kind="stable")]
    starts, lengths = find_runs(np.sort(keys))
    if lengths.max() == 1:
        return False
    cells = batch.label.to_list()
    for start, length in zip(starts[lengths > 1].tolist(), lengths[lengths > 1].tolist(), strict=True):
        group = rows[start : start + length].tolist()
        merged = tuple(sorted({cells[row] for row in group}))
        for row in group:
            cells[row] = merged
    batch.label = EncodedColumn.from_values(cells)
    return True


def _find_key_columns(table: Table, fields: dict[str, int], unused: list[int]) -> list[int]:
    """Return those of ``unused`` that make the rows unique, if over a tenth of the rows repeat another's key."""
    if not unused or "item" not in fields or "labeled_at" in fields:
        return []
    rows = table.get_column(fields["item"]).codes != MISSING_CODE
    keys = _combine_keys([table.get_column(fields[name]) for name in _KEY_FIELDS if name in fields])[rows]
    if len(find_unique(keys)) >= 0.9 * len(keys):
        return []
    return [
        index
        for index in unused
        if table.header[index]
        and len((column := table.get_column(index)).values) <= min(limits.QUESTIONS, len(keys) / 2)
        and len(find_unique(_combine_keys([keys, column.codes[rows]]))) >= 0.98 * len(keys)
    ]


def _combine_keys(columns: list[EncodedColumn | Array | None]) -> Array:
    """Return one integer per row, equal where all ``columns`` are. A column that is None is skipped."""
    keys = np.zeros(1, np.int64)
    for column in columns:
        if column is not None:
            codes = column.codes + 1 if isinstance(column, EncodedColumn) else np.unique(column, return_inverse=True)[1]
            if keys.max(initial=0) >= 2**31:
                keys = np.unique(keys, return_inverse=True)[1]
            keys = keys * (int(codes.max(initial=0)) + 1) + codes
    return keys

"""Converts a table with a known layout to a batch, which has one row per label."""

from typing import Any

import numpy as np

from agreegate.core.arrays import Array, EncodedColumn
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.cell_parser import casefold_text
from agreegate.ingest.files.dates import read_timestamps
from agreegate.ingest.files.fields import get_declared_name, read_field
from agreegate.ingest.files.layout_counts import TOTALS
from agreegate.ingest.files.layout_detection import Layout, validate_name
from agreegate.ingest.files.structured_cells import is_object_cell
from agreegate.ingest.files.table import (
    Table,
    check_size,
    concatenate_columns,
    fill_missing,
    get_filled_mask,
    mask_column,
    select_rows,
    take_column_rows,
    take_values,
)
from agreegate.ingest.files.text_labels import find_text_rows, is_label_export, read_text_labels

_SUMMARIES = TOTALS - {"all"} | {"mean", "average", "median", "sd", "kappa", "agreement"}
_SUMMARIES |= {"一致率", "平均", "平均值", "均值"}
_ITEM_ATTRIBUTES = ("group", "sample", "text", "gold", "stratum")


def to_batch(layout: Layout) -> Batch:
    """Convert ``layout.table``, and append to its notes and ignored columns. Raises if any row is invalid."""
    table, fields, options = layout.table, layout.fields, layout.options
    used = {*fields.values(), *(label.index for label in layout.labels)}
    unused = [index for index in range(len(table.header)) if index not in used]
    table.ignored += [table.get_title(i) for i in unused if table.header[i] or table.get_column(i).values]

    is_skipped = _find_repeated_headers(table, fields) | _find_summary_rows(table, fields)
    body = ~is_skipped if is_skipped.any() else None

    def read_column(name: str, index: int) -> EncodedColumn:
        column = table.get_column(index) if body is None else mask_column(table.get_column(index), body)
        return read_field(table, name, column, table.get_title(index), options)

    times = read_timestamps(table, fields["labeled_at"], options, body) if "labeled_at" in fields else None
    for label in layout.labels:
        table.get_column(label.index)  # cached; encoded while another thread still encodes the item ids
    columns = {name: read_column(name, index) for name, index in fields.items() if name not in ("labeled_at", "gold")}

    def read_labels(name: str, index: int, question: str | None = None) -> EncodedColumn:
        is_text = find_text_rows(options, question, columns.get("question"), len(table)) & ~is_skipped
        if not is_text.any():
            return read_column(name, index)
        texts = read_field(
            table, name, read_text_labels(table, index, name == "label"), table.get_title(index), options
        )
        return select_rows(is_text, texts, read_column(name, index))

    labels = [read_labels("label", label.index, label.question) for label in layout.labels]
    if "text" in fields and _needs_verbatim_texts(layout, labels):
        texts = read_text_labels(table, fields["text"], is_label=False)
        columns["text"] = select_rows(get_filled_mask(columns["text"]), texts, columns["text"])
    if "gold" in fields:
        columns["gold"] = read_labels("gold", fields["gold"])
    if "item" not in columns:
        columns["item"] = EncodedColumn.from_values(f"line {line}" for line in table.line.tolist())
    batch = _unpivot_columns(layout, columns, times, labels)
    table.errors.raise_errors()
    return batch


def _needs_verbatim_texts(layout: Layout, labels: list[EncodedColumn]) -> bool:
    """Trimming would shift the offsets of spans, and our own export of structured labels escapes its texts."""
    if is_label_export(layout.table) and any(row.label_type.is_structured for row in layout.options.questions):
        return True
    return any(is_object_cell(cell) for column in labels for cell in column.values)


def _find_summary_rows(table: Table, fields: dict[str, int]) -> Array:
    """Return the mask of trailing rows of sums and means, which would otherwise be read as outlying items."""
    is_summary = np.zeros(len(table), bool)
    if "item" in fields and "annotator" not in fields:
        item = table.get_column(fields["item"])
        for row in get_filled_mask(item).nonzero()[0][:-10:-1].tolist():
            if casefold_text(str(item[row])).rstrip(":") not in _SUMMARIES:
                break
            is_summary[row] = True
            table.add_note(t"Skipped the row {item[row]!r} on line {table.line[row]}.")
    return is_summary


def _find_repeated_headers(table: Table, fields: dict[str, int]) -> Array:
    """Return the mask of rows that repeat the header, as in concatenated files."""
    is_header = np.full(len(table), len(fields) > 0)
    for index in sorted({*fields.values(), len(table.header) - 1}, key=lambda index: index != fields.get("annotator")):
        column = table.get_column(index)
        if table.header[index]:
            spellings = [table.header[index], "\ufeff" + table.header[index]]
            codes = [column.values.index(text) for text in spellings if text in column.values]
            is_header &= np.isin(column.codes, codes)
        if not is_header.any():
            return is_header
    table.add_note(t"Skipped the header where it is repeated, first on line {table.line[is_header][0]}.")
    return is_header


def _unpivot_columns(
    layout: Layout, columns: dict[str, EncodedColumn], times: Array | None, labels: list[EncodedColumn]
) -> Batch:
    """Return a row for each label, and one for each row that has none but describes its item."""
    table, options = layout.table, layout.options
    filled = [get_filled_mask(column) for column in labels]
    has_label, has_attribute = np.zeros(len(table), bool), np.zeros(len(table), bool)
    for mask in filled:
        has_label |= mask
    for name, column in columns.items():
        if name.partition(":")[0] in _ITEM_ATTRIBUTES:
            has_attribute |= get_filled_mask(column)
    has_item = get_filled_mask(columns["item"])
    table.add_error(has_label & ~has_item, t"This row has a label but no item.")
    if options.items_only:
        table.add_error(has_attribute & ~has_item, t"This row has no item.")
        has_attribute = has_item
    if "annotator" in columns:
        lacks_annotator = has_label & ~get_filled_mask(columns["annotator"])
        if options.annotator:
            annotator = validate_name(table, options.annotator)
            columns["annotator"] = fill_missing(columns["annotator"], annotator, np.ones(len(table), bool))
        else:
            table.add_error(lacks_annotator, t"This row has a label but no annotator.")
        if blank_count := np.count_nonzero(~has_label & has_item & get_filled_mask(columns["annotator"])):
            table.add_note(t"Rows whose label is blank, and so not counted: {blank_count:,}.")

    source: Array
    if len(labels) == 1 and has_label.all():
        line, label, source = table.line, labels[0], np.zeros(len(table), np.int32)
    else:
        groups = [mask.nonzero()[0] for mask in (*filled, has_attribute & has_item & ~has_label)]
        check_size(sum(map(len, groups)))
        rows = np.concatenate(groups)
        order = rows.argsort(kind="stable")
        cells = [EncodedColumn(column.values, column.codes[groups[index]]) for index, column in enumerate(labels)]
        cells.append(EncodedColumn.from_constant(None, len(groups[-1])))
        label = take_column_rows(concatenate_columns(cells), order)
        rows, source = rows[order], np.arange(len(groups)).repeat(list(map(len, groups)))[order]
        columns = {name: take_column_rows(column, rows) for name, column in columns.items()}
        line, times = table.line[rows], None if times is None else times[rows]
        if "annotator" in columns:
            columns["annotator"] = mask_column(columns["annotator"], get_filled_mask(label))

    if "annotator" not in columns:
        columns["annotator"] = take_values([*(column.annotator for column in layout.labels), None], source)
    if any(column.question for column in layout.labels):
        columns["question"] = take_values([*(column.question for column in layout.labels), None], source)
    question = options.question and get_declared_name(validate_name(table, options.question), options)
    for name, default in (("question", question), ("guideline", options.guideline)):
        if default:
            columns[name] = fill_missing(columns.get(name), default, np.ones(len(line), bool))
    trial = columns.pop("trial", None)
    strata = {name: columns.pop(name) for name in list(columns) if name.startswith("stratum:")}
    if any(name.count(":") > 1 for name in strata):
        table.raise_invalid_input("A stratum's key must not contain a colon.")
    remaining: dict[str, Any] = columns
    return Batch(
        **remaining,
        label=label,
        strata={validate_name(table, name.removeprefix("stratum:")): column for name, column in strata.items()},
        trial=None if trial is None else trial.map_codes([n if isinstance(n, int) else 1 for n in trial.values], 1),
        labeled_at=times,
        line=line,
    )

"""The transposed layout: one row per annotator and one column per item, as in form responses."""

import re

import numpy as np

from agreegate.core.arrays import EncodedColumn
from agreegate.core.messages import Message
from agreegate.ingest.files import column_profiles, headers
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import (
    Table,
    concatenate_columns,
    get_filled_mask,
    normalize_header,
    take_column_rows,
    take_values,
)

_TIMESTAMP_KEYS = ("timestamp", "zeitstempel", "horodateur", "marcatemporal", "时间戳记", "提交时间")
_QUALTRICS_METADATA = re.compile(
    "(?:start|end|recorded)date|status|ipaddress|progress|duration.inseconds.|finished|responseid|recipient.+"
    "|external(?:data)?reference|location(?:lat|long)itude|distributionchannel|userlanguage|qrecaptchascore"
)
_RESPONDENT_KEYS = ("emailaddress", "email", "username", "name", "yourname", "电子邮件地址", "姓名")


def transpose_table(table: Table, options: ReadOptions) -> Table | None:
    """Return a row per label if each row of ``table`` is one annotator's."""
    keys = table.list_keys()
    if {"startdate", "responseid"} <= set(keys) and options.layout in (None, "transposed"):
        return _read_qualtrics(table, keys, options)
    named = [i for i, title in enumerate(table.header) if headers.find_named_fields([title], options) == {"annotator"}]
    is_form = bool(keys) and keys[0] in _TIMESTAMP_KEYS
    named = named or [index for index, key in enumerate(keys) if is_form and key in _RESPONDENT_KEYS]
    id_index = named[0] if named else 0
    others = [i for i, key in enumerate(keys) if i != id_index and key not in _TIMESTAMP_KEYS + _RESPONDENT_KEYS]
    if options.layout != "transposed":
        if len(others) < 2 or _has_other_layout(table, options):
            return None
        annotators = table.get_column(id_index)
        if len(annotators.values) < max(2, get_filled_mask(annotators).sum()):
            return None
        is_wide = len(others) > len(annotators.values)
        if is_form:
            titles = EncodedColumn.from_values(filter(None, table.header))
            if not (named or is_wide or column_profiles.is_free_text(titles)):
                return None
        elif not (is_wide and named == [0]):
            if is_wide and all(keys[index].isdecimal() for index in others) and not _is_integer_column(annotators):
                table.raise_invalid_input(
                    "The rows could be annotators or items. Say which with `layout=transposed` or `layout=wide`."
                )
            return None
    return _unpivot_items(table, id_index, others)


def _read_qualtrics(table: Table, keys: list[str], options: ReadOptions) -> Table:
    """Skip the rows of question texts and import ids below the header, preview responses and the metadata columns."""
    others = [index for index, key in enumerate(keys) if not _QUALTRICS_METADATA.fullmatch(key)]
    is_response = np.ones(len(table), bool)
    for row in range(min(2, len(table))):
        first_cell = str(table.get_column(keys.index("startdate"))[row])
        is_response[row] = any(map(str.isdecimal, first_cell)) and "ImportId" not in first_cell
        if "ImportId" in first_cell:  # embedded data has an import id, but no question id
            others = [index for index in others if "QID" in str(table.get_column(index)[row])]
    for index in (keys.index(key) for key in ("status", "distributionchannel") if key in keys):
        is_preview = np.isin(table.get_column(index).to_list(), ["Survey Preview", "preview"])
        table.notes += [Message("Skipped preview responses.")] * bool(is_preview.any())
        is_response &= ~is_preview
    id_index = headers.require_column(table, options.columns.get("annotator") or "ResponseId")
    return _unpivot_items(table.take_rows(is_response.nonzero()[0]), id_index, [i for i in others if i != id_index])


def _unpivot_items(table: Table, id_index: int, others: list[int]) -> Table:
    keys = table.list_keys()
    # The headers are item texts, so only the cells distinguish labels from comments.
    items = [index for index in others if keys[index] and not column_profiles.is_free_text(table.get_column(index))]
    if not items:
        table.raise_invalid_input("No column looks like an item's labels.")
    table.ignored += [table.header[i] for i in sorted(set(range(len(keys))) - {id_index, *items}) if keys[i]]
    row, item_index = np.tile(np.arange(len(table)), len(items)), np.arange(len(items)).repeat(len(table))
    label = concatenate_columns(table.get_column(index) for index in items)
    note = Message(t"Read a row per annotator, named under {table.get_title(id_index)!r}, and a column per item.")
    item = take_values([table.header[index] for index in items], item_index)
    return table.to_long_table((item, take_column_rows(table.get_column(id_index), row), label), table.line[row], note)


def _has_other_layout(table: Table, options: ReadOptions) -> bool:
    """Return whether an option or a header shows the table to have another layout."""
    fields = {*options.columns, *headers.find_named_fields(table.header, options)} - {"annotator"}
    questions = set(table.list_keys()).intersection(map(normalize_header, options.question_names))
    return bool(options.layout or options.annotator or options.annotator_columns or fields or questions)


def _is_integer_column(column: EncodedColumn) -> bool:
    return all(str(value).isdecimal() for value in column.values)

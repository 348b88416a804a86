"""Detects a table's layout: one row per label, one column per annotator, one annotator's labels, or counts."""

import re
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import NoReturn

import orjson

from agreegate.core.arrays import EncodedColumn
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.messages import Message
from agreegate.core.text import as_name
from agreegate.ingest.files import column_profiles, headers, layout_counts, layout_lists, layout_wide, repeats
from agreegate.ingest.files.cell_parser import casefold_text
from agreegate.ingest.files.layout_transposed import transpose_table
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.records import Records
from agreegate.ingest.files.table import (
    Cells,
    Table,
    check_size,
    get_filled_mask,
    is_constant_per_item,
    normalize_header,
)

_REJECTED_STATUSES = ("rejected", "expired", "skipped", "已拒绝", "驳回", "已驳回")
_ITEM_FIELDS = ("item", "group", "sample", "text", "stratum:")
_AUXILIARY_SHEET = re.compile(r"codebook|guideline|instruction|legend|readme|summary|categories|汇总|规范|标签")
_NOT_A_LABEL_SHEET = Message("It does not seem to be an annotator's. Choose sheets with `sheet=NAME`.")


class Evidence(IntEnum):
    """The strength of the evidence that a table holds annotators' labels."""

    COUNTS = 0
    GUESSED_LABEL = 1
    ONE_ANNOTATOR = 2
    NAMED_ANNOTATORS = 3


@dataclass(frozen=True)
class LabelColumn:
    """A column of labels, with the annotator and question that its header or file name implies."""

    index: int
    annotator: str | None = None
    question: str | None = None


@dataclass(frozen=True)
class Layout:
    table: Table
    fields: dict[str, int]  # all but the label
    labels: list[LabelColumn]
    options: ReadOptions
    evidence: Evidence


def detect_layout(table: Table, options: ReadOptions, is_only_table: bool = True) -> Layout:
    """Assign a role to each column, or raise InvalidInputError."""
    _drop_ignored_columns(table, options)
    _expand_strata(table)
    if options.items_only or not table.header:
        return Layout(table, _assign_item_fields(table, options), [], options, Evidence.COUNTS)
    if (pairs := layout_counts.read_pairs(table, options)) is not None:
        return Layout(pairs, {"item": 0, "annotator": 1}, [LabelColumn(2)], options, Evidence.COUNTS)
    if (transposed := transpose_table(table, options)) is not None:
        return Layout(transposed, {"item": 0, "annotator": 1}, [LabelColumn(2)], options, Evidence.NAMED_ANNOTATORS)
    fields = headers.assign_fields(table, options)
    if "annotator" not in fields and not options.layout and not options.annotator_columns:
        headers.check_header_row(table, range(len(table.header)))
    expanded = layout_lists.expand_lists(table, fields, options, is_only_table) if options.layout != "counts" else None
    evidence = Evidence.COUNTS if expanded is None else Evidence.NAMED_ANNOTATORS
    if expanded is not None or (expanded := layout_counts.expand_votes(table, fields, options)) is not None:
        if "item" not in fields:
            _assign_fallback(expanded, fields, "item", options)
        if options.questions or not is_only_table:
            _require_item(expanded, fields)
        return Layout(expanded, fields, [LabelColumn(fields.pop("label"))], options, evidence)
    if "item" not in fields and "sample" in fields and len(table.get_column(fields["sample"]).values) > 2:
        _assign_fallback(table, fields, "item", options)
    labels, evidence = _find_labels(table, fields, options, is_only_table)
    return Layout(_drop_rejected_rows(table, fields, labels), fields, labels, options, evidence)


def select_label_sheets(
    tables: list[Table], owner: str, options: ReadOptions, is_only_table: bool, notes: list[str]
) -> list[Layout]:
    """Return the layouts of the worksheets with labels. Skipped worksheets are reported in ``notes``."""
    layouts, errors, skipped = [], [], {}
    if len(tables) == 1:
        tables[0].owner = owner or tables[0].owner
    for table in tables:
        try:
            layouts.append(detect_layout(table, options, is_only_table and len(tables) == 1))
        except InvalidInputError as error:
            if options.sheets or len(headers.find_named_fields(table.header, options)) > 1:
                raise
            errors.append(error)
            skipped[table.owner] = error.detail
    if errors and not layouts:
        raise errors[0]
    if len(tables) > 1 and not options.sheets:
        max_evidence = max((layout.evidence for layout in layouts if layout.labels), default=Evidence.COUNTS)
        for layout in layouts:
            name = layout.table.owner
            is_auxiliary = column_profiles.is_impersonal(name) or _AUXILIARY_SHEET.search(casefold_text(name))
            lacks_names = max_evidence < Evidence.NAMED_ANNOTATORS
            if layout.labels and (layout.evidence < max_evidence or (is_auxiliary and lacks_names)):
                skipped[name] = _NOT_A_LABEL_SHEET
    notes += [Message(t"Skipped the sheet {name!r}. {cause}") for name, cause in skipped.items()]
    layouts = [layout for layout in layouts if layout.table.owner not in skipped]
    if len(layouts) == 1 and len(tables) > 1 and not is_only_table and owner:
        # A workbook per annotator, each with the same sheet of labels beside the instructions.
        table = layouts[0].table
        table.owner, table.notes = owner, [note for note in table.notes if note != _build_owner_note(table.owner)]
        return [detect_layout(table, options, is_only_table)] if layouts[0].evidence > Evidence.COUNTS else layouts
    return layouts


def _drop_ignored_columns(table: Table, options: ReadOptions) -> None:
    keys = set(map(normalize_header, options.ignore_columns))
    for index in reversed(range(len(table.header) if keys else 0)):
        if table.get_key(index) in keys and len(table.header) > 1:
            table.ignored.insert(0, table.header.pop(index))
            del table.cells[index]


def _drop_rejected_rows(table: Table, fields: dict[str, int], labels: list[LabelColumn]) -> Table:
    """Drop the rows of rejected assignments. Raises if the status column could be an item attribute instead."""
    status_index, used = fields.pop("status", None), {*fields.values(), *(label.index for label in labels)}
    for index, key in enumerate(table.list_keys()):
        if index == status_index or (index not in used and "annotator" in fields and key.endswith(("status", "状态"))):
            column = table.get_column(index)
            is_rejected = [casefold_text(str(value)) in _REJECTED_STATUSES for value in column.values]
            if any(is_rejected):
                title, status = table.header[index], column.values[is_rejected.index(True)]
                if index != status_index and "assignment" not in key:
                    table.raise_invalid_input(
                        t"Some rows have {status!r} in the column {title!r}. "
                        t"Skip them with `column=status:{title}`, or count them with `ignore_column={title}`."
                    )
                rows = (column.map_codes(list(map(int, is_rejected)), 0) == 0).nonzero()[0]
                table.add_note(t"Skipped rows with a status such as {status!r}: {len(table) - len(rows):,}.")
                table = table.take_rows(rows)
    return table


def _expand_strata(table: Table) -> None:
    """Give each key in a `strata` column of JSON objects a column of its own."""
    if "strata" not in (keys := table.list_keys()):
        return
    index = keys.index("strata")
    column = table.get_column(index)
    with suppress(orjson.JSONDecodeError):
        objects = list(map(orjson.loads, column.values))
        if objects and all(isinstance(value, dict) for value in objects):
            inner = Records(table.origin, objects, range(len(objects))).to_table()
            check_size(len(table), len(table.header) + len(inner.header))
            strata = [cells.column for cells in inner.cells]
            columns = [EncodedColumn(stratum.values, column.map_codes(stratum.codes)) for stratum in strata]
            table.header[index : index + 1] = [f"stratum:{name}" for name in inner.header]
            table.cells[index : index + 1] = map(Cells.from_column, columns)


def _find_labels(
    table: Table, fields: dict[str, int], options: ReadOptions, is_only_table: bool
) -> tuple[list[LabelColumn], Evidence]:
    """Return the label columns. Removes "label" from ``fields``, and adds any field that it infers."""
    label = fields.pop("label", None)
    if options.layout == "wide" or options.annotator_columns:
        fields.pop("annotator", None)
    unused = [index for index in range(len(table.header)) if index not in fields.values() and index != label]
    if (question := repeats.find_question_column(table, fields, unused, options)) is not None:
        fields["question"] = unused.pop(unused.index(question))
        table.add_note(t"Took the column {table.get_title(question)!r} for the question.")
    if label is None and options.layout != "wide" and not options.annotator_columns:
        label = layout_lists.merge_indicators(table, unused, options)
        unused = [index for index in unused if index != label and (label is None or table.header[index])]
    questions = headers.map_question_keys(options)
    named = [index for index in unused if table.get_key(index) in questions]
    is_determined = named or options.layout == "long" or options.annotator or options.columns.get("label")
    if "annotator" not in fields and (options.layout == "wide" or options.annotator_columns or not is_determined):
        has_label = label is not None and table.get_key(label) in ("label", "标签")
        if columns := layout_wide.find_label_columns(table, fields, unused, options, has_label, is_only_table):
            return [
                LabelColumn(index, validate_name(table, annotator), name and validate_name(table, name))
                for index, annotator, name in columns
            ], Evidence.NAMED_ANNOTATORS
    if "item" not in fields:
        _assign_fallback(table, fields, "item", options)
    _require_item(table, fields)
    if "annotator" not in fields and not options.annotator and _has_repeated_items(table, fields):
        _assign_fallback(table, fields, "annotator", options)
    unused = [index for index in unused if index not in fields.values()]
    if "annotator" in fields and (label is not None or named):
        repeats.check_unique_rows(table, fields, [index for index in unused if index not in named])
    if label is not None and not named and "label" not in options.columns:
        _check_label(table, fields, label, unused, options)
    evidence = Evidence.NAMED_ANNOTATORS if "annotator" in fields else Evidence.ONE_ANNOTATOR
    if label is None and not named:
        may_be_gold_only = "gold" in fields and "annotator" not in fields
        if may_be_gold_only and not column_profiles.find_label_columns(table, unused, options):
            return [], evidence
        evidence = evidence if "annotator" in fields else Evidence.GUESSED_LABEL
        label = _infer_label_column(table, unused, options)
        if evidence is Evidence.GUESSED_LABEL and is_only_table and not options.annotator:
            # Named after the file, a wide table's first annotator would count twice once the others have started.
            table.raise_invalid_input(
                t"Only the column {table.get_title(label)!r} looks like labels, and nothing says whose. "
                t"Name annotators' columns with `annotator_column=HEADER`, or one person with `annotator=NAME`."
            )
    owner = None if "annotator" in fields else _resolve_annotator(table, fields, options)
    if label is not None and (not named or "question" in fields or "label" in options.columns):
        return [LabelColumn(label, owner)], evidence
    labels = [LabelColumn(index, owner, questions[table.get_key(index)]) for index in named]
    if label is not None and "label" in questions:
        labels.append(LabelColumn(label, owner, questions["label"]))
    elif label is not None and len(questions) == 1:
        headers.require_one_column(table, "label", [label, *named])
    return labels, evidence


def _assign_item_fields(table: Table, options: ReadOptions) -> dict[str, int]:
    fields = headers.assign_fields(table, options)
    _require_item(table, fields)
    return {name: index for name, index in fields.items() if name.startswith(_ITEM_FIELDS)}


def _require_item(table: Table, fields: dict[str, int]) -> None:
    if "item" not in fields:
        _reject_missing_field(table, "item")


def _reject_missing_field(table: Table, name: str) -> NoReturn:
    titles = format_names(table.header)
    table.raise_invalid_input(t"No column is headed {name!r}. Choose one of {titles} with `column={name}:HEADER`.")


def _assign_fallback(table: Table, fields: dict[str, int], field: str, options: ReadOptions) -> None:
    keys = table.list_keys()
    requested = {normalize_header(title) for title in (*options.columns.values(), *options.strata)}
    matches = [keys.index(name) for name in headers.FALLBACK_HEADERS[field] if name in keys and name not in requested]
    if matches and field not in options.columns:
        for name in [name for name in ("sample", "question") if fields.get(name) == matches[0]]:
            del fields[name]
        fields[field] = matches[0]
        table.add_note(t"Took the column {table.get_title(matches[0])!r} for the {field}.")


def _has_repeated_items(table: Table, fields: dict[str, int]) -> bool:
    """One annotator's file lists nearly every item once; repeats imply an unrecognized annotator column."""
    item = table.get_column(fields["item"])
    return get_filled_mask(item).sum() > 1.2 * len(item.values) and not {"question", "trial"} & set(fields)


def _check_label(table: Table, fields: dict[str, int], label: int, unused: list[int], options: ReadOptions) -> None:
    """Reject a label column that may be an item attribute beside the real labels: it would show perfect agreement."""
    if "annotator" in fields and table.get_key(label) == "label":
        return
    labels, item = table.get_column(label), table.get_column(fields["item"])
    if "annotator" not in fields:
        words = _get_words(labels)
        candidates = column_profiles.find_label_columns(table, unused, options)
        alternatives = [index for index in candidates if _has_word_overlap(words, _get_words(table.get_column(index)))]
    elif 2 * len(item.values) <= len(table) and is_constant_per_item(labels, item):
        candidates = column_profiles.find_label_columns(table, unused, options)
        alternatives = [index for index in candidates if not is_constant_per_item(table.get_column(index), item)]
    else:
        return
    headers.require_one_column(table, "label", [label, *alternatives])


def _get_words(column: EncodedColumn) -> Set[str]:
    return column_profiles.count_words(column_profiles.count_common_values(column)).keys()


def _has_word_overlap(first: Set[str], second: Set[str]) -> bool:
    return len(first & second) > max(1, len(first | second) / 2)


def _infer_label_column(table: Table, unused: list[int], options: ReadOptions) -> int:
    candidates = column_profiles.find_label_columns(table, unused, options)
    if not candidates:
        _reject_missing_field(table, "label")
    if len(candidates) > 1 and all(set(table.get_column(index).values) <= {"0", "1"} for index in candidates):
        table.raise_invalid_input(
            t"The columns {format_names(map(table.get_title, candidates))} hold only 0 and 1. "
            t"If each is a category, use `scale=multilabel`; otherwise choose with `column=label:HEADER`."
        )
    index = headers.require_one_column(table, "label", candidates)
    table.add_note(t"Took the column {table.get_title(index)!r} for the label.")
    return index


def _resolve_annotator(table: Table, fields: dict[str, int], options: ReadOptions) -> str:
    if options.annotator:
        return validate_name(table, options.annotator)
    if _has_repeated_items(table, fields) or not table.owner:
        table.raise_invalid_input(
            t"No column is headed 'annotator'. Choose one of {format_names(table.header)} with "
            t"`column=annotator:HEADER`, or say whose labels these are with `annotator=NAME`."
        )
    table.add_note(_build_owner_note(table.owner))
    return validate_name(table, table.owner)


def _build_owner_note(owner: str) -> Message:
    return Message(t"No column names the annotator, so these are the labels of {owner!r}.")


def validate_name(table: Table, text: str) -> str:
    try:
        return as_name(text.strip())
    except ValueError as error:
        table.raise_invalid_input(t"The name {text[:80]!r} cannot be used: {error}")

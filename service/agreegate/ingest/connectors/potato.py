"""Reads Potato's JSONL and CSV exports."""

from collections.abc import Mapping
from typing import Any

from agreegate.ingest.connectors.export_table import ExportReader, ExportTableBuilder, as_mapping
from agreegate.ingest.files.base import InputFile
from agreegate.ingest.files.cell_parser import casefold_text
from agreegate.ingest.files.registry import Syntax

# These inputs hold a value; a checkbox holds its own name.
_VALUE_INPUT_PREFIXES = ("slider", "number", "select-one", "text_box", "scale_")


class PotatoReader(ExportReader):
    def detect_format(self, file: InputFile) -> bool:
        if Syntax.TABLE in file.syntax:
            header = file.table.header
            return header[:2] == ["instance_id", "user_id"] and any("." in title for title in header)
        records = file.records
        return {"instance_id", "user_id"} <= records.list_keys() and isinstance(records.rows[0].get("labels"), dict)

    def add_responses(self, file: InputFile, builder: ExportTableBuilder) -> None:
        if Syntax.TABLE in file.syntax:
            for line, row in file.table.iter_rows(file.table.header):
                _add_response(builder, line, row, _group_by_question(row))
            return
        for line, record in zip(file.records.line, file.records.rows, strict=True):
            for key in ("spans", "links"):
                if record.get(key):
                    builder.ignored[key] = None
            _add_response(builder, line, record, as_mapping(record.get("labels")))


def _group_by_question(row: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The CSV has one column per ``question.input``."""
    labels: dict[str, dict[str, Any]] = {}
    for title, cell in row.items():
        question, _, name = title.partition(".")
        if name and cell is not None:
            labels.setdefault(question, {})[name] = cell
    return labels


def _add_response(builder: ExportTableBuilder, line: int, record: Mapping[str, Any], labels: Mapping[str, Any]) -> None:
    """``annotator_origin`` is an object in JSONL and its kind in CSV. As in Potato, an unknown kind is not human."""
    origin = record.get("annotator_origin")
    kind = origin.get("kind") if isinstance(origin, dict) else origin
    data = builder.mark_as_model(record) if origin and casefold_text(str(kind)) != "human" else record
    builder.add_values(line, record.get("instance_id"), record.get("user_id"), _parse_values(labels), data)


def _parse_values(labels: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for question, inputs in labels.items():
        selected = []
        for name, value in as_mapping(inputs).items():
            text = value if value == name else casefold_text(str(value))
            if text in (name, "true", "on") or text == casefold_text(name):
                selected.append(name)
            elif name.startswith(_VALUE_INPUT_PREFIXES):
                selected.append(value)
            elif text not in ("false", "none", ""):
                values[f"{question}.{name}"] = value  # a row of a grid, or the free text of "other"
        if selected:
            values[question] = selected[0] if len(selected) == 1 else selected
    return values

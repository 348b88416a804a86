"""Reads Mechanical Turk's batch results, without the rejected assignments."""

from typing import Any

import orjson

from agreegate.core.messages import Message
from agreegate.ingest.connectors.export_table import ExportReader, ExportTableBuilder, as_mapping
from agreegate.ingest.files.base import InputFile
from agreegate.ingest.files.headers import require_column
from agreegate.ingest.files.table import raise_invalid_input

_ASSIGNMENT_TITLES = ("HITId", "WorkerId", "AssignmentStatus", "SubmitTime")
_REJECTED_ASSIGNMENTS = Message("rejected assignments")


class MturkReader(ExportReader):
    def detect_format(self, file: InputFile) -> bool:
        return {"hitid", "workerid"} <= {title.lower() for title in file.table.header}

    def add_responses(self, file: InputFile, builder: ExportTableBuilder) -> None:
        table, options = file.table, self.options
        canonical_titles = {title.lower(): title for title in _ASSIGNMENT_TITLES}
        table.header = [canonical_titles.get(title.lower(), title) for title in table.header]
        for title in _ASSIGNMENT_TITLES[:2]:
            require_column(table, title)
        outputs = [title for title in table.header if title.lower().startswith("answer.")]
        if not outputs:
            table.raise_invalid_input("These batch results have no 'Answer.' column.")
        used_keys = {"text", *options.columns.values(), *options.strata}
        inputs = [title for title in table.header if title.lower().startswith("input.")]
        inputs = [title for title in inputs if {title, title[6:], _get_stem(title), _get_stem(title[6:])} & used_keys]
        questions = {*options.question_names, options.question}
        for line, row in table.iter_rows([*_ASSIGNMENT_TITLES, *outputs, *inputs]):
            if (row.get("AssignmentStatus") or "").lower() == "rejected":
                builder.skipped[_REJECTED_ASSIGNMENTS] += 1
                continue
            data = {key: row[title] for title in inputs for key in (title, title[6:])}
            values = _parse_values(table.origin, line, {title[7:]: row[title] for title in outputs})
            for suffix, item_values in _group_by_item(values, questions).items():
                item = f"{row['HITId']}/{suffix}" if suffix and row["HITId"] else row["HITId"]
                item_data = {_get_stem(key): data[key] for key in data if suffix and _get_suffix(key) == suffix}
                builder.add_values(line, item, row["WorkerId"], item_values, data | item_data, row.get("SubmitTime"))


def _parse_values(origin: str, line: int, cells: dict[str, str | None]) -> dict[str, Any]:
    """Return one value per question, from one cell per form field or from all fields as JSON."""
    fields: dict[str, Any] = {}
    for name, cell in cells.items():
        if cell is None or cell == "{}":
            continue
        question, _, option = name.rpartition(".")
        if name.lower() == "taskanswers":
            try:
                fields |= as_mapping(orjson.loads(cell)[0])
            except ValueError, LookupError, TypeError:
                raise_invalid_input(origin, "Answer.taskAnswers must hold a JSON list with one object.", line)
        elif question and option in ("label", "labels"):
            fields[question] = cell
        elif question and cell.lower() in ("true", "false") and isinstance(fields.setdefault(question, {}), dict):
            fields[question][option] = cell.lower() == "true"
        else:
            fields[name] = cell
    return {name: _unwrap_value(value) for name, value in fields.items()}


def _unwrap_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and next(iter(value)) in ("label", "labels", "on"):  # a classifier element, or a single checkbox
        return next(iter(value.values()))
    if all(isinstance(is_checked, bool) for is_checked in value.values()):
        return [name for name, is_checked in value.items() if is_checked] if value else None
    return value


def _group_by_item(values: dict[str, Any], questions: set[str | None]) -> dict[str, dict[str, Any]]:
    """One HIT may hold several items: ``sentiment_2`` is the question ``sentiment`` for the item suffix "2"."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        if name not in questions and _get_stem(name) in questions:
            groups.setdefault(_get_suffix(name), {})[_get_stem(name)] = value
        else:
            groups.setdefault("", {})[name] = value
    return groups


def _get_stem(name: str) -> str:
    return name.rstrip("0123456789").rstrip("_.-") if _get_suffix(name) else name


def _get_suffix(name: str) -> str:
    return name[len(name.rstrip("0123456789")) :]

"""JSON Lines, JSON lists, and rows that are already in memory."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from json import JSONDecodeError
from typing import Any

import numpy as np
import orjson

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError
from agreegate.core.json_input import check_container_counts
from agreegate.core.messages import Message
from agreegate.ingest.files.table import Cells, FileLocator, Table, check_size, raise_invalid_input

_ENVELOPE_KEYS = ("labels", "items", "tasks", "results", "records", "data")
_NOT_AN_OBJECT = Message('Each row must be an object, like {"item": …, "annotator": …}.')


@dataclass(frozen=True)
class Records:
    origin: str
    rows: Sequence[Mapping[Any, Any]]
    line: Sequence[int]  # for a JSON list, the 1-based index

    def __post_init__(self) -> None:
        check_size(len(self.rows))
        if not set(map(type, self.rows)) <= {dict}:
            for line, row in zip(self.line, self.rows, strict=True):
                if not isinstance(row, Mapping):
                    raise_invalid_input(self.origin, _NOT_AN_OBJECT, line)

    def list_keys(self) -> set[Any]:
        """Return the keys of the first rows, for format detection."""
        return set().union(*self.rows[:200])

    def to_table(self) -> Table:
        keys = list(dict.fromkeys(chain.from_iterable(self.rows)))
        columns = {str(key).strip(): Cells(partial(_get_cells, self.rows, key)) for key in keys}
        if len(columns) < len(keys):
            raise_invalid_input(self.origin, "Two keys differ only in the spaces around them. Spell them alike.")
        for key in ("annotations", "labels", "ratings", "answers"):
            if key in keys and any(isinstance(row.get(key), dict) for row in self.rows[:20]):
                by_annotator = [cell if isinstance(cell, dict) else {} for cell in _get_cells(self.rows, key)]
                columns["annotators"] = Cells(partial(list, [list(cell) for cell in by_annotator]))
                columns[key] = Cells(partial(list, [list(cell.values()) for cell in by_annotator]))
        if "strata" in keys:
            strata = [cell if isinstance(cell, dict) else {} for cell in _get_cells(self.rows, "strata")]
            if nested := dict.fromkeys(chain.from_iterable(strata)):
                del columns["strata"]
                columns |= {f"stratum:{key}": Cells(partial(_get_cells, strata, key)) for key in nested}
        return Table(self.origin, list(columns), list(columns.values()), np.array(self.line, np.int32), is_json=True)


def _get_cells(rows: Sequence[Mapping[Any, Any]], key: Any) -> list[Any]:
    return [row.get(key) for row in rows]


def read_records(origin: str, content: bytes) -> Records:
    """Read UTF-8 text that holds one JSON document, or one per line."""
    check_container_counts(content)
    first, _, remaining = content[: 4 * limits.MIB].lstrip().partition(b"\n")
    if first.startswith(b"{") and first.rstrip().endswith(b"}") and remaining.strip():
        return _read_lines(origin, content)
    try:
        document = orjson.loads(content)
    except orjson.JSONDecodeError as error:
        if first.startswith(b'{"') and remaining.lstrip().startswith(b'{"'):
            return _read_lines(origin, content)
        raise_invalid_input(origin, describe_json_error(error), error.lineno)
    rows = document if isinstance(document, list) else [document]
    if isinstance(document, dict):
        for name in _ENVELOPE_KEYS:
            if isinstance(inner := document.get(name), list) and inner and isinstance(inner[0], dict):
                rows = inner
                break
        else:
            if len(document) > 1 and all(isinstance(value, dict) for value in document.values()):
                rows = [{"item": item} | fields for item, fields in document.items()]  # an object keyed by item id
    return Records(origin, rows, range(1, len(rows) + 1))


def _read_lines(origin: str, content: bytes) -> Records:
    check_size(content.count(b"\n"))
    rows, numbers, errors = [], [], []
    for number, line in enumerate(io.BytesIO(content), 1):
        try:
            rows.append(orjson.loads(line))
            numbers.append(number)
        except orjson.JSONDecodeError as error:
            if line.strip():
                errors.append({"detail": describe_json_error(error), **FileLocator(origin).locate_field(number)})
                if len(errors) == limits.ERRORS_SHOWN:
                    break
    if errors:
        line_number, detail = errors[0]["line"], errors[0]["detail"]
        raise InvalidInputError(t"Line {line_number} is invalid, so nothing was stored. {detail}", errors)
    return Records(origin, rows, numbers)


def describe_json_error(error: JSONDecodeError) -> str:
    return Message(t"This is not valid JSON: {error.msg}, at character {error.colno}.")

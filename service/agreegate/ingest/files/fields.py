"""Validates the cells of each field of a table, and converts them to a batch's columns."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from agreegate.core import limits
from agreegate.core.arrays import EncodedColumn
from agreegate.core.errors import format_names
from agreegate.core.messages import Message
from agreegate.core.text import as_name, as_text
from agreegate.ingest.files.cell_parser import INVISIBLE, casefold_text, normalize_text, parse_number
from agreegate.ingest.files.options import ReadOptions, parse_replacements
from agreegate.ingest.files.raw_cells import NestedCell, format_raw_cell
from agreegate.ingest.files.structured_cells import is_object_cell, read_objects
from agreegate.ingest.files.table import Table, replace_values

_casefold_cached = lru_cache(1024)(casefold_text)
_ENUM_VALUES = {"annotator_kind": ("human", "model"), "sample": ("random", "targeted")}
_INTEGERS = re.compile(r"(?:-?(?:0|[1-9]\d*+)(?:[.,]00?)?\0)*+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d+")
_MARKERS = ("E+", *INVISIBLE)  # in names that ``_parse_name`` may change or reject
_CHUNK_VALUES = 4096  # joined and validated at a time


def read_field(table: Table, name: str, column: EncodedColumn, title: str, options: ReadOptions) -> EncodedColumn:
    """Return the values of any field but ``labeled_at``. Invalid cells are added to ``table.errors``."""
    if name in ("label", "gold"):
        replacements: dict[str, str | None] = {**parse_replacements(options.recodes), **dict.fromkeys(options.missing)}
        replacements = {normalize_text(old): new for old, new in replacements.items()}

        def convert_label(value: Any) -> Any:
            if options.recodes and is_object_cell(value):
                return _recode_objects(value, replacements)
            if replacements and type(value) is str:
                return replacements.get(normalize_text(value), value)
            return _validate_label(value)

        return table.convert_column(column, convert_label, title)
    if name == "text":
        is_valid = None not in _join_valid_chunks(column.values, limits.TEXT_LENGTH)
        return column if is_valid else table.convert_column(column, _parse_text, title)
    if name == "trial":
        return table.convert_column(column, _parse_trial, title)
    if name in _ENUM_VALUES:
        return table.convert_column(column, lambda value: _parse_enum(value, name), title)
    if name == "question":
        return table.convert_column(column, lambda value: get_declared_name(_parse_name(value), options), title)
    return _read_names(table, column, title, may_be_numeric=name != "guideline")


def get_declared_name(name: str, options: ReadOptions) -> str:
    """Return the project's spelling of a question's name, if it has just one that differs only in case."""
    if name in options.question_names:
        return name
    key = casefold_text(name)
    matches = [declared for declared in options.question_names if _casefold_cached(declared) == key]
    return matches[0] if len(matches) == 1 else name


def _join_valid_chunks(values: list[Any], max_length: int) -> Iterator[str | None]:
    for start in range(0, len(values), _CHUNK_VALUES):
        yield _join_valid_texts(values[start : start + _CHUNK_VALUES], max_length)


def _join_valid_texts(values: list[Any], max_length: int) -> str | None:
    """Return ``values``, each followed by NUL, if ``as_text`` accepts each, else None. This is the bulk fast path."""
    try:
        joined = "\0".join((*values, ""))
        joined.encode()
    except TypeError, ValueError:
        return None
    return joined if joined.count("\0") == len(values) and max(map(len, values)) <= max_length else None


def _read_names(table: Table, column: EncodedColumn, title: str, may_be_numeric: bool) -> EncodedColumn:
    may_have_decimals = False
    for joined in _join_valid_chunks(column.values, limits.NAME_LENGTH):
        if joined is None or not unicodedata.is_normalized("NFC", joined) or any(text in joined for text in _MARKERS):
            column, may_have_decimals = table.convert_column(column, _parse_name, title), True
            break
        may_have_decimals = may_have_decimals or "." in joined or "," in joined
    return _strip_zero_decimals(column) if may_be_numeric and may_have_decimals else column


def _strip_zero_decimals(column: EncodedColumn) -> EncodedColumn:
    """A data frame appends ".0" to integers. Among other decimals, as in 1.0 and 1.1, it is part of the name."""
    names: list[str] = []
    for joined in _join_valid_chunks(column.values, limits.NAME_LENGTH):
        if joined is None or not _INTEGERS.fullmatch(joined):
            return column
        names += re.sub(r"[.,]0+", "", joined).split("\0")[:-1]
    return replace_values(column, names)


def _parse_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(Message("Must be text or a number."))
    return as_text(value)


def _parse_name(value: Any) -> str:
    name = as_name(_parse_text(value).strip(INVISIBLE).strip())
    if _ROUNDED.fullmatch(name):
        raise ValueError(Message(t"{name!r} is a long id that has lost digits as a number. Save the column as text."))
    return name


def _validate_label(value: Any) -> Any:
    if isinstance(value, NestedCell):
        raise ValueError(Message("Must be text, a number, a list of categories or a list of objects."))
    return value


def _recode_objects(cell: Any, replacements: dict[str, str | None]) -> Any:
    objects = read_objects(cell)
    for entry in objects:
        entry["category"] = replacements.get(normalize_text(entry["category"])) or entry["category"]
    return format_raw_cell(objects)


def _parse_trial(value: Any) -> int:
    trial = parse_number(_parse_text(value))
    if not (1 <= trial <= limits.TRIALS and trial.is_integer()):
        advice = _suggest_unmapping("trial")
        raise ValueError(Message(t"A trial is a whole number from 1 to {limits.TRIALS}. {advice}"))
    return int(trial)


def _parse_enum(value: Any, name: str) -> str:
    choice = casefold_text(_parse_text(value))
    if choice not in _ENUM_VALUES[name]:
        advice = _suggest_unmapping(name)
        raise ValueError(Message(t"{value[:80]!r} is not one of {format_names(_ENUM_VALUES[name])}. {advice}"))
    return choice


def _suggest_unmapping(name: str) -> Message:
    return Message(t"If the column means something else, leave it out with `column={name}:`.")

"""Reads the cells that hold object lists or rankings, in the spellings that scripts and tools use."""

import ast
import re
from typing import Any

import orjson

from agreegate.core.errors import format_names
from agreegate.core.json_values import ObjectList
from agreegate.core.messages import Message
from agreegate.domain.scales.objects import RegionsScale, SegmentsScale, SpansScale
from agreegate.domain.scales.ranking import RankingScale, list_ties
from agreegate.ingest.files.raw_cells import format_raw_cell

_OBJECT_LIST = re.compile(r"""\[\s*+(?:\{\s*+["']|[\[(](?:\s*+-?[\d.]++\s*+,){2}\s*+["'])""")
_CATEGORY_KEYS = ("category", "label", "labels", "type", "tag", "entity_group")
_OFFSET_KEYS = (("start", "end"), ("start_offset", "end_offset"), ("begin", "end"))
_REGION_KEYS = ("polygon", "box")


def is_object_cell(cell: Any) -> bool:
    """Return whether ``cell`` is a non-empty list of objects, or the text of one."""
    return isinstance(cell, ObjectList) or (type(cell) is str and _OBJECT_LIST.match(cell) is not None)


def has_nested_members(cell: Any) -> bool:
    return isinstance(cell, tuple) and not all(isinstance(member, str) for member in cell)


def decode_list(cell: Any) -> Any:
    """Parse the text of a list, as JSON or Python prints it. Any other ``cell`` is returned unchanged."""
    if type(cell) is not str or not cell.startswith("["):
        return cell
    try:
        return format_raw_cell(orjson.loads(cell))
    except orjson.JSONDecodeError:
        try:
            return format_raw_cell(ast.literal_eval(cell))
        except SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
            return cell


def read_objects(cell: Any) -> list[dict[str, Any]]:
    """Return the objects of ``cell`` with only the keys of a label value, or raise ValueError.

    >>> read_objects("[{'start': 0, 'end': 3, 'text': 'Ana', 'label': 'PER'}]")
    [{'start': 0, 'end': 3, 'category': 'PER'}]
    """
    value = decode_list(cell)
    if value == ():
        return []
    if not isinstance(value, ObjectList):
        raise ValueError(Message("Must be a JSON list of objects or of [start, end, category] triples."))
    return [_read_object(entry, number) for number, entry in enumerate(value.decode(), 1)]


def read_ranking(cell: Any) -> Any:
    """Return a ranking's cell as a tuple, in which a tuple is a tie. An invalid ``cell`` is returned unchanged."""
    value = decode_list(cell)
    return format_raw_cell(RankingScale.parse_argument(value)) if type(value) is str else value


def list_ranked_categories(cell: Any) -> list[str]:
    ranking = read_ranking(cell)
    ties = list_ties(ranking) if isinstance(ranking, tuple) else []
    return [member for tie in ties for member in tie if isinstance(member, str)]


def detect_structured_scale(cells: list[Any]) -> str | None:
    """Return the scale that the shape of ``cells`` implies, if they hold objects or rankings with ties."""
    scale = None
    for cell in [cell for cell in cells if type(cell) is not str or cell.startswith("[")]:
        if is_object_cell(cell):
            try:
                objects = read_objects(cell)
            except ValueError:
                scale = scale or SpansScale.name  # rejected later, with its line number
                continue
            if any("start" not in entry for entry in objects):
                return RegionsScale.name
            if any(type(value) is float and not value.is_integer() for entry in objects for value in entry.values()):
                return SegmentsScale.name
            scale = SpansScale.name
        elif scale is None and has_nested_members(decode_list(cell)):
            scale = RankingScale.name
    return scale


def detect_object_scale(cells: list[Any]) -> str | None:
    """Return the scale of ``cells`` if they are all valid lists of objects, of which one is not empty."""
    if not all(isinstance(cell, ObjectList) or cell == () for cell in cells):
        return None
    try:
        for cell in cells:
            read_objects(cell)
    except ValueError:
        return None
    return detect_structured_scale(cells)


def _read_object(entry: dict[str, Any], number: int) -> dict[str, Any]:
    """A key whose value is null is absent: Parquet gives every object the keys of all."""
    for key in _CATEGORY_KEYS:
        if (category := entry.get(key)) is not None:
            break
    category = category[0] if isinstance(category, list) and len(category) == 1 else category
    if isinstance(category := format_raw_cell(category), str):
        for key in _REGION_KEYS:
            if entry.get(key) is not None:
                return {key: entry[key], "category": category.strip()}
        for start, end in _OFFSET_KEYS:
            if start in entry and end in entry:
                return {"start": entry[start], "end": entry[end], "category": category.strip()}
    raise ValueError(
        Message(
            t"Object {number} needs one 'category' or 'label', and 'start' and 'end', 'polygon', "
            t"or 'box' as [x, y, width, height]. It has the keys {format_names(entry)}."
        )
    )

"""Converts spreadsheet, data frame and JSON values to hashable cells."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from agreegate.core.json_values import ObjectList

_MAX_EXACT_FLOAT = 2**53
_MAX_DEPTH = 3  # a list, by annotator, of rankings with ties


@dataclass(frozen=True)
class NestedCell:
    """Placeholder for a cell that no field accepts, such as a single JSON object."""


# A union in a call is built again for every cell, which takes longer than the check.
_FORMATTED_TYPES = ObjectList | NestedCell
_LIST_TYPES = (list, tuple, set, frozenset)
_NUMPY_TYPES = np.generic | np.ndarray


def format_raw_cell(cell: Any, depth: int = 0) -> Any:
    """Format a value as the text that a delimited file would hold, a tuple of cells, or an ObjectList.

    >>> format_raw_cell(7.0), format_raw_cell(True), format_raw_cell(float("nan")), format_raw_cell(["a", [2, 3]])
    ('7', 'true', None, ('a', ('2', '3')))
    >>> format_raw_cell([[0, 3, "PER"]])
    [{"start":0,"end":3,"category":"PER"}]
    """
    if cell is None or type(cell) is str or isinstance(cell, _FORMATTED_TYPES):
        return cell
    if isinstance(cell, _LIST_TYPES):
        return _format_list(list(cell), depth)
    if isinstance(cell, _NUMPY_TYPES):
        return format_raw_cell(cell.tolist(), depth)
    if isinstance(cell, float):
        if cell != cell:
            return None
        return str(int(cell)) if abs(cell) < _MAX_EXACT_FLOAT and cell.is_integer() else f"{cell:.15G}"
    if isinstance(cell, bool):
        return str(cell).lower()
    return NestedCell() if isinstance(cell, dict) else str(cell)


def _format_list(members: list[Any], depth: int) -> Any:
    if members and all(map(_is_triple, members)):
        members = [{"start": start, "end": end, "category": category} for start, end, category in members]
    if members and all(map(isinstance, members, repeat(dict), strict=False)):
        try:
            return ObjectList(bytes(memoryview(orjson.dumps(members, _convert_to_json))))
        except orjson.JSONEncodeError:
            return NestedCell()
    if depth == _MAX_DEPTH:
        return NestedCell()
    cells = tuple(format_raw_cell(member, depth + 1) for member in members)
    return NestedCell() if None in cells or any(type(cell) is NestedCell for cell in cells) else cells


def _is_triple(member: Any) -> bool:
    if not isinstance(member, (list, tuple)) or len(member) != 3 or not isinstance(member[2], str):
        return False
    return all(isinstance(offset, int | float | np.number) for offset in member[:2])


def _convert_to_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, _NUMPY_TYPES) else str(value)

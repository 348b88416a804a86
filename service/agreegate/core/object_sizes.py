"""The memory of plain Python data."""

import sys
from collections.abc import Iterable
from dataclasses import fields, is_dataclass


def measure_objects(objects: Iterable[object]) -> int:
    """Return the bytes of ``objects`` and of their members: those of tuples, lists, dictionaries and dataclasses."""
    sizes: dict[int, int] = {}  # by id, so that a shared object counts once
    pending = list(objects)
    while pending:
        if id(value := pending.pop()) not in sizes:
            sizes[id(value)] = sys.getsizeof(value)
            if isinstance(value, tuple | list):
                pending += value
            elif isinstance(value, dict):
                pending += (*value, *value.values())
            elif is_dataclass(value):
                pending += (getattr(value, field.name) for field in fields(value))
    return sum(sizes.values())

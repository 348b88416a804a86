"""Hashable forms of JSON values, and the serializer that writes them back."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import repeat
from typing import Any, NamedTuple, Self

import orjson


class ObjectList:
    """An immutable, non-empty JSON array of objects. It is held encoded, in a tenth of the memory of dictionaries.

    Every access decodes it, so call ``decode`` once. The empty array is ``()``.

    >>> spans = ObjectList.encode([{"start": 0, "end": 2}])
    >>> spans == freeze_value([{"start": 0, "end": 2}]), dump_json({"label": spans})
    (True, b'{"label":[{"start":0,"end":2}]}')
    """

    __slots__ = ("encoded",)

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded

    @classmethod
    def encode(cls, objects: Sequence[Any]) -> Self:
        # The copy releases the spare capacity of orjson's buffer.
        return cls(bytes(memoryview(orjson.dumps(objects, option=orjson.OPT_SERIALIZE_NUMPY))))

    def decode(self) -> list[dict[str, Any]]:
        objects: list[dict[str, Any]] = orjson.loads(self.encoded)
        return objects

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.decode())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectList) and self.encoded == other.encoded

    def __hash__(self) -> int:
        return hash(self.encoded)

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.encoded.__sizeof__()

    def __repr__(self) -> str:
        return self.encoded.decode()


class FormattedValue(NamedTuple):
    """An export cell that is ``value`` in JSON and ``text`` in a spreadsheet."""

    value: Any
    text: str


def freeze_value(value: Any) -> Any:
    """Return a value from JSON in hashable form: a list of objects becomes an ObjectList, and any other a tuple.

    >>> freeze_value(["b", ["a", "c"]])
    ('b', ('a', 'c'))
    """
    if not isinstance(value, list):
        return value
    member_types = set(map(type, value))
    if dict in member_types:
        return ObjectList.encode(value)
    return tuple(map(freeze_value, value)) if list in member_types else tuple(value)


def encode_frozen_value(value: object) -> orjson.Fragment:
    """The ``default`` function of ``orjson.dumps`` for documents that contain label values."""
    if isinstance(value, ObjectList):
        return orjson.Fragment(value.encoded)
    if isinstance(value, FormattedValue):
        return orjson.Fragment(dump_json(value.value))
    raise TypeError(f"{type(value).__name__} is not JSON serializable.")


def dump_json(document: object, option: int = 0) -> bytes:
    """Serialize ``document``, which may contain frozen values and NumPy arrays. ``option`` adds orjson's flags."""
    return orjson.dumps(document, encode_frozen_value, option | orjson.OPT_SERIALIZE_NUMPY)


def dump_json_lines(documents: Iterable[object]) -> bytes:
    """Serialize each of ``documents`` as ``dump_json`` does, followed by a newline."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    output = BytesIO()  # ``join`` would hold every line, each with the spare capacity of orjson's buffer
    output.writelines(map(orjson.dumps, documents, repeat(encode_frozen_value), repeat(options)))
    return output.getvalue()

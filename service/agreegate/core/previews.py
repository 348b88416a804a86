"""Binds a confirmation to the preview that it confirms."""

import hashlib
from collections.abc import Set
from typing import IO, Any

import orjson

from agreegate.core.errors import ConflictError
from agreegate.core.json_values import ObjectList

_JSON_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class StalePreviewError(ConflictError):
    """The inputs or the result of an action differ from those of its preview."""


def compute_digest(*parts: object) -> str:
    """Return the SHA-256 of ``parts``, which is equal on every replica.

    A part is built of JSON values, tuples, sets, bytes, dataclasses and NumPy arrays. Key order is ignored.

    >>> compute_digest({"a": 1, "b": {2, 3}}, b"x") == compute_digest({"b": {3, 2}, "a": 1}, b"x")
    True
    """
    return hashlib.sha256(_serialize_value(parts)).hexdigest()


def hash_stream(stream: IO[bytes]) -> str:
    """Return the SHA-256 of all of the seekable ``stream``."""
    stream.seek(0)
    digest: str = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    return digest


def verify_digest(confirmed_digest: str | None, current_digest: str) -> None:
    """Raise StalePreviewError if the digests differ. Call it before any write, on the plan that is stored.

    A None ``confirmed_digest`` makes the action unconditional.
    """
    if confirmed_digest not in (None, current_digest):
        raise StalePreviewError("The inputs or the data changed after the preview, so nothing was done. Preview again.")


def _serialize_value(value: object) -> bytes:
    return orjson.dumps(value, _convert_to_json, _JSON_OPTIONS)


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, ObjectList):
        return value.encoded
    if isinstance(value, bytes | bytearray | memoryview):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, Set):
        return sorted(value, key=_serialize_value)
    return list(value) if isinstance(value, tuple) else value.tolist()  # a named tuple, or a non-contiguous array

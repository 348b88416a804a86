"""Parses JSON from other programs, in memory that its size bounds."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import orjson

from agreegate.core import limits
from agreegate.core.errors import TooLargeError

_PREFIX_BYTES = 4096
_WINDOW_CHARS = limits.MIB
_MAX_TOKEN_CHARS = 16  # of a literal or an escape sequence, which the end of a window can cut
_MAX_EXACT_DIGITS = 18
_WHITESPACE = re.compile(r"[ \t\n\r]*")


def check_container_counts(content: bytes) -> None:
    """Raise TooLargeError before parsing: an empty object takes 3 bytes of ``content`` and about 100 once parsed.

    The limits apply per ``limits.JSON_BYTES``, so they grow in proportion for a larger upload.
    """
    size = max(len(content), limits.JSON_BYTES)
    objects, arrays = (count * size // limits.JSON_BYTES for count in (limits.JSON_OBJECTS, limits.JSON_ARRAYS))
    for bracket, max_count in ((b"{", objects), (b"[", arrays)):
        if len(content) > max_count and content.count(bracket) > max_count:
            # Matches up to the next bracket outside a string. Possessive quantifiers keep the memory constant.
            next_bracket = rb'(?:[^"\%b]++|"(?:[^"\\]++|\\.)*+")*+\%b' % (bracket, bracket)
            if re.match(rb"(?:%b){%d}+" % (next_bracket, max_count + 1), content):
                raise TooLargeError(t"A JSON body can have at most {objects:,} objects and {arrays:,} arrays.")


def parse_lenient_json(content: bytes) -> Any:
    """Parse ``content``, or raise ValueError or TooLargeError. NaN and Infinity become None, a lone surrogate "?".

    None of those is valid JSON, but in a task's data it must not lose the task's labels.
    """
    check_container_counts(content)
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        try:
            return _replace_surrogates(json.loads(content, **_NUMBER_PARSERS))
        except RecursionError as error:
            raise ValueError(str(error)) from None


def has_array_prefix(stream: IO[bytes]) -> bool:
    """Return whether ``stream`` starts with a JSON array in UTF-8. It is rewound."""
    stream.seek(0)
    prefix = stream.read(_PREFIX_BYTES)
    stream.seek(0)
    return prefix.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[") and b"\0" not in prefix[:4]


def iterate_json_array(stream: IO[bytes]) -> Iterator[Any]:
    """Yield each element of the JSON array in ``stream``, as ``parse_lenient_json`` would parse it.

    Raises json.JSONDecodeError or UnicodeDecodeError, or TooLargeError for an element above the limits of a body.

    >>> import io
    >>> list(iterate_json_array(io.BytesIO(b'[{"score": NaN}, 2]')))
    [{'score': None}, 2]
    """
    window = _TextWindow(stream)
    window.consume_token("[")
    if window.peek_token() != "]":
        yield window.decode_value()
        while window.peek_token() == ",":
            window.consume_token(",")
            yield window.decode_value()
    window.consume_token("]")
    window.consume_token("")


class _TextWindow:
    """The unparsed part of a stream, from ``_index`` in ``_text``."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._text_decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._stream, self._text, self._index = stream, "", 0
        self._discarded_lines = self._discarded_columns = 0
        self._decoder = json.JSONDecoder(**_NUMBER_PARSERS)

    def peek_token(self) -> str:
        """Skip whitespace, and return the next character, or "" at the end of the stream."""
        while True:
            whitespace = _WHITESPACE.match(self._text, self._index)
            self._index = whitespace.end() if whitespace else self._index
            if self._index < len(self._text) or not self._extend_text():
                return self._text[self._index : self._index + 1]

    def consume_token(self, expected: str) -> None:
        if self.peek_token() != expected:
            raise self._build_error(f"Expecting {expected!r}" if expected else "Extra data", self._index)
        self._index += len(expected)

    def decode_value(self) -> Any:
        self.peek_token()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._index)
                # A number can continue after the window.
                if end + _MAX_TOKEN_CHARS < len(self._text) or not self._extend_text():
                    source, self._index = self._text[self._index : end], end
                    return _replace_surrogates(value) if "\\ud" in source or "\\uD" in source else value
            except RecursionError as error:
                raise self._build_error(str(error), self._index) from None
            except json.JSONDecodeError as error:
                is_cut = error.pos + _MAX_TOKEN_CHARS >= len(self._text) or error.msg.startswith("Unterminated")
                if not (is_cut and self._extend_text()):
                    raise self._build_error(error.msg, error.pos) from None

    def _extend_text(self) -> bool:
        """At least double the unparsed text. Return False, with nothing changed, at the end of the stream."""
        pending_count = len(self._text) - self._index
        if pending_count >= limits.JSON_BYTES:
            raise TooLargeError(t"One task can be at most {limits.JSON_BYTES // limits.MIB} MiB.")
        content = self._stream.read(min(max(_WINDOW_CHARS, pending_count), limits.JSON_BYTES - pending_count))
        added = self._text_decoder.decode(content, final=not content)
        if not content:
            return False
        line_count, self._discarded_columns = self._locate_index(self._index)
        self._discarded_lines, self._text, self._index = line_count, self._text[self._index :] + added, 0
        if pending_count > _WINDOW_CHARS:
            check_container_counts(self._text.encode(errors="replace"))
        return True

    def _locate_index(self, index: int) -> tuple[int, int]:
        """Return the 0-based line and column in the stream of ``index`` in ``_text``."""
        line_start = self._text.rfind("\n", 0, index) + 1
        column = index - line_start if line_start else self._discarded_columns + index
        return self._discarded_lines + self._text.count("\n", 0, index), column

    def _build_error(self, message: str, index: int) -> json.JSONDecodeError:
        error, (line, column) = json.JSONDecodeError(message, "", 0), self._locate_index(index)
        error.lineno, error.colno = line + 1, column + 1
        error.args = (f"{message}: line {error.lineno} column {error.colno}",)
        return error


def _replace_surrogates(document: Any) -> Any:
    return orjson.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))


def _parse_float(text: str) -> float | None:
    """Return None for NaN, Infinity and a literal that overflows, such as 1e999."""
    return value if math.isfinite(value := float(text)) else None


def _parse_integer(text: str) -> int | float | None:
    """As in orjson, an integer above 64 bits becomes a float."""
    if len(text) <= _MAX_EXACT_DIGITS:
        return int(text)
    return None if _parse_float(text) is None else orjson.loads(text)


_NUMBER_PARSERS: dict[str, Any] = {
    "parse_constant": _parse_float,
    "parse_float": _parse_float,
    "parse_int": _parse_integer,
}

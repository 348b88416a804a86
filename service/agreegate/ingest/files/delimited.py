"""CSV and TSV, through Arrow.

Arrow imports pandas, where that is installed, as soon as it converts a Python object or fills a NumPy array.
That takes longer than reading a million rows, so this module exchanges only buffers and lists with it.
"""

import codecs
import csv
import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import tzinfo
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from agreegate.core import limits
from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn
from agreegate.core.messages import Message
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.ingest.files import dates, headers
from agreegate.ingest.files.arrow_buffers import copy_to_arrow, release_freed_buffers
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.table import Cells, Table, check_size, raise_invalid_input, trim_column

_DELIMITERS = ",\t;|，"
_BLOCK_BYTES = 4 * limits.MIB  # a row must fit in one
_SLICE_BYTES = limits.MIB // 2  # copied and parsed at a time
_SLICE_COLUMNS = 64  # a wider table has larger slices, because each column of each slice has a fixed cost
_SLICE_BOUNDARY = re.compile(rb"\n(?!%b)" % codecs.BOM_UTF8)
_COUNT_BLOCK_BYTES = limits.MIB // 4  # so that a block's mask stays in the processor's cache
_DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())


class _ArrowCells(Cells):
    def __init__(self, cells: Any, prefetch: bool = False, is_padded: bool = False) -> None:
        """With ``prefetch``, encoding starts immediately in another thread. ``is_padded`` cells are always trimmed."""
        self._cells, self._is_padded, self._is_encoded = cells, is_padded, False
        self._prefetched = ThreadPoolExecutor(1).submit(self._encode_cells) if prefetch else None

    @cached_property
    def column(self) -> EncodedColumn:
        return trim_column(self._decode_dictionary())

    @property
    def raw_column(self) -> EncodedColumn:
        column = self._decode_dictionary()
        return trim_column(column) if self._is_padded else column

    def _encode_cells(self) -> Any:
        """Replace the chunks with ones that share a dictionary, which frees their own strings."""
        if not self._is_encoded:
            byte_count, has_dictionaries = self._cells.get_total_buffer_size(), self._cells.type == _DICTIONARY_TYPE
            self._cells = self._cells.unify_dictionaries() if has_dictionaries else self._cells.dictionary_encode()
            self._is_encoded = True
            release_freed_buffers(byte_count)
        return self._cells

    def _decode_dictionary(self) -> EncodedColumn:
        encoded = self._prefetched.result() if self._prefetched else self._encode_cells()
        chunks = encoded.chunks  # they share one dictionary
        values = chunks[-1].dictionary.to_pylist() if chunks else []
        indices = pa.chunked_array([chunk.indices for chunk in chunks], pa.int32())
        codes = _to_numpy(indices, np.int32)
        if indices.null_count:
            codes[~_get_valid_mask(indices)] = MISSING_CODE
        return EncodedColumn(values, codes)

    def parse_timestamps(self, zone: tzinfo) -> Array | None:
        cells = self._cells.cast(pa.string())
        for offset in ("UTC", None):
            try:
                # A failing cast is slow, so try a prefix first.
                cells[:100].cast(pa.timestamp("us", offset))
                times = _to_numpy(cells.cast(pa.timestamp("us", offset)), np.int64)
            except pa.ArrowInvalid:
                continue
            blank_rows: Any = (~_get_valid_mask(cells)).nonzero()[0] if cells.null_count else []
            times[blank_rows] = dates.MAX_TIMESTAMP // 100
            if times.min(initial=dates.MAX_TIMESTAMP) < 2 * 86_400e6 or times.max(initial=0) >= dates.MAX_TIMESTAMP:
                return None
            times = times if offset else dates.from_wall_clock(times, zone)
            times[blank_rows] = MISSING_TIMESTAMP
            return times
        return None


def read_table(origin: str, content: bytes, options: ReadOptions) -> Table:
    """Read UTF-8 text whose lines end in a line feed."""
    delimiter, header, first, last, notes = _find_header(origin, content, options)
    start = 0
    for _ in range(last):
        start = content.find(b"\n", start) + 1 or len(content)
    is_padded = content.count(f"{delimiter} ".encode(), 0, start) >= len(header) - 1 > 0  # as in "item, label"
    if not delimiter.isascii():  # a full-width comma; Arrow supports only single-byte delimiters
        content, start, delimiter = content[start:].replace(delimiter.encode(), b"\x1f"), 0, "\x1f"
    line_count = _count_line_feeds(content, start) + (len(content) > start and not content.endswith(b"\n"))
    has_quotes = content.find(b'"', start) >= 0
    row_count = line_count
    if has_quotes:
        content, start = _validate_quotes(origin, content[start:], delimiter, last), 0
        if line_count > min(limits.FILE_ROWS, limits.FILE_CELLS // len(header)):
            quoted_cell = b"".join(_build_quote_patterns(delimiter)[1:])
            row_count = re.sub(quoted_cell, b"", content).count(b"\n")  # a newline in a cell starts no row
    check_size(row_count, len(header))
    fields = [headers.find_named_fields([title], options) for title in header]
    # Encoding each slice as it is parsed never holds a column's repeated strings. Timestamps seldom repeat.
    types = [pa.string() if names == {"labeled_at"} else _DICTIONARY_TYPE for names in fields]
    try:
        columns = _parse_columns(content, start, delimiter, types, has_quotes)
    except pa.ArrowInvalid:
        limit = _BLOCK_BYTES // limits.MIB
        raise_invalid_input(origin, t"This is not a table, or a row is longer than {limit} MiB.", last + 1)
    line = np.arange(last + 1, last + 1 + len(columns[0]), dtype=np.int32)
    if has_quotes and len(line) < line_count:
        from pyarrow.compute import count_substring  # slow to import, so parsing does not wait for it

        for column in columns:
            newlines = _to_numpy(count_substring(column.cast(pa.string()), "\n"), np.int32)
            line[1:] += (newlines * _get_valid_mask(column)).cumsum(dtype=np.int32)[:-1]
    # Item ids have a high cardinality, and take as long to encode as all other columns together.
    ids = [index for index, names in enumerate(fields) if names == {"item"}]
    cells: list[Cells] = [
        _ArrowCells(columns[i], len(line) > 50_000 and ids == [i], is_padded) for i in range(len(header))
    ]
    table = Table(origin, header, cells, line, first, notes=notes, is_delimited=True)
    if len(columns) > len(header):
        overflow = _ArrowCells(columns[-1]).column.codes >= 0
        table.add_error(overflow, t"This row has more cells than the header. Is a {delimiter!r} missing its quotes?")
        table.errors.raise_errors()
    return table


def _count_line_feeds(content: bytes, start: int) -> int:
    """Return ``content.count(b"\\n", start)``, ten times faster on a large file."""
    body = np.frombuffer(content, np.uint8)[start:]
    blocks = (body[offset : offset + _COUNT_BLOCK_BYTES] for offset in range(0, len(body), _COUNT_BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _find_header(origin: str, content: bytes, options: ReadOptions) -> tuple[str, list[str], int, int, list[str]]:
    """Return the delimiter, the header, its first and last line, and a note on any title above it."""
    lines = content[: limits.MIB].split(b"\n", 5 * headers.HEADER_SEARCH_ROWS)[: 5 * headers.HEADER_SEARCH_ROWS]
    head = [line.decode(errors="ignore") + "\n" for line in lines]
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        rows, ends = [], [0]
        try:
            for row in reader:
                rows.append([cell.strip() for cell in row])
                ends.append(reader.line_num)
                if len(rows) == headers.HEADER_SEARCH_ROWS:
                    break
        except csv.Error:
            pass  # an overlong cell ends the search; the rows before it are enough
        if header := headers.find_header(rows, options):
            titles, first = header.titles, ends[header.first] + 1
            match_count = sum(len(row) == len(titles) > 1 for row in rows[max(header.last, 0) :])
            score = len(headers.find_named_fields(titles, options)), match_count, len(titles)
            candidates.append((score, delimiter, titles, first, ends[header.last + 1], header.list_notes(rows, first)))
    if not candidates and options.header:
        count = len(options.header)
        raise_invalid_input(origin, t"`header=NAME` is given {count} times, but no row has that many cells.")
    if not candidates:
        raise_invalid_input(origin, "The file is empty, or does not start with a header row.")
    return max(candidates, key=lambda entry: entry[0])[1:]


def _build_quote_patterns(delimiter: str) -> tuple[bytes, bytes, bytes]:
    """Return patterns for the characters between cells, the start of a cell, and a whole quoted cell."""
    boundary = re.escape(delimiter).encode() + rb"\n"
    return boundary, rb"(?<![^%b])" % boundary, rb'"(?:[^"]++|"")*+" *+(?![^%b])' % boundary


def _validate_quotes(origin: str, body: bytes, delimiter: str, line_offset: int) -> bytes:
    """Return ``body`` without spaces before quotes. Rejects an unclosed quote, which would consume later rows."""
    boundary, start, cell = _build_quote_patterns(delimiter)
    if re.search(re.escape(delimiter).encode() + rb' ++"[^"]', body):
        body = re.sub(rb"%b *+(%b)" % (start, cell), rb"\1", body)
    valid_prefix = re.match(rb'(?:[^"]++|%b(?:%b|"(?:[^"\n]++|"")*+")|(?<=[^%b])")*+' % (start, cell, boundary), body)
    if valid_prefix and valid_prefix.end() < len(body):
        line = line_offset + 1 + body.count(b"\n", 0, valid_prefix.end())
        detail = Message('A cell opens with a " that is never closed. Quote the cell, and double the " inside it.')
        raise_invalid_input(origin, detail, line)
    return body


def _parse_columns(content: bytes, start: int, delimiter: str, types: list[Any], has_quotes: bool) -> list[Any]:
    """Return a column for each of ``types`` from the offset ``start``.

    If any row has another width, every column holds plain strings, and an overflow column is appended.
    """
    width = len(types)
    if start == len(content):
        return [pa.chunked_array([pa.nulls(0, pa.string())])] * width
    body = memoryview(content)[start:]
    slice_bytes = _SLICE_BYTES * math.ceil(width / _SLICE_COLUMNS)
    slices = [body] if has_quotes else list(_split_lines(content, start, slice_bytes))  # a quoted cell can span lines
    read_slice = partial(_read_columns, delimiter=delimiter, types=types, has_quotes=has_quotes)
    with suppress(pa.ArrowInvalid), ThreadPoolExecutor(pa.cpu_count()) as executor:
        parts = zip(*executor.map(read_slice, slices), strict=True)
        columns = [pa.chunked_array([chunk for part in column for chunk in part.chunks]) for column in parts]
        release_freed_buffers(len(body))
        return columns
    ragged_rows, repaired = [], []

    def repair_row(row: Any) -> str:
        excess = row.actual_columns - width
        text = row.text + delimiter * (1 - excess)
        if excess > 1:
            trimmed = row.text.rstrip(delimiter + " ")
            padding = row.text.count(delimiter, len(trimmed)) - excess + 1
            text = trimmed + delimiter * padding if padding >= 0 else delimiter * width + "more"
        ragged_rows.append(row.number - 1)
        repaired.append(text)
        return "skip"

    regular = _read_columns(body, delimiter, [pa.string()] * width, has_quotes, repair_row)
    release_freed_buffers(len(body))
    repaired_body = memoryview("\n".join([*repaired, ""]).encode())
    ragged = _read_columns(repaired_body, delimiter, [pa.string()] * (width + 1), has_quotes)
    regular.append(pa.chunked_array([pa.nulls(len(regular[0]), pa.string())]))
    is_ragged = np.zeros(len(regular[0]) + len(ragged_rows), bool)
    is_ragged[ragged_rows] = True
    order = is_ragged.argsort(kind="stable").argsort().astype(np.int64)
    indices = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
    pairs = zip(regular, ragged, strict=True)
    return [pa.chunked_array(first.chunks + second.chunks, pa.string()).take(indices) for first, second in pairs]


def _split_lines(content: bytes, start: int, slice_bytes: int) -> Iterator[memoryview]:
    """Yield slices of whole lines from the offset ``start``. No later one begins with a BOM, which Arrow would drop."""
    while start < len(content):
        boundary = _SLICE_BOUNDARY.search(content, start + slice_bytes)
        end = boundary.end() if boundary else len(content)
        yield memoryview(content)[start:end]
        start = end


def _read_columns(
    body: memoryview, delimiter: str, types: list[Any], has_quotes: bool, on_ragged: Any = None
) -> list[Any]:
    column_types = {str(index): column_type for index, column_type in enumerate(types)}
    use_threads = len(body) > _BLOCK_BYTES and on_ragged is None  # Arrow numbers rows only when it reads them in order
    table = pyarrow.csv.read_csv(
        copy_to_arrow(body),
        pyarrow.csv.ReadOptions(column_names=list(column_types), block_size=_BLOCK_BYTES, use_threads=use_threads),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(
            column_types=column_types, null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    return list(table.columns)


def _to_numpy(array: Any, dtype: type) -> Array:
    """Convert a fixed-width Arrow column to NumPy. The values of null cells are undefined."""
    chunks = [chunk for chunk in getattr(array, "chunks", [array]) if len(chunk)]
    views: list[Array] = [np.frombuffer(c.buffers()[1], dtype, c.offset + len(c))[c.offset :] for c in chunks]
    return np.concatenate(views) if views else np.zeros(0, dtype)


def _get_valid_mask(array: Any) -> Array:
    return _to_numpy(array.is_valid().cast(pa.uint8()), np.bool_)

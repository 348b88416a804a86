"""Rows as CSV, JSON Lines and XLSX, streamed in chunks.

A cell is text, a number, a tuple of categories, an ObjectList, a FormattedValue or None. JSON Lines keeps each
exactly; in the two spreadsheet forms text that looks like a formula stays text.
"""

import re
import tempfile
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import batched, chain, islice, repeat
from math import isfinite, isnan
from typing import Any, NamedTuple

from agreegate.core.errors import InvalidInputError
from agreegate.core.json_values import FormattedValue, ObjectList, dump_json, dump_json_lines
from agreegate.core.text import format_category_set

type Rows = Iterable[Sequence[Any]]

SHEET_ROWS = 1_048_576  # Excel's limit, the header included
CELL_LENGTH = 32_767  # Excel's limit, in UTF-16 code units
_ROWS_PER_BATCH = 250  # bounds the memory of formatting, since a cell can have 100,000 characters
_BYTES_PER_CHUNK = 2**18
FIRST_BATCH_LENGTH, _BYTES_PER_BATCH = 16, 2**21

# A signed number is no formula, and "-1" is a common category.
_FORMULA = re.compile(r"(?![+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\Z)([\t\r\n]|\s*[=+\-@＝＋－＠])")
# Where the list separator is a semicolon or a tab, an unquoted one would start a new cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
# Cells, joined by NUL, of which none needs an apostrophe or quotes.
_PLAIN = re.compile(r'(?:\w[^\0",;\t\r\n]*+\0?+)*+')
# Cells, joined by NUL, of which none needs escaping in XML or has surrounding whitespace.
_XML_PLAIN = re.compile(r"(?:(?!\s)(?:[^\0-\x1f&<>_\ufffe\uffff]++|_(?!x))*+(?<!\s)\0)*+")


def is_formula(text: str) -> bool:
    return _FORMULA.match(text) is not None


def format_csv_cell(value: Any) -> str:
    """Format one cell. Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.

    >>> print(*map(format_csv_cell, ["=1+1", "-1", -2.5, 3.0, ("a", "b"), None, "a,b", 1]), sep=",")
    '=1+1,-1,-2.5,3,a|b,,"a,b",1
    """
    cell = _flatten_value(value)
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    return _format_csv_text(cell)


def _format_csv_text(text: str) -> str:
    if is_formula(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def stream_csv(columns: Sequence[str], rows: Rows) -> Generator[bytes]:
    """Yield UTF-8 with a byte order mark, without which Excel misreads Chinese."""
    yield (",".join(map(format_csv_cell, columns)) + "\r\n").encode("utf-8-sig")

    def format_batch(batch: Rows) -> bytes:
        cells = map(_format_csv_column, zip(*batch, strict=True))
        return ("\r\n".join(map(",".join, zip(*cells, strict=True))) + "\r\n").encode()

    yield from _stream_chunks(rows, format_batch)


def stream_jsonl(columns: Sequence[str], rows: Rows) -> Generator[bytes]:
    def format_batch(batch: Rows) -> bytes:
        return dump_json_lines(map(dict, map(zip, repeat(columns), batch)))

    return _stream_chunks(rows, format_batch)


def choose_batch_length(previous_length: int, previous_bytes: int, max_length: int) -> int:
    """Return how many rows like those of the previous batch take _BYTES_PER_BATCH, from 1 to ``max_length``.

    >>> choose_batch_length(16, 1_600, 250), choose_batch_length(16, 1_600_000, 250)
    (250, 20)
    """
    return max(1, min(max_length, previous_length * _BYTES_PER_BATCH // max(previous_bytes, 1)))


def _stream_chunks(rows: Rows, format_batch: Callable[[Rows], bytes]) -> Generator[bytes]:
    """Yield the formatted ``rows`` in chunks of whole batches, each but the last of at least _BYTES_PER_CHUNK."""
    chunk, remaining_rows, batch_length = b"", iter(rows), min(FIRST_BATCH_LENGTH, _ROWS_PER_BATCH)
    while batch := list(islice(remaining_rows, batch_length)):
        chunk += (formatted := format_batch(batch))
        batch_length = choose_batch_length(len(batch), len(formatted), _ROWS_PER_BATCH)
        if len(chunk) >= _BYTES_PER_CHUNK:
            yield chunk
            chunk = b""
    if chunk:
        yield chunk


def stream_xlsx(columns: Sequence[str], rows: Rows, sheet_rows: int = SHEET_ROWS) -> Generator[bytes]:
    """Yield an empty chunk per batch of ``rows`` while a workbook is built on disk, then the workbook.

    Rows that do not fit on one sheet continue on the next, under the same header.
    Raises InvalidInputError for a text above CELL_LENGTH.
    """
    from xlsxwriter import Workbook

    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as file, ExitStack() as row_files:
        workbook: Any = Workbook(file, {"constant_memory": True, "tmpdir": directory, "use_zip64": True})
        remaining_rows = iter(rows)
        first_rows = list(islice(remaining_rows, 1))
        while first_rows or not workbook.worksheets():
            row_files.enter_context((worksheet := workbook.add_worksheet()).fh)
            yield from _write_worksheet(worksheet, columns, chain(first_rows, islice(remaining_rows, sheet_rows - 2)))
            first_rows = list(islice(remaining_rows, 1))
        workbook.close()  # compresses the rows, which an abandoned export must skip
        file.seek(0)
        while chunk := file.read(_BYTES_PER_CHUNK):
            yield chunk


class ExportFormat(NamedTuple):
    media_type: str
    pieces: Callable[[Sequence[str], Rows], Generator[bytes]]
    is_prebuilt: bool = False  # whether ``pieces`` yields only empty chunks until it has consumed every row


FORMATS = {
    "csv": ExportFormat("text/csv; charset=utf-8", stream_csv),
    "jsonl": ExportFormat("application/x-ndjson", stream_jsonl),
    "xlsx": ExportFormat(
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", stream_xlsx, is_prebuilt=True
    ),
}
MEDIA_TYPES = {name: export_format.media_type for name, export_format in FORMATS.items()}


def _flatten_value(value: Any) -> Any:
    if isinstance(value, tuple | list):
        if isinstance(value, FormattedValue):
            return value.text
        return format_category_set(value) if set(map(type, value)) <= {str} else dump_json(value).decode()
    if isinstance(value, ObjectList):
        return value.encoded.decode()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _format_csv_column(cells: Sequence[Any]) -> Iterable[str]:
    """Most columns repeat a few values, and most ids are plain."""
    unique_values = list(dict.fromkeys(cells))
    value_types = set(map(type, unique_values))
    if value_types == {str} and _PLAIN.fullmatch("\0".join(unique_values)):
        return cells
    format_cell = _format_csv_text if value_types == {str} else format_csv_cell
    return map({value: format_cell(value) for value in unique_values}.__getitem__, cells)


def _write_worksheet(worksheet: Any, columns: Sequence[str], rows: Rows) -> Iterator[bytes]:
    """Append the XML of the header and ``rows`` to the constant-memory row file, ``fh``. Yield b"" after each batch.

    XlsxWriter's ``write`` methods produce the same XML, but format every cell separately.
    """
    from xlsxwriter.utility import xl_col_to_name

    worksheet.freeze_panes(1, 0)
    worksheet.set_column(0, len(columns) - 1, 18)
    column_letters, row_count = list(map(xl_col_to_name, range(len(columns)))), 0
    for batch in chain([[columns]], batched(rows, _ROWS_PER_BATCH, strict=False)):
        row_numbers = list(map(str, range(row_count + 1, row_count + len(batch) + 1)))
        elements = []
        for name, letters, cells in zip(columns, column_letters, zip(*batch, strict=True), strict=True):
            contents = _format_xlsx_column(worksheet, cells)
            if max(map(len, contents.values()), default=0) > CELL_LENGTH // 2:
                for cell, row in zip(cells, batch, strict=True):
                    _check_cell_length(_flatten_value(cell), name, row[0])
            pairs = zip(row_numbers, map(contents.get, cells), strict=True)
            elements.append([f'<c r="{letters}{number}"{content}' if content else "" for number, content in pairs])
        row_starts = [f'<row r="{number}">' for number in row_numbers]
        worksheet.fh.write("".join(chain.from_iterable(zip(row_starts, *elements, repeat("</row>"), strict=False))))
        row_count += len(batch)
        yield b""
    worksheet.dim_rowmin, worksheet.dim_rowmax = 0, row_count - 1
    worksheet.dim_colmin, worksheet.dim_colmax = 0, len(columns) - 1


def _format_xlsx_column(worksheet: Any, cells: Sequence[Any]) -> dict[Any, str]:
    """Return, for each distinct value but None, the XML that follows the reference in its ``c`` element."""
    values = dict.fromkeys(cells)
    values.pop(None, None)
    if set(map(type, values)) == {str} and _is_plain_xml(values):
        return {text: f' t="inlineStr"><is><t>{text}</t></is></c>' for text in values}
    return {value: _format_xlsx_cell(worksheet, _flatten_value(value)) for value in values}


def _is_plain_xml(texts: Collection[str]) -> bool:
    joined = "\0".join((*texts, ""))
    return joined.count("\0") == len(texts) and _XML_PLAIN.fullmatch(joined) is not None


def _format_xlsx_cell(worksheet: Any, cell: str | float) -> str:
    if not isinstance(cell, str):
        if isfinite(cell):
            return f"><v>{cell:.16G}</v></c>"
        return f' t="e"><v>{"#NUM!" if isnan(cell) else "#DIV/0!"}</v></c>'
    text = worksheet._escape_data(worksheet._escape_control_characters(cell))
    attribute = "" if text == text.strip() else ' xml:space="preserve"'
    return f' t="inlineStr"><is><t{attribute}>{text}</t></is></c>'


def _check_cell_length(cell: Any, column_name: str, row_id: Any) -> None:
    if isinstance(cell, str) and len(cell.encode("utf-16-le")) > 2 * CELL_LENGTH:
        raise InvalidInputError(
            t"Column {column_name!r} of {row_id!r} exceeds the {CELL_LENGTH:,} characters that an XLSX cell holds. "
            t"Export as CSV or JSON Lines, which keep the whole text."
        )

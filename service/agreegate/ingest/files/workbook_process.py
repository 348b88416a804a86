"""Prints the sheets of the workbook on standard input as JSON.

This runs as a subprocess with a memory limit. A few kilobytes of spreadsheet can request terabytes (one cell at the
last row and column is enough), and the library then aborts its process.
"""

import io
import sys
from contextlib import suppress
from typing import Any

import orjson
from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from agreegate.core import limits

UNREADABLE_EXIT_CODE = 3


def _read_rows(workbook: CalamineWorkbook, name: str) -> list[list[Any]]:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > limits.FILE_CELLS:
        raise MemoryError
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    # Cells merged downwards, such as an item beside its three labels, mean the same in each row.
    for (top, left), (bottom, right) in merged:
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def main() -> None:
    with suppress(ImportError, ValueError, OSError):  # not every system can set this limit
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (limits.WORKBOOK_MEMORY, limits.WORKBOOK_MEMORY))
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
        sheets = [
            (sheet.name, sheet.visible != SheetVisibleEnum.Visible, _read_rows(workbook, sheet.name))
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        ]
    except BaseException as error:  # the library's panics do not derive from Exception
        sys.exit(1 if isinstance(error, MemoryError) or "limit exceeded" in str(error) else UNREADABLE_EXIT_CODE)
    sys.stdout.buffer.write(orjson.dumps(sheets, default=str))


if __name__ == "__main__":
    main()

"""Formatting by column, against formatting each cell separately."""

import io
import random
import zipfile

import numpy as np
import pytest
from agreegate.core import exports, timestamps
from agreegate.core.errors import InvalidInputError
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

FRAGMENTS = [*"a1=+-@'\"&<>_x \t\r\n\0\x01\x1f\x85\u3000\ufffe\uffff好👍", "_x0041_", "</c>", "{=1}", ""]
NUMBERS = [0, -1, 2.0, 1 / 3, -2.5e-9, 1e22, 2**60, float("inf"), float("nan"), None]


def read_sheet_xml(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("rows_per_batch", [1, 3, 250])
def test_worksheet_xml_equals_that_of_xlsxwriters_public_methods(rows_per_batch, monkeypatch):
    monkeypatch.setattr(exports, "_ROWS_PER_BATCH", rows_per_batch)
    rng, columns = random.Random(1), ["item", "=text", "number", "<blank>"]
    rows = [
        (f"item_{index}", "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 3))), rng.choice(NUMBERS), None)
        for index in range(1_000)
    ]
    expected = io.BytesIO()
    with Workbook(expected, {"constant_memory": True}) as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.freeze_panes(1, 0)
        worksheet.set_column(0, 3, 18)
        for row_index, row in enumerate([columns, *rows]):
            for column_index, cell in enumerate(row):
                if cell is not None:
                    write_cell = worksheet.write_string if isinstance(cell, str) else worksheet.write_number
                    write_cell(row_index, column_index, cell)

    assert read_sheet_xml(b"".join(exports.stream_xlsx(columns, rows))) == read_sheet_xml(expected.getvalue())


@pytest.mark.parametrize("rows", [[], [["<r><t>a</t></r>"], ["=1+1"], [" a "]]])
def test_xlsx_keeps_markup_and_formulas_as_text(rows):
    content = io.BytesIO(b"".join(exports.stream_xlsx(["text"], rows)))

    workbook = CalamineWorkbook.from_filelike(content)
    assert workbook.get_sheet_by_name("Sheet1", load_merged_cells=False).to_python() == [["text"], *rows]


def test_xlsx_names_the_row_of_an_oversized_cell():
    with pytest.raises(InvalidInputError, match="Column 'label' of 'second'"):
        list(
            exports.stream_xlsx(["item", "label"], [("first", "&" * 32_767), ("second", ("a" * 20_000, "b" * 20_000))])
        )


def test_format_iso_array_equals_format_iso():
    maximum = timestamps.parse_iso("9999-12-31T23:59:59.999999Z")
    values = [0, 1, 1_000, 500_000, timestamps.SECOND, maximum, *np.random.default_rng(1).integers(0, maximum, 1_000)]

    assert timestamps.format_iso_array(np.array(values)) == list(map(timestamps.format_iso, values))
    assert timestamps.format_iso_array(np.array([], np.int64)) == []

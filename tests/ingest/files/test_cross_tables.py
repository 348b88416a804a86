"""Files and the calculator read a cross table alike."""

import agreegate
import pytest
from agreegate.analysis.agreement.calculator import compute_table_agreement
from agreegate.core.errors import InvalidInputError
from agreegate.web.dashboard.views.calculator import parse_table_text

HEADINGS = ["Total:", "Σ", "总和", "Overall", "All", "Gesamt", ""]
TABLES = [
    *((f",a,b,{h}\na,18,3,21\nb,2,7,9\n{h},20,10,30", [[18, 3], [2, 7]]) for h in HEADINGS),
    (",a,b,Overall\na,18,3,21\nb,2,7,9", [[18, 3], [2, 7]]),
    (",a,b,Zeilen\na,18,3,21\nb,2,7,9\nSpalten,20,10,30", [[18, 3], [2, 7]]),
    (",N,a,b\nN,30,20,10\na,21,18,3\nb,9,2,7", [[18, 3], [2, 7]]),
    (",a,b,All\na,9,1,2\nb,3,8,1\nAll,1,2,7", [[9, 1, 2], [3, 8, 1], [1, 2, 7]]),
    (",a,All,All\na,18,3,21\nAll,2,7,9\nAll,20,10,30", [[18, 3], [2, 7]]),
    (",a,b\na,5,5\nb,5,5", [[5, 5], [5, 5]]),
    (",a,b,c\na,10,2,1\nb,2,1,1\nc,1,1,0", [[10, 2, 1], [2, 1, 1], [1, 1, 0]]),
    (
        "Count of id,Column Labels,,\nRow Labels,a,b,Grand Total\na,18,,18\nb,2,7,9\nGrand Total,20,7,27",
        [[18, 0], [2, 7]],
    ),
    (
        "计数项:id,列标签,,,,\n行标签,1,2,3,(空白),总计\n1,9,1,,2,12\n2,,8,3,,11\n总计,9,9,3,2,23",
        [[9, 1, 0], [0, 8, 3], [0, 0, 0]],
    ),
]


@pytest.mark.parametrize(("text", "expected"), TABLES)
def test_totals_are_found_by_arithmetic(tmp_path, text, expected):
    assert parse_table_text(text.replace(",", "\t"))["table"] == expected
    (path := tmp_path / "table.csv").write_text(text)
    actual, reference = agreegate.agreement(path), compute_table_agreement(expected)
    assert actual["items"] == reference["items"]
    assert actual["metrics"]["cohen_kappa"]["value"] == pytest.approx(reference["metrics"]["cohen_kappa"]["value"])


def test_the_calculator_reads_a_printed_pandas_crosstab():
    assert parse_table_text("bo a b All\nana\na 18 3 21\nb 2 7 9\nAll 20 10 30")["table"] == [[18, 3], [2, 7]]


@pytest.mark.parametrize("heading", ["Total", "Overall"])
def test_inconsistent_totals_are_rejected(heading):
    with pytest.raises(InvalidInputError, match="is not the sum"):
        parse_table_text(f",a,b,{heading}\na,18,4,21\nb,2,7,9\n{heading},20,10,30")


def test_a_declared_category_is_never_totals(tmp_path):
    (path := tmp_path / "table.csv").write_text(",a,b,c\na,1,1,2\nb,1,1,2\nc,2,2,4")
    assert any("Skipped 'c' as totals" in note for note in agreegate.agreement(path)["notes"])
    assert agreegate.agreement(path, categories=["a", "b", "c"])["items"] == 16

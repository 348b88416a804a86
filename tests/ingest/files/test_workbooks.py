from datetime import datetime

from agreegate.core import timestamps

from tests.files import build_workbook, get_read_error, read_labels, read_test_files

ANA = [["id", "label"], [1, "positive"], ["007", "négatif"]]
BO = [["Round 1"], [], [None, "ID", "Label"], [None, "007", "positive"], [None, 1.0, "positive"]]
LABELS = {("1", "Ana"): "positive", ("007", "Ana"): "négatif", ("007", "Bo"): "positive", ("1", "Bo"): "positive"}
HELP = [["Pick one label a row."], ["Ask when unsure."]]


def test_each_worksheet_is_an_annotator_or_is_reported_as_skipped():
    content = build_workbook(
        {"Help": HELP, "Ana": ANA, "Bo": BO, "Final": ANA, "Old": ANA, "Empty": []},
        lambda book: book.get_worksheet_by_name("Old").hide(),
    )
    assert read_labels(content) == LABELS
    skipped = " ".join(note for note in read_test_files(content).notes if note.startswith("Skipped"))
    assert all(repr(name) in skipped for name in ("Help", "Final", "Old", "Empty"))


def test_a_workbook_per_annotator_is_named_after_them():
    files = {"Ana.xlsx": build_workbook({"Sheet1": ANA}), "Bo.xlsx": build_workbook({"Help": HELP, "Sheet1": BO})}
    assert read_labels(files) == LABELS


def test_sheets_option_selects_worksheets():
    content = build_workbook({"Ana": ANA, "Final": ANA, "Bo": BO})
    assert read_test_files(content, sheets=("Ana", "Final")).batch.annotator.values == ["Ana", "Final"]
    assert "no sheet 'Cy'" in get_read_error(content, sheets=("Cy",)).detail


def test_a_summary_beside_the_labels_adds_none():
    labels = [["item", "annotator", "label"], [1, "a", "positive"]]
    counts = [["", "positive", "négatif"], ["positive", 5, 1], ["négatif", 0, 4]]
    assert read_labels(build_workbook({"One": labels, "Two": counts, "Three": ANA})) == {("1", "a"): "positive"}


def test_a_bad_row_is_named_by_sheet_and_row():
    error = get_read_error({"r1.xlsx": build_workbook({"Ana": ANA, "Bo": [*BO, [None, None, "positive"]]})}).errors[0]
    assert (error["file"], error["line"]) == ("r1.xlsx [Bo]", 6)


def test_merged_cells_and_date_cells_are_read_as_displayed():
    at = datetime.fromisoformat("2026-03-04T20:00")
    rows = [["item", "annotator", "label", "labeled_at"], [None, "a", "positive", at], [None, "b", "négatif", at]]
    content = build_workbook({"Sheet1": rows}, lambda book: book.worksheets()[0].merge_range("A2:A3", "r-1"))
    batch = read_test_files(content, timezone="Asia/Shanghai").batch
    assert batch.item.to_list() == ["r-1", "r-1"]
    assert timestamps.format_iso(batch.labeled_at[1]) == "2026-03-04T12:00:00Z"

"""Table layouts that annotation teams commonly use. The labels are simulated."""

import csv
import io

import agreegate
import pytest
from agreegate.core.errors import InvalidInputError
from agreegate.domain.questions import Question

from tests.files import build_workbook, get_read_error, read_labels, read_test_files

P, N = "positive", "négatif"
RATERS = ("ana", "bo", "cy")
ITEMS = range(1, 41)
TOPICS = (Question("label", "multilabel", ("price", "speed", "late, damaged")),)


def get_gold(item):
    return P if item % 3 else N


def list_labels(item):
    """Return one label per rater. Rater `item % 4`, if there is one, disagrees with the gold label."""
    return [{P: N, N: P}[get_gold(item)] if item % 4 == index else get_gold(item) for index in range(3)]


def build_text(item):
    return f"What the customer wrote in review {item}."


def write_csv(*rows):
    content = io.StringIO()
    csv.writer(content).writerows(rows)
    return content.getvalue()


def build_expected(raters=RATERS, name=str):
    return {
        (name(item), rater): label for item in ITEMS for rater, label in zip(raters, list_labels(item), strict=True)
    }


def write_long(header, row):
    return write_csv(header, *(row(int(item), rater, label) for (item, rater), label in build_expected().items()))


def write_wide(header, row=lambda item: [item, *list_labels(item), get_gold(item)]):
    return write_csv(header, *map(row, ITEMS))


@pytest.mark.parametrize("final", ["FinalLabel", "GT", "true_label", "最终label", "Konsens"])
def test_a_final_label_is_no_annotator(final):
    assert read_labels(write_wide(["id", *RATERS, final])) == build_expected()


@pytest.mark.parametrize("other", ["target", "label"])
def test_numbered_annotators_are_the_only_ones(other):
    raters = ("rater1", "Rater 2", "rater_c")
    content = write_wide(["id", *raters, other])
    assert read_labels(content) == build_expected(raters)
    assert read_test_files(content).ignored_columns == [other]


def test_last_column_that_is_never_outvoted_requires_an_option():
    content = write_wide(["id", *RATERS, "outcome"])
    assert "'outcome' is never outvoted" in get_read_error(content).detail
    assert len(read_labels(content, layout="wide")) == 160


@pytest.mark.parametrize("header", [("tone_a", "tone_b", "fact_a", "fact_b"), ("ana", "bo", "judge1", "judge2")])
def test_two_sets_of_columns_are_not_pooled(header):
    assert "annotator_column" in get_read_error(write_wide(["id", *header])).detail


def test_a_first_row_of_labels_is_not_taken_for_annotators():
    assert (
        "Add a header row"
        in get_read_error(write_wide(["x", P, N], lambda item: [item, *list_labels(item)[:2]])).detail
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["id", "task", "annotator", "label"], lambda item, rater, label: [item, "tone", rater, label]),
        (["id", "task", "worker", "label"], lambda item, rater, label: [f"{rater}{item}", item, rater, label]),
        (
            ["id", "question", "answer", "rater", "rating"],
            lambda i, rater, label: [i, build_text(i), build_text(i), rater, label],
        ),
        (["question", "worker", "answer"], lambda *row: row),
        (["image", "user_id", "label"], lambda *row: row),
        (["Sample", "Kodierer", "Kategorie"], lambda *row: row),
    ],
)
def test_a_header_with_several_meanings_is_read_by_its_cells(header, row):
    assert read_labels(write_long(header, row)) == build_expected()


def test_item_attribute_is_not_read_as_a_unanimous_label():
    shared = write_long(
        ["id", "annotator", "category", "tone"], lambda item, rater, label: [item, rater, get_gold(item), label]
    )
    files = {"ana.csv": write_wide(["id", "label", "mine"], lambda item: [item, get_gold(item), list_labels(item)[0]])}
    files["bo.csv"] = files["ana.csv"]
    assert "'category', 'tone' could each be the label" in get_read_error(shared).detail
    assert "'label', 'mine' could each be the label" in get_read_error(files).detail


def test_row_numbers_are_not_read_as_item_ids():
    content = write_long(
        ["id", "text", "annotator", "label"], lambda i, rater, label: [f"{i}{rater}", build_text(i), rater, label]
    )
    assert "column=item:text" in read_test_files(content).notes[0]
    assert read_labels(content, columns={"item": "text"}) == build_expected(name=build_text)
    rows = [{"id": n, "text": build_text(n + shift), "annotator": shift, "label": P} for n in ITEMS for shift in (0, 1)]
    with pytest.raises(InvalidInputError, match="more than one text"):
        agreegate.agreement(rows)


def test_files_without_ids_are_joined_by_their_texts():
    files = {
        f"{rater}.csv": write_csv(
            ["text", "label"], *([build_text(i), list_labels(i)[index]] for i in ITEMS[:: index % 2 or -1])
        )
        for index, rater in enumerate(RATERS)
    }
    assert read_labels(files) == build_expected(name=build_text)


@pytest.mark.parametrize("front", [["coder"], ["Timestamp", "Email Address"]])
def test_row_per_annotator_is_transposed(front):
    rows = [
        ["2026-03-14 10:00", rater][-len(front) :] + [list_labels(i)[n] for i in ITEMS]
        for n, rater in enumerate(RATERS)
    ]
    assert read_labels(write_csv([*front, *map(build_text, ITEMS)], *rows)) == build_expected(name=build_text)


def test_matrix_with_ambiguous_orientation_is_rejected():
    content = write_csv(
        ["", *ITEMS], *([rater, *(list_labels(item)[n] for item in ITEMS)] for n, rater in enumerate(RATERS))
    )
    assert "layout=transposed" in get_read_error(content).detail
    assert read_labels(content, layout="transposed") == build_expected()


def test_a_header_can_take_two_rows():
    rows = [["编号", "标注员", "", ""], ["", *RATERS], *([item, *list_labels(item)] for item in ITEMS)]
    assert read_labels(write_csv(*rows)) == read_labels(build_workbook({"一": rows})) == build_expected()
    rows_with_notes = ([item, *(cell for label in list_labels(item) for cell in (label, ""))] for item in ITEMS)
    content = write_csv(["", "ana", "", "bo", "", "cy", ""], ["id", *["label", "note"] * 3], *rows_with_notes)
    assert read_labels(content) == build_expected([f"{rater} label" for rater in RATERS])


def test_a_first_row_that_lacks_its_id_is_no_part_of_the_header():
    assert "no item" in get_read_error(write_csv(["id", "ana", "bo", ""], ["", P, N, "hmm"], [2, P, P, ""])).detail


def test_a_strata_column_holds_json_objects():
    content = write_csv(["item", "annotator", "label", "strata"], [1, "a", P, '{"source": "web"}'], [2, "a", P, ""])
    assert read_test_files(content).batch.strata["source"].to_list() == ["web", None]


def test_a_large_file_keeps_each_label_with_its_item():
    rows = {(f"i{n // 2}", RATERS[n % 2]): get_gold(n) for n in range(60_000)}
    assert (
        read_labels(write_csv(["item", "annotator", "label"], *((*key, label) for key, label in rows.items()))) == rows
    )


@pytest.mark.parametrize("corner", [[""], []])
def test_files_from_r_have_row_names_and_na(corner):
    content = write_csv([*corner, *RATERS], *([item, *list_labels(item)] for item in ITEMS), [41, "NA", "NA", "NA"])
    assert read_labels(content, missing=("NA",)) == build_expected()


def test_na_is_a_category_unless_declared_missing():
    rows = [(1, "ana", "NA"), (1, "bo", "2"), (2, "ana", "2"), (2, "bo", "2")]
    report = agreegate.agreement(rows)
    assert report["items"] == 2 and "missing=['NA'" in report["notes"][0]
    assert agreegate.agreement(rows, missing=["NA"])["items"] == 1


@pytest.mark.parametrize(
    "content",
    [
        ",Bo: yes,Bo: no\nAna: yes,18,3\nAna: no,2,7",
        "rater,yes,no,Row total\nyes,18,3,21\nno,2,7,9\nColumn total,20,10,30",
        ",yes,no,\nyes,18,3,21\nno,2,7,9\n,20,10,30",
        ",ana,bo,Freq\n1,yes,yes,18\n2,yes,no,3\n3,no,yes,2\n4,no,no,7",
    ],
)
def test_a_count_table_in_any_usual_form_gives_its_items(content, tmp_path):
    (tmp_path / "counts.csv").write_text(content)
    report = agreegate.agreement(tmp_path / "counts.csv")
    assert (report["items"], report["metrics"]["percent_agreement"]["value"]) == (30, pytest.approx(25 / 30))


def test_several_categories_can_be_typed_with_commas():
    content = write_csv(["item", "annotator", "label"], [1, "a", "speed, price"], [1, "b", "late, damaged"])
    labels = read_labels(content, TOPICS)
    assert (set(labels["1", "a"]), labels["1", "b"]) == ({"price", "speed"}, ("late, damaged",))
    report = agreegate.agreement([(1, "a", "x; y"), (1, "b", "y;x")], scale="multilabel")
    assert report["metrics"]["percent_agreement"]["value"] == 1


def test_a_report_is_nominal_by_default_and_points_to_multilabel():
    report = agreegate.agreement([(1, "a", "x|y"), (1, "b", "x"), (2, "a", "y"), (2, "b", "y")])
    assert report["scale"] == "nominal" and "scale='multilabel'" in report["notes"][0]


def test_trailing_period_does_not_create_a_category():
    assert read_labels("item,annotator,label\n1,a,Positive.") == {("1", "a"): P}
    with pytest.raises(InvalidInputError, match="categories="):
        agreegate.agreement([(1, "a", "spam"), (1, "b", "spam.")])

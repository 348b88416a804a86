"""Tables in each layout, encoding and dialect."""

import gzip
import unicodedata

import pytest
from agreegate.core import timestamps
from agreegate.core.errors import InvalidInputError
from agreegate.domain.questions import Question
from agreegate.web.dashboard.i18n import translate_message, use_language

from tests.files import SENTIMENT, get_read_error, read_labels, read_test_files

CLEAN = "item,annotator,label\n007,Zoë,positive\n007,bo,négatif\n8,Zoë,négatif\n8,bo,négatif\n"
LABELS = {("007", "Zoë"): "positive", ("007", "bo"): "négatif", ("8", "Zoë"): "négatif", ("8", "bo"): "négatif"}
SCORE = Question("label", "interval")

SAVED_AS = {
    "a byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "Chinese commas": CLEAN.replace(",", "，"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",négatif", ', "négatif"'),
    "capitals": CLEAN.replace("item,annotator,label", "Item ID,RATER,Label").replace("positive", "Positive"),
    "Chinese headers": CLEAN.replace("item,annotator,label", "编号,标注员,标签"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "a title and empty rows": f"Pilot, round 1\n\n,,\n{CLEAN},,\n\n",
    "trailing commas": CLEAN.replace("négatif\n", "négatif,,\n"),
    "two files pasted together": CLEAN.replace("8,Zoë", "item,annotator,label\n8,Zoë"),
    "a data frame's index": ",item,annotator,label\n" + "".join(f"0,{row}\n" for row in CLEAN.split()[1:]),
    "a blank label": CLEAN + "8,cy,\n9,cy\n",
    "a column per annotator": "id,text,Zoë,bo,notes\n007,Fine,positive,négatif,\n8,It broke.,négatif,négatif,hm\n",
    "a row of totals": "id,Zoë,bo\n007,positive,négatif\n8,négatif,négatif\n\nTotal,2,2",
    "full-width digits": CLEAN.replace("8,bo", "８,bo"),
    "JSON Lines": "\n\n".join(f'{{"task": "{i}", "worker": "{a}", "label": "{x}"}}' for (i, a), x in LABELS.items()),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_file_variant_yields_the_same_labels(form):
    assert read_labels(SAVED_AS[form]) == LABELS


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (("👍", "👎"), "utf-8"),
        (("好", "差"), "gb18030"),
        (("負面", "正面"), "gb18030"),
        (("été", "neutre"), "cp1252"),
        (("王喆", "A类"), "gb18030"),
        (("groß", "ação"), "cp1252"),
    ],
)
def test_a_few_repeated_words_are_read_in_their_encoding(words, encoding):
    text = "item,annotator,label\n" + "".join(f"{item},ana,{words[item % 2]}\n" for item in range(40))
    assert set(read_test_files(text.encode(encoding), questions=()).batch.label.values) == set(words)


def test_whole_numbers_lose_the_zero_that_a_data_frame_added():
    stars = Question("label", "ordinal", ("1", "2"))
    assert read_labels("item;annotator;label\n1.0;a;2,0\n2.0;a;1.0", questions=(stars,)) == {
        ("1", "a"): "2",
        ("2", "a"): "1",
    }


def test_section_numbers_stay_as_they_are():
    content = "item,annotator,label\n1.0,a,positive\n1.1,a,positive\n1.10,a,positive"
    assert read_test_files(content).batch.item.values == ["1.0", "1.1", "1.10"]


def test_an_id_that_a_spreadsheet_rounded_is_rejected():
    assert "lost digits" in get_read_error("item,annotator,label\n1.23457E+17,a,positive").detail


def test_decimal_comma_is_inferred_from_the_column():
    labels = read_labels("item;annotator;label\n1;a;2,5\n1;b;1,234", questions=(SCORE,))
    assert labels == {("1", "a"): 2.5, ("1", "b"): 1.234}


def test_a_number_that_could_be_thousands_needs_the_option():
    content = "item;annotator;label\n1;a;1,234"
    with pytest.raises(ValueError, match="decimal=comma"):
        read_labels(content, questions=(SCORE,))
    assert read_labels(content, questions=(SCORE,), decimal="point") == {("1", "a"): 1234}


def test_categories_that_differ_only_in_case_require_an_exact_match():
    question = Question("label", "nominal", ("US", "us"))
    assert read_labels("item,annotator,label\n1,a,us", questions=(question,)) == {("1", "a"): "us"}
    with pytest.raises(ValueError, match="differ only in case"):
        read_labels("item,annotator,label\n1,a,Us", questions=(question,))


@pytest.mark.parametrize(
    ("cell", "expected"), [("b | a", ("a", "b")), ("[]", ()), ("\"['A', 'b']\"", ("a", "b")), ("x|y", ("x|y",))]
)
def test_a_cell_holds_several_categories(cell, expected):
    topics = Question("label", "multilabel", ("a", "b", "x|y"))
    assert read_labels(f"item,annotator,label\n1,a,{cell}", questions=(topics,)) == {("1", "a"): expected}


def test_placeholder_texts_are_ordinary_categories():
    question = Question("label", "nominal", ("NA", "None", "null"))
    labels = read_labels("item,annotator,label\nNA,a,NA\nNA,b,None\nNA,c,null", questions=(question,))
    assert list(labels.values()) == ["NA", "None", "null"]


def read_timestamps(*cells, **options):
    content = "item;annotator;label;labeled_at\n" + "".join(
        f"{n};a;positive;{timestamp}\n" for n, timestamp in enumerate(cells)
    )
    return [
        None if timestamp == timestamps.MISSING_TIMESTAMP else timestamps.format_iso(timestamp)
        for timestamp in read_test_files(content, **options).batch.labeled_at
    ]


@pytest.mark.parametrize(
    "cell",
    ["2026-03-04 20:00:00", "2026-03-04T12:00Z", "2026/3/4 20:00", "2026年3月4日 下午8:00", "04.03.2026 20:00",
     "Mar 4, 2026 8:00 PM", "4-Mar-26 20:00", "2026-03-04 12:00:00 UTC", "46085.83333333", "1772625600"],
)  # fmt: skip
def test_a_time_is_read_however_it_is_written(cell):
    assert read_timestamps(cell, "", timezone="Asia/Shanghai") == ["2026-03-04T12:00:00Z", None]


def test_daylight_saving_time_is_applied():
    labels = read_timestamps("2026-03-29 01:59", "2026-03-29 03:00", timezone="Europe/Berlin")
    assert labels == ["2026-03-29T00:59:00Z", "2026-03-29T01:00:00Z"]


def test_day_and_month_are_never_guessed():
    with pytest.raises(InvalidInputError, match="date_order=day-first"):
        read_timestamps("03/04/2026")
    assert read_timestamps("03/04/2026", date_order="month-first") == ["2026-03-04T00:00:00Z"]
    assert read_timestamps("03/04/2026", "13/04/2026")[0] == "2026-04-03T00:00:00Z"


def test_bad_rows_are_listed_by_their_line_in_the_file():
    content = 'Title\nitem,annotator,label,text\n1,a,positive,"two\nlines"\n\n,a,positive,\n2,,positive\n'
    assert [error["line"] for error in get_read_error(content).errors] == [6, 7]


@pytest.mark.parametrize("later", ["3,a,positive,fine", '3,a,positive,"Good" she said'])
def test_unclosed_quote_does_not_consume_later_rows(later):
    problem = get_read_error(f'item,annotator,label,text\n1,a,positive,"Bad\n2,a,positive,ok\n{later}\n')
    assert problem.errors[0]["line"] == 2


def test_a_row_with_too_many_cells_is_rejected():
    assert get_read_error("item,text,annotator,label\n1,ok,a,positive\n2,oh, no,a,positive").errors[0]["line"] == 3


def test_other_columns_are_named_and_strata_kept():
    result = read_test_files("item,annotator,label,Source,stratum:lang,ms\n1,a,positive,web,zh,12", strata=("source",))
    assert result.ignored_columns == ["ms"]
    assert {key: column.values for key, column in result.batch.strata.items()} == {"source": ["web"], "lang": ["zh"]}


def test_two_columns_that_could_be_the_label_need_a_choice():
    content = "item,annotator,category,rating\n1,a,shoes,positive"
    assert "column=label:" in get_read_error(content).detail
    assert read_labels(content, columns={"label": "rating"}) == {("1", "a"): "positive"}


def test_an_id_that_only_numbers_the_rows_is_not_the_item():
    assert read_test_files("id,review_id,annotator,label\n1,r,a,positive\n2,r,b,positive").batch.item.values == ["r"]


def test_a_column_per_question_gives_a_label_each():
    questions = (Question("tone", "nominal", SENTIMENT.categories), Question("score", "interval"))
    batch = read_test_files("item,annotator,Tone,score\n1,a,positive,3\n2,a,,4", questions=questions).batch
    assert list(zip(batch.item.to_list(), batch.question.to_list(), strict=True)) == [
        ("1", "tone"),
        ("1", "score"),
        ("2", "score"),
    ]


@pytest.mark.parametrize("questions", [(SENTIMENT,), ()], ids=["declared", "undeclared"])
def test_free_text_a_source_and_a_final_label_are_not_annotators(questions):
    content = (
        "id,ana,why,bo,source,Final\n1,positive,It sounds happy to me.,positive,web,positive\n"
        "2,négatif,positive,positive,app,positive\n3,négatif,Hard to say here.,négatif,web,négatif"
    )
    result = read_test_files(content, questions=questions)
    assert (result.batch.annotator.values, result.ignored_columns) == (["ana", "bo"], ["why", "source", "Final"])


def test_wide_table_with_two_value_sets_requires_annotator_columns():
    content = "id,from,to,ana,bo\n1,en,zh,x,y\n2,zh,en,y,x"
    assert "annotator_column=" in get_read_error(content, questions=()).detail
    assert read_test_files(content, questions=(), annotator_columns=("ana", "bo")).ignored_columns == ["from", "to"]


def test_an_annotator_who_mistyped_most_labels_is_not_left_out():
    with pytest.raises(ValueError, match="'pos' is not a category"):
        read_labels("id,rater1,rater2,rater3\n1,positive,positive,pos")


def test_a_length_beside_ratings_is_not_an_annotator():
    assert (
        "'chars' holds numbers far" in get_read_error("id,chars,ana,bo\n1,120,1,2\n2,85,5,4", questions=(SCORE,)).detail
    )


def test_a_wide_table_that_one_annotator_has_started_is_not_named_after_its_file():
    files = {"round1.csv": "id,ana,bo\n1,positive,"}
    assert "annotator_column=" in get_read_error(files).detail
    assert read_labels(files, layout="wide") == {("1", "ana"): "positive"}


def test_a_file_per_annotator_is_joined_by_id_not_by_order():
    files = {"Zoë.csv": "id,label\n007,positive\n8,négatif", "x/bo.csv": "ID;Sentiment\n8;négatif\n007;négatif"}
    assert read_labels(files) == LABELS


def test_file_with_repeated_items_is_not_one_annotators():
    assert "column=annotator:" in get_read_error({"all.csv": "item,who,label\n1,a,positive\n1,b,positive"}).detail


def test_ids_with_conflicting_texts_are_reported():
    files = {"a.csv": "id,text,label\n1,Good,positive\n2,Bad,négatif", "b.csv": "id,text,label\n1,Bad,négatif\n2,Bad ,"}
    assert "more than one text, yet each counts as one item: '1'." in read_test_files(files).notes[-1]


def test_a_count_table_is_two_annotators_labels():
    labels = read_labels(",positive,négatif,Total\nnégatif,1,2,3\npositive,4,,4\nTotal,5,2,7")
    pairs = [(labels[item, "A"], labels[item, "B"]) for item, annotator in labels if annotator == "A"]
    assert pairs == [("négatif", "positive")] + 2 * [("négatif", "négatif")] + 4 * [("positive", "positive")]


def test_votes_per_category_are_not_taken_for_annotators():
    content = "item,positive,négatif\n1,3,0\n2,1,2\n3,2,1"
    assert list(read_labels(content).values()).count("positive") == 6
    assert "layout=counts" in get_read_error(content, questions=()).detail


def test_row_errors_keep_the_message_id_of_their_cause():
    error = get_read_error("item,annotator,label,labeled_at\n1,a,positive,soon\n2,a,positive,never\n")
    with use_language("zh"):
        translated = translate_message(error.detail)
    assert (
        translated
        == "有 2 行无效，因此没有保存任何数据。列 'labeled_at'：'soon' 不是时间。请写成 2026-03-04 14:30 这样的格式。"
    )

"""Each layout gives the labels of a plain long table, at once or with the option that its error recommends.

The labels are simulated.
"""

import csv
import io
import json
import random
from typing import NamedTuple

import agreegate
import pytest
from agreegate.cli.report import report
from agreegate.core.errors import InvalidInputError
from agreegate.domain.questions import Question
from click.testing import CliRunner

from tests.files import build_workbook, get_read_error, read_labels, read_test_files

ANNOTATORS = ("张三", "李四", "王五")
ITEMS = [f"样本{number}" for number in range(48)]
WORDS = ("好", "中", "差")


def simulate_ratings(values, seed=0, accuracy=0.7, annotator_count=3):
    rng = random.Random(seed)
    truths = {item: rng.choice(values) for item in ITEMS}
    return {
        item: [truth if rng.random() < accuracy else rng.choice(values) for _ in range(annotator_count)]
        for item, truth in truths.items()
    }


LABELS, OTHER_LABELS = simulate_ratings(WORDS), simulate_ratings(WORDS, seed=1)
SCORES, GAPPED_SCORES = simulate_ratings((1, 2, 3, 4, 5)), simulate_ratings((0, 1, 2, 5, 6))
SETS = simulate_ratings((("好",), ("好", "差"), ("中",), ("中", "差")))
VOTES = {item: row[: 3 + index % 5] for index, (item, row) in enumerate(simulate_ratings(WORDS, 2, 0.7, 7).items())}


def write_csv(header, rows):
    content = io.StringIO()
    csv.writer(content).writerows([header, *rows] if header else rows)
    return content.getvalue()


def get_triples(ratings, annotators=(*ANNOTATORS, *"defg")):
    return [
        (item, annotator, label)
        for item, row in ratings.items()
        for annotator, label in zip(annotators, row, strict=False)
    ]


def write_wide(extra_header, get_extra, ratings=LABELS, annotators=ANNOTATORS):
    rows = [[item, *row, get_extra(index, row)] for index, (item, row) in enumerate(ratings.items())]
    return write_csv(["编号", *annotators, extra_header], rows)


def write_votes(extra_header, get_extra):
    rows = [[item, *map(row.count, WORDS), *get_extra(row)] for item, row in VOTES.items()]
    return write_csv(["编号", *WORDS, *extra_header], rows)


def write_codebook(name_column):
    header = [name_column(question, index) for question in ("情感", "立场") for index in range(3)]
    return write_csv(["编号", *header], [[item, *LABELS[item], *OTHER_LABELS[item]] for item in ITEMS])


def write_json_lines(rows):
    return "\n".join(map(json.dumps, rows))


def write_label_studio_export(index):
    def build_task(task_id, item):
        result = {"from_name": "q", "type": "choices", "value": {"choices": [LABELS[item][index]]}}
        created_at = f"2026-01-0{index + 1}T00:00:00Z"
        annotation = {"id": task_id, "completed_by": 1, "created_at": created_at, "result": [result]}
        return {"id": task_id, "project": 1, "data": {"text": item}, "annotations": [annotation]}

    return json.dumps([build_task(*pair) for pair in enumerate(ITEMS, 1)])


def find_majority(_, row):
    return max(row, key=row.count)


class Case(NamedTuple):
    files: str | dict
    arguments: str = ""
    error_text: str | None = None  # part of the message; None if the file is read without `remedy`
    remedy: str = ""
    expected: dict = LABELS


LONG_HEADER, TRIPLES = ["编号", "标注员", "标签"], get_triples(LABELS)
OWN_FILES = {
    f"{annotator}.csv": write_csv(["编号", "标签"], [(item, LABELS[item][index]) for item in ITEMS])
    for index, annotator in enumerate(ANNOTATORS)
}
QUALTRICS_HEADER = ["StartDate", "Status", "IPAddress", "ResponseId", "UserLanguage", *ITEMS, "cohort"]
QUALTRICS_ROWS = [
    ["Start Date", "Response Type", "IP Address", "Response ID", "User Language", *ITEMS, "cohort"],
    [json.dumps({"ImportId": name.replace("样本", "QID")}) for name in QUALTRICS_HEADER],
    ["2026-01-01 08:00:00", "Survey Preview", "", "R_preview", "ZH", *["好"] * len(ITEMS), "x"],
    *(
        ["2026-01-02 08:00:00", "IP Address", "", f"R_{index}", "ZH", *(LABELS[item][index] for item in ITEMS), "x"]
        for index in range(3)
    ),
]
STATUS_ROWS = [*((*row, "APPROVED") for row in TRIPLES), *((item, "赵六", "好", "REJECTED") for item in ITEMS)]

CASES = {
    "attribute with a known header": Case(write_wide("性别", lambda i, _: 1 + i % 2, SCORES), expected=SCORES),
    "coded attribute": Case(
        write_wide("smoker", lambda i, _: 1 + i % 2, SCORES), "", "'smoker'", "--ignore-column smoker", SCORES
    ),
    "attribute in words": Case(write_wide("渠道", lambda i, _: "甲乙"[i % 2]), "", "'渠道'", "--ignore-column 渠道"),
    "file names": Case(write_wide("clip", lambda i, _: f"{i}.wav")),
    "majority": Case(write_wide("mjr", find_majority), "", "'mjr'", "--ignore-column mjr"),
    "majority in a longer header": Case(
        write_wide("crowd_maj", find_majority), "", "'crowd_maj'", "--ignore-column crowd_maj"
    ),
    "majority beside a series": Case(
        write_wide("lbl", find_majority, annotators=("r1", "r2", "r3")), "", "'lbl'", "--ignore-column lbl"
    ),
    "unequal vote totals": Case(write_votes([], lambda _: []), "", "--layout", "--layout counts", VOTES),
    "votes and their sum": Case(write_votes(["Σ"], lambda row: [len(row)]), "", "--layout", "--layout counts", VOTES),
    "votes without ids": Case(
        write_csv(WORDS, [map(row.count, WORDS) for row in VOTES.values()]), "--layout counts", expected=VOTES
    ),
    "votes above their sum": Case(
        write_votes([], lambda _: [])
        + write_csv(None, [["Σ", *(sum(row.count(word) for row in VOTES.values()) for word in WORDS)]]),
        "--layout counts",
        expected=VOTES,
    ),
    "other spellings beside a series": Case(
        write_csv(
            ["id", "r1", "r2", "王五"], [[item, *row[:2], "ABC"[WORDS.index(row[2])]] for item, row in LABELS.items()]
        ),
        error_text="'王五'",
        remedy="--annotator-column r1 --annotator-column r2 --annotator-column 王五"
        " --recode A:好 --recode B:中 --recode C:差",
    ),
    "votes beside text": Case(
        write_votes(["正文", "n"], lambda row: ["这是一句话。", len(row) + 1]), "--layout counts", expected=VOTES
    ),
    "unused scale points": Case(
        write_wide("备注", lambda *_: "", GAPPED_SCORES), "--scale ordinal", expected=GAPPED_SCORES
    ),
    "copied file": Case(
        OWN_FILES | {"张三-副本.csv": OWN_FILES["张三.csv"]}, "", "张三-副本", "--alias 张三-副本:张三"
    ),
    "id in two cases": Case(
        write_csv(LONG_HEADER, [(i, w.replace("张三", ("Li", "LI")[i < "样本3"]), x) for i, w, x in TRIPLES]),
        error_text="'LI'",
        remedy="--alias LI:Li",
    ),
    "model": Case(
        write_csv(LONG_HEADER, TRIPLES + [(item, "qwen2.5-72b", "好") for item in ITEMS]),
        error_text="qwen2.5-72b",
        remedy="--model qwen2.5-72b",
    ),
    "person named like a model": Case(
        write_csv(LONG_HEADER, get_triples(LABELS, ("Claude", "bo", "cy"))), "", "'Claude'", "--human Claude"
    ),
    "list per item": Case(
        write_json_lines({"uid": item, "id": item, "label": row[0], "votes": row} for item, row in VOTES.items()),
        expected=VOTES,
    ),
    "list per item in a cell": Case(write_csv(["编号", "众包"], LABELS.items()), "", "'众包'", "--layout lists"),
    "conditions": Case(write_wide("group", lambda i, _: "AB"[i % 2]), "", "'group'", "--strata group"),
    "wide without a header": Case(
        write_csv(None, SCORES.values()), "", "header row", "--header x --header y --header z", SCORES
    ),
    "long without a header": Case(
        write_csv(None, TRIPLES), "", "header row", "--header item --header annotator --header label"
    ),
    "separate instances": Case(
        {f"{annotator}.json": write_label_studio_export(index) for index, annotator in enumerate(ANNOTATORS)},
        error_text="李四.json",
        remedy="--annotator-per-file",
    ),
    "other spellings": Case(
        write_csv(LONG_HEADER, [(i, w, WORDS.index(x) if w == "王五" else x) for i, w, x in TRIPLES]),
        error_text="'王五'",
        remedy="--recode 0:好 --recode 1:中 --recode 2:差",
    ),
    "missing value code": Case(
        write_csv(LONG_HEADER, [*get_triples(SCORES), ("样本0", "赵六", "-9.0")]),
        "--scale interval",
        "-9",
        "--missing -9",
        SCORES,
    ),
    "Qualtrics": Case(write_csv(QUALTRICS_HEADER, QUALTRICS_ROWS)),
    "rejected assignments": Case(write_csv([*LONG_HEADER, "ASSIGNMENT:status"], STATUS_ROWS)),
    "another status": Case(
        write_csv([*LONG_HEADER, "审核状态"], STATUS_ROWS), "", "REJECTED", "--column status:审核状态"
    ),
    "codebook": Case(write_codebook(lambda question, index: f"{question}标注员{index + 1}"), "--question 情感"),
    "codebook with names": Case(
        write_codebook(lambda question, index: f"{ANNOTATORS[index]}_{question}"), "", "张三_立场", "--question 情感"
    ),
    "codebook with numbers": Case(write_codebook(lambda question, index: f"{question}{index}"), "--question 情感"),
    "question column": Case(
        write_csv(
            [*LONG_HEADER, "维度"],
            [(*row, name) for name, entry in (("情感", LABELS), ("立场", OTHER_LABELS)) for row in get_triples(entry)],
        ),
        error_text="'维度'",
        remedy="--question 情感",
    ),
    "keyed by item, with parallel lists": Case(
        json.dumps({item: {"raters": ANNOTATORS, "labels": row, "lang": "zh"} for item, row in LABELS.items()})
    ),
    "keyed by item, then by annotator": Case(
        json.dumps({item: {"annotations": dict(zip(ANNOTATORS, row, strict=True))} for item, row in LABELS.items()})
    ),
    "one-hot": Case(
        write_csv(["编号", "标注员", *WORDS], [(i, w, *(c in x for c in WORDS)) for i, w, x in get_triples(SETS)]),
        "--scale multilabel",
        expected=SETS,
    ),
    "row per category": Case(
        write_csv(LONG_HEADER, [(i, w, category) for i, w, x in get_triples(SETS) for category in x]),
        "--scale multilabel",
        expected=SETS,
    ),
    "Label Studio CSV": Case(
        write_csv(
            ["annotation_id", "id", "annotator", "情感", "lead_time"], [(n, *r, 2.5) for n, r in enumerate(TRIPLES)]
        ),
        error_text="--column item:id",
        remedy="--format csv --column item:id --column label:情感",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_layout_yields_the_estimates_of_a_long_table(name, tmp_path):
    case = CASES[name]
    files = case.files if isinstance(case.files, dict) else {"data.txt": case.files}
    for file_name, content in files.items():
        (tmp_path / file_name).write_text(content, encoding="utf-8")
    arguments = [*(str(tmp_path / file_name) for file_name in files), "--json", *case.arguments.split()]
    if case.error_text:
        assert case.error_text in CliRunner().invoke(report, arguments).exception.detail
    result = CliRunner().invoke(report, arguments + case.remedy.split(), catch_exceptions=False)
    actual = json.loads(result.stdout)
    scale = case.arguments.partition("--scale ")[2] or None
    expected = agreegate.agreement(get_triples(case.expected), scale=scale, categories=range(7 * (scale == "ordinal")))
    assert (actual["items"], actual["labels"]) == (len(ITEMS), expected["labels"])
    assert actual["metrics"]["krippendorff_alpha"]["value"] == pytest.approx(
        expected["metrics"]["krippendorff_alpha"]["value"]
    )
    if scale == "ordinal":
        assert actual["metrics"]["fleiss_kappa"]["value"] == pytest.approx(expected["metrics"]["fleiss_kappa"]["value"])


@pytest.mark.parametrize("length", [4, 2], ids=["full", "top two"])
def test_rankings_are_not_read_as_sets(length):
    rng = random.Random(0)
    rows = [
        {"item": item, "annotator": annotator, "label": rng.sample("甲乙丙丁", length)}
        for item, annotator, _ in TRIPLES
    ]
    with pytest.raises(InvalidInputError, match="rankings"):
        agreegate.agreement(rows)
    assert agreegate.agreement(rows, scale="multilabel")["items"] == len(ITEMS)


def test_outlier_can_be_kept():
    rows = [*get_triples(SCORES), ("样本0", "赵六", 99)]
    assert agreegate.agreement(rows, scale="interval", keep_outliers=True)["labels"] == len(rows)


@pytest.mark.parametrize("misspelled", [("好",), ("好", "中"), WORDS])
def test_annotator_with_invalid_categories_is_reported_by_line(misspelled):
    rows = [
        [item, first, second, f"很{third}" if third in misspelled else third]
        for item, (first, second, third) in LABELS.items()
    ]
    with pytest.raises(InvalidInputError) as caught:
        agreegate.agreement([dict(zip(["item", *ANNOTATORS], row, strict=True)) for row in rows], categories=WORDS)
    expected_lines = [line for line, row in enumerate(rows, 1) if row[-1].startswith("很")]
    assert [error["line"] for error in caught.value.errors] == expected_lines


@pytest.mark.parametrize("name", ["Ana Gold", "Sum Yi", "Maj Berg"])
def test_annotator_whose_name_has_a_reserved_word_is_read(name):
    questions = (Question("label", "nominal", WORDS),)
    rows = [[item, *row] for item, row in LABELS.items()]
    expected = {(item, annotator): label for item, annotator, label in get_triples(LABELS, ("bo", "cy", name))}
    assert read_labels(write_csv(["item", "bo", "cy", name], rows), questions) == expected
    sheets = {
        annotator: [["item", "label"], *([row[0], row[n]] for row in rows)]
        for n, annotator in enumerate(("bo", "cy", name), 1)
    }
    assert read_labels(build_workbook(sheets), questions) == expected


@pytest.mark.parametrize(
    "ratings", [LABELS, SCORES, simulate_ratings((0, 1, 2), accuracy=0.5), simulate_ratings((0, 1))]
)
def test_clean_wide_table_needs_no_option(ratings):
    content = write_csv(["item", *ANNOTATORS], [[item, *row] for item, row in ratings.items()])
    assert read_test_files(content, questions=()).batch.annotator.values == list(ANNOTATORS)


def test_codebook_is_matched_to_a_projects_questions():
    content = write_codebook(lambda question, index: f"coder{index}_{question}")
    questions = (Question("label", "nominal", WORDS),)
    assert "question=NAME" in get_read_error(content, questions=questions).detail
    expected = {
        (i, annotator): label for i, annotator, label in get_triples(OTHER_LABELS, ("coder0", "coder1", "coder2"))
    }
    assert read_labels(content, questions, question="立场") == expected


def test_import_accepts_the_options_that_errors_recommend(api):
    project = api.create_project(*WORDS)
    content = write_wide("渠道", lambda index, _: "甲乙"[index % 2], annotators=("张三", "李四", "gpt-5")).encode()
    assert "ignore_column=" in project.upload_file(content, status=422)["detail"]
    assert project.upload_file(content, ignore_column="渠道", model="gpt-5")["created"] == 3 * len(ITEMS)
    assert project.get("/agreement")["labels"] == 2 * len(ITEMS)

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.core import limits, timestamps
from pytest import approx


def build_date(day):
    return {"labeled_at": f"2026-03-{day:02}T12:00:00Z"}


def get_counts(receipt):
    return {name: count for name, count in receipt.items() if count and name != "position"}


def test_the_receipt_says_what_each_label_did(project):
    project.label_item("one", a="spam", b="spam", c="spam")

    receipt = project.label_item("one", a="spam", b="ham", c=None, d="ham")

    assert get_counts(receipt) == {"unchanged": 1, "updated": 1, "withdrawn": 1, "created": 1}
    assert project.get_current_labels() == {("one", "a"): "spam", ("one", "b"): "ham", ("one", "d"): "ham"}


def test_a_repeat_leaves_the_log_as_it_was(project):
    attributes = {"strata": {"source": "web"}, "text": "Win a prize"}
    first = project.label_item("one", attributes, a="spam")

    assert project.label_item("one", attributes, a="spam")["position"] == first["position"]


@pytest.mark.parametrize("is_batched", [False, True], ids=["one by one", "in one batch"])
def test_the_latest_label_wins_in_any_arrival_order(project, is_batched):
    edits = [("spam", 1), ("ham", 2), (None, 3), ("spam", 4)]
    for item, order in enumerate(itertools.permutations(edits)):
        rows = [{"item": item, "annotator": "a", "label": label, **build_date(day)} for label, day in order]
        for batch in [rows] if is_batched else [[row] for row in rows]:
            project.send_labels(batch)

    assert list(project.get_current_labels().values()) == ["spam"] * 24


def test_of_two_labels_with_one_time_the_later_arrival_wins(project):
    project.label_item("one", build_date(1), a="spam")
    project.label_item("one", build_date(1), a="ham")

    assert project.get_current_labels() == {("one", "a"): "ham"}


@pytest.mark.parametrize(
    ("invalid_fields", "field"),
    [
        ({"label": "eggs"}, "label"),
        ({"label": ["spam"]}, "label"),
        ({"label": True}, "label"),
        ({"item": " "}, "item"),
        ({"item": "a\0b"}, "item"),
        ({"item": 1e40}, "item"),
        ({"item": "x" * (limits.NAME_LENGTH + 1)}, "item"),
        ({"question": "tone"}, "question"),
        ({"guideline": "v7"}, "guideline"),
        ({"trial": 0}, "trial"),
        ({"labeled_at": "9999-12-31T23:59:59-10:00"}, "labeled_at"),
        ({"labeled_at": timestamps.format_iso(timestamps.get_now() + timestamps.DAY)}, "labeled_at"),
        ({"strata": {"a:b": "c"}}, "strata"),
        ({"lable": "spam"}, "lable"),
    ],
)
def test_an_invalid_label_has_a_pointer_and_its_batch_is_rejected(project, invalid_fields, field):
    good = {"item": "one", "annotator": "a", "label": "spam"}

    problem = project.send_labels([good, good | {"annotator": "b"} | invalid_fields], status=422)

    assert [error["pointer"] for error in problem["errors"]] == [f"/labels/1/{field}"]
    assert project.get("")["items"] == 0


def test_a_bad_batch_does_not_fail_those_that_share_its_commit(project):
    def send_label(number):
        project.label_item(number, status=422 if number % 5 == 0 else 200, a="eggs" if number % 5 == 0 else "ham")

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(send_label, range(100)))

    assert len(project.get_current_labels()) == 80


def test_what_a_label_leaves_out_about_its_item_is_kept(project):
    project.label_item("one", {"text": "好", "group": "page", "strata": {"source": "web"}}, a="spam")
    project.label_item("one", {"strata": {"language": "zh"}}, b="spam")

    attributes = [(row["text"], row["group"], row["strata"]) for row in project.list_all("/labels")]
    assert attributes == [("好", "page", {"source": "web", "language": "zh"})] * 2


def test_a_dispute_cannot_be_moved_out_of_the_random_sample(project):
    project.label_item("one", a="spam", b="ham")
    project.label_item("one", b=None)

    project.label_item("one", {"sample": "targeted"}, status=422, a="spam")


def test_a_sender_cannot_change_a_human_to_a_model(project):
    project.label_item("one", a="spam")

    project.label_item("two", {"annotator_kind": "model"}, status=422, a="spam")


def test_a_label_sent_again_keeps_its_version_after_a_backdated_one(project):
    project.label_item("one", build_date(10), a="spam")
    project.label_item("one", build_date(12), a="ham")
    project.post("/guidelines", {"version": "v2", "effective_from": "2026-03-05"}, 201)

    assert get_counts(project.label_item("one", build_date(10), a="spam")) == {"unchanged": 1}
    assert get_counts(project.label_item("one", build_date(12), a="ham", b="ham")) == {"unchanged": 1, "created": 1}
    assert [(row["annotator"], row["guideline"]) for row in project.list_all("/labels")] == [("a", "v1"), ("b", "v2")]


def test_sets_and_numbers_are_returned_in_canonical_form(api):
    questions = [
        {"name": "topics", "scale": "multilabel", "categories": ["b", "a"]},
        {"name": "score", "scale": "ratio"},
    ]
    project = api.create_project(questions=questions)
    project.label_item("one", {"question": "topics"}, a=["a", "b", "a"], b=[])
    project.label_item("one", {"question": "score"}, a=0.1, b=3)
    project.label_item("one", {"question": "score"}, status=422, a=-1)
    position = project.label_item("two", {"question": "score"}, a=1)["position"]

    assert [row["label"] for row in project.list_all("/labels", as_of=position - 1)] == [["b", "a"], [], 0.1, 3]


def test_pages_of_labels_neither_skip_nor_repeat(project):
    project.send_cross_table({("spam", "ham", "ham"): 7})
    project.label_item("item-2", a=None, b=None, c=None)
    project.post("/guidelines", {"version": "v2"}, 201)
    project.send_cross_table({("spam", "ham"): 3})

    pages = [project.get("/labels", limit=4, cursor=cursor) for cursor in range(0, 24, 4)]

    assert [row for page in pages for row in page["results"]] == project.list_all("/labels")
    assert (pages[0]["total"], pages[-2]["next"], pages[-1]["next"]) == (24, "20", None)


def test_gold_can_be_set_corrected_and_removed(project):
    def set_gold(**labels):
        return get_counts(
            project.post("/gold", {"labels": [{"item": item, "label": label} for item, label in labels.items()]})
        )

    assert set_gold(one="spam", two="spam", three="spam") == {"created": 3}
    assert set_gold(one="spam", two="ham", three=None) == {"unchanged": 1, "updated": 1, "withdrawn": 1}
    assert {row["item"]: row["label"] for row in project.list_all("/gold")} == {"one": "spam", "two": "ham"}


class TestAfterADecision:
    @pytest.fixture(autouse=True)
    def decided(self, project):
        project.label_item("easy", build_date(1), a="spam", b="spam")
        project.label_item("hard", build_date(1), a="spam", b="ham")
        project.post("/decisions", {"item": "hard", "label": "spam", "reviewer": "lead"}, 201)

    def test_edits_are_listed_but_do_not_count_even_once_it_is_reopened(self, project):
        project.post("/decisions", {"item": "hard", "label": None, "reviewer": "lead"}, 201)
        project.label_item("hard", b="spam", c="spam")

        assert project.get_current_labels(item="hard") == {("hard", annotator): "spam" for annotator in "abc"}
        assert project.get_metric_value("percent_agreement") == 0.5

    def test_a_first_label_from_before_it_counts_even_if_its_edit_arrived_first(self, project):
        project.label_item("hard", c="spam")
        project.label_item("hard", build_date(2), c="ham")

        assert project.get_current_labels(item="hard", annotator="c") == {("hard", "c"): "spam"}
        assert project.get("/agreement")["labels"] == 5

    def test_a_label_withdrawn_before_it_does_not_return_by_being_sent_again(self, project):
        project.label_item("torn", build_date(1), a="spam", b="ham", c="spam")
        project.label_item("torn", build_date(2), c=None)
        project.post("/decisions", {"item": "torn", "label": "spam", "reviewer": "lead"}, 201)

        project.label_item("torn", build_date(1), c="spam")

        assert project.get("/agreement")["labels"] == 6

    def test_a_model_counts_even_if_it_is_declared_one_later(self, project):
        project.label_item("hard", judge="ham")
        project.post("/annotators", {"annotators": [{"id": "judge", "kind": "model"}]})

        assert project.get_metric_value("percent_agreement", annotator=["a", "judge"]) == approx(0)

    def test_an_item_with_one_label_accepts_exactly_one_more(self, project):
        project.label_item("lone", a="spam")
        project.post("/decisions", {"item": "lone", "label": "spam", "reviewer": "lead"}, 201)
        project.label_item("lone", b="ham", c="spam", d="spam")

        assert project.get_metric_value("percent_agreement") == approx(1 / 3)

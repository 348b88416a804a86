import json

from tests.files import build_workbook, build_zip
from tests.support import parse_response

ANA = "id,text,label,minutes\n1,Buy now,Spam,1\n2,See you,ham,2\n"
BO = build_workbook({"Sheet1": [["编号", "标签"], [2, "spam"], [1, "spam"]]})


def upload_files(project, files, status=200, **params):
    parts = [("file", part) for part in files.items()]
    return parse_response(project.request("POST", "/imports", files=parts, params=params), status)


def test_several_files_are_stored_together_once(project):
    receipt = upload_files(project, {"安娜.csv": ANA, "bo.xlsx": BO})
    assert (receipt["created"], receipt["format"], receipt["ignored_columns"]) == (4, "csv,xlsx", ["minutes"])
    assert project.get_current_labels() == {
        ("1", "安娜"): "spam",
        ("2", "安娜"): "ham",
        ("1", "bo"): "spam",
        ("2", "bo"): "spam",
    }
    repeat = project.upload_file(build_zip({"安娜.csv": ANA, "bo.xlsx": BO}))
    assert (repeat["unchanged"], repeat["position"]) == (4, receipt["position"])


def test_one_bad_file_stores_nothing_and_is_named(project):
    problem = upload_files(project, {"bo.xlsx": BO, "ana.csv": ANA + "3,Hm,maybe,1\n"}, 422)
    assert [(error["file"], error["line"]) for error in problem["errors"]] == [("ana.csv", 4)]
    assert project.get_current_labels() == {}


def test_a_blank_label_never_withdraws(project):
    project.label_item("1", ana="spam")
    project.upload_file('{"item": 1, "annotator": "ana", "label": null, "text": "Buy now"}')
    assert project.get_current_labels() == {("1", "ana"): "spam"}


def test_a_dry_run_shows_what_the_file_holds_and_stores_nothing(project):
    project.label_item("1", {"text": "Something else"}, bo="ham")
    receipt = project.upload_file(ANA, annotator="ana", dry_run="true")
    assert receipt["created"] == 2
    assert receipt["preview"] == {
        "labels": 2,
        "items": 2,
        "new_items": 1,
        "annotators": [{"id": "ana", "labels": 2, "new": True}],
        "guidelines": ["v1"],
        "categories": [{"guideline": "v1", "question": "label", "category": c, "labels": 1} for c in ("spam", "ham")],
        "reused_ids": ["1"],
        "text_conflicts": 1,
    }
    assert project.get_current_labels() == {("1", "bo"): "ham"}


def test_a_column_that_means_something_else_can_be_left_out(project):
    content = "item,annotator,label,sample\n1,ana,spam,blood"
    assert "column=sample:" in project.upload_file(content, 422)["detail"]
    assert project.upload_file(content, column="sample:")["ignored_columns"] == ["sample"]


def test_a_label_studio_export_has_a_preview_and_takes_ids_from_its_data(project):
    result = [{"from_name": "label", "value": {"choices": ["ham"]}}, {"from_name": "why", "value": {"text": ["…"]}}]
    annotation = {"id": 1, "completed_by": 7, "created_at": "2026-01-05T10:00:00Z", "result": result}
    export = json.dumps([{"id": 3, "data": {"mail": "m-1"}, "annotations": [annotation]}])
    dry_run = project.upload_file(export, dry_run="true", column="item:mail")
    assert (dry_run["preview"]["labels"], dry_run["ignored_columns"], project.get_current_labels()) == (1, ["why"], {})
    project.upload_file(export, column="item:mail")
    assert project.get_current_labels() == {("m-1", "7"): "ham"}


def test_a_broken_form_or_a_bad_option_is_refused(project):
    for content_type in ("multipart/form-data", "multipart/form-data; boundary=x"):
        assert (
            project.request("POST", "/imports", content=ANA, headers={"Content-Type": content_type}).status_code == 422
        )
    for option in ({"column": "item"}, {"column": "colour:id"}, {"encoding": "hex"}, {"layout": "tall"}):
        project.upload_file(ANA, 422, annotator="ana", **option)


def test_ids_that_only_number_each_annotators_rows_are_refused(project):
    rows = [
        f"{number},{annotator},spam,mail {(number + shift) % 4}"
        for shift, annotator in enumerate("ab")
        for number in range(4)
    ]
    content = "\n".join(["item,annotator,label,text", *rows]).encode()

    assert len(project.upload_file(content, dry_run=True)["preview"]["reused_ids"]) == 4
    assert "more than one text" in project.upload_file(content, status=422)["detail"]
    assert project.get_current_labels() == {}

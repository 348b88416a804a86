"""Simulated exports, in the shapes that each tool writes."""

import csv
import io
import json

import pytest
from agreegate.core import timestamps
from agreegate.domain.questions import Question

from tests.files import build_zip, get_read_error, read_labels, read_test_files

TONE = Question("tone", "nominal", ("calm", "angry"))
TOPICS = Question("topics", "multilabel", ("bill", "delay"))


def write_jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def build_flat_responses(question, values, users, statuses):
    key = f"{question}.responses"
    return {key: values, f"{key}.users": users, f"{key}.status": statuses}


ARGILLA = json.dumps([
    {"id": "m1", "text": "Late again.", "channel": "mail"}
    | build_flat_responses("tone", ["angry", "calm", "calm"], ["u1", "u2", "u3"], ["submitted", "draft", "discarded"])
    | build_flat_responses("topics", [["delay"], []], ["u1", "u4"], ["submitted"] * 2)
    | build_flat_responses("names", [[{"label": "X", "start": 0, "end": 4}]], ["u1"], ["submitted"])
])  # fmt: skip
DOCCANO = {
    "ana.jsonl": write_jsonl({"id": 1, "text": "a", "label": ["delay", "bill"]}, {"id": 2, "text": "b", "label": []}),
    "bo.jsonl": write_jsonl({"id": 1, "text": "a", "label": ["delay"], "Comments": []}),
    "admin.jsonl": write_jsonl({"id": 1, "text": "a", "label": [], "Comments": []}),
}


def build_prodigy_task(annotator, seconds, **fields):
    return {
        "_input_hash": -5,
        "_annotator_id": annotator,
        "_timestamp": 1767225600 + seconds,
        "answer": "accept",
    } | fields


def write_mturk_csv(titles, *rows):
    text = io.StringIO()
    header = ["HITId", "WorkerId", "AssignmentStatus", "SubmitTime", "Input.id", *titles, "Approve", "Reject"]
    cells = [
        ["H1", annotator, status, "Tue Jul 07 10:00:00 PDT 2026", "m1", *values] for annotator, status, *values in rows
    ]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([header, *cells])
    return text.getvalue()


def write_cvat_xml(assignee="ana", meta=None):
    meta = meta or f"<job><assignee><username>{assignee}</username></assignee></job>"
    return f"""<?xml version="1.0" encoding="utf-8"?><annotations><meta>{meta}</meta>
        <image id="0" name="a.png"><tag label="delay"/><tag label="bill"/><box label="x"/></image>
        <image id="1" name="b.png"/></annotations>"""


def test_argilla_counts_only_submitted_responses_to_declared_questions():
    assert read_labels(ARGILLA, (TONE, TOPICS)) == {
        ("m1", "u1", "tone"): "angry",
        ("m1", "u1", "topics"): ("delay",),
        ("m1", "u4", "topics"): (),
    }
    result = read_test_files(ARGILLA, (TONE,), strata=("channel",))
    assert (result.format, result.ignored_columns) == ("argilla", ["topics", "names"])
    assert (result.batch.text.values, result.batch.strata["channel"].values) == (["Late again."], ["mail"])


def test_argillas_api_times_are_utc_whatever_the_imports_zone():
    response = {
        "user_id": "u",
        "status": "submitted",
        "values": {"tone": {"value": "calm"}},
        "updated_at": "2026-03-04T12:00:00",
    }
    page = json.dumps({"items": [{"id": "uuid", "external_id": "m1", "fields": {}, "responses": [response]}]})
    batch = read_test_files(page, (TONE,), timezone="Asia/Shanghai").batch
    assert (batch.item.values, timestamps.format_iso(batch.labeled_at[0])) == (["m1"], "2026-03-04T12:00:00Z")


def test_doccanos_members_are_its_files_and_an_empty_list_is_unseen():
    seen = {("1", "ana"): ("bill", "delay"), ("1", "bo"): ("delay",)}
    assert read_labels(build_zip(DOCCANO), (TOPICS,)) == read_labels(DOCCANO, (TOPICS,)) == seen
    assert read_labels(DOCCANO, (TOPICS,), keep_empty=True)["2", "ana"] == ()


def test_prodigy_keeps_each_annotators_latest_accepted_choice():
    content = write_jsonl(
        build_prodigy_task("ana", 9, accept=["calm"]),
        build_prodigy_task("ana", 1, accept=["angry"]),
        build_prodigy_task("bo", 1, accept=["angry"], answer="reject"),
        build_prodigy_task("cy", 1, accept=[]),
    )
    assert read_labels(content, (TONE,)) == {("-5", "ana"): "calm"}


def test_binary_prodigy_task_counts_reject_but_not_ignore():
    content = write_jsonl(
        build_prodigy_task("ana", 1, label="SPAM", answer="reject"),
        build_prodigy_task("bo", 1, label="SPAM", answer="ignore"),
    )
    assert read_labels(content, (Question("SPAM", "nominal", ("accept", "reject")),)) == {("-5", "ana"): "reject"}


def test_unnamed_prodigy_sessions_are_one_annotator():
    content = write_jsonl(*(build_prodigy_task(f"2026-01-0{day}_09-00-00", day, accept=["calm"]) for day in (1, 2)))
    assert read_labels({"ana.jsonl": content}, (TONE,)) == {("-5", "ana"): "calm"}


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        (["Answer.tone"], ["calm"]),
        (["Answer.tone.label"], ["calm"]),
        (["Answer.tone.angry", "Answer.tone.calm"], ["false", "true"]),
        (["Answer.taskAnswers"], ['[{"tone": {"angry": false, "calm": true}}]']),
    ],
)
def test_mturk_answers_are_read_in_each_form_without_rejected_work(titles, cells):
    content = write_mturk_csv(
        titles, ("W1", "Approved", *cells), ("W2", "Rejected", *cells), ("W3", "Submitted", *["{}"] * len(cells))
    )
    assert read_labels(content, (TONE,)) == {("H1", "W1"): "calm"}
    batch = read_test_files(content, (TONE,), columns={"item": "Input.id"}).batch
    assert (batch.item.values, timestamps.format_iso(batch.labeled_at[0])) == (["m1"], "2026-07-07T17:00:00Z")


def test_one_hit_can_hold_several_items():
    content = write_mturk_csv(["Answer.tone_1", "Answer.tone_2"], ("W1", "Approved", "calm", "angry"))
    assert read_labels(content, (TONE,)) == {("H1/1", "W1"): "calm", ("H1/2", "W1"): "angry"}


def test_cvat_tags_are_the_assignees_or_else_the_archives():
    files = {
        "job.xml": write_cvat_xml(),
        "bo.zip": build_zip({"annotations.xml": write_cvat_xml(""), "images/a.png": "…"}),
    }
    assert read_labels(files, (TOPICS,)) == {("a.png", "ana"): ("bill", "delay"), ("a.png", "bo"): ("bill", "delay")}
    assert read_test_files(files, (TOPICS,)).ignored_columns == ["box"]


def test_potatos_two_exports_agree():
    labels = {"tone": {"calm": "calm"}, "topics": {"bill": "bill", "delay": "delay"}}
    table = "instance_id,user_id,tone.calm,tone.angry,topics.bill,topics.delay\nm1,ana,calm,,bill,delay"
    for content in (write_jsonl({"instance_id": "m1", "user_id": "ana", "labels": labels}), table):
        labels = read_labels(content, (TONE, TOPICS))
        assert labels == {("m1", "ana", "tone"): "calm", ("m1", "ana", "topics"): ("bill", "delay")}


def test_question_option_is_required_when_no_name_matches():
    mood = (Question("mood", "nominal", TONE.categories),)
    assert "question=NAME" in get_read_error(ARGILLA, questions=mood).detail
    assert read_labels(ARGILLA, mood, question="tone") == {("m1", "u1"): "angry"}


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (json.dumps([{"id": 1, "fields": {}, "responses": {"q": [{"value": 1, "user_id": "u"}]}}]), "flatten=True"),
        (build_zip({"all.jsonl": DOCCANO["bo.jsonl"]}), "one file per member"),
        (write_cvat_xml(meta="<task><segments><segment/><segment/></segments></task>"), "each job"),
        ("annotation_id,annotator,id,label,lead_time\n1,1,1,calm,3", "JSON"),
        (json.dumps([{"annotation_id": 1, "annotator": 1, "id": 1, "label": "calm", "lead_time": 3}]), "JSON_MIN"),
        ({"ana.jsonl": write_jsonl({"id": 1, "text": "a", "label": [[0, 1, "X"]]})}, "only spans"),
    ],
)  # fmt: skip
def test_unsupported_export_is_rejected_with_an_alternative(files, advice):
    assert advice in get_read_error(files).detail

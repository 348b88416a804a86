import csv
import io
import json
import random
from itertools import combinations

import pytest


def list_queued_items(project, **params):
    return [row["item"] for row in project.list_all("/disagreements", **params)]


def decide_item(project, item, label, status=201, **details):
    return project.post("/decisions", {"item": item, "label": label, "reviewer": "lead", **details}, status)


def test_an_item_is_queued_only_while_its_counted_labels_differ(project):
    project.label_item("split", {"text": "物流太慢", "strata": {"source": "web"}}, a="spam", b="ham")
    project.label_item("agreed", a="spam", b="spam")
    project.label_item("alone", a="spam")
    project.label_item("agreed", {"annotator_kind": "model"}, judge="ham")
    project.label_item("agreed", {"trial": 2}, a="ham")

    (row,) = project.list_all("/disagreements")
    assert (row["item"], row["text"], row["strata"], row["severity"]) == ("split", "物流太慢", {"source": "web"}, 1)
    assert row["labels"] == [{"annotator": "a", "label": "spam"}, {"annotator": "b", "label": "ham"}]

    project.label_item("split", b="spam")
    assert list_queued_items(project) == []


def test_pages_follow_the_mean_distance_without_gaps_or_repeats(api):
    project, rng = api.create_project(*"12345", scale="ordinal"), random.Random(1)
    ratings = {f"i{n}": [rng.randint(1, 5) for _ in range(rng.randint(2, 4))] for n in range(150)}
    rows = [
        (item, annotator, label)
        for item, labels in ratings.items()
        for annotator, label in zip("abcd", labels, strict=False)
    ]
    project.send_labels([{"item": item, "annotator": annotator, "label": label} for item, annotator, label in rows])
    item_distances = {item: [abs(x - y) / 4 for x, y in combinations(labels, 2)] for item, labels in ratings.items()}
    expected = {
        item: round(sum(distances) / len(distances), 9) for item, distances in item_distances.items() if any(distances)
    }

    pages = [project.get("/disagreements", limit=7, cursor=start) for start in range(0, len(expected), 7)]

    severities = {row["item"]: row["severity"] for page in pages for row in page["results"]}
    assert list(severities) == sorted(expected, key=lambda item: -expected[item])
    assert severities == pytest.approx(expected)
    assert (pages[0]["total"], pages[-1]["next"]) == (len(expected), None)


@pytest.mark.parametrize(
    ("scale", "near", "far"),
    [
        ("interval", (1e9, 1e9 + 1), (1e9, 1e9 + 8)),
        ("ratio", (100, 110), (0, 2)),
        ("multilabel", (["spam"], ["spam", "ham"]), ([], ["ham"])),
    ],
)
def test_every_scale_sorts_the_larger_distance_first(api, scale, near, far):
    project = api.create_project(scale=scale)
    project.label_item("near", a=near[0], b=near[1])
    assert list_queued_items(project) == ["near"]
    project.label_item("far", a=far[0], b=far[1])

    rows = project.list_all("/disagreements")
    assert [row["item"] for row in rows] == ["far", "near"]
    assert rows[0]["severity"] == 1 > rows[1]["severity"] > 0


def test_the_queue_sorts_by_cost_or_by_age(api):
    question = {"name": "label", "scale": "nominal", "categories": ["x", "y", "z"], "costs": {"z": {"x": 9}}}
    project = api.create_project(questions=[question])
    project.label_item("cheap", {"labeled_at": "2026-01-02"}, a="x", b="y")
    project.label_item("expensive", {"labeled_at": "2026-01-03"}, a="x", b="z", c="x")
    project.label_item("old", {"labeled_at": "2026-01-01"}, a="x", b="y", c="y")

    assert list_queued_items(project) == ["cheap", "expensive", "old"]
    assert list_queued_items(project, order="age") == ["old", "cheap", "expensive"]
    by_cost = project.list_all("/disagreements", order="cost")
    assert [(row["item"], round(row["cost"], 2)) for row in by_cost] == [
        ("expensive", 3.33),
        ("cheap", 1),
        ("old", 0.67),
    ]


def test_filters_narrow_the_queue_and_targeted_items_are_in_it(api):
    project = api.create_project("x", "y", "z")
    project.label_item("xy", {"strata": {"source": "web"}}, a="x", b="y")
    project.label_item("xz", {"strata": {"source": "app"}, "sample": "targeted"}, a="x", b="z")

    assert list_queued_items(project) == list_queued_items(project, between="x") == ["xy", "xz"]
    assert list_queued_items(project, between=["z", "x"]) == list_queued_items(project, stratum="source:app") == ["xz"]
    assert list_queued_items(project, sample="random") == list_queued_items(project, item="xy") == ["xy"]
    for typo in ({"between": "w"}, {"annotator": "w"}, {"stratum": "w:1"}, {"question": "w"}, {"guideline": "w"}):
        project.get("/disagreements", 422, **typo)


def test_one_annotator_means_their_disputes_and_two_mean_those_between_them(project):
    project.label_item("ab", a="spam", b="ham")
    project.label_item("bc", b="spam", c="ham")
    project.label_item("against-judge", a="spam", b="spam")
    for item in ("ab", "against-judge"):
        project.label_item(item, {"annotator_kind": "model"}, judge="spam" if item == "ab" else "ham")

    assert list_queued_items(project, annotator="c") == ["bc"]
    assert list_queued_items(project, annotator=["a", "judge"]) == ["against-judge"]
    assert list_queued_items(project, annotator="judge") == ["ab", "against-judge"]


def test_the_queue_covers_every_question(api):
    questions = [{"name": name, "scale": "nominal", "categories": ["x", name]} for name in ("topic", "tone")]
    project = api.create_project(questions=questions)
    project.label_item("i", {"question": "topic"}, a="x", b="x", c="topic")
    project.label_item("i", {"question": "tone"}, a="x", b="tone")

    assert [row["question"] for row in project.list_all("/disagreements")] == ["tone", "topic"]
    assert [row["question"] for row in project.list_all("/disagreements", between="topic")] == ["topic"]


def test_a_dispute_relabelled_under_a_later_version_shows_only_under_its_own(project):
    project.label_item("redone", a="spam", b="ham")
    project.label_item("left", a="spam", b="ham")
    project.post("/guidelines", {"version": "v2"}, 201)
    project.label_item("redone", a="spam", b="spam")

    assert list_queued_items(project) == ["left"]
    assert [row["superseded"] for row in project.list_all("/disagreements", guideline="v1")] == [True, False]


def test_a_decision_closes_an_item_and_null_reopens_it(project):
    before = project.label_item("i", a="spam", b="ham")["position"]
    decide_item(project, "i", "spam")
    decision = decide_item(project, "i", "ham", cause="item", note="讽刺")

    assert list_queued_items(project) == []
    assert [row["decision"] for row in project.list_all("/disagreements", status="decided")] == [decision]
    assert list_queued_items(project, as_of=before) == ["i"]
    assert project.list_all("/disagreements", status="decided", as_of=before + 1)[0]["decision"]["label"] == "spam"

    decide_item(project, "i", None)
    assert (list_queued_items(project), list_queued_items(project, status="decided")) == (["i"], [])
    assert [row["label"] for row in project.list_all("/decisions", item="i")] == [None, "ham", "spam"]
    assert project.list_all("/decisions", cause="item") == [decision]


def test_a_reopened_item_whose_labels_were_all_withdrawn_is_not_queued(project):
    project.label_item("i", a="spam", b="ham")
    decide_item(project, "i", "spam")
    decide_item(project, "i", None)
    project.label_item("i", a=None, b=None)

    assert list_queued_items(project) == list_queued_items(project, guideline="v1") == []


def test_a_batch_of_decisions_is_atomic(project):
    project.send_cross_table({("spam", "ham"): 2})
    rows = [{"item": f"item-{n}", "label": "spam", "reviewer": "lead"} for n in range(3)]

    problem = project.post("/decisions/batch", {"decisions": rows}, 422)
    assert (problem["errors"][0]["pointer"], len(list_queued_items(project))) == ("/decisions/2/item", 2)
    assert project.post("/decisions/batch", {"decisions": []}, 201)["decided"] == 0
    assert project.post("/decisions/batch", {"decisions": rows[:2]}, 201)["decided"] == 2
    assert list_queued_items(project) == []


def test_causes_are_totalled_per_pair_and_version_by_the_latest_decision(api):
    project = api.create_project("x", "y", "z")
    project.send_cross_table({("x", "y"): 3, ("x", "y", "z"): 1, ("z", "z"): 1})
    for item, cause in enumerate(("tool", "guideline", "item", "guideline", None)):
        decide_item(project, f"item-{item}", "x", cause=cause)
    decide_item(project, "item-0", "x", cause="guideline")
    decide_item(project, "item-2", None)
    project.post("/guidelines", {"version": "v2"}, 201)
    project.label_item("item-0", a="y", b="z")
    decide_item(project, "item-0", "y", cause="annotator")

    totals = [
        (row["guideline"], row["between"], {cause: count for cause, count in row["causes"].items() if count})
        for row in project.list_all("/disagreements/causes")
    ]
    assert totals == [
        ("v2", ["y", "z"], {"annotator": 1}),
        ("v1", ["x", "y"], {"guideline": 3}),
        ("v1", ["x", "z"], {"guideline": 1}),
        ("v1", ["y", "z"], {"guideline": 1}),
        ("v1", None, {"unstated": 1}),
    ]


def test_a_multilabel_cause_goes_to_the_category_that_only_some_chose(api):
    project = api.create_project("x", "y", scale="multilabel")
    project.label_item("i", a=["x", "y"], b=["x"])
    decide_item(project, "i", ["x"], cause="guideline")

    assert [(row["between"], row["items"]) for row in project.list_all("/disagreements/causes")] == [(["y"], 1)]


def test_an_export_has_the_whole_queue_and_escapes_formulas(project):
    project.send_cross_table({("spam", "ham", "ham"): 2100}, strata={"source": "web"})
    project.label_item("worst", {"text": "=1+1"}, a="spam", b="ham")

    table = list(csv.DictReader(io.StringIO(project.request("GET", "/disagreements.csv").content.decode("utf-8-sig"))))
    lines = [json.loads(line) for line in project.request("GET", "/disagreements.jsonl").text.splitlines()]

    assert lines == project.list_all("/disagreements")
    assert [row["item"] for row in table] == [row["item"] for row in lines]
    assert (table[0]["text"], table[0]["labels"], lines[0]["text"]) == ("'=1+1", "a: spam; b: ham", "=1+1")
    assert (table[-1]["vote"], table[-1]["stratum:source"]) == ("ham", "web")


def test_every_review_endpoint_accepts_an_empty_project(project):
    for path in ("/disagreements", "/disagreements/causes", "/decisions"):
        assert project.list_all(path) == []
    assert project.request("GET", "/disagreements.jsonl").content == b""
    assert project.post("/disagreements/claim", {"reviewer": "r"}) == {"results": [], "position": 1}
    assert project.post("/disagreements/accept", {"reviewer": "r", "method": "dawid_skene"})["accepted"] == 0
    assert project.get("/consensus")["vote"] is None

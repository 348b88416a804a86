import hashlib
import io
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import pytest
from agreegate.core import exports
from agreegate.storage import tables
from python_calamine import CalamineWorkbook

from tests.gating import (
    ALPHA,
    BAD,
    GOOD,
    THIN,
    build_question,
    download_file,
    list_bundle_errors,
    post_decision,
    post_policy,
    post_release,
    publish_guideline,
    read_final_rows,
    unpack_bundle,
)
from tests.studio import LabelStudioSimulator, deliver_webhooks

ANY = {"metric": "krippendorff_alpha", "min": -1, "compare": "value"}


def read_jsonl_rows(project, name="1.0"):
    return [json.loads(line) for line in download_file(project, "labels.jsonl", name).splitlines()]


def read_worksheets(content):
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names]


def test_each_label_has_its_basis(project):
    project.send_cross_table(GOOD)
    project.label_item("single", {"sample": "targeted"}, a="ham")
    project.label_item("majority", a="ham", b="spam", c="ham")
    project.label_item("half", a="ham", b="spam", c="ham", d="spam")
    project.label_item("decided", a="ham", b="ham")
    post_decision(project, "decided", "spam")
    project.post("/annotators", {"annotators": [{"id": "judge", "kind": "model"}, {"id": "out", "excluded": True}]})
    project.label_item("outvoted", a="ham", judge="spam", out="spam")
    project.label_item("no human", judge="spam", out="spam")

    release = post_release(project)

    assert [(row["item"], row["label"], row["basis"]) for row in read_final_rows(project)[200:]] == [
        ("single", "ham", "single"),
        ("majority", "ham", "majority"),
        ("half", "", "unresolved"),
        ("decided", "spam", "decided"),
        ("outvoted", "ham", "single"),
    ]
    assert release["annotators"] == {"counted": ["a", "b", "c", "d"], "excluded": ["out"], "models": ["judge"]}
    assert (release["rows"], release["coverage"][0]["labelled_twice"]) == (205, 203)


def test_a_deleted_task_is_released_only_while_it_is_decided(project):
    project.send_cross_table(GOOD)
    for item in ("counted_code", "reopened"):
        project.label_item(item, a="spam", b="ham")
        post_decision(project, item, "ham")
        project.label_item(item, a=None, b=None)
    post_decision(project, "reopened", None)

    post_release(project)

    assert [row["item"] for row in read_final_rows(project)[200:]] == ["counted_code"]


def test_each_question_comes_from_the_newest_version_that_answers_it(api):
    project = api.create_project(questions=[build_question("topic"), build_question("tone"), build_question("dropped")])
    post_policy(project, ANY, fresh_only=False)
    for name in ("topic", "tone", "dropped"):
        project.send_cross_table(GOOD, question=name)
    publish_guideline(project, "v2", build_question("topic"), build_question("tone"))
    for name in ("topic", "tone"):
        project.send_cross_table(GOOD, "new", question=name)
    project.label_item("item-0", {"question": "topic"}, a="ham")

    post_release(project)
    post_release(project, "v2 only", guideline="v2")

    assert [(row["item"], row["question"], row["label"], row["guideline"]) for row in read_final_rows(project)[:5]] == [
        ("item-0", "tone", "spam", "v1"),
        ("item-0", "topic", "ham", "v2"),
        *(("item-1", name, "spam", "v1") for name in ("topic", "tone", "dropped")),
    ]
    assert Counter(row["guideline"] for row in read_final_rows(project, "v2 only")) == {"v2": 401}


def test_sets_are_voted_on_category_by_category_and_numbers_can_take_their_median(api):
    project = api.create_project(
        questions=[build_question("tags", "multilabel", list("wxyz")), build_question("score", "interval")]
    )
    rng, submitted = random.Random(5), {}
    for item in range(150):
        for name, draw in (
            ("tags", lambda: rng.sample("wxyz", rng.randrange(4))),
            ("score", lambda: rng.randrange(-4, 4)),
        ):
            submitted[str(item), name] = [draw() for _ in range(rng.randint(1, 5))]
    project.send_labels(
        [
            {"item": item, "question": name, "annotator": annotator, "label": label}
            for (item, name), labels in submitted.items()
            for annotator, label in enumerate(labels)
        ]
    )
    post_policy(project, ANY, numeric_final="majority", max_unresolved=300)
    post_policy(project, ANY, name="median", max_unresolved=300)
    post_release(project)
    post_release(project, "medians", policy="median")

    for majority_row, median_row in zip(read_jsonl_rows(project), read_jsonl_rows(project, "medians"), strict=True):
        labels = submitted[majority_row["item"], majority_row["question"]]
        if majority_row["question"] == "score":
            ((mode, mode_count),) = Counter(labels).most_common(1)
            assert majority_row["label"] == (mode if 2 * mode_count > len(labels) else None)
            assert median_row["label"] == median(labels)
            assert median_row["basis"] == majority_row["basis"].replace("unresolved", "median")
        else:
            margins = {tag: 2 * sum(tag in label for label in labels) - len(labels) for tag in "wxyz"}
            assert majority_row["label"] == (
                None if 0 in margins.values() else [tag for tag in margins if margins[tag] > 0]
            )
        assert (majority_row["label"] is None) == (majority_row["basis"] == "unresolved")
    assert list_bundle_errors(download_file(project, "bundle.zip", "medians")) == []


def test_spreadsheets_get_text_as_text_and_jsonl_gets_it_exactly(api):
    project = api.create_project("-1", "=好")
    items = ["=1+1", "@a", " +b", "\t=c", "a;=1", 'say "x",\nthen', "<r>&</r>", "007", "正向"]
    project.send_cross_table({("-1", "-1"): 50, ("=好", "=好"): 50})
    project.send_labels([{"item": item, "annotator": "a", "label": "-1"} for item in items])

    post_release(project)

    rows = read_final_rows(project)
    assert [row["item"] for row in rows[100:]] == [f"'{item}" for item in items[:4]] + items[4:]
    assert {row["label"] for row in rows} == {"-1", "'=好"}
    assert download_file(project, "labels.csv").startswith(b"\xef\xbb\xbfitem,question,label,basis,guideline\r\n")
    assert [row["item"] for row in read_jsonl_rows(project)[100:]] == items
    (worksheet,) = read_worksheets(download_file(project, "labels.xlsx"))
    assert worksheet[1:] == [list(row.values()) for row in read_jsonl_rows(project)]


def test_rows_past_a_sheets_limit_continue_on_the_next():
    content = b"".join(exports.stream_xlsx(["n"], [(-1.5,), (2,), (("a", "b"),), ((),)], sheet_rows=3))

    assert read_worksheets(content) == [[["n"], [-1.5], [2]], [["n"], ["a|b"], ["[]"]]]


def test_a_release_never_changes(project):
    project.send_cross_table(GOOD)
    release = post_release(project, data_version="commit 4f2a", seed=7)
    files = {file: download_file(project, file) for file in ("labels.csv", "labels.jsonl", "card.md", "bundle.zip")}

    project.send_cross_table(BAD)
    post_policy(project, ALPHA | {"min": 0.9})
    publish_guideline(project)

    assert "verdict" not in post_release(project, status=409)
    assert project.get("/releases/1.0") == release
    assert {file: download_file(project, file) for file in files} == files
    assert hashlib.sha256(files["labels.csv"]).hexdigest() == release["sha256"]
    assert project.get("/gate", as_of=release["position"])["checks"] == release["checks"]
    assert [(entry["name"], entry["fingerprint"]) for entry in project.list_all("/releases")] == [
        ("1.0", release["fingerprint"])
    ]


def test_of_simultaneous_releases_with_one_name_one_is_made(project):
    project.send_cross_table(GOOD)

    with ThreadPoolExecutor(4) as pool:
        responses = pool.map(lambda _: project.request("POST", "/releases", json={"name": "1.0"}), range(4))

    assert sorted(response.status_code for response in responses) == [201, 409, 409, 409]


def test_a_release_discloses_blocked_attempts_a_lowered_threshold_and_discarded_labels(project):
    post_policy(project, ALPHA | {"min": 0.7}, max_unresolved=4)
    project.send_cross_table(THIN)
    deliver_webhooks(project, LabelStudioSimulator().create_annotation(1, 1, "junk"))
    assert post_release(project, "another name", 409)["verdict"] == "insufficient"
    project.get("/releases/another name", 404)
    project.post("/held/settle", {"matching": {}, "action": "discard"})
    post_policy(project, ALPHA | {"min": 0.2}, max_unresolved=4)

    release = post_release(project)

    (attempt,) = release["blocked_attempts"]
    assert [check["cause"] for check in attempt["checks"]] == ["wide_interval", "held_labels"]
    assert [entry["rules"][0]["min"] for entry in (attempt["policy_settings"], *release["policy_changes"])] == [
        0.7,
        0.2,
    ]
    assert (release["held_settled"], project.list_all("/blocked-releases")) == ({"discard": 1}, [attempt])
    assert "1 blocked attempt at a release, and 1 policy change" in download_file(project, "card.md").decode()


def test_a_release_records_the_seeds_of_sampling_plans(project):
    project.send_cross_table(GOOD)
    project.send_cross_table({("spam",): 20}, "once")
    project.post("/plans", {"size": 5, "seed": 4242}, 201)

    assert post_release(project)["sampling_plans"] == [{"id": 1, "guideline": "v1", "seed": 4242}]
    assert list_bundle_errors(download_file(project, "bundle.zip")) == []


def test_a_bundle_holds_nothing_from_outside_its_scope(project):
    for batch in "123":
        project.send_cross_table(GOOD, f"batch{batch}", strata={"batch": batch}, text="private")

    assert post_release(project, strata={"batch": [1, "2"]})["rows"] == 400

    content = b"".join(unpack_bundle(download_file(project, "bundle.zip")).values())
    assert b"batch2-0" in content
    assert b"batch3" not in content
    assert b"private" not in content


def test_annotators_ids_are_in_no_bundle_and_no_stored_release(api, project):
    ids = ["ana@example.org", "bo@example.org", "cy@example.org", "late@example.org"]
    project.send_labels(
        [
            {"item": n, "annotator": annotator, "label": ("spam", "ham")[n % 2]}
            for n in range(60)
            for annotator in ids[:2]
        ]
    )
    project.label_item("alone", **{ids[2]: "spam"})
    annotator_rule = {"metric": "peer_kappa", "min": 0.6, "per": "annotator", "only": ids}
    post_policy(project, annotator_rule)
    post_release(project, status=409)
    post_policy(project, annotator_rule | {"blocking": False}, ALPHA | {"per": "pair", "only": [ids[:2]]})

    release = post_release(project)

    assert [check["scope"] for check in release["checks"]] == [*ids[:3], "unknown-1", ids[:2]]
    assert release["warnings"][0]["annotators"] == [ids[2]]
    with api.service.store.database.open_connection() as db:
        rows = [db.execute(table.select()).all() for table in (tables.releases, tables.blocked_releases)]
    bundle = download_file(project, "bundle.zip")
    assert "example.org" not in str([[tuple(row) for row in table_rows] for table_rows in rows])
    assert b"example.org" not in b"".join([*unpack_bundle(bundle).values(), download_file(project, "card.md")])
    bundle_with_ids = download_file(project, "bundle.zip", annotator_ids=True)
    assert list(json.loads(unpack_bundle(bundle_with_ids)["annotators.json"]).values()) == ids[:3]
    assert (
        list_bundle_errors(bundle, release["fingerprint"])
        == list_bundle_errors(bundle_with_ids, release["fingerprint"])
        == []
    )


def test_a_card_shows_users_text_as_text(api):
    project = api.create_project(questions=[build_question("<img src=x>|[a](b)")])
    project.send_cross_table(GOOD)
    post_release(project)

    assert r"| \<img src=x\>\|\[a\](b) | v1 | 200 | 200 (100.0%) |" in download_file(project, "card.md").decode()


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"name": "a/b"},
        {"name": ".."},
        {"strata": {"batch": []}},
        {"strata": ["1"]},
        {"strata": {"bach": 1}},
        {"to": 1},
        {"omit": ["batch:2"]},
        {"omit": "batch:1"},
        {"from": "2026-04-20", "to": "2026-04-13"},
        {"until": "2026-04-13"},
    ],
)
def test_a_malformed_release_is_rejected(project, invalid_fields):
    project.send_cross_table(GOOD, strata={"batch": "1"})

    post_release(project, status=422, **invalid_fields)

    assert project.list_all("/releases") == project.list_all("/blocked-releases") == []


def test_only_an_administrator_releases_and_deleting_the_project_takes_its_releases(api, project):
    project.send_cross_table(GOOD)
    reviewer = project.switch_client(api.as_token(api.create_token("review", project.slug)))
    post_release(reviewer, status=403)
    post_release(project, "first #1?")

    assert len(read_final_rows(reviewer, "first %231%3F")) == 200
    assert project.request("DELETE", "").status_code == 204
    project.get("/releases", 404)

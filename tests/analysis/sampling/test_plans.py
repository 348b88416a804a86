import csv
import io
import json
from collections import Counter

import numpy as np
import pytest
from agreegate.analysis.sampling import assignment, stratified
from agreegate.ingest.connectors.events import Task
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.storage import tables
from sqlalchemy import select

from tests.support import parse_response

SOURCES = ["web"] * 70 + ["app"] * 27 + ["邮件"] * 3
ITEMS = [{"item": f"i{n}", "text": f"text {n}", "strata": {"source": SOURCES[n % 100]}} for n in range(500)]


@pytest.fixture
def populated(project):
    project.post("/items", {"items": ITEMS})
    return project


def create_plan(project, status=201, **options):
    return project.post("/plans", {"seed": 1, "annotators": ["a", "b", "c"]} | options, status)


def list_tasks(project, plan, **params):
    return project.list_all(f"/plans/{plan['id']}/tasks", **params)


def count_sources(rows, sample="random"):
    return Counter(row["strata"]["source"] for row in rows if row["sample"] == sample)


def test_registered_items_are_listed_but_enter_no_estimate(populated):
    assert populated.post("/items", {"items": [{"item": "i0", "group": "g"}, {"item": 7}]})["created"] == 1
    populated.label_item("i1", a="spam")

    assert populated.get("/items", limit=1)["results"] == [
        ITEMS[0] | {"group": "g", "sample": "random", "labelled": False}
    ]
    assert [row["item"] for row in populated.list_all("/items", labelled=True)] == ["i1"]
    assert populated.get("/agreement")["not_counted"]["single_label_items"] == 1


@pytest.mark.parametrize(
    "content",
    [
        "编号;内容;来源;label\r\n1;物流;web;spam\r\n2;太慢;app;\r\n".encode("gb18030"),
        '{"id": 1, "text": "物流", "来源": "web", "label": []}\n{"id": 2, "text": "太慢", "来源": "app"}'.encode(),
    ],
    ids=["csv", "jsonl"],
)
def test_a_file_registers_items_and_no_labels(project, content):
    receipt = parse_response(project.request("POST", "/items/imports", content=content, params={"strata": "来源"}))

    assert (receipt["created"], receipt["ignored_columns"], project.list_all("/labels")) == (2, ["label"], [])
    items = [(row["item"], row["text"], row["strata"]) for row in project.list_all("/items")]
    assert items == [("1", "物流", {"来源": "web"}), ("2", "太慢", {"来源": "app"})]


def test_a_plain_list_of_ids_registers_and_a_row_without_one_is_rejected(project):
    assert parse_response(project.request("POST", "/items/imports", content=b"item\n1\n2\n\n3\n"))["created"] == 3
    problem = parse_response(project.request("POST", "/items/imports", content=b"item,text\n4,kept\n,lost\n"), 422)
    assert problem["errors"][0]["line"] == 3


def test_the_same_seed_gives_the_same_plan_for_any_item_order(api, populated):
    other_project = api.create_project()
    other_project.post("/items", {"items": ITEMS[::-1]})

    plan, repeated = create_plan(populated, size=60), create_plan(populated, size=60)

    assert list_tasks(populated, plan) == list_tasks(
        other_project, create_plan(other_project, size=60, annotators=["c", "b", "a"])
    )
    assert (repeated["id"], repeated["is_new"], len(populated.list_all("/plans"))) == (plan["id"], False, 1)
    assert list_tasks(other_project, create_plan(other_project, size=60, seed=2, reuse=True)) != list_tasks(
        populated, plan
    )


@pytest.mark.parametrize("is_from_first_release", [False, True], ids=["current", "0.1.0"])
def test_the_same_seed_and_expected_agreement_give_the_stored_plan_when_the_advice_changes(
    api, populated, is_from_first_release
):
    plan = create_plan(populated, expected=0.9)
    if is_from_first_release:
        with api.service.store.begin_write(populated.slug) as writer:
            is_own = tables.plans.c.project_id == writer.id
            summary = writer.db.scalar(select(tables.plans.c.summary).where(is_own))
            del summary["assumptions"], summary["advice"]["bound"], summary["advice"]["minimum_size"]
            writer.db.execute(tables.plans.update().where(is_own).values(summary=summary))
    populated.label_item("i1", a="spam", b="spam")

    repeated = create_plan(populated, expected=0.9)

    assert (repeated["id"], repeated["is_new"], repeated["items"]) == (plan["id"], False, plan["items"])
    assert repeated["advice"]["bound"] == ("fixed" if is_from_first_release else "sequential")
    assert create_plan(populated, expected=0.95)["is_new"]
    assert create_plan(populated, expected=0.9, shares={"spam": 0.4})["is_new"]


def test_strata_are_in_proportion_and_pairs_are_balanced(populated):
    plan = create_plan(populated, size=100, annotators=list("abcde"))
    rows = list_tasks(populated, plan)

    assert count_sources(rows) == {"web": 70, "app": 27, "邮件": 3}
    assert list(Counter(frozenset(row["annotators"]) for row in rows).values()) == [10] * 10
    assert [annotator["items"] for annotator in plan["annotators"]] == [40] * 5
    assert len(list_tasks(populated, plan, annotator="e")) == 40


@pytest.mark.parametrize("annotator_count", range(2, 14))
def test_loads_and_pairs_are_within_one_at_any_size(annotator_count):
    for count in range(annotator_count * annotator_count + 2):
        first, second = assignment.generate_pairs(annotator_count, count)
        pair_counts = Counter(frozenset(pair) for pair in zip(first.tolist(), second.tolist(), strict=True))
        frequencies = [*pair_counts.values(), *[0] * (annotator_count * (annotator_count - 1) // 2 - len(pair_counts))]
        assert (first != second).all() and max(frequencies) - min(frequencies) <= 1
        assert np.ptp(np.bincount(np.concatenate((first, second)), minlength=annotator_count)) <= 1


def test_every_item_has_the_same_probability_even_in_a_stratum_of_one():
    stratum, names = np.array([0] * 15 + [1] * 3 + [2, 3]), [str(n) for n in range(20)]
    sizes, drawn = np.bincount(stratum), np.zeros(20)
    for seed in range(1500):
        drawn[
            stratified.select_lowest_keys(
                stratum,
                stratified.hash_sort_keys(names, seed),
                stratified.allocate_sample(6, sizes, 0 * sizes, sizes, seed),
            )
        ] += 1

    assert drawn.sum() == 1500 * 6
    assert drawn / 1500 == pytest.approx(0.3, abs=0.04)


def test_only_items_that_can_enter_the_sample_are_drawn(project):
    project.label_item("old", a="spam")
    project.label_item("seen-by-a-model", {"annotator_kind": "model"}, judge="spam")
    project.post("/guidelines", {"version": "v2"}, 201)
    project.label_item("twice", a="spam", b="spam")
    project.label_item("once", b="spam")
    project.post("/items", {"items": [{"item": "new"}, {"item": "picked", "sample": "targeted"}]})

    assert "3 can be drawn" in create_plan(project, 422, size=4)["detail"]
    rows = {row["item"]: row for row in list_tasks(project, create_plan(project, size=3))}

    assert set(rows) == {"seen-by-a-model", "once", "new"}
    assert rows["once"]["labelled_by"] == "b" and rows["once"]["annotators"] in (["a"], ["c"])


def test_a_later_plan_draws_other_items_and_restores_the_proportions(populated):
    first = list_tasks(populated, create_plan(populated, size=20, strata={"source": "app"}))
    second = list_tasks(populated, create_plan(populated, size=80))

    assert len({row["item"] for row in first + second}) == 100
    assert count_sources(first + second) == {"web": 70, "app": 27, "邮件": 3}


def test_oversampled_items_are_targeted_and_do_not_change_the_random_draw(api, populated):
    other_project = api.create_project()
    other_project.post("/items", {"items": ITEMS})
    random_items = {row["item"] for row in list_tasks(other_project, create_plan(other_project, size=100))}
    hard = [min(random_items), next(item["item"] for item in ITEMS if item["item"] not in random_items)]

    rules = [{"strata": {"source": "app"}, "size": 5}, {"items": hard}]
    rows = list_tasks(populated, create_plan(populated, size=100, min_per_stratum=10, oversample=rules))

    assert {row["item"] for row in rows if row["sample"] == "random"} == random_items
    assert count_sources(rows, "targeted") == {"app": 5, "web": 1, "邮件": 7}
    populated.send_labels(
        [
            {"item": row["item"], "annotator": annotator, "label": "spam"}
            for row in rows
            for annotator in row["annotators"]
        ]
    )
    report = populated.get("/agreement")
    assert (report["items"], report["not_counted"]["targeted_items"]) == (100, 13)
    assert populated.get("/plans/1")["labelled_twice"] == 113
    assert populated.get("/labels", limit=1)["results"][0]["strata"].keys() == {"source"}


def test_an_item_of_the_random_draw_never_becomes_targeted(populated):
    item = list_tasks(populated, create_plan(populated, size=10))[0]["item"]

    populated.post("/items", {"items": [{"item": item, "sample": "targeted"}]}, 422)
    populated.label_item(item, {"sample": "targeted"}, 422, a="spam")
    create_plan(populated, 422, size=0, seed=2, reuse=True, oversample=[{"items": [item]}])

    assert {row["sample"] for row in populated.list_all("/items")} == {"random"}


def test_a_dry_run_and_a_rejected_plan_record_nothing(populated):
    position = populated.get("")["position"]

    assert create_plan(populated, size=50, min_per_stratum=10, dry_run=True)["targeted"] > 0
    for invalid_options in (
        {"annotators": ["a"]},
        {"by": ["w"]},
        {"expected": 0.9},
        {"oversample": [{"items": ["w"]}]},
    ):
        create_plan(populated, 422, size=10, **invalid_options)

    assert (populated.get("")["position"], populated.list_all("/plans"), populated.list_all("/annotators")) == (
        position,
        [],
        [],
    )
    populated.get("/plans/99999999999999999999", 404)


def test_the_table_imports_once_it_is_filled_in(populated):
    create_plan(populated, size=40, min_per_stratum=5)
    rows = list(csv.DictReader(io.StringIO(populated.request("GET", "/plans/1/tasks.csv").content.decode("utf-8-sig"))))
    filled = io.StringIO()
    writer = csv.DictWriter(filled, rows[0])
    writer.writeheader()
    writer.writerows(row | {"label": "spam"} for row in rows)

    receipt = populated.upload_file(filled.getvalue().encode())

    assert (receipt["created"], receipt["ignored_columns"]) == (2 * populated.get("/plans/1")["items"], [])
    assert populated.get("/agreement")["items"] == 40


def test_label_studio_tasks_carry_what_the_mapping_reads_back(populated):
    rows = list_tasks(populated, create_plan(populated, size=30, min_per_stratum=3))
    mapping = Mapping("item", "group", "sample", "text", ["source"])

    exported = populated.get("/plans/1/tasks.json")

    parsed = [
        {"item": mapping.get_item_id(Task("1", annotations=[], data=task["data"]))}
        | mapping.extract_fields(task["data"])
        for task in exported
    ]
    assert parsed == [{name: row[name] for name in parsed[0]} for row in rows]


def test_a_plan_is_drawn_from_the_command_line(server):
    project = server.create_project()
    (server.directory / "items.csv").write_text(
        "item,source\n" + "".join(f"{n},{SOURCES[n % 100]}\n" for n in range(600))
    )

    registered = server.run("plan", "register", project.slug, "items.csv", "--strata", "source")
    annotator_options = ("--annotator", "a", "--annotator", "b")
    options = ("--expected", 0.85, "--share", "spam:0.4", "--seed", 0, "--oversample", "source:邮件", 4)
    created = server.run("plan", "create", project.slug, *options, *annotator_options, "--output", "tasks.json")

    assert "600 new items" in registered.stdout, registered.stderr
    assert "4 targeted items of 600, seed 0" in created.stdout, created.stderr
    size = project.get("/sample-size", expected=0.85, share="spam:0.4")["items"]
    assert len(json.loads((server.directory / "tasks.json").read_text())) == size + 4

"""Plans that clear the gate's unsampled and small_sample checks, on simulated labels."""

from collections import Counter

import pytest

from tests.gating import ALPHA, build_question, post_policy, publish_guideline

FIRST_WEEK, SECOND_WEEK = "2026-03-02T09:00:00Z", "2026-03-09T09:00:00Z"


def get_true_label(item):
    return ("spam", "ham")[int(item.rpartition("-")[2]) % 2]


def send_labels(project, prefix, item_count, annotators, **fields):
    items = [f"{prefix}-{index}" for index in range(item_count)]
    labels = [{"item": item, "annotator": name, "label": get_true_label(item)} for item in items for name in annotators]
    project.send_labels([{"labeled_at": FIRST_WEEK} | label | fields for label in labels])


def get_blockers(project, **query):
    checks = project.get("/gate", **query)["checks"]
    return {(check["cause"], check["scope"]) for check in checks if check["blocking"] and check["cause"]}


def create_plan(project, status=201, **options):
    return project.post("/plans", {"uncovered": True, "seed": 1} | options, status)


def label_plan(project, plan, questions=("label",)):
    """Give each task's assigned annotator's label, and return the tasks."""
    tasks = project.list_all(f"/plans/{plan['id']}/tasks")
    assert all(
        len(task["annotators"]) == 1 and task["labelled_by"] not in (None, *task["annotators"]) for task in tasks
    )
    project.send_labels(
        [
            {"item": task["item"], "annotator": task["annotators"][0], "label": get_true_label(task["item"])}
            | {"guideline": plan["guideline"], "question": name}
            for task in tasks
            for name in questions
        ]
    )
    return tasks


def count_prefixes(tasks):
    return Counter(task["item"].rpartition("-")[0] for task in tasks)


@pytest.mark.parametrize(
    ("scope", "annotators", "fields"),
    [
        ("annotator", "c", {}),
        ("week", "a", {"labeled_at": SECOND_WEEK}),
        ("source", "a", {"strata": {"source": "app"}}),
        ("source", "a", {"strata": {}}),
    ],
    ids=["annotator", "week", "stratum", "missing stratum key"],
)
def test_plan_draws_only_from_the_uncovered_subset_and_clears_the_check(project, scope, annotators, fields):
    covered_fields = {"strata": {"source": "web"}}
    send_labels(project, "sample", 100, "ab", **covered_fields)
    send_labels(project, "covered", 300, "a", **covered_fields)
    send_labels(project, "uncovered", 600, annotators, **covered_fields | fields)
    assert get_blockers(project) == {("unsampled", scope)}

    plan = create_plan(project)
    tasks = label_plan(project, plan)

    # The gate first requires 15 items, but 18 = ceil(118 * 582 / 1000 / 4) at the final size.
    assert count_prefixes(tasks) == {"uncovered": 18}
    assert plan["uncovered"]["checks"] == [{"cause": "unsampled", "question": "label", "scope": scope}]
    assert project.get("/gate")["verdict"] == "pass"


def test_plan_clears_small_sample_from_every_single_label_item(project):
    send_labels(project, "sample", 60, "ab")
    send_labels(project, "first", 3000, "a")
    send_labels(project, "second", 3000, "b")
    assert get_blockers(project) == {("small_sample", None)}

    counts = count_prefixes(label_plan(project, create_plan(project)))

    assert counts.total() == 18 and min(counts["first"], counts["second"]) >= 4
    assert project.get("/gate")["verdict"] == "pass"


def test_plan_also_covers_subsets_that_its_own_items_would_leave_uncovered(project):
    send_labels(project, "sample", 55, "ab", strata={"source": "web"})
    for index in range(12):
        send_labels(project, f"crowd{index}", 150, [f"worker{index}"], strata={"source": f"site{index % 5}"})
    send_labels(project, "late", 1500, "a", labeled_at=SECOND_WEEK, strata={"source": "web"})
    assert {cause for cause, _ in get_blockers(project)} == {"unsampled", "small_sample"}

    for seed in range(3):
        plan = create_plan(project, seed=seed, dry_run=True)
        assert 18 <= plan["items"] < 200
    label_plan(project, create_plan(project))

    assert project.get("/gate")["verdict"] == "pass"


def test_relabelled_and_targeted_items_are_not_drawn_while_fresh_random_ones_remain(project):
    send_labels(project, "relabelled", 300, "a")
    publish_guideline(project)
    send_labels(project, "sample", 100, "ab", guideline="v2")
    for prefix, sample in (("relabelled", "random"), ("targeted", "targeted"), ("fresh", "random")):
        send_labels(project, prefix, 300, "c", guideline="v2", sample=sample)
    assert get_blockers(project) == {("unsampled", "annotator")}

    assert set(count_prefixes(label_plan(project, create_plan(project)))) == {"fresh"}
    assert project.get("/gate")["verdict"] == "pass"


def test_a_subset_with_only_relabelled_items_is_cleared_by_second_labels(project):
    send_labels(project, "relabelled", 200, "a")
    publish_guideline(project)
    send_labels(project, "sample", 200, "ab", guideline="v2")
    send_labels(project, "relabelled", 200, "c", guideline="v2")
    assert get_blockers(project) == {("unsampled", "annotator")}

    plan = create_plan(project)
    label_plan(project, plan)

    assert plan["uncovered"]["items_outside_sample"] == plan["items"] < 200
    assert project.get("/gate")["verdict"] == "pass"


def test_a_plan_is_for_the_version_that_supplies_the_uncovered_items(project):
    send_labels(project, "old-sample", 100, "ab")
    send_labels(project, "old", 400, "c")
    publish_guideline(project)
    send_labels(project, "sample", 100, "ab", guideline="v2")
    assert create_plan(project, dry_run=True)["guideline"] == "v1"
    send_labels(project, "new", 400, "c", guideline="v2")
    assert "'v1', 'v2'" in create_plan(project, 422)["detail"]

    for version, prefix in (("v1", "old"), ("v2", "new")):
        plan = create_plan(project, guideline=version)
        assert f",{version}," in project.request("GET", f"/plans/{plan['id']}/tasks.csv").text
        assert set(count_prefixes(label_plan(project, plan))) == {prefix}
        assert create_plan(project, guideline=version)["id"] == plan["id"]

    assert project.get("/gate")["verdict"] == "pass"


def test_one_plan_clears_every_question_and_avoids_each_questions_first_annotator(api):
    project = api.create_project(questions=[build_question("tone"), build_question("topic")])
    for name, annotator in (("tone", "c"), ("topic", "d")):
        send_labels(project, "sample", 100, "ab", question=name)
        send_labels(project, "uncovered", 400, annotator, question=name)

    tasks = label_plan(project, create_plan(project), ("tone", "topic"))

    assert {task["annotators"][0] for task in tasks} == {"a", "b"} and len(tasks) < 30
    assert project.get("/gate")["verdict"] == "pass"


def test_plan_follows_the_scope_and_skips_waived_checks(project):
    send_labels(project, "sample", 100, "ab", strata={"source": "web"})
    send_labels(project, "web", 300, "c", strata={"source": "web"})
    send_labels(project, "app", 300, "d", strata={"source": "app"})
    send_labels(project, "late", 300, "a", strata={"source": "web"}, labeled_at=SECOND_WEEK)
    post_policy(
        project, ALPHA, name="lenient", waivers=[{"cause": "unsampled", "scope": "week", "reason": "Same queue."}]
    )

    def draw_prefixes(**options):
        return set(count_prefixes(project.list_all(f"/plans/{create_plan(project, **options)['id']}/tasks")))

    assert draw_prefixes() == {"web", "app", "late"}
    assert draw_prefixes(omit=["source:app"]) == draw_prefixes(strata={"source": ["web"]}) == {"web", "late"}
    assert draw_prefixes(to=SECOND_WEEK) == draw_prefixes(policy="lenient") == {"web", "app"}


def test_the_same_seed_returns_the_stored_plan_and_a_covered_project_is_rejected(project):
    send_labels(project, "sample", 100, "ab")
    send_labels(project, "uncovered", 400, "c")
    assert "already labelled" in create_plan(project, 422, annotators=["c"])["detail"]
    plan = create_plan(project, annotators=["auditor"])
    label_plan(project, plan)

    repeated = create_plan(project, annotators=["auditor"])

    assert (repeated["id"], repeated["is_new"], repeated["labelled_twice"]) == (plan["id"], False, plan["items"])
    assert "Nothing is uncovered" in create_plan(project, 422, seed=2)["detail"]


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"uncovered": True, "size": 5}, "/size"),
        ({"uncovered": True, "expected": 0.8}, "/expected"),
        ({"size": 5, "from": "2026-03-02"}, "/from"),
        ({"uncovered": False}, "/size"),
    ],
)
def test_conflicting_parameters_are_rejected(project, body, pointer):
    assert project.post("/plans", body, 422)["errors"][0]["pointer"] == pointer

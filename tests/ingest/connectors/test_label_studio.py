import json
import random

import pytest
from agreegate.core import timestamps

from tests.studio import deliver_webhooks
from tests.support import parse_response


def get_gold(project):
    return {row["item"]: row["label"] for row in project.list_all("/gold")}


def list_decided_items(project):
    return [row["item"] for row in project.list_all("/disagreements", status="decided")]


def list_gaps(project):
    return [warning["gap"] for warning in project.get("/gate")["warnings"] if "gap" in warning]


def post_sync(project, studio, position=None, status=200, force=True, content=None):
    params = {"project": 7, "position": position or project.get("")["position"], "force": force}
    response = project.request("POST", "/sync/label-studio", params=params, content=content or studio.build_export())
    return parse_response(response, status)


def test_each_kind_of_control_is_read_and_an_update_replaces_everything(api, studio):
    project = api.create_project(
        questions=[
            {"name": "topics", "scale": "multilabel", "categories": ["price", "home/lamps"]},
            {"name": "stars", "scale": "ordinal", "categories": [1, 2, 3]},
            {"name": "score", "scale": "interval"},
        ]
    )
    answers = {"topics": {"taxonomy": [["home", "lamps"]]}, "stars": {"rating": 2}, "score": {"number": 0}}
    deliver_webhooks(project, studio.create_annotation(1, 1, answers | {"note": {"text": ["ignored"]}}))
    assert [row["label"] for row in project.list_all("/labels")] == [["home/lamps"], "2", 0]

    deliver_webhooks(project, studio.edit_annotation(1, 1, {"stars": {"rating": 3}}))
    assert [row["label"] for row in project.list_all("/labels")] == [[], "3"]


def test_a_skip_is_no_label_even_with_answers(project, studio):
    deliver_webhooks(
        project, studio.create_annotation(1, 1, "spam"), studio.create_annotation(1, 1, "ham", was_cancelled=True)
    )
    deliver_webhooks(project, studio.create_annotation(1, 2, "spam"), studio.edit_annotation(3, 2, was_cancelled=True))

    assert project.get_current_labels() == {("1", "1"): "spam"}


def test_deleting_a_second_annotation_restores_the_first(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"), studio.create_annotation(1, 1, "ham"))
    assert project.get_current_labels() == {("1", "1"): "ham"}

    assert deliver_webhooks(project, studio.delete_annotation(2))["updated"] == 1
    assert project.get_current_labels() == {("1", "1"): "spam"}


def test_a_deleted_tasks_id_can_be_reused_but_its_late_events_are_ignored(project, studio):
    first, late = studio.create_annotation(1, 1, "spam"), studio.create_annotation(1, 2, "spam")
    deliver_webhooks(project, first, studio.delete_task(1), late)
    assert project.get_current_labels() == {}

    deliver_webhooks(project, studio.create_annotation(1, 3, "ham"), first)
    assert project.get_current_labels() == {("1", "3"): "ham"}


def test_an_edit_under_a_later_version_keeps_the_earlier_label(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"))
    project.post("/guidelines", {"version": "v2", "effective_from": studio.advance_clock()}, 201)
    deliver_webhooks(project, studio.edit_annotation(1, 1, "ham"))
    assert [(row["guideline"], row["label"]) for row in project.list_all("/labels")] == [("v1", "spam"), ("v2", "ham")]

    assert deliver_webhooks(project, studio.delete_annotation(1))["withdrawn"] == 2


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (2, 1, 0)])
def test_an_editors_change_is_a_decision_in_any_order_of_arrival(project, studio, order):
    bodies = [
        studio.create_annotation(1, 1, "spam"),
        studio.create_annotation(1, 2, "ham"),
        studio.edit_annotation(2, 9, "spam"),
    ]
    deliver_webhooks(project, *(bodies[index] for index in order))

    assert (project.get_metric_value("percent_agreement"), list_decided_items(project), project.list_all("/held")) == (
        0,
        ["1"],
        [],
    )


def test_a_deleted_task_is_not_released_although_it_was_decided(project, studio):
    project.send_cross_table({("spam", "spam"): 50, ("ham", "ham"): 50})
    deliver_webhooks(
        project,
        studio.create_annotation(1, 1, "spam"),
        studio.create_annotation(1, 2, "ham"),
        studio.edit_annotation(2, 9, "spam"),
    )

    deliver_webhooks(project, studio.delete_task(1))

    project.post("/releases", {"name": "1"}, 201)
    assert len(project.request("GET", "/releases/1/labels.jsonl").text.splitlines()) == 100
    assert project.get("/agreement")["items"] == 101


def test_an_editors_old_change_does_not_overrule_a_later_decision(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"), studio.create_annotation(1, 2, "ham"))
    project.post("/decisions", {"item": "1", "label": "ham", "reviewer": "lead"}, 201)
    deliver_webhooks(project, studio.edit_annotation(2, 9, "spam"))

    assert [row["reviewer"] for row in project.list_all("/decisions")] == ["lead"]


def test_ground_truth_is_gold_and_stays_a_rating_only_if_someone_else_flagged_it(project, studio):
    deliver_webhooks(
        project,
        studio.create_annotation(1, 1, "spam"),
        studio.create_annotation(1, 2, "ham"),
        studio.edit_annotation(1, 1, ground_truth=True),
    )
    assert (get_gold(project), project.get_current_labels()) == ({"1": "spam"}, {("1", "2"): "ham"})

    deliver_webhooks(project, studio.edit_annotation(2, 9, ground_truth=True))
    assert (get_gold(project), len(project.get_current_labels()), list_decided_items(project)) == ({"1": "ham"}, 2, [])

    deliver_webhooks(project, studio.edit_annotation(2, 9, ground_truth=False))
    assert get_gold(project) == {}


def test_the_mapping_joins_copies_of_a_task_into_one_item(project, studio):
    mapping = {"item": "review", "group": "thread", "strata": ["source"], "text": "body"}
    parse_response(project.request("PUT", "/tools/label-studio", json={"mapping": mapping}))
    for id in (1, 2):
        studio.create_task(id, review="r1", thread=5, source="web", body="Win\0 a prize")
    deliver_webhooks(
        project,
        studio.create_annotation(1, 1, "spam"),
        studio.create_annotation(2, 1, "ham"),
        studio.create_annotation(3, 2, "ham"),
    )
    deliver_webhooks(project, studio.delete_task(2))

    first, unmapped = project.list_all("/labels")
    assert (first["item"], first["label"], first["group"], first["strata"]) == ("r1", "spam", "5", {"source": "web"})
    assert (first["text"], unmapped["item"]) == ("Win\ufffd a prize", "task:3")


def test_invalid_json_text_in_a_task_does_not_lose_its_label(project, studio):
    studio.create_task(1, text="half \ud83d", score=float("nan"))

    parse_response(
        project.request("POST", "/webhooks/label-studio", content=json.dumps(studio.create_annotation(1, 1, "spam")))
    )

    assert project.get_current_labels() == {("1", "1"): "spam"}


@pytest.mark.parametrize("body", [[], {}, {"action": 3}, {"action": "ANNOTATION_CREATED", "annotation": {"id": 1}}])
def test_a_body_from_another_tool_is_rejected(project, body):
    assert "not a Label Studio webhook" in project.post("/webhooks/label-studio", body, 422)["detail"]


def test_the_gate_reports_missed_deliveries_until_an_export_replaces_them(project, studio):
    bodies = [studio.create_annotation(task, 1, "spam") for task in range(1, 6)]
    deliver_webhooks(project, bodies[0], bodies[4], bodies[1])
    assert list_gaps(project) == [2]
    deliver_webhooks(project, {"action": "ANNOTATION_UPDATED"})
    assert sorted(list_gaps(project)) == [1, 2]

    studio.create_annotation(6, 1, "spam")
    assert project.upload_file(studio.build_export())["created"] == 3
    assert list_gaps(project) == []


def test_an_old_export_undoes_nothing(project, studio):
    deliver_webhooks(
        project,
        studio.create_annotation(1, 1, "spam"),
        studio.create_annotation(1, 2, "spam"),
        studio.create_annotation(2, 1, "spam"),
    )
    old = studio.build_export()
    deliver_webhooks(
        project,
        studio.edit_annotation(1, 1, "ham"),
        studio.create_annotation(1, 3, "ham"),
        studio.delete_annotation(2),
        studio.delete_task(2),
    )

    project.upload_file(old)

    assert project.get_current_labels() == {("1", "1"): "ham", ("1", "3"): "ham"}


def test_a_dry_run_of_an_export_stores_nothing(project, studio):
    studio.create_annotation(1, 1, "spam")
    studio.create_annotation(1, 2, "eggs")

    receipt = project.upload_file(studio.build_export(), dry_run=True)

    assert (receipt["created"], receipt["held"], project.get("")["position"]) == (1, 1, 1)


def test_a_sync_drops_deleted_tasks_but_not_those_that_arrived_meanwhile(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"), studio.create_annotation(2, 1, "spam"))
    studio.delete_task(1)
    position, export = project.get("")["position"], studio.build_export()
    deliver_webhooks(project, studio.create_annotation(3, 1, "ham"))

    post_sync(project, studio, position, content=export)

    assert project.get_current_labels() == {("2", "1"): "spam", ("3", "1"): "ham"}


@pytest.mark.parametrize("seed", range(5))
def test_lost_late_and_repeated_deliveries_and_then_a_sync_give_the_tools_own_labels(project, studio, seed):
    rng, bodies = random.Random(seed), []
    studio.clock = timestamps.get_now() - timestamps.DAY
    studio.create_annotation(99, 1, "spam")
    for _ in range(70):
        mine = rng.choice(list(studio.annotations.values()))
        kind = rng.random() if mine["task"] != 99 else 1
        if kind < 0.1:
            bodies.append(studio.delete_annotation(mine["id"]))
        elif kind < 0.15:
            bodies.append(studio.delete_task(mine["task"]))
        elif kind < 0.5:
            changes = {"was_cancelled": rng.random() < 0.2}
            bodies.append(
                studio.edit_annotation(mine["id"], mine["completed_by"], rng.choice(("spam", "ham")), **changes)
            )
        else:
            bodies.append(
                studio.create_annotation(rng.randrange(1, 6), rng.randrange(1, 4), rng.choice(("spam", "ham")))
            )
    arriving = [
        (index + rng.uniform(0, 3), body) for index, body in enumerate(bodies) for _ in range(rng.choice((0, 1, 1, 2)))
    ]
    deliver_webhooks(project, *(body for _, body in sorted(arriving, key=lambda entry: entry[0])))

    post_sync(project, studio)

    live = sorted(
        (annotation for annotation in studio.annotations.values() if not annotation["was_cancelled"]),
        key=lambda annotation: annotation["updated_at"],
    )
    expected = {
        (str(annotation["task"]), str(annotation["completed_by"])): annotation["result"][0]["value"]["choices"][0]
        for annotation in live
    }
    assert (project.get_current_labels(), list_gaps(project)) == (expected, [])
    position = project.get("")["position"]
    assert post_sync(project, studio)["position"] == position


def test_an_export_does_not_count_an_authors_edit_that_followed_a_reviewers_edit(project, studio):
    deliver_webhooks(
        project, *(studio.create_annotation(1, user, label) for user, label in enumerate(("spam", "ham", "ham"), 1))
    )
    studio.edit_annotation(2, 9, "spam")
    studio.edit_annotation(3, 3, "spam")

    assert project.upload_file(studio.build_export())["updated"] == 1

    assert project.get_current_labels(annotator="3") == {("1", "3"): "spam"}
    assert project.get_metric_value("percent_agreement", annotator=["1", "3"]) == 0


def test_an_answer_changed_without_a_new_time_is_repaired_by_an_export(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"))
    studio.edit_annotation(1, 1, "ham", updated_at=studio.annotations[1]["updated_at"])

    first, again = project.upload_file(studio.build_export()), project.upload_file(studio.build_export())

    assert (first["updated"], again["unchanged"], project.get_current_labels()) == (1, 1, {("1", "1"): "ham"})


def test_an_export_keeps_an_annotation_created_after_its_tasks_time(project, studio):
    studio.create_annotation(1, 1, "spam")
    task_time = studio.tasks[1]["updated_at"]
    deliver_webhooks(project, studio.create_annotation(1, 2, "ham"))
    studio.edit_annotation(1, 1, "ham")
    (task,) = json.loads(studio.build_export())

    project.upload_file(json.dumps([task | {"updated_at": task_time, "annotations": task["annotations"][:1]}]))

    assert project.get_current_labels() == {("1", "1"): "ham", ("1", "2"): "ham"}


def test_a_large_export_changes_only_what_differs_from_the_last(project, studio):
    bodies = [studio.create_annotation(task, 1, "spam") for task in range(2600)]
    tasks = [body["task"] | {"annotations": [body["annotation"]]} for body in bodies]
    project.upload_file(json.dumps(tasks))
    deliver_webhooks(project, studio.delete_annotation(1))

    receipt = project.upload_file(json.dumps(tasks))
    deliver_webhooks(project, studio.delete_annotation(2))

    assert (receipt["created"], receipt["unchanged"], project.get("/labels")["total"]) == (0, 2599, 2598)

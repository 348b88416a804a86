"""Syncs and imports in chunks, and syncs that skip unchanged tasks, give the result of applying every task at once."""

import json
import random

import pytest
from agreegate.core import limits
from agreegate.ingest.connectors import chunking
from agreegate.services.connectors import syncing

from tests.ingest.connectors.test_label_studio import get_gold, list_decided_items, list_gaps, post_sync
from tests.studio import deliver_webhooks
from tests.support import parse_response


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_LINKS", 8)


@pytest.fixture
def run_before_lock(monkeypatch):
    """Return a function that schedules an action between the next sync's comparison and its write."""
    split_tasks, actions = syncing._split_tasks, []

    def split_then_run(tasks):
        yield from split_tasks(tasks)
        while actions:
            actions.pop()()

    monkeypatch.setattr(syncing, "_split_tasks", split_then_run)
    return actions.append


def annotate_tasks(studio, task_count):
    for task in range(1, task_count + 1):
        studio.create_task(task, text=f"text {task}")
        for user in (1, 2):
            studio.create_annotation(task, user, "spam")


def simulate_event(studio, rng):
    """Change the tool at random, and return the webhook's body, or None if it sends none."""
    task, user, label = rng.randint(1, 24), rng.randint(1, 3), rng.choice(["spam", "ham", "spam", "ham", "eggs"])
    if task not in studio.tasks:
        studio.create_task(task, key=f"item-{task % 16}", text=f"text {task % 16}", source="web")
    action = rng.choice(["create"] * 5 + ["edit", "gold", "delete", "move", "describe", "delete task"])
    if action == "create" or not studio.annotations:
        return studio.create_annotation(task, user, label)
    id = rng.choice(list(studio.annotations))
    if action in ("edit", "gold"):
        return studio.edit_annotation(id, user, label, ground_truth=action == "gold")
    if action == "move":
        studio.annotations[id]["task"] = task
    elif action == "describe":
        studio.tasks[task]["data"]["source"] = rng.choice(["web", "mail"])
    else:
        return studio.delete_annotation(id) if action == "delete" else studio.delete_task(task)
    return None


def describe_project(project):
    labels = sorted(json.dumps(row | {"position": None}, sort_keys=True) for row in project.list_all("/labels"))
    held = sorted(json.dumps(row | {"id": None}, sort_keys=True) for row in project.list_all("/held"))
    return labels, held, get_gold(project), sorted(list_decided_items(project)), list_gaps(project)


@pytest.mark.parametrize("seed", range(3))
def test_chunks_and_skipped_tasks_change_no_result(api, studio, monkeypatch, seed):
    rng, chunked, whole = random.Random(seed), api.create_project(), api.create_project()
    for project in (chunked, whole):
        settings = {"mapping": {"item": "key", "strata": ["source"]}}
        parse_response(project.request("PUT", "/tools/label-studio", json=settings))
    for event_count, is_import in ((60, True), (6, False), (20, False), (0, False), (6, False)):
        for body in [simulate_event(studio, rng) for _ in range(event_count)]:
            if body and not is_import and rng.random() < 0.5:
                deliver_webhooks(chunked, body)
                deliver_webhooks(whole, body)

        def send_export(project, is_import=is_import):
            if is_import:
                return [project.upload_file(studio.build_export(), dry_run=dry_run) for dry_run in (True, False)]
            return post_sync(project, studio)

        with monkeypatch.context() as patch:
            patch.setattr(chunking, "CHUNK_LINKS", 10**6)
            patch.setattr(syncing, "_is_baseline_valid", lambda *_: False)
            expected = send_export(whole)
        receipt = send_export(chunked)
        for previewed in (receipt[0], expected[0]) if is_import else ():
            previewed["preview"]["annotators"].sort(key=lambda row: row["id"])
            previewed["preview"]["reused_ids"].sort()
        assert receipt == expected
        assert describe_project(chunked) == describe_project(whole)
    for project in (chunked, whole):
        project.post("/imports/1/revert", {"discard_decisions": True})
    assert describe_project(chunked) == describe_project(whole)


def test_the_withdrawal_limit_applies_to_all_chunks_together(project, studio):
    annotate_tasks(studio, 20)
    post_sync(project, studio)
    labels, position = project.get_current_labels(), project.get("")["position"]
    for task in range(1, 21):
        studio.create_annotation(task, 3, "ham")
    for id in range(1, 41, 8):
        studio.delete_annotation(id)

    problem = post_sync(project, studio, status=409, force=False)
    assert (problem["withdrawn"], problem["labels"]) == (5, 40)
    assert (project.get_current_labels(), project.get("")["position"]) == (labels, position)
    receipt = post_sync(project, studio)
    assert [receipt[name] for name in ("created", "withdrawn", "unchanged")] == [20, 5, 35]


def test_a_deletion_during_a_sync_outlasts_the_revert_of_the_import(project, studio, run_before_lock):
    annotate_tasks(studio, 6)
    import_id = project.upload_file(studio.build_export())["import_id"]
    run_before_lock(lambda: deliver_webhooks(project, studio.delete_annotation(3)))
    assert post_sync(project, studio)["unchanged"] == 11

    project.post(f"/imports/{import_id}/revert", {})
    expected = {(str(task), user): "spam" for task in range(1, 7) for user in "12" if (task, user) != (2, "1")}
    assert project.get_current_labels() == expected


def test_a_revert_during_a_sync_loses_no_task(project, studio, run_before_lock):
    annotate_tasks(studio, 6)
    import_id = project.upload_file(studio.build_export())["import_id"]
    run_before_lock(lambda: project.post(f"/imports/{import_id}/revert", {}))
    assert post_sync(project, studio)["created"] == len(project.get_current_labels()) == 12


def test_a_sync_stores_a_task_whose_link_outlasted_its_history(project, studio):
    def create_task_without_update_time():
        studio.create_task(1)
        del studio.tasks[1]["updated_at"]

    create_task_without_update_time()
    studio.create_annotation(2, 1, "spam")
    import_id = project.upload_file(studio.build_export())["import_id"]
    deliver_webhooks(project, studio.delete_task(1))
    create_task_without_update_time()  # reusing the id rewrites the link, but not the empty history
    project.upload_file(studio.build_export())
    project.post(f"/imports/{import_id}/revert", {})
    studio.create_annotation(1, 1, "ham")
    studio.delete_task(2)

    assert post_sync(project, studio)["created"] == 1
    assert project.get_current_labels() == {("1", "1"): "ham"}


def test_a_truncated_export_stores_nothing(project, studio):
    annotate_tasks(studio, 6)
    content = studio.build_export()[:-1]
    assert "not valid JSON" in post_sync(project, studio, status=422, content=content)["detail"]
    assert "not valid JSON" in project.upload_file(content, 422)["detail"]
    assert project.get_current_labels() == {}


def test_only_a_declared_export_can_exceed_the_upload_limit(project, studio, monkeypatch):
    annotate_tasks(studio, 6)
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1000)
    project.upload_file(studio.build_export(), 413)
    assert project.upload_file(studio.build_export(), format="label-studio")["created"] == 12
    assert post_sync(project, studio)["unchanged"] == 12


@pytest.mark.parametrize("path", ["/webhooks/label-studio", "/sync/label-studio", "/sync/mlflow", "/imports"])
def test_a_body_of_too_many_empty_objects_is_rejected(project, monkeypatch, path):
    monkeypatch.setattr(limits, "JSON_OBJECTS", 1000)
    params = {"project": 7, "position": 1} if path.startswith("/sync") else {}
    content = json.dumps([{"id": 1, "annotations": [{}] * 1_000_000}])
    assert (
        "1,000 objects" in parse_response(project.request("POST", path, params=params, content=content), 413)["detail"]
    )

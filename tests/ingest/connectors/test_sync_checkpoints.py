"""A sync skips the tasks in the previous sync's checkpoint, and never one that it would change."""

import json
import random
import threading
from contextlib import suppress
from dataclasses import replace

import pytest
from agreegate.ingest.connectors.diff import diff_histories
from agreegate.ingest.connectors.label_studio.parsing import parse_export
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.services.connectors import syncing
from agreegate.services.connectors.held_labels import count_held
from agreegate.services.connectors.stored_histories import StoredHistorySet

from tests.ingest.connectors.test_chunked_sync import annotate_tasks, describe_project, simulate_event
from tests.ingest.connectors.test_label_studio import get_gold, post_sync
from tests.studio import build_span, deliver_webhooks
from tests.support import parse_response

ALL_TASKS = [str(task) for task in range(1, 7)]


@pytest.fixture
def compared_ids(monkeypatch):
    """Return a list of the ids of the tasks that the latest sync compared with their histories."""
    split_tasks, ids = syncing._split_tasks, []

    def record_ids(tasks):
        ids[:] = [task.id for task in tasks]
        return split_tasks(tasks)

    monkeypatch.setattr(syncing, "_split_tasks", record_ids)
    return ids


@pytest.fixture
def synced(project, studio):
    annotate_tasks(studio, 6)
    post_sync(project, studio)
    return project


def save_mapping(project, **mapping):
    parse_response(project.request("PUT", "/tools/label-studio", json={"mapping": mapping}))


def list_items(project):
    return sorted(json.dumps(row, sort_keys=True) for row in project.list_all("/items"))


def test_an_identical_export_compares_no_task_and_takes_no_position(synced, studio, compared_ids):
    position = synced.get("")["position"]
    for _ in range(2):
        receipt = post_sync(synced, studio)
        assert (receipt["unchanged"], receipt["position"], compared_ids) == (12, position, [])


def test_an_edit_without_a_newer_timestamp_is_stored(synced, studio, compared_ids):
    studio.annotations[3]["result"][0]["value"] = {"choices": ["ham"]}
    receipt = post_sync(synced, studio)
    assert (receipt["updated"], receipt["unchanged"], compared_ids) == (1, 11, ["2"])
    assert synced.get_current_labels()["2", "1"] == "ham"


def test_deletions_without_a_newer_timestamp_are_stored(synced, studio, compared_ids):
    del studio.annotations[3]
    studio.delete_task(4)
    receipt = post_sync(synced, studio)
    assert (receipt["withdrawn"], receipt["unchanged"], compared_ids) == (3, 9, ["2"])


def test_a_webhook_that_the_export_contradicts_is_overridden(synced, studio, compared_ids):
    export = studio.build_export()
    deliver_webhooks(synced, studio.edit_annotation(1, 1, "ham"), studio.delete_annotation(3), studio.delete_task(3))
    post_sync(synced, studio, content=export)
    assert compared_ids == ["1", "2", "3"]
    assert synced.get_current_labels() == {(task, user): "spam" for task in ALL_TASKS for user in "12"}


def test_a_webhook_that_outlasts_one_sync_is_overridden_by_the_next(synced, studio, compared_ids):
    export, position = studio.build_export(), synced.get("")["position"]
    deliver_webhooks(synced, studio.edit_annotation(1, 1, "ham"))
    post_sync(synced, studio, position, content=export)
    assert synced.get_current_labels()["1", "1"] == "ham"
    post_sync(synced, studio, content=export)
    assert (synced.get_current_labels()["1", "1"], compared_ids) == ("spam", ["1"])


@pytest.mark.parametrize(("old_task", "new_task"), [(1, 2), (2, 1)])
@pytest.mark.parametrize(
    ("is_gold", "expected_labels", "expected_gold"), [(False, {("a", "1"): "spam"}, {}), (True, {}, {"a": "spam"})]
)
def test_one_sync_overrides_an_annotation_that_moved_within_its_item(
    project, studio, old_task, new_task, is_gold, expected_labels, expected_gold
):
    save_mapping(project, item="key")
    for task in (1, 2):
        studio.create_task(task, key="a")
    created = studio.create_annotation(old_task, 1, "spam")
    deliver_webhooks(project, created, studio.edit_annotation(1, 1, "ham"))
    studio.annotations[1] = created["annotation"] | {"task": new_task, "ground_truth": is_gold}

    post_sync(project, studio)  # the next sync skips both tasks

    assert (project.get_current_labels(), get_gold(project)) == (expected_labels, expected_gold)


def test_a_reverted_import_is_not_skipped(project, studio, compared_ids):
    annotate_tasks(studio, 6)
    import_id = project.upload_file(studio.build_export())["import_id"]
    assert (post_sync(project, studio)["unchanged"], compared_ids) == (12, ALL_TASKS)
    assert [post_sync(project, studio)["unchanged"] for _ in range(2)] == [12, 12]
    assert compared_ids == []
    project.post(f"/imports/{import_id}/revert", {})
    assert len(project.get_current_labels()) == 12
    post_sync(project, studio)
    assert (len(project.get_current_labels()), compared_ids) == (12, ALL_TASKS)


@pytest.mark.parametrize(
    "change_project",
    [
        lambda project: save_mapping(project, strata=["text"]),
        lambda project: project.post("/annotators/erase", {"id": "1"}),
        lambda project: project.post("/annotators/merge", {"source": "1", "target": "2"}),
    ],
    ids=["mapping", "erasure", "merge"],
)
def test_a_project_wide_change_invalidates_the_checkpoint(synced, studio, compared_ids, change_project):
    change_project(synced)
    post_sync(synced, studio)
    assert compared_ids == ALL_TASKS


def test_a_new_question_gets_the_values_of_unchanged_tasks(project, studio):
    annotate_tasks(studio, 6)
    for annotation in studio.annotations.values():
        annotation["result"].append(build_span(0, 4, "NAME"))
    post_sync(project, studio)
    project.post("/questions", {"questions": [{"name": "entities", "scale": "spans", "categories": ["NAME"]}]})
    assert post_sync(project, studio)["created"] == 12
    assert post_sync(project, studio)["unchanged"] == 24


def test_the_rows_of_an_unpublished_write_do_not_count_as_stored(api, synced, studio, monkeypatch):
    studio.edit_annotation(1, 1, "ham")
    store, split_tasks = api.service.store, syncing._split_tasks
    is_staged, is_compared = threading.Event(), threading.Event()
    compare_tasks = syncing._ExportComparison.compare_tasks

    def stage_then_roll_back():
        with suppress(InterruptedError), store.begin_write(synced.slug, "import", is_bulk=True) as writer:
            export = parse_export(json.loads(studio.build_export()), "7")
            history_set = StoredHistorySet(writer, export.tool)
            export = replace(export, export_position=writer.projection.position)
            history_set.load_histories(export, Mapping())
            history_set.apply_events(export, Mapping())
            diff_histories(history_set)
            history_set.save_histories()
            count_held(writer)  # a query flushes the queued rows
            is_staged.set()
            is_compared.wait(30)
            raise InterruptedError

    def stage_then_split(tasks):
        thread.start()
        assert is_staged.wait(30)
        return split_tasks(tasks)

    def compare_then_notify(*arguments):
        is_valid = compare_tasks(*arguments)
        is_compared.set()
        return is_valid

    thread = threading.Thread(target=stage_then_roll_back)
    monkeypatch.setattr(syncing, "_split_tasks", stage_then_split)
    monkeypatch.setattr(syncing._ExportComparison, "compare_tasks", compare_then_notify)
    assert post_sync(synced, studio)["updated"] == 1
    thread.join()
    assert synced.get_current_labels()["1", "1"] == "ham"


@pytest.mark.parametrize("seed", range(2))
def test_checkpoints_change_no_result(api, studio, monkeypatch, compared_ids, seed):
    rng, projects = random.Random(seed), (api.create_project(), api.create_project())
    cached, whole = projects
    for project in projects:
        save_mapping(project, item="key", strata=["source"])
    skipped_count = 0
    for event_count in (50, 0, 3, 3, 8, 1, 3, 0):
        for body in [simulate_event(studio, rng) for _ in range(event_count)]:
            for project in projects if body and rng.random() < 0.5 else ():
                deliver_webhooks(project, body)
        row = {"item": f"item-{rng.randrange(16)}", "annotator": "model", "annotator_kind": "model", "label": "ham"}
        row |= {"labeled_at": "2026-03-01T00:00:00Z"} | rng.choice([{"text": "other"}, {"strata": {"source": "api"}}])
        for project in projects:
            project.send_labels([row])
        with monkeypatch.context() as patch:
            patch.setattr(syncing, "_is_baseline_valid", lambda *_: False)
            expected = post_sync(whole, studio)
        assert post_sync(cached, studio) == expected
        assert (describe_project(cached), list_items(cached)) == (describe_project(whole), list_items(whole))
        skipped_count += len(studio.tasks) - len(compared_ids)
    assert skipped_count > 3 * len(studio.tasks)

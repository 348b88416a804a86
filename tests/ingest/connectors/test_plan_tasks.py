"""A plan's tasks, sent back through a connection without a mapping."""

import agreegate
import pytest

from tests.studio import deliver_webhooks


@pytest.fixture
def tasks(project):
    """The exported tasks of a plan with 10 random and 2 targeted items. Item ids overlap the tool's task ids."""
    items = [{"item": str(n), "text": f"Text {n}", "strata": {"source": "app" if n < 6 else "web"}} for n in range(30)]
    project.post("/items", {"items": items})
    project.post("/plans", {"size": 10, "seed": 1, "oversample": [{"strata": {"source": "app"}, "size": 2}]}, 201)
    return project.get("/plans/1/tasks.json")


def label_tasks(studio, tasks, first_id=1):
    bodies = []
    for task_id, task in enumerate(tasks, first_id):
        studio.create_task(task_id, **task["data"])
        studio.tasks[task_id]["meta"] = task.get("meta")
        bodies += [studio.create_annotation(task_id, user, ("spam", "ham")[task_id % 2]) for user in (1, 2)]
    return bodies


def get_attributes(project, path):
    return {row["item"]: (row["sample"], row["strata"], row["text"]) for row in project.list_all(path)}


@pytest.mark.parametrize("transport", ["webhook", "export"])
@pytest.mark.parametrize("marker", ["data", "meta"])
def test_the_labels_count_for_the_planned_items(project, studio, tasks, transport, marker):
    for task in tasks:
        task.pop("meta") if marker == "data" else task["data"].pop("agreegate_plan")
    expected = get_attributes(project, "/plans/1/tasks")
    bodies = label_tasks(studio, tasks)

    deliver_webhooks(project, *bodies) if transport == "webhook" else project.upload_file(studio.build_export())

    assert project.get("/plans/1")["labelled_twice"] == 12
    assert get_attributes(project, "/labels") == expected
    assert [sample for sample, _, _ in expected.values()].count("targeted") == 2


def test_an_ordinary_task_keeps_its_id_whatever_its_data_names(project, studio, tasks):
    deliver_webhooks(project, *label_tasks(studio, [{"data": {"item": tasks[0]["data"]["item"]}}], 500))
    assert set(get_attributes(project, "/labels")) == {"500"}


def test_task_data_changes_no_attribute_of_a_drawn_or_labelled_item(project, studio, tasks):
    data = next(task["data"] for task in tasks if task["data"]["sample"] == "random")
    expected = get_attributes(project, "/plans/1/tasks")[data["item"]]
    edited = data | {"sample": "targeted", "source": "other", "text": "Edited"}
    deliver_webhooks(project, *label_tasks(studio, [{"data": edited}], 500), studio.create_annotation(600, 1, "spam"))

    studio.tasks[600]["data"] = {"item": "600", "sample": "targeted", "agreegate_plan": 1}
    deliver_webhooks(project, studio.create_annotation(600, 2, "ham"))

    assert get_attributes(project, "/labels") == {data["item"]: expected, "600": ("random", {}, None)}


def test_targeted_tasks_stay_out_of_a_report_without_the_plan(studio, tasks, tmp_path):
    label_tasks(studio, tasks)
    (path := tmp_path / "export.json").write_bytes(studio.build_export())
    assert agreegate.agreement(path)["items"] == 10

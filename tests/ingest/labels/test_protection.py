"""Only the role ``admin`` writes gold, or changes the stratum or group of a labelled item."""

import json

import pytest

from tests.studio import LabelStudioSimulator
from tests.support import parse_response

ROW = {"item": "1", "annotator": "bo", "label": "ham"}
REQUESTS = {
    "/labels": lambda fields: {"json": {"labels": [ROW | fields]}},
    "/items": lambda fields: {"json": {"items": [{"item": "1"} | fields]}},
    "/imports": lambda fields: {"content": json.dumps(ROW | fields)},
    "/items/imports": lambda fields: {"content": json.dumps({"item": "1"} | fields)},
}
ORIGINAL = {"group": "g1", "strata": {"language": "en"}}


@pytest.fixture
def sender(api, project):
    return project.switch_client(api.as_token(api.create_token("ingest", project.slug)))


def get_attributes(project):
    return {name: project.list_all("/items")[0][name] for name in ORIGINAL}


@pytest.mark.parametrize("path", REQUESTS)
@pytest.mark.parametrize("change", [{"group": "g2"}, {"strata": {"language": "other"}}])
def test_moving_a_labelled_item_needs_admin(project, sender, path, change):
    project.label_item("1", ORIGINAL, ana="spam")
    assert "'admin'" in parse_response(sender.request("POST", path, **REQUESTS[path](change)), 403)["detail"]
    assert (get_attributes(project), len(project.get_current_labels())) == (ORIGINAL, 1)
    parse_response(sender.request("POST", path, **REQUESTS[path](ORIGINAL)))
    parse_response(project.request("POST", path, **REQUESTS[path](change)))
    assert get_attributes(project) == ORIGINAL | change


def test_ingest_sets_missing_attributes_and_moves_unlabelled_items(project, sender):
    sender.post("/items", {"items": [{"item": "1", "group": "g0"}]})
    sender.label_item("1", {"group": "g1"}, ana="spam")
    sender.post("/items", {"items": [{"item": "1", "strata": {"language": "en"}}]})
    assert get_attributes(project) == ORIGINAL


def test_withdrawing_the_labels_does_not_permit_a_move(sender):
    sender.label_item("1", ORIGINAL, ana="spam")
    sender.label_item("1", ana=None)
    sender.post("/items", {"items": [{"item": "1", "group": "g2"}]}, 403)


def test_importing_gold_needs_admin(project, sender):
    table = "item,annotator,label,gold\n9,ana,spam,spam\n"
    studio = LabelStudioSimulator()
    studio.create_task(1)
    studio.create_annotation(1, 1, {"label": "spam"}, ground_truth=True)
    for content in (table, studio.build_export().decode()):
        assert "gold" in sender.upload_file(content, 403)["detail"]
    assert sender.upload_file(table, column="gold:")["created"] == 1
    assert project.list_all("/gold") == []
    project.upload_file(table)
    assert len(project.list_all("/gold")) == 1

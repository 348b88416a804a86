import json

import pytest

from tests.ingest.connectors.test_held import settle_labels
from tests.studio import deliver_webhooks
from tests.support import Server, parse_response


@pytest.fixture
def topics_project(api):
    return api.create_project("price", "quality", "delivery", scale="multilabel")


@pytest.mark.parametrize("label", ["delivery", ["delivery"]])
@pytest.mark.parametrize("matching", [{}, {"label": "shipping"}])
def test_mapping_a_multilabel_answer_keeps_its_valid_categories(topics_project, studio, label, matching):
    deliver_webhooks(topics_project, studio.create_annotation(1, 1, {"label": ["price", "quality", "shipping"]}))

    settle_labels(topics_project, action="map", label=label, matching=matching)

    assert topics_project.get_current_labels() == {("1", "1"): ["price", "quality", "delivery"]}


def test_two_invalid_categories_are_mapped_one_at_a_time(topics_project, studio):
    deliver_webhooks(topics_project, studio.create_annotation(1, 1, {"label": ["cost", "shipping"]}))
    settle_labels(topics_project, 422, action="map", label="price", remember=True)

    settle_labels(topics_project, action="map", label="price", matching={"label": "cost"})
    assert [row["label"] for row in topics_project.list_all("/held")] == [["price", "shipping"]]
    settle_labels(topics_project, action="map", label="delivery", matching={"label": "shipping"})
    deliver_webhooks(topics_project, studio.create_annotation(2, 1, {"label": ["cost", "quality", "shipping"]}))

    expected = {("1", "1"): ["price", "delivery"], ("2", "1"): ["price", "quality", "delivery"]}
    assert (topics_project.get_current_labels(), topics_project.list_all("/held")) == (expected, [])


def test_a_remembered_mapping_settles_every_match_until_it_is_forgotten(project, studio):
    deliver_webhooks(project, *(studio.create_annotation(task, 1, "junk") for task in (1, 2, 3)))
    first_id, second_id, _ = (row["id"] for row in project.list_all("/held"))

    assert project.post(f"/held/{first_id}", {"action": "map", "label": "ham"})["settled"] == 1
    assert project.post(f"/held/{second_id}", {"action": "map", "label": "spam", "remember": True})["settled"] == 2
    assert deliver_webhooks(project, studio.create_annotation(4, 1, "junk"))["created"] == 1
    assert project.list_all("/held/mappings") == [{"question": "label", "value": "junk", "label": "spam"}]

    parse_response(project.request("DELETE", "/held/mappings", params={"question": "label", "value": "junk"}), 204)
    assert deliver_webhooks(project, studio.create_annotation(5, 1, "junk"))["held"] == 1
    project.upload_file(studio.build_export())
    assert list(project.get_current_labels().values()) == ["ham", "spam", "spam", "spam"]


def test_the_command_line_lists_maps_and_forgets(tmp_path, studio):
    with Server(tmp_path) as server:
        project = server.create_project()
        deliver_webhooks(project, studio.create_annotation(1, 1, "junk"), studio.create_annotation(2, 1, "junk"))

        assert len(json.loads(server.run("held", "list", project.slug, "--json").stdout)) == 2
        assert server.run("held", "settle", project.slug, "discard").returncode == 2
        settled = server.run("held", "settle", project.slug, "map", "--label", "junk", "--to", "spam")
        assert settled.stdout == "Labels settled: 2.\n"
        assert "junk" in server.run("held", "mappings", project.slug).stdout
        assert server.run("held", "forget", project.slug, "label", "junk").returncode == 0
        assert project.list_all("/held/mappings") == []

"""A tool's deliveries do not replace what was set here."""

import pytest
from agreegate.core import timestamps

from tests.ingest.connectors.test_label_studio import get_gold, post_sync
from tests.studio import deliver_webhooks
from tests.support import parse_response


@pytest.fixture
def sender(api, project):
    return project.switch_client(api.as_token(api.create_token("ingest", project.slug)))


@pytest.fixture
def decided_project(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"), studio.create_annotation(1, 2, "ham"))
    project.post("/decisions", {"item": "1", "label": "ham", "reviewer": "lead"}, 201)
    studio.clock = timestamps.get_now()
    return project


def get_latest_decision(project):
    latest = max(project.list_all("/decisions"), key=lambda row: row["position"])
    return latest["reviewer"], latest["label"]


def test_an_ingest_token_cannot_sync(sender, studio):
    post_sync(sender, studio, position=1, status=403)


@pytest.mark.parametrize(("action", "expected"), [("accept", ("9", "spam")), ("discard", ("lead", "ham"))])
def test_an_edit_that_contradicts_a_decision_is_held(decided_project, sender, studio, action, expected):
    body = studio.edit_annotation(2, 9, "spam")
    assert deliver_webhooks(sender, body)["held"] == 1
    assert get_latest_decision(decided_project) == ("lead", "ham")

    decided_project.post("/held/settle", {"action": action, "matching": {"reason": "decision"}})
    deliver_webhooks(sender, body)

    assert (get_latest_decision(decided_project), decided_project.list_all("/held")) == (expected, [])


def test_an_agreeing_edit_does_not_take_over_a_decision_and_a_correction_ends_the_hold(decided_project, sender, studio):
    assert deliver_webhooks(sender, studio.edit_annotation(1, 9, "ham"))["held"] == 0
    assert deliver_webhooks(sender, studio.edit_annotation(1, 9, "spam"))["held"] == 1

    deliver_webhooks(sender, studio.edit_annotation(1, 9, "ham"))

    assert (get_latest_decision(decided_project), decided_project.list_all("/held")) == (("lead", "ham"), [])


def test_an_editor_can_replace_a_decision_from_the_tool(project, sender, studio):
    deliver_webhooks(
        sender,
        studio.create_annotation(1, 1, "spam"),
        studio.edit_annotation(1, 9, "ham"),
        studio.edit_annotation(1, 8, "spam"),
    )

    assert (get_latest_decision(project), project.list_all("/held")) == (("8", "spam"), [])


def test_a_webhook_cannot_replace_or_remove_gold_that_was_set_here(project, sender, studio):
    project.post("/gold", {"labels": [{"item": "1", "label": "ham"}]})

    for body in (
        studio.create_annotation(1, 1, "ham", ground_truth=True),
        studio.edit_annotation(1, 1, "spam"),
        studio.delete_annotation(1),
    ):
        deliver_webhooks(sender, body)
        assert get_gold(project) == {"1": "ham"}


def test_only_an_admin_moves_a_labelled_item_to_another_stratum(project, sender, studio):
    parse_response(project.request("PUT", "/tools/label-studio", json={"mapping": {"strata": ["source"]}}))
    studio.create_task(1, source="web")
    deliver_webhooks(sender, studio.create_annotation(1, 1, "spam"))
    studio.tasks[1]["data"]["source"] = "app"

    deliver_webhooks(sender, studio.create_annotation(1, 2, "ham"))
    sender.upload_file(studio.build_export(), 403)
    assert [row["strata"]["source"] for row in project.list_all("/labels")] == ["web", "web"]

    post_sync(project, studio)
    assert [row["strata"]["source"] for row in project.list_all("/labels")] == ["app", "app"]

"""The contract that every registered connector meets."""

import base64
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import agreegate
import pytest
from agreegate.cli.tools import connect
from agreegate.core.errors import InvalidInputError
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.files.registry import FILE_FORMATS
from standardwebhooks import Webhook

from tests.ingest.connectors.test_argilla import SECRET, build_webhook
from tests.studio import LabelStudioSimulator
from tests.support import parse_response
from tests.web.dashboard.visiting import DashboardClient

PACKAGE = Path(agreegate.__file__).parent
REGISTRIES = {PACKAGE / "ingest/connectors/registry.py", PACKAGE / "ingest/files/registry.py"}


def build_label_studio_sample():
    studio = LabelStudioSimulator()
    studio.create_task(1, text="Win a prize")
    return {}, studio.create_annotation(1, "u1", "spam"), studio.delete_annotation(1)


def build_argilla_sample():
    settings = {"dataset": "reviews", "secret": SECRET}
    return settings, build_webhook("spam", 1), build_webhook("spam", 2, kind="deleted")


# Each returns the tool's settings, a webhook body that creates one label, and one that deletes it.
SAMPLES = {"label-studio": build_label_studio_sample, "argilla": build_argilla_sample}


@pytest.fixture(params=CONNECTORS)
def connector(request):
    return CONNECTORS[request.param]


WEBHOOK_TOOLS = [name for name, connector in CONNECTORS.items() if connector.webhook_operation_id]
for_webhook_tools = pytest.mark.parametrize("connector", WEBHOOK_TOOLS, indirect=True)
for_trace_tools = pytest.mark.parametrize("connector", sorted(CONNECTORS.keys() - WEBHOOK_TOOLS), indirect=True)


def post_listing(project, connector, body, status=200, position=None):
    params = {"project": "source", "position": project.get("")["position"] if position is None else position}
    response = project.request("POST", f"/sync/{connector.tool_name}", params=params | {"force": True}, json=body)
    return parse_response(response, status)


def post_webhook(project, connector, body, status=200, secret=SECRET):
    content, now = json.dumps(body), datetime.now(UTC)
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = Webhook(secret).sign("1", now, content)
    response = project.request("POST", f"/webhooks/{connector.tool_name}", content=content, headers=headers)
    return parse_response(response, status)


@for_webhook_tools
def test_a_webhook_is_authenticated_idempotent_and_reversible(api, project, connector):
    settings, creation, deletion = SAMPLES[connector.tool_name]()
    parse_response(project.request("PUT", f"/tools/{connector.tool_name}", json=settings))
    anonymous = project.switch_client(api.as_token(None))
    post_webhook(anonymous, connector, creation, 401, secret=base64.b64encode(b"another secret").decode())
    sender = anonymous if connector.secret_variable else project

    first, second = post_webhook(sender, connector, creation), post_webhook(sender, connector, creation)

    assert (first["created"], second["unchanged"], second["position"]) == (1, 1, first["position"])
    (label,) = project.list_all("/labels")
    assert (label["annotator"], label["label"], label["text"]) == ("u1", "spam", "Win a prize")
    assert post_webhook(sender, connector, deletion)["withdrawn"] == 1
    assert project.get_current_labels() == {}


def test_settings_round_trip_without_write_only_fields(project, connector):
    path = f"/tools/{connector.tool_name}"
    settings = SAMPLES[connector.tool_name]()[0] if connector.webhook_operation_id else {"project": "source"}
    stored = parse_response(project.request("PUT", path, json=settings | {"mapping": {"group": "thread"}}))

    assert stored["mapping"]["group"] == "thread"
    assert stored.keys() <= connector.get_settings_schema()().dump_fields.keys()
    assert parse_response(project.request("PUT", path, json=stored)) == project.get(path) == stored


@for_webhook_tools
def test_a_batch_names_its_tool_and_has_a_total_only_if_a_sync_can_close_its_gap(connector):
    settings, creation, _ = SAMPLES[connector.tool_name]()

    batch = connector.parse_webhook(creation, settings)

    assert (batch.tool, batch.is_webhook) == (connector.tool_name, True)
    assert batch.total == (1 if connector.client_variables else None)


@pytest.mark.parametrize("body", [None, [], {}, "text"])
@for_webhook_tools
def test_a_malformed_webhook_body_is_invalid_input(connector, body):
    with pytest.raises(InvalidInputError, match=connector.display_name):
        connector.parse_webhook(body, SAMPLES[connector.tool_name]()[0])


def test_the_registry_yields_the_endpoints_and_the_command(api, connector):
    name, identifier = connector.tool_name, connector.tool_name.replace("-", "_")
    expected = {connector.webhook_operation_id, f"get_{identifier}_settings", f"set_{identifier}_settings"} - {None}
    expected |= {f"sync_{identifier}"} if connector.client_variables else set()

    paths = parse_response(api.http.get("/openapi.json"))["paths"]

    operations = [operation for path in paths if path.endswith(f"/{name}") for operation in paths[path].values()]
    assert {operation["operationId"] for operation in operations} == expected
    assert all(connector.display_name in operation["summary"] for operation in operations)
    assert name in connect.commands and (name in FILE_FORMATS) == (name in WEBHOOK_TOOLS)


@for_trace_tools
def test_a_listing_is_authenticated_idempotent_and_reversible(api, project, connector):
    question, start_position = project.get("")["guideline"]["questions"][0]["name"], project.get("")["position"]
    score = {"id": "s1", "name": question, "value": "spam", "annotator": "judge", "role": "model"}
    trace = {"id": "t1", "data": {"text": "Win a prize"}, "scores": [score | {"updated_at": "2026-03-02T10:00:00Z"}]}
    post_listing(project.switch_client(api.as_token(None)), connector, {"traces": [trace]}, 401, start_position)

    first, second = (post_listing(project, connector, {"traces": [trace]}) for _ in range(2))

    assert (first["created"], second["unchanged"], second["position"]) == (1, 1, first["position"])
    (label,) = project.list_all("/labels")
    assert (label["annotator"], label["label"], label["text"]) == ("judge", "spam", "Win a prize")
    empty_listing = {"traces": [], "has_all_traces": True}
    assert post_listing(project, connector, {"traces": []})["withdrawn"] == 0
    assert post_listing(project, connector, empty_listing, position=start_position)["withdrawn"] == 0
    assert post_listing(project, connector, empty_listing)["withdrawn"] == 1
    assert post_listing(project, connector, {"traces": [trace]})["created"] == 1


@for_trace_tools
def test_a_malformed_listing_is_invalid_input(project, connector):
    for body in ([], {}, "text", {"traces": [1]}, {"traces": [{"id": "t1", "scores": [{"id": "s1"}]}]}):
        assert "not a listing of traces" in post_listing(project, connector, body, 422)["detail"]


@for_trace_tools
def test_the_dashboard_tab_shows_the_commands_and_the_last_sync(api, project, connector):
    admin, path = DashboardClient(api), f"/p/{project.slug}/connect?tool={connector.tool_name}"

    html = admin.get(path).text
    post_listing(project, connector, {"traces": []})
    admin.post(path, {"group": "thread"})

    assert f"agreegate connect {connector.tool_name} {project.slug}" in html and "Not synced yet." in html
    assert all(f"export {name}=" in html for name in connector.client_variables)
    assert 'Last sync: <time class="whole" datetime="' in admin.get(path).text
    assert project.get(f"/tools/{connector.tool_name}")["mapping"]["group"] == "thread"


@for_webhook_tools
def test_the_dashboard_tab_shows_the_webhook_url_and_saves_the_settings(api, project, connector):
    admin, name = DashboardClient(api), connector.tool_name
    path = f"/p/{project.slug}/connect?tool={name}"

    html = admin.get(path).text
    admin.post(path, SAMPLES[name]()[0] | {"group": "thread"})

    assert f"/projects/{project.slug}/webhooks/{name}<" in html
    assert all(f'name="{field}"' in html for field in connector.form_fields)
    assert all(other.display_name in html for other in CONNECTORS.values())
    assert project.get(f"/tools/{name}")["mapping"]["group"] == "thread"


def test_only_its_subpackage_and_the_registries_name_a_tool(connector):
    subpackage = PACKAGE / "ingest/connectors" / connector.tool_name.replace("-", "_")
    pattern = re.compile(connector.tool_name.replace("-", ".?"), re.IGNORECASE)
    sources = (path for path in PACKAGE.rglob("*.py") if path not in REGISTRIES and subpackage not in path.parents)

    assert [str(path.relative_to(PACKAGE)) for path in sources if pattern.search(path.read_text("utf-8"))] == []

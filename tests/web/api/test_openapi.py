"""Requests generated from the OpenAPI document get answers that it describes, and never a server error."""

import os
import re
import subprocess

from agreegate.services.demo import seed_demo
from agreegate.web.app import FEATURES

from tests.support import ADMIN_TOKEN, AGREEGATE, InProcess, Project, Server, parse_response

EXAMPLES = os.environ.get("TEST_EXAMPLES", "8")
# Without real names nearly every request would stop at "no such project".
CONFIGURATION = """
[parameters]
"path.slug" = "demo"
"path.name" = "1"
"query.by" = "source"
"""


def test_generated_requests_meet_no_server_error(tmp_path, new_database):
    with InProcess(url := new_database()) as api:
        seed_demo(api.service)
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    with Server(tmp_path, url) as server:
        Project(server.http, "demo").post("/releases", {"name": "1", "omit": ["source:email"]}, 201)
        command = [AGREEGATE.with_name("schemathesis"), "run", f"{server.url}/api/v1/openapi.json", "--url", server.url]
        command += ["--header", f"Authorization: Bearer {ADMIN_TOKEN}", "--seed", "1", "--max-examples", EXAMPLES]
        command += ["--checks", "not_a_server_error,content_type_conformance,response_schema_conformance"]
        command += ["--phases", os.environ.get("TEST_PHASES", "fuzzing"), "--suppress-health-check", "all"]
        # One would end the run early; the other would have the service send to made-up addresses.
        command += ["--exclude-operation-id-regex", "^(delete_project|add_alert_target)$"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-12_000:]


def test_the_document_covers_every_operation_and_its_page_needs_no_network(api):
    stranger = api.as_token(None)
    paths = parse_response(stranger.get("/openapi.json"))["paths"]
    described = {
        operation["operationId"] for path in paths.values() for operation in path.values() if operation["summary"]
    }
    assets = re.findall(r'(?:src|href)="(?!data:)(.*?)"', stranger.get("/docs").text)

    assert described == {operation.view.__name__ for routes in FEATURES for operation in routes.operations}
    assert {"delete_project", "add_alert_target"} <= described
    assert [stranger.get(api.url + asset).status_code for asset in assets] == [200] * 3

import json
import subprocess
import sys

import pytest

from tests.support import Project, parse_response


def test_projects_and_tokens_are_managed_from_the_command_line(server, tmp_path):
    assert server.run("project", "create", "mail", "--category", "spam", "--category", "ham").returncode == 0
    (tmp_path / "v2.toml").write_text('[[questions]]\nname = "score"\nscale = "interval"\n')
    assert server.run("project", "publish", "mail", "v2", "--file", tmp_path / "v2.toml").returncode == 0
    token = server.run("token", "create", "--role", "read", "--project", "mail", "--name", "nightly").stdout.strip()

    assert "interval" in server.run("project", "show", "mail", AGREEGATE_TOKEN=token).stdout
    (created,) = (row for row in json.loads(server.run("token", "list", "--json").stdout) if row["name"] == "nightly")
    assert server.run("token", "revoke", created["id"]).returncode == 0
    assert "revoked" in server.run("project", "list", AGREEGATE_TOKEN=token).stderr

    assert server.run("project", "delete", "mail", "--yes").returncode == 0
    Project(server.http, "mail").get("", status=404)


def test_a_local_token_is_created_with_only_database_access(server):
    token = server.run("token", "create", "--role", "admin", "--local", AGREEGATE_TOKEN="").stdout.strip()

    parse_response(server.as_token(token).get("/tokens"))


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["project", "list"], {"AGREEGATE_TOKEN": ""}, "Set AGREEGATE_TOKEN"),
        (["project", "list"], {"AGREEGATE_URL": "localhost"}, "must start with http"),
        (["project", "create", "no spaces", "--category", "a"], {}, "/slug"),
        (["project", "show", "\x1b[2Jnone"], {}, "no project"),
        (["sync", "any"], {"LABEL_STUDIO_URL": ""}, "Set LABEL_STUDIO_URL"),
        (["nonsense"], {}, "No such command"),
    ],
)
def test_an_error_exits_2_and_names_its_cause(server, arguments, environment, cause):
    result = server.run(*arguments, **environment)

    assert (result.returncode, cause in result.stderr) == (2, True)
    assert "Traceback" not in result.stderr and "\x1b" not in result.stderr


def test_help_and_the_gate_start_without_the_numerical_stack(server):
    for arguments in (["--help"], ["gate", server.create_project().slug]):
        command = [sys.executable, "-X", "importtime", "-c", "from agreegate.cli import main; main()", *arguments]
        result = subprocess.run(command, env=server.environment, capture_output=True, text=True)
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

        assert result.stdout and "click" in imported
        assert not imported & {"numpy", "scipy", "pyarrow", "flask", "sqlalchemy"}

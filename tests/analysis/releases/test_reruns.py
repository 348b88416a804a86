"""What a CI job that runs again relies on: repeatable releases, and a JUnit file that is never stale."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from agreegate.cli.output.junit import build_case, write_suite

from tests.support import AGREEGATE

AGREED = {("spam", "spam"): 60, ("ham", "ham"): 60}
RULE = {"metric": "krippendorff_alpha", "min": 0.6}
RELEASE = {"name": "1.0", "idempotent": True}


def post_policy(project, *rules):
    project.post("/policies", {"name": "default", "rules": rules}, 201)


def list_outcomes(path):
    return [element.tag for element in ElementTree.parse(path).findall(".//testcase/*")]


def test_an_identical_release_returns_the_stored_one_and_any_difference_conflicts(project):
    project.send_cross_table(AGREED)
    post_policy(project, RULE)
    stored = project.post("/releases", RELEASE, 201)
    project.send_cross_table(AGREED)
    post_policy(project, RULE)

    assert project.post("/releases", RELEASE, 200) == stored
    for change in ({"idempotent": False}, {"data_version": "abc"}, {"seed": 1}, {"guideline": "v1"}):
        assert "already a release" in project.post("/releases", RELEASE | change, 409)["detail"]
    post_policy(project, RULE | {"min": 0.5})
    project.post("/releases", RELEASE, 409)
    post_policy(project, RULE)
    project.label_item("item-0", a="ham", b="ham")
    project.post("/releases", RELEASE, 409)
    project.send_cross_table({("spam", "ham"): 200}, "disputed")
    assert "verdict" not in project.post("/releases", RELEASE, 409)
    assert (len(project.list_all("/releases")), project.list_all("/blocked-releases")) == (1, [])


def test_concurrent_identical_releases_store_one(project):
    project.send_cross_table(AGREED)
    with ThreadPoolExecutor(3) as threads:
        responses = list(threads.map(lambda _: project.request("POST", "/releases", json=RELEASE), range(3)))

    assert sorted(response.status_code for response in responses) == [200, 200, 201]
    assert len({response.json()["fingerprint"] for response in responses}) == 1


def test_a_repeated_release_command_writes_the_same_files(server, tmp_path):
    project = server.create_project()
    project.send_cross_table(AGREED)
    for name in ("first", "second"):
        assert server.run("release", project.slug, "1.0", "--output", tmp_path / name).returncode == 0

    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.fixture
def passing_report(tmp_path):
    write_suite(tmp_path / "gate.xml", "p", [build_case("p", "alpha")], [])
    return tmp_path / "gate.xml"


@pytest.mark.parametrize(
    ("arguments", "environment"),
    [
        ("gate p --unknown --junit {}", {}),
        ("gate p --junit={} --stratum no-colon", {}),
        ("gate --junit {}", {}),
        ("gate p --policy --junit {}", {}),
        ("--unknown gate p --junit {}", {}),
        ("gaet p --junit {}", {}),
        ("gate p --junit {}", {"AGREEGATE_TOKEN": ""}),
        ("release p 1.0 --output missing/labels.csv --junit {}", {}),
    ],
)
def test_no_error_leaves_a_passing_report(server, passing_report, arguments, environment):
    result = server.run(*(argument.format(passing_report) for argument in arguments.split()), **environment)

    assert (result.returncode, list_outcomes(passing_report)) == (2, ["error"])


def test_a_killed_gate_leaves_no_passing_report(server, passing_report):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        environment = server.environment | {"AGREEGATE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        command = [AGREEGATE, "gate", "p", "--junit", passing_report]
        with subprocess.Popen(command, env=environment) as process, listener.accept()[0]:
            process.kill()

    assert list_outcomes(passing_report) == ["error"]


def test_help_and_other_commands_overwrite_nothing(server, passing_report, tmp_path):
    (tmp_path / "labels.csv").write_text("item")
    server.run("gate", "--junit", passing_report, "--help")
    server.run("report", "--junit", tmp_path / "labels.csv")

    assert (list_outcomes(passing_report), (tmp_path / "labels.csv").read_text()) == ([], "item")


def test_junit_names_are_unique(server, tmp_path):
    project, path = server.create_project(), tmp_path / "gate.xml"
    project.send_cross_table(AGREED)
    post_policy(project, RULE, RULE | {"min": 0.999})

    def list_names():
        return [case.get("name") for case in ElementTree.parse(path).iter("testcase")]

    server.run("gate", project.slug, "--junit", path)
    assert list_names() == [f"krippendorff_alpha on label under v1 (rule {number})" for number in (1, 2)]
    write_suite(path, "p", [build_case("p", name) for name in ("a", "a #2", "a", "\ufffe", "\uffff")], [])
    assert list_names() == ["a", "a #2", "a #3", "\ufffd", "\ufffd #2"]

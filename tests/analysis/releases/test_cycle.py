"""The working cycle and the commands, against a real server."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

from tests.gating import ALPHA, BAD, GOOD, build_question, pack_bundle, post_decision, post_policy, unpack_bundle
from tests.support import Project

EXAMPLES = Path(__file__).parents[3] / "examples"


def run_command(server, exit_code, *arguments, **environment):
    result = server.run(*arguments, **environment)
    assert result.returncode == exit_code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout + result.stderr


def test_a_failed_pilot_leads_through_a_revision_to_a_release_that_a_customer_can_check(server, tmp_path):
    labels, bundle, rules = tmp_path / "labels.csv", tmp_path / "bundle.zip", tmp_path / "policy.toml"
    run_command(server, 0, "project", "create", "cycle", "--category", "spam", "--category", "ham")
    project = Project(server.http, "cycle")
    rules.write_text('max_unresolved = 0\n[[rules]]\nmetric = "cohen_kappa"\nmin = 0.7\n')
    assert "now at version 2" in run_command(server, 0, "policy", "apply", "cycle", rules)

    project.send_cross_table(BAD, "pilot")
    assert "is under 0.7" in run_command(server, 1, "release", "cycle", "1.0", "--output", labels)
    assert not labels.exists()

    for dispute in project.list_all("/disagreements"):
        post_decision(project, dispute["item"], "spam", cause="guideline", note="Are newsletters spam?")
    assert project.list_all("/disagreements") == []
    assert project.get("/gate")["verdict"] == "fail"

    run_command(server, 0, "project", "publish", "cycle", "v2", "--notes", "Newsletters are spam.")
    project.send_cross_table(GOOD, "fresh")
    assert "Decide 4 disputes" in run_command(server, 3, "gate", "cycle", "--guideline", "v2")
    for dispute in project.list_all("/disagreements"):
        post_decision(project, dispute["item"], "ham", cause="item")
    assert [project.get("/gate", **scope)["verdict"] for scope in ({"guideline": "v2"}, {})] == ["pass", "fail"]

    project.send_cross_table({("spam",): 70, ("ham",): 30}, "pilot")
    release = json.loads(
        run_command(server, 0, "release", "cycle", "1.0", "--output", labels, "--bundle", bundle, "--json")
    )
    rows = labels.read_text("utf-8-sig").splitlines()[1:]
    assert (len(rows), {row.split(",")[-1] for row in rows}, release["blocked_attempts_total"]) == (300, {"v2"}, 1)

    no_service = {"AGREEGATE_URL": "", "AGREEGATE_TOKEN": ""}
    assert "VERIFIED" in run_command(server, 0, "verify", bundle, "--fingerprint", release["fingerprint"], **no_service)
    files = unpack_bundle(bundle.read_bytes())
    files["labels.csv"] = files["labels.csv"].replace(b"pilot-7,label,spam", b"pilot-7,label,ham")
    bundle.write_bytes(pack_bundle(files, update_digests=True))
    assert "pilot-7" in run_command(server, 1, "verify", bundle, **no_service)


def test_junit_fails_exactly_when_the_gate_does_not_pass(server, tmp_path):
    project, junit = (
        server.create_project(questions=[build_question("[red]<a>\x1b[2J\uffff")]),
        tmp_path / "reports" / "gate.xml",
    )
    project.send_cross_table(GOOD)
    post_policy(project, ALPHA, ALPHA | {"min": 0.99, "blocking": False})
    post_policy(project, ALPHA | {"min": 0.99}, name="strict")

    for name, exit_code, expected in (
        ("default", 0, ["skipped"]),
        ("missing", 2, ["error"]),
        ("strict", 1, ["failure"]),
    ):
        output = run_command(server, exit_code, "gate", project.slug, "--policy", name, "--junit", junit)
        assert [element.tag for element in ElementTree.parse(junit).findall(".//testcase/*")] == expected
    assert "[red]<a>\\x1b[2J" in output


def test_the_gate_command_loads_no_numerics(server):
    imported = run_command(server, 3, "gate", server.create_project().slug, PYTHONPROFILEIMPORTTIME="1")

    assert "httpx" in imported
    assert "numpy" not in imported


def test_a_bad_path_does_not_use_up_a_name_and_files_can_be_fetched_later(server, tmp_path):
    project = server.create_project()
    project.send_cross_table(GOOD)

    run_command(server, 2, "release", project.slug, "一 #1", "--output", tmp_path / "missing" / "labels.csv")
    assert "4 of them are blank" in run_command(server, 0, "release", project.slug, "一 #1")
    assert "already a release" in run_command(server, 2, "release", project.slug, "一 #1", "--seed", 1)
    run_command(
        server, 0, "download", project.slug, "一 #1", "--output", tmp_path / "a.jsonl", "--card", tmp_path / "a.md"
    )

    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "a.md"]
    assert json.loads((tmp_path / "a.jsonl").read_bytes().splitlines()[0])["item"] == "item-0"


def test_the_example_jobs_block_publishing_until_the_example_policy_passes(server):
    project = server.create_project()
    run_command(server, 0, "policy", "apply", project.slug, EXAMPLES / "policy.toml")
    assert "unchanged" in run_command(server, 0, "policy", "apply", project.slug, EXAMPLES / "policy.toml")
    assert "krippendorff_alpha" in run_command(server, 0, "policy", "show", project.slug)
    lines = [line for job in sorted(EXAMPLES.glob("*.yml")) for line in job.read_text().splitlines()]
    commands = [
        shlex.split(line[line.index("agreegate release") :])[1:] for line in lines if "agreegate release" in line
    ]
    assert len(commands) == 2

    def run_jobs(exit_code):
        for index, (command, _, _, *options) in enumerate(commands):
            run_command(server, exit_code, command, project.slug, index, *options)

    run_jobs(3)
    assert not (server.directory / "labels.csv").exists()
    project.send_cross_table({("spam", "spam"): 100, ("ham", "ham"): 100})
    run_jobs(0)
    assert (server.directory / "labels.csv").exists()

"""The commands that take files, and the estimates that they print."""

import json
import os
import pty
import subprocess

import pytest

from tests.support import AGREEGATE

PAIRS = {("spam", "spam"): 60, ("ham", "ham"): 36, ("spam", "ham"): 4}


@pytest.fixture
def table(tmp_path):
    rows = [pair for pair, count in PAIRS.items() for _ in range(count)]
    path = tmp_path / "试点.csv"
    path.write_text("item,a,b\n" + "".join(f"{item},{a},{b}\n" for item, (a, b) in enumerate(rows)))
    return path


def test_a_report_from_files_is_the_services_report(server, table):
    project = server.create_project()
    assert "200 created" in server.run("import", project.slug, table).stdout
    offline = {"AGREEGATE_URL": "", "AGREEGATE_TOKEN": "", "AGREEGATE_DATABASE_URL": ""}
    from_files = ("report", table, "--category", "spam", "--category", "ham")
    local = json.loads(server.run(*from_files, "--json", "--full", **offline).stdout)
    served = json.loads(server.run("agreement", project.slug, "--json", "--full").stdout)
    assert local | {"position": 0} == served | {"position": 0}
    assert local["confusion"]["results"][0] == {"row": "spam", "column": "spam", "count": 60}
    output = server.run(*from_files, **offline).stdout
    assert output == server.run("agreement", project.slug).stdout
    assert "Cohen's kappa" in output and "0.915" in output and "a down and b across" in output


@pytest.mark.parametrize(("minimum", "exit_code"), [(0.6, 0), (0.95, 1), (0.9, 3), (60, 2)])
def test_with_a_policy_a_report_exits_like_the_gate(server, table, minimum, exit_code):
    policy = table.with_name("policy.toml")
    policy.write_text(f'[[rules]]\nmetric = "cohen_kappa"\nmin = {minimum}\n')
    assert server.run("report", table, "--policy", policy).returncode == exit_code


def test_an_error_names_the_line_and_the_option_that_resolves_it(server, table):
    table.write_text("item,annotator,label,labeled_at\n1,a,spam,03/04/2026\n")
    for command in (["report"], ["import", server.create_project().slug]):
        result = server.run(*command, table)
        assert (result.returncode, result.stdout) == (2, "")
        assert "line 2" in result.stderr and "--date-order day-first" in result.stderr


def test_a_report_reads_a_label_studio_export_one_question_at_a_time(server, table):
    def build_annotation(user, **choices):
        result = [{"from_name": name, "value": {"choices": [choice]}} for name, choice in choices.items()]
        return {"id": user, "completed_by": user, "created_at": "2026-01-05T10:00:00Z", "result": result}

    annotations = [
        build_annotation(1, tone="calm", topic="bill"),
        build_annotation(2, tone="calm"),
        build_annotation(3, topic="delay"),
    ]
    table.write_text(json.dumps([{"id": 1, "data": {}, "annotations": annotations}]))
    assert "--question NAME" in server.run("report", table, "--json").stderr
    result = server.run("report", table, "--json", "--question", "tone")
    assert (json.loads(result.stdout)["labels"], result.stderr) == (2, "Not read: topic.\n")


def test_a_dry_run_on_a_terminal_shows_progress_and_a_preview(server, table):
    project, (screen, terminal) = server.create_project(), pty.openpty()
    command = [AGREEGATE, "import", project.slug, table, "--dry-run"]
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=server.environment | {"TERM": "xterm"}, text=True
    )
    progress_output = os.read(screen, 65536)
    os.close(screen), os.close(terminal)
    assert b"Sending" in progress_output
    assert "200 labels on 100 items" in result.stdout and project.get_current_labels() == {}


def test_a_report_applies_safeguards_and_narrowing_to_an_undated_file_with_ties(server, table):
    ratings = {"web": ["spam,spam"] * 470 + ["ham,ham"] * 470 + ["spam,ham"] * 60, "app": ["spam,ham", "ham,spam"] * 20}
    rows = [f"{source}-{index},{source},{row}" for source in ratings for index, row in enumerate(ratings[source])]
    table.write_text("\n".join(["item,stratum:source,a,b", *rows]))
    policy = table.with_name("policy.toml")
    policy.write_text('[[rules]]\nmetric = "krippendorff_alpha"\nmin = 0.667\n')
    command = ("report", table, "--policy", policy)

    blocked = server.run(*command)

    assert blocked.returncode == 1 and "weak_stratum [source:app]" in blocked.stdout
    assert "agreegate policy waive" not in blocked.stdout
    assert server.run(*command, "--omit", "source:app").returncode == 0
    for options, cause in ((("--omit", "source:ap"), "unknown stratum"), (("--to", "2026-03-02"), "labeled_at")):
        rejected = server.run(*command, *options)
        assert (rejected.returncode, cause in rejected.stderr) == (2, True)
    assert "need --policy" in server.run("report", table, "--omit", "source:app").stderr

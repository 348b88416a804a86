import json


def run_command(server, *arguments):
    result = server.run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_reviewer_works_through_the_queue_from_the_command_line(server):
    project = server.create_project()
    project.send_cross_table({("spam", "ham"): 1, ("spam", "spam", "ham"): 2}, text="[red]\x1b[2J")
    project.post("/gold", {"labels": [{"item": "item-1", "label": "spam"}]})
    slug, reviewer = project.slug, ("--reviewer", "lead")

    output = run_command(server, "review", "list", slug)
    assert "3 of 3 open" in output and "spam (67%)" in output and "[red]\\x1b" in output
    assert "item-0" in run_command(server, "review", "claim", slug, *reviewer, "--limit", 1)
    run_command(server, "review", "decide", slug, "item-0", "--label", "ham", "--cause", "guideline", *reviewer)
    assert "Accepted 2, leaving 0" in run_command(server, "review", "accept", slug, "--method", "vote", *reviewer)
    assert "spam / ham" in run_command(server, "review", "causes", slug)
    assert "Vote: right on 100.0% of 1" in run_command(server, "review", "consensus", slug)
    assert "Suggested by the vote" in run_command(server, "review", "history", slug)
    run_command(server, "review", "list", slug, "--status", "decided", "--output", "decided.jsonl")
    rows = map(json.loads, (server.directory / "decided.jsonl").read_text().splitlines())
    assert [row["decision"]["label"] for row in rows] == ["ham", "spam", "spam"]


def test_a_label_argument_is_parsed_by_its_scale(server):
    project = server.create_project(scale="interval")
    project.label_item("i", a=1, b=2)

    run_command(server, "review", "decide", project.slug, "i", "--label", "1.5", "--reviewer", "lead")
    result = server.run("review", "decide", project.slug, "i", "--label", "nan", "--reviewer", "lead")

    assert (result.returncode, "takes a number" in result.stderr) == (2, True)
    assert [row["label"] for row in project.list_all("/decisions")] == [1.5]

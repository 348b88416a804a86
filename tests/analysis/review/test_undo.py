import pytest
from agreegate.core import timestamps

from tests.support import InProcess


@pytest.fixture
def disputed(project):
    """Half of the items agree. item-0 and item-1 are in dispute."""
    project.send_cross_table({("spam", "ham"): 2, ("spam", "spam"): 1, ("ham", "ham"): 1})
    return project


@pytest.fixture
def advance_clock(monkeypatch):
    def add_seconds(seconds):
        get_now = timestamps.get_now
        monkeypatch.setattr(timestamps, "get_now", lambda: get_now() + seconds * timestamps.MINUTE // 60)

    return add_seconds


def post_decision(project, label, reviewer="lead", item="item-0", **fields):
    return project.post("/decisions", {"item": item, "label": label, "reviewer": reviewer, **fields}, 201)["position"]


def undo_decisions(project, position, status=200):
    return project.post("/decisions/undo", {"position": position, "reviewer": "lead"}, status)


def get_agreement(project, **filters):
    return project.get_metric_value("percent_agreement", **filters)


def test_an_undo_unfreezes_on_warm_and_cold_replicas_and_at_each_position(api, disputed, advance_clock):
    with InProcess(api.database_url) as warm:
        decided = post_decision(disputed, "spam")
        assert get_agreement(disputed.switch_client(warm.http)) == 0.5
        advance_clock(240)
        receipt = undo_decisions(disputed, decided)
        assert (receipt["undone"], receipt["unfrozen"]) == (1, 1)
        relabelled = disputed.switch_client(warm.http).label_item("item-0", b="spam")["position"]
        post_decision(disputed, "spam")
        disputed.label_item("item-0", b="ham")

    with InProcess(api.database_url) as cold:
        for replica in (disputed, disputed.switch_client(cold.http)):
            values = [get_agreement(replica, as_of=position) for position in (decided, receipt["position"], relabelled)]
            assert (values, get_agreement(replica)) == ([0.5, 0.5, 0.75], 0.75)


@pytest.mark.parametrize("case", ["late", "decided again", "label changed", "label restored", "model label"])
def test_an_undo_keeps_the_labels_frozen(disputed, advance_clock, case):
    position = post_decision(disputed, "spam")
    if case in ("late", "decided again"):
        advance_clock(301)
    if case == "decided again":
        post_decision(disputed, None)
        position = post_decision(disputed, "ham")
    if case.startswith("label"):
        disputed.label_item("item-0", b="spam")
    if case == "label restored":
        disputed.label_item("item-0", b="ham")
    if case == "model label":
        disputed.label_item("item-0", {"annotator_kind": "model"}, judge="spam")

    assert undo_decisions(disputed, position)["unfrozen"] == 0
    assert undo_decisions(disputed, post_decision(disputed, "spam"))["unfrozen"] == 0

    disputed.label_item("item-0", a="ham", b="ham")
    assert get_agreement(disputed) == 0.5


def test_a_null_label_reopens_without_unfreezing(disputed):
    post_decision(disputed, "spam")
    post_decision(disputed, None)
    disputed.label_item("item-0", b="spam")
    assert get_agreement(disputed) == 0.5


def test_the_window_restarts_after_an_unfreeze(disputed, advance_clock):
    undo_decisions(disputed, post_decision(disputed, "spam"))
    disputed.label_item("item-0", c="spam")
    advance_clock(600)
    assert undo_decisions(disputed, post_decision(disputed, "spam"))["unfrozen"] == 1


def test_undoing_a_changed_decision_restores_the_previous_one(disputed):
    post_decision(disputed, "spam", "other", cause="tool", note="Truncated text")

    assert undo_decisions(disputed, post_decision(disputed, "ham"))["unfrozen"] == 0

    (dispute,) = disputed.list_all("/disagreements", status="decided")
    assert [dispute["decision"][name] for name in ("label", "cause", "note")] == ["spam", "tool", "Truncated text"]


def test_an_undo_never_replaces_another_reviewers_decision(project):
    project.send_cross_table({("spam", "spam", "ham"): 250})
    accepted = project.post("/disagreements/accept", {"reviewer": "lead", "method": "vote"})["position"]
    undo_decisions(project, post_decision(project, "ham", "other"), 404)

    receipt = undo_decisions(project, accepted)

    assert (receipt["undone"], receipt["unfrozen"], receipt["superseded"]) == (249, 249, 1)
    assert [row["decision"]["label"] for row in project.list_all("/disagreements", status="decided")] == ["ham"]
    undo_decisions(project, accepted, 409)


def test_a_bundle_verifies_after_a_conditional_decision_is_undone_from_the_command_line(server):
    project = server.create_project()
    position = project.send_cross_table({("spam", "ham"): 2, ("spam", "spam"): 30, ("ham", "ham"): 30})["position"]
    decide = ("review", "decide", project.slug, "item-0", "--label", "ham", "--reviewer", "lead")
    assert f"Position {position + 1}." in server.run(*decide, "--if-unchanged-since", position).stdout
    conflict = server.run(*decide, "--if-unchanged-since", position)
    assert conflict.returncode == 2 and "lead has decided 'item-0'" in conflict.stderr

    assert "unfroze the labels of 1" in server.run("review", "undo", project.slug, position + 1, *decide[-2:]).stdout
    project.label_item("item-0", b="spam")
    post_decision(project, "spam", item="item-1")
    project.label_item("item-1", b="spam")
    project.post("/releases", {"name": "r"}, 201)

    assert get_agreement(project) == pytest.approx(61 / 62)
    (server.directory / "undo.zip").write_bytes(project.request("GET", "/releases/r/bundle.zip").content)
    result = server.run("verify", "undo.zip")
    assert result.returncode == 0, result.stdout + result.stderr

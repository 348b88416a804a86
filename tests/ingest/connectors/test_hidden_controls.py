"""A multiple-choice control that was not displayed has no answer, rather than the empty set."""

import json
import subprocess

import agreegate
import pytest
from agreegate.ingest.connectors.events import find_hidden_controls
from agreegate.ingest.connectors.label_studio.config import read_config, read_visibility

from tests.ingest.connectors.test_label_studio import post_sync
from tests.studio import deliver_webhooks
from tests.support import AGREEGATE, parse_response

WHEN_TOXIC = 'visibleWhen="choice-selected" whenTagName="toxic" whenChoiceValue="Yes"'


def build_config(view_attributes="", control_attributes=""):
    return f"""<View><Text name="text" value="$text"/>
      <Choices name="toxic" toName="text"><Choice value="Yes" alias="y"/><Choice value="no"/></Choices>
      <View {view_attributes}><View><Choices name="reason" toName="text" choice="multiple" {control_attributes}>
        <Choice value="insult"/><Choice value="threat"/></Choices></View></View></View>"""


@pytest.mark.parametrize(
    ("attributes", "hidden_after"),
    [
        ("", []),
        (WHEN_TOXIC, ["no", None]),
        (WHEN_TOXIC.replace("Yes", "y,no"), [None]),
        (WHEN_TOXIC.replace("choice-", "choice-un"), ["y"]),
        ('visiblewhen="choice-selected" whentagname="toxic"', [None]),
        ('whenChoiceValue="no"', ["y", None]),
        ('visibleWhen="region-selected"', ["y", "no", None]),
        ('visibleWhen="no-region-selected"', []),
        ('style="display: none"', ["y", "no", None]),
    ],
)
@pytest.mark.parametrize("element", ["view_attributes", "control_attributes"])
def test_conditions_on_a_control_or_an_enclosing_view(attributes, hidden_after, element):
    visibility = read_visibility(build_config(**{element: attributes}))

    answers = {choice: {"toxic": [choice]} if choice else {} for choice in ("y", "no", None)}
    assert [choice for choice in answers if find_hidden_controls(visibility, answers[choice])] == hidden_after


@pytest.mark.parametrize("route", ["webhook", "import", "sync after counting them"])
def test_only_a_displayed_control_left_unticked_is_the_empty_set(api, studio, route):
    config = build_config(WHEN_TOXIC)
    project = api.create_project(questions=read_config(config)[0])
    answers = [{"toxic": "no"}, {"toxic": "y"}, {"toxic": "y", "reason": ["threat"]}, {"toxic": "no", "reason": []}]
    bodies = [studio.create_annotation(task, 1, values) for task, values in enumerate(answers, 1)]

    if route == "webhook":
        deliver_webhooks(project, *(body | {"project": body["project"] | {"label_config": config}} for body in bodies))
    else:
        if route != "import":
            deliver_webhooks(project, *bodies)
        parse_response(project.request("PUT", "/tools/label-studio", json={"label_config": config}))
        project.upload_file(studio.build_export()) if route == "import" else post_sync(project, studio)

    assert project.get_current_labels(question="reason") == {("2", "1"): [], ("3", "1"): ["threat"]}
    assert len(project.get_current_labels(question="toxic")) == 4


def test_export_with_a_conditional_control_needs_its_configuration(api, studio, tmp_path):
    config, reasons = build_config(WHEN_TOXIC), (["insult"], ["threat"], ["insult", "threat"])
    for task in range(1, 61):
        for user in (1, 2):
            values = {"toxic": "y", "reason": reasons[(task + user) % 3]} if task <= 15 else {"toxic": "no"}
            studio.create_annotation(task, user, values)
    (path := tmp_path / "export.json").write_bytes(export := studio.build_export())
    project = api.create_project(questions=read_config(config)[0])

    assert "'reason' is never ticked where 'toxic' is 'no'" in project.upload_file(export, 422)["detail"]
    with pytest.raises(agreegate.Problem, match="label_config"):
        agreegate.agreement(path, question="reason")

    parse_response(project.request("PUT", "/tools/label-studio", json={"label_config": config}))
    project.upload_file(export)
    report = agreegate.agreement(path, question="reason", label_config=config)
    assert report["items"] == project.get("/agreement", question="reason")["items"] == 15
    (tmp_path / "config.xml").write_text(config)
    command = [AGREEGATE, "report", path, "--question", "reason", "--json"]
    assert "--label-config" in subprocess.run(command, capture_output=True, text=True).stderr
    output = subprocess.run([*command, "--label-config", tmp_path / "config.xml"], capture_output=True).stdout
    assert json.loads(output)["items"] == 15

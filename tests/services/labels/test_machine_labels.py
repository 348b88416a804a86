"""A model's labels in Potato's and CVAT's exports are stored, but are not human agreement."""

import json

import agreegate
import pytest

LABELS = ["spam", "ham"] * 100


def build_potato_export(format, kind):
    rows = [(i, user, label) for i, label in enumerate(LABELS) for user in ("ana", "bot")]
    kinds = {"ana": "human", "bot": kind}
    if format == "csv":
        header = "instance_id,user_id,annotator_origin,label.spam,label.ham\n"
        return header + "".join(f"{i},{u},{kinds[u]},{'on,' if x == 'spam' else ',on'}\n" for i, u, x in rows)
    return "\n".join(
        json.dumps(
            {"instance_id": i, "user_id": u, "annotator_origin": {"kind": kinds[u]}, "labels": {"label": {x: x}}}
        )
        for i, u, x in rows
    )


def build_cvat_export(assignee, source):
    meta = f"<meta><job><assignee><username>{assignee}</username></assignee></job></meta>"
    images = [f'<image name="{i}"><tag label="{x}" source="{source}"/></image>' for i, x in enumerate(LABELS)]
    return f"<annotations>{meta}{''.join(images)}</annotations>"


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize(("kind", "paired_count"), [("human", 200), ("llm", 0), ("tool", 0)])
def test_potatos_machine_annotators_are_models(project, tmp_path, format, kind, paired_count):
    (path := tmp_path / f"annotations.{format}").write_text(build_potato_export(format, kind))
    assert project.upload_file(path.read_bytes())["created"] == 400
    assert project.get("/agreement")["items"] == agreegate.agreement(path)["items"] == paired_count


@pytest.mark.parametrize(("source", "paired_count"), [("manual", 200), ("auto", 0), ("semi-auto", 0), ("file", 0)])
def test_cvats_pre_annotations_are_a_models_labels(project, source, paired_count):
    for assignee in ("ana", "bo"):
        assert project.upload_file(build_cvat_export(assignee, source))["created"] == 200
    assert project.get("/agreement")["items"] == paired_count
    assert (project.get("/gate")["verdict"] == "pass") == bool(paired_count)

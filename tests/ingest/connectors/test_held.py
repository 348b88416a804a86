import pytest
from agreegate.core import timestamps

from tests.studio import deliver_webhooks
from tests.support import parse_response


def settle_labels(project, status=200, **settlement):
    return project.post("/held/settle", {"matching": {}} | settlement, status)


def test_an_undeclared_category_is_held_once_and_withdraws_what_it_replaced(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "spam"))
    body = studio.edit_annotation(1, 1, "junk")

    first, again = deliver_webhooks(project, body), deliver_webhooks(project, body)

    assert (first["held"], first["withdrawn"], again["held"], again["unchanged"]) == (1, 1, 0, 1)
    (held,) = project.list_all("/held")
    assert (held["reason"], held["item"], held["annotator"], held["label"]) == ("category", "1", "1", "junk")


def test_mapping_in_bulk_takes_only_what_matches_and_the_tool_can_still_delete_it(project, studio):
    deliver_webhooks(
        project,
        studio.create_annotation(1, 1, "junk"),
        studio.create_annotation(2, 1, "junk"),
        studio.create_annotation(3, 1, "other"),
    )

    assert settle_labels(project, action="map", label="spam", matching={"label": "junk"})["created"] == 2
    project.upload_file(studio.build_export())
    assert [row["label"] for row in project.list_all("/held")] == ["other"]

    deliver_webhooks(project, studio.delete_annotation(1))
    assert project.get_current_labels() == {("2", "1"): "spam"}


def test_answers_to_another_control_can_be_mapped_to_a_question(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, {"verdict": "spam"}))
    (held,) = project.list_all("/held", reason="question")

    project.post(f"/held/{held['id']}", {"action": "map", "question": "label"})

    assert project.get_current_labels() == {("1", "1"): "spam"}
    project.post(f"/held/{held['id']}", {"action": "discard"}, 404)


def test_a_new_category_is_accepted_only_under_a_version_that_declares_it(project, studio):
    deliver_webhooks(project, studio.create_annotation(1, 1, "eggs"))
    assert "publish a guideline version" in settle_labels(project, 422, action="accept")["detail"]
    project.post("/guidelines", {"version": "v2", "questions": [{"name": "label", "categories": ["eggs"]}]}, 201)

    settle_labels(project, action="accept")

    assert [(row["guideline"], row["label"]) for row in project.list_all("/labels")] == [("v2", "eggs")]


@pytest.mark.parametrize(("action", "labels"), [("accept", 1), ("discard", 0)])
@pytest.mark.parametrize("reason", ["edited", "future"])
def test_an_edited_or_future_annotation_counts_only_if_accepted(project, studio, reason, action, labels):
    studio.create_annotation(1, 1, "spam")
    tomorrow = timestamps.format_iso(timestamps.get_now() + timestamps.DAY)
    body = (
        studio.edit_annotation(1, 9, "ham")
        if reason == "edited"
        else studio.edit_annotation(1, 1, "ham", updated_at=tomorrow)
    )
    deliver_webhooks(project, body)
    assert ([row["reason"] for row in project.list_all("/held")], project.get_current_labels()) == ([reason], {})

    settle_labels(project, action=action)
    deliver_webhooks(project, body)

    assert (project.list_all("/held"), len(project.get_current_labels())) == ([], labels)


def test_a_correction_in_the_tool_releases_the_hold_except_at_earlier_positions(project, studio):
    project.send_cross_table({("spam", "spam"): 40, ("ham", "ham"): 40})
    position = deliver_webhooks(project, studio.create_annotation(1, 1, "junk"))["position"]
    blocked = project.get("/gate")

    deliver_webhooks(project, studio.edit_annotation(1, 1, "spam"))

    assert (blocked["verdict"], project.get("/gate")["verdict"]) == ("insufficient", "pass")
    assert project.get("/gate", as_of=position) == blocked


def test_settling_requires_ids_or_matching(project):
    project.post("/held/settle", {"action": "discard"}, 422)


def test_an_item_whose_labels_were_all_held_keeps_its_sample_group_and_strata(project, studio):
    mapping = {"sample": "drawn", "group": "page", "strata": ["source"]}
    parse_response(project.request("PUT", "/tools/label-studio", json={"mapping": mapping}))
    studio.create_task(1, drawn="targeted", page="p7", source="web", text="Win now")
    deliver_webhooks(project, studio.create_annotation(1, 1, "junk"))

    settle_labels(project, action="map", label="spam")

    (row,) = project.list_all("/labels")
    assert (row["sample"], row["group"], row["strata"], row["text"]) == ("targeted", "p7", {"source": "web"}, "Win now")


def test_accepted_ground_truth_that_another_user_flagged_is_also_its_authors_rating(project, studio):
    studio.create_annotation(1, 1, "spam")
    studio.edit_annotation(1, 9, ground_truth=True)
    project.upload_file(studio.build_export())

    settle_labels(project, action="accept")

    assert (project.get_current_labels(), project.get("/gold")["total"]) == ({("1", "1"): "spam"}, 1)


def test_settling_by_id_keeps_other_ids_held_and_the_list_is_paginated(project, studio):
    deliver_webhooks(project, *(studio.create_annotation(task, 1, "junk") for task in range(1, 6)))
    ids = [row["id"] for row in project.list_all("/held")]

    project.post("/held/settle", {"action": "discard", "ids": [ids[0], ids[3]]})

    assert [row["item"] for row in project.list_all("/held", limit=2)] == ["2", "3", "5"]

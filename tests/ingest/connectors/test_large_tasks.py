"""Tasks with many annotations."""

import json

from tests.ingest.connectors.test_label_studio import post_sync
from tests.studio import deliver_webhooks
from tests.support import parse_response


def test_a_sync_without_uids_and_a_webhook_change_only_their_own_labels(project, studio):
    for user in range(1, 301):
        studio.create_annotation(1, user, "spam")
    assert post_sync(project, studio)["created"] == 300

    studio.delete_annotation(7)
    studio.edit_annotation(8, 8, "ham")
    receipt = post_sync(project, studio, content=json.dumps(studio.list_tasks(0, 1)["tasks"]))
    assert [receipt[name] for name in ("created", "updated", "withdrawn", "unchanged")] == [0, 1, 1, 298]

    deliver_webhooks(project, studio.create_annotation(1, 301, "ham"))
    expected = {("1", str(user)): "ham" if user in (8, 301) else "spam" for user in range(1, 302) if user != 7}
    assert project.get_current_labels() == expected


def test_a_record_that_moves_between_tasks_of_one_item_is_deleted_with_its_new_task(project, studio):
    parse_response(project.request("PUT", "/tools/label-studio", json={"mapping": {"item": "key"}}))
    for task in (1, 2, 3):
        studio.create_task(task, key="shared")
        studio.create_annotation(task, task, "spam")
    post_sync(project, studio)

    studio.annotations[1]["task"] = 3
    del studio.tasks[1]
    post_sync(project, studio)
    assert sorted(project.get_current_labels()) == [("shared", user) for user in "123"]
    deliver_webhooks(project, studio.delete_task(3))
    assert project.get_current_labels() == {("shared", "2"): "spam"}

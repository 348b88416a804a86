import threading
from concurrent.futures import ThreadPoolExecutor

from agreegate.storage.tables import commits, decisions

from tests.studio import LabelStudioSimulator, deliver_webhooks
from tests.support import parse_response, wait_until


def create_named_client(api, project, role, name):
    token = parse_response(api.http.post("/tokens", json={"role": role, "project": project.slug, "name": name}), 201)
    return project.switch_client(api.as_token(token["token"]))


def select_fields(rows, *names):
    return [tuple(row.get(name) for name in names) for row in rows]


def clear_actors(api, project):
    """Make the project's rows look as they do after a migration from 0.1.0."""
    with api.service.store.begin_write(project.slug) as writer:
        unknown = dict.fromkeys(("actor", "source", "operation", "summary"))
        writer.db.execute(commits.update().filter_by(project_id=writer.id).values(unknown))
        writer.db.execute(decisions.update().filter_by(project_id=writer.id).values(actor=None))


def test_operations_are_listed_with_actor_source_and_summary(api, project):
    sender = create_named_client(api, project, "ingest", "pipeline")
    sender.label_item("i1", a="spam", b="ham")
    sender.label_item("i1", a="spam")  # unchanged, so not an operation
    project.upload_file(b"item,annotator,label\ni2,a,spam\n")
    deliver_webhooks(sender, LabelStudioSimulator().create_annotation(1, "c", "spam"))
    project.post("/annotators", {"annotators": [{"id": "b", "team": "north"}]})
    parse_response(project.request("PATCH", "", json={"name": "Renamed"}))

    entries = project.list_all("/activity")
    assert select_fields(entries, "position", "operation", "actor", "source") == [
        (5, "project.update", "admin", "api"),
        (5, "annotators.update", "admin", "api"),
        (4, "tool.webhook", "pipeline", "tool"),
        (3, "import", "admin", "files"),
        (2, "labels.record", "pipeline", "api"),
        (1, "token.create", "admin", "api"),
        (1, "project.create", "admin", "api"),
    ]
    assert entries[1]["summary"] == {"annotators": ["b"]}
    assert entries[4]["summary"] == {"labels": 2, "items": 1}
    assert project.list_all("/activity", actor="pipeline") == [entries[2], entries[4]]
    assert project.list_all("/activity", source="files") == [entries[3]]
    assert project.list_all("/activity", operation="token.create") == [entries[5]]
    assert project.list_all("/activity", to=entries[2]["at"], **{"from": entries[4]["at"]}) == entries[3:5]
    assert project.get("/activity", limit=2, cursor=4) == {"results": entries[4:6], "total": 7, "next": "6"}
    project.get("/activity", 422, source="mail")


def test_a_group_commit_attributes_each_row_to_its_own_request(api, project):
    first, second = (create_named_client(api, project, "ingest", name) for name in ("first", "second"))
    requests = [(first, "i0", "a"), (first, "i1", "a"), (second, "i2", "a"), (second, "i1", "b")]
    queues, is_locked, may_unlock = api.service.group_committer._queues, threading.Event(), threading.Event()

    def hold_project_lock():
        with api.service.store.begin_write(project.slug):
            is_locked.set()
            may_unlock.wait(30)

    with ThreadPoolExecutor(5) as pool:
        pool.submit(hold_project_lock)
        is_locked.wait(30)
        futures = []
        for client, item, annotator in requests:
            futures.append(pool.submit(client.label_item, item, **{annotator: "spam"}))
            wait_until(lambda: len(queues.get(project.slug, ())) == len(futures))
        may_unlock.set()
    assert [future.result()["position"] for future in futures] == [2, 3, 3, 4]
    assert select_fields(project.list_all("/activity", operation="labels.record"), "position", "actor", "summary") == [
        (4, "second", {"labels": 1}),
        (3, "second", {"labels": 1, "items": 1}),
        (3, "first", {"labels": 1, "items": 1}),
        (2, "first", {"labels": 1, "items": 1}),
    ]
    for item, expected in (("i1", [("b", "second"), ("a", "first")]), ("i2", [("a", "second")])):
        assert select_fields(project.list_all("/items/history", item=item), "annotator", "actor") == expected


def test_item_history_lists_every_version_with_its_actor(api, project):
    reviewer = create_named_client(api, project, "review", "reviewing")
    project.label_item("i1", {"text": "first"}, a="spam")
    project.label_item("other", a="spam")
    project.upload_file(b"item,annotator,label,text\ni1,b,ham,second\n", replace_text=True)
    project.post("/gold", {"labels": [{"item": "i1", "label": "ham"}]})
    project.label_item("i1", a=None)
    decision = reviewer.post("/decisions", {"item": "i1", "label": "ham", "reviewer": "r"}, 201)

    events = project.list_all("/items/history", item="i1")
    assert select_fields(events, "type", "annotator", "label", "text", "actor", "source") == [
        ("decision", None, "ham", None, "reviewing", "api"),
        ("label", "a", None, None, "admin", "api"),
        ("gold", None, "ham", None, "admin", "api"),
        ("label", "b", "ham", None, "admin", "files"),
        ("text", None, None, "second", "admin", "files"),
        ("label", "a", "spam", None, "admin", "api"),
        ("text", None, None, "first", "admin", "api"),
    ]
    assert (decision["reviewer"], decision["actor"]) == ("r", "reviewing")
    assert project.list_all("/decisions") == [decision]
    project.get("/items/history", 404, item="absent")


def test_item_history_lists_structured_and_model_labels(api):
    project, spans = api.create_project("name", scale="spans"), [{"start": 0, "end": 2, "category": "name"}]
    project.label_item("i1", {"text": "ab cd"}, a=spans)
    project.label_item("i1", {"annotator_kind": "model"}, judge=[])
    events = project.list_all("/items/history", item="i1")
    assert select_fields(events[:2], "annotator", "label") == [("judge", []), ("a", spans)]


def test_only_the_actor_may_undo_a_decision(api, project):
    owner, other = (create_named_client(api, project, "review", name) for name in ("owner", "other"))
    project.label_item("i1", a="spam", b="ham")
    position = owner.post("/decisions", {"item": "i1", "label": "ham", "reviewer": "r"}, 201)["position"]
    other.post("/decisions/undo", {"position": position, "reviewer": "r"}, 403)
    assert owner.post("/decisions/undo", {"position": position, "reviewer": "r"})["undone"] == 1


def test_rows_without_an_actor_are_listed_as_unknown_and_undone_by_reviewer(api, project):
    project.label_item("i1", a="spam", b="ham")
    position = project.post("/decisions", {"item": "i1", "label": "ham", "reviewer": "r"}, 201)["position"]
    clear_actors(api, project)
    expected = [(None, None, "unknown")] * 3
    assert select_fields(project.list_all("/activity", operation="unknown"), "actor", "source", "operation") == expected
    assert select_fields(project.list_all("/items/history", item="i1"), "actor", "source", "operation") == expected
    assert project.post("/decisions/undo", {"position": position, "reviewer": "r"})["undone"] == 1

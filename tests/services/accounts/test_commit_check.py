"""A request's token and project are verified again when it writes."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.services.labels import recording
from agreegate.storage.database import execute_sql

from tests.support import ADMIN_TOKEN, parse_response, wait_until

GUIDELINE = {"version": "v1", "questions": [{"name": "label", "scale": "nominal", "categories": ["spam", "ham"]}]}
BODIES = {
    "/imports": b"item,annotator,label\none,a,spam\n",
    "/labels": json.dumps({"labels": [{"item": "one", "annotator": "a", "label": "spam"}]}).encode(),
    "/guidelines": json.dumps({"version": "v2"}).encode(),
}


class InterruptedBody(io.BytesIO):
    """A request body that runs ``callback`` on another thread at the first read, which follows authorization."""

    def __init__(self, content, callback):
        super().__init__(content)
        self.callback = callback

    def read(self, size=-1):
        if callback := self.callback:
            self.callback = None
            with ThreadPoolExecutor(1) as threads:
                threads.submit(callback).result()
        return super().read(size)


def post_interrupted(api, token, path, content, callback):
    options = {"headers": {"Authorization": f"Bearer {token}"}, "input_stream": InterruptedBody(content, callback)}
    return api.app.test_client().post(f"/api/v1{path}", **options).status_code


def create_token(api, project=None):
    return parse_response(api.http.post("/tokens", json={"role": "admin", "project": project}), 201)


def revoke_token(api, token):
    parse_response(api.http.delete(f"/tokens/{token['id']}"), 204)


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize(("scope", "expected"), [("project", 401), ("global", 404), ("environment", 404)])
def test_a_paused_upload_does_not_reach_a_recreated_project(api, project, path, scope, expected):
    token = (
        ADMIN_TOKEN
        if scope == "environment"
        else api.create_token("admin", project.slug if scope == "project" else None)
    )

    def replace_project():
        parse_response(project.request("DELETE", ""), 204)
        parse_response(api.http.post("/projects", json={"slug": project.slug, "guideline": GUIDELINE}), 201)

    assert post_interrupted(api, token, f"/projects/{project.slug}{path}", BODIES[path], replace_project) == expected
    assert project.get("")["position"] == 1


def test_a_request_that_starts_during_a_commit_does_not_reach_a_recreated_project(api, project, monkeypatch):
    is_committing, is_authorized, plan_requests = threading.Event(), threading.Event(), recording._plan_requests

    def plan_after_authorization(*arguments):
        is_committing.set()
        assert is_authorized.wait(30)
        return plan_requests(*arguments)

    def replace_project():
        is_authorized.set()
        assert first_write.result()["created"] == 1
        parse_response(project.request("DELETE", ""), 204)
        parse_response(api.http.post("/projects", json={"slug": project.slug, "guideline": GUIDELINE}), 201)

    monkeypatch.setattr(recording, "_plan_requests", plan_after_authorization)
    with ThreadPoolExecutor(1) as threads:
        first_write = threads.submit(project.label_item, "first", a="spam")
        assert is_committing.wait(30)
        path = f"/projects/{project.slug}/labels"
        assert post_interrupted(api, ADMIN_TOKEN, path, BODIES["/labels"], replace_project) == 404

    assert project.label_item("later", a="spam")["position"] == 2


@pytest.mark.parametrize("path", [*BODIES, "/tokens"])
def test_a_token_revoked_during_its_request_writes_nothing(api, project, path):
    token, url = create_token(api), path if path == "/tokens" else f"/projects/{project.slug}{path}"
    content = BODIES.get(path, b'{"role": "admin"}')

    assert post_interrupted(api, token["token"], url, content, lambda: revoke_token(api, token)) == 401
    assert project.get("")["position"] == 1


@pytest.mark.parametrize("revoked_index", [0, 1, 2])
def test_a_group_commit_refuses_only_the_revoked_caller(api, project, revoked_index):
    tokens, queues = [create_token(api) for _ in range(3)], api.service.group_committer._queues
    with ThreadPoolExecutor(3) as threads:
        # The lock blocks the first commit, so that the others form a group.
        with api.service.store.cache.use_entry(project.slug) as entry, entry.write_lock:
            futures = []
            for index, token in enumerate(tokens):
                sender, status = (
                    project.switch_client(api.as_token(token["token"])),
                    401 if index == revoked_index else 200,
                )
                futures.append(threads.submit(sender.label_item, str(index), status=status, a="spam"))
                wait_until(lambda: len(queues.get(project.slug, ())) == len(futures))
            revoke_token(api, tokens[revoked_index])
        for future in futures:
            future.result()

    assert {item for item, _ in project.get_current_labels()} == {"0", "1", "2"} - {str(revoked_index)}


def test_revoking_waits_for_an_open_transaction(api, project):
    database = api.service.store.database
    if database.is_sqlite:
        pytest.skip("SQLite has one writer at a time")
    token, query = create_token(api), "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as threads:
        with database.begin_transaction(project.slug) as db:
            future = threads.submit(revoke_token, api, token)
            wait_until(lambda: execute_sql(db, query).fetchall())
            assert not future.done()
        future.result()


def test_an_administrator_can_revoke_their_own_token(api, project):
    token = create_token(api, project.slug)

    parse_response(api.as_token(token["token"]).delete(f"/tokens/{token['id']}", params={"force": True}), 204)


def test_deleting_a_project_while_its_tokens_are_created_gives_no_server_error(api):
    def create_tokens(slug, started):
        while (status := api.http.post("/tokens", json={"role": "read", "project": slug}).status_code) == 201:
            started.set()
        return status

    with ThreadPoolExecutor(4) as threads:
        for _ in range(5):
            project, started = api.create_project(), threading.Event()
            futures = [threads.submit(create_tokens, project.slug, started) for _ in range(4)]
            assert started.wait(30)
            statuses = [project.request("DELETE", "").status_code]
            while statuses[-1] not in (204, 404):  # ends the threads even if this test fails
                statuses.append(project.request("DELETE", "").status_code)
            assert (statuses, {future.result() for future in futures}) == ([204], {404})

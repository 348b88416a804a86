"""A submitted form is applied once, on each kind of database and across replicas."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from agreegate.core import timestamps
from agreegate.services.accounts.sessions import SESSION_LIFETIME
from agreegate.storage.tables import form_submissions

from tests.support import InProcess
from tests.web.dashboard.page_parser import ParsedPage
from tests.web.dashboard.visiting import DashboardClient, extract_text

DUPLICATE_NOTICE = "This form was already submitted, so it was not applied again."


@pytest.fixture
def client(api):
    return DashboardClient(api)


def load_form(client, path, field_name):
    form = ParsedPage(client.get(path)).find_form(field_name)
    return form.action, form.values


def list_token_names(api, slug):
    tokens = api.http.get("/tokens", params={"limit": 1000}).json()["results"]
    return sorted(token["name"] for token in tokens if token["project"] == slug)


def list_stored_submissions(api):
    with api.service.store.database.open_connection() as db:
        return db.execute(form_submissions.select()).all()


def test_concurrent_duplicates_on_two_replicas_create_one_token(api, project, client):
    url, values = load_form(client, "/tokens", "role")
    values |= {"name": "ci", "project": project.slug}
    with InProcess(api.database_url) as replica, ThreadPoolExecutor(6) as executor:
        clients = [DashboardClient(target, None) for target in (api, replica) * 3]
        for duplicate_client in clients:
            duplicate_client.http.cookies = client.http.cookies
        responses = list(executor.map(lambda each: each.http.post(url, data=values), clients))

    (first_response,) = (response for response in responses if 'id="token"' in response.text)
    secret = first_response.text.split('id="token">')[1].split("<")[0]
    assert [response.status_code for response in responses] == [200] * 6
    assert sum(secret in response.text for response in responses) == 1
    assert list_token_names(api, project.slug) == ["ci"]
    assert secret not in repr(list_stored_submissions(api))


def test_a_duplicate_redirects_to_the_first_result_instead_of_a_conflict(project, client):
    url, values = load_form(client, f"/p/{project.slug}/guidelines", "version")

    assert "Published v2." in extract_text(client.post(url, values))
    duplicate = client.post(url, values)

    assert duplicate.url.path == url and DUPLICATE_NOTICE in duplicate.text


def test_an_edited_or_reopened_form_is_a_new_submission(api, project, client):
    url, values = load_form(client, "/tokens", "role")
    _url, reopened_values = load_form(client, "/tokens", "role")
    for form_values, name in ((values, "a"), (values, "b"), (reopened_values, "a"), (values, "a")):
        client.post(url, form_values | {"name": name, "project": project.slug})

    assert list_token_names(api, project.slug) == ["a", "a", "b"]


def test_a_rejected_form_can_be_submitted_again_unchanged(project, client):
    project.label_item("1", a="spam", b="ham")
    url, values = load_form(client, f"/p/{project.slug}/guidelines", "version")
    client.post(url, values | {"examples": "1"}, status=422)
    project.post("/decisions", {"item": "1", "label": "spam", "reviewer": "r"}, 201)

    assert "Published v2." in extract_text(client.post(url, values | {"examples": "1"}))


def test_a_submission_deletes_the_keys_of_expired_sessions(api, project, client):
    with api.service.store.database.begin_transaction() as db:
        created_at = timestamps.get_now() - SESSION_LIFETIME - 1
        db.execute(form_submissions.insert().values(key="expired", created_at=created_at, location="/"))
    client.post(*load_form(client, f"/p/{project.slug}/guidelines", "version"))

    assert "expired" not in {row.key for row in list_stored_submissions(api)}


def test_erasure_removes_an_annotator_id_from_stored_locations(api, project, client):
    project.label_item("1", carol="spam")
    client.post(*load_form(client, f"/p/{project.slug}/annotators?find=carol&edit=carol", "team"))
    assert "carol" in repr(list_stored_submissions(api))

    client.post(f"/p/{project.slug}/annotators/erase", {"id": "carol"})

    assert "carol" not in repr(list_stored_submissions(api))

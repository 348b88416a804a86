from urllib.parse import quote

import pytest

from tests.support import InProcess, parse_response

AGREED = {("spam", "spam"): 40, ("ham", "ham"): 40}


def patch_project(project, status=200, **changes):
    return parse_response(project.request("PATCH", "", json=changes), status)


def test_a_replica_with_the_project_cached_sees_new_settings_at_the_same_position(api, project):
    with InProcess(api.database_url) as replica:
        cached = project.switch_client(replica.http)
        before = cached.get("")
        assert (before["timezone"], before["media_origins"]) == ("UTC", [])

        patch_project(project, name="客服 <b>", timezone="Asia/Shanghai")
        origins = ["HTTPS://Media.Example.com:443/", "https://media.example.com", "http://localhost:9000"]
        patch_project(project, media_origins=origins)

        canonical = ["https://media.example.com", "http://localhost:9000"]
        assert cached.get("") == before | {"name": "客服 <b>", "timezone": "Asia/Shanghai", "media_origins": canonical}
        with replica.service.store.get_snapshot(project.slug) as snapshot:
            assert snapshot.name == "客服 <b>"
    assert patch_project(project, media_origins=[]) == patch_project(project)
    assert project.get("")["media_origins"] == []


@pytest.mark.parametrize(
    "origin",
    [
        "*",
        "https:",
        "https://*.example.com",
        "https://example.com/images",
        "https://example.com; script-src *",
        "https://example.com https://example.org",
        "https://example.com\n",
        "https://user@example.com",
        "https://example.com:0",
        "https://example.com:70000",
        "httpſ://example.com",
        "ftp://example.com",
        "",
    ],
)
def test_an_invalid_origin_is_refused_and_nothing_is_stored(project, origin):
    problem = patch_project(project, 422, name="New", media_origins=["https://example.com", origin])

    assert [error["pointer"] for error in problem["errors"]] == ["/media_origins/1"]
    assert project.get("")["name"] == project.slug


@pytest.mark.parametrize(
    "changes", [{"name": " "}, {"name": None}, {"timezone": "Asia"}, {"timezone": ""}, {"slug": "other"}]
)
def test_an_invalid_setting_is_refused(project, changes):
    assert [error["pointer"] for error in patch_project(project, 422, **changes)["errors"]] == [
        f"/{next(iter(changes))}"
    ]


def test_only_the_projects_administrators_change_its_settings(api, project):
    other = api.create_project()
    for role, slug, status in (("review", project.slug, 403), ("admin", other.slug, 403), ("admin", project.slug, 200)):
        patch_project(project.switch_client(api.as_token(api.create_token(role, slug))), status, name="New")
    assert api.http.patch("/projects/missing", json={"name": "New"}).status_code == 404


def test_downloads_are_named_after_their_project_release_and_filters(server):
    def get_disposition(path, **params):
        return project.request("GET", path, params=params).headers["Content-Disposition"]

    project = server.create_project()
    slug, release = project.slug, '三月 "final"; v1.0'
    project.send_cross_table(AGREED, strata={"source": "web"})
    project.post("/releases", {"name": release}, 201)

    assert get_disposition("/labels.csv") == f'attachment; filename="{slug}-labels.csv"'
    assert get_disposition("/labels.jsonl", guideline="v1", annotator="a", stratum="source:web", as_of=2) == (
        f'attachment; filename="{slug}-v1-a-source-web-labels-as-of-2.jsonl"'
    )
    for file in ("labels.xlsx", "card.md", "bundle.zip"):
        assert get_disposition(f"/releases/{quote(release)}/{file}") == (
            f'attachment; filename="{slug}-_-final-v1.0-{file}"; '
            f"filename*=UTF-8''{slug}-%E4%B8%89%E6%9C%88-final-v1.0-{file}"
        )

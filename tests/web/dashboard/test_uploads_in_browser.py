"""Previews of imports, item files and plans, in Chromium."""

import os
import uuid

import pytest
from playwright.sync_api import expect

from tests.support import Project
from tests.web.dashboard.test_browser import sign_in

STALE_NOTICE = "changed after the preview"


@pytest.fixture
def project(server):
    return server.create_project()


@pytest.fixture
def tab(server, open_tab):
    return open_tab(server.url, expected_statuses=[409, 422])


def choose_file(tab, content):
    tab.set_input_files("[name=files]", {"name": "a.csv", "mimeType": "text/csv", "buffer": content.encode()})


def get_tile(tab, name):
    return tab.locator(f".tiles div:has(dt:text-is('{name}')) .big")


def get_role_select(tab, header):
    return tab.locator(".mapper").get_by_label(header, exact=True)


def click_confirm(tab):
    with tab.expect_navigation():
        tab.click("[name=confirm]")


def test_a_file_edited_on_disk_and_chosen_again_is_read_again(project, tab, tmp_path):
    path = tmp_path / "labels.csv"

    def write_and_choose(label, modified_at):
        path.write_text(f"item,annotator,label\n1,a,{label}\n", encoding="utf-8")
        os.utime(path, (modified_at, modified_at))
        with tab.expect_file_chooser() as chooser:
            tab.click("[name=files]")
        chooser.value.set_files(path)

    sign_in(tab, f"/p/{project.slug}/imports")
    write_and_choose("spma", 1000)
    expect(tab.get_by_role("alert")).to_contain_text("spma")
    assert tab.input_value("[name=files]") == ""

    write_and_choose("spam", 2000)
    expect(get_tile(tab, "New labels")).to_have_text("1")
    expect(tab.get_by_role("alert")).to_have_count(0)
    click_confirm(tab)
    assert project.get_current_labels() == {("1", "a"): "spam"}


def test_labels_that_arrive_after_the_preview_are_not_overwritten_unseen(project, tab):
    project.label_item("0", a="ham")
    sign_in(tab, f"/p/{project.slug}/imports")
    choose_file(tab, "item,annotator,label\n1,a,spam\n1,b,spam\n")
    expect(get_tile(tab, "Changed")).to_have_text("0")
    expect(tab.locator(".chip:has(.badge)")).to_have_text(["b 1 New annotator"])

    project.label_item("1", a="ham")
    tab.click("[name=confirm]")

    expect(tab.get_by_role("alert")).to_contain_text(STALE_NOTICE)
    expect(get_tile(tab, "Changed")).to_have_text("1")
    assert project.get_current_labels() == {("0", "a"): "ham", ("1", "a"): "ham"}
    click_confirm(tab)
    assert project.get_current_labels() == {("0", "a"): "ham", ("1", "a"): "spam", ("1", "b"): "spam"}


def test_an_undated_file_is_stored_under_the_previewed_version(project, tab):
    project.post("/guidelines", {"version": "v2"}, 201)
    sign_in(tab, f"/p/{project.slug}/imports")
    previewed_version = tab.locator(".facts dt:text-is('Guideline') + dd")
    choose_file(tab, "item,annotator,label\n1,a,spam\n")
    expect(previewed_version).to_have_text("v2")

    tab.select_option("[name=guideline]", "v1")
    expect(previewed_version).to_have_text("v1")
    click_confirm(tab)

    assert [row["guideline"] for row in project.list_all("/labels", guideline="v1")] == ["v1"]


def test_the_mapper_resolves_an_ambiguous_column_and_keeps_the_other_annotators(project, tab):
    sign_in(tab, f"/p/{project.slug}/imports")
    choose_file(tab, "item,ana,bo,crowd_maj\n1,spam,ham,spam\n2,ham,ham,ham\n")
    expect(tab.get_by_role("alert")).to_contain_text("crowd_maj")

    get_role_select(tab, "crowd_maj").select_option("ignored")
    expect(get_tile(tab, "New labels")).to_have_text("4")
    get_role_select(tab, "crowd_maj").select_option("annotator_column")
    expect(get_tile(tab, "New labels")).to_have_text("6")
    click_confirm(tab)

    assert {annotator for _, annotator in project.get_current_labels()} == {"ana", "bo", "crowd_maj"}


def test_a_new_project_takes_its_categories_from_the_chosen_label_column(server, tab):
    slug, categories = f"p{uuid.uuid4().hex[:8]}", tab.locator("[name=question-0-categories]")
    sign_in(tab, "/new")
    choose_file(tab, "item,annotator,label,second\n1,a,x,p\n1,b,y,q\n2,a,x,q\n2,b,x,q\n")
    expect(categories).to_have_value("x\ny")
    tab.fill("[name=slug]", slug)

    get_role_select(tab, "second").select_option("label")
    expect(categories).to_have_value("p\nq")
    click_confirm(tab)

    assert set(Project(server.http, slug).get_current_labels().values()) == {"p", "q"}


def test_registered_strata_reach_a_plan_that_is_drawn_as_last_previewed(project, tab):
    sign_in(tab, f"/p/{project.slug}/plans")
    choose_file(tab, "item,source\n" + "".join(f"i{n},{'app' if n < 10 else 'web'}\n" for n in range(40)))
    expect(get_role_select(tab, "source")).to_have_value("stratum")
    click_confirm(tab)

    tab.fill("[name=size]", "8")
    tab.press("[name=size]", "Enter")
    expect(tab.locator("tbody tr > *")).to_have_text(["web", "30", "6", "0", "app", "10", "2", "0"])
    tab.fill("[name=size]", "20")
    click_confirm(tab)
    expect(tab.get_by_role("alert")).to_contain_text(STALE_NOTICE)
    assert project.list_all("/plans") == []

    seed = tab.input_value("[name=draft_seed]")
    click_confirm(tab)
    assert [(plan["items"], plan["seed"]) for plan in project.list_all("/plans")] == [(20, int(seed))]


def test_choosing_one_of_two_annotator_columns_keeps_the_other(project, tab):
    sign_in(tab, f"/p/{project.slug}/imports")
    choose_file(tab, "item,ana,bo\n1,spam,ham\n2,ham,ham\n")

    with tab.expect_response("**/imports"):
        get_role_select(tab, "bo").select_option("annotator_column")
    expect(get_role_select(tab, "bo").locator("option").first).to_have_text("Automatic")
    expect(get_tile(tab, "New labels")).to_have_text("4")
    click_confirm(tab)

    assert {annotator for _, annotator in project.get_current_labels()} == {"ana", "bo"}

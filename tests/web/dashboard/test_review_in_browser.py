"""Reviewing in Chromium: concurrent reviewers, the keyboard, media and bulk acceptance."""

import threading
import time
import wave
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support import ADMIN_TOKEN, Server, parse_response, wait_until

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def database_server(new_database, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("review"), new_database()) as running:
        yield running


@pytest.fixture
def media_server(tmp_path):
    """Yield the origin of a static file server, and the User-Agent of each request to it."""
    (tmp_path / "a.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"/>')
    with wave.open(str(tmp_path / "recording"), "wb") as recording:
        recording.setparams((1, 2, 8000, 0, "NONE", ""))
        recording.writeframes(bytes(16_000))
    user_agents = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.3)  # network latency, so that the image fails after the page has loaded
            super().do_GET()

        def log_message(self, *_):
            user_agents.append(self.headers["User-Agent"])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http_server:
        threading.Thread(target=http_server.serve_forever).start()
        yield f"http://127.0.0.1:{http_server.server_port}", user_agents
        http_server.shutdown()


def sign_in(tab, project, page, token=ADMIN_TOKEN):
    tab.goto(f"/p/{project.slug}/{page}")
    tab.fill("[name=token]", token)
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    return tab


def submit_by_key(tab, key):
    expect(tab.locator("main [aria-disabled]")).to_have_count(0)
    with tab.expect_navigation():
        tab.keyboard.press(key)


def expect_item(tab, item):
    expect(tab.locator("#decision [name=item]")).to_have_value(item)


def list_claimed_items(project):
    return [row["item"] for row in project.list_all("/disagreements") if row["claim"]]


def list_final_labels(project):
    return {row["item"]: row["decision"]["label"] for row in project.list_all("/disagreements", status="decided")}


def test_two_reviewers_with_one_name_never_overwrite_each_other(database_server, open_tab):
    project, tabs = database_server.create_project(), []
    project.send_cross_table({("spam", "ham"): 4})
    for page in ("review/desk?item=item-0", "review"):
        token = parse_response(database_server.http.post("/tokens", json={"role": "review", "name": "li"}), 201)
        tabs.append(sign_in(open_tab(database_server.url, [409]), project, page, token["token"]))
    first, second = tabs

    submit_by_key(second, "r")
    expect_item(second, "item-1")
    second.goto(first.url)
    expect(second.get_by_text("li is working on this item.")).to_be_visible()
    wait_until(lambda: list_claimed_items(project) == ["item-0"])

    submit_by_key(first, "1")
    second.fill("[name=note]", "Quoted text")
    second.get_by_role("button", name="ham").click()
    expect(second.get_by_role("alert")).to_contain_text("Nothing was stored, because li has decided")
    expect(second.get_by_text("li decided “spam” for item-0.")).to_be_visible()
    expect(second.locator("[name=note]")).to_have_value("Quoted text")
    assert list_final_labels(project) == {"item-0": "spam"}

    submit_by_key(second, "2")
    expect_item(second, "item-2")
    submit_by_key(first, "u")
    expect(first.get_by_role("alert")).to_contain_text("Nothing was undone")
    assert list_final_labels(project) == {"item-0": "ham"}

    project.label_item("item-2", c="ham")
    submit_by_key(second, "1")
    expect(second.get_by_role("alert")).to_contain_text("have changed in the meantime")
    expect(second.get_by_role("button", name="ham")).to_contain_text("2 votes")
    assert list_final_labels(project) == {"item-0": "ham"}


def test_skip_visits_every_dispute_and_leaving_releases_the_claim(server, open_tab):
    project = server.create_project()
    project.send_cross_table({("spam", "ham"): 3})
    tab = sign_in(open_tab(server.url), project, "review")
    submit_by_key(tab, "r")
    submit_by_key(tab, "s")
    assert list_claimed_items(project) == ["item-1"]

    project.post("/decisions", {"item": "item-0", "label": "ham", "reviewer": "other"}, 201)
    submit_by_key(tab, "s")
    expect_item(tab, "item-2")
    submit_by_key(tab, "s")
    expect(tab.get_by_role("status")).to_contain_text("2 that you skipped, 0 with other reviewers")

    submit_by_key(tab, "r")
    expect_item(tab, "item-1")
    submit_by_key(tab, "q")
    wait_until(lambda: list_claimed_items(project) == [])


def test_an_open_page_renews_its_claim_and_a_repeated_key_decides_one_item(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url)
    project.send_cross_table({("spam", "ham"): 3})
    tab.clock.install(time=0)
    sign_in(tab, project, "review/desk?item=item-0")
    tab.clock.pause_at(3600)
    project.post("/disagreements/unclaim", {"reviewer": "admin"})
    with tab.expect_response("**/review/lease"):
        tab.clock.run_for(30_000)
    wait_until(lambda: list_claimed_items(project) == ["item-0"])

    submit_by_key(tab, "1")
    tab.keyboard.press("1")
    tab.clock.run_for(1000)
    expect_item(tab, "item-1")
    submit_by_key(tab, "2")

    assert list_final_labels(project) == {"item-0": "spam", "item-1": "ham"}


def test_the_cause_and_note_survive_showing_names_undoing_and_changing(server, open_tab):
    project = server.create_project()
    project.send_cross_table({("spam", "ham"): 2})
    tab = sign_in(open_tab(server.url), project, "review/desk?item=item-0")
    for key in ("t", "n", *"cut", "Enter"):
        tab.keyboard.press(key)

    submit_by_key(tab, "h")
    expect(tab.locator(".choice small")).to_have_text(["a", "b"])
    for key in "1u":
        submit_by_key(tab, key)
    expect_item(tab, "item-0")
    assert "item-0" in list_claimed_items(project)
    submit_by_key(tab, "1")
    tab.go_back()
    tab.reload()
    submit_by_key(tab, "2")

    decisions = [(row["label"], row["cause"], row["note"]) for row in project.list_all("/decisions") if row["label"]]
    assert decisions == [("ham", "tool", "cut"), ("spam", "tool", "cut"), ("spam", "tool", "cut")]


def test_digits_mean_numbers_and_a_tied_set_is_not_stored_as_empty(server, open_tab):
    questions = [
        {"name": "score", "scale": "interval"},
        {"name": "stars", "scale": "ordinal", "categories": ["0", "1", "2"]},
        {"name": "tags", "scale": "multilabel", "categories": ["x", "y", "z"]},
    ]
    project, tab = server.create_project(questions=questions), open_tab(server.url, [422])
    project.label_item("score", {"question": "score"}, a=7, b=9)
    project.label_item("stars", {"question": "stars"}, a="0", b="2")
    project.label_item("tie", {"question": "tags"}, a=["x"], b=["y"])
    project.label_item("overlap", {"question": "tags"}, a=["x", "z"], b=["y", "z"])

    sign_in(tab, project, "review/desk?item=score&asked=score")
    tab.keyboard.type("2.5")
    submit_by_key(tab, "Enter")
    tab.goto(f"/p/{project.slug}/review/desk?item=stars&asked=stars")
    submit_by_key(tab, "1")
    tab.goto(f"/p/{project.slug}/review/desk?item=tie&asked=tags")
    submit_by_key(tab, "d")
    expect(tab.get_by_role("alert")).to_contain_text("None of these")
    for key in "1e":
        tab.keyboard.press(key)
    submit_by_key(tab, "d")
    expect_item(tab, "overlap")
    submit_by_key(tab, "d")

    assert list_final_labels(project) == {"score": 2.5, "stars": "1", "tie": [], "overlap": ["z"]}


def test_the_browser_loads_media_only_from_allowed_origins(server, chromium, media_server):
    project, (origin, user_agents) = server.create_project(), media_server
    for name in ("a.svg", "recording"):
        project.label_item(name, {"text": f"{origin}/{name}"}, a="spam", b="ham")
    with chromium.new_context(base_url=server.url, user_agent="reviewer") as context:
        tab = sign_in(context.new_page(), project, "review/desk?item=a.svg")
        expect(tab.get_by_text(f"an administrator must allow {origin}")).to_be_visible()
        assert user_agents == []

        parse_response(project.request("PATCH", "", json={"media_origins": [origin]}))
        tab.reload()
        expect(tab.locator(".media img")).to_have_js_property("naturalWidth", 40)
        submit_by_key(tab, "s")
        expect(tab.locator(".media audio")).to_have_js_property("duration", 1)
    assert set(user_agents) == {"reviewer"}


def test_bulk_acceptance_decides_only_what_it_previewed_and_can_be_undone(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url, [409])
    project.send_cross_table({("spam", "spam", "ham"): 2, ("ham", "ham", "ham", "spam"): 2})
    sign_in(tab, project, "review?item=item-0&item=item-2&item=late-0")
    listed_items, accept = tab.locator(".preview-list td.wordy"), tab.get_by_role("button", name="Accept them")
    tab.get_by_text("Accept suggestions in bulk").click()
    tab.get_by_role("button", name="Preview").click()
    expect(listed_items).to_have_text(["item-0", "item-2"])

    project.send_cross_table({("ham", "ham", "ham", "spam"): 40}, prefix="late")
    accept.click()
    expect(listed_items).to_have_text(["item-0", "item-2", "late-0"])
    expect(tab.get_by_role("alert")).to_contain_text("changed after the preview")
    tab.fill("[name=min_probability]", "0.7")
    accept.click()
    expect(listed_items).to_have_text(["item-2", "late-0"])
    assert project.list_all("/decisions") == []

    accept.click()
    expect(tab.get_by_role("status")).to_contain_text("Suggestions accepted: 2. Still open: 1.")
    assert list_final_labels(project) == {"item-2": "ham", "late-0": "ham"}
    tab.get_by_role("button", name="Undo").click()
    expect(tab.get_by_role("status")).to_contain_text("Decisions undone: 2.")
    assert list_final_labels(project) == {}


def test_the_empty_set_starts_checked_only_if_a_majority_chose_it(server, open_tab):
    project, tab = server.create_project("x", "y", "z", scale="multilabel"), open_tab(server.url)
    project.label_item("split", a=["x"], b=["y"], c=["z"])
    project.label_item("empty", a=[], b=[], c=["z"])

    sign_in(tab, project, "review/desk?item=split")
    expect(tab.locator("[name=empty_set]")).not_to_be_checked()
    tab.goto(f"/p/{project.slug}/review/desk?item=empty")
    expect(tab.locator("[name=empty_set]")).to_be_checked()


def test_a_repeated_click_on_the_queue_page_does_not_skip_the_opened_dispute(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url)
    project.send_cross_table({("spam", "ham"): 2})
    tab.clock.install(time=0)
    sign_in(tab, project, "review")
    tab.clock.pause_at(3600)

    with tab.expect_navigation():
        tab.get_by_role("button", name="Start reviewing").click()
    tab.get_by_role("button", name="Skip").click(force=True)
    tab.clock.run_for(1000)
    submit_by_key(tab, "1")

    assert list_final_labels(project) == {"item-0": "spam"}


def test_replacing_a_conflicting_decision_keeps_its_cause_and_multiline_note(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url, [409])
    project.send_cross_table({("spam", "ham"): 1})
    sign_in(tab, project, "review/desk?item=item-0")
    details = {"reviewer": "other", "cause": "tool", "note": "Truncated\ntext"}
    project.post("/decisions", {"item": "item-0", "label": "ham", **details}, 201)

    for key in "11":
        submit_by_key(tab, key)

    latest = project.list_all("/decisions")[0]
    assert (latest["label"], latest["cause"], latest["note"]) == ("spam", "tool", "Truncated text")


def test_an_undo_reports_labels_that_stay_frozen(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url)
    project.send_cross_table({("spam", "spam", "ham"): 2})
    sign_in(tab, project, "review/desk?item=item-0")
    for key in "1u":
        submit_by_key(tab, key)
    expect(tab.get_by_role("status")).to_have_text("The decision is undone.")

    submit_by_key(tab, "1")
    project.label_item("item-0", c="spam")
    submit_by_key(tab, "u")
    expect(tab.get_by_role("status")).to_contain_text("The labels stay frozen")

    project.post("/disagreements/unclaim", {"reviewer": "admin"})
    position = project.post("/disagreements/accept", {"reviewer": "admin", "method": "vote"})["position"]
    tab.goto(f"/p/{project.slug}/review?accepted={position}")
    tab.get_by_role("button", name="Undo").click()
    expect(tab.get_by_text("stay frozen, so edits do not change agreement: 1.")).to_be_visible()

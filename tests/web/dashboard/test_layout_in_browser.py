"""The theme, live refresh, history navigation and the phone layout in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.web.dashboard.test_browser import sign_in

COUNTS = {("spam", "spam"): 30, ("ham", "ham"): 30, ("spam", "ham"): 20}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
COLOR_PAIRS = [
    *((text, surface) for text in ("ink", "soft", "faint", "accent") for surface in ("paper", "ground")),
    *((tone, f"{tone}-wash") for tone in ("accent", "pass", "fail", "insufficient")),
    *(("on-tone", fill) for fill in ("accent", "accent-hover", "blue4", "blue5", "orange5")),
    *(("ink", fill) for fill in ("blue3", "orange4")),
]
LIST_OFFSCREEN_ELEMENTS = """() => [...document
    .querySelectorAll("button, .button, select, nav a, :not(.heatmap) > * > tr > td")]
    .filter((element) => element.checkVisibility() && element.getBoundingClientRect().right > 360)
    .map((element) => element.textContent)"""


def compute_luminance(tab, variable):
    digits = tab.evaluate("name => getComputedStyle(document.body).getPropertyValue(name)", f"--{variable}")[1:]
    channels = [byte / 255 for byte in bytes.fromhex(digits if len(digits) == 6 else "".join(2 * d for d in digits))]
    linear = [channel / 12.92 if channel <= 0.04045 else ((channel + 0.055) / 1.055) ** 2.4 for channel in channels]
    return sum(weight * channel for weight, channel in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def wait_for_refresh(tab, project, prefix):
    position = project.send_cross_table(COUNTS, prefix)["position"]
    expect(tab.locator("main")).to_have_attribute("data-position", str(position))


@pytest.mark.parametrize(("scheme", "media"), [("light", "screen"), ("dark", "screen"), ("dark", "print")])
def test_the_theme_follows_the_system_on_screen_and_keeps_text_readable(server, open_tab, scheme, media):
    tab = open_tab(server.url)
    tab.emulate_media(color_scheme=scheme, media=media)
    tab.goto("/signin")

    assert (compute_luminance(tab, "paper") < 0.1) == (scheme == "dark" and media == "screen")
    for pair in COLOR_PAIRS:
        darker, lighter = sorted(compute_luminance(tab, variable) + 0.05 for variable in pair)
        assert lighter / darker >= 4.5, pair


def test_live_refresh_keeps_focus_and_scroll_position(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url, viewport={"width": 900, "height": 400})
    project.send_cross_table(COUNTS, strata={"source": "web"})
    project.post("/guidelines", {"version": "v2"}, 201)
    project.send_cross_table(COUNTS, "first")
    sign_in(tab, f"/p/{project.slug}/")
    link, figures = tab.locator("main .card a[href]").last, tab.inner_text("main")
    link.focus()
    tab.evaluate("scrollTo(0, 300)")

    wait_for_refresh(tab, project, "second")
    expect(link).to_be_focused()
    assert tab.evaluate("scrollY") == 300
    assert tab.inner_text("main") != figures

    tab.focus(".filters [name=guideline]")
    figures = tab.inner_text("main")
    wait_for_refresh(tab, project, "third")
    expect(tab.locator(".filters [name=guideline]")).to_be_focused()
    expect(tab.locator(".verdict")).to_have_count(1)
    assert tab.inner_text("main") != figures


def test_after_back_the_filters_show_the_choice_that_the_figures_have(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url)
    project.send_cross_table(COUNTS)
    project.post("/guidelines", {"version": "v2"}, 201)
    project.send_cross_table({("spam", "spam"): 40, ("ham", "ham"): 40}, "new")
    sign_in(tab, f"/p/{project.slug}/?guideline=v2")
    guideline, verdict = tab.locator(".filters [name=guideline]"), tab.locator(".verdict")
    with tab.expect_navigation():
        guideline.select_option("v1")

    for navigate, version, expected in ((tab.go_back, "v2", "pass"), (tab.go_forward, "v1", "fail")):
        navigate()
        expect(verdict).to_have_attribute("data-verdict", expected)
        assert guideline.input_value() == version


def test_a_phone_reaches_every_section_control_and_cell_without_horizontal_scrolling(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url, **PHONE)
    project.send_cross_table(COUNTS, text="The text of an item that is longer than one line.")
    server.create_token("read", project.slug)
    sign_in(tab, f"/p/{project.slug}/")
    expect(tab.locator("#menu")).to_be_hidden()

    tab.get_by_role("button", name="Menu").tap()
    assert tab.evaluate(LIST_OFFSCREEN_ELEMENTS) == []
    expect(tab.get_by_role("button", name="Sign out")).to_be_visible()
    offscreen = {}
    for url in tab.locator("#menu a").evaluate_all("links => links.map((link) => link.href)"):
        tab.goto(url)
        offscreen |= dict.fromkeys(tab.evaluate(LIST_OFFSCREEN_ELEMENTS), url)
    assert offscreen == {}


def test_a_tap_shows_a_tooltip(server, open_tab):
    project, tab = server.create_project(), open_tab(server.url, **PHONE)
    project.send_cross_table({("spam", "spam"): 5})
    sign_in(tab, f"/p/{project.slug}/diagnosis")
    estimate = tab.locator(".undefined[title]:visible").first

    estimate.tap()
    expect(tab.locator(".tooltip")).to_have_text(estimate.get_attribute("title"))
    tab.locator("h1").tap()
    expect(tab.locator(".tooltip")).to_have_count(0)

"""Each figure states its weights, items, time zone and method."""

import base64
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.gating import build_question, post_policy, post_release, publish_guideline
from tests.support import parse_response
from tests.web.dashboard.blocked_projects import add_weak_period
from tests.web.dashboard.test_browser import sign_in
from tests.web.dashboard.visiting import XSS_PAYLOAD, DashboardClient, extract_links, extract_text

AGREEING = {("spam", "spam"): 20, ("ham", "ham"): 20}
RANDOM = {(first, second): 10 for first in ("spam", "ham") for second in ("spam", "ham")}


def list_svg_texts(document):
    return [element.text for element in ElementTree.fromstring(document).iter("{http://www.w3.org/2000/svg}text")]


def create_shanghai_project(api):
    """The first 40 items are labelled on 2 March in Shanghai, which is still 1 March in UTC."""
    project = api.create_project()
    project.send_cross_table(AGREEING, "early", labeled_at="2026-03-01T17:00:00Z")
    project.send_cross_table(RANDOM | {("spam", "spam"): 15}, "late", labeled_at="2026-03-03T10:00:00Z")
    parse_response(project.request("PATCH", "", json={"timezone": "Asia/Shanghai"}))
    return project


def create_revised_project(api):
    """v2 keeps `topic`, removes `tone` and adds `quality`."""
    topic, quality = build_question("topic"), build_question("quality", categories=("good", "bad"))
    project = api.create_project(questions=[topic, build_question("tone")])
    for question in ("topic", "tone"):
        project.send_cross_table(AGREEING, question=question)
    publish_guideline(project, "v2", quality, topic)
    project.send_cross_table({("good", "good"): 5, ("bad", "bad"): 5}, "new", question="quality", trial=1)
    project.send_cross_table({("good", "good"): 5, ("bad", "bad"): 5}, "new", question="quality", trial=2)
    return project


def test_weighted_kappa_is_named_with_its_weights(site, admin):
    project = site.create_project("low", "mid", "high", scale="ordinal")
    project.send_cross_table({("low", "low"): 20, ("high", "high"): 20, ("low", "mid"): 10, ("mid", "high"): 10})
    post_policy(project, {"metric": "cohen_kappa", "weights": "linear", "min": 0.3}, name="default")
    quadratic, linear = (project.get_metric_value("cohen_kappa", weights=name) for name in ("quadratic", "linear"))

    for page in ("", "diagnosis", "pairs"):
        text = admin.get_text(f"/p/{project.slug}/{page}")
        assert "Cohen's kappa with quadratic weights" in text and f"{quadratic:.3f}" in text
        assert not re.search(r"Cohen's kappa(?! with)", text)
    assert re.search(rf"kappa with linear weights label · v1 Pass {linear:.3f}", admin.get_text(f"/p/{project.slug}/"))
    assert "quadratic" not in DashboardClient(site, **{"Accept-Language": "zh"}).get_text(f"/p/{project.slug}/pairs")


def test_the_trend_counts_the_verdicts_items_and_diagnosis_discloses_relabelled_ones(site, admin):
    project = site.create_project()
    project.send_cross_table(RANDOM)
    publish_guideline(project)
    project.send_cross_table(AGREEING)
    project.send_cross_table(RANDOM, "fresh")

    overview, diagnosis = admin.get_text(f"/p/{project.slug}/"), admin.get(f"/p/{project.slug}/diagnosis")

    fresh_alpha, mixed_alpha = project.get_metric_value(fresh_only=True), project.get_metric_value()
    assert fresh_alpha < 0.1 < 0.5 < mixed_alpha
    assert re.search(rf"\d\d-\d\d v2 {fresh_alpha:.3f}", overview) and f"{mixed_alpha:.3f}" not in overview
    assert "Relabelled items are left out, because people had seen them before: 40." in overview
    assert "Relabelled items are included: 40." in extract_text(diagnosis)
    (url,) = (url for url in extract_links(diagnosis) if "fresh_only" in url)
    assert f"Krippendorff's alpha {fresh_alpha:.3f}" in admin.get_text(url)


def test_precision_and_recall_state_their_reference(site, admin):
    project = site.create_project()
    project.send_cross_table(AGREEING | {("spam", "ham"): 20})

    text = admin.get_text(f"/p/{project.slug}/categories")

    assert "Rows: a." in admin.get_text(f"/p/{project.slug}/confusion")
    assert "100.0% 50.0% ham" in text and "the reference is the annotator in the rows" in text


def test_versions_omits_observed_agreement_for_a_metric_that_has_none(site, admin):
    for scale, expected_count in (("nominal", 2), ("ordinal", 0)):
        project = site.create_project("spam", "ham", "other", scale=scale)
        project.send_cross_table(RANDOM)
        project.post("/guidelines", {"version": "v2"}, 201)
        project.send_cross_table(RANDOM, "fresh")

        assert admin.get_text(f"/p/{project.slug}/compare").count("Observed agreement") == expected_count


def test_versions_does_not_report_a_result_without_a_measurement(site, admin):
    project = create_revised_project(site)

    text = admin.get_text(f"/p/{project.slug}/compare", question="topic")

    assert "v1 and v2 cannot be compared yet v2: No item has two counted labels." in text
    assert "Only guideline v2 has this question" in admin.get_text(f"/p/{project.slug}/compare")


@pytest.mark.parametrize("question", ["topic", "tone", "quality"])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_every_filter_choice_and_tab_works_if_only_some_versions_have_a_question(site, admin, question, version):
    project_url = f"/p/{create_revised_project(site).slug}/"
    choices = {"question": question, "guideline": version}
    for page in ("", "review", "diagnosis"):
        for shown_version in ("v1", "v2"):
            response = admin.get(
                f"{project_url}filter", shown_path=project_url + page, shown_guideline=shown_version, **choices
            )
    tabs = re.search(r'<nav class="tabs">.*?</nav>', response.text, re.DOTALL)[0]
    for tab in re.findall(r'href="([^?"]*)', tabs):
        admin.get(tab, **choices)
        admin.get(tab, question=question)


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({"from": "2026-03-02", "to": "2026-03-02"}, "“Before” must be later than “From”"),
        ({"from": "1969-01-01"}, "“1969-01-01” is not a date from 1970 on"),
        ({"annotator": "nobody"}, "There is no annotator “nobody”."),
    ],
)
def test_an_invalid_filter_is_explained_once_on_the_filtered_page(site, admin, choices, expected):
    project_url = f"/p/{create_shanghai_project(site).slug}/"
    assert expected in admin.get_text(f"{project_url}filter", shown_path=f"{project_url}releases", **choices)
    assert expected not in admin.get_text(f"{project_url}releases")


def test_the_trend_uses_the_projects_time_zone_and_the_api_uses_utc(site, admin):
    project = create_shanghai_project(site)

    text = admin.get_text(f"/p/{project.slug}/")

    assert "Time zone: Asia/Shanghai." in text and "2026-03-02 v1 1.000" in text
    assert "2026-03-01 v1 1.000" in admin.get_text(f"/p/{project.slug}/", timezone="UTC")
    assert project.get("/agreement/trend", interval="day")["results"][0]["start"] == "2026-03-01"


def test_a_weak_periods_buttons_keep_their_utc_bounds_in_another_time_zone(site, admin):
    project = site.create_project()
    add_weak_period(project)
    project.send_cross_table(AGREEING, "sunday", labeled_at="2026-04-12T20:00:00Z")  # Monday in Shanghai
    parse_response(project.request("PATCH", "", json={"timezone": "Asia/Shanghai"}))

    overview = admin.get(f"/p/{project.slug}/")

    (url,) = (url for url in extract_links(overview) if url.endswith("releases?to=2026-04-13"))
    admin.post(url, {"name": "1.0"})
    release = project.get("/releases/1.0")
    assert (release["scope"]["to"], release["rows"]) == ("2026-04-13T00:00:00Z", 640)
    assert "A weak period's days are in UTC." in extract_text(overview)


def test_heatmaps_download_as_well_formed_svg_with_user_text_as_text(site, admin):
    project = site.create_project(XSS_PAYLOAD, "好")
    project.send_cross_table({(XSS_PAYLOAD, XSS_PAYLOAD): 21, ("好", "好"): 17, ("好", XSS_PAYLOAD): 3})

    confusion, pairs = (admin.get(f"/p/{project.slug}/{name}.svg") for name in ("confusion", "pairs"))

    assert confusion.headers["Content-Type"].startswith("image/svg+xml")
    assert f"{project.slug}-label-v1-confusion.svg" in confusion.headers["Content-Disposition"]
    assert {XSS_PAYLOAD, "好", "21", "17", "3", "Rows: a. Columns: b."} <= set(list_svg_texts(confusion.content))
    assert f"{project.get_metric_value('cohen_kappa'):.2f}" in list_svg_texts(pairs.content)
    chinese = DashboardClient(site, **{"Accept-Language": "zh"}).get(f"/p/{project.slug}/pairs.svg")
    assert "虚线单元格表示无定义，或样本少于 30 个。" in list_svg_texts(chinese.content)


def test_the_reports_method_describes_and_cites_only_the_estimates_shown(site, admin):
    project = site.create_project(scale="interval")
    project.send_cross_table({(score, score + offset): 8 for score in range(1, 10) for offset in (0, 0.5)})
    post_policy(project, {"metric": "icc_3_1", "min": 0.6}, name="default")
    post_release(project)
    alpha = project.get("/agreement")["metrics"]["krippendorff_alpha"]

    method = admin.get_text(f"/p/{project.slug}/releases/1.0/report.html").partition(" Method ")[2]

    assert "144 items that had two or more labels: 288 labels from 2 annotators" in method
    interval = f"{alpha['value']:.3f} (95% CI {alpha['low']:.3f} to {alpha['high']:.3f})"
    assert f"Krippendorff's alpha with interval distance (Krippendorff, 2019) was {interval}" in method
    assert "ICC(3,1) (two-way mixed effects, consistency, single rating; Shrout & Fleiss, 1979)" in method
    assert "Shrout, P. E., & Fleiss, J. L. (1979)" in method and "Robbins, H. (1970)" in method
    assert "kappa" not in method and "Cohen" not in method


def test_a_release_reports_chart_names_no_annotator(site, admin):
    project = site.create_project()
    project.send_cross_table({("spam", "spam"): 60, ("ham", "ham"): 60})
    post_release(project)

    (content,) = re.findall(r'svg\+xml;base64,([^"]*)', admin.get(f"/p/{project.slug}/releases/1.0/report.html").text)

    assert "Rows: A. Columns: B." in list_svg_texts(base64.b64decode(content))


def test_date_filters_and_the_trend_download_use_the_projects_time_zone_in_a_browser(server, open_tab):
    project, tab = create_shanghai_project(server), open_tab(server.url)
    sign_in(tab, f"/p/{project.slug}/")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download as SVG").click()
    texts = list_svg_texts(download.value.path().read_bytes())
    assert download.value.suggested_filename == f"{project.slug}-label-trend.svg"
    assert "2026-03-02" in texts and texts[-1].endswith("Time zone: Asia/Shanghai.")

    tab.goto(f"/p/{project.slug}/diagnosis")
    tab.fill("[name=from]", "2026-03-02")
    tab.fill("[name=to]", "2026-03-03")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Apply").click()
    expect(tab.locator(".tiles .big").last).to_have_text("40")
    expect(tab.locator("[name=from]")).to_have_value("2026-03-02")

    # A weak period's button links to a day in UTC, which submitting the filter bar must not shift.
    tab.goto(f"/p/{project.slug}/releases?from=2026-03-02")
    expect(tab.locator("[name=from]")).to_have_value("2026-03-02T08:00:00+08:00")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Apply").click()
    assert tab.url.endswith("/releases?from=2026-03-02")


def test_changing_the_question_or_version_never_leaves_the_page_in_a_browser(server, open_tab):
    def select_option(name, value):
        with tab.expect_navigation():
            tab.select_option(f"select[name={name}]", value)

    project, tab = create_revised_project(server), open_tab(server.url)
    sign_in(tab, f"/p/{project.slug}/study?good=good")
    select_option("question", "tone")
    expect(tab.locator("select[name=guideline]")).to_have_value("v1")
    expect(tab.locator(".notice")).to_contain_text("Guideline v2 does not have the question “tone”.")
    select_option("guideline", "v2")
    expect(tab.locator("select[name=question]")).to_have_value("quality")
    tab.get_by_role("link", name="Versions").click()
    expect(tab.locator(".empty h2")).to_have_text("Only guideline v2 has this question")

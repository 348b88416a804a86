import msgspec
import pytest
from agreegate.analysis.agreement import results
from agreegate.core.pagination import Listing
from pytest import approx

from tests.support import parse_response

MIXED = {("spam", "spam"): 20, ("spam", "ham"): 5, ("ham", "spam"): 10, ("ham", "ham"): 15}
ENDPOINTS = {
    "/agreement": (results.AgreementReport, {"bootstrap": "true", "draws": 100, "metric": "all"}),
    "/agreement/pairs": (Listing[results.PairAgreement], {}),
    "/agreement/categories": (Listing[results.CategoryAgreement], {}),
    "/agreement/confusion": (results.ConfusionListing, {}),
    "/agreement/strata": (Listing[results.StratumAgreement], {"by": "来源"}),
    "/agreement/samples": (results.SampleComparison, {}),
    "/agreement/trend": (Listing[results.TrendPoint], {"cumulative": "true", "timezone": "Asia/Shanghai"}),
    "/agreement/compare": (results.GuidelineComparison, {}),
    "/agreement/imbalance": (results.ImbalanceReport, {}),
    "/agreement/attribute-study": (results.AttributeStudy, {"good": "ham"}),
    "/scorecards": (results.ScorecardListing, {}),
    "/findings": (Listing[results.Finding], {}),
}


def add_guideline_version(project):
    project.post("/guidelines", {"version": "v2"}, 201)


def test_every_response_matches_its_result_type_and_as_of_repeats_it(project):
    project.send_cross_table(MIXED, "old")
    add_guideline_version(project)
    project.send_cross_table(MIXED, strata={"来源": "网页"})
    project.label_item("item-0", {"annotator_kind": "model"}, judge="ham")
    position = project.post("/gold", {"labels": [{"item": f"item-{n}", "label": "spam"} for n in range(30)]})[
        "position"
    ]
    responses = {path: project.get(path, **params) for path, (_, params) in ENDPOINTS.items()}
    project.send_cross_table({("ham", "spam", "spam"): 40})
    for path, (result_type, params) in ENDPOINTS.items():
        assert msgspec.convert(responses[path], result_type) == responses[path], path  # convert drops undeclared keys
        assert project.get(path, as_of=position, **params) == responses[path], path


def test_each_question_of_an_item_is_measured_by_itself(api):
    questions = [{"name": "topic", "scale": "nominal", "categories": ["spam", "ham"]}]
    project = api.create_project(questions=[*questions, {"name": "length", "scale": "ratio"}])
    project.send_cross_table(MIXED, question="topic")
    project.send_cross_table({(1, 1): 3, (5, 5): 3}, question="length")
    assert (project.get_metric_value("cohen_kappa", question="topic"), project.get_metric_value(question="length")) == (
        approx(0.4),
        1,
    )
    for path in ("/agreement", "/agreement/trend"):
        assert "'topic', 'length'" in project.get(path, 422)["detail"]


def test_a_revision_is_judged_on_fresh_items_only(project):
    project.send_cross_table({response_pattern: 4 * items for response_pattern, items in MIXED.items()}, "old")
    add_guideline_version(project)
    project.send_cross_table({("spam", "spam"): 100, ("ham", "ham"): 100}, "old")
    result = project.get("/agreement/compare")
    assert (result["verdict"], result["relabelled_items"], result["difference"]["value"]) == ("unclear", 200, None)
    project.send_cross_table({("spam", "ham"): 50, ("ham", "spam"): 50}, "new")
    assert project.get("/agreement/compare", before="v1", after="v2")["verdict"] == "worsened"
    assert [(point["guideline"], point["items"]) for point in project.list_all("/agreement/trend")] == [
        ("v1", 200), ("v2", 300),
    ]  # fmt: skip


def test_a_findings_filter_opens_its_items(api):
    project = api.create_project("spam", "ham", "other")
    project.send_cross_table(
        {("spam", "spam"): 90, ("other", "other"): 90, ("spam", "other"): 2}, "web", strata={"from": "web"}
    )
    project.send_cross_table(MIXED, "app", strata={"from": "app"})
    pages = {
        finding["kind"]: project.get("/disagreements", **finding["filter"]) for finding in project.list_all("/findings")
    }
    assert {kind: page["total"] for kind, page in pages.items()} == {"weak_stratum": 15, "confused_categories": 15}


@pytest.mark.parametrize(
    ("path", "params"),
    [
        ("/agreement", {"confidence": "95"}),
        ("/agreement", {"confidence": "nan"}),
        ("/agreement", {"seed": 1}),
        ("/agreement", {"metric": "icc_1_1"}),
        ("/agreement/pairs", {"weights": "quadratic"}),
        ("/agreement/strata", {"by": "nothing"}),
        ("/agreement/trend", {"timezone": "Mars/Olympus"}),
        ("/agreement/trend", {"metric": "icc_1_1"}),
        ("/agreement/samples", {"sample": "all"}),
        ("/agreement/compare", {}),
        ("/agreement/compare", {"before": "v1", "after": "v1"}),
    ],
)
def test_an_invalid_query_is_rejected(project, path, params):
    assert project.get(path, 422, **params)["detail"]


def test_the_calculator_weighs_ordered_categories(api):
    body = {"table": [[2, 1, 0], [0, 2, 0], [1, 0, 2]], "categories": ["低", "中", 3], "weights": "linear"}
    result = parse_response(api.http.post("/calculator", json=body))
    assert msgspec.convert(result, results.TableAgreement) == result
    # Three steps of disagreement on 8 items, against 58 on the 64 chance pairs.
    assert result["metrics"]["cohen_kappa"]["value"] == approx(1 - (3 / 8) / (58 / 64))
    assert [(row["category"], row["recall"]) for row in result["categories"]][1] == ("中", 1)


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"table": [[1, 2], [3]]}, "/table"),
        ({"table": [[1, -2], [3, 4]]}, "/table/0"),
        ({"table": [[1, 2], [3, 0.5]]}, "/table/1"),
        ({"table": [[1, 2], [3, 4]], "categories": ["a", "a"]}, "/categories"),
        ({"table": [[1, 2], [3, 4]], "weights": "masi"}, "/weights"),
    ],
)
def test_the_calculator_returns_the_pointer_of_the_invalid_field(api, body, pointer):
    assert parse_response(api.http.post("/calculator", json=body), 422)["errors"][0]["pointer"] == pointer


@pytest.mark.parametrize("table", [[[0]], [[0, 0], [0, 0]], [[7]], [[2**31 - 1, 0], [0, 0]]])
def test_a_table_without_variation_has_no_kappa(api, table):
    kappa = parse_response(api.http.post("/calculator", json={"table": table}))["metrics"]["cohen_kappa"]
    assert kappa["value"] is None and kappa["reason"]

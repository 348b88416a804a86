"""The sequential bound, the safeguards on the sample and on annotator ids, and waivers."""

import pytest
from agreegate.core.annotator_ids import classify_annotator_id

from tests.gating import (
    ALPHA,
    BAD,
    GOOD,
    THIN,
    build_pair_counts,
    build_question,
    get_blockers,
    get_outcome,
    post_decision,
    post_policy,
    publish_guideline,
)
from tests.studio import LabelStudioSimulator, deliver_webhooks

PASS = ("pass", [])


def send_single_labels(project, item_count, annotators="ab", prefix="single", **fields):
    project.send_labels(
        [
            {"item": f"{prefix}-{index}", "annotator": annotators[index % len(annotators)], "label": "ham", **fields}
            for index in range(item_count)
        ]
    )


def add_waiver(project, cause, status=201, **fields):
    return project.post("/waivers", {"cause": cause, "reason": "Accepted by the customer.", **fields}, status)


def test_default_bound_is_sequential_and_items_needed_reaches_it(project):
    project.send_cross_table(THIN)
    gate = project.get("/gate")
    check = gate["checks"][0]

    assert (gate["bound"], gate["confidence"]) == ("sequential", None)
    assert check["low"] < project.get("/agreement", confidence=0.995)["metrics"][ALPHA["metric"]]["low"]

    for copy in range(check["items_needed"] // 40 + 1):
        project.send_cross_table(THIN, f"copy{copy}")
    assert project.get("/gate")["checks"][0]["verdict"] == "pass"


def test_few_groups_suggest_more_groups_instead_of_an_item_count(project):
    for group in ("first", "second"):
        project.send_cross_table(GOOD, group, group=group)

    (check,) = get_blockers(project)

    assert (check["cause"], check["items_needed"], check["details"]) == ("wide_interval", None, {"groups": 2})


def test_sample_must_reach_the_square_root_of_the_single_labels(project):
    project.send_cross_table(build_pair_counts(70, 0))
    send_single_labels(project, 4900)
    assert get_outcome(project) == PASS

    send_single_labels(project, 1, prefix="extra")
    (check,) = get_blockers(project)
    assert (check["cause"], check["min"], check["items_needed"]) == ("small_sample", 71, 1)

    post_decision(project, "extra-0", "ham")
    assert get_outcome(project) == PASS


@pytest.mark.parametrize(
    ("fields", "scope", "name"),
    [
        ({"annotators": "z"}, "annotator", "z"),
        ({"labeled_at": "2026-04-13T00:00:00Z"}, "week", "2026-W16"),
        ({"strata": {"language": "ar"}}, "language", "ar"),
    ],
)
def test_unsampled_subset_is_named_and_clears_once_sampled(project, fields, scope, name):
    project.send_cross_table(GOOD, strata={"language": "en"})
    send_single_labels(project, 200, **{"strata": {"language": "en"}} | fields)

    (check,) = get_blockers(project)

    assert (check["cause"], check["scope"], check["value"]) == ("unsampled", scope, 0.5)
    assert check["details"]["subsets"] == [
        {"name": name, "single_label_items": 200, "sampled_items": 0, "required_items": 25}
    ]
    send_single_labels(project, check["items_needed"], "c")
    assert get_outcome(project) == PASS


def test_omitted_stratum_needs_no_sample(project):
    project.send_cross_table(GOOD, strata={"language": "en"})
    send_single_labels(project, 200, "z", strata={"language": "ar"})

    assert get_outcome(project, omit="language:ar") == PASS


def test_over_five_percent_blank_labels_block(project):
    project.send_cross_table(build_pair_counts(378, 22))
    (check,) = get_blockers(project)
    assert (check["cause"], check["value"], check["max"]) == ("unresolved", 22, 20)

    for index in (398, 399):
        post_decision(project, f"item-{index}", "ham")
    assert get_outcome(project) == PASS


def test_multilabel_items_are_blank_only_where_a_category_is_tied(api):
    project = api.create_project("a", "b", "c", scale="multilabel")
    project.send_cross_table({(("a",), ("a",)): 50, (("a",), ("a", "b")): 7, (("a",), ("a", "b"), ("a", "c")): 9})

    assert [check["value"] for check in get_blockers(project) if check["cause"] == "unresolved"] == [7]


def test_items_with_two_predicted_labels_leave_the_sample_unless_waived(project):
    studio = LabelStudioSimulator()
    for task in range(60):
        deliver_webhooks(
            project,
            *(studio.create_annotation(task, user, ("spam", "ham")[task % 2], parent_prediction=1) for user in (1, 2)),
        )

    (check,) = get_blockers(project)
    assert (check["cause"], check["items"], check["details"]) == ("dependent_labels", 0, {"dependent_items": 60})

    add_waiver(project, "dependent_labels")
    assert get_outcome(project) == PASS


@pytest.mark.parametrize("other_id", ["li na", "LiNa", "Li Na (1)", "Li  Na - Copy", "Li Na（2）", "Li Na - 副本"])
def test_variants_of_one_id_block_until_one_is_excluded(project, other_id):
    project.send_cross_table(GOOD)
    project.label_item("item-0", **{"Li Na": "spam", other_id: "spam"})

    (check,) = get_blockers(project)
    assert (check["cause"], check["scope"]) == ("annotator_identity", sorted(["Li Na", other_id]))

    project.post("/annotators", {"annotators": [{"id": other_id, "excluded": True}]})
    assert get_outcome(project) == PASS


@pytest.mark.parametrize("kind", ["human", "model"])
def test_model_name_blocks_until_its_kind_is_set(project, kind):
    project.send_cross_table(GOOD)
    project.label_item("item-0", **{"gpt-4o@p1": "spam"})
    assert get_outcome(project) == ("insufficient", ["annotator_identity"])

    project.post("/annotators", {"annotators": [{"id": "gpt-4o@p1", "kind": kind}]})
    assert get_outcome(project) == PASS


def test_model_names_are_distinguished_from_human_names():
    models = ["GPT4", "openai/gpt-5-mini", "claude-sonnet-4", "Claude", "gemini_2.5_pro", "Qwen2.5-72B", "Llama-3"]
    models += ["o3-mini", "deepseek@v2", "glm-4", "gemma-3", "kimi-k2", "llm_judge", "通义千问"]
    human_ids = [
        "Claude Roy",
        "gemma",
        "Ernie",
        "kimi88",
        "phil",
        "o1",
        "sallm",
        "claude@example.com",
        "gpt@example.com",
    ]

    assert [name for name in models + human_ids if classify_annotator_id(name)[1]] == models


def test_waiver_covers_only_its_scope_and_stays_in_the_checks(project):
    project.send_cross_table(build_pair_counts(4000, 0), "web", strata={"source": "web"})
    for source in ("app", "mail"):
        project.send_cross_table(BAD, source, strata={"source": source})
    add_waiver(project, "weak_stratum", scope="source:app")
    assert [check["scope"] for check in get_blockers(project)] == ["source:mail"]

    assert add_waiver(project, "weak_stratum", scope="source:mail")["version"] == 3

    gate = project.get("/gate")
    waived = [(check["verdict"], check["blocking"], check["waiver"]["reason"]) for check in gate["checks"][1:]]
    assert (gate["verdict"], waived) == ("pass", [("fail", False, "Accepted by the customer.")] * 2)
    assert add_waiver(project, "weak_stratum", scope="source:mail")["version"] == 3


def test_waiver_does_not_cover_a_question_added_after_the_rules(project):
    post_policy(project, ALPHA | {"question": "label"})
    publish_guideline(project, "v2", build_question("label"), build_question("risk"))
    project.send_cross_table(GOOD, question="label")

    for cause in ("weak_gold", "feed_gap"):
        add_waiver(project, cause)
        assert get_outcome(project) == ("insufficient", ["no_rule"])


def test_waiver_of_a_week_covers_its_days(project):
    project.send_cross_table(build_pair_counts(2000, 0), "monday", labeled_at="2026-04-13T00:00:00Z")
    project.send_cross_table(BAD, "tuesday", labeled_at="2026-04-14T00:00:00Z")
    add_waiver(project, "weak_period", scope="2026-W15")
    assert get_outcome(project) == ("fail", ["weak_period"])

    add_waiver(project, "weak_period", scope="2026-W16")
    assert get_outcome(project) == PASS


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"cause": "below_threshold"}, "/cause"),
        ({"cause": "held_labels"}, "/cause"),
        ({"reason": " \n"}, "/reason"),
        ({"reason": None}, "/reason"),
        ({"scope": "zh"}, "/scope"),
        ({"scope": ["language:zh"]}, "/scope"),
        ({"cause": "weak_period", "scope": "week 16"}, "/scope"),
        ({"cause": "weak_gold", "scope": "x"}, "/scope"),
        ({"cause": "feed_gap", "question": "label"}, "/question"),
    ],
)
def test_invalid_waiver_is_rejected(project, fields, pointer):
    waiver = {"cause": "weak_stratum", "reason": "Accepted."} | fields

    assert project.post("/waivers", waiver, 422)["errors"][0]["pointer"] == pointer
    assert post_policy(project, ALPHA, waivers=[waiver], status=422)["errors"][0]["pointer"] == f"/waivers/0{pointer}"


def test_safeguards_cannot_be_disabled_and_waiving_needs_an_administrator(api, project):
    post_policy(project, ALPHA, safeguards=False, status=422)
    add_waiver(project.switch_client(api.as_token(api.create_token("review", project.slug))), "weak_gold", 403)


def test_overall_cohen_kappa_with_three_annotators_suggests_a_rule_per_pair(project):
    project.send_cross_table({("spam",) * 3: 100, ("ham",) * 3: 100})
    post_policy(project, {"metric": "cohen_kappa", "min": 0.6})

    (check,) = get_blockers(project)
    assert 'per = "pair"' in check["advice"] and check["items_needed"] is None

    post_policy(project, {"min": 0.6} | check["details"]["alternative"])
    assert get_outcome(project) == PASS


def test_failed_pilot_points_to_the_version_that_passes(project):
    project.send_cross_table(BAD, "pilot")
    publish_guideline(project)
    project.send_cross_table(GOOD, "fresh")

    check = get_blockers(project)[0]

    assert check["advice"] == "'v2' passes, so relabel all items of 'v1' under 'v2', or release only guideline 'v2'."
    assert get_outcome(project, guideline=check["details"]["newer_guideline"]) == PASS

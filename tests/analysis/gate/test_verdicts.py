import pytest

from tests.gating import (
    ALPHA,
    BAD,
    GOOD,
    THIN,
    build_pair_counts,
    build_question,
    get_outcome,
    post_decision,
    post_policy,
    publish_guideline,
)
from tests.studio import LabelStudioSimulator, deliver_webhooks

PASS = ("pass", [])


def build_insufficient(*causes):
    return "insufficient", list(causes)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (GOOD, PASS),
        (BAD, ("fail", ["below_threshold", "unresolved"])),
        (THIN, build_insufficient("wide_interval", "unresolved")),
        (build_pair_counts(0, 20), build_insufficient("too_few_items", "unresolved")),
        ({("spam", "spam"): 100}, build_insufficient("undefined")),
        ({("spam",): 50, ("ham",): 50}, build_insufficient("undefined", "small_sample")),
        ({}, build_insufficient("empty_scope")),
    ],
)
def test_only_good_evidence_passes_the_default_policy(project, counts, expected):
    project.send_cross_table(counts)

    assert get_outcome(project) == expected


def test_a_check_has_the_reported_estimate_and_advice(project):
    project.send_cross_table(THIN)
    post_policy(project, ALPHA, confidence=0.95)

    check = project.get("/gate")["checks"][0]

    reported = project.get("/agreement")["metrics"]["krippendorff_alpha"]
    assert [check[name] for name in ("value", "low", "high")] == [reported[name] for name in ("value", "low", "high")]
    assert f"{check['items_needed']} more items" in check["advice"]


@pytest.mark.parametrize(("threshold", "verdict"), [(1 / 3, "pass"), (1 / 3 + 1e-9, "fail")])
def test_a_value_equal_to_its_threshold_passes_and_a_lower_one_fails(project, threshold, verdict):
    project.send_cross_table(build_pair_counts(20, 40))
    post_policy(project, {"metric": "percent_agreement", "min": threshold, "compare": "value"})

    assert project.get("/gate")["checks"][0]["verdict"] == verdict


def test_a_higher_confidence_requires_more_evidence(project):
    project.send_cross_table(build_pair_counts(76, 4))
    assert get_outcome(project) == PASS

    post_policy(project, ALPHA, confidence=0.9995)

    assert get_outcome(project) == build_insufficient("wide_interval")


def test_items_of_one_group_give_no_interval(project):
    project.send_cross_table(GOOD, group="one document")

    assert get_outcome(project) == build_insufficient("no_interval")


def test_targeted_items_and_models_are_no_evidence(project):
    project.send_cross_table(GOOD, sample="targeted")
    project.post("/annotators", {"annotators": [{"id": "c", "kind": "model"}]})
    project.send_labels(
        [
            {"item": n, "annotator": annotator, "label": ("spam", "ham")[n % 2]}
            for n in range(200)
            for annotator in ("a", "c")
        ]
    )

    assert get_outcome(project) == build_insufficient("undefined", "small_sample")


def test_fail_takes_precedence_over_insufficient_and_advisory_rules_do_not_block(api):
    project = api.create_project(questions=[build_question("topic"), build_question("tone")])
    project.send_cross_table(BAD, question="topic")
    assert get_outcome(project) == ("fail", ["below_threshold", "undefined", "unresolved"])

    project.send_cross_table(BAD, question="tone")
    post_policy(project, ALPHA | {"blocking": False}, ALPHA | {"min": -0.5}, max_unresolved=80)
    assert get_outcome(project) == PASS


@pytest.mark.parametrize("rules", [[], [ALPHA | {"blocking": False}]])
def test_a_policy_without_a_blocking_rule_passes_nothing(project, rules):
    project.send_cross_table(GOOD)
    post_policy(project, *rules, min_overlap=0.5, max_unresolved=100)

    assert get_outcome(project) == build_insufficient("no_rule")


def test_a_question_with_no_applicable_rule_blocks(api):
    project = api.create_project(questions=[build_question("topic"), build_question("score", "interval")])
    project.send_cross_table(GOOD, question="topic")
    post_policy(project, {"metric": "cohen_kappa", "min": 0.6})

    assert get_outcome(project) == build_insufficient("no_rule")


def test_a_policy_can_omit_an_existing_question_but_not_a_later_one(api):
    project = api.create_project(questions=[build_question("topic"), build_question("tone")])
    project.send_cross_table(GOOD, question="topic")
    post_policy(project, ALPHA | {"question": "topic"})
    assert get_outcome(project) == PASS
    assert [(warning["kind"], warning["question"]) for warning in project.get("/gate")["warnings"]] == [
        ("unchecked_question", "tone")
    ]

    publish_guideline(project, "v2", build_question("topic"), build_question("tone"), build_question("risk"))
    project.send_cross_table(GOOD, "new", question="topic")

    assert [check["question"] for check in project.get("/gate")["checks"] if check["cause"]] == ["risk"]


def test_a_failed_version_blocks_until_none_of_its_labels_is_final(project):
    project.send_cross_table(BAD, "pilot")
    publish_guideline(project)
    project.send_cross_table({("spam", "spam"): 30, ("ham", "ham"): 69}, "pilot")
    assert get_outcome(project) == ("fail", ["below_threshold", "nothing_fresh"])

    project.send_cross_table(GOOD, "new")
    assert (get_outcome(project)[0], get_outcome(project, guideline="v2")) == ("fail", PASS)

    project.label_item("pilot-99", a="ham")
    assert get_outcome(project) == PASS
    assert get_outcome(project, guideline="v1") == build_insufficient("empty_scope")


@pytest.mark.parametrize("other", [{"annotator_kind": "model"}, {"trial": 2}])
def test_a_model_or_a_repeat_does_not_replace_a_failed_versions_labels(project, other):
    project.send_cross_table(BAD, "pilot")
    publish_guideline(project)
    project.send_cross_table(GOOD, "new")
    project.send_labels([{"item": f"pilot-{n}", "annotator": "z", "label": "ham"} | other for n in range(100)])

    assert get_outcome(project)[0] == "fail"


def test_a_question_left_unanswered_under_the_new_version_keeps_the_old_one_checked(api):
    project = api.create_project(questions=[build_question("topic"), build_question("tone")])
    for name, counts in (("topic", build_pair_counts(100, 0)), ("tone", BAD)):
        project.send_cross_table(counts, "pilot", question=name)
    publish_guideline(project)
    for name in ("topic", "tone"):
        project.send_cross_table(GOOD, "new", question=name)
    project.send_cross_table(build_pair_counts(100, 0), "pilot", question="topic")
    assert get_outcome(project)[0] == "fail"

    publish_guideline(project, "v3", build_question("topic"))
    project.send_cross_table(build_pair_counts(100, 0), "pilot")
    project.send_cross_table(GOOD, "newer")
    assert get_outcome(project) == PASS


def test_settling_disputes_and_then_agreeing_still_fails(project):
    project.send_cross_table(BAD)
    for index in range(60, 100):
        post_decision(project, f"item-{index}", "ham")
    project.send_labels(
        [{"item": f"item-{n}", "annotator": annotator, "label": "ham"} for n in range(60, 100) for annotator in "ab"]
    )

    assert get_outcome(project)[0] == "fail"


def test_a_scope_with_no_items_passes_nothing_and_a_mistyped_one_is_rejected(project):
    project.send_cross_table(GOOD, strata={"batch": "1"})

    assert get_outcome(project, stratum="batch:1") == PASS
    assert get_outcome(project, stratum="batch:2") == build_insufficient("empty_scope")
    for query in (
        {"stratum": "bach:1"},
        {"guideline": "v9"},
        {"annotator": "a"},
        {"sample": "all"},
        {"omit": "batch:2"},
        {"omit": "bach:1"},
        {"from": "2030-01-02", "to": "2030-01-01"},
    ):
        project.get("/gate", 422, **query)
    project.get("/gate", 404, policy="strict")


def test_every_released_stratum_needs_its_own_evidence(project):
    project.send_cross_table(GOOD, "web", strata={"source": "web"})
    project.send_cross_table({("spam",): 5}, "app", strata={"source": "app"})
    project.send_cross_table(BAD, "other")
    post_policy(project, ALPHA | {"per": "stratum:source"})

    verdicts = {check["scope"]: check["verdict"] for check in project.get("/gate")["checks"] if check["per"]}

    assert verdicts == {"web": "pass", "app": "insufficient", None: "fail"}


def test_every_annotator_behind_a_final_label_needs_their_own_evidence(project):
    project.send_cross_table(GOOD)
    project.label_item("alone", {"sample": "targeted"}, zed="spam")
    post_policy(project, {"metric": "peer_kappa", "min": 0.6, "per": "annotator"})
    assert {check["scope"] for check in project.get("/gate")["checks"] if check["cause"]} == {"zed"}

    project.post("/annotators", {"annotators": [{"id": "zed", "excluded": True}]})
    assert get_outcome(project) == PASS


@pytest.mark.parametrize(
    "rule",
    [
        {"metric": "peer_kappa", "per": "annotator", "only": ["a", "nobody"]},
        {"metric": "cohen_kappa", "per": "pair", "only": [["b", "a"], ["a", "nobody"]]},
        {"metric": "cohen_kappa", "per": "pair", "only": ["nobody"]},
        {"metric": "cohen_kappa", "per": "stratum:source", "only": ["web", "wbe"]},
        {"metric": "cohen_kappa", "per": "stratum:sorce"},
    ],
)
def test_a_rule_that_matches_nothing_blocks(project, rule):
    project.send_cross_table(GOOD, strata={"source": "web"})
    post_policy(project, ALPHA, rule | {"min": 0.6})

    assert get_outcome(project) == build_insufficient("no_match")


def test_a_rule_on_a_category_that_was_since_renamed_blocks(project):
    post_policy(project, ALPHA, {"metric": "category_kappa", "min": 0.6, "per": "category", "only": ["spam"]})
    publish_guideline(project, "v2", build_question("label", categories=("junk", "ham")))
    project.send_cross_table({("junk", "junk"): 50, ("ham", "ham"): 50})

    assert get_outcome(project) == build_insufficient("no_match")


def test_overlap_and_blank_labels_can_be_limited(project):
    project.send_cross_table(GOOD)
    project.send_cross_table({("spam",): 50}, "once")
    post_policy(project, ALPHA, min_overlap=0.8, max_unresolved=4)
    assert get_outcome(project) == PASS

    post_policy(project, ALPHA, min_overlap=0.81, max_unresolved=3)
    assert get_outcome(project) == build_insufficient("low_overlap", "unresolved")
    assert project.get("/gate")["checks"][1]["items_needed"] == 3

    project.send_cross_table({("spam", "spam"): 3}, "once")
    project.label_item("item-199", c="ham")
    assert get_outcome(project) == PASS


def test_held_labels_block_until_settled_and_as_of_reproduces_earlier_results(project):
    project.send_cross_table(GOOD)
    results = [project.get("/gate")]
    deliver_webhooks(project, LabelStudioSimulator().create_annotation(1, 1, "junk"))
    results.append(project.get("/gate"))
    project.post("/held/settle", {"matching": {}, "action": "discard"})
    results.append(project.get("/gate"))
    post_policy(project, ALPHA | {"min": 0.99})
    results.append(project.get("/gate"))
    publish_guideline(project)

    assert [result["verdict"] for result in results] == ["pass", "insufficient", "pass", "fail"]
    assert [project.get("/gate", as_of=result["position"]) for result in results] == results


def test_missed_deliveries_block_unless_the_policy_allows_them(project):
    project.send_cross_table(GOOD)
    studio = LabelStudioSimulator()
    studio.create_annotation(1, 1, "spam")
    deliver_webhooks(project, studio.create_annotation(2, 1, "spam"))
    assert get_outcome(project) == build_insufficient("feed_gap")

    post_policy(project, ALPHA, complete_feed=False)
    assert get_outcome(project) == PASS
    assert [warning["gap"] for warning in project.get("/gate")["warnings"] if warning["kind"] == "feed_gap"] == [1]


def test_a_pass_still_warns_of_a_weak_stratum_unpaired_annotators_and_accepted_predictions(project):
    project.send_cross_table(build_pair_counts(2000, 0), "web", strata={"source": "web"})
    project.send_cross_table(build_pair_counts(300, 100), "app", strata={"source": "app"})
    project.send_cross_table(THIN, "mail", strata={"source": "mail"})
    deliver_webhooks(project, LabelStudioSimulator().create_annotation(1, 7, "spam", parent_prediction=3))

    gate = project.get("/gate")

    weak, no_overlap, assisted = gate["warnings"]
    assert (gate["verdict"], weak["stratum"], no_overlap["annotators"], assisted["labels"]) == ("pass", "app", ["7"], 1)
    assert project.get("/gate", stratum="source:web")["warnings"] == []


def test_a_weak_stratum_is_found_among_thousands(project):
    rows = [
        {"item": n, "annotator": annotator, "label": ("spam", "ham")[n % 2], "strata": {"shop": str(n)}}
        for n in range(1500)
        for annotator in "ab"
    ]
    project.send_labels(rows)
    project.send_cross_table(BAD, strata={"shop": "big"})

    assert [check["scope"] for check in project.get("/gate")["checks"] if check["cause"]] == ["shop:big"]

"""Each weak_* safeguard blocks on the right items, and its stated remedy clears it."""

import random

import pytest
from agreegate.analysis.gate.evaluation import evaluate_gate
from agreegate.analysis.gate.policy import Policy
from agreegate.analysis.gate.scope import Scope
from agreegate.storage.cache_budget import CacheBudget
from agreegate.storage.project_store import ProjectStore

from tests.gating import (
    ALPHA,
    GOOD,
    build_pair_counts,
    build_question,
    get_blockers,
    get_outcome,
    post_decision,
    post_policy,
    publish_guideline,
)

PASS = ("pass", [])
RELIABLE, RANDOM = build_pair_counts(1980, 20), build_pair_counts(50, 50)
WEB, APP = {"strata": {"source": "web"}}, {"strata": {"source": "app"}}
# Per scale, the labels to draw from.
SCALE_VALUES = {
    "nominal": ["spam", "ham"],
    "ordinal": ["1", "2", "3"],
    "multilabel": [[], ["a"], ["b"], ["a", "b"]],
    "interval": [-3.5, 0, 2, 9],
    "ratio": [0, 1, 5, 40],
}
SCALE_CATEGORIES = {"nominal": ("spam", "ham"), "ordinal": ("1", "2", "3"), "multilabel": ("a", "b")}


def get_date(day):
    return {"labeled_at": f"2026-04-{day:02}T12:00:00Z"}


def simulate_labels(rng, prefix, item_count, values, accuracy, annotators="abc", **fields):
    return [
        {"item": f"{prefix}-{index}", "annotator": annotator, **fields}
        | {"label": truth if rng.random() < accuracy else rng.choice(values)}
        for index, truth in enumerate(rng.choices(values, k=item_count))
        for annotator in annotators
    ]


@pytest.mark.parametrize("scale", SCALE_VALUES)
def test_random_stratum_blocks_on_every_scale_until_omitted(api, scale):
    project, rng = api.create_project(*SCALE_CATEGORIES.get(scale, ()), scale=scale), random.Random(1)
    project.send_labels(simulate_labels(rng, "web", 1500, SCALE_VALUES[scale], 0.98, **WEB))
    project.send_labels(simulate_labels(rng, "app", 100, SCALE_VALUES[scale], 0, **APP))

    (check,) = get_blockers(project)

    assert (check["cause"], check["scope"], check["items"]) == ("weak_stratum", "source:app", 100)
    assert (check["verdict"], check["min"]) == ("fail", 0.567)
    assert check["value"] < check["high"] < 0.4
    assert get_outcome(project, omit="source:app") == PASS


@pytest.mark.parametrize(
    "metric", ["percent_agreement", "cohen_kappa", "fleiss_kappa", "conger_kappa", "light_kappa", "gwet_ac"]
)
def test_subsets_use_the_metric_and_threshold_of_the_overall_rule(project, metric):
    project.send_cross_table(RELIABLE, "web", **WEB)
    project.send_cross_table(RANDOM, "app", **APP)
    post_policy(project, {"metric": metric, "min": 0.8})

    (check,) = get_blockers(project)

    assert (check["metric"], check["min"]) == (metric, 0.7)
    assert check["value"] == pytest.approx(project.get_metric_value(metric, stratum="source:app"), abs=0.001)


def test_items_without_the_stratum_key_are_a_subset_that_can_be_omitted(project):
    project.send_cross_table(RELIABLE, "web", **WEB)
    project.send_cross_table(RANDOM, "unknown")

    assert [check["scope"] for check in get_blockers(project)] == ["source:"]
    assert get_outcome(project, omit="source:") == PASS


def test_stratum_with_one_dominant_category_is_not_weak(project):
    project.send_cross_table(RELIABLE, "web", **WEB)
    project.send_cross_table({("ham", "ham"): 960, ("ham", "spam"): 20, ("spam", "ham"): 20}, "app", **APP)

    assert project.get_metric_value(stratum="source:app") < 0
    assert get_outcome(project) == PASS


def test_ordinal_stratum_with_a_narrow_range_is_not_weak(api):
    values = list("1234567")
    project, rng = api.create_project(*values, scale="ordinal"), random.Random(2)
    project.send_labels(simulate_labels(rng, "web", 2000, values, 1, **WEB))
    project.send_labels(simulate_labels(rng, "app", 200, ["4", "5"], 0, **APP))

    assert project.get_metric_value(stratum="source:app") < 0.2
    assert get_outcome(project) == PASS


def test_subset_of_few_groups_is_too_uncertain_to_block(project):
    project.send_cross_table(RELIABLE, "web", **WEB)
    project.send_cross_table(build_pair_counts(50, 0), "good", group="first", **APP)
    project.send_cross_table(build_pair_counts(0, 50), "bad", group="second", **APP)

    assert get_outcome(project) == PASS


def test_weak_week_is_reported_once_and_either_side_of_it_passes(project):
    project.send_cross_table(RELIABLE, "before", **get_date(12))
    project.send_cross_table(RANDOM, "monday", **get_date(13))
    project.send_cross_table(RANDOM, "sunday", **get_date(19))
    project.send_cross_table(RELIABLE, "after", **get_date(20))

    (check,) = get_blockers(project)

    assert (check["scope"], check["details"]) == ("2026-W16", {"from": "2026-04-13", "to": "2026-04-20"})
    assert get_outcome(project, to="2026-04-13") == get_outcome(project, **{"from": "2026-04-20"}) == PASS


def test_later_label_does_not_move_an_item_out_of_its_day(project):
    project.send_cross_table(RELIABLE, "monday", **get_date(13))
    project.send_cross_table(RANDOM, "tuesday", **get_date(14))
    project.send_labels(
        [{"item": f"tuesday-{index}", "annotator": "c", "label": "ham"} | get_date(28) for index in range(100)]
    )

    assert [check["scope"] for check in get_blockers(project)] == ["2026-04-14"]
    assert project.get("/gate", to="2026-04-15")["checks"][0]["items"] == 2100


def test_item_has_one_date_for_all_questions_of_a_version(api):
    project = api.create_project(questions=[build_question("topic"), build_question("tone")])
    project.send_cross_table(GOOD, question="topic", **get_date(1))
    project.send_cross_table(GOOD, question="tone", **get_date(20))

    assert [check["items"] for check in project.get("/gate", to="2026-04-02")["checks"]] == [200, 200]


def test_weak_stratum_clears_only_when_all_its_items_are_relabelled(project):
    project.send_cross_table(RELIABLE, "web", **WEB)
    project.send_cross_table(RANDOM, "app", **APP)
    publish_guideline(project)
    project.send_cross_table(GOOD, "fresh", **WEB)
    project.send_labels(
        [
            {"item": f"app-{index}", "annotator": annotator_id, "label": "ham"}
            for index in range(50, 100)
            for annotator_id in "ab"
        ]
    )

    (check,) = get_blockers(project)
    assert (check["cause"], check["guideline"], check["details"]["newer_guideline"]) == ("weak_stratum", "v1", "v2")

    project.send_cross_table(build_pair_counts(50, 0), "app")
    assert get_outcome(project) == PASS


def test_random_relabeling_blocks_although_the_fresh_items_pass(project):
    project.send_cross_table(RANDOM, "pilot")
    publish_guideline(project)
    project.send_cross_table(RELIABLE, "fresh")
    project.send_cross_table(RANDOM, "pilot")

    assert get_outcome(project) == ("fail", ["weak_relabeling"])


def test_weak_targeted_items_block_until_their_disputes_are_decided(project):
    project.send_cross_table(RELIABLE)
    project.send_cross_table(RANDOM, "hard", sample="targeted")
    assert get_outcome(project) == ("fail", ["weak_targeted"])

    for index in range(50, 100):
        post_decision(project, f"hard-{index}", "ham")
    assert get_outcome(project) == PASS


def test_weak_annotator_blocks_only_while_a_final_label_rests_on_them_alone(project):
    project.send_cross_table(build_pair_counts(2000, 0))
    rng = random.Random(3)
    project.send_labels(
        [
            {"item": f"item-{index}", "annotator": "z", "label": rng.choice(["spam", "ham"])}
            for index in range(940, 1060)
        ]
    )
    assert get_outcome(project) == PASS

    project.label_item("alone", z="spam")
    (check,) = get_blockers(project)
    assert (check["cause"], check["scope"], check["items"]) == ("weak_annotator", "z", 120)
    assert check["value"] == pytest.approx(
        project.list_all("/scorecards", annotator="z")[0]["peer_kappa"]["value"], abs=0.002
    )

    post_decision(project, "alone", "ham")
    assert get_outcome(project) == PASS


@pytest.mark.parametrize(
    ("prefix", "expected"), [("agreed", ["weak_gold"]), ("single", ["weak_gold"]), ("disputed", [])]
)
def test_gold_contradicts_undisputed_labels_only(project, prefix, expected):
    project.send_cross_table(RELIABLE)
    project.send_cross_table({("spam", "spam"): 40}, "agreed")
    project.send_cross_table({("spam",): 40}, "single")
    project.send_cross_table({("spam", "spam", "ham"): 40}, "disputed")
    project.post("/gold", {"labels": [{"item": f"{prefix}-{index}", "label": "ham"} for index in range(40)]})

    assert get_outcome(project)[1] == expected


def test_constant_annotator_is_caught_under_a_policy_with_only_gwet(project):
    project.send_cross_table({("ham", "ham"): 960, ("spam", "ham"): 40})
    post_policy(project, {"metric": "gwet_ac", "min": 0.8})

    assert project.get("/gate")["checks"][0]["verdict"] == "pass"
    assert {(check["cause"], check["scope"]) for check in get_blockers(project)} == {
        ("weak_category", "spam"),
        ("weak_category", "ham"),
    }


def test_ordinal_category_is_weak_if_random_but_not_for_near_misses(api):
    project, rng = api.create_project(*"1234567", scale="ordinal"), random.Random(5)
    labels = [
        {"item": index, "annotator": annotator, "label": min(max(index % 6 + rng.choice([0, 1, 2]), 1), 6)}
        for index in range(3000)
        for annotator in "ab"
    ]
    project.send_labels(labels)
    post_policy(project, ALPHA | {"min": 0.6}, max_unresolved=3000)
    assert project.list_all("/agreement/categories")[2]["kappa"]["high"] < 0.28
    assert get_outcome(project) == PASS

    project.send_labels([label | {"label": 7} for label in rng.sample(labels, 100)])
    assert [(check["cause"], check["scope"]) for check in get_blockers(project)] == [("weak_category", "7")]


def test_failed_overall_rule_leaves_weak_strata_as_warnings(project):
    project.send_cross_table(GOOD, "web", **WEB)
    project.send_cross_table(RANDOM, "app", **APP)
    post_policy(project, ALPHA | {"min": 0.9}, max_unresolved=100)

    assert get_outcome(project) == ("fail", ["below_threshold"])
    assert [warning["scope"] for warning in project.get("/gate")["warnings"]] == ["source:app"]


def test_running_counts_equal_a_recount_after_random_edits(api, project):
    rng = random.Random(4)
    post_policy(project, ALPHA | {"min": 0.5, "per": "pair"}, min_items=5)
    for step in range(30):
        fields = {"strata": {"source": rng.choice("xyz")}} | get_date(rng.randint(1, 28))
        project.send_labels(
            [
                {"item": item, "annotator": annotator, "label": rng.choice(["spam", "ham", "ham", None])} | fields
                for item in rng.sample(range(400), 60)
                for annotator in rng.sample("abcd", rng.randint(1, 3))
            ]
        )
        post_decision(project, project.list_all("/labels")[step]["item"], "ham")
        result = project.get("/gate")
    with ProjectStore(api.service.store.database, CacheBudget(2**30)).get_snapshot(project.slug) as cold_project:
        stored_policy = Policy.from_document(project.list_all("/policies")[-1])
        recounts = [evaluate_gate(cold_project.projection, stored_policy, scope) for scope in (Scope(), Scope(start=0))]

    assert {"weak_stratum", "weak_period", "weak_annotator"} <= {check["cause"] for check in result["checks"]}
    for recount in recounts:
        assert len(recount["checks"]) == len(result["checks"])
        for recounted, check in zip(recount["checks"], result["checks"], strict=True):
            assert recounted == check | {name: pytest.approx(check[name]) for name in ("value", "low", "high")}


@pytest.mark.parametrize("scale", SCALE_VALUES)
def test_subsets_are_tested_when_a_revision_has_no_fresh_items(api, scale):
    project, rng = api.create_project(*SCALE_CATEGORIES.get(scale, ()), scale=scale), random.Random(1)
    project.send_labels(simulate_labels(rng, "app", 100, SCALE_VALUES[scale], 1, **APP))
    publish_guideline(project)
    project.send_labels(simulate_labels(rng, "app", 100, SCALE_VALUES[scale], 0, **APP))

    verdict, causes = get_outcome(project)

    assert verdict == "fail"
    assert "weak_stratum" in causes

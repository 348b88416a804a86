import pytest

from benchmarks.simulate_plans import TEAMS, measure_pass_rate
from tests.gating import ALPHA, post_policy
from tests.studio import LabelStudioSimulator, deliver_webhooks


def get_required_size(project, expected=0.8, **params):
    return project.get("/sample-size", expected=expected, **params)["items"]


@pytest.mark.parametrize("team", [TEAMS[0], TEAMS[3]], ids=str)
def test_three_of_four_simulated_teams_pass_at_the_advised_size(team):
    assert 0.75 <= measure_pass_rate(team, runs=150)[1] <= 0.97


def test_a_narrower_margin_a_rare_class_or_more_confidence_needs_more_items(project):
    default_size = get_required_size(project)
    rule = {"metric": "cohen_kappa", "min": 0.667}
    project.post("/policies", {"name": "strict", "rules": [rule], "confidence": 0.995}, 201)
    project.post("/policies", {"name": "fixed", "rules": [rule], "confidence": 0.95}, 201)

    assert get_required_size(project, 0.9) < default_size < get_required_size(project, threshold=0.75)
    assert get_required_size(project, share="spam:0.05") > 3 * default_size
    assert min(default_size, get_required_size(project, policy="strict")) > 1.5 * get_required_size(
        project, policy="fixed"
    )
    assert get_required_size(project, 1, threshold=0.1) == 30


def test_the_advice_estimates_the_shares_and_counts_the_existing_sample(project):
    even = project.get("/sample-size", expected=0.8)
    project.send_cross_table({("spam", "spam"): 5, ("ham", "ham"): 45})

    advice = project.get("/sample-size", expected=0.8)

    assert (even["shares_from"], advice["shares_from"], advice["have"]) == ("even", "labels", 50)
    assert advice["more"] + 50 == advice["items"] > 2 * even["items"]


@pytest.mark.parametrize("scale", ["ordinal", "multilabel", "interval", "ratio"])
def test_every_scale_gets_advice(api, scale):
    categories = () if scale in ("interval", "ratio") else map(str, range(30))
    assert 30 < get_required_size(api.create_project(*categories, scale=scale)) < 1000


@pytest.mark.parametrize(
    "params", [{"expected": 0.6}, {"expected": 0.66701}, {"share": "eggs:0.1"}, {"share": "spam:1"}, {"share": "spam"}]
)
def test_an_unreachable_threshold_or_invalid_shares_are_rejected(project, params):
    project.get("/sample-size", 422, **{"expected": 0.8} | params)


def test_the_advice_names_the_policys_bound(project):
    post_policy(project, ALPHA, name="fixed", confidence=0.9)

    default, fixed = (project.get("/sample-size", expected=0.8, policy=name) for name in ("default", "fixed"))

    assert (default["bound"], default["confidence"]) == ("sequential", None)
    assert (fixed["bound"], fixed["confidence"]) == ("fixed", 0.9)


def test_items_labelled_from_predictions_do_not_count_as_sampled(project):
    simulator = LabelStudioSimulator()
    for task in range(1, 6):
        fields = {"parent_prediction": task} if task > 2 else {}
        deliver_webhooks(project, *[simulator.create_annotation(task, user, "spam", **fields) for user in (1, 2)])
    post_policy(project, ALPHA, name="waived", waivers=[{"cause": "dependent_labels", "reason": "Reviewed."}])

    assert project.get("/sample-size", expected=0.8)["have"] == 2
    assert project.get("/sample-size", expected=0.8, policy="waived")["have"] == 5


def test_the_size_meets_small_sample_for_single_label_and_unlabelled_items(project):
    project.send_cross_table({("spam",): 3000, ("ham",): 3400})
    assert get_required_size(project, 1, threshold=0.1) == 80
    project.post("/items", {"items": [{"item": index} for index in range(3600)]})
    post_policy(project, ALPHA, name="waived", waivers=[{"cause": "small_sample", "reason": "A pilot."}])

    assert get_required_size(project, 1, threshold=0.1) == 100
    assert get_required_size(project, 1, threshold=0.1, policy="waived") == 30

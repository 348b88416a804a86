import numpy as np
import pytest
from agreegate.stats.dawid_skene import fit_dawid_skene
from agreegate.stats.ragged import RaggedIndex
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import WeightedSample

from tests.support import wait_until

ACCURACIES = (0.97, 0.95, 0.4, 0.4, 0.4)


def simulate_labels(item_count, seed=1):
    """Two accurate annotators and three inaccurate ones, on three classes."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 3, item_count)
    is_correct = rng.random((item_count, len(ACCURACIES))) < ACCURACIES
    return truth, np.where(is_correct, truth[:, None], (truth[:, None] + rng.integers(1, 3, is_correct.shape)) % 3)


def as_ratings(labels, weight=None):
    item_count, annotator_count = labels.shape
    sample = WeightedSample(np.ones(item_count) if weight is None else weight)
    return Ratings(
        sample,
        RaggedIndex(np.arange(item_count + 1) * annotator_count),
        np.tile(np.arange(annotator_count), item_count),
        labels.ravel(),
        3,
    )


def create_simulated_project(api, item_count):
    project, (truth, labels) = api.create_project("0", "1", "2"), simulate_labels(item_count)
    rows = [
        {"item": item, "annotator": "abcde"[annotator], "label": int(label)}
        for (item, annotator), label in np.ndenumerate(labels)
    ]
    project.send_labels(rows)
    return project, truth


def get_suggestions(project, item):
    return project.get("/disagreements", item=item)["results"][0]["suggestions"]


def test_dawid_skene_probabilities_are_calibrated():
    truth, labels = simulate_labels(5000)
    probabilities = fit_dawid_skene(as_ratings(labels)).predict_probabilities(as_ratings(labels))

    accuracy = (probabilities.argmax(axis=1) == truth).mean()
    assert accuracy > 0.95
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.015)


def test_equal_response_patterns_give_the_same_fit_whether_repeated_or_weighted():
    _, labels = simulate_labels(800)
    distinct, counts = np.unique(labels, axis=0, return_counts=True)

    listed, counted = fit_dawid_skene(as_ratings(labels)), fit_dawid_skene(as_ratings(distinct, counts))

    assert counted.predict_probabilities(as_ratings(labels)) == pytest.approx(
        listed.predict_probabilities(as_ratings(labels))
    )


def test_dawid_skene_follows_the_accurate_minority_and_scores_higher_on_gold(api):
    project, truth = create_simulated_project(api, 400)
    project.label_item("outvoted", a="0", b="0", c="1", d="1", e="1")
    assert project.get("/consensus")["reason"]

    suggested = get_suggestions(project, "outvoted")
    assert suggested["vote"] == {"label": "1", "probability": 0.6}
    assert suggested["dawid_skene"]["label"] == "0"

    project.post("/gold", {"labels": [{"item": item, "label": int(label)} for item, label in enumerate(truth)]})
    report = project.get("/consensus")
    assert (report["items"], report["better"], report["clear"]) == (400, "dawid_skene", True)
    assert report["dawid_skene"] > 0.9 > report["vote"]
    assert get_suggestions(project, "outvoted") == suggested


def test_a_tie_that_includes_the_gold_value_scores_a_fraction(project):
    project.label_item("tied", a="spam", b="ham")
    project.label_item("right", a="spam", b="spam")
    project.post("/gold", {"labels": [{"item": item, "label": "spam"} for item in ("tied", "right")]})

    assert project.get("/consensus")["vote"] == 0.75


def test_a_suggestion_uses_current_labels_and_the_model_refits_in_the_background(api):
    project, _ = create_simulated_project(api, 400)
    project.list_all("/disagreements")
    project.label_item("new", a="2", b="2", c="1", newcomer="1")
    first = get_suggestions(project, "new")["dawid_skene"]
    assert first["label"] == "2"

    wait_until(lambda: get_suggestions(project, "new")["dawid_skene"] != first)


@pytest.mark.parametrize(
    ("scale", "labels", "vote"),
    [
        ("nominal", ("spam", "ham"), (None, 0.5)),
        ("interval", (1, 2, 9), (2, None)),
        ("interval", (0.1, 0.2), (0.15, None)),
        ("multilabel", (["spam"], ["spam", "ham"], []), (["spam"], 0.6667)),
        ("multilabel", (["spam"], ["spam", "ham"]), (None, 0.5)),
    ],
)
def test_the_vote_suggests_a_label_on_every_scale_unless_it_is_tied(api, scale, labels, vote):
    project = api.create_project(scale=scale)
    project.label_item("i", **dict(zip("abc", labels, strict=False)))

    suggested = get_suggestions(project, "i")
    assert tuple(suggested["vote"].values()) == vote
    assert (suggested["dawid_skene"] is None) == (scale != "nominal")


def test_dawid_skene_stops_at_fifty_categories(api):
    project = api.create_project(*map(str, range(51)))
    project.label_item("i", a="1", b="2", c="2")

    assert get_suggestions(project, "i")["dawid_skene"] is None
    assert "50" in project.post("/disagreements/accept", {"reviewer": "r", "method": "dawid_skene"}, 422)["detail"]


def test_acceptance_skips_ties_low_probabilities_and_claims_and_preserves_agreement(project):
    majority = ("spam", "spam", "spam", "ham")
    project.send_cross_table({majority: 3, ("spam", "ham", "ham"): 1, ("spam", "ham"): 1})
    project.post("/disagreements/claim?item=item-0", {"reviewer": "other"})
    body, agreement = {"reviewer": "lead", "method": "vote", "min_probability": 0.75}, project.get_metric_value()

    assert project.post("/disagreements/accept", body | {"dry_run": True})["accepted"] == 2
    assert project.list_all("/decisions") == []
    result = project.post("/disagreements/accept", body)

    assert (result["accepted"], result["left_open"]) == (2, 3)
    decided = {(row["item"], row["label"], row["reviewer"], row["note"]) for row in project.list_all("/decisions")}
    assert decided == {(f"item-{n}", "spam", "lead", "Suggested by the vote, probability 0.75.") for n in (1, 2)}
    assert project.get_metric_value() == agreement


def test_accepting_dawid_skene_decides_what_the_queue_showed(api):
    project, _ = create_simulated_project(api, 100)
    suggested = {row["item"]: row["suggestions"]["dawid_skene"]["label"] for row in project.list_all("/disagreements")}

    project.post("/disagreements/accept", {"reviewer": "lead", "method": "dawid_skene"})

    assert {row["item"]: row["label"] for row in project.list_all("/decisions")} == suggested

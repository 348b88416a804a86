"""The effect of a correction on each question's label counts and agreement."""

from typing import Annotated, TypedDict

import numpy as np

from agreegate.analysis.agreement.scoped_estimates import compute_estimates
from agreegate.analysis.gate.policy import Policy
from agreegate.domain.changes import Changes
from agreegate.domain.projection import Projection
from agreegate.domain.selection import Filters, Selection
from agreegate.storage.log_reader import load_projection
from agreegate.storage.project_access import ProjectSnapshot


class Measurement(TypedDict):
    """The counted labels of one question under one guideline version, in the first trial."""

    labels: int
    items: Annotated[int, "The random items with two or more counted labels."]
    value: Annotated[float | None, "The agreement on those items."]


class QuestionEffect(TypedDict):
    """One question's counted labels and agreement, before and after a correction."""

    question: str
    guideline: str
    metric: str
    before: Measurement
    after: Measurement


type Measurements = dict[tuple[str, str, str], Measurement]  # by question, version and metric


def simulate_changes(project: ProjectSnapshot, changes: Changes) -> Projection:
    """Return a separate projection with ``changes`` applied."""
    projection = project.projection
    if projection.is_invalidated_by(changes):
        overrides = {code: row for code, row in changes.annotator_details.items() if code < len(projection.annotators)}
        result = load_projection(project.db, project.id, projection.position, overrides)
    else:
        result = projection.copy_state()
    result.apply_changes(changes, projection.position + 1)
    return result


def measure_questions(projection: Projection) -> Measurements:
    """Measure each question of each version, with the metric of the initial policy."""
    measurements: Measurements = {}
    for labels in projection.question_label_sets:
        selection = Selection(projection, Filters(labels.question.name, labels.version))
        rule = Policy().get_overall_rule(labels.question)
        estimate = compute_estimates(selection, rule.metric, weights=rule.weights)[0].estimate
        measurements[labels.question.name, labels.version, rule.metric] = {
            "labels": int(np.sum(selection.label_counts.annotator_labels)),
            "items": len(selection.items),
            "value": estimate["value"],
        }
    return measurements


def compare_measurements(before: Measurements, after: Measurements) -> list[QuestionEffect]:
    """Return an entry for each question that has a counted label in ``before`` or ``after``."""
    return [
        {"question": key[0], "guideline": key[1], "metric": key[2], "before": before[key], "after": after[key]}
        for key in before
        if before[key]["labels"] or after[key]["labels"]
    ]

"""The scalar code for a few new labels gives the results of the vectorized code."""

import random
from dataclasses import replace

import numpy as np
import pytest
from agreegate.core.errors import InvalidInputError
from agreegate.core.timestamps import CLOCK_SKEW
from agreegate.domain.changes import Annotator, Changes, Decision, LabelRows
from agreegate.domain.questions import Question
from agreegate.ingest.batch import Batch
from agreegate.ingest.in_memory import create_projection
from agreegate.ingest.new_labels import plan_new_labels
from agreegate.ingest.planner import plan_write

QUESTIONS = (Question("topic", "nominal", ("spam", "ham")), Question("score", "interval"))
VALUES = {"topic": ("spam", "ham"), "score": (1, 2.5, 3.0)}
START = 10**15


def simulate_row(rng, question, now):
    row = {"item": f"item-{rng.randrange(150)}", "annotator": rng.choice("abcdef"), "question": question}
    row["label"] = rng.choice(VALUES[question])
    variants = [
        {"label": None}, {"label": "unknown"}, {"trial": 2}, {"labeled_at": now - 5}, {"labeled_at": None},
        {"labeled_at": now + 2 * CLOCK_SKEW}, {"question": None}, {"group": "first"}, {"guideline": "v1"},
    ]  # fmt: skip
    return row | (rng.choice(variants) if rng.random() < 0.25 else {})


def to_lists(changes):
    return replace(changes, labels=[[np.asarray(column).tolist() for column in rows] for rows in changes.labels])


def duplicate_rows(changes):
    """Applying a row twice has the effect of applying it once, and takes the vectorized path."""
    labels = [LabelRows(id, *(column.repeat(2) for column in columns)) for id, *columns in changes.labels]
    return replace(changes, labels=labels)


def read_state(projection):
    return [
        (
            [array.tolist() for array in labels.get_rows()],
            labels.active_lengths.get_view(labels.item_bound).tolist(),
            labels.assisted_label_count,
        )
        for labels in projection.question_label_sets
    ]


@pytest.mark.parametrize("versions", [("v1",), ("v1", "v2")])
def test_scalar_planning_and_applying_match_the_vectorized_code(versions):
    rng, scalar_plan_count = random.Random(7), 0
    projection, expected = create_projection(QUESTIONS, versions), create_projection(QUESTIONS, versions)
    for position in range(2, 600):
        now, question = START + position, rng.choice(list(VALUES))
        rows = [simulate_row(rng, question, now) for _ in range(rng.choice((1, 1, 1, 3)))]
        changes = plan_new_labels(projection, rows, now, position)
        try:
            plan = plan_write(expected, Batch.from_rows(rows), now, position)
        except InvalidInputError:
            assert changes is None
            continue
        if changes is not None:
            scalar_plan_count += 1
            assert to_lists(changes) == to_lists(plan.changes)
            assert plan.count_outcomes()["created"] == len(rows)
        projection.apply_changes(changes or plan.changes, position)
        expected.apply_changes(duplicate_rows(plan.changes), position)
        if position % 50 == 0:
            decision = Decision(2 * len(versions) - 2, rng.randrange(len(expected.items)), 0, now)
            details = rng.choice((Annotator(kind="model"), Annotator(is_absent=True), Annotator(merged_into=5)))
            for target in (projection, expected):
                target.apply_changes(Changes(decisions=[decision], annotator_details={position % 3: details}), position)

    assert read_state(projection) == read_state(expected)
    assert scalar_plan_count > 150

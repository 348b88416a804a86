"""Simulated pairs of annotators whose true alpha is known, fed to the service's own projection."""

import numpy as np
from agreegate.core.arrays import EncodedColumn
from agreegate.domain.changes import Changes, Guideline
from agreegate.domain.projection import Projection
from agreegate.domain.questions import Question
from agreegate.ingest.batch import Batch
from agreegate.ingest.planner import plan_write

_FAR_FUTURE = 2**60


def simulate_paired_labels(rng, item_count, shares, alpha):
    """Each label is the item's true class or, with probability 1 - sqrt(alpha), a fresh draw from the shares."""
    truth, guesses = (
        rng.choice(len(shares), (item_count, 1), p=shares),
        rng.choice(len(shares), (item_count, 2), p=shares),
    )
    return np.where(rng.random((item_count, 2)) < np.sqrt(np.reshape(alpha, (-1, 1))), truth, guesses)


def create_projection(category_count, scale="nominal"):
    projection, question = Projection(), Question("label", scale, tuple(map(str, range(category_count))))
    projection.apply_changes(Changes(guidelines=[Guideline("v1", (question,))]), 1)
    return projection


def record_batch(projection, batch):
    position = projection.position + 1
    projection.apply_changes(plan_write(projection, batch, _FAR_FUTURE, position).changes, position)


def build_batch(projection, ids, labels, annotators=None, at=None, strata=None):
    """``labels`` and ``annotators`` have a row of two for each of ``ids``; ``at`` and each of ``strata`` one value."""
    annotators = np.tile([0, 1], len(ids)) if annotators is None else annotators.ravel()
    return Batch(
        EncodedColumn(ids, np.arange(len(ids)).repeat(2)),
        EncodedColumn([f"person-{code}" for code in range(annotators.max() + 1)], annotators),
        EncodedColumn(list(projection.get_question_labels().question.categories), labels.ravel()),
        labeled_at=None if at is None else at.repeat(2),
        strata={
            key: EncodedColumn(list(map(str, range(codes.max() + 1))), codes.repeat(2))
            for key, codes in (strata or {}).items()
        },
    )

"""Labels to suggest for a dispute. They are only displayed, until a reviewer accepts them."""

import numpy as np

from agreegate.core.arrays import Array
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import LabelValue, Question
from agreegate.domain.scales.base import Suggestion
from agreegate.domain.scales.categorical import build_suggestions
from agreegate.stats.dawid_skene import DawidSkene
from agreegate.stats.ratings import Ratings

METHODS = ("vote", "dawid_skene")

_TIE_TOLERANCE = 1e-9
_BATCH_SIZE = 50_000


def suggest_by_vote(question_labels: QuestionLabels, ratings: Ratings) -> list[Suggestion[LabelValue]]:
    return question_labels.question.label_type.suggest_labels(question_labels.label_values.values, ratings.value_counts)


def suggest_by_dawid_skene(question: Question, ratings: Ratings, model: DawidSkene) -> list[Suggestion[LabelValue]]:
    suggestions: list[Suggestion[LabelValue]] = []
    for start in range(0, ratings.lists.row_count, _BATCH_SIZE):
        rows = np.arange(start, min(start + _BATCH_SIZE, ratings.lists.row_count))
        posteriors = model.predict_probabilities(ratings.take_rows(rows, ratings.sample.take_rows(rows)))
        is_tied = find_most_probable(posteriors).sum(axis=1) > 1
        suggestions += build_suggestions(
            question.categories, posteriors.argmax(axis=1), posteriors.max(axis=1), is_tied
        )
    return suggestions


def find_most_probable(probabilities: Array) -> Array:
    """Return a mask of each row's maxima. It and ``probabilities`` have shape (row_count, category_count)."""
    mask: Array = probabilities >= probabilities.max(axis=1, keepdims=True) - _TIE_TOLERANCE
    return mask

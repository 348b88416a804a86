"""Agreement from a contingency table, without a project."""

from collections.abc import Sequence

import numpy as np

from agreegate.analysis.agreement.categories import build_category_rows
from agreegate.analysis.agreement.estimates import EstimateTable, MetricResult
from agreegate.analysis.agreement.metrics import ALL, Coefficients, resolve_metrics
from agreegate.analysis.agreement.results import TableAgreement
from agreegate.core.errors import InvalidInputError
from agreegate.domain.questions import Question
from agreegate.domain.scales.categorical import NominalScale, OrdinalScale
from agreegate.domain.scales.value_space import ValueSpace
from agreegate.stats.one_vs_rest import CategoryChoices, CategoryIndex
from agreegate.stats.ratings import Ratings
from agreegate.stats.samples import WeightedSample


def compute_table_agreement(
    table: Sequence[Sequence[int]],
    categories: Sequence[str] | None = None,
    weights: str | None = None,
    confidence: float = 0.95,
) -> TableAgreement:
    """``table[i][j]`` counts the items that one annotator put in category ``i`` and the other in ``j``.

    >>> round(compute_table_agreement([[20, 5], [10, 15]])["metrics"]["cohen_kappa"]["value"], 9)
    0.4
    """
    size = len(table)
    if not size or any(len(row) != size for row in table):
        raise InvalidInputError("The table must be square: a row and a column for each category.", pointer="/table")
    names = tuple(str(index + 1) for index in range(size)) if categories is None else tuple(categories)
    if len(names) != size or len(set(names)) != size:
        raise InvalidInputError(t"Name {size} different categories, one for each row.", pointer="/categories")
    question = Question("table", (NominalScale if weights in (None, "identity") else OrdinalScale).name, names)
    try:
        metrics = resolve_metrics(question, ALL, weights)
    except InvalidInputError as error:
        raise InvalidInputError(error.detail, pointer="/weights") from None
    counts, space = np.array(table, float), ValueSpace(question, names)
    first, second = counts.nonzero()
    sample = WeightedSample(counts[first, second])
    coefficients, item_count = Coefficients(Ratings.from_pairs(sample, first, second, size), space), round(sample.size)
    results = {name: MetricResult(coefficients.fit_metric(name, weights), weights) for name, weights in metrics.items()}
    choices = CategoryChoices.from_pair(sample, first, second, CategoryIndex(*space.members, size))
    return {
        "question": None,
        "scale": question.scale,
        "guideline": None,
        "position": None,
        "confidence": confidence,
        "items": item_count,
        "labels": 2 * item_count,
        "annotators": 2 if item_count else 0,
        "not_counted": {"single_label_items": 0, "targeted_items": 0, "repeat_labels": 0},
        "metrics": EstimateTable(results, 1, confidence, has_z_test=True).get_estimates(),
        "categories": build_category_rows(names, choices, True, confidence),
    }

"""Plans a few new labels without arrays, since ``plan_write`` has a fixed cost of about 100 NumPy calls."""

from collections.abc import Sequence

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.core.timestamps import CLOCK_SKEW
from agreegate.domain.changes import Changes, LabelRows
from agreegate.domain.projection import Projection

_MAX_ROWS = 32
_SUPPORTED_FIELDS = frozenset(("item", "annotator", "label", "question", "labeled_at"))


def plan_new_labels(projection: Projection, rows: Sequence[Json], now: int, position: int) -> Changes | None:
    """Return the changes of ``plan_write`` if every row only creates a label, and otherwise None.

    The rows must share a question, use stored annotators and label values, and name no decided item.
    """
    if not 0 < len(rows) <= _MAX_ROWS or projection.has_absent_items:
        return None
    question = rows[0].get("question")
    try:
        labels = projection.get_question_labels(question)
    except InvalidInputError:
        return None
    new_items: dict[str, int] = {}
    records: dict[tuple[int, int], tuple[int, ...]] = {}
    for row in rows:
        if not row.keys() <= _SUPPORTED_FIELDS or row.get("question") != question or row["label"] is None:
            return None
        if (timestamp := row.get("labeled_at")) is None:
            timestamp = now
        elif len(projection.guidelines) > 1 or timestamp > now + CLOCK_SKEW:
            return None
        annotator = projection.annotators.get_code(projection.resolve_annotator_id(row["annotator"]))
        if annotator == MISSING_CODE or projection.annotator_details[annotator].is_absent:
            return None
        if (item := projection.items.get_code(row["item"])) == MISSING_CODE:
            item = new_items.setdefault(row["item"], len(projection.items) + len(new_items))
        if (item, annotator) in records or item in labels.frozen_at or annotator in labels.list_annotators(item):
            return None
        label_type = labels.question.label_type
        if label_type.is_structured:  # its values rarely repeat, and ``plan_write`` would parse them again
            return None
        try:
            value_code = labels.label_values.get_code(label_type.parse_json(row["label"]))
        except ValueError:
            return None
        if value_code == MISSING_CODE:
            return None
        records[item, annotator] = (item, annotator, 1, value_code, timestamp, position)
    is_stored, is_assisted = np.array([True] * len(rows)), np.array([False] * len(rows))
    columns: list[Array] = [*map(np.array, zip(*records.values(), strict=True)), is_stored, is_stored, is_assisted]
    return Changes(items=list(new_items), labels=[LabelRows(labels.id, *columns)])

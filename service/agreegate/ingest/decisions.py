"""A decision sets an item's final label under one version. It never counts toward agreement."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.domain.changes import ABSENT_ATTRIBUTE, Changes, Decision
from agreegate.domain.final_versions import FinalVersionResolver
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import LabelValue
from agreegate.ingest.item_attributes import list_question_versions

CAUSES = ("guideline", "item", "tool", "annotator")


def plan_decisions(projection: Projection, rows: Sequence[Json], now: int, pointer: str | None = None) -> Changes:
    """Validate ``rows``, in the format of ``POST /decisions``. ``pointer`` is their list's JSON pointer, if any."""
    changes = Changes()
    items = np.array([projection.items.get_code(row["item"]) for row in rows], np.int64)
    # The loop raises at the first unknown item, so every row that it resolves has the same index in ``resolver``.
    resolver = FinalVersionResolver(projection, items[items != MISSING_CODE])

    @cache
    def find_question_ids(question: str | None) -> Array:
        return resolver.find_decision_question_ids(list_question_versions(projection, question)[0].name)

    get_question_labels, get_guideline_index = (
        cache(projection.get_question_labels),
        cache(projection.get_guideline_index),
    )
    new_codes: dict[int, dict[LabelValue, int]] = {}
    absence_codes, _ = projection.get_attribute(ABSENT_ATTRIBUTE)
    for index, (row, item) in enumerate(zip(rows, items.tolist(), strict=True)):
        field = "item"
        try:
            if item == MISSING_CODE or absence_codes[item] != MISSING_CODE:
                raise InvalidInputError(t"There is no item {row['item']!r}.")
            field = "guideline"
            get_guideline_index(row.get("guideline"))
            field = "question"
            if row.get("guideline") is None:
                labels = projection.question_label_sets[find_question_ids(row.get("question"))[index]]
            else:
                labels = get_question_labels(row.get("question"), row["guideline"])
            field = "label"
            if ("label" in row) == ("from_annotator" in row):
                raise InvalidInputError("Give either 'label' or 'from_annotator'.")
            if "from_annotator" in row:
                field = "from_annotator"
                code = _get_annotator_value_code(projection, labels, item, row["from_annotator"])
            else:
                code = MISSING_CODE if row["label"] is None else _encode_value(labels, row["label"], new_codes)
        except (InvalidInputError, ValueError) as error:
            prefix = f"{pointer}/{index}" if pointer else ""
            raise InvalidInputError(str(error), pointer=f"{prefix}/{field}") from None
        details = row.get("decided_at", now), row["reviewer"], row.get("cause"), row.get("note")
        changes.decisions.append(Decision(labels.id, item, code, *details))
    changes.label_values = {question_id: list(codes) for question_id, codes in new_codes.items()}
    return changes


def _get_annotator_value_code(projection: Projection, labels: QuestionLabels, item: int, annotator_id: str) -> int:
    """Return the value code of the annotator's label as the queue lists it: on a frozen item, a human's kept label."""
    annotator, (_, rows) = projection.annotators.get_code(annotator_id), labels.get_rows(np.array([item]))
    for row in rows[(rows["annotator"] == annotator) & (rows["trial"] == 1)]:
        if (code := int(row["answer" if projection.is_model[annotator] else "counted_code"])) != MISSING_CODE:
            return code
    raise InvalidInputError(t"{annotator_id!r} has no label on {projection.items[item]!r} under {labels.version!r}.")


def _encode_value(labels: QuestionLabels, raw_value: object, new_codes: dict[int, dict[LabelValue, int]]) -> int:
    """Return the code of ``raw_value``, adding it to ``new_codes`` if ``labels`` has none for it."""
    value = labels.question.parse_value(raw_value)
    if (code := labels.label_values.get_code(value)) != MISSING_CODE:
        return code
    codes = new_codes.setdefault(labels.id, {})
    return codes.setdefault(value, len(labels.label_values) + len(codes))

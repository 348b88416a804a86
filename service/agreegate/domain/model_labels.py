"""A model's labels: the annotators that a pattern such as ``judge@*`` matches, and the label that counts per item."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from agreegate.core.annotator_ids import matches_model_pattern
from agreegate.core.arrays import MISSING_CODE, Array, GrowableArray, find_runs, find_unique, sum_nbytes
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.question_labels import QuestionLabels

if TYPE_CHECKING:
    from agreegate.domain.projection import Projection

_MAX_DIRTY_BATCHES = 4096


def list_model_codes(projection: Projection) -> list[int]:
    """Return the annotator codes of all models, in the natural order of their ids: ``v10`` follows ``v9``."""

    def build_sort_key(code: int) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", projection.annotators[code])
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], projection.annotators[code]

    return sorted(projection.is_model.nonzero()[0].tolist(), key=build_sort_key)


def resolve_model(projection: Projection, model: str, parameter: str = "model") -> list[int]:
    """Return the codes of the models that ``model`` matches, ordered as in ``list_model_codes``.

    A trailing ``*`` matches any suffix. Raises InvalidInputError on ``parameter`` if no model matches.
    """
    ids = {code: projection.annotators[code] for code in list_model_codes(projection)}
    if codes := [code for code, id in ids.items() if matches_model_pattern(model, id)]:
        return codes
    if projection.annotators.get_code(model) != MISSING_CODE:
        raise InvalidInputError(
            t"The annotator {model!r} is a human, not a model. Set its kind to 'model' if that is wrong.",
            parameter=parameter,
        )
    if not ids:
        raise InvalidInputError(
            t"No model matches {model!r}: the project has no annotator of kind 'model'.", parameter=parameter
        )
    known = format_names(list(ids.values()))
    raise InvalidInputError(t"No model matches {model!r}; the models are {known}.", parameter=parameter)


def read_model_labels(
    labels: QuestionLabels, items: Array, model_codes: Sequence[int], trial: int = 1
) -> tuple[Array, Array, Array]:
    """Return the value code, timestamp and annotator of the label that counts on each of the ascending ``items``.

    That is the latest label by one of ``model_codes``; of simultaneous ones, that of the last in ``model_codes``.
    An item without one has MISSING_CODE and MISSING_TIMESTAMP.
    """
    row_items, rows = labels.get_rows(items)
    rank_table = np.full(max([int(rows["annotator"].max(initial=0)), *model_codes]) + 1, MISSING_CODE)
    rank_table[list(model_codes)] = np.arange(len(model_codes))
    ranks = rank_table.take(rows["annotator"])
    indices = ((ranks != MISSING_CODE) & (rows["answer"] != MISSING_CODE) & (rows["trial"] == trial)).nonzero()[0]
    if len(model_codes) > 1 and len(indices):
        for keys in (rows["at"], ranks):
            starts, lengths = find_runs(row_items[indices])
            values = keys[indices]
            indices = indices[values == np.maximum.reduceat(values, starts).repeat(lengths)]
    codes, annotators = np.full((2, len(items)), MISSING_CODE, np.int32)
    timestamps, targets = np.full(len(items), MISSING_TIMESTAMP, np.int64), items.searchsorted(row_items[indices])
    codes[targets], timestamps[targets] = rows["answer"][indices], rows["at"][indices]
    annotators[targets] = rows["annotator"][indices]
    return codes, timestamps, annotators


class ModelLabels:
    """``read_model_labels`` for every item, updated incrementally. The per-item arrays have shape (item_count,)."""

    def __init__(
        self, projection: Projection, question_labels: QuestionLabels, model_codes: Sequence[int], trial: int
    ) -> None:
        self.question_labels = question_labels
        self._projection, self._model_codes, self._trial = projection, model_codes, trial
        self._dirty_items = [np.arange(question_labels.item_bound)]
        self._codes, self._annotators = GrowableArray(np.int32, MISSING_CODE), GrowableArray(np.int32, MISSING_CODE)
        self._timestamps, self._value_totals = GrowableArray(np.int64, MISSING_TIMESTAMP), GrowableArray(np.int64)

    @property
    def codes(self) -> Array:
        return self._codes.get_view(len(self._projection.items))

    @property
    def timestamps(self) -> Array:
        return self._timestamps.get_view(len(self._projection.items))

    @property
    def annotators(self) -> Array:
        return self._annotators.get_view(len(self._projection.items))

    @property
    def value_totals(self) -> Array:
        """Per value code, the number of items that have it in ``codes``."""
        return self._value_totals.get_view(len(self.question_labels.label_values))

    @property
    def nbytes(self) -> int:
        return sum_nbytes(self)

    def mark_dirty(self, items: Array) -> None:
        self._dirty_items.append(items)
        if len(self._dirty_items) > _MAX_DIRTY_BATCHES:
            self._dirty_items = [find_unique(np.concatenate(self._dirty_items))]

    def refresh_labels(self) -> None:
        if not self._dirty_items:
            return
        items, self._dirty_items = find_unique(np.concatenate(self._dirty_items)), []
        old_codes = self.codes[items]
        codes, timestamps, annotators = read_model_labels(self.question_labels, items, self._model_codes, self._trial)
        self.codes[items], self.timestamps[items], self.annotators[items] = codes, timestamps, annotators
        np.add.at(self.value_totals, old_codes[old_codes != MISSING_CODE], -1)
        np.add.at(self.value_totals, codes[codes != MISSING_CODE], 1)

"""Everything that a release's checks and labels depend on, as JSON Lines. ``evidence_reader`` reads it back."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from agreegate.analysis.gate.scope import ResolvedScope, Scope
from agreegate.analysis.releases.pseudonyms import format_pseudonym
from agreegate.core import limits, timestamps
from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import TooLargeError
from agreegate.core.json_values import dump_json_lines
from agreegate.domain.changes import ABSENT_ATTRIBUTE
from agreegate.domain.question_labels import QuestionLabels
from agreegate.stats.ragged import split_into_blocks

ITEMS, LABELS, DECISIONS = "evidence/items.jsonl", "evidence/labels.jsonl", "evidence/decisions.jsonl"
DATE_PREFIX = "date:"  # followed by a guideline version, it names a field of ITEMS
MODEL_TIME = "model_timestamp"  # a field of LABELS if the policy accepts a model, in the unit of ``timestamps``
_CHARACTERS_PER_CHUNK = 2**21


class Evidence:
    """A copy of the projection's data, which stays valid after its lock is released.

    It has every version's labels on the items in scope, including withdrawn ones: they determine which items are fresh.
    """

    def __init__(self, scope: ResolvedScope) -> None:
        projection = scope.projection
        is_included = np.zeros(len(projection.items), bool)
        for labels in scope.question_label_sets:
            has_rows = labels.lengths.get_view(len(is_included)) > 0
            is_included |= (has_rows | scope.final_versions.get_labelled_mask(labels)) & scope.get_scope_mask(labels)
            if len(accepted_items := scope.get_accepted_labels(labels).items):
                # The model's checks select the human-labelled items by the model's label time, not by their own date.
                is_included |= (projection.get_label_counts(labels).pattern_codes != MISSING_CODE) & scope.strata_mask
                is_included[accepted_items] = True
        self._model_versions = scope.model_versions
        self._items = items = is_included.nonzero()[0]
        self._item_ids = list(projection.items.values)
        self._attributes = {
            name: (list(attribute.values.values), projection.get_attribute(name)[0][items])
            for name, attribute in sorted(projection.attributes.items())
            if name != ABSENT_ATTRIBUTE
        }
        for guideline_index, guideline in enumerate(projection.guidelines):
            dates = _truncate_dates(projection.get_item_dates(guideline_index)[items], scope.scope)
            unique_dates, codes = np.unique(dates, return_inverse=True)
            missing = timestamps.MISSING_TIMESTAMP
            iso_dates = [None if date == missing else timestamps.format_iso(date) for date in unique_dates.tolist()]
            self._attributes[DATE_PREFIX + guideline.version] = (iso_dates, codes)
        self._label_sets = [
            (labels, list(labels.label_values.values), *labels.get_rows(items))
            for labels in projection.question_label_sets
        ]
        self._decisions = [_copy_decisions(labels, is_included) for labels in projection.question_label_sets]
        self._is_model, self._is_counted = projection.is_model.copy(), projection.is_counted.copy()

    def list_annotators(self) -> dict[str, list[str]]:
        """Return the pseudonyms of the annotators of these items, by role."""
        has_labels = np.zeros(len(self._is_model), bool)
        for *_, rows in self._label_sets:
            has_labels[rows["annotator"]] = True
        if self._model_versions:
            has_labels[self._model_versions.related] = True
        roles = {"counted": self._is_counted, "excluded": ~self._is_counted & ~self._is_model, "models": self._is_model}
        return {
            role: list(map(format_pseudonym, (mask & has_labels).nonzero()[0].tolist())) for role, mask in roles.items()
        }

    def stream_files(self) -> dict[str, Iterator[bytes]]:
        item_ids = _encode_values(self._item_ids)
        attributes = {name: (_encode_values(values), codes) for name, (values, codes) in self._attributes.items()}
        return {
            ITEMS: _stream_lines({"item": (item_ids, self._items)} | attributes),
            LABELS: self._stream_labels(item_ids),
            DECISIONS: self._stream_decisions(item_ids),
        }

    def _stream_labels(self, item_ids: Array) -> Iterator[bytes]:
        pseudonyms = _encode_values(map(format_pseudonym, range(len(self._is_model))))
        for labels, values, items, rows in self._label_sets:
            encoded_values = _encode_values(values)
            columns = {
                "item": (item_ids, items),
                "annotator": (pseudonyms, rows["annotator"]),
                "trial": (_encode_values(range(256)), rows["trial"]),
                "label": (encoded_values, rows["answer"]),
                "counted": (encoded_values, rows["counted_code"]),
                "assisted": (_encode_values((False, True)), rows["assisted"].astype(np.uint8)),
            }
            if self._model_versions:
                is_related = np.isin(rows["annotator"], self._model_versions.related)
                times, time_codes = np.unique(rows["at"][is_related], return_inverse=True)
                codes = np.full(len(rows), MISSING_CODE)
                codes[is_related] = time_codes
                columns[MODEL_TIME] = (_encode_values(times.tolist()), codes)
            yield from _stream_lines(columns, question=labels.question.name, guideline=labels.version)

    def _stream_decisions(self, item_ids: Array) -> Iterator[bytes]:
        for (labels, values, _, _), (items, decided_codes) in zip(self._label_sets, self._decisions, strict=True):
            columns = {"item": (item_ids, items), "label": (_encode_values(values), decided_codes)}
            yield from _stream_lines(columns, question=labels.question.name, guideline=labels.version)


def _truncate_dates(dates: Array, scope: Scope) -> Array:
    """Round down to the UTC day, but not across ``scope.start`` or ``scope.end``. No check needs more precision."""
    truncated: Array = np.where(dates == timestamps.MISSING_TIMESTAMP, dates, dates - dates % timestamps.DAY)
    for bound in (scope.start, scope.end):
        if bound is not None:
            truncated[(truncated < bound) & (bound <= dates)] = bound
    return truncated


def _copy_decisions(labels: QuestionLabels, is_included: Array) -> tuple[Array, Array]:
    """Return the items that a decision froze, and their current value codes: MISSING_CODE if reopened."""
    items = np.sort(np.fromiter(labels.frozen_at, np.int64, len(labels.frozen_at)))
    items = items[is_included[items]]
    return items, labels.decided_codes.get_view(len(is_included))[items]


def _encode_values(values: Iterable[Any]) -> Array:
    """Return each value as JSON, followed by null, which MISSING_CODE indexes."""
    return np.array((dump_json_lines(values) + b"null").decode().split("\n"), object)


def _stream_lines(columns: dict[str, tuple[Array, Array]], **constants: str) -> Iterator[bytes]:
    """Yield one JSON object per row. A column is its encoded values and a code per row, so each is encoded once."""
    keys = [f",{orjson.dumps(name).decode()}:" for name in columns]
    suffix = "," + orjson.dumps(constants).decode()[1:] if constants else "}"
    line_lengths = np.full(len(next(iter(columns.values()))[1]), len("".join(keys) + suffix))
    for encoded, codes in columns.values():
        line_lengths += np.fromiter(map(len, encoded), np.int64, len(encoded)).take(codes)
    for block in split_into_blocks(line_lengths, _CHARACTERS_PER_CHUNK):
        cells = np.empty((len(line_lengths[block]), 2 * len(columns) + 1), object)
        cells[:, ::2] = np.array(["{" + keys[0][1:], *keys[1:], suffix + "\n"], object)
        for index, (encoded, codes) in enumerate(columns.values()):
            cells[:, 2 * index + 1] = encoded.take(codes[block])
        chunk = "".join(cells.ravel().tolist()).encode()
        if len(chunk) > limits.BUNDLE_LINE_BYTES and max(map(len, chunk.split(b"\n"))) > limits.BUNDLE_LINE_BYTES:
            size = limits.BUNDLE_LINE_BYTES // limits.MIB
            raise TooLargeError(t"An item's label or gold exceeds the {size} MiB that a line of a bundle can hold.")
        yield chunk

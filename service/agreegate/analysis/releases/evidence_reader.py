"""Rebuilds a projection from a bundle's evidence, so that the gate can be evaluated on it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from operator import countOf, itemgetter
from typing import Any

import numpy as np

from agreegate.analysis.releases.bundle import RECORD, Bundle, BundleIntegrityError
from agreegate.analysis.releases.evidence import DATE_PREFIX, DECISIONS, ITEMS, LABELS, MODEL_TIME
from agreegate.core import limits, timestamps
from agreegate.core.arrays import (
    MISSING_CODE,
    Array,
    EncodedColumn,
    ValueEncoder,
    find_unique,
    group_rows,
)
from agreegate.core.errors import InvalidInputError
from agreegate.core.json_values import freeze_value
from agreegate.core.pagination import Json
from agreegate.core.validation import load_document
from agreegate.domain.changes import Annotator, AttributeUpdate, Changes, Decision, Guideline, LabelRows
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels, build_label_keys
from agreegate.domain.question_schema import QuestionSchema

_ROLES = {
    "counted": Annotator(),
    "excluded": Annotator(excluded=True),
    "models": Annotator("model", kind_declared=True),
}

# The evidence gives each counted label and no label times, so this timestamp is later than any row's.
_PARTLY_EXCLUDED = Annotator(excluded=True, excluded_from=2**62)


@contextmanager
def wrap_parse_errors(name: str) -> Iterator[None]:
    """Convert any error from parsing the untrusted member ``name`` to a BundleIntegrityError."""
    try:
        yield
    except (InvalidInputError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        detail = f"{type(error).__name__}: {error!s:.200}"
        raise BundleIntegrityError(f"{name} is not as a release writes it ({detail}).") from None


def restore_projection(bundle: Bundle, record: Json) -> Projection:
    projection = Projection()
    with wrap_parse_errors(RECORD):
        projection.apply_changes(_read_settings(record), record["position"])
    with wrap_parse_errors(ITEMS):
        columns = _read_columns(bundle.iter_records(ITEMS))
        dates = _pop_dates(projection, columns, record["format"])
        projection.apply_changes(_read_items(columns), record["position"])
    for name, read_changes in ((DECISIONS, _read_decisions), (LABELS, _read_labels)):
        with wrap_parse_errors(name):
            projection.apply_changes(read_changes(projection, bundle.iter_records(name), dates), record["position"])
    return projection


def _read_settings(record: Json) -> Changes:
    changes = Changes()
    for guideline in record["guidelines"]:
        questions = tuple(load_document(QuestionSchema(), question) for question in guideline["questions"])
        changes.guidelines.append(Guideline(guideline["version"], questions, position=guideline["position"]))  # type: ignore[arg-type]
    partly_excluded = set(record.get("partly_excluded", ()))
    for role, details in _ROLES.items():
        for name in record["annotators"][role]:
            is_partly_excluded = role == "counted" and name in partly_excluded
            changes.annotator_details[len(changes.annotators)] = _PARTLY_EXCLUDED if is_partly_excluded else details
            changes.annotators.append(name)
    if len(set(changes.annotators)) < len(changes.annotators):
        raise ValueError("an annotator is listed twice")
    return changes


def _read_columns(batches: Iterator[list[Json]]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for batch in batches:
        columns = columns or {name: [] for name in batch[0]}
        for name, column in columns.items():
            column += _read_values(batch, name)
    return columns


def _pop_dates(projection: Projection, columns: dict[str, list[Any]], bundle_format: int) -> list[Array]:
    """Return guideline item's date per guideline version, for its labels and decisions. Format 1 has no dates."""
    if bundle_format == 1:
        return [np.zeros(len(columns["item"]), np.int64)] * len(projection.guidelines)
    dates = []
    for guideline in projection.guidelines:
        column = EncodedColumn.from_values(columns.pop(DATE_PREFIX + guideline.version))
        unique_dates = np.array([*map(timestamps.parse_iso, column.values), timestamps.MISSING_TIMESTAMP], np.int64)
        dates.append(unique_dates.take(column.codes))
    return dates


def _read_items(columns: dict[str, list[Any]]) -> Changes:
    items = columns.pop("item")
    if len(set(items)) < len(items):
        raise ValueError("an item is listed twice")
    attributes = [
        AttributeUpdate(name, np.arange(len(items)), EncodedColumn.from_values(column))
        for name, column in columns.items()
    ]
    return Changes(items=items, attributes=attributes)


def _read_decisions(projection: Projection, batches: Iterator[list[Json]], dates: list[Array]) -> Changes:
    decisions, item_codes = [], _index_ids(projection.items)
    for batch in batches:
        items, values = _read_codes(batch, "item", item_codes), _read_values(batch, "label")
        for labels, rows in _group_by_question(projection, batch):
            for item, code in zip(items[rows].tolist(), _encode_values(labels, values, rows).tolist(), strict=True):
                # A reopened item was decided once, which froze its labels.
                date = int(dates[labels.guideline_index][item])
                decisions += [Decision(labels.id, item, value_code, date) for value_code in (max(code, 0), code)]
    return Changes(decisions=decisions)


def _read_labels(projection: Projection, batches: Iterator[list[Json]], dates: list[Array]) -> Changes:
    tables, timestamp_chunks = defaultdict(list), defaultdict(list)
    item_codes, annotator_codes = _index_ids(projection.items), _index_ids(projection.annotators)
    for batch in batches:
        keys = (_read_codes(batch, "item", item_codes), _read_codes(batch, "annotator", annotator_codes))
        trial, assisted = (np.fromiter(map(itemgetter(name), batch), np.int32) for name in ("trial", "assisted"))
        value_columns = (_read_values(batch, "label"), _read_values(batch, "counted"))
        model_times = _read_model_times(batch, projection.is_model[keys[1]])
        for labels, rows in _group_by_question(projection, batch):
            columns = [column[rows] for column in (*keys, trial, assisted)]
            columns += [_encode_values(labels, values, rows) for values in value_columns]
            tables[labels].append(np.stack(columns, dtype=np.int32))
            item_dates = dates[labels.guideline_index][columns[0]]
            has_time = model_times[rows] != timestamps.MISSING_TIMESTAMP
            timestamp_chunks[labels].append(np.where(has_time, model_times[rows], item_dates))
    label_rows = [
        _build_label_rows(projection, labels, np.concatenate(chunks, axis=1), np.concatenate(timestamp_chunks[labels]))
        for labels, chunks in tables.items()
    ]
    return Changes(labels=label_rows)


def _read_model_times(batch: list[Json], is_model: Array) -> Array:
    """Return each row's MODEL_TIME, or MISSING_TIMESTAMP if it has none or ``is_model`` is False for it."""
    times = np.full(len(batch), timestamps.MISSING_TIMESTAMP, np.int64)
    cells = (batch[index].get(MODEL_TIME) for index in is_model.nonzero()[0].tolist())
    times[is_model] = np.fromiter((timestamps.MISSING_TIMESTAMP if cell is None else cell for cell in cells), np.int64)
    return times


def _build_label_rows(projection: Projection, labels: QuestionLabels, table: Array, row_dates: Array) -> LabelRows:
    """Return a row for each current label, then one for each that a decision or an exclusion keeps counted."""
    item, annotator, trial, _, current, counted = table
    if not 1 <= trial.min() <= trial.max() <= limits.TRIALS:
        raise ValueError("a trial is out of range")
    if len(find_unique(build_label_keys(item, annotator, trial))) < len(item):
        raise ValueError("a label is listed twice")
    is_frozen = current != counted
    if not labels.frozen_at.keys() >= set(item[is_frozen & ~projection.is_partly_excluded[annotator]].tolist()):
        raise ValueError("a label differs from the one counted, on an item that was never decided")
    item, annotator, trial, assisted = np.concatenate((table[:4], table[:4, is_frozen]), axis=1)
    codes, zeros = np.concatenate((current, counted[is_frozen])), np.zeros(len(item), np.int32)
    is_current, is_counted = np.arange(len(item)) < len(current), np.concatenate((~is_frozen, is_frozen[is_frozen]))
    dates = np.concatenate((row_dates, row_dates[is_frozen]))
    # An item without a counted label has no date, and MISSING_TIMESTAMP would remove its rows.
    dates[dates == timestamps.MISSING_TIMESTAMP] = 0
    return LabelRows(labels.id, item, annotator, trial, codes, dates, zeros, is_current, is_counted, assisted > 0)


def _read_values(batch: list[Json], name: str) -> list[Any]:
    values = list(map(itemgetter(name), batch))
    return list(map(freeze_value, values)) if list in set(map(type, values)) else values


def _index_ids(encoder: ValueEncoder[str]) -> dict[str, int]:
    """Return each id's code. A dictionary is several times faster than ``encoder.get_code``."""
    return dict(zip(encoder.values, range(len(encoder)), strict=True))


def _read_codes(batch: list[Json], name: str, codes_by_id: dict[str, int]) -> Array:
    ids = list(map(itemgetter(name), batch))
    try:
        return np.fromiter(map(codes_by_id.__getitem__, ids), np.int64, len(ids))
    except KeyError as error:
        raise ValueError(f"the {name} {error.args[0]!r} is not listed") from None


def _group_by_question(projection: Projection, batch: list[Json]) -> list[tuple[QuestionLabels, Array | slice]]:
    get_key = itemgetter("question", "guideline")
    first_key = get_key(batch[0])
    if countOf(map(get_key, batch), first_key) == len(batch):  # a release writes one question after another
        return [(projection.get_question_labels(*first_key), slice(None))]
    keys = EncodedColumn.from_values(map(get_key, batch))
    return [(projection.get_question_labels(*keys.values[code]), rows) for code, rows in group_rows(keys.codes)]


def _encode_values(labels: QuestionLabels, cells: list[Any], rows: Array | slice) -> Array:
    """Return the value codes of ``cells[rows]``, adding new values to ``labels.label_values``."""
    selected_cells = cells[rows] if isinstance(rows, slice) else map(cells.__getitem__, rows.tolist())
    column, encoder = EncodedColumn.from_values(selected_cells), labels.label_values
    values = list(map(labels.question.parse_value, column.values))
    encoder.add_values([value for value in dict.fromkeys(values) if encoder.get_code(value) == MISSING_CODE])
    return column.map_codes(list(map(encoder.get_code, values)))

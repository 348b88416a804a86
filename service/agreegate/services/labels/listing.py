"""Lists and exports current labels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn, decode_codes, find_runs, find_unique
from agreegate.core.exports import FIRST_BATCH_LENGTH, choose_batch_length
from agreegate.core.pagination import Listing, Page
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.selection import Filters, build_strata_mask, get_annotator_codes
from agreegate.ingest.files.text_labels import EXPORT_FIELDS, escape_apostrophes
from agreegate.services.exporting import stream_export
from agreegate.services.labels.results import CurrentLabel
from agreegate.storage.item_texts import read_texts
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore

_CHUNK_ROWS = 10_000
_TEXTS_PER_QUERY = 500  # fewer if they are long, since a text can have 100,000 characters


@dataclass(frozen=True)
class _LabelSubset:
    """Current labels of one question and version, sorted by item, annotator and trial."""

    labels: QuestionLabels
    item: Array  # shape (row_count,), as is ``rows``
    rows: Array

    def __getitem__(self, row_slice: slice) -> _LabelSubset:
        return replace(self, item=self.item[row_slice], rows=self.rows[row_slice])


def list_labels(project: ProjectSnapshot, filters: Filters, item: str | None, page: Page) -> Listing[CurrentLabel]:
    """List labels by version and question, then by item in order of arrival."""
    projection, keys, items = project.projection, project.projection.stratum_keys, None
    if item is not None:
        items = np.array([code for code in [projection.items.get_code(item)] if code != MISSING_CODE], int)
    attributes = _get_attributes(projection)
    results: list[CurrentLabel] = []
    total = 0
    for labels in projection.list_question_labels(filters.question, filters.guideline):
        if items is None and not filters.annotators and not filters.strata:
            subset, count = _slice_labels(labels, page.skip_rows(total))
        else:
            matches = _filter_labels(projection, labels, filters, items)
            subset, count = matches[page.skip_rows(total)], len(matches.item)
        total += count
        texts = project.get_texts(find_unique(subset.item).tolist())
        for row in _iterate_rows(projection, subset, attributes, map(texts.get, subset.item.tolist())):
            item_id, annotator, label, question, guideline, trial, labeled_at, kind, text, group, sample, *values = row
            results.append(
                CurrentLabel(
                    item=item_id,
                    annotator=annotator,
                    label=label,
                    question=question,
                    guideline=guideline,
                    trial=trial,
                    labeled_at=labeled_at,
                    annotator_kind=kind,
                    group=group,
                    sample=sample or "random",
                    strata={key: value for key, value in zip(keys, values, strict=True) if value is not None},
                    text=text,
                )
            )
    return page.wrap_results(results, total)


def export_labels(
    store: ProjectStore, slug: str, filters: Filters, format: str, as_of: int | None = None
) -> Iterator[bytes]:
    """Stream an importable file, including gold. It is a consistent snapshot, but does not block writers."""
    with store.get_snapshot(slug, as_of) as project:
        projection = project.projection
        label_sets = projection.list_question_labels(filters.question, filters.guideline)
        subsets = [_filter_labels(projection, labels, filters) for labels in label_sets]
        attributes = {name: _copy_column(column) for name, column in _get_attributes(projection).items()}
        position, names = projection.position, {labels.question.name for labels in label_sets}
        gold = {name: _copy_column(_get_attribute(projection, f"gold:{name}")) for name in names}

    def generate_texts(row_items: Array) -> Iterator[str | None]:
        run_starts, row_counts = find_runs(row_items)
        start, item_count = 0, FIRST_BATCH_LENGTH
        while len(items := row_items[run_starts[start : start + item_count]]):
            with store.database.open_connection() as db:
                texts = read_texts(db, project.id, items.tolist(), position)
            yield from map(texts.get, items.repeat(row_counts[start : start + item_count]).tolist())
            start += item_count
            item_count = choose_batch_length(item_count, sum(map(len, texts.values())), _TEXTS_PER_QUERY)

    def generate_rows() -> Iterator[tuple[Any, ...]]:
        for subset in subsets:
            build_cell, gold_column = (
                subset.labels.question.label_type.build_export_cell,
                gold[subset.labels.question.name],
            )
            columns = attributes | {"gold": EncodedColumn(list(map(build_cell, gold_column.values)), gold_column.codes)}
            for start in range(0, len(subset.item), _CHUNK_ROWS):
                chunk = subset[start : start + _CHUNK_ROWS]
                rows = _iterate_rows(projection, chunk, columns, generate_texts(chunk.item), build_cell)
                is_verbatim = format == "csv" and subset.labels.question.label_type.is_structured
                yield from map(escape_apostrophes, rows) if is_verbatim else rows

    return stream_export(store, slug, format, (*EXPORT_FIELDS, "text", *attributes, "gold"), generate_rows())


def _get_attributes(projection: Projection) -> dict[str, EncodedColumn]:
    names = ("group", "sample", *(f"stratum:{key}" for key in projection.stratum_keys))
    return {name: _get_attribute(projection, name) for name in names}


def _get_attribute(projection: Projection, name: str) -> EncodedColumn:
    codes, values = projection.get_attribute(name)
    return EncodedColumn(values.values, codes)


def _copy_column(column: EncodedColumn) -> EncodedColumn:
    return EncodedColumn(column.values, column.codes.copy())


def _iterate_rows(
    projection: Projection,
    subset: _LabelSubset,
    attributes: dict[str, EncodedColumn],
    texts: Iterable[str | None],
    build_cell: Callable[[Any], Any] | None = None,
) -> Iterator[Any]:
    """Yield the ``EXPORT_FIELDS`` of each label, its entry in ``texts``, then ``attributes``."""
    labels, rows = subset.labels, subset.rows
    values = decode_codes(labels.label_values.values, rows["answer"])
    return zip(
        decode_codes(projection.items.values, subset.item),
        decode_codes(projection.annotators.values, rows["annotator"]),
        map(build_cell, values) if build_cell else values,
        [labels.question.name] * len(rows),
        [labels.version] * len(rows),
        rows["trial"].tolist(),
        timestamps.format_iso_array(rows["at"]),
        [projection.annotator_details[annotator].kind for annotator in rows["annotator"].tolist()],
        texts,
        *(decode_codes(attribute.values, attribute.codes[subset.item]) for attribute in attributes.values()),
        strict=True,
    )


def _filter_labels(
    projection: Projection, labels: QuestionLabels, filters: Filters, items: Array | None = None
) -> _LabelSubset:
    if filters.strata:
        in_strata = build_strata_mask(projection, filters.strata)
        items = in_strata.nonzero()[0] if items is None else items[in_strata[items]]
    item, rows = labels.get_rows(items)
    mask = rows["answer"] != MISSING_CODE
    if filters.annotators:
        mask &= np.isin(rows["annotator"], get_annotator_codes(projection, filters.annotators))
    indices = mask.nonzero()[0]
    return _LabelSubset(labels, item.take(indices), rows.take(indices))


def _slice_labels(labels: QuestionLabels, row_slice: slice) -> tuple[_LabelSubset, int]:
    """Return ``row_slice`` of the unfiltered labels, and their total count. Reads only the items in the slice."""
    ends = labels.active_lengths.get_view(labels.item_bound).cumsum()
    first, last = ends.searchsorted([row_slice.start, row_slice.stop], side="right")
    item, rows = labels.get_rows(np.arange(first, last + 1))
    has_value = rows["answer"] != MISSING_CODE
    offset = int(ends[first - 1]) if first else 0
    subset = _LabelSubset(labels, item[has_value], rows[has_value])[row_slice.start - offset : row_slice.stop - offset]
    return subset, int(ends[-1]) if len(ends) else 0

"""Listing and exporting disputes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from functools import partial
from itertools import chain

import numpy as np

from agreegate.analysis.review.model_cache import get_model
from agreegate.analysis.review.queue import DisputeFilter, Queue
from agreegate.core import limits
from agreegate.core.json_values import dump_json_lines
from agreegate.core.pagination import EVERYTHING, Page
from agreegate.domain.projection import Projection
from agreegate.services.exporting import stream_export
from agreegate.services.review.dispute_columns import (
    EXPORT_COLUMNS,
    EXPORT_SUMMARY_LENGTH,
    MODEL_COLUMNS,
    DisputeColumns,
)
from agreegate.services.review.results import Dispute, DisputePage
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore

_FIT_TIMEOUT_SECONDS = 2  # after which a page omits Dawid-Skene's suggestions
_CHUNK_ROWS = 2_000


class QueueSlice:
    """A slice of a queue. It is built under the project's lock, and described outside it."""

    def __init__(self, project: ProjectSnapshot, queue: Queue, window: slice) -> None:
        self._project, self.position = project, project.projection.position
        self._groups = [(disputes, get_model(selection)) for selection, disputes in queue.take_slice(window)]
        self.disputes = [disputes for disputes, _ in self._groups]
        self.size = sum(len(disputes.items) for disputes in self.disputes)

    def wait_for_fits(self, timeout: float | None = _FIT_TIMEOUT_SECONDS) -> bool:
        """Wait up to ``timeout`` seconds for the models that are being fitted, and return whether all are ready."""
        return not wait([model for _, model in self._groups if model], timeout).not_done

    def to_documents(self, store: ProjectStore, start: int = 0, stop: int = EVERYTHING.limit) -> list[Dispute]:
        return self.describe_range(store, start, stop, DisputeColumns.iterate_documents)

    def describe_range[T](
        self, store: ProjectStore, start: int, stop: int, describe: Callable[[DisputeColumns], Iterable[T]]
    ) -> list[T]:
        """Return the result of ``describe`` for each dispute whose rank is in ``range(start, stop)``, in order."""
        by_rank: dict[int, T] = {}
        with store.database.open_connection() as db:
            project = ProjectSnapshot(
                db, self._project.id, self._project.slug, self._project.name, self._project.projection
            )
            for disputes, future in self._groups:
                if len(rows := np.arange(*disputes.ranks.searchsorted([start, stop]))):
                    model = future.result() if future and future.done() else None
                    columns = DisputeColumns(project, self.position, disputes, rows, model)
                    by_rank.update(zip(disputes.ranks[rows].tolist(), describe(columns), strict=True))
        return [by_rank[rank] for rank in sorted(by_rank)]


def list_disagreements(
    store: ProjectStore, slug: str, dispute_filter: DisputeFilter, page: Page, as_of: int | None = None
) -> DisputePage:
    """It takes the project's lock, so do not call it inside a snapshot."""
    with store.get_snapshot(slug, as_of) as project:
        queue = Queue(project.projection, dispute_filter)
        queue_slice, total = QueueSlice(project, queue, page.window), len(queue)
    is_ready = queue_slice.wait_for_fits()
    listing = page.wrap_results(queue_slice.to_documents(store), total)
    return {**listing, "position": queue_slice.position, "fitting": not is_ready}


def export_disagreements(
    store: ProjectStore, slug: str, dispute_filter: DisputeFilter, format: str, as_of: int | None = None
) -> Iterator[bytes]:
    """Return the whole queue in one of ``exports.FORMATS``, in chunks. JSON Lines has the API's fields."""
    with store.get_snapshot(slug, as_of) as project:
        queue_slice = QueueSlice(project, Queue(project.projection, dispute_filter), EVERYTHING.window)
        keys = project.projection.stratum_keys
        max_id_length = max(map(len, project.projection.annotators.values), default=0)
    queue_slice.wait_for_fits(None)
    starts = range(0, queue_slice.size, _CHUNK_ROWS)
    if format == "jsonl":
        return (dump_json_lines(queue_slice.to_documents(store, start, start + _CHUNK_ROWS)) for start in starts)
    build_rows = partial(DisputeColumns.iterate_rows, stratum_keys=keys)
    rows = chain.from_iterable(
        queue_slice.describe_range(store, start, start + _CHUNK_ROWS, build_rows) for start in starts
    )
    columns = (*EXPORT_COLUMNS, *(MODEL_COLUMNS if dispute_filter.model else ()), *(f"stratum:{key}" for key in keys))
    max_label_count = max(
        (int(group.ratings.lists.lengths.max(initial=0)) for group in queue_slice.disputes), default=0
    )
    max_entry_length = max_id_length + max(limits.NAME_LENGTH, EXPORT_SUMMARY_LENGTH) + len(": ; ")
    return stream_export(store, slug, format, columns, rows, max_label_count * max_entry_length)


def get_scale_names(projection: Projection) -> dict[tuple[str, str], str]:
    """Return the name of the scale of each (question, guideline version)."""
    return {(labels.question.name, labels.version): labels.question.scale for labels in projection.question_label_sets}

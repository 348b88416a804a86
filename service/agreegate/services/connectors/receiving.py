"""Stores the events of a webhook or a tool's export."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from agreegate.core.errors import ConflictError
from agreegate.core.messages import Message
from agreegate.domain.projection import Projection
from agreegate.ingest.connectors.chunking import iterate_chunks
from agreegate.ingest.connectors.conditional_controls import reject_conditional_controls
from agreegate.ingest.connectors.diff import HistoryDiff, apply_diff, diff_histories
from agreegate.ingest.connectors.events import CONFIG_FIELDS, EventBatch
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.ingest.connectors.redeliveries import plan_redeliveries
from agreegate.ingest.connectors.traces.base import TraceListing
from agreegate.ingest.connectors.traces.histories import ListingApplier
from agreegate.services.connectors import feeds, held_labels
from agreegate.services.connectors.settings import load_mapping, load_settings, record_batch_settings, record_trace_sync
from agreegate.services.connectors.stored_histories import StoredHistorySet
from agreegate.services.labels.recording import build_receipt
from agreegate.services.labels.results import Receipt
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.unchanged_rows import has_revertible_import


def receive_events(
    writer: ProjectWriter,
    batches: list[EventBatch],
    mapping: Mapping | None = None,
    version: str | None = None,
    dry_run: bool = False,
    *,
    is_admin: bool = False,
) -> Receipt:
    """``batches`` are from one tool. ``mapping`` defaults to the stored one, ``version`` to the one in effect.

    Without ``is_admin``, local gold and labelled items' strata are kept.
    """
    writer.projection.get_guideline_index(version)
    return store_events(writer, complete_batches(writer, batches), mapping, version, dry_run, is_admin=is_admin)


def complete_batches(project: ProjectSnapshot, batches: list[EventBatch]) -> list[EventBatch]:
    """Add the stored labeling configuration to batches that lack it. Raise InvalidInputError if one needs it."""
    if not any(batch.tasks and batch.visibility is None for batch in batches):
        return batches
    stored = load_settings(project.db, project.slug, batches[0].tool)
    config = {name: stored[name] for name in CONFIG_FIELDS if name in stored}
    batches = [
        replace(batch, **{name: value for name, value in config.items() if getattr(batch, name) is None})
        for batch in batches
    ]
    questions = (labels.question for labels in project.projection.question_label_sets)
    names = dict.fromkeys(question.name for question in questions if question.label_type.is_multi_category)
    advice = Message("Store the labeling configuration on the Connect a tool page, or as the setting 'label_config'.")
    reject_conditional_controls(batches, names, advice)
    return batches


def store_events(
    writer: ProjectWriter,
    batches: list[EventBatch],
    mapping: Mapping | None = None,
    version: str | None = None,
    dry_run: bool = False,
    *,
    is_admin: bool = False,
    limits_withdrawals: bool = False,
    other_sources: Iterable[str] = (),
    on_chunk: Callable[[StoredHistorySet, list[EventBatch]], None] | None = None,
) -> Receipt:
    """As ``receive_events``, for completed ``batches``. ``other_sources`` are those of tasks that a sync omitted.

    ``on_chunk`` is called with each part of ``batches`` once it is stored, and with its histories.
    """
    tool = writer.summary["tool"] = batches[0].tool
    mapping = mapping or load_mapping(writer, tool)
    limit = _WithdrawalLimit(writer.projection) if limits_withdrawals else None
    counts, growth = Counter[str](), Counter(dict.fromkeys(other_sources, 0))
    for history_set, chunk in iterate_chunks(batches, mapping, lambda: StoredHistorySet(writer, tool, is_admin)):
        growth.subtract(history_set.count_annotations())
        for batch in chunk:
            history_set.apply_events(batch, mapping, version)
        growth.update(history_set.count_annotations())
        diff = diff_histories(history_set)
        if limit and not limit.admit_diff(history_set, diff):
            continue
        counts.update(apply_diff(history_set, diff, None) if dry_run else _store_diff(history_set, diff))
        if on_chunk:
            on_chunk(history_set, chunk)
    if limit:
        limit.raise_if_exceeded()
    if not dry_run:
        feeds.record_feed_counts(writer, batches, growth)
        record_batch_settings(writer, batches)
    return build_receipt(counts, writer.projection.position)


def receive_traces(
    writer: ProjectWriter, tool: str, listing: TraceListing, source: str, position: int, force: bool
) -> Receipt:
    """Store a tracing tool's ``listing`` of ``source``, which began when the project was at ``position``."""
    history_set = StoredHistorySet(writer, tool, is_admin=True)
    known_ids = history_set.list_live_tasks(source, position)
    ListingApplier(history_set, source, position).apply_listing(listing, load_mapping(writer, tool), known_ids)
    diff = diff_histories(history_set)
    if not force:
        limit = _WithdrawalLimit(writer.projection)
        limit.admit_diff(history_set, diff)
        limit.raise_if_exceeded()
    counts = _store_diff(history_set, diff)
    record_trace_sync(writer, tool, [score["name"] for trace in listing["traces"] for score in trace["scores"]])
    return build_receipt(counts, writer.projection.position)


def _store_diff(history_set: StoredHistorySet, diff: HistoryDiff) -> dict[str, int]:
    writer, tool = history_set.writer, history_set.tool
    if history_set.redelivered_uids and has_revertible_import(writer):
        writer.append_changes(plan_redeliveries(history_set, tool, diff))
    counts = apply_diff(history_set, diff, writer.append_changes)
    history_set.save_histories()
    held_labels.record_held(writer, tool, diff)
    return counts


class _WithdrawalLimit:
    """A sync can withdraw a tenth of the labels that the project had before it."""

    def __init__(self, projection: Projection) -> None:
        lengths = (labels.active_lengths.get_view(labels.item_bound) for labels in projection.question_label_sets)
        self._label_count, self._withdrawn_count = sum(int(item_lengths.sum()) for item_lengths in lengths), 0

    @property
    def _is_exceeded(self) -> bool:
        return 10 * self._withdrawn_count > self._label_count

    def admit_diff(self, history_set: StoredHistorySet, diff: HistoryDiff) -> bool:
        """Count the withdrawals of ``diff``, and return whether all so far are within the limit."""
        if any("annotator" in row and row["label"] is None for row in diff.labels):
            self._withdrawn_count += apply_diff(history_set, diff, None)["withdrawn"]
        return not self._is_exceeded

    def raise_if_exceeded(self) -> None:
        withdrawn_count, label_count = self._withdrawn_count, self._label_count
        if self._is_exceeded:
            raise ConflictError(
                t"This sync would withdraw {withdrawn_count:,} of the project's {label_count:,} labels, which is over "
                t"a tenth, so nothing was stored. If that is intended, run 'agreegate sync --force' or pass "
                t"force=true.",
                withdrawn=withdrawn_count,
                labels=label_count,
            )

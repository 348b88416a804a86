"""Assigns the current guideline version to labels that have neither a time nor a version."""

from dataclasses import replace

from agreegate.core.messages import Message
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.projection import Projection
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.options import ReadOptions, ReadResult
from agreegate.ingest.files.table import fill_missing, get_filled_mask


def assign_current_version(projection: Projection, result: ReadResult, options: ReadOptions) -> ReadOptions:
    """Update ``result``, with a note if any label is affected. Return the options for its event batches."""
    if options.guideline or len(projection.guidelines) == 1:
        return options
    version = projection.guidelines[projection.get_guideline_index()].version
    tasks = (task for batch in result.event_batches for task in batch.tasks)
    are_events_undated = {not annotation.id for task in tasks for annotation in task.annotations} == {True}
    has_undated_rows = result.batch is not None and _fill_undated_rows(result.batch, version)
    if has_undated_rows or are_events_undated:
        result.notes.append(Message(t"Labels without a date count under the current guideline version, {version!r}."))
    return replace(options, guideline=version) if are_events_undated else options


def _fill_undated_rows(batch: Batch, version: str) -> bool:
    """Return whether ``batch`` had a label without a time or a version."""
    is_undated = get_filled_mask(batch.annotator)
    if batch.labeled_at is not None:
        is_undated &= batch.labeled_at == MISSING_TIMESTAMP
    if batch.guideline is not None:
        is_undated &= ~get_filled_mask(batch.guideline)
    if not is_undated.any():
        return False
    batch.guideline = fill_missing(batch.guideline, version, is_undated)
    return True

"""Reads files, then stores them atomically."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from agreegate.core.errors import format_names
from agreegate.core.messages import Message
from agreegate.ingest.batch import Batch
from agreegate.ingest.connectors.chunking import iterate_chunks
from agreegate.ingest.connectors.diff import diff_histories
from agreegate.ingest.connectors.events import list_controls
from agreegate.ingest.connectors.history_set import HistorySet
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.ingest.connectors.question_matching import describe_unread_question
from agreegate.ingest.file_projection import describe_dropped_objects
from agreegate.ingest.files.column_catalog import ColumnCatalog
from agreegate.ingest.files.decoding import suggest_encoding
from agreegate.ingest.files.joining import concatenate_batches, reject_row_numbers
from agreegate.ingest.files.options import ReadOptions, ReadResult
from agreegate.ingest.files.reader import FileContent, disable_gc, read_files
from agreegate.ingest.files.upload_estimates import estimate_import_bytes
from agreegate.ingest.gold import plan_gold
from agreegate.ingest.item_attributes import plan_models
from agreegate.ingest.planner import WritePlan, plan_write
from agreegate.ingest.preview import build_preview
from agreegate.ingest.protection import ProtectedEdits, filter_attributes
from agreegate.services.connectors.receiving import receive_events
from agreegate.services.connectors.settings import load_mapping
from agreegate.services.labels.import_log import begin_import, record_import
from agreegate.services.labels.recording import build_receipt
from agreegate.services.labels.results import ImportDetails, ImportReceipt, Receipt
from agreegate.services.labels.text_conflicts import find_text_conflicts, reject_text_conflicts
from agreegate.services.labels.undated import assign_current_version
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore


@dataclass(frozen=True, kw_only=True)
class ImportMode:
    dry_run: bool = False
    replace_text: bool = False
    is_admin: bool = False
    defaults_to_current_version: bool = False  # for undated labels, which are otherwise rejected as ambiguous


def import_files(
    store: ProjectStore,
    slug: str,
    files: Sequence[tuple[str, FileContent]],
    options: ReadOptions,
    mode: ImportMode,
    *,
    catalog: ColumnCatalog | None = None,
    verify_preview: Callable[[ImportReceipt], None] | None = None,
) -> ImportReceipt:
    """Import ``files``, given as (name, content). With ``mode.dry_run``, add a preview and store nothing.

    ``catalog`` receives the files' columns even if this raises. ``verify_preview`` receives the dry run's receipt
    under the write lock, and raises to cancel the import.
    """
    with store.heavy_jobs.admit_job(estimate_import_bytes(files, options.format), slug):
        # In a call of its own, so that the parsed rows are freed before the next job is admitted.
        return _run_import(store, slug, files, options, mode, catalog, verify_preview)


def _run_import(
    store: ProjectStore,
    slug: str,
    files: Sequence[tuple[str, FileContent]],
    options: ReadOptions,
    mode: ImportMode,
    catalog: ColumnCatalog | None,
    verify_preview: Callable[[ImportReceipt], None] | None,
) -> ImportReceipt:
    options = add_project_questions(store, slug, options)
    catalog = catalog or (ColumnCatalog() if mode.dry_run or verify_preview else None)
    # Parsed before the write lock is taken, so that webhooks wait as little as possible.
    result = read_files(files, options, catalog)
    if mode.dry_run and not verify_preview and result.batch is not None and not result.event_batches:
        with suggest_encoding(result.notes), store.get_snapshot(slug) as project:
            if mode.defaults_to_current_version:
                assign_current_version(project.projection, result, options)
            plan, details = check_batch(project, result.batch, result.notes, mode)
            receipt = build_receipt(plan.count_outcomes(), project.projection.position)
        preview = _build_import_receipt(result, receipt, details, result.ignored_columns)
        return {**preview, "columns": catalog.list_columns() if catalog else []}
    return _store_result(store, slug, [name for name, _ in files], result, options, mode, catalog, verify_preview)


def _store_result(
    store: ProjectStore,
    slug: str,
    file_names: list[str],
    result: ReadResult,
    options: ReadOptions,
    mode: ImportMode,
    catalog: ColumnCatalog | None,
    verify_preview: Callable[[ImportReceipt], None] | None,
) -> ImportReceipt:
    with suggest_encoding(result.notes), store.begin_write(slug, "import", is_bulk=True) as writer:
        if mode.defaults_to_current_version:
            options = assign_current_version(writer.projection, result, options)
        if mode.dry_run or verify_preview:
            preview = _import_result(
                writer, replace(result, notes=[*result.notes]), options, replace(mode, dry_run=True)
            )
            preview["columns"] = catalog.list_columns() if catalog else []
            if verify_preview:
                verify_preview(preview)
            if mode.dry_run:
                return preview
        if result.batch is not None:  # a dry run lists the ids instead
            reject_row_numbers(result.batch)
        import_id = begin_import(writer)
        receipt = _import_result(writer, result, options, mode)
        record_import(writer, file_names, receipt)
        return {**receipt, "import_id": import_id}


def add_project_questions(store: ProjectStore, slug: str, options: ReadOptions) -> ReadOptions:
    with store.get_snapshot(slug) as project:
        questions = tuple(labels.question for labels in reversed(project.projection.question_label_sets))
    return replace(options, questions=questions)


def _import_result(writer: ProjectWriter, result: ReadResult, options: ReadOptions, mode: ImportMode) -> ImportReceipt:
    """Append to ``result.notes``. Unless it is a dry run, this can release ``result.batch``."""
    ignored_columns = result.ignored_columns
    if result.batch is not None and not result.event_batches:
        plan, details = check_batch(writer, result.batch, result.notes, mode)
        counts, changes = plan.count_outcomes(), plan.changes
        if not mode.dry_run:
            del plan  # with the batch, so that only the changes are held while they are stored
            result.batch = None
            writer.consume_changes(changes)
        receipt = build_receipt(counts, writer.projection.position)
    else:
        receipt, details = _import_exports(writer, result, options, mode)
        controls = list_controls(result.event_batches)
        ignored_columns = ignored_columns + [name for name in controls if name not in options.question_names]
        questions = {name: question for events in result.event_batches for name, question in events.questions.items()}
        result.notes += [describe_unread_question(questions[name]) for name in ignored_columns if name in questions]
    return _build_import_receipt(result, receipt, details, ignored_columns)


def _build_import_receipt(
    result: ReadResult, receipt: Receipt, details: ImportDetails, ignored_columns: list[str]
) -> ImportReceipt:
    if receipt["dropped_objects"]:
        result.notes.append(describe_dropped_objects(receipt["dropped_objects"]))
    return {
        **receipt,
        **details,
        "import_id": None,
        "format": result.format,
        "ignored_columns": ignored_columns,
        "notes": result.notes,
    }


def check_batch(
    project: ProjectSnapshot, batch: Batch, notes: list[str], mode: ImportMode
) -> tuple[WritePlan, ImportDetails]:
    """Plan ``batch`` and append to ``notes``, or raise InvalidInputError, ForbiddenError or ConflictError."""
    projection = project.projection
    plan = plan_write(projection, batch, *project.get_next_commit(), ProtectedEdits.from_admin_flag(mode.is_admin))
    conflicts = find_text_conflicts(project, plan.changes.texts)
    if not (mode.dry_run or mode.replace_text):
        reject_text_conflicts(project, conflicts)
    if ids := [projection.items[item] for item in conflicts]:
        notes.append(Message(t"The project knows some of these ids with another text: {format_names(ids, 5)}."))
        if not mode.replace_text:
            notes.append(Message("The import will be rejected unless `replace_text=true` overwrites those texts."))
    details: ImportDetails = {"superseded": plan.count_superseded()}
    if mode.dry_run:
        details["preview"] = build_preview(projection, batch, plan, ids)
    return plan, details


@disable_gc()
def _import_exports(
    writer: ProjectWriter, result: ReadResult, options: ReadOptions, mode: ImportMode
) -> tuple[Receipt, ImportDetails]:
    event_batches, projection = result.event_batches, writer.projection
    projection.get_guideline_index(options.guideline)
    mapping = load_mapping(writer, event_batches[0].tool).replace_columns(options.columns, options.strata)
    details: ImportDetails = {"superseded": 0}
    model_changes = plan_models(projection, result.model_ids)
    if result.batch is not None:  # an export that was also read as rows, which have line numbers for errors
        _, details = check_batch(writer, result.batch, result.notes, mode)
    elif mode.dry_run or len(projection.items) or not mode.is_admin:
        details = _check_exports(writer, result, mapping, options.guideline, mode)
    if not mode.dry_run:
        writer.append_changes(model_changes)
    receipt = receive_events(writer, event_batches, mapping, options.guideline, mode.dry_run, is_admin=mode.is_admin)
    return receipt, details


def _check_exports(
    writer: ProjectWriter, result: ReadResult, mapping: Mapping, version: str | None, mode: ImportMode
) -> ImportDetails:
    """As ``check_batch``, for every label in the exports: an empty HistorySet yields those, not only the new ones."""
    projection, edits = writer.projection, ProtectedEdits.from_admin_flag(mode.is_admin)
    batches, superseded_count = [], 0
    create_history_set = partial(HistorySet, projection, writer.now, writer.position)
    for history_set, chunk in iterate_chunks(result.event_batches, mapping, create_history_set):
        for event_batch in chunk:
            history_set.apply_events(event_batch, mapping, version)
        diff = diff_histories(history_set)
        if diff.gold and not mode.is_admin:
            gold_changes, _ = plan_gold(projection, diff.gold, writer.now)
            filter_attributes(projection, gold_changes.attributes, ProtectedEdits.REJECT)
        for row in diff.labels:
            if row.get("annotator") in result.model_ids:
                row["annotator_kind"] = "model"
        batch = Batch.from_rows(diff.labels)
        if not mode.dry_run:  # only a preview needs all labels at once
            superseded_count += plan_write(projection, batch, writer.now, writer.position, edits).count_superseded()
            batch = Batch.from_rows([row for row in diff.labels if "annotator" not in row])
        batches.append(batch)
    _, details = check_batch(writer, concatenate_batches(batches, [""] * len(batches)), result.notes, mode)
    details["superseded"] += superseded_count
    return details

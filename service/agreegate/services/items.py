"""Item registration and listing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from agreegate.core.arrays import MISSING_CODE
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.messages import Message
from agreegate.core.pagination import Listing, Page
from agreegate.domain.changes import Changes
from agreegate.domain.exclusions import mask_items_needing_labels
from agreegate.domain.projection import NEVER
from agreegate.domain.selection import build_strata_mask
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.column_catalog import ColumnCatalog
from agreegate.ingest.files.options import ReadOptions, ReadResult
from agreegate.ingest.files.reader import FileContent, read_files
from agreegate.ingest.files.upload_estimates import estimate_import_bytes
from agreegate.ingest.planner import plan_write
from agreegate.ingest.protection import ProtectedEdits
from agreegate.services.labels.imports import ImportMode, check_batch
from agreegate.services.sampling.results import ItemDocument, ItemFileReceipt, ItemReceipt, ListedItem
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore

_MAX_ORDINARY_ROWS = 1000  # a smaller batch does not queue behind heavy jobs
_PEAK_BYTES_PER_ROW = 500


def register_batch(store: ProjectStore, slug: str, batch: Batch, is_admin: bool) -> ItemReceipt:
    """Create or update items. An omitted field keeps its stored value."""
    is_bulk = len(batch) > _MAX_ORDINARY_ROWS
    with (
        store.heavy_jobs.admit_job(_PEAK_BYTES_PER_ROW * len(batch) if is_bulk else 0, slug),
        store.begin_write(slug, "items.register", is_bulk=is_bulk) as writer,
    ):
        edits = ProtectedEdits.from_admin_flag(is_admin)
        changes = plan_write(writer.projection, batch, writer.now, writer.position, edits).changes
        writer.append_changes(changes)
        return _build_receipt(writer, batch, changes)


def register_files(
    store: ProjectStore,
    slug: str,
    files: Sequence[tuple[str, FileContent]],
    options: ReadOptions,
    mode: ImportMode,
    *,
    catalog: ColumnCatalog | None = None,
    verify_preview: Callable[[ItemFileReceipt], None] | None = None,
) -> ItemFileReceipt:
    """Register the items of ``files``. The keyword arguments are those of ``import_files``."""
    catalog = catalog or ColumnCatalog()
    with store.heavy_jobs.admit_job(estimate_import_bytes(files, options.format), slug):
        result = read_files(files, replace(options, items_only=True), catalog)
        return _register_result(store, slug, result, mode, catalog, verify_preview)


def _register_result(
    store: ProjectStore,
    slug: str,
    result: ReadResult,
    mode: ImportMode,
    catalog: ColumnCatalog,
    verify_preview: Callable[[ItemFileReceipt], None] | None,
) -> ItemFileReceipt:
    if (batch := result.batch) is None or result.event_batches or batch.annotator.values:
        raise InvalidInputError(
            "This is a labeling tool's export. Import it as labels, which registers its items too.", line=1
        )
    if result.stratum_candidates:
        headers = format_names(result.stratum_candidates)
        result.notes.append(Message(t"These columns look like strata, but need `strata=HEADER` to be read: {headers}."))

    def build_file_receipt(
        project: ProjectSnapshot, store_changes: Callable[[Changes], None] | None
    ) -> ItemFileReceipt:
        notes, dry_run = [*result.notes], store_changes is None
        plan, details = check_batch(project, batch, notes, replace(mode, dry_run=dry_run))
        if store_changes:
            store_changes(plan.changes)
        return {
            **_build_receipt(project, batch, plan.changes),
            "is_stored": not dry_run,
            "strata": list(batch.strata),
            "text_conflicts": details["preview"]["text_conflicts"] if dry_run else 0,
            "columns": catalog.list_columns(),
            "ignored_columns": result.ignored_columns,
            "notes": notes,
        }

    if mode.dry_run and not verify_preview:
        with store.get_snapshot(slug) as project:
            return build_file_receipt(project, None)
    with store.begin_write(slug, "import", is_bulk=True) as writer:
        if verify_preview:
            verify_preview(build_file_receipt(writer, None))
        return build_file_receipt(writer, None if mode.dry_run else writer.append_changes)


def _build_receipt(project: ProjectSnapshot, batch: Batch, changes: Changes) -> ItemReceipt:
    created = changes.new_item_count
    return {"created": created, "known": len(batch.item.values) - created, "position": project.projection.position}


def list_items(
    project: ProjectSnapshot,
    strata: tuple[tuple[str, str], ...],
    labelled: bool | None,
    page: Page,
    needs_labels: bool | None = None,
) -> Listing[ListedItem]:
    """List items in order of arrival. ``labelled`` filters by whether a human has ever labelled them."""
    projection = project.projection
    mask, was_labelled = build_strata_mask(projection, strata), projection.first_guideline_index != NEVER
    if labelled is not None:
        mask &= was_labelled == labelled
    if needs_labels is not None:
        mask &= mask_items_needing_labels(projection) == needs_labels
    items = mask.nonzero()[0][page.window]
    rows = zip(describe_items(project, items.tolist()), was_labelled[items].tolist(), strict=True)
    results: list[ListedItem] = [{**document, "labelled": is_labelled} for document, is_labelled in rows]
    return page.wrap_results(results, int(np.count_nonzero(mask)))


def describe_items(project: ProjectSnapshot, items: list[int]) -> list[ItemDocument]:
    """Return items in the form that ``POST /items`` takes."""
    projection, texts = project.projection, project.get_texts(items)

    def get_values(name: str) -> list[str | None]:
        codes, values = projection.get_attribute(name)
        return [None if code == MISSING_CODE else values[code] for code in codes.take(items).tolist()]

    groups, samples = get_values("group"), get_values("sample")
    strata = {key: get_values(f"stratum:{key}") for key in projection.stratum_keys}
    return [
        {
            "item": projection.items[item],
            "text": texts.get(item),
            "sample": samples[row] or "random",
            "group": groups[row],
            "strata": {key: value for key, values in strata.items() if (value := values[row]) is not None},
        }
        for row, item in enumerate(items)
    ]

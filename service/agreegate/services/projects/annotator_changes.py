"""Previews and stores a change of annotators: a merge, an exclusion, or other details."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.domain.changes import Annotator, Changes
from agreegate.domain.exclusions import mask_items_needing_labels
from agreegate.domain.projection import Projection
from agreegate.services.correction_effects import compare_measurements, measure_questions, simulate_changes
from agreegate.services.projects.catalogue import count_labels
from agreegate.services.projects.corrections import classify_correction, record_corrections
from agreegate.services.projects.results import AnnotatorReceipt
from agreegate.storage.operations import OperationType, Summary
from agreegate.storage.planned_writes import ConcurrentWrites, begin_planned_write, set_label_positions
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore

type PreviewVerifier = Callable[[AnnotatorReceipt], None]


class AnnotatorChanges(NamedTuple):
    changes: Changes
    reasons: dict[int, str | None]  # by annotator code
    summary: Summary | None = None


class _Plan(NamedTuple):
    requested: AnnotatorChanges
    kinds: dict[int, str]  # of correction, by annotator code
    preview: AnnotatorReceipt
    scanned_label_count: int


def apply_annotator_changes(
    store: ProjectStore,
    slug: str,
    operation: OperationType,
    plan_changes: Callable[[ProjectSnapshot], AnnotatorChanges],
    dry_run: bool = False,
    verify_preview: PreviewVerifier | None = None,
) -> AnnotatorReceipt:
    """Store the result of ``plan_changes`` unless ``dry_run``. Return its effect on the snapshot that it was given.

    ``verify_preview`` receives the dry run's receipt before any write, and raises to cancel the request.
    """

    def create_plan(project: ProjectSnapshot) -> _Plan:
        requested = plan_changes(project)
        kinds = classify_corrections(project.projection, requested.changes)
        preview = _preview_changes(project, requested.changes, kinds)
        if verify_preview:
            verify_preview(preview)
        return _Plan(requested, kinds, preview, count_labels(project.projection) if kinds else 0)

    if dry_run:
        with store.get_snapshot(slug) as project:
            return create_plan(project).preview
    is_outdated = partial(_is_outdated, is_confirmed=verify_preview is not None)
    with begin_planned_write(store, slug, operation, create_plan, is_outdated, _count_rows) as (writer, plan):
        label_count = _save_changes(writer, plan)
        return {**plan.preview, "position": writer.projection.position, "is_stored": True, "labels": label_count}


def classify_corrections(projection: Projection, changes: Changes) -> dict[int, str]:
    """Return the kind of correction of each annotator code whose counted labels ``changes`` affect."""
    stored = dict(enumerate(projection.annotator_details))
    return {
        code: kind
        for code, new in changes.annotator_details.items()
        if (kind := classify_correction(stored.get(code, Annotator(new.kind)), new))
    }


def _preview_changes(project: ProjectSnapshot, changes: Changes, kinds: dict[int, str]) -> AnnotatorReceipt:
    projection = project.projection
    result = simulate_changes(project, changes) if kinds else projection
    return {
        "position": projection.position,
        "is_stored": False,
        "labels": sum(_count_affected_labels(projection, changes, kinds).values()),
        "needs_labels": int(np.count_nonzero(mask_items_needing_labels(result))),
        "effects": compare_measurements(measure_questions(projection), measure_questions(result)) if kinds else [],
    }


def _is_outdated(plan: _Plan, writes: ConcurrentWrites, is_confirmed: bool) -> bool:
    """An unconfirmed exclusion needs no new plan for a concurrent label, because it rewrites no label row."""
    changes, (items, annotators) = plan.requested.changes, writes.label_keys
    if changes.annotators and writes.has_new_annotators:
        return True
    if (is_confirmed or "merge" in plan.kinds.values()) and np.isin(annotators, list(plan.kinds)).any():
        return True
    targets = [details.merged_into for details in changes.annotator_details.values() if details.merged_into is not None]
    target_items = items[np.isin(annotators, targets)]
    return any(np.isin(target_items, rows.item).any() for rows in changes.labels)


def _count_rows(plan: _Plan) -> int:
    """A correction scans every label."""
    return plan.scanned_label_count + len(plan.requested.changes.annotator_details)


def _save_changes(writer: ProjectWriter, plan: _Plan) -> int:
    """Store ``plan``, and return the number of labels that it affects."""
    projection, (changes, reasons, summary) = writer.projection, plan.requested
    label_counts = _count_affected_labels(projection, changes, plan.kinds)
    writer.summary.update(summary or {})
    set_label_positions(changes, writer.position)
    writer.append_changes(changes)
    rows = [(code, kind, reasons.get(code), label_counts[code]) for code, kind in plan.kinds.items()]
    record_corrections(writer, rows)
    return sum(label_counts.values())


def _count_affected_labels(projection: Projection, changes: Changes, kinds: dict[int, str]) -> dict[int, int]:
    """Count each corrected annotator's current labels: under a dated exclusion, those from its timestamp on."""
    if not kinds:
        return {}
    starts: Array = np.zeros(len(projection.annotators) + len(changes.annotators), np.int64)
    for code, kind in kinds.items():
        if kind == "inclusion":
            starts[code] = projection.annotator_details[code].excluded_from or 0
        else:
            starts[code] = changes.annotator_details[code].excluded_from or 0
    counts = np.zeros(len(starts), np.int64)
    for labels in projection.question_label_sets:
        _, rows = labels.get_rows()
        is_affected = (rows["answer"] != MISSING_CODE) & (rows["at"] >= starts[rows["annotator"]])
        counts += np.bincount(rows["annotator"][is_affected], minlength=len(counts))
    return {code: int(counts[code]) for code in kinds}

"""Merges two annotator ids that belong to one person or one model."""

from agreegate.core.arrays import MISSING_CODE
from agreegate.core.errors import ConflictError, InvalidInputError
from agreegate.domain.changes import Changes
from agreegate.domain.projection import Projection
from agreegate.ingest.merging import plan_merged_labels
from agreegate.services.projects.annotator_changes import AnnotatorChanges, PreviewVerifier, apply_annotator_changes
from agreegate.services.projects.results import AnnotatorReceipt
from agreegate.storage.log_reader import read_annotator_rows
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore


def merge_annotators(
    store: ProjectStore,
    slug: str,
    source: str,
    target: str,
    reason: str | None = None,
    dry_run: bool = False,
    verify_preview: PreviewVerifier | None = None,
) -> AnnotatorReceipt:
    """Move the labels of ``source`` to ``target``, which also receives all later deliveries under ``source``."""

    def plan_merge(project: ProjectSnapshot) -> AnnotatorChanges:
        projection = project.projection
        source_code, target_code = _resolve_codes(projection, source, target)
        old, kept = projection.annotator_details[source_code], projection.annotator_details[target_code]
        changes = Changes(annotator_details={source_code: old._replace(merged_into=target_code)})
        inherited = kept._replace(
            name=kept.name or old.name,
            team=kept.team or old.team,
            kind_declared=kept.kind_declared or old.kind_declared,
        )
        if inherited != kept:
            changes.annotator_details[target_code] = inherited
        for log_rows in read_annotator_rows(project.db, project.id, projection.position, (source_code, target_code)):
            labels = projection.question_label_sets[log_rows.question_id]
            if rows := plan_merged_labels(labels, [log_rows], source_code, target_code, projection.position + 1):
                changes.labels.append(rows)
        return AnnotatorChanges(changes, {source_code: reason}, {"annotators": [source_code, target_code]})

    with store.admit_project_job(slug):
        return apply_annotator_changes(store, slug, "annotators.merge", plan_merge, dry_run, verify_preview)


def _resolve_codes(projection: Projection, source: str, target: str) -> tuple[int, int]:
    """Return the codes of ``source`` and ``target``, following the target's merges. Raise if they cannot merge."""
    for field, id in (("source", source), ("target", target)):
        code = projection.annotators.get_code(id)
        if code == MISSING_CODE or projection.annotator_details[code].is_absent:
            raise InvalidInputError(t"There is no annotator {id!r}.", pointer=f"/{field}")
    if source == target:
        raise InvalidInputError("'source' and 'target' must be different ids.", pointer="/target")
    source_code = projection.annotators.get_code(source)
    target_code = int(projection.merged_codes[projection.annotators.get_code(target)])
    old, kept = projection.annotator_details[source_code], projection.annotator_details[target_code]
    if old.merged_into is not None or source_code == target_code:
        merged_id = target if old.merged_into is None else source
        current_id = projection.resolve_annotator_id(merged_id)
        raise ConflictError(t"{merged_id!r} is already merged into {current_id!r}.")
    if old.kind != kept.kind:
        raise ConflictError("A human and a model cannot be merged. If one has the wrong kind, change it first.")
    if old.excluded or kept.excluded:
        excluded_id = projection.annotators[source_code if old.excluded else target_code]
        raise ConflictError(t"{excluded_id!r} is excluded. Include them, merge, then exclude the merged annotator.")
    return source_code, target_code

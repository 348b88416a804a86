"""Reverts an import by appending the rows that compensate for it."""

from collections.abc import Callable
from dataclasses import dataclass

from agreegate.core.errors import ConflictError, format_names
from agreegate.services.connectors.reverted_exports import revert_tool_state
from agreegate.services.correction_effects import compare_measurements, measure_questions, simulate_changes
from agreegate.services.labels.results import RevertReceipt
from agreegate.services.labels.revert_plans import RevertPlan, plan_revert
from agreegate.storage.item_texts import restore_texts
from agreegate.storage.planned_writes import begin_planned_write, set_label_positions
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import imports


@dataclass(frozen=True, kw_only=True)
class RevertRequest:
    reason: str | None = None
    discard_decisions: bool = False
    dry_run: bool = False


def revert_import(
    store: ProjectStore,
    slug: str,
    import_id: int,
    request: RevertRequest,
    verify_preview: Callable[[RevertReceipt], None] | None = None,
) -> RevertReceipt:
    """Raise ConflictError if the import is already reverted, or if that needs ``request.discard_decisions``.

    ``verify_preview`` receives the receipt before any write, and raises to cancel.
    """

    def create_plan(project: ProjectSnapshot) -> RevertPlan:
        plan = plan_revert(project, import_id)
        if verify_preview:
            verify_preview(plan.receipt)
        if plan.frozen_ids and not request.discard_decisions:
            ids = format_names(plan.frozen_ids, 5)
            raise ConflictError(
                t"Decisions froze labels of this import, so nothing was reverted. The items are {ids}. "
                t"To discard those decisions, use `discard_decisions=true`.",
                items=plan.receipt["frozen_items"],
            )
        return plan

    with store.admit_project_job(slug):
        if request.dry_run:
            with store.get_snapshot(slug) as project:
                plan = create_plan(project)
                after = measure_questions(simulate_changes(project, plan.changes))
                return {**plan.receipt, "effects": compare_measurements(measure_questions(project.projection), after)}
        with begin_planned_write(
            store, slug, "import.revert", create_plan, RevertPlan.is_outdated, RevertPlan.count_rows
        ) as (
            writer,
            plan,
        ):
            _save_revert(writer, plan, request.reason)
            return {**plan.receipt, "position": writer.position}


def _save_revert(writer: ProjectWriter, plan: RevertPlan, reason: str | None) -> None:
    scope, removed_count, restored_count = plan.scope, plan.receipt["withdrawn"], plan.receipt["updated"]
    set_label_positions(plan.changes, writer.position)
    writer.append_changes(plan.changes)
    restore_texts(writer, plan.texts)
    revert_tool_state(writer, plan.unchanged, scope)
    writer.summary.clear()
    writer.summary.update(import_id=scope.import_id, withdrawn=removed_count, labels=restored_count)
    discarded = sorted(entry[:2] for entry in plan.discarded_decisions)
    values = {
        "reverted_position": writer.take_position(),
        "revert_reason": reason,
        "revert_summary": {"removed": removed_count, "restored": restored_count, "discarded_decisions": discarded},
    }
    writer.db.execute(imports.update().filter_by(project_id=writer.id, id=scope.import_id).values(values))

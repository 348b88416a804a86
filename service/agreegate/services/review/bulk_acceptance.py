"""Accepting suggestions in bulk."""

import re
from collections.abc import Iterable

from agreegate.analysis.review.model_cache import get_incompatibility, get_model
from agreegate.analysis.review.queue import DisputeFilter, Disputes, Queue
from agreegate.analysis.review.suggestions import suggest_by_dawid_skene, suggest_by_vote
from agreegate.core import limits
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import EVERYTHING
from agreegate.core.previews import compute_digest, verify_digest
from agreegate.domain.projection import Projection
from agreegate.domain.questions import LabelValue
from agreegate.domain.scales.base import Suggestion
from agreegate.domain.selection import get_annotator_codes
from agreegate.services.review.claims import Claimant, find_other_claims, mask_other_claims
from agreegate.services.review.decisions import DecisionPlan, plan_decision_rows
from agreegate.services.review.results import AcceptanceResult, AcceptedSuggestion
from agreegate.stats.dawid_skene import DawidSkene
from agreegate.storage.planned_writes import ConcurrentWrites, begin_planned_write
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.storage.project_store import ProjectStore

_METHOD_NAMES = {"vote": "the vote", "dawid_skene": "Dawid-Skene"}
_ORIGIN_PATTERN = re.compile(rf"(^| \()Suggested by ({'|'.join(_METHOD_NAMES.values())})(, probability [\d.]+)?\.\)?$")


def apply_suggestions(
    store: ProjectStore,
    slug: str,
    dispute_filter: DisputeFilter,
    claimant: Claimant,
    method: str,
    min_probability: float = 0,
    cause: str | None = None,
    note: str | None = None,
    dry_run: bool = False,
    if_digest: str | None = None,
) -> AcceptanceResult:
    """Decide open disputes as ``method`` suggests. Ties, and disputes that other reviewers claimed, stay open.

    Suggestions use only humans' labels. In a model's queue, an item with one human label stays open.
    Raises StalePreviewError if the result's ``digest`` differs from ``if_digest``.
    """
    models = _fit_models(store, slug, dispute_filter) if method == "dawid_skene" else None

    def select_suggestions(project: ProjectSnapshot) -> AcceptanceResult:
        queue = Queue(project.projection, dispute_filter)
        _reject_model_annotators(project.projection, dispute_filter)
        total = len(queue)
        queue.exclude_items(*find_other_claims(project, claimant))
        item_ids = project.projection.items
        suggestions: list[AcceptedSuggestion] = [
            {
                "item": item_ids[item],
                "question": disputes.question_labels.question.name,
                "guideline": disputes.question_labels.version,
                "label": label,
                "probability": probability,
            }
            for _, disputes in queue.take_slice(EVERYTHING.window)
            for item, (label, probability) in _suggest_labels(disputes, models)
            if label is not None and (probability or 0) >= min_probability
        ]
        accepted = suggestions[: limits.BATCH_ROWS]
        # The digest omits the order and the probabilities, which labels on other items can change.
        keys = sorted((row["question"], row["guideline"], row["item"], row["label"]) for row in accepted)
        result: AcceptanceResult = {
            "accepted": len(accepted),
            "left_open": total - len(accepted),
            "more": len(suggestions) - len(accepted),
            "decisions": accepted,
            "digest": compute_digest(method, float(min_probability), cause, note, keys),
            "position": project.projection.position,
        }
        verify_digest(if_digest, result["digest"])
        return result

    def plan_acceptance(project: ProjectSnapshot) -> tuple[AcceptanceResult, DecisionPlan]:
        result, common = select_suggestions(project), {"reviewer": claimant.reviewer, "cause": cause}
        rows = [{**row, **common, "note": _build_note(method, row["probability"], note)} for row in result["decisions"]]
        return result, plan_decision_rows(project, rows)

    if dry_run:
        with store.get_snapshot(slug) as project:
            return select_suggestions(project)
    with begin_planned_write(
        store,
        slug,
        "decisions.accept",
        plan_acceptance,
        lambda plan, writes: _is_outdated(plan[1], writes, claimant),
        lambda plan: plan[0]["accepted"],
    ) as (writer, (result, plan)):
        plan.save_decisions(writer)
        return {**result, "position": writer.projection.position}


def strip_origin(note: str) -> str:
    """Remove the method and probability that acceptance adds to a note, which are untrue of a later decision.

    >>> strip_origin("Batch 7 (Suggested by the vote, probability 0.75.)"), strip_origin("Suggested by the vote.")
    ('Batch 7', '')
    """
    return _ORIGIN_PATTERN.sub("", note)


def _is_outdated(plan: DecisionPlan, writes: ConcurrentWrites, claimant: Claimant) -> bool:
    is_claimed = mask_other_claims(writes.writer, claimant, plan.question_ids, plan.items)
    return bool(is_claimed.any()) or plan.is_outdated(writes)


def _reject_model_annotators(projection: Projection, dispute_filter: DisputeFilter) -> None:
    """A model that the ``annotators`` filter names would vote, and so could determine a final label."""
    for code in get_annotator_codes(projection, dispute_filter.filters.annotators):
        if projection.is_model[code]:
            id = projection.annotators[code]
            raise InvalidInputError(
                t"Bulk acceptance cannot count the labels of the model {id!r}. "
                t"Use `model={id}` in place of `annotator`.",
                parameter="annotator",
            )


def _build_note(method: str, probability: float | None, note: str | None) -> str:
    origin = f"Suggested by {_METHOD_NAMES[method]}" + (f", probability {probability:g}." if probability else ".")
    return f"{note} ({origin})" if note else origin


def _fit_models(store: ProjectStore, slug: str, dispute_filter: DisputeFilter) -> dict[int, DawidSkene]:
    """Return the model of each question id. The fits finish outside the lock, so that they block no write."""
    with store.get_snapshot(slug) as project:
        selections = Queue(project.projection, dispute_filter).selections
        futures = {selection.question_labels.id: get_model(selection, exact=True) for selection in selections}
        if not any(futures.values()):
            raise InvalidInputError(get_incompatibility(selections[0].question_labels.question), pointer="/method")
    return {question_id: future.result() for question_id, future in futures.items() if future}


def _suggest_labels(
    disputes: Disputes, models: dict[int, DawidSkene] | None
) -> Iterable[tuple[int, Suggestion[LabelValue]]]:
    labels = disputes.question_labels
    if models is None:
        suggestions = suggest_by_vote(labels, disputes.ratings)
    elif labels.id in models:
        suggestions = suggest_by_dawid_skene(labels.question, disputes.ratings, models[labels.id])
    else:
        return ()
    rows = zip(disputes.items.tolist(), suggestions, disputes.ratings.lists.lengths.tolist(), strict=True)
    return ((item, suggestion) for item, suggestion, label_count in rows if label_count > 1)

"""The decision page for one dispute.

Its URL holds the queue's filters, so that each decision redirects to that queue's next dispute.
"""

import string
from collections import Counter
from dataclasses import replace
from typing import Any

from flask import g, redirect, request
from flask.typing import ResponseReturnValue

from agreegate.analysis.review.queue import STATUSES, DisputeFilter, Queue
from agreegate.core.errors import ConflictError, InvalidInputError, NotFoundError
from agreegate.core.pagination import Json, Page
from agreegate.domain.questions import Question
from agreegate.domain.scales import get_scale_class
from agreegate.domain.selection import Filters
from agreegate.services.accounts.tokens import Permission
from agreegate.services.projects.guidelines import describe_guideline, describe_question
from agreegate.services.projects.settings import read_settings
from agreegate.services.review import bulk_acceptance, decisions, history, listing, navigation
from agreegate.services.review.navigation import DisputeId, Lease, QueueEnd
from agreegate.services.review.results import DecisionRecord, Dispute
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.schemas import review as schemas
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.differences.candidates import list_candidates, read_structured_label
from agreegate.web.dashboard.differences.comparison import PAGE_PARAMETER, build_comparison
from agreegate.web.dashboard.dispute_filters import OpenQueueQuery, build_queue_request
from agreegate.web.dashboard.formats import format_integer, group_votes
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.media import find_media
from agreegate.web.dashboard.review_requests import get_claimant, get_queue_parameters
from agreegate.web.dashboard.routing import (
    PROJECT_PATH,
    finish_action,
    has_permission,
    register_action,
    register_page,
    render_page,
)
from agreegate.web.dashboard.urls import build_project_url, get_query_parameters
from agreegate.web.security_headers import allow_media_origins

_DESK_PATH = f"{PROJECT_PATH}/review/desk"
_DIGIT_KEYS = "123456789"
# `asked` is the dispute's question, `only` the queue's item filter, and `last` the position of the previous decision.
_PAGE_PARAMETERS = ("item", "asked", "version", "only", "names", "last", "status", PAGE_PARAMETER)


@register_page(_DESK_PATH, Permission.READ)
def show_dispute(slug: str) -> ResponseReturnValue:
    arguments = request.args
    if "item" not in arguments:
        return redirect(build_project_url("review"))
    match = _find_dispute(slug, arguments["item"], arguments.get("asked"), arguments.get("version"))
    if match is None:
        raise NotFoundError(_("This item is not in dispute."))
    dispute, position = match
    dispute_id, lease = DisputeId(dispute["item"], dispute["question"], dispute["guideline"]), Lease()
    if has_permission("REVIEW") and "prefetch" not in request.headers.get("Sec-Purpose", ""):
        lease = navigation.acquire_lease(get_store(), slug, dispute_id, get_claimant())
    elif dispute["claim"]:
        lease = Lease(other_reviewer=dispute["claim"]["reviewer"])
    is_conflict = isinstance(g.get("problem"), ConflictError)
    if not is_conflict:  # only a reported conflict advances a submitted precondition
        position = request.form.get("if_unchanged_since", position, int)
    with get_store().get_snapshot(slug) as project:
        projection, origins = project.projection, read_settings(project.db, slug)["media_origins"]
        labels = projection.get_question_labels(dispute["question"], dispute["guideline"])
        previous = _find_previous_decision(project, dispute_id)
        context: Json = {
            "scale_names": listing.get_scale_names(projection),
            "question": describe_question(labels.question),
            "guideline": describe_guideline(projection.guidelines[labels.guideline_index]),
            "remaining": len(Queue(projection, _parse_dispute_filter())),
            "undo": _find_undoable_decision(project),
            "previous": previous,
            "previous_note": _format_previous_note(previous),
        }
    if labels.question.label_type.is_structured:
        context["comparison"] = build_comparison(labels.question, list_candidates(dispute, previous), dispute["text"])
    allow_media_origins(origins)
    return render_page(
        "decision.html",
        dispute=dispute,
        dispute_id=dispute_id._asdict(),
        position=position,
        lease=lease,
        is_conflict=is_conflict,
        media=find_media(dispute["text"], origins),
        category_keys=_assign_category_keys(labels.question, dispute),
        majority=_list_majority_categories(labels.question, dispute),
        is_majority_empty=2 * sum(row["label"] == () for row in dispute["labels"]) > len(dispute["labels"]),
        queue=get_queue_parameters("only", "only"),
        queue_url=_build_queue_url(status=arguments.get("status")),
        **context,
    )


@register_action(_DESK_PATH, Permission.REVIEW, show_dispute)
def submit_decision(slug: str) -> ResponseReturnValue:
    """Record a decision and redirect to the next dispute, or revert one and redirect to its item."""
    if "redisplay" in request.form:
        g.is_preview = True
        return show_dispute(slug)
    if "undo" in request.form:
        return _undo_decision(slug)
    is_reopening, dispute_id = "reopen" in request.form, _read_dispute_id()
    document = dispute_id._asdict() | forms.read_fields("cause", "note") | forms.read_integers("if_unchanged_since")
    try:
        label = None if is_reopening else _read_final_label(slug, dispute_id)
        body = forms.validate_document(
            schemas.NewDecision, document | {"reviewer": get_principal().name, "label": label}
        )
        with get_store().begin_write(slug, "decisions.record") as writer:
            (decision,) = decisions.record_decisions(writer, [body], may_unfreeze=True)
    except ConflictError:
        if _find_dispute(slug, *dispute_id):
            raise
        message = _("Nothing was stored, because %(item)s is no longer in dispute.", item=dispute_id.item)
        return finish_action(message, _build_queue_url())
    if is_reopening:
        return _redirect_after_undo(slug, dispute_id, decision.unfreezes)
    return _open_next_dispute(slug, decided=dispute_id, last=writer.position)


@register_action(f"{PROJECT_PATH}/review/next", Permission.REVIEW, is_repeatable=True)
def open_next_dispute(slug: str) -> ResponseReturnValue:
    if is_skip := "skip" in request.form:
        navigation.skip_dispute(get_store(), slug, _read_dispute_id(), get_claimant())
    return _open_next_dispute(slug, restart=not is_skip)


@register_action(f"{PROJECT_PATH}/review/lease", Permission.REVIEW, is_repeatable=True)
def update_lease(slug: str) -> ResponseReturnValue:
    """Renew the open page's claim or, given ``expires_at``, release it."""
    if (expires_at := request.form.get("expires_at", type=int)) is not None:
        navigation.release_lease(get_store(), slug, _read_dispute_id(), get_claimant(), expires_at)
        return "", 204
    lease = navigation.acquire_lease(get_store(), slug, _read_dispute_id(), get_claimant())
    notice = lease.other_reviewer and _("%(name)s is working on this item.", name=lease.other_reviewer)
    return {"expires_at": lease.expires_at, "notice": notice}


def _undo_decision(slug: str) -> ResponseReturnValue:
    document = {"position": forms.read_integers("undo").get("undo"), "reviewer": get_principal().name}
    body, dispute_id = forms.validate_document(schemas.DecisionUndo, document), _read_dispute_id()
    receipt = decisions.undo_decisions(get_store(), slug, **body)
    return _redirect_after_undo(slug, dispute_id, receipt["unfrozen"] > 0)


def _redirect_after_undo(slug: str, dispute_id: DisputeId, is_unfrozen: bool) -> ResponseReturnValue:
    url = _build_dispute_url(dispute_id) if _find_dispute(slug, *dispute_id) else _build_queue_url()
    if is_unfrozen:
        return finish_action(_("The decision is undone."), url)
    return finish_action(_("The decision is undone. The labels stay frozen, so edits do not change agreement."), url)


def _open_next_dispute(
    slug: str, restart: bool = False, decided: DisputeId | None = None, last: int | None = None
) -> ResponseReturnValue:
    result = navigation.claim_next_dispute(get_store(), slug, _parse_dispute_filter(), get_claimant(), restart)
    if not isinstance(result, QueueEnd):
        return finish_action(None, _build_dispute_url(result, last=last))
    message = _("You have reached the end of this queue.")
    if any(result):
        message = _(
            "No dispute is available. Still open: %(skipped)s that you skipped, %(claimed)s with other reviewers.",
            skipped=format_integer(result.skipped_count),
            claimed=format_integer(result.claimed_count),
        )
    # The last decision's page lets the reviewer undo it.
    return finish_action(message, _build_dispute_url(decided, last=last) if decided else _build_queue_url())


def _read_final_label(slug: str, dispute_id: DisputeId) -> Any:
    if get_scale_class(request.form.get("scale")).is_structured:
        if (match := _find_dispute(slug, *dispute_id)) is None:
            raise ConflictError(_("This item is not in dispute."))
        with get_store().get_snapshot(slug) as project:
            question = project.projection.get_question_labels(dispute_id.question, dispute_id.guideline).question
            previous = _find_previous_decision(project, dispute_id)
        return read_structured_label(question, list_candidates(match[0], previous), dispute_id.item)
    # The empty set must be chosen explicitly, because it is also what an untouched form submits.
    label, is_empty_set = forms.read_label(), "empty_set" in request.form
    if label is None:
        raise InvalidInputError(_("Choose the final label."))
    if is_empty_set != (label == []):
        raise InvalidInputError(_("Tick either some categories or “None of these”."))
    return label


def _read_dispute_id() -> DisputeId:
    key = forms.validate_document(schemas.DisputeKey, {name: request.form.get(name) for name in DisputeId._fields})
    return DisputeId(**key)


def _find_previous_decision(project: ProjectSnapshot, dispute_id: DisputeId) -> DecisionRecord | None:
    """Return the current decision or the one just undone, which prefills the form."""
    records = history.list_decisions(project, Page(2), *dispute_id)["results"]
    return next((record for record in records if record["label"] is not None), None)


def _find_undoable_decision(project: ProjectSnapshot) -> DecisionRecord | None:
    """Return the reviewer's own decision at the position ``last``, if it is that commit's only one and current."""
    position = request.args.get("last", 0, int)
    committed = history.read_commit_decisions(project, position) if 0 < position <= project.projection.position else []
    if len(committed) != 1 or committed[0].reviewer != get_principal().name:
        return None
    (entries,) = history.read_histories(project, [(committed[0].question_id, committed[0].item)]).values()
    return history.describe_decision(project.projection, *entries[-1]) if entries[-1].position == position else None


def _format_previous_note(previous: DecisionRecord | None) -> str:
    """Replace line breaks with spaces, because a text input deletes them."""
    return " ".join(bulk_acceptance.strip_origin(previous["note"] or "").splitlines()) if previous else ""


def _assign_category_keys(question: Question, dispute: Dispute) -> dict[str, str]:
    """Return each category's shortcut. If any category is a number, a digit selects only the one that it names."""
    categories = question.categories
    if any(name.lstrip("+-").replace(".", "", 1).isdecimal() for name in categories):
        has_longer_number = any(len(name) > 1 and name[0].isdecimal() for name in categories)
        return {digit: digit for digit in string.digits if digit in categories and not has_longer_number}
    if question.label_type.is_single_category and len(categories) > len(_DIGIT_KEYS):
        categories = tuple(str(label) for label, _names in group_votes(map(dict, dispute["labels"])))  # the buttons
    return dict(zip(categories, _DIGIT_KEYS, strict=False))


def _list_majority_categories(question: Question, dispute: Dispute) -> list[str]:
    """Return the categories that over half of a multilabel dispute's annotators chose."""
    category_sets = [row["label"] for row in dispute["labels"] if isinstance(row["label"], tuple)]
    counts = Counter(category for categories in category_sets for category in categories)
    return [category for category in question.categories if 2 * counts[category] > len(category_sets)]


def _parse_dispute_filter() -> DisputeFilter:
    query = forms.parse_query(OpenQueueQuery, *_PAGE_PARAMETERS)
    items = get_query_parameters("only").get("only")
    return build_queue_request(query | {"item": items} if items else query)


def _build_queue_url(**parameters: Any) -> str:
    return build_project_url("review", **get_queue_parameters("only", "item") | parameters)


def _build_dispute_url(dispute: DisputeId, last: int | None = None) -> str:
    state: Json = {"item": dispute.item, "asked": dispute.question, "version": dispute.guideline, "last": last}
    return build_project_url(
        "review/desk", **get_queue_parameters("only", "only") | get_query_parameters("names") | state
    )


def _find_dispute(slug: str, item: str, question: str | None, guideline: str | None) -> tuple[Dispute, int] | None:
    """Return the open or decided dispute, and the position at which it was read."""
    queue = _parse_dispute_filter()
    # A dispute includes a model's labels only if the queue's `model` or `annotator` filter names that model.
    filters = Filters(question, guideline, annotators=queue.filters.annotators, trial=queue.filters.trial)
    if queue.model:  # the time range determines which of several matching models supplies the label
        filters = replace(filters, start=queue.filters.start, end=queue.filters.end)
    dispute_filter = DisputeFilter(filters, items=(item,), model=queue.model)
    for status in STATUSES:
        matches = listing.list_disagreements(get_store(), slug, replace(dispute_filter, status=status), Page(1))
        if matches["results"]:
            return matches["results"][0], matches["position"]
    return None

"""The dispute queue, bulk acceptance and the causes of decided disputes."""

from itertools import compress

from flask import Response, flash, request
from flask.typing import ResponseReturnValue

from agreegate.analysis.review.queue import DisputeFilter
from agreegate.core.exports import MEDIA_TYPES
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json
from agreegate.domain.selection import Filters
from agreegate.services.accounts.tokens import Permission
from agreegate.services.review import bulk_acceptance, causes, consensus_accuracy, decisions, listing
from agreegate.services.review.results import ConsensusAccuracy
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.schemas import review as schemas
from agreegate.web.api.schemas.filters import FilterQuery
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.dispute_filters import OpenQueueQuery, QueuePageQuery, QueueQuery, build_queue_request
from agreegate.web.dashboard.filters import get_filter_options
from agreegate.web.dashboard.formats import format_integer
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.review_requests import get_claimant, get_queue_parameters
from agreegate.web.dashboard.routing import PROJECT_PATH, finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.urls import build_project_url
from agreegate.web.downloads import name_download

_ACCEPTED_PARAMETER = "accepted"  # the position of a bulk acceptance, which the page offers to undo


@register_page(f"{PROJECT_PATH}/review", Permission.READ)
def show_queue(slug: str, preview: Json | None = None) -> str:
    query = forms.parse_query(QueuePageQuery, _ACCEPTED_PARAMETER, limit=25)
    dispute_filter = build_queue_request(query)
    disputes = listing.list_disagreements(
        get_store(), slug, dispute_filter, PageQuery.to_page(query), query.get("as_of")
    )
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        filter_options = get_filter_options(project.projection)
        scale_names = listing.get_scale_names(project.projection)
        model_ids = sorted(compress(project.projection.annotators.values, project.projection.is_model))
    return render_page(
        "review.html",
        disputes=disputes,
        scale_names=scale_names,
        model_ids=list(dict.fromkeys(filter(None, [*model_ids, dispute_filter.model]))),
        filter_options=filter_options,
        queue=get_queue_parameters("item", "item"),
        desk_queue=get_queue_parameters("item", "only"),
        preview=preview,
    )


@register_action(f"{PROJECT_PATH}/review", Permission.REVIEW, show_queue)
def accept_suggestions(slug: str) -> ResponseReturnValue:
    if "undo" in request.form:
        return _undo_acceptance(slug)
    confirmed_digest, claimant = forms.read_confirmed_digest(), get_claimant()
    document = forms.read_fields("method", "min_probability") | {"reviewer": claimant.reviewer}
    options = forms.validate_document(schemas.Acceptance, document)
    del options["reviewer"]
    options |= {"dry_run": confirmed_digest is None, "if_digest": confirmed_digest}
    outcome = bulk_acceptance.apply_suggestions(get_store(), slug, _parse_dispute_filter(), claimant, **options)
    if confirmed_digest is None:
        return show_queue(slug, {**outcome, "gold_results": _evaluate_methods(slug)})
    message = _(
        "Suggestions accepted: %(n)s. Still open: %(left)s.",
        n=format_integer(outcome["accepted"]),
        left=format_integer(outcome["left_open"]),
    )
    return finish_action(message, _build_queue_url(outcome["position"] if outcome["accepted"] else None))


@register_page(f"{PROJECT_PATH}/disputes.xlsx", Permission.READ)
def download_disputes(slug: str) -> ResponseReturnValue:
    query = forms.parse_query(QueueQuery)
    chunks = listing.export_disagreements(get_store(), slug, build_queue_request(query), "xlsx", query.get("as_of"))
    return name_download(Response(chunks, content_type=MEDIA_TYPES["xlsx"]), slug, "disputes", extension="xlsx")


@register_page(f"{PROJECT_PATH}/review/causes", Permission.READ)
def show_causes(slug: str) -> str:
    query = forms.parse_query(schemas.CauseQuery)
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        totals = causes.count_causes(project, FilterQuery.to_filters(query), PageQuery.to_page(query))
        return render_page(
            "causes.html",
            totals=totals,
            filter_options=get_filter_options(project.projection),
            queue=get_queue_parameters("item", "item"),
        )


def _undo_acceptance(slug: str) -> ResponseReturnValue:
    document = forms.read_integers("position") | {"reviewer": get_principal().name}
    body = forms.validate_document(schemas.DecisionUndo, document)
    receipt = decisions.undo_decisions(get_store(), slug, **body)
    message = _(
        "Decisions undone: %(n)s. Changed by a later decision, and left as they are: %(superseded)s.",
        n=format_integer(receipt["undone"]),
        superseded=format_integer(receipt["superseded"]),
    )
    flash(message)
    if frozen_count := receipt["undone"] - receipt["unfrozen"]:
        flash(
            _(
                "Items whose labels stay frozen, so edits do not change agreement: %(n)s.",
                n=format_integer(frozen_count),
            )
        )
    return finish_action(None, _build_queue_url())


def _evaluate_methods(slug: str) -> list[ConsensusAccuracy]:
    """Return the gold accuracy of each consensus method on every question of the queue that has gold labels."""
    filters = _parse_dispute_filter().filters
    with get_store().get_snapshot(slug) as project:
        gold_filters = [
            Filters(labels.question.name, labels.version)
            for labels in project.projection.list_question_labels(filters.question, filters.guideline)
            if f"gold:{labels.question.name}" in project.projection.attributes
        ]
    reports = (consensus_accuracy.evaluate_consensus(get_store(), slug, filters) for filters in gold_filters)
    return [report for report in reports if report["dawid_skene"] is not None]


def _parse_dispute_filter() -> DisputeFilter:
    return build_queue_request(forms.parse_query(OpenQueueQuery))


def _build_queue_url(accepted_position: int | None = None) -> str:
    return build_project_url("review", **get_queue_parameters("item", "item"), accepted=accepted_position)

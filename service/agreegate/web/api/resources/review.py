from flask import Response

from agreegate.core.exports import MEDIA_TYPES
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json, Listing
from agreegate.services.accounts.tokens import Permission
from agreegate.services.review import (
    bulk_acceptance,
    causes,
    claims,
    consensus_accuracy,
    decisions,
    history,
    listing,
    results,
)
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.routing import PROJECT, Router, build_format_pattern
from agreegate.web.api.schemas import review as schemas
from agreegate.web.api.schemas.filters import FilterQuery
from agreegate.web.api.schemas.review import DisputeQuery, OpenDisputeQuery
from agreegate.web.downloads import name_download

routes = Router("Review", PROJECT)


@routes.get("/disagreements", Permission.READ, query=schemas.DisputePageQuery)
def list_disagreements(slug: str, query: Json) -> results.DisputePage:
    """List disputes, the most severe first."""
    dispute_filter, page = DisputeQuery.to_dispute_filter(query), PageQuery.to_page(query)
    return listing.list_disagreements(get_store(), slug, dispute_filter, page, query.get("as_of"))


@routes.get(
    f"/disagreements.{build_format_pattern(MEDIA_TYPES)}",
    Permission.READ,
    query=DisputeQuery,
    response=tuple(MEDIA_TYPES.values()),
)
def export_disagreements(slug: str, format: str, query: Json) -> Response:
    """Export the whole queue."""
    chunks = listing.export_disagreements(
        get_store(), slug, DisputeQuery.to_dispute_filter(query), format, query.get("as_of")
    )
    return name_download(Response(chunks, content_type=MEDIA_TYPES[format]), slug, "disputes", extension=format)


@routes.post("/disagreements/claim", Permission.REVIEW, query=OpenDisputeQuery, body=schemas.NewClaim)
def claim_disagreements(slug: str, query: Json, body: Json) -> results.ClaimedDisputes:
    """Claim the first open disputes that no other reviewer has claimed.

    A repeated request renews the reviewer's own claims. A decision ends a claim.
    """
    claimant = _pop_claimant(body)
    return claims.acquire_claims(get_store(), slug, OpenDisputeQuery.to_dispute_filter(query), claimant, **body)


@routes.post("/disagreements/unclaim", Permission.REVIEW, body=schemas.ClaimRelease)
def unclaim_disagreements(slug: str, body: Json) -> results.ReleasedClaims:
    """End a reviewer's claims early.

    Only an administrator ends those that were made with another token.
    """
    claimant, is_admin = _pop_claimant(body), get_principal().has_permission(Permission.MANAGE, slug)
    return {"ended": claims.release_claims(get_store(), slug, claimant, body.get("items"), any_holder=is_admin)}


@routes.post("/disagreements/accept", Permission.REVIEW, query=OpenDisputeQuery, body=schemas.Acceptance)
def accept_suggestions(slug: str, query: Json, body: Json) -> results.AcceptanceResult:
    """Decide open disputes as the vote or Dawid-Skene suggests.

    Ties, and disputes that another reviewer holds, stay open.
    """
    dispute_filter, claimant = OpenDisputeQuery.to_dispute_filter(query), _pop_claimant(body)
    return bulk_acceptance.apply_suggestions(get_store(), slug, dispute_filter, claimant, **body)


@routes.get("/disagreements/causes", Permission.READ, query=schemas.CauseQuery)
def list_causes(slug: str, query: Json) -> Listing[results.CauseTotal]:
    """Total the causes of decided disputes, per guideline version and pair of categories."""
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        return causes.count_causes(project, FilterQuery.to_filters(query), PageQuery.to_page(query))


@routes.get("/consensus", Permission.READ, query=FilterQuery)
def compare_consensus(slug: str, query: Json) -> results.ConsensusAccuracy:
    """Report whether the vote or Dawid-Skene matches the gold labels more often."""
    return consensus_accuracy.evaluate_consensus(get_store(), slug, FilterQuery.to_filters(query), query.get("as_of"))


@routes.post("/decisions", Permission.REVIEW, body=schemas.NewDecision, status=201)
def decide(slug: str, body: Json) -> results.DecisionRecord:
    """Set an item's final label, or reopen it.

    From the first decision on, changes to the item's labels no longer move agreement.
    """
    with get_store().begin_write(slug, "decisions.record") as writer:
        (decision,) = decisions.record_decisions(writer, [body])
        return history.describe_decision(writer.projection, writer.position, decision, writer.actor)


@routes.post("/decisions/batch", Permission.REVIEW, body=schemas.DecisionBatch, status=201)
def decide_many(slug: str, body: Json) -> results.DecisionReceipt:
    """Record several decisions, all or none."""
    return decisions.record_decision_batch(get_store(), slug, body["decisions"], "/decisions")


@routes.post("/decisions/undo", Permission.REVIEW, body=schemas.DecisionUndo)
def undo_decisions(slug: str, body: Json) -> results.UndoReceipt:
    """Undo a reviewer's decision, batch or bulk acceptance.

    Within five minutes of an item's first decision, and if no label has changed since, its labels are unfrozen.
    """
    return decisions.undo_decisions(get_store(), slug, **body)


@routes.get("/decisions", Permission.READ, query=schemas.DecisionQuery)
def list_decisions(slug: str, query: Json) -> Listing[results.DecisionRecord]:
    """List every decision ever made, the latest first."""
    filters = {name: query.get(name) for name in ("item", "question", "guideline", "reviewer", "cause")}
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        return history.list_decisions(project, PageQuery.to_page(query), **filters)


def _pop_claimant(body: Json) -> claims.Claimant:
    """The administrator's token from the environment has no stored digest."""
    return claims.Claimant(body.pop("reviewer"), get_principal().token_digest or get_principal().session_digest or "")

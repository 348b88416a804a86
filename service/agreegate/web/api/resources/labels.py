from flask import Response
from werkzeug.wsgi import get_content_length

from agreegate.core import limits
from agreegate.core.exports import MEDIA_TYPES
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json, Listing
from agreegate.ingest import gold
from agreegate.ingest.results import CurrentGoldLabel
from agreegate.services.accounts.tokens import Permission
from agreegate.services.labels import listing
from agreegate.services.labels.recording import build_receipt
from agreegate.services.labels.results import CurrentLabel, Receipt
from agreegate.web.api.context import get_principal, get_service, get_store
from agreegate.web.api.routing import PROJECT, Router, build_format_pattern
from agreegate.web.api.schemas.filters import FilterQuery
from agreegate.web.api.schemas.labels import GoldBatch, LabelBatch, LabelExportQuery, LabelQuery
from agreegate.web.downloads import name_download
from agreegate.web.flask_app import get_request

routes = Router("Labels", PROJECT)
_MAX_ORDINARY_BODY_BYTES = 2 * limits.MIB  # takes about 0.1 s to plan and store


@routes.post("/labels", Permission.SEND, body=LabelBatch)
def send_labels(slug: str, body: Json) -> Receipt:
    """Record labels.

    The request is atomic and idempotent.
    """
    is_admin = get_principal().has_permission(Permission.MANAGE, slug)
    return get_service().group_committer.record_rows(slug, body["labels"], is_admin, _is_bulk_request())


@routes.get("/labels", Permission.READ, query=LabelQuery)
def list_labels(slug: str, query: Json) -> Listing[CurrentLabel]:
    """List current labels."""
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        return listing.list_labels(project, FilterQuery.to_filters(query), query.get("item"), PageQuery.to_page(query))


@routes.get(
    f"/labels.{build_format_pattern(MEDIA_TYPES)}",
    Permission.READ,
    query=LabelExportQuery,
    response=tuple(MEDIA_TYPES.values()),
)
def export_labels(slug: str, format: str, query: Json) -> Response:
    """Export every current label, in an importable format."""
    chunks = listing.export_labels(get_store(), slug, FilterQuery.to_filters(query), format, query.get("as_of"))
    parts = [slug, query.get("question"), query.get("guideline"), *query.get("annotator", ())]
    parts += [part for stratum in query.get("stratum", ()) for part in stratum]
    parts += ["labels", f"as-of-{query['as_of']}" if "as_of" in query else None]
    return name_download(Response(chunks, content_type=MEDIA_TYPES[format]), *parts, extension=format)


@routes.post("/gold", Permission.MANAGE, body=GoldBatch)
def set_gold(slug: str, body: Json) -> Receipt:
    """Record gold labels."""
    with get_store().begin_write(slug, "gold.record", is_bulk=_is_bulk_request()) as writer:
        changes, counts = gold.plan_gold(writer.projection, body["labels"], writer.now)
        writer.append_changes(changes)
        return build_receipt(counts, writer.projection.position)


@routes.get("/gold", Permission.READ, query=PageQuery)
def list_gold(slug: str, query: Json) -> Listing[CurrentGoldLabel]:
    """List gold labels."""
    with get_store().get_snapshot(slug) as project:
        return gold.list_gold(project.projection, PageQuery.to_page(query))


def _is_bulk_request() -> bool:
    """The row count would not show the size of structured labels. A chunked body can have any size."""
    content_length = get_content_length(get_request().environ)
    return content_length is None or content_length > _MAX_ORDINARY_BODY_BYTES

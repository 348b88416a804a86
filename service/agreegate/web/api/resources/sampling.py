from flask import Response

from agreegate.core import limits
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json, Listing
from agreegate.core.validation import load_document
from agreegate.ingest.batch import Batch
from agreegate.ingest.files.options import ReadOptions
from agreegate.services import items
from agreegate.services.accounts.tokens import Permission
from agreegate.services.sampling import plans, sample_size, tasks
from agreegate.services.sampling.results import (
    ItemFileReceipt,
    ItemReceipt,
    ListedItem,
    Plan,
    PlannedItem,
    PlanReceipt,
    SizeAdvice,
)
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.parsing import spool_upload
from agreegate.web.api.resources.imports import pop_import_mode
from agreegate.web.api.routing import PROJECT, Router, build_format_pattern
from agreegate.web.api.schemas import sampling as schemas
from agreegate.web.downloads import name_download

routes = Router("Sampling", PROJECT)


@routes.post("/items", Permission.SEND, body=schemas.ItemBatch)
def register_items(slug: str, body: Json) -> ItemReceipt:
    """Register items before they are labelled."""
    is_admin = get_principal().has_permission(Permission.MANAGE, slug)
    return items.register_batch(get_store(), slug, Batch.from_rows(body["items"], pointer="/items"), is_admin)


@routes.post("/items/imports", Permission.SEND, query=schemas.ItemFileQuery, body=("application/octet-stream",))
def import_items(slug: str, query: Json) -> ItemFileReceipt:
    """Register the items of a CSV, JSON Lines or XLSX file."""
    mode = pop_import_mode(slug, query)
    with spool_upload(limits.UPLOAD_BYTES) as body:
        return items.register_files(get_store(), slug, [("", body)], ReadOptions.from_parameters(query), mode)


@routes.get("/items", Permission.READ, query=schemas.ItemQuery)
def list_items(slug: str, query: Json) -> Listing[ListedItem]:
    """List items, labelled or not."""
    strata = tuple(query.get("stratum", ()))
    with get_store().get_snapshot(slug) as project:
        return items.list_items(
            project, strata, query.get("labelled"), PageQuery.to_page(query), query.get("needs_labels")
        )


@routes.get("/sample-size", Permission.READ, query=schemas.SizeQuery)
def advise_size(slug: str, query: Json) -> SizeAdvice:
    """Estimate how many items must be labelled twice for the gate to pass."""
    shares = load_document(schemas.Shares(), {"shares": schemas.SizeQuery.parse_shares(query)})
    assumptions = {name: value for name, value in query.items() if name not in ("share", "stratum")}
    strata = tuple(query.get("stratum", ()))
    return sample_size.estimate_sample_size(get_store(), slug, strata=strata, **assumptions, **shares)


@routes.post("/plans", Permission.MANAGE, body=schemas.NewPlan, status=201)
def create_plan(slug: str, body: Json) -> PlanReceipt:
    """Draw and record a sample to label twice.

    The same seed and settings give the same plan.
    """
    return plans.create_plan(get_store(), slug, body, get_principal().name)


@routes.get("/plans", Permission.READ, query=PageQuery)
def list_plans(slug: str, query: Json) -> Listing[Plan]:
    """List plans, the newest first."""
    with get_store().get_snapshot(slug) as project:
        return plans.list_plans(project, PageQuery.to_page(query))


@routes.get("/plans/<int:id>", Permission.READ)
def get_plan(slug: str, id: int) -> Plan:
    """Describe a plan and its progress."""
    with get_store().get_snapshot(slug) as project:
        return plans.get_plan(project, id)


@routes.get("/plans/<int:id>/tasks", Permission.READ, query=schemas.TaskPageQuery)
def list_tasks(slug: str, id: int, query: Json) -> Listing[PlannedItem]:
    """List a plan's items, with their assigned annotators."""
    with get_store().get_snapshot(slug) as project:
        return tasks.list_tasks(project, id, query.get("annotator"), PageQuery.to_page(query))


@routes.get(
    f"/plans/<int:id>/tasks.{build_format_pattern(tasks.MEDIA_TYPES)}",
    Permission.READ,
    query=schemas.TaskQuery,
    response=tuple(tasks.MEDIA_TYPES.values()),
)
def export_tasks(slug: str, id: int, format: str, query: Json) -> Response:
    """Export a plan as a table to fill in or, as `json`, as a labeling tool's tasks."""
    chunks = tasks.export_tasks(get_store(), slug, id, format, query.get("annotator"))
    response = Response(chunks, content_type=tasks.MEDIA_TYPES[format])
    return name_download(response, slug, "plan", id, query.get("annotator"), extension=format)

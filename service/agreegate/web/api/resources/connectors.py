import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

from flask import Response, request
from standardwebhooks import Webhook, WebhookVerificationError

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, TooLargeError, UnauthorizedError
from agreegate.core.fields import PageQuery
from agreegate.core.json_input import has_array_prefix, iterate_json_array, parse_lenient_json
from agreegate.core.pagination import Json, Listing
from agreegate.ingest.connectors.base import Connector
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.connectors.traces.base import TraceConnector
from agreegate.ingest.connectors.traces.schemas import parse_listing
from agreegate.ingest.files.reader import disable_gc
from agreegate.ingest.files.upload_estimates import estimate_parsed_bytes, estimate_streamed_bytes
from agreegate.services.accounts.tokens import Permission
from agreegate.services.connectors import held_labels, settings, settlement
from agreegate.services.connectors.delivery_queue import Delivery
from agreegate.services.connectors.receiving import receive_traces
from agreegate.services.connectors.results import HeldLabel, LabelMapping, SettlementReceipt, WebhookReceipt
from agreegate.services.connectors.syncing import receive_export
from agreegate.services.labels.results import Receipt
from agreegate.web.api.context import get_principal, get_service, get_store
from agreegate.web.api.parsing import read_body, spool_body
from agreegate.web.api.routing import PROJECT, Router, build_json_response
from agreegate.web.api.schemas import connectors as schemas

routes = Router("Labeling tools", PROJECT)
_RAW_JSON = ("application/json",)


def _declare_tool_routes(connector: Connector) -> None:
    name, title, schema = connector.tool_name, connector.display_name, connector.get_settings_schema()
    identifier, is_signed = name.replace("-", "_"), connector.secret_variable is not None

    def receive_webhook(slug: str) -> Response:
        """Receive a webhook delivery from TOOL.

        Labels that cannot be counted are held, not rejected. A tool that cannot send a token must sign
        the delivery with the stored secret. During a long write to the project, the delivery is queued with status 202.
        """
        content, stored = _read_signed_body(slug, name) if is_signed else (read_body(), {})
        is_admin = not is_signed and get_principal().has_permission(Permission.MANAGE, slug)
        receipt = get_service().webhooks.receive_delivery(slug, Delivery(name, _parse_body(content), stored, is_admin))
        return build_json_response(receipt, 202 if receipt["queued"] else 200)

    if connector.webhook_operation_id:
        right = None if is_signed else Permission.SEND
        declare_route = routes.post(
            f"/webhooks/{name}", right, body=_RAW_JSON, response=WebhookReceipt, other_status=202
        )
        declare_route(_name_operation(connector.webhook_operation_id, title)(receive_webhook))

    @_name_operation(f"sync_{identifier}", title)
    def sync_traces(slug: str, query: Json) -> Receipt:
        """Receive a listing of the traces and scores in TOOL.

        `agreegate sync` sends it. Withdrawing over a tenth of the project's labels is 409 without `force`.
        """
        content = read_body(limits.UPLOAD_BYTES)
        with get_store().heavy_jobs.admit_job(estimate_parsed_bytes(len(content)), slug), disable_gc():
            listing = parse_listing(_parse_body(content))
            with get_store().begin_write(slug, "tool.sync", is_bulk=True) as writer:
                return receive_traces(writer, name, listing, query["project"], query["position"], query["force"])

    @_name_operation(f"sync_{identifier}", title)
    def sync_export(slug: str, query: Json) -> Receipt:
        """Receive an export of all tasks of a project in TOOL.

        Unlike an import, it also withdraws the labels of tasks that are no longer there, and overrides
        whatever was stored up to `position`. Withdrawing over a tenth of the project's labels is 409 without `force`.
        """
        with (
            spool_body(limits.EXPORT_BYTES) as body,
            get_store().heavy_jobs.admit_job(estimate_streamed_bytes(body.seek(0, io.SEEK_END)), slug),
            disable_gc(),
        ):
            with _reject_invalid_json(), body:
                export = connector.parse_export(_iterate_tasks(body), str(query["project"]))
            return receive_export(get_store(), slug, replace(export, export_position=query["position"]), query["force"])

    if isinstance(connector, TraceConnector):
        routes.post(f"/sync/{name}", Permission.MANAGE, query=schemas.TraceSyncQuery, body=_RAW_JSON)(sync_traces)
    elif connector.client_variables:
        routes.post(f"/sync/{name}", Permission.MANAGE, query=schemas.SyncQuery, body=_RAW_JSON)(sync_export)

    @routes.get(f"/tools/{name}", Permission.READ, response=schema)
    @_name_operation(f"get_{identifier}_settings", title)
    def get_settings(slug: str) -> Json:
        """Show the project's settings for TOOL."""
        with get_store().get_snapshot(slug) as project:
            return settings.describe_settings(project, name)

    @routes.put(f"/tools/{name}", Permission.MANAGE, body=schema, response=schema)
    @_name_operation(f"set_{identifier}_settings", title)
    def set_settings(slug: str, body: Json) -> Json:
        """Update the project's settings for TOOL."""
        with get_store().begin_write(slug) as writer:
            return settings.save_settings(writer, name, body)


def _name_operation[View: Callable[..., Any]](operation_id: str, display_name: str) -> Callable[[View], View]:
    def rename_view(view: View) -> View:
        view.__name__, view.__doc__ = operation_id, (view.__doc__ or "").replace("TOOL", display_name)
        return view

    return rename_view


for _connector in CONNECTORS.values():
    _declare_tool_routes(_connector)


@routes.get("/held", Permission.READ, query=schemas.HeldQuery)
def list_held(slug: str, query: Json) -> Listing[HeldLabel]:
    """List labels that cannot be counted until someone settles them."""
    matching = {name: query[name] for name in query.keys() - {"limit", "cursor"}}
    with get_store().get_snapshot(slug) as project:
        return held_labels.list_held(project, PageQuery.to_page(query), matching)


@routes.post("/held/<int:id>", Permission.REVIEW, body=schemas.Settling)
def settle_held(slug: str, id: int, body: Json) -> SettlementReceipt:
    """Map, accept or discard one held label."""
    with get_store().begin_write(slug, "held.settle") as writer:
        return settlement.apply_settlement(writer, settlement.Settlement(**body), get_principal().name, [id])


@routes.post("/held/settle", Permission.REVIEW, body=schemas.BulkSettling)
def settle_many_held(slug: str, body: Json) -> SettlementReceipt:
    """Map, accept or discard several held labels, all or none."""
    ids, matching = body.pop("ids", None), body.pop("matching", None)
    with get_store().admit_project_job(slug), get_store().begin_write(slug, "held.settle", is_bulk=True) as writer:
        return settlement.apply_settlement(writer, settlement.Settlement(**body), get_principal().name, ids, matching)


@routes.get("/held/mappings", Permission.READ, query=PageQuery)
def list_held_mappings(slug: str, query: Json) -> Listing[LabelMapping]:
    """List the remembered mappings."""
    with get_store().get_snapshot(slug) as project:
        return PageQuery.to_page(query).slice_results(settlement.list_label_mappings(project))


@routes.delete("/held/mappings", Permission.REVIEW, query=schemas.LabelMappingKey)
def delete_held_mapping(slug: str, query: Json) -> None:
    """Forget a mapping.

    Labels that it has already mapped are kept.
    """
    with get_store().begin_write(slug, "held.settle") as writer:
        settlement.delete_label_mapping(writer, **query)


def _read_signed_body(slug: str, tool: str) -> tuple[bytes, Json]:
    """Return the request body and the tool's ``dataset`` setting, or raise UnauthorizedError."""
    with get_store().database.open_connection() as db:
        stored = settings.load_settings(db, slug, tool)
    if stored.keys() >= {"secret", "dataset"}:
        content = read_body()
        with suppress(WebhookVerificationError, ValueError):
            Webhook(stored["secret"]).verify(content, dict(request.headers))
            return content, {"dataset": stored["dataset"]}
    raise UnauthorizedError(
        "The signature does not match a secret stored for this project, or is over five minutes old."
    )


@contextmanager
def _reject_invalid_json() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InvalidInputError(t"The body is not valid JSON: {error}.", pointer="") from None


def _parse_body(content: bytes) -> Any:
    with _reject_invalid_json():
        return parse_lenient_json(content)


def _iterate_tasks(body: IO[bytes]) -> Iterator[Any]:
    """Yield the tasks of a JSON array, which is streamed, or of one page of a task API."""
    if has_array_prefix(body):
        yield from iterate_json_array(body)
        return
    if len(content := body.read(limits.JSON_BYTES + 1)) > limits.JSON_BYTES:
        raise TooLargeError(t"The body can be at most {limits.JSON_BYTES // limits.MIB} MiB.")
    document = parse_lenient_json(content)
    tasks = document.get("tasks") if isinstance(document, dict) else document
    if not isinstance(tasks, list):
        raise InvalidInputError("The body must be a list of tasks.", pointer="")
    yield from tasks

"""The request context that endpoints and pages share."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import current_app, g

from agreegate.core.pagination import Json
from agreegate.domain.selection import Selection
from agreegate.services.accounts.tokens import Principal
from agreegate.services.context import Service
from agreegate.storage.grants import use_grants
from agreegate.storage.operations import Origin, Source, use_origin
from agreegate.storage.project_store import ProjectStore
from agreegate.web.api.schemas.filters import FilterQuery
from agreegate.web.flask_app import get_request


def get_service() -> Service:
    service: Service = current_app.extensions["agreegate"]
    return service


def get_store() -> ProjectStore:
    return get_service().store


def get_principal() -> Principal:
    principal: Principal = g.principal
    return principal


@contextmanager
def guard_writes(principal: Principal | None, slug: str | None, source: Source) -> Iterator[None]:
    """Make the request's transactions conditional on its token, and on the project that ``slug`` names now.

    Its operations are attributed to ``principal`` and ``source``.
    """
    pinned_slug = None if get_request().method == "GET" else slug  # a GET writes nothing, so it skips the lookup
    origin = Origin(principal.name if principal else None, source)
    service = get_service()
    current_id = None if pinned_slug is None else service.group_committer.get_locked_project_id(pinned_slug)
    with use_grants([service.tokens.issue_grant(principal, pinned_slug, current_id)]), use_origin(origin):
        yield


@contextmanager
def open_selection(slug: str, query: Json) -> Iterator[Selection]:
    """Open a project through the filters of a ``FilterQuery``."""
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        yield Selection(project.projection, FilterQuery.to_checked_filters(query, project.projection))

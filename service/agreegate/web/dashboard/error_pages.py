"""Error pages. For a signed-in user they keep the menu, and link back to a page that works."""

from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from flask import Response, g, make_response, request
from werkzeug.exceptions import HTTPException

from agreegate.core.errors import Problem
from agreegate.services.accounts.tokens import Permission
from agreegate.services.projects import catalogue
from agreegate.storage.database import OUTAGE_ERRORS
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.errors import as_problem
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.i18n import gettext_noop, use_language
from agreegate.web.dashboard.page_lookup import find_page_url
from agreegate.web.dashboard.rendering import render_template
from agreegate.web.dashboard.routing import authenticate_request, select_language
from agreegate.web.dashboard.urls import sanitize_local_path

_HTTP_ERROR_MESSAGES: dict[int, str] = {
    HTTPStatus.NOT_FOUND: gettext_noop("There is no such page."),
    HTTPStatus.METHOD_NOT_ALLOWED: gettext_noop("This address cannot be opened that way. Go back and use its form."),
    HTTPStatus.CONTENT_TOO_LARGE: gettext_noop("The form or its files are too large, so nothing was stored."),
}


def render_error_page(error: Exception) -> Response:
    problem = as_problem(error)
    with use_language(select_language()):
        if isinstance(error, HTTPException):
            default_message = gettext_noop("The request could not be read. Go back, reload the page and try again.")
            problem.detail = _(_HTTP_ERROR_MESSAGES.get(problem.status, default_message))
        for name in ("problem", "slug", "project_name"):  # a view may have set them before it failed
            g.pop(name, None)
        has_menu = _load_menu_context(problem)
        path_segments = request.path.split("/")
        section = (path_segments[3:4] if "slug" in g else path_segments[1:2]) or [""]
        page = render_template(
            "error.html", problem=problem, has_menu=has_menu, section=section[0], back_url=_get_back_url()
        )
        return make_response(page, problem.status)


def _load_menu_context(problem: Problem) -> bool:
    """Set the principal, and the URL's project if it exists and is readable. Return whether a user is signed in."""
    with suppress(*OUTAGE_ERRORS):
        if problem.status == HTTPStatus.SERVICE_UNAVAILABLE or not authenticate_request():
            return False
        slug = request.path.split("/")[2] if request.path.startswith("/p/") else None
        if slug and "\0" not in slug and get_principal().has_permission(Permission.READ, slug):
            g.project_name = catalogue.get_project_name(get_store(), slug)
            if g.project_name is not None:
                g.slug = slug
        return True
    return False


def _get_back_url() -> str | None:
    """Return the same-origin referrer, unless it is the failed page. Without one, a form leads back to its page."""
    with suppress(ValueError):  # a malformed header
        referrer = urlsplit(request.referrer or "")
        if referrer.netloc == request.host and (request.method != "GET" or request.referrer != request.url):
            return sanitize_local_path(referrer._replace(scheme="", netloc="").geturl())
    return None if request.method == "GET" else find_page_url()

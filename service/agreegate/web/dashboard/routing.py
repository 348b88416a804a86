"""Route decorators that add authentication, authorization, CSRF validation and form handling to a view."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from flask import Blueprint, Response, flash, g, make_response, redirect, request, session
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import validate_csrf
from wtforms import ValidationError

from agreegate.core import limits
from agreegate.core.errors import ForbiddenError, NotFoundError, Problem, UnauthorizedError
from agreegate.core.previews import StalePreviewError
from agreegate.core.translations import LANGUAGES
from agreegate.services.accounts import sessions
from agreegate.services.accounts.tokens import Permission
from agreegate.services.connectors.delivery_queue import count_queued_deliveries
from agreegate.services.projects import catalogue
from agreegate.web.api.context import get_principal, get_service, get_store, guard_writes
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.i18n import use_language
from agreegate.web.dashboard.idempotency import run_once
from agreegate.web.dashboard.rendering import render_template
from agreegate.web.dashboard.urls import build_current_url, build_url

PROJECT_PATH = "/p/<slug>"

type View = Callable[..., ResponseReturnValue]

blueprint = Blueprint("web", __name__, "static", static_url_path="/static")
endpoint_permissions: dict[str, Permission | None] = {}


class _ViewDecorator(Protocol):
    def __call__[V: View](self, view: V) -> V: ...


def _register_view(
    method: str,
    path: str,
    permission: Permission | None,
    form_view: View | None = None,
    max_body_bytes: int = limits.FORM_BYTES,
    is_repeatable: bool = False,
) -> _ViewDecorator:
    """A None ``permission`` allows anonymous requests. On a Problem, ``form_view`` renders the submitted form again.

    An identical submission of one rendered form is applied once, unless ``is_repeatable``.
    """

    def register_view[V: View](view: V) -> V:
        def call_view(arguments: dict[str, Any]) -> Response:
            if "slug" in g:
                g.queued_delivery_count = count_queued_deliveries(get_store().database, g.slug)
            try:
                return _call_with_preview_fallback(partial(view, **arguments))
            except Problem as problem:
                # The form's page shows project data, which a revoked token must not see.
                if form_view is None or (permission is not None and isinstance(problem, UnauthorizedError)):
                    raise
                g.problem = problem
                return make_response(form_view(**arguments), problem.status)

        def handle_request(**arguments: Any) -> ResponseReturnValue:
            with use_language(select_language()):
                if permission is not None and not _authorize_request(permission, arguments.get("slug")):
                    return redirect(build_url("/signin", next=build_current_url() if method == "GET" else None), 303)
                with guard_writes(g.get("principal"), g.get("slug"), "dashboard"):
                    if method == "POST":
                        _check_form(max_body_bytes)
                        if permission is not None and not is_repeatable and "submission_id" in request.form:
                            return run_once(partial(call_view, arguments), _build_redirect)
                    return call_view(arguments)

        endpoint_permissions[f"{blueprint.name}.{view.__name__}"] = permission
        blueprint.add_url_rule(path, view.__name__, handle_request, methods=[method])
        return view

    return register_view


register_page = partial(_register_view, "GET")
register_action = partial(_register_view, "POST")


def render_page(template: str, **values: Any) -> str:
    if "slug" in g:
        g.project_name = catalogue.get_project_name(get_store(), g.slug)
    if "problem" in g:  # the error summary precedes the fields, so a first pass collects their labels
        render_template(template, **values)
    return render_template(template, **values)


def finish_action(message: str | None, target: str) -> ResponseReturnValue:
    """Flash ``message`` and redirect to ``target``."""
    if message:
        flash(message)
    return _build_redirect(target)


def has_permission(permission: str) -> bool:
    return "principal" in g and get_principal().has_permission(Permission[permission], g.get("slug"))


def select_language() -> str:
    cookie_code = request.cookies.get("agreegate_language")
    if cookie_code in LANGUAGES:
        return cookie_code
    preferred = (tag[:2].lower() for tag in request.accept_languages.values())
    return next((code for code in preferred if code in LANGUAGES), "en")


def authenticate_request() -> bool:
    """Set the session's principal, and return whether there is one."""
    try:
        g.principal = sessions.get_session_principal(get_service(), session.get("secret", ""))
    except UnauthorizedError:
        return False
    return True


def _build_redirect(target: str) -> Response:
    if "X-Upload" in request.headers:  # fetch() would follow a redirect and consume the flashed message
        return Response(status=204, headers={"Location": target})
    return make_response(redirect(target, 303))


def _call_with_preview_fallback(view: View) -> Response:
    """If the confirmed preview is stale, call ``view`` again as a preview of the same inputs."""
    try:
        return make_response(view())
    except StalePreviewError as error:
        g.is_preview_stale = True
        return make_response(view(), error.status)


def _authorize_request(permission: Permission, slug: str | None) -> bool:
    """Return whether the request has a valid session. Raise ForbiddenError if its principal lacks ``permission``."""
    if not authenticate_request():
        return False
    if not get_principal().has_permission(permission, slug):
        if get_principal().user_id is not None:
            raise ForbiddenError(_("Your role does not allow this. Ask an administrator."))
        raise ForbiddenError(_("Your token's role does not allow this. Ask an administrator for another."))
    if "\0" in request.path:
        raise NotFoundError("No name contains a NUL character.")
    if slug is not None:
        g.slug = slug
    return True


def _check_form(max_body_bytes: int) -> None:
    request.max_content_length = max_body_bytes
    request.max_form_memory_size = limits.FORM_BYTES
    request.max_form_parts = 2 * limits.FILES
    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        raise ForbiddenError(_("This form has expired. Go back, reload the page and try again.")) from None

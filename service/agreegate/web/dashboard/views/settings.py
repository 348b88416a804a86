"""The page that changes a project's settings, or deletes the project."""

from functools import cache
from zoneinfo import available_timezones

from flask import request
from flask.typing import ResponseReturnValue

from agreegate.core.errors import InvalidInputError
from agreegate.services.accounts.tokens import Permission
from agreegate.services.projects import catalogue, settings
from agreegate.web.api.context import get_store
from agreegate.web.api.schemas.projects import ProjectChanges
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.routing import PROJECT_PATH, finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.urls import build_project_url


@register_page(f"{PROJECT_PATH}/settings", Permission.MANAGE)
def show_settings(slug: str) -> str:
    stored = settings.get_settings(get_store(), slug)
    fields = {
        "name": stored["name"],
        "timezone": stored["timezone"],
        "media_origins": "\n".join(stored["media_origins"]),
    }
    return render_page("settings.html", fields=fields, zones=_list_timezones())


@register_action(f"{PROJECT_PATH}/settings", Permission.MANAGE, show_settings)
def save_settings(slug: str) -> ResponseReturnValue:
    """Save only the edited fields, so that a page that was left open does not revert another administrator's change."""
    document = {
        name: request.form[name].split() if name == "media_origins" else request.form[name].strip()
        for name in ProjectChanges().fields
        if name in request.form and request.form[name] != request.form.get(f"initial_{name}")
    }
    settings.update_settings(get_store(), slug, forms.validate_document(ProjectChanges, document))
    return finish_action(_("Saved."), build_project_url("settings"))


@register_action(f"{PROJECT_PATH}/delete", Permission.OPERATE, show_settings)
def delete_project(slug: str) -> ResponseReturnValue:
    name = settings.get_settings(get_store(), slug)["name"]
    if request.form.get("confirmed_slug", "").strip() != slug:
        raise InvalidInputError(t"Type {slug} exactly to delete the project.", pointer="/confirmed_slug")
    catalogue.delete_project(get_store(), slug)
    return finish_action(_("Deleted %(name)s.", name=name), "/projects")


@cache
def _list_timezones() -> list[str]:
    return sorted(available_timezones() - {"Factory", "localtime"})

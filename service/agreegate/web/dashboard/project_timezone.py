"""The time zone in which the dashboard shows and reads the current project's dates."""

from flask import g

from agreegate.services.projects.settings import get_settings
from agreegate.web.api.context import get_store


def get_project_timezone() -> str:
    """Call it outside a snapshot: it opens a database connection of its own."""
    return get_settings(get_store(), g.slug)["timezone"]

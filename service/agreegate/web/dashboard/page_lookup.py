"""Finds the page that the current request's URL belongs to."""

from urllib.parse import quote

from flask import current_app, request

from agreegate.web.dashboard.urls import build_current_url


def find_page_url() -> str:
    """Return the current URL if it serves a page, else that of its nearest ancestor that does."""
    adapter, path = current_app.url_map.bind(""), request.path
    if adapter.test(path, "GET"):
        return build_current_url()
    while (path := path.rpartition("/")[0]) and not adapter.test(path, "GET"):
        pass
    return quote(path) or "/"

"""URL builders. Filters are query parameters, so that any view can be shared."""

from typing import Any
from urllib.parse import quote, urlencode

from flask import g, request

from agreegate.web.api.schemas.filters import FilterQuery

FILTERS = frozenset(field.data_key or name for name, field in FilterQuery().fields.items())
GATE_PARAMETERS = ("policy", "guideline", "stratum", "omit", "from", "to")


def build_url(path: str, **parameters: Any) -> str:
    """Return ``path`` with a query string of the non-empty ``parameters``."""
    query = {name: value for name, value in parameters.items() if value not in (None, "", [], ())}
    return f"{path}?{urlencode(query, doseq=True)}" if query else path


def build_project_url(page: str = "", *names: object, slug: str | None = None, **parameters: Any) -> str:
    path = "/".join(("/p", quote(slug or g.slug), page, *(quote(str(name), safe="") for name in names)))
    return build_url(path, **parameters)


def build_filtered_url(page: str, **changes: Any) -> str:
    """Return the URL of the project's ``page`` with the current request's filters, overridden by ``changes``."""
    return build_project_url(page, **get_query_parameters(*FILTERS) | changes)


def build_current_url(**changes: Any) -> str:
    """Return the current URL without ``cursor``, with its parameters overridden by ``changes``."""
    return build_url(quote(request.path), **get_query_parameters(*request.args.keys() - {"cursor"}) | changes)


def build_url_without(name: str, value: str) -> str:
    return build_current_url(**{name: [other for other in request.args.getlist(name) if other != value]})


def sanitize_local_path(path: str | None) -> str:
    r"""Return ``path`` if it is a same-origin path, else "/".

    >>> tuple(map(sanitize_local_path, ("/p/demo/", "//example.org", "/\\example.org", "/\t/example.org")))
    ('/p/demo/', '/', '/', '/')
    """
    is_local = path and path.startswith("/") and not path.startswith("//") and "\\" not in path and path.isprintable()
    return path if path and is_local else "/"


def get_query_parameters(*names: str) -> dict[str, Any]:
    """Return the non-empty values of the query parameters ``names`` of the current request."""
    return {name: [value for value in values if value] for name, values in request.args.lists() if name in names}

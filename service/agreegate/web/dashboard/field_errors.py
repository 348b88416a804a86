"""Maps the errors of a problem to form fields, by their JSON pointer or parameter name."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from flask import g, request

from agreegate.core.errors import Problem
from agreegate.core.pagination import Json


class FieldError(NamedTuple):
    field_name: str | None
    label: str | None  # None unless the page renders the field
    detail: str


@contextmanager
def assign_errors(field_name: str, error_class: type[Problem] = Problem) -> Iterator[None]:
    """Show an ``error_class`` that has no pointer or parameter, such as a name conflict, beside ``field_name``."""
    try:
        yield
    except error_class:
        g.default_error_field = field_name
        raise


def list_field_errors(problem: Problem) -> list[FieldError]:
    """Return the distinct errors of ``problem``, or an empty list if none belongs to a field."""
    errors: list[Json] = getattr(problem, "errors", None) or [{"detail": problem.detail}]
    if any("line" in error for error in errors):
        return []
    field_names, labels = list(map(_find_field_name, errors)), g.get("field_labels", {})
    if not any(field_names) and not any("pointer" in error or "parameter" in error for error in errors):
        return []
    pairs = zip(field_names, errors, strict=True)
    return list(dict.fromkeys(FieldError(name, labels.get(name), error["detail"]) for name, error in pairs))


def get_field_errors(field_name: str | None, label: str | None = None) -> list[str]:
    """Return the messages to show beside ``field_name``, and record its ``label`` for the error summary."""
    if "problem" not in g or field_name is None or g.get("is_other_form"):
        return []
    if "field_errors" not in g:
        g.field_errors = list_field_errors(g.problem)
    if label:
        g.setdefault("field_labels", {}).setdefault(field_name, label)
    return [error.detail for error in g.field_errors if error.field_name == field_name]


def _find_field_name(error: Json) -> str | None:
    if error.get("parameter"):
        return str(error["parameter"])
    segments: list[str] = error.get("pointer", "").split("/")[1:]
    for position, (key, index) in enumerate(pairwise(segments)):
        prefixes = g.get("group_prefixes", {}).get(key, ())
        if index.isdecimal() and int(index) < len(prefixes):
            group_fields = [name for name in request.form if name.startswith(prefixes[int(index)])]
            field_name = "".join([prefixes[int(index)], *segments[position + 2 : position + 3]])
            return field_name if field_name in group_fields else group_fields[0]
    names = [segment for segment in segments if not segment.isdecimal()]
    submitted_names = (name for name in names if name in request.form or name in request.files)
    return next(submitted_names, names[-1] if names else g.get("default_error_field"))

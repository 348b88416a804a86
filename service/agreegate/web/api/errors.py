"""Every failure as an RFC 9457 problem document."""

import logging
from http import HTTPStatus

from flask import Response, request
from werkzeug.exceptions import HTTPException

from agreegate.core.errors import Problem, UnavailableError
from agreegate.storage.database import OUTAGE_ERRORS
from agreegate.web.api.routing import build_json_response

_log = logging.getLogger(__name__)


def as_problem(error: Exception) -> Problem:
    """Return the problem to report for ``error``. An unexpected error is logged, and its message is not exposed."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, HTTPException):
        problem = Problem(error.description or error.name)
        problem.status = error.code or 500
        return problem
    if isinstance(error, OUTAGE_ERRORS):
        _log.error("The database is unavailable: %s", str(getattr(error, "orig", error)).partition("\n")[0])
        return UnavailableError("The database is unavailable. Send the request again: repeating it is safe.")
    _log.error("A request failed.", exc_info=error)
    problem = Problem("Something went wrong in the service. Its log has the details.")
    problem.status = 500
    return problem


def build_problem_response(error: Exception) -> Response:
    problem = as_problem(error)
    document = {"title": HTTPStatus(problem.status).phrase, "status": problem.status, "detail": problem.detail}
    response = build_json_response(
        {"type": "about:blank"} | document | problem.extra, problem.status, "application/problem+json"
    )
    if isinstance(error, HTTPException):
        response.headers.update((name, value) for name, value in error.get_headers() if name != "Content-Type")
    if problem.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    if problem.status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = "2"
    if request.content_length != 0 and request.method != "GET":
        # Granian closes a connection with an unread body. A sender that is not told would lose its next request.
        response.headers["Connection"] = "close"
    return response

"""Runs a submitted form's action at most once, whichever replica receives a reload or a second click."""

from collections.abc import Callable
from contextlib import suppress

from flask import Response, flash, g, request, session

from agreegate.core.previews import compute_digest, hash_stream
from agreegate.services import submissions
from agreegate.storage.database import OUTAGE_ERRORS
from agreegate.storage.grants import use_grants
from agreegate.storage.submissions import DuplicateSubmissionError, Submission, active_submission
from agreegate.web.api.context import get_store
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.page_lookup import find_page_url


def run_once(run_action: Callable[[], Response], redirect_to: Callable[[str], Response]) -> Response:
    """Call ``run_action``, unless an identical submission has committed; then redirect to its result."""
    database, submission = get_store().database, Submission(_compute_key())
    while (location := submissions.wait_for_location(database, submission.key)) is None:
        response = None
        try:
            with suppress(DuplicateSubmissionError), active_submission.set(submission):
                response = run_action()
        finally:
            if submission.is_committed:
                _store_outcome(submission.key, response)
        # An uncommitted error may be a conflict with what a concurrent duplicate has just created.
        if response is not None and (
            response.status_code < 400 or submissions.wait_for_location(database, submission.key) is None
        ):
            return response
    flash(_("This form was already submitted, so it was not applied again."))
    if not location:
        flash(_("A secret is shown only once. If you did not copy it, remove its entry and create another."))
    return redirect_to(location or find_page_url())


def _compute_key() -> str:
    """The key covers the content, so that a form that is edited after Back is a new submission.

    It also covers the session's secret, so a stored key reveals nothing about a password field.
    """
    files = [(name, file.filename, hash_stream(file.stream)) for name, file in request.files.items(multi=True)]
    return compute_digest(session["secret"], request.full_path, request.form.to_dict(flat=False), files)


def _store_outcome(key: str, response: Response | None) -> None:
    """Keep ``key`` only for a completed action: a preview or a rejected form may be submitted again."""
    # The action has committed, so its response is sent even after an outage, or if it revoked the request's grant.
    with suppress(*OUTAGE_ERRORS), use_grants(()):
        # An action that needed no confirmation redirects instead of rendering its preview.
        if response is None or response.status_code >= 400 or ("is_preview" in g and not response.location):
            submissions.delete_submission(get_store().database, key)
        else:
            submissions.complete_submission(get_store().database, key, response.headers.get("Location", ""))

"""Manages a project's alert targets. Call none of these functions while holding the project's lock."""

import base64
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, select

from agreegate.analysis.gate.policy import DEFAULT_POLICY
from agreegate.core import limits, timestamps
from agreegate.core.errors import InvalidInputError, NotFoundError
from agreegate.core.messages import Message
from agreegate.core.pagination import Listing, Page
from agreegate.core.settings import Settings
from agreegate.services.alerts import outbox, rules
from agreegate.services.alerts.addresses import BlockedAddressError, Destination
from agreegate.services.alerts.formats import FORMATS, WEBHOOK
from agreegate.services.alerts.results import AlertTarget, SentAlert
from agreegate.services.policies import query_gate
from agreegate.storage.cached_projection import build_missing_error
from agreegate.storage.operations import record_operation
from agreegate.storage.project_store import ProjectStore, find_project
from agreegate.storage.tables import alert_targets, alerts

SILENCE_HOURS = 72  # longer than a weekend


def add_target(
    store: ProjectStore,
    settings: Settings,
    slug: str,
    url: str,
    format: str = WEBHOOK,
    events: Sequence[str] = rules.EVENTS,
    policy: str = DEFAULT_POLICY,
    silence_hours: float = SILENCE_HOURS,
    name: str | None = None,
    language: str = "en",
    secret: str | None = None,
    request_origin: str | None = None,
) -> AlertTarget:
    """Return the new target, with its signing secret if the service generated one. That is never returned again.

    Alerts link to ``request_origin`` unless ``settings`` has a public URL.
    """
    accepts_secret, secret = FORMATS[format].accepts_secret, (secret or "").strip()
    if secret and not accepts_secret:
        raise InvalidInputError(t"The format {format!r} takes no secret.", pointer="/secret")
    try:
        with suppress(OSError):  # a name that does not resolve yet is checked again at each attempt, like any other
            Destination.from_url(url).resolve_addresses(settings.alert_allow)
    except BlockedAddressError as error:
        raise InvalidInputError(str(error), pointer="/url") from None
    row = {
        "name": name,
        "url": url.strip(),
        "language": language,
        "public_url": request_origin,
        "format": format,
        "events": [event for event in rules.EVENTS if event in events],
        "policy": policy,
        "silence": round(silence_hours * timestamps.HOUR),
        "secret": secret if accepts_secret else f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
    }
    with store.get_snapshot(slug) as project:
        state = {"verdict": query_gate(project, policy)["verdict"]}  # detects a change before the first check
    with store.database.begin_transaction(slug) as db:
        if find_project(db, slug) != project.id:
            raise build_missing_error(slug)
        if len(_read_targets(db, project.id)) >= limits.ALERT_TARGETS:
            raise InvalidInputError(t"A project can have at most {limits.ALERT_TARGETS} alert targets.")
        check_state = {"memory": state, "checked_position": 0, "checked_at": 0, "created_at": timestamps.get_now()}
        insert = alert_targets.insert().values(project_id=project.id, **row, **check_state)
        target = db.execute(insert.returning(alert_targets)).one()
        record_operation(db, project.id, "alert_target.create", {"id": target.id})
        description = _describe_target(db, target)
        if not accepts_secret:
            description["secret"] = target.secret
        return description


def list_targets(store: ProjectStore, slug: str) -> list[AlertTarget]:
    with store.database.open_connection() as db:
        return [_describe_target(db, target) for target in _read_targets(db, find_project(db, slug))]


def update_target(store: ProjectStore, slug: str, id: int, **changes: str | None) -> AlertTarget:
    """Set ``name``, ``language`` or both. Alerts that are already queued keep their language."""
    with store.database.begin_transaction(slug) as db:
        target = _lock_target(db, slug, id)
        if changes:
            update = alert_targets.update().where(alert_targets.c.id == id).values(changes)
            target = db.execute(update.returning(alert_targets)).one()
        return _describe_target(db, target)


def remove_target(store: ProjectStore, slug: str, id: int) -> None:
    """Remove a target with its alerts, sent or not."""
    with store.database.begin_transaction(slug) as db:
        _lock_target(db, slug, id)
        db.execute(alerts.delete().where(alerts.c.target_id == id))
        db.execute(alert_targets.delete().where(alert_targets.c.id == id))
        record_operation(db, find_project(db, slug), "alert_target.delete", {"id": id})


def enqueue_test_alert(store: ProjectStore, slug: str, id: int) -> SentAlert:
    """Queue a test alert, which is retried like any other."""
    position = store.get_position(slug)
    with store.database.begin_transaction(slug) as db:
        return outbox.read_alert(db, id, _insert_test_alert(db, slug, id, position))


def send_test_alert(store: ProjectStore, settings: Settings, slug: str, id: int) -> SentAlert:
    """Make one attempt to deliver a test alert, and return its outcome. No lock is held during the attempt."""
    position = store.get_position(slug)
    with store.database.begin_transaction(slug) as db:
        alert = outbox.claim_new_alert(db, id, _insert_test_alert(db, slug, id, position))
    outbox.deliver_alert(store.database, settings, alert, max_attempts=1)
    with store.database.begin_transaction(slug) as db:
        target, outcome = _lock_target(db, slug, id), outbox.read_alert(db, id, alert.message_id)
        if outcome["status"] == "delivered":
            outbox.reset_backoff(db, target, timestamps.get_now())
        return outcome


def list_alerts(store: ProjectStore, slug: str, page: Page) -> Listing[SentAlert]:
    with store.database.open_connection() as db:
        return outbox.list_alerts(db, find_project(db, slug), page)


def _insert_test_alert(db: Connection, slug: str, id: int, position: int) -> str:
    alert = rules.Alert(rules.TEST, Message("This is a test. Alerts will arrive here."), {})
    return outbox.enqueue_alert(db, _lock_target(db, slug, id), slug, position, alert, timestamps.get_now())


def _read_targets(db: Connection, project_id: int) -> Sequence[Any]:
    return db.execute(select(alert_targets).where(alert_targets.c.project_id == project_id).order_by("id")).all()


def _lock_target(db: Connection, slug: str, id: int) -> Any:
    query = select(alert_targets).where(alert_targets.c.project_id == find_project(db, slug), alert_targets.c.id == id)
    target = db.execute(query.with_for_update()).first()
    if target is None:
        raise NotFoundError(t"There is no alert target {id}.")
    return target


def _describe_target(db: Connection, target: Any) -> AlertTarget:
    last_attempt_at, error = outbox.read_last_attempt(db, target.id)
    return {
        "id": target.id,
        "name": target.name,
        "host": Destination.from_url(target.url).authority,  # the rest of a chat bot's URL is a credential
        "format": target.format,
        "language": target.language or "en",
        "events": target.events,
        "disabled": not target.events,
        "policy": target.policy,
        "silence_hours": target.silence / timestamps.HOUR,
        "created_at": timestamps.format_iso(target.created_at),
        "last_attempt_at": last_attempt_at,
        "error": error,
    }

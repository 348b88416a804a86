"""Applies the rules to the projects that have targets. A project that has not changed is not loaded."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, func, select, tuple_

from agreegate.analysis.agreement import drift
from agreegate.analysis.agreement.results import AgreementDrop
from agreegate.analysis.gate.results import UNNAMED_SOURCE
from agreegate.analysis.models.drift import build_model_histories, list_monitored_models
from agreegate.core.errors import InvalidInputError
from agreegate.services.alerts import outbox, rules
from agreegate.services.connectors.delivery_queue import apply_queued_deliveries
from agreegate.services.connectors.held_labels import count_held
from agreegate.services.policies import query_gate
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import alert_targets, commits, feeds, held, labels, projects

_TARGET = alert_targets.c
_HEAD = select(func.max(commits.c.position)).where(commits.c.project_id == _TARGET.project_id).scalar_subquery()
_TARGETS = select(alert_targets, projects.c.slug, _HEAD.label("head")).join(projects).order_by(_TARGET.project_id)


def list_due_targets(store: ProjectStore, now: int, min_interval: int = 0) -> list[list[Any]]:
    """Return, grouped by project, the targets that are due and were last checked at least ``min_interval`` ago."""
    with store.database.open_connection() as db:
        rows = db.execute(_TARGETS.where(_TARGET.checked_at <= now - min_interval)).all()
    due = [row for row in rows if row.head != row.checked_position or (row.memory.get("wake_at") or now + 1) <= now]
    return [list(group) for _, group in groupby(due, lambda target: target.project_id)]


def check_targets(store: ProjectStore, targets: Sequence[Any], now: int) -> None:
    """Apply the rules to one project's ``targets``, and enqueue the resulting alerts."""
    slug, position = targets[0].slug, targets[0].head
    changed = [target for target in targets if target.checked_position != position]
    subscribed_events = {event for target in changed for event in target.events}
    gate_results, held_count, histories, snapshot_position = {}, 0, [], position
    models: list[str] = []
    if rules.GATE in subscribed_events:
        apply_queued_deliveries(store, slug)
    if subscribed_events - {rules.SILENCE}:
        with store.get_snapshot(slug) as project:
            policies = {target.policy for target in changed if rules.GATE in target.events}
            for policy in policies:
                with suppress(InvalidInputError):  # a gate that cannot be evaluated must not block the other alerts
                    gate_results[policy] = query_gate(project, policy)
            held_count, snapshot_position = count_held(project), project.projection.position
            histories = drift.build_histories(project.projection) if rules.DRIFT in subscribed_events else []
            models = list_monitored_models(project.projection) if rules.DRIFT in subscribed_events else []
    drops = _list_measurable_drops(histories)
    for model in models:
        # The lock is released between models, so one can have become a human since it was listed.
        with store.get_snapshot(slug) as project, suppress(InvalidInputError):
            drops += _list_measurable_drops(build_model_histories(project.projection, model))
    with store.database.open_connection() as db:
        feed_times = _read_feed_times(db, targets[0].project_id)

    for target in targets:
        state, alerts = deepcopy(target.memory), []
        events = target.events if target.checked_position != position else {rules.SILENCE}
        if rules.GATE in events and target.policy in gate_results:
            alerts.append(rules.detect_gate_change(state, gate_results[target.policy]))
        if rules.DRIFT in events:
            alerts.append(rules.detect_agreement_drop(state, drops))
        if rules.HELD in events:
            alerts.append(rules.detect_held_labels(state, held_count))
        if rules.SILENCE in events:
            alerts.append(rules.detect_silent_feed(state, feed_times, target.silence, target.created_at, now))
        # The rule state and the alerts commit together. Comparing checked_at lets only one replica succeed.
        update = alert_targets.update().where(_TARGET.id == target.id, _TARGET.checked_at == target.checked_at)
        values = {"memory": state, "checked_position": position, "checked_at": max(now, target.checked_at + 1)}
        with store.database.begin_transaction(slug) as db:
            if db.execute(update.values(values)).rowcount:
                for alert in filter(None, alerts):
                    outbox.enqueue_alert(db, target, slug, snapshot_position, alert, now)


def _list_measurable_drops(histories: Sequence[drift.DriftTest]) -> list[AgreementDrop]:
    """Skip a question that is too large to measure, which must not block the other alerts."""
    drops = []
    for history in histories:
        with suppress(InvalidInputError):
            drops += history.list_drops()
    return drops


def _read_feed_times(db: Connection, project_id: int) -> dict[str, int]:
    """Return the time of the latest label, overall and per tool project."""
    head = db.scalar(select(func.max(commits.c.position)).where(commits.c.project_id == project_id)) or 0
    queries = [
        select(func.max(table.c.position)).where(table.c.project_id == project_id, table.c.position <= head)
        for table in (labels, held)
    ]
    positions = {rules.ALL_LABELS: max(db.scalar(query) or 0 for query in queries)}
    key = (feeds.c.tool, feeds.c.source, feeds.c.position)
    last = select(*key).where(feeds.c.project_id == project_id).order_by(*(column.desc() for column in key)).limit(1)
    row = db.execute(last).first()
    while row:  # a loose index scan, which reads one row per feed instead of one per webhook
        if row.source != UNNAMED_SOURCE:
            positions[f"{row.tool} {row.source}"] = row.position
        row = db.execute(last.where(tuple_(*key) < (row.tool, row.source, 0))).first()
    query = select(commits.c.position, commits.c.committed_at).where(commits.c.project_id == project_id)
    times = dict(db.execute(query.where(commits.c.position.in_(positions.values()))).all())
    return {feed: times[position] for feed, position in positions.items() if position}

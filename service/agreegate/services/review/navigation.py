"""One reviewer's traversal of a queue: a short lease on the displayed dispute, and the set of skipped ones."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, or_, select

from agreegate.analysis.review.queue import DisputeFilter, Queue
from agreegate.core import timestamps
from agreegate.core.arrays import MISSING_CODE
from agreegate.core.errors import NotFoundError
from agreegate.domain.projection import Projection
from agreegate.services.review.claims import (
    SPARE_CANDIDATES,
    Candidates,
    Claimant,
    build_owner_condition,
    find_other_claims,
    save_claims,
)
from agreegate.services.review.history import DisputeKey
from agreegate.storage import bulk, column_reader
from agreegate.storage.planned_writes import begin_planned_write
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import claims, skips

LEASE_MINUTES = 5
_SKIP_LIFETIME = timestamps.DAY


class DisputeId(NamedTuple):
    item: str
    question: str
    guideline: str


class Lease(NamedTuple):
    """Both fields are None for a decided item, which cannot be claimed."""

    expires_at: int | None = None  # if the claimant holds the claim
    other_reviewer: str | None = None  # if someone else does


class QueueEnd(NamedTuple):
    """The open disputes that remain when none is available to the claimant."""

    skipped_count: int
    claimed_count: int


def acquire_lease(store: ProjectStore, slug: str, dispute: DisputeId, claimant: Claimant) -> Lease:
    """Claim ``dispute``, or renew the claim, unless it is decided or someone else holds it."""
    with store.begin_write(slug) as writer:
        question_id, item = key = _resolve_key(writer.projection, dispute)
        if writer.projection.question_label_sets[question_id].decided_codes.get_view(item + 1)[item] != MISSING_CODE:
            return Lease()
        conditions = (*_match_claim(writer, key), claims.c.expires_at > writer.now, ~build_owner_condition(claimant))
        if (other_reviewer := writer.db.scalar(select(claims.c.reviewer).where(*conditions))) is not None:
            return Lease(other_reviewer=other_reviewer)
        return Lease(save_claims(writer, claimant, [key], LEASE_MINUTES))


def release_lease(store: ProjectStore, slug: str, dispute: DisputeId, claimant: Claimant, expires_at: int) -> None:
    """End the claim unless it was renewed past ``expires_at``, as by a reload that overtook this request."""
    with store.begin_write(slug) as writer:
        key, latest_expiry = _resolve_key(writer.projection, dispute), writer.now + LEASE_MINUTES * timestamps.MINUTE
        _delete_claim(writer, key, claimant, claims.c.expires_at <= max(0, min(expires_at, latest_expiry)))


def skip_dispute(store: ProjectStore, slug: str, dispute: DisputeId, claimant: Claimant) -> None:
    """Release ``dispute`` to other reviewers, and omit it from ``claim_next_dispute`` for ``claimant``."""
    with store.begin_write(slug) as writer:
        question_id, item = key = _resolve_key(writer.projection, dispute)
        _delete_claim(writer, key, claimant)
        row = {"project_id": writer.id, "holder": claimant.holder, "question_id": question_id, "item_id": item}
        bulk.upsert_rows(writer.db, skips, [row | {"expires_at": writer.now + _SKIP_LIFETIME}])


def claim_next_dispute(
    store: ProjectStore, slug: str, dispute_filter: DisputeFilter, claimant: Claimant, restart: bool = False
) -> DisputeId | QueueEnd:
    """Claim the first dispute that ``claimant`` has not skipped and nobody else holds. ``restart`` clears the skips."""
    row, is_own = skips.c, skips.c.holder == claimant.holder

    def rank_disputes(project: ProjectSnapshot) -> tuple[QueueEnd, Candidates]:
        queue = Queue(project.projection, dispute_filter)
        open_count = len(queue)
        queue.exclude_items(*find_other_claims(project, claimant))
        queue_end = QueueEnd(len(queue), open_count - len(queue))
        if not restart:
            conditions = (row.project_id == project.id, is_own, row.expires_at > timestamps.get_now())
            queue.exclude_items(
                *column_reader.read_columns(project.db, select(row.question_id, row.item_id).where(*conditions))
            )
        groups = [disputes for _, disputes in queue.take_slice(slice(0, 1 + SPARE_CANDIDATES))]
        return queue_end, Candidates(groups, len(queue), claimant, limit=1)

    with begin_planned_write(
        store, slug, "other", rank_disputes, lambda plan, writes: not plan[1].select_available(writes)
    ) as (writer, (queue_end, candidates)):
        is_expired = row.expires_at <= writer.now
        is_cleared = or_(is_expired, is_own) if restart else is_expired
        writer.db.execute(skips.delete().where(row.project_id == writer.id, is_cleared))
        if not (keys := candidates.selected_keys):
            return queue_end
        save_claims(writer, claimant, keys, LEASE_MINUTES)
        ((question_id, item),) = keys
        labels = writer.projection.question_label_sets[question_id]
        return DisputeId(writer.projection.items[item], labels.question.name, labels.version)


def _resolve_key(projection: Projection, dispute: DisputeId) -> DisputeKey:
    if (item := projection.items.get_code(dispute.item)) == MISSING_CODE:
        raise NotFoundError(t"There is no item {dispute.item!r}.")
    return projection.get_question_labels(dispute.question, dispute.guideline).id, item


def _match_claim(writer: ProjectWriter, key: DisputeKey) -> tuple[ColumnElement[bool], ...]:
    return claims.c.project_id == writer.id, claims.c.question_id == key[0], claims.c.item_id == key[1]


def _delete_claim(writer: ProjectWriter, key: DisputeKey, claimant: Claimant, *conditions: ColumnElement[bool]) -> None:
    writer.db.execute(claims.delete().where(*_match_claim(writer, key), build_owner_condition(claimant), *conditions))

"""A claim reserves a dispute against other reviewers' claims until it expires. It never blocks a decision.

Claims are taken under the project's write lock, which is the database's, so replicas cannot collide.
"""

from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, and_, func, select

from agreegate.analysis.review.queue import DisputeFilter, Disputes, Queue
from agreegate.core import timestamps
from agreegate.core.arrays import Array
from agreegate.services.review.history import DisputeKey
from agreegate.services.review.listing import QueueSlice
from agreegate.services.review.results import ClaimedDisputes
from agreegate.storage import bulk, column_reader
from agreegate.storage.planned_writes import ConcurrentWrites, begin_planned_write
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.project_store import ProjectStore
from agreegate.storage.tables import claims

DEFAULT_LIMIT = 10
DEFAULT_MINUTES = 30
SPARE_CANDIDATES = 200  # ranked beyond the limit, to replace those that are claimed or written before the lock is held


class Claimant(NamedTuple):
    """``holder`` identifies the token or the dashboard session, since two of them can have the same name."""

    reviewer: str
    holder: str


class Candidates:
    """The first disputes of a queue, ranked on a snapshot. ``queue_length`` counts all that could be claimed."""

    def __init__(self, groups: list[Disputes], queue_length: int, claimant: Claimant, limit: int) -> None:
        self._keys = np.zeros((sum(len(group.items) for group in groups), 2), np.int64)
        for group in groups:
            self._keys[group.ranks, 0], self._keys[group.ranks, 1] = group.question_labels.id, group.items
        self._claimant, self._limit = claimant, min(limit, queue_length)
        self.selected_ranks: Array = np.arange(self._limit)

    @property
    def selected_keys(self) -> list[DisputeKey]:
        return [(question_id, item) for question_id, item in self._keys[self.selected_ranks].tolist()]

    def select_available(self, writes: ConcurrentWrites) -> bool:
        """Pass over the disputes that were claimed or written since the snapshot. Return whether enough remain."""
        is_claimed = mask_other_claims(writes.writer, self._claimant, self._keys[:, 0], self._keys[:, 1])
        is_written = np.isin(self._keys[:, 1], writes.items)
        self.selected_ranks = np.flatnonzero(~(is_claimed | is_written))[: self._limit]
        return len(self.selected_ranks) == self._limit


def acquire_claims(
    store: ProjectStore,
    slug: str,
    dispute_filter: DisputeFilter,
    claimant: Claimant,
    limit: int = DEFAULT_LIMIT,
    minutes: float = DEFAULT_MINUTES,
) -> ClaimedDisputes:
    """Claim the first ``limit`` open disputes that nobody else has claimed, renewing ``claimant``'s own."""

    def rank_disputes(project: ProjectSnapshot) -> tuple[QueueSlice, Candidates]:
        queue = Queue(project.projection, dispute_filter)
        queue.exclude_items(*find_other_claims(project, claimant))
        queue_slice = QueueSlice(project, queue, slice(0, limit + SPARE_CANDIDATES))
        return queue_slice, Candidates(queue_slice.disputes, len(queue), claimant, limit)

    with begin_planned_write(
        store, slug, "other", rank_disputes, lambda plan, writes: not plan[1].select_available(writes)
    ) as (writer, (queue_slice, candidates)):
        save_claims(writer, claimant, candidates.selected_keys, minutes)
    queue_slice.wait_for_fits()
    ranks = candidates.selected_ranks.tolist()
    documents = queue_slice.to_documents(store, stop=max(ranks, default=-1) + 1)
    return {"results": [documents[rank] for rank in ranks], "position": queue_slice.position}


def save_claims(writer: ProjectWriter, claimant: Claimant, keys: list[DisputeKey], minutes: float) -> int:
    """Store claims on ``keys``, which nobody else may hold, and return their expiry time."""
    expires_at = writer.now + round(minutes * timestamps.MINUTE)
    common = {"project_id": writer.id, "expires_at": expires_at, **claimant._asdict()}
    writer.db.execute(claims.delete().where(claims.c.project_id == writer.id, claims.c.expires_at <= writer.now))
    bulk.upsert_rows(writer.db, claims, [common | {"question_id": id, "item_id": item} for id, item in keys])
    return expires_at


def release_claims(
    store: ProjectStore, slug: str, claimant: Claimant, items: list[str] | None = None, any_holder: bool = False
) -> int:
    """End ``claimant``'s claims, by default all, and return their count. ``any_holder`` matches by name alone."""
    with store.begin_write(slug) as writer:
        is_selected = claims.c.reviewer == claimant.reviewer if any_holder else build_owner_condition(claimant)
        conditions = [claims.c.project_id == writer.id, is_selected, claims.c.expires_at > writer.now]
        if items is not None:
            conditions.append(claims.c.item_id.in_([writer.projection.items.get_code(item) for item in items]))
        return writer.db.execute(claims.delete().where(*conditions)).rowcount


def find_other_claims(project: ProjectSnapshot, claimant: Claimant) -> tuple[Array, Array]:
    """Return parallel arrays of the question ids and items of the unexpired claims that are not ``claimant``'s."""
    row = claims.c
    conditions = (row.project_id == project.id, ~build_owner_condition(claimant), row.expires_at > timestamps.get_now())
    question_ids, items = column_reader.read_columns(
        project.db, select(row.question_id, row.item_id).where(*conditions)
    )
    return question_ids, items


def mask_other_claims(project: ProjectSnapshot, claimant: Claimant, question_ids: Array, items: Array) -> Array:
    """Mask the (question id, item) pairs, given as parallel int64 arrays, that others than ``claimant`` hold."""
    claimed_question_ids, claimed_items = find_other_claims(project, claimant)
    claimed_keys = claimed_question_ids.astype(np.int64) << 32 | claimed_items
    return np.isin(question_ids << 32 | items, claimed_keys)


def build_owner_condition(claimant: Claimant) -> ColumnElement[bool]:
    """Match ``claimant``'s claims. One that was stored without a holder matches by name alone."""
    holder = func.coalesce(claims.c.holder, claimant.holder)
    return and_(claims.c.reviewer == claimant.reviewer, holder == claimant.holder)

"""Stores batches. Concurrent requests share a commit, and each gets its response only after that commit."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate, pairwise

from agreegate.core.errors import ForbiddenError, InvalidInputError, NotFoundError, UnauthorizedError
from agreegate.core.pagination import Json
from agreegate.domain.changes import Changes
from agreegate.domain.projection import Projection
from agreegate.ingest.batch import Batch
from agreegate.ingest.new_labels import plan_new_labels
from agreegate.ingest.planner import plan_write
from agreegate.ingest.protection import ProtectedEdits
from agreegate.services.labels.results import Receipt
from agreegate.storage.grants import get_grants, use_grants
from agreegate.storage.operations import Operation, Origin, Summary, get_origin, use_origin
from agreegate.storage.project_access import ProjectWriter
from agreegate.storage.project_store import ProjectStore

_REQUEST_ERRORS = (InvalidInputError, ForbiddenError, UnauthorizedError, NotFoundError)


def build_receipt(counts: Mapping[str, int], position: int) -> Receipt:
    return {
        "created": counts.get("created", 0),
        "updated": counts.get("updated", 0),
        "withdrawn": counts.get("withdrawn", 0),
        "unchanged": counts.get("unchanged", 0),
        "held": counts.get("held", 0),
        "position": position,
        "dropped_objects": counts.get("dropped_objects", 0),
    }


class _Request:
    def __init__(self, rows: list[Json], is_admin: bool, is_bulk: bool) -> None:
        self.rows, self.is_admin, self.is_bulk = rows, is_admin, is_bulk
        self.grants, self.origin = get_grants(), get_origin()
        self.result: Receipt | Exception | None = None
        self.wakeup_lock = threading.Lock()  # released when the request has a result or becomes the leader
        self.wakeup_lock.acquire()


class GroupCommitter:
    """The leader, the first request in a project's queue, commits the whole queue and then wakes the next leader."""

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._queues: dict[str, list[_Request]] = {}
        self._locked_project_ids: dict[str, int] = {}

    def get_locked_project_id(self, slug: str) -> int | None:
        """Return the id of the project ``slug`` while a group holds its write lock, which excludes its deletion."""
        return self._locked_project_ids.get(slug)

    def record_rows(self, slug: str, rows: list[Json], is_admin: bool = False, is_bulk: bool = False) -> Receipt:
        request = _Request(rows, is_admin, is_bulk)
        with self._lock:
            queue = self._queues.setdefault(slug, [])
            queue.append(request)
            is_leader = len(queue) == 1
        if not is_leader:
            request.wakeup_lock.acquire()
        if request.result is None:
            self._process_queue(slug, queue)
        if isinstance(request.result, Exception):
            raise request.result
        assert request.result is not None
        return request.result

    def _process_queue(self, slug: str, queue: list[_Request]) -> None:
        group = queue.copy()
        self._commit_group(slug, group)
        with self._lock:
            del queue[: len(group)]
            next_leader = queue[:1]
            if not next_leader:
                del self._queues[slug]
        for request in (*group[1:], *next_leader):
            request.wakeup_lock.release()

    def _commit_group(self, slug: str, requests: list[_Request]) -> None:
        try:
            has_several_origins = len({request.origin for request in requests}) > 1
            if has_several_origins and len(groups := _split_by_item_origin(requests)) > 1:
                for group in groups:
                    self._commit_group(slug, group)
                return
            outcome_counts, position = self._write_requests(slug, requests, has_several_origins)
        except Exception as error:
            for request in requests:
                if isinstance(error, _REQUEST_ERRORS) and len(requests) > 1:
                    self._commit_group(slug, [request])  # one invalid request must not fail its group
                else:
                    request.result = error
            return
        for request, counts in zip(requests, outcome_counts, strict=True):
            request.result = build_receipt(counts, position)

    def _write_requests(
        self, slug: str, requests: list[_Request], has_several_origins: bool
    ) -> tuple[list[dict[str, int]], int]:
        """Commit ``requests``. Return each one's count of rows by outcome, and the project's position."""
        is_bulk = any(request.is_bulk for request in requests)
        try:
            with (
                use_grants(grant for request in requests for grant in request.grants),
                use_origin(requests[0].origin),
                self._store.begin_write(slug, "labels.record", is_bulk=is_bulk) as writer,
            ):
                self._locked_project_ids[slug] = writer.id
                changes, outcome_counts = _plan_requests(writer, requests)
                writer.append_changes(changes)
                if has_several_origins:
                    writer.operations = _build_operations(writer.projection, requests, changes, outcome_counts)
                return outcome_counts, writer.projection.position
        finally:
            self._locked_project_ids.pop(slug, None)


def _plan_requests(writer: ProjectWriter, requests: list[_Request]) -> tuple[Changes, list[dict[str, int]]]:
    """Return the changes of ``requests`` as one batch, and each request's count of rows by outcome."""
    rows = [row for request in requests for row in request.rows]
    if (changes := plan_new_labels(writer.projection, rows, writer.now, writer.position)) is not None:
        return changes, [{"created": len(request.rows)} for request in requests]
    edits = ProtectedEdits.from_admin_flag(all(request.is_admin for request in requests))
    plan = plan_write(writer.projection, Batch.from_rows(rows), writer.now, writer.position, edits)
    bounds = accumulate((len(request.rows) for request in requests), initial=0)
    return plan.changes, [plan.count_outcomes(slice(start, end)) for start, end in pairwise(bounds)]


def _split_by_item_origin(requests: list[_Request]) -> list[list[_Request]]:
    """Split ``requests``, in order, so that each item has one origin per commit. The item then identifies the actor."""
    groups: list[list[_Request]] = [[]]
    origins: dict[str, Origin] = {}
    for request in requests:
        items = {row["item"] for row in request.rows}
        if any(origins.get(item, request.origin) != request.origin for item in items):
            groups.append([])
            origins.clear()
        groups[-1].append(request)
        origins |= dict.fromkeys(items, request.origin)
    return groups


def _build_operations(
    projection: Projection, requests: list[_Request], changes: Changes, outcome_counts: list[dict[str, int]]
) -> list[Operation]:
    """Return one operation per origin."""
    counts: dict[Origin, Counter[str]] = defaultdict(Counter)
    items: dict[Origin, set[str]] = defaultdict(set)
    for request, request_counts in zip(requests, outcome_counts, strict=True):
        counts[request.origin].update(request_counts)
        items[request.origin].update(row["item"] for row in request.rows)
    new_items, operations = set(changes.items), []
    for origin, outcomes in counts.items():
        totals = {
            "labels": outcomes["created"] + outcomes["updated"],
            "withdrawn": outcomes["withdrawn"],
            "items": len(items[origin] & new_items),
        }
        summary: Summary = {key: count for key, count in totals.items() if count}
        item_ids = sorted(map(projection.items.get_code, items[origin]))
        operations.append(Operation("labels.record", origin, summary, item_ids))
    return operations

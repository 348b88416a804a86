"""Detects missed deliveries, by comparing the annotations that arrived with the count that the tool reports."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import and_, bindparam, func, or_, select

from agreegate.analysis.gate.results import UNNAMED_SOURCE, FeedGap
from agreegate.core import timestamps
from agreegate.ingest.connectors.events import EventBatch
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.storage import bulk
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.tables import commits, feeds

# Annotations saved this close together may be counted and delivered in either order.
_CONCURRENCY_WINDOW = 5 * timestamps.SECOND
# A delivery that is still missing after this long is lost. A tool's own timeout can be as short as one second.
IN_FLIGHT_TIMEOUT = 5 * timestamps.SECOND

_ONE_FEED = (
    feeds.c.project_id == bindparam("id"),
    feeds.c.tool == bindparam("tool"),
    feeds.c.source == bindparam("source"),
)
_LATEST = (
    select(feeds.c.known, feeds.c.gap, feeds.c.event_at)
    .where(*_ONE_FEED, feeds.c.position <= bindparam("position"))
    .order_by(feeds.c.position.desc())
    .limit(1)
)
# The latest gap that was zero, or was seen by ``cutoff``. Our commit time bounds a tool whose clock is ahead.
_SETTLED_GAP = (
    _LATEST.with_only_columns(feeds.c.gap)
    .join(commits, and_(commits.c.project_id == feeds.c.project_id, commits.c.position == feeds.c.position))
    .where(
        or_(feeds.c.gap == 0, feeds.c.event_at <= bindparam("cutoff"), commits.c.committed_at <= bindparam("cutoff"))
    )
)
_NEXT_COMMIT_TIME = select(commits.c.committed_at).where(
    commits.c.project_id == bindparam("id"), commits.c.position == bindparam("position") + 1
)
_NEXT_SOURCE = select(func.min(feeds.c.source)).where(*_ONE_FEED[:2], feeds.c.source > bindparam("source"))


class _Feed(NamedTuple):
    known: int = 0
    gap: int = 0
    event_at: int = 0


def list_feed_gaps(project: ProjectSnapshot) -> list[FeedGap]:
    """List sources with more annotations than arrived (a positive ``gap``), or fewer, as after a missed deletion."""
    return [gap for gap in _find_count_differences(project) if not _is_in_flight(project, gap)]


def has_deliveries_in_flight(project: ProjectSnapshot) -> bool:
    """Return whether a count differs in a way that ``list_feed_gaps`` does not report yet."""
    return any(_is_in_flight(project, gap) for gap in _find_count_differences(project))


def _find_count_differences(project: ProjectSnapshot) -> Iterator[FeedGap]:
    for tool in (name for name, connector in CONNECTORS.items() if connector.webhook_operation_id):
        source = ""
        # A skip scan of the index, instead of reading a row per delivery.
        while source := project.db.scalar(_NEXT_SOURCE, {"id": project.id, "tool": tool, "source": source}) or "":
            if gap := _load_feed(project, tool, source).gap:
                yield {"tool": tool, "source": source, "gap": gap}


def _is_in_flight(project: ProjectSnapshot, gap: FeedGap) -> bool:
    """Return whether ``gap`` opened within ``IN_FLIGHT_TIMEOUT``, and concurrent annotators can explain its size.

    A delivery blocks its annotator's request, so each other annotator has at most one in flight. An earlier
    position is evaluated at the time of the commit that followed it, so that ``as_of`` is reproducible.
    """
    if gap["source"] == UNNAMED_SOURCE or abs(gap["gap"]) > max(1, len(project.projection.list_annotator_codes()) - 1):
        return False
    key = {"id": project.id, "position": project.projection.position}
    # A commit that follows the latest snapshot has the time at which its write began, which can be minutes ago.
    now = (project.is_historical and project.db.scalar(_NEXT_COMMIT_TIME, key)) or timestamps.get_now()
    feed = {"tool": gap["tool"], "source": gap["source"], "cutoff": now - IN_FLIGHT_TIMEOUT}
    return not project.db.scalar(_SETTLED_GAP, key | feed)


def record_feed_counts(writer: ProjectWriter, batches: list[EventBatch], growth: Counter[str]) -> None:
    """``growth`` is how ``batches`` changed each source's number of known annotations."""
    batch = batches[-1]
    is_export = batch.export_position is not None or any(task.complete_at is not None for task in batch.tasks)
    if batch.has_one_annotation_per_user and not batch.is_webhook:  # such a tool's export has no count to compare
        growth = Counter()
        is_export = any(row.id for task in batch.tasks for row in task.annotations)  # an undated one repairs nothing
    for source in {*growth, batch.source or UNNAMED_SOURCE, *([UNNAMED_SOURCE] if is_export else [])}:
        old = _load_feed(writer, batch.tool, source)
        new = old._replace(known=old.known + growth[source])
        if is_export:
            # An export may be newer than the last count, so it can only narrow the gap.
            gap = sorted((0, old.gap - growth[source], old.gap))[1]
            new = new._replace(gap=0 if _closes_gap(writer, batches, source, old) else gap)
        elif source == batch.source and batch.total is not None:
            new = _apply_total(old, new.known, batch, batch.total)
        elif batch.lacks_payload:
            new = new._replace(gap=old.gap + 1, event_at=max(old.event_at, _find_last_save_time(batches)))
        if new != old:
            row = {"tool": batch.tool, "source": source, "position": writer.take_position()}
            bulk.insert_columns(writer.db, feeds, project_id=writer.id, **row, **new._asdict())


def _closes_gap(writer: ProjectWriter, exports: list[EventBatch], source: str, feed: _Feed) -> bool:
    """A sync closes its source's gap. Any export closes the unnamed one, unless it predates the missed delivery."""
    export = exports[-1]
    if source != UNNAMED_SOURCE or not feed.gap:
        return source == export.source and export.export_position is not None
    if export.export_position is None:
        return _find_last_save_time(exports) >= feed.event_at - _CONCURRENCY_WINDOW
    key = {"id": writer.id, "tool": export.tool, "source": source, "position": writer.projection.position}
    changed_position: int = writer.db.execute(_LATEST.with_only_columns(feeds.c.position), key).scalar_one()
    return changed_position <= export.export_position


def _find_last_save_time(batches: list[EventBatch]) -> int:
    """Return the latest ``updated_at`` of any annotation, by the tool's clock, or 0."""
    return max((row.updated_at for batch in batches for task in batch.tasks for row in task.annotations), default=0)


def list_written_feeds(project: ProjectSnapshot, positions: Collection[int]) -> list[tuple[str, str]]:
    """Return the tool and source of each feed that a commit at one of ``positions`` changed."""
    query = select(feeds.c.tool, feeds.c.source).filter_by(project_id=project.id).distinct()
    return [(tool, source) for tool, source in project.db.execute(query.where(feeds.c.position.in_(positions)))]


def revert_feed_count(writer: ProjectWriter, tool: str, source: str, growth: int, ignored: Collection[int]) -> None:
    """Add a revert's ``growth`` to the known annotations, and compare them with the last count outside ``ignored``."""
    key = {"id": writer.id, "tool": tool, "source": source, "position": writer.projection.position}
    reported = _Feed(*writer.db.execute(_LATEST.where(feeds.c.position.not_in(ignored)), key).first() or ())
    known, gap = _load_feed(writer, tool, source).known + growth, reported.gap
    if reported.event_at:  # otherwise the tool never reported a total
        gap = max(reported.known + reported.gap - known, min(0, reported.gap))
    row = {"tool": tool, "source": source, "position": writer.take_position()}
    bulk.insert_columns(writer.db, feeds, project_id=writer.id, **row, **_Feed(known, gap, reported.event_at)._asdict())


def _apply_total(old: _Feed, known: int, batch: EventBatch, total: int) -> _Feed:
    saved_at = _find_last_save_time([batch]) or old.event_at
    expected = old.known + old.gap
    if saved_at < old.event_at - _CONCURRENCY_WINDOW:
        total = expected  # a late delivery's count is out of date
    elif saved_at < old.event_at or (known > old.known and saved_at < old.event_at + _CONCURRENCY_WINDOW):
        total = max(total, expected)
    return _Feed(known, total - known, max(saved_at, old.event_at))


def _load_feed(project: ProjectSnapshot, tool: str, source: str) -> _Feed:
    key = {"id": project.id, "tool": tool, "source": source, "position": project.projection.position}
    return _Feed(*project.db.execute(_LATEST, key).first() or ())

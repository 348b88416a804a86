"""Applies a listing of traces to the histories of their items. Each score is one record."""

from bisect import insort
from collections.abc import Iterable

from agreegate.core import timestamps
from agreegate.ingest.connectors.derivation import hash_value
from agreegate.ingest.connectors.events import Task
from agreegate.ingest.connectors.history import BY_TIME, History, Record, Revision
from agreegate.ingest.connectors.history_set import HistorySet, Link
from agreegate.ingest.connectors.mapping import Mapping
from agreegate.ingest.connectors.traces.base import Score, ScoreRole, TraceListing


class ListingApplier:
    """``start_position`` is the project's position when the listing began. A record changed since then is kept."""

    def __init__(self, history_set: HistorySet, source: str, start_position: int) -> None:
        self._history_set, self._source, self._start_position = history_set, source, start_position
        self._question_names = {name for questions in history_set.versions.values() for name in questions}

    def apply_listing(self, listing: TraceListing, mapping: Mapping, known_ids: list[str]) -> None:
        """``known_ids`` are the ids of the source's live traces at ``start_position``."""
        history_set, links = self._history_set, self._history_set.links
        traces = {trace["id"]: trace for trace in listing["traces"]}
        deleted_ids = [id for id in known_ids if id not in traces] if listing.get("has_all_traces") else []
        history_set.fetch_links(f"task:{id}" for id in (*traces, *deleted_ids))
        for id, trace in traces.items():
            if f"task:{id}" not in links and any(map(self._is_measured, trace["scores"])):
                item = mapping.get_item_id(Task(id, [], data=trace["data"]))
                links[f"task:{id}"] = Link(item, self._source, history_set.position)
        history_set.fetch_histories({link.item for link in links.values() if link.item})
        for id, trace in traces.items():
            link = links.get(f"task:{id}")
            if link is None or link.item is None:
                continue
            if link.deleted_at is not None and link.position > self._start_position:
                continue
            link.deleted_at = None
            history_set.histories.setdefault(link.item, History())
            history_set.descriptions[link.item] = mapping.extract_fields(trace["data"])
            uids = {self._apply_score(score, id, link.item) for score in trace["scores"] if self._is_measured(score)}
            if listing.get("has_all_scores"):
                self._delete_records(id, link.item, uids)
        for id in deleted_ids:
            link = links[f"task:{id}"]
            link.deleted_at, link.position = history_set.now, history_set.position
            history_set.deleted_items.add(link.item or id)
            self._delete_records(id, link.item or id, set())

    def _is_measured(self, score: Score) -> bool:
        return score["name"] in self._question_names and score["value"] is not None

    def _apply_score(self, score: Score, trace_id: str, item: str) -> str:
        """Return the uid of the score's record. It includes the annotator, who changes if the score is overwritten."""
        history_set, history = self._history_set, self._history_set.histories[item]
        author = history_set.projection.resolve_annotator_id(score["annotator"])
        saved_at = timestamps.parse_iso(score["updated_at"])
        role = _resolve_role(score, history_set.find_records(item, "id", score["id"]).values(), author, saved_at)
        uid = f"{score['id']} {hash_value([role, score['name'], score['annotator']])}"
        if uid in history.records:
            history_set.redelivered_uids.add(uid)
        record = history.records.setdefault(uid, Record(score["id"], trace_id, self._source, author, role=role))
        if record.deleted and record.position <= self._start_position:
            record.deleted, record.position = False, history_set.position
            history_set.restored_items.add(item)
        answers = {score["name"]: score["value"]}
        known = next((row for row in reversed(record.revisions) if row.saved_at == saved_at), None)
        if known is None or known.answers != answers:
            is_future = saved_at > history_set.now + timestamps.CLOCK_SKEW
            at = history_set.now if is_future else saved_at
            editor, version = author if role == "decision" else None, history_set.find_version(at)
            revision = Revision(saved_at, at, answers, (), False, False, False, False, version, editor, is_future)
            insort(record.revisions, revision, key=BY_TIME)
            record.position = history_set.position
        return uid

    def _delete_records(self, trace_id: str, item: str, live_uids: set[str]) -> None:
        records = self._history_set.find_records(item, "task", trace_id)
        for uid, record in self._history_set.histories[item].select_live_records(records).items():
            if uid not in live_uids and record.position <= self._start_position:
                record.deleted, record.position = True, self._history_set.position
                for revision in record.revisions:
                    revision.decided = ()  # so that restoring the record restores its decision


def _resolve_role(score: Score, records: Iterable[Record], author: str, saved_at: int) -> ScoreRole:
    """A human who overwrites another annotator's score has seen it, so the new value is a decision.

    ``records`` are those with the score's id.
    """
    is_overwrite = score["role"] == "human" and any(
        record.author != author and record.revisions[0].saved_at <= saved_at for record in records
    )
    return "decision" if is_overwrite else score["role"]

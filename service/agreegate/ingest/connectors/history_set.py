"""Applies a batch's events to the histories that they concern."""

from bisect import bisect_right, insort
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from agreegate.core.arrays import MISSING_CODE
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.core.timestamps import CLOCK_SKEW
from agreegate.domain.changes import Decision
from agreegate.domain.projection import Projection
from agreegate.domain.questions import Question
from agreegate.ingest.connectors import undated
from agreegate.ingest.connectors.derivation import get_versions
from agreegate.ingest.connectors.events import Annotation, EventBatch, Task, find_hidden_controls
from agreegate.ingest.connectors.history import BY_TIME, History, Record, Revision, StoredValue
from agreegate.ingest.connectors.item_texts import select_text
from agreegate.ingest.connectors.label_mappings import LabelMappings
from agreegate.ingest.connectors.mapping import PLAN_MAPPING, Mapping
from agreegate.ingest.connectors.record_index import IndexedField, RecordIndex
from agreegate.ingest.connectors.structured_values import resolve_values

TASK_DELETED_NOTE = "The task was deleted."


@dataclass(slots=True)
class Link:
    """The item of a tool's task or annotation id. ``item`` is None if the deletion arrived before its subject."""

    item: str | None = None
    source: str = ""
    position: int = 0  # when a task was first received, or the subject was deleted
    created_at: int | None = None  # by the tool's clock
    deleted_at: int | None = None  # by ours


def list_link_keys(task: Task) -> list[str]:
    """Return the keys of the links that applying ``task`` reads or writes."""
    keys = [f"task:{task.id}", *(f"annotation:{annotation.id}" for annotation in task.annotations if annotation.id)]
    return [*keys, f"task:{task.uid}"] if task.uid else keys


class HistorySet:
    """The histories and links that one write touches. This class starts empty; a subclass fetches stored ones."""

    def __init__(self, projection: Projection, now: int, position: int, is_admin: bool = False) -> None:
        self.projection, self.now, self.position, self.is_admin = projection, now, position, is_admin
        self.links: dict[str, Link] = {}  # by "task:ID" or "annotation:ID"
        self.histories: dict[str, History] = {}  # by item
        self.descriptions: dict[str, Json] = {}  # by item
        self.deleted_items: set[str] = set()  # those that lost a task
        self.restored_items: set[str] = set()  # those with a record that is no longer deleted
        self.redelivered_uids: set[str] = set()  # the uids of known annotations that arrived again
        self._missing_keys: set[tuple[str, str]] = set()  # item and uid of each record that this sync found missing
        self._indexes: dict[str, RecordIndex] = {}  # by item
        self._version_start_times = [guideline.effective_from for guideline in projection.guidelines[1:]]
        self.versions = get_versions(projection)
        questions = (labels.question for labels in reversed(projection.question_label_sets))
        self._structured_questions: list[Question] = sorted(
            (question for question in questions if question.label_type.is_structured), key=attrgetter("name")
        )

    def fetch_links(self, keys: Iterable[str]) -> None:
        """Add to ``links`` those of ``keys`` that are stored."""

    def fetch_histories(self, items: Iterable[str]) -> None:
        """Add to ``histories`` those of ``items`` that are stored."""

    def fetch_label_mappings(self) -> LabelMappings:
        """Return the remembered mappings."""
        return {}

    def fetch_reopened_decisions(self, items: Iterable[str]) -> list[Decision]:
        """Return the decisions on ``items`` that are open only because their task was deleted."""
        return []

    def find_records(self, item: str, field: IndexedField, value: str) -> dict[str, Record]:
        """Return by uid the records of ``item`` whose ``field`` is ``value``."""
        return self._get_index(item).find_records(field, value)

    def find_version(self, timestamp: int) -> str:
        """Return the guideline version in effect at ``timestamp``."""
        return self.projection.guidelines[bisect_right(self._version_start_times, timestamp)].version

    def count_annotations(self) -> Counter[str]:
        """Count by source, as the tool does: live annotations that are not skips."""
        records = (record for history in self.histories.values() for record in history.get_live_records().values())
        return Counter(record.source for record in records if not record.revisions[-1].skipped)

    def load_histories(self, batch: EventBatch, mapping: Mapping) -> None:
        """Fetch what ``apply_events`` will need."""
        keys = [key for task in batch.tasks for key in list_link_keys(task)]
        keys += [f"task:{id}" for id in (*batch.deleted_tasks, *batch.created_tasks)]
        self.fetch_links([*keys, *(f"annotation:{id}" for id in batch.deleted_annotations)])
        linked = (link.item for link in self.links.values() if link.item is not None)
        self.fetch_histories({*linked, *(self.resolve_item_id(task, mapping) for task in batch.tasks)})

    def apply_events(self, batch: EventBatch, mapping: Mapping, version: str | None = None) -> None:
        """``version`` applies to new revisions; by default, the version in effect when each was saved."""
        for id in batch.created_tasks:
            if (link := self.links.get(f"task:{id}")) and link.deleted_at is not None and link.created_at is None:
                link.deleted_at = None  # the id has been given to a new task
        for task in batch.tasks:
            self._apply_task(task, batch, mapping, version)
        for kind, ids in (("annotation", batch.deleted_annotations), ("task", batch.deleted_tasks)):
            for id in ids:
                self._delete_subject(kind, id, batch)

    def _delete_subject(self, kind: str, id: str, batch: EventBatch) -> None:
        link = self.links.setdefault(f"{kind}:{id}", Link())
        link.deleted_at, link.position = self.now, self.position
        can_import = kind == "task" and batch.has_one_annotation_per_user
        if can_import and self.projection.items.get_code(link.item or id) != MISSING_CODE:
            link.item = link.item or id
            self.fetch_histories([link.item])
            undated.import_item_labels(self.projection, self.histories.setdefault(link.item, History()), link.item, id)
        if link.item is not None:
            if kind == "task":
                self.deleted_items.add(link.item)
            for record in self.find_records(link.item, "task" if kind == "task" else "id", id).values():
                self._delete_record(record, batch)

    def _delete_record(self, record: Record, batch: EventBatch) -> None:
        if batch.export_position is None:
            record.deleted, record.position, record.missing_at = True, self.position, None
        elif not record.deleted:
            record.deleted, record.position, record.missing_at = True, self.position, self.now

    def _restore_record(self, record: Record, item: str) -> None:
        if record.deleted:
            record.deleted, record.position, record.missing_at = False, self.position, None
            self.restored_items.add(item)

    def _find_planned_item(self, task: Task) -> str | None:
        """Return the item that a plan's task names, if a plan of this project has drawn it."""
        if not task.is_planned:
            return None
        item = PLAN_MAPPING.get_item_id(task)
        code, (plan_codes, _) = self.projection.items.get_code(item), self.projection.get_attribute("plan")
        return item if code != MISSING_CODE and plan_codes[code] != MISSING_CODE else None

    def resolve_item_id(self, task: Task, mapping: Mapping) -> str:
        return self._find_planned_item(task) or mapping.get_item_id(task)

    def _describe_item(self, item: str, task: Task, batch: EventBatch, mapping: Mapping) -> Json:
        """A drawn item keeps its registered attributes. Another project's plan describes only an item that is new."""
        if item == self._find_planned_item(task):
            return {}
        fields = mapping.extract_fields(task.data or {})
        if self._structured_questions:
            fields = select_text(fields, task.data or {}, batch, mapping, self._structured_questions)
        if task.is_planned and self.projection.items.get_code(item) == MISSING_CODE:
            return PLAN_MAPPING.extract_fields(task.data or {}) | fields
        return fields

    def _link_task(self, task: Task, batch: EventBatch, mapping: Mapping) -> str | None:
        """Return the task's item, or None if the batch predates the task's deletion."""
        link = self.links.setdefault(f"task:{task.id}", Link())
        is_new = link.created_at is not None and task.created_at is not None and task.created_at > link.created_at
        if is_new and link.item is not None and batch.export_position is not None and link.deleted_at is None:
            # The id was reused, and the deletion never arrived. Records of the new task are restored by the caller.
            for record in self.find_records(link.item, "task", task.id).values():
                record.deleted |= _is_overridden(record.position, batch)
            self.deleted_items.add(link.item)
            link.item = None
        if link.deleted_at is not None:
            if batch.has_one_annotation_per_user:
                has_new_uid = bool(task.uid) and f"task:{task.uid}" not in self.links
                is_new |= has_new_uid or (task.created_at or 0) > link.deleted_at
            is_saved_since = any(annotation.updated_at > link.deleted_at for annotation in task.annotations)
            if not (is_new or is_saved_since or _is_overridden(link.position, batch)):
                return None
            if is_new and link.item is not None and batch.has_one_annotation_per_user:
                for uid in self.find_records(link.item, "task", task.id):
                    self._get_index(link.item).move_record(uid, "")  # so that no new annotation matches it
            link.item, link.deleted_at, link.position = None if is_new else link.item, None, self.position
        if link.item is None:
            link.item, link.source = self.resolve_item_id(task, mapping), task.source
            link.created_at, link.position = task.created_at, self.position
        return link.item

    def _apply_task(self, task: Task, batch: EventBatch, mapping: Mapping, version: str | None) -> None:
        if (item := self._link_task(task, batch, mapping)) is None:
            return
        history = self.histories.setdefault(item, History(batch.unticked_is_empty))
        if task.data:
            self.descriptions[item] = self._describe_item(item, task, batch, mapping)
        uids, moved_uids = [], []
        for annotation in task.annotations:
            if not annotation.id:
                self._apply_undated_annotation(annotation, task, item, batch, version)
                continue
            uid, is_moved = self._apply_annotation(annotation, task, item, batch, version)
            uids.append(uid)
            if is_moved:
                moved_uids.append(uid)
        if moved_uids and task.id in history.exports:  # a move changes neither the task's time nor the annotation's
            history.exports[task.id][1].extend(moved_uids)
        if batch.export_position is not None:
            self._delete_missing_records(task, item, uids, batch)
        elif task.complete_at is not None:
            history.record_export(task.id, task.complete_at, uids)

    def _delete_missing_records(self, task: Task, item: str, uids: list[str], batch: EventBatch) -> None:
        """Make ``uids`` the task's live records, plus those that changed after the sync began."""
        history, missing = self.histories[item], self.find_records(item, "task", task.id)
        for uid in uids:
            missing.pop(uid, None)
        live_records = history.select_live_records(missing) if missing else {}
        for uid, record in missing.items():
            if _is_overridden(record.position, batch):
                self._delete_record(record, batch)
                self._missing_keys.add((item, uid))
            elif uid in live_records:
                uids.append(uid)
        history.exports[task.id] = (task.complete_at or 0, sorted(uids))

    def _apply_annotation(
        self, annotation: Annotation, task: Task, item: str, batch: EventBatch, version: str | None
    ) -> tuple[str, bool]:
        """Return the record's uid, and whether the tool moved the annotation here from another task."""
        history, link = self.histories[item], self.links.setdefault(f"annotation:{annotation.id}", Link())
        is_linked = link.created_at == annotation.created_at
        uid = annotation.uid
        if is_linked and uid not in history.records:
            # A tool's API may omit the uid, so one annotation can also arrive under the fallback "ID CREATED_AT".
            stored = next(reversed(self.find_records(item, "id", annotation.id)), uid)
            uid = stored if any(key.startswith(f"{annotation.id} ") for key in (stored, uid)) else uid
        can_move = is_linked and link.deleted_at is None and not batch.has_one_annotation_per_user
        is_moved = can_move and link.item != item
        if is_moved and link.item is not None and (old_record := self.histories[link.item].records.get(uid)):
            self._delete_record(old_record, batch)
        if (record := history.records.get(uid)) is None:
            record = history.records[uid] = self._create_record(annotation, task, item, batch)
        else:
            self.redelivered_uids.add(uid)
            is_moved |= can_move and record.task != task.id
        # A record that moved from an earlier task of this item has the position of this sync's own deletion.
        is_overridden = _is_overridden(record.position, batch) or (item, uid) in self._missing_keys
        if is_moved or is_overridden:
            link.item, link.created_at, link.deleted_at = item, annotation.created_at, None
            if record.task != task.id:
                self._get_index(item).move_record(uid, task.id)
        if is_moved or is_overridden or annotation.updated_at > (record.missing_at or annotation.updated_at):
            self._restore_record(record, item)
        if is_overridden and any(revision.saved_at > annotation.updated_at for revision in record.revisions):
            record.revisions = [revision for revision in record.revisions if revision.saved_at <= annotation.updated_at]
            record.position = self.position
        added = self._add_revision(record, annotation, batch, version, is_overridden)
        if batch.visibility:
            # An export also repairs revisions that were stored before the configuration was known.
            for revision in added if batch.is_webhook else record.revisions:
                hidden = find_hidden_controls(batch.visibility, revision.answers)
                revision.hidden = sorted({*revision.hidden, *hidden})
        return uid, is_moved

    def _get_index(self, item: str) -> RecordIndex:
        if item not in self._indexes:
            self._indexes[item] = RecordIndex(self.histories[item])
        return self._indexes[item]

    def _apply_undated_annotation(
        self, annotation: Annotation, task: Task, item: str, batch: EventBatch, version: str | None
    ) -> None:
        """An undated annotation may be of any age, so it replaces only another undated one."""
        if version is None and self._version_start_times:
            raise InvalidInputError(
                "The export has no times and the project has several guideline versions: give 'guideline'."
            )
        author = self.projection.resolve_annotator_id(annotation.author)
        history, own_records = self.histories[item], self.find_records(item, "author", author)
        if any(record.id and record.task == task.id for record in own_records.values()):
            self.redelivered_uids.update(own_records)
            return
        uid = undated.find_undated_uid(own_records, task.id) or f"undated {len(history.records)}"
        record = history.records.setdefault(uid, Record("", task.id, task.source, author))
        if annotation.skipped and not record.revisions:
            record.revisions = undated.import_stored_labels(self.projection, history, item, author)
        last = record.revisions[-1] if record.revisions else None
        is_same = last is not None and (last.answers, last.skipped) == (annotation.answers, annotation.skipped)
        is_same &= last is not None and last.structured == self._resolve_values(annotation, batch, last.version)
        if last is not None and is_same and version in (None, last.version):
            self.redelivered_uids.add(uid)
        else:
            self._add_revision(record, replace(annotation, updated_at=self.now), batch, version, is_overridden=False)

    def _create_record(self, annotation: Annotation, task: Task, item: str, batch: EventBatch) -> Record:
        link = self.links[f"annotation:{annotation.id}"]
        is_deleted = link.item is None and link.deleted_at is not None and annotation.created_at <= link.deleted_at
        position = link.position if is_deleted else self.position
        if link.created_at is None or annotation.created_at >= link.created_at:
            link.item, link.created_at, link.deleted_at = item, annotation.created_at, None
        author = self.projection.resolve_annotator_id(annotation.author)
        record = Record(annotation.id, task.id, task.source, author, [], is_deleted, position)
        if batch.has_one_annotation_per_user:
            history, revisions = self.histories[item], []
            if uid := undated.find_undated_uid(self.find_records(item, "author", author), task.id):
                revisions = [replace(revision) for revision in history.records[uid].revisions]
                history.records[uid].deleted = True
                self._get_index(item).move_record(uid, "")
            elif batch.is_webhook or annotation.skipped:
                revisions = undated.import_stored_labels(self.projection, history, item, author)
            undated.prepend_revisions(record, revisions, annotation.updated_at)
        return record

    def _add_revision(
        self, record: Record, annotation: Annotation, batch: EventBatch, version: str | None, is_overridden: bool
    ) -> list[Revision]:
        """Return the new revision, or an empty list if it was already known."""
        for known in reversed(record.revisions):
            if known.saved_at == annotation.updated_at:
                if (known.answers, known.skipped) != (annotation.answers, annotation.skipped):
                    break  # changed without a new time, so the later arrival wins
                # Flagging another annotation clears this one's flag without saving it.
                known.ground_truth = annotation.ground_truth and (known.ground_truth or is_overridden)
                # Its question or the labeling configuration may have been unknown when it first arrived.
                values = self._resolve_values(annotation, batch, known.version)
                if values and batch.visibility is not None and not batch.is_webhook:  # the caller recomputes these
                    known.hidden = [name for name in known.hidden if name in known.structured or name not in values]
                known.structured |= values
                return []
        is_future = annotation.updated_at > self.now + CLOCK_SKEW
        at = self.now if is_future else annotation.updated_at
        version = version or self.find_version(at)
        is_imported, saved_by = annotation.editor is None, annotation.editor or annotation.author
        resolve_id = self.projection.resolve_annotator_id
        editor = None if resolve_id(saved_by) == resolve_id(annotation.author) else resolve_id(saved_by)
        revision = Revision(
            annotation.updated_at,
            at,
            annotation.answers,
            annotation.other_controls,
            annotation.skipped,
            annotation.ground_truth,
            is_imported,
            annotation.assisted,
            version,
            editor,
            is_future,
            structured=self._resolve_values(annotation, batch, version),
        )
        insort(record.revisions, revision, key=BY_TIME)
        if not record.deleted:
            record.position = self.position
        return [revision]

    def _resolve_values(self, annotation: Annotation, batch: EventBatch, version: str) -> dict[str, StoredValue]:
        if not (annotation.structured or self._structured_questions):
            return {}
        return resolve_values(annotation, batch, self.versions[version])


def _is_overridden(position: int, batch: EventBatch) -> bool:
    """Return whether ``batch`` is a sync that began after the change at ``position``, and so replaces it."""
    return batch.export_position is not None and position <= batch.export_position

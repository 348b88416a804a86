"""Looks up a history's records without a scan, so that an item with many annotations takes linear time."""

from collections import defaultdict
from itertools import islice
from typing import Literal

from agreegate.ingest.connectors.history import History, Record

type IndexedField = Literal["id", "author", "task"]


class RecordIndex:
    """Follows the records that are added to ``history``. Change a record's task with ``move_record``."""

    def __init__(self, history: History) -> None:
        self._records = history.records
        self._uids: dict[IndexedField, dict[str, dict[str, None]]] = {}  # by field and value
        self._indexed_counts: dict[IndexedField, int] = {}

    def find_records(self, field: IndexedField, value: str) -> dict[str, Record]:
        """Return by uid the records whose ``field`` is ``value``, in order of arrival."""
        uids_by_value = self._uids.setdefault(field, defaultdict(dict))
        if new_count := len(self._records) - self._indexed_counts.get(field, 0):
            for uid, record in reversed(list(islice(reversed(self._records.items()), new_count))):
                uids_by_value[getattr(record, field)][uid] = None
            self._indexed_counts[field] = len(self._records)
        uids = uids_by_value.get(value, ())
        return {uid: record for uid in uids if getattr(record := self._records[uid], field) == value}

    def move_record(self, uid: str, task: str) -> None:
        self._records[uid].task = task
        if "task" in self._uids:
            self._uids["task"][task][uid] = None

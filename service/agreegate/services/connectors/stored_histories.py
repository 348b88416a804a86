"""A HistorySet whose links and histories are stored in the database."""

from collections.abc import Iterable, Iterator
from itertools import batched
from operator import attrgetter
from typing import Any

from sqlalchemy import Row, Table, bindparam, select

from agreegate.domain.changes import Decision
from agreegate.ingest.connectors.history import History
from agreegate.ingest.connectors.history_set import TASK_DELETED_NOTE, HistorySet, Link
from agreegate.ingest.connectors.label_mappings import LabelMappings
from agreegate.ingest.merging import merge_history_authors
from agreegate.services.connectors.settings import load_label_mappings
from agreegate.storage import tool_rows
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.tables import decisions, tool_histories, tool_links
from agreegate.storage.tool_versions import get_value_columns, serialize_row

_KEYS_PER_QUERY = 5000
_LINK_FIELDS = get_value_columns(tool_links)
_get_link_row = attrgetter(*_LINK_FIELDS)
_SELECT_BY_KEY = {
    table: select(table.c.key, *(table.c[name] for name in names)).where(
        table.c.project_id == bindparam("project_id"),
        table.c.tool == bindparam("tool"),
        table.c.key.in_(bindparam("keys", expanding=True)),
    )
    for table, names in ((tool_links, _LINK_FIELDS), (tool_histories, ["state"]))
}


class StoredHistoryReader(HistorySet):
    """Stores nothing. On a snapshot, it can read the rows of later commits and of an unpublished staged write."""

    def __init__(self, project: ProjectSnapshot, tool: str, is_admin: bool = False) -> None:
        super().__init__(project.projection, *project.get_next_commit(), is_admin)
        self.tool, self._db, self._scope = tool, project.db, {"project_id": project.id, "tool": tool}
        self._fetched: dict[Table, dict[str, tuple[Any, ...]]] = {tool_links: {}, tool_histories: {}}

    def fetch_links(self, keys: Iterable[str]) -> None:
        self.links |= {key: Link(*link) for key, *link in self._fetch_new_rows(tool_links, keys)}

    def fetch_histories(self, items: Iterable[str]) -> None:
        items = list(items)
        self.projection.items.get_codes(items)  # a partial projection then loads them with one scan
        for item, state in self._fetch_new_rows(tool_histories, items):
            self.histories[item] = History.from_json(state)
            if self.projection.has_merges:
                merge_history_authors(self.histories[item], self.projection.resolve_merged_id)

    def has_links(self) -> bool:
        return self._db.scalar(select(tool_links.c.key).filter_by(**self._scope).limit(1)) is not None

    def list_linked_items(self, keys: Iterable[str]) -> set[str]:
        """Return the items of the stored links of ``keys``."""
        return {row.item for row in self._select_rows(tool_links, set(keys)) if row.item is not None}

    def list_changed_items(self) -> list[str]:
        """Return the items of the histories and links that ``save_histories`` would write, before and after."""
        states, rows = self._fetched[tool_histories], self._fetched[tool_links]
        items: list[str | None] = [item for item, row in self.histories.items() if (row.to_json(),) != states.get(item)]
        for key, link in self.links.items():
            if (old := rows.get(key)) != _get_link_row(link):
                items += [link.item, Link(*old or ()).item]
        return [item for item in items if item is not None]

    def _fetch_new_rows(self, table: Table, keys: Iterable[str]) -> Iterator[Row[*tuple[Any, ...]]]:
        fetched = self._fetched[table]
        for row in self._select_rows(table, set(keys).difference(fetched)):
            fetched[row[0]] = row[1:]
            yield row

    def _select_rows(self, table: Table, keys: set[str]) -> Iterator[Row[*tuple[Any, ...]]]:
        for chunk in batched(keys, _KEYS_PER_QUERY, strict=False):
            yield from self._db.execute(_SELECT_BY_KEY[table], self._scope | {"keys": chunk}).all()


class StoredHistorySet(StoredHistoryReader):
    def __init__(self, writer: ProjectWriter, tool: str, is_admin: bool = False) -> None:
        super().__init__(writer, tool, is_admin)
        self.writer = writer
        writer.summary["tool"] = tool

    def fetch_label_mappings(self) -> LabelMappings:
        return load_label_mappings(self.writer)

    def fetch_reopened_decisions(self, items: Iterable[str]) -> list[Decision]:
        codes, column = {self.projection.items.get_code(item) for item in items}, decisions.c
        rows_by_subject: dict[tuple[int, int], list[Any]] = {}
        for labels in self.projection.question_label_sets:
            query = select(decisions).filter_by(project_id=self.writer.id, question_id=labels.id)
            for chunk in batched(filter(labels.decided_at.__contains__, codes), _KEYS_PER_QUERY, strict=False):
                rows = self.writer.db.execute(query.where(column.item_id.in_(chunk)))
                for row in sorted(rows, key=attrgetter("position", "seq")):
                    rows_by_subject.setdefault((row.question_id, row.item_id), []).append(row)
        reopened = (
            rows[-2]
            for rows in rows_by_subject.values()
            if len(rows) > 1
            and (rows[-1].answer, rows[-1].reviewer, rows[-1].note) == (None, "tool", TASK_DELETED_NOTE)
        )
        return [
            Decision(row.question_id, row.item_id, row.answer, row.decided_at, row.reviewer, row.cause, row.note)
            for row in reopened
            if row.answer is not None
        ]

    def list_live_tasks(self, source: str, position: int) -> list[str]:
        """Return the ids of a source's tasks that were already known at ``position``."""
        link = tool_links.c
        query = select(link.key).filter_by(**self._scope, source=source, deleted_at=None)
        keys = self.writer.db.scalars(query.where(link.key.startswith("task:"), link.position <= position))
        return [key.removeprefix("task:") for key in keys]

    def save_histories(self) -> None:
        self._save_rows(tool_links, _LINK_FIELDS, {key: _get_link_row(link) for key, link in self.links.items()})
        self._save_rows(
            tool_histories, ["state"], {item: (history.to_json(),) for item, history in self.histories.items()}
        )

    def _save_rows(self, table: Table, names: list[str], rows: dict[str, tuple[Any, ...]]) -> None:
        fetched = self._fetched[table]
        new_keys = [key for key in rows if key not in fetched]
        columns = dict(zip(names, map(list, zip(*map(rows.get, new_keys), strict=True)), strict=False))
        tool_rows.insert_rows(self.writer, table, self.tool, new_keys, **columns)
        changed_keys = [key for key, old in fetched.items() if rows[key] != old]
        versions = {key: (serialize_row(table, fetched[key]), serialize_row(table, rows[key])) for key in changed_keys}
        tool_rows.replace_rows(self.writer, table, self.tool, versions)

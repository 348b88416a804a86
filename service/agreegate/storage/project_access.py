"""The handles through which a project is read and written."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from agreegate.core import timestamps
from agreegate.core.arrays import EncodedColumn
from agreegate.domain.changes import TEXT_ATTRIBUTE, AttributeUpdate, Changes
from agreegate.domain.projection import Projection
from agreegate.storage.item_texts import read_texts
from agreegate.storage.log_writer import LogWriter
from agreegate.storage.operations import Operation, OperationType, Summary, get_origin, summarize_changes
from agreegate.storage.unchanged_rows import save_unchanged_rows


class ProjectSnapshot:
    """Valid inside the store's ``with`` block. Bound every query by ``projection.position``."""

    is_historical = False  # whether a later commit existed when it was opened

    def __init__(self, db: Connection, id: int, slug: str, name: str, projection: Projection) -> None:
        self.db, self.id, self.slug, self.name, self.projection = db, id, slug, name, projection

    def get_texts(self, items: Sequence[int]) -> dict[int, str]:
        return read_texts(self.db, self.id, items, self.projection.position)

    def get_next_commit(self) -> tuple[int, int]:
        """Return the time and the position with which to plan a write."""
        return timestamps.get_now(), self.projection.position + 1

    def omit_stored_texts(self, changes: Changes) -> None:
        """Move the texts that equal the stored ones to the unchanged rows of ``changes``."""
        if stored_items := [item for item in changes.texts if item < len(self.projection.items)]:
            stored_texts = self.get_texts(stored_items)
            changes.texts = {item: text for item, text in changes.texts.items() if text != stored_texts.get(item)}
            repeated = np.array([item for item in stored_items if item not in changes.texts], np.int64)
            no_values = EncodedColumn.from_constant(None, len(repeated))
            changes.unchanged_attributes.append(AttributeUpdate(TEXT_ATTRIBUTE, repeated, no_values))


class HistoricalSnapshot(ProjectSnapshot):
    is_historical = True


class ProjectWriter(ProjectSnapshot):
    """Holds the project's write lock. Validate before ``append_changes``: a later exception forces a reload."""

    def __init__(
        self, db: Connection, id: int, slug: str, name: str, projection: Projection, now: int, operation: OperationType
    ) -> None:
        super().__init__(db, id, slug, name, projection)
        self.now = now  # never before the previous commit, regardless of this replica's clock
        self.position = projection.position + 1  # this commit's, if it changes anything
        self.needs_reload = False  # whether the changes invalidate the projection, so that the store must discard it
        self.import_id: int | None = None  # set if this write is an import
        origin = get_origin()
        self.actor = origin.actor
        self.summary: Summary = {}
        self.operations = [Operation(operation, origin, self.summary)]  # a group commit can have several
        self._log_writer = LogWriter(db, id, self.position, self.actor)

    def get_texts(self, items: Sequence[int]) -> dict[int, str]:
        return read_texts(self.db, self.id, items)  # under the write lock, the current versions are the latest

    def get_next_commit(self) -> tuple[int, int]:
        return self.now, self.position

    def allocate_seq(self) -> int:
        """Return the next sequence number within this commit."""
        return self._log_writer.allocate_seq()

    def append_changes(self, changes: Changes) -> None:
        if self._store_changes(changes):
            self.projection.apply_changes(changes, self.position)

    def consume_changes(self, changes: Changes) -> None:
        """As ``append_changes``, but empty ``changes``, so that its strings are freed before its labels are applied."""
        if self._store_changes(changes):
            remaining = Changes(labels=changes.labels, decisions=changes.decisions)
            changes.labels, changes.decisions = [], []
            self.projection.apply_changes(changes, self.position)
            vars(changes).update(vars(Changes()))
            self.projection.apply_changes(remaining, self.position)

    def _store_changes(self, changes: Changes) -> bool:
        """Return whether ``changes`` has anything for the projection to apply."""
        self.omit_stored_texts(changes)
        save_unchanged_rows(self, changes)
        if changes:
            self._log_writer.save_changes(self.projection, changes)
            summarize_changes(self.summary, changes)
            self.take_position()
            self.needs_reload |= self.projection.is_invalidated_by(changes)
        return bool(changes)

    def take_position(self) -> int:
        """Make this write a commit in the log, for a row in another table that can change a verdict."""
        self.projection.position = self.position
        return self.position

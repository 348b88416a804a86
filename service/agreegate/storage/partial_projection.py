"""A projection for one small write to a project that is not cached. It reads only the items that the write names."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from agreegate.core.arrays import MISSING_CODE, Array, ValueEncoder
from agreegate.domain.annotator_totals import AnnotatorTotals
from agreegate.domain.changes import ABSENT_ATTRIBUTE
from agreegate.domain.item_attribute import ItemAttribute, is_removable_attribute
from agreegate.domain.label_counts import LabelCounts
from agreegate.domain.model_labels import ModelLabels
from agreegate.domain.projection import Projection
from agreegate.domain.question_labels import QuestionLabels
from agreegate.domain.questions import Question
from agreegate.storage import tables
from agreegate.storage.log_range import ATTRIBUTE_QUERY, ItemCondition, LogRange, select_committed
from agreegate.storage.log_reader import apply_item_state
from agreegate.storage.shard_commits import wait_for_shard_commit
from agreegate.storage.stored_encoders import StoredItems, StoredLabelValues

# Past either limit, reading all remaining items is cheaper than more scans.
_MAX_SCANS, _MAX_LOADED_ITEMS = 8, 10_000
_FACTS = tables.item_facts.c
_SELECT_ATTRIBUTE_NAMES = select_committed(tables.item_facts, "name", _FACTS.value.is_(None)).distinct()


def load_partial_projection(db: Connection, project_id: int, position: int) -> Projection:
    """Return a projection at ``position`` that queries ``db`` on demand, and so is valid only in its transaction."""
    wait_for_shard_commit(db, project_id)
    return _PartialProjection(db, project_id, position)


class _PartialProjection(Projection):
    """An item's state is loaded when ``items`` first returns its code, and so before a write can change it.

    Methods that cover every item load them all. The per-item arrays of ``get_attribute`` and of QuestionLabels hold
    only loaded items: index them with codes from ``items``, and take the array after resolving the code.
    """

    def __init__(self, db: Connection, project_id: int, position: int) -> None:
        super().__init__()
        del self.attributes  # exposes the cached property
        self._log, self._stored_position = LogRange(db, project_id, 1, position), position
        self.items = self._stored_items = StoredItems(self._log, self._load_items)
        self._loaded_items: list[int] = []
        self._scan_count, self._is_complete = 0, False
        self.apply_changes(self._log.read_settings(0), position)

    @cached_property
    def attributes(self) -> dict[str, ItemAttribute]:  # type: ignore[override]
        """Has the name of every item's attributes, which takes a scan of their log."""
        rows = self._log.db.execute(_SELECT_ATTRIBUTE_NAMES, self._log.parameters).all()
        removed = {name for name, is_cleared in rows if is_cleared and not self._has_stored_attribute(name)}
        return {name: ItemAttribute(name) for name in sorted({name for name, _ in rows} - removed)}

    @property
    def has_absent_items(self) -> bool:
        """Only a revert makes items absent, so most writes need no scan for ``attributes``."""
        imports = tables.imports.c
        query = select(imports.id).where(
            imports.project_id == self._log.project_id, imports.reverted_position.is_not(None)
        )
        return self._log.db.scalar(query.limit(1)) is not None and ABSENT_ATTRIBUTE in self.attributes

    def require_items(self, items: Array | None = None) -> None:
        """Load the state of ``items``, by default of all."""
        if self._is_complete:
            return
        if items is None:
            self._is_complete = True
            self._apply_stored_state(1, lambda item_id: item_id.not_in(self._loaded_items))
        else:
            self._stored_items.resolve_codes(items.tolist())

    def get_absent_item_mask(self) -> Array:
        self.require_items()
        return super().get_absent_item_mask()

    def get_stratum(self, key: str) -> tuple[Array, ValueEncoder[str]]:
        self.require_items()
        return super().get_stratum(key)

    def get_label_counts(self, labels: QuestionLabels, *arguments: Any, **options: Any) -> LabelCounts:
        self.require_items()
        return super().get_label_counts(labels, *arguments, **options)

    def get_model_labels(self, labels: QuestionLabels, model_codes: Sequence[int], trial: int = 1) -> ModelLabels:
        self.require_items()
        return super().get_model_labels(labels, model_codes, trial)

    def get_model_totals(self, labels: QuestionLabels) -> AnnotatorTotals:
        self.require_items()
        return super().get_model_totals(labels)

    def _create_labels(self, id: int, question: Question, version: str, guideline_index: int) -> QuestionLabels:
        labels = _PartialLabels(id, question, version, guideline_index)
        labels.projection = self
        if not question.label_type.is_single_category:
            labels.label_values = StoredLabelValues(self._log, id, question.label_type.is_structured)
        return labels

    def _remove_if_unused(self, name: str) -> None:
        """Keep the name, since an item that is not loaded may have a value."""

    def _load_items(self, positions_by_item: dict[int, int]) -> None:
        if self._is_complete:
            return
        self._scan_count += 1
        if self._scan_count > _MAX_SCANS or len(self._loaded_items) + len(positions_by_item) > _MAX_LOADED_ITEMS:
            self.require_items()
        else:
            items = list(positions_by_item)
            self._loaded_items += items
            self._apply_stored_state(min(positions_by_item.values()), lambda item_id: item_id.in_(items))

    def _apply_stored_state(self, first_position: int, condition: ItemCondition) -> None:
        names = set(self.attributes)
        log = LogRange(self._log.db, self._log.project_id, first_position, self._stored_position, condition)
        apply_item_state(log, self)
        for name in self.attributes.keys() - names:  # the log also has the rows of removed attributes
            del self.attributes[name]

    def _has_stored_attribute(self, name: str) -> bool:
        if not is_removable_attribute(name):
            return True
        has_value = np.zeros(self._stored_items.stored_count, bool)
        for update in self._log.iterate_attributes(ATTRIBUTE_QUERY.add_condition(_FACTS.name == name)):
            has_value[update.item] = update.value.codes != MISSING_CODE
        return bool(has_value.any())


class _PartialLabels(QuestionLabels):
    projection: _PartialProjection

    def get_rows(self, items: Array | None = None) -> tuple[Array, Array]:
        self.projection.require_items(items)
        return super().get_rows(items)

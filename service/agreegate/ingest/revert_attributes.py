"""Plans the item attributes and annotator details that revert an import."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array, EncodedColumn, ValueEncoder, find_unique
from agreegate.domain.changes import (
    ABSENT_ATTRIBUTE,
    DEFAULT_PREFIX,
    RECORDS_PREFIX,
    TEXT_ATTRIBUTE,
    Annotator,
    AttributeUpdate,
    Changes,
)
from agreegate.domain.import_log import DecisionEntry, FullLog, RevertScope
from agreegate.domain.projection import Projection
from agreegate.ingest.item_attributes import add_attributes, take_update_rows


class _AttributeWrite(NamedTuple):
    update: AttributeUpdate
    priorities: Array  # per row; an item takes the value with the highest


def plan_attribute_revert(projection: Projection, log: FullLog, scope: RevertScope, changes: Changes) -> None:
    """Give each attribute that the import wrote its latest value from another write, or none."""
    written_items: dict[str, list[Array]] = {}
    for update, positions in log.attributes:
        written_items[update.name] = [update.item[positions == (scope.commit_position or 0)]]
    for key, update in log.unchanged.attributes:
        if key.import_id == scope.import_id:
            written_items.setdefault(update.name.removeprefix(DEFAULT_PREFIX), []).append(update.item)
    writes: dict[str, list[_AttributeWrite]] = {}
    for write in _iterate_surviving_writes(log, scope):
        writes.setdefault(write.update.name.removeprefix(DEFAULT_PREFIX), []).append(write)
    for name, parts in written_items.items():
        items = find_unique(np.concatenate(parts))
        if len(items) and name not in (ABSENT_ATTRIBUTE, TEXT_ATTRIBUTE) and not name.startswith(RECORDS_PREFIX):
            column = _find_final_values(writes.get(name, []), items, len(projection.items))
            add_attributes(projection, AttributeUpdate(name, items, column), changes)


def find_repeated_texts(log: FullLog, scope: RevertScope) -> dict[int, int]:
    """Return, per item, the last position at which a surviving write repeated its text, or 0 if only the import did."""
    positions: dict[int, int] = {}
    for key, update in log.unchanged.attributes:
        if update.name == TEXT_ATTRIBUTE and key.import_id not in scope.reverted_ids:
            positions |= dict.fromkeys(update.item.tolist(), key.position)
        elif update.name == TEXT_ATTRIBUTE and key.import_id == scope.import_id:
            positions |= {item: 0 for item in update.item.tolist() if item not in positions}
    return positions


def plan_absences(
    projection: Projection, log: FullLog, scope: RevertScope, decisions: list[DecisionEntry], changes: Changes
) -> int:
    """Mark the items and annotators that only reverted imports wrote. Return the number of items newly marked.

    ``decisions`` are those that survive the revert.
    """
    reverted_positions = list(scope.reverted_positions)
    is_absent_item = np.isin(log.item_positions, reverted_positions) & ~projection.get_absent_item_mask()
    is_used_annotator = np.zeros(len(projection.annotators), bool)
    derived_positions = [*reverted_positions, *(merge[0] for merge in scope.merges)]
    for rows, _ in log.labels:
        mask = ~np.isin(rows.position, derived_positions)
        is_absent_item[rows.item[mask]], is_used_annotator[rows.annotator[mask]] = False, True
    for key, _, records in log.unchanged.labels:
        if key.import_id not in scope.reverted_ids:
            is_absent_item[records["item"]], is_used_annotator[records["annotator"]] = False, True
    for update, _ in _iterate_surviving_writes(log, scope):
        if update.name != "text_length":  # publishing a guideline can write it
            is_absent_item[update.item] = False
    is_absent_item[[entry.decision.item for entry in decisions]] = False
    is_used_annotator[[*log.assigned_annotators, *(target for *_, target in scope.merges)]] = True

    items = is_absent_item.nonzero()[0]
    if len(items):
        changes.attributes.append(
            AttributeUpdate(ABSENT_ATTRIBUTE, items, EncodedColumn.from_constant("1", len(items)))
        )
    details = _replay_annotator_details(log, scope)
    for code in np.isin(log.annotator_positions, reverted_positions).nonzero()[0].tolist():
        restored = details.get(code, Annotator(is_absent=not is_used_annotator[code]))
        if restored != projection.annotator_details[code]:
            changes.annotator_details[code] = restored
    return len(items)


def _replay_annotator_details(log: FullLog, scope: RevertScope) -> dict[int, Annotator]:
    details = {
        code: Annotator(kind=kind, kind_declared=True)
        for key, kinds in log.unchanged.kinds
        if key.import_id not in scope.reverted_ids
        for code, kind in kinds.items()
    }
    return details | {
        code: row for position, code, row in log.annotator_details if position not in scope.reverted_positions
    }


def _iterate_surviving_writes(log: FullLog, scope: RevertScope) -> Iterator[_AttributeWrite]:
    for update, positions in log.attributes:
        rows = (~np.isin(positions, list(scope.reverted_positions))).nonzero()[0]
        yield _AttributeWrite(take_update_rows(update, rows), 2 * positions[rows])
    for key, update in log.unchanged.attributes:
        if key.import_id not in scope.reverted_ids:
            # A default applies only if nothing else sets the attribute, and then the earliest does.
            priority = -key.id if update.name.startswith(DEFAULT_PREFIX) else 2 * key.position + 1
            yield _AttributeWrite(update, np.full(len(update.item), priority))


def _find_final_values(writes: list[_AttributeWrite], items: Array, item_count: int) -> EncodedColumn:
    values, final_codes = ValueEncoder[object](), np.full(item_count, MISSING_CODE)
    if writes:
        code_parts = []
        for update, _ in writes:
            codes, new_values = values.preview_codes(update.value.values)
            values.add_values(new_values)
            code_parts.append(update.value.map_codes(codes))
        order = np.concatenate([write.priorities for write in writes]).argsort(kind="stable")[::-1]
        written_items = np.concatenate([write.update.item for write in writes])
        unique_items, first_rows = np.unique(written_items[order], return_index=True)
        final_codes[unique_items] = np.concatenate(code_parts)[order[first_rows]]
    return EncodedColumn(values.values, final_codes[items]).drop_unused_values()

"""A range of a project's log: what one write appends, or what a reader has yet to apply."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from agreegate.core.arrays import Array, EncodedColumn
from agreegate.domain.questions import LabelValue, Question

ABSENT_ATTRIBUTE = "absent"  # set on an item that only reverted imports wrote
TEXT_ATTRIBUTE = "text"  # only in ``Changes.unchanged_attributes``, where it has no value
DEFAULT_PREFIX = "default:"  # there too: an attribute that was ignored because the item had another value
RECORDS_PREFIX = "records:"  # there too, before a tool's name: the uids of redelivered annotations
# A label as it arrived. ``timestamp`` is MISSING_TIMESTAMP if it had none.
INCOMING_LABEL = np.dtype(
    [
        ("item", "<i4"), ("annotator", "<i4"), ("trial", "u1"), ("value_code", "<i4"), ("timestamp", "<i8"),
        ("overrides", "?"), ("assisted", "?"),
    ]
)  # fmt: skip


@dataclass(frozen=True)
class Guideline:
    version: str
    questions: tuple[Question, ...]
    effective_from: int = 0
    position: int = 0
    notes: str | None = None
    text: str | None = None
    examples: tuple[dict[str, Any], ...] = ()


class AddedQuestion(NamedTuple):
    """A question that a guideline version gains after its publication."""

    id: int  # its index in ``Projection.question_label_sets``
    guideline_index: int
    question: Question


class Annotator(NamedTuple):
    """An annotator's attributes, other than the id."""

    kind: str = "human"
    excluded: bool = False
    team: str | None = None
    name: str | None = None
    kind_declared: bool = False  # False while ``kind`` is only the default
    excluded_from: int | None = None  # restricts ``excluded`` to the labels with this timestamp or a later one
    reason: str | None = None  # for the exclusion
    merged_into: int | None = None  # an annotator code
    is_absent: bool = False  # only reverted imports wrote it


class AttributeUpdate(NamedTuple):
    """New values of one item attribute; each item appears once, and a missing value clears it."""

    name: str  # "group", "sample", "plan", "text_length", "stratum:KEY" or "gold:QUESTION"
    item: Array
    value: EncodedColumn


class LabelRows(NamedTuple):
    """Parallel arrays of one question's labels, oldest first. Precedence is resolved, so a later row replaces."""

    question_id: int
    item: Array
    annotator: Array
    trial: Array
    value_code: Array  # the value's code; MISSING_CODE withdraws
    timestamp: Array
    position: Array
    current: Array  # it becomes the listed label
    counted: Array  # it becomes the label that agreement uses, which a decision freezes
    assisted: Array


def take_label_rows(rows: LabelRows, indices: Array) -> LabelRows:
    return LabelRows(rows.question_id, *(column[indices] for column in rows[1:]))


class Decision(NamedTuple):
    question_id: int
    item: int
    value_code: int  # the value's code; MISSING_CODE reopens
    timestamp: int
    reviewer: str = ""
    cause: str | None = None
    note: str | None = None
    unfreezes: bool = False  # a reopening after which the item's labels count as if it had never been decided


@dataclass
class Changes:
    """New annotators, items and label values take the codes after the existing ones."""

    guidelines: list[Guideline] = field(default_factory=list)
    added_questions: list[AddedQuestion] = field(default_factory=list)
    annotators: list[str] = field(default_factory=list)
    annotator_details: dict[int, Annotator] = field(default_factory=dict)
    erased: dict[str, str] = field(default_factory=dict)  # the digest of a former id, and the id that replaced it
    items: list[str] = field(default_factory=list)
    attributes: list[AttributeUpdate] = field(default_factory=list)
    label_values: dict[int, list[LabelValue]] = field(default_factory=dict)  # by question id
    labels: list[LabelRows] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    texts: dict[int, str] = field(default_factory=dict)  # stored, but too large to hold in memory
    # Rows that change nothing, and so take no position. A revert replays them.
    unchanged_labels: dict[int, Array] = field(default_factory=dict)  # INCOMING_LABEL records, by question id
    unchanged_later_labels: dict[int, Array] = field(default_factory=dict)  # those after a stored row of their key
    unchanged_attributes: list[AttributeUpdate] = field(default_factory=list)
    unchanged_kinds: dict[int, str] = field(default_factory=dict)  # by annotator code

    @property
    def new_item_count(self) -> int:
        """The number of items that a batch creates, including absent ones that it restores."""
        return len(self.items) + sum(len(update.item) for update in self.attributes if update.name == ABSENT_ATTRIBUTE)

    def __bool__(self) -> bool:
        return any(value for name, value in vars(self).items() if not name.startswith("unchanged_"))

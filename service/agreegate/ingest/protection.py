"""Item attributes that decide a gate's verdict, and that only the role ``admin`` may change."""

from enum import Enum, auto

import numpy as np

from agreegate.core.arrays import MISSING_CODE, Array
from agreegate.core.errors import ForbiddenError, format_names
from agreegate.core.messages import Message
from agreegate.domain.changes import AttributeUpdate
from agreegate.domain.projection import Projection
from agreegate.ingest.item_attributes import take_update_rows


class ProtectedEdits(Enum):
    """How to handle a batch that changes the stratum or group of a labelled item. Setting a missing one is allowed."""

    ALLOW = auto()  # for an administrator
    IGNORE = auto()  # keep the stored value and store the rest: a webhook's sender cannot correct its request
    REJECT = auto()  # raise ForbiddenError, as also for a change of gold

    @classmethod
    def from_admin_flag(cls, is_admin: bool) -> ProtectedEdits:
        return cls.ALLOW if is_admin else cls.REJECT


def filter_attributes(
    projection: Projection, updates: list[AttributeUpdate], edits: ProtectedEdits
) -> list[AttributeUpdate]:
    """Return the rows of ``updates`` that ``edits`` permits, or raise ForbiddenError."""
    if edits is ProtectedEdits.ALLOW:
        return updates
    permitted = []
    for update in updates:
        kind, _, key = update.name.partition(":")
        if kind == "gold" and edits is ProtectedEdits.REJECT:
            raise ForbiddenError(
                "Writing gold labels needs the role 'admin', so nothing was stored. "
                "Use an admin token, or skip a table's gold column with `column=gold:`."
            )
        is_moved = np.zeros(len(update.item), bool)
        if kind in ("stratum", "group"):
            is_moved = has_labels(projection, update.item)
            is_moved[is_moved] = projection.get_attribute(update.name)[0][update.item[is_moved]] != MISSING_CODE
        if is_moved.any() and edits is ProtectedEdits.REJECT:
            ids = format_names((projection.items[item] for item in update.item[is_moved].tolist()), 5)
            attribute = Message(t"stratum {key!r}") if key else Message("group")
            raise ForbiddenError(
                t"Changing the {attribute} of items that have labels needs the role 'admin', "
                t"so nothing was stored. The items are {ids}."
            )
        if len(rows := (~is_moved).nonzero()[0]):
            permitted.append(take_update_rows(update, rows))
    return permitted


def has_labels(projection: Projection, items: Array) -> Array:
    """Return a mask of the ``items`` with any stored label, including withdrawn ones. Shapes are (item_count,)."""
    is_labelled = np.zeros(len(items), bool)
    for labels in projection.question_label_sets:
        is_known = items < labels.item_bound
        is_labelled[is_known] |= labels.lengths.get_view(labels.item_bound)[items[is_known]] > 0
    return is_labelled

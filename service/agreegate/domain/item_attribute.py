"""One attribute of a projection's items."""

from typing import Any

import numpy as np

from agreegate.core.arrays import MISSING_CODE, LazyArray, ValueEncoder
from agreegate.core.packed_strings import StringEncoder
from agreegate.domain.changes import ABSENT_ATTRIBUTE, AttributeUpdate


def is_removable_attribute(name: str) -> bool:
    """Whether the attribute ``name`` leaves ``Projection.attributes`` once no item has a value."""
    return name == ABSENT_ATTRIBUTE or name.startswith("stratum:")


class ItemAttribute:
    """One item attribute, such as the group, dictionary-encoded."""

    def __init__(self, name: str = "") -> None:
        is_packed = name == "group" or name.startswith("stratum:")  # these can have a value per item
        self.values: ValueEncoder[Any] = StringEncoder() if is_packed else ValueEncoder()
        self.codes = LazyArray(np.int32, MISSING_CODE)

    def apply_update(self, update: AttributeUpdate, item_count: int) -> None:
        codes, new_values = self.values.preview_codes(update.value.values)
        self.values.add_values(new_values)
        self.codes.set_entries(item_count, update.item, update.value.map_codes(codes))

    def copy(self) -> ItemAttribute:
        duplicate = ItemAttribute()
        duplicate.values, duplicate.codes = self.values.copy(), self.codes.copy()
        return duplicate

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.codes.nbytes

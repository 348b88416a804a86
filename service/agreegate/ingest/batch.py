"""Incoming labels, stored as columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from agreegate.core.arrays import Array, EncodedColumn
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.questions import Question

OPTIONAL_COLUMNS = ("question", "guideline", "annotator_kind", "group", "sample", "text", "gold")
_ARRAY_DEFAULTS = {"trial": 1, "labeled_at": MISSING_TIMESTAMP, "assisted": False, "overrides": False}


@dataclass
class Batch:
    """Rows in order of arrival. A column that is None is missing in every row.

    Names are normalized by ``as_name`` and texts by ``as_text``; label values are not yet validated.
    A row without an annotator only describes its item. One with an annotator and no label is a withdrawal.
    """

    item: EncodedColumn
    annotator: EncodedColumn
    label: EncodedColumn  # several categories are a tuple
    question: EncodedColumn | None = None
    guideline: EncodedColumn | None = None
    annotator_kind: EncodedColumn | None = None  # "human" or "model"
    group: EncodedColumn | None = None
    sample: EncodedColumn | None = None  # "random" or "targeted"
    text: EncodedColumn | None = None
    gold: EncodedColumn | None = None
    strata: dict[str, EncodedColumn] = field(default_factory=dict)
    trial: Array | None = None
    labeled_at: Array | None = None  # MISSING_TIMESTAMP where a row has no time
    assisted: Array | None = None  # the tool reports the label as an accepted prediction
    overrides: Array | None = None  # the row replaces the stored label even if that is later

    # The location of each row: a line number for files, otherwise a JSON pointer to the list of rows.
    line: Array | None = None
    origin: EncodedColumn | None = None  # the sheet or file, where there are several
    pointer: str = "/labels"

    # Converts a source's label or gold value to the input of ``Question.parse_value``; may raise ValueError.
    convert_value: Callable[[Any, Question], Any] = lambda value, _: value

    def __len__(self) -> int:
        return len(self.item)

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]], **settings: Any) -> Self:
        """Build a batch from ``rows``, whose keys are the field names above."""
        provided = set().union(*rows)
        names = ("item", "annotator", "label", *provided.intersection(OPTIONAL_COLUMNS))
        columns: dict[str, Any] = {name: EncodedColumn.from_values([row.get(name) for row in rows]) for name in names}
        for name, default in _ARRAY_DEFAULTS.items():
            if name in provided:
                columns[name] = np.array([default if row.get(name) is None else row[name] for row in rows])
        if "strata" in provided:
            strata = [row.get("strata") or {} for row in rows]
            keys = dict.fromkeys(key for row in strata for key in row)
            columns["strata"] = {key: EncodedColumn.from_values([row.get(key) for row in strata]) for key in keys}
        return cls(**columns, **settings)

    def locate_field(self, row: int, name: str) -> dict[str, Any]:
        """Return the location of the field ``name`` in ``row``, for an error entry."""
        if self.line is None:
            return {"pointer": f"{self.pointer}/{row}/{name}"}
        return {"line": int(self.line[row])} | ({"file": self.origin[row]} if self.origin is not None else {})

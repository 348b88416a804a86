"""Which keys of a task's data describe its item."""

from dataclasses import dataclass, field, replace
from typing import Any

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json
from agreegate.core.text import as_name
from agreegate.ingest.connectors.events import Task


@dataclass(frozen=True)
class Mapping:
    """A missing or invalid value is ignored, not rejected, because a tool never resends a webhook."""

    item: str | None = None  # by default the item is the task's id
    group: str | None = None
    sample: str | None = None
    text: str | None = "text"
    strata: list[str] = field(default_factory=list)

    def replace_columns(self, columns: dict[str, str], strata: tuple[str, ...]) -> Mapping:
        """Return this mapping as one import's options change it."""
        if unsupported := columns.keys() - {"item", "group", "sample", "text"}:
            raise InvalidInputError(
                t"A task's data can give the item, group, sample or text, but not the {min(unsupported)!r}."
            )
        keys: Json = {name: key or None for name, key in columns.items()}
        return replace(self, **keys, strata=list(dict.fromkeys([*self.strata, *strata])))

    def get_item_id(self, task: Task) -> str:
        if self.item is None:
            return task.id
        # The prefix keeps a task's id from colliding with another item's id.
        return _get_name(task.data or {}, self.item) or f"task:{task.id}"[: limits.NAME_LENGTH]

    def extract_fields(self, data: dict[str, Any]) -> Json:
        """Return the Batch row fields that are present in ``data``."""
        fields: Json = {}
        if self.group:
            fields["group"] = _get_name(data, self.group)
        if self.sample and (sample := (_get_name(data, self.sample) or "").strip().lower()) in ("random", "targeted"):
            fields["sample"] = sample
        if self.text and isinstance(text := data.get(self.text), str):
            fields["text"] = text.replace("\0", "\ufffd")[: limits.TEXT_LENGTH]
        if self.strata:
            fields["strata"] = {key: _get_name(data, key) for key in self.strata}
        return fields


PLAN_MAPPING = Mapping(item="item", group="group", sample="sample", text=None)


def _get_name(data: dict[str, Any], key: str) -> str | None:
    value = data.get(key)
    try:
        return as_name(str(value).lower() if isinstance(value, bool) else value)
    except ValueError:
        return None

"""Short summaries of label values, for tables in which the whole value would be unreadable."""

from functools import lru_cache
from itertools import chain, repeat
from typing import Any

from agreegate.core.errors import format_names
from agreegate.core.json_values import ObjectList, freeze_value
from agreegate.core.messages import Message, format_count
from agreegate.domain.scales import get_scale_class

_MAX_CATEGORIES = 4


def summarize_label(label: Any, scale_name: str, max_length: int = 80) -> str:
    """Return one line for ``label``, a valid value of the scale ``scale_name``, frozen or as JSON.

    Text and rankings are truncated to ``max_length``. Other scales give their table cell.

    >>> summarize_label([{"box": [x, 0, 9, 9], "category": "bus" if x > 2 else "car"} for x in range(5)], "regions")
    '5 boxes: 3 car, 2 bus'
    >>> summarize_label([], "spans"), summarize_label(["b", ["a", "c"]], "ranking")
    ('No objects', 'b > a = c')
    """
    scale, value = get_scale_class(scale_name), freeze_value(label)
    if scale.has_objects:
        return _summarize_objects(value.decode() if isinstance(value, ObjectList) else [], scale.has_text_offsets)
    if scale.is_ranking:
        return _truncate_text(scale.format_cell(value), max_length)
    if scale.is_free_text:
        return _truncate_text(" ".join(value.split()), max_length) or Message("(empty text)")
    return scale.format_cell(value)


def _summarize_objects(objects: list[dict[str, Any]], has_text_offsets: bool) -> Message:
    if not objects:
        return Message("No objects")
    count = len(objects)
    if has_text_offsets:
        total = format_count(count, "span")
    elif "start" in objects[0]:
        total = format_count(count, "segment")
    elif all("box" in entry for entry in objects):
        total = Message("1 box") if count == 1 else Message(t"{count:,} boxes")
    else:
        total = format_count(count, "region")
    counts: dict[str, int] = {}
    for entry in objects:
        counts[entry["category"]] = counts.get(entry["category"], 0) + 1
    most_common = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:_MAX_CATEGORIES]
    return _format_summary(total, tuple(most_common), len(counts))


@lru_cache(1024)  # an export summarizes many labels that differ only in their coordinates
def _format_summary(total: Message, most_common: tuple[tuple[str, int], ...], category_count: int) -> Message:
    counts = chain(most_common, repeat(None, category_count - len(most_common)))
    categories = format_names(counts, _MAX_CATEGORIES, lambda pair: f"{pair[1]:,} {pair[0]}")
    return Message(t"{total}: {categories}")


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"

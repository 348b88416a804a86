"""Converts the results of Label Studio's structured controls: regions, rankers and text areas."""

import math
from itertools import chain
from typing import Any

from agreegate.core.messages import Message
from agreegate.core.pagination import Json
from agreegate.domain.scales.objects import RegionsScale, SegmentsScale, SpansScale
from agreegate.domain.scales.ranking import RankingScale
from agreegate.domain.scales.text import TextScale
from agreegate.ingest.connectors.events import StructuredValue
from agreegate.ingest.connectors.structured_values import MALFORMED_RESULT, NO_CATEGORY, UNSUPPORTED_RESULT

REGION_KEYS = frozenset(("start", "x", "points", "rle", "sequence", "ranges", "vertices", "imageDataURL"))
RELATIONS = "Relations"  # stands for the tag, which has no name
_CATEGORY_KEYS = ("labels", "rectanglelabels", "polygonlabels", "choices", "taxonomy")
_UNSORTED_BUCKET = "_"
_PIXEL_DECIMALS = 9  # removes the rounding error of percentages, which changes whenever the editor saves a region

_NO_IMAGE_SIZE = Message(
    "A region lacks 'original_width' or 'original_height', so its percentages cannot be converted to pixels."
)
_MULTI_IMAGE = Message("The task has several images, whose regions cannot be compared as one item's.")
_OPEN_POLYGON = Message("A polygon is not closed.")
_SEVERAL_RESULTS = Message("The control has several results, but takes one for the whole task.")


class _ConversionError(Exception):
    """Its argument is the reason for which the label is held."""


def convert_results(results_by_control: dict[str, list[Json]], data: Json) -> dict[str, StructuredValue]:
    """Return each control's value. A shape control is omitted if a Labels control labels all of its regions."""
    values, labelled_ids = {}, None
    for name, results in results_by_control.items():
        if not all(map(_is_bare_shape, results)):
            values[name] = _convert_control(name, results, data)
            continue
        if labelled_ids is None:
            all_results = chain.from_iterable(results_by_control.values())
            labelled_ids = {str(result.get("id")) for result in all_results if _has_key_suffix(result, "labels")}
        if any(str(result.get("id")) not in labelled_ids for result in results):
            values[name] = StructuredValue(error=NO_CATEGORY, has_unlabelled_shape=True)
    return values


def detect_scale(result: Json) -> str | None:
    """Return the scale that fits ``result``, or None if none does."""
    value = result.get("value")
    if not isinstance(value, dict):
        return None
    if REGION_KEYS.isdisjoint(value):
        return RankingScale.name if "ranker" in value else TextScale.name if "text" in value else None
    if value.keys().isdisjoint(_CATEGORY_KEYS):
        return None
    if "points" in value or ("x" in value and "height" in value):
        return RegionsScale.name
    # HyperText and Paragraphs have `startOffset`, and a time series has `instant`.
    if "start" not in value or "startOffset" in value or "instant" in value:
        return None
    is_audio = "original_length" in result or "channel" in value or type(value["start"]) is float
    return SegmentsScale.name if is_audio else SpansScale.name


def list_candidate_ids(entries: Any) -> list[str] | None:
    """Return the ids in the data of a List tag, in the order shown, or None if ``entries`` is something else."""
    is_list = isinstance(entries, list) and all(isinstance(entry, dict) and "id" in entry for entry in entries)
    return [str(entry["id"]) for entry in entries] if is_list and entries else None


def format_choice(path: Any) -> str:
    return "/".join(map(str, path)) if isinstance(path, list) else str(path)


def _has_key_suffix(result: Json, suffix: str) -> bool:
    return isinstance(value := result.get("value"), dict) and any(key.endswith(suffix) for key in value)


def _is_bare_shape(result: Json) -> bool:
    return result.get("type") in ("rectangle", "polygon")


def _convert_control(name: str, results: list[Json], data: Json) -> StructuredValue:
    scales = list(map(detect_scale, results))
    if None in scales:
        return StructuredValue(error=UNSUPPORTED_RESULT)
    if any(result.get("item_index") is not None for result in results):
        return StructuredValue(error=_MULTI_IMAGE)
    first = results[0]["value"]
    try:
        if not REGION_KEYS.isdisjoint(first):
            objects = [entry for result in results for entry in _convert_region(result)]
            # Sorted, so that reordering regions is no edit.
            return StructuredValue(sorted(objects, key=repr), max(map(str, scales), key=SegmentsScale.name.__eq__))
        if any(result["value"] != first for result in results):
            raise _ConversionError(_SEVERAL_RESULTS)
        if "ranker" in first:
            return _convert_ranker(name, results[0], data)
        lines = first["text"] if isinstance(first["text"], list) else [first["text"]]
        return StructuredValue("\n".join(lines) if lines else None, TextScale.name)
    except _ConversionError as error:
        return StructuredValue(scale=scales[0], error=error.args[0])
    except KeyError, TypeError, ValueError, AttributeError, OverflowError:
        return StructuredValue(scale=scales[0], error=MALFORMED_RESULT)


def _convert_region(result: Json) -> list[Json]:
    """Return one object per category. A per-region choice that was cleared has none."""
    value = result["value"]
    key = next(filter(value.__contains__, _CATEGORY_KEYS))
    categories = value[key] if isinstance(value[key], list) else [value[key]]
    if not categories and key.endswith("labels"):
        raise _ConversionError(NO_CATEGORY)
    geometry = {"start": value["start"], "end": value["end"]} if "start" in value else _convert_shape(result)
    return [geometry | {"category": format_choice(category)} for category in categories]


def _convert_shape(result: Json) -> Json:
    """Convert percentages to pixels. `image_rotation` is only the view: coordinates refer to the unrotated image."""
    value, size = result["value"], (result.get("original_width"), result.get("original_height"))
    # The editor reports a size of 1 by 1 until the image has loaded.
    if not all(isinstance(length, int | float) and length > 0 for length in size) or size == (1, 1):
        raise _ConversionError(_NO_IMAGE_SIZE)
    x_scale, y_scale = result["original_width"] / 100, result["original_height"] / 100
    if "points" in value:
        if value.get("closed") is False and len(value["points"]) > 2:  # fewer are a stray click, which is dropped
            raise _ConversionError(_OPEN_POLYGON)
        return {"polygon": [_round_pixels(x * x_scale, y * y_scale) for x, y in value["points"]]}
    x, y, width, height = (
        value["x"] * x_scale,
        value["y"] * y_scale,
        value["width"] * x_scale,
        value["height"] * y_scale,
    )
    rotation = round(value.get("rotation", 0), _PIXEL_DECIMALS) % 360
    if not rotation or min(width, height) <= 0:  # the scale drops or rejects a box without area
        return {"box": _round_pixels(x, y, width, height)}
    # Degrees clockwise about the corner (x, y).
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    offsets = ((0, 0), (width, 0), (width, height), (0, height))
    return {"polygon": [_round_pixels(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in offsets]}


def _round_pixels(*coordinates: float) -> list[float]:
    return [round(coordinate, _PIXEL_DECIMALS) for coordinate in coordinates]


def _convert_ranker(name: str, result: Json, data: Json) -> StructuredValue:
    lists = result["value"]["ranker"]
    if not all(isinstance(ids, list) for ids in lists.values()):
        raise _ConversionError(MALFORMED_RESULT)
    lists = {key: list(map(str, ids)) for key, ids in lists.items()}
    ranked_ids = {id for ids in lists.values() for id in ids}
    shown_lists = map(list_candidate_ids, (data.get(str(result.get("to_name"))), *data.values()))
    candidates = next((ids for ids in shown_lists if ids and ranked_ids <= set(ids)), None)
    if lists.keys() == {name}:
        return StructuredValue(lists[name] or None, RankingScale.name, candidates=candidates)
    lists.pop(_UNSORTED_BUCKET, None)
    return StructuredValue(scale=RankingScale.name, candidates=candidates, buckets=lists)

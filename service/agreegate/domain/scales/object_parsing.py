"""Validates the objects of one label, and converts them to their canonical form."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agreegate.core import limits
from agreegate.core.errors import format_names
from agreegate.core.json_values import ObjectList
from agreegate.core.messages import Message
from agreegate.domain.scales.categorical import parse_category

if TYPE_CHECKING:
    from agreegate.domain.questions import Question

type ObjectLabel = ObjectList | tuple[()]
type JsonObject = dict[str, Any]
# The object's sort key and canonical geometry, or None if it has no length or area.
type ParsedGeometry = tuple[tuple[Any, ...], JsonObject] | None
type GeometryParser = Callable[[JsonObject], ParsedGeometry]

_LIST_TYPES = (list, tuple)  # built once, because it is checked for every object and vertex
_INTERVAL_KEYS = {"start", "end", "category"}
_BOX_KEYS, _POLYGON_KEYS = {"box", "category"}, {"polygon", "category"}


def parse_objects(value: Any, question: Question, parse_geometry: GeometryParser) -> tuple[ObjectLabel, int]:
    """Return the distinct objects of ``value``, sorted, and the number dropped for having no length or area."""
    objects = value.decode() if isinstance(value, ObjectList) else value
    if not isinstance(objects, _LIST_TYPES) or not set(map(type, objects)) <= {dict}:
        raise ValueError(Message(t"{question.name!r} takes a list of objects."))
    _check_size(objects)
    distinct, dropped_count = {}, 0
    for number, entry in enumerate(objects, 1):
        try:
            parsed, category = parse_geometry(entry), parse_category(entry["category"], question)
        except ValueError as error:
            raise ValueError(Message(t"Object {number}: {error.args[0]}")) from None
        if parsed is None:
            dropped_count += 1
        else:
            key, geometry = parsed
            geometry["category"] = category
            distinct[key, category] = geometry
    canonical = [distinct[key] for key in sorted(distinct)]
    _check_overlaps(canonical, question.min_iou)
    return ObjectList.encode(canonical) if canonical else (), dropped_count


def parse_span(entry: JsonObject) -> ParsedGeometry:
    parsed = parse_segment(entry)
    if parsed is not None:
        start, end = parsed[0]
        if type(start) is not int or type(end) is not int or start < 0:
            raise ValueError(Message("'start' and 'end' must be whole numbers of code points, from 0."))
    return parsed


def parse_segment(entry: JsonObject) -> ParsedGeometry:
    if entry.keys() != _INTERVAL_KEYS:
        raise ValueError(Message(t"Expected the keys 'start', 'end' and 'category', not {format_names(entry)}."))
    start, end = _parse_coordinate(entry["start"]), _parse_coordinate(entry["end"])
    if end < start:
        raise ValueError(Message(t"'end' ({end}) is before 'start' ({start})."))
    return ((start, end), {"start": start, "end": end}) if end > start else None


def parse_region(entry: JsonObject) -> ParsedGeometry:
    if entry.keys() == _BOX_KEYS:
        return _parse_box(entry["box"])
    if entry.keys() == _POLYGON_KEYS:
        return _parse_polygon(entry["polygon"])
    raise ValueError(Message(t"Expected the keys 'category' and either 'box' or 'polygon', not {format_names(entry)}."))


def _check_size(objects: list[JsonObject] | tuple[JsonObject, ...]) -> None:
    if len(objects) > limits.LABEL_OBJECTS:
        raise ValueError(Message(t"A label can have at most {limits.LABEL_OBJECTS:,} objects."))
    vertex_counts = [len(entry["polygon"]) for entry in objects if isinstance(entry.get("polygon"), _LIST_TYPES)]
    if vertex_counts and (max(vertex_counts) > limits.POLYGON_VERTICES or sum(vertex_counts) > limits.LABEL_VERTICES):
        raise ValueError(
            Message(
                t"A polygon can have at most {limits.POLYGON_VERTICES:,} vertices, "
                t"and a label {limits.LABEL_VERTICES:,}."
            )
        )


def _check_overlaps(objects: list[JsonObject], min_iou: float | None) -> None:
    """Matching two labels takes about as much work as comparing each one's objects with each other."""
    if len(objects) < 2:
        return
    vertex_counts = [len(entry.get("polygon", ())) for entry in objects]
    max_vertex_count = 2 * (len(objects) - 1) * sum(vertex_counts)
    max_pair_count = min(limits.LABEL_OVERLAPS, limits.LABEL_MATCHING_WORK // len(objects))
    if len(objects) ** 2 <= max_pair_count and max_vertex_count <= limits.LABEL_OVERLAP_VERTICES:
        return
    import numpy as np

    from agreegate.stats.overlaps import build_shapes, compare_bounds, get_candidate_iou, iter_intersecting_bounds

    shapes, indices, vertices = build_shapes(objects)[0], np.arange(len(objects)), np.array(vertex_counts)
    pair_count = vertex_count = 0
    for first, second in iter_intersecting_bounds(shapes, indices, indices):
        similar = compare_bounds(shapes, first, second, get_candidate_iou(min_iou)).indices
        first, second = first.take(similar), second.take(similar)
        pair_count += len(similar)
        vertex_count += 2 * int(vertices.take(first[first != second]).sum())
        if pair_count > max_pair_count or vertex_count > limits.LABEL_OVERLAP_VERTICES:
            raise ValueError(Message("Too many objects of this label lie on top of each other to be matched."))


def _parse_coordinate(value: Any) -> float:
    """Return a whole number as an int, so that equal numbers have one encoding."""
    if (type(value) is not float and type(value) is not int) or not -limits.COORDINATE <= value <= limits.COORDINATE:
        raise ValueError(Message(t"A coordinate must be a finite number within ±{limits.COORDINATE:.0e}."))
    return int(value) if value.is_integer() else value


def _parse_box(box: Any) -> ParsedGeometry:
    if not isinstance(box, _LIST_TYPES) or len(box) != 4:
        raise ValueError(Message("'box' must be [x, y, width, height]."))
    x, y, width, height = coordinates = tuple(map(_parse_coordinate, box))
    if width < 0 or height < 0:
        raise ValueError(Message("The width and height of 'box' must not be negative."))
    has_area = (x + width - x) * (y + height - y) > 0  # as matching computes it, from the corners
    return ((0, coordinates), {"box": coordinates}) if has_area else None


def _parse_polygon(polygon: Any) -> ParsedGeometry:
    """The vertices are stored as given. Matching repairs a self-intersecting polygon in the same way as here."""
    import shapely

    if not isinstance(polygon, _LIST_TYPES) or not all(
        isinstance(vertex, _LIST_TYPES) and len(vertex) == 2 for vertex in polygon
    ):
        raise ValueError(Message("'polygon' must be a list of [x, y] vertices."))
    vertices = tuple((_parse_coordinate(x), _parse_coordinate(y)) for x, y in polygon)
    if len(set(vertices)) < 3:
        return None
    shape = shapely.polygons(vertices)
    if len(vertices) > 2 * limits.POLYGON_WINDINGS:
        _check_outline_length(shape)
    if not shapely.is_valid(shape):
        _check_crossings(vertices)
        shape = shapely.make_valid(shape)
    return ((1, vertices), {"polygon": vertices}) if shapely.area(shape) > 0 else None


def _check_outline_length(shape: Any) -> None:
    """Two outlines that each zigzag across the same area cross a quadratic number of times."""
    left, top, right, bottom = shape.bounds
    if shape.length > limits.POLYGON_WINDINGS * 2 * (right - left + bottom - top):
        raise ValueError(
            Message(t"A polygon's outline can be at most {limits.POLYGON_WINDINGS} times its bounding box's.")
        )


def _check_crossings(vertices: tuple[tuple[float, float], ...]) -> None:
    """Repair takes time quadratic in the number of crossings, which a scribble of few vertices can make large."""
    import numpy as np
    import shapely

    points = np.array(vertices, float)
    edges = shapely.linestrings(np.stack((points, np.roll(points, -1, axis=0)), axis=1))
    tree, crossing_count = shapely.STRtree(edges), 0
    for chunk in np.array_split(edges, len(edges) // 50 + 1):
        crossing_count += tree.query(chunk, predicate="crosses").shape[1]
        if crossing_count > 2 * limits.POLYGON_CROSSINGS:  # each crossing is found from both of its edges
            raise ValueError(Message(t"A polygon can cross itself at most {limits.POLYGON_CROSSINGS:,} times."))

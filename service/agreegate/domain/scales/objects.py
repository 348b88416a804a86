"""Scales whose label value is a set of objects, each with a geometry and a category."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar

import orjson

from agreegate.core.json_values import ObjectList, dump_json
from agreegate.core.messages import Message
from agreegate.domain.scales import object_parsing
from agreegate.domain.scales.base import CHARACTER_ALPHA, OBJECT_F1, OBJECT_METRICS, CellDecoder
from agreegate.domain.scales.object_parsing import GeometryParser, ObjectLabel
from agreegate.domain.scales.structured import StructuredScale

if TYPE_CHECKING:
    from agreegate.core.arrays import Array
    from agreegate.domain.matching.cache import MatchCache
    from agreegate.domain.scales.value_space import ValueSpace
    from agreegate.stats.linearization import CoefficientResult
    from agreegate.stats.ratings import ValueCounts

_BREAKDOWN_METRICS = ("category_agreement", "gold_recall", "gold_accuracy", "self_agreement")


class ObjectScale(StructuredScale[ObjectLabel]):
    value_type = ObjectList
    metric_weights = dict.fromkeys((*OBJECT_METRICS, *_BREAKDOWN_METRICS), ())
    headline_metric = OBJECT_F1
    fitted_metrics = (*OBJECT_METRICS, CHARACTER_ALPHA)
    option_names = ("min_iou",)
    has_categories = has_objects = True

    default_min_iou: ClassVar[float] = 0.5
    parse_geometry: ClassVar[GeometryParser]

    @property
    def min_iou(self) -> float:
        return self.question.min_iou or self.default_min_iou

    def get_min_iou(self, space: ValueSpace) -> float:
        return space.min_iou or self.min_iou

    @cached_property
    def cache(self) -> MatchCache:
        from agreegate.domain.matching.cache import MatchCache

        return MatchCache(self.question)

    @property
    def cache_nbytes(self) -> int:
        return self.cache.nbytes if "cache" in vars(self) else 0

    def fit_metric(self, metric: str, weights: str | None, counts: ValueCounts, space: ValueSpace) -> CoefficientResult:
        from agreegate.domain.matching.metrics import MatchCoefficients, fit_character_alpha

        if metric == CHARACTER_ALPHA:
            return fit_character_alpha(self.cache, space, counts)
        return MatchCoefficients.from_counts(space, counts).fit_metric(metric)

    def compute_distances(self, space: ValueSpace, first: Array, second: Array) -> Array:
        """Return one minus the F1 of each pair, or 0 if both labels are empty."""
        matches = self.cache.match_values(space, first, second, self.get_min_iou(space))
        object_counts = matches.first_counts + matches.second_counts
        distances: Array = (object_counts - 2 * matches.same_counts) / object_counts.clip(1)
        return distances

    def parse_json(self, value: Any) -> ObjectLabel:
        return self.parse_label(value)[0]

    def parse_label(self, value: Any) -> tuple[ObjectLabel, int]:
        return object_parsing.parse_objects(value, self.question, type(self).parse_geometry)

    def list_categories(self, value: ObjectLabel) -> Iterable[str]:
        return [entry["category"] for entry in value]

    def rename_categories(self, value: ObjectLabel, renames: Mapping[str, str]) -> ObjectLabel:
        """Objects are sorted by geometry, then by category. Those that become equal are kept once."""
        objects = [
            geometry | {"category": category}
            for geometry, entries in groupby(value, lambda entry: entry | {"category": None})
            for category in sorted({renames.get(entry["category"], entry["category"]) for entry in entries})
        ]
        return ObjectList.encode(objects) if objects else ()

    def parse_cell(self, cell: Any, decoder: CellDecoder) -> Any:
        objects = self.parse_argument(cell) if isinstance(cell, str) else cell
        if isinstance(objects, str):
            raise ValueError(Message(t"{self.question.name!r} takes a JSON list of objects."))
        return objects

    @staticmethod
    def parse_argument(text: str) -> Any:
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            return text

    @staticmethod
    def format_cell(value: ObjectLabel) -> str:
        return dump_json(value).decode()


class SpansScale(ObjectScale):
    name = "spans"
    metric_weights = dict.fromkeys((*OBJECT_METRICS, CHARACTER_ALPHA, *_BREAKDOWN_METRICS), ())
    has_text_offsets = True
    default_min_iou = 1.0
    parse_geometry = object_parsing.parse_span


class SegmentsScale(ObjectScale):
    name = "segments"
    parse_geometry = object_parsing.parse_segment


class RegionsScale(ObjectScale):
    name = "regions"
    has_image_coordinates = True
    parse_geometry = object_parsing.parse_region

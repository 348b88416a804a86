"""Scales whose label value is a number."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from agreegate.core import limits
from agreegate.core.messages import Message
from agreegate.domain.scales.base import ALPHA, EXACT_MATCH_WEIGHTS, ICCS, CellDecoder, MetricWeights, Scale, Suggestion

if TYPE_CHECKING:
    from agreegate.core.arrays import Array
    from agreegate.domain.scales.value_space import ValueSpace
    from agreegate.stats.distances import Distance
    from agreegate.stats.ratings import ValueCounts


def _build_metric_weights(*weights: str) -> MetricWeights:
    return {**EXACT_MATCH_WEIGHTS, **dict.fromkeys(ICCS, ()), ALPHA: weights, "peer_kappa": weights}


def _round_number(number: float) -> float:
    return float(f"{number:.15g}")  # 0.15, not 0.15000000000000002


class NumericScale(Scale[float]):
    value_type = float
    is_numeric = is_ordered = True

    def parse_json(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError(Message(t"{self.question.name!r} takes a number, not {str(value)[:80]!r}."))
        if not abs(value) <= limits.NUMBER:
            raise ValueError(Message(t"A number must lie within ±{limits.NUMBER:g}."))
        return value + 0.0  # also turns -0.0 into 0.0

    def parse_cell(self, cell: Any, decoder: CellDecoder) -> float:
        return decoder.decode_number(cell)

    @staticmethod
    def parse_argument(text: str) -> float | str:
        with suppress(ValueError):
            if math.isfinite(number := float(text)):  # JSON would turn NaN into null
                return number
        return text

    def compute_coordinates(self, values: Sequence[float]) -> Array:
        import numpy as np

        return np.array(values, float)

    def build_distance(self, space: ValueSpace, weights: str | None) -> Distance:
        from agreegate.stats.distances import Squared

        if weights == "interval":
            return Squared(space.coordinates, cache_name=weights)
        return super().build_distance(space, weights)

    def compute_severity(self, space: ValueSpace, counts: ValueCounts) -> Array:
        severity: Array = super().compute_severity(space, counts) ** 0.5  # the distances are squared
        return severity

    def suggest_labels(self, values: Sequence[float], counts: ValueCounts) -> list[Suggestion[float]]:
        return [(_round_number(median), None) for median in self._compute_medians(values, counts)]

    def get_fallback_rule(self, numeric_final: str) -> Literal["median"] | None:
        return "median" if numeric_final == "median" else None

    def describe_vote_rule(self, numeric_final: str) -> str:
        if self.get_fallback_rule(numeric_final):
            return Message("A reviewer's decision, or else the median of the labels.")
        return super().describe_vote_rule(numeric_final)

    def aggregate_labels(self, values: Sequence[float], counts: ValueCounts) -> list[float | None]:
        return [*self._compute_medians(values, counts)]

    def _compute_medians(self, values: Sequence[float], counts: ValueCounts) -> list[float]:
        import numpy as np

        numbers = np.fromiter(map(values.__getitem__, counts.codes.tolist()), float).repeat(counts.count.astype(int))
        sizes = counts.sizes.astype(int)
        numbers = numbers[np.lexsort((numbers, np.arange(len(sizes)).repeat(sizes)))]
        starts = sizes.cumsum() - sizes
        middles = zip(numbers[starts + (sizes - 1) // 2].tolist(), numbers[starts + sizes // 2].tolist(), strict=True)
        return [low if low == high else _round_number((low + high) / 2) for low, high in middles]


class IntervalScale(NumericScale):
    name = severity_weights = "interval"
    metric_weights = _build_metric_weights("interval", "ordinal", "identity")
    has_unbounded_severity = True


class RatioScale(NumericScale):
    name = severity_weights = "ratio"
    metric_weights = _build_metric_weights("ratio", "interval", "ordinal", "identity")

    def parse_json(self, value: Any) -> float:
        if (number := super().parse_json(value)) < 0:
            raise ValueError(Message(t"{self.question.name!r} is on a ratio scale, which has no negative values."))
        return number

    def build_distance(self, space: ValueSpace, weights: str | None) -> Distance:
        from agreegate.stats.pairwise import Ratio

        return Ratio(space.coordinates) if weights == "ratio" else super().build_distance(space, weights)

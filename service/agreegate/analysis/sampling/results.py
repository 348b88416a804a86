"""The result types of a draw."""

from typing import Annotated, Literal, TypedDict


class OversampleRule(TypedDict, total=False):
    """Extra items to draw and mark as targeted."""

    strata: dict[str, str]
    items: list[str]
    size: Annotated[int, "The maximum item count. By default all."]


class DrawCounts(TypedDict):
    population: Annotated[int, "Items in scope that were never labelled under an earlier version."]
    sampled_before: int
    random: int
    targeted: int


class StratumDrawCounts(DrawCounts):
    """A plan's item counts in one combination of stratum values."""

    strata: dict[str, str | None]


class ClearedCheck(TypedDict):
    """A blocking check that a plan clears."""

    cause: Literal["small_sample", "unsampled"]
    question: str
    scope: str | None


class UncoveredDetails(TypedDict):
    """The details of a plan that was drawn with `uncovered`."""

    checks: list[ClearedCheck]
    items_outside_sample: int
    notes: list[str]


class DrawSummary(DrawCounts):
    by: list[str]
    per_stratum: Annotated[list[StratumDrawCounts], "The counts of the 1,000 largest strata."]
    uncovered: UncoveredDetails | None

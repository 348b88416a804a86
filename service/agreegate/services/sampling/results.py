"""The result types of item registration, sample size estimates and plans."""

from typing import Annotated, Literal, TypedDict

from agreegate.analysis.sampling.results import DrawSummary, OversampleRule
from agreegate.ingest.results import ColumnPreview

type ShareSource = Literal["given", "labels", "even"]


class ItemReceipt(TypedDict):
    """The result of registering items."""

    created: int
    known: int
    position: int


class ItemFileReceipt(ItemReceipt):
    """The result of registering a file's items, and how the file was read."""

    is_stored: Annotated[bool, "False in a dry run."]
    strata: Annotated[list[str], "The stratum keys that were read."]
    text_conflicts: Annotated[int, "In a dry run, the items that the project has with another text."]
    columns: list[ColumnPreview]
    ignored_columns: list[str]
    notes: list[str]


class ItemDocument(TypedDict):
    item: str
    text: str | None
    sample: Annotated[str, "`random` or `targeted`."]
    group: str | None
    strata: dict[str, str]


class ListedItem(ItemDocument):
    """A registered or labelled item."""

    labelled: bool


class PlannedItem(ItemDocument):
    """An item of a plan."""

    annotators: Annotated[list[str], "The annotators assigned to it."]
    labelled_by: Annotated[str | None, "The annotator who had labelled it before the draw."]


class SizeAssumptions(TypedDict, total=False):
    """The parameters that a sample size was estimated from."""

    expected: float
    threshold: float
    policy: str
    question: str
    shares: dict[str, float]


class SizeAdvice(TypedDict):
    """The sample size that a policy requires."""

    items: Annotated[int, "The total number of items to label twice."]
    have: Annotated[int, "Items in the gate's sample."]
    more: int
    chance: Annotated[float, "The probability of passing at that size, if the assumptions hold."]
    question: str
    metric: str
    expected: float
    threshold: float
    bound: Annotated[Literal["sequential", "fixed"], "As in the policy."]
    confidence: Annotated[float | None, "`null` under the sequential bound."]
    minimum_size: Annotated[int, "What `small_sample` requires if every unlabelled item gets one label."]
    shares_from: ShareSource
    notes: list[str]


class AnnotatorLoad(TypedDict):
    """The number of a plan's items that are assigned to one annotator."""

    id: str
    items: int


class PlanSummary(DrawSummary):
    advice: SizeAdvice | None
    assumptions: SizeAssumptions | None


class Plan(PlanSummary):
    """A sampling plan and its progress."""

    id: Annotated[int | None, "`null` in a dry run."]
    position: int | None
    created_by: str
    created_at: str
    guideline: str
    seed: int
    min_per_stratum: int
    oversample: list[OversampleRule]
    reuse: bool
    strata: Annotated[dict[str, str | list[str]], "Each key's value, or a list of alternatives."]
    items: int
    labelled_twice: Annotated[int, "The plan's items that have two labels so far."]
    annotators: list[AnnotatorLoad]


class PlanReceipt(Plan):
    """The plan that a request drew."""

    is_new: Annotated[bool, "False if the same seed and settings drew the plan before."]

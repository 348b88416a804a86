"""Results that describe projects, guideline versions and annotators."""

from collections.abc import Mapping
from typing import Annotated, NotRequired, TypedDict

from agreegate.core.pagination import Json
from agreegate.services.correction_effects import QuestionEffect


class PublishedQuestion(TypedDict):
    """A question of one guideline version."""

    name: str
    scale: str
    categories: NotRequired[list[str]]
    costs: NotRequired[Mapping[str, Mapping[str, float]]]
    min_iou: NotRequired[float]
    ignore_case: NotRequired[bool]
    ignore_punctuation: NotRequired[bool]
    parents: NotRequired[Mapping[str, str]]
    renamed_from: NotRequired[Mapping[str, list[str]]]


class PublishedGuideline(TypedDict):
    """An immutable guideline version."""

    version: str
    effective_from: str
    questions: list[PublishedQuestion]
    notes: str | None
    text: str | None
    examples: Annotated[tuple[Json, ...], "Each has `item`, `text`, `note`, `question` and `label`."]


class AddedQuestions(TypedDict):
    """The outcome of adding questions."""

    added: Annotated[list[str], "The names of those that the project did not have."]
    position: int


class ProjectName(TypedDict):
    """A project's slug and display name."""

    slug: str
    name: str


class ProjectSettings(TypedDict):
    """A project's mutable settings."""

    slug: str
    name: str
    timezone: Annotated[str, "The IANA time zone of the dashboard's trend and date filters."]
    media_origins: Annotated[list[str], "The origins from which the review page loads images and audio."]


class Project(ProjectSettings):
    """A project with its settings, its current guideline version, its counts and its stratum keys."""

    position: int
    guideline: PublishedGuideline
    items: int
    labels: int
    annotators: int
    strata: list[str]
    queued_deliveries: Annotated[int, "Webhook deliveries that wait for a long write, and are not counted yet."]


class RegisteredAnnotator(TypedDict):
    """An annotator of a project."""

    id: str
    kind: str
    excluded: bool
    excluded_from: Annotated[str | None, "If set, the labels dated before this time still count."]
    reason: Annotated[str | None, "The reason for the exclusion."]
    merged_ids: Annotated[list[str], "The ids that were merged into this one."]
    team: str | None
    name: Annotated[str | None, "Displayed beside an id that a tool generated."]


class AnnotatorReceipt(TypedDict):
    """The effect of a merge, or of a change of kind or exclusion."""

    position: int
    is_stored: Annotated[bool, "False in a dry run."]
    labels: Annotated[int, "The current labels that are moved, excluded or included."]
    needs_labels: Annotated[int, "The project's items that exclusions leave with no counted label."]
    effects: list[QuestionEffect]


class ErasedAnnotator(TypedDict):
    """The random id that replaced an annotator's."""

    id: str


class Position(TypedDict):
    """The position of the project's log after a write."""

    position: int

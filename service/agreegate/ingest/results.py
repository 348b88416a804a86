"""Results of planning a write."""

from typing import Annotated, TypedDict

from agreegate.domain.questions import LabelValue


class CurrentGoldLabel(TypedDict):
    """The gold label of one item and question."""

    item: str
    question: str
    label: LabelValue


class AnnotatorPreview(TypedDict):
    """An annotator's label count in an import. `new` is true if the project does not have the annotator."""

    id: str
    labels: int
    new: bool


class CategoryPreview(TypedDict):
    """A category's label count in an import."""

    guideline: str
    question: str
    category: str
    labels: int


class ColumnPreview(TypedDict):
    """A column of a table, and how it is read."""

    header: str
    role: Annotated[
        str | None,
        "A field's name, `stratum`, `annotator_column` or `ignored`; `null` if the layout is reshaped to be read.",
    ]
    examples: list[str]


class ImportPreview(TypedDict):
    """The contents of an import that was not stored."""

    labels: int
    items: int
    new_items: int
    annotators: Annotated[list[AnnotatorPreview], "The 1,000 with the most labels."]
    guidelines: list[str]
    categories: list[CategoryPreview]
    reused_ids: Annotated[list[str], "Items with different texts in the files, or in the project."]
    text_conflicts: Annotated[int, "Items that the project has with another text."]

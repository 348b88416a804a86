"""Results of listing and settling held labels, and of describing a project's tools."""

from typing import Annotated, Any, TypedDict

from agreegate.ingest.connectors.derivation import HoldReason
from agreegate.services.labels.results import Receipt


class WebhookReceipt(Receipt):
    """The outcome of a webhook delivery."""

    queued: Annotated[bool, "The delivery is on disk, and will be applied after a long write. Every count is then 0."]


class HoldDescription(TypedDict):
    """The stored description of a held label."""

    reason: HoldReason
    detail: str
    annotator: str
    question: str | None
    label: Any
    answers: Annotated[dict[str, Any], "The value of every control in the annotation."]
    guideline: str
    labeled_at: str


class HeldLabel(HoldDescription):
    """A label from a tool that cannot be counted until it is settled."""

    id: int
    tool: str
    item: str


class SettlementReceipt(Receipt):
    """The outcome of settling held labels."""

    settled: int


class LabelMapping(TypedDict):
    """A remembered mapping from an invalid value to a label."""

    question: str
    value: Annotated[str, "The value that the tool sends."]
    label: Annotated[Any, "The label that replaces it."]

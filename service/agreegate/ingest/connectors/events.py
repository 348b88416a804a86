"""Parsed webhooks and exports, in a form common to all tools that edit and delete annotations."""

import copyreg
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any, TypedDict

from agreegate.core.errors import InvalidInputError
from agreegate.core.messages import Message
from agreegate.domain.questions import Question


class Condition(TypedDict):
    """Holds if ``is_selected`` equals whether one of ``controls`` has one of ``choices`` (None: any choice)."""

    controls: list[str]
    choices: list[str] | None
    is_selected: bool


Visibility = dict[str, list[Condition]]  # a control is displayed while all of its conditions hold


class Control(TypedDict, total=False):
    """What converting a structured control's values requires. Field names are stored JSON keys."""

    source: str | None  # the key of the task data that it annotates; None if the data lacks that text or media URL
    labels_shapes: bool  # it gives the category of shapes that another control draws
    buckets: list[str]  # best first
    default_bucket: str | None


def _pickle_as_arguments[Row](cls: type[Row]) -> type[Row]:
    """Pickle the dataclass ``cls`` as its constructor's arguments, which takes half the time of the default."""
    get_arguments = attrgetter(*cls.__annotations__)
    copyreg.pickle(cls, lambda row: (cls, get_arguments(row)))
    return cls


@_pickle_as_arguments
@dataclass(slots=True)
class StructuredValue:
    """A control's objects, ranking or text in one annotation."""

    value: Any = None  # as the API takes it; None is no label
    scale: str | None = None  # None if no scale fits
    error: str | None = None  # why it cannot be converted
    candidates: list[str] | None = None  # a ranking's ids, in the order shown
    buckets: dict[str, list[str]] | None = None  # replaces ``value``; ``Control`` has their order
    has_unlabelled_shape: bool = False


@_pickle_as_arguments
@dataclass(slots=True)  # not frozen, which would take longer than parsing it
class Annotation:
    """One revision of a user's annotation of one task."""

    id: str  # what a deletion names; a later annotation may reuse it. Empty in an undated export.
    uid: str  # never reused
    author: str
    editor: str | None  # the user who saved it, if the tool reports that
    created_at: int
    updated_at: int
    answers: dict[str, Any]  # by control: a category, a number or a list of categories
    other_controls: tuple[str, ...] = ()  # those answered with something else, such as spans or free text
    skipped: bool = False
    ground_truth: bool = False
    assisted: bool = False  # an accepted prediction
    structured: dict[str, StructuredValue] = field(default_factory=dict)  # the values of ``other_controls``

    def list_controls(self) -> tuple[str, ...]:
        return tuple(self.answers) + self.other_controls


@_pickle_as_arguments
@dataclass(slots=True)
class Task:
    id: str
    annotations: list[Annotation]
    source: str = ""  # the tool's own project
    data: dict[str, Any] | None = None  # what the stored mapping reads
    created_at: int | None = None
    # Set when these are all the annotations that the task had at that time, as in an export.
    complete_at: int | None = None
    uid: str | None = None  # never reused, unlike ``id``
    is_planned: bool = False  # ``Connector.build_task`` made it, so ``data`` has the keys of ``mapping.PLAN_MAPPING``
    digest: bytes = field(default=b"", compare=False)  # of the other fields; set by ``TaskSpool``


@dataclass(frozen=True)
class EventBatch:
    """A webhook's body, or an export."""

    tool: str
    tasks: Sequence[Task] = ()  # may be a TaskSpool, which decodes a task on each access
    deleted_annotations: list[str] = field(default_factory=list)
    deleted_tasks: list[str] = field(default_factory=list)
    created_tasks: list[str] = field(default_factory=list)
    source: str = ""
    # The tool's current annotation count for ``source``, excluding skips.
    total: int | None = None
    # The tool announced a change to annotations without a payload.
    lacks_payload: bool = False
    # Our position when an export of all of ``source``'s tasks began. Tasks known then but missing were deleted.
    export_position: int | None = None
    # The tool leaves a multiple-choice control out when no choice is selected.
    unticked_is_empty: bool = False
    # None if the batch does not include the labeling configuration.
    visibility: Visibility | None = None
    # The tool keeps at most one annotation per user and task, so that pair identifies it.
    has_one_annotation_per_user: bool = False
    is_webhook: bool = False
    # The structured controls of the labeling configuration; None if the batch does not include it.
    controls: dict[str, Control] | None = None
    inferred_controls: dict[str, Control] = field(default_factory=dict)  # from the annotations
    added_controls: dict[str, int] = field(default_factory=dict)  # time of first use; each may not have existed before
    questions: dict[str, Question] = field(default_factory=dict)  # an export's structured questions, by control
    control_names: list[str] | None = None  # the result of ``list_controls``, if parsing has collected it

    def find_control(self, name: str) -> Control | None:
        return (self.controls or {}).get(name, self.inferred_controls.get(name))


CONFIG_FIELDS = ("visibility", "controls")  # of EventBatch; the settings store them for batches that lack them


def find_hidden_controls(visibility: Visibility, answers: dict[str, Any]) -> list[str]:
    """Return the controls that the editor does not display, given an annotation's ``answers``."""

    def is_met(condition: Condition) -> bool:
        values = (answers.get(name, []) for name in condition["controls"])
        selected = [choice for value in values for choice in (value if isinstance(value, list) else [value])]
        choices = condition["choices"]
        return any(choices is None or choice in choices for choice in selected) == condition["is_selected"]

    return [name for name, conditions in visibility.items() if not all(map(is_met, conditions))]


@contextmanager
def expect_shape(kind: Message, **location: Any) -> Iterator[None]:
    """Convert the errors of parsing a malformed document of type ``kind`` into InvalidInputError."""
    try:
        yield
    except KeyError as error:
        raise InvalidInputError(t"This is not {kind}: it lacks {error}.", **location) from None
    except (TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidInputError(t"This is not {kind}: {str(error)[:200]}", **location) from None


def list_controls(batches: list[EventBatch]) -> list[str]:
    """Return every control that has a value of any type in an annotation."""
    return list(dict.fromkeys(chain.from_iterable(map(_list_batch_controls, batches))))


def _list_batch_controls(batch: EventBatch) -> Iterable[str]:
    if batch.control_names is not None:
        return batch.control_names
    annotations = (annotation for task in batch.tasks for annotation in task.annotations)
    return chain.from_iterable(dict.fromkeys(annotation.list_controls() for annotation in annotations))

"""The options and the result of reading files.

Messages format a recommended option as `name=value` in backticks, as in a query string.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from agreegate.core import limits
from agreegate.core.annotator_ids import matches_model_pattern
from agreegate.core.errors import InvalidInputError, TooLargeError, format_names
from agreegate.core.json_values import freeze_value
from agreegate.domain.scales import get_scale_class
from agreegate.ingest.files.registry import FILE_FORMATS

if TYPE_CHECKING:  # the command line imports this module for --help, which must not load NumPy
    from agreegate.domain.questions import Question
    from agreegate.domain.scales.base import Scale
    from agreegate.ingest.batch import Batch
    from agreegate.ingest.connectors.events import EventBatch

FORMATS = tuple(FILE_FORMATS)
LAYOUTS = ("long", "wide", "transposed", "counts", "lists")
DATE_ORDERS = ("day-first", "month-first")
DECIMAL_MARKS = ("point", "comma")
_PLURALS = {"category": "categories", "alias": "aliases"} | {
    name: f"{name}s"
    for name in ("column", "sheet", "annotator_column", "ignore_column", "model", "human", "recode", "parent")
}


def get_upload_limit(format_name: str | None) -> int:
    """Return the maximum size in bytes of an import that requests the format ``format_name``."""
    file_format = FILE_FORMATS.get(format_name or "")
    return limits.EXPORT_BYTES if file_format and file_format.is_streamed else limits.UPLOAD_BYTES


def check_upload(sizes: Sequence[int], format_name: str | None = None) -> None:
    if len(sizes) > limits.FILES or sum(sizes) > get_upload_limit(format_name):
        size = get_upload_limit(format_name) // limits.MIB
        raise TooLargeError(t"One import can have at most {limits.FILES:,} files, of {size} MiB in all.")


def parse_replacements(pairs: Sequence[str]) -> dict[str, str]:
    """Parse the values of ``alias`` or ``recode``."""
    replacements = {old.strip(): new.strip() for old, _, new in (pair.partition(":") for pair in pairs)}
    if not all((*replacements, *replacements.values())):
        raise InvalidInputError("An alias or a recode must be of the form OLD:NEW.")
    return replacements


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None  # None detects each file's format
    questions: tuple[Question, ...] = ()  # the project's, newest version first
    guideline: str | None = None  # for rows that name none
    timezone: str = "UTC"  # for times without an offset
    columns: dict[str, str] = field(default_factory=dict)  # field -> header; an empty header switches the field off
    strata: tuple[str, ...] = ()

    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    layout: str | None = None
    sheets: tuple[str, ...] = ()
    annotator: str | None = None  # for a file that names none
    annotator_columns: tuple[str, ...] = ()  # of a wide table
    question: str | None = None  # for rows that name none; of a tool's questions, the one to read
    missing: tuple[str, ...] = ()  # cell texts that mean no label, such as NA
    keep_empty: bool = False  # an empty selection in a tool's export is a label
    skip_empty: bool = False  # a doccano example without spans has no label, unless ``keep_empty`` is set
    bounding_boxes: bool = False  # a mask, or any COCO segmentation, is read as its bounding box
    ignore_columns: tuple[str, ...] = ()
    header: tuple[str, ...] = ()  # column names for a table without a header row
    models: tuple[str, ...] = ()  # annotator ids, or prefixes such as judge@*
    humans: tuple[str, ...] = ()  # annotator ids, each a distinct human
    aliases: tuple[str, ...] = ()  # OLD:NEW annotator ids
    recodes: tuple[str, ...] = ()  # OLD:NEW labels
    keep_outliers: bool = False  # a number such as 99 on a short scale is a score
    annotator_per_file: bool = False  # each tool export holds the labels of the annotator that its name implies
    items_only: bool = False  # the file lists items, and any labels in it are not read

    # Used when no project declares questions.
    label_config: str | None = None  # the XML that says which of an export's controls were hidden
    scale: str | None = None
    categories: tuple[str, ...] = ()
    min_iou: float | None = None
    ignore_case: bool = False
    ignore_punctuation: bool = False
    parents: tuple[str, ...] = ()  # CATEGORY:PARENT

    # Set by a reader: the structured questions that an export declares, under the names that its rows have.
    tool_questions: tuple[Question, ...] = ()

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """Build options from query-string or command-line names, which are singular for a repeatable option."""
        values: dict[str, Any] = {
            _PLURALS.get(name, name): freeze_value(value) for name, value in parameters.items() if value
        }
        values["columns"] = dict(pair.split(":", 1) for pair in values.get("columns", ()))
        return cls(**values)

    @cached_property
    def question_names(self) -> list[str]:
        return list(dict.fromkeys(question.name for question in self.questions))

    @cached_property
    def declared_categories(self) -> tuple[str, ...]:
        return (*self.categories, *(category for question in self.questions for category in question.categories))

    def get_declared_kind(self, annotator_id: str) -> str | None:
        """An id in ``humans`` is an exception to a prefix in ``models``."""
        if annotator_id in self.humans and annotator_id not in self.models:
            return "human"
        return "model" if any(matches_model_pattern(pattern, annotator_id) for pattern in self.models) else None

    def resolve_annotator_kinds(self, annotator_ids: Sequence[str]) -> dict[str, str]:
        """Return the kind of each declared id. Raise InvalidInputError if a declaration matches no id."""
        unknown = [name for name in self.humans if name not in annotator_ids]
        unknown += [name for name in self.models if not any(matches_model_pattern(name, id) for id in annotator_ids)]
        if unknown:
            raise InvalidInputError(t"There is no annotator {unknown[0]!r}; there are {format_names(annotator_ids)}.")
        return {id: kind for id in annotator_ids if (kind := self.get_declared_kind(id))}

    def get_scale(self, question_name: str | None) -> type[Scale[Any]]:
        """Return the declared scale of a question; without ``question_name``, that of the only question."""
        for question in self.tool_questions:
            if question.name == question_name:
                return get_scale_class(question.scale)
        if not self.questions:
            return get_scale_class(self.scale)
        name = question_name or self.question or (self.question_names[0] if len(self.question_names) == 1 else None)
        return get_scale_class(next((question.scale for question in self.questions if question.name == name), None))

    def drop_layout_options(self) -> ReadOptions:
        """Return the options for a long table that a reader built, whose headers are field names."""
        return replace(
            self, columns={}, strata=(), layout="long", annotator_columns=(), ignore_columns=(), questions=()
        )


@dataclass
class ReadResult:
    batch: Batch | None = None
    event_batches: list[EventBatch] = field(default_factory=list)  # for a tool's history; may repeat ``batch``
    model_ids: list[str] = field(default_factory=list)  # the authors in ``event_batches`` that are declared models
    format: str = ""  # several are joined by commas
    ignored_columns: list[str] = field(default_factory=list)
    stratum_candidates: list[str] = field(default_factory=list)  # ignored columns of an item file
    tool_questions: dict[str, Question] = field(default_factory=dict)  # the structured ones that exports declare
    notes: list[str] = field(default_factory=list)  # what was inferred or skipped

    def add_tool_questions(self, questions: Iterable[Question]) -> None:
        """Merge ``questions`` by name: each file may declare only some of a question's categories."""
        for question in questions:
            known = self.tool_questions.get(question.name, question)
            categories = tuple(dict.fromkeys((*known.categories, *question.categories)))
            self.tool_questions[question.name] = replace(known, categories=categories)

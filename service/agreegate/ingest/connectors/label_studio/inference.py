"""Infers controls and structured questions from results, for an export that has no labeling configuration."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from agreegate.core.pagination import Json
from agreegate.core.text import as_name
from agreegate.domain.questions import Question
from agreegate.domain.scales import get_scale_class
from agreegate.ingest.connectors.events import Control, EventBatch, StructuredValue
from agreegate.ingest.connectors.label_studio.regions import detect_scale
from agreegate.ingest.connectors.structured_values import name_candidates

_MEDIA_PREFIXES = ("http://", "https://", "/data/", "s3://", "gs://", "azure-blob://")


class _Summary(NamedTuple):
    """What inference needs of one structured value."""

    scale: str
    categories: tuple[str, ...]  # a ranking's candidates, or the categories of objects


class ControlCollector:
    """Finds each structured control, and the key of the task data that it annotates."""

    def __init__(self) -> None:
        self.controls: dict[str, Control] = {}
        self._matching_keys: dict[str, list[str]] = {}  # by control, the keys whose text has all its spans so far

    def add_result(self, name: str, result: Json, data: Json) -> None:
        if (scale_name := detect_scale(result)) is None:
            return
        value, has_text_offsets = result["value"], get_scale_class(scale_name).has_text_offsets
        control = self.controls.setdefault(name, {"labels_shapes": "labels" in value})
        if "source" not in control and data:
            keys = [key for key in (str(result.get("to_name")), *data) if isinstance(data.get(key), str)]
            media_keys = [key for key in keys if data[key].startswith(_MEDIA_PREFIXES)]
            self._matching_keys[name] = keys
            if has_text_offsets:  # with valueType="url", the data has only the text's URL
                text_keys = [key for key in keys if key in (result.get("to_name"), "text") and key not in media_keys]
                control["source"] = next(iter(text_keys), None)
            else:
                control["source"] = next(iter(media_keys or keys), None)
        if (
            has_text_offsets
            and value.get("text")
            and (keys := [key for key in self._matching_keys.get(name, ()) if _has_span(data, key, value)])
        ):
            self._matching_keys[name], control["source"] = keys, keys[0]


def infer_questions(batches: list[EventBatch], declared: Iterable[Json], requested: str | None) -> dict[str, Question]:
    """Return the structured questions of ``batches``. Those that the configuration has ``declared`` take precedence.

    A text area beside other controls is usually a comment, so it needs to be ``declared`` or ``requested``.
    """
    values_by_control: dict[str, dict[_Summary, None]] = defaultdict(dict)
    has_other_controls = False
    for annotation in (row for batch in batches for task in batch.tasks for row in task.annotations if not row.skipped):
        has_other_controls |= bool(annotation.answers)
        for name, value in annotation.structured.items():
            if value.scale is not None:
                values_by_control[name][_summarize_value(value)] = None
    questions = {
        name: question for name, values in values_by_control.items() if (question := _infer_question(name, values))
    }
    if has_other_controls or not all(question.label_type.is_free_text for question in questions.values()):
        questions = {
            name: question
            for name, question in questions.items()
            if name == requested or not question.label_type.is_free_text
        }
    for document in declared:
        if get_scale_class(document["scale"]).is_structured:
            name = document["name"]
            questions[name] = Question(name, document["scale"], tuple(document.get("categories", ())))
    return questions


def _has_span(data: Json, key: str, value: Json) -> bool:
    """A result's `text` has its line breaks escaped."""
    text, start, end = data.get(key), value["start"], value.get("end")
    if not (isinstance(text, str) and isinstance(start, int) and isinstance(end, int)):
        return False
    return value["text"] in (text[start:end], text[start:end].replace("\n", "\\n").replace("\r", "\\n"))


def _summarize_value(value: StructuredValue) -> _Summary:
    scale = get_scale_class(value.scale)
    if scale.is_ranking:
        return _Summary(scale.name, tuple(value.candidates or sorted(value.value or ())))
    objects = value.value or () if scale.has_objects else ()
    return _Summary(scale.name, tuple(sorted({entry["category"] for entry in objects})))


def _infer_question(name: str, values: Collection[_Summary]) -> Question | None:
    """``values`` are distinct: the annotations of one task have equal lists, which must not count as recurring."""
    scales = [get_scale_class(scale) for scale in dict.fromkeys(value.scale for value in values)]
    scale = min(scales, key=lambda scale: scale.has_text_offsets)  # a segment of whole seconds resembles a span
    if not scale.has_categories:
        return Question(name, scale.name)
    same_scale = [value for value in values if get_scale_class(value.scale).has_objects == scale.has_objects]
    if scale.is_ranking:
        categories = name_candidates(list(value.categories) for value in same_scale)
    else:
        categories = sorted({category for value in same_scale for category in value.categories})
    names = tuple(dict.fromkeys(as_name(category) for category in categories if _is_name(category)))
    return Question(name, scale.name, names) if names else None


def _is_name(category: str) -> bool:
    try:
        as_name(category)
    except ValueError:
        return False
    return True

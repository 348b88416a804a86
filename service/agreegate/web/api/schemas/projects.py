from typing import Any, get_args

from marshmallow import Schema, fields, post_load, validate, validates

from agreegate.core import limits
from agreegate.core.fields import Name, PageQuery, Rows, Text, Time, Zone, convert_value, describe_field
from agreegate.core.messages import Message
from agreegate.core.origins import parse_origin
from agreegate.domain.question_schema import QuestionSchema, check_unique
from agreegate.domain.questions import Question
from agreegate.services.summaries.results import ProjectOrder
from agreegate.web.api.schemas.labels import ANNOTATOR_KINDS

_SLUG_ERROR = Message("Use up to 100 letters, digits, '-', '_' and '.'.")
_MAX_MEDIA_ORIGINS = 10  # each appears twice in a header, which proxies limit


class Example(Schema):
    item = Name(required=True, **describe_field("A decided item. Its text and decision are copied."))
    question = Name()
    note = Text(allow_none=True)


class NewQuestions(Schema):
    questions = fields.List(fields.Nested(QuestionSchema), required=True, validate=validate.Length(1, limits.QUESTIONS))

    @validates("questions")
    def check_question_names(self, questions: list[Any], **_: Any) -> None:
        check_unique([question.name for question in questions if isinstance(question, Question)])


class GuidelineSchema(NewQuestions):
    version = Name(required=True)
    effective_from = Time(**describe_field("By default now; never in the future."))
    questions = fields.List(
        fields.Nested(QuestionSchema),
        validate=validate.Length(1, limits.QUESTIONS),
        **describe_field("By default those of the previous version."),
    )
    notes = Text(allow_none=True, **describe_field("What changed."))
    text = Text(allow_none=True, **describe_field("The guideline itself."))
    examples = fields.List(fields.Nested(Example), validate=validate.Length(max=limits.PAGE))


class NewProject(Schema):
    slug = fields.String(required=True, validate=validate.Regexp(r"^[^\W_][\w.-]{0,99}$(?!\n)", error=_SLUG_ERROR))
    name = Name(allow_none=True)
    guideline = fields.Nested(GuidelineSchema, required=True)


class Origin(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        return convert_value(parse_origin, super()._deserialize(value, *args, **kwargs))


class ProjectChanges(Schema):
    name = Name(**describe_field("The display name. The slug never changes."))
    timezone = Zone(**describe_field("An IANA time zone, for the dashboard's trend and date filters."))
    media_origins = fields.List(
        Origin(),
        validate=validate.Length(max=_MAX_MEDIA_ORIGINS),
        **describe_field("Origins such as `https://media.example.com`, from which the review page loads media."),
    )

    @post_load
    def deduplicate_origins(self, changes: dict[str, Any], **_: Any) -> dict[str, Any]:
        if "media_origins" in changes:
            changes["media_origins"] = list(dict.fromkeys(changes["media_origins"]))
        return changes


def _build_reason_field() -> Text:
    length = validate.Length(max=limits.WAIVER_REASON_LENGTH)
    return Text(
        allow_none=True,
        validate=length,
        **describe_field("Published in every later release, with annotators pseudonymized."),
    )


class DryRun(Schema):
    dry_run = fields.Boolean(**describe_field("Return the effect, and store nothing."))


class AnnotatorMerge(DryRun):
    source = Name(required=True, **describe_field("The id whose labels move."))
    target = Name(required=True, **describe_field("The id that remains."))
    reason = _build_reason_field()


class ImportRevert(DryRun):
    discard_decisions = fields.Boolean(**describe_field("Discard the decisions that froze the import's labels."))
    reason = _build_reason_field()


class AnnotatorSchema(Schema):
    id = Name(required=True)
    kind = fields.String(validate=validate.OneOf(ANNOTATOR_KINDS))
    excluded = fields.Boolean(**describe_field("Without `excluded_from`, it applies to all their labels."))
    excluded_from = Time(allow_none=True, **describe_field("Exclude only the labels dated from this time on."))
    reason = _build_reason_field()
    team = Name(allow_none=True)
    name = Name(allow_none=True, **describe_field("Displayed beside an id that a tool generated."))


class AnnotatorBatch(DryRun):
    annotators = Rows(AnnotatorSchema)


class ProjectsQuery(PageQuery):
    search = Text(load_default="", **describe_field("Part of a slug or a name, in any letter case."))
    order = fields.String(
        validate=validate.OneOf(get_args(ProjectOrder.__value__)),
        load_default="slug",
        **describe_field("Blocked projects, the lowest agreement, the highest counts or the latest label come first."),
    )

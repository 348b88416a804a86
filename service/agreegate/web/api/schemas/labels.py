from marshmallow import Schema, fields, validate

from agreegate.core import limits
from agreegate.core.fields import (
    LabelValueField,
    Name,
    PageQuery,
    Pair,
    Rows,
    Strata,
    Text,
    Time,
    build_count_field,
    describe_field,
)

ANNOTATOR_KINDS = ("human", "model")


class Item(Schema):
    item = Name(required=True)
    group = Name(
        allow_none=True, **describe_field("Items of one group, such as a document, are not independent evidence.")
    )
    strata = Strata(allow_none=True)
    sample = fields.String(allow_none=True, validate=validate.OneOf(("random", "targeted")))
    text = Text(allow_none=True)


class Label(Item):
    annotator = Name(required=True)
    label = LabelValueField(required=True, allow_none=True, **describe_field("`null` withdraws."))
    question = Name(allow_none=True, **describe_field("By default the only one."))
    guideline = Name(allow_none=True, **describe_field("By default the version in force at the label's time."))
    trial = build_count_field(1, limits.TRIALS, strict=True, allow_none=True)
    labeled_at = Time(allow_none=True, **describe_field("By default the time of arrival. The latest label wins."))
    annotator_kind = fields.String(allow_none=True, validate=validate.OneOf(ANNOTATOR_KINDS))


class LabelBatch(Schema):
    labels = Rows(Label)


class GoldLabel(Schema):
    item = Name(required=True)
    label = LabelValueField(required=True, allow_none=True, **describe_field("`null` removes it."))
    question = Name(allow_none=True)


class GoldBatch(Schema):
    labels = Rows(GoldLabel)


class LabelExportQuery(Schema):
    annotator = fields.List(Name())
    question = Name()
    guideline = Name(**describe_field("By default every version."))
    stratum = fields.List(Pair())
    as_of = build_count_field(1)


class LabelQuery(LabelExportQuery, PageQuery):
    item = Name()

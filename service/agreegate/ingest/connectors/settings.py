"""Request schemas for the settings that all tools have."""

from marshmallow import Schema, fields, validate

from agreegate.core import limits
from agreegate.core.fields import Name, describe_field

MAX_UNMEASURED_CONTROLS = 1000


class TaskMapping(Schema):
    """Each field names a key in a task's data."""

    item = Name(allow_none=True, **describe_field("By default the item is the task's id."))
    group = Name(allow_none=True)
    sample = Name(allow_none=True, **describe_field("A key whose value is `random` or `targeted`."))
    text = Name(allow_none=True, **describe_field("By default `text`; `null` stores no text."))
    strata = fields.List(Name(validate=validate.ContainsNoneOf(":")), validate=validate.Length(max=limits.STRATUM_KEYS))


class ToolSettings(Schema):
    unmeasured_controls = fields.List(
        Name(),
        validate=validate.Length(max=MAX_UNMEASURED_CONTROLS),
        **describe_field("Controls that are no question. Deliveries add to these, and releases disclose them."),
    )

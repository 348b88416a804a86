"""The request schema of Label Studio's settings."""

from marshmallow import fields, validate

from agreegate.core import limits
from agreegate.core.fields import build_count_field, describe_field
from agreegate.ingest.connectors.settings import TaskMapping, ToolSettings


class LabelStudioSettings(ToolSettings):
    mapping = fields.Nested(TaskMapping)
    project = build_count_field(
        1, allow_none=True, **describe_field("The id of the Label Studio project that `agreegate sync` reads.")
    )
    label_config = fields.String(
        load_only=True,
        validate=validate.Length(max=limits.MIB),
        **describe_field(
            "The labeling configuration, which says when a control is hidden. `agreegate sync` updates it."
        ),
    )

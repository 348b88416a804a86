"""The request schema of Argilla's settings."""

from marshmallow import fields, validate

from agreegate.core.fields import Name, describe_field
from agreegate.core.messages import Message
from agreegate.ingest.connectors.settings import TaskMapping, ToolSettings


class ArgillaSettings(ToolSettings):
    mapping = fields.Nested(TaskMapping, **describe_field("Keys of a record's fields or metadata."))
    dataset = Name(**describe_field("The id of the one dataset whose responses count."))
    secret = fields.String(
        load_only=True,
        validate=validate.Regexp(
            r"^(whsec_)?([A-Za-z0-9+/]{4}){4,64}([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$(?!\n)",
            error=Message("Must be base64."),
        ),
        **describe_field("The webhook's secret, as Argilla generated it."),
    )

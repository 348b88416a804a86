"""Argilla's connector. Its methods import their modules on first use, so that commands start quickly."""

from typing import TYPE_CHECKING, Any

from agreegate.core.pagination import Json
from agreegate.ingest.connectors.base import Connector

if TYPE_CHECKING:
    from marshmallow import Schema

    from agreegate.ingest.connectors.events import EventBatch

TOOL = "argilla"


class ArgillaConnector(Connector):
    tool_name = TOOL
    display_name = "Argilla"
    webhook_operation_id = "argilla_webhook_delivery"
    form_fields = ("dataset", "secret")
    secret_variable = "ARGILLA_WEBHOOK_SECRET"

    def get_settings_schema(self) -> type[Schema]:
        from agreegate.ingest.connectors.argilla.settings import ArgillaSettings

        return ArgillaSettings

    def parse_webhook(self, body: Any, settings: Json) -> EventBatch:
        from agreegate.ingest.connectors.argilla.webhook import parse_webhook

        return parse_webhook(body, settings["dataset"])

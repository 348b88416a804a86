"""Label Studio's connector. Its methods import their modules on first use, so that commands start quickly."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from agreegate.core.pagination import Json
from agreegate.ingest.connectors.base import Connector, ToolClient

if TYPE_CHECKING:
    from marshmallow import Schema

    from agreegate.ingest.connectors.events import EventBatch

TOOL = "label-studio"
PLAN_KEY = "agreegate_plan"  # in a task's data, since an import from cloud storage drops `meta`


class LabelStudioConnector(Connector):
    tool_name = TOOL
    display_name = "Label Studio"
    webhook_operation_id = "label_studio_webhook"
    form_fields = ("label_config",)
    client_variables = ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY")
    task_format = "json"

    def get_settings_schema(self) -> type[Schema]:
        from agreegate.ingest.connectors.label_studio.settings import LabelStudioSettings

        return LabelStudioSettings

    def parse_webhook(self, body: Any, settings: Json) -> EventBatch:
        from agreegate.ingest.connectors.label_studio.parsing import parse_webhook

        return parse_webhook(body)

    def redact_webhook(self, body: Any) -> Any:
        from agreegate.ingest.connectors.label_studio.parsing import redact_webhook

        return redact_webhook(body)

    def prepare_settings(self, settings: Json) -> Json:
        from agreegate.ingest.connectors.label_studio.config import read_controls, read_visibility

        if "label_config" in settings:  # not stored itself, because a Taxonomy's apiUrl can hold a password
            settings = settings | {"has_label_config": True}
            config = settings.pop("label_config")
            settings |= {"visibility": read_visibility(config), "controls": read_controls(config)}
        return settings

    def read_questions(self, settings: Json) -> tuple[list[Json], list[str]]:
        from agreegate.ingest.connectors.label_studio.config import read_config

        return read_config(settings["label_config"]) if "label_config" in settings else ([], [])

    def parse_export(self, tasks: Iterable[Any], source: str) -> EventBatch:
        from agreegate.ingest.connectors.label_studio.parsing import parse_export

        return parse_export(tasks, source)

    def create_client(self, url: str, api_key: str) -> ToolClient:
        from agreegate.ingest.connectors.label_studio.client import LabelStudioClient

        return LabelStudioClient(url, api_key)

    def build_task(self, task: Json, plan_id: int) -> Json:
        # Label Studio rejects a task that lacks a key which its labeling interface displays.
        data = {"item": task["item"], "text": task["text"] or "", "sample": task["sample"], "group": task["group"]}
        return {
            "data": task["strata"] | data | {PLAN_KEY: plan_id},
            "meta": {"plan": plan_id, "annotators": task["annotators"]},
        }

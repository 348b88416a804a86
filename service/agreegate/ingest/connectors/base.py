"""The interface of a labeling tool. It imports nothing slow, because every command loads it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from agreegate.core.pagination import Json
from agreegate.domain.scales import get_scale_class

if TYPE_CHECKING:
    from marshmallow import Schema

    from agreegate.ingest.connectors.events import EventBatch


def select_structured(questions: list[Json]) -> list[Json]:
    """Return those of a tool's ``questions`` that an existing project can gain."""
    return [question for question in questions if get_scale_class(question["scale"]).is_structured]


class ToolClient(Protocol):
    """A tool's API. It runs in the command line, so the service never stores the tool's API key."""

    def fetch_questions(self, project_id: int) -> tuple[str | None, list[Json], list[str]]:
        """Return the project's title, its questions, and the names of the controls that cannot be measured."""

    def fetch_settings(self, project_id: int) -> Json:
        """Return the settings that every sync updates."""

    def fetch_tasks(self, project_id: int) -> Iterator[Json]:
        """Yield every task with its annotations, as ``Connector.parse_export`` takes them."""

    def fetch_users(self) -> list[Json]:
        """Return each user's ``id`` and ``name``."""

    def register_webhook(self, project_id: int, url: str, token: str) -> bool:
        """Make the project send its events to ``url``. Return whether that replaced an existing webhook."""


class Connector(ABC):
    """Yields /tools/NAME and a dashboard tab, whose template is connectors/NAME.html."""

    tool_name: str  # NAME; also stored with histories and settings
    display_name: str
    webhook_operation_id: str | None = None  # with ``parse_webhook``, it yields /webhooks/NAME
    form_fields: tuple[str, ...] = ()  # the settings that its dashboard template adds to the form
    # The environment variables of the tool's URL and API key. With ``create_client`` and ``parse_export``, they
    # yield /sync/NAME, `sync` and a `connect NAME` that registers the webhook.
    client_variables: tuple[str, ...] = ()
    # Set if the tool signs webhooks instead of sending a token. Its settings then have a `secret` and a `dataset`,
    # which `connect NAME` stores, reading the secret from this environment variable.
    secret_variable: str | None = None
    task_format: str | None = None  # the export format of a sampling plan that ``build_task`` produces

    @abstractmethod
    def get_settings_schema(self) -> type[Schema]: ...

    def parse_webhook(self, body: Any, settings: Json) -> EventBatch:
        """``settings`` has the stored `dataset` if the tool signs its webhooks, and is otherwise empty."""
        raise NotImplementedError

    def redact_webhook(self, body: Any) -> Any:
        """Return a valid ``body`` without the tool's credentials, for the queue. It must parse as ``body`` does."""
        return body

    def read_variables(self) -> dict[str, str]:
        """Return the value of each of ``client_variables``, which is empty if it is not set."""
        return {name: os.environ.get(name, "") for name in self.client_variables}

    def prepare_settings(self, settings: Json) -> Json:
        """Return validated ``settings`` in the form in which they are stored."""
        return settings

    def read_questions(self, settings: Json) -> tuple[list[Json], list[str]]:
        """Return the questions that validated ``settings`` declare, and the controls that are not measured."""
        return [], []

    def parse_export(self, tasks: Iterable[Any], source: str) -> EventBatch:
        """Consume ``tasks`` one at a time. Raise InvalidInputError for one from a project other than ``source``."""
        raise NotImplementedError

    def create_client(self, url: str, api_key: str) -> ToolClient:
        raise NotImplementedError

    def build_task(self, task: Json, plan_id: int) -> Json:
        """Return a sampling plan's ``task`` as the tool imports it."""
        raise NotImplementedError

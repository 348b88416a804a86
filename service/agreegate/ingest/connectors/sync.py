"""Connects a project to a tool that has an API client, and synchronizes its labels."""

import json
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple

from agreegate.client import ProjectClient
from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, Problem, format_names
from agreegate.core.pagination import Json
from agreegate.core.spool_files import SpoolFile
from agreegate.ingest.connectors.base import Connector, ToolClient, select_structured


class ConnectResult(NamedTuple):
    is_created: bool
    added_questions: list[str]  # to a project that existed
    unmeasured_controls: list[str]
    receipt: Json  # of the first sync


def require_tool_project(connector: Connector, project: ProjectClient) -> Json:
    """Return the tool's settings, or raise InvalidInputError if they name no ``project``."""
    settings = project.get(f"/tools/{connector.tool_name}")
    if settings.get("project") is None:
        raise InvalidInputError(
            f"{project.slug!r} is not connected yet: run 'agreegate connect {connector.tool_name}'."
        )
    return settings


class _FileContent:
    """A request body that starts from the beginning of ``file`` on every attempt."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        yield from iter(partial(self._file.read, limits.MIB), b"")


class ToolConnection(NamedTuple):
    connector: Connector
    tool: ToolClient
    project: ProjectClient

    def connect_project(self, tool_project_id: int, public_url: str, settings: Json) -> ConnectResult:
        """Create the project, or add the structured questions that it lacks, and load its labels. Idempotent."""
        project, added = self.project, list[str]()
        title, questions, unmeasured = self.tool.fetch_questions(tool_project_id)
        if is_created := all(row["slug"] != project.slug for row in project.client.each("/projects")):
            if not questions:
                raise InvalidInputError(
                    f"The labeling configuration has no control that can be measured: {format_names(unmeasured)}. "
                    "A ranking needs at least one task, whose data lists the candidates."
                )
            project.client.create_project(project.slug, questions, name=title)
        elif structured := select_structured(questions):
            added = project.post("/questions", {"questions": structured})["added"]
        declared = {question["name"] for question in project.get("")["guideline"]["questions"]}
        unmeasured = [name for name in (*unmeasured, *(row["name"] for row in questions)) if name not in declared]
        settings = {"project": tool_project_id, "unmeasured_controls": unmeasured} | settings
        settings |= self.tool.fetch_settings(tool_project_id)
        project.request("PUT", f"/tools/{self.connector.tool_name}", json=settings)
        self._register_webhook(tool_project_id, public_url)  # before the sync, so that no annotation is missed
        receipt = self.sync_project()
        project.post("/annotators", {"annotators": self.tool.fetch_users()})
        return ConnectResult(is_created, added, unmeasured, receipt)

    def sync_project(self, force: bool = False) -> Json:
        """Make the project's labels equal the tool's. ``force`` permits withdrawing over a tenth of them."""
        project, name = self.project, self.connector.tool_name
        tool_project_id = require_tool_project(self.connector, project)["project"]
        project.request("PUT", f"/tools/{name}", json=self.tool.fetch_settings(tool_project_id))
        params = {"project": tool_project_id, "position": project.get("")["position"], "force": force}
        with SpoolFile(limits.MIB) as export:
            export.write(b"[")
            for index, task in enumerate(self.tool.fetch_tasks(tool_project_id)):
                export.write(f"{',' if index else ''}{json.dumps(task, separators=(',', ':'))}".encode())
            export.write(b"]")
            body = {"content": _FileContent(export), "headers": {"Content-Length": str(export.tell())}}
            receipt: Json = project.request("POST", f"/sync/{name}", params=params, repeatable=True, **body).json()
        return receipt

    def _register_webhook(self, tool_project_id: int, public_url: str) -> None:
        client, slug = self.project.client, self.project.slug
        url = f"{public_url.rstrip('/')}/api/v1{self.project.path}/webhooks/{self.connector.tool_name}"
        name = f"{self.connector.display_name} webhook to {url}"[:500]
        old_tokens = [token for token in client.each("/tokens") if (token["project"], token["name"]) == (slug, name)]
        new_token = client.post("/tokens", {"role": "ingest", "project": slug, "name": name})
        try:
            is_replaced = self.tool.register_webhook(tool_project_id, url, new_token["token"])
        except Problem:
            client.request("DELETE", f"/tokens/{new_token['id']}")
            raise
        for token in old_tokens if is_replaced else ():
            client.request("DELETE", f"/tokens/{token['id']}")

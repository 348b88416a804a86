"""Writes docs/reference.md from the routes and the commands."""

import inspect
import re
from pathlib import Path

import click
from agreegate.cli import agreegate
from agreegate.services.accounts.tokens import ROLES
from agreegate.web.api.routing import PREFIX, PROJECT
from agreegate.web.app import FEATURES

PAGE = Path(__file__).parents[1] / "docs/reference.md"
HEAD = """# Reference

Generated from the code. Each command's `--help` explains its options, and `/api/v1/docs` each endpoint's fields.

## Commands

Every error exits 2 with a message that names its cause.

| Command | Does | Options |
|---|---|---|
"""
ENDPOINTS = """
## Endpoints

Paths are under `/api/v1`, and `…` stands for `/projects/{slug}`. The role is the least that suffices.
"""


def list_command_rows(command, context):
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            yield from list_command_rows(child, click.Context(child, context, name))
        return
    arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    options = [f"`{each.opts[0]}`" for each in command.params if isinstance(each, click.Option)]
    summary = " ".join(inspect.cleandoc(command.help).split("\n\n")[0].split())
    yield f"| `{' '.join([context.command_path, *arguments])}` | {summary} | {' '.join(options)} |\n"


def format_endpoint_row(operation):
    path = re.sub(r"<(?:.*?:)?(\w+)>", r"{\1}", operation.path.removeprefix(PREFIX).replace(PROJECT, "…"))
    role = next((role for role, rights in ROLES.items() if operation.right in rights), "signed")
    return f"| `{operation.method} {path}` | {inspect.getdoc(operation.view).splitlines()[0]} | {role} |\n"


def render_page():
    parts = [HEAD, *list_command_rows(agreegate, click.Context(agreegate, info_name="agreegate")), ENDPOINTS]
    for tag in dict.fromkeys(routes.tag for routes in FEATURES):
        parts.append(f"\n### {tag}\n\n| Endpoint | Does | Role |\n|---|---|---|\n")
        parts += [format_endpoint_row(each) for routes in FEATURES if routes.tag == tag for each in routes.operations]
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")

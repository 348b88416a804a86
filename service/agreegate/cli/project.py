from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from agreegate.cli.options import (
    FILE,
    combine_options,
    create_client,
    json_option,
    omit_unset,
    project_argument,
    read_toml,
)
from agreegate.cli.output.projects import show_projects
from agreegate.cli.output.terminal import print_line, show_json, show_table
from agreegate.cli.question_options import build_questions, question_options
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.json_values import dump_json
from agreegate.core.pagination import Json
from agreegate.domain.category_mapping import group_renames
from agreegate.domain.questions import OPTION_NAMES
from agreegate.services.summaries.results import ProjectOrder

if TYPE_CHECKING:
    from agreegate.client import ProjectClient


_guideline_options = combine_options(
    question_options,
    click.option("--notes", help="What this version changes."),
    click.option("--file", type=FILE, help="A TOML file with the guideline's fields, for several questions."),
)


def _build_guideline(
    current_questions: list[Json],
    file: Path | None,
    version: str | None,
    notes: str | None,
    effective_from: str | None = None,
    **question_flags: Any,
) -> Json:
    guideline = read_toml(file) if file else {}
    if omit_unset(**question_flags):
        guideline["questions"] = build_questions(guideline.get("questions") or current_questions, **question_flags)
    return guideline | omit_unset(version=version, notes=notes, effective_from=effective_from)


@click.group()
def project() -> None:
    """Create, inspect and configure projects, and publish guideline versions."""


@project.command()
@click.argument("slug")
@click.option("--name", help="The display name.")
@click.option("--version", help="The first guideline version; by default v1.")
@_guideline_options
def create(slug: str, name: str | None, **options: Any) -> None:
    """Create a project."""
    client = create_client()
    client.post(
        "/projects", {"slug": slug, "name": name, "guideline": {"version": "v1"} | _build_guideline([], **options)}
    )
    print_line(
        f"Created {slug}. Send labels to {client.url}/api/v1/projects/{slug}/labels, or: agreegate import {slug} FILE"
    )


@project.command()
@project_argument
@click.argument("version")
@click.option("--effective-from", help="An ISO 8601 time in the past; by default now.")
@click.option(
    "--rename",
    "renames",
    nargs=2,
    multiple=True,
    metavar="OLD NEW",
    help="Map an earlier version's category to one of this version. Repeatable; a repeated NEW merges categories.",
)
@_guideline_options
def publish(project: ProjectClient, renames: tuple[tuple[str, str], ...], **options: Any) -> None:
    """Publish the next guideline version. Without questions it keeps the previous ones.

    An option such as --min-iou or --rename, without --scale and --category, changes only that option of --question.
    """
    current_questions = project.get("")["guideline"]["questions"]
    guideline = _build_guideline(current_questions, renamed_from=group_renames(renames), **options)
    published = project.post("/guidelines", guideline)
    print_line(f"Published {published['version']}, in force from {published['effective_from']}.")
    previous_categories = {question["name"]: question.get("categories", ()) for question in current_questions}
    for question in (question for question in published["questions"] if "categories" in question):
        _show_mapping(question, previous_categories.get(question["name"], ()))


def _show_mapping(question: Json, previous_categories: Sequence[str]) -> None:
    known_names = set(question["categories"])
    for name, old_names in question.get("renamed_from", {}).items():
        print_line(f"{question['name']}: releases spell {format_names(old_names)} as {name!r}.")
        known_names.update(old_names)
    if retired := [name for name in previous_categories if name not in known_names]:
        print_line(
            f"{question['name']}: dropped without a mapping: {format_names(retired)}. Final labels in these "
            "categories block a release until a later version maps them with --rename OLD NEW."
        )


@project.command("list")
@click.option("--search", default="", help="Part of a slug or a name.")
@click.option(
    "--order",
    type=click.Choice(get_args(ProjectOrder.__value__)),
    default="verdict",
    help="By default blocked projects are first.",
)
@json_option
def list_projects(search: str, order: ProjectOrder, as_json: bool) -> None:
    """List projects with their verdicts, agreement, open disputes and held labels."""
    projects = list(create_client().list_projects(search, order))
    if as_json:
        show_json(projects)
    else:
        show_projects(projects)


@project.command()
@project_argument
@json_option
def show(project: ProjectClient, as_json: bool) -> None:
    """Show a project's size, settings and current questions."""
    document = project.get("")
    if as_json:
        show_json(document)
        return
    print_line("{name}: {labels:,} labels on {items:,} items by {annotators:,} annotators".format(**document))
    if queued_count := document["queued_deliveries"]:
        print_line(f"Webhook deliveries that wait for a long write, and are not counted yet: {queued_count:,}")
    print_line(_format_settings(document))
    print_line(f"Guideline {document['guideline']['version']}")
    rows = [
        (row["name"], row["scale"], ", ".join(row.get("categories", ())), _format_options(row))
        for row in document["guideline"]["questions"]
    ]
    show_table(("Question", "Scale", "Categories", "Options"), rows)


def _format_options(question: Json) -> str:
    names = (*OPTION_NAMES, "renamed_from")
    return ", ".join(f"{name}={dump_json(question[name]).decode()}" for name in names if name in question)


@project.command()
@project_argument
@click.option("--name", help="The display name. The slug never changes.")
@click.option("--timezone", help="The time zone of the dashboard's trend and date filters, such as Asia/Shanghai.")
@click.option(
    "--media-origin",
    "media_origins",
    multiple=True,
    help="An origin from which the review page loads images and audio. Repeatable; replaces the list.",
)
@click.option("--no-media-origins", is_flag=True, help="Clear the list of media origins.")
def update(project: ProjectClient, no_media_origins: bool, **options: Any) -> None:
    """Rename a project, or set its time zone or media origins."""
    changes = omit_unset(**options)
    if no_media_origins and changes.setdefault("media_origins", []):
        raise click.UsageError("Give either --media-origin or --no-media-origins.")
    if not changes:
        raise click.UsageError("Give --name, --timezone, --media-origin or --no-media-origins.")
    settings = project.request("PATCH", "", json=changes).json()
    print_line(f"Updated {settings['name']}. {_format_settings(settings)}")


def _format_settings(settings: Json) -> str:
    return f"Time zone: {settings['timezone']}; media origins: {', '.join(settings['media_origins']) or 'none'}"


@project.command()
@project_argument
@click.confirmation_option(prompt="Delete the project with all its labels, decisions and releases?")
def delete(project: ProjectClient) -> None:
    """Delete a project permanently."""
    project.request("DELETE", "")
    print_line(f"Deleted {project.slug}.")


@project.command("update-annotator")
@project_argument
@click.argument("id")
@click.option("--exclude/--include", "excluded", default=None, help="Whether to exclude the annotator's labels.")
@click.option("--kind", type=click.Choice(("human", "model")), help="A model's labels enter no final label.")
def update_annotator(project: ProjectClient, id: str, **options: Any) -> None:
    """Exclude an annotator, or declare their kind."""
    if not (changes := omit_unset(**options)):
        raise click.UsageError("Give --exclude, --include or --kind.")
    known_ids = [annotator["id"] for annotator in project.each("/annotators")]
    if id not in known_ids:  # POST /annotators would create a misspelled id
        raise InvalidInputError(f"There is no annotator {id!r}; there are {format_names(known_ids)}.")
    project.post("/annotators", {"annotators": [{"id": id, **changes}]})
    print_line(f"Updated {id}.")


@project.command("erase-annotator")
@project_argument
@click.argument("id")
@click.confirmation_option(prompt="Erase this annotator's id, name and team permanently?")
def erase_annotator(project: ProjectClient, id: str) -> None:
    """Erase an annotator's identity. Their labels stay, under a random id."""
    print_line(f"Their labels are now under {project.post('/annotators/erase', {'id': id})['id']}.")

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreegate.cli.downloads import download_file, get_output_format
from agreegate.cli.options import OUTPUT, project_argument
from agreegate.cli.output.terminal import print_line

if TYPE_CHECKING:
    from agreegate.client import ProjectClient


@click.command()
@project_argument
@click.option("--output", type=OUTPUT, required=True, help="A .csv, .jsonl or .xlsx file.")
@click.option("--guideline", help="Only this version's labels.")
@click.option("--question", help="Only this question's labels.")
def export(project: ProjectClient, output: Path, **filters: Any) -> None:
    """Save every current label, in a form that imports again."""
    download_file(project, f"/labels.{get_output_format(output)}", filters, output)
    print_line(f"Wrote {output}.")

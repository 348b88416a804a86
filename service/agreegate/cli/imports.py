import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, override

import click

from agreegate.cli.file_options import file_options, list_read_notes, translate_option_names
from agreegate.cli.options import FILE, json_option, project_argument
from agreegate.cli.output.terminal import print_line, show_json, show_truncated_table
from agreegate.core import limits
from agreegate.core.pagination import Json
from agreegate.ingest.files.options import check_upload

if TYPE_CHECKING:
    from agreegate.client import ProjectClient


@click.command("import")
@project_argument
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--dry-run", is_flag=True, help="Check the files and summarize their contents, without storing anything.")
@click.option("--guideline", help="The version, for rows that name none.")
@click.option(
    "--replace-text", is_flag=True, help="Overwrite the texts of stored items, instead of rejecting the file."
)
@file_options
@json_option
def import_files(project: ProjectClient, files: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Import tables or a tool's export. The files are stored in one transaction."""
    check_upload([path.stat().st_size for path in files], options["format"])
    with translate_option_names(), _open_files(files) as streams:
        parts = [("file", (path.as_posix().encode(errors="replace").decode(), stream)) for path, stream in streams]
        params = {name: value for name, value in options.items() if value}
        receipt = project.request("POST", "/imports", params=params, files=parts).json()
    if as_json:
        show_json(receipt)
        return
    for note in list_read_notes(receipt):
        print_line(note)
    if "preview" in receipt:
        roles = [(column["header"], column["role"]) for column in receipt["columns"] if column["role"]]
        show_truncated_table(("Column", "Read as"), roles, right=[])
        _show_preview(receipt["preview"])
    counts = "{created:,} created, {updated:,} updated, {withdrawn:,} withdrawn, {unchanged:,} unchanged, {held:,} held"
    prefix = "Nothing was stored. An import would give" if options["dry_run"] else "Imported"
    print_line(f"{prefix}: {counts.format(**receipt)}.", bold=True)
    if superseded := receipt.get("superseded"):
        print_line(f"Unchanged rows that differ from a newer label, which stays current: {superseded:,}.")
    if import_id := receipt.get("import_id"):
        print_line(f"Import id, for `agreegate revert`: {import_id}.")


@contextmanager
def _open_files(files: tuple[Path, ...]) -> Iterator[list[tuple[Path, BinaryIO]]]:
    """Open the files; on a terminal, show the upload's progress and a spinner until the response."""
    with ExitStack() as stack:
        advance = _show_progress(stack, files) if sys.stderr.isatty() else None
        yield [(path, stack.enter_context(_open_file(path, advance))) for path in files]


def _open_file(path: Path, advance: Callable[[int], None] | None) -> BinaryIO:
    """Stream only a large file: a pipe has no size to send, and thousands of open files exceed the process's limit."""
    is_large = path.stat().st_size > limits.FORM_BYTES
    return _ProgressStream(io.FileIO(path) if is_large else io.BytesIO(path.read_bytes()), advance)


def _show_progress(stack: ExitStack, files: tuple[Path, ...]) -> Callable[[int], None]:
    """Show the progress until ``stack`` closes. Return the function that adds a count of sent bytes."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(finished_text=" "), *Progress.get_default_columns()[:-1], TimeElapsedColumn())
    progress = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
    task_id = progress.add_task("Sending", total=sum(path.stat().st_size for path in files))
    progress.add_task("Checking and storing", total=None)
    return partial(progress.advance, task_id)


class _ProgressStream(io.BufferedReader):
    def __init__(self, source: Any, advance: Callable[[int], None] | None) -> None:
        super().__init__(source)
        self._advance = advance

    @override
    def read(self, size: int | None = -1) -> bytes:
        chunk = super().read(size)
        if self._advance:
            self._advance(len(chunk))
        return chunk


def _show_preview(preview: Json) -> None:
    print_line("{labels:,} labels on {items:,} items, of which {new_items:,} are new.".format(**preview))
    print_line(f"Guideline: {', '.join(preview['guidelines'])}")
    annotators = [(row["id"], f"{row['labels']:,}", "new" * row["new"]) for row in preview["annotators"]]
    categories = [
        (row["guideline"], row["question"], row["category"], f"{row['labels']:,}") for row in preview["categories"]
    ]
    show_truncated_table(("Annotator", "Labels", ""), annotators, right=["Labels"])
    show_truncated_table(("Guideline", "Question", "Category", "Labels"), categories, right=["Labels"])
    print_line()

import gc
import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from agreegate.cli.downloads import download_file
from agreegate.cli.gate import gate_options, report_verdict
from agreegate.cli.options import FILE, OUTPUT, combine_options, group_strata, json_option, project_argument
from agreegate.cli.output.terminal import print_line, show_json
from agreegate.cli.startup import configure_libraries
from agreegate.cli.tools import sync_before_gate
from agreegate.core.errors import Problem
from agreegate.core.pagination import Json

if TYPE_CHECKING:
    from agreegate.client import ProjectClient

ALTERED_EXIT_CODE = 1


def _validate_directory(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Check ``path`` before the release is created, since a release name cannot be reused."""
    if path and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise click.BadParameter(f"{path.parent} is not a writable directory.")
    return path


_output_option = partial(click.option, type=OUTPUT, callback=_validate_directory)
_file_options = combine_options(
    _output_option("--output", help="Write the final labels: as JSONL or XLSX by the suffix, otherwise as CSV."),
    _output_option("--coco", help="Write the final labels of a regions question as COCO."),
    _output_option("--conll", help="Write the final labels of a spans question as CoNLL."),
    click.option("--export-question", help="The question for --coco or --conll, if several suit the format."),
    _output_option("--bundle", help="Write a zip file that 'agreegate verify' can check."),
    _output_option("--card", help="Write a Markdown section for a dataset card."),
    click.option("--annotator-ids", is_flag=True, help="Include each pseudonym's annotator id in the bundle."),
)


@click.command()
@project_argument
@click.argument("name")
@_file_options
@click.option("--data-version", help="An identifier of the data, such as a commit.")
@click.option("--seed", type=int, help="The seed of a sample that you drew yourself; plans' seeds are always recorded.")
@gate_options
def release(
    project: ProjectClient, name: str, strata: tuple[str, ...], as_json: bool, junit: Path | None, **flags: Any
) -> int:
    """Release the final labels if the gate passes.

    Exits as 'gate' does, and writes files only on 0. Repeating a release with identical content succeeds.
    """
    names = ("policy", "guideline", "from_", "to", "omit", "data_version", "seed")
    options = {option: value for option in names if (value := flags.pop(option)) not in (None, ())}
    sync_before_gate(project, flags.pop("sync"))
    try:
        record = project.release(name, strata=group_strata(strata), **options)
    except Problem as problem:
        if "verdict" not in problem.extra:
            raise
        return report_verdict(project, problem.extra, as_json, junit)
    try:
        written = _save_files(project, record, **flags)
    except (Problem, OSError) as error:
        raise Problem(f"{name} was released, but not saved: {error} Try 'agreegate download'.") from None
    exit_code = report_verdict(project, record, as_json, junit)
    if not as_json:
        _show_release(record, written)
    return exit_code


@click.command()
@project_argument
@click.argument("name")
@_file_options
def download(project: ProjectClient, name: str, **flags: Any) -> None:
    """Save the files of an earlier release."""
    record = project.get(f"/releases/{quote(name, safe='')}")
    _show_release(record, _save_files(project, record, **flags))


def _parse_fingerprint(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch("[0-9a-f]{64}", text := text.strip().lower()):
        raise click.BadParameter("A fingerprint is 64 hexadecimal digits.")
    return text


@click.command()
@click.argument("bundle", type=FILE)
@click.option(
    "--fingerprint", callback=_parse_fingerprint, help="The release's fingerprint, from a source that you trust."
)
@json_option
def verify(bundle: Path, fingerprint: str | None, as_json: bool) -> int:
    """Recompute a bundle's checks, labels and digests, with no server.

    Exits 0 if all hold, 1 if anything was altered and 2 if the file is not a bundle.
    """
    gc.disable()  # parsing the evidence allocates millions of objects and no cycles
    configure_libraries()
    from agreegate.analysis.releases import verification

    with bundle.open("rb") as file:
        result = verification.verify_bundle(file, fingerprint)
    if as_json:
        show_json({"verified": not result.errors, "fingerprint": result.fingerprint, "faults": result.errors})
    elif result.errors:
        for error in result.errors:
            print_line(error)
        print_line("ALTERED: this bundle is not as it was released.", fg="red", bold=True)
    else:
        record = result.record
        print_line(f"Release {record.get('name')} of {record.get('project')}: {record['rows']:,} final labels.")
        print_line("The evidence passes the policy {name}, version {version}.".format(**record["policy"]))
        print_line(f"SHA-256 of labels.csv: {record['sha256']}")
        print_line(f"Fingerprint: {result.fingerprint}")
        if fingerprint is None:
            print_line("Compare the fingerprint with the publisher's: until then, the bundle only agrees with itself.")
        print_line("VERIFIED: every check, label and digest was recomputed.", fg="green", bold=True)
    return ALTERED_EXIT_CODE if result.errors else 0


def _save_files(
    project: ProjectClient,
    record: Json,
    output: Path | None,
    coco: Path | None,
    conll: Path | None,
    export_question: str | None,
    bundle: Path | None,
    card: Path | None,
    annotator_ids: bool,
) -> list[Path]:
    suffix = output.suffix.lower() if output and output.suffix.lower() in (".jsonl", ".xlsx") else ".csv"
    paths_by_file = {f"labels{suffix}": output, "bundle.zip": bundle, "card.md": card}
    object_paths = {"labels.coco.json": coco, "labels.conll": conll}
    paths_by_file |= object_paths
    params_by_file: Json = dict.fromkeys(object_paths, {"question": export_question} if export_question else {})
    params_by_file["bundle.zip"] = {"annotator_ids": annotator_ids}
    for file, path in paths_by_file.items():
        if path:
            params = params_by_file.get(file, {})
            endpoint = f"/releases/{quote(record['name'], safe='')}/{file}"
            download_file(project, endpoint, params, path, record["files"].get(file, {}).get("sha256"))
    return [path for path in paths_by_file.values() if path]


def _show_release(record: Json, written: list[Path]) -> None:
    print_line(f"Release {record['name']} has {record['rows']:,} final labels. Fingerprint: {record['fingerprint']}")
    if count := sum(coverage["basis"].get("unresolved", 0) for coverage in record["coverage"]):
        print_line(
            f"{count:,} of them are blank, with no majority and no decision. A policy's max_unresolved limits that."
        )
    for path in written:
        print_line(f"Wrote {path}")

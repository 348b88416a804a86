import gc
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreegate.cli.file_options import file_options, inference_options, list_read_notes, translate_option_names
from agreegate.cli.options import EPSILON, FILE, metric_options, omit_unset, read_toml, scope_options
from agreegate.cli.output.agreement import add_breakdowns, show_agreement
from agreegate.cli.output.models import show_alt_test, show_model_comparison, show_prevalence
from agreegate.cli.output.terminal import print_line, show_json, show_spinner
from agreegate.cli.startup import configure_libraries, preload_modules
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.pagination import Json, Page
from agreegate.core.timestamps import MISSING_TIMESTAMP
from agreegate.domain.scales import DEFAULT_SCALE, SCALES
from agreegate.ingest.files.options import ReadOptions, ReadResult, check_upload

if TYPE_CHECKING:
    from agreegate.analysis.gate.results import GateResult
    from agreegate.analysis.gate.scope import Scope
    from agreegate.analysis.models.assessment_results import ModelAssessment
    from agreegate.domain.selection import Selection
    from agreegate.ingest.file_projection import LoadedLabels


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--scale", type=click.Choice(list(SCALES)), help=f"By default {DEFAULT_SCALE}.")
@click.option("--category", multiple=True, help="Repeat for each category, in order; by default those in the files.")
@click.option("--guideline", help="The version to report on; by default the newest that rows name.")
@click.option("--label-config", type=FILE, help="The XML labeling configuration of an export with hidden controls.")
@click.option("--policy", type=FILE, help="A TOML policy to evaluate. The exit code is the gate's.")
@click.option("--gate", type=click.Choice(("humans", "models")), help="Apply --policy only to these; by default both.")
@scope_options
@click.option("--epsilon", type=EPSILON, help="With --model, run the alt-test with this margin, such as 0.15.")
@click.option("--html", "as_html", is_flag=True, help="Print one self-contained page, to save and share.")
@click.option("--language", type=click.Choice(("en", "zh")), default="en", help="The language of the HTML page.")
@metric_options
@inference_options
@file_options
def report(
    files: tuple[Path, ...],
    label_config: Path | None,
    policy: Path | None,
    gate: str | None,
    epsilon: float | None,
    from_: str | None,
    to: str | None,
    omit: tuple[str, ...],
    as_html: bool,
    language: str,
    as_json: bool,
    full: bool,
    metric: str | None,
    weights: str | None,
    confidence: float,
    **parameters: Any,
) -> int:
    """Report agreement in files, with no server and no database.

    Each --model is measured against the humans and compared with the others. With a policy, exits 0 if the humans and
    every model pass, 1 on any fail and otherwise 3, for insufficient evidence. Any error exits 2.
    """
    if as_html and as_json:
        raise click.UsageError("Choose one of --html and --json.")
    if policy is None and (from_ is not None or to is not None or omit or gate):
        raise click.UsageError("--from, --to, --omit and --gate narrow the verdict, so they need --policy.")
    if not parameters["model"] and (epsilon is not None or gate == "models"):
        raise click.UsageError("--epsilon and --gate models need --model.")
    parameters["label_config"] = label_config and label_config.read_text(encoding="utf-8-sig", errors="replace")
    options = ReadOptions.from_parameters(parameters)
    check_upload([path.stat().st_size for path in files])
    with translate_option_names(), show_spinner("Reading"):
        read_result, loaded = _load_files(files, options)
        projection = loaded.projection
        questions = list(projection.get_version_labels(projection.get_guideline_index(options.guideline)))
        if as_json and len(questions) > 1:
            raise InvalidInputError(
                f"JSON holds one question. Choose one of {format_names(questions)} with `question=NAME`."
            )
    from agreegate.domain.selection import Filters, Selection

    for note in list_read_notes(vars(read_result)):
        print_line(note, err=True)
    selections = [Selection(projection, Filters(question, options.guideline)) for question in questions]
    from agreegate.analysis.agreement.report import compute_agreement  # last, since it blocks on the SciPy import

    reports = [compute_agreement(selection, metric, weights, confidence) for selection in selections]
    gc.freeze()  # skips the garbage collection at exit
    scope_query = {"guideline": options.guideline, "from": from_, "to": to, "omit": omit}
    subjects = [*([] if gate == "models" else [None]), *([] if gate == "humans" else options.models)]
    gates = _evaluate_policy(policy, loaded, _parse_scope(scope_query, read_result), subjects) if policy else {}
    assess = partial(_assess_models, options.models, weights, confidence, epsilon)
    if as_html:
        from agreegate.web.dashboard.html_report import render_file_report

        page = render_file_report(
            zip(selections, reports, strict=True), files, read_result.notes, gates, language, epsilon, weights
        )
        click.echo(page.encode())
    elif as_json:
        body = dict(reports[0])
        if full:
            body = add_breakdowns(body, partial(_compute_breakdown, selections[0], confidence))
        model_gates = {model: result for model, result in gates.items() if model is not None}
        show_json(body | dict(assess(selections[0])) | omit_unset(gate=gates.get(None), model_gates=model_gates))
    else:
        for selection, estimates in zip(selections, reports, strict=True):
            show_agreement(dict(estimates), partial(_compute_breakdown, selection, confidence))
            _show_assessment(assess(selection), selection, confidence)
    if not gates:
        return 0
    from agreegate.cli.output.verdicts import get_worst_exit_code, show_verdict

    for index, result in enumerate(() if as_json or as_html else gates.values()):
        if index:
            print_line()
        show_verdict(dict(result))
    if list(gates) != [None]:
        verdicts = (f"{model or 'the humans'}: {result['verdict']}" for model, result in gates.items())
        print_line(f"Gates: {'; '.join(verdicts)}. --gate selects the humans or the models.", err=True)
    return get_worst_exit_code(result["verdict"] for result in gates.values())


def _assess_models(
    models: Sequence[str], weights: str | None, confidence: float, epsilon: float | None, selection: Selection
) -> ModelAssessment:
    if not models:
        return {}
    from agreegate.analysis.models.assessment import assess_models

    return assess_models(selection.projection, selection.filters, models, weights, confidence, epsilon)


def _show_assessment(assessment: ModelAssessment, selection: Selection, confidence: float) -> None:
    for model, results in assessment.get("models", {}).items():
        show_agreement(results["agreement"], partial(_compute_model_breakdown, selection, model, confidence))
        if results["prevalence"]:
            show_prevalence(results["prevalence"])
        if results["alt_test"]:
            show_alt_test(results["alt_test"])
        print_line()
    for comparison in assessment.get("model_comparisons", ()):
        before, after = comparison["models"]
        show_model_comparison(before, after, comparison)
        print_line()


def _load_files(files: tuple[Path, ...], options: ReadOptions) -> tuple[ReadResult, LoadedLabels]:
    gc.disable()  # a short-lived process gains nothing from it
    contents = ThreadPoolExecutor(1).map(Path.read_bytes, files)
    configure_libraries()
    from agreegate.ingest.files.reader import read_files

    if is_delimited := any(path.suffix in (".csv", ".tsv") for path in files):
        import_module("agreegate.ingest.files.delimited")  # first, so that the other imports overlap with parsing
        preload_modules(["pyarrow.compute", "agreegate.ingest.file_projection"])
    read_result = read_files(list(zip(map(Path.as_posix, files), contents, strict=True)), options)
    if is_delimited:
        import_module("pyarrow").default_memory_pool().release_unused()  # NumPy cannot reuse Arrow's free memory
    from agreegate.ingest.file_projection import load_labels

    preload_modules(["scipy.special", "agreegate.analysis.agreement.report"])
    return read_result, load_labels(read_result, options)


def _compute_breakdown(selection: Selection, confidence: float, name: str, limit: int) -> Mapping[str, Any]:
    from agreegate.analysis.agreement.categories import list_category_estimates, list_confusion_cells
    from agreegate.analysis.agreement.findings import compute_findings
    from agreegate.analysis.agreement.pairs import list_pair_estimates

    page = Page(limit)
    if name == "categories":
        return list_category_estimates(selection, page, confidence)
    if name == "confusion":
        return list_confusion_cells(selection, page, "count")
    if name == "pairs":
        return list_pair_estimates(selection, page, confidence=confidence)
    return compute_findings(selection, page)


def _compute_model_breakdown(
    selection: Selection, model: str, confidence: float, name: str, limit: int
) -> Mapping[str, Any]:
    from agreegate.analysis.models.categories import list_model_categories, list_model_confusion
    from agreegate.domain.model_selection import ModelSelection

    model_selection = ModelSelection(selection.projection, selection.filters, model)
    if name == "categories":
        return list_model_categories(model_selection, Page(limit), confidence)
    return list_model_confusion(model_selection, Page(limit), "count")


def _parse_scope(query: Json, read_result: ReadResult) -> Scope:
    from agreegate.analysis.gate.scope import Scope
    from agreegate.core.validation import load_document
    from agreegate.web.api.schemas.gate import ScopeSchema

    scope, batch = Scope.from_query(load_document(ScopeSchema(), query)), read_result.batch
    has_undated_labels = batch is not None and (
        batch.labeled_at is None or (batch.labeled_at == MISSING_TIMESTAMP).any()
    )
    if has_undated_labels and (scope.start, scope.end) != (None, None):
        raise InvalidInputError("--from and --to need a labeled_at time in every row, and some rows have none.")
    return scope


def _evaluate_policy(
    path: Path, loaded: LoadedLabels, scope: Scope, subjects: Sequence[str | None]
) -> dict[str | None, GateResult]:
    """Return the gate's result for each of ``subjects``, which is a model, or None for the humans."""
    from agreegate.analysis.gate.evaluation import evaluate_gate
    from agreegate.analysis.gate.model_gate import evaluate_model_gate
    from agreegate.analysis.gate.policy import check_policy, parse_policy

    document = read_toml(path)
    try:
        policy = parse_policy(document)
        check_policy(policy, loaded.projection)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error.detail}", error.errors) from None
    scope.check_omitted_strata(loaded.projection)
    return {
        model: evaluate_gate(loaded.projection, policy, scope, loaded.held_count, is_release=False)
        if model is None
        else evaluate_model_gate(loaded.projection, policy, scope, model, held_count=loaded.held_count)
        for model in subjects
    }

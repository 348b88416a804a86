from operator import itemgetter
from zoneinfo import ZoneInfo

from flask import request
from flask.typing import ResponseReturnValue

from agreegate.core import timestamps
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import EVERYTHING, Json
from agreegate.core.previews import compute_digest, verify_digest
from agreegate.domain.exclusions import mask_items_needing_labels
from agreegate.services.accounts.tokens import Permission
from agreegate.services.erasure import erase_annotator
from agreegate.services.projects.annotator_changes import PreviewVerifier
from agreegate.services.projects.annotators import list_annotators, update_annotators
from agreegate.services.projects.merging import merge_annotators
from agreegate.services.projects.results import AnnotatorReceipt
from agreegate.web.api.context import get_store
from agreegate.web.api.resources.erasure import AnnotatorId
from agreegate.web.api.schemas.projects import AnnotatorBatch, AnnotatorMerge
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.project_timezone import get_project_timezone
from agreegate.web.dashboard.routing import PROJECT_PATH, finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.urls import GATE_PARAMETERS, build_current_url, build_project_url, get_query_parameters


@register_page(f"{PROJECT_PATH}/annotators", Permission.READ)
def show_annotators(slug: str) -> str:
    window = PageQuery.to_page(forms.parse_query(PageQuery, "edit", "find", "origin", *GATE_PARAMETERS))
    text = request.args.get("find", "").strip().casefold()
    with get_store().get_snapshot(slug) as project:
        listing = list_annotators(project.projection, EVERYTHING if text else window)
        unlabelled_count = int(mask_items_needing_labels(project.projection).sum())
    if text:
        get_fields = itemgetter("id", "name", "team")
        listing = window.slice_results(
            [row for row in listing["results"] if text in " ".join(filter(None, get_fields(row))).casefold()]
        )
    return render_page("annotators.html", annotators=listing, unlabelled_count=unlabelled_count)


@register_action(f"{PROJECT_PATH}/annotators", Permission.MANAGE, show_annotators)
def save_annotator(slug: str) -> ResponseReturnValue:
    row: Json = {"id": request.form.get("id"), "name": None, "team": None, "reason": None}
    row |= forms.read_fields("kind", "name", "team", "reason") | {"excluded": "excluded" in request.form}
    if row["excluded"]:
        row["excluded_from"] = _read_exclusion_time()
    return _update_annotator(slug, row, build_current_url(cursor=request.args.get("cursor")))


@register_action(f"{PROJECT_PATH}/annotators/status", Permission.MANAGE)
def set_annotator_status(slug: str) -> ResponseReturnValue:
    """Set `kind` or `excluded` from a remedy button, and keep the annotator's other details."""
    row: Json = {"id": request.form.get("id")} | forms.read_fields("kind", "reason")
    row |= {"excluded": True} if "excluded" in request.form else {}
    return _update_annotator(slug, row, build_project_url(**get_query_parameters(*GATE_PARAMETERS)))


@register_action(f"{PROJECT_PATH}/annotators/merge", Permission.MANAGE, show_annotators)
def merge_annotator_ids(slug: str) -> ResponseReturnValue:
    body = forms.validate_document(AnnotatorMerge, forms.read_fields("source", "target", "reason"))
    names, digest = {"source": body["source"], "target": body["target"]}, forms.read_confirmed_digest()
    verifier = _build_verifier(digest, names)
    receipt = merge_annotators(get_store(), slug, **body, dry_run=digest is None, verify_preview=verifier)
    if digest is None:
        notice = _("Where both labelled an item, the later label counts. A merge cannot be undone.")
        return _render_preview(_("Merge %(source)s into %(target)s", **names), names, receipt, notice)
    gate_url = build_project_url(**get_query_parameters(*GATE_PARAMETERS))
    target_url = gate_url if request.args.get("origin") == "gate" else build_project_url("annotators")
    return finish_action(_("Merged %(source)s into %(target)s.", **names), target_url)


def _update_annotator(slug: str, row: Json, target_url: str) -> ResponseReturnValue:
    """Store ``row``. If it changes which labels count, render a preview unless the request confirms one."""
    rows = forms.validate_document(AnnotatorBatch, {"annotators": [row]})["annotators"]
    inputs, digest = {name: value for name, value in row.items() if name != "reason"}, forms.read_confirmed_digest()
    if digest is None and (preview := update_annotators(get_store(), slug, rows, dry_run=True))["effects"]:
        return _render_preview(_("Change which labels of %(name)s count", name=row["id"]), inputs, preview)
    update_annotators(get_store(), slug, rows, verify_preview=_build_verifier(digest, inputs) or _reject_effects)
    return finish_action(_("Saved %(name)s.", name=row["id"]), target_url)


def _read_exclusion_time() -> str | None:
    """Return the field ``excluded_from`` in UTC. Without an offset it is in the project's time zone."""
    if not (text := request.form.get("excluded_from", "").strip()):
        return None
    try:
        return timestamps.format_iso(timestamps.parse_iso(text, ZoneInfo(get_project_timezone())))
    except ValueError, OverflowError:
        return text  # the schema reports it


def _compute_preview_digest(inputs: Json, receipt: AnnotatorReceipt) -> str:
    return compute_digest(inputs, receipt["labels"], receipt["needs_labels"], receipt["effects"])


def _build_verifier(digest: str | None, inputs: Json) -> PreviewVerifier | None:
    if digest is None:
        return None
    return lambda receipt: verify_digest(digest, _compute_preview_digest(inputs, receipt))


def _reject_effects(receipt: AnnotatorReceipt) -> None:
    """Raise StalePreviewError if a change that needed no preview has gained an effect."""
    verify_digest(compute_digest([]), compute_digest(receipt["effects"]))


def _render_preview(title: str, inputs: Json, receipt: AnnotatorReceipt, notice: str | None = None) -> str:
    """``inputs`` omit the reason, which is entered on the preview and does not alter the effect."""
    fields = {name: request.form[name] for name in inputs if name in request.form}
    digest = _compute_preview_digest(inputs, receipt)
    return render_page(
        "annotator_correction.html", title=title, fields=fields, receipt=receipt, digest=digest, notice=notice
    )


@register_action(f"{PROJECT_PATH}/annotators/erase", Permission.MANAGE)
def erase_identity(slug: str) -> ResponseReturnValue:
    erased = erase_annotator(
        get_store(), slug, forms.validate_document(AnnotatorId, {"id": request.form.get("id")})["id"]
    )
    return finish_action(
        _("Their labels are now under the id %(id)s.", id=erased["id"]), build_project_url("annotators")
    )

"""The project list, and project creation from files or from a form."""

import re
from functools import partial
from pathlib import PurePath

from flask import redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import ImmutableMultiDict

from agreegate.core import limits
from agreegate.core.errors import ConflictError, InvalidInputError, Problem, format_names
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json
from agreegate.core.previews import compute_digest
from agreegate.domain.projection import Projection
from agreegate.ingest.file_projection import load_labels
from agreegate.ingest.files.reader import read_files
from agreegate.services.accounts.tokens import Permission
from agreegate.services.labels.imports import ImportMode, import_files
from agreegate.services.labels.results import ImportReceipt
from agreegate.services.projects import catalogue, guidelines
from agreegate.services.summaries.listing import list_project_summaries
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.schemas.projects import NewProject, ProjectsQuery
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.field_errors import assign_errors
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.project_list import build_sparkline, format_blocker
from agreegate.web.dashboard.question_fields import read_questions
from agreegate.web.dashboard.routing import finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.uploads import Upload, read_upload
from agreegate.web.dashboard.urls import build_project_url
from agreegate.web.dashboard.views.imports import format_receipt

_PROJECTS_PER_PAGE = 25


@register_page("/", Permission.READ)
def redirect_home() -> ResponseReturnValue:
    projects = catalogue.list_projects(get_store(), get_principal(), limit=2)
    if not projects and get_principal().has_permission(Permission.OPERATE):
        return redirect("/new")
    return redirect(build_project_url(slug=projects[0]["slug"]) if len(projects) == 1 else "/projects")


@register_page("/projects", Permission.READ)
def show_projects() -> str:
    query = forms.parse_query(ProjectsQuery, order="verdict", limit=_PROJECTS_PER_PAGE)
    page = PageQuery.to_page(query)
    projects = list_project_summaries(get_store(), get_principal(), page, query["search"], query["order"])
    return render_page(
        "projects.html", projects=projects, query=query, format_blocker=format_blocker, build_sparkline=build_sparkline
    )


@register_page("/new", Permission.OPERATE)
def show_upload_form() -> str:
    return render_page("new.html")


@register_action("/new", Permission.OPERATE, show_upload_form, limits.UPLOAD_BYTES)
def create_from_files() -> ResponseReturnValue:
    confirmed_digest, upload = forms.read_confirmed_digest(), read_upload()
    with upload.admit_job():
        result = read_files(upload.files, upload.options, upload.catalog)
        summary = _summarize_contents(load_labels(result, upload.options).projection)
        details = {"notes": result.notes, "ignored_columns": result.ignored_columns}
        del result  # the import reads the files again
    summary["questions_digest"] = compute_digest(summary["questions"])
    _discard_stale_question_fields(summary["questions_digest"])
    name = PurePath(upload.files[0][0]).stem
    upload.record_preview(summary | details | {"name": name}, confirmed_digest)
    if confirmed_digest is None:
        return show_upload_form()
    first, *later_versions = summary["versions"]
    slug = _create_project(first)
    try:
        for version in later_versions:
            with get_store().begin_write(slug, "guideline.publish") as writer:
                guidelines.append_guideline(writer, {"version": version})
        mode, verify_preview = (
            ImportMode(is_admin=True, defaults_to_current_version=True),
            partial(_verify_columns, upload),
        )
        receipt = import_files(get_store(), slug, upload.files, upload.options, mode, verify_preview=verify_preview)
    except Problem:
        catalogue.delete_project(get_store(), slug)  # frees the slug for a corrected submission
        raise
    return finish_action(format_receipt(receipt), build_project_url(slug=slug))


@register_page("/new/empty", Permission.OPERATE)
def show_empty_form() -> str:
    return render_page("new_empty.html")


@register_action("/new/empty", Permission.OPERATE, show_empty_form)
def create_empty() -> ResponseReturnValue:
    return finish_action(
        _("The project is ready for labels."), build_project_url("connect", slug=_create_project("v1"))
    )


def _create_project(version: str) -> str:
    fields = forms.read_fields("name", "slug")
    fields.setdefault("slug", "-".join(re.findall(r"[^\W_]+", fields.get("name", "").lower()))[:100])
    body = forms.validate_document(
        NewProject, fields | {"guideline": {"version": version, "questions": read_questions()}}
    )
    with assign_errors("slug", ConflictError):
        return catalogue.create_project(get_store(), **body)["slug"]


def _discard_stale_question_fields(questions_digest: str) -> None:
    """Typed questions are kept across previews only while the files imply the same questions."""
    if request.form.get("questions_digest", questions_digest) != questions_digest:
        pairs = request.form.items(multi=True)
        request.form = ImmutableMultiDict([pair for pair in pairs if not pair[0].startswith("question-")])


def _verify_columns(upload: Upload, receipt: ImportReceipt) -> None:
    """Layout detection depends on the declared questions, which the user edits after the preview."""
    previewed, current = (
        {column["header"] for column in columns if column["role"] == "ignored"}
        for columns in (upload.catalog.list_columns(), receipt["columns"])
    )
    if headers := sorted(previewed ^ current):
        message = _(
            "With these questions, some columns would not be read as previewed: %(names)s. Choose their roles.",
            names=format_names(headers),
        )
        raise InvalidInputError(message)


def _summarize_contents(projection: Projection) -> Json:
    return {
        "items": projection.item_count,
        "labels": catalogue.count_labels(projection),
        "annotators": projection.list_annotator_ids(),
        "versions": [guideline.version for guideline in projection.guidelines],
        "questions": [guidelines.describe_question(question) for question in projection.guidelines[-1].questions],
    }

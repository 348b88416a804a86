from flask import g, request
from flask.typing import ResponseReturnValue

from agreegate.core.errors import ConflictError
from agreegate.services.accounts.tokens import Permission
from agreegate.services.projects.guidelines import append_guideline, check_version_is_free, describe_guideline
from agreegate.web.api.context import get_store
from agreegate.web.api.schemas.projects import GuidelineSchema
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.field_errors import assign_errors
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.mapping_fields import build_mapping_fields
from agreegate.web.dashboard.question_fields import read_questions
from agreegate.web.dashboard.routing import PROJECT_PATH, finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.urls import build_project_url


@register_page(f"{PROJECT_PATH}/guidelines", Permission.READ)
def show_guidelines(slug: str) -> str:
    with get_store().get_snapshot(slug) as project:
        guidelines = list(project.projection.guidelines)
    questions = g.get("submitted_questions", guidelines[-1].questions)
    groups = [build_mapping_fields(guidelines, question) for question in questions]
    return render_page(
        "guidelines.html",
        versions=list(map(describe_guideline, guidelines)),
        mapping_groups=[group for group in groups if group.field_names],
        is_form_open=request.method == "POST" or "publish" in request.args,
    )


@register_action(f"{PROJECT_PATH}/guidelines", Permission.MANAGE, show_guidelines)
def publish_guideline(slug: str) -> ResponseReturnValue:
    """A version that drops categories is published only once the form has offered a mapping for each."""
    examples = [{"item": item} for item in forms.read_lines("examples")]
    document = forms.read_fields("version", "notes", "text") | {"questions": read_questions(), "examples": examples}
    body = forms.validate_document(GuidelineSchema, document)
    g.submitted_questions = body["questions"]
    with get_store().get_snapshot(slug) as project:
        guidelines = list(project.projection.guidelines)
    with assign_errors("version", ConflictError):
        check_version_is_free(guidelines, body["version"])
    body["questions"] = [build_mapping_fields(guidelines, question).read_question() for question in body["questions"]]
    if None in body["questions"]:
        g.is_preview = True
        return show_guidelines(slug)
    with (
        assign_errors("version", ConflictError),
        get_store().begin_write(slug, "guideline.publish", is_bulk=True) as writer,
    ):
        append_guideline(writer, body)
    return finish_action(_("Published %(version)s.", version=body["version"]), build_project_url("guidelines"))

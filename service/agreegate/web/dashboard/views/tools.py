"""Pages for connecting a labeling tool and for settling held labels."""

from typing import Any
from urllib.parse import quote

from flask import request
from flask.typing import ResponseReturnValue

from agreegate.core import timestamps
from agreegate.core.errors import InvalidInputError, format_names
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json
from agreegate.core.validation import load_document
from agreegate.domain.question_schema import QuestionSchema
from agreegate.domain.scales import SCALES
from agreegate.ingest.connectors.base import select_structured
from agreegate.ingest.connectors.derivation import get_versions
from agreegate.ingest.connectors.registry import CONNECTORS
from agreegate.ingest.connectors.settings import MAX_UNMEASURED_CONTROLS
from agreegate.services.accounts.tokens import Permission
from agreegate.services.connectors import settlement
from agreegate.services.connectors.held_labels import list_held, list_invalid_values
from agreegate.services.connectors.settings import describe_settings, load_settings, save_settings
from agreegate.services.projects.guidelines import add_questions, describe_question
from agreegate.storage.project_access import ProjectWriter
from agreegate.web.api.context import get_principal, get_service, get_store
from agreegate.web.api.routing import PREFIX
from agreegate.web.api.schemas import connectors as schemas
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.cookies import is_https_request
from agreegate.web.dashboard.formats import format_integer
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.routing import PROJECT_PATH, finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.urls import build_current_url, build_project_url

_DEFAULT_TOOL = next(iter(CONNECTORS))


@register_page(f"{PROJECT_PATH}/connect", Permission.MANAGE)
def show_connect_page(slug: str, token: str | None = None) -> str:
    tool = request.args.get("tool", _DEFAULT_TOOL)
    with get_store().get_snapshot(slug) as project:
        settings = describe_settings(project, tool) if tool in CONNECTORS else None
        stored = {} if settings is None else load_settings(project.db, slug, tool)
        if settings is not None:
            settings["has_secret"] = "secret" in stored
        questions = project.projection.guidelines[-1].questions
    api = f"{'https' if is_https_request() else 'http'}://{request.host}{PREFIX}/projects/{quote(slug)}"
    tabs = [
        (name, connector.display_name, build_project_url("connect", tool=None if name == _DEFAULT_TOOL else name))
        for name, connector in CONNECTORS.items()
    ]
    template = f"connectors/{tool}.html" if tool in CONNECTORS else "connect.html"
    return render_page(
        template,
        tool=tool,
        tool_tabs=tabs,
        settings=settings,
        questions=questions,
        api=api,
        token=token,
        connector=CONNECTORS.get(tool),
        project_slug=slug,
        last_sync_at=timestamps.format_iso(stored["last_sync_at"]) if "last_sync_at" in stored else None,
    )


@register_action(f"{PROJECT_PATH}/connect", Permission.MANAGE, show_connect_page)
def set_up_tool(slug: str) -> ResponseReturnValue:
    tool = request.args.get("tool", _DEFAULT_TOOL)
    if "make_token" in request.form or tool not in CONNECTORS:
        name = tool if tool in CONNECTORS else None
        return show_connect_page(
            slug, get_service().tokens.create_token(get_principal(), "ingest", slug, name)["token"]
        )
    keys = ("item", "group", "sample", "text")
    mapping = dict.fromkeys(keys) | forms.read_fields(*keys) | {"strata": forms.read_lines("strata")}
    connector = CONNECTORS[tool]
    body = forms.validate_document(
        connector.get_settings_schema(), forms.read_fields(*connector.form_fields) | {"mapping": mapping}
    )
    with get_store().begin_write(slug) as writer:
        if connector.secret_variable:
            _check_signature_settings(load_settings(writer.db, slug, tool) | body)
        save_settings(writer, tool, body)
        messages = _add_tool_questions(writer, tool, body) if "add_questions" in request.form else []
    return finish_action(" ".join([_("Saved."), *messages]), build_current_url())


def _add_tool_questions(writer: ProjectWriter, tool: str, settings: Json) -> list[str]:
    """Add the structured questions that ``settings`` declare, and return the messages to flash."""
    documents, unmeasured = CONNECTORS[tool].read_questions(settings)
    if not (documents or unmeasured):
        raise InvalidInputError(_("Paste the labeling configuration first."), parameter="add_questions")
    questions: list[Any] = [load_document(QuestionSchema(), document) for document in select_structured(documents)]
    messages = []
    if added := add_questions(writer, questions):
        messages.append(_("Added %(names)s. Import an export to load the labels so far.", names=format_names(added)))
    declared = {question.name for question in writer.projection.guidelines[-1].questions}
    if unmeasured := [name for name in (*unmeasured, *(row["name"] for row in documents)) if name not in declared]:
        save_settings(writer, tool, {"unmeasured_controls": unmeasured[:MAX_UNMEASURED_CONTROLS]})
    return messages


def _check_signature_settings(settings: Json) -> None:
    """A tool that signs its webhooks has every delivery rejected until both settings are stored."""
    detail = _("Required: without it, every delivery is rejected.")
    if errors := [{"detail": detail, "parameter": name} for name in ("dataset", "secret") if name not in settings]:
        raise InvalidInputError(detail, errors)


@register_page(f"{PROJECT_PATH}/held", Permission.READ)
def show_held_labels(slug: str) -> str:
    query = forms.parse_query(PageQuery)
    with get_store().get_snapshot(slug) as project:
        listing = list_held(project, PageQuery.to_page(query))
        versions, mappings = get_versions(project.projection), settlement.list_label_mappings(project)
    questions = {version: list(map(describe_question, by_name.values())) for version, by_name in versions.items()}
    # One configuration error in a tool holds many labels, which are settled together.
    groups: dict[tuple[str | None, ...], list[Json]] = {}
    for row in listing["results"]:
        invalid_values, question = (
            list_invalid_values(row, versions),
            versions[row["guideline"]].get(row["question"] or ""),
        )
        is_structured = row["reason"] == "category" and question is not None and question.label_type.is_structured
        # No two structured labels are equal, so they are grouped by their cause.
        cause = invalid_values or row["detail"] if is_structured else row["answers"]
        key = (row["reason"], row["guideline"], row["question"], repr(cause))
        groups.setdefault(key, []).append({**row, "invalid_values": invalid_values, "is_structured": is_structured})
    return render_page(
        "held.html",
        held=listing,
        groups=groups.values(),
        questions_by_version=questions,
        mappings=mappings,
        structured_scales=[name for name, scale in SCALES.items() if scale.is_structured],
    )


@register_action(f"{PROJECT_PATH}/held", Permission.REVIEW, show_held_labels)
def settle_held(slug: str) -> ResponseReturnValue:
    if request.form.get("action") == "forget":
        key = forms.validate_document(
            schemas.LabelMappingKey, {name: request.form.get(name) for name in ("question", "value")}
        )
        with get_store().begin_write(slug, "held.settle") as writer:
            settlement.delete_label_mapping(writer, **key)
        return finish_action(_("Saved."), build_project_url("held"))
    document: Json = {"action": request.form.get("action"), "ids": request.form.getlist("id", int)}
    if not document["ids"]:
        raise InvalidInputError(_("Tick at least one label."), parameter="id")
    if document["action"] == "remember":
        document |= {"action": "map", "remember": True}
    if document["action"] == "map":
        prefix = f"answer-{request.form.get('which', 0)}-"
        document |= forms.read_fields("question", prefix=prefix) | {"label": forms.read_label(prefix)}
        if document["label"] is None:
            raise InvalidInputError(_("Choose the answer that was meant."), parameter=f"{prefix}label")
    body = forms.validate_document(schemas.BulkSettling, document)
    ids = body.pop("ids")
    with get_store().admit_project_job(slug), get_store().begin_write(slug, "held.settle", is_bulk=True) as writer:
        receipt = settlement.apply_settlement(writer, settlement.Settlement(**body), get_principal().name, ids)
    return finish_action(_("Labels settled: %(n)s.", n=format_integer(receipt["settled"])), build_project_url("held"))

"""Waiving one blocking safeguard, with a reason."""

from typing import cast

from flask import request
from flask.typing import ResponseReturnValue

from agreegate.analysis.gate.annotator_renaming import rename_in_checks
from agreegate.analysis.gate.results import GateCheck
from agreegate.analysis.gate.scope import Scope
from agreegate.analysis.gate.waivers import WAIVABLE_CAUSES, Waiver, WaiverSchema
from agreegate.core.errors import ConflictError, InvalidInputError
from agreegate.core.limits import WAIVER_REASON_LENGTH
from agreegate.services import policies
from agreegate.services.accounts.tokens import Permission
from agreegate.storage.planned_writes import begin_planned_write
from agreegate.storage.project_access import ProjectSnapshot
from agreegate.web.api.context import get_store
from agreegate.web.api.schemas.gate import GateQuery
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.gate_display import build_annotator_formatter
from agreegate.web.dashboard.i18n import gettext as _
from agreegate.web.dashboard.remedies import get_waiver_target, list_scope_names
from agreegate.web.dashboard.routing import PROJECT_PATH, finish_action, register_action, register_page, render_page
from agreegate.web.dashboard.urls import GATE_PARAMETERS, build_project_url, get_query_parameters
from agreegate.web.dashboard.wording import list_blockers

_PATH = f"{PROJECT_PATH}/waivers/new"


@register_page(_PATH, Permission.MANAGE)
def show_waiver_form(slug: str) -> str:
    with get_store().get_snapshot(slug) as project:
        _policy_name, checks = _find_checks(project)
        checks = rename_in_checks(checks, build_annotator_formatter(project.projection))
    return render_page(
        "waiver.html", checks=checks, overview_url=_get_overview_url(), max_reason_length=WAIVER_REASON_LENGTH
    )


@register_action(_PATH, Permission.MANAGE, show_waiver_form)
def save_waiver(slug: str) -> ResponseReturnValue:
    if not (reason := forms.read_fields("reason")):
        raise InvalidInputError(_("A waiver needs a reason."), parameter="reason")
    with begin_planned_write(get_store(), slug, "policy.waive", _find_checks) as (writer, (policy_name, checks)):
        if not checks:
            raise ConflictError(_("This check no longer blocks the release"))
        target = get_waiver_target(checks[0])
        policy = policies.add_waiver(
            writer, policy_name, cast(Waiver, forms.validate_document(WaiverSchema, target | reason))
        )
    message = _("Saved version %(version)s of the policy %(name)s.", version=policy.version, name=policy.name)
    return finish_action(message, _get_overview_url())


def _find_checks(project: ProjectSnapshot) -> tuple[str, list[GateCheck]]:
    """Return the policy's name, and the blocking checks that the URL's `cause`, `question` and `scope` would waive."""
    query = forms.parse_query(GateQuery, "cause", "question", "scope", "for_models")
    gate = policies.query_gate(project, query["policy"], Scope.from_query(query))
    expected = (request.args.get("cause"), request.args.get("question"), request.args.getlist("scope"))
    checks = (check for check in gate["checks"] if ("model" in check) == ("for_models" in request.args))
    waivable = (check for check in list_blockers(list(checks)) if check["cause"] in WAIVABLE_CAUSES)
    return query["policy"], [check for check in waivable if _get_identity(check) == expected]


def _get_identity(check: GateCheck) -> tuple[str, str | None, list[str]]:
    target = get_waiver_target(check)
    return target["cause"], target["question"], list_scope_names(target["scope"])


def _get_overview_url() -> str:
    return build_project_url(**get_query_parameters(*GATE_PARAMETERS))

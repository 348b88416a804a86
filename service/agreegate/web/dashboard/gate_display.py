"""Replaces the annotator ids in gate results with display names. A release's report keeps its pseudonyms instead."""

from agreegate.analysis.gate.annotator_renaming import (
    Renamer,
    rename_in_checks,
    rename_in_policy,
    rename_in_warnings,
)
from agreegate.analysis.gate.policy import Policy
from agreegate.analysis.gate.results import GateResult
from agreegate.core.pagination import Json
from agreegate.domain.projection import Projection
from agreegate.web.dashboard.formats import format_annotator


def build_annotator_formatter(projection: Projection) -> Renamer:
    """The formatter holds a copy of the names, so it stays valid after the snapshot of ``projection`` ends."""
    names = {name: format_annotator(projection, name) for name in projection.annotators.values}
    return lambda annotator_id: names.get(annotator_id, annotator_id)


def build_gate_context(gate: GateResult, policy: Policy, format_name: Renamer) -> Json:
    """Return the template values ``gate`` and ``waivers``. They are for display only: URLs and forms need ids."""
    checks, warnings = rename_in_checks(gate["checks"], format_name), rename_in_warnings(gate["warnings"], format_name)
    return {
        "gate": gate | {"checks": checks, "warnings": warnings},
        "waivers": rename_in_policy(policy.to_document(), format_name).get("waivers"),
    }

"""A project's policies, and its gate. A posted version never changes."""

from dataclasses import replace

from sqlalchemy import bindparam, select

from agreegate.analysis.gate.annotator_renaming import follow_merges, rename_in_policy
from agreegate.analysis.gate.evaluation import evaluate_gate
from agreegate.analysis.gate.model_gate import evaluate_model_gate
from agreegate.analysis.gate.policy import DEFAULT_POLICY, Policy, check_policy
from agreegate.analysis.gate.results import FeedGap, GateResult
from agreegate.analysis.gate.scope import Scope
from agreegate.analysis.gate.waivers import Waiver
from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, NotFoundError, format_names
from agreegate.services.connectors.feeds import list_feed_gaps
from agreegate.services.connectors.held_labels import count_held
from agreegate.storage.cached_projection import build_missing_error
from agreegate.storage.database import get_project_id
from agreegate.storage.project_access import ProjectSnapshot, ProjectWriter
from agreegate.storage.tables import policies

_INITIAL_POLICY = Policy(position=1)  # needs no row; a project created by 0.1.0 stores its own first version
_VERSIONS = select(policies.c.settings).where(
    policies.c.project_id == bindparam("project"), policies.c.position <= bindparam("position")
)
_LATEST = _VERSIONS.where(policies.c.name == bindparam("name")).order_by(policies.c.version.desc()).limit(1)


def query_gate(
    project: ProjectSnapshot,
    policy: str = DEFAULT_POLICY,
    scope: Scope | None = None,
    model: str | None = None,
    question: str | None = None,
) -> GateResult:
    """Evaluate the latest version of ``policy``, on ``model`` if given. ``question`` needs ``model``."""
    selected_policy, scope = find_policy(project, policy), scope or Scope()
    if model is None:
        return run_gate(project, selected_policy, scope)
    scope.check_omitted_strata(project.projection)
    deliveries = _read_deliveries(project)
    return evaluate_model_gate(project.projection, selected_policy, scope, model, question, *deliveries)


def run_gate(project: ProjectSnapshot, policy: Policy, scope: Scope) -> GateResult:
    scope.check_omitted_strata(project.projection)
    return evaluate_gate(project.projection, policy, scope, *_read_deliveries(project))


def _read_deliveries(project: ProjectSnapshot) -> tuple[int, list[FeedGap]]:
    """Return the count of held labels, and the feed gaps. These are the gate's last queries."""
    deliveries = count_held(project), list_feed_gaps(project)
    if get_project_id(project.db, project.slug) != project.id:  # its deletion would have removed every blocker
        raise build_missing_error(project.slug)
    return deliveries


def find_policy(project: ProjectSnapshot, name: str = DEFAULT_POLICY) -> Policy:
    """Return the latest version as of the project's position."""
    policy = _find_latest_version(project, name)
    if policy is None:
        names = dict.fromkeys(version.name for version in list_policy_versions(project))
        raise NotFoundError(t"There is no policy {name!r}; there are {format_names(names)}.")
    return policy


def list_policy_versions(project: ProjectSnapshot) -> list[Policy]:
    """Return every version of every policy, oldest first."""
    documents = project.db.scalars(_VERSIONS.order_by(policies.c.position), _get_parameters(project))
    versions = list(map(Policy.from_document, documents))
    return versions if versions and versions[0].position == _INITIAL_POLICY.position else [_INITIAL_POLICY, *versions]


def post_policy(writer: ProjectWriter, policy: Policy) -> Policy:
    check_policy(policy, writer.projection)
    previous = _find_latest_version(writer, policy.name)
    policy = replace(policy, version=previous.version + 1 if previous else 1, position=writer.position)
    row = {"project_id": writer.id, "name": policy.name, "version": policy.version, "position": policy.position}
    writer.db.execute(policies.insert().values(**row, settings=policy.to_document()))
    writer.summary["policy"] = policy.name
    writer.take_position()
    return policy


def add_waiver(writer: ProjectWriter, policy_name: str, waiver: Waiver) -> Policy:
    """Post the policy's next version with ``waiver``, which replaces one of the same cause, scope and question."""
    policy = find_policy(writer, policy_name)
    if waiver in policy.waivers:
        return policy
    waivers = (*(old for old in policy.waivers if replace(old, reason=waiver.reason) != waiver), waiver)
    if len(waivers) > limits.WAIVERS:
        raise InvalidInputError(
            t"A policy can have at most {limits.WAIVERS:,} waivers. Remove some, or waive every scope in one."
        )
    rules_position = policy.rules_position or policy.position
    return post_policy(writer, replace(policy, waivers=waivers, rules_position=rules_position))


def rename_in_policies(writer: ProjectWriter, old_id: str, new_id: str) -> None:
    """Replace an annotator id in every version. Policies store ids, not codes, since an annotator may not exist yet."""
    for policy in list_policy_versions(writer):
        document = rename_in_policy(policy.to_document(), lambda name: new_id if name == old_id else name)
        if document != policy.to_document():
            conditions = (policies.c.project_id == writer.id, policies.c.position == policy.position)
            writer.db.execute(policies.update().where(*conditions).values(settings=document))


def _find_latest_version(project: ProjectSnapshot, name: str) -> Policy | None:
    document = project.db.scalar(_LATEST, _get_parameters(project) | {"name": name})
    if document is None:
        return _INITIAL_POLICY if name == DEFAULT_POLICY else None
    if project.projection.has_merges:
        document = follow_merges(document, project.projection.resolve_merged_id)
    return Policy.from_document(document)


def _get_parameters(project: ProjectSnapshot) -> dict[str, int]:
    return {"project": project.id, "position": project.projection.position}

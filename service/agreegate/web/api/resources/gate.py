from agreegate.analysis.gate.policy import PolicySchema, build_policy
from agreegate.analysis.gate.results import GateResult, PolicyDocument
from agreegate.analysis.gate.scope import Scope
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json, Listing
from agreegate.services import policies
from agreegate.services.accounts.tokens import Permission
from agreegate.services.connectors.delivery_queue import apply_queued_deliveries
from agreegate.web.api.context import get_store
from agreegate.web.api.routing import PROJECT, Router
from agreegate.web.api.schemas.gate import ModelGateQuery, NewWaiver, PolicyQuery

routes = Router("Gate", PROJECT)


@routes.post("/policies", Permission.MANAGE, body=PolicySchema, status=201)
def post_policy(slug: str, body: Json) -> PolicyDocument:
    """Post a policy, or its next version."""
    with get_store().begin_write(slug, "policy.post") as writer:
        return policies.post_policy(writer, build_policy(body)).to_document()


@routes.post("/waivers", Permission.MANAGE, body=NewWaiver, status=201)
def add_waiver(slug: str, body: Json) -> PolicyDocument:
    """Waive a safeguard, by posting the policy's next version with the waiver added."""
    with get_store().begin_write(slug, "policy.waive") as writer:
        return policies.add_waiver(writer, body["policy"], body["waiver"]).to_document()


@routes.get("/policies", Permission.READ, query=PolicyQuery)
def list_policies(slug: str, query: Json) -> Listing[PolicyDocument]:
    """List every version of the policies, oldest first."""
    with get_store().get_snapshot(slug) as project:
        name = query.get("name") and policies.find_policy(project, query["name"]).name
        versions = [policy for policy in policies.list_policy_versions(project) if name in (None, policy.name)]
    return PageQuery.to_page(query).slice_results([policy.to_document() for policy in versions])


@routes.get("/gate", Permission.READ, query=ModelGateQuery)
def ask_gate(slug: str, query: Json) -> GateResult:
    """Evaluate whether the labels may be released or, with `model`, whether a model agrees with the humans.

    The status is 200 whatever the verdict. Without `as_of`, it first waits for any queued webhook deliveries.
    """
    if "as_of" not in query:
        apply_queued_deliveries(get_store(), slug)
    with get_store().get_snapshot(slug, query.get("as_of")) as project:
        return policies.query_gate(
            project, query["policy"], Scope.from_query(query), query.get("model"), query.get("question")
        )

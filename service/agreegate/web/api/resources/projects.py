from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json, Listing
from agreegate.services.accounts.tokens import Permission
from agreegate.services.projects import annotators, catalogue, guidelines, merging, settings
from agreegate.services.projects.results import (
    AddedQuestions,
    AnnotatorReceipt,
    Project,
    ProjectSettings,
    PublishedGuideline,
    RegisteredAnnotator,
)
from agreegate.services.summaries.listing import list_project_summaries
from agreegate.services.summaries.results import ProjectSummary
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.routing import PROJECT, Router
from agreegate.web.api.schemas import projects as schemas

routes = Router("Projects")


@routes.post("/projects", Permission.OPERATE, body=schemas.NewProject, status=201)
def create_project(body: Json) -> Project:
    """Create a project with its first guideline version."""
    return catalogue.create_project(get_store(), **body)


@routes.get("/projects", Permission.READ, query=schemas.ProjectsQuery)
def list_projects(query: Json) -> Listing[ProjectSummary]:
    """List the projects that the caller may read, each with its latest summary."""
    page = PageQuery.to_page(query)
    return list_project_summaries(get_store(), get_principal(), page, query["search"], query["order"])


@routes.get(PROJECT, Permission.READ)
def get_project(slug: str) -> Project:
    """Describe a project."""
    return catalogue.read_project(get_store(), slug)


@routes.patch(PROJECT, Permission.MANAGE, body=schemas.ProjectChanges)
def update_project(slug: str, body: Json) -> ProjectSettings:
    """Rename a project, or set its time zone or media origins.

    An omitted setting is unchanged.
    """
    return settings.update_settings(get_store(), slug, body)


@routes.delete(PROJECT, Permission.OPERATE)
def delete_project(slug: str) -> None:
    """Delete a project with its labels, releases and tokens."""
    catalogue.delete_project(get_store(), slug)


@routes.post(f"{PROJECT}/guidelines", Permission.MANAGE, body=schemas.GuidelineSchema, status=201)
def publish_guideline(slug: str, body: Json) -> PublishedGuideline:
    """Publish the next guideline version."""
    with get_store().begin_write(slug, "guideline.publish", is_bulk=True) as writer:
        return guidelines.describe_guideline(guidelines.append_guideline(writer, body))


@routes.post(f"{PROJECT}/questions", Permission.MANAGE, body=schemas.NewQuestions)
def add_questions(slug: str, body: Json) -> AddedQuestions:
    """Add structured questions to every guideline version.

    Existing questions and their labels are unaffected, and a name that any version has is skipped.
    A sync or an import then loads the labels that a tool already has.
    """
    with get_store().begin_write(slug, "questions.add", is_bulk=True) as writer:
        return {"added": guidelines.add_questions(writer, body["questions"]), "position": writer.projection.position}


@routes.get(f"{PROJECT}/guidelines", Permission.READ, query=PageQuery)
def list_guidelines(slug: str, query: Json) -> Listing[PublishedGuideline]:
    """List guideline versions, oldest first."""
    with get_store().get_snapshot(slug) as project:
        versions = list(map(guidelines.describe_guideline, project.projection.guidelines))
    return PageQuery.to_page(query).slice_results(versions)


@routes.post(f"{PROJECT}/annotators", Permission.MANAGE, query=schemas.DryRun, body=schemas.AnnotatorBatch)
def update_annotators(slug: str, query: Json, body: Json) -> AnnotatorReceipt:
    """Register annotators, or change their kind, team or exclusion."""
    return annotators.update_annotators(get_store(), slug, body["annotators"], _is_dry_run(query, body))


@routes.post(f"{PROJECT}/annotators/merge", Permission.MANAGE, query=schemas.DryRun, body=schemas.AnnotatorMerge)
def merge_annotators(slug: str, query: Json, body: Json) -> AnnotatorReceipt:
    """Make two ids one annotator, also for later deliveries.

    Where both labelled an item, the later label counts. A merge cannot be undone.
    """
    source, target, reason = body["source"], body["target"], body.get("reason")
    return merging.merge_annotators(get_store(), slug, source, target, reason, _is_dry_run(query, body))


def _is_dry_run(query: Json, body: Json) -> bool:
    return bool(query.get("dry_run") or body.get("dry_run"))


@routes.get(f"{PROJECT}/annotators", Permission.READ, query=PageQuery)
def list_annotators(slug: str, query: Json) -> Listing[RegisteredAnnotator]:
    """List annotators."""
    with get_store().get_snapshot(slug) as project:
        return annotators.list_annotators(project.projection, PageQuery.to_page(query))

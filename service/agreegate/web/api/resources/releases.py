from collections.abc import Iterable

from flask import Response

from agreegate.analysis.gate.scope import Scope
from agreegate.analysis.releases import dataset_card
from agreegate.analysis.releases.object_exports import COCO, CONLL
from agreegate.analysis.releases.results import BlockedRelease, ReleaseRecord, ReleaseSummary
from agreegate.core.exports import MEDIA_TYPES
from agreegate.core.fields import PageQuery
from agreegate.core.pagination import Json, Listing
from agreegate.services.accounts.tokens import Permission
from agreegate.services.releases import creation, repository
from agreegate.web.api.context import get_store
from agreegate.web.api.routing import PROJECT, Router, build_format_pattern, build_json_response
from agreegate.web.api.schemas.releases import BundleQuery, NewRelease, ObjectExportQuery
from agreegate.web.downloads import name_download

routes = Router("Releases", PROJECT)
_LABEL_TYPES = tuple(media_type.partition(";")[0] for media_type in MEDIA_TYPES.values())


@routes.post("/releases", Permission.MANAGE, body=NewRelease, response=ReleaseRecord, status=201, other_status=200)
def make_release(slug: str, body: Json) -> ReleaseRecord | Response:
    """Release the final labels, if the gate passes.

    Otherwise the status is 409, and the problem carries the gate's `verdict` and `checks`.
    """
    options = {name: body[name] for name in ("policy", "data_version", "seed", "idempotent") if name in body}
    try:
        return creation.make_release(get_store(), slug, body["name"], scope=Scope.from_query(body), **options)
    except repository.DuplicateReleaseError:
        if not body.get("idempotent"):
            raise
        return build_json_response(repository.get_release(get_store(), slug, body["name"]))


@routes.get("/releases", Permission.READ, query=PageQuery)
def list_releases(slug: str, query: Json) -> Listing[ReleaseSummary]:
    """List releases, newest first."""
    return repository.list_releases(get_store(), slug, PageQuery.to_page(query))


@routes.get("/blocked-releases", Permission.READ, query=PageQuery)
def list_blocked_releases(slug: str, query: Json) -> Listing[BlockedRelease]:
    """List attempts at a release that the gate blocked, newest first."""
    return repository.list_attempts(get_store(), slug, PageQuery.to_page(query))


@routes.get("/releases/<name>", Permission.READ)
def get_release(slug: str, name: str) -> ReleaseRecord:
    """Describe a release."""
    return repository.get_release(get_store(), slug, name)


@routes.get(f"/releases/<name>/labels.{build_format_pattern(MEDIA_TYPES)}", Permission.READ, response=_LABEL_TYPES)
def download_final_labels(slug: str, name: str, format: str) -> Response:
    """Download the final labels: item, question, label, basis and guideline."""
    release, file = repository.open_release(get_store(), slug, name), f"labels.{format}"
    response = _build_download(release.stream_labels(format), MEDIA_TYPES[format], slug, name, file)
    if file in release.record["files"]:
        response.content_length = release.record["files"][file]["bytes"]
    return response


@routes.get(f"/releases/<name>/labels.{COCO}", Permission.READ, query=ObjectExportQuery, response=("application/json",))
def download_coco(slug: str, name: str, query: Json) -> Response:
    """Download the final labels of a regions question as COCO."""
    return _download_objects(slug, name, COCO, "application/json", query.get("question"))


@routes.get(f"/releases/<name>/labels.{CONLL}", Permission.READ, query=ObjectExportQuery, response=("text/plain",))
def download_conll(slug: str, name: str, query: Json) -> Response:
    """Download the final labels of a spans question as CoNLL, with IOB2 tags."""
    return _download_objects(slug, name, CONLL, "text/plain; charset=utf-8", query.get("question"))


@routes.get("/releases/<name>/card.md", Permission.READ, response=("text/markdown",))
def download_card(slug: str, name: str) -> Response:
    """Download a section for a dataset card."""
    text = dataset_card.render_card(repository.open_release(get_store(), slug, name).record)
    return _build_download([text.encode()], "text/markdown; charset=utf-8", slug, name, "card.md")


@routes.get("/releases/<name>/bundle.zip", Permission.READ, query=BundleQuery, response=("application/zip",))
def download_bundle(slug: str, name: str, query: Json) -> Response:
    """Download the release with its evidence, for `agreegate verify`."""
    chunks = repository.open_release(get_store(), slug, name).stream_archive(query["annotator_ids"])
    return _build_download(chunks, "application/zip", slug, name, "bundle.zip")


def _download_objects(slug: str, name: str, format: str, media_type: str, question: str | None) -> Response:
    chunks = repository.open_release(get_store(), slug, name).stream_objects(format, question)
    return name_download(Response(chunks, content_type=media_type), slug, name, question, "labels", extension=format)


def _build_download(chunks: Iterable[bytes], media_type: str, slug: str, name: str, file: str) -> Response:
    stem, _, extension = file.partition(".")
    return name_download(Response(chunks, content_type=media_type), slug, name, stem, extension=extension)

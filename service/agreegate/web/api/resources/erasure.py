from marshmallow import Schema

from agreegate.core.fields import Name
from agreegate.core.pagination import Json
from agreegate.services import erasure
from agreegate.services.accounts.tokens import Permission
from agreegate.services.projects.results import ErasedAnnotator
from agreegate.web.api.context import get_store
from agreegate.web.api.routing import PROJECT, Router

routes = Router("Projects", PROJECT)


class AnnotatorId(Schema):
    id = Name(required=True)


@routes.post("/annotators/erase", Permission.MANAGE, body=AnnotatorId)
def erase_annotator(slug: str, body: Json) -> ErasedAnnotator:
    """Erase an annotator's identity permanently.

    Their labels stay under the random id that is returned.
    """
    return erasure.erase_annotator(get_store(), slug, body["id"])

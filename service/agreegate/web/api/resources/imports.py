from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from flask import request
from marshmallow import Schema, fields, validate
from werkzeug.formparser import FormDataParser

from agreegate.core import limits
from agreegate.core.errors import InvalidInputError
from agreegate.core.fields import Name, PageQuery, Zone, describe_field
from agreegate.core.messages import Message
from agreegate.core.pagination import Json, Listing
from agreegate.ingest.files.options import DATE_ORDERS, DECIMAL_MARKS, FORMATS, LAYOUTS, ReadOptions, get_upload_limit
from agreegate.services.accounts.tokens import Permission
from agreegate.services.labels import import_log, reverts
from agreegate.services.labels.imports import ImportMode, import_files
from agreegate.services.labels.results import ImportReceipt, ListedImport, RevertReceipt
from agreegate.web.api.context import get_principal, get_store
from agreegate.web.api.parsing import spool_upload
from agreegate.web.api.routing import PROJECT, Router
from agreegate.web.api.schemas.projects import DryRun, ImportRevert

routes = Router("Labels", PROJECT)
_FORM = "multipart/form-data"


class ImportQuery(Schema):
    format = fields.String(validate=validate.OneOf(FORMATS), **describe_field("Detected by default."))
    dry_run = fields.Boolean(load_default=False, **describe_field("Store nothing, and add a `preview`."))
    replace_text = fields.Boolean(
        **describe_field("Overwrite stored items' texts. By default a different text is 409.")
    )
    guideline = Name(**describe_field("For rows that name no version."))
    timezone = Zone(**describe_field("For times without an offset; by default UTC."))
    strata = fields.List(Name(), **describe_field("Columns that hold strata."))
    column = fields.List(
        Name(validate=validate.Regexp("[^:]+:", error=Message("Must be of the form field:header."))),
        **describe_field("`field:header`, for a column with a name of your own. `field:` leaves the field out."),
    )
    layout = fields.String(validate=validate.OneOf(LAYOUTS), **describe_field("Detected by default."))
    annotator_column = fields.List(Name(), **describe_field("The annotators of a wide table."))
    ignore_column = fields.List(Name(), **describe_field("Columns to leave out."))
    header = fields.List(Name(), **describe_field("Each column's name, if there is no header row."))
    model = fields.List(Name(), **describe_field("Annotators that are models. `judge@*` matches a prefix."))
    human = fields.List(Name(), **describe_field("Annotators that are distinct humans."))
    alias = fields.List(Name(), **describe_field("`old:new`, to read one annotator id as another."))
    recode = fields.List(Name(), **describe_field("`old:new`, to read one label as another."))
    keep_outliers = fields.Boolean(**describe_field("A number such as 99 on a short scale is a score."))
    annotator_per_file = fields.Boolean(**describe_field("Each tool export holds one annotator's labels."))
    annotator = Name(**describe_field("The annotator of a file's labels; by default taken from its name."))
    question = Name(**describe_field("For rows that name none; of a tool's questions, the one to read."))
    sheet = fields.List(Name(), **describe_field("By default, every sheet with labels."))
    date_order = fields.String(validate=validate.OneOf(DATE_ORDERS), **describe_field("For dates like 03/04/2026."))
    decimal = fields.String(validate=validate.OneOf(DECIMAL_MARKS), **describe_field("For numbers like 1,234."))
    encoding = Name(**describe_field("Detected by default."))
    missing = fields.List(Name(), **describe_field("Values that denote a missing label, such as NA."))
    keep_empty = fields.Boolean(**describe_field("In doccano and CVAT, an empty selection is a label."))
    skip_empty = fields.Boolean(**describe_field("In doccano, an example without spans has no label."))
    bounding_boxes = fields.Boolean(**describe_field("Read COCO segmentations and CVAT masks as their boxes."))


@routes.post("/imports", Permission.SEND, query=ImportQuery, body=("application/octet-stream", _FORM))
def import_labels(slug: str, query: Json) -> ImportReceipt:
    """Import files atomically.

    The body is one file, or a form with any number of them.
    """
    mode = pop_import_mode(slug, query)
    with _open_files(get_upload_limit(query.get("format"))) as files:
        return import_files(get_store(), slug, files, ReadOptions.from_parameters(query), mode)


@routes.get("/imports", Permission.READ, query=PageQuery)
def list_imports(slug: str, query: Json) -> Listing[ListedImport]:
    """List the imports, newest first."""
    with get_store().get_snapshot(slug) as project:
        return import_log.list_imports(project, PageQuery.to_page(query))


@routes.post("/imports/<int:id>/revert", Permission.MANAGE, query=DryRun, body=ImportRevert)
def revert_import(slug: str, id: int, query: Json, body: Json) -> RevertReceipt:
    """Leave the project as if an import had never happened, keeping every other write.

    It is 409 if the import is already reverted, or if later decisions froze its labels; `items` then lists their items.
    """
    body["dry_run"] = bool(query.get("dry_run") or body.get("dry_run"))
    return reverts.revert_import(get_store(), slug, id, reverts.RevertRequest(**body))


def pop_import_mode(slug: str, query: Json) -> ImportMode:
    """Remove from ``query`` the parameters that are not ReadOptions."""
    dry_run, replace_text = query.pop("dry_run", False), query.pop("replace_text", False)
    is_admin = get_principal().has_permission(Permission.MANAGE, slug)
    return ImportMode(dry_run=dry_run, replace_text=replace_text, is_admin=is_admin)


@contextmanager
def _open_files(limit: int) -> Iterator[list[tuple[str, IO[bytes]]]]:
    """Yield the name and content of each uploaded file. ``limit`` is the maximum size of the body."""
    with spool_upload(limit) as body, ExitStack() as stack:
        if request.mimetype != _FORM:
            yield [("", body)]
            return

        def create_stream(*_: object, **__: object) -> IO[bytes]:
            return stack.enter_context(SpooledTemporaryFile(limits.FORM_BYTES))

        parser = FormDataParser(create_stream, max_form_parts=limits.FILES, silent=False)
        try:
            with body:
                _, form, files = parser.parse(body, _FORM, request.content_length, request.mimetype_params)
        except ValueError:
            raise InvalidInputError("The body is not a valid multipart form.") from None
        if form or not files:
            raise InvalidInputError("The form must hold files, and nothing else. Options go in the query string.")
        yield [(file.filename or "", file.stream) for _, file in files.items(multi=True)]

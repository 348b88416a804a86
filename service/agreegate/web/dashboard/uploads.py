"""Reads an upload form: its files, its reading options and the roles chosen in its column mapper."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import IO

from flask import g, request
from marshmallow import fields, validate
from werkzeug.datastructures import MultiDict

from agreegate.core.errors import InvalidInputError, Problem
from agreegate.core.fields import Name
from agreegate.core.pagination import Json
from agreegate.core.previews import compute_digest, hash_stream, verify_digest
from agreegate.ingest.files.column_catalog import ColumnCatalog
from agreegate.ingest.files.options import ReadOptions
from agreegate.ingest.files.reader import read_files
from agreegate.ingest.files.upload_estimates import estimate_import_bytes
from agreegate.web.api.context import get_store
from agreegate.web.api.parsing import load_query
from agreegate.web.api.resources.imports import ImportQuery
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.i18n import gettext as _

_ITEM_ROLES = ("item", "text", "stratum", "group", "sample", "ignored")


class ReadOptionsQuery(ImportQuery):
    """Adds the options of a question, since a new project has no questions to define them."""

    class Meta:
        exclude = ("dry_run",)

    scale = fields.String()
    category = fields.List(Name())
    min_iou = fields.Float(validate=validate.Range(0, 1, min_inclusive=False))
    ignore_case = fields.Boolean()
    ignore_punctuation = fields.Boolean()
    parent = fields.List(Name())


@dataclass
class Upload:
    """A submitted upload form. Templates read it from ``g.upload``, so a rejected file still has a column mapper."""

    files: list[tuple[str, IO[bytes]]]  # on disk if they are large, so that a queued upload takes no memory
    options: ReadOptions
    roles: dict[str, str]  # by header; only those that the user chose
    replace_text: bool = False
    catalog: ColumnCatalog = field(default_factory=ColumnCatalog)
    preview: Mapping[str, object] | None = None
    digest: str | None = None

    def record_preview(self, preview: Mapping[str, object], confirmed_digest: str | None = None) -> None:
        """Keep ``preview`` for the page. Raise StalePreviewError if ``confirmed_digest`` is of another one."""
        shown = {name: value for name, value in preview.items() if name != "position"}
        options = replace(self.options, questions=())
        files = [(name, hash_stream(stream)) for name, stream in self.files]
        self.preview, self.digest = preview, compute_digest(files, options, self.replace_text, shown)
        verify_digest(confirmed_digest, self.digest)

    def admit_job(self) -> AbstractContextManager[None]:
        return get_store().heavy_jobs.admit_job(estimate_import_bytes(self.files, self.options.format))

    def list_role_options(self) -> list[tuple[str, str]]:
        names = {
            "item": _("Item"),
            "annotator": _("Annotator"),
            "label": _("Label"),
            "annotator_column": _("One annotator's labels"),
            "text": _("Text"),
            "stratum": _("Stratum"),
            "labeled_at": _("Time of labelling"),
            "gold": _("Gold label"),
            "question": _("Question"),
            "guideline": _("Guideline"),
            "trial": _("Trial"),
            "group": _("Group"),
            "sample": _("Sample"),
            "annotator_kind": _("Human or model"),
            "status": _("Status"),
            "ignored": _("Not used"),
        }
        return [(role, name) for role, name in names.items() if role in _ITEM_ROLES or not self.options.items_only]


def read_upload(prepare_options: Callable[[ReadOptions], ReadOptions] = lambda options: options) -> Upload:
    """Read the request's form into ``g.upload``. ``prepare_options`` adds the options that the form does not hold."""
    g.pop("upload", None)
    files = [(file.filename, file.stream) for file in request.files.getlist("files") if file.filename]
    if not files:
        raise InvalidInputError(_("Choose a file first."))
    pairs = zip(request.form.getlist("column_header"), request.form.getlist("column_role"), strict=False)
    roles = {header.replace("\r\n", "\n"): role for header, role in pairs if role}
    upload = g.upload = Upload(files, prepare_options(ReadOptions()), roles)
    try:
        query = _load_options_query(roles)
    except Problem:
        with suppress(Problem), upload.admit_job():
            read_files(files, upload.options, upload.catalog)  # for the mapper, which holds the chosen roles
        raise
    upload.replace_text = query.pop("replace_text", False)
    upload.options = prepare_options(ReadOptions.from_parameters(query))
    if "annotator_column" in roles.values():
        _add_detected_annotators(upload)
    if upload.options.items_only and "column_header" not in request.form:
        _select_stratum_candidates(upload)
    return upload


def _load_options_query(roles: dict[str, str]) -> Json:
    """Merge the form's option fields with its ``name=value`` lines, the syntax that error messages suggest."""
    lines = [line.strip("`").partition("=") for line in forms.read_lines("options")]
    options = [(name.strip(), value.strip()) for name, _equals, value in lines]
    options += [
        (name, value)
        for name in ("guideline", "question", "timezone", "strata", "replace_text")
        for value in request.form.getlist(name)
        if value
    ]
    options += [("model", pattern) for pattern in forms.read_lines("model")]
    return load_query(ReadOptionsQuery(), MultiDict(list(dict.fromkeys(options + _convert_roles(roles)))))


def _convert_roles(roles: dict[str, str]) -> list[tuple[str, str]]:
    """Return the query parameters of ``POST /imports`` that give each header in ``roles`` its role."""
    parameters, header_by_field = [], dict[str, str]()
    for header, role in roles.items():
        match role:
            case "stratum":
                parameters.append(("strata", header.removeprefix("stratum:")))
            case "annotator_column":
                parameters.append(("annotator_column", header))
            case "ignored":
                parameters.append(("ignore_column", header))
            case _:
                if (other := header_by_field.setdefault(role, header)) != header:
                    message = _("The columns %(a)s and %(b)s have the same role. Change one.", a=other, b=header)
                    raise InvalidInputError(message)
                parameters.append(("column", f"{role}:{header}"))
    return parameters


def _add_detected_annotators(upload: Upload) -> None:
    """``annotator_columns`` turns detection off, but choosing one column must not drop the other annotators."""
    options, chosen = upload.options, upload.options.annotator_columns
    # Detection needs two columns, so a single remaining one is found only together with the chosen ones.
    detected = _detect_annotators(upload, chosen) or _detect_annotators(upload, ())
    upload.options = replace(options, annotator_columns=tuple(dict.fromkeys((*detected, *chosen))))


def _detect_annotators(upload: Upload, ignored_headers: tuple[str, ...]) -> list[str]:
    catalog, ignore_columns = ColumnCatalog(), (*upload.options.ignore_columns, *ignored_headers)
    with upload.admit_job(), suppress(Problem):
        read_files(upload.files, replace(upload.options, annotator_columns=(), ignore_columns=ignore_columns), catalog)
    return [column["header"] for column in catalog.list_columns() if column["role"] == "annotator_column"]


def _select_stratum_candidates(upload: Upload) -> None:
    with upload.admit_job(), suppress(Problem):
        headers = read_files(upload.files, upload.options).stratum_candidates
        upload.roles |= dict.fromkeys(headers, "stratum")
        upload.options = replace(upload.options, strata=(*upload.options.strata, *headers))

"""The items whose final labels come from an earlier guideline version, as a spreadsheet to label under a later one."""

import numpy as np
from flask import Response

from agreegate.analysis.gate.scope import ResolvedScope, Scope
from agreegate.core import exports
from agreegate.core.fields import Name
from agreegate.core.pagination import Json
from agreegate.domain.projection import Projection
from agreegate.services.accounts.tokens import Permission
from agreegate.services.exporting import stream_export
from agreegate.services.items import describe_items
from agreegate.web.api.context import get_store
from agreegate.web.api.routing import build_format_pattern
from agreegate.web.api.schemas.gate import GateQuery
from agreegate.web.dashboard import forms
from agreegate.web.dashboard.routing import PROJECT_PATH, register_page, render_page
from agreegate.web.dashboard.urls import GATE_PARAMETERS, get_query_parameters
from agreegate.web.downloads import name_download

_LABELS_PER_ITEM = 2


class RelabelingQuery(GateQuery):
    guideline = Name(required=True)
    target = Name(required=True)


@register_page(f"{PROJECT_PATH}/relabel", Permission.READ)
def show_relabeling(slug: str) -> str:
    query = forms.parse_query(RelabelingQuery)
    with get_store().get_snapshot(slug) as project:
        project.projection.get_guideline_index(query["target"])  # raises for an unknown version
        item_count = len(_find_item_indices(project.projection, query))
    return render_page(
        "relabel.html", item_count=item_count, query=query, parameters=get_query_parameters(*GATE_PARAMETERS, "target")
    )


@register_page(f"{PROJECT_PATH}/relabel.{build_format_pattern(exports.MEDIA_TYPES)}", Permission.READ)
def download_relabeling(slug: str, format: str) -> Response:
    query = forms.parse_query(RelabelingQuery)
    with get_store().get_snapshot(slug) as project:
        target = project.projection.guidelines[project.projection.get_guideline_index(query["target"])]
        items = describe_items(project, _find_item_indices(project.projection, query))
    label_columns = [question.name for question in target.questions] if len(target.questions) > 1 else ["label"]
    blank_cells = [None] * (1 + len(label_columns))
    rows = (
        (item["item"], item["text"], *blank_cells, target.version) for item in items for _ in range(_LABELS_PER_ITEM)
    )
    chunks = stream_export(get_store(), slug, format, ("item", "text", "annotator", *label_columns, "guideline"), rows)
    response = Response(chunks, content_type=exports.MEDIA_TYPES[format])
    return name_download(response, slug, "relabel", target.version, extension=format)


def _find_item_indices(projection: Projection, query: Json) -> list[int]:
    resolved_scope = ResolvedScope(projection, Scope.from_query(query))
    is_final = np.zeros(len(projection.items), bool)
    for question_labels in resolved_scope.question_label_sets:
        is_final |= resolved_scope.get_final_mask(question_labels)
    return is_final.nonzero()[0].tolist()

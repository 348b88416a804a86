"""The OpenAPI document, and a page to browse it that needs no network."""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from flask import Blueprint, Response
from marshmallow import Schema, fields

from agreegate.core import fields as own
from agreegate.core.pagination import Json
from agreegate.web.api.routing import PREFIX, Operation, Router, build_json_response
from agreegate.web.security_headers import add_security_headers

_PATH_PART = re.compile(r"<(?:(\w+)(?:\((.*?)\))?:)?(\w+)>")
_NAME = {"type": ["string", "number"], "minLength": 1}
_FIELD_SCHEMAS: dict[type, Json] = {
    own.Name: _NAME,
    own.Time: {"type": "string", "examples": ["2026-03-02T09:00:00Z"]},
    own.Pair: {"type": "string", "pattern": ".:."},
    own.Strata: {"type": "object", "additionalProperties": _NAME},
    own.LabelValueField: {
        "type": ["string", "number", "array"],
        "items": {"type": ["string", "number", "array", "object"]},
    },
}
_PAGE = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Agreegate API</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="{PREFIX}/docs/assets/swagger-ui.css"><div id="api"></div>
<script src="{PREFIX}/docs/assets/swagger-ui-bundle.js"></script>
<script src="{PREFIX}/docs/start.js"></script></html>"""
_START = f'SwaggerUIBundle({{url: "{PREFIX}/openapi.json", dom_id: "#api", validatorUrl: null}});'


class ProblemDetails(Schema):
    title = fields.String()
    status = fields.Integer()
    detail = fields.String()
    errors = fields.List(
        fields.Dict(), **own.describe_field("Each has a `detail`, and a `pointer`, `line` or `parameter`.")
    )


def build_docs_blueprint(features: Sequence[Router]) -> Blueprint:
    assets = str(files("flask_swagger_ui") / "dist")
    blueprint = Blueprint("docs", __name__, assets, url_prefix=PREFIX, static_url_path="/docs/assets")
    blueprint.after_request(add_security_headers)
    get_document = cache(lambda: build_openapi_document(features))
    blueprint.add_url_rule("/openapi.json", "document", lambda: build_json_response(get_document()))
    blueprint.add_url_rule("/docs", "page", lambda: _PAGE)
    blueprint.add_url_rule("/docs/start.js", "start", lambda: Response(_START, mimetype="text/javascript"))
    return blueprint


def build_openapi_document(features: Sequence[Router]) -> Json:
    plugin = MarshmallowPlugin()
    spec = APISpec("Agreegate", version("agreegate"), "3.1.0", plugins=[plugin], security=[{"token": []}])
    spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    converter: Any = plugin.converter
    converter.add_attribute_function(_get_field_schema)
    response_schemas = _register_response_schemas(spec, features)
    for routes in features:
        for operation in routes.operations:
            path = _PATH_PART.sub(r"{\3}", operation.path)
            spec.path(
                path,
                operations={
                    operation.method.lower(): _describe_operation(operation, response_schemas) | {"tags": [routes.tag]}
                },
            )
    document = spec.to_dict()
    # Unknown fields are rejected in a request, but later versions may add to a response.
    requests = str([entry.get("requestBody") for path in document["paths"].values() for entry in path.values()])
    for name in set(schemas := document["components"]["schemas"]) - _find_referenced_schemas(requests, schemas):
        schemas[name].pop("additionalProperties", None)
    return document


def _register_response_schemas(spec: APISpec, features: Sequence[Router]) -> dict[Any, Json]:
    """Generate a component from each result type and the types in it. Returns the reference for each result type."""
    declared = dict.fromkeys(operation.response_type for routes in features for operation in routes.operations)
    types = [
        entry
        for entry in declared
        if entry and not isinstance(entry, tuple) and not (isinstance(entry, type) and issubclass(entry, Schema))
    ]
    # msgspec rejects a union of TypedDicts, so each alternative is generated on its own.
    alternatives = {entry: get_args(entry) if get_origin(entry) is Union else (entry,) for entry in types}
    types = list(dict.fromkeys(member for members in alternatives.values() for member in members))
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    _add_field_descriptions(types, components)
    for name, schema in components.items():
        spec.components.schema(name, schema)
    schemas: dict[Any, Json] = dict(zip(types, references, strict=True))
    return {
        entry: {"anyOf": [schemas[member] for member in members]} if len(members) > 1 else schemas[entry]
        for entry, members in alternatives.items()
    }


def _add_field_descriptions(types: Iterable[Any], components: dict[str, Json]) -> None:
    """Copy the text in each ``Annotated[T, "text"]`` field, so that result types need not import msgspec."""
    pending, visited = list(types), {}
    while pending:
        if id(node := pending.pop()) in visited:
            continue
        visited[id(node)] = node  # holds a reference, so that the id stays unique
        pending += [*get_args(node), get_origin(node), getattr(node, "__value__", None)]
        for name, hint in get_type_hints(node, include_extras=True).items() if is_typeddict(node) else ():
            pending.append(hint)
            hint = get_args(hint)[0] if get_origin(hint) is NotRequired else hint
            if get_origin(hint) is Annotated and node.__name__ in components:
                components[node.__name__]["properties"][name]["description"] = get_args(hint)[1]


def _find_referenced_schemas(text: str, schemas: Json) -> set[str]:
    names = set(re.findall(r"#/components/schemas/(\w+)", text))
    return names.union(*(_find_referenced_schemas(str(schemas[name]), schemas) for name in names))


def _get_field_schema(_: object, field: fields.Field[Any], **__: Any) -> Json:
    schema = _FIELD_SCHEMAS.get(type(field), {})
    if schema and field.allow_none:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        return schema | {"type": [*types, "null"]}
    return schema


def _describe_operation(operation: Operation, response_schemas: Mapping[Any, Json]) -> Json:
    summary, _, description = (inspect.getdoc(operation.view) or "").partition("\n\n")
    success: Json = {"description": "Done."}
    if (response_type := operation.response_type) in response_schemas:
        success["content"] = {"application/json": {"schema": response_schemas[response_type]}}
    elif response_type:
        success["content"] = _describe_content(response_type)
    document: Json = {
        "operationId": operation.view.__name__,
        "summary": summary,
        **({"security": []} if operation.is_anonymous else {}),
        "description": f"{description}\n\nNeeds the right to {operation.right}.".strip()
        if operation.right
        else description,
        "parameters": [_describe_path_parameter(*part) for part in _PATH_PART.findall(operation.path)],
        "responses": {
            str(operation.status if response_type else 204): success,
            **({str(operation.other_status): success} if operation.other_status else {}),
            "default": {
                "description": "A problem.",
                "content": {"application/problem+json": {"schema": ProblemDetails}},
            },
        },
    }
    if operation.query:
        document["parameters"].append({"in": "query", "schema": operation.query})
    if operation.body:
        document["requestBody"] = {"required": True, "content": _describe_content(operation.body)}
    return document


def _describe_content(schema: type[Schema] | tuple[str, ...]) -> Json:
    if isinstance(schema, type):
        return {"application/json": {"schema": schema}}
    return {kind: {"schema": {"type": "object"} if kind == "application/json" else {}} for kind in schema}


def _describe_path_parameter(converter: str, choices: str, name: str) -> Json:
    schema: Json = {"type": "integer", "minimum": 0} if converter == "int" else {"type": "string"}
    if converter == "any":
        schema["enum"] = re.findall(r"[\w.-]+", choices)
    return {"name": name, "in": "path", "required": True, "schema": schema}

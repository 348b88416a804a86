"""Request fields and query schemas that several endpoints share."""

from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

from marshmallow import Schema, ValidationError, fields, missing, validate

from agreegate.core import limits, timestamps
from agreegate.core.errors import TooLargeError
from agreegate.core.json_values import freeze_value
from agreegate.core.messages import Message
from agreegate.core.pagination import Json, Page
from agreegate.core.text import as_name, as_text

LARGEST_COUNT = 2**31 - 1


def convert_value[Value](convert: Callable[[Any], Value], value: Any) -> Value:
    try:
        return convert(value)
    except (ValueError, OverflowError) as error:
        raise ValidationError(str(error)) from error


class Name(fields.Field[str]):
    """An id or a category: text, or a number read as its text."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> str:
        return convert_value(as_name, value)


class Text(fields.String):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        return convert_value(as_text, super()._deserialize(value, *args, **kwargs))


class Time(fields.Field[int]):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> int:
        try:
            timestamp = timestamps.parse_iso(value)
            timestamps.to_datetime(timestamp)
        except TypeError, ValueError, OverflowError:
            raise ValidationError("Must be an ISO 8601 time from 1970 on, such as 2026-03-02T09:00:00Z.") from None
        return timestamp


class Zone(fields.String):
    """The name of a time zone."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        name = super()._deserialize(value, *args, **kwargs)
        try:
            ZoneInfo(name)
        except KeyError, ValueError, OSError:
            raise ValidationError("Must be a time zone's name, such as Asia/Shanghai.") from None
        return name


class Pair(fields.Field[tuple[str, str]]):
    """``key:value``, split at the first colon."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> tuple[str, str]:
        key, colon, stratum = str(value).partition(":")
        if not colon:
            raise ValidationError("Must be of the form key:value.")
        return convert_value(as_name, key), convert_value(as_name, stratum)


class Strata(fields.Field[dict[str, str]]):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> dict[str, str]:
        if not isinstance(value, dict) or len(value) > limits.STRATUM_KEYS:
            raise ValidationError(
                Message(t'Must be an object such as {{"source": "web"}}, of {limits.STRATUM_KEYS} keys at most.')
            )
        if any(":" in key for key in value):
            raise ValidationError("A stratum's key must not contain a colon.")
        return {convert_value(as_name, key): convert_value(as_name, stratum) for key, stratum in value.items()}


class StrataChoice(fields.Dict):
    """``{"batch": "7"}``, or ``{"batch": ["7", "8"]}`` for either. Loads as pairs of key and value."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        Strata().deserialize(dict.fromkeys(value, "any") if isinstance(value, dict) else value)
        if [] in value.values():
            raise ValidationError("A list of a key's values must not be empty.")
        return tuple(
            (as_name(key), convert_value(as_name, stratum))
            for key, values in value.items()
            for stratum in (values if isinstance(values, list) else [values])
        )


class LabelValueField(fields.Field[Any]):
    """Text, a number, or a list of categories, ties or objects. Its question validates it later."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if type(value) in (str, int, float):
            return value
        members = value if isinstance(value, list) else [value]
        is_object_list = members is value and all(type(member) is dict for member in members)
        if not is_object_list and any(
            type(scalar) not in (str, int, float)
            for member in members
            for scalar in (member if isinstance(member, list) else (member,))
        ):
            raise ValidationError("Must be text, a number, or a list of categories or objects.")
        try:
            return freeze_value(value)
        except TypeError:  # orjson's nesting limit
            raise ValidationError("An object is nested too deeply.") from None


class Rows(fields.List[Json]):
    """A long list of flat objects. Each field checks its own value, at a fraction of a nested schema's cost."""

    def __init__(self, schema: type[Schema], **options: Any) -> None:
        super().__init__(fields.Nested(schema), required=True, **options)
        self._fields = schema().load_fields
        # For a value other than None, ``deserialize`` adds nothing to ``_deserialize`` in these fields.
        self._converters: dict[str, Callable[..., Any]] = {
            name: field._deserialize
            for name, field in self._fields.items()
            if not (field.validators or field.pre_load or field.post_load or callable(field.load_default))
        }
        self._required = [name for name, field in self._fields.items() if field.required]
        self._computed = [name for name, field in self._fields.items() if callable(field.load_default)]

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> list[Json | None]:
        if not isinstance(value, list):
            raise ValidationError("Must be a list.")
        if len(value) > limits.BATCH_ROWS:
            raise TooLargeError(t"A batch can have at most {limits.BATCH_ROWS:,} rows. Send several, or import a file.")
        errors: dict[int, Any] = {}
        for index, row in enumerate(value):
            if row_errors := self._load_row(row):
                errors[index] = row_errors
                if len(errors) == limits.ERRORS_SHOWN:
                    break
        if errors:
            raise ValidationError(errors)
        return value

    def _load_row(self, row: Any) -> Any:
        if not isinstance(row, dict):
            return [Message("Must be an object.")]
        row_errors: Json = {name: ["Missing data for required field."] for name in self._required if name not in row}
        for name in self._computed:
            row.setdefault(name, missing)
        for name, cell in row.items():
            try:
                if cell is not None and name in self._converters:
                    row[name] = self._converters[name](cell, None, None)
                elif name in self._fields:
                    row[name] = self._fields[name].deserialize(cell)
                else:
                    raise ValidationError("Unknown field.")
            except ValidationError as error:
                row_errors[name] = error.messages
        return row_errors


def build_count_field(least: int = 0, most: int = LARGEST_COUNT, **options: Any) -> fields.Integer:
    return fields.Integer(validate=validate.Range(least, most), **options)


def describe_field(description: str) -> Json:
    """Options that describe a field in the OpenAPI document."""
    return {"metadata": {"description": description}}


class PageQuery(Schema):
    limit = build_count_field(1, limits.PAGE, load_default=Page.limit)
    cursor = build_count_field(load_default=0, **describe_field("The `next` of the previous page."))

    @staticmethod
    def to_page(query: Json) -> Page:
        return Page(query["limit"], query["cursor"])

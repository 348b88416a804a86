import pytest
from agreegate.core.errors import InvalidInputError
from agreegate.core.validation import load_document
from agreegate.web.dashboard.i18n import translate_message, use_language
from marshmallow import Schema, fields, validate


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        (fields.Integer(), "x", "必须是整数。"),
        (fields.Float(), "nan", "必须是有限的数字。"),
        (fields.String(), None, "此项不能为空。"),
        (fields.Float(validate=validate.Range(0.5, 0.9999)), 2, "必须在 0.5 到 0.9999 之间。"),
        (fields.Float(validate=validate.Range(0, 1, min_inclusive=False)), 0, "必须大于 0 且小于等于 1。"),
        (fields.Float(validate=validate.Range(1)), 0, "必须大于等于 1。"),
        (fields.String(validate=validate.Length(max=2)), "abc", "长度不能超过 2。"),
        (fields.List(fields.String(), validate=validate.Length(1, 50)), [], "数量必须在 1 到 50 之间。"),
        (fields.String(validate=validate.OneOf(["a", "{0}"])), "c", "必须是以下之一：a, {0}。"),
    ],
)
def test_a_built_in_message_keeps_its_english_text_and_is_translated(field, value, expected):
    schema = Schema.from_dict({"value": field})()
    with pytest.raises(InvalidInputError) as caught:
        load_document(schema, {"value": value})
    (error,) = caught.value.errors

    assert [error["detail"]] == schema.validate({"value": value})["value"]
    with use_language("zh"):
        assert translate_message(error["detail"]) == expected

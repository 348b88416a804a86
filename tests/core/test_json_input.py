import io
import json

import pytest
from agreegate.core import json_input, limits
from agreegate.core.errors import TooLargeError
from agreegate.core.json_input import iterate_json_array, parse_lenient_json

DOCUMENT = (
    '\ufeff [{"text": "标签 \\"[{\\\\", "flags": [true, null]},\n 1234567890.25e1, -Infinity, "\\ud83d", '
    '"\\ud83d\\ude00", 123456789012345678901234567890, 1e999, [] ]\n'
).encode()
ELEMENTS = [
    {"text": '标签 "[{\\', "flags": [True, None]},
    12345678902.5,
    None,
    "?",
    "😀",
    1.2345678901234568e29,
    None,
    [],
]


@pytest.mark.parametrize("window_chars", [1, 2, 3, 7, 20, 50, 1000])
def test_the_window_size_affects_no_element(monkeypatch, window_chars):
    monkeypatch.setattr(json_input, "_WINDOW_CHARS", window_chars)
    assert list(iterate_json_array(io.BytesIO(DOCUMENT))) == parse_lenient_json(DOCUMENT) == ELEMENTS


@pytest.mark.parametrize("ending", ["", "1", '"a', "{},", "{} {}]", '{"a": tru}]', "1] 2"])
def test_an_error_has_the_line_and_column_of_a_whole_parse(monkeypatch, ending):
    monkeypatch.setattr(json_input, "_WINDOW_CHARS", 5)
    text = "[" + '{"id": 1},\n' * 20 + '{"id": 2}, ' * 20 + ending
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(text)
    with pytest.raises(json.JSONDecodeError) as actual:
        list(iterate_json_array(io.BytesIO(text.encode())))
    assert (actual.value.lineno, actual.value.colno) == (expected.value.lineno, expected.value.colno)


def test_the_size_limit_applies_to_each_element(monkeypatch):
    monkeypatch.setattr(limits, "JSON_BYTES", 100)
    assert len(list(iterate_json_array(io.BytesIO(json.dumps(["x" * 50] * 50).encode())))) == 50
    with pytest.raises(TooLargeError):
        list(iterate_json_array(io.BytesIO(json.dumps(["x" * 150]).encode())))

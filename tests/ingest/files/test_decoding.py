import pytest
from agreegate.core.errors import InvalidInputError
from agreegate.ingest.files.decoding import convert_to_utf8


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "gb18030"])
def test_a_byte_order_mark_is_removed(encoding):
    assert convert_to_utf8("", "\ufeff好,差\r\n".encode(encoding), None)[0] == "好,差\n".encode()


@pytest.mark.parametrize("content", [b"a\n\x81\n\x8d,", b"\xef\xbb\xbfa\n\xe9,"])
def test_bytes_that_fit_no_candidate_never_reach_an_installed_detector(monkeypatch, content):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda _: pytest.fail("The detector was called."))

    assert convert_to_utf8("", content, None)[1] in ("cp1252", "latin-1")


def test_decoding_error_reports_its_line():
    with pytest.raises(InvalidInputError, match="`encoding=NAME`") as raised:
        convert_to_utf8("", b"a\n\xe9,", "utf-8")
    assert raised.value.errors[0]["line"] == 2

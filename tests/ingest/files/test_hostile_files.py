"""Any content is read or rejected, without a crash, a hang or unbounded memory use."""

import gzip
import io
import struct
import zipfile
from contextlib import suppress

import orjson
import pytest
from agreegate import offline
from agreegate.core import limits
from agreegate.core.errors import InvalidInputError, Problem, TooLargeError
from agreegate.ingest.file_projection import load_labels
from agreegate.ingest.files.options import LAYOUTS, ReadOptions
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.files import build_workbook, build_zip, get_read_error, read_labels, read_test_files

HEADER = "item,annotator,label,labeled_at,trial\n"
ROW = '{"item": 1, "annotator": "a", "label": "positive"}\n'
SHEET = {"Sheet1": [["item", "annotator", "label"], [1, "a", "positive"]]}


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "1\0,a,positive,,",
        HEADER + f"{'x' * 513},a,positive,,",
        HEADER + "1,a,positive,9999-12-31T23:59:59-23:00,",
        HEADER + "1,a,positive,0001-01-01,",
        HEADER + f"1,a,positive,,{'9' * 5000}",
        ROW + ROW.replace('"a"', '"\\ud800"'),
        ROW + ROW.replace('"positive"', "NaN"),
        ROW + ROW.replace("1", "1" * 30),
        ROW + ROW.replace("1", "[1]"),
        ROW + ROW.replace('"positive"', "[" * 100_000 + "]" * 100_000),
        ROW + "7",
    ],
    ids=lambda content: ascii(content[-30:]),
)
def test_invalid_value_is_rejected_with_its_line(content):
    assert [error["line"] for error in get_read_error(content).errors] == [2]


@pytest.mark.parametrize("cell", ["NaN", "inf", "1e999", "9" * 400])
def test_number_must_be_finite_and_bounded(cell):
    with pytest.raises(InvalidInputError):
        offline.agreement([(1, "a", cell)], scale="interval")


NO_LABELS = {
    "empty": b"",
    "blank lines": b"\n\n",
    "byte order mark": b"\xff\xfe",
    "binary": bytes(range(256)),
    "damaged zip": b"PK\3\4 and so on",
    "damaged xls": b"\xd0\xcf\x11\xe0 and so on",
    "empty list": b"[]",
    "header alone": HEADER,
    "comment above json": "# exported today\n" + ROW * 3,
    "zip in a zip": build_zip({"inner.xlsx": build_zip({"a.csv": HEADER})}),
    "cut workbook": build_workbook(SHEET)[:-200],
    "entity": '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><annotations>&b;</annotations>',
}


@pytest.mark.parametrize("kind", NO_LABELS)
def test_file_without_labels_is_rejected(kind):
    assert get_read_error(NO_LABELS[kind]).errors[0]["detail"]


def test_a_label_of_a_million_accents_is_rejected_as_too_long():
    with pytest.raises(InvalidInputError, match="512 characters"):
        offline.agreement([(1, "a", "e" + "\u0301\u0323" * 500_000)], categories=["x"])


def forge_declared_size(archive, size):
    at = archive.rindex(b"PK\1\2") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


@pytest.mark.parametrize("archive", [build_zip({"a.csv": HEADER}), build_workbook(SHEET)], ids=["zip", "workbook"])
def test_an_archive_that_unpacks_to_gigabytes_is_rejected_unopened(archive):
    with pytest.raises(TooLargeError, match="1,024 MiB"):
        read_test_files(forge_declared_size(archive, 3 * 2**30))


def test_a_gzip_file_that_unpacks_to_gigabytes_is_rejected():
    with pytest.raises(TooLargeError, match="1,024 MiB"):
        read_test_files(gzip.compress(bytes(4 * limits.MIB)) * 1000)


def test_an_archive_that_understates_its_size_is_not_unpacked_past_it():
    assert (
        "damaged"
        in get_read_error(forge_declared_size(build_zip({"a.csv": HEADER + "1,a,positive,,\n" * 100_000}), 100)).detail
    )


def test_cell_at_the_last_row_and_column_does_not_crash_the_process():
    with pytest.raises(TooLargeError, match="stray cells"):
        read_test_files(build_workbook(SHEET, lambda book: book.worksheets()[0].write("XFD1048576", "x")))


def test_workbook_with_distant_empty_formatted_cells_is_read():
    content = build_workbook(
        SHEET, lambda book: book.worksheets()[0].write_blank("XFD1048576", None, book.add_format({"bold": 1}))
    )
    assert zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml").count(b"XFD1048576") == 2
    assert read_labels(content) == {("1", "a"): "positive"}


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "\n" * (limits.FILE_ROWS + 1),
        ",x,y\nx,999999999,0\ny,0,1",
        HEADER[:-1] + ",a" * limits.FILE_COLUMNS,
        "a," * 9999 + '\n"x"' + "\n" * 100_000,
    ],
    ids=["rows", "counts", "columns", "cells"],
)
def test_a_table_past_a_limit_is_rejected(content):
    with pytest.raises(TooLargeError, match="at most"):
        read_test_files(content)


TOKENS = st.sampled_from(
    ["item", "annotator", "label", "labeled_at", "trial", "gold", "question", "guideline", "text", "strata", "id",
     "HITId", "WorkerId", "Answer.q", "_input_hash", "accept", "answer", "responses", "fields", "q.responses",
     "q.responses.users", "instance_id", "user_id", "labels", "Comments", "x", "y", "1", "2.0", "a|b", "[]", "", " ",
     '"', "\0", "²", "3/4/26", "9999-12-31"]
)  # fmt: skip
VALUES = st.recursive(
    TOKENS | st.none() | st.booleans() | st.floats() | st.integers(-(2**63), 2**63),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TOKENS, inner, max_size=3),
    max_leaves=4,
)
TABLES = st.builds(
    lambda header, rows: "\n".join(map(",".join, [header, *rows])),
    st.builds(
        list.__add__, st.sampled_from([[], ["item"], ["item", "annotator", "label"]]), st.lists(TOKENS, max_size=3)
    ),
    st.lists(st.lists(TOKENS, min_size=2, max_size=5), max_size=4),
)
RECORDS = st.lists(st.dictionaries(TOKENS, VALUES, max_size=6), max_size=3).map(orjson.dumps)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(TABLES | RECORDS, st.sampled_from([None, None, *LAYOUTS]))
@example(b"[{}]", "counts")
@example(b"item,label\n", "lists")
@example(b'[{"": null}]', "counts")
def test_any_file_yields_valid_names_or_an_error(content, layout):
    with suppress(Problem):
        result = read_test_files({"ana.txt": content}, questions=(), layout=layout)
        load_labels(result, ReadOptions())
        for names in (result.batch.item.values, result.batch.annotator.values):
            assert len(set(names)) == len(names)
            assert all(name.strip() and "\0" not in name for name in names)

"""Delimited files that span several of Arrow's blocks."""

import pytest
from agreegate.core import limits
from agreegate.core.errors import TooLargeError
from agreegate.core.timestamps import MISSING_TIMESTAMP, SECOND
from agreegate.ingest.files import delimited, fields

from tests.files import read_test_files

ROW_COUNT = 60_000
START_TIMESTAMP = 1_767_225_600 * SECOND  # 2026-01-01T00:00:00Z


def build_rows():
    """Return simulated rows. The last block introduces an annotator, and some times are blank."""
    return [
        (
            f"item-{index // 2:0140}",
            "cy" if index == ROW_COUNT - 1 else ("ana", "bo")[index % 2],
            index % 7 and index % 60,
        )
        for index in range(ROW_COUNT)
    ]


def format_rows(rows):
    lines = [
        f"{item},{name},positive,{f'2026-01-01T00:00:{second:02}Z' if second else ''}" for item, name, second in rows
    ]
    return "\n".join(["item,annotator,label,labeled_at", *lines])


def test_every_block_is_decoded_with_the_same_dictionary():
    rows = build_rows()
    content = format_rows(rows)
    assert len(content) > 8 * limits.MIB

    batch = read_test_files(content).batch

    items, annotators, seconds = map(list, zip(*rows, strict=True))
    assert (batch.item.to_list(), batch.annotator.to_list()) == (items, annotators)
    expected_times = [START_TIMESTAMP + second * SECOND if second else MISSING_TIMESTAMP for second in seconds]
    assert batch.labeled_at.tolist() == expected_times


@pytest.mark.parametrize(
    "irregular_line",
    ["", "\ufeffspam,7,ana,", "\ufefflabel,item,annotator,labeled_at", "spam,7,ana", '"two\nlines",7,ana,', ",7,ana,"],
)
def test_slices_of_any_size_give_the_same_batch(monkeypatch, irregular_line):
    lines = [f"spam,{index // 2 + 10},{('ana', 'bo')[index % 2]},2026-01-01T00:00:{index:02}Z" for index in range(12)]
    content = "\n".join(["label,item,annotator,labeled_at", *lines[:5], irregular_line, *lines[5:]])

    def read_columns():
        batch = read_test_files(content).batch
        columns = batch.item, batch.annotator, batch.label
        return [*(column.to_list() for column in columns), batch.labeled_at.tolist(), batch.line.tolist()]

    expected = read_columns()
    assert expected[0][-1] == "15"
    for slice_bytes in (0, 40, 100):
        monkeypatch.setattr(delimited, "_SLICE_BYTES", slice_bytes)
        assert read_columns() == expected


@pytest.mark.parametrize("ending", ["", "\n"])
def test_the_row_limit_counts_every_line(monkeypatch, ending):
    content = format_rows(build_rows()[:5000]) + ending
    monkeypatch.setattr(limits, "FILE_ROWS", 5000)
    assert len(read_test_files(content).batch) == 5000

    monkeypatch.setattr(limits, "FILE_ROWS", 4999)
    with pytest.raises(TooLargeError):
        read_test_files(content)


def test_a_slice_without_values_in_a_column_keeps_the_codes_of_the_others(monkeypatch):
    groups = [None, None, None, "g2", "g1", None, "g2", None, None, None]
    lines = [f"{index},ana,spam,{group or ''}" for index, group in enumerate(groups)]
    monkeypatch.setattr(delimited, "_SLICE_BYTES", 15)

    group = read_test_files("\n".join(["item,annotator,label,group", *lines])).batch.group

    assert (group.values, group.to_list()) == (["g2", "g1"], groups)


@pytest.mark.parametrize(
    ("cells", "expected_ids"),
    [
        (["1", "2", "3", "4", "5.0"], ["1", "2", "3", "4", "5"]),
        (["1.0", "2.0", "3", "4", "5"], ["1", "2", "3", "4", "5"]),
        (["1.0", "2.0", "3.0", "4.0", "4.5"], ["1.0", "2.0", "3.0", "4.0", "4.5"]),
        (["1", "2", "3", "4", "e\u0301"], ["1", "2", "3", "4", "\u00e9"]),
        (["1\u200b", "2", "3", "4", "5.0"], ["1", "2", "3", "4", "5"]),
    ],
)
def test_ids_are_normalized_across_validation_chunks(monkeypatch, cells, expected_ids):
    monkeypatch.setattr(fields, "_CHUNK_VALUES", 2)

    batch = read_test_files("item,annotator,label\n" + "".join(f"{cell},ana,spam\n" for cell in cells)).batch

    assert batch.item.to_list() == expected_ids

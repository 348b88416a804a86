"""``agreegate.agreement`` in a notebook."""

import subprocess
import sys

import agreegate
import krippendorff
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from agreegate.core.errors import InvalidInputError

RATINGS = np.array([[1, 2, 3, 3, 2, np.nan], [1, 2, 3, 4, 2, 1], [np.nan, 3, 3, 4, 2, 1]])
WIDE = pd.DataFrame(RATINGS.T, columns=["ana", "bo", "cy"])
LONG = WIDE.rename_axis("item").reset_index().melt("item", var_name="annotator", value_name="label")


def compute_alpha(data, **options):
    return agreegate.agreement(data, **options)["metrics"]["krippendorff_alpha"]["value"]


@pytest.mark.parametrize("scale", ["nominal", "ordinal", "interval"])
@pytest.mark.parametrize(
    "data",
    [WIDE, WIDE.rename_axis("item"), WIDE.astype("Int64"), LONG, LONG.astype("category"), LONG.to_dict("records"),
     LONG.to_dict("list"), list(LONG.itertuples(index=False, name=None)), pa.Table.from_pandas(LONG)],
    ids=["wide", "indexed", "nullable", "long", "categorical", "mappings", "columns", "triples", "arrow"],
)  # fmt: skip
def test_rows_and_frames_give_another_implementations_alpha(data, scale):
    assert compute_alpha(data, scale=scale) == pytest.approx(krippendorff.alpha(RATINGS, level_of_measurement=scale))


def test_a_crosstab_is_a_count_table():
    counts = pd.DataFrame([[20, 5], [10, 15]], index=["yes", "no"], columns=["yes", "no"])
    assert agreegate.agreement(counts)["metrics"]["cohen_kappa"]["value"] == pytest.approx(0.4)


def test_lists_make_a_question_multi_label_whatever_their_order():
    frame = pd.DataFrame({"item": [1, 1, 2, 2], "annotator": [*"abab"], "label": [["x", "y"], ["y", "x"], [], []]})
    report = agreegate.agreement(frame)
    assert (report["scale"], report["metrics"]["percent_agreement"]["value"]) == ("multilabel", 1)


@pytest.mark.parametrize("pair", [("Spam", "spam"), ("1.1", "1.10")])
def test_labels_that_may_or_may_not_be_one_category_need_the_categories(pair):
    rows = [(1, "a", pair[0]), (1, "b", pair[1]), (2, "a", "ham"), (2, "b", "ham")]
    with pytest.raises(InvalidInputError, match="categories="):
        compute_alpha(rows)
    assert compute_alpha(rows, categories=[pair[0], "ham"]) == 1
    assert compute_alpha(rows, categories=[*pair, "ham"]) < 1


def test_words_on_an_ordinal_scale_need_their_order():
    with pytest.raises(InvalidInputError, match="needs the order"):
        compute_alpha([(1, "a", "low"), (1, "b", "high")], scale="ordinal")


def test_versions_are_never_paired_and_the_newest_is_reported():
    rows = [
        {"item": 1, "annotator": annotator, "label": label, "guideline": version}
        for annotator, label, version in [("a", "x", "v10"), ("b", "x", "v10"), ("a", "y", "v9"), ("c", "x", "v9")]
    ]
    shares = {
        report["guideline"]: report["metrics"]["percent_agreement"]["value"]
        for report in (agreegate.agreement(rows), agreegate.agreement(rows, guideline="v9"))
    }
    assert list(shares.items()) == [("v10", 1), ("v9", 0)]


def test_agreement_is_a_documented_function_that_loads_no_server_library():
    code = """import pydoc, sys
from agreegate import agreement
assert "agreement(" in pydoc.render_doc(agreement, renderer=pydoc.plaintext) and type(agreement).__name__ == "function"
assert agreement([(1, "a", "x"), (1, "b", "x")])["items"] == 1
assert not {"flask", "sqlalchemy", "pandas"} & set(sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize(
    "matrix", [RATINGS, RATINGS.astype(object), RATINGS.astype(str), np.ma.masked_equal(np.nan_to_num(RATINGS), 0)]
)
def test_a_numpy_matrix_is_read_in_the_given_orientation(matrix):
    expected = pytest.approx(krippendorff.alpha(RATINGS, level_of_measurement="interval"))
    assert compute_alpha(matrix, layout="transposed", scale="interval") == expected
    assert compute_alpha(matrix.T, layout="wide", scale="interval") == expected
    with pytest.raises(InvalidInputError, match="`layout='wide'` for a row per item"):
        compute_alpha(matrix)


def test_errors_and_notes_name_real_keyword_arguments():
    rows = [(1, "ana", "low"), (1, "bo", "high"), (2, "ana", "NA"), (2, "bo", "N")]
    with pytest.raises(InvalidInputError, match=r"`categories=\['NAME', \.\.\.\]`"):
        compute_alpha(rows, scale="ordinal")
    assert any("`missing=['NA', ...]`" in note for note in agreegate.agreement(rows)["notes"])
    assert agreegate.agreement(rows, missing="NA")["not_counted"]["single_label_items"] == 1

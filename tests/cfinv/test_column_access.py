import math

import numpy as np
import pandas as pd
import pytest

from cfinv import CfinvError, read_table, write_table
from cfinv.columns import column, levels, numbers, texts


def one(cells, **attrs):
    frame = pd.DataFrame({"c": cells})
    frame.attrs = attrs
    return frame


def test_names_are_forgiving_but_never_guessed():
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=[" Review  Text", "y", "Y", 0])
    assert [column(frame, name).item() for name in ("review text", "y", "Y", "0")] == [1, 2, 3, 4]
    with pytest.raises(CfinvError, match="2 columns are named"):
        column(frame, "y ")
    with pytest.raises(CfinvError, match="did you mean.*choose from"):
        column(frame, "review_txt")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,341", 5, " 12 "], [1341, 5, 12]),
        (["1,341", "0,5"], [1.341, 0.5]),
        (["1.341,5", "2"], [1341.5, 2]),
        (["1,341.5", "1e-3"], [1341.5, 0.001]),
        (["1\N{NO-BREAK SPACE}341", "1'000", "\N{MINUS SIGN}2"], [1341, 1000, -2]),
        (["7%", "14.5 %"], [0.07, 0.145]),
        ([True, False], [1, 0]),
        (pd.array([1, 2], "Int64"), [1, 2]),
        (pd.Categorical(["1", "2.5"]), [1, 2.5]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert numbers(one(cells), "c").tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "3 of 5"], "data row 2: column 'c' holds '3 of 5'"),
        (["0.5", "0.25", "0,5"], "data row 3.*like the rest"),
        (["1", "", "NA"], r"data row 2: column 'c' is empty.*1 more"),
        ([1.0, math.inf], "holds inf"),
        ([[6, 7], [1, 2]], r"holds \[6, 7\]"),
        (pd.to_datetime(["2020-01-01"]), "data row 1"),
    ],
)
def test_what_is_not_a_number_is_named(cells, message):
    with pytest.raises(CfinvError, match=message):
        numbers(one(cells, file="t.csv"), "c")


@pytest.mark.parametrize("cell", ["1,341", "1.341"])
def test_among_semicolons_three_digits_after_a_mark_are_ambiguous(cell):
    with pytest.raises(CfinvError, match="decimals or thousands"):
        numbers(one([cell, "12"], separator=";"), "c")


def test_missing_cells_take_the_fill_that_is_given():
    assert numbers(one(["2", None, "n/a", ""]), "c", missing=0).tolist() == [2, 0, 0, 0]
    assert texts(one([" a ", None, "NA", 5]), "c", missing="") == ["a", "", "NA", "5"]
    with pytest.raises(CfinvError, match="row 1: column 'c' is empty"):
        texts(one(["a", " "]), "c")


@pytest.mark.parametrize(
    ("cells", "names", "codes"),
    [
        (["10", "2", "2.0", " 2"], ("2", "10"), [1, 0, 0, 0]),
        (["Yes", "no ", "YES", "1"], ("no", "Yes"), [1, 0, 1, 1]),
        ([True, False], ("False", "True"), [1, 0]),
        (["Tops", "dresses", "tops "], ("dresses", "Tops"), [1, 0, 1]),
        (["GOOD", "good", "good"], ("good",), [0, 0, 0]),
        (["NA", "EU", ""], ("EU", "NA"), [1, 0, -1]),
        (["NA", "1", "0"], ("0", "1"), [-1, 1, 0]),
        (["none", "1", "2"], ("1", "2", "none"), [2, 0, 1]),
        ([1.0, np.nan, -0.0, 0.0], ("0", "1"), [1, -1, 0, 0]),
        (pd.Categorical(["b", "a"], ["c", "b", "a"]), ("a", "b"), [1, 0]),
    ],
)
def test_levels(cells, names, codes):
    found = levels(one(cells), "c", allow_missing=True)
    assert (found.names, found.codes.tolist()) == (names, codes)


def test_the_positive_level_is_evident_or_asked_for():
    assert levels(one(["yes", "no"]), "c").positive(None, "--it") == 1
    assert levels(one(["yes", "no"]), "c").positive(0, "--it") == 0
    for cells in (["1", "2"], ["T", "C"], ["M", "F"]):
        with pytest.raises(CfinvError, match="say which one with --it"):
            levels(one(cells), "c").positive(None, "--it")


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_exports_keep_formulas_as_text(tmp_path, suffix):
    frame = pd.DataFrame({"=name": ["=1+1", " @SUM(A1)", "-2+3", "-2", 'a,"b"\r=c'], "n": [-1.5, 0, 1, 2, 3]})
    write_table(frame, tmp_path / f"t{suffix}")
    saved = read_table(tmp_path / f"t{suffix}")
    assert saved["'=name"].tolist() == ["'=1+1", "' @SUM(A1)", "'-2+3", "-2", 'a,"b"\r=c']
    assert numbers(saved, "n").tolist() == frame["n"].tolist()


def test_a_failed_export_leaves_the_earlier_file(tmp_path):
    write_table(one(["kept"]), tmp_path / "t.parquet")
    with pytest.raises((TypeError, ValueError)):
        write_table(one([1, "mixed"]), tmp_path / "t.parquet")
    assert texts(read_table(tmp_path / "t.parquet"), "c") == ["kept"] and len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("letters", ["FNT", "FN", "NT", "TY"])
def test_initials_that_are_not_one_answer_stay_apart(letters):
    found = levels(one(list(letters)), "c")
    assert found.names == tuple(letters) and found.numbers is None

import numpy as np
import pandas as pd
import pytest

from cfinv import CfinvError, TableFile, read_table
from cfinv.columns import levels
from cfinv.levels import check_same_rows, crossed, read_levels


@pytest.mark.parametrize(
    ("cells", "names", "merged"),
    [
        (["Male", "male", "Male", "F"], ("F", "Male"), {"male": "Male"}),
        (["1", "1", "1.0", "+2"], ("1", "2"), {"1.0": "1"}),
        (["poor", "poor", "poor.", "'poor'", "good"], ("good", "poor"), {"poor.": "poor", "'poor'": "poor"}),
        (["a", "b", "n/a", "?"], ("a", "b"), {"n/a": None, "?": None}),
        (["no", "No", "no", "maybe"], ("maybe", "no"), {"No": "no"}),
        (["007", "012"], ("007", "012"), {}),
        (["A", "A+", "A-", "C#", "<5", ">5"], ("<5", ">5", "A", "A+", "A-", "C#"), {}),
        (["site 1"] * 40 + ["site 2"], ("site 1", "site 2"), {}),
        (["Iran"] * 40 + ["Iraq"] * 5, ("Iran", "Iraq"), {}),
    ],
)
def test_one_reading_is_taken_and_its_merges_are_listed(cells, names, merged):
    found = read_levels(cells, "c")
    assert (found.names, found.merged) == (names, merged)
    assert all(repr(spelling) in found.notes[0] for spelling in merged)


@pytest.mark.parametrize(
    "cells",
    [
        ["Aa", "aa"],
        ["Aabb", "aabb"],
        ["type AA", "type Aa"],
        ["007", "7"],
        ["1.1", "1.10"],
        ["1e3", "1000"],
        ["poor", "good", "NA"],
        ["wild", "null"],
        ["good"] * 30 + ["goood"],
        ["female"] * 30 + ["femael"],
    ],
)
def test_two_readings_are_refused_until_the_levels_are_declared(cells):
    with pytest.raises(CfinvError, match="Categorical"):
        read_levels(cells, "c")
    found = read_levels(pd.Categorical(cells), "c")
    assert np.array(found.names)[found.codes].tolist() == cells


def test_na_is_a_region_among_regions_but_never_a_label_unasked():
    assert read_levels(["NA", "EU", "APAC"], "z").names == ("APAC", "EU", "NA")
    with pytest.raises(CfinvError, match="may mean unknown"):
        read_levels(["NA", "POS", "NEG"], "y", is_label=True)


@pytest.mark.parametrize("form", [np.array, lambda z: np.array(z, float), lambda z: list(map(str, z))])
def test_a_negative_number_is_a_level_unless_it_is_said_to_be_unknown(form):
    z = form([-1, 0, 1, -1, -9])
    assert read_levels(z, "z").codes.tolist() == [1, 2, 3, 1, 0]
    assert read_levels(z, "z", partial=True).codes.tolist() == [-1, 0, 1, -1, -1]


def test_a_table_file_settles_each_column_on_its_own(tmp_path):
    (tmp_path / "t.csv").write_text("y,g,z\npoor,Aa,-1\nNA,aa,0\ngood,aa,NA\n")
    frame = read_table(TableFile(tmp_path / "t.csv", missing={"Y": ["na"]}, categorical=["g"]))
    found = [levels(frame, name, allow_missing=True).codes.tolist() for name in "ygz"]
    assert found == [[1, -1, 0], [0, 1, 1], [0, 1, -1]]
    with pytest.raises(CfinvError, match="unknown column 'x'"):
        read_table(TableFile(tmp_path / "t.csv", categorical=["x"]))


def test_crossing_names_the_combinations_that_occur():
    both = crossed([read_levels(["b", "a", None, "b"], "s"), read_levels([1, 2, 1, 1], "t")])
    assert (both.column, both.names, both.codes.tolist()) == ("s / t", ("a / 2", "b / 1"), [1, 0, -1, 1])


def test_the_same_rows_in_two_orders_are_refused():
    z = pd.Series([0, 1, 1])
    check_same_rows(z=z[::-1], y=z[::-1], other=z.set_axis([5, 6, 7]), scores=[1, 2, 3])
    with pytest.raises(CfinvError, match="different orders"):
        check_same_rows(z=z, y=z[::-1])

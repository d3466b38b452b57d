"""``bounds`` reads every coding of its columns alike, and never guesses between two readings."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import estimators
import scm
from cfinv import CfinvError, TableFile
from tests.contracts.codings import BINARY_CODINGS, recoded, renamed, row_orders

#: Counts [g][x][y] of a trial and a survey that fit one population.
SURVEY = np.array([[[9, 3], [2, 6]], [[4, 4], [5, 7]], [[8, 1], [3, 3]]])
TRIAL = SURVEY + np.array([[[5, 3], [4, 8]], [[6, 6], [3, 5]], [[4, 2], [5, 4]]])
#: Within each genotype x changes nothing. Pooled, it seems to raise the risk by 91/110 - 19/110.
GENOTYPES = "g,x,y,count\n{0},0,0,90\n{0},0,1,10\n{0},1,0,9\n{0},1,1,1\n"
GENOTYPES += "{1},0,0,1\n{1},0,1,9\n{1},1,0,10\n{1},1,1,90\n"
COLUMNS = ["--cause", "x", "--effect", "y", "--count", "count", "--no-limits"]


def units(counts):
    return np.indices(counts.shape).reshape(counts.ndim, -1).repeat(counts.ravel(), axis=1)


def analyse(*tables, **options):
    return estimators.bounds(*tables, **{"cause": "x", "effect": "y", "limits": False} | options)


def frames(code):
    return [pd.DataFrame(dict(zip("gxy", code(*units(counts)), strict=True))) for counts in (TRIAL, SURVEY)]


def write(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize("coding", BINARY_CODINGS)
def test_every_coding_gives_the_bounds_of_the_counts(coding):
    yes = list(BINARY_CODINGS[coding](np.arange(2)))[1]
    tables = frames(lambda *columns: recoded(coding, *columns))
    found = analyse(*tables, covariates="g", treated=yes, outcome=yes, monotone=True)
    assert found.quantities == analyse(TRIAL, SURVEY, covariates="g", monotone=True).quantities


@settings(max_examples=6)
@given(st.data())
def test_names_and_order_of_levels_and_rows_change_neither_bounds_nor_limits(data):
    g, x, y = (data.draw(renamed(np.arange(levels))) for levels in SURVEY.shape)
    tables = frames(lambda *codes: (names[code] for names, code in zip((g, x, y), codes, strict=True)))
    shuffled = [table.iloc[data.draw(row_orders(len(table)))] for table in tables]
    options = {"covariates": "g", "limits": True, "confidence": 0.5}
    found = analyse(*shuffled, treated=x[1], outcome=y[1], **options)
    assert found.quantities == analyse(TRIAL, SURVEY, **options).quantities


def test_minus_one_and_one_are_not_taken_for_no_and_yes_unasked():
    with pytest.raises(CfinvError, match="levels -1, 1; say which one with treated="):
        analyse(*frames(lambda *columns: recoded("signed", *columns)))


@pytest.mark.parametrize("twins", [("Aa", "aa"), ("007", "7")])
def test_strata_that_may_differ_are_refused_until_they_are_declared(cli, tmp_path, twins):
    command = ["bounds", "--observational", write(tmp_path / "g.csv", GENOTYPES.format(*twins)), *COLUMNS]
    assert "--categorical 'g'" in cli(*command, "--adjust", "g").error
    ace = cli(*command, "--adjust", "g", "--categorical", "g", "--json").json["ace"]
    assert (ace["lower"], ace["upper"]) == ("0", "0")


@pytest.mark.parametrize("spellings", [("Male", "male"), ("1", "1.0"), ("poor", "poor.")])
def test_spellings_of_one_level_are_merged_and_listed(tmp_path, spellings):
    found = analyse(None, write(tmp_path / "g.csv", GENOTYPES.format(*spellings)), count="count", adjust="g")
    note = f"In 'g', read {spellings[1]!r} as {spellings[0]!r}."
    assert found.ace.lower == Fraction(91 - 19, 110)
    assert found.to_dict()["notes"] == [note] and note in str(found)


def test_spellings_are_compared_across_the_two_tables():
    def spelled(first, second):
        tables = frames(lambda *columns: columns)
        return [
            t.assign(g=np.array(["b", "c", name])[t.g])
            for t, name in zip(tables, (first, second), strict=True)
        ]

    merged = analyse(*spelled("Male", "male"), covariates="g")
    assert merged.quantities == analyse(TRIAL, SURVEY, covariates="g").quantities
    assert merged.notes == ("In 'g', read 'male' as 'Male'.",)
    with pytest.raises(CfinvError, match="'Aa' and 'aa', which may be one level or two"):
        analyse(*spelled("Aa", "aa"), covariates="g")


@pytest.mark.parametrize("as_units", [False, True])
def test_a_stray_spelling_is_never_a_third_level(as_units):
    def table(stray):
        cells = pd.DataFrame({"x": [0, 0, 1, 1, 1], "y": ["good", "poor", "good", "poor", stray]})
        counts = [60, 40, 30, 69, 1]
        return cells.loc[cells.index.repeat(counts)] if as_units else cells.assign(n=counts)

    options = {"outcome": "poor", "count": None if as_units else "n"}
    assert analyse(table("poor."), **options).ace.lower == Fraction(70 - 40, 100)
    with pytest.raises(CfinvError, match="'poorr' and 'poor'"):
        analyse(table("poorr"), **options)


@pytest.mark.parametrize("twins", [("Aa", "aa"), ("007", "7")])
def test_declared_twins_stay_apart_in_events_and_witnesses(twins):
    cells = pd.DataFrame({"x": pd.Categorical(np.repeat(twins, 2)), "y": [0, 1] * 2, "n": [9, 1, 3, 7]})
    for level, risk in zip(twins, (1, 7), strict=True):
        assert analyse(cells, count="n", event=f"Y({level})=1").event.lower == Fraction(risk, 10)
    model = analyse(cells, count="n", treated=twins[1]).witness("pns", "lower")
    assert isinstance(model, scm.SCM) and len(model.domains["X"]) == 2


def test_rows_marked_as_unknown_are_left_out_and_counted(cli, tmp_path):
    clean = "x,y,count\n0,alive,60\n0,dead,40\n1,alive,30\n1,dead,70\n"
    command = ["bounds", *COLUMNS, "--outcome", "dead", "--experimental"]
    for mark in ("NA", "?", ""):
        path = write(tmp_path / "t.csv", f"{clean}1,{mark},12\n")
        assert f"--missing 'y={mark}'" in cli(*command, path).error
        found = cli(*command, path, "--missing", f"y={mark}", "--json").json
        assert (found["ace"]["lower"], found["units"]) == ("3/10", {"experimental": 200})
        assert any("at random. They are left out; there are 12." in said for said in found["assumptions"])
    assert "no units" in cli(*command, path, "--missing", "x=0", "--missing", "x=1").error
    assert "COL=VALUE" in cli(*command, path, "--missing", "y").error


def test_a_settled_column_may_be_in_one_table_only(tmp_path):
    trial = write(tmp_path / "trial.csv", "x,y,count\n0,0,5\n0,1,5\n1,0,5\n1,1,5\n")
    survey = write(
        tmp_path / "survey.csv", GENOTYPES.format("Aa", "aa").replace(",90", ",9") + "NA,1,1,500\n"
    )

    def settled(**options):
        return analyse(
            TableFile(trial, **options), TableFile(survey, **options), count="count", instrument="g"
        )

    found = settled(missing={"g": ["NA"]}, categorical=["g"])
    counts = [[[9, 10], [9, 1]], [[1, 9], [10, 9]]]
    assert found.quantities == analyse([[5, 5], [5, 5]], counts, instrument="g").quantities
    with pytest.raises(CfinvError, match="no table has the doubtful column 'gene'"):
        settled(missing={"g": ["NA"]}, categorical=["g", "gene"])

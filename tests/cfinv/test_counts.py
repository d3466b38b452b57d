"""Tables of counts are told from tables of units, and their totals are not counted twice."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cfinv import CfinvError, read_table
from cfinv.counts import read_amounts

FAULTS = Path(__file__).parents[1] / "faults"
TRIAL = ("--cause", "drug", "--effect", "died")
SITES = pd.read_csv(FAULTS / "total_unused.csv")[:8].assign(count=[90, 10, 80, 20, 70, 35, 61, 9])


def table(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n")), dtype=str, keep_default_na=False)


def with_totals(over, name="Both"):
    sums = SITES.groupby([c for c in ("site", "drug", "died") if c not in over])["count"].sum().reset_index()
    return pd.concat([SITES, sums.assign(**dict.fromkeys(over, name))], ignore_index=True)


@pytest.mark.parametrize(
    "frame",
    [
        with_totals(["site"]),
        with_totals(["site"], ""),
        with_totals(["died"], "9"),
        with_totals(["drug", "died"]),
        with_totals(["site"]).assign(pct=lambda t: t["count"] / 7, row=lambda t: t.index),
        pd.concat([SITES, pd.DataFrame([["Gesamt", "alle", "alle", 375]], columns=SITES.columns)]),
        pd.read_csv(FAULTS / "total_unused.csv"),
    ],
)
def test_totals_show_in_the_sums_whatever_they_are_called(frame):
    with pytest.raises(CfinvError, match="count units twice"):
        read_amounts(frame, ["drug", "died"], count="count")


def test_tables_without_totals_are_read_as_they_are():
    rng = np.random.default_rng(0)
    grid = pd.MultiIndex.from_product([range(3), range(2), range(2)], names=["site", "drug", "died"])
    for _ in range(100):
        frame = grid.to_frame(index=False).assign(count=rng.integers(0, 12, 12) + 1)
        assert read_amounts(frame, ["drug", "died"], count="count")[0].tolist() == frame["count"].tolist()
    declared = with_totals(["site"]).astype({"site": "category"})
    assert read_amounts(declared, ["drug", "died"], count="count")[0].sum() == 750


@pytest.mark.parametrize(
    "frame",
    [
        pd.read_csv(FAULTS / "patients_site.csv"),
        SITES.rename(columns={"count": "Anzahl"}).assign(
            pct=lambda t: t.Anzahl / 3.75, row=lambda t: t.index
        ),
        SITES.rename(columns={"count": "people"}).assign(site=[2019] * 4 + [2023] * 4),
        SITES.assign(share=SITES["count"] / 375).drop(columns="count"),
        table("drug,died,N no,no,5 no,yes,5 yes,no,5"),
        SITES.drop(columns="site").rename(columns={"count": "Freq"}),
    ],
)
def test_a_table_of_counts_is_not_taken_for_a_few_people(frame):
    with pytest.raises(CfinvError, match="seems to count units"):
        read_amounts(frame, ["drug", "died"])
    assert read_amounts(frame, ["drug", "died"], count=1)[0].sum() == len(frame)


@pytest.mark.parametrize("sizes", [[90, 10, 80, 20], [0.45, 0.05, 0.4, 0.1]])
def test_counts_or_shares_are_not_taken_for_the_weights_of_a_few_people(sizes):
    frame = table("drug,died no,no no,yes yes,no yes,yes").assign(size=sizes)
    with pytest.raises(CfinvError, match="pass count='size' in place of weight="):
        read_amounts(frame, ["drug", "died"], weight="size")
    counts, weights = read_amounts(frame, ["drug", "died"], count=1, weight="size")
    assert counts.tolist() == [1] * 4 and weights.tolist() == sizes


@pytest.mark.parametrize("rows", [12, 40, 1000])
def test_people_with_other_numbers_are_people(rows):
    rng = np.random.default_rng(0)
    for _ in range(20):
        columns = {
            name: rng.integers(size, size=rows) for name, size in [("drug", 2), ("died", 2), ("age", 90)]
        }
        frame = pd.DataFrame(columns).assign(id=range(rows), n=rng.integers(4, size=rows) * (rows > 12))
        assert read_amounts(frame[[*columns, "id"]], ["drug", "died"])[0].sum() == rows
        assert read_amounts(frame[[*columns]], ["drug", "died"], weight="age")[0].sum() == rows


@pytest.mark.parametrize("counts", ["2.000 500 3.000 250", "2.000 1.000 3.000 4.000", "1.341 20 30 40"])
def test_a_point_that_may_mark_thousands_is_refused(counts):
    frame = table("drug,died no,no no,yes yes,no yes,yes").assign(count=counts.split())
    with pytest.raises(CfinvError, match="thousands"):
        read_amounts(frame, ["drug", "died"], count="count")
    plain = frame.assign(count=["2000.000", "500.000", "3.000", "250.000"])
    assert read_amounts(plain, ["drug", "died"], count="count")[0].tolist() == [2000, 500, 3, 250]


def test_the_command_refuses_each_and_names_the_option(cli):
    strata = ("--cause", "x", "--effect", "y", "--count", "count", "--adjust", "g")
    assert "'All'" in cli("bounds", "--observational", FAULTS / "all_rows.csv", *strata).error
    assert "--count patients" in cli("bounds", "--experimental", FAULTS / "patients_site.csv", *TRIAL).error
    assert (
        "'2.000'" in cli("bounds", "--experimental", FAULTS / "points.csv", *TRIAL, "--count", "count").error
    )


def test_a_table_without_the_weights_is_named_and_a_twin_column_is_refused(cli, tmp_path):
    command = ("bounds", "--observational", FAULTS / "weights_survey.csv", *TRIAL, "--weight", "wt")
    assert "'weight'" in cli(*command, "--experimental", FAULTS / "weights_trial.csv").error
    read_table(FAULTS / "weights_trial.csv", ["drug", "died"]).to_csv(tmp_path / "t.csv", index=False)
    said = cli(*command, "--experimental", tmp_path / "t.csv", "--json").json["assumptions"]
    assert any("experimental rows are not weighted" in sentence for sentence in said)


def test_the_levels_that_count_against_the_outcome_are_named(cli, tmp_path):
    table("drug,died 0,no 0,yes 1,no 1,yes 1,Refused").to_csv(path := tmp_path / "t.csv", index=False)
    said = cli("bounds", "--experimental", path, *TRIAL, "--outcome", "yes", "--json").json["assumptions"]
    assert any("counts as not yes" in sentence and "Refused" in sentence for sentence in said)

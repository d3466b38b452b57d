"""How a graph's marks, levels and tables are read, and what the result then tells its reader."""

import os
from fractions import Fraction

import numpy as np
import pytest

from cfinv import CfinvError
from estimators import ContradictionError, bounds
from estimators.partial_id.graph.solvers.scip import TimeBudget
from tests.estimators.partial_id.test_graph_bounds import FRONT_DOOR, XY, ends, table

CELLS = [[30, 10], [10, 30]]
SELECTING = "X -> Y, {X Y} -> C"
EFFECT = {"query": "ate(X, Y)", "count": "n", "limits": False}


@pytest.mark.parametrize("level", [0, "no", 2, "admitted"])
def test_a_marked_column_selects_at_its_only_level(level):
    rows = table(CELLS, "XY").assign(C=level)
    found = bounds(
        observational=rows, **EFFECT, graph=f"{SELECTING}, C [selected]", selected_share=np.float64(0.5)
    )
    # The unseen half of the population adds a quarter to each of the two cells that raise the effect.
    assert found.query.upper == pytest.approx(1 - 2 * (1 / 16) / (1 / 2), abs=1e-5)
    assert found.query.lower < 0 and not found.query.identified
    assert f"holds only units with C={level}" in " ".join(found.assumptions)
    with pytest.raises(CfinvError, match=rf"C is {level} in every row.*C \[selected\]"):
        bounds(observational=rows, **EFFECT, graph=SELECTING)


@pytest.mark.parametrize(
    ("graph", "column", "note"),
    [
        ("X -> Y -> C, C [selected]", [0, 1, 0, 1], "its column varies"),
        ("X -> Y, C -> {X Y}, C [latent]", [0, 1, 1, 0], "The column C is not used"),
        ("X -> C -> Y, X -> Y", 1, "C is 1 in every row"),
        ("X -> Y, X -> C", 1, "selected_share="),
        ("Y -> X", 1, "no directed path from X to Y"),
    ],
)
def test_a_reading_that_may_surprise_is_stated(graph, column, note):
    options = {"observational": table(CELLS, "XY").assign(C=column), "limits": False, "seconds": 0.01}
    assert note in " ".join(bounds(**options, **XY, graph=graph).notes)
    assert not bounds(**options, **XY, graph="X -> Y").notes


def test_named_levels_take_their_order_from_the_user(cli, tmp_path):
    rows = table([[[40, 10], [20, 10], [5, 15]], [[10, 5], [15, 20], [10, 40]]], "XMY")
    named = rows.assign(M=rows.M.map({0: "low", 1: "mid", 2: "high"}))
    options = XY | {"graph": FRONT_DOOR, "increasing": "X -> M", "limits": False}
    numbered = bounds(observational=rows, **options)
    assert ends(bounds(observational=named, **options, order={"M": ["low", "mid", "high"]})) == ends(numbered)
    with pytest.raises(ContradictionError):
        bounds(observational=named, **options, order={"M": ["high", "mid", "low"]})
    for order, message in [
        (None, "from the lowest in order="),
        ({"M": ["low", "high"]}, "each level"),
        ({"X": [1, 0]}, "of their own"),
    ]:
        with pytest.raises(CfinvError, match=message):
            bounds(observational=named, **options, order=order)
    named.to_csv(file := tmp_path / "doses.csv", index=False)
    asked = [
        "--observational",
        file,
        "--count",
        "n",
        "--cause",
        "X",
        "--effect",
        "Y",
        "--no-limits",
        "--json",
    ]
    found = cli(
        "bounds", *asked, "--graph", FRONT_DOOR, "--increasing", "X -> M", "--order", "m=low,mid,high"
    )
    assert Fraction(found.json["pns"]["upper"]) == numbered.pns.upper


def test_rounded_percentages_fit_as_rounded_shares_do():
    exact = np.einsum("z,zx,xy->zxy", [1 / 3, 2 / 3], [[0.7, 0.3], [0.2, 0.8]], [[0.65, 0.35], [0.15, 0.85]])
    found = bounds(observational=table((100 * exact).round(1), "ZXY"), **XY, graph="Z -> X -> Y")
    assert found.ace.lower == pytest.approx(0.5, abs=0.003) and "rounding" in found.notes[0]
    exact[0, 0] = exact[0, 0, ::-1].copy()
    with pytest.raises(ContradictionError, match="give its counts"):
        bounds(observational=table((100 * exact).round(1), "ZXY"), **XY, graph="Z -> X -> Y")


def test_bounds_of_a_nearby_table_claim_nothing_of_the_tables_given():
    survey = table([[[32, 6], [2, 4]], [[3, 2], [4, 34]]], "XMY")
    found = bounds(table([[700, 300], [350, 650]], "XY"), survey, **XY, graph=FRONT_DOOR, limits=False)
    text = " ".join(str(found).split())
    assert "The bounds do not use those shares" in text and "fits the nearby table" in text
    assert not any(claim in text for claim in ("fits the tables", "Models attain", "As fractions"))


def test_a_share_that_is_text_is_refused():
    with pytest.raises(CfinvError, match="between 0 and 1"):
        bounds(observational=table(CELLS, "XY"), **XY, graph="X -> Y", selected_share="1/2")


def test_the_global_solver_prints_nothing(capfd):
    import pyscipopt

    def too_strict():
        model = pyscipopt.Model()
        model.hideOutput()
        model.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
        model.setParam("numerics/feastol", 1e-12)
        x, y = model.addVar(ub=1), model.addVar(ub=1)
        model.addCons(x + y >= 1)
        model.setObjective(x + 2 * y)
        return model

    too_strict().optimize()
    assert any(capfd.readouterr())
    TimeBudget(5, 1).run(too_strict())
    os.write(2, b"restored")
    assert tuple(capfd.readouterr()) == ("", "restored")


def test_a_page_draws_the_graph_with_its_cause_and_effect():
    found = bounds(
        observational=table(CELLS, "XY"), count="n", graph="X -> Y, X <-> Y", cause="X", effect="Y"
    )
    shown = {text.get_text() for text in found.figures()[-1].axes[0].texts}
    assert {"X\n(cause)", "Y\n(effect)"} <= shown and any("unobserved" in each for each in shown)

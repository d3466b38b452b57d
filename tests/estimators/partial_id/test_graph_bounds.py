"""Bounds on a graph, against published values, closed forms, a plain linear program and the other designs."""

import importlib.util
import random
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import scm
from cfinv import CfinvError, LimitError
from cfinv.errors import MissingExtraError
from estimators import ContradictionError, bounds
from tests.estimators.partial_id.graph_models import counts, random_model

ROOT = Path(__file__).parents[3]
INSTRUMENT, FRONT_DOOR = "Z -> X -> Y, X <-> Y", "X -> M -> Y, X <-> Y"
XY = {"cause": "X", "effect": "Y", "count": "n"}
LEVELS = {"treated": 1, "untreated": 0, "outcome": 1}


def table(cells, names):
    cells = np.asarray(cells)
    return pd.DataFrame([[*at, cells[at]] for at in np.ndindex(cells.shape)], columns=[*names, "n"])


def model_of(seed, names, edges, hidden=(), **sizes):
    return random_model(random.Random(seed), names, edges.split(), hidden, sizes)


def ends(found):
    return {name: (bound.lower, bound.upper) for name, bound in found.quantities.items()}


@pytest.mark.parametrize(
    ("file", "graph", "options", "published", "digits"),
    [
        ("iv", INSTRUMENT, {}, (-0.550239, -0.145971), 6),
        ("selection_obsqty", "X -> Y -> S, X <-> Y", {}, (-0.50, 0.64), 2),
        (
            "measurement_error",
            "X -> Y -> S, Y <-> S",
            {"unobserved": {"Y": [0, 1]}, "increasing": "Y -> S"},
            (-0.62, 1),
            2,
        ),
    ],
)
def test_the_tables_of_autobounds(real_data, file, graph, options, published, digits):
    data = real_data / "graph_bounds" / f"{file}.csv"
    found = bounds(observational=data, graph=graph, query="ate(X, Y)", count="prob", **options).query
    assert (round(float(found.lower), digits), round(float(found.upper), digits)) == published
    assert found.sharp


@pytest.mark.parametrize(
    ("graph", "names", "design", "has_trial"),
    [
        ("X -> Y, X <-> Y", "XY", {}, True),
        ("X -> Y", "XY", {"exogenous": True}, False),
        (INSTRUMENT, "ZXY", {"instrument": "Z"}, False),
        ("C -> X -> Y, C -> Y", "CXY", {"adjust": "C"}, False),
        ("C -> X -> Y, C -> Y, X <-> Y", "CXY", {"covariates": "C"}, True),
    ],
)
@pytest.mark.parametrize("size", [2, 3])
def test_each_design_is_a_special_case(graph, names, design, has_trial, size):
    edges = " ".join(a + b for a, b in ("XY", "ZX", "CX", "CY") if a in names)
    model = model_of(size, names, edges, ["XY"] * ("<->" in graph), Y=size, C=size, Z=size)
    data = {"observational": counts(model, list(names))}
    if has_trial:
        data["experimental"] = counts(model, list(names), trial=True)
    options = XY | LEVELS | {"event": "Y1>Y0", "given": "X=1", "limits": False}
    options["payoffs"] = {"complier": 5, "always": -1, "never": 0.5, "defier": -7}
    on_graph = bounds(**data, **options, graph=graph)
    assert ends(on_graph) == ends(bounds(**data, **options, **design))
    assert all(bound.sharp and not bound.rounded for bound in on_graph.quantities.values())


@pytest.mark.parametrize("outcome", ["ill", "well"])
def test_monotonicity_follows_the_chosen_levels(outcome):
    rows = table([[[30, 10], [10, 30]], [[20, 20], [5, 45]]], "CXY")
    rows["Y"] = rows.Y.map({1: outcome, 0: {"ill": "well", "well": "ill"}[outcome]})
    options = XY | {"observational": rows, "outcome": outcome, "monotone": True, "limits": False}
    found = bounds(**options, graph="C -> X -> Y, C -> Y")
    assert ends(found) == ends(bounds(**options, adjust="C"))
    assert found.pns.identified and found.harm.upper == 0


def test_a_decreasing_edge_and_monotonicity_over_two_paths():
    rows = table([[10, 30], [30, 10]], "XY")
    found = bounds(observational=rows, **XY, graph="X -> Y", decreasing="X -> Y")
    assert (found.pns.upper, found.harm.lower) == (0, Fraction(1, 2))
    with pytest.raises(ContradictionError, match="and monotonicity"):
        bounds(observational=rows, **XY, graph="X -> Y", increasing="X -> Y")
    rows = table([[[30, 10], [10, 10]], [[10, 10], [10, 30]]], "XMY")
    options = XY | {"graph": "X -> M -> Y, X -> Y", "limits": False}
    assert bounds(observational=rows, **options).harm.upper > 0.3
    found = bounds(observational=rows, **options, monotone=True)
    assert [found.pns.lower, found.pns.upper] == pytest.approx([40 / 60 - 20 / 60] * 2, abs=1e-5)


def test_attaining_models_obey_monotone_edges():
    rows = table([[[60, 20], [10, 30]], [[15, 15], [20, 70]]], "ZXY")
    found = bounds(observational=rows, **XY, graph=INSTRUMENT, increasing="Z -> X -> Y", limits=False)
    assert found.ace.lower > bounds(observational=rows, **XY, graph=INSTRUMENT, limits=False).ace.lower
    for end in ("lower", "upper"):
        witness = found.witness("ace", end)
        assert witness.probability("X(Z=1) < X(Z=0) or Y(X=1) < Y(X=0)") == 0
        assert witness.distribution(list("ZXY")) == {
            tuple(row[:3]): Fraction(row[3], 240) for row in rows.to_numpy().tolist()
        }
        assert witness.expectation("ate(X, Y)") == getattr(found.ace, end)


def test_two_instruments_and_a_mediator_against_all_5184_types():
    model = model_of(0, "ABXMY", "AX BX XM XY MY", ["XMY"], Y=3)
    rows = counts(model, list("ABXMY"))
    graph = "A -> X, B -> X -> M -> Y, X -> Y, X <-> M, M <-> Y, X <-> Y"
    found = bounds(
        observational=rows, graph=graph, query="nde(X, Y, through=M)", count="n", limits=False
    ).query
    types = np.array(list(product(*[range(2)] * 6, *[range(3)] * 4)))
    x, m, y, every = types[:, :4], types[:, 4:6], types[:, 6:], np.arange(len(types))
    members = []
    for a, b, *cell in rows.iloc[:, :5].to_numpy():
        took = x[:, 2 * a + b]
        members.append((np.c_[took, m[every, took], y[every, 2 * took + m[every, took]]] == cell).all(axis=1))
    shares = (rows.n / rows.groupby(["A", "B"]).n.transform("sum")).to_numpy(float)
    cost = y[every, 2 + m[:, 0]] - y[every, m[:, 0]]
    wanted = [sign * linprog(sign * cost, A_eq=1.0 * np.array(members), b_eq=shares).fun for sign in (1, -1)]
    assert len(types) == 5184 and found.sharp
    assert [found.lower, found.upper] == pytest.approx(wanted, abs=1e-7)


def test_the_front_door_identifies_the_effect_but_not_necessity():
    cells = np.array([[[323, 57], [1, 19]], [[18, 2], [38, 342]]])
    found = bounds(observational=table(cells, "XMY"), **XY, graph=FRONT_DOOR)
    under_m = cells.sum(axis=(1, 2)) / cells.sum() @ (cells[..., 1] / cells.sum(axis=2))
    under_x = cells.sum(axis=2) / cells.sum(axis=(1, 2))[:, None] @ under_m
    assert found.ace.lower == found.ace.upper == pytest.approx(under_x[1] - under_x[0])
    assert found.ace.identified and found.pn.sharp and not found.pn.identified
    assert "Identified, since the data and assumptions allow one value: Average effect" in str(found)


def test_separate_hidden_causes_identify_the_napkin():
    model = model_of(3, "WZXY", "WZ ZX XY", ["WX", "WY"])
    options = {
        "observational": counts(model, list("WZXY")),
        "query": "ate(X, Y)",
        "count": "n",
        "limits": False,
    }
    found = bounds(**options, graph="W -> Z -> X -> Y, W <-> X, W <-> Y").query
    assert found.lower == found.upper == model.expectation("ate(X, Y)")
    assert not bounds(**options, graph="W -> Z -> X -> Y, W <-> X, W <-> Y, X <-> Y").query.identified
    rows = options["observational"]
    rows["n"] = np.random.default_rng(0).multinomial(10**5, (rows.n / rows.n.sum()).to_numpy(float))
    sampled = bounds(**options, graph="W -> Z -> X -> Y, W <-> X, W <-> Y").query
    assert sampled.lower == sampled.upper == pytest.approx(found.lower, abs=0.02) and not sampled.sharp


def test_a_relaxed_district_is_never_called_sharp():
    model = model_of(0, "ZXMY", "XY", ["ZX", "XM", "MY"])
    graph = "X -> Y, Z <-> X, X <-> M, M <-> Y"
    event = "Y(X=1) > Y(X=0)"
    found = bounds(
        observational=counts(model, list("ZXMY")), graph=graph, query=event, count="n", limits=False
    )
    assert found.query.lower <= model.probability(event) <= found.query.upper
    assert not found.query.sharp and "not all used" in found.notes[0]
    with pytest.raises(CfinvError, match="no model"):
        found.witness("query", "lower")


@pytest.mark.parametrize(
    ("names", "edges", "graph"),
    [
        ("ABXY", "AX BX XY", "A -> X, B -> X -> Y, X <-> Y"),  # the instruments are independent
        ("ZXMY", "ZX XM MY", "Z -> X -> M -> Y, X <-> Y"),
    ],
)
def test_a_sample_that_only_nears_an_independence_is_not_sharp(names, edges, graph):
    model = model_of(5, names, edges, ["XY"])
    rows, options = counts(model, list(names)), {"graph": graph, "query": "ate(X, Y)", "count": "n"}
    exact = bounds(observational=rows, **options, limits=False).query
    rows["n"] = np.random.default_rng(0).multinomial(10**5, (rows.n / rows.n.sum()).to_numpy(float))
    found = bounds(observational=rows, **options)
    assert exact.sharp and not found.query.sharp and "nearby table" in found.notes[0]
    assert [found.query.lower, found.query.upper] == pytest.approx([exact.lower, exact.upper], abs=0.03)
    assert found.query.confidence_lower <= exact.lower <= exact.upper <= found.query.confidence_upper


def test_two_tables_of_one_effect_are_pooled_within_noise_and_refused_beyond_it():
    survey = table([[300, 100], [100, 300]], "XY")
    found = bounds(table([[29, 11], [10, 30]], "XY"), survey, **XY, graph="X -> Y").ace
    assert 0.475 < found.lower == found.upper < 0.5 and not found.sharp
    with pytest.raises(ContradictionError, match="equalities") as error:
        bounds(table([[100, 300], [100, 300]], "XY"), survey, **XY, graph="X -> Y")
    assert error.value.noise_could_explain is False


def test_contradictions_name_what_fails():
    with pytest.raises(ContradictionError, match=r"Y is independent of Z given X, but .* cannot explain"):
        bounds(observational=table([[[90, 10]] * 2, [[10, 90]] * 2], "ZXY"), **XY, graph="Z -> X -> Y")
    with pytest.raises(ContradictionError, match="randomised="):  # it was the instrument that was assigned
        bounds(table([[[90, 90], [9, 9]], [[9, 9], [90, 90]]], "ZXY"), **XY, graph=INSTRUMENT)
    broken = np.array([[[6, 1], [2, 1]], [[1, 6], [1, 2]]])
    with pytest.raises(ContradictionError, match=r"do\(Z=1\)\).* must hold.*could explain") as error:
        bounds(observational=table(broken, "ZXY"), **XY, graph=INSTRUMENT)
    assert error.value.limits["ace"].lower < error.value.limits["ace"].upper
    with pytest.raises(ContradictionError, match="cannot explain"):
        bounds(observational=table(100 * broken, "ZXY"), **XY, graph=INSTRUMENT)


def test_selection_on_the_cause_alone_does_no_harm_and_on_the_effect_does():
    options = {"observational": table([[30, 10], [10, 30]], "XY"), "query": "ate(X, Y)", "count": "n"}
    found = bounds(**options, graph="X -> Y, X -> S, S [selected]", limits=False).query
    assert found.lower == found.upper == Fraction(1, 2)
    # Half of the population is unseen. The worst case adds it all to one cell.
    found = bounds(
        **options, graph="X -> Y, {X Y} -> S, S [selected]", selected_share=0.5, limits=False
    ).query
    assert found.sharp and found.upper == pytest.approx(1 - 2 * (1 / 16) / (1 / 2), abs=1e-5)


def test_confidence_limits_cover_the_front_door_effect():
    cells = np.array([[[323, 57], [10, 30]], [[30, 10], [38, 342]]])
    options = {"graph": FRONT_DOOR, "query": "ate(X, Y)", "count": "n"}
    truth, rng = bounds(observational=table(cells, "XMY"), **options).query.lower, np.random.default_rng(0)
    samples = rng.multinomial(20_000, cells.ravel() / cells.sum(), 10).reshape(-1, 2, 2, 2)
    found = [bounds(observational=table(each, "XMY"), **options).query.limits for each in samples]
    assert all(each.lower < truth < each.upper < each.lower + 0.15 for each in found)


@pytest.mark.parametrize(
    ("states", "order"),
    [(["yes", "no"], None), (["high", "low"], {"X": ["low", "high"], "Y": ["low", "high"]})],
)
def test_an_edge_of_a_network_is_monotone_in_the_order_of_its_levels_and_not_of_its_file(states, order):
    top, bottom = states
    rows = [[top, ["7/10", "3/10"]], [bottom, ["2/5", "3/5"]]]
    network = scm.SCM({"X": dict.fromkeys(states, "1/2")}, {"Y": scm.ConditionalTable(["X"], rows, states)})
    question = {
        "graph": network,
        "query": f"Y(X='{top}') == '{top}' and Y(X='{bottom}') == '{bottom}'",
        "order": order,
    }
    free, rising = bounds(**question | {"order": None}).query, bounds(**question, increasing="X -> Y").query
    assert [float(end) for end in (free.lower, free.upper, rising.lower, rising.upper)] == [
        0.3,
        0.6,
        0.3,
        0.3,
    ]
    with pytest.raises(CfinvError):
        bounds(**question, decreasing="X -> Y")


def test_a_network_is_bounded_over_all_couplings():
    file, event = ROOT / "examples" / "sprinkler.bif", "wet(rain='no') == 'no'"
    given = "rain == 'yes' and wet == 'yes'"
    found = bounds(graph=file, query=event, given=given)
    for coupling in ("monotone", "independent"):
        assert found.query.lower <= scm.load(file, coupling=coupling).rational().probability(event, given)
        assert scm.load(file, coupling=coupling).rational().probability(event, given) <= found.query.upper
    network, names = scm.load(file).rational(), ["rain", "sprinkler", "wet"]
    for end in ("lower", "upper"):
        witness = found.witness("query", end)
        assert witness.distribution(names) == network.distribution(names)
        assert witness.probability(event, given) == getattr(found.query, end)
    rows = [[0, [0.6, 0.4]], [1, [0.3, 0.7]]]
    pns = bounds(
        graph=scm.SCM({"X": [0.5, 0.5]}, {"Y": scm.ConditionalTable(["X"], rows)}), cause="X", effect="Y"
    ).pns
    assert (pns.lower, pns.upper) == (Fraction(3, 10), Fraction(3, 5))
    with pytest.raises(CfinvError, match=r"bounds\(graph=model"):
        network.probability(event, given)


def test_a_search_that_is_cut_short_still_holds(monkeypatch):
    model = model_of(1, "XYS", "XY YS", ["XY"])
    options = {"observational": counts(model, ["X", "Y"], given="S == 1"), "count": "n", "limits": False}
    options |= {"graph": "X -> Y -> S, X <-> Y, S [selected]", "query": "ate(X, Y)"}
    options["selected_share"] = model.probability("S == 1")
    hurried, full = bounds(**options, seconds=1e-9), bounds(**options).query
    assert full.sharp and not hurried.query.sharp and "More time" in hurried.notes[0]
    assert (
        hurried.query.lower
        <= full.lower
        <= model.expectation("ate(X, Y)")
        <= full.upper
        <= hurried.query.upper
    )
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="solver"):
        bounds(**options)


def test_a_program_that_is_too_large_is_refused_with_its_size():
    rows = table(np.arange(216).reshape(6, 6, 6) % 7 + 1, "ZXY")
    with pytest.raises(LimitError, match="2,176,782,336 response types of X, Y"):
        bounds(observational=rows, **XY, **LEVELS, graph=INSTRUMENT)
    chain = {
        f"V{i + 1}": scm.ConditionalTable([f"V{i}"], [[0, [0.6, 0.4]], [1, [0.3, 0.7]]]) for i in range(30)
    }
    network = scm.SCM({"V0": [0.5, 0.5]}, chain)
    with pytest.raises(LimitError, match="cases"):
        bounds(graph=network, cause="V0", effect="V30")
    assert bounds(graph=network, cause="V29", effect="V30").pns.upper == Fraction(3, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": "U -> X -> Y, U -> Y"}, r"unknown column 'U'.*U \[latent\]"),
        ({"graph": "X -> Y, Y [latent]"}, "give its levels in unobserved="),
        ({"graph": "X -> W"}, "unknown node of the graph 'Y'"),
        ({"instrument": "Z"}, "draw it in the graph"),
        ({"increasing": "Y -> X"}, "no edge Y -> X"),
        ({"selected_share": 0.5}, "selected units alone"),
        ({"query": "Y(X=2)"}, "unknown value of X"),
        ({"query": "Y == 'yes'"}, "unknown value of Y"),
        ({"query": "Y", "given": "X + Y"}, "must be true or false"),
        ({"cause": None}, "say what to bound"),
        ({"graph": None, "query": "Y"}, "query= needs a graph="),
        ({"observational": table([[0.5, 0.5], [0.2, 0.8]], "XY")}, "shares sum to 2"),
        ({"observational": [[1, 2], [3, 4]]}, "named columns"),
        ({"graph": ROOT / "examples" / "sprinkler.bif"}, "holds its own tables"),
        (
            {"graph": "X -> Y -> S, S [selected]", "experimental": table([[1, 2], [3, 4]], "XY")},
            "either table",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(CfinvError, match=message):
        bounds(**{"observational": table([[1, 2], [3, 4]], "XY"), "graph": "X -> Y", **XY} | options)


def test_the_command_takes_a_dagitty_file(cli, tmp_path):
    graph = tmp_path / "trial.dagitty"
    graph.write_text(
        "dag { vitamin [exposure] survived [outcome] U [latent] assigned -> vitamin -> survived "
        "U -> {vitamin survived} }"
    )
    data = ["--observational", ROOT / "examples" / "vitamin_a.csv", "--count", "count"]
    outputs = ["--json", "--witnesses", tmp_path / "models"]
    found = cli("bounds", "--graph", graph, *data, *outputs).json["ace"]
    # Balke and Pearl (1997) give -0.1946 and 0.0054.
    assert [round(float(Fraction(found[end])), 4) for end in ("lower", "upper")] == [-0.1946, 0.0054]
    assert found["sharp"] is True
    witness = scm.load(tmp_path / "models" / "ace_lower.toml")
    assert witness.expectation("ate(vitamin, survived)") == Fraction(found["lower"])

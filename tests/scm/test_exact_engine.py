import math
import random
from fractions import Fraction as F

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError, LimitError
from scm import strategies
from scm.exact import ordering
from scm.exact.plans import plans_of
from tests.reference import BruteForce

FAIR = ["1/2", "1/2"]


@st.composite
def queries(draw, models):
    model = draw(models)
    names = st.sampled_from(list(model.order))

    def variable():
        world = {
            name: draw(st.sampled_from(model.values(name))) for name in draw(st.lists(names, max_size=2))
        }
        return scm.at(draw(names), **world)

    targets = [variable() for _ in range(draw(st.integers(1, 4)))]
    evidence = {
        v: draw(st.sampled_from(model.values(v.name)))
        for v in [variable() for _ in range(draw(st.integers(0, 2)))]
    }
    return model, targets, evidence


@settings(max_examples=250)
@given(queries(strategies.networks() | strategies.models(selected=True)), st.booleans(), st.booleans())
def test_any_query_matches_brute_force(query, selected, minimum_fill):
    model, targets, evidence = query
    expected = BruteForce(model).distribution(targets, evidence.items(), selected)
    with pytest.MonkeyPatch.context() as patch:
        if minimum_fill:  # small models would never need it
            patch.setattr(
                "scm.exact.plans.join_order",
                lambda *problem: ordering._simulate(list(ordering._minimum_fill(*problem)), *problem)[1],
            )
        if not expected:
            with pytest.raises(CfinvError, match="impossible evidence"):
                model.distribution(targets, evidence, selected=selected)
            return
        assert model.distribution(targets, evidence, selected=selected) == expected
        outcome, chance = next(iter(expected.items()))
        query = model.query(dict(zip(targets, outcome, strict=True)), evidence, selected=selected)
    assert query() == chance
    floats = {name: law.floats for name, law in model.noise.items()}
    assert query(floats) == pytest.approx(float(chance))
    assert query({name: np.stack([p, p]) for name, p in floats.items()}) == pytest.approx([float(chance)] * 2)


def test_evidence_that_couples_two_noises():
    model = scm.SCM({"X": FAIR, "A": FAIR, "B": FAIR}, {"Y": lambda X, A, B: X ^ A ^ B})
    assert scm.causation(model, "X", "Y").pn == 1


def test_an_effect_that_ignores_the_cause():
    model = scm.SCM({"X": FAIR, "U": FAIR}, {"Y": lambda X, U: U})
    assert scm.causation(model, "X", "Y").pns == 0


def chain(length, flip="1/10"):
    noise = {"V0": FAIR} | {f"N{i}": [1 - F(flip), F(flip)] for i in range(1, length)}
    return scm.SCM(noise, {f"V{i}": f"V{i - 1} ^ N{i}" for i in range(1, length)})


def test_a_chain_far_deeper_than_the_recursion_limit():
    assert chain(3000).probability("V2999 == V0") == (1 + F(4, 5) ** 2999) / 2


def test_a_ladder_that_no_causal_order_sweeps_cheaply():
    """A0 -> ... -> A99 -> B99 -> ... -> B0 with rungs Ai -> Bi: treewidth 2, but a sweep holds every A."""
    ladder = chain(100).replace(equations={"B99": "V99"} | {f"B{i}": f"B{i + 1} & V{i}" for i in range(99)})
    assert ladder.probability("B0 == 1") == F(1, 2) * F(9, 10) ** 99


def test_shuffled_equations_give_the_same_answer():
    model = chain(200)
    equations = list(model.equations.items())
    random.Random(0).shuffle(equations)
    assert scm.causation(scm.SCM(model.noise, dict(equations)), "V0", "V199").pns == (1 + F(4, 5) ** 199) / 2


def test_an_equation_and_an_event_over_more_variables_than_a_tensor_has_axes():
    names = [f"U{i}" for i in range(100)]
    model = scm.SCM(dict.fromkeys(names, FAIR), {"Sum": " + ".join(names)})
    assert model.probability("Sum == 40") == F(math.comb(100, 40), 2**100)
    assert model.probability(" or ".join(names)) == 1 - F(1, 2**100)
    copies = scm.SCM({"U": FAIR}, {f"V{i}": "U" if i % 2 else f"(U + {i}) % 3" for i in range(100)})
    assert list(copies.distribution(list(copies.equations)).values()) == [F(1, 2)] * 2


def test_impossible_evidence_far_from_the_query_is_named():
    model = chain(50).replace(noise={"Far": FAIR}, equations={"Copy": "Far"})
    with pytest.raises(CfinvError, match="impossible evidence: Far == 1 and Copy == 0"):
        model.probability("V49 == 1", given="Far == 1 and Copy == 0")


def test_evidence_too_unlikely_for_a_float_is_not_called_impossible():
    model = scm.SCM({f"U{i}": [1 - 1e-6, 1e-6] for i in range(70)} | {"K": [0.25, 0.75]})
    answer = model.probability("K == 1", given={f"U{i}": 1 for i in range(70)})
    assert isinstance(answer, float) and answer == pytest.approx(0.75)


def test_a_query_too_large_is_refused_with_its_size():
    model = scm.SCM({f"U{i}": [F(1, 300)] * 300 for i in range(4)})
    with pytest.raises(LimitError, match=r"27,000,000 rows .* GB"):
        model.distribution(list(model.noise))


def test_new_probabilities_reuse_the_plan_and_stay_exact():
    model = scm.example("coin-bet")
    query = model.query("Y(X=1) > Y(X=0)")
    assert query({"U": ["1/3", "2/3"]}) == F(2, 3)
    assert len(plans_of(model.mechanisms)) == 1
    heads = np.linspace(0, 1, 12).reshape(3, 4)
    assert query({"U": np.stack([1 - heads, heads], axis=-1)}) == pytest.approx(heads)
    assert query({"X": np.full((5, 2), 0.5)}).shape == (5,)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ({"U": np.array([0.5, 0.6])}, "noise U: .* sum to 1"),
        ({"U": np.array([[1.5, -0.5]])}, "noise U: .* non-negative"),
        ({"U": np.array([np.nan, 1])}, "noise U"),
        ({"U": np.full(4, 0.25)}, "needs 2 probabilities"),
        ({"V": np.full(2, 0.5)}, "unknown noise variable 'V'"),
        ({"U": ["1/3"] * 3}, "must keep each noise variable's values"),
    ],
)
def test_bad_new_probabilities(noise, message):
    with pytest.raises(CfinvError, match=message):
        scm.example("coin-bet").query("Y(X=1) == 1")(noise)


def test_symbolic_answers_match_pearls_formulas():
    p, a, b = sympy.symbols("p a b")
    noisy_or = scm.SCM({"X": [1 - p, p], "A": [1 - a, a], "B": [1 - b, b]}, {"Y": "(X and A) or B"})
    result = scm.causation(noisy_or, "X", "Y")
    treated, untreated = a + b - a * b, b  # exogenous and monotone, so all three are identified
    assert sympy.cancel(result.pns - (treated - untreated)) == 0
    assert sympy.cancel(result.pn - (treated - untreated) / treated) == 0
    assert result.ps == a
    assert r"\frac" in result._repr_latex_() and result._repr_html_() is None
    ratios = noisy_or.replace(noise={"A": [1 / (1 + a), a / (1 + a)], "B": [0.75, 0.25]})
    assert sympy.cancel(ratios.probability("Y == 1", "X == 1") - (4 * a + 1) / (4 * a + 4)) == 0


@settings(max_examples=15)
@given(strategies.models(selected=True, positive=True))
def test_a_symbolic_answer_agrees_with_numbers_put_in(model):
    from scm.theory.veitch2021.general_models import freed

    numbers = {
        sympy.Symbol(f"P({n}={v})"): p
        for n, law in model.noise.items()
        for v, p in enumerate(law.probabilities)
    }
    numbers |= {sympy.Symbol(f"s({y},{z})"): chance for (y, z), chance in model.selection.items()}
    event = f"{model.roles.x[0]}(Z=0) == 1", "Y == 0"
    assert freed(model).probability(*event).subs(numbers) == model.probability(*event)

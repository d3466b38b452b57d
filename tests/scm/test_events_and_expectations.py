from fractions import Fraction as F

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError
from scm import strategies
from tests.reference import BruteForce

FAIR = ["1/2", "1/2"]
XOR = scm.SCM({"X": FAIR, "U": ["3/4", "1/4"]}, {"Y": "X ^ U", "Sum": "X + U"})
FORMULAS = {
    "{} - {}": lambda a, b: a - b,
    "{} * {} + 1": lambda a, b: a * b + 1,
    "{} / 3 - {} ** 2": lambda a, b: F(a, 3) - b**2,
    "{} > {}": lambda a, b: a > b,
    "max({}, 2 * {})": lambda a, b: max(a, 2 * b),
}


@settings(max_examples=150)
@given(strategies.networks() | strategies.models(selected=True), st.sampled_from(list(FORMULAS)), st.data())
def test_expectations_match_brute_force(model, formula, data):
    names = st.sampled_from(list(model.order))

    def setting(most):
        chosen = data.draw(st.lists(names, max_size=most))
        return {name: data.draw(st.sampled_from(model.values(name))) for name in chosen}

    variables = [scm.at(data.draw(names), **setting(2)) for _ in range(2)]
    evidence = {scm.at(name): value for name, value in setting(1).items()}
    selected = data.draw(st.booleans())
    law = BruteForce(model).distribution(variables, evidence.items(), selected)
    if not law:
        with pytest.raises(CfinvError, match="impossible evidence"):
            model.expectation(formula.format(*variables), evidence, selected=selected)
        return
    found = model.expectation(formula.format(*variables), evidence, selected=selected)
    assert type(found) is F and found == sum(FORMULAS[formula](*row) * p for row, p in law.items())


def test_an_average_effect_in_each_kind_of_number():
    effect, p = "Y(X=1) - Y(X=0)", sympy.Symbol("p")
    assert XOR.expectation(effect) == F(1, 2) and XOR.expectation(effect, given="Y != X") == -1
    assert XOR.replace(noise={"U": [0.9, 0.1]}).expectation(effect) == pytest.approx(0.8)
    assert sympy.expand(XOR.replace(noise={"U": [1 - p, p]}).expectation(f"({effect}) / 2")) == F(1, 2) - p
    assert (XOR.expectation(scm.at("Sum", X=1)), XOR.expectation("7/2")) == (F(5, 4), F(7, 2))


def test_the_mean_of_a_long_sum():
    model = scm.SCM({f"B{i}": ["2/3", "1/3"] for i in range(60)})
    assert model.expectation(" + ".join(model.noise)) == 20


def test_what_has_no_exact_mean_is_refused():
    with pytest.raises(CfinvError, match="'low' is not a number"):
        scm.SCM({"G": {"low": "1/2", "high": "1/2"}}).expectation("G")
    with pytest.raises(CfinvError, match="W is a vector"):
        scm.example("gaussian-causal").expectation("W")
    with pytest.raises(CfinvError, match="expected an expression"):
        XOR.expectation({"Y": 1})


@pytest.mark.parametrize("number", ["Y(X=1) - Y(X=0)", "Sum", "X == 1 and Sum", "X or Sum", "0.5", "-X"])
@pytest.mark.parametrize(
    "ask",
    [
        XOR.probability,
        XOR.query,
        lambda event: XOR.probability("Y == 1", given=event),
        lambda event: XOR.expectation("Y", given=event),
        lambda event: XOR.distribution(["Y"], given=event),
        lambda event: scm.causation(XOR, "X", "Y", given=event),
    ],
)
def test_an_event_must_be_true_or_false(ask, number):
    with pytest.raises(CfinvError, match="true or false.*expectation"):
        ask(number)


def test_a_truth_value_needs_no_comparison():
    assert (XOR.probability("U"), XOR.probability("X and not U"), XOR.probability("Sum > 0")) == (
        F(1, 4),
        F(3, 8),
        F(5, 8),
    )
    with pytest.raises(CfinvError, match="an event is an expression"):
        XOR.probability(scm.at("Y", X=1))


@pytest.mark.parametrize("names", [("no", "yes"), ("Y", "N"), ("False", "True"), ("t", "f")])
def test_yes_is_the_value_of_interest_in_any_spelling(names):
    (yes,) = (name for name in names if name[0] in "yYtT")
    model = scm.SCM({"X": dict.fromkeys(names, "1/2")}, {"Y": f"X == {yes!r}"})
    result = scm.causation(model, "X", "Y")
    assert (result.cause_values[0], result.pns) == (yes, 1)

import itertools
from fractions import Fraction as F

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError
from scm import strategies
from tests.reference import BruteForce

FAIR = ["1/2", "1/2"]
#: Encouragement X, homework H and a score Y. X and Y share the cause U.
SCHOOL = scm.SCM(
    {"U": FAIR, "NX": ["3/4", "1/4"], "NH": ["1/3", "2/3"]},
    {"X": "U ^ NX", "H": "X + NH", "Y": "H * H + X * H + 3 * X * U"},
)


def mean(model, quantity, among=lambda solve: True):
    """By brute force. Each function gets ``solve(**interventions)``, which gives one unit's values."""
    brute = BruteForce(model)
    units = [(lambda noise=noise, **do: brute.solve(noise, **do), p) for noise, p in brute.units()]
    units = [(solve, p) for solve, p in units if among(solve)]
    return sum(p * quantity(solve) for solve, p in units) / sum(p for _, p in units)


@settings(max_examples=100)
@given(strategies.networks(), st.data())
def test_nested_worlds_match_brute_force(model, data):
    y, m, t = (data.draw(st.sampled_from(list(model.order))) for _ in range(3))
    a, b = (data.draw(st.sampled_from(model.values(t))) for _ in range(2))
    nested = scm.at(y, **{t: a, m: scm.at(m, **{t: b})})
    expected = mean(model, lambda solve: solve(**{t: a, m: solve(**{t: b})[m]})[y] * (1 + solve()[y]))
    assert model.expectation(f"{nested} * (1 + {y})") == expected


@pytest.mark.parametrize(
    ("text", "quantity"),
    [
        ("Y(H=H+1)", lambda s: s(H=s()["H"] + 1)["Y"]),
        ("H(H=H+1) - H", lambda s: 1),
        ("Y(H=H/2, X=1-X)", lambda s: s(H=F(s()["H"], 2), X=1 - s()["X"])["Y"]),
        ("Y(X=1, H=H(X=1) - 3)", lambda s: s(X=1, H=s(X=1)["H"] - 3)["Y"]),
        ("Y(X=5) > 2 * Y(X=-0.5) + 60", lambda s: s(X=5)["Y"] > 2 * s(X=F(-1, 2))["Y"] + 60),
        ("Y(NH=7) == 49", lambda s: s(NH=7)["Y"] == 49),
        ("H(X=Y(H=1))", lambda s: s(X=s(H=1)["Y"])["H"]),
        ("ate(X, Y)", lambda s: s(X=1)["Y"] - s(X=0)["Y"]),
        ("ate(H, Y > 4, treated=3, control=-1)", lambda s: (s(H=3)["Y"] > 4) - (s(H=-1)["Y"] > 4)),
        ("nde(X, Y, through=H)", lambda s: s(X=1, H=s(X=0)["H"])["Y"] - s(X=0)["Y"]),
        ("nie(X, Y, through=H)", lambda s: s(X=0, H=s(X=1)["H"])["Y"] - s(X=0)["Y"]),
    ],
)
def test_shifts_new_values_and_named_effects(text, quantity):
    assert SCHOOL.expectation(text) == mean(SCHOOL, quantity)
    assert SCHOOL.expectation(text, "Y > 0") == mean(SCHOOL, quantity, lambda solve: solve()["Y"] > 0)


def test_the_effect_on_the_treated():
    def effect(solve):
        return solve(X=1)["Y"] - solve(X=0)["Y"]

    on_treated = mean(SCHOOL, effect, lambda solve: solve()["X"] == 1)
    assert SCHOOL.expectation("att(X, Y)") == on_treated != SCHOOL.expectation("ate(X, Y)")
    narrower = mean(SCHOOL, effect, lambda solve: solve()["X"] == solve()["NH"] == 1)
    for evidence in ("NH == 1 or NH == 5", {"NH": 1}):
        assert SCHOOL.expectation("ett(X, Y)", evidence) == narrower


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "T(X=X+1)",
            "equation T, under an intervention that gives X new values: the table has no row at X=2",
        ),
        ("A(X=3)", "equation A, under an intervention"),
        ("Y(K='hi')", "did you mean 'high'"),
        ("Y(K=1)", "unknown value of K 1"),
        ("Y(X=K)", "unknown value of X 'low'"),
        ("Y(X=Q)", "unknown variable 'Q'"),
        ("ate(K, Y)", "choose two values of K from low, high"),
        ("ate(X, Y, treated=1)", "both treated= and control="),
        ("ate(X, K)", "choose one, as in K == 'low'"),
        ("ate(X, Y, through=T)", "unknown option of ate 'through'"),
        ("nde(X, T, Y)", r"write nde\(T, Y, through=M\)"),
        ("nie(X, Y)", "needs its mediators"),
        ("nie(X, Y, through=Y)", "cannot be a mediator"),
        ("Y(X=" * 90 + "1" + ")" * 90, "nests deeper"),
    ],
    ids=itertools.count(),
)
def test_what_cannot_be_asked(text, message):
    equations = {
        "T": scm.Table(["X"], [[0, 1], [1, 0]]),
        "A": scm.Array(["X"], [1, 0]),
        "Y": "X + (K == 'low')",
    }
    with pytest.raises(CfinvError, match=message):
        scm.SCM({"X": FAIR, "K": {"low": "1/2", "high": "1/2"}}, equations).expectation(text)


def test_several_causes_at_once(cli):
    """Neither rifleman is necessary alone, and the two together are."""
    answer = cli(
        "causation", "firing-squad", "--cause", "X", "--cause", "Other", "--effect", "Y", "--json"
    ).json
    assert (answer["cause"], answer["pn"], answer["pns"]) == (["X", "Other"], "1", "1")
    model = SCHOOL.replace(equations={"Pass": "Y * (1 + U) > 3 or NX > NH"})
    result = scm.causation(model, ["X", "H"], "Pass", cause_values={"H": (1, 0)})

    def among(value):
        return lambda solve: solve()["X"] == solve()["H"] == solve()["Pass"] == value

    assert result.pn == mean(model, lambda solve: not solve(X=0, H=0)["Pass"], among(1)) == F(3, 4)
    assert result.ps == mean(model, lambda solve: solve(X=1, H=1)["Pass"], among(0))
    assert "(X=1, H=1), rather than (X=0, H=0)" in str(result)
    with pytest.raises(CfinvError, match="by name"):
        scm.causation(model, ["X", "H"], "Pass", cause_values=[(1, 1), (0, 0)])


def test_names_that_are_not_identifiers():
    model = scm.SCM(
        {"M. Work": FAIR, "class": {"`a`": "1/4", "b": "3/4"}}, {"2nd": "`M. Work` & (`class` == '`a`')"}
    )
    assert model.expectation("`2nd`(`M. Work`=1)") == model.expectation("att(`M. Work`, `2nd`)") == F(1, 4)


def test_a_cause_beyond_its_values():
    result = scm.causation(SCHOOL.replace(equations={"Top": "Y > 9"}), "H", "Top", cause_values=(4, 0))
    assert (result.pn, result.ps, result.pns) == (None, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "kind", "value"),
    [
        (["Y(X=0) == 0", "--given", "X == 1", "--given", "Y == 1"], "probability", "1"),
        (["Y(X=1) - Y(X=0)", "--given", "U == 0"], "expectation", "-1"),
        (["X and Y"], "probability", "1/4"),
        (["X and 3 * Y"], "expectation", "3/4"),
        (["att(X, Y)"], "expectation", "0"),
    ],
)
def test_the_query_command(cli, arguments, kind, value):
    answer = cli("query", "coin-bet", *arguments, "--json").json
    assert (answer["kind"], answer["value"], answer["basis"]) == (kind, value, "exact")


def test_an_answer_says_which_units_it_speaks_of(cli, tmp_path):
    question = ("query", "anti-causal-selected", "Y == Z")
    kept, everyone = (
        cli(*question, "--report", tmp_path / "a.html").out,
        cli(*question, "--before-selection").out,
    )
    assert "selection keeps" in kept and "= 1/2" not in kept and "P(Y == Z) = 1/2" in everyone
    assert scm.ask("coin-bet", "Y").to_frame()["Value"].tolist() == [0.5]


def with_equation(text):
    return scm.SCM({"X": FAIR, "U": [0.2, 0.3, 0.5]}, {"Y": text})


@pytest.mark.parametrize(
    "text",
    [
        "X + U^2 > 1",
        "X + U ^ 2 > 1",
        "U^2",
        "U ^ 2",
        "(X + U)^2",
        "2^U",
        "U^(2)",
        "U ^ 3",
        "U^-1",
        "U^(1/2)",
        "X^2",
    ],
)
def test_a_caret_that_looks_like_a_power_is_refused(text):
    with pytest.raises(CfinvError, match=r"equation Y: .* a \*\* b .* xor\(a, b\)"):
        with_equation(text)
    with pytest.raises(CfinvError, match=r"a \*\* b"):
        with_equation("X").expectation(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("X ^ U", [1, 0, 3]),
        ("U^1", [1, 0, 3]),
        ("(U == 2) ^ X", [1, 1, 0]),
        ("xor(U, 2)", [2, 3, 0]),
        ("X ^ (2 * U)", [1, 3, 5]),
        ("(U ^ 2) > X", [1, 1, 0]),  # as counterexamples were saved
    ],
)
def test_exclusive_or_keeps_its_meaning(text, values):
    assert [with_equation(text).expectation(f"Y(X=1, U={u})") for u in range(3)] == values


@pytest.mark.parametrize("suffix", [".toml", ".json"])
def test_only_a_file_as_saved_keeps_a_doubtful_caret(tmp_path, suffix):
    with_equation("X").replace(equations={"H": lambda X: X / 2, "Y": "U + 0"}).save(
        file := tmp_path / f"a{suffix}"
    )
    file.write_text(saved := file.read_text().replace("U + 0", "X + U^2"))
    with pytest.warns(UserWarning, match=r"Y is read as 'xor\(X \+ U, 2\)'"):
        assert scm.load(file).expectation("Y(X=1, U=2)") == 1
    file.write_text(saved.replace('"1/2"', "0.5"))
    with pytest.raises(CfinvError, match="looks like a power"):
        scm.load(file)

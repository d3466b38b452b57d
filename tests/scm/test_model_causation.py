from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given

import scm
from cfinv import CfinvError
from scm import strategies
from tests.reference import BruteForce

FAIR = ["1/2", "1/2"]


@pytest.mark.parametrize(
    ("name", "expected"), [("coin-bet", ["1", "1", "1/2"]), ("firing-squad", ["0", "1", "1/2"])]
)
def test_pearls_examples(cli, name, expected):
    answer = cli("causation", name, "--cause", "X", "--effect", "Y", "--json").json
    assert [answer[key] for key in ("pn", "ps", "pns")] == expected


@given(strategies.models("any", selected=True))
def test_the_definitions_by_brute_force(model):
    effect = model.roles.x[0]
    x, other_x, y, other_y = model.values("Z")[-1], 0, model.values(effect)[-1], 0
    brute = BruteForce(model)
    for selected in (False, True):

        def chance(event, given=(), selected=selected):
            law = brute.distribution(list(event), dict(given).items(), selected)
            return law.get(tuple(event.values()), 0) if law else None

        result = scm.causation(
            model, "Z", effect, cause_values=(x, other_x), effect_values=(y, other_y), selected=selected
        )
        assert result.pn == chance({scm.at(effect, Z=other_x): other_y}, {scm.at("Z"): x, scm.at(effect): y})
        assert result.ps == chance({scm.at(effect, Z=x): y}, {scm.at("Z"): other_x, scm.at(effect): other_y})
        assert result.pns == chance({scm.at(effect, Z=x): y, scm.at(effect, Z=other_x): other_y})


def test_necessity_given_an_impossible_event_is_undefined(cli, tmp_path):
    scm.SCM({"U": FAIR}, {"X": "0", "Y": "X & U"}).save(tmp_path / "never.toml")
    answer = cli("causation", tmp_path / "never.toml", "--cause", "X", "--effect", "Y", "--json").json
    assert (answer["pn"], answer["ps"], answer["pns"]) == (None, "1/2", "1/2")


def test_covariates_narrow_the_population(cli):
    answer = cli("causation", "coin-bet", "--cause", "X", "--effect", "Y", "--given", "U == 1", "--json").json
    assert (answer["pns"], answer["population"]) == ("1", "all units, given U == 1")


def test_named_values_must_be_chosen(cli, tmp_path):
    coin = {"heads": "1/3", "tails": "2/3"}
    model = scm.SCM({"Bet": coin, "Coin": coin}, {"Wins": "'yes' if Bet == Coin else 'no'"})
    model.save(file := tmp_path / "coin.toml")
    options = ("causation", file, "--cause", "Bet", "--effect", "Wins")
    assert "--cause-values" in cli(*options).error
    assert "did you mean 'heads'" in cli(*options, "--cause-values", "head,tails").error
    assert cli(*options, "--cause-values", "tails,heads", "--json").json["pns"] == "2/3"


def test_a_batch_of_probabilities():
    heads = np.array([0.0, 0.25, 1.0])
    result = scm.causation(
        scm.example("coin-bet"), "X", "Y", noise={"U": np.stack([1 - heads, heads], axis=1)}
    )
    np.testing.assert_allclose(result.pns, heads)
    np.testing.assert_allclose(result.pn, [np.nan, 1, 1])


def test_a_fraction_of_thousands_of_digits_is_written_whole():
    noise = {f"U{i}": [F(1, 10**500), 1 - F(1, 10**500)] for i in range(10)}
    model = scm.SCM({"X": FAIR} | noise, {"Y": " & ".join(["X", *noise])})
    assert scm.causation(model, "X", "Y").to_dict()["pns"].endswith("/1" + "0" * 5000)


def test_number_types_follow_the_model():
    assert type(scm.causation(scm.example("coin-bet"), "X", "Y").pns) is F
    assert scm.causation(scm.example("coin-bet", heads=0.3), "X", "Y").pns == pytest.approx(0.3)


def test_a_selected_population_needs_selection():
    with pytest.raises(CfinvError, match="no selection"):
        scm.causation(scm.example("coin-bet"), "X", "Y", selected=True)

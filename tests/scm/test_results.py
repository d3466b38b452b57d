"""What each result about a model prints, tabulates and draws, against values worked out by hand."""

import math
import subprocess
import sys

import numpy as np
import pytest

import scm
from cfinv import CfinvError

# Selection makes Y = Z nine times in ten. W is Y, wrong one time in 4, and A is Z, wrong one time in 20.
MODEL = scm.example("anti-causal-selected")


def words(result):
    return " ".join(str(result).split())


def bars(result):
    """The lengths of the bars, part by part."""
    return [list(part.datavalues) for part in result.plot().axes[0].containers]


def test_causation():
    result = scm.causation(MODEL, "Z", "A")
    assert words(result).startswith(
        "Is Z=1, rather than Z=0, a cause of A=1? Necessity (PN): 1. Sufficiency (PS): 1. Both (PNS): 19/20."
    )
    assert result.to_frame().to_dict("list") == {"Quantity": ["PN", "PS", "PNS"], "Value": [1, 1, 0.95]}
    assert bars(result) == [[1, 1, 0.95]] and result.to_dict()["pns"] == "19/20"


def test_undefined_and_batched_causation_are_numbers():
    never = scm.SCM({"X": ["1/2", "1/2"]}, {"Y": "0 * X"})
    assert list(scm.causation(never, "X", "Y").to_frame()["Value"]) == pytest.approx(
        [math.nan, 0, 0], nan_ok=True
    )
    frame = scm.causation(MODEL, "Z", "A", noise={"NA": np.array([[0.5, 0.5], [0.9, 0.1]])}).to_frame()
    assert list(frame["Value"][frame["Quantity"] == "PNS"]) == pytest.approx([0.5, 0.9])


def test_a_predictor_check():
    result = scm.check_predictor(MODEL, "A")
    assert words(result).startswith(
        "The predictor is not counterfactually invariant: changing Z alters the prediction for 100% of"
    )
    assert list(result.to_frame()["Size"]) == [1, 0.9, 0.9] and result.to_frame()["Size"].dtype == float
    assert sorted(part[:2] for part in bars(result)) == [
        pytest.approx([0.05, 0.95]),
        pytest.approx([0.95, 0.05]),
    ]


def test_a_counterfactual():
    result = scm.counterfactual(MODEL, {"A": 1}, {"Z": 0})
    assert "A 0 with probability 19/20, 1 with probability 1/20" in words(result)
    assert dict(result.to_frame().to_numpy()) == {0: 0.95, 1: 0.05} and bars(result) == [[0.95, 0.05]]


def test_signatures():
    result = scm.derive_signatures("anti-causal-selected")
    assert words(result).startswith("f(W) is independent of Z given Y.")
    assert result.to_frame().to_dict("list") == {"given": [["Y"]], "minimal": [True]}
    assert {text.get_text() for text in result.plot().axes[0].texts} >= {
        "W\n(unaffected input)",
        "A\n(affected)",
        "Y\n(label)",
        "Z\n(attribute)",
        "S\n(selected on)",
    }


def test_a_verification():
    result = scm.verify("z-causes-label")
    assert words(result).startswith(
        "This model refutes Theorems 3.2(3), 4.2(2) and 4.4 as the paper prints them, but does not meet the "
        "repaired hypotheses. Verified on this model: every invariant predictor is independent of Z "
        "(Theorem 3.2(2))."
    )
    in_training, at_worst = bars(result)
    assert (in_training, at_worst) == ([0, 3 / 16, 0], [0, 9 / 16, 0])


def test_a_survey():
    result = scm.survey(models=0)
    frame = result.to_frame().set_index("Statement")
    with_roles = sum(scm.example(name).roles is not None for name in scm.example_names())
    assert set(frame["Tried"]) == set(np.sum(bars(result), axis=0)) == {with_roles}
    assert list(frame.index[frame["Broke it"] > 0]) == [
        f"{name} as printed" for name in ("3.2(3)", "4.2(2)", "4.2(3)", "4.4")
    ]


def test_proofs():
    result = scm.prove(MODEL)
    assert words(result).startswith(
        "Proved for all positive probabilities, on the shapes of model below: Theorems 3.2(1) and 4.2(1). "
    )
    assert list(result.to_frame().query("Result == 'proved'")["Statement"]) == ["3.2(1)", "4.2(1)"]
    assert np.sum(bars(result), axis=1).tolist() == [0, 0, 2, 7]


def test_searches():
    result = scm.falsify("3.2(1)", models=12)
    assert "Tried 12 models (seed 0); 12 met the hypotheses." in words(result) and bars(result) == [
        [12, 12, 12, 0]
    ]
    assert result.to_frame()[["tried", "met"]].to_numpy().tolist() == [[12, 12]]
    ablation = scm.falsify("all", seconds=0)
    assert words(ablation).startswith("0 of 19 hypotheses have a counterexample")
    assert list(ablation.to_frame()["tried"]) == [0] * 19 and bars(ablation) == [[0] * 19] * 2


def test_a_model_may_be_given_by_file_or_by_name(tmp_path):
    scm.example("coin-bet").save(tmp_path / "bet.toml")
    for model in ("coin-bet", tmp_path / "bet.toml", str(tmp_path / "bet.toml")):
        assert scm.causation(model, "X", "Y").pns == 0.5
    with pytest.raises(CfinvError, match="expected an SCM"):
        scm.causation(lambda: None, "X", "Y")


def test_only_the_strategies_need_hypothesis():
    hidden = "import sys; sys.modules['hypothesis'] = None; import scm; "
    code = hidden + "[getattr(scm, name) for name in scm.__all__]; print('loaded'); import scm.strategies"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "loaded\n" and run.stderr.endswith("pip install '.[hypothesis]'\n")

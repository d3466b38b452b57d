"""A check that tested nothing is inconclusive."""

import pytest

import estimators
import scm
from cfinv import CfinvError
from cfinv.gates import InconclusiveError

STATUSES = {"passed": 0, "failed": 1, "inconclusive": 3}
IMPOSSIBLE = "confounding-family, selection-family => marginal-signature"
FALSE = "anti-causal => marginal-signature"


@pytest.mark.parametrize(
    ("arguments", "verdict", "reason"),
    [
        (["falsify", "3.2(1)", "--models", 30], "passed", "30 models put 3.2(1) to the test"),
        (["falsify", "3.2(3)", "--as-printed"], "failed", "has a counterexample"),
        (["falsify", "3.2(3)", "--as-printed", "--seconds", 0], "inconclusive", "raise --seconds"),
        (["falsify", "3.2(3)", "--as-printed", "--models", 1], "inconclusive", "only 1 model put"),
        (["falsify", IMPOSSIBLE, "--models", 30], "inconclusive", "only 0 models"),
        (["falsify", "all", "--seconds", 0], "inconclusive", "the time ran out"),
        (["falsify", "all", "--models", 3], "failed", "has a counterexample"),
        (["verify", "causal-selected"], "passed", "verified"),
        (["verify", "anti-causal-selected", "--conjecture", FALSE], "failed", f"{FALSE} is refuted"),
        (["verify", "no-signature"], "inconclusive", "no statement was put to the test"),
        (["verify", "causal", "--conjecture", FALSE], "inconclusive", "is not-applicable"),
        (["verify", "confounding-cannot-move", "--conjecture", "=> transfers"], "inconclusive", "is trivial"),
        (["verify", "--models", 0], "passed", "verified"),
        (["verify", "--family", "confounding"], "passed", "verified"),
        (["verify", "--family", "confounding", "--models", 0], "inconclusive", "3.2(3) is not-applicable"),
        (["verify", "--models", 0, "--conjecture", FALSE], "failed", "is refuted"),
        (["verify", "--models", 12, "--conjecture", IMPOSSIBLE], "inconclusive", "is not-applicable"),
        (["verify", "--symbolic"], "passed", "proved"),
        (["verify", "--symbolic", "--conjecture", FALSE], "failed", "is refuted"),
        (["verify", "--symbolic", "--seconds", 0], "inconclusive", "3.2(1) is undecided"),
        (["verify", "no-signature", "--symbolic"], "inconclusive", "no statement was put to the test"),
        (["verify", "causal", "--symbolic", "--conjecture", FALSE], "inconclusive", "is not-applicable"),
        (
            [
                "verify",
                "--symbolic",
                "--family",
                "confounding",
                "--conjecture",
                "selection-family => transfers",
            ],
            "inconclusive",
            "is not-applicable",
        ),
        (["verify", "gaussian-causal-confounded-selected"], "inconclusive", "no statement was put"),
    ],
)
def test_each_command_has_three_outcomes(cli, arguments, verdict, reason):
    run = cli(*arguments, "--check", "--json")
    assert (run.json["verdict"], run.status) == (verdict, STATUSES[verdict]) and reason in run.json["reason"]


def test_without_check_the_verdict_is_only_printed(cli):
    run = cli("falsify", "3.2(1)", "--seconds", 0)
    assert run.status == 0 and "Inconclusive: the time ran out" in run.out


def test_models_with_one_compatible_domain_test_nothing():
    pinned = scm.Condition("pinned", "training is the only domain", lambda p: p.family.is_single_point)
    result = scm.falsify(scm.Statement("pinned", [pinned], "transfers"), models=400)
    assert result.met == result.trivial > 11
    with pytest.raises(InconclusiveError, match="only 0 models"):
        result.enforce()


def test_a_conjecture_cannot_hide_behind_its_name():
    claim = scm.Statement("mine as printed", ["anti-causal"], "marginal-signature")
    assert (
        scm.survey(models=0, conjectures=[claim]).verdict
        == scm.prove(conjectures=[claim]).verdict
        == "failed"
    )


def test_a_sample_passes_only_if_it_is_large_enough():
    model = scm.example("gaussian-anti-causal-selected")
    assert estimators.verify_by_sampling(model, rows=40).verdict == "inconclusive"
    result = estimators.verify_by_sampling(model, rows=400)
    frame = result.to_frame().set_index("statement")
    assert result.passed and list(frame["n"]) == [400] * 3
    assert frame["lower"]["3.2(1)"] <= 0 < frame["lower"]["3.2(2)"]  # W depends on Z only through Y
    assert [line.get_marker() for line in result.plot().axes[0].lines[1:4:2]] == ["o", "D"]


def test_a_sample_that_breaks_the_conclusion_fails(monkeypatch):
    model = scm.example("anti-causal")
    leaking = model.replace(equations={"W": "Z"}).sample(400)
    monkeypatch.setattr(scm.SCM, "sample", lambda *_, **__: leaking)
    assert estimators.verify_by_sampling(model, rows=400).reason == "3.2(1) is rejected"


def test_a_models_names_are_levels_however_alike():
    noise = {"Y": {"NA": "1/2", "b": "1/2"}, "Z": {"Aa": "1/2", "aa": "1/2"}, "N": ["3/4", "1/4"]}
    model = scm.SCM(noise, {"W": "'up' if (Y == 'b') ^ N else 'down'"}, scm.Roles(["W"], "Y", "Z"))
    result = estimators.verify_by_sampling(model, rows=300)
    assert result.passed and len(result.tests["conditional"].cells) == 4


def test_python_is_told_its_own_names():
    with pytest.raises(CfinvError, match="values= needs symbolic=True"):
        estimators.verify(values=3)
    with pytest.raises(CfinvError, match="drop= and out= need one statement"):
        scm.falsify("all", drop=["causal"])
    with pytest.raises(CfinvError, match="unknown family"):
        scm.prove(family="selected")

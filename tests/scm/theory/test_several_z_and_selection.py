"""Several variables as Z, and selection by a variable, against the same models written the long way."""

from fractions import Fraction as F

import numpy as np
import pytest
from pyro import plate, poutine

import estimators
import scm
from cfinv import CfinvError

NOISE = {"Y": ["1/2", "1/2"], "N1": ["9/10", "1/10"], "N2": ["4/5", "1/5"], "NW": ["3/4", "1/4"]}
INPUTS = {"W": "Y ^ NW", "A": "Sex", "B": "Site"}
X = list(INPUTS)
APART = {"Sex": "Y ^ N1", "Site": "Y ^ N2"}
BRIEF = {"methods": ["none"], "seeds": 1, "rows": 200, "network": estimators.Network(steps=1)}


def two_z(selection=None):
    return scm.SCM(NOISE, APART | INPUTS, scm.Roles(X, "Y", ["Sex", "Site"], selection=selection))


def one_z(selection=None):
    equations = {"Z": "2 * (Y ^ N1) + (Y ^ N2)", "Sex": "Z // 2", "Site": "Z % 2"}
    return scm.SCM(NOISE, equations | INPUTS, scm.Roles(X, "Y", "Z", selection=selection))


def findings(model):
    result = scm.verify(model)
    verdicts = {name: (check.as_printed, check.repaired) for name, check in result.statements.items()}
    return verdicts, result.components, result.invariant_risk, result.worst_case_risk, result.minimax.upper


def test_several_z_are_their_joint_variable(tmp_path):
    table = np.array([[F(1), F(1, 2), F(1, 3), F(1, 4)], [F(1, 5), F(1), F(1, 2), F(2, 3)]])
    two_z(table.reshape(2, 2, 2).tolist()).save(tmp_path / "model.toml")
    several, joint = scm.load(tmp_path / "model.toml"), one_z(table.tolist())
    assert several.roles.z == ("Sex", "Site") and findings(several) == findings(joint)
    assert scm.prove(several).gate == scm.prove(joint).gate
    for predictor in ("W", "B", "A & W"):
        first, second = (scm.check_predictor(model, predictor) for model in (several, joint))
        assert first.to_frame().equals(second.to_frame())
    assert "Sex=0, Site=1" in " ".join(str(scm.check_predictor(several, "B")).split())
    first, second = (estimators.simulate(m, **BRIEF).references["exact Bayes"] for m in (several, joint))
    for metric in ("accuracy_by_domain", "worst_case_accuracy", "flip_rate"):
        assert first[metric] == pytest.approx(second[metric])
    assert estimators.verify_by_sampling(several, rows=300).statements["3.2(1)"].verdict == "consistent"
    assert scm.derive_signatures(several) and several.plot()


def test_a_z_that_reaches_no_input_is_called_vacuous():
    model = scm.SCM(NOISE, APART | INPUTS | {"Z": "2 * Sex + Site"}, scm.Roles(X, "Y", "Z"))
    for result in (scm.verify(model), scm.check_predictor(model, "A"), estimators.simulate(model, **BRIEF)):
        text = " ".join(str(result).split())
        assert "vacuous" in text and "Sex, Site, list them as z" in text
    assert scm.verify(model).to_dict()["vacuous"] and "vacuous" not in str(scm.verify(two_z()))


def selected_by(rule):
    model = scm.example("anti-causal")
    return model.replace(noise={"Luck": ["1/5", "4/5"]}, equations={"Kept": rule}, selection="Kept")


def test_a_variable_of_y_and_z_selects_as_a_table_does():
    table = scm.example("anti-causal").replace(selection=[[1, "4/5"], ["4/5", 1]])
    assert findings(selected_by("Y == Z or Luck")) == findings(table)


def test_selection_on_an_input_is_conditioning_and_voids_the_theorems(tmp_path):
    selected_by("W == Z or not Luck").save(tmp_path / "model.json")
    model = scm.load(tmp_path / "model.json")
    chance = model.probability("Y == Z")
    assert chance == model.probability("Y == Z", given="Kept", selected=False) == F(2, 3)
    sample = model.sample(20_000).factual
    assert (sample["Y"] == sample["Z"]).mean() == pytest.approx(2 / 3, abs=0.015)
    with plate("units", 2000):
        nodes = poutine.trace(model).get_trace(selected=True).nodes
    assert (nodes["selection"]["fn"].log_factor.exp() == nodes["Kept"]["value"]).all()
    assert not model.d_separated("W", "Z", "Y") and model.d_separated("W", "Z", "Y", selected=False)
    check = scm.verify(model).statements["3.2(1)"]
    assert not check.conclusion_holds and "selection depends on W" in check.reasons["repaired"]
    problem = scm.Problem(model)
    assert problem.risk("W") == model.probability("W != Y")
    worst = sum(max(model.probability("W != Y", {"Y": y, "Z": z}) for z in (0, 1)) for y in (0, 1)) / 2
    assert problem.worst_case_risk("W") == worst
    simulated = estimators.simulate(model, **BRIEF).references["exact invariant"]
    assert simulated["worst_case_accuracy"] == pytest.approx(1 - float(worst))


def test_changing_the_selection_variable_changes_the_answer():
    model = scm.example("anti-causal")
    found = [model.replace(selection=name).probability("W == 1") for name in ("Y", "Z")]
    assert found == [F(3, 4), F(1, 2)]


@pytest.mark.parametrize(("rule", "message"), [("Y + Z", "must be 1 .kept. or 0"), ("0 * Y", "keeps nobody")])
def test_a_bad_selection_variable(rule, message):
    with pytest.raises(CfinvError, match=message):
        selected_by(rule)

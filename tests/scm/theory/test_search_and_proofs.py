import random
from fractions import Fraction as F

import pytest
import sympy
from hypothesis import given, settings

import scm
from scm import strategies
from scm.io.formulas import with_formulas
from scm.theory.search.generation import designs_for
from scm.theory.veitch2021.general_models import general_model
from tests.reference import BruteForce, Theory


@pytest.mark.parametrize(
    ("statement", "seed"), [("3.2(3)", 0), ("3.2(3)", 1), ("4.2(2)", 2), ("4.2(3)", 3), ("4.4", 4)]
)
def test_search_breaks_the_printed_statements_with_small_files(cli, tmp_path, statement, seed):
    file = tmp_path / "found.toml"
    answer = cli("falsify", statement, "--as-printed", "--seed", seed, "--out", file, "--json").json
    assert answer["found"] and answer["tried"] >= answer["met"] > 0
    assert cli("verify", file, "--json").json["statements"][statement]["as_printed"] == "refuted"
    model = scm.load(file)
    assert len(model.order) <= 4 and "rows" not in file.read_text()
    truth = Theory(model, answer["family"])
    conclusion = scm.THEOREMS[statement].conclusion.name.replace("-", "_")
    assert truth.purely_spurious() and not getattr(truth, conclusion)()


@pytest.mark.parametrize("statement", scm.THEOREMS)
def test_repaired_statements_survive(statement):
    result = scm.falsify(statement, models=100)
    assert (result.found, result.tried, result.met) == (False, 100, 100)
    assert "pro" not in str(result).lower()


@pytest.mark.parametrize(
    ("statement", "hypothesis"),
    [("3.2(1)", "anti-causal"), ("3.2(2)", "no-selection"), ("4.2(3)", "additive")],
)
def test_dropping_a_hypothesis_shows_why_it_is_there(statement, hypothesis):
    result = scm.falsify(statement, drop=hypothesis)
    judgement = scm.THEOREMS[statement].judge(scm.Problem(result.model, family=result.family))
    assert (judgement.verdict, judgement.unmet) == ("not-applicable", hypothesis)


def test_a_conjecture(cli, tmp_path):
    claim, file = "anti-causal => marginal-signature", tmp_path / "found.json"
    assert cli("falsify", claim, "--out", file, "--check").status == 1
    assert (
        cli("verify", file, "--conjecture", claim, "--json").json["statements"][claim]["repaired"]
        == "refuted"
    )


def test_a_users_file_is_not_overwritten(cli, tmp_path):
    (file := tmp_path / "mine.toml").write_text("[noise]")
    assert "exists" in cli("falsify", "3.2(3)", "--as-printed", "--out", file).error
    assert file.read_text() == "[noise]"
    found, file = scm.falsify("3.2(3)", as_printed=True), tmp_path / "found.toml"
    found.save(file)
    found.save(file)  # nobody has touched it
    file.write_text(file.read_text().replace("1/2", "0.5"))
    assert "exists" in cli("falsify", "3.2(3)", "--as-printed", "--out", file).error


def test_a_shape_proves_nothing_about_structure(cli):
    claim = "causal, z-uninformative => no-confounding"
    assert scm.prove(conjectures=[claim]).proofs[-1].status == "undecided"
    assert scm.falsify(claim).found
    assert cli("verify", "--symbolic", "--seconds", 0, "--check").status == 3


def test_unknown_names_list_the_valid_ones(cli):
    assert "3.2(1), 3.2(2)" in cli("falsify", "3.3").error
    assert "causal, no-selection" in cli("falsify", "3.2(2)", "--drop", "overlap").error


def test_budgets_and_interrupts_report_what_was_done(monkeypatch):
    assert scm.falsify("4.4", seconds=0).stopped == "time"
    calls = iter(range(5))

    def interrupted(problem):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return True

    claim = scm.Statement("slow", [], scm.Condition("slow", "", interrupted))
    result = scm.falsify(claim)
    assert (result.stopped, result.tried, result.found) == ("interrupt", 5, False)
    calls = iter(range(2))
    monkeypatch.setattr(scm.Problem, "describe_invariant", lambda problem: str(interrupted(problem)))
    proofs = scm.prove().proofs
    assert (proofs[0].status, proofs[-1].status, proofs[-1].detail) == ("proved", "undecided", "interrupted")
    monkeypatch.undo()
    assert {proof.status for proof in scm.prove(seconds=0).proofs} == {"undecided"}


def test_the_table_of_dropped_hypotheses_covers_them_all(cli):
    answer = cli("falsify", "all", "--models", 1, "--json").json
    assert len(answer["searches"]) == sum(len(theorem.hypotheses) for theorem in scm.THEOREMS.values())


@settings(max_examples=20)
@given(strategies.models())
def test_formulas_compute_the_same_as_their_tables(model):
    before, after = BruteForce(model), BruteForce(with_formulas(model))
    assert all(
        before.solve(noise, **do) == after.solve(noise, **do)
        for noise, _ in before.units()
        for do in ({}, {"Z": 0})
    )


@pytest.mark.parametrize("loss", ["squared", "cross-entropy"])
def test_repaired_statements_are_proved_and_printed_ones_refuted(cli, loss):
    proofs = cli("verify", "--symbolic", "--loss", loss, "--json").json["proofs"]
    assert len(proofs) == 10
    for proof in proofs:
        printed = proof["statement"].endswith("as printed")
        assert (proof["status"], proof["invariant"]) == ("refuted" if printed else "proved", "W")
        assert bool(proof["remainder"]) == printed


def test_the_remainder_is_the_gap_at_any_parameter_values():
    statement = scm.THEOREMS["3.2(3)"].as_printed()
    remainder = next(proof for proof in scm.prove().proofs if proof.statement == statement.name).expression()
    model, _ = general_model(designs_for(statement)[0], 2, "squared")
    choose = random.Random(0).randrange
    symbols = sorted(
        {s for law in model.noise.values() for p in law.probabilities for s in p.free_symbols}, key=str
    )
    point = {symbol: sympy.Rational(choose(1, 9), 9) for symbol in symbols}
    numbers = {name: [p.subs(point) for p in law.probabilities] for name, law in model.noise.items()}
    concrete = model.replace(noise=numbers, selection=[[1, F(1, 2)], [F(1, 3), 1]])
    first, second = (concrete.probability("W == 0", {"Y": 0, "Z": z}) for z in (0, 1))
    assert remainder.subs(point) == first - second != 0


def test_a_coincidence_is_verified_but_not_proved():
    claim = "anti-causal => marginal-signature"
    model = scm.example("anti-causal-selected", association="1/2")
    assert scm.verify(model, conjectures=[claim]).statements[claim].repaired == "verified"
    statuses = {proof.statement: proof.status for proof in scm.prove(model, conjectures=[claim]).proofs}
    assert (statuses[claim], statuses["4.2(1)"], statuses["3.2(2)"]) == (
        "refuted",
        "proved",
        "not-applicable",
    )


def test_a_family_that_is_pinned_for_most_parameters_proves_nothing():
    """With a binary confounder the family is almost always one point, but at special values it is not."""
    model = scm.example("confounder-interacts")
    assert scm.verify(model).statements["4.2(3)"].as_printed == "refuted"
    assert {p.statement: p.status for p in scm.prove(model).proofs}["4.2(3) as printed"] == "undecided"

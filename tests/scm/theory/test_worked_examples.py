"""The exact numbers of the built-in examples, each worked out by hand."""

import itertools
import math
from fractions import Fraction as F

import networkx as nx
import pytest

import scm
from scm.theory.losses import best_vectors
from tests.reference import BruteForce

FAIR = ["1/2", "1/2"]


def problem(name, **options):
    return scm.Problem(scm.example(name), **options)


def by_w(rule):
    return tuple(next(value for x, value in rule.items() if x[0] == w) for w in (0, 1))


def verdicts(name, **options):
    found = scm.verify(scm.example(name), **options).statements
    return {number: (finding.as_printed, finding.repaired) for number, finding in found.items()}


def best_invariant_with(signature, name):
    """The least risk among invariant rules with the signature: each way to pool components is tried."""
    p = problem(name)
    risks = []
    for pools in itertools.product(*(range(m + 1) for m in range(len(p.components)))):
        pooled = {x: pools[m] for x, m in p.component_of.items()}
        law = type(p.training)(
            (unit._replace(m=pooled[unit.x]), weight) for unit, weight in p.training.weights
        )
        if not any(law.differences("m", "z", "y" if signature == "conditional" else "")):
            means = best_vectors(p.loss, law, "m")
            risks.append(p.risk({x: means[pool][0] for x, pool in pooled.items()}))
    return min(risks)


def test_the_meet_of_sigma_algebras_is_finer_than_the_invariant():
    model = scm.example("meet-is-not-invariant")
    assert scm.Problem(model).components == [[(0,), (1,), (2,)]]
    meet = nx.Graph((row[0], row[1:]) for row in model.distribution(["X", "X(Z=0)", "X(Z=1)"]))
    assert not nx.has_path(meet, 0, 2)


def test_equal_predictors_need_not_both_be_invariant():
    model = scm.example("equal-but-not-invariant")
    assert model.probability("W == A") == 1
    assert scm.check_predictor(model, "W").invariant and not scm.check_predictor(model, "A").invariant


def test_the_invariant_can_lie_inside_an_affected_input():
    model = scm.example("invariant-inside-affected-input")
    result = scm.verify(model)
    assert result.components == [[(0,), (1,)], [(2,), (3,)]]
    assert result.invariant_risk == 0 and result.purely_spurious
    assert result.problem.risk("1/2") == F(1, 4)
    assert any(result.problem.training.differences("y", "x", "z"))  # not purely spurious without M


def test_two_parts_can_hold_an_invariant_that_neither_has():
    def count(x):
        model = scm.SCM(
            {"Y": FAIR, "Z": FAIR, "N": FAIR}, {"A": "Z ^ N", "B": "Z ^ Y"}, scm.Roles(x, "Y", "Z")
        )
        return len(scm.Problem(model).components)

    assert (count(["A"]), count(["B"]), count(["A", "B"])) == (1, 1, 2)


def test_null_sets_matter():
    model = scm.example("selection-hides-flips")
    assert len(scm.Problem(model).components) == 1
    assert len(scm.Problem(model.replace(noise={"Y": ["1/2", "1/2", 0]})).components) == 2
    assert scm.check_predictor(model, "X").flip_probability == F(1, 3)
    assert scm.check_predictor(model, "X", selected=True).invariant


def test_z_causing_the_label_refutes_three_printed_statements():
    model, p = scm.example("z-causes-label"), problem("z-causes-label")
    assert [model.probability("W == 1", {"Y": 1, "Z": z}) for z in (0, 1)] == [1, 0]
    assert by_w(p.invariant_rule()) == (F(1, 4), F(3, 4)) and p.risk(p.invariant_rule()) == F(3, 16)
    target = model.replace(selection=[["1/9", 1], ["1/9", 1]])
    assert (target.probability("Z == 1"), target.probability("Y == 1")) == (F(3, 4), F(1, 2))
    domain = target.distribution(["Y", "Z"])
    assert by_w(p.invariant_rule(domain)) == (F(3, 4), F(1, 4))
    assert p.risk(p.invariant_rule(), domain) == F(7, 16)
    assert (p.worst_case_risk(p.invariant_rule()), p.worst_case_risk("W ^ B")) == (F(9, 16), 0)
    found = verdicts("z-causes-label")
    assert {found[name] for name in ("3.2(3)", "4.2(2)", "4.4")} == {("refuted", "not-applicable")}


def test_three_input_values_suffice_against_the_printed_signature():
    model = scm.SCM({"W": FAIR, "Z": FAIR}, {"X": "W * (1 + Z)", "Y": "X == 2"}, scm.Roles(["X"], "Y", "Z"))
    assert scm.verify(model).statements["3.2(3)"].as_printed == "refuted"


def test_selection_keeps_the_law_of_the_invariant_given_the_label():
    model, p = scm.example("selection-moves-minimiser"), problem("selection-moves-minimiser")
    assert [model.probability("W == 1", {"Y": y}) for y in (0, 1)] == [F(1, 4), F(3, 4)]
    assert model.probability("Y == 1") == F(1, 3)
    assert by_w(p.invariant_rule()) == (F(1, 7), F(3, 5))
    for first, second in itertools.product((0, 1), repeat=2):
        assert p.risk(p.invariant_rule(), {(0, first): F(2, 3), (1, second): F(1, 3)}) == F(6, 35)
    assert not scm.check_predictor(model, "W").demographic_parity


def test_printed_additivity_excludes_nothing():
    p, domain = problem("confounder-interacts"), {0: F(1, 4), 1: F(3, 4)}
    assert (by_w(p.invariant_rule()), by_w(p.invariant_rule(domain))) == (
        (F(1, 4), F(3, 4)),
        (F(3, 4), F(1, 4)),
    )
    assert p.risk(p.invariant_rule(), domain) == F(7, 16)
    assert verdicts("confounder-interacts")["4.2(3)"] == ("refuted", "not-applicable")


def test_an_additive_mean_is_not_enough_for_cross_entropy():
    p, domain = problem("additive-mean-only", loss="cross-entropy"), {0: F(1, 4), 1: F(3, 4)}
    assert p.family.labels == {0: F(1, 4), 1: F(1, 2), 2: F(1, 4)}
    assert by_w(p.invariant_rule())[0] == (F(1, 8), F(3, 4), F(1, 8))
    assert by_w(p.invariant_rule(domain))[0] == (F(3, 8), F(1, 4), F(3, 8))
    assert by_w(problem("additive-mean-only").invariant_rule(domain)) == (1, 1)
    assert verdicts("additive-mean-only")["4.2(3)"] == ("verified", "verified")
    assert verdicts("additive-mean-only", loss="cross-entropy")["4.2(3)"] == ("refuted", "not-applicable")


def test_the_papers_and_example_is_minimax():
    p = problem("and-is-minimax")
    assert (p.minimax.lower, p.minimax.upper, p.worst_case_risk(p.invariant_rule())) == (F(1, 4),) * 3
    assert problem("and-is-minimax", loss="cross-entropy").minimax.upper == pytest.approx(math.log(2))
    assert {p.worst_case_risk({0: F(1, 2), 1: high}) for high in (F(1, 2), F(3, 4), 1)} == {F(1, 4)}
    assert (
        p.risk({0: F(1, 2), 1: 1}, {(0, 1): F(1, 2), (1, 0): F(1, 2)}) == F(1, 4) > p.risk({0: F(1, 2), 1: 1})
    )
    assert p.bayes_rule() == {(0,): F(1, 3), (1,): 1}
    assert (p.risk(p.bayes_rule()), p.worst_case_risk(p.bayes_rule())) == (F(1, 6), F(5, 18))
    assert p.worst_case_risk({0: F(1, 2), 1: F(2, 5)}) == F(61, 200)


@pytest.mark.parametrize(
    ("name", "family", "invariant", "value", "rule"),
    [
        ("causal-not-minimax", "selection", F(1, 4), 0, (0, 1)),
        ("anti-causal-not-minimax", "selection", F(1, 4), F(3, 16), (F(1, 4), F(3, 4))),
        ("three-labels-not-minimax", "selection", F(2, 3), F(2, 9), (F(1, 3), F(5, 3))),
        ("three-labels-not-minimax", "confounding", F(2, 3), F(2, 9), (F(1, 3), F(5, 3))),
        ("confounding-cannot-move", "confounding", F(1, 4), F(3, 16), (F(1, 4), F(3, 4))),
    ],
)
def test_where_the_invariant_rule_is_not_minimax(name, family, invariant, value, rule):
    result = scm.verify(scm.example(name), family=family)
    assert result.worst_case_risk == invariant and result.saddle_point is None
    assert (result.minimax.lower, result.minimax.upper, by_w(result.minimax.rule)) == (value, value, rule)


def test_details_of_the_minimax_examples():
    assert problem("causal-not-minimax").family.is_single_point
    assert problem("anti-causal-not-minimax").minimax.least_favourable == {(0, 1): F(1, 2), (1, 0): F(1, 2)}
    three = scm.verify(scm.example("three-labels-not-minimax"), loss="cross-entropy")
    assert three.worst_case_risk == pytest.approx(math.log(3))
    assert three.minimax.lower == three.minimax.upper == pytest.approx(math.log(3) - 2 / 3 * math.log(2))
    assert three.statements["4.4"].as_printed == "refuted"
    pinned = verdicts("confounding-cannot-move")
    assert pinned["4.2(1)"] == pinned["4.2(3)"] == ("trivial", "trivial") and pinned["4.4"][0] == "refuted"
    assert verdicts("confounding-cannot-move", family="selection")["4.4"] == ("verified", "verified")


def test_neither_selection_in_the_printed_minimax_proof_is_compatible():
    model = scm.SCM(
        {"U": ["3/8", "1/8", "1/4", "1/4"]},
        {"Y": "U // 2", "Z": "U % 2", "X": "Z"},
        scm.Roles(["X"], "Y", "Z"),
    )
    assert scm.Problem(model).risk("1/2") == F(1, 4)
    outcomes = []
    for selection in ([[1, 0], [0, 1]], [[0, 1], [1, 0]]):
        target = model.replace(selection=selection)
        outcomes.append((scm.Problem(target).risk({0: F(2, 5), 1: F(2, 3)}), target.probability("Y == 1")))
    assert outcomes == [(F(158, 1125), F(2, 5)), (F(262, 675), F(2, 3))]


def test_both_signatures_can_hold_while_every_unit_flips():
    model = scm.example("signature-without-invariance")
    check = scm.check_predictor(model, lambda X: X)
    assert check.demographic_parity and check.equalised_odds and check.flip_probability == 1
    brute, flip = BruteForce(model), check.witness
    assert (
        tuple(brute.solve({"Y": 0, "Z": 0} | flip.noise, Z=z)["X"] for z in flip.levels) == flip.predictions
    )


def test_equal_interventional_laws_do_not_give_the_signature():
    model = scm.example("equal-laws-without-signature")
    assert model.probability("X(Z=0) == 1") == model.probability("X(Z=1) == 1") == F(1, 2)
    assert scm.check_predictor(model, "X").odds_gap == 1


def test_the_marginal_penalty_rewards_reading_z_in_the_anti_causal_graph():
    model, p = scm.example("marginal-penalty-harms"), problem("marginal-penalty-harms")
    assert p.risk("W") == p.risk(p.invariant_rule()) == 0
    assert [model.probability("W == 1", {"Z": z}) for z in (0, 1)] == [F(1, 4), F(3, 4)]
    cheat = "W if W != A or N == 0 else 1/2"
    check = scm.check_predictor(model, cheat)
    assert (check.demographic_parity, check.flip_probability, p.risk(cheat)) == (True, F(2, 3), F(1, 8))


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("marginal-penalty-harms", "marginal"),
        ("conditional-penalty-harms", "conditional"),
        ("no-signature", "marginal"),
        ("no-signature", "conditional"),
    ],
)
def test_the_wrong_signature_leaves_only_constant_invariants(name, signature):
    assert best_invariant_with(signature, name) == F(1, 4)


def test_the_conditional_signature_fails_under_causal_confounding():
    model, p = scm.example("conditional-penalty-harms"), problem("conditional-penalty-harms")
    assert by_w(p.invariant_rule()) == (F(1, 4), F(3, 4)) and p.risk(p.invariant_rule()) == F(3, 16)
    assert scm.check_predictor(model, "W").demographic_parity
    assert [model.probability("W == 1", {"Y": 1, "Z": z}) for z in (0, 1)] == [1, F(2, 3)]
    assert best_invariant_with("marginal", "conditional-penalty-harms") == F(3, 16)


def test_an_input_that_causes_z_has_no_signature():
    model = scm.example("no-signature")
    result = scm.verify(model)
    assert result.graphs == () and result.components == [[(0,)], [(1,)]] and result.invariant_risk == F(3, 16)
    assert [model.probability("W == 1", {"Z": z}) for z in (0, 1)] == [F(1, 4), F(3, 4)]
    assert [model.probability("W == 1", {"Y": 1, "Z": z}) for z in (0, 1)] == [F(1, 2), F(9, 10)]
    assert scm.derive_signatures(model).conditioning_sets == []


@pytest.mark.parametrize("graph", ["anti-causal", "causal"])
@pytest.mark.parametrize(
    ("confounded", "selected", "spurious"), list(itertools.product((False, True), repeat=3))
)
def test_the_built_in_graphs_are_what_their_names_say(graph, confounded, selected, spurious):
    p = problem(graph + "-confounded" * confounded + "-selected" * selected + "-informative" * (not spurious))
    holds = {name: condition.failure(p) is None for name, condition in scm.CONDITIONS.items()}
    assert p.shape.graphs == (graph,) and not p.family.is_single_point
    assert (holds["no-confounding"], holds["no-selection"], holds["purely-spurious"]) == (
        not confounded,
        not selected,
        spurious,
    )

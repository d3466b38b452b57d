from fractions import Fraction as F

import networkx as nx
import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import scm
from cfinv import CfinvError
from scm import strategies
from scm.theory.statements import forms
from scm.theory.veitch2021.theorems import SIGNATURE_THEOREMS
from tests.reference import BruteForce, Theory, independent, marginal

LOSSES = st.sampled_from(["squared", "cross-entropy"])
FAIR = ["1/2", "1/2"]
ANYTHING = scm.Statement("anything", [], "transfers")


@pytest.mark.parametrize("statement", forms(scm.THEOREMS.values()), ids=lambda statement: statement.name)
@settings(max_examples=40)
@given(data=st.data(), loss=LOSSES)
def test_strategies_meet_the_hypotheses_and_verdicts_match_brute_force(statement, data, loss):
    problem = data.draw(strategies.problems(statement, loss=loss))
    truth = Theory(problem.model, problem.family_kind, loss)
    if statement.conclusion.name == "minimax":
        holds = float(truth.worst_case_risk()) == pytest.approx(truth.minimax_value(), abs=1e-5)
    else:
        holds = getattr(truth, statement.conclusion.name.replace("-", "_"))()
    assert statement.judge(problem).verdict in (("verified", "trivial") if holds else ("refuted",))
    assert holds or statement.name not in scm.THEOREMS


@pytest.mark.parametrize("name", ["3.2(3)", "4.2(2)", "4.2(3)", "4.4"])
def test_strategies_reach_a_counterexample_to_each_printed_statement(name):
    printed = scm.THEOREMS[name].as_printed()
    search = settings(max_examples=2000, phases=[Phase.generate])
    problem = find(
        strategies.problems(printed), lambda p: printed.judge(p).verdict == "refuted", settings=search
    )
    assert not getattr(
        Theory(problem.model, problem.family_kind), printed.conclusion.name.replace("-", "_")
    )()


@settings(max_examples=150)
@given(strategies.models())
def test_what_the_graph_implies_holds_exactly(model):
    problem = scm.Problem(model)
    for structure, theorem in SIGNATURE_THEOREMS.items():
        if theorem.unmet_in_graph(problem.shape) is None:
            assert theorem.judge(problem).verdict == "verified"
            assert getattr(Theory(model, "selection"), f"{structure.signature}_signature")()


@settings(max_examples=200)
@given(LOSSES.flatmap(lambda loss: strategies.problems(ANYTHING, loss=loss)))
def test_every_quantity_matches_brute_force(problem):
    truth = Theory(problem.model, problem.family_kind, problem.loss.name)
    assert set(map(frozenset, problem.components)) == truth.components
    for name in (
        "marginal-signature",
        "conditional-signature",
        "purely-spurious",
        "z-uninformative",
        "transfers",
    ):
        assert (scm.CONDITIONS[name].failure(problem) is None) == getattr(truth, name.replace("-", "_"))(), (
            name
        )
    if problem.roles.confounder and problem.loss.name == "squared":
        assert (scm.CONDITIONS["additive"].failure(problem) is None) == truth.additive_mean()
    rule, minimax = problem.invariant_rule(), problem.minimax
    exactly = (lambda value: value) if problem.loss.name == "squared" else pytest.approx
    assert problem.risk(rule) == exactly(truth.risk(truth.training))
    assert problem.worst_case_risk(rule) == exactly(truth.worst_case_risk())
    laws = {frozenset(marginal(law, lambda x, m, y, z, u: (x, y, z)).items()) for law in truth.vertices}
    assert problem.family.is_single_point == (len(laws) == 1)
    assert 0 <= minimax.upper - minimax.lower < 1e-8
    assert minimax.upper == problem.worst_case_risk(minimax.rule)
    assert minimax.lower == exactly(
        problem.risk(problem.bayes_rule(minimax.least_favourable), minimax.least_favourable)
    )
    assert float(minimax.upper) == pytest.approx(truth.minimax_value(), abs=1e-5)
    assert (problem.saddle_point is not None) == (problem.worst_case_risk(rule) == minimax.upper)


@settings(max_examples=40)
@given(strategies.models(), st.randoms(use_true_random=False))
def test_a_predictor_is_invariant_exactly_when_constant_on_components(model, random):
    problem, brute = scm.Problem(model), BruteForce(model)
    per_component = random.random() < 0.5
    rule = {x: random.randrange(2) for x in problem.component_of}
    rule = (
        {x: rule[problem.components[m][0]] for x, m in problem.component_of.items()}
        if per_component
        else rule
    )

    def predictions(noise):
        return [rule[tuple(brute.solve(noise, Z=z)[name] for name in model.roles.x)] for z in problem.levels]

    check = scm.check_predictor(model, rule)
    assert check.flip_probability == sum(
        chance for noise, chance in brute.units() if len(set(predictions(noise))) > 1
    )
    assert check.invariant == all(len({rule[x] for x in members}) == 1 for members in problem.components)
    if check.witness:
        assert len(set(predictions(dict.fromkeys(model.noise, 0) | check.witness.noise))) > 1
    training = Theory(model, "selection").training
    assert check.demographic_parity == independent(training, lambda x, m, y, z, u: (rule[x], z, None))
    assert check.equalised_odds == independent(training, lambda x, m, y, z, u: (rule[x], z, y))


@pytest.mark.parametrize(
    ("equations", "graphs", "confounded"),
    [
        ({"Y": "U", "Z": "U ^ N", "W": "Y ^ K"}, ("anti-causal",), True),
        ({"Y": "U", "Z": "Y ^ N", "W": "Y ^ K"}, ("anti-causal",), True),
        ({"Y": "U", "Z": "N", "W": "Y ^ N"}, (), False),  # the input shares noise with Z
        ({"Y": "W ^ U", "Z": "N", "W": "K"}, ("causal",), False),
        ({"Y": "W ^ Z", "Z": "N", "W": "K"}, (), False),  # Z acts on Y directly
        ({"Y": "W + 0 * Z", "Z": "N", "W": "K"}, ("causal",), False),  # an edge that does nothing
        ({"Y": "W ^ K ^ U", "Z": "N", "W": "K"}, (), False),
        ({"Y": "U", "Z": "N", "W": "Z ^ K"}, ("anti-causal", "causal"), False),
    ],
)
def test_the_graph_is_read_from_the_equations(equations, graphs, confounded):
    shape = scm.Problem(scm.SCM(dict.fromkeys("UNK", FAIR), equations, scm.Roles(["W"], "Y", "Z"))).shape
    assert (shape.graphs, bool(shape.confounding())) == (graphs, confounded)


def test_floats_are_read_as_the_fractions_they_stand_for():
    model = scm.example("anti-causal-selected", association=1 - 0.1, label_noise=1 / 3)
    result = scm.verify(model)
    assert result.invariant_risk == F(2, 9) and result.statements["3.2(1)"].repaired == "verified"


def test_a_users_own_condition():
    def beats_a_constant(problem):
        return problem.risk(problem.invariant_rule()) < F(1, 4)

    claim = scm.Statement(
        "useful", ["anti-causal"], scm.Condition("useful", "it beats a constant", beats_a_constant)
    )
    verdicts = [
        scm.verify(scm.example(name), conjectures=[claim]).statements["useful"]
        for name in ("anti-causal", "and-is-minimax")
    ]
    assert [finding.repaired for finding in verdicts] == ["verified", "refuted"]


def test_verify_on_a_hand_written_file(cli, tmp_path):
    (file := tmp_path / "model.toml").write_text(
        '[noise]\nW = ["1/2", "1/2"]\nZ = [0.75, 0.25]\n[equations]\nB = "Z"\nY = "W ^ '
        'B"\n[roles]\nx = ["W", "B"]\ny = "Y"\nz = "Z"\n'
    )
    answer = cli("verify", file, "--json").json
    assert answer["components"] == [[[0, 0], [0, 1]], [[1, 0], [1, 1]]]
    assert (answer["invariant_risk"], answer["worst_case_risk"], answer["minimax"]["upper"]) == (
        "3/16",
        "9/16",
        "0",
    )
    finding = answer["statements"]["3.2(3)"]
    assert (finding["as_printed"], finding["repaired"], finding["conclusion_holds"]) == (
        "refuted",
        "not-applicable",
        False,
    )
    assert finding["witness"] == "P(W=0 | Z=0, Y=0) = 1, but P(W=0 | Z=1, Y=0) = 0"
    assert "3.2(3) is refuted as printed" in cli("verify", file).out
    assert cli("verify", file, "--check").status == 0
    assert cli("verify", file, "--check", "--conjecture", "causal => minimax").status == 1


def test_verify_with_no_model(cli):
    tallies = cli("verify", "--models", 55, "--json").json["statements"]
    for name, tally in tallies.items():
        assert tally["verdict"] == ("refuted" if name.endswith("as printed") else "verified")
        assert tally["met"] > tally["trivial"]
    assert len(tallies) == 11


def test_a_statement_that_no_model_met_is_not_verified():
    never = scm.Statement(
        "never", [scm.Condition("never", "it never holds", lambda problem: False)], "transfers"
    )
    tally = scm.survey(models=12, conjectures=[never]).statements["never"]
    assert (tally.met, tally.verdict) == (0, "not-applicable")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["coin-bet"], "needs roles"),
        (["causal", "--family", "confounding"], "needs a confounder"),
        (["causal", "--seed", "3"], "--seed concerns random models"),
        (["--values", "3"], "--values needs --symbolic"),
        (["--conjecture", "casual => minimax"], "did you mean 'causal'"),
    ],
)
def test_bad_options(cli, arguments, message):
    assert message in cli("verify", *arguments).error


def test_a_domain_outside_the_family_is_refused():
    with pytest.raises(CfinvError, match="keeps P"):
        scm.Problem(scm.example("causal")).risk("W", {(0, 0): 1})


@settings(max_examples=60)
@given(strategies.models("any"))
def test_each_derived_signature_holds_exactly(model):
    features = [name for name in model.order if name not in {"Z", *nx.descendants(model.graph, "Z")}][-1:]
    observed = [name for name in model.roles.names if name != "Z"]
    if features:
        for given_names in scm.derive_signatures(
            model, invariant=features, observed=observed
        ).conditioning_sets:
            law = model.distribution([*features, "Z", *given_names])
            assert independent(law, lambda f, z, *rest: (f, z, rest))


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        ("U -> Y -> W, U -> Z -> A", [], [["Y"]]),
        ("W -> Y, U -> Y, U -> Z -> A", [], [[]]),
        ("W -> Y -> S, Z -> S", ["--selected", "S"], [["Y"]]),
        ("W -> Y -> S, Z -> S, Z -> B -> Y", ["--selected", "S"], []),
        ("W -> Y, W -> Z", [], []),
    ],
)
def test_signatures_of_the_papers_graphs(cli, edges, options, expected):
    answer = cli(
        "signatures", edges, "--z", "Z", "--invariant", "W", "--observed", "Y", *options, "--json"
    ).json
    assert answer["conditioning_sets"] == expected


def test_a_feature_that_z_affects_is_not_invariant(cli):
    assert "Z affects A" in cli("signatures", "Z -> A", "--z", "Z", "--invariant", "A").error


@pytest.mark.parametrize("edges", ["U --> Y, U --> Z, Y --> W", "U -> Y -> W U -> Z", "U -> Y, Z, Y -> W"])
def test_a_slip_in_the_edges_is_not_another_graph(cli, edges):
    assert "cannot read the edge" in cli("signatures", edges, "--z", "Z", "--invariant", "W").error


def test_predictors_may_give_numpy_values_but_not_nan():
    problem = scm.Problem(scm.example("anti-causal"))
    assert problem.risk(lambda W: np.float64(0.25) + W / 2) == F(3, 16)
    with pytest.raises(CfinvError, match="predictor: nan is not a prediction"):
        problem.risk(lambda W: np.nan)


def test_probabilities_beyond_floats_still_get_true_bounds():
    tiny = F(1, 10**330)
    model = scm.example("anti-causal-not-minimax").replace(
        noise={"K": [1 - tiny, tiny]}, equations={"X": "2 if K else Z if N else Y"}
    )
    minimax = scm.Problem(model).minimax
    assert minimax.lower <= F(3, 16) + tiny and minimax.upper >= F(3, 16)

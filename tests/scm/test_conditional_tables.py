import copy
import itertools
import math
import pickle
import random
from collections import defaultdict
from fractions import Fraction as F

import numpy as np
import pytest
import sympy

import scm
from cfinv import CfinvError, LimitError
from scm.exact import contraction, dense
from scm.io.model_files import dumps

COUPLINGS = ["monotone", "independent"]
#: The mediation example of Pearl, Glymour and Jewell, Causal Inference in Statistics: A Primer.
PRIMER = """
[noise]
T = [0.5, 0.5]

[equations]
M = { parents = ["T"], probabilities = [[0, [0.6, 0.4]], [1, [0.25, 0.75]]] }

[equations.Y]
parents = ["T", "M"]
probabilities = [[0, 0, [0.8, 0.2]], [0, 1, [0.7, 0.3]], [1, 0, [0.6, 0.4]], [1, 1, [0.2, 0.8]]]
"""
QUARTERS = {2: [(2, 2), (1, 3), (3, 1), (4, 0), (0, 4)], 3: [(1, 1, 2), (2, 0, 2), (0, 3, 1), (0, 0, 4)]}


def random_tables(rng, count):
    """By name: the parents, the values in the table's own order, and the quarters in each row."""
    tables = {}
    for name in "ABCDEFGHIJKLMN"[:count]:
        parents = rng.sample(list(tables), min(len(tables), rng.choice([1, 1, 2])))
        values = rng.sample(range(size := rng.choice([2, 2, 3])), size)
        settings = itertools.product(*(tables[parent][1] for parent in parents))
        tables[name] = parents, values, {setting: rng.choice(QUARTERS[size]) for setting in settings}
    return tables


def as_model(tables, coupling, number=F):
    def table(parents, values, rows):
        laws = [[*setting, [number(F(quarters, 4)) for quarters in row]] for setting, row in rows.items()]
        return scm.ConditionalTable(parents, laws, values)

    return scm.SCM({}, {name: table(*parts) for name, parts in tables.items()}, coupling=coupling)


def enumerated(tables, coupling, variables):
    """The joint law, by trying all four quarters of each draw that the variables turn out to need."""

    def value(name, world, draws):
        if name in world:
            to = world[name]
            return value(to.name, dict(to.world), draws) if isinstance(to, scm.Variable) else to
        parents, values, rows = tables[name]
        setting = tuple(value(parent, world, draws) for parent in parents)
        quarter = draws[name, setting if coupling == "independent" else None]
        return [each for each, share in zip(values, rows[setting], strict=True) for _ in range(share)][
            quarter
        ]

    law, waiting = defaultdict(F), [{}]
    while waiting:
        draws = waiting.pop()
        try:
            outcome = tuple(value(each.name, dict(each.world), draws) for each in variables)
        except KeyError as needed:
            waiting += [draws | {needed.args[0]: quarter} for quarter in range(4)]
        else:
            law[outcome] += F(1, 4 ** len(draws))
    return law


def random_variable(rng, tables, depth=1):
    def setting(name):
        return (
            scm.Variable(name, random_variable(rng, tables, 0).world) if depth and rng.random() < 0.3 else 0
        )

    world = {name: setting(name) or rng.choice(tables[name][1]) for name in rng.sample(list(tables)[:-1], 2)}
    return scm.at(rng.choice(list(tables)[-2:]), **dict(list(world.items())[: rng.randrange(3)]))


@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize("is_large", [False, True])
def test_any_query_matches_enumeration(coupling, is_large, monkeypatch):
    if is_large:  # take the paths that only large networks would
        monkeypatch.setattr(dense, "_MANY_CELLS", 0)
        monkeypatch.setattr(contraction, "_COST_OF_A_SEARCH", 1)
    answered, refusals = 0, []
    for seed in range(40):
        rng = random.Random(2 * seed + is_large)
        tables = random_tables(rng, 4)
        *targets, seen = (random_variable(rng, tables) for _ in range(3))
        allowed = rng.sample(tables[seen.name][1], len(tables[seen.name][1]) - 1)
        given = " or ".join(f"{seen} == {value}" for value in allowed)
        law = defaultdict(F)
        for (*outcome, observed), chance in enumerated(tables, coupling, [*targets, seen]).items():
            law[tuple(outcome)] += chance * (observed in allowed)
        model = as_model(tables, coupling)
        if not (total := sum(law.values())):
            with pytest.raises(CfinvError, match="impossible evidence"):
                model.distribution(targets, given)
            continue
        expected = {outcome: chance / total for outcome, chance in law.items() if chance}
        assert model.distribution(targets, given) == expected
        assert model.explicit().distribution(targets, given) == expected
        assert as_model(tables, coupling, float).distribution(targets, given) == pytest.approx(expected)
        outcome, chance = next(iter(expected.items()))
        assert (
            model.probability(f"{targets[0]} == {outcome[0]} and {targets[1]} == {outcome[1]}", given)
            == chance
        )
        try:
            assert as_model(tables, None).distribution(targets, given) == expected
            answered += 1
        except CfinvError as error:
            refusals.append(str(error))
    assert answered > 3 and len(refusals) > 3 and all("name a coupling" in each for each in refusals)


@pytest.mark.parametrize("coupling", COUPLINGS)
def test_a_copy_that_only_another_copy_reads(coupling):
    tables = {"A": ([], [0, 1], {(): (1, 3)}), "B": (["A"], [0, 1], {(0,): (1, 3), (1,): (2, 2)})}
    fed_back = [scm.at("B", A=scm.at("B"))]
    assert as_model(tables, coupling).distribution(fed_back) == enumerated(tables, coupling, fed_back)


@pytest.mark.parametrize("coupling", COUPLINGS)
def test_larger_networks_agree_with_their_explicit_noise(coupling, monkeypatch):
    monkeypatch.setattr(contraction, "_COST_OF_A_SEARCH", 1)
    for seed in range(5):
        model = as_model(random_tables(random.Random(seed), 14), coupling, float)
        variables = ["M", "N(A=0)", "N(A=1)", "L(B=1)"]
        assert model.distribution(variables) == pytest.approx(model.explicit().distribution(variables))


@pytest.mark.parametrize("coupling", [None, *COUPLINGS])
def test_the_primers_mediation_example(coupling):
    model = scm.loads(PRIMER, coupling=coupling)
    assert (
        model.expectation("Y(T=1, M=M(T=0)) - Y(T=0)")
        == model.expectation("nde(T, Y, through=M)")
        == F("0.32")
    )
    assert model.expectation("NIE(T, Y, through=[M])") == F("0.035")
    assert model.expectation("ate(T, Y)") == model.expectation("att(T, Y)") == F("0.46")
    assert model.expectation("2 * (Y(T=1) - Y(T=0)) / 4") == F("0.23")
    assert model.probability("Y(T=1, M=M(T=0)) == 1") == F("0.56")
    assert "mechanisms" not in vars(model)  # no noise was listed


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: scm.causation(model, "T", "Y"),
        lambda model: model.probability("Y(T=1) > Y(T=0)"),
        lambda model: model.expectation("Y(T=1) * Y(T=0)"),
        lambda model: model.expectation("ate(T, Y)", given="M == 1"),
        lambda model: model.query("Y(T=0) == 1", "Y == 1")({"T": np.array([0.5, 0.5])}),
        lambda model: model.sample(5, worlds=[{"T": 1}]),
        lambda model: scm.counterfactual(model, {"T": 1, "Y": 1}, do={"T": 0}),
        lambda model: scm.verify(scm.SCM(model.noise, model.equations, {"x": "M", "y": "Y", "z": "T"})),
    ],
)
def test_what_depends_on_the_coupling_waits_for_one(ask):
    with pytest.raises(CfinvError, match='name a coupling, as in coupling="monotone"'):
        ask(scm.loads(PRIMER))


def test_a_coupling_that_would_be_ignored_is_refused(cli):
    with pytest.raises(CfinvError, match="this model has none"):
        scm.SCM({"X": [0.5, 0.5]}, coupling="monotone")
    with pytest.raises(CfinvError, match="did you mean 'monotone'"):
        scm.loads(PRIMER, coupling="monotonic")
    assert "--coupling concerns" in cli("query", "coin-bet", "Y", "--coupling", "monotone").error
    assert "--coupling needs a model" in cli("verify", "--coupling", "monotone").error


@pytest.mark.parametrize(("coupling", "helped"), [("monotone", 0.35), ("independent", 0.6 * 0.75)])
def test_samples_and_the_pyro_program_follow_the_coupling(coupling, helped):
    import torch
    from pyro import poutine
    from pyro.infer import Predictive

    model = scm.loads(PRIMER, coupling=coupling)
    assert model.probability("M(T=1) > M(T=0)") == pytest.approx(helped)
    untreated, treated = model.sample(40_000, worlds=[{"T": 0}, {"T": 1}]).counterfactual
    assert np.mean(treated["M"] > untreated["M"]) == pytest.approx(helped, abs=0.01) and len(treated) == 3
    torch.manual_seed(0)
    draws = Predictive(poutine.do(model, {"T": torch.tensor(1)}), num_samples=20_000, parallel=True)()
    assert draws["Y"].double().mean().item() == pytest.approx(0.7, abs=0.015)


def test_one_world_needs_no_coupling():
    model = scm.loads(PRIMER)
    assert model.sample(40_000).factual["Y"].mean() == pytest.approx(0.47, abs=0.01)
    assert set(model.graph.edges) == {("T", "M"), ("T", "Y"), ("M", "Y")}
    query = model.query("M == 1")
    assert query({"T": [0, 1]}) == F(3, 4) and query({"T": np.eye(2)}) == pytest.approx([0.4, 0.75])


@pytest.mark.parametrize("suffix", [".toml", ".json"])
def test_tables_and_their_coupling_survive_a_file_and_a_copy(tmp_path, suffix):
    model = scm.loads(PRIMER, coupling="independent")
    model.save(file := tmp_path / f"primer{suffix}")
    for same in (scm.load(file), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.rational()):
        assert same.probability("M(T=1) > M(T=0)") == F("0.45")
    assert scm.load(file, coupling="monotone").probability("M(T=1) > M(T=0)") == F("0.35")
    assert "coupling" not in dumps(scm.loads(PRIMER))


@pytest.mark.parametrize("coupling", COUPLINGS)
def test_tables_mix_with_equations_roles_and_selection(cli, tmp_path, coupling):
    (file := tmp_path / "mixed.toml").write_text(
        """
        noise = { Y = [0.5, 0.5], Z = [0.5, 0.5] }
        roles = { x = ["W", "A"], y = "Y", z = "Z", selection = [[1, 0.25], [0.25, 1]] }
        [equations]
        W = { parents = ["Y"], probabilities = [[0, [0.75, 0.25]], [1, [0.25, 0.75]]] }
        A = "1 - Z"
        """
    )
    model = scm.load(file, coupling=coupling)
    assert model.probability("W == A") == F(4, 5) * F(1, 4) + F(1, 5) * F(3, 4)
    assert model.replace(selection=None).probability("W == A") == F(1, 2)
    by_hand = scm.SCM(
        {"Y": ["1/2"] * 2, "Z": ["1/2"] * 2, "N": ["3/4", "1/4"]}, {"W": "Y ^ N", "A": "1 - Z"}, model.roles
    )
    assert scm.Problem(model).invariant_rule() == scm.Problem(by_hand).invariant_rule()
    assert cli("verify", file, "--coupling", coupling, "--check").status == 0
    assert "--coupling monotone" in cli("verify", file).error


def one_table(first, second, coupling="monotone"):
    table = scm.ConditionalTable(["X"], [[0, first], [1, second]])
    return scm.SCM({"X": [0.5, 0.5]}, {"Y": table}, coupling=coupling)


def test_rounding_neither_invents_units_nor_loses_them():
    model = one_table([0.1, 0.2, 0.7], [0.3, 0.0, 0.7])  # 0.1 + 0.2 > 0.3 in floats
    with pytest.raises(CfinvError, match="impossible evidence"):
        model.probability("X == 1", given="Y(X=0) == 1 and Y(X=1) == 2")
    rare = one_table([0.5, 1e-20, 0.5], [0.2, 0.6, 0.2])
    assert rare.probability("Y(X=0) == 1 and Y(X=1) == 1") == pytest.approx(1e-20, abs=0)


def test_symbols_in_a_table():
    p, q = sympy.symbols("p q")
    model = one_table([1 - p, p], [1 - q, q], "independent")
    assert sympy.expand(model.probability("Y(X=1) > Y(X=0)") - q * (1 - p)) == 0
    assert one_table([1 - p, p], [1 - q, q], None).probability("Y(X=1) == 1") == q
    with pytest.raises(CfinvError, match="monotone coupling needs numbers"):
        one_table([1 - p, p], [1 - q, q])


def test_evidence_too_unlikely_for_a_float():
    sensor = scm.ConditionalTable(["X"], [[0, [1 - 1e-6, 1e-6]], [1, [1 - 1.01e-6, 1.01e-6]]])
    model = scm.SCM({"X": [0.5, 0.5], "K": [1 / 40] * 40}, {f"S{i}": sensor for i in range(70)})
    seen, posterior = dict.fromkeys(model.equations, 1), 1 / (1 + 1.01**-70)
    assert model.probability("X == 1", seen) == pytest.approx(posterior)
    assert model.probability("X == 1 and K == 0", seen) == pytest.approx(posterior / 40)


def test_a_table_of_many_rows_needs_no_large_mechanism():
    parents = [f"P{i}" for i in range(7)]
    rows = [[*bits, [F(8 - sum(bits), 8), F(sum(bits), 8)]] for bits in itertools.product((0, 1), repeat=7)]
    noise = dict.fromkeys(parents, ("1/2", "1/2"))
    model = scm.SCM(noise, {"Y": scm.ConditionalTable(parents, rows)}, coupling="independent")
    helped = sum(F(math.comb(6, k), 64) * F(k + 1, 8) * F(8 - k, 8) for k in range(7))
    assert scm.causation(model, "P0", "Y").pns == helped
    untreated, treated = model.sample(20_000, worlds=[{"P0": 0}, {"P0": 1}]).counterfactual
    assert np.mean(treated["Y"] > untreated["Y"]) == pytest.approx(float(helped), abs=0.015)


def test_the_memory_limit_can_be_raised(monkeypatch):
    def ask():
        return scm.SCM({name: [1 / 30] * 30 for name in "ABC"}).distribution(list("ABC"))

    monkeypatch.setenv("CFINV_MEMORY_LIMIT", "1MB")
    with pytest.raises(LimitError, match=r"27,000 rows .* limit is 0.001 GB; raise it"):
        ask()
    with scm.memory_limit("20 MiB"):
        assert len(ask()) == 27_000
    with scm.memory_limit("0.1kB"), pytest.raises(LimitError, match="one step holds"):
        scm.causation(scm.loads(PRIMER, coupling="monotone"), "T", "Y")
    monkeypatch.setenv("CFINV_MEMORY_LIMIT", "8")
    with pytest.raises(CfinvError, match="CFINV_MEMORY_LIMIT: '8' is not an amount of memory"):
        ask()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.6, 0.4]], [1", "[0.6, 0.5]], [1", "equation M: at T=0: the probabilities sum to 11/10"),
        (", [1, [0.25, 0.75]]", "", "equation M: the table has no row at T=1"),
        ("[1, [0.25, 0.75]]", "[0, [0.25, 0.75]]", "at T=0: there are two rows"),
        ("[1, [0.25, 0.75]]", "[1, 0.75]", "then a list of probabilities"),
        ("[1, [0.25, 0.75]]", "[1, [1]]", "each row needs 2 probabilities"),
        ('["T"],', '["T"], values = [3, 3],', "listed twice"),
        ('["T"],', '["T"], value = [3, 4],', "a conditional table has"),
        ("[noise]", "coupling = 3\n[noise]", "unknown coupling 3"),
    ],
)
def test_bad_tables(old, new, message):
    with pytest.raises(CfinvError, match=message):
        scm.loads(PRIMER.replace(old, new))

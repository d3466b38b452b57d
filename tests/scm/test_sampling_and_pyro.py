from collections import Counter
from fractions import Fraction as F

import networkx as nx
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from pyro import poutine
from pyro.infer import Importance, Predictive, TraceEnum_ELBO, config_enumerate
from scipy import stats

import scm
from cfinv import CfinvError
from scm import strategies


@pytest.fixture(autouse=True)
def _seeded():
    pyro.set_rng_seed(0)


@pytest.fixture
def confounded():
    noise = {"U": ["1/2", "1/2"], "NX": ["9/10", "1/10"], "NY": ["4/5", "1/5"]}
    return scm.SCM(noise, {"X": "U ^ NX", "Y": "(U | (X & NY)) ^ NY"})


def fits(columns, law):
    """Whether no outcome's count is more than five standard errors from its expectation."""
    counts, n = (
        Counter(zip(*(np.asarray(column).tolist() for column in columns), strict=True)),
        len(columns[0]),
    )
    return counts.keys() <= law.keys() and all(
        abs(counts[o] - n * p) <= 5 * (n * p) ** 0.5 + 1 for o, p in law.items()
    )


@settings(max_examples=30)
@given(strategies.models())
def test_samples_across_worlds_follow_the_exact_law(model):
    x = model.roles.x[-1]
    sample = model.sample(5000, worlds=[{"Z": 0}, {"Z": 1, "Y": 0}])
    columns = [sample.factual["Y"], sample.factual["Z"], *(world[x] for world in sample.counterfactual)]
    assert fits(columns, model.distribution(["Y", "Z", scm.at(x, Z=0), scm.at(x, Z=1, Y=0)]))


def test_the_fit_check_notices_missing_selection():
    model = scm.example("anti-causal-selected")
    sample = model.sample(5000, selected=False).factual
    assert not fits([sample["Y"], sample["Z"]], model.distribution(["Y", "Z"]))


@settings(max_examples=30)
@given(strategies.networks())
def test_pyro_sampling_follows_the_exact_law(model):
    pyro.set_rng_seed(0)
    with pyro.plate("units", 4000):
        sites = model()
    assert fits([sites[name] for name in model.equations], model.distribution(list(model.equations)))


@pytest.mark.parametrize("name", ["causal-selected", "nonlinear-causal-confounded-selected"])
def test_sampling_is_seeded_and_leaves_global_state_alone(name):
    model, before = scm.example(name), torch.get_rng_state()
    first, again, other = (model.sample(50, seed=seed, worlds=[{"Z": 1}]).to_frame() for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other) and len(first) == 50
    assert torch.equal(before, torch.get_rng_state())


def test_named_values_and_values_outside_the_domain():
    model = scm.SCM({"Coin": {"tails": "1/4", "heads": "3/4"}}, {"Y": "-1 if Coin == 'heads' else 5"})
    sample = model.sample(2000, worlds=[{"Coin": "tails"}])
    assert fits([sample.factual["Coin"], sample.factual["Y"]], {("heads", -1): 0.75, ("tails", 5): 0.25})
    assert set(sample.counterfactual[0]["Y"]) == {5}
    assert poutine.do(model, {"Coin": torch.tensor(1)})()["Y"] == -1
    with pytest.raises(CfinvError, match="unknown value of Y 0"):
        model.sample(1, worlds=[{"Y": 0}])


def test_condition_gives_the_conditional_law_and_do_the_interventional_one(confounded):
    seeing, doing = confounded.probability("Y == 1", "X == 1"), confounded.probability("Y(X=1) == 1")
    assert (seeing, doing) == (F(18, 25), F(2, 5))
    conditioned = poutine.condition(confounded, {"X": torch.tensor(1)})
    marginals = TraceEnum_ELBO(max_plate_nesting=0).compute_marginals(
        config_enumerate(conditioned), lambda: None
    )
    assert marginals["Y"].log_prob(torch.tensor(1)).exp().item() == pytest.approx(float(seeing))
    with pyro.validation_enabled(False):
        assert Importance(conditioned, num_samples=400).run().marginal(["Y"]).empirical["Y"].sample(
            (4000,)
        ).float().mean() == (pytest.approx(float(seeing), abs=0.1))
    draws = Predictive(poutine.do(confounded, {"X": torch.tensor(1.0)}), num_samples=20_000, parallel=True)()
    assert draws["Y"].float().mean() == pytest.approx(float(doing), abs=0.015)


def test_a_trace_scores_the_noise_and_rules_out_the_impossible(confounded):
    unit = {name: torch.tensor(value) for name, value in {"U": 1, "NX": 0, "NY": 1}.items()}
    trace = poutine.trace(poutine.condition(confounded, unit)).get_trace()
    assert trace.log_prob_sum().exp().item() == pytest.approx(0.5 * 0.9 * 0.2)
    contradiction = poutine.condition(confounded, unit | {"X": torch.tensor(0)})
    assert poutine.trace(contradiction).get_trace().log_prob_sum() == -np.inf


def test_selection_is_a_factor():
    model = scm.example("anti-causal-selected")
    with pyro.plate("units", 20_000):
        nodes = poutine.trace(model).get_trace(selected=True).nodes
    weights = nodes["selection"]["fn"].log_factor.softmax(0)
    assert weights[nodes["Y"]["value"] == nodes["Z"]["value"]].sum() == pytest.approx(0.9, abs=0.01)


def test_conditioning_a_continuous_variable_scores_its_density():
    model = scm.SCM({"U": dist.Normal(0.0, 1.0), "E": dist.Normal(0.0, 1.0)}, {"X": "U + 2 * E"})
    data = {"U": torch.tensor(1.0), "X": torch.tensor(4.0)}
    trace = poutine.trace(poutine.condition(model, data)).get_trace()
    assert trace.log_prob_sum().item() == pytest.approx(stats.norm.logpdf(1) + stats.norm.logpdf(4, 1, 2))
    assert trace.nodes["E"]["value"] == 1.5


def test_a_bernoulli_distribution_is_finite_noise():
    assert scm.SCM({"U": dist.Bernoulli(0.3)}, {"Y": "1 - U"}).probability("Y == 1") == pytest.approx(
        0.7, abs=1e-15
    )


def test_d_separation_accounts_for_selection():
    model = scm.example("anti-causal-selected")
    assert isinstance(model.graph, nx.DiGraph) and set(model.graph.pred["S"]) == {"Y", "Z"}
    assert model.d_separated("W", "Z", selected=False)
    assert not model.d_separated("W", "Z")
    assert model.d_separated("W", "Z", given="Y")

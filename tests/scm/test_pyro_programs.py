"""Ordinary Pyro programs as models, against Pyro's own sampling; and models under Pyro's handlers."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.contrib.autoname import scope
from scipy import stats

import scm
from cfinv import Basis, CfinvError


def linear(slope=2.0):
    u = pyro.sample("U", dist.Normal(0.0, 1.0))
    t = pyro.sample("T", dist.Bernoulli(0.3))
    x = pyro.sample("X", dist.Normal(u + t, 1.0))
    mean = pyro.deterministic("Mean", torch.stack([slope * x, u]).sum())
    return pyro.sample("Y", dist.Normal(mean, 0.5))


def assorted():
    a = pyro.sample("A", dist.Gamma(2.0, 1.0))
    b = pyro.sample("B", dist.LogNormal(a / 2, 0.5))
    c = pyro.sample("C", dist.Beta(1 + a, 1 + b))
    d = pyro.sample("D", dist.Weibull(1 + c, 2.0))
    k = pyro.sample("K", dist.Categorical(logits=torch.stack([c, d, a])))
    pyro.sample("E", dist.Poisson(d + k))


def test_a_linear_program_has_its_graph_and_its_closed_form():
    model = scm.from_pyro(linear, slope=3.0)
    assert [model.parents(name) for name in ("X", "Mean", "Y")] == [
        ("U", "T", "U_X"),
        ("U", "X"),
        ("Mean", "U_Y"),
    ]
    result = scm.counterfactual(model, {"T": 0, "X": 2.0}, {"X": 1.0})  # U is N(1, 1/2)
    assert result.basis is Basis.EXACT
    assert (result.mean("Y"), result.std("Y") ** 2) == pytest.approx((4, 0.75), rel=1e-5)
    assert scm.counterfactual(model, {"X": 2.0, "U": 0.0, "Y": 7.0}, {"X": 1.0}).mean("Y") == pytest.approx(4)


@pytest.mark.parametrize("setting", [{}, {"B": 4.0}])
def test_the_model_has_the_programs_law_under_an_intervention(setting):
    ours = scm.from_pyro(assorted, coupling="monotone").sample(600, worlds=[setting]).counterfactual[0]
    pyro.set_rng_seed(0)
    program = poutine.do(assorted, {name: torch.tensor(value) for name, value in setting.items()})
    traces = [poutine.trace(program).get_trace().nodes for _ in range(300)]
    for name in "CDKE":
        assert (
            stats.ks_2samp(ours[name], [float(each[name]["value"]) for each in traces], method="asymp").pvalue
            > 0.002
        )
    assert stats.ks_2samp(ours["C"], 1 - ours["C"]).pvalue < 0.002


def test_a_unit_keeps_its_quantile():
    model = scm.from_pyro(assorted, coupling="monotone")
    result = scm.counterfactual(
        model, {"A": 1.0, "B": 2.0, "C": 0.4, "D": 1.0}, {"B": 5.0}, variables=["C", "D"]
    )
    c = stats.beta.ppf(stats.beta.cdf(0.4, 2, 3), 2, 6)
    assert (result.mean("C"), result.mean("D")) == pytest.approx((c, (1 + c) / 1.4), rel=1e-4)


def test_a_float32_network_beside_a_float64_quantile():
    layer = torch.nn.Linear(2, 1)

    def program():
        a = pyro.sample("A", dist.Normal(torch.zeros(2), 1.0).to_event(1))
        t = pyro.sample("T", dist.Categorical(torch.tensor([0.2, 0.3, 0.5])))
        b = pyro.sample("B", dist.Normal(layer(a)[0].tanh() + torch.tensor([0.0, 1.0, 5.0])[t], 1.0))
        pyro.sample("C", dist.Exponential(b.exp()))

    result = scm.counterfactual(scm.from_pyro(program), {"T": 0, "B": 0.1, "C": 0.3}, {"T": 1}, draws=500)
    assert (result.mean("B"), result.mean("C")) == pytest.approx((1.1, 0.3 / np.e), rel=1e-4)


def test_a_multivariate_normal_site():
    def program():
        x = pyro.sample("X", dist.Normal(0.0, 1.0))
        pyro.sample(
            "Y", dist.MultivariateNormal(torch.stack([x, -x]), torch.tensor([[1.0, 0.5], [0.5, 1.0]]))
        )

    result = scm.counterfactual(scm.from_pyro(program), {"Y": [1.0, -1.0]}, {"X": 0.0})  # X is N(0.8, 0.2)
    assert result.mean("Y") == pytest.approx([0.2, -0.2], abs=1e-5)


def test_python_control_flow_and_plates():
    def program():
        t = pyro.sample("T", dist.Bernoulli(0.5))
        with pyro.plate("items", 3):
            pyro.sample("X", dist.Normal(5.0 if t else -5.0, 1.0))

    result = scm.counterfactual(
        scm.from_pyro(program), {"T": 1, "X": [4.0, 5.0, 7.0]}, {"T": 0}, variables=["X"]
    )
    assert result.mean("X") == pytest.approx([-6, -5, -3])


def _second_site(make, **options):
    def program():
        x = pyro.sample("X", dist.Normal(0.0, 1.0))
        if (law := make(x)) is not None:
            pyro.sample("Odd", law, **options)

    return program


@pytest.mark.parametrize(
    "program",
    [
        _second_site(lambda x: dist.Bernoulli(logits=x)),
        _second_site(lambda x: dist.VonMises(x, 1.0)),
        _second_site(lambda x: dist.Normal(x, 1.0) if x > 0 else None),
        _second_site(lambda x: dist.Normal(x, 1.0), obs=torch.tensor(1.0)),
    ],
)
def test_any_other_program_is_refused_by_site(program):
    with pytest.raises(CfinvError, match="the site Odd"):
        scm.from_pyro(program)


@pytest.mark.parametrize("call", [scm.SCM, lambda program: scm.causation(program, "T", "Y")])
def test_a_program_in_place_of_a_model_is_told_how_to_become_one(call):
    with pytest.raises(CfinvError, match="from_pyro"):
        call(linear)


MODEL = scm.SCM({"U": dist.Normal(0.0, 1.0), "E": dist.Normal(0.0, 1.0)}, {"X": "U + 2 * E"})
DATA = {"U": torch.tensor(1.0), "X": torch.tensor(4.0)}
DENSITY = stats.norm.logpdf(1) + stats.norm.logpdf(4, 1, 2)


def test_conditioning_under_a_scope():
    outside = poutine.condition(
        scope(MODEL, prefix="a"), {f"a/{name}": value for name, value in DATA.items()}
    )
    for program in (outside, scope(poutine.condition(MODEL, DATA), prefix="a")):
        trace = poutine.trace(program).get_trace()
        assert trace.log_prob_sum().item() == pytest.approx(DENSITY) and trace.nodes["a/E"]["value"] == 1.5
    hidden = poutine.condition(poutine.block(MODEL, hide=["X"]), DATA)()
    assert hidden["X"] != 4


def test_conditioning_with_chirho():
    condition = pytest.importorskip("chirho.observational.handlers").condition
    with condition(data=DATA):
        sites = MODEL()
    with poutine.trace() as outer, condition(data=DATA):
        MODEL()
    assert sites["E"] == 1.5 and outer.trace.log_prob_sum().item() == pytest.approx(DENSITY)


def test_an_unknown_handler_gets_an_error_and_not_probability_0():
    class Observe(poutine.messenger.Messenger):
        def _pyro_sample(self, msg):
            msg["value"] = DATA.get(msg["name"], msg["value"])

    with pytest.raises(ValueError, match="poutine.condition"):
        poutine.trace(Observe()(MODEL)).get_trace().log_prob_sum()
    assert np.isfinite(poutine.trace(poutine.do(MODEL, DATA)).get_trace().log_prob_sum().item())


def test_pyros_own_weights_agree_with_a_sampled_query():
    count = {"distribution": "poisson(exp(K))", "noise": "U"}
    model = scm.SCM(
        {"K": "normal(0, 1)", "U": "uniform(0, 1)", "E": "laplace(0, 1)"}, {"N": count, "X": "K + E"}
    )
    pyro.set_rng_seed(0)
    with pyro.plate("units", 5000):
        trace = poutine.trace(
            poutine.condition(model, {"N": torch.tensor(4), "X": torch.tensor(0.5)})
        ).get_trace()
    trace.compute_log_prob()
    weights = (trace.nodes["N"]["log_prob"] + trace.nodes["X"]["log_prob"]).softmax(0)
    ours = model.expectation("K", given={"N": 4, "X": 0.5}, draws=5000).value
    assert ours > 0.5 and float(weights @ trace.nodes["K"]["value"]) == pytest.approx(ours, abs=0.04)


@pytest.mark.parametrize("hidden", [lambda: torch.randn(()), lambda: (torch.rand(()) < 0.2).float()])
def test_randomness_outside_the_sites_is_refused(hidden):
    def program():
        x = pyro.sample("X", dist.Normal(0.0, 1.0))
        pyro.sample("Y", dist.Normal(x + hidden(), 1.0))

    with pytest.raises(CfinvError, match="site Y is random beyond the earlier sites"):
        scm.from_pyro(program)

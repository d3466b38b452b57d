"""Veitch et al.'s three claims. Each must hold for every seed, at strengths chosen on validation data."""

import functools

import pytest
from scipy.stats import norm

import scm
from estimators.simulator.running import simulate
from estimators.tabular.networks import Network

MODELS = ["graded-anti-causal", "graded-causal", "causal-selected", "gaussian-anti-causal-selected"]


@functools.cache
def simulated(name):
    methods = ["none", "marginal", "conditional"]
    return simulate(name, methods=methods, strengths=[32, 512], seeds=3, network=Network(steps=250))


def runs_of(result, method, strength=None):
    strength = result.chosen_strengths[method] if strength is None else strength
    return result.runs.query("method == @method and strength == @strength").set_index("seed")


@pytest.mark.parametrize("name", MODELS)
def test_the_matched_penalty_cuts_counterfactual_changes_fivefold(name):
    result = simulated(name)
    plain, matched = runs_of(result, "none"), runs_of(result, result.structure.signature)
    assert (plain["flip_rate"] > 0.1).all() and not matched["collapsed"].any()
    for metric in ("flip_rate", "mean_probability_change"):
        assert (matched[metric] <= plain[metric] / 5).all()


@pytest.mark.parametrize("name", MODELS)
def test_the_matched_penalty_nears_the_invariant_rules_worst_case(name):
    result = simulated(name)
    # The Gaussian model's label means lie two standard deviations apart.
    exact = result.references["exact invariant"]["worst_case_accuracy"] if result.references else norm.cdf(1)
    assert (runs_of(result, result.structure.signature)["worst_case_accuracy"] >= exact - 0.02).all()
    assert (runs_of(result, "none")["worst_case_accuracy"] < exact - 0.1).all()


@pytest.mark.parametrize("name", ["graded-anti-causal", "graded-causal", "gaussian-anti-causal-selected"])
def test_the_mismatched_penalty_leaves_far_more_dependence(name):
    result = simulated(name)
    wrong = ~result.runs["method"].isin(["none", result.structure.signature])
    least = result.runs[wrong].groupby("seed")["mean_probability_change"].min()
    assert (least > 2 * runs_of(result, result.structure.signature)["mean_probability_change"]).all()


@pytest.mark.parametrize(
    ("name", "right", "wrong", "options"),
    [
        ("marginal-penalty-harms", "conditional", "marginal", {}),
        ("conditional-penalty-harms", "marginal", "conditional", {"gammas": [0.75]}),
    ],
)
def test_the_wrong_penalty_rewards_reading_z(name, right, wrong, options):
    """In both models no useful invariant rule has the wrong signature."""
    result = simulate(scm.example(name), methods=[right, wrong], strengths=[512], seeds=3, **options)
    changes = {method: runs_of(result, method, 512)["mean_probability_change"] for method in (right, wrong)}
    assert (changes[right] < 0.02).all() and (changes[wrong] > 0.05).all()

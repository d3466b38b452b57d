"""The default rule of choice, on models whose accuracy and dependence on Z are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_expit

from cfinv.structure import Structure
from estimators.sweeps.choice import choose
from estimators.sweeps.metrics import Evaluation, Rows, sensitivity, signal_lost
from estimators.sweeps.result import Sweep
from estimators.sweeps.runs import Run, Trained
from estimators.sweeps.shifts import REPLICATES, SHIFTED, shift_metrics


def logs(logits):
    return np.stack([log_expit(-logits), log_expit(logits)], -1)


def sample(n, gamma=0.85, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return y, np.where(rng.random(n) < gamma, y, 1 - y), 2 * y - 1 + rng.normal(size=n), rng


def collect(y, z, logits, pairs=None, name="validation counterfactual"):
    rows = Rows("validation", y, z)
    runs = [
        Trained(
            Run(method, 0, 0),
            {"validation": logs(own)} | ({name: logs(pairs[method])} if pairs else {}),
            1,
            0,
        )
        for method, own in logits.items()
    ]
    return Sweep.collect(runs, Evaluation(rows, rows), "anti-causal")


def test_shifted_accuracy_by_hand():
    """Cells (y, z) of 40, 10, 10 and 40 thousand rows, which are right in 90, 50, 60 and 80%."""
    counts = 1000 * np.array([36, 4, 5, 5, 6, 4, 32, 8])
    y, z, right = (np.repeat(v, counts) for v in ([0] * 4 + [1] * 4, [0, 0, 1, 1] * 2, [1, 0] * 4))
    outputs = logs(np.where(right, y, 1 - y) - 0.5)
    found = shift_metrics(outputs, Structure.ANTI_CAUSAL, y=y, z=z)
    assert (found["worst_shift_accuracy"], found["mean_shift_accuracy"]) == pytest.approx(
        (0.55, 0.7), abs=1e-3
    )
    assert found[REPLICATES][0].std() == pytest.approx(np.sqrt((0.25 + 0.24) / 10_000) / 2, rel=0.2)


def test_under_confounding_the_mean_shift_is_the_accuracy_once_the_confounder_is_cut():
    rng, n = np.random.default_rng(0), 40_000
    x, z, coin = rng.integers(2, size=(3, n))
    is_set = rng.random(n) < 0.4
    y, unconfounded = np.where(is_set, z, x), np.where(is_set, coin, x)
    for guess in (x, np.where(rng.random(n) < 0.5, z, x)):
        found = shift_metrics(logs(guess - 0.5), Structure.CAUSAL_CONFOUNDED, y=y, z=z)
        assert found["mean_shift_accuracy"] == pytest.approx(np.mean(guess == unconfounded), abs=0.01)


def test_a_model_that_is_independent_but_useless_loses_to_the_unpenalised_one():
    y, z, signal, rng = sample(2000)
    sweep = collect(y, z, {"none": 4 * signal + 2 * z - 1, "noise": rng.normal(size=2000)})
    assert sweep.validation["signature_holds"].tolist() == [False, True]
    assert sweep.chosen.method == "none" and "nothing improved on it" in sweep.view().headline
    assert sweep.view().sections[0].rows[1][-1] == "less accurate"


def test_the_headline_gives_the_cost():
    y, z, signal, _ = sample(2000)
    leaning = signal + 0.9 * (2 * z - 1)
    lost = 100 * (np.mean((leaning > 0) == y) - np.mean((signal > 0) == y))
    assert (
        f"so it costs {lost:.1f} points" in collect(y, z, {"none": leaning, "fair": signal}).view().headline
    )


@pytest.mark.parametrize("name", ["validation counterfactual", "validation estimate"])
def test_pairs_separate_models_that_both_have_the_signature(name):
    y, z, signal, rng = sample(2000)
    wobble = 0.2 * rng.normal(size=(2, 2000))  # Z moves each row, and no distribution
    logits = {"none": signal + 2 * z - 1, "matched": signal + wobble[0], "paired": signal}
    pairs = {"none": signal - 2 * z + 1, "matched": signal + wobble[1], "paired": signal}
    sweep = collect(y, z, logits, pairs, name)
    assert sweep.validation["signature_holds"].tolist() == [False, True, True]
    assert sweep.chosen.method == "paired"


@pytest.mark.parametrize(
    ("behind", "measure", "chosen"),
    [(0.03, "sensitivity", "paired"), (0.05, "sensitivity", "none"), (0.03, "estimated_sensitivity", "none")],
)
def test_true_pairs_outweigh_a_loss_of_accuracy_that_may_be_chance(behind, measure, chosen):
    noise = np.tile([-0.02, 0.02], (2, 1))  # a standard error of 2 points
    validation = pd.DataFrame(
        {
            "method": ["none", "paired"],
            measure: [0.3, 0.01],
            REPLICATES: [0 * noise, noise],
            **dict.fromkeys(SHIFTED, (0.7, 0.7 - behind)),
        }
    )
    validation = validation.assign(
        strength=0, seed=0, collapsed=False, signature_holds=True, signature_pvalue=0.5, dependence=0.0
    )
    assert choose(validation).method == chosen


def test_estimated_pairs_do_not_excuse_a_broken_signature():
    y, z, signal, _ = sample(1000, gamma=0.5)
    logits = {"blind": np.sign(signal) * (np.abs(signal) + 2 * z), "fair": signal}
    sweep = collect(y, z, logits, {"blind": logits["blind"], "fair": signal + 0.2}, "validation estimate")
    assert not sweep.validation["clearly_worse"].any() and sweep.chosen.method == "fair"


def test_shrinking_the_outputs_does_not_lower_the_sensitivity():
    _, z, signal, _ = sample(500)
    small, smaller = (sensitivity(logs(k * (signal + z)), logs(k * (signal + 1 - z))) for k in (0.1, 0.001))
    assert small == pytest.approx(smaller, rel=0.01)


def test_a_tiny_group_does_not_make_the_choice_a_lottery():
    """Two models are equally accurate, and one is invariant. Four rows have a third level of Z."""
    by_rule = []
    for seed in range(12):
        y, z, signal, rng = sample(1000, 0.5, seed)
        z[:4] = 2
        first, second, third = signal + 0.6 * rng.normal(size=(3, 1000))
        sweep = collect(y, z, {"a": first, "b": second}, {"a": third, "b": second})
        by_rule.append((sweep.chosen.method == "b", sweep.validation["worst_group_accuracy"].idxmax() == 1))
    default, worst_group = np.sum(by_rule, axis=0)
    assert default >= 11 and worst_group <= 8


@pytest.mark.parametrize(("kept", "chosen"), [(1.0, "estimated-pairing"), (0.6, "reweighting")])
def test_estimated_pairs_count_only_if_they_keep_the_label(kept, chosen):
    """Both models are equally accurate. The edits keep the signal about Y, or replace a part by noise."""
    y, z, signal, rng = sample(400)
    edited = kept * signal + (1 - kept**2) ** 0.5 * rng.normal(size=400) + 0.2 * rng.normal(size=400)
    logits = dict.fromkeys(("reweighting", "estimated-pairing"), signal)
    sweep = collect(y, z, logits, logits | {"reweighting": edited}, "validation estimate")
    assert (sweep.chosen.method, sweep.estimates_set_aside) == (chosen, kept < 1)
    assert ("set aside" in str(sweep)) == (kept < 1)


def test_true_counterfactuals_lose_no_signal_even_of_a_model_that_leans_on_z():
    y, z, signal, _ = sample(40_000)
    before, after = (logs(signal + 2 * level - 1) for level in (z, 1 - z))
    assert signal_lost(before, after, y=y, z=z) == pytest.approx(0, abs=0.02)
    assert signal_lost(before, logs(0 * signal), y=y, z=z) == pytest.approx(1, abs=0.02)


def test_the_headline_does_not_quote_a_group_of_a_few_rows():
    y, z, signal, _ = sample(2000)
    assert "worst group" in collect(y, z, {"none": signal}).view().headline
    z[0] = 2
    sweep = collect(y, z, {"none": signal})
    assert "worst group" not in sweep.view().headline and "has only 1 test row" in " ".join(
        str(sweep).split()
    )


def test_doubtful_estimates_still_win_where_nothing_else_has_the_signature():
    y, z, signal, rng = sample(300, gamma=0.5)
    leaning = np.sign(signal) * (np.abs(signal) + 2 * z)  # as accurate, and surer at one level
    logits = {"reweighting": leaning, "estimated-pairing": signal}
    sweep = collect(y, z, logits, logits | {"reweighting": rng.normal(size=300)}, "validation estimate")
    assert sweep.validation.set_index("method").loc["reweighting", "signal_lost"] > 0.5
    assert (sweep.chosen.method, sweep.estimates_set_aside) == ("estimated-pairing", False)

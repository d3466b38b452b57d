import dataclasses
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_expit
from scipy.stats import t

from cfinv import CfinvError
from estimators.mitigation.methods import resolve
from estimators.sweeps.choice import choose
from estimators.sweeps.metrics import Evaluation, Rows, collapsed
from estimators.sweeps.result import Sweep
from estimators.sweeps.runs import Run, Trained, plan

random = np.random.default_rng(0)
Y = random.integers(0, 2, 1500)
Z = np.where(random.random(1500) < 0.85, Y, 1 - Y)
SIGNAL = 2 * Y - 1 + 1.2 * random.normal(size=1500)
EVALUATION = Evaluation(
    Rows("validation", Y, Z),
    Rows("test", Y, Z),
    {name: Rows("test", Y[kept], Z[kept], kept) for name, kept in {"0": Y != Z, "1": Y == Z}.items()},
    edited=np.ones(1500, bool),
)


def logs(logits):
    return np.stack([log_expit(-np.asarray(logits)), log_expit(np.asarray(logits))], -1)


def trained(method, strength, seed, lean, bias=0.0):
    """A model that leans on Z by a known amount."""
    factual, other = (logs(SIGNAL + (lean + seed / 100) * (2 * z - 1) + bias) for z in (Z, 1 - Z))
    predictions = {"validation": factual, "test": factual, "counterfactual": other}
    return Trained(Run(method, strength, seed), predictions, 100, 1.0)


@pytest.fixture(scope="module")
def runs():
    settings = [("none", 0, 1.2, 0), ("conditional", 1, 0.6, 0), ("conditional", 8, 0, 0)]
    settings += [("conditional", 64, 0, 1.5), ("marginal", 8, 0, 30)]
    return [trained(m, s, seed, lean, bias) for m, s, lean, bias in settings for seed in range(3)]


@pytest.fixture(scope="module")
def sweep(runs):
    return Sweep.collect(reversed(runs), EVALUATION, "anti-causal", title="$5 <b>")


def test_metrics_by_hand():
    y, z = np.array([0, 0, 1, 1, 1]), np.array([0, 1, 0, 0, -1])
    before, after = np.array([0.1, 0.6, 0.7, 0.4, 0.2]), np.array([0.6, 0.7, 0.7, 0.9, 0.9])
    predictions = {k: np.log([1 - p, p]).T for k, p in {"test": before, "counterfactual": after}.items()}
    with pytest.raises(CfinvError, match="partial_z=True"):
        Rows("test", y, z)
    part = partial(Rows, "test", partial_z=True)
    rows = part(y, z)
    domains = {"some": part(y[:3], z[:3], np.arange(3)), "weighted": part(y, z, None, y + 1)}
    evaluation = Evaluation(rows, rows, domains, {"other": part(1 - y, z)}, np.arange(5) < 4)
    metrics = evaluation.test_metrics(predictions)
    assert metrics["accuracy_by_domain"] == pytest.approx({"some": 2 / 3, "weighted": 3 / 8})
    assert metrics["accuracy_by_other_shift"] == pytest.approx({"other": 3 / 5})
    expected = {"accuracy": 2 / 5, "worst_group_accuracy": 0, "worst_domain_accuracy": 3 / 8}
    expected |= {"flip_rate": 2 / 5, "mean_probability_change": 1.1 / 5, "edited_share": 4 / 5}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_a_stress_test_that_edits_nothing_is_an_error(runs):
    with pytest.raises(CfinvError, match="no test row differs"):
        dataclasses.replace(EVALUATION, edited=np.zeros(1500, bool)).test_metrics(runs[0].predictions)


def test_the_most_accurate_model_whose_signature_holds_is_chosen(sweep):
    assert sweep.validation.loc[sweep.validation["accuracy"].idxmax(), "method"] == "none"
    assert (sweep.chosen.method, sweep.chosen.strength) == ("conditional", 8)
    assert sweep.chosen_strengths == {"none": 0, "marginal": None, "conditional": 8}


def test_a_collapsed_model_is_flagged_and_never_chosen(sweep, runs):
    flagged = sweep.runs[sweep.runs["collapsed"]]
    assert set(flagged["method"]) == {"marginal"} and (flagged["flip_rate"] == 0).all()
    for rule in ("signature", "worst-group", "balanced"):
        alone = Sweep.collect(runs[-1:], EVALUATION, "anti-causal", rule)
        assert alone.chosen is None and "collapsed" in alone.view().headline


def test_collapse_is_relative_to_the_labels():
    rare = (np.arange(1000) < 8).astype(int)
    assert not collapsed(logs(4 * rare - 2), rare)
    assert collapsed(logs(np.full(1000, -2)), rare)
    assert collapsed(np.full((1000, 2), np.nan), rare)


def test_test_data_cannot_move_the_choice(sweep, runs):
    reversed_tests = [
        dataclasses.replace(run, predictions=run.predictions | {"test": other.predictions["test"]})
        for run, other in zip(runs, reversed(runs), strict=True)
    ]
    changed = Sweep.collect(reversed_tests, EVALUATION, "anti-causal")
    assert changed.chosen == sweep.chosen
    assert not changed.runs["accuracy"].equals(sweep.runs["accuracy"])


def test_each_rule_and_the_fallback():
    columns = ["strength", "accuracy", "worst_group_accuracy", "balanced_accuracy", "dependence"]
    rows = [[1, 0.9, 0.5, 0.8, 0.3], [2, 0.8, 0.7, 0.7, 0.2], [3, 0.7, 0.6, 0.6, 0.1]]
    table = pd.DataFrame(rows, columns=columns)
    table = table.assign(method="m", seed=0, collapsed=False, signature_holds=False)
    assert [choose(table, rule).strength for rule in ("balanced", "worst-group", "signature")] == [1, 2, 3]
    with pytest.raises(CfinvError, match="unknown rule"):
        choose(table, "best")


def test_intervals_are_over_seeds(sweep):
    flips = sweep.runs.query("method == 'none'")["flip_rate"]
    estimate = sweep.summary().iloc[0]["flip_rate"]
    assert (estimate.lower, estimate.upper) == pytest.approx(t.interval(0.95, 2, flips.mean(), flips.sem()))


def test_json_text_and_figures(sweep):
    data = json.loads(json.dumps(sweep.to_dict(), allow_nan=False))
    keys = "method strength seed accuracy worst_group_accuracy accuracy_by_domain worst_domain_accuracy"
    keys += " mmd2_marginal mmd2_conditional mean_probability_change flip_rate collapsed train_rows"
    assert set(data["runs"][0]) >= {*keys.split(), "train_seconds"}
    assert data["chosen"]["strength"] == 8
    assert str(sweep).startswith("The validation data chose the conditional penalty at strength 8, as")
    marks = ["less accurate", "collapsed", "less accurate", "chosen", "less accurate"]
    assert [row[-1] for row in sweep.view().sections[1].rows] == marks
    assert list(sweep.named_figures()) == ["stress", "domains", "groups"]
    drawn = sweep.plot()
    drawn.canvas.draw()
    unpenalised = sweep.summary().iloc[0]["accuracy_by_domain"]
    assert list(drawn.axes[0].lines[0].get_ydata()) == [unpenalised[name].value for name in "01"]


def test_an_axis_of_like_mmds_has_a_scale():
    alike = [trained("conditional", strength, 0, lean) for strength, lean in ((1, 1.2), (2, 1.1))]
    axes = Sweep.collect(alike, EVALUATION, "anti-causal").named_figures()["stress"].axes[0]
    low, high = axes.get_xlim()
    assert sum(low <= tick <= high for tick in axes.get_xticks()) >= 2


def test_one_seed_without_domains_or_pairs(runs):
    plain = Sweep.collect(runs[::3], Evaluation(EVALUATION.validation, EVALUATION.test), "anti-causal")
    assert plain.to_dict()["runs"][0]["flip_rate"] is None
    assert "flips" not in plain.view().sections[0].columns
    assert list(plain.named_figures()) == ["groups"]


def test_a_choice_whose_signature_fails_is_called_nearest(runs):
    view = Sweep.collect(runs[3:6], EVALUATION, "anti-causal").view()
    assert view.sections[0].rows[0][-1] == "nearest" and "labels still depend on Z" in view.headline


def test_a_run_is_never_counted_twice(runs):
    with pytest.raises(CfinvError, match="twice"):
        Sweep.collect(runs[:1] * 2, EVALUATION, "anti-causal")


def test_plan():
    planned = plan(resolve(["none", "marginal", "conditional", "reweighting"]), [0.5, 0], 2)
    keys = ["none-0-seed0", "marginal-0.5-seed0", "conditional-0.5-seed0", "reweighting-0-seed0"]
    assert [run.key for run in planned[:4]] == keys and len(planned) == 8


@pytest.mark.parametrize(
    ("method", "strengths", "seeds"),
    [("reweighting", [1], 1), ("marginal", [-1], 1), ("marginal", [np.nan], 1), ("marginal", None, 0)],
)
def test_bad_plans(method, strengths, seeds):
    with pytest.raises(CfinvError):
        plan(resolve(method), strengths, seeds)


def test_a_distribution_counts_its_cells_of_one_unit():
    y, z = np.array([0, 0, 1, 1, 1]), np.array([0, 1, 0, 1, 1])
    outputs = np.array([[0, -1], [0, -4], [-2, 0], [-7, 0], [-7, 0]])
    metrics = Rows("test", y, z, weights=np.full(5, 0.2), exact=True).metrics({"test": outputs})
    assert metrics["mmd2_conditional"] == pytest.approx(4 - 2 * np.exp(-9 / 200) - 2 * np.exp(-25 / 200))


def test_too_few_rows_to_see_dependence_do_not_acquit_the_unpenalised_model():
    def chosen(rows):
        runs = [
            trained("none", 0, 0, lean=0),
            trained("conditional", 8, 0, lean=0),
        ]  # a tie goes to the first
        validation = Rows("validation", Y[:rows], Z[:rows], np.arange(rows))
        return Sweep.collect(
            runs, dataclasses.replace(EVALUATION, validation=validation), "anti-causal"
        ).chosen

    assert (chosen(1500).method, chosen(80).method) == ("none", "conditional")

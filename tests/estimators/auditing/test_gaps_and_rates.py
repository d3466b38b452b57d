"""The audit in plain units: rates by group, the gate on the gap, baselines, and unknown structures."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fair
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from cfinv import CfinvError
from estimators import audit, signature_test

ROLES = ("--prediction", "p", "--z", "z", "--y", "y")


def decided(*groups):
    """A table with exactly so many (rows, positive decisions) at each level."""
    p = np.concatenate([np.arange(rows) < hits for rows, hits in groups]) * 1.0
    return pd.DataFrame({"z": np.repeat(range(len(groups)), [rows for rows, _ in groups]), "p": p})


def parity(table, z="z", **options):
    return audit(table, "p", z, **{"structure": "causal-confounded", "permutations": 99} | options)


def scored(rows=1500, levels=3, seed=0):
    rng = np.random.default_rng(seed)
    y, z = rng.integers(2, size=rows), rng.integers(levels, size=rows)
    p = expit(2 * y - 1.5 + 0.6 * z + rng.normal(size=rows)).round(2)
    return pd.DataFrame({"y": y, "z": z, "p": p, "w": rng.exponential(size=rows) + y * z})


@pytest.mark.parametrize("weight", [None, "w"])
def test_rates_and_gaps_are_fairlearns(weight):
    table = scored()
    given = {"y_true": table.y, "y_pred": (table.p >= 0.5) * 1, "sensitive_features": table.z}
    weights = {"sample_weight": table.w if weight else np.ones(len(table))}
    names = ["selection_rate", "true_positive_rate", "false_positive_rate"]
    theirs = fair.MetricFrame(
        metrics={name: getattr(fair, name) for name in names},
        sample_params=dict.fromkeys(names, weights),
        **given,
    ).by_group
    areas = fair.MetricFrame(metrics=roc_auc_score, sample_params=weights, **given | {"y_pred": table.p})
    both = audit(table, "p", "z", "y", structure="unknown", weight=weight, permutations=19)
    ours = both.conditional.rates_frame()
    np.testing.assert_allclose(ours[names], theirs)
    np.testing.assert_allclose(ours.auc, areas.by_group)
    assert ours.selection_ratio.min() == pytest.approx(fair.demographic_parity_ratio(**given, **weights))
    assert both.marginal.gap.value == pytest.approx(fair.demographic_parity_difference(**given, **weights))
    assert both.conditional.gap.value == pytest.approx(fair.equalized_odds_difference(**given, **weights))
    for name in [*names, "auc", "selection_ratio", "calibration", "mean_prediction"]:
        assert ours[name].between(ours[f"{name}_lower"], ours[f"{name}_upper"]).all()


def test_calibration_is_scikit_learns():
    table = scored()
    for rates, (_, rows) in zip(parity(table, y="y").rates, table.groupby("z"), strict=True):
        observed, predicted = calibration_curve(rows.y, rows.p, n_bins=10, strategy="uniform")
        sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], rows.p))
        error = np.average(abs(observed - predicted), weights=sizes[sizes > 0])
        assert (rates.calibration.value, rates.calibration_error) == pytest.approx(
            (rows.p.mean() - rows.y.mean(), error)
        )


def test_each_of_several_classes_is_rated_against_the_rest():
    rng = np.random.default_rng(0)
    y, z = rng.integers(3, size=300), rng.integers(2, size=300)
    scores = softmax(rng.normal(size=(300, 3)) + 2 * np.eye(3)[y], axis=1)
    rates = audit({"y": y, "z": z}, lambda _: scores, "z", "y", structure="anti-causal", permutations=0).rates
    assert len(rates) == 6
    for each in rates:
        own, label = z == int(each.z), int(each.decision)
        assert each.auc.value == pytest.approx(roc_auc_score(y[own] == label, scores[own, label]))
        assert each.true_positive_rate.value == (scores.argmax(1) == label)[own & (y == label)].mean()


@pytest.mark.parametrize(
    ("hits", "verdict", "status"), [(10_400, "passed", 0), (11_000, "inconclusive", 3), (11_600, "failed", 1)]
)
def test_the_gate_on_the_gap_ignores_the_pvalue(cli, tmp_path, hits, verdict, status):
    decided((20_000, 10_000), (20_000, hits)).to_csv(tmp_path / "t.csv", index=False)
    options = (
        "--structure",
        "causal-confounded",
        "--max-gap",
        "0.05",
        "--permutations",
        "0",
        "--check",
        "--json",
    )
    found = cli("audit", tmp_path / "t.csv", *ROLES[:4], *options)
    assert (found.status, found.json["verdict"]) == (status, verdict) and found.json["pvalue"] < 0.001
    assert found.json["gap"]["upper"] - found.json["gap"]["value"] == pytest.approx(1.96 * 0.005, rel=0.02)


@pytest.mark.parametrize(("rate", "verdict"), [(0.52, "passed"), (0.59, "failed")])
def test_the_rows_that_are_said_to_settle_it_do(rate, verdict):
    def at(rows):
        each = 100 * round(rows / 200)
        return parity(decided((each, each // 2), (each, round(rate * each))), max_gap=0.05)

    first = at(400)
    assert first.verdict == "inconclusive" and f"about {first.rows_needed:,}" in first.reason
    assert (at(first.rows_needed).verdict, at(first.rows_needed).rows_needed) == (verdict, None)
    assert at(0.7 * first.rows_needed).verdict == "inconclusive"


def test_a_gap_near_the_limit_also_gives_the_rows_that_no_gap_would_take():
    reason = parity(decided((500, 250), (500, 274)), max_gap=0.05).reason
    assert "about 1,700 would if there is no gap" in reason  # (1.96 / 0.05)^2 is 1,537, by the normal law


def test_want_of_evidence_never_passes_the_gate_on_the_gap():
    assert parity(decided((5000, 500), (5000, 500)), max_gap=0.05).passed
    for table in (decided((5000, 0), (5000, 0)), decided((5000, 500), (5000, 500), (10, 1))):
        assert parity(table, max_gap=0.05).verdict == "inconclusive"
    table = pd.concat(
        [decided((900, 90), (900, 90), (900, 90)).assign(y=0), decided((900, 810), (900, 810)).assign(y=1)]
    )
    options = {"structure": "anti-causal", "max_gap": 0.1, "permutations": 0}
    assert audit(table.query("z < 2"), "p", "z", "y", **options).passed
    with_empty_cell = audit(table, "p", "z", "y", **options)
    assert (with_empty_cell.verdict, with_empty_cell.rows_needed) == ("inconclusive", None)


def test_another_attribute_never_lifts_a_failure_on_the_gap():
    table = decided((2000, 200), (2000, 400)).assign(b=lambda t: t.index % 100)
    result = parity(table, ["b", "z"], max_gap=0.05)
    assert [each.verdict for each in result.attributes] == ["inconclusive", "failed"]
    assert result.gap.lower < 0.05 and result.verdict == "failed" and "by z is 10.0" in result.reason


def test_tiny_groups_do_not_make_the_headline():
    table = decided((2000, 800), (2000, 1100), (5, 5), (5, 0), (1, 0)).assign(y=1)
    result = parity(pd.concat([table, table[:4000].assign(y=0, p=0.0)], ignore_index=True), y="y")
    assert (result.worst_group.z, result.worst_group.accuracy) == ("0", 0.4)
    gap = parity(table).gap
    assert (gap.highest, gap.lowest, gap.value, gap.largest_observed) == ("1", "0", pytest.approx(0.15), 1)
    assert 0.1 < gap.lower < gap.value < gap.between.upper < 0.2 and gap.upper == 1
    assert [each.selection_ratio.value for each in parity(table).rates][:2] == pytest.approx([8 / 11, 1])


@pytest.mark.parametrize("seed", range(5))
def test_two_small_groups_have_their_own_gap(seed):
    table = scored(40, levels=2, seed=seed)
    rates = (table.p >= 0.5).groupby([table.y, table.z]).mean().unstack()
    gap = audit(table, "p", "z", "y", structure="anti-causal", positive=1, permutations=0).gap
    assert gap.value == pytest.approx(np.ptp(rates, axis=1).max())


def test_a_small_group_makes_the_headline_when_the_data_bear_it_out():
    table = decided((2000, 1800), (2000, 1700), (12, 0)).assign(y=1)
    result = parity(pd.concat([table, table[:4000].assign(y=0, p=0.0)], ignore_index=True), y="y")
    assert result.worst_group.z == "2" and parity(table).gap.lowest == "2"


def test_no_worse_is_judged_on_paired_rows():
    table = decided((4000, 1600), (4000, 2000)).rename(columns={"p": "old"})

    def with_flips(rows):
        changed = table.assign(p=table.old.mask((table.z == 1) & (table.index >= 8000 - rows), 1))
        return parity(changed, baseline="old", no_worse=0.01)

    assert [with_flips(rows).verdict for rows in (0, 10, 40, 100)] == [
        "passed",
        "passed",
        "inconclusive",
        "failed",
    ]
    result = with_flips(100)
    change = result.baseline.gap_change
    assert change.value == pytest.approx(0.025) == result.baseline.changes[1].selection_rate.value
    assert change.upper - change.lower < (result.gap.upper - result.gap.lower) / 3
    mirrored = parity(table.assign(p=1 - table.old), baseline="old", no_worse=0.05)
    assert mirrored.baseline.gap_change.value == pytest.approx(0) and mirrored.passed
    assert parity(table.assign(p=0.0), baseline="old", no_worse=0.01).verdict == "inconclusive"


def test_an_unknown_structure_shows_both_signatures_and_no_verdict(cli, tmp_path):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=600)
    table = pd.DataFrame(
        {"y": y, "z": y ^ (rng.random(600) < 0.2), "p": expit(2 * y - 1 + rng.normal(size=600))}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    command = ("audit", tmp_path / "t.csv", *ROLES, "--permutations", "99", "--structure")
    found = cli(*command, "unknown", "--json", "--report", tmp_path / "t.html").json
    assert found["verdict"] is None and found["marginal"]["pvalue"] < 0.05 < found["conditional"]["pvalue"]
    for signature, structure in (("marginal", "causal-confounded"), ("conditional", "anti-causal")):
        known = cli(*command, structure, "--json").json
        assert "verdict" not in found[signature] and found[signature].items() <= known.items()
    text = " ".join(cli(*command, "unknown").out.split())
    assert text.startswith("No verdict") and "would not be invariant" in text and "may be invariant" in text
    assert "--check" in cli(*command, "unknown", "--check").error


def test_a_continuous_z_is_tested_whole_and_rated_in_bands(cli, tmp_path):
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 800))
    table = pd.DataFrame(
        {"z": z, "age": (40 + 10 * z).round(), "p": expit(noise + z**2 - 1), "fair": expit(noise)}
    )
    result = parity(table)
    assert result.mmd2 == signature_test(table.p, z, continuous="z").mmd2 and result.verdict == "failed"
    expected = (table.p >= 0.5).groupby(pd.qcut(z, 4), observed=True).mean()
    assert result.rates_frame().selection_rate.tolist() == pytest.approx(expected.tolist())
    table.to_csv(tmp_path / "t.csv", index=False)
    command = (
        "audit",
        tmp_path / "t.csv",
        "--prediction",
        "fair",
        "--z",
        "age",
        "--structure",
        "causal-confounded",
        "--json",
    )
    assert "--continuous 'age'" in cli(*command).json["reason"]
    found = cli(*command, "--continuous", "age").json
    assert (found["verdict"], found["measure"], len(found["rates"])) == ("passed", "HSIC", 4)


def test_a_continuous_y_is_held_fixed_and_gets_errors_in_its_units():
    y, first, second = np.random.default_rng(0).normal(size=(3, 900))
    table = pd.DataFrame({"y": y, "z": y + 2 * first > 0, "fair": y + second}).eval("biased = fair + z")
    fair, biased = (
        audit(table, name, "z", "y", structure="anti-causal", permutations=99) for name in ("fair", "biased")
    )
    assert (fair.verdict, biased.verdict, biased.gap, biased.worst_group) == ("passed", "failed", None, None)
    errors = (table.biased - y).groupby(table.z)
    assert biased.rates_frame().calibration.tolist() == pytest.approx(errors.mean().tolist())
    assert "mean absolute error" in str(biased) and len(biased.plot().axes[0].lines) == 2
    with pytest.raises(CfinvError, match="continuous Y has no labels"):
        audit(table, "fair", "z", "y", structure="anti-causal", max_gap=0.1, threshold=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_gap": 5}, "0.05 for 5 points"),
        ({"max_gap": 0.05, "prediction": "w"}, "threshold="),
        ({"no_worse": 0.01}, "baseline="),
        ({"max_gap": 0.05, "structure": "unknown"}, "no verdict"),
        ({"structure": "unknown", "y": None}, "y="),
        ({"continuous": "w"}, "column of Y or Z"),
    ],
)
def test_options_that_could_do_nothing_are_refused(options, message):
    with pytest.raises(CfinvError, match=message):
        audit(scored(200), **{"prediction": "p", "z": "z", "y": "y", "structure": "anti-causal"} | options)


def test_the_page_says_what_it_leaves_out_and_hides_nothing():
    sizes = [400] * 9 + [3, 2]
    names = np.repeat([f"a group with quite a long name of its own, number {k}" for k in range(11)], sizes)
    rng = np.random.default_rng(0)
    y = np.append(rng.integers(2, size=3600), [1] * 5)
    table = pd.DataFrame(
        {"z": names, "y": y, "p": expit(2 * y - 1 + rng.normal(size=3605) + (np.arange(3605) < 400))}
    )
    result = audit(table, "p", "z", "y", structure="anti-causal", permutations=99)
    figure = result.plot()
    figure.draw_without_rendering()
    (legend,) = figure.subfigs[0].legends
    assert not any(legend.get_window_extent().overlaps(panel.get_tightbbox()) for panel in figure.axes)
    title = " ".join(legend.get_title().get_text().split())
    assert len(legend.texts) == 8 and all(f"number {k}" in title for k in (8, 9, 10))
    steps = [np.diff(curve.get_data().values).max() for panel in figure.axes[:2] for curve in panel.patches]
    assert len(steps) == 16 and max(steps) < 0.1  # a group of three rows would jump by a third
    labels = [" ".join(label.get_text().split()) for label in figure.axes[-1].get_yticklabels()]
    assert labels == [group.name for group in result.groups]
    effects = [result.effect, *(cell.mmd2 for cell in result.cells)]
    assert min(each.value for each in effects) < 0 and all(e.lower <= e.value <= e.upper for e in effects)
    assert result.pvalue == 0.01 and "reaches 0 although p is small" in " ".join(str(result).split())

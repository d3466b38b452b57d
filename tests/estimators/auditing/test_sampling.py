"""Counts, weights and clusters in an audit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cfinv import CfinvError
from estimators import audit, signature_test

COUNTS = Path(__file__).parents[2] / "faults" / "confusion_counts.csv"
ROLES = ("--prediction", "p", "--z", "z", "--y", "y", "--structure", "anti-causal", "--json")


def people(rows=300, seed=1):
    rng = np.random.default_rng(seed)
    y, z = rng.integers(2, size=(2, rows))
    p, old = expit(2 * y - 1 + rng.normal(size=(2, rows)))
    return pd.DataFrame({"person": range(rows), "y": y, "z": z, "p": p, "old": old})


def run(table, **options):
    return audit(table, "p", "z", "y", **{"structure": "anti-causal", "permutations": 199} | options)


def test_a_table_of_counts_gives_the_result_of_its_rows(cli, tmp_path):
    table = pd.read_csv(COUNTS)
    rows = table.loc[table.index.repeat(table.pop("count"))].sample(frac=1, random_state=0)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    counted = cli("audit", COUNTS, *ROLES, "--count", "count").json
    assert counted == cli("audit", tmp_path / "rows.csv", *ROLES).json
    assert (counted["rows"], counted["verdict"]) == (600, "failed")
    assert "--count count" in cli("audit", COUNTS, *ROLES).error


def test_weights_add_no_evidence_and_weight_zero_leaves_a_row_out():
    table = people()
    plain = run(table)
    extra = table[:7].assign(z=2, w=0)
    weighted = run(pd.concat([table.assign(w=1000), extra], ignore_index=True), weight="w")
    assert weighted.left_out.pop("zero_weight") == 7 and weighted == plain
    unequal = run(table.assign(w=np.where(table.index % 3, 1, 10)), weight="w")
    assert unequal.detectable_gap > 1.3 * plain.detectable_gap and unequal.method == "wild bootstrap"


def test_repeating_each_row_changes_nothing_once_the_clusters_are_named():
    table = people()
    repeated = pd.concat([table] * 5, ignore_index=True)
    once, again = run(table, baseline="old"), run(repeated, baseline="old", cluster="person")
    assert (once.verdict, again.verdict, run(repeated).verdict) == ("passed", "passed", "failed")
    assert (again.pvalue, again.interval, again.rows) == (once.pvalue, once.interval, 1500)
    assert again.detectable_gap == once.detectable_gap
    for pick in (
        lambda result: result.gap,
        lambda result: result.worst_group,
        lambda result: result.rates[0].auc,
        lambda result: result.baseline.gap_change,
        lambda result: result.baseline.accuracy_change,
    ):
        assert (pick(again).lower, pick(again).upper) == pytest.approx((pick(once).lower, pick(once).upper))


def clustered(design, rng, shift=0.0):
    """Scores, Z and the options that describe the rows."""
    if design == "weights":  # high scores of one level are sampled five times as often
        z = rng.integers(2, size=400)
        scores = rng.normal(size=400) + shift * z
        chance = np.where((scores > 0) & (z == 1), 1, 0.2 + 0.3 * (z == 0))
        kept = rng.random(400) < chance
        return scores[kept], z[kept], {"weights": 1 / chance[kept]}
    clusters = np.repeat(range(60), rng.integers(1, 8, size=60))
    z = np.arange(len(clusters)) % 2 if design == "templates" else clusters % 2
    if design == "rare":
        z = clusters < 6
    scores = 0.9 * rng.normal(size=60)[clusters] + 0.436 * rng.normal(size=len(z)) + shift * z
    return (scores > 1.6 if design == "rare" else scores), z, {"clusters": clusters}


@pytest.mark.parametrize("design", ["people", "templates", "rare", "weights"])
def test_size(design):
    rng = np.random.default_rng(0)
    samples = [clustered(design, rng) for _ in range(100)]
    aware = [signature_test(x, z, None, 99, **rows).pvalue <= 0.05 for x, z, rows in samples]
    assert np.mean(aware) <= 0.09
    if design in ("people", "weights"):
        assert np.mean([signature_test(x, z, None, 0).pvalue <= 0.05 for x, z, _ in samples[:30]]) > 0.3


def test_pairing_within_templates_gives_power():
    rng = np.random.default_rng(0)
    template, z = np.divmod(np.arange(200), 2)
    scores = rng.normal(size=100)[template] + 0.1 * rng.normal(size=200) + 0.15 * z
    assert (
        signature_test(scores, z, clusters=template).pvalue < 0.05 and signature_test(scores, z).pvalue > 0.2
    )


@pytest.mark.parametrize("design", ["people", "weights"])
def test_the_effect_and_the_gap_are_covered(design):
    rng, found = np.random.default_rng(0), []
    for _ in range(80):
        x, z, rows = clustered(design, rng, shift=1.0)
        (name,) = rows
        roles = {name.removesuffix("s"): name, "threshold": 0.5, "bandwidth": 1.0, "permutations": 19}
        found.append(audit({"x": x, "z": z} | rows, "x", "z", structure="causal-confounded", **roles))
    effect, gap = 2 / np.sqrt(3) * (1 - np.exp(-1 / 6)), 0.3829  # of unit normals one apart
    assert np.mean([each.mmd2 for each in found]) == pytest.approx(effect, rel=0.15)
    assert np.mean([each.effect.lower <= effect <= each.effect.upper for each in found]) >= 0.88
    assert np.mean([each.gap.lower <= gap <= each.gap.upper for each in found]) >= 0.92
    assert np.median([each.gap.lower for each in found]) > 0.05


@pytest.mark.parametrize("continuous", [(), "z"])
def test_nearly_equal_weights_give_the_effect_of_none(continuous):
    rng = np.random.default_rng(0)
    z, y = rng.integers(3, size=400), rng.integers(2, size=400)
    x = rng.normal(size=400) + z
    plain, weighted = (
        signature_test(x, z, y, 99, continuous=continuous, weights=weights)
        for weights in (None, 1 + 1e-9 * rng.random(400))
    )
    assert weighted.mmd2 == pytest.approx(plain.mmd2, rel=0.02 if continuous else 1e-6)
    assert weighted.largest_mmd2 == pytest.approx(plain.largest_mmd2, rel=0.02 if continuous else 1e-6)
    assert weighted.interval == pytest.approx(plain.interval, rel=0.1) and weighted.pvalue == 0.01


def test_templates_that_agree_pass_a_limit_that_independent_rows_could_not():
    table = pd.DataFrame({"template": np.arange(600) // 2, "z": np.arange(600) % 2}).eval("p = template % 2")
    paired, apart = (
        audit(table, "p", "z", structure="causal-confounded", max_gap=0.05, cluster=cluster, permutations=19)
        for cluster in ("template", None)
    )
    assert (paired.verdict, apart.verdict) == ("passed", "inconclusive")
    assert paired.gap.upper >= 1 - 0.025 ** (1 / 300)  # the exact limit on pairs that disagree


def test_many_rows_of_few_clusters_are_too_little_evidence():
    table = people(4000).assign(site=lambda t: t.index % 4)
    assert run(table).passed and run(table, max_gap=0.15).passed
    assert {run(table, cluster="site", max_gap=limit).verdict for limit in (None, 0.15)} == {"inconclusive"}


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (-1, {"weight": "c"}, "from 0"),
        (0, {"weight": "c"}, "above 0"),
        (1 / 300, {"count": "c"}, "whole counts"),
        (10**6, {"count": "c"}, "limit is"),
        ([None, *range(299)], {"cluster": "c"}, "needs a cluster"),
        (1, {"cluster": "c"}, "two clusters"),
        (1, {"cluster": "z"}, "different columns"),
        (np.arange(1, 301), {"weight": "c", "permutations": 0}, "no asymptotic"),
    ],
)
def test_bad_input(column, options, message):
    with pytest.raises(CfinvError, match=message):
        run(people().assign(c=column), **options)

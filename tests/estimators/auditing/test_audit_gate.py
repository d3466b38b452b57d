"""The audit neither guesses what predictions mean nor passes for want of evidence."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier

from cfinv import CfinvError
from estimators import audit

FAULTS = Path(__file__).parents[2] / "faults"
ROLES = ("--z", "z", "--y", "y", "--structure", "anti-causal", "--check", "--json")


def sample(rows=600, leak=0.0, seed=1):
    rng = np.random.default_rng(seed)
    y, z = rng.integers(2, size=(2, rows))
    logit = 2 * y - 1 + leak * (2 * z - 1) + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "z": z, "p": expit(logit), "logit": logit})


def run(table, prediction="p", z="z", **options):
    return audit(table, prediction, z, "y", **{"structure": "anti-causal", "permutations": 199} | options)


def test_columns_in_another_order_than_the_labels_are_refused_until_they_are_named(cli):
    command = ("audit", FAULTS / "two_columns.csv", "--prediction", "p_liked", "--prediction", "p_disliked")
    assert "p_disliked for 0, p_liked for 1" in cli(*command, *ROLES).error
    table = pd.read_csv(FAULTS / "two_columns.csv")
    right = ((table.p_liked > table.p_disliked) == table.y).groupby([table.y, table.z]).mean()
    for labels, worst in (("1,0", right.min()), ("0,1", 1 - right.max())):
        found = cli(*command, *ROLES, "--labels", labels).json
        assert found["worst_group"]["accuracy"] == pytest.approx(worst)
    named = audit(
        table.rename(columns={"y": "liked"}), ["p_liked", "p_disliked"], "z", "liked", structure="anti-causal"
    )
    assert named.worst_group.accuracy == right.min()


def test_one_stray_value_does_not_turn_probabilities_into_logits():
    table = pd.read_csv(FAULTS / "linear_prob.csv")
    rates = (table.p >= 0.5).groupby([table.y, table.z]).mean().unstack()
    assert run(table).gap.value == pytest.approx(np.ptp(rates, axis=1).max()) and run(table).gap.value > 0.3


@pytest.mark.parametrize(
    "scores",
    [
        lambda t: t.p.mask(t.index < 9, -1),
        lambda t: 1.6 * t.p - 0.3,
        lambda t: (100 * t.p).mask(t.index < 2, -t.p),
    ],
)
def test_scores_of_doubtful_scale_are_refused(scores):
    with pytest.raises(CfinvError, match="threshold="):
        run(sample().assign(p=scores))


@pytest.mark.parametrize("names", [["a", "b"], ["v0", "v1"]])
@pytest.mark.parametrize(
    "form", [lambda t: t.p, lambda t: t.logit, lambda t: np.where(t.p > 0.5, "yes", "no")]
)
def test_two_models_are_not_two_classes(names, form):
    table = sample().assign(**{names[0]: form(sample()), names[1]: form(sample(leak=0.5))})
    with pytest.raises(CfinvError, match="baseline="):
        run(table, names)


def test_a_baseline_is_compared_row_by_row():
    table = sample().assign(old=sample(leak=2).p)
    result = run(table, baseline="old")
    new, old = (((table[name] >= 0.5) == table.y) * 1 for name in ("p", "old"))
    change = result.baseline.accuracy_change
    assert change.value == pytest.approx((new - old).mean()) and change.lower > 0
    assert change.upper - change.value == pytest.approx(1.964 * (new - old).sem(), rel=1e-3)
    assert result.baseline.gap == run(table, "old").gap and "The baseline:" in str(result)


def test_answers_are_aligned_by_their_index():
    table = sample().assign(p=lambda t: t.z * 1.0)
    shuffled = table.sample(frac=1, random_state=0)
    for rows, function in [
        (table, lambda t: t.p.sample(frac=1, random_state=1)),
        (table.set_axis(table.index * 2), lambda t: t.sort_values("y").p),
        (shuffled, lambda t: t.p),
        (table, lambda t: t.sort_values("logit", inplace=True) or t.p),
        (shuffled, lambda t: pd.Series(t.p.to_numpy())),
    ]:
        assert run(rows, function).gap.value == 1
    for function in (lambda t: t.p.sort_index(), lambda t: t.p.set_axis(t.index + 1)):
        with pytest.raises(CfinvError, match="index"):
            run(shuffled, function)


def test_a_function_that_gives_nan_is_an_error():
    with pytest.raises(CfinvError, match="NaN.*3 of 600"):
        run(sample(), lambda t: t.p.mask(t.index < 3))


def test_a_scikit_learn_model_decides_as_it_would_in_use():
    table = sample()
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8).fit(table[["logit"]], table.y)
    right = (model.predict(table[["logit"]]) == table.y).groupby([table.y, table.z]).mean()
    assert run(table, model).to_frame().accuracy.tolist() == pytest.approx(right.tolist())


def test_too_few_rows_are_inconclusive(cli):
    outcome = cli("audit", FAULTS / "eight.csv", "--prediction", "p", *ROLES)
    assert (outcome.status, outcome.json["verdict"], outcome.json["passed"]) == (3, "inconclusive", False)
    assert "50 points" in outcome.json["reason"]
    lone = pd.DataFrame({"y": 0, "z": range(2, 30), "p": 0.99})
    assert run(sample()).verdict == "passed"
    assert run(pd.concat([sample(), lone], ignore_index=True)).verdict == "inconclusive"


@pytest.mark.parametrize("constant", [0.3, 1, "yes", lambda t: 0.3 + t.p / 1000])
def test_constant_predictions_are_inconclusive(constant):
    assert run(sample().assign(p=constant)).verdict == "inconclusive"


@pytest.mark.parametrize("gate", [{}, {"max_gap": 0.1}, {"baseline": "p", "no_worse": 0.1}])
def test_nearly_constant_predictions_are_named_in_the_headline(gate):
    rows = np.arange(2000)
    table = pd.DataFrame({"y": rows % 2, "z": rows // 2 % 2})
    few, some, many = (run(table.assign(p=(rows < count) * 1), **gate) for count in (8, 40, 200))
    assert few.verdict == "inconclusive" and "all but 8 of 2,000 rows" in few.reason
    assert some.passed and "all but 40 of 2,000 rows" in some.reason
    assert many.passed and "constant" not in many.reason


@pytest.mark.parametrize(("small", "large"), [(20, 20), (10, 500)])
def test_the_fewest_rows_that_may_pass_do_show_a_gross_gap(small, large):
    y, z = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [small, large, small, large], axis=1)
    rates = np.where(y == 0, 0.75 - 0.5 * z, 0.5)
    results = [
        run(
            pd.DataFrame({"y": y, "z": z, "p": np.random.default_rng(seed).random(len(y)) < rates}),
            labels=[0, 1],
        )
        for seed in range(100)
    ]
    assert 0.48 < results[0].detectable_gap <= 0.5
    assert np.mean([result.verdict == "passed" for result in results]) <= 0.25


def test_more_attributes_or_levels_never_dilute_a_failure_into_a_pass():
    table = sample(4000, leak=0.4).assign(race=np.random.default_rng(2).integers(5, size=4000))
    alone = run(table, bandwidth=0.25)
    options = {"bandwidth": 0.25, "tolerance": 0.8 * alone.mmd2}
    both = run(table, z=["z", "race"], **options)
    assert both.mmd2 < options["tolerance"] and both.verdict == "failed"
    assert [(each.z, each.verdict) for each in both.attributes] == [("z", "failed"), ("race", "passed")]
    assert run(table.assign(z=2 * table.race + table.z), **options).verdict == "inconclusive"
    assert alone.largest_mmd2 == pytest.approx(alone.mmd2)


def test_several_attributes_fail_a_fair_model_no_more_often_than_one():
    verdicts, lowest = [], []
    for seed in range(150):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.integers(2, size=(400, 4)), columns=list("yabc"))
        table["p"] = 0.4 * table.y + 0.6 * random.random(400)
        result = run(table, z=list("abc"), permutations=199)
        verdicts.append(result.verdict)
        lowest.append(min(each.pvalue for each in (result, *result.attributes)))
    verdicts, is_rejected = np.array(verdicts), np.array(lowest) <= 0.05
    assert np.mean(verdicts == "failed") < 0.08 < 0.12 < is_rejected.mean()
    assert "passed" not in verdicts[is_rejected]
    with pytest.raises(CfinvError, match="use 80 or more"):
        run(table, z=list("abc"), permutations=40)


def test_a_group_without_positive_rows_could_have_any_gap():
    result = run(sample(2000).query("not (y == 1 and z == 1)"))
    assert (result.gap.upper, result.verdict) == (1, "inconclusive") and "has 0" in result.reason


def test_a_label_that_may_mean_unlabelled_is_settled_by_an_option(cli, tmp_path):
    table = sample().assign(y=lambda t: t.y.mask(t.index < 9, -1), label=lambda t: (t.p > 0.5) * 1)
    table.to_csv(tmp_path / "t.csv", index=False)
    for name in ("p", "label"):
        command = ("audit", tmp_path / "t.csv", "--prediction", name, *ROLES)
        assert "--missing 'y=-1'" in cli(*command).error
        assert cli(*command, "--missing", "y=-1").json["groups"] == run(table[9:], name).to_dict()["groups"]


def test_decisions_that_the_probabilities_do_not_show_are_tested():
    class ByGroup(LogisticRegression):
        def predict_proba(self, X):
            return super().predict_proba(X.assign(z=0))

        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.5 + 0.25 * X.z).astype(int)

    table = sample()
    result = run(table, ByGroup().fit(table[["logit", "z"]], table.y))
    assert result.verdict == "failed" and result.gap.value < 0.5


def test_a_score_of_the_other_label_gives_no_accuracy_until_it_is_named():
    table = sample().assign(p_0=lambda t: 1 - t.p)
    assert run(table, "p_0").worst_group is None and "positive=" in run(table, "p_0").reading
    assert run(table, "p_0", positive=0).groups == run(table).groups
    assert run(table, "p_0", positive=1).worst_group.accuracy < 0.3


def test_a_threshold_applies_to_the_scores_that_it_can_mean():
    table = sample().assign(q=lambda t: 1 - t.p, old=lambda t: np.where(t.p > 0.5, "yes", "no"))
    strict, plain = run(table, threshold=0.7).groups, run(table).groups
    for baseline in ("logit", "old"):
        result = run(table, baseline=baseline, threshold=0.7, positive=1)
        assert (result.groups, result.baseline.groups) == (strict, plain)
    assert run(table, ["q", "p"], threshold=0.7).groups == strict != plain
    three = table.assign(y=np.array(["a", "b", "c"])[table.y * (1 + table.index % 2)])
    right = ((three.p < 0.5) == (three.y == "a")).groupby([three.y, three.z]).mean()
    assert run(three, "q", positive="a").to_frame().accuracy.tolist() == pytest.approx(right.tolist())


@pytest.mark.parametrize("gate", [{}, {"max_gap": 0.15}])
def test_predictions_that_one_group_lacks_are_no_pass(gate):
    table = sample(4000)
    uneven = run(table.assign(p=table.p.mask((table.z == 1) & (table.index % 2 == 0))), **gate)
    assert uneven.verdict == "inconclusive" and "higher at 1 than at 0" in uneven.reason
    assert run(table.assign(p=table.p.mask(table.index % 2 == 0)), **gate).verdict == "passed"


@pytest.mark.parametrize("gate", [{}, {"max_gap": 0.15}, {"baseline": "logit", "no_worse": 0.1}])
def test_one_label_does_not_show_equalised_odds(gate):
    table = sample(4000).query("y == 0")
    assert run(table, **gate).verdict == "inconclusive"
    assert run(table, structure="causal-confounded", **gate).verdict == "passed"


def test_decisions_are_not_paired_by_a_guess():
    table = sample().assign(flipped=lambda t: 1 - t.p, pay=lambda t: np.where(t.y, ">50K", "<=50K"))
    table["old"] = np.where(table.p >= 0.5, ">50K", "<=50K")
    with pytest.raises(CfinvError, match="cannot be paired.*positive="):
        run(table, baseline="flipped")
    named = table.assign(y=table.pay)
    with pytest.raises(CfinvError, match="cannot be paired.*positive="):
        run(named, baseline="old")
    changes = run(named, baseline="old", positive=">50K").baseline.changes
    assert [each.selection_rate.value for each in changes] == [0, 0]


def test_a_failure_quotes_the_interval_that_lies_above_the_limit():
    cells = [("a", 1, 5000), ("a", 0, 5000), ("b", 1, 4000), ("b", 0, 6000)]
    cells += [("c", 1, 77), ("c", 0, 63), ("d", 1, 1), ("d", 0, 1)]
    table = pd.DataFrame(cells, columns=["z", "p", "n"])
    result = audit(table, "p", "z", structure="causal-confounded", count="n", max_gap=0.05, permutations=19)
    assert result.verdict == "failed" and result.gap.between.lower < 0.05
    assert f"15.0 [{100 * result.gap.lower:.1f}, " in result.reason and "more clearly" in str(result)


def test_a_confidence_level_is_not_taken_for_alpha():
    with pytest.raises(CfinvError, match="0.05 for 95%"):
        run(sample(), max_gap=0.05, alpha=0.95)


def test_tables_with_nothing_to_compare():
    with pytest.raises(CfinvError, match="no rows"):
        run(sample()[:0])
    table = sample().assign(z=lambda t: np.arange(600), y=np.arange(600) // 150, p=lambda t: t.y)
    with pytest.raises(CfinvError, match="nothing to compare"):
        run(table, continuous="z")


def test_many_whole_numbers_may_be_a_measurement():
    table = sample().assign(age=np.arange(600) % 60)
    assert "continuous='age'" in run(table, z="age", max_gap=0.1).reason
    assert "continuous='y'" in run(table.assign(y=table.age)).reading


def test_the_names_asked_for_find_the_header(tmp_path):
    table = sample()
    (tmp_path / "t.csv").write_text("Model,second,Split,test\n" + table.to_csv(index=False))
    assert run(tmp_path / "t.csv").groups == run(table).groups


def test_each_of_several_attributes_shows_its_own_rates():
    table = sample().assign(site=np.arange(600) % 3)
    text = str(run(table, z=["z", "site"]))
    assert "by site alone" in text
    assert all(f"{100 * rate:.1f} [" in text for rate in (table.p >= 0.5).groupby(table.site).mean())


def test_deciles_have_an_auc_without_a_threshold_and_a_bar_each():
    table = sample().assign(p=lambda t: np.ceil(10 * t.p))
    result = run(table)
    areas = [roc_auc_score(rows.y, rows.p) for _, rows in table.groupby("z")]
    assert [each.auc.value for each in result.rates] == pytest.approx(areas) and result.worst_group is None
    assert run(table.assign(p=11 - table.p)).rates[0].auc.n == 0
    assert result.plot().axes[0].patches[0].get_data().edges.tolist() == np.arange(0.5, 11).tolist()


def test_many_groups_are_drawn_as_cumulative_curves():
    table = sample().assign(z=np.arange(600) % 4)
    shares, edges, _ = run(table).plot().axes[0].patches[0].get_data()
    scores = table.query("y == 0 and z == 0").p
    assert shares[:-1] == pytest.approx([(scores < edge).mean() for edge in edges[1:-1]])


def test_the_ticks_of_small_effects_do_not_overlap():
    figure = run(sample(4000, leak=0.1)).figures()[-1]
    figure.draw_without_rendering()
    boxes = [label.get_window_extent().padded(2) for label in figure.axes[0].get_xticklabels()]
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))


@pytest.mark.parametrize("names", [["<=50K", ">50K"], ["cat", "dog", "eel"]])
def test_positive_sets_a_predicted_label_against_the_rest(names):
    random = np.random.default_rng(0)
    y, z = random.choice(names, 900), random.integers(2, size=900)
    table = pd.DataFrame(
        {"y": y, "z": z, "label": np.where(random.random(900) < 0.7, y, random.choice(names, 900))}
    )
    result = run(table, "label", positive=names[1])
    is_chosen = table.label == names[1]
    assert [each.decision for each in result.rates] == [names[1]] * 2
    assert [each.selection_rate.value for each in result.rates] == pytest.approx(is_chosen.groupby(z).mean())
    hits = is_chosen[y == names[1]].groupby(table.z).mean()
    assert [each.true_positive_rate.value for each in result.rates] == pytest.approx(hits)
    with pytest.raises(CfinvError, match="applies to scores"):
        run(table, "label", threshold=0.5)


def test_the_verdict_names_every_attribute_that_it_holds_for():
    table = sample(2000).assign(site=np.arange(2000) % 9)
    result = run(table, z=["z", "site"], max_gap=0.05)
    unsettled = [each.z for each in result.attributes if each.verdict == "inconclusive"]
    assert unsettled == ["z", "site"] and result.reason.count("(a gap of") == 2
    assert all(f" {name} " in result.reason for name in (*unsettled, result.z))

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, ShuffleSplit, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from cfinv import CfinvError
from estimators import RepairedClassifier

PARITY, ODDS = "causal-confounded", "anti-causal"


def draw(n, seed, blur=0.4):
    """Y and Z agree in 80% of rows. The features are Y and Z, each with noise."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, n)
    z = y ^ (random.random(n) < 0.2)
    return np.column_stack([2 * y + random.normal(size=n), z + blur * random.normal(size=n)]), y, z


X, Y, Z = draw(5000, 0)
NEW = draw(20_000, 1)
NOISE = 3 * np.sqrt(1 / 5000 + 1 / 20_000)  # three standard errors of a parity gap, from fitting and testing


def gap(decisions, z, y=None, weights=1.0):
    """The largest range of a decision's rate over the groups, by pandas."""
    table = (
        pd.get_dummies(decisions).mul(weights + 0 * decisions, axis=0).assign(y=0 if y is None else y, z=z)
    )
    totals = table.groupby(["y", "z"]).sum()
    rates = totals.div(totals.sum(axis=1), axis=0).groupby("y")
    return (rates.max() - rates.min()).max(axis=None)


def odds_gap(model, rows=NEW):
    return gap(model.predict(rows[0]), rows[2], rows[1])


@pytest.mark.filterwarnings("ignore:fit got no z", "ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    results = check_estimator(RepairedClassifier(LogisticRegression(), ODDS))
    assert sum(result["status"] == "passed" for result in results) > 50


def test_equalised_odds_recovers_the_invariant_bayes_rule():
    model = RepairedClassifier(LogisticRegression(), ODDS).fit(X, Y, z=Z)
    x, y, z = NEW
    assert equalized_odds_difference(y, model.estimator_.predict(x), sensitive_features=z) > 0.2
    assert equalized_odds_difference(y, model.predict(x), sensitive_features=z) < 0.06
    assert model.score(x, y) > norm.cdf(1) - 0.01
    probabilities = model.predict_proba(x)
    assert np.allclose(probabilities.sum(1), 1) and (probabilities.argmax(1) == model.predict(x)).all()
    assert (
        np.mean((probabilities[:, 1] - y) ** 2) < np.mean((1 / (1 + np.exp(2 - 2 * x[:, 0])) - y) ** 2) + 0.01
    )


def test_parity_reaches_the_best_pair_of_group_thresholds():
    (x, y, z), new = draw(5000, 0, blur=0.05), draw(20_000, 1, blur=0.05)
    model = RepairedClassifier(LogisticRegression(), PARITY).fit(x, y, z=z)
    cuts = np.linspace(-2, 4, 2001)  # by symmetry, the best fair rule accepts half of each group
    cut = cuts[abs(0.8 * norm.sf(cuts - 2) + 0.2 * norm.sf(cuts) - 0.5).argmin()]
    assert model.score(*new[:2]) > 0.8 * norm.sf(cut - 2) + 0.2 * norm.cdf(cut) - 0.01
    assert (
        demographic_parity_difference(new[1], model.predict(new[0]), sensitive_features=new[2]) < 0.01 + NOISE
    )


def test_one_fit_gives_the_whole_tradeoff():
    model = RepairedClassifier(LogisticRegression(), PARITY, tolerance=0.25).fit(X, Y, z=Z)
    table = model.tradeoff_.to_frame()
    assert table["gap"].iloc[0] > 0.55 and table["gap"].iloc[-1] < 0.02 and table["chosen"].sum() == 1
    assert gap(model.predict(NEW[0]), NEW[2]) == pytest.approx(0.25, abs=0.04)
    assert gap(model.with_tolerance(0.02).predict(NEW[0]), NEW[2]) < 0.02 + NOISE and model.tolerance == 0.25
    assert (model.with_tolerance(0.9).predict(NEW[0]) == model.estimator_.predict(NEW[0])).all()
    assert "not invariance" in str(model.tradeoff_) and model.tradeoff_.plot().axes
    assert json.loads(json.dumps(model.tradeoff_.to_dict()))["criterion"] == "demographic parity"


@pytest.mark.parametrize("structure", [PARITY, ODDS])
def test_many_classes_and_crossed_attributes(structure):
    def rows(n, seed):
        random = np.random.default_rng(seed)
        y = random.integers(0, 3, n)
        a, b = (random.random((2, n)) < [0.3 + 0.2 * y, 0.7 - 0.4 * (y == 1)]) * 1
        return np.column_stack([2 * np.eye(3)[y], 3 * a, 3 * b]) + random.normal(size=(n, 5)), y, a, b

    (x, y, a, b), new = rows(8000, 0), rows(30_000, 1)
    model = RepairedClassifier(LogisticRegression(), structure).fit(x, y, z={"a": a, "b": b})
    before, after = (
        gap(each.predict(new[0]), 2 * new[2] + new[3], new[1] if structure == ODDS else None)
        for each in (model.estimator_, model)
    )
    assert after < before / 2 and model.score(*new[:2]) > 0.7


@pytest.mark.filterwarnings("ignore:No rule keeps")
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "base", [ExtraTreesClassifier(20, random_state=0), KNeighborsClassifier(1)], ids=type
)
def test_a_model_that_memorises_its_rows_is_still_repaired(base, frozen, recwarn):
    base.fit(X, Y)
    assert odds_gap(base, (X, Y, Z)) == 0 and odds_gap(base) > 0.19
    model = RepairedClassifier(FrozenEstimator(base) if frozen else base, ODDS).fit(X, Y, z=Z)
    assert odds_gap(model) < 0.08 and model.score(*NEW[:2]) > 0.76
    assert any("as if it had been trained" in str(each.message) for each in recwarn) == frozen


@pytest.mark.filterwarnings("error")
def test_a_trained_model_is_repaired_on_new_rows_and_left_unchanged():
    base = ExtraTreesClassifier(20, random_state=0).fit(*draw(3000, 2)[:2])
    trees = base.estimators_
    assert odds_gap(RepairedClassifier(FrozenEstimator(base), ODDS).fit(X, Y, z=Z)) < 0.08
    assert base.estimators_ is trees


def test_a_memorising_model_that_cannot_be_copied_is_refused():
    class Sealed(KNeighborsClassifier):
        def __sklearn_clone__(self):
            raise RuntimeError("no copies")

    frozen = FrozenEstimator(Sealed(1).fit(X, Y))
    with pytest.raises(CfinvError, match="held_out=True"):
        RepairedClassifier(frozen, ODDS).fit(X, Y, z=Z)


@pytest.mark.parametrize("frozen", [False, True])
def test_z_itself_is_not_read_even_by_a_pipeline_that_names_it(frozen):
    table = pd.DataFrame({"sex": np.array(["F", "M"])[Z], "test": X[:, 0], "proxy": X[:, 1]})
    columns = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    base, labels = make_pipeline(columns, LogisticRegression()), np.array(["no", "yes"])[Y]
    swapped = table.assign(sex=np.array(["M", "F"])[Z])
    assert np.mean(base.fit(table, labels).predict(table) != base.predict(swapped)) > 0.2
    model = RepairedClassifier(FrozenEstimator(base) if frozen else base, ODDS)
    with pytest.warns(UserWarning, match="'sex'. That was " + ("averaged out" if frozen else "dropped")):
        found = model.fit(table, labels, z=table["sex"]).predict_proba(table)
    assert (found == model.predict_proba(swapped)).all() and model.score(table, labels) > 0.82
    assert (found == model.predict_proba(table.drop(columns="sex"))).all()
    assert model.z_columns_ == ["sex"] and "Z itself" in str(model.tradeoff_)


def test_a_pipeline_on_texts():
    def texts(x):
        return [
            f"grade{round(a)} in town{round(2 * b) + 9} number{row % 400}"
            for row, (a, b) in enumerate(x + np.array([9, 0]))
        ]

    model = RepairedClassifier(make_pipeline(CountVectorizer(), LogisticRegression()), ODDS).fit(
        texts(X), Y, z=Z
    )
    rows = texts(NEW[0]), *NEW[1:]
    assert odds_gap(model.estimator_, rows) > 0.2 and odds_gap(model, rows) < 0.08


def test_a_model_without_probabilities_and_a_group_estimator_of_ones_own():
    model = RepairedClassifier(RidgeClassifier(), ODDS, group_estimator=DecisionTreeClassifier(max_depth=3))
    assert odds_gap(model.fit(X, Y, z=Z)) < 0.07


@pytest.mark.parametrize(
    "base",
    [
        LogisticRegression(class_weight={0: 1, 1: 6}),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.15),
    ],
    ids=type,
)
def test_an_unrelated_z_leaves_the_model_and_its_operating_point_alone(base):
    model = RepairedClassifier(base, ODDS).fit(X, Y, z=np.random.default_rng(7).integers(0, 3, len(Y)))
    assert np.mean(model.predict(NEW[0]) != model.estimator_.predict(NEW[0])) < 0.002
    assert model.predict(NEW[0]).mean() > 0.6


def test_the_rates_are_weighted():
    def weigh(x, z):
        return np.where((z == 1) & (x[:, 0] < 1), 5.0, 1)

    gaps = [
        gap(
            RepairedClassifier(LogisticRegression(), PARITY).fit(X, Y, Z, given).predict(NEW[0]),
            NEW[2],
            None,
            weigh(*NEW[::2]),
        )
        for given in (weigh(X, Z), None)
    ]
    assert gaps[0] < 0.05 and gaps[1] > 0.2


def test_a_gap_that_only_collapse_would_close_is_reported():
    only_z = Z[:, None] * 1.0
    with pytest.warns(UserWarning, match="No rule keeps to the tolerance"):
        model = RepairedClassifier(LogisticRegression(), PARITY, z_columns=()).fit(only_z, Y, z=Z)
    assert not model.tradeoff_.is_met and model.score(only_z, Y) == np.mean(Y == Z)


def test_unknown_z_and_tiny_groups():
    z = np.where(np.arange(5000) % 3, np.array(["F", "M"], object)[Z], None)
    z[:6] = "X"
    with pytest.warns(UserWarning, match="under 20 rows: 'X' with y = 0"):
        assert odds_gap(RepairedClassifier(LogisticRegression(), ODDS).fit(X, Y, z=z)) < 0.08


def test_it_is_deterministic_row_by_row_routed_and_pickled():
    model = RepairedClassifier(ExtraTreesClassifier(5, min_samples_leaf=20), ODDS)
    expected = pickle.loads(pickle.dumps(model.fit(X, Y, z=Z))).predict_proba(X[:5])
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_allclose(model.fit(X, Y, z=Z).predict_proba(X[3:4]), expected[3:4])
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_params(estimator=LogisticRegression())
        fitted = cross_validate(model, X, Y, cv=2, params={"z": Z}, return_estimator=True)["estimator"]
    assert all(odds_gap(each) < 0.1 for each in fitted)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"tolerance": 5}, {}, "share"),
        ({"held_out": True}, {}, "ignored"),
        ({"cv": ShuffleSplit(2)}, {}, "exactly once"),
        ({"estimator": KNeighborsClassifier()}, {"sample_weight": 1 + Y}, "no sample_weight"),
        ({"estimator": FrozenEstimator(LogisticRegression().fit(X, Y + 1))}, {}, "has the classes 1, 2"),
        ({}, {"sample_weight": -Y}, "not negative"),
        ({}, {"z": Y}, "nothing to compare"),
        ({}, {"z": X[:, 1]}, "bands"),
        ({}, {"z": Z[:9]}, "one entry for each row"),
    ],
)
def test_bad_input(options, arguments, message):
    model = RepairedClassifier(**{"estimator": LogisticRegression(), "structure": ODDS} | options)
    with pytest.raises(CfinvError, match=message):
        model.fit(X, Y, **{"z": Z} | arguments)


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X, columns=["test", "proxy"])
    base = make_pipeline(make_column_transformer(("passthrough", list(table))), LogisticRegression())
    model = RepairedClassifier(base, PARITY).fit(table, Y, z=Z)
    assert (model.predict(table[["proxy", "test"]].assign(id=0)) == model.predict(table)).all()
    with pytest.raises(CfinvError, match="unknown column 'proxy'"):
        model.predict(table[["test"]])


def test_a_repair_that_leaves_nothing_of_the_model_says_so():
    with pytest.warns(UserWarning, match="no clear gain"):
        model = RepairedClassifier(LogisticRegression(), PARITY).fit(np.c_[X[:, 1], NEW[0][:5000]], Y, z=Z)
    assert model.tradeoff_.constant_accuracy == pytest.approx(max(Y.mean(), 1 - Y.mean()))

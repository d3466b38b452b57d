import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from cfinv import CfinvError
from estimators.tabular.learners import InvariantClassifier, InvariantRegressor

random = np.random.default_rng(0)
N = 4000
Y = random.integers(0, 2, N)
Z = np.where(random.random(N) < 0.85, Y, 1 - Y)
X = np.column_stack([2 * Y + random.normal(size=N), Z, random.normal(size=N)])
# Z stays among the features, so that only the penalty can remove the reliance on it.
QUICK = {"hidden": (), "steps": 150, "learning_rate": 0.1, "z_columns": ()}


def flips(model):
    return np.mean(model.predict(X) != model.predict(np.column_stack([X[:, 0], 1 - Z, X[:, 2]])))


def slopes(model, inputs=2):
    return model.predict(np.eye(inputs)) - model.predict(np.zeros((1, inputs)))


@pytest.mark.filterwarnings("ignore:fit got no z", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [InvariantClassifier, InvariantRegressor])
def test_scikit_learns_checks(kind):
    results = check_estimator(kind("anti-causal", steps=30, hidden=(8,)))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_without_a_penalty_they_are_logistic_and_linear_regression():
    options = {"method": "none", "hidden": (), "learning_rate": 0.1, "weight_decay": 0, "batch_size": N}
    ours = InvariantClassifier("anti-causal", **options).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(
        ours, LogisticRegression(C=1e9, tol=1e-8).fit(X, Y).predict_proba(X), atol=1e-3
    )
    ours = InvariantRegressor("anti-causal", **options).fit(X, 100 * Y).predict(X)
    np.testing.assert_allclose(ours, LinearRegression().fit(X, 100 * Y).predict(X), atol=0.01)


def test_the_default_chooses_a_strength_that_removes_the_reliance():
    plain = InvariantClassifier("anti-causal", method="none").fit(X, Y)
    model = InvariantClassifier("anti-causal", z_columns=()).fit(X, Y, z=Z)
    assert model.method_ == "conditional" and model.strength_ in model.validation_["strength"].to_numpy()
    assert flips(plain) > 0.3 and flips(model) < flips(plain) / 5
    assert model.score(X, Y) > 0.82  # the invariant Bayes rule has 84.1%


@pytest.mark.parametrize("method", ["reweighting", "subsampling", "group-dro"])
def test_baselines(method):
    assert flips(InvariantClassifier("anti-causal", method=method, **QUICK).fit(X, Y, z=Z)) < 0.08


def test_named_and_missing_levels_and_named_labels():
    z = np.array(["low", "high", None], dtype=object)[np.where(np.arange(N) % 2, Z, 2)]
    model = InvariantClassifier("anti-causal", strength=128, **QUICK).fit(X, np.array(["a", "b"])[Y], z=z)
    assert flips(model) < 0.08 and set(model.predict(X)) == {"a", "b"}


def test_z_is_routed_through_a_pipeline_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), InvariantClassifier("anti-causal", strength=128, **QUICK))
    with sklearn.config_context(enable_metadata_routing=True):
        fitted = cross_validate(pipeline, X, Y, cv=2, params={"z": Z}, return_estimator=True)["estimator"]
    assert all(flips(model) < 0.08 for model in fitted)


def test_sparse_features_from_texts():
    words = np.array(["awful", "dull", "fine", "great"])[np.digitize(X[:, 0], [0, 1, 2])]
    texts, swapped = (
        [f"{w} {['book', 'film'][z]}" for w, z in zip(words, zs, strict=True)] for zs in (Z, 1 - Z)
    )
    rates = []
    for strength in (0, 128):
        model = make_pipeline(
            TfidfVectorizer(), InvariantClassifier("anti-causal", strength=strength, **QUICK)
        )
        model.fit(texts, Y, invariantclassifier__z=Z)
        rates.append(np.mean(model.predict(texts) != model.predict(swapped)))
    assert rates[0] > 0.3 and rates[1] == 0


@pytest.mark.parametrize(
    ("structure", "continuous_z"),
    [("causal-confounded", False), ("causal-confounded", True), ("anti-causal", False)],
)
def test_the_regressor_drops_a_spurious_feature_and_keeps_the_stable_one(structure, continuous_z):
    noise = np.random.default_rng(1).normal(size=(3, N))
    y = noise[0] + noise[1]
    stable = noise[0] if structure == "causal-confounded" else y + 1.5 * noise[2]
    z = noise[1] + 0.5 * np.random.default_rng(2).normal(size=N)
    z = z if continuous_z else (z > 0).astype(int)
    x = np.column_stack([stable, z])
    options = {**QUICK, "continuous_z": continuous_z, "steps": 60, "batch_size": 256}
    before = slopes(InvariantRegressor(structure, method="none", **options).fit(x, y))
    after = slopes(InvariantRegressor(structure, **options).fit(x, y, z=z))
    assert before[1] > 0.4 and abs(after[1]) < before[1] / 4
    assert after[0] > 0.8 * before[0]


def test_a_signature_that_never_holds_is_reported():
    with pytest.warns(UserWarning, match="holds at no strength; strength 1 is used"):
        assert InvariantClassifier("anti-causal", strength=[0, 1], **QUICK).fit(X, Y, z=Z).strength_ == 1


def test_collapse_is_reported_and_never_chosen():
    only_z, rare = X[:, 1:2], Y * (np.arange(N) % 4 > 0)
    with pytest.warns(UserWarning, match="collapsed"):
        InvariantClassifier("anti-causal", strength=512, **QUICK).fit(only_z, rare, z=Z)
    with pytest.raises(CfinvError, match="one answer"):
        InvariantClassifier("anti-causal", strength=[256, 512], **QUICK).fit(only_z, rare, z=Z)


def test_fitting_without_z_says_so():
    with pytest.warns(UserWarning, match="not penalised"):
        assert InvariantClassifier("anti-causal", steps=1).fit(X, Y).method_ == "none"


@pytest.mark.parametrize(
    ("options", "z", "message"),
    [
        ({"structure": "causal"}, Z, "unknown structure"),
        ({"method": "pairing"}, Z, "needs_pairs"),
        ({"method": "reweighting", "strength": 2}, Z, "ignored"),
        ({"strength": 2, "rule": "balanced"}, Z, "ignored"),
        ({"method": "reweighting", "continuous_z": True}, Z, "discrete"),
        ({"hidden": 16}, Z, "hidden"),
        ({}, Z[:10], "one entry for each row"),
        ({"partial_z": True}, 2 * Z - 1, "two known values"),
        ({}, X[:, 0], "continuous_z=True"),
        ({}, Y, "nothing to compare"),
        ({"continuous_z": True}, X[:, :2], "one column"),
        ({"z_columns": [0, 1, 2]}, Z, "nothing is left"),
        ({"z_columns": [7]}, Z, "unknown column"),
        ({}, "sex", "not a column's name"),
    ],
)
def test_bad_input(options, z, message):
    with pytest.raises(CfinvError, match=message):
        InvariantClassifier(**{"structure": "anti-causal", **options}).fit(X, Y, z=z)


def test_labels_keep_their_commonest_spelling_and_placeholders_are_refused():
    y, z = np.random.default_rng(0).integers(2, size=(2, 200))
    x, names = y[:, None] * 1.0, np.array(["poor", "good"], dtype=object)[y]
    names[y.argmax()] = "Good"
    model = InvariantClassifier("anti-causal", strength=1, steps=30)
    with pytest.warns(UserWarning, match="'Good' as 'good'"):
        assert model.fit(x, names, z=z).score(x, names) == 199 / 200
    for labels in (np.where(np.arange(200) < 9, -1, y), np.where(np.arange(200) < 9, None, names)):
        with pytest.raises(CfinvError, match="unknown|needs a label"):
            model.fit(x, labels, z=z)


PLAIN = {"method": "none", "hidden": (), "learning_rate": 0.1, "weight_decay": 0, "batch_size": N}


@pytest.mark.parametrize("kind", [InvariantClassifier, InvariantRegressor])
def test_z_itself_is_dropped_and_the_estimator_says_so(kind):
    with pytest.warns(UserWarning, match="Z itself, in column 1"):
        model = kind("anti-causal", strength=0, steps=20).fit(X, Y, z=Z)
    assert model.z_columns_ == [1] and flips(model) == 0
    assert flips(kind("anti-causal", strength=0, steps=20, z_columns=()).fit(X, Y, z=Z)) > 0.2


def test_a_table_with_strings_and_gaps_is_the_regression_on_its_dummies():
    rows = np.arange(N)
    job = pd.Series(np.array(["clerk", "smith", None], object)[(rows % 7 == 0) * (1 + Y)])
    income = pd.Series(X[:, 0]).mask(rows % 9 < 1 + Y).astype("Float64")
    job = job.mask(rows % 5 == 0, "smith").mask(rows % 11 == 0, None)
    table = pd.DataFrame({"income": income, "job": job, "town": pd.Categorical(rows % 3), "owns": Z > 0})
    by_hand = pd.get_dummies(table.assign(unsaid=income.isna(), income=income.fillna(0)), dummy_na=True)
    expected = LogisticRegression(C=1e9, tol=1e-8, max_iter=999).fit(by_hand, Y).predict_proba(by_hand)
    model = InvariantClassifier("anti-causal", **PLAIN).fit(table, Y)
    np.testing.assert_allclose(model.predict_proba(table), expected, atol=2e-3)
    assert np.isfinite(model.predict_proba(table.head().assign(job="pilot", town=None))).all()
    with pytest.raises(CfinvError, match="'income' holds 'lots'"):
        model.predict(table.assign(income="lots"))


def test_pandas_output_changes_nothing():
    model = make_pipeline(StandardScaler(), InvariantClassifier("anti-causal", strength=[8, 128], **QUICK))
    expected = model.fit(X, Y, invariantclassifier__z=Z).predict_proba(X)
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_allclose(
            model.fit(X, Y, invariantclassifier__z=Z).predict_proba(X), expected, atol=1e-4
        )


def test_several_attributes_are_all_penalised():
    other = Y ^ (np.random.default_rng(5).random(N) < 0.2)
    x, z = (
        np.column_stack([X[:, 0], Z, other]),
        pd.DataFrame({"sex": Z, "band": np.array(["old", "young"])[other]}),
    )

    def reliance(given):
        model = InvariantClassifier("anti-causal", strength=128, **QUICK).fit(x, Y, z=given)
        return np.mean(model.predict(x) != model.predict(np.column_stack([x[:, :2], 1 - other])))

    assert reliance(z) < 0.05 and reliance(z["sex"]) > 0.2


def test_weights_are_those_of_logistic_regression():
    weights = 1 + 4.0 * (Y == Z) * Y
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(X, Y, weights).predict_proba(X)
    model = InvariantClassifier("anti-causal", **PLAIN).fit(X, Y, sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-3)


def test_reweighting_balances_the_weighted_rows():
    weights = 1 + 4.0 * (Y == Z) * Y
    cells = pd.Series(weights)
    by_y, by_z, both = (cells.groupby(keys).transform("sum") for keys in (Y, Z, [Y, Z]))
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(X, Y, weights * by_y * by_z / both).predict_proba(X)
    model = InvariantClassifier("anti-causal", **PLAIN | {"method": "reweighting"}, z_columns=())
    np.testing.assert_allclose(
        model.fit(X, Y, z=Z, sample_weight=weights).predict_proba(X), expected, atol=2e-3
    )


def test_the_choice_is_made_on_the_weighted_rows():
    noisy = np.where(np.arange(N) % 2, Y, np.random.default_rng(3).integers(0, 2, N))
    model = InvariantClassifier("anti-causal", strength=[32, 128], **QUICK)
    model.fit(X, noisy, z=Z, sample_weight=np.where(np.arange(N) % 2, 1, 0.001))
    assert model.validation_["accuracy"].min() > 0.8  # it is 0.67 with the random labels counted

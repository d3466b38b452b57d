"""Every coding of Y and Z trains the same model, and finds the same features."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import estimators
import textexp
from cfinv import CfinvError

TOY = Path(__file__).parents[1] / "fixtures" / "format1"
REVIEWS = pd.read_csv(TOY / "reviews.csv").dropna().reset_index(drop=True)
Y, Z = (REVIEWS[name].eq(value).to_numpy(int) for name, value in (("mood", "sad"), ("colour", "blue")))
X = np.column_stack([REVIEWS["review"].str.contains("good"), Z, 1 - Z, np.arange(len(Y)) % 7]).astype(float)
SHUFFLED = np.random.default_rng(0).permutation(len(Y))

CODINGS = {
    "strings": lambda codes: np.array(["high", "low"])[codes],
    "a list": lambda codes: [("no", "yes")[code] for code in codes],
    "booleans": lambda codes: codes.astype(bool),
    "floats": lambda codes: codes.astype(float),
    "nullable integers": lambda codes: pd.Series(codes, dtype="Int64"),
    "nullable booleans": lambda codes: pd.Series(codes, dtype="boolean"),
    "nullable strings": lambda codes: pd.Series(np.array(["cat", "dog"])[codes], dtype="string"),
    "categorical": lambda codes: pd.Series(pd.Categorical.from_codes(1 - codes, ["b", "a"])),
    "1 to k": lambda codes: codes + 1,
    "-1 and +1": lambda codes: 2 * codes - 1,
    "a shuffled index": lambda codes: pd.Series(codes, index=SHUFFLED),
}


def classify(y, z, **options):
    model = estimators.InvariantClassifier(
        "anti-causal", strength=32, steps=10, batch_size=64, z_columns=(), **options
    )
    return model.fit(X, y, z=z).predict_proba(X)


def regress(z):
    return (
        estimators.InvariantRegressor("causal-confounded", strength=8, steps=10, z_columns=())
        .fit(X, Y, z=z)
        .predict(X)
    )


@pytest.mark.parametrize("coding", CODINGS)
def test_on_tables(coding):
    y, z = CODINGS[coding](Y), CODINGS[coding](Z)
    for method in ("conditional", "group-dro"):
        np.testing.assert_array_equal(classify(y, z, method=method), classify(Y, Z, method=method))
    np.testing.assert_array_equal(regress(z), regress(Z))
    assert estimators.giveaways(X, z, y).tolist() == [False, True, True, False]


def test_the_order_of_the_levels_of_z_does_not_matter():
    np.testing.assert_allclose(classify(Y, 1 - Z), classify(Y, Z), atol=1e-5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    def train(y, z):
        frame = pd.DataFrame({"y": y, "z": z}).assign(text=REVIEWS["review"].to_numpy())
        folder = tmp_path_factory.mktemp("out")
        options = {
            "model": TOY / "encoder",
            "epochs": 1,
            "methods": ["estimated-pairing"],
            "strengths": [8],
            "out": folder,
        }
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(estimators.Sweep, "named_figures", lambda sweep: {})
            textexp.train(frame, text="text", y="y", z="z", structure="anti-causal", **options)
        return np.load(folder / "runs" / "estimated-pairing-8-seed0" / "predictions.npz")["test"]

    return train, train(Y, Z)


@pytest.mark.parametrize("coding", CODINGS)
def test_on_texts(coding, trained):
    train, expected = trained
    np.testing.assert_array_equal(train(CODINGS[coding](Y), CODINGS[coding](Z)), expected)


def test_minus_one_is_a_level_unless_it_is_said_to_be_unknown():
    z = np.where(np.arange(len(Z)) % 3, Z, -1)
    as_level, as_unknown = classify(Y, z + 1), classify(Y, np.where(z < 0, None, z))
    assert np.abs(as_level - as_unknown).max() > 1e-3
    np.testing.assert_array_equal(classify(Y, z), as_level)
    np.testing.assert_array_equal(classify(Y, z, partial_z=True), as_unknown)


def test_where_codes_are_asked_for_a_negative_one_is_not_guessed_at():
    for build in (
        estimators.Rows,
        lambda _, *codes, **options: textexp.Split(REVIEWS["review"], *codes, **options),
    ):
        with pytest.raises(CfinvError, match="partial_z=True"):
            build("test", Y, 2 * Z - 1)
        with pytest.raises(CfinvError, match="y holds the code -1"):
            build("test", 2 * Y - 1, Z, partial_z=True)
        assert build("test", Y, Z - 1, partial_z=True).z.min() == -1


def test_series_whose_rows_are_in_different_orders_are_refused():
    y, z = pd.Series(Y), pd.Series(Z).iloc[SHUFFLED]
    for call in (classify, lambda y, z: estimators.giveaways(X, z, y), lambda y, z: textexp.Split(X, y, z)):
        with pytest.raises(CfinvError, match="different orders"):
            call(y, z)


def test_a_learner_says_which_spellings_it_merged():
    z = np.where(np.arange(len(Z)) == Z.argmax(), "Male", np.array(["female", "male"])[Z])
    with pytest.warns(UserWarning, match="'Male' as 'male'"):
        np.testing.assert_array_equal(classify(Y, z), classify(Y, Z))

from itertools import islice

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, SGDClassifier

from cfinv import CfinvError
from estimators.mitigation.erasure import inlp, inlp_rounds, leace

random = np.random.default_rng(0)
Y = random.integers(0, 2, 3000)
Z = np.where(random.random(3000) < 0.8, Y, 1 - Y)
X = (random.normal(size=(3000, 8)) + 3 * np.eye(8)[0] * Y[:, None] + 3 * np.eye(8)[1] * Z[:, None]) @ (
    np.eye(8) + random.normal(size=(8, 8)) / 3
)


def probe(x, target):
    return LogisticRegression().fit(x[:2000], target[:2000]).score(x[2000:], target[2000:])


@pytest.mark.parametrize("erase", [leace, inlp])
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_a_probe_finds_z_before_erasure_and_not_after(erase, unit):
    eraser = erase(X[:2000] * unit, Z[:2000])
    assert probe(X, Z) > 0.9
    assert probe(eraser(X * unit) / unit, Z) < 0.55
    assert eraser.rank < 8
    np.testing.assert_allclose(X @ eraser.matrix + eraser.offset, eraser(X), atol=1e-9)


def test_z_in_a_column_of_another_scale_is_erased_or_refused():
    x = np.random.default_rng(1).normal(size=(3000, 5))
    z, small, large = x[:, 0] > 0, np.array([1e-5, 1, 1, 1, 1]), np.array([1e5, 1, 1, 1, 1])
    assert probe(x, z) > 0.95
    for erase, units in ((leace, small), (leace, large), (inlp, small)):
        assert probe(erase(x[:2000] * units, z[:2000])(x * units) / units, z) < 0.55
    with pytest.raises(CfinvError, match="standardise x"):
        inlp(x[:2000] * large, z[:2000])


def test_leace_equalises_the_means_of_many_named_levels():
    levels = np.array(["a", "b", "c"])[Y + Z]
    eraser = leace(X, levels)
    assert eraser.rank == 2
    for level in "abc":
        np.testing.assert_allclose(eraser(X)[levels == level].mean(0), X.mean(0), atol=1e-9)


def test_erasure_within_labels_spares_the_label():
    erased = leace(X, Z, 2 * Y - 1)(X)
    for label in (0, 1):
        means = [erased[(label == Y) & (level == Z)].mean(0) for level in (0, 1)]
        np.testing.assert_allclose(*means, atol=1e-9)
    assert probe(erased, Y) > probe(leace(X, Z)(X), Y) + 0.1


def test_rows_of_unknown_z_are_left_out():
    masked = np.where(np.arange(3000) < 2000, Z, -1)
    np.testing.assert_allclose(leace(X, masked, partial_z=True)(X), leace(X[:2000], Z[:2000])(X))


def test_each_round_of_inlp_is_an_orthogonal_projection():
    erasers = list(islice(inlp_rounds(X, Z, probe=SGDClassifier(random_state=0)), 20))
    assert [eraser.rank for eraser in erasers] == list(range(1, 9))
    matrix = erasers[2].matrix
    np.testing.assert_allclose(matrix @ matrix.T, matrix, atol=1e-9)
    assert inlp(X, Z, 2).rank == 2


@pytest.mark.parametrize(("x", "z"), [(X, Z * 0), (X, Z[:5]), (X[:, 0], Z), (X * np.nan, Z)])
def test_bad_input(x, z):
    with pytest.raises(CfinvError):
        leace(x, z)

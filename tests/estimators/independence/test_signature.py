"""Signature tests: exactness against enumeration, size, power and intervals."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cfinv.errors import CfinvError, LimitError
from estimators.independence import gram as gram_module
from estimators.independence.gram import gram
from estimators.independence.nulls import cumulants
from estimators.independence.testing import signature_test
from estimators.kernel.kernels import Kernel
from estimators.kernel.penalties import penalty


def kernel_matrix(x, bandwidths):
    squared = cdist(x.reshape(len(x), -1), x.reshape(len(x), -1)) ** 2
    return np.mean([np.exp(-squared / (2 * s**2)) for s in bandwidths], axis=0)


def confounded(n, seed=0, levels=2, shift=0.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    z = np.where(rng.random(n) < 0.5, y, rng.integers(levels, size=n))
    return y + rng.normal(size=n) + shift * (z == levels - 1) * (y == 0), z, y


def test_a_clear_difference_has_the_least_pvalue_and_not_zero():
    z = np.repeat([0, 1], 50)
    assert signature_test(np.random.default_rng(0).normal(size=100) + 5 * z, z).pvalue == 1 / 1001


def test_equal_means_are_told_apart_by_default_but_not_at_bandwidth_ten():
    rng = np.random.default_rng(0)
    scores = np.concatenate([np.full(100, 0.5), np.tile([0.05, 0.95], 50)]) + rng.normal(0, 0.01, 200)
    z = np.repeat([0, 1], 100)
    assert signature_test(scores, z).pvalue == 1 / 1001
    assert signature_test(scores, z, permutations=0).pvalue < 1e-10
    assert signature_test(scores, z, bandwidth=10.0).pvalue > 0.3


def test_the_pvalue_converges_to_that_of_every_permutation():
    scores, z = np.array([0.1, 0.1, 0.4, 0.9, 0.4, 1.3, 1.3, 2.0, 0.9]), np.array([0] * 4 + [1] * 5)
    result = signature_test(scores, z, permutations=40_000)
    matrix = kernel_matrix(scores, result.bandwidth)
    contrasts = [np.where(np.isin(range(9), rows), 1 / 4, -1 / 5) for rows in combinations(range(9), 4)]
    values = np.array([contrast @ matrix @ contrast for contrast in contrasts])
    assert result.statistic == pytest.approx(values[0] * 4 * 5 / 9)
    assert result.pvalue == pytest.approx(np.mean(values >= values[0] - 1e-12), abs=0.008)


def test_the_asymptotic_mean_and_variance_are_those_of_every_permutation():
    rng = np.random.default_rng(0)
    scores, contrasts = rng.normal(size=(6, 2)), rng.exponential(size=(2, 6))
    contrasts -= contrasts.mean(1, keepdims=True)
    matrix = kernel_matrix(scores, [1.0])
    values = [
        np.trace(contrasts[:, order] @ matrix @ contrasts[:, order].T) for order in permutations(range(6))
    ]
    mean, variance, _ = cumulants(gram(scores, Kernel((1.0,)), dense=True), 1.0, contrasts)
    assert (mean, variance) == pytest.approx((np.mean(values), np.var(values)))


@pytest.mark.parametrize(("n", "levels", "count"), [(700, 2, 500), (900, 3, 50)])
def test_low_rank_and_dense_paths_agree_with_each_other_and_the_penalty(n, levels, count):
    scores, z, y = confounded(n, levels=levels, shift=0.3)
    fast, dense = (signature_test(scores, z, y, count, path=path) for path in ("auto", "dense"))
    assert 0 < fast.error_bound < 1e-8 and dense.error_bound == 0
    assert fast.pvalue == dense.pvalue
    np.testing.assert_allclose(fast.null, dense.null, atol=1e-8)
    assert abs(fast.mmd2 - dense.mmd2) <= fast.error_bound
    assert dense.mmd2 == pytest.approx(penalty(scores, z, y, dense.bandwidth, unbiased=True, path="dense"))
    assert fast.interval == pytest.approx(dense.interval, abs=1e-7)
    assert signature_test(scores, z, y, 0).pvalue == pytest.approx(
        signature_test(scores, z, y, 0, path="dense").pvalue, rel=0.05
    )


def test_a_matrix_cut_to_low_rank_reports_a_bound_that_holds(monkeypatch):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=400)
    scores = rng.normal(size=(400, 6)) + 0.4 * z[:, None]
    exact = signature_test(scores, z, permutations=99)
    monkeypatch.setattr(gram_module, "MOST_DENSE_ROWS", 100)
    cut = signature_test(scores, z, permutations=99)
    assert 1e-8 < abs(cut.mmd2 - exact.mmd2) < cut.error_bound
    assert cut.pvalue == 0.01 and "leading part" in str(cut) and "leading part" not in str(exact)


def test_streamed_rows(monkeypatch):
    monkeypatch.setattr("estimators.kernel.lowrank._MOST_KEPT_ENTRIES", 0)
    scores, z, _ = confounded(40_000)
    z = np.random.default_rng(1).permutation(z)
    result = signature_test(scores, z, permutations=50, bandwidth=1.0)
    sizes = np.bincount(z)
    assert result.statistic == pytest.approx(penalty(scores, z, None, 1.0) * sizes.prod() / sizes.sum())
    assert result.null.mean() == pytest.approx(1 - 1 / np.sqrt(1 + 2 * scores.var()), rel=0.3)


def null_sample(case, rng):
    n = 240
    y = rng.integers(2, size=n)
    z = np.where(rng.random(n) < (0.85 if case == "rare" else 0.5), y, rng.integers(2, size=n))
    scores = y + rng.normal(size=n)
    return (scores > 0.5 if case == "ties" else scores), z, y


@pytest.mark.parametrize(("case", "count"), [("plain", 19), ("ties", 39), ("rare", 39), ("plain", 0)])
def test_size(case, count):
    rng = np.random.default_rng(0)
    samples = [null_sample(case, rng) for _ in range(300)]
    rejected = [signature_test(*sample, count, seed).pvalue <= 0.05 for seed, sample in enumerate(samples)]
    assert 0.02 <= np.mean(rejected) <= 0.08
    assert np.mean([signature_test(*sample[:2], None, count).pvalue <= 0.05 for sample in samples[:20]]) > 0.5


def test_permuting_blocks_of_many_rows_keeps_the_size_and_finds_a_small_cell():
    rng, z = np.random.default_rng(0), np.repeat(range(5), [1500, 600, 64, 9, 3])
    scores = rng.random((200, len(z))) < 0.1
    rejected = [signature_test(x, z, None, 19, seed).pvalue <= 0.05 for seed, x in enumerate(scores)]
    assert 0.015 <= np.mean(rejected) <= 0.085
    z = np.repeat([0, 1], [40_000, 64])
    assert signature_test(rng.normal(size=len(z)) + z, z, bandwidth=1.0).pvalue == 1 / 1001


@pytest.mark.parametrize("path", ["auto", "dense"])
def test_each_of_many_cells_has_the_effect_of_its_own_test(path):
    scores, z, _ = confounded(1900, levels=20, shift=1.0)
    result = signature_test(scores, z, None, 200, bandwidth=1.0, path=path)
    alone = signature_test(scores, z == 19, None, 0, bandwidth=1.0)
    assert (result.cells[19].mmd2.lower, result.cells[19].mmd2.upper) == pytest.approx(
        alone.interval, abs=1e-7
    )
    mean = 19 * (1 - kernel_matrix(scores, [1.0]).mean())  # of the statistic, over all permutations
    assert result.null.mean() == pytest.approx(mean, rel=0.15)


@pytest.mark.parametrize("count", [0, 200])
@pytest.mark.parametrize("n", [30, 900])
def test_constant_predictions_are_never_rejected(count, n):
    _, z, y = confounded(n)
    for scores in (np.full(n, 0.1), 0.3 + 0.4 * y, np.where(z, 0.3, 0.1 + 0.2)):
        result = signature_test(scores, z, y, count)
        assert result.pvalue == 1 and abs(result.mmd2) < 1e-14 and result.interval[1] < 1e-10
        result.plot()


@pytest.mark.parametrize("shift", [0.0, 0.4, 1.5])
def test_the_interval_covers_the_closed_form(shift):
    truth = 2 / np.sqrt(3) * (1 - np.exp(-(shift**2) / 6))  # unit normals, bandwidth 1
    rng, z = np.random.default_rng(0), np.repeat([0, 1], [40, 80])
    results = [
        signature_test(rng.normal(size=120) + shift * z, z, None, 0, bandwidth=1.0) for _ in range(250)
    ]
    assert 0.92 <= np.mean([result.interval[0] <= truth <= result.interval[1] for result in results]) <= 0.99
    assert np.mean([result.mmd2 for result in results]) == pytest.approx(truth, rel=0.05, abs=0.004)


@pytest.mark.parametrize("count", [0, 500])
def test_the_cell_that_differs_is_named(count):
    scores, z, y = confounded(900, levels=3, shift=1.5)
    result = signature_test(scores, np.array(["a", "b", "c"])[z], np.array(["no", "yes"])[y], count)
    worst = max(result.cells, key=lambda cell: cell.mmd2.value)
    assert (worst.y, worst.z, worst.rows) == ("no", "c", ((y == 0) & (z == 2)).sum()) and worst.pvalue < 0.05
    assert worst.mmd2.value == pytest.approx(
        penalty(scores[y == 0], z[y == 0] == 2, None, result.bandwidth, unbiased=True)
    )
    assert all(cell.pvalue > 0.05 for cell in result.cells if cell.y == "yes")
    assert "y = no, z = c" in str(result) and len(result.plot().axes) == 1 + bool(count)


@pytest.mark.parametrize("count", [0, 500])
def test_a_noisy_label_does_not_drown_a_confident_one(count):
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=(2, 200))
    scores = np.where(y, 0.999 + 1e-4 * (z + rng.normal(size=200)), rng.random(200))
    assert signature_test(scores, z, y, count).pvalue < 0.01


def test_continuous_z_gives_the_unbiased_hsic():
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(2, 150))
    result = signature_test(z**2 + noise, z, continuous="z")
    a, b = (
        kernel_matrix(*pair) - np.eye(150)
        for pair in [(z**2 + noise, result.bandwidth), (z, [2**0.5 * z.std()])]
    )
    song = ((a * b).sum() + a.sum() * b.sum() / (149 * 148) - 2 / 148 * a.sum(0) @ b.sum(0)) / (150 * 147)
    assert result.mmd2 == pytest.approx(song, abs=1e-9) and result.pvalue < 0.01
    assert (
        np.median([signature_test(x, z, None, 99, continuous="z").pvalue for x in rng.normal(size=(9, 150))])
        > 0.2
    )


def test_continuous_y_is_held_fixed():
    y, first, second = np.random.default_rng(0).normal(size=(3, 900))
    z = y + first > 0
    assert signature_test(y + second, z, y, 200, continuous="y").pvalue > 0.05
    assert signature_test(y + second + z, z, y, 200, continuous="y").pvalue < 0.01


def test_attributes_are_crossed():
    a, b = np.random.default_rng(0).integers(2, size=(2, 200))
    assert min(signature_test(a ^ b, z).pvalue for z in (a, b)) > 0.05
    result = signature_test(a ^ b, {"a": a, "b": b})
    assert result.pvalue < 0.01 and [cell.z for cell in result.cells] == ["0 / 0", "0 / 1", "1 / 0", "1 / 1"]


def test_rows_left_out_are_counted_and_order_does_not_matter():
    scores, z, y = confounded(100)
    z[:3], z[3], y[4:9], z[4:9] = -1, 7, 2, 0
    result = signature_test(scores, z, y, partial_z=True)
    assert (result.rows, result.left_out) == (91, {"unknown": 3, "too_few_to_compare": 6})
    assert result == signature_test(scores[::-1], z[::-1], y[::-1], partial_z=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3, 4], [0, 0, 0, 0]), "1 level"),
        (([1, 2, 3, 4], [None, None, 1, 1]), "2 rows are unknown"),
        (([1, 2, 3, 4], [0, 0, 1, 1], [0, 0, 1, 1]), "in some label"),
        (([1, 2, 3, np.nan], [0, 0, 1, 1]), "in 1 of 4 rows"),
        (([1, 2, 3], [0, 0, 1, 1]), "one entry for each row"),
        (([], []), "shape"),
        (([1, 2, 3, 4], [0, 0, 1, 1], None, -1), "whole numbers"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(CfinvError, match=message):
        signature_test(*arguments)


def test_too_many_levels():
    with pytest.raises(LimitError, match="300 levels"):
        signature_test(np.arange(600), np.arange(600) // 2)

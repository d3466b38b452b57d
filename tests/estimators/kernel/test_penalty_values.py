"""Every path of the penalty against the definition, written out with loops."""

from itertools import combinations

import numpy as np
import pytest
import torch
from geomloss import SamplesLoss
from scipy.spatial.distance import cdist, pdist
from scipy.special import log_softmax

from estimators.kernel.penalties import mmd2, penalty

PATHS = ["auto", "dense", "static"]


def gram(a, b, bandwidth, kernel="gaussian"):
    distance = cdist(a, b)
    shape = (
        (lambda s: np.exp(-(distance**2) / (2 * s**2)))
        if kernel == "gaussian"
        else (lambda s: np.exp(-distance / s))
    )
    return np.mean([shape(s) for s in np.atleast_1d(bandwidth)], axis=0)


def reference(x, z, y=None, bandwidth=10.0, weights=None, unbiased=False, kernel="gaussian"):
    y = np.zeros(len(z)) if y is None else y
    weights = np.ones(len(z)) if weights is None else weights

    def inner(a, b):
        pairs = np.outer(weights[a], weights[b])
        if unbiased and a is b:
            np.fill_diagonal(pairs, 0)
        return np.average(gram(x[a], x[b], bandwidth, kernel), weights=pairs)

    total = 0
    for label in np.unique(y):
        cells = [(y == label) & (z == level) & (weights > 0) for level in np.unique(z[z >= 0])]
        pairs = list(combinations([cell for cell in cells if cell.sum() > 1], 2))
        total += sum(inner(a, a) + inner(b, b) - 2 * inner(a, b) for a, b in pairs) / max(len(pairs), 1)
    return total


def sample(n, classes=2, levels=2, seed=0):
    rng = np.random.default_rng(seed)
    z, y = rng.integers(levels, size=n), rng.integers(classes, size=n)
    logits = rng.normal(size=(n, classes)) + 2 * np.eye(classes)[y]
    logits[:, 0] += 0.7 * z
    return log_softmax(logits, axis=1), z, y


def value_and_gradient(x, *arguments, **options):
    x = torch.tensor(x, requires_grad=True)
    value = penalty(x, *arguments, partial_z=True, **options)
    value.sum().backward()
    return value.detach().numpy(), x.grad.numpy()


def test_closed_forms():
    assert mmd2([0.0, 1.0], [0.0, 1.0]) == pytest.approx(0, abs=1e-16)
    assert mmd2([0.0, 1.0], [0.0, 1.0], unbiased=True) == pytest.approx(np.expm1(-1 / 200), rel=1e-12)
    assert mmd2([0.0], [3.0], 2.0) == pytest.approx(2 - 2 * np.exp(-9 / 8))
    assert mmd2([[0.0, 0.0]], [[3.0, 4.0]], 2.0, kernel="laplacian") == pytest.approx(2 - 2 * np.exp(-2.5))


def test_value_and_gradient_match_geomloss():
    half_mmd2 = SamplesLoss("gaussian", blur=1.5, backend="tensorized")
    points, z, _ = sample(500, classes=3)
    x = torch.tensor(points, requires_grad=True)
    expected = 2 * half_mmd2(x[z == 0], x[z == 1])
    value, gradient = value_and_gradient(points, z, None, 1.5)
    assert value == pytest.approx(expected.item(), abs=1e-8)
    np.testing.assert_allclose(gradient, torch.autograd.grad(expected, x)[0], atol=1e-8)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize(
    ("n", "classes", "levels", "bandwidth", "kernel"),
    [
        (30, 3, 3, 10.0, "gaussian"),
        (400, 2, 2, 10.0, "gaussian"),
        (600, 3, 4, (2.0, 5.0), "gaussian"),
        (300, 3, 2, 0.05, "gaussian"),
        (200, 2, 3, (0.5, 3.0), "laplacian"),
        (150, 20, 2, 3.0, "laplacian"),
    ],
)
def test_matches_the_definition(path, unbiased, n, classes, levels, bandwidth, kernel):
    x, z, y = sample(n, classes, levels)
    z[:5] = -1
    weights = np.random.default_rng(1).exponential(size=n) * (np.arange(n) % 11 > 0)
    for labels, weighting in [(None, None), (y, weights)]:
        options = {"weights": weighting, "unbiased": unbiased, "kernel": kernel}
        value, gradient = value_and_gradient(x, z, labels, bandwidth, path=path, **options)
        assert value == pytest.approx(reference(x, z, labels, bandwidth, **options), abs=1e-9)
        _, by_autograd = value_and_gradient(x, z, labels, bandwidth, path="static", **options)
        np.testing.assert_allclose(gradient, by_autograd, atol=1e-8)
        assert not gradient[:5].any()


@pytest.mark.parametrize("path", ["auto", "static"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bandwidth": "rms", "scales": (0.5, 1)},
        {"bandwidth": 1.0, "kernel": "laplacian", "unbiased": True},
        {"bandwidth": 1.0, "continuous": "z"},
        {"bandwidth": "rms", "continuous": ("y", "z")},
    ],
)
def test_gradcheck(path, options):
    x, z, y = sample(14)
    weights = np.linspace(0, 2, 14)
    x = torch.tensor(x, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: penalty(x, z, y, weights=weights, path=path, **options), x, atol=1e-8
    )


def test_gradcheck_on_the_low_rank_path():
    x, z, y = sample(500)
    x = torch.tensor(x, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: penalty(x, z, y, 2.0), x, atol=1e-8, fast_mode=True)


@pytest.mark.parametrize("path", PATHS)
def test_data_scaled_bandwidths(path):
    x, z, y = sample(102)
    x[:40] = x[0]
    z[-1] = -1
    distances = pdist(x[:-1])
    median, rms = np.median(distances[distances > 0]), np.sqrt(np.mean(cdist(x[:-1], x[:-1]) ** 2))
    for rule, scale in [("median", median), ("rms", rms)]:
        value, _ = value_and_gradient(x, z, y, rule, scales=(0.5, 2), path=path)
        assert value == pytest.approx(reference(x, z, y, (scale / 2, 2 * scale)), abs=1e-9)
    held_fixed = value_and_gradient(x, z, y, median, path=path)[1]
    np.testing.assert_allclose(value_and_gradient(x, z, y, "median", path=path)[1], held_fixed, atol=1e-9)


def test_the_sampled_median_ignores_unknown_rows():
    x, z, _ = sample(600)
    z[np.arange(600) % 3 > 0] = -1
    for path in ("auto", "static"):
        value, _ = value_and_gradient(x, z, None, "median", path=path)
        assert value == pytest.approx(penalty(x[::3], z[::3], None, "median"), abs=1e-8)


def test_the_sampled_median_is_close_even_on_sorted_rows():
    x, z, _ = sample(1500)
    order = np.argsort(x[:, 0])
    x, z = x[order], z[order]
    assert penalty(x, z, None, "median") == pytest.approx(penalty(x, z, None, np.median(pdist(x))), rel=0.02)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("options", [{}, {"bandwidth": "median"}, {"bandwidth": "rms", "continuous": "z"}])
def test_a_grid_of_models_equals_a_loop(path, shared, options):
    x, z, y = (np.stack(parts) for parts in zip(*(sample(150, seed=seed) for seed in range(6)), strict=True))
    x[4] = 0.3
    if shared:
        z[:], y[:] = z[0], y[0]
    rows = (z[0], y[0]) if shared else (z.reshape(2, 3, -1), y.reshape(2, 3, -1))
    values, gradients = value_and_gradient(x.reshape(2, 3, 150, 2), *rows, path=path, **options)
    for model in range(6):
        value, gradient = value_and_gradient(x[model], z[model], y[model], path="dense", **options)
        assert values.ravel()[model] == pytest.approx(value, abs=1e-9)
        np.testing.assert_allclose(gradients.reshape(x.shape)[model], gradient, atol=1e-8)


def test_many_rows_are_taken_label_by_label():
    x, z, y = sample(2500, classes=3)
    assert penalty(x, z, y, 3.0, unbiased=True) == pytest.approx(
        reference(x, z, y, 3.0, unbiased=True), abs=1e-9
    )


@pytest.mark.parametrize(("classes", "kept"), [(2, 0), (3, 10**8)])
def test_streamed_rows_equal_the_weighted_sample_that_they_repeat(classes, kept, monkeypatch):
    monkeypatch.setattr("estimators.kernel.lowrank._MOST_KEPT_ENTRIES", kept)
    x, z, _ = sample(1000, classes)
    x[7] -= 40
    repeats = np.random.default_rng(0).integers(1, 80, size=1000)
    repeats[7] = 1
    value, gradient = value_and_gradient(x.repeat(repeats, 0), z.repeat(repeats), None, 2.0)
    expected, by_autograd = value_and_gradient(x, z, None, 2.0, weights=repeats, path="static")
    assert value == pytest.approx(expected, abs=1e-9)
    np.testing.assert_allclose(np.add.reduceat(gradient, repeats.cumsum() - repeats), by_autograd, atol=1e-8)


def test_several_attributes_add_up():
    x, z, y = sample(80)
    age = np.random.default_rng(0).normal(size=80)
    both = penalty(x, z, y) + penalty(x, age, y, continuous="z")
    assert penalty(x, {"sex": z, "age": age}, y, continuous="age") == pytest.approx(both)
    assert penalty(x, np.column_stack([z, y])) == pytest.approx(penalty(x, z) + penalty(x, y))


def test_levels_may_be_names_or_any_codes():
    x, z, _ = sample(40, levels=3)
    expected = pytest.approx(reference(x, z - 1))
    assert penalty(x, np.array([None, "a", "b"])[z]) == expected
    assert penalty(x, np.array([None, 5, 10**12])[z]) == expected
    assert penalty(x, np.array([np.nan, 0.0, 1.0])[z]) == expected


def test_mmd2_is_the_marginal_penalty():
    x, z, _ = sample(60)
    weights = np.linspace(1, 3, 60)
    expected = pytest.approx(reference(x, z, None, 1.0, weights, unbiased=True))
    options = {"unbiased": True, "weights": (weights[z == 0], weights[z == 1])}
    assert mmd2(x[z == 0], x[z == 1], 1.0, **options) == expected
    assert mmd2(torch.tensor(x[z == 0]), x[z == 1], 1.0, path="static", **options).item() == expected


def test_mmd2_takes_its_two_weights_as_one_matrix():
    x, _, _ = sample(60)
    weights = np.linspace(1, 3, 60)
    expected = reference(x, np.arange(60) // 30, None, 1.0, weights)
    assert mmd2(x[:30], x[30:], 1.0, weights=weights.reshape(2, 30)) == pytest.approx(expected)


def test_a_grid_too_large_for_one_block_gives_each_model_its_own_value():
    x, z, y = sample(60)
    grid = x * np.linspace(0.5, 2, 600)[:, None, None]
    values = penalty(grid, z, y, 1.0)
    for model in (0, 545, 546, 599):
        assert values[model] == pytest.approx(reference(grid[model], z, y, 1.0), abs=1e-8)


@pytest.mark.parametrize("path", PATHS)
def test_hsic_matches_the_trace_formula(path):
    x, _, y = sample(200)
    z = x[:, :1] ** 2 + np.random.default_rng(0).normal(size=(200, 1))
    of_x, of_z = gram(x, x, 1.0), gram(z, z, np.sqrt(2) * z.std())

    def hsic(rows):
        centring = np.eye(rows.sum()) - 1 / rows.sum()
        return np.trace(of_x[rows][:, rows] @ centring @ of_z[rows][:, rows] @ centring) / rows.sum() ** 2

    for labels, expected in [(None, hsic(y >= 0)), (y, hsic(y == 0) + hsic(y == 1))]:
        value, _ = value_and_gradient(x, z[:, 0], labels, 1.0, continuous="z", path=path)
        assert value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("continuous", ["y", ("y", "z")])
def test_conditional_hsic_sees_only_what_y_does_not_explain(continuous):
    rng = np.random.default_rng(0)
    y, noise, other = rng.normal(size=(3, 600))
    z = y + other if "z" in continuous else (y + other > 0) * 1
    through_y, direct = (
        penalty(x, z, y, "rms", continuous=continuous) for x in (y + 0.5 * noise, y + 0.5 * noise + z)
    )
    assert direct > 8 * through_y
    assert penalty(y + 0.5 * noise, z, None, "rms", continuous="z") > 50 * through_y
    static = penalty(torch.tensor(y + 0.5 * noise + z), z, y, "rms", continuous=continuous, path="static")
    assert static.item() == pytest.approx(direct, abs=1e-8)

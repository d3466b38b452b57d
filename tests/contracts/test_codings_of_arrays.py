"""Every function of arrays reads every coding of Y and Z alike."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import estimators
from cfinv.errors import CfinvError
from tests.contracts.codings import BINARY_CODINGS, PARTIAL_CODINGS, recoded, renamed, row_orders

ROWS = 90


def sample(levels, seed=0):
    """The scores are shifted at the first level of Z, and the last label has one cell only."""
    rng = np.random.default_rng(seed)
    z, y = rng.integers(levels, size=(2, ROWS))
    z[y == levels - 1] = 1
    return rng.normal(size=(ROWS, 5)) + 2 * (z == 0)[:, None] + y[:, None], z, y


def module(x, z, y, **options):
    penalty = estimators.Penalty(1.0, **options)
    return [penalty(torch.tensor(x), z, y).item(), penalty.skipped.item()]


def static(x, z, y, **options):
    return estimators.penalty(torch.tensor(x), z, y, 1.0, path="static", **options).item()


def static_on_tensors(x, z, y, **options):
    """Where they are numbers, Z and Y reach the static path as tensors, which it cannot code on the host."""
    z, y = (torch.tensor(v) if isinstance(v, np.ndarray) and v.dtype.kind in "bif" else v for v in (z, y))
    return static(x, z, y, **options)


def sampler(x, z, y, **options):
    batches = estimators.CellSampler(z, y, 30, at_least=4, **options)
    return [*batches.weights, *np.ravel(list(batches))]


def code_length(x, z, y, **options):
    return list(vars(estimators.online_code_length(x, z, **options)).values())


def first_round(x, z, y, **options):
    return [eraser.matrix for eraser in islice(estimators.inlp_rounds(x, z, **options), 1)]


FUNCTIONS = {
    "penalty": lambda x, z, y, **options: estimators.penalty(x, z, y, 1.0, **options),
    "static": static,
    "static on tensors": static_on_tensors,
    "Penalty": module,
    "skipped_terms": estimators.skipped_terms,
    "CellSampler": sampler,
    "leace": lambda x, z, y, **options: estimators.leace(x, z, y, **options).matrix,
    "inlp": lambda x, z, y, **options: estimators.inlp(x, z, 1, **options).matrix,
    "inlp_rounds": first_round,
    "online_code_length": code_length,
}
SEEDED_BY_ROW_ORDER = {"CellSampler", "online_code_length"}
WITHOUT_Y = {"inlp", "inlp_rounds", "online_code_length"}
every_function = pytest.mark.parametrize("name", FUNCTIONS)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


@every_function
@pytest.mark.parametrize("levels", [2, 3])
def test_every_coding_gives_the_same_result(name, levels):
    x, z, y = sample(levels)
    expected = FUNCTIONS[name](x, z, y)
    for coding in BINARY_CODINGS:
        assert_same(FUNCTIONS[name](x, *recoded(coding, z, y)), expected)


@every_function
@settings(max_examples=5)
@given(st.integers(2, 3), st.integers(0, 99), st.data())
def test_names_and_order_of_levels_and_rows_change_nothing(name, levels, seed, data):
    x, z, y = sample(levels, seed)
    rows = slice(None) if name in SEEDED_BY_ROW_ORDER else data.draw(row_orders(ROWS))
    found = FUNCTIONS[name](x[rows], data.draw(renamed(z))[rows], data.draw(renamed(y))[rows])
    assert_same(found, FUNCTIONS[name](x, z, y))


@every_function
def test_a_negative_z_is_unknown_only_when_the_user_says_so(name):
    x, z, y = sample(3)
    function, unknown = FUNCTIONS[name], z == 0
    expected = function(x, z - 1, y, partial_z=True)
    for coding in PARTIAL_CODINGS.values():
        assert_same(function(x, coding(z - 1), y), expected)
    if name != "CellSampler":  # which deals those rows too
        assert_same(function(x[~unknown], z[~unknown], y[~unknown]), expected)
    if name != "skipped_terms":  # since two levels are left
        assert not np.array_equal(function(x, z - 1, y), expected)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - WITHOUT_Y - {"CellSampler"}))
def test_a_row_of_unknown_y_is_left_out(name):
    x, z, y = sample(3)
    expected = FUNCTIONS[name](x[y > 0], z[y > 0], y[y > 0])
    for coding in PARTIAL_CODINGS.values():
        assert_same(FUNCTIONS[name](x, z, coding(y - 1)), expected)


def test_a_shift_at_minus_one_is_penalised():
    """Three point masses, two of which coincide: two of the three pairs are 2 - 2 exp(-1/2) apart."""
    z = np.repeat([-1, 0, 1], 4)
    for name in ("penalty", "static", "static on tensors"):
        assert_same(FUNCTIONS[name]((z < 0) * 1.0, z, None), 2 / 3 * (2 - 2 * np.exp(-0.5)))
        assert_same(FUNCTIONS[name]((z < 0) * 1.0, z, None, partial_z=True), 0)


@every_function
def test_series_in_different_orders_are_refused(name):
    x, z, y = sample(2)
    if name in WITHOUT_Y:
        x = pd.DataFrame(x)
    with pytest.raises(CfinvError, match="same index in different orders"):
        FUNCTIONS[name](x, pd.Series(z)[::-1], pd.Series(y))


def test_weights_and_attributes_in_another_order_are_refused():
    x, z, y = (pd.Series(values.T[0] if values.ndim > 1 else values) for values in sample(2))
    for arguments in (
        {"z": z, "weights": y[::-1]},
        {"z": {"sex": z, "site": y[::-1]}},
        {"z": z[::-1].to_frame()},
    ):
        with pytest.raises(CfinvError, match="same index in different orders"):
            estimators.penalty(x, **arguments)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"static on tensors"}))
def test_doubtful_levels_are_refused_until_they_are_declared(name):
    x, z, y = sample(2)
    for values, message in [(["Aa", "aa"], "one level or two"), ([0.5, 1.5], "not made of whole numbers")]:
        doubtful = np.array(values, dtype=object)[z]
        with pytest.raises(CfinvError, match=message):
            FUNCTIONS[name](x, doubtful, y)
        assert_same(FUNCTIONS[name](x, pd.Categorical(doubtful), y), FUNCTIONS[name](x, z, y))

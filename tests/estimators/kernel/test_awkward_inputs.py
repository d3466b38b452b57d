"""Inputs that could give a wrong number in silence."""

import numpy as np
import pytest
import torch

from cfinv.errors import CfinvError
from estimators import Penalty, audit, mmd2, penalty, signature_test

Z = np.arange(200) % 2
X = np.random.default_rng(0).normal(size=(200, 2)) + Z[:, None]


def test_the_module_stops_a_run_that_it_never_penalises():
    x, idle, working = torch.tensor(X), Penalty(partial_z=True), Penalty(partial_z=True)
    working(x, Z)
    for _ in range(49):
        assert idle(x, 2 * Z - 1) == working(x, 2 * Z - 1) == 0
    with pytest.raises(CfinvError, match="first 50 batches"):
        idle(x, 2 * Z - 1)


@pytest.mark.parametrize("width", [2, 8])
@pytest.mark.parametrize(("masked", "value"), [(1, -1e9), (60, -1e9), (60, -3e38)])
@pytest.mark.parametrize(("path", "error"), [("auto", 1e-6), ("static", 1e-3)])
def test_masked_logits_cost_no_accuracy(width, masked, value, path, error):
    x = np.random.default_rng(1).normal(size=(200, width)) + Z[:, None]
    x[:masked, 0] = value
    narrow = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    wide, signs = narrow.detach().double().requires_grad_(), torch.tensor(2.0 * Z - 1) / 100
    expected = signs @ torch.exp(-(wide[:, None] - wide).square().sum(-1) / 200) @ signs
    found = mmd2(narrow[::2], narrow[1::2], path=path)
    (expected + found).backward()
    assert found.item() == pytest.approx(expected.item(), rel=error)
    assert (narrow.grad - wide.grad).abs().max() < 10 * error * wide.grad.abs().max()


@pytest.mark.parametrize(("count", "value"), [(1, 1e15), (6, -1e9), (6, -3e38)])
def test_outliers_do_not_blind_the_test(count, value):
    shifted, invariant = X[:, 0].copy(), X[:, 0] - Z
    shifted[:count] = invariant[:count] = value
    result = signature_test(shifted, Z, permutations=199)
    assert result.pvalue == 1 / 200
    assert result.mmd2 > 0.01
    assert signature_test(invariant, Z, permutations=199).pvalue > 0.05


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scores_whose_squares_leave_floating_point_are_refused(scale):
    with pytest.raises(CfinvError, match="rescale the scores"):
        signature_test(X * scale, Z)


def test_nan_in_a_list_of_names_is_unknown():
    names = [np.nan] * 50 + ["ab"[level] for level in Z[50:]]
    assert penalty(X, names) == pytest.approx(penalty(X[50:], Z[50:]))


def test_a_column_named_positive_stands_for_one_wherever_it_is_listed():
    y = np.arange(200) // 100
    table = {"p_positive": 0.1 + 0.8 * y, "p_negative": 0.9 - 0.8 * y, "y": y, "z": Z}
    result = audit(table, ["p_positive", "p_negative"], "z", "y", structure="anti-causal")
    assert result.worst_group.accuracy == 1


def test_confident_probabilities_keep_four_bandwidths():
    assert len(signature_test(1 / (1 + np.exp(15 + 7 * X[:, 0])) + (X[:, 1] > 2) / 2, Z).bandwidth) == 4

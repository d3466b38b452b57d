"""A penalty on torch tensors: the CPU path under autograd, and the static path for accelerators.

The static path is dense torch code. No shape depends on a value and no value is read back, so it compiles
to one graph and never waits for the device. Cells are found by comparing rows, so their number is not needed.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cfinv.errors import LimitError
from estimators.kernel.contrasts import RIDGE, SIDE_KERNEL, pair_coefficients
from estimators.kernel.cpu import Term, evaluate, skipped
from estimators.kernel.inputs import check_rows, level_codes, to_floats
from estimators.kernel.kernels import close_gaps, rescale, squared_distances
from estimators.kernel.threads import one_blas_thread

MOST_STATIC_ROWS = 2**15
_FEWEST_EXPS, _FEWEST_PRODUCTS = 2**13, 2**20  # that repay a call to torch
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def tensor_penalty(x: Tensor, term: Term) -> Tensor:
    """The term at points ``x`` (..., n, d), in float32 or wider."""
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    if term.path == "static" or (term.path == "auto" and _needs_static(x)):
        with torch.autocast(x.device.type if x.device.type != "meta" else "cpu", enabled=False):
            return _static(x.to(dtype), term)
    return _OnCpu.apply(x, term, x.requires_grad and torch.is_grad_enabled(), dtype)


def tensor_skipped(x: Tensor, term: Term) -> Tensor:
    """For each model, how many of the batch's labels have fewer than two usable cells."""
    if not _needs_static(x):
        return torch.from_numpy(skipped(x.shape[:-1], term))
    z, y, weights = _static_rows(term, x.shape[:-1], x.float())
    _, same_label, _, levels = _static_cells(z, y, weights, term.fewest_rows)
    first_of_label = ~same_label.tril(-1).any(-1) & ~y.isnan()
    return (first_of_label & (levels < 2)).sum(-1).expand(x.shape[:-2])


def beside(values: Any, other: Tensor) -> Tensor:
    """``values`` on the device of ``other``. No float64 goes there unasked, since a Mac's GPU has none."""
    tensor = torch.as_tensor(values)
    if tensor.dtype == torch.float64 != other.dtype and tensor.device != other.device:
        tensor = tensor.float()
    return tensor.to(other.device)


def _needs_static(x: Tensor) -> bool:
    return not x.is_cpu or torch.compiler.is_compiling()


def _exp(array: np.ndarray) -> np.ndarray:
    """In place. On one thread torch's exp is three times as fast as numpy's, or with AVX-512 half as fast."""
    if array.size < _FEWEST_EXPS or (_HAS_AVX512 and torch.get_num_threads() <= 2):
        return np.exp(array, out=array)
    return torch.from_numpy(array).exp_().numpy()


def _matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Large products go to torch's threads, if it has several."""
    if a.size * b.shape[-1] < _FEWEST_PRODUCTS or torch.get_num_threads() == 1:
        return np.matmul(a, b, out=out)
    target = None if out is None else torch.from_numpy(out)
    return torch.matmul(torch.from_numpy(a), torch.from_numpy(b), out=target).numpy()


class _OnCpu(torch.autograd.Function):
    """The gradient comes with the value, so nothing of size n^2 waits for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, term: Term, gradient: bool, dtype: torch.dtype) -> Tensor:
        may_round = dtype == torch.float32 and term.path == "auto"
        term = replace(term, kernel=replace(term.kernel, exp=_exp, matmul=_matmul, may_round=may_round))
        with one_blas_thread():
            value, slope = evaluate(to_floats(x, "the predictions"), term, gradient)
        if gradient:
            ctx.slope = torch.from_numpy(slope).to(dtype).to(x.device)
        return torch.from_numpy(value).to(dtype).to(x.device)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError('for higher derivatives of a penalty, pass path="static"')
        return ctx.slope * (outer[..., None, None] if outer.ndim else outer), None, None, None


def _static_rows(term: Term, rows: tuple[int, ...], like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Z, Y and the weights on the device. Unknown rows have weight 0.

    An error would have to wait for the device, so values that the CPU path refuses give weight NaN.
    """

    def read(values: Any, name: str, continuous: bool, partial: bool = False) -> tuple[Tensor, ...]:
        """The values, where they are known, and where they are not valid."""
        # A Mac's GPU has no float64, so such values are read on the host, where they already are.
        if not isinstance(values, Tensor) or (
            values.dtype == torch.float64 and values.is_cpu and not like.is_cpu
        ):
            code = torch.compiler.disable(level_codes) if torch.compiler.is_compiling() else level_codes
            array = to_floats(values, name) if continuous else code(values, name, partial)
            values = torch.as_tensor(np.where(continuous | (array >= 0), array, np.nan), dtype=like.dtype)
        tensor = values.detach().to(like.device, like.dtype if continuous else None)
        check_rows(name, tensor.shape, rows)
        known = ~tensor.isnan()
        if continuous:
            return tensor.nan_to_num(), known, tensor.isinf()
        wrong = known & (tensor.frac() != 0) if tensor.is_floating_point() else ~known
        return tensor, tensor >= 0 if partial else known, wrong

    z, known, wrong = read(term.z, term.name, term.continuous_z, term.partial_z)
    y, weights = torch.zeros_like(known), known.to(like.dtype)
    if term.weights is not None:
        given, defined, infinite = read(term.weights, "weights", continuous=True)
        weights, wrong = weights * given, wrong | (given < 0) | ~defined | infinite
    if term.y is not None:
        y, labelled, invalid = read(term.y, "y", term.continuous_y)
        weights, wrong = weights * labelled, wrong | invalid
    return z, y, torch.where(wrong, torch.nan, weights)


def _static_cells(z: Tensor, y: Tensor, weights: Tensor, fewest_rows: int) -> tuple[Tensor, ...]:
    """Which rows share a cell, and a label; each row's share of its cell; its label's usable levels."""
    same_label = _equal(y)
    same_cell = same_label & _equal(z)
    usable = (same_cell & (weights > 0)[..., None, :]).sum(-1) >= fewest_rows
    shares = _shares(same_cell, weights) * usable
    return same_cell, same_label, shares, _totals(same_label, shares).round()


def _static(x: Tensor, term: Term) -> Tensor:
    if x.shape[-2] > MOST_STATIC_ROWS:
        raise LimitError(
            f"the static path holds the whole kernel matrix and takes {MOST_STATIC_ROWS:,} rows at most, "
            f"not {x.shape[-2]:,}; on the CPU, memory is linear"
        )
    z, y, weights = _static_rows(term, x.shape[:-1], x)
    if term.continuous_z or term.continuous_y:
        pairs = _hsic_pairs(z, y, weights, term)
    else:
        same_cell, same_label, shares, levels = _static_cells(z, y, weights, term.fewest_rows)
        diagonal = _totals(same_cell, shares**2) * term.unbiased
        pairs = pair_coefficients(same_cell, same_label, levels, diagonal, torch) * _outer(shares)
    x, _ = rescale(close_gaps(x, weights > 0, term.kernel, torch), weights > 0, term.kernel.rule, torch)
    value = (pairs * term.kernel.minus_one(squared_distances(x, x, torch), torch)).sum((-2, -1))
    return value if term.unbiased else value - value.detach().clamp(max=0)


def _hsic_pairs(z: Tensor, y: Tensor, weights: Tensor, term: Term) -> Tensor:
    """The A of ``hsic_contrasts``, from kernel matrices in place of features."""

    def matrix(values: Tensor, continuous: bool) -> Tensor:
        if not continuous:
            return _equal(values).to(weights.dtype)
        points, _ = rescale(values[..., None], weights > 0, SIDE_KERNEL.rule, torch)
        return SIDE_KERNEL.minus_one(squared_distances(points, points, torch), torch) + 1

    of_z, of_y = matrix(z, term.continuous_z), matrix(y, term.continuous_y)
    within = torch.ones_like(of_y) if term.continuous_y else of_y
    shares = _shares(within, weights)
    identity = torch.eye(z.shape[-1], dtype=weights.dtype, device=weights.device)
    residual = identity - within * shares[..., None, :]
    if term.continuous_y:
        system = of_y * shares[..., None, :] + RIDGE * identity
        residual = torch.linalg.solve_ex(system, RIDGE * residual).result
    return (residual @ of_z @ residual.mT) * of_y * _outer(shares)


def _equal(values: Tensor) -> Tensor:
    return values[..., :, None] == values[..., None, :]


def _outer(values: Tensor) -> Tensor:
    return values[..., :, None] * values[..., None, :]


def _totals(together: Tensor, values: Tensor) -> Tensor:
    return (together * values[..., None, :]).sum(-1)


def _shares(together: Tensor, weights: Tensor) -> Tensor:
    totals = _totals(together, weights)
    return weights / torch.where(totals > 0, totals, 1)

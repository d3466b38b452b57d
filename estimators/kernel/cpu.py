"""A penalty and its gradient on the CPU: numpy in float64, through a low-rank factor where one exists."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfinv.errors import CfinvError
from estimators.kernel.contrasts import cell_contrasts, hsic_contrasts
from estimators.kernel.forms import Form, quadratic_form
from estimators.kernel.inputs import check_rows, level_codes, measurements, to_floats
from estimators.kernel.kernels import Kernel, close_gaps, rescale

_MOST_ROWS_ACROSS_LABELS = 2048
_SHORT_AXIS = 16


@dataclass(frozen=True)
class Term:
    """The dependence on one attribute that a penalty measures."""

    kernel: Kernel
    z: Any
    y: Any
    weights: Any
    name: str = "z"
    unbiased: bool = False
    continuous_z: bool = False
    continuous_y: bool = False
    fewest_rows: int = 2  # in a cell that counts
    partial_z: bool = False  # a negative Z is unknown
    path: str = "auto"


def evaluate(x: np.ndarray, term: Term, gradient: bool) -> Form:
    """The value (...) and, if asked, its gradient at points ``x`` (..., n, d)."""
    shape = x.shape
    z, y, weights = read_rows(term, shape[:-1])
    if not x.size:
        return np.zeros(shape[:-2]), np.zeros(shape)
    counted = weights > 0
    x = x.reshape(-1, *shape[-2:])
    if shape[-1] <= _SHORT_AXIS:
        x = np.ascontiguousarray(x.mT).mT  # numpy is slow along a short last axis
    diverged = None
    if not np.isfinite(x).all():
        diverged = (counted[..., None] & ~np.isfinite(x)).any((1, 2))
        if len(shape) == 2 and diverged.any():
            raise CfinvError("the predictions hold NaN or infinity; take log_softmax of logits, not log of 0")
        x = np.where(diverged[:, None, None], 0, x)
    x, scale = rescale(close_gaps(x, counted, term.kernel), counted, term.kernel.rule)
    value, slope = _by_label(x, z, y, weights, term, gradient)
    if not term.unbiased:
        value = np.maximum(value, 0)
    if diverged is not None:
        value[diverged] = math.nan  # one model of a grid must not stop the others
    if slope is not None and term.kernel.rule:
        if term.kernel.rule == "rms":
            slope -= x * (2 * (slope * x).sum((1, 2)) / counted.sum(-1).clip(1))[:, None, None]
        slope /= scale
    return value.reshape(shape[:-2]), None if slope is None else slope.reshape(shape)


def skipped(rows: tuple[int, ...], term: Term) -> np.ndarray:
    """For each model, how many of the batch's labels have fewer than two usable cells."""
    z, y, weights = read_rows(term, rows)
    # Unknown codes of -1 land in a spare last place.
    sizes = np.zeros((len(z), y.max(initial=0) + 2, z.max(initial=0) + 2))
    seen, model = np.zeros(sizes.shape[:2], bool), np.arange(len(z))[:, None]
    np.add.at(sizes, (model, y, z), weights > 0)
    seen[model, y] = True
    counts = (seen & ((sizes >= term.fewest_rows).sum(-1) < 2))[:, :-1].sum(-1)
    return np.resize(counts, rows[:-1]) if len(rows) > 1 else counts.reshape(())


def read_rows(term: Term, rows: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Z, Y and the weights as (models, n), or (1, n) if all are shared. Unknown rows have weight 0."""

    def read(values: Any, name: str, continuous: bool, partial: bool) -> tuple[np.ndarray, np.ndarray]:
        if continuous:
            array, known = measurements(values, name)
        else:
            array = level_codes(values, name, partial)
            known = array >= 0
        check_rows(name, array.shape, rows)
        return array, known

    z, known = read(term.z, term.name, term.continuous_z, term.partial_z)
    y: np.ndarray = np.zeros(z.shape, np.intp)
    weights = known.astype(float)
    if term.y is not None:
        y, labelled = read(term.y, "y", term.continuous_y, partial=False)
        weights = weights * labelled
    if term.weights is not None:
        given = to_floats(term.weights, "weights")
        check_rows("weights", given.shape, rows)
        if not ((given >= 0) & (given < math.inf)).all():
            raise CfinvError("weights must be finite and not negative")
        weights = weights * given
    if weights.ndim == 1:
        return z[None], y[None], weights[None]
    flat = (math.prod(rows[:-1]), rows[-1])
    z, y, weights = (np.broadcast_to(array, rows).reshape(flat) for array in (z, y, weights))
    return z, y, weights


def _by_label(x: Any, z: np.ndarray, y: np.ndarray, weights: np.ndarray, term: Term, gradient: bool) -> Form:
    """Labels do not interact, so many rows are taken one label at a time."""
    if term.continuous_z or term.continuous_y:
        contrasts = hsic_contrasts(z, y, weights, term.continuous_z, term.continuous_y)
        return quadratic_form(x, contrasts, contrasts, term.kernel, gradient, term.path == "dense")
    if len(y) > 1 or y.size <= _MOST_ROWS_ACROSS_LABELS or y.min() == y.max():
        left, right = cell_contrasts(z, y, weights, term.unbiased, term.fewest_rows)
        return quadratic_form(x, left, right, term.kernel, gradient, term.path == "dense")
    value, slope = np.zeros(len(x)), np.zeros_like(x)
    for label in np.unique(y):
        rows = np.flatnonzero(y[0] == label)
        points = x.mT.take(rows, -1).mT
        part, part_slope = _by_label(points, z[:, rows], y[:, rows], weights[:, rows], term, gradient)
        value += part
        if gradient:
            slope[:, rows] = part_slope
    return value, slope if gradient else None

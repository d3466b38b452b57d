"""The matrix A = left' right that makes a quadratic form an MMD between cells, or an HSIC.

Every array has a leading axis of models, of length one where the models share it.
"""

from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError
from estimators.kernel.kernels import Kernel, rescale
from estimators.kernel.lowrank import even_reach, factorise

RIDGE = 1e-4  # of the regression on a continuous Y; its kernel's eigenvalues sum to one
SIDE_KERNEL = Kernel((1.0,), rule="rms")  # of a continuous Z or Y
_MOST_ENTRIES = 10**8
_MOST_SIDE_RANK = 128


def pair_coefficients(same_cell: Any, same_label: Any, levels: Any, diagonal: Any, xp: Any = np) -> Any:
    """Coefficients of the cell means' inner products in the mean, over pairs of levels, of the squared MMD.

    ``levels`` counts the usable cells of the label. ``diagonal`` is the share of a cell's own inner
    product that pairs a row with itself: the sum of squared shares if unbiased, else 0.
    """
    compared = levels > 1
    per_pair = 2 * compared / xp.where(compared, levels * (levels - 1), 1)
    within = (levels - 1) / xp.where(diagonal < 1, 1 - diagonal, 1)
    return xp.where(same_cell, within[..., None], -1) * same_label * per_pair[..., None]


def cell_contrasts(
    z: np.ndarray, y: np.ndarray, weights: np.ndarray, unbiased: bool, fewest_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """A for the sum over labels of the squared MMD between Z's levels. Rows left out have weight 0."""
    level_count = max(int(z.max()), 0) + 1
    cell = np.maximum(y * level_count + z, 0)  # a row with an unknown code may fall in any cell
    cells = np.bincount(cell.ravel()).nonzero()[0]
    check_size(len(cells), cell.shape[-1])
    right = (cell[:, None] == cells[:, None]) * weights[:, None]
    usable = (right > 0).sum(-1) >= fewest_rows
    right *= (usable / np.where(usable, right.sum(-1), 1))[..., None]
    labels = cells // level_count
    same_label = (labels[:, None] == labels) & usable[:, None]
    diagonal = np.vecdot(right, right) * unbiased
    coefficients = pair_coefficients(cells[:, None] == cells, same_label, same_label.sum(-1), diagonal)
    return (coefficients * usable[..., None]) @ right, right


def side_features(values: np.ndarray, counted: np.ndarray, continuous: bool) -> np.ndarray:
    """F (models, t, n), with F'F the kernel matrix of Z or Y: Gaussian if continuous, else equality."""
    if not continuous:
        levels = np.unique(values)
        check_size(len(levels), values.shape[-1])
        return (values[:, None] == levels[:, None]).astype(float)
    points, _ = rescale(values[..., None], counted, SIDE_KERNEL.rule)
    even = even_reach(values.shape[-1], 100)  # well within the tolerance, as errors add
    factors = [factorise(model[None], SIDE_KERNEL, even, _MOST_SIDE_RANK) for model in points]
    if not all(factor.accurate for factor in factors):
        raise CfinvError("a continuous Z or Y has too many far outliers; take its logarithm or its ranks")
    features = np.zeros((len(points), max(factor.rank for factor in factors), points.shape[1]))
    for model, factor in enumerate(factors):
        for rows, block in factor.blocks():
            features[model, : factor.rank, rows] = block[0]
    return features


def hsic_contrasts(
    z: np.ndarray, y: np.ndarray, weights: np.ndarray, continuous_z: bool, continuous_y: bool
) -> np.ndarray:
    """S with A = S'S: Z's features less their mean given Y, times Y's features and the rows' shares."""
    of_z = side_features(z, weights > 0, continuous_z)
    of_y = side_features(y, weights > 0, continuous_y)
    check_size(of_z.shape[1] * of_y.shape[1], z.shape[-1])
    within = np.ones_like(of_y[:, :1]) if continuous_y else of_y
    shares = within * weights[:, None]
    totals = shares.sum(-1, keepdims=True)
    shares /= np.where(totals > 0, totals, 1)
    of_z = of_z - (of_z @ shares.mT) @ within
    if continuous_y:
        weighted = of_y * shares
        gram = weighted @ of_y.mT + RIDGE * np.eye(of_y.shape[1])
        of_z = of_z - (of_z @ weighted.mT) @ np.linalg.solve(gram, of_y)
        shares = weighted
    contrasts = of_z[:, :, None] * shares[:, None]
    return contrasts.reshape(len(contrasts), -1, contrasts.shape[-1])


def check_size(columns: int, rows: int) -> None:
    if columns * max(rows, columns) > _MOST_ENTRIES:
        raise LimitError(
            f"{rows:,} rows times {columns:,} groups or features of (y, z) exceed the limit of "
            f"{_MOST_ENTRIES:,}; use fewer rows, or continuous= if Z or Y is a measurement"
        )

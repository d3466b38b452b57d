"""Accuracy by (y, z) group. Y and Z are integer codes; rows with z < 0 belong to no group."""

import math

import numpy as np


def group_totals(
    correct: np.ndarray, y: np.ndarray, z: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each group's correct rows, and of all its rows, both indexed [y, z]."""
    known = z >= 0
    weights = known if weights is None else known * weights
    shape = (y.max(initial=0) + 1, z.max(initial=0) + 1)
    cells = np.ravel_multi_index((y, z * known), shape)
    right, mass = (np.bincount(cells, w, math.prod(shape)) for w in (weights * correct, weights))
    return right.reshape(shape), mass.reshape(shape)

"""Which rows each step of a run trains on."""

import math
from collections.abc import Iterator

import numpy as np

from estimators.mitigation.samplers import CellSampler
from textexp.training.recipe import Recipe


class Batches:
    """Each pass is an epoch of random batches of one size. ``weights`` undo the oversampling of cells."""

    def __init__(self, recipe: Recipe, seed: int, *, y: np.ndarray, z: np.ndarray) -> None:
        self.size = min(recipe.batch_size, len(y))
        self._generator = np.random.default_rng(seed)
        least = recipe.rows_per_cell
        sampler = CellSampler(z, y, self.size, at_least=least, seed=seed, partial_z=True) if least else None
        self._by_cell, self.weights = sampler, np.ones(len(y)) if sampler is None else sampler.weights

    def __len__(self) -> int:
        return math.ceil(len(self.weights) / self.size)

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._by_cell is not None:
            return map(np.asarray, self._by_cell)
        order = self._generator.permutation(len(self.weights))
        return iter(np.resize(order, (len(self), self.size)))  # the last is filled up from the first

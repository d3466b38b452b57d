"""The batches of a grid: one for every seed at each step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from estimators.mitigation.methods import Method
from estimators.mitigation.samplers import CellSampler

_ROWS_OF_EACH_CELL = 8
_REPEATS = 10  # of a row of average weight


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One seed's rows. Whole-numbered y and z are codes (z < 0 is unknown); floats are measurements."""

    x: Any  # (n, inputs); it may be sparse in a grid of one seed
    y: np.ndarray
    z: np.ndarray
    seed: int = 0
    counterfactual: np.ndarray | None = None  # like x
    weights: np.ndarray | None = None  # the user's own, with a mean of 1

    def take(self, rows: np.ndarray) -> "TrainingSet":
        parts = {name: getattr(self, name) for name in ("x", "y", "z", "counterfactual", "weights")}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})

    def row_weights(self, method: Method) -> np.ndarray:
        """The method's weights times the rows' own.

        The hook counts rows, so each (y, z) cell is rescaled by what the hook gives to rows that are
        repeated in proportion to their weights. Reweighting then balances the weighted distribution.
        """
        given = method.row_weights(self.y, self.z, self.seed)
        if self.weights is None or "row_weights" not in method.hooks:
            return given if self.weights is None else self.weights
        ends = np.round(np.cumsum(self.weights) * _REPEATS).astype(int)
        repeated = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        cells = self.y * (self.z.max() + 2) + self.z + 1
        wanted = method.row_weights(self.y[repeated], self.z[repeated], self.seed) / _REPEATS
        totals = np.bincount(cells, given * self.weights)
        scales = np.bincount(cells[repeated], wanted, len(totals)) / np.where(totals > 0, totals, 1)
        return given * self.weights * scales[cells]


@dataclass(frozen=True)
class GridBatch:
    columns: Tensor  # (seeds, inputs, n)
    counterfactual: Tensor | None
    y: Tensor  # (seeds, n)
    z: Tensor
    weights: Tensor  # (methods, seeds, n)


def steps(sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], batch_size: int) -> Iterator[GridBatch]:
    """Endless batches from sets of one size. ``weights`` is (methods, rows) for each set.

    Discrete data often has few distinct rows. If they fit in a batch, each step sees all of them,
    weighted by their counts, which gives the gradient of the whole sample.
    """
    if distinct := _distinct_rows(sets, weights, batch_size // 2):
        return repeat(distinct)
    samplers = [_sampler(rows, batch_size) for rows in sets]
    weights = [given * sampler.weights for given, sampler in zip(weights, samplers, strict=True)]
    batches = zip(*(chain.from_iterable(repeat(sampler)) for sampler in samplers), strict=True)
    return (_batch(sets, weights, np.array(indices)) for indices in batches)


def _batch(sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], indices: np.ndarray) -> GridBatch:
    def stacked(name: str) -> Any:
        parts = [getattr(rows, name) for rows in sets]
        if parts[0] is None:
            return None
        if sparse.issparse(parts[0]):
            (matrix,), (index,) = parts, indices
            found = matrix[index].tocoo()
            entries = torch.from_numpy(np.stack([found.col, found.row]))
            shape = found.shape[::-1]
            return torch.sparse_coo_tensor(entries, _tensor(found.data), shape, check_invariants=False)
        tensor = _tensor(np.stack([part[index] for part, index in zip(parts, indices, strict=True)]))
        return tensor.mT if tensor.ndim == 3 else tensor

    shares = np.stack([given[:, index] for given, index in zip(weights, indices, strict=True)], 1)
    return GridBatch(stacked("x"), stacked("counterfactual"), stacked("y"), stacked("z"), _tensor(shares))


def _tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(values.astype(np.float32 if values.dtype.kind == "f" else np.int64, copy=False))


def _sampler(rows: TrainingSet, batch_size: int) -> CellSampler:
    """Keeps each cell in every batch, as far as that takes no more than half of it."""
    z, y = (np.zeros(len(v), int) if v.dtype.kind == "f" else v for v in (rows.z, rows.y))
    at_least = min(_ROWS_OF_EACH_CELL, batch_size // (2 * (y.max() + 1) * (z.max() + 2)))
    if at_least < 2:
        z, y, at_least = np.full(len(z), -1), np.zeros(len(y), int), 2
    return CellSampler(z, y, batch_size, at_least=at_least, seed=rows.seed, partial_z=True)


def _distinct_rows(sets: Sequence[TrainingSet], weights: Sequence[np.ndarray], most: int) -> GridBatch | None:
    if sparse.issparse(sets[0].x) or len(sets[0].y) <= 2 * most:
        return None
    if len(np.unique(sets[0].x[: 2 * most], axis=0)) > most:
        return None
    x, y, z = (np.concatenate([getattr(rows, name) for rows in sets]) for name in "xyz")
    pairs = [rows.counterfactual for rows in sets if rows.counterfactual is not None]
    other = np.concatenate(pairs) if pairs else None
    table = pd.DataFrame(np.column_stack([part for part in (x, y, z, other) if part is not None]))
    kinds = table.groupby(list(table), dropna=False).ngroup().to_numpy()
    first = np.unique(kinds, return_index=True)[1]
    if len(first) > most:
        return None
    counts = [
        np.stack([np.bincount(kind, row, len(first)) for row in given])
        for kind, given in zip(np.split(kinds, len(sets)), weights, strict=True)
    ]
    # The penalty leaves out a cell of one row, so a row that stands for a whole cell is listed twice.
    alone = ~pd.DataFrame({"y": y[first], "z": z[first]}).duplicated(keep=False).to_numpy()
    listed = np.repeat(np.arange(len(first)), 1 + alone)
    distinct = TrainingSet(x[first], y[first], z[first], 0, None if other is None else other[first])
    shares = [count / (1 + alone) for count in counts]
    return _batch([distinct] * len(sets), shares, np.tile(listed, (len(sets), 1)))

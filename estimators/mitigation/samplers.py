"""Batches that keep rare (y, z) cells, with the weights that undo their oversampling."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.levels import check_same_rows
from estimators.kernel.inputs import check_rows, level_codes


class CellSampler:
    """A stratified batch sampler: ``at_least`` different rows of every (y, z) cell, or all that it has.

    The rest of a batch is shared in proportion to the cells' sizes. Rows whose Z is unknown are one more
    cell for each label, with no more than their share (and one row at least).

    Pass ``weights[batch]`` to the loss *and* to the penalty. The weighted batch has the data's own shares
    of cells; without weights, P(Y | Z) would change, and the marginal penalty with it.

    Serves as a DataLoader's ``batch_sampler``. Each pass is the next epoch, of n / batch_size batches.

    Args:
        z: each row's level, in any coding. NaN or None is unknown.
        y: each row's label, or None.
        batch_size: rows in a batch.
        at_least: rows of each cell in a batch.
        seed: of the draws, which do not depend on what the levels are called.
        partial_z: a negative Z means unknown. Otherwise it is a level like any other.

    Attributes:
        weights: of each row, which undo the oversampling.
    """

    def __init__(
        self, z: Any, y: Any, batch_size: int, *, at_least: int = 8, seed: int = 0, partial_z: bool = False
    ) -> None:
        check_same_rows(z=z, y=y)
        levels = level_codes(z, "z", partial_z)
        labels = np.zeros_like(levels) if y is None else level_codes(y, "y")
        check_rows("z", levels.shape, (levels.size,))
        check_rows("y", labels.shape, levels.shape)
        if not levels.size or batch_size < 1 or at_least < 2:
            raise CfinvError("the sampler needs rows, a positive batch size, and at_least of 2 or more")
        known = (levels >= 0) & (labels >= 0)
        keys = labels * (levels.max() + 2) + np.where(known, levels + 1, 0)
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        # Cells go in the order of their first rows, so that renaming a level changes no batch.
        first, cell, sizes = np.unique(first[cell], return_inverse=True, return_counts=True)
        floors = np.where(known[first], np.minimum(sizes, at_least), 1)
        if floors.sum() > batch_size:
            raise CfinvError(
                f"{at_least} rows of each of {known[first].sum()} cells need batches of {floors.sum()}, "
                f"not {batch_size}; raise batch_size or lower at_least"
            )
        self._quotas = _apportion(sizes, floors, min(batch_size, len(cell)))
        self._cells = np.split(np.argsort(cell, kind="stable"), sizes.cumsum()[:-1])
        self._seed, self._epoch = seed, 0
        self.weights: np.ndarray = (sizes / len(cell) * self._quotas.sum() / self._quotas)[cell]

    def __len__(self) -> int:
        return math.ceil(len(self.weights) / self._quotas.sum())

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of ``epoch``, as when a run resumes.

        Args:
            epoch: counted from 0.
        """
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = np.random.default_rng([self._seed, self._epoch])
        self._epoch += 1
        drawn = [
            _deal(rows, quota, len(self), rng) for rows, quota in zip(self._cells, self._quotas, strict=True)
        ]
        yield from rng.permuted(np.concatenate(drawn, axis=1), axis=1).tolist()


def _apportion(sizes: np.ndarray, floors: np.ndarray, total: int) -> np.ndarray:
    """Rows of each cell in a batch: its floor, then one at a time to the least represented cell."""
    quotas = floors.copy()
    for _ in range(total - floors.sum()):
        quotas[(quotas / sizes).argmin()] += 1
    return quotas


def _deal(rows: np.ndarray, quota: int, batches: int, rng: np.random.Generator) -> np.ndarray:
    """(batches, quota) rows, dealt from shuffled decks so that no batch holds a row twice."""
    hands = len(rows) // quota
    decks = rng.permuted(np.tile(rows, (math.ceil(batches / hands), 1)), axis=1)
    return decks[:, : hands * quota].reshape(-1, quota)[:batches]

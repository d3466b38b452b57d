"""Linear concept erasure, of Z from a representation: INLP and LEACE.

Erasure hides Z from linear probes. It does not make a model counterfactually invariant, and where Z
carries information about the label it takes that too, unless it is done within each label.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cfinv.errors import CfinvError
from cfinv.levels import check_same_rows
from estimators.kernel.inputs import check_rows, level_codes, to_floats

_NEGLIGIBLE = 1e-8
_STILL_READABLE = 0.1
_NEAR_CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class Eraser:
    """A linear concept eraser: the affine map x - (x - centre) @ read @ write.

    Attributes:
        centre: (d,), the mean of the rows that it was fitted on.
        read: (d, rank), which measures a row along the ``rank`` directions that are removed.
        write: (rank, d), which turns those measures into what is subtracted.
    """

    centre: np.ndarray
    read: np.ndarray
    write: np.ndarray

    def __call__(self, x: ArrayLike) -> np.ndarray:
        rows = np.asarray(x)
        if rows.shape[-1:] != self.centre.shape:
            raise CfinvError(f"the eraser was fitted on {len(self.centre)} columns, not shape {rows.shape}")
        erased = rows - (rows - self.centre) @ self.read @ self.write
        return erased.astype(np.result_type(rows, np.float32), copy=False)

    @property
    def rank(self) -> int:
        return len(self.write)

    @property
    def matrix(self) -> np.ndarray:
        """With ``offset``, the map as x @ matrix + offset, which folds into a linear layer."""
        return np.eye(len(self.centre)) - self.read @ self.write

    @property
    def offset(self) -> np.ndarray:
        return self.centre @ self.read @ self.write


def leace(x: ArrayLike, z: ArrayLike, y: ArrayLike | None = None, *, partial_z: bool = False) -> Eraser:
    """Least-squares concept erasure (LEACE): the least change to x that gives each level of Z the same mean.

    On these rows no linear probe with a convex loss then beats a constant. With ``y`` the means are made
    equal within each label, the linear form of the conditional signature; applying it needs no label.

    Args:
        x: (n, d) representations.
        z: each row's level, in any coding. Rows where it is NaN or None are left out.
        y: each row's label, coded likewise.
        partial_z: a negative Z means unknown. Otherwise it is a level like any other.

    Returns:
        The eraser, to call on any rows of d columns.

    References:
        Belrose et al. (2023), LEACE: Perfect Linear Concept Erasure in Closed Form.
    """
    import torch

    # It compiles functions that LEACE does not use with TorchScript, which torch deprecates.
    with warnings.catch_warnings(action="ignore"):
        from concept_erasure import LeaceEraser

    rows, levels, labels = known_rows(x, z=z, y=y, partial_z=partial_z)
    level, label = (np.eye(column.max() + 1)[column] for column in (levels, labels))
    expected = label.T @ level / np.maximum(label.sum(0), 1)[:, None]
    concept = (label[:, :, None] * (level - expected[labels])[:, None, :]).reshape(len(rows), -1)
    # The library's defaults keep weak correlations and cap the variance, and either leaves some of Z in.
    fitted = LeaceEraser.fit(
        torch.from_numpy(rows / (rows.std() or 1)),
        torch.from_numpy(concept),
        constrain_cov_trace=False,
        svd_tol=_NEGLIGIBLE,
    )
    read, write = fitted.proj_right.numpy().T, fitted.proj_left.numpy().T
    used = write.any(1)
    return Eraser(rows.mean(0), read[:, used], write[used])


def inlp(
    x: ArrayLike, z: ArrayLike, rounds: int | None = None, *, probe: Any = None, partial_z: bool = False
) -> Eraser:
    """Concept erasure by iterative nullspace projection (INLP): the last eraser of ``inlp_rounds``.

    Args:
        x: (n, d) representations.
        z: each row's level, in any coding. Rows where it is NaN or None are left out.
        rounds: by default, until a probe's balanced accuracy on these rows is within a point of chance.
        probe: as in ``inlp_rounds``.
        partial_z: a negative Z means unknown. Otherwise it is a level like any other.

    Returns:
        The eraser, to call on any rows of d columns.

    References:
        Ravfogel et al. (2020), Null It Out: Guarding Protected Attributes by Iterative Nullspace Projection.
    """
    from sklearn.metrics import balanced_accuracy_score

    if rounds is not None and rounds < 1:
        raise CfinvError(f"INLP needs at least one round, not {rounds}")
    rows, levels, _ = known_rows(x, z=z, partial_z=partial_z)
    near_chance = 1 / len(np.unique(levels)) + _NEAR_CHANCE
    eraser = Eraser(rows.mean(0), rows[:0].T, rows[:0])
    for guesses, following in islice(_rounds(rows, levels, probe), rounds):
        if rounds is None and balanced_accuracy_score(levels, guesses) <= near_chance:
            break
        eraser = following
    if rounds is None:
        scaled = eraser(rows) / np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
        scaled -= scaled.mean(0)
        accuracy = balanced_accuracy_score(levels, _default_probe().fit(scaled, levels).predict(scaled))
        if accuracy > near_chance + _STILL_READABLE:
            raise CfinvError(
                f"INLP's probe finds no more of z, but one on standardised columns is {accuracy:.0%} right; "
                "standardise x, whose columns may differ too much in scale, or use leace"
            )
    return eraser


def inlp_rounds(
    x: ArrayLike, z: ArrayLike, *, probe: Any = None, partial_z: bool = False
) -> Iterator[Eraser]:
    """Iterative nullspace projection (INLP), a round at a time.

    A round fits a probe to what is left of x, and projects its weights out orthogonally.

    Args:
        x: (n, d) representations.
        z: each row's level, in any coding. Rows where it is NaN or None are left out.
        probe: any linear scikit-learn classifier; by default class-balanced logistic regression.
        partial_z: a negative Z means unknown. Otherwise it is a level like any other.

    Returns:
        The eraser after each round, until the probe finds no new direction.

    References:
        Ravfogel et al. (2020), Null It Out: Guarding Protected Attributes by Iterative Nullspace Projection.
    """
    rows, levels, _ = known_rows(x, z=z, partial_z=partial_z)
    return (eraser for _, eraser in _rounds(rows, levels, probe))


def _rounds(rows: np.ndarray, levels: np.ndarray, probe: Any) -> Iterator[tuple[np.ndarray, Eraser]]:
    """Each round's probe's guesses, and the eraser that also removes that probe's directions."""
    from sklearn.base import clone

    centre = rows.mean(0)
    left, basis = rows - centre, rows[:0]
    if probe is None:
        probe = _default_probe()
        left /= left.std() or 1  # so that the probe's ridge does not depend on the unit
    while len(basis) < len(centre):
        fitted = clone(probe).fit(left, levels)
        _, sizes, directions = np.linalg.svd(fitted.coef_ - fitted.coef_ @ basis.T @ basis, False)
        new = directions[sizes > _NEGLIGIBLE * np.abs(fitted.coef_).max()][: len(centre) - len(basis)]
        if not len(new):
            return
        basis = np.concatenate([basis, new])
        yield fitted.predict(left), Eraser(centre, basis.T, basis)
        left -= left @ new.T @ new


def _default_probe() -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(class_weight="balanced", max_iter=1000)


def known_rows(
    x: ArrayLike, *, z: ArrayLike, y: ArrayLike | None = None, partial_z: bool
) -> tuple[np.ndarray, ...]:
    """What a probe is fitted to: the rows whose Z and Y are known, with their level and label codes."""
    check_same_rows(x=x, z=z, y=y)
    rows = to_floats(x, "x")
    if rows.ndim != 2 or not np.isfinite(rows).all():
        raise CfinvError(f"x must be a matrix of finite numbers, a row for each example; got {rows.shape}")
    levels = level_codes(z, "z", partial_z)
    labels = np.zeros_like(levels) if y is None else level_codes(y, "y")
    check_rows("z", levels.shape, rows.shape[:1])
    check_rows("y", labels.shape, rows.shape[:1])
    known = (levels >= 0) & (labels >= 0)
    found, levels = np.unique(levels[known], return_inverse=True)
    if len(found) < 2:
        raise CfinvError("a probe needs rows at two levels of Z or more, unknown ones aside")
    return rows[known], levels, labels[known]

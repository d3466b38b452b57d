"""The rows that a test can use, split by label, and bandwidths scaled to them."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError
from estimators.kernel.contrasts import SIDE_KERNEL
from estimators.kernel.cpu import Term, read_rows
from estimators.kernel.inputs import attributes, continuous_names, to_floats, to_numpy
from estimators.kernel.kernels import median_distance, pair_distances

MOST_LEVELS = 256
_BANDWIDTHS = 4
_ROUNDING = 1e-12  # scores this close, for their size, are equal
_WIDEST_RATIO = 32  # narrower kernels would have a rank in the thousands on confident probabilities
_BLIND_RATIO = 16  # a kernel this much wider than the median distance sees little of the usual rows
_SMALLEST, _LARGEST = 1e-100, 1e100  # of the largest score; beyond them, squares leave floating point


@dataclass(frozen=True)
class Stratum:
    """The rows of one label, in order of score, among which Z may be permuted."""

    label: Any  # None for the marginal signature
    scores: np.ndarray  # (n, d)
    z: np.ndarray  # positions in ``levels``, or measurements
    levels: list[Any] | None  # None if Z is continuous


def stratify(
    scores: Any, z: Any, y: Any, continuous: str | Collection[str]
) -> tuple[list[Stratum], dict[str, int], bool]:
    """The strata, the number of rows left out for each reason, and whether a continuous Y was sliced."""
    x = to_floats(scores, "scores")
    if x.ndim not in (1, 2) or not x.size:
        raise CfinvError(f"scores must have shape (n,) or (n, d), and rows, but the shape is {x.shape}")
    x = x.reshape(len(x), -1)
    if bad := int((~np.isfinite(x).all(1)).sum()):
        raise CfinvError(f"scores hold NaN or infinity in {bad:,} of {len(x):,} rows; leave those rows out")
    if (largest := np.abs(x).max()) and not _SMALLEST <= largest <= _LARGEST:
        raise CfinvError(
            f"the largest score is {largest:.3g} in size; rescale the scores, or take logarithms"
        )
    named = attributes(z, as_columns=np.ndim(z) == 2)
    measured = continuous_names(continuous, named, y is not None)
    continuous_z, continuous_y = bool(measured - {"y"}), "y" in measured
    if continuous_z and len(named) > 1:
        raise CfinvError("test a continuous attribute on its own; only discrete ones can be crossed")
    read = [
        read_rows(Term(SIDE_KERNEL, values, y, None, name, False, continuous_z, continuous_y), (len(x),))
        for name, values in named.items()
    ]
    rows = np.flatnonzero(np.all([weights[0] > 0 for _, _, weights in read], axis=0))
    cell = read[0][0][0]
    for levels, _, _ in read[1:]:
        cell = np.unique(cell * (levels.max() + 1) + levels[0], return_inverse=True)[1]
    label = _slices(read[0][1][0], rows) if continuous_y else read[0][1][0]
    known = len(rows)
    rows = rows[np.lexsort((cell[rows], x[rows, 0], label[rows]))]  # so the order of rows changes nothing
    given = [to_numpy(values) for values in named.values()]
    labels = None if y is None else to_numpy(y)
    strata = []
    for part in np.split(rows, np.flatnonzero(np.diff(label[rows])) + 1) if known else []:
        name = None if labels is None else _range(labels[part]) if continuous_y else _plain(labels[part[0]])
        if not continuous_z:
            strata += _discrete(name, x, cell, part, given)
        elif len(part) >= 4 and np.ptp(cell[part]) > 0:
            strata.append(Stratum(name, x[part], cell[part], None))
    if not strata:
        where = "" if y is None else " in some label"
        raise CfinvError(
            f"nothing to compare: Z needs two levels with two rows each{where}; "
            f"it has {len(np.unique(cell[rows])):,} level(s) in {known:,} rows, and {len(x) - known:,} rows "
            "are unknown (missing or negative)"
        )
    tested = sum(len(stratum.z) for stratum in strata)
    return strata, {"unknown": len(x) - known, "too_few_to_compare": known - tested}, continuous_y


def scaled_bandwidths(strata: list[Stratum]) -> tuple[float, ...]:
    """Four bandwidths in geometric steps, from a quarter of the median distance to twice the RMS distance.

    Where outliers make all four far wider than the median distance, that distance is a fifth. Probabilities
    get none: they have no far outliers, and it would make a test of confident ones thirty times as slow.
    Distances are between rows of one label. Z plays no part, so the permutation test stays exact.
    """
    centred = [part.scores - part.scores[len(part.z) // 2] for part in strata]
    squared = np.concatenate([pair_distances(scores, np.ones(len(scores), bool)) for scores in centred])
    sizes = np.concatenate([np.abs(part.scores).max(1) for part in strata])
    bounded = sizes.max() <= 1
    magnitude = sizes.max() if bounded else max(np.median(sizes[sizes > 0]), 1)
    tied = (_ROUNDING * magnitude) ** 2
    if squared.max() <= tied:  # the sampled pairs can miss the few rows that differ
        squared = np.array([(np.ptp(part.scores, axis=0) ** 2).sum() for part in strata])
    if squared.max() <= tied:
        return (max(float(magnitude), 1.0),)
    apart = squared[squared > tied]
    widest = 2 * math.sqrt(np.minimum(apart, np.quantile(apart, 0.99)).mean())  # outliers are clipped
    median = float(median_distance(apart))
    narrowest = max(median / 4, widest / _WIDEST_RATIO)
    fifth = [median] if narrowest > _BLIND_RATIO * median and not bounded else []
    return tuple(float(f"{s:.3g}") for s in [*fifth, *np.geomspace(narrowest, widest, _BANDWIDTHS)])


def _discrete(
    label: Any, x: np.ndarray, cell: np.ndarray, rows: np.ndarray, given: list[np.ndarray]
) -> list[Stratum]:
    rows = rows[np.bincount(cell[rows])[cell[rows]] > 1]
    _, first, z = np.unique(cell[rows], return_index=True, return_inverse=True)
    if len(first) > MOST_LEVELS:
        raise LimitError(
            f"Z has {len(first):,} levels and the limit is {MOST_LEVELS}; group them, or pass continuous='z'"
        )
    names = [tuple(_plain(values[row]) for values in given) for row in rows[first]]
    levels = [name if len(name) > 1 else name[0] for name in names]
    return [Stratum(label, x[rows], z, levels)] if len(levels) > 1 else []


def _slices(y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """About sqrt(n) slices of equal size, so that Y's variation within one vanishes as n grows."""
    ordered = np.sort(y[rows])
    size = max(4, math.isqrt(len(rows)))
    return np.searchsorted(ordered[size::size], y, side="right")


def _range(values: np.ndarray) -> str:
    return f"{float(values.min()):.4g} to {float(values.max()):.4g}"


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value

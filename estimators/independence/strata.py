"""The rows that a test can use, split by label, and bandwidths scaled to them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, LimitError
from cfinv.levels import Levels, check_same_rows, crossed
from estimators.independence.sampling import Sampling, copies_in_clusters, read_sampling
from estimators.kernel.inputs import (
    attributes,
    check_rows,
    continuous_names,
    discrete,
    measurements,
    to_floats,
)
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

    label: str | None  # None for the marginal signature
    scores: np.ndarray  # (n, d)
    z: np.ndarray  # positions in ``levels``, or measurements
    levels: list[str] | None  # None if Z is continuous
    sampling: Sampling


@dataclass(frozen=True)
class Strata:
    """The strata that can be tested, and the number of rows left out for each reason."""

    parts: list[Stratum]
    left_out: dict[str, int]
    is_sliced: bool  # a continuous Y was cut into slices
    notes: tuple[str, ...]
    copies: int  # how many equal rows of one cluster each row stands for


def stratify(
    scores: Any,
    *,
    z: Any,
    y: Any,
    continuous: str | Collection[str],
    partial_z: bool,
    weights: Any,
    clusters: Any,
) -> Strata:
    """The rows with known Z and Y, in an order that depends on neither their own nor the levels' names."""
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
    check_same_rows(**named | {"scores": scores, "y": y, "weights": weights, "clusters": clusters})
    measured = continuous_names(continuous, named, y is not None)
    if measured - {"y"} and len(named) > 1:
        raise CfinvError("test a continuous attribute on its own; only discrete ones can be crossed")
    read = [] if measured - {"y"} else [discrete(values, name, partial_z) for name, values in named.items()]
    for each in read:
        check_rows(each.column, each.codes.shape, (len(x),))
    of_z = crossed(read) if read else None
    cell, known = (of_z.codes, of_z.known) if of_z else measurements(next(iter(named.values())), "z")
    check_rows("z", cell.shape, (len(x),))
    if "y" in measured:
        label, has_label = measurements(y, "y")
    else:
        of_y = Levels("y", np.zeros(len(x), int), ()) if y is None else discrete(y, "y")
        label, has_label = of_y.codes, of_y.known
    check_rows("y", label.shape, (len(x),))
    sampling = read_sampling(len(x), weights=weights, clusters=clusters)
    known = known & has_label & (sampling.weights > 0)
    copies, is_first = copies_in_clusters(sampling, x, cell, label, known)
    sampling = replace(sampling, is_clustered=sampling.is_clustered and copies == 1)
    rows = np.flatnonzero(known & is_first)
    if sampling.is_weighted:
        rows = rows[sampling.weights[rows].argsort()]
    if "y" in measured:
        of_y = _slices(label, rows)
    height = x @ np.sqrt(np.arange(1, x.shape[1] + 1))
    rows = rows[np.lexsort((height[rows], of_y.codes[rows]))]
    strata = []
    for part in np.split(rows, np.flatnonzero(np.diff(of_y.codes[rows])) + 1) if len(rows) else []:
        name = None if y is None else of_y.names[of_y.codes[part[0]]]
        if of_z:
            strata += _discrete(name, x, height, of_z, part, sampling)
        elif len(part) >= 4 and np.ptp(cell[part]) > 0 and np.ptp(sampling.clusters[part]) > 0:
            part = part[np.lexsort((cell[part], height[part]))]
            strata.append(Stratum(name, x[part], cell[part], None, sampling.take(part)))
    if not strata:
        units = "rows" if clusters is None else "clusters"
        where = "" if y is None else " in some label"
        raise CfinvError(
            f"nothing to compare: Z needs two levels with two {units} each{where}; it has "
            f"{len(np.unique(cell[rows])):,} level(s) in {known.sum():,} rows, "
            f"and {(~known).sum():,} rows are unknown"
        )
    left_out = {
        "unknown": int((~known).sum()),
        "too_few_to_compare": copies * (len(rows) - sum(len(part.z) for part in strata)),
    }
    notes = tuple(note for each in (*read, of_y) for note in each.notes)
    return Strata(strata, left_out, "y" in measured, notes, copies)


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
    label: str | None, x: np.ndarray, height: np.ndarray, z: Levels, rows: np.ndarray, sampling: Sampling
) -> list[Stratum]:
    codes = units = z.codes[rows]
    if sampling.is_clustered:
        units = np.unique(sampling.clusters[rows] * len(z.names) + codes) % len(z.names)
    rows = rows[np.bincount(units)[codes] > 1]
    levels, cell, sizes = np.unique(z.codes[rows], return_inverse=True, return_counts=True)
    if len(levels) > MOST_LEVELS:
        raise LimitError(
            f"Z has {len(levels):,} levels and the limit is {MOST_LEVELS}; group them, or pass continuous='z'"
        )
    # Tied scores are ordered by what their cells hold, and not by what those are called.
    order = np.lexsort((np.bincount(cell, height[rows])[cell], sizes[cell], height[rows]))
    names = [z.names[level] for level in levels]
    rows = rows[order]
    return [Stratum(label, x[rows], cell[order], names, sampling.take(rows))] if len(levels) > 1 else []


def _slices(values: np.ndarray, rows: np.ndarray) -> Levels:
    """About sqrt(n) slices of equal size, so that Y's variation within one vanishes as n grows."""
    ordered = np.sort(values[rows])
    size = max(4, math.isqrt(len(ordered)))
    edges = ordered[size::size]
    parts = np.split(ordered, np.searchsorted(ordered, edges))
    names = tuple(f"{part[0]:.4g} to {part[-1]:.4g}" if len(part) else "" for part in parts)
    return Levels("y", np.searchsorted(edges, values, side="right"), names)

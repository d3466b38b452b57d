"""The demographic-parity and equalised-odds gaps, and how large a gap the data could have shown."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from cfinv.levels import Levels
from cfinv.stats import Estimate, clopper_pearson
from estimators.cells import cross_table

GROSS_GAP = 0.5
POWER = 0.8


@dataclass(frozen=True)
class Gap(Estimate):
    """The largest difference between two levels of Z in the rate of one decision (within one label)."""

    name: str
    decision: str
    y: str | None
    highest: str
    lowest: str


def largest_gap(decisions: Levels, *, z: Levels, y: Levels | None) -> Gap:
    """The gap within the labels of ``y``, or among all rows.

    The 95% interval combines two Clopper-Pearson intervals as in Newcombe's method, and is widened by
    Bonferroni's rule for the number of differences that the largest was picked from. An empty cell could
    hide any gap, so the interval then reaches 1.
    """
    counts = cross_table(z, decisions)[None] if y is None else cross_table(y, z, decisions)
    sizes = counts.sum(-1)
    compared = {
        label: (
            np.flatnonzero(sizes[label]),
            np.flatnonzero(counts[label].any(0) if counts.shape[2] != 2 else [0, 1]),
        )
        for label in np.flatnonzero((sizes > 0).sum(1) > 1)
    }
    differences = sum(
        len(decided) * len(levels) * (len(levels) - 1) / 2 for levels, decided in compared.values()
    )
    value, lower, upper = -1.0, 0.0, float((sizes == 0).any())
    for label, (levels, decided) in compared.items():
        hits, rows = counts[label][levels][:, decided], sizes[label, levels, None]
        rates = hits / rows
        below, above = np.abs(np.array(clopper_pearson(hits, rows, 0.025 / differences)) - rates)
        gaps = rates[:, None] - rates
        apart = ~np.eye(len(rates), dtype=bool)
        lower = max(lower, (gaps - np.hypot(below[:, None], above))[apart].max())
        upper = max(upper, (gaps + np.hypot(above[:, None], below))[apart].max())
        if gaps.max() > value:
            value, column = gaps.max(), np.ptp(rates, axis=0).argmax()
            lowest, *_, highest = (z.names[level] for level in levels[rates[:, column].argsort()])
            where = decisions.names[decided[column]], y.names[label] if y else None, highest, lowest
    name = "demographic parity" if y is None else "equalised odds"
    return Gap(float(value), float(lower), min(float(upper), 1.0), int(sizes.sum()), name, *where)


def detectable_gaps(sizes: np.ndarray, alpha: float) -> np.ndarray:
    """For each (label, level) cell, the gap from the rest of its label that would show four times in five.

    This is the normal approximation for two proportions near 1/2, where gaps are hardest to see, at the level
    ``alpha`` divided among the comparisons. It is 1 where even that gap could be missed.
    """
    comparisons = sizes.size if sizes.shape[1] > 2 else len(sizes)
    deviations = NormalDist().inv_cdf(1 - alpha / 2 / comparisons) + NormalDist().inv_cdf(POWER)
    with np.errstate(divide="ignore"):
        return np.minimum(deviations / 2 * np.sqrt(1 / sizes + 1 / (sizes.sum(1, keepdims=True) - sizes)), 1)

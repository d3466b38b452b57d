"""The demographic-parity and equalised-odds gaps."""

import functools
from dataclasses import dataclass

import numpy as np

from cfinv.stats import proportion


@dataclass(frozen=True)
class Gap:
    """The largest difference between two levels of Z in the rate of one decision (within one label)."""

    name: str
    value: float
    lower: float
    upper: float
    decision: str
    y: str | None
    highest: str
    lowest: str


def largest_gap(
    decisions: np.ndarray,
    classes: tuple[str, ...],
    z: np.ndarray,
    levels: tuple[str, ...],
    labels: dict[str | None, np.ndarray],
) -> Gap:
    """The gap over ``labels``, which maps each label (or None, for all rows) to its rows.

    The 95% interval combines two Clopper-Pearson intervals as in Newcombe's method, and is widened by
    Bonferroni's rule for the number of differences that the largest was picked from.
    """
    tables = {}
    for label, rows in labels.items():
        counts = np.bincount(z[rows] * len(classes) + decisions[rows], minlength=len(levels) * len(classes))
        counts = counts.reshape(len(levels), len(classes))
        present = np.flatnonzero(counts.any(1))
        decided = np.array([1]) if len(classes) == 2 else np.flatnonzero(counts.any(0))
        if len(present) > 1:
            tables[label] = (
                present,
                decided,
                counts[present][:, decided],
                counts[present].sum(1, keepdims=True),
            )
    differences = sum(counts.size * (len(counts) - 1) / 2 for _, _, counts, _ in tables.values())

    @np.vectorize
    @functools.cache
    def limits(count: int, size: int) -> tuple[float, float]:
        estimate = proportion(count, size, 1 - 0.05 / differences)
        return estimate.lower, estimate.upper

    value, lower, upper = -1.0, 0.0, 0.0
    for label, (present, decided, counts, sizes) in tables.items():
        rates = counts / sizes
        below, above = np.abs(np.array(limits(counts, sizes)) - rates)
        gaps = rates[:, None] - rates
        apart = ~np.eye(len(rates), dtype=bool)
        lower = max(lower, (gaps - np.hypot(below[:, None], above))[apart].max())
        upper = max(upper, (gaps + np.hypot(above[:, None], below))[apart].max())
        if gaps.max() > value:
            value, column = gaps.max(), np.ptp(rates, axis=0).argmax()
            ranked = present[rates[:, column].argsort()]
            where = classes[decided[column]], label, levels[ranked[-1]], levels[ranked[0]]
    name = "demographic parity" if None in labels else "equalised odds"
    return Gap(name, float(value), float(lower), min(float(upper), 1.0), *where)

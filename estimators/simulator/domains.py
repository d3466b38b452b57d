"""Test domains, as weights on a population.

Gamma is P(Y = Z). Values are matched by their rank, and if Y has more values than Z, the ranks wrap round.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from cfinv.errors import CfinvError, unknown
from estimators.cells import cell_totals
from estimators.simulator.units import Population
from estimators.sweeps.metrics import Rows
from scm.theory.families import FAMILIES

GAMMAS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_SHIFTED_SHARE = 0.9
_ROUNDING = 1e-9


class GammaLine:
    """The compatible domains between the two of least and greatest gamma. All keep the training P(Y).

    A domain mixes the laws within cells: (Y, whether Z matches it) for "selection", and the confounder's
    values for "confounding". For binary Y and Z, selection gives P(Z = y | Y = y) = gamma.
    """

    def __init__(self, population: Population, family: str) -> None:
        if family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        self.population, self.family = population, family
        y, z = (np.unique(codes, return_inverse=True)[1] for codes in (population.y, population.z))
        matches = y % (z.max() + 1) == z
        self.training_gamma = float(population.training @ matches)
        if family == "selection":
            cells, weights = 2 * y + matches, population.unselected
        elif population.confounder is None:
            raise CfinvError("the confounding family needs a confounder, of one dimension, among the roles")
        else:
            cells, weights = population.confounder, population.training
        mass = np.bincount(cells, weights)
        self._cells, self._within = cells, weights / np.where(mass > 0, mass, 1)[cells]
        gammas = np.bincount(cells, self._within * matches)
        labels = [np.bincount(cells, self._within * (y == label)) for label in range(y.max() + 1)]
        shares = np.bincount(y, population.training)
        bounds = [(0, int(size > 0)) for size in mass]
        self._ends = [linprog(sign * gammas, A_eq=labels, b_eq=shares, bounds=bounds).x for sign in (1, -1)]
        self.lowest, self.highest = (float(gammas @ end) for end in self._ends)

    @property
    def moves(self) -> bool:
        return self.highest - self.lowest >= 0.01

    def default_gammas(self) -> list[float]:
        """0.05 to 0.95, or as much of that as the model reaches, with the ends of its reach."""
        if not self.moves:
            raise self._unreachable("gamma cannot move")
        low, high = math.ceil(self.lowest * 100 - 1e-6) / 100, math.floor(self.highest * 100 + 1e-6) / 100
        clipped = sorted({min(max(gamma, low), high) for gamma in GAMMAS})
        return clipped if len(clipped) > 1 else [low, high]

    def weights(self, gamma: float) -> np.ndarray:
        if not self.lowest - _ROUNDING <= gamma <= self.highest + _ROUNDING:
            raise self._unreachable(f"gamma {gamma:g} is out of reach")
        along = np.clip((gamma - self.lowest) / max(self.highest - self.lowest, _ROUNDING), 0, 1)
        return ((1 - along) * self._ends[0] + along * self._ends[1]).clip(0)[self._cells] * self._within

    def domains(self, gammas: Sequence[float] | None) -> dict[str, Rows]:
        gammas = self.default_gammas() if gammas is None else gammas
        y, z = self.population.y, self.population.z
        if not len(gammas):
            raise CfinvError("give at least one gamma")
        return {f"{gamma:g}": Rows("test", y, z, weights=self.weights(gamma)) for gamma in sorted(gammas)}

    def _unreachable(self, problem: str) -> CfinvError:
        advice = ""
        if self.family == "confounding" and not self.moves:
            advice = "; give the confounder three values or more, or use the selection family"
        return CfinvError(
            f"{problem}: with P(Y) fixed, the reachable range of the {self.family} family is "
            f"{self.lowest:.4g} to {self.highest:.4g}{advice}"
        )


def incompatible_shifts(population: Population, label_names: Sequence[str]) -> dict[str, Rows]:
    """Two ways out of the guarantee, which any model allows.

    Label shift gives the first label, or the last, 90% of the units. The changed mechanism draws half of
    the labels afresh from P(Y | Z): P(Y, Z) stays, and what the input says of Y beyond Z is halved.
    """
    y, z, weights = population.y, population.z, population.training
    joint = cell_totals(y=y, z=z, weights=weights)
    shares = joint.sum(1)
    shifts = {}
    for label in np.flatnonzero(shares)[[0, -1]]:
        share = shares[label]
        factors = np.where(y == label, _SHIFTED_SHARE / share, (1 - _SHIFTED_SHARE) / (1 - share))
        name = f"label shift: {_SHIFTED_SHARE:.0%} {label_names[label]}"
        shifts[name] = Rows("test", y, z, weights=weights * factors)
    redrawn, unit = np.indices((len(joint), len(y))).reshape(2, -1)
    chances = (redrawn == y[unit]) + (joint / joint.sum(0).clip(1e-300))[redrawn, z[unit]]
    shifts["changed mechanism"] = Rows("test", redrawn, z[unit], unit, weights[unit] * chances / 2)
    return shifts

"""Test domains, as weights on a population.

Gamma is the share of units whose Z goes with their label. For binary Y and Z that is P(Y = Z), as in the
paper. Otherwise a value of Z goes with a label if training shows the two together more often than chance.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog, nnls

from cfinv.errors import CfinvError, unknown
from estimators.cells import cell_totals
from estimators.simulator.units import Population
from estimators.sweeps.metrics import Rows
from estimators.sweeps.worst_case import DomainFamily
from scm.theory.families import FAMILIES

GAMMAS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_SHIFTED_SHARE = 0.9
_ROUNDING = 1e-9
_LEAST_MOVE = 0.01
_STANDARD_ERRORS = 4  # by which a drawn association must exceed chance
_CONSTRAINT_WEIGHT = 1e6


def compatible_family(population: Population, kind: str) -> DomainFamily:
    """All the domains that differ from training by selection on Y and Z, or in the confounder's law."""
    y, training = population.y, population.training
    shares = np.bincount(y, training)
    if kind not in FAMILIES:
        raise unknown("family", kind, FAMILIES)
    if kind == "selection":
        cells = y * (population.z.max() + 1) + population.z
        weights = _training_where_shown(population, cells) * (shares[y] > 0)
    elif population.confounder is None:
        raise CfinvError("the confounding family needs a confounder, of one dimension, among the roles")
    else:
        cells, weights = population.confounder, training
    return DomainFamily.of_cells(cells, weights, y=y, shares=shares)


def _training_where_shown(population: Population, cells: np.ndarray) -> np.ndarray:
    """Weights for the law within each cell. One that training never keeps has its law before selection."""
    is_shown = np.bincount(cells, population.training)[cells] > 0
    return np.where(is_shown, population.training, population.unselected)


def _matches(population: Population) -> np.ndarray:
    """Whether each unit's Z goes with its label."""
    y, z = (np.unique(codes, return_inverse=True)[1] for codes in (population.y, population.z))
    if y.max() == z.max() == 1:
        return y == z
    weights = population.training
    joint = cell_totals(y=y, z=z, weights=weights)
    possible = joint.sum(0) * (cell_totals(y=y, z=z, weights=None) > 0)  # P(z), where the label can have z
    chance = joint.sum(1, keepdims=True) * possible / possible.sum(1, keepdims=True).clip(1e-300)
    error = 0 if population.inputs else np.sqrt(cell_totals(y=y, z=z, weights=weights**2))
    return (joint > chance * (1 + _ROUNDING) + _STANDARD_ERRORS * error)[y, z]


class GammaLine:
    """A path through the compatible family: from least gamma, through training, to greatest gamma.

    Each leg mixes the training domain with an end. Of the domains that could be an end, it is the one
    nearest to training in chi-squared distance, which no numbering of the values affects.
    """

    def __init__(self, population: Population, family: str) -> None:
        self.population, self.family = population, family
        self.whole_family = moved = compatible_family(population, family)
        matches, y = _matches(population), population.y
        #: Whether any value of Z goes with any label. If none does, no path stands out from the others.
        self.has_direction = bool(matches.any())
        if family == "selection":
            cells = 2 * y + matches
            weights = _training_where_shown(population, cells) * (moved.shares[y] > 0)
            moved = DomainFamily.of_cells(cells, weights, y=y, shares=moved.shares)
        training = np.bincount(moved.cells, population.training)
        ends = [_end(moved, sign * moved.means(matches), training) for sign in (1, -1)]
        self._ends = [end[moved.cells] * moved.within for end in ends]
        self.lowest, self.training_gamma, self.highest = (
            round(float(weights @ matches), 10)
            for weights in (self._ends[0], population.training, self._ends[1])
        )

    @property
    def moves(self) -> bool:
        return self.highest - self.lowest >= _LEAST_MOVE

    def default_gammas(self) -> list[float]:
        """0.05 to 0.95, or as much of that as the model reaches, with the ends of its reach."""
        if not self.has_direction:
            return []
        if not self.moves:
            raise self._unreachable("gamma cannot move")
        low, high = math.ceil(self.lowest * 100 - 1e-6) / 100, math.floor(self.highest * 100 + 1e-6) / 100
        clipped = sorted({min(max(gamma, low), high) for gamma in GAMMAS})
        return clipped if len(clipped) > 1 else [low, high]

    def weights(self, gamma: float) -> np.ndarray:
        if not self.lowest - _ROUNDING <= gamma <= self.highest + _ROUNDING:
            raise self._unreachable(f"gamma {gamma:g} is out of reach")
        is_above = gamma > self.training_gamma
        reach = abs((self.highest if is_above else self.lowest) - self.training_gamma)
        along = min(abs(gamma - self.training_gamma) / max(reach, _ROUNDING), 1)
        return (1 - along) * self.population.training + along * self._ends[int(is_above)]

    def domains(self, gammas: Sequence[float] | None) -> dict[str, Rows]:
        """The domain at each of ``gammas``. The default ones include training."""
        if gammas is None:
            gammas, near = self.default_gammas(), _ROUNDING if self.population.inputs else _LEAST_MOVE
            if gammas and all(abs(gamma - self.training_gamma) > near for gamma in gammas):
                gammas = [*gammas, self.training_gamma]
        elif not len(gammas):
            raise CfinvError("give at least one gamma")
        elif not self.has_direction:
            raise CfinvError("gamma is undefined, since no value of Z goes with any label in training")
        y, z = self.population.y, self.population.z
        return {f"{gamma:g}": Rows("test", y, z, weights=self.weights(gamma)) for gamma in sorted(gammas)}

    def _unreachable(self, problem: str) -> CfinvError:
        advice = ""
        if self.family == "confounding" and not self.moves:
            advice = "; give the confounder three values or more, or use the selection family"
        return CfinvError(
            f"{problem}: with P(Y) fixed, the reachable range of the {self.family} family is "
            f"{self.lowest:.4g} to {self.highest:.4g}{advice}"
        )


def _end(family: DomainFamily, costs: np.ndarray, training: np.ndarray) -> np.ndarray:
    """The cells' shares of least cost. Among several, those nearest to ``training``."""
    best = linprog(costs, A_eq=family.labels, b_eq=family.shares)
    (usable,) = (best.lower.marginals < _ROUNDING).nonzero()
    if len(usable) == np.linalg.matrix_rank(family.labels[:, usable]):
        return best.x.clip(0)
    scale, shares = np.sqrt(training[usable].clip(_ROUNDING)), np.zeros(len(costs))
    rows = np.vstack([_CONSTRAINT_WEIGHT * family.labels[:, usable] * scale, np.eye(len(usable))])
    shares[usable] = scale * nnls(rows, np.concatenate([_CONSTRAINT_WEIGHT * family.shares, scale]))[0]
    return shares


def incompatible_shifts(population: Population, label_names: Sequence[str]) -> dict[str, Rows]:
    """Two ways out of the guarantee, which any model allows.

    Label shift gives each label in turn 90% of the units. The changed mechanism draws half of
    the labels afresh from P(Y | Z): P(Y, Z) stays, and what the input says of Y beyond Z is halved.
    """
    y, z, weights = population.y, population.z, population.training
    joint = cell_totals(y=y, z=z, weights=weights)
    shares = joint.sum(1)
    shifts = {}
    for label in np.flatnonzero(shares).tolist():
        share = shares[label]
        factors = np.where(y == label, _SHIFTED_SHARE / share, (1 - _SHIFTED_SHARE) / (1 - share))
        name = f"label shift: {_SHIFTED_SHARE:.0%} {label_names[label]}"
        shifts[name] = Rows("test", y, z, weights=weights * factors)
    redrawn, unit = np.indices((len(joint), len(y))).reshape(2, -1)
    chances = (redrawn == y[unit]) + (joint / joint.sum(0).clip(1e-300))[redrawn, z[unit]]
    shifts["changed mechanism"] = Rows("test", redrawn, z[unit], unit, weights[unit] * chances / 2)
    return shifts

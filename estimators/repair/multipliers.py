"""The Lagrange multipliers of a parity or equalised-odds constraint, along a path of tolerances.

The most accurate rule under such a constraint takes the class with the highest P(y | x) plus a linear
function of P(y, z | x) (Xian and Zhao 2024). Here that form is kept, and its coefficients are fitted to the
*observed* rates of held-out rows, so that a poor model of Z costs accuracy and does not hide a gap.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import minimize

FEWEST_ROWS = 20  # a smaller cell is left out of the comparison
NOISE_ALLOWED = 0.5  # standard errors; closing a smaller difference would fit noise
SLACK = 0.002  # rules are solved for with soft decisions, so the hard ones miss by a little
_TYPICAL_ROWS = 20_000  # at which the next two hold
_STIFFNESS = 0.04  # the accuracy given up to remove an excess of one standard error
_SMOOTHING = 0.0125  # the width in probability of a soft decision
_ANNEALING = (16, 4, 1)  # multiples of that width
_STUCK = 2.5  # standard errors of excess, from which a solution is sought again
_EVIDENCE = 2.5  # standard errors by which a term must predict its own cell
_RIDGE = 0.3
_STEP = 0.05  # how far a unit step of the solver moves a probability
_MOST_STEPS = 100


class ComparedCells:
    """The groups whose decision rates are compared, within each stratum: a label, or all rows together.

    Arrays are indexed [stratum, group]. A row whose group is -1 is in no cell.
    """

    def __init__(self, strata: np.ndarray, groups: np.ndarray, weights: np.ndarray, levels: int) -> None:
        self.strata, self.groups, self.weights = strata, groups, weights / weights.sum()
        self.shape = (int(strata.max()) + 1, levels)
        rows = np.flatnonzero(groups >= 0)
        cells = strata[rows] * levels + groups[rows]
        self.rows, mass, squares = (
            np.bincount(cells, each, np.prod(self.shape)).reshape(self.shape)
            for each in (None, self.weights[rows], self.weights[rows] ** 2)
        )
        self.shares = mass / mass.sum(1, keepdims=True).clip(1e-300)
        self.sizes = (mass**2 / squares.clip(1e-300)).clip(1)  # Kish's effective sample size
        is_large = self.rows >= FEWEST_ROWS
        self.pairs = (is_large[:, :, None] & is_large[:, None] & ~np.eye(levels, dtype=bool))[..., None]
        entries = self.weights[rows] / mass.ravel()[cells]
        self.means = sparse.csr_matrix((entries, (cells, rows)), (mass.size, len(groups)))

    def rates(self, decided: np.ndarray) -> np.ndarray:
        """The rate [stratum, group, class] of decisions (classes, rows), which are one-hot or soft."""
        return np.stack([self.means @ each for each in decided], -1).reshape(*self.shape, -1)

    def differences(self, decided: np.ndarray) -> np.ndarray:
        """The rate of one group less that of another, [stratum, group, group, class]."""
        rates = self.rates(decided)
        return (rates[:, :, None] - rates[:, None]) * self.pairs

    def errors(self, decided: np.ndarray) -> np.ndarray:
        """The standard errors of ``differences``, were the groups' rates the same."""
        pooled = (self.rates(decided) * self.shares[..., None]).sum(1).clip(0.01, 0.99)
        inverses = 1 / self.sizes[:, :, None] + 1 / self.sizes[:, None]
        return np.sqrt(inverses[..., None] * (pooled * (1 - pooled))[:, None, None]) * self.pairs

    def informative(self, terms: np.ndarray) -> np.ndarray:
        """Which terms (cells, rows) predict their cell. With the others a rule could only chase noise."""
        strata, groups = np.indices(self.shape).reshape(2, -1, 1)
        own = (self.groups == groups) - self.shares.reshape(-1, 1)
        is_counted = (self.strata == strata) & (self.groups >= 0)
        products = terms * own * is_counted * self.weights
        centred = products - products.sum(1, keepdims=True) * self.weights
        return products.sum(1) > _EVIDENCE * np.sqrt(np.square(centred).sum(1))


def one_hot(margins: np.ndarray) -> np.ndarray:
    return (margins.argmax(0) == np.arange(len(margins))[:, None]) * 1.0


def adjusted(utilities: np.ndarray, multipliers: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return utilities + multipliers[:, :-1] @ terms + multipliers[:, -1:]


def solve_path(
    utilities: np.ndarray, terms: np.ndarray, cells: ComparedCells, allowances: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    """For each array of allowed differences, the multipliers (classes, terms + 1) of a rule that keeps to it.

    The rule is the argmax of ``adjusted``. Its decisions are smoothed, and L-BFGS maximises their utility
    less a quadratic penalty on the excess, starting from the last solution. The last term is an intercept,
    which does the work that an optimal rule would do by drawing lots.
    """
    classes, rows = utilities.shape
    scarcity = _TYPICAL_ROWS / rows
    width = _SMOOTHING * scarcity**0.25
    basis = _whitening(terms * cells.informative(terms)[:, None], cells.weights * (1 - utilities.max(0)))
    basis = block_diag(basis, np.full((1, int(basis.size > 0)), _STEP))
    whitened, gains = basis[:-1].T @ terms + basis[-1:].T, utilities * cells.weights
    variances = 0.25 * (1 / cells.sizes[:, :, None] + 1 / cells.sizes[:, None])
    stiffness = _STIFFNESS * max(scarcity, 1) / cells.shape[1] / 2 / variances[..., None]
    ridge = _RIDGE * 8 / rows * basis.T @ basis
    spread = cells.means.T.tocsr()

    def blurred(flat: np.ndarray, width: float) -> np.ndarray:
        soft = (utilities + flat.reshape(classes, -1) @ whitened) / width
        soft = np.exp((soft - soft.max(0)).clip(-30))
        return soft / soft.sum(0)

    def objective(flat: np.ndarray, allowed: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        theta, soft = flat.reshape(classes, -1), blurred(flat, width)
        excess = (cells.differences(soft) - allowed).clip(0)
        prices = 2 * (stiffness * excess).sum(2) - 2 * (stiffness * excess).sum(1)
        slopes = np.stack([spread @ each for each in prices.reshape(-1, classes).T]) - gains
        slopes -= (slopes * soft).sum(0)
        loss = (stiffness * excess**2).sum() - np.vdot(soft, gains) + np.vdot(theta @ ridge, theta)
        return 100 * loss, 100 * ((slopes * soft) @ whitened.T / width + 2 * theta @ ridge).ravel()

    def descend(start: np.ndarray, allowed: np.ndarray, widenings: Sequence[int]) -> tuple[float, np.ndarray]:
        options = {"maxiter": _MOST_STEPS, "ftol": 2e-7, "maxcor": 20}
        for widening in widenings:
            end = minimize(
                objective, start, (allowed, widening * width), "L-BFGS-B", jac=True, options=options
            )
            start = end.x
        return end.fun, end.x

    def hard_differences(flat: np.ndarray) -> np.ndarray:
        return cells.differences(one_hot(utilities + flat.reshape(classes, -1) @ whitened))

    def improved(start: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        loss, found = descend(start, allowed, [1])
        if (hard_differences(found) - allowed > _STUCK * np.sqrt(variances)[..., None]).any():
            # Where no row is near a boundary, only a wider blur has a gradient.
            other_loss, other = descend(found, allowed, _ANNEALING)
            found = other if other_loss < loss else found
        # The blur biases the rates, so the limits are moved by that bias, if that helps the hard decisions.
        hard = hard_differences(found)
        if (hard - allowed).max() > SLACK:
            other = descend(found, allowed - hard + cells.differences(blurred(found, width)), [1])[1]
            misses = [
                (stiffness * (each - allowed).clip(0) ** 2).sum() for each in (hard, hard_differences(other))
            ]
            found = other if misses[1] < misses[0] / 2 else found
        return found

    found = np.zeros(classes * basis.shape[1])
    for allowed in allowances:
        found = improved(found, allowed) if found.size else found
        yield found.reshape(classes, -1) @ basis.T


def _whitening(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A basis in which the terms are uncorrelated and small, on the rows that are easiest to move."""
    values, vectors = np.linalg.eigh((terms * weights) @ terms.T / max(weights.sum(), 1e-300))
    kept = values > 1e-12
    return _STEP * vectors[:, kept] / np.sqrt(values[kept] + 1e-4)

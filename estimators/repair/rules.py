"""The decision rules of a repair, from the model as it was to no gap at all, and the choice among them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, log_softmax, softmax

from estimators.repair.base_model import calibration
from estimators.repair.multipliers import NOISE_ALLOWED, SLACK, ComparedCells, adjusted, one_hot, solve_path
from estimators.repair.tradeoff import OperatingPoint
from estimators.sweeps.metrics import collapsed

_SHARES_OF_THE_GAP = (0.8, 0.6, 0.45, 0.3, 0.2)
_TOLERANCES = (0.04, 0.03, 0.02, 0.01, 0.0)
_AIM, _LOOSEST = 0.01, 0.04  # the gaps between which the default tolerance weighs its cost
# The accuracy that a unit of gap is worth there. Parity moves base rates, so it always costs more.
_PARITY_PRICE, _ODDS_PRICE = 1 / 3, 1 / 10
_SIGNIFICANT = 2.5  # standard errors
_TRUSTED_ERROR = 0.03  # a difference with this standard error is worth half


@dataclass(frozen=True, eq=False)
class Rule:
    """One set of multipliers, with its held-out differences between groups and its summary."""

    multipliers: np.ndarray
    differences: np.ndarray
    point: OperatingPoint


class RulePath:
    """Rules for a range of tolerances, fitted to held-out scores (classes, rows) and group probabilities.

    The utilities are the scores at the temperature that calibrates them. The intercepts are left out, so
    that a model's class weights or threshold still say what an error costs.
    """

    def __init__(
        self,
        scores: np.ndarray,
        groups: np.ndarray,
        cells: ComparedCells,
        *,
        y: np.ndarray,
        tolerance: float | None,
    ) -> None:
        self._slope, self._intercepts = calibration(scores, y=y, weights=cells.weights)
        self._shares = cells.shares[..., None]
        utilities, terms = softmax(self._slope * scores, 0), self._terms(scores, groups)
        before = one_hot(utilities)
        self._errors = cells.errors(before)
        self._slack = SLACK + 1 / np.minimum(cells.sizes[:, :, None], cells.sizes[:, None])[..., None]

        def scored(multipliers: np.ndarray, tolerance: float) -> Rule:
            margins = adjusted(utilities, multipliers, terms)
            differences = cells.differences(decided := one_hot(margins))
            point = OperatingPoint(
                tolerance,
                accuracy=float(cells.weights @ (margins.argmax(0) == y)),
                gap=float(differences.max()),
                gap_error=float(self._errors.flat[differences.argmax()]),
                changed=float(cells.weights @ (decided != before).any(0)),
                collapsed=collapsed(margins.T, y),
            )
            return Rule(multipliers, differences, point)

        self.rules = [scored(np.zeros((len(scores), len(terms) + 1)), 1.0)]
        gap = self.rules[0].point.gap
        wanted = {round(share * gap, 3) for share in _SHARES_OF_THE_GAP if share * gap > 1.2 * _LOOSEST}
        wanted |= {*_TOLERANCES, _AIM if tolerance is None else tolerance}
        tolerances = sorted((each for each in wanted if each < gap), reverse=True)
        path = solve_path(utilities, terms, cells, [self._allowed(each) for each in tolerances])
        self.rules += map(scored, path, tolerances)

    def choose(self, tolerance: float | None) -> tuple[int, bool]:
        """The position of the rule to use, and whether it keeps to the tolerance, within its noise.

        That is the loosest rule that does, or else the nearest. Without a tolerance, a significant difference
        is closed at any cost, and what remains is narrowed for as long as that is cheap.
        """
        differences = np.array([rule.differences for rule in self.rules]) - self._slack

        def excess(allowed: np.ndarray, worth: np.ndarray | float = 1.0) -> np.ndarray:
            return ((differences - allowed) * worth).reshape(len(self.rules), -1).max(1).clip(0)

        if tolerance is None:
            is_parity = len(self._errors) == 1
            # Where one label's rates are known only roughly, a tight limit on the other's buys little.
            limit = _AIM if is_parity else np.clip(2 * self._errors.max(), _AIM, _LOOSEST)
            is_real = abs(self.rules[0].differences) > _SIGNIFICANT * self._errors
            allowed = np.maximum(self._allowed(limit), ~is_real * _SIGNIFICANT * self._errors)
            gaps = excess(self._allowed(_AIM), 1 / (1 + (self._errors / _TRUSTED_ERROR) ** 2))
            price = _PARITY_PRICE if is_parity else _ODDS_PRICE
            merits = [rule.point.accuracy for rule in self.rules] - price * gaps
            merits[1:] -= SLACK / 2  # a rule that gains next to nothing leaves the model as it was
            merits[1:][gaps[1:] == 0] = merits[1:][gaps[1:] == 0][:1]  # nor is a tighter one better by luck
        else:
            allowed, merits = self._allowed(tolerance), -np.arange(len(self.rules), dtype=float)
        misses = excess(allowed)
        misses[1:][[rule.point.collapsed for rule in self.rules[1:]]] = np.inf
        is_nearest = misses <= misses.min() + SLACK * (misses.min() > 0)
        chosen = int(np.where(is_nearest, merits, -np.inf).argmax())
        return chosen, not excess(np.maximum(allowed, self._errors))[chosen]

    def log_probabilities(self, chosen: int, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Log-probabilities (classes, rows) whose argmax is the rule's decision.

        The rule adds to probabilities, which could leave [0, 1]. So each class's margin below the winner
        is turned into log odds at the rate that holds between their probabilities before the repair.
        """
        logs = log_softmax(self._slope * scores, 0).clip(-100)
        margins = adjusted(np.exp(logs), self.rules[chosen].multipliers, self._terms(scores, groups))
        winners = np.take_along_axis(logs, margins.argmax(0)[None], 0)
        logarithmic_means = np.exp(winners) * exprel(logs - winners)
        return log_softmax((margins - margins.max(0)) / logarithmic_means, 0)

    def _allowed(self, tolerance: float) -> np.ndarray:
        return np.maximum(tolerance, NOISE_ALLOWED * self._errors)

    def _terms(self, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """P(stratum | x) (P(z | x, stratum) - P(z | stratum)), as (cells, rows)."""
        strata = softmax(self._slope * scores + self._intercepts, 0)[:, None] if len(groups) > 1 else 1
        return (strata * (groups - self._shares)).reshape(-1, scores.shape[1])

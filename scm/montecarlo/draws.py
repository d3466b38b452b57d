"""Units drawn given evidence, and estimates from them with their Monte Carlo error."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cfinv.errors import CfinvError, LimitError, option
from cfinv.report.results import Basis
from cfinv.stats import Estimate, clopper_pearson
from scm.core.columns import FiniteColumn, take, to_array
from scm.montecarlo.evidence import Evidence, Score
from scm.montecarlo.sampling import draw_one, seeded
from scm.montecarlo.worlds import SampledWorlds

FEWEST_DRAWS, MOST_DRAWS = 100, 10**7
_FEWEST_EFFECTIVE_DRAWS = 30
_GOOD_ENOUGH = 0.05  # the share of importance samples that must count
_SMALLEST_POPULATION = 200
_MOST_R_HAT = 1.1
_FEW_UNITS, _MISSED_UNITS = 30, -math.log(0.025)


class NoDrawFitsError(CfinvError):
    """The evidence is impossible, or too rare to be met."""


def check_draws(draws: int) -> int:
    if not isinstance(draws, int | np.integer) or draws < FEWEST_DRAWS:
        raise CfinvError(f"{option('draws')} must be a whole number, {FEWEST_DRAWS} or more, not {draws!r}")
    if draws > MOST_DRAWS:
        raise LimitError(f"{draws:,} draws are more than the limit of {MOST_DRAWS:,}")
    return draws


@dataclass(frozen=True)
class MonteCarloEstimate(Estimate):
    """A Monte Carlo estimate with its 95% interval. ``n`` is how many independent draws it is worth.

    Attributes:
        method: "sampling", "importance sampling" or "sequential Monte Carlo".
        basis: Always "estimated".
    """

    method: str
    basis: Basis = Basis.ESTIMATED

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self:.4g} (estimated)"


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Weighted units. With several ``populations``, the weights are equal and each is one run of rows."""

    worlds: SampledWorlds
    weights: np.ndarray
    populations: int = 1

    @classmethod
    def given(cls, evidence: Evidence, draws: int, seed: int) -> Self:
        """By importance sampling from the prior if enough of it fits, and otherwise by tempering."""
        check_draws(draws)
        generator = np.random.default_rng(seed)
        with nullcontext() if evidence.model.is_finite else seeded(generator):
            prior = {name: draw_one(law, draws, generator) for name, law in evidence.free.items()}
            weighed = cls._weighed(evidence.score(prior, draws, generator), generator)
            worth = weighed.kish if weighed else 0
            if weighed and worth >= max(_GOOD_ENOUGH * draws, _FEWEST_EFFECTIVE_DRAWS):
                return weighed
            tempered = cls._tempered(evidence, draws, generator) if evidence.free else None
        if tempered and tempered.r_hat() < _MOST_R_HAT:
            return tempered
        if weighed and worth >= _FEWEST_EFFECTIVE_DRAWS:
            return weighed
        remedy = f"raise {option('draws')}"
        if tempered:
            raise CfinvError(f"the sampler did not converge (R-hat {tempered.r_hat():.2f}); {remedy}")
        if weighed:
            raise CfinvError(f"{draws:,} draws are worth only {worth:.1f} for so rare a unit; {remedy}")
        if equality := evidence.continuous_equality():
            raise NoDrawFitsError(
                f"no draw meets {equality!s:.300}: a continuous value has probability 0. Give an interval, "
                "or give the quantity an equation of its own and observe that variable"
            )
        caveat = f"; if it is only very rare, {remedy}" if evidence.free else ""
        raise NoDrawFitsError(
            f"impossible evidence: none of {draws:,} draws agrees with {evidence!s:.300}{caveat}"
        )

    @classmethod
    def _weighed(cls, score: Score, generator: np.random.Generator) -> Self | None:
        (rows,) = (score.shortfall == 0).nonzero()
        if not len(rows):
            return None
        weights = np.exp(score.log_likelihood[rows] - score.log_likelihood[rows].max())
        kept = {name: take(column, rows) for name, column in score.worlds.factual.items()}
        return cls(SampledWorlds(score.worlds.model, len(rows), generator, kept), weights / weights.sum())

    @classmethod
    def _tempered(cls, evidence: Evidence, draws: int, generator: np.random.Generator) -> Self | None:
        from scm.montecarlo.tempering import POPULATIONS, TemperedPopulations

        populations = TemperedPopulations(
            evidence, max(draws // POPULATIONS, _SMALLEST_POPULATION), generator
        )
        if not populations.run():
            return None
        n, (noise, _) = populations.n, populations.noise(populations.position, populations.discrete)
        factual = evidence.score(noise, n, generator).worlds.factual
        return cls(SampledWorlds(evidence.model, n, generator, factual), np.full(n, 1 / n), POPULATIONS)

    @property
    def method(self) -> str:
        if self.populations > 1:
            return "sequential Monte Carlo"
        return "importance sampling" if np.ptp(self.weights) else "sampling"

    @property
    def kish(self) -> float:
        return float(1 / np.square(self.weights).sum())

    def r_hat(self) -> float:
        """The largest ratio, over the noise, of its spread in all the populations to that within one."""
        ratios = [1.0]
        for name in self.worlds.factual.keys() & self.worlds.model.noise:
            column = self.worlds.factual[name]
            values = (column.codes if isinstance(column, FiniteColumn) else to_array(column)).astype(float)
            values = values.reshape(self.populations, self.worlds.n // self.populations, -1)
            overall, within = values.var((0, 1)), values.var(1).mean(0)
            varies = np.sqrt(overall) > 1e-6 * np.abs(values).mean((0, 1))
            ratios += np.sqrt(overall[varies] / within[varies].clip(1e-300)).tolist()
        return max(ratios)

    def effective_draws(self, values: np.ndarray) -> float:
        """How many independent draws would give the mean of ``values`` as precisely."""
        deviations = values - self.weights @ values
        variance = self.weights @ np.square(deviations)
        if self.populations == 1:
            error = np.square(self.weights * deviations).sum()
        else:
            error = deviations.reshape(self.populations, -1).mean(1).var(ddof=1) / self.populations
        if not np.ptp(values):  # nothing shows how alike the units of a population are
            return self.kish if self.populations == 1 else len(values) / 10
        return float(min(self.kish, variance / error)) if error else self.kish

    def mean(self, values: np.ndarray, step: float = 0) -> MonteCarloEstimate:
        """With the Clopper-Pearson interval for truth values, and otherwise Student's t.

        Where few units differ from the rest, t is too narrow. It then allows for as many more as the draws
        could have missed, each as far off as their range, or as ``step`` if that is known to be possible.
        """
        from scipy.special import ndtri, stdtrit

        if not np.isfinite(numbers := values.astype(float)).all():
            raise CfinvError("the value is infinite for some units, so it has no mean")
        value, n = float(self.weights @ numbers), self.effective_draws(numbers)
        t: Any = stdtrit(n - 1 if self.populations == 1 else self.populations - 1, 0.975)
        if values.dtype == bool:
            value, trials = float(values[0] if values.all() else value), n * (ndtri(0.975) / t) ** 2
            lower, upper = map(float, clopper_pearson(value * trials, trials, 0.025))
        else:
            half = float(t * math.sqrt(self.weights @ np.square(numbers - value) / n))
            if n * (self.weights @ (numbers != np.median(numbers))) < _FEW_UNITS:
                half += _MISSED_UNITS * max(float(np.ptp(numbers)), step) / n
            lower, upper = value - half, value + half
        return MonteCarloEstimate(value, lower, upper, round(n), self.method)

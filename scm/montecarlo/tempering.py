"""Sequential Monte Carlo, for evidence that draws from the prior rarely fit.

Independent populations first close in on the conditions, as in subset simulation (Au and Beck 2001), and then
take on the likelihood by tempering (Del Moral, Doucet and Jasra 2006). They never exchange units, so their
disagreement measures the error.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq
from torch.distributions import biject_to

from cfinv.progress import progress
from scm.core.noise import FiniteNoise
from scm.montecarlo.evidence import Evidence
from scm.montecarlo.propagation import unit_law
from scm.montecarlo.sampling import draw_one

POPULATIONS = 20
_SURVIVORS = 0.3  # the share that meets each tighter bound on the shortfall
_EFFECTIVE_SHARE = 0.5  # what each step in temperature leaves
_MOST_STAGES = 150
_MOST_SWEEPS = 25
_MOVES_A_STAGE = 2.0  # accepted, for each unit


class TemperedPopulations:
    """The free noise of ``POPULATIONS`` x ``size`` units. Continuous noise is one unconstrained matrix."""

    def __init__(self, evidence: Evidence, size: int, generator: np.random.Generator) -> None:
        self.evidence, self.size, self.n, self.generator = evidence, size, size * POPULATIONS, generator
        self.discrete = {name: draw_one(law, self.n, generator) for name, law in evidence.free.items()}
        self._laws = {
            name: unit_law(law)
            for name, law in evidence.free.items()
            if not isinstance(law, FiniteNoise) and not law.support.is_discrete
        }
        self._free = {
            name: biject_to(law.support).inv(self.discrete.pop(name)) for name, law in self._laws.items()
        }
        parts = [part.reshape(self.n, -1).numpy() for part in self._free.values()]
        self.position = np.hstack([np.zeros((self.n, 0)), *parts])
        self.log_prior, self.log_likelihood, self.shortfall = self._score(self.position, self.discrete)
        self.bound, self.temperature = np.inf, 0.0

    def noise(self, position: np.ndarray, discrete: Mapping[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
        """Each noise's state, and the log prior density of ``position``."""
        states, log_prior, start = dict(discrete), np.zeros(self.n), 0
        for name, law in self._laws.items():
            like, transform = self._free[name], biject_to(law.support)
            free = torch.from_numpy(position[:, start : (start := start + like[0].numel())])
            free = free.reshape(like.shape).to(like.dtype)
            value = transform(free)
            inside = law.support.check(value) & value.isfinite().reshape(self.n, -1).all(1)
            states[name] = torch.where(inside.reshape(-1, *[1] * (value.ndim - 1)), value, law.sample())
            density = law.log_prob(states[name]) + transform.log_abs_det_jacobian(free, value)
            log_prior += torch.where(inside, density, -torch.inf).detach().numpy()
        return states, log_prior

    def _score(self, position: np.ndarray, discrete: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
        states, log_prior = self.noise(position, discrete)
        return log_prior, *self.evidence.score(states, self.n, self.generator)[:2]

    def run(self) -> bool:
        """Move to the posterior. False says that some population cannot meet the conditions."""
        for _ in progress(iter(range(_MOST_STAGES)), "Tempering"):
            log_weights = self._tighten() if self.bound > 0 else self._heat()
            if log_weights is None:
                return False
            self._resample(log_weights)
            self._move()
            if self.temperature == 1:
                return True
        return False

    def _tighten(self) -> np.ndarray | None:
        by_population = self.shortfall.reshape(POPULATIONS, -1)
        bound = np.quantile(by_population, _SURVIVORS, axis=1, method="lower").max()
        if bound >= self.bound:  # a plateau: keep whatever lies beneath it
            bound = self.shortfall[self.shortfall < self.bound].max(initial=-1)
        if (by_population.min(1) > bound).any():
            return None
        self.bound = bound
        return np.where(self.shortfall <= bound, 0, -np.inf)

    def _heat(self) -> np.ndarray:
        def excess(log_step: float) -> float:
            weights = self._normalised(np.exp(log_step) * self.log_likelihood)
            return float((1 / np.square(weights).sum(1)).mean() / self.size - _EFFECTIVE_SHARE)

        step, least = 1 - self.temperature, -200.0
        if excess(np.log(step)) >= 0:
            self.temperature = 1.0
        else:
            step = np.exp(least if excess(least) < 0 else brentq(excess, least, np.log(step), xtol=0.02))
            self.temperature += step
        return step * self.log_likelihood

    def _normalised(self, log_weights: np.ndarray) -> np.ndarray:
        rows = log_weights.reshape(POPULATIONS, -1)
        weights = np.exp(rows - rows.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    def _resample(self, log_weights: np.ndarray) -> None:
        """Systematic resampling, within each population."""
        kept = []
        for index, weights in enumerate(self._normalised(log_weights)):
            marks = (self.generator.random() + np.arange(self.size)) / self.size
            totals = weights.cumsum()
            kept.append(index * self.size + (totals / totals[-1]).searchsorted(marks, "right"))
        rows = np.concatenate(kept)
        self.discrete = {name: state[rows] for name, state in self.discrete.items()}
        self.position, self.log_prior = self.position[rows], self.log_prior[rows]
        self.log_likelihood, self.shortfall = self.log_likelihood[rows], self.shortfall[rows]

    def _move(self) -> None:
        moves = 0.0
        for sweep in range(_MOST_SWEEPS):
            if self.discrete:
                moves += self._accept(self.position, self._redrawn(), 0) * (not self._laws)
            if self._laws:
                position, correction = self._by_differences() if sweep % 2 else self._from_fitted_normal()
                moves += self._accept(position, self.discrete, correction)
            if moves >= _MOVES_A_STAGE and sweep >= 3:
                return

    def _redrawn(self) -> dict[str, Any]:
        """A few of each unit's discrete noises, afresh from the prior."""
        states, share = {}, min(1.5 / len(self.discrete), 0.75)
        for name, state in self.discrete.items():
            fresh = draw_one(self.evidence.free[name], self.n, self.generator)
            states[name] = _where(self.generator.random(self.n) < share, fresh, state)
        return states

    def _by_differences(self) -> tuple[np.ndarray, Any]:
        """Differential evolution (ter Braak 2006). A whole difference can carry a unit to another mode."""
        starts = np.arange(self.n) // self.size * self.size
        first, second = self.position[starts + self.generator.integers(self.size, size=(2, self.n))]
        usual = 2.38 / np.sqrt(2 * self.position.shape[1])
        lengths = self.generator.choice([1, usual, usual, usual / 3, usual / 10], size=(self.n, 1))
        return self.position + lengths * (first - second), 0

    def _from_fitted_normal(self) -> tuple[np.ndarray, Any]:
        centre, (variances, axes) = (
            self.position.mean(0),
            np.linalg.eigh(np.atleast_2d(np.cov(self.position.T))),
        )
        scales = np.sqrt(variances.clip(1e-24))
        old, new = (self.position - centre) @ axes / scales, self.generator.normal(size=self.position.shape)
        return centre + (new * scales) @ axes.T, (np.square(new).sum(1) - np.square(old).sum(1)) / 2

    def _accept(self, position: np.ndarray, discrete: dict[str, Any], correction: Any) -> float:
        """One Metropolis-Hastings step, and the share of the units that took it."""
        log_prior, log_likelihood, shortfall = self._score(position, discrete)
        with np.errstate(invalid="ignore"):
            gain = log_prior - self.log_prior + self.temperature * (log_likelihood - self.log_likelihood)
        taken = (gain + correction > -self.generator.exponential(size=self.n)) & (shortfall <= self.bound)
        self.position = _where(taken, position, self.position)
        self.discrete = {name: _where(taken, state, self.discrete[name]) for name, state in discrete.items()}
        self.log_prior = np.where(taken, log_prior, self.log_prior)
        self.log_likelihood = np.where(taken, log_likelihood, self.log_likelihood)
        self.shortfall = np.where(taken, shortfall, self.shortfall)
        return float(taken.mean())


def _where(rows: np.ndarray, chosen: Any, others: Any) -> Any:
    mask = rows.reshape(-1, *[1] * (chosen.ndim - 1))
    if isinstance(chosen, np.ndarray):
        return np.where(mask, chosen, others)
    return torch.where(torch.from_numpy(mask), chosen, others)

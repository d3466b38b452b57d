"""The counterfactual law of one unit of a model that is not finite: a point, a Gaussian, or draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scm.core.columns import FiniteColumn, to_array
from scm.core.expressions import Operation, mentioned, variables
from scm.core.values import Variable
from scm.montecarlo.draws import FEWEST_DRAWS, WeightedDraws
from scm.montecarlo.evidence import GAUSSIAN, Evidence

Rows = tuple[dict[str, np.ndarray], np.ndarray]
"""Each variable's value in each row, and the rows' probabilities."""


@dataclass(frozen=True, eq=False)
class GaussianLaw:
    """Each variable is ``means + w @ slopes`` for one standard normal vector w."""

    means: Mapping[str, np.ndarray]
    slopes: Mapping[str, np.ndarray]
    draws: int
    seed: int

    def deviation(self, name: str) -> np.ndarray:
        return np.linalg.norm(self.slopes[name], axis=0).reshape(self.means[name].shape)

    @cached_property
    def rows(self) -> Rows:
        w = np.random.default_rng(self.seed).normal(size=(self.draws, len(next(iter(self.slopes.values())))))
        values = {
            name: mean + (w @ self.slopes[name]).reshape(-1, *mean.shape) for name, mean in self.means.items()
        }
        return values, np.full(self.draws, 1 / self.draws)


def _uncertain_noise(evidence: Evidence, targets: Mapping[str, Variable]) -> list[str]:
    """The noise that the targets depend on, and that the observations do not fix."""
    model, known, settings = evidence.model, evidence.known(), dict(next(iter(targets.values())).world)
    causes = set(model.ancestors(targets, stop=settings.keys() | (known - model.affected(settings))))
    causes -= settings.keys()
    for to in settings.values():
        if isinstance(to, Variable | Operation):
            is_factual = not any(variable.world for variable in variables(to))
            causes |= set(model.ancestors(mentioned([to]), stop=known if is_factual else ()))
    return [name for name in model.noise if name in causes and name not in known]


def counterfactual_law(
    evidence: Evidence, targets: Mapping[str, Variable], draws: int, seed: int
) -> Rows | GaussianLaw | WeightedDraws:
    """One certain row if the observations fix the targets; else any closed form; else draws."""
    uncertain = _uncertain_noise(evidence, targets)
    entangled = {*uncertain, *evidence.gaussian_noise} & evidence.causes - evidence.known()
    if uncertain and entangled:
        return WeightedDraws.given(evidence, draws, seed)
    # A unit that fits shows that the evidence is possible, and holds what it fixes.
    is_settled = not entangled and evidence.free.keys() <= {GAUSSIAN}
    some = WeightedDraws.given(evidence, min(draws, FEWEST_DRAWS) if is_settled else draws, seed)
    if not uncertain:
        return {name: to_array(some.worlds.column(target))[:1] for name, target in targets.items()}, np.ones(
            1
        )
    if law := _closed_form(evidence, some, uncertain, targets, draws, seed):
        return law
    return WeightedDraws.given(evidence, draws, seed) if is_settled else some


def _closed_form(
    evidence: Evidence,
    some: WeightedDraws,
    uncertain: list[str],
    targets: Mapping[str, Variable],
    draws: int,
    seed: int,
) -> GaussianLaw | None:
    from scm.montecarlo.gaussian import GaussianNoise, affine_forms, are_gaussian

    model = evidence.model
    if not are_gaussian(model, {*uncertain, *evidence.gaussian_noise}):
        return None
    noise = GaussianNoise.prior(model, [name for name in uncertain if name not in evidence.gaussian_noise])
    noise = noise.joined(evidence.gaussian) if evidence.gaussian else noise
    fixed = {name: some.worlds.factual[name] for name in evidence.known() & some.worlds.factual.keys()}
    known = {
        name: column.values[column.codes[0]] if isinstance(column, FiniteColumn) else to_array(column)[0]
        for name, column in fixed.items()
    }
    forms = affine_forms(
        model, noise, known, lambda worlds: {n: worlds.column(t) for n, t in targets.items()}
    )
    if len(forms) < len(targets):
        return None
    means = {name: form.offset.reshape(form.shape) for name, form in forms.items()}
    # What is left of a variance that the observations remove is rounding.
    slopes = {name: form.slopes * (abs(form.slopes) > form.rounding) for name, form in forms.items()}
    return GaussianLaw(means, slopes, draws if any(each.any() for each in slopes.values()) else 1, seed)

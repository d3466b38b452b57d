"""The closed form for what is linear in Gaussian noise.

Writing the noise as a function of one standard normal vector e, observations a + A e = x leave
e = A^+ (x - a) + N w, where the columns of N span the null space of A and w is standard normal.
Linearity is found by evaluating the equations, so it covers Python functions as well as expressions.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import distributions

from cfinv.errors import CfinvError
from scm.core.columns import FiniteColumn, to_array
from scm.core.model import CausalModel
from scm.montecarlo.propagation import float_type
from scm.montecarlo.worlds import SampledWorlds, constant

MOST_DIMENSIONS = 2_000
_PROBES = 1_500
_FAR = 100  # standard deviations
_PRECISION = {torch.float64: 1e-10, torch.float32: 1e-5}


class Affine(NamedTuple):
    """The value is ``offset + vector @ slopes``, flattened from ``shape``, up to a relative ``precision``."""

    offset: np.ndarray
    slopes: np.ndarray
    shape: tuple[int, ...]
    precision: float
    rounding: np.ndarray  # the error of a slope


def _standard_form(law: Any) -> tuple[Any, Any] | None:
    """The mean, and the matrix that takes a standard normal row vector to the flattened deviation."""
    while isinstance(law, distributions.Independent):
        law = law.base_dist
    if isinstance(law, distributions.Normal) and law.loc.numel() <= MOST_DIMENSIONS:
        return law.loc.detach().double(), law.scale.detach().double().reshape(-1).diag()
    if isinstance(law, distributions.MultivariateNormal) and not law.batch_shape:
        return law.loc.detach().double(), law.scale_tril.detach().double().T
    return None


def are_gaussian(model: CausalModel, noise: Iterable[str]) -> bool:
    forms = [_standard_form(model.noise[name]) for name in noise]
    return None not in forms and sum(len(form[1]) for form in forms if form) <= MOST_DIMENSIONS


@dataclass(frozen=True, eq=False)
class GaussianNoise:
    """The joint law of some noise: its standard normal vector is ``centre + w @ basis``."""

    forms: Mapping[str, tuple[Any, Any]]
    centre: np.ndarray
    basis: np.ndarray

    @classmethod
    def prior(cls, model: CausalModel, names: Iterable[str]) -> "GaussianNoise":
        forms: dict[str, Any] = {name: _standard_form(model.noise[name]) for name in names}
        size = sum(len(factor) for _, factor in forms.values())
        return cls(forms, np.zeros(size), np.eye(size))

    def joined(self, other: "GaussianNoise") -> "GaussianNoise":
        from scipy.linalg import block_diag

        centre = np.concatenate([self.centre, other.centre])
        return GaussianNoise({**self.forms, **other.forms}, centre, block_diag(self.basis, other.basis))

    @property
    def size(self) -> float:
        """The magnitude of the noise, which sets the rounding error of terms that cancel."""
        spreads = [float(mean.abs().max() + factor.abs().max()) for mean, factor in self.forms.values()]
        return max(spreads, default=0) * (1 + abs(self.centre).max(initial=0))

    def certain(self) -> set[str]:
        """The noise that has no variance left."""
        owners = np.repeat(list(self.forms), [len(factor) for _, factor in self.forms.values()])
        return set(self.forms) - set(owners[np.linalg.norm(self.basis, axis=0) > 1e-9].tolist())

    def columns(self, w: np.ndarray, dtype: Any) -> dict[str, Any]:
        sizes = [len(factor) for _, factor in self.forms.values()]
        parts = torch.from_numpy(self.centre + w @ self.basis).split(sizes, dim=1) if sizes else ()
        return {
            name: (mean + (part @ factor).reshape(len(w), *mean.shape)).to(dtype)
            for (name, (mean, factor)), part in zip(self.forms.items(), parts, strict=True)
        }

    def given(self, equations: Mapping[str, Affine], values: Mapping[str, np.ndarray]) -> "GaussianNoise":
        """The law of this prior's noise once each of the ``equations`` has its value."""
        slopes = np.hstack([each.slopes for each in equations.values()])
        offsets = np.concatenate([each.offset for each in equations.values()])
        wanted = np.concatenate([values[name].ravel() for name in equations])
        precision = max(each.precision for each in equations.values())
        lengths = np.linalg.norm(slopes, axis=0)
        scales = np.where(lengths > 0, lengths, 1)  # so that no variable's unit decides the rank
        left, sizes, right = np.linalg.svd(slopes / scales)
        rank = int((sizes > precision).sum())
        centre = left[:, :rank] @ (right[:rank] @ ((wanted - offsets) / scales) / sizes[:rank])
        slack = 10 * precision * (abs(wanted) + abs(offsets) + lengths)
        if (misfit := abs(offsets + centre @ slopes - wanted) > slack).any():
            owners = np.repeat(list(equations), [len(each.offset) for each in equations.values()])
            names = ", ".join(dict.fromkeys(owners[misfit]))
            raise CfinvError(f"impossible evidence: no unit has these values of {names} together")
        return GaussianNoise(self.forms, centre, left[:, rank:].T)


def affine_forms(
    model: CausalModel,
    noise: GaussianNoise,
    known: Mapping[str, Any],
    evaluate: Callable[[SampledWorlds], Mapping[str, Any]],
) -> dict[str, Affine]:
    """Those of the columns from ``evaluate`` that are affine in w, where the ``known`` values stay fixed."""
    size, generator = len(noise.basis), np.random.default_rng(0)
    stretches = np.resize([1, 1, 3, _FAR], _PROBES)[:, None]
    probes = np.vstack([np.zeros(size), np.eye(size), generator.normal(size=(_PROBES, size)) * stretches])

    def probed(dtype: Any) -> Mapping[str, Any]:
        columns = {name: constant(model, name, value, len(probes), dtype) for name, value in known.items()}
        return evaluate(
            SampledWorlds(model, len(probes), generator, columns | noise.columns(probes, dtype), False)
        )

    try:
        columns = probed(torch.float64)
    except CfinvError:  # an equation that holds narrower tensors, or one that is undefined so far out
        try:
            columns = probed(float_type(model))
        except CfinvError:
            return {}
    forms = {}
    for name, column in columns.items():
        if isinstance(column, FiniteColumn) or column.dtype not in _PRECISION:
            continue
        precision = max(_PRECISION[column.dtype], _PRECISION.get(float_type(model), 1))
        values = to_array(column).reshape(len(probes), -1).astype(float)
        if not np.isfinite(values).all():
            continue
        offset, slopes = values[0], values[1 : size + 1] - values[0]
        eps, sizes = torch.finfo(column.dtype).eps, abs(offset) + abs(slopes).sum(0) + noise.size
        slack = 16 * eps * sizes * (1 + abs(probes).sum(1, keepdims=True))
        if (abs(offset + probes @ slopes - values) <= slack + precision * (abs(probes) @ abs(slopes))).all():
            forms[name] = Affine(offset, slopes, tuple(column.shape[1:]), precision, 16 * eps * sizes)
    return forms


def observe(
    model: CausalModel, points: Mapping[str, Any], wanted: Iterable[str]
) -> tuple[GaussianNoise, set[str]]:
    """The noise's law given those ``wanted`` observations that are linear in it, and which those are.

    Observed parents count as constants, so an equation need not be linear in them.
    """
    causes = {}
    for name in wanted:
        ancestors = model.ancestors(model.parents(name), stop=points)
        noise = [each for each in ancestors if each in model.noise and each not in points]
        if noise and are_gaussian(model, noise):
            causes[name] = noise

    def forms(noise: GaussianNoise) -> dict[str, Affine]:
        return affine_forms(model, noise, points, lambda worlds: {n: worlds.recomputed(n) for n in causes})

    while True:
        noise = list(dict.fromkeys(each for own in causes.values() for each in own))
        if not causes or not are_gaussian(model, noise):
            return GaussianNoise.prior(model, ()), set()
        prior = GaussianNoise.prior(model, noise)
        if len(linear := forms(prior)) == len(causes):
            values = {
                name: np.broadcast_to(np.array(points[name], float), linear[name].shape) for name in causes
            }
            posterior = prior.given(linear, values)
            # The evidence may lie beyond where the equations were probed.
            if len(linear := forms(GaussianNoise(prior.forms, posterior.centre, prior.basis))) == len(causes):
                return posterior, set(causes)
        causes = {name: causes[name] for name in linear}

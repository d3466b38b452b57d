"""Solving a continuous equation for its own noise."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from cfinv.errors import CfinvError
from scm.core.caching import once_per_object
from scm.core.equations import Equation, Invertible
from scm.core.model import CausalModel
from scm.montecarlo.propagation import parent_tensors, propagate
from scm.montecarlo.sampling import draw_noise, unit_shapes

_PROBE_UNITS = 256


class Inverse(NamedTuple):
    """``solve(value, other parents)`` is the value of ``noise`` that gives ``value``."""

    noise: str
    solve: Callable[[Any, Mapping[str, Any]], Any]


class Continuous(NamedTuple):
    """The shape of each variable that is not finite, and the inverse of those that have one."""

    shapes: dict[str, tuple[int, ...]]
    inverses: dict[str, Inverse]


@once_per_object
def continuous_parts(model: CausalModel) -> Continuous:
    if model.is_finite:
        return Continuous({}, {})
    shapes = unit_shapes(model)
    states = propagate(model, draw_noise(model, _PROBE_UNITS, np.random.default_rng(0)), _PROBE_UNITS)
    children = Counter(parent for name in model.equations for parent in model.parents(name))
    # Continuous noise that feeds only one equation.
    continuous = (name for name in shapes.keys() & model.noise if not model.noise[name].support.is_discrete)
    private, inverses = {name for name in continuous if children[name] == 1}, {}
    for name in shapes.keys() & model.equations.keys():
        equation, parents = model.equations[name], parent_tensors(model, name, states)
        own = [p for p in reversed(equation.parents) if p in private and shapes[p] == shapes[name]]
        if isinstance(equation, Invertible):
            inverses[name] = _declared(name, equation, own, parents)
        elif noise := next((noise for noise in own if _is_affine(equation, noise, parents)), None):
            inverses[name] = _affine_inverse(name, equation, noise)
    return Continuous(shapes, inverses)


def _declared(name: str, equation: Invertible, own: list[str], parents: dict[str, Any]) -> Inverse:
    if equation.noise not in own:
        raise CfinvError(
            f"equation {name}: {equation.noise} must be continuous noise of its shape that feeds nothing else"
        )
    inverse = Inverse(equation.noise, lambda value, others: equation.inverse(value, **others))
    others = {parent: value for parent, value in parents.items() if parent != equation.noise}
    recovered = inverse.solve(equation.on_tensors(parents), others)
    if torch.isclose(recovered, parents[equation.noise], rtol=1e-2, atol=1e-2).double().mean() < 0.95:
        raise CfinvError(f"equation {name}: the inverse does not give {equation.noise} back")
    return inverse


def _offset_and_slope(
    equation: Equation, noise: str, others: Mapping[str, Any], like: Any
) -> tuple[Any, Any]:
    offset = equation.on_tensors({**others, noise: torch.zeros_like(like)})
    return offset, equation.on_tensors({**others, noise: torch.ones_like(like)}) - offset


def _is_affine(equation: Equation, noise: str, parents: dict[str, Any]) -> bool:
    """Whether the equation is offset + slope * noise elementwise, far into both tails."""
    offset, slope = _offset_and_slope(equation, noise, parents, parents[noise])
    if not (offset.is_floating_point() and slope.all()):
        return False
    for stretch in (1, -1, 100, -100):
        trial = stretch * parents[noise]
        error = equation.on_tensors({**parents, noise: trial}) - offset - slope * trial
        if not _is_rounding(error, (offset.abs() + slope.abs()) * (1 + trial.abs())).all():
            return False
    return True


def _is_rounding(error: Any, size: Any) -> Any:
    return error.abs() <= 8 * torch.finfo(error.dtype).eps * size


def _affine_inverse(name: str, equation: Equation, noise: str) -> Inverse:
    def solve(value: Any, others: Mapping[str, Any]) -> Any:
        offset, slope = _offset_and_slope(equation, noise, others, value)
        solved = (value - offset) / slope
        # The probe may have missed rare parents at which the equation is flat, or not affine.
        error = equation.on_tensors({**others, noise: solved}) - value
        fits = _is_rounding(error, value.abs() + (offset.abs() + slope.abs()) * (1 + solved.abs()))
        if not torch.where(slope == 0, value != offset, fits).all():
            raise CfinvError(f"equation {name} is not affine in {noise} for this unit; declare it Invertible")
        return solved

    return Inverse(noise, solve)


def noise_and_log_density(
    law: Any, inverse: Inverse, value: Any, others: Mapping[str, Any]
) -> tuple[Any, Any]:
    """The noise behind ``value``, and log p(value | others) by the change of variables."""
    noise = inverse.solve(value, others)
    with torch.enable_grad():
        point = value.expand(noise.shape).detach().requires_grad_()
        total = inverse.solve(point, others).sum()
        (slope,) = torch.autograd.grad(total, point, create_graph=noise.requires_grad)
    events = len(law.event_shape)
    finite = noise.isfinite().reshape(*noise.shape[: noise.ndim - events], -1).all(-1)
    possible = law.support.check(noise) & finite
    safe = torch.where(possible.reshape(possible.shape + (1,) * events), noise, law.sample())
    stretch = slope.abs().log().reshape(*possible.shape, -1).sum(-1)
    return safe, torch.where(possible, law.log_prob(safe) + stretch, -torch.inf)

"""Recovering an equation's own noise from its value, with the likelihood of that value."""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch

from cfinv.errors import CfinvError
from scm.core.caching import once_per_object
from scm.core.columns import keyed, on_columns
from scm.core.equations import Equation, Expression, Invertible
from scm.core.expressions import Constant, Operation, Term, variables, walk
from scm.core.model import CausalModel
from scm.core.quantiles import Quantile
from scm.core.values import Variable
from scm.montecarlo.propagation import parent_values
from scm.montecarlo.sampling import pilot, unit_shapes
from scm.montecarlo.worlds import constant

Parents: TypeAlias = Mapping[str, Any]
Solver: TypeAlias = Callable[[Any, Parents], Any]

_INEQUALITIES = ("<", "<=", ">", ">=")
_UNDO = {"exp": torch.log, "log": torch.exp, "sigmoid": torch.logit}


class Inverse(NamedTuple):
    """``recover(law of the noise, value, other parents)`` gives the noise and log p(value | other parents).

    Unless ``is_unique``, a whole interval of the noise gives the value, and the noise is drawn from that.
    """

    noise: str
    recover: Callable[[Any, Any, Parents], tuple[Any, Any]]
    is_unique: bool = True
    weigh: Callable[[Any, Any, Parents], Any] | None = None  # a quicker way to the likelihood alone

    def log_likelihood(self, law: Any, value: Any, others: Parents) -> Any:
        return self.weigh(law, value, others) if self.weigh else self.recover(law, value, others)[1]


def inverses(model: CausalModel, taken: Container[str]) -> dict[str, Inverse]:
    """An inverse of each equation that has one, for noise that is not ``taken``."""
    usable = {
        name: [each for each in own if each.noise not in taken] for name, own in _candidates(model).items()
    }
    return {name: own[0] for name, own in usable.items() if own}


@once_per_object
def _candidates(model: CausalModel) -> dict[str, list[Inverse]]:
    if model.is_finite:
        return {}
    shapes, found = unit_shapes(model), {}
    children = Counter(parent for name in model.equations for parent in model.parents(name))
    # Continuous noise that feeds only one equation.
    continuous = (name for name in shapes.keys() & model.noise if not model.noise[name].support.is_discrete)
    private = {name for name in continuous if children[name] == 1}
    for name in filter(shapes.__contains__, model.equations):
        equation, parents = model.equations[name], parent_values(model, name, pilot(model))
        own = [p for p in reversed(equation.parents) if p in private and shapes[p] == shapes[name]]
        if isinstance(equation, Invertible):
            found[name] = [_declared(name, equation, own, parents)]
        elif isinstance(equation, Quantile):
            is_unique = not equation.law(parents).support.is_discrete
            recover, weigh = partial(_by_quantile, equation), partial(_quantile_likelihood, equation)
            found[name] = [Inverse(equation.noise, recover, is_unique, weigh)] * (equation.noise in own)
        else:
            own.sort(key=partial(_is_multiplied, equation))  # dividing by a parent near 0 gives wild weights
            each = (_recognised(name, equation, noise, model.noise[noise], parents) for noise in own)
            found[name] = list(filter(None, each))
    return found


def _is_multiplied(equation: Equation, noise: str) -> bool:
    parts = walk(equation.term) if isinstance(equation, Expression) else ()
    products = (part for part in parts if isinstance(part, Operation) and part.symbol == "*")
    return any(Variable(noise) in walk(each) and all(map(variables, each.operands)) for each in products)


def _unique(noise: str, solve: Solver) -> Inverse:
    return Inverse(noise, partial(_by_change_of_variables, solve))


def _declared(name: str, equation: Invertible, own: list[str], parents: Parents) -> Inverse:
    if equation.noise not in own:
        raise CfinvError(
            f"equation {name}: {equation.noise} must be continuous noise of its shape that feeds nothing else"
        )
    others = {parent: value for parent, value in parents.items() if parent != equation.noise}
    recovered = equation.inverse(equation.on_tensors(parents), **others)
    if (
        torch.isclose(recovered.double(), parents[equation.noise].double(), rtol=1e-2, atol=1e-2)
        .double()
        .mean()
        < 0.95
    ):
        raise CfinvError(f"equation {name}: the inverse does not give {equation.noise} back")
    return _unique(equation.noise, lambda value, others: equation.inverse(value, **others))


def _recognised(name: str, equation: Equation, noise: str, law: Any, parents: Parents) -> Inverse | None:
    """An equation that is affine in its noise, a one-to-one formula of it, or a threshold on such a one."""
    # Undoing a formula is quicker than probing it, but cannot tell a factor of 0 from impossible evidence.
    is_plain = (
        isinstance(equation, Expression)
        and _path(equation.term, noise)
        and not _is_multiplied(equation, noise)
    )
    if not is_plain and _is_affine(equation, noise, parents):
        return _unique(noise, partial(_solve_affine, name, equation, noise))
    if not isinstance(equation, Expression):
        return None
    term = equation.term
    is_threshold = isinstance(term, Operation) and term.symbol in _INEQUALITIES
    path = _path(
        Operation("-", term.operands) if isinstance(term, Operation) and is_threshold else term, noise
    )
    if path is None:
        return None
    solve = partial(_undo, path)
    if is_threshold:
        can_split = not law.batch_shape + law.event_shape and has_quantiles(law)
        return Inverse(noise, partial(_by_threshold, equation, noise, solve), False) if can_split else None
    return _unique(noise, solve) if solve(equation.on_tensors(parents), parents).isfinite().all() else None


def _path(term: Term, noise: str) -> list[tuple[Operation, int]] | None:
    """The operations from ``term`` down to its one use of ``noise``, if each is monotone in that operand."""
    if list(walk(term)).count(Variable(noise)) != 1:
        return None
    path = []
    while isinstance(term, Operation):
        side = next(index for index, part in enumerate(term.operands) if Variable(noise) in walk(part))
        if term.symbol not in ("+", "-", "*", *_UNDO) and (term.symbol, side) != ("/", 0):
            return None
        path.append((term, side))
        term = term.operands[side]
    return path


def _undo(path: list[tuple[Operation, int]], value: Any, others: Parents) -> Any:
    for (symbol, operands), side in path:
        if symbol in _UNDO:
            value = _UNDO[symbol](value)
            continue
        other = on_columns(Operation("/", (operands[1 - side], Constant(1))), keyed(others))
        if symbol == "-":
            value = other - value if side else value + other
        else:
            value = value - other if symbol == "+" else value / other if symbol == "*" else value * other
    return value


def implied_values(model: CausalModel, points: Mapping[str, Any]) -> dict[str, Any]:
    """What observed values fix of unobserved equations, as X = exp(H) fixes H."""
    known, implied = dict(points), {}
    for name in reversed(model.ancestors(points)):
        equation, unknown = model.equations.get(name), set(model.parents(name)) - known.keys()
        if name not in known or not isinstance(equation, Expression) or len(unknown) != 1:
            continue
        (parent,) = unknown
        if parent in model.noise or parent in model.domains or not (path := _path(equation.term, parent)):
            continue
        columns = {
            each: constant(model, each, known[each], 1) for each in {name, *equation.parents} - unknown
        }
        value = _undo(path, columns[name].double(), parent_values(model, name, columns))
        like = pilot(model)[parent]
        if (
            value.isfinite().all()
            and value.shape[1:] == like.shape[1:]
            and len(like.unique(dim=0)) == len(like)
        ):
            known[parent] = implied[parent] = value[0].numpy()
    return implied


def _offset_and_slope(equation: Equation, noise: str, others: Parents, like: Any) -> tuple[Any, Any]:
    offset = equation.on_tensors({**others, noise: torch.zeros_like(like)})
    return offset, equation.on_tensors({**others, noise: torch.ones_like(like)}) - offset


def _is_affine(equation: Equation, noise: str, parents: Parents) -> bool:
    """Whether the equation is offset + slope * noise elementwise, far into both tails."""
    if not equation.on_tensors(parents).is_floating_point():
        return False
    offset, slope = _offset_and_slope(equation, noise, parents, parents[noise])
    if not slope.all():
        return False
    for stretch in (1, -1, 100, -100):
        trial = stretch * parents[noise]
        error = equation.on_tensors({**parents, noise: trial}) - offset - slope * trial
        if not _is_rounding(error, (offset.abs() + slope.abs()) * (1 + trial.abs())).all():
            return False
    return True


def _is_rounding(error: Any, size: Any) -> Any:
    return error.abs() <= 8 * torch.finfo(error.dtype).eps * size


def _solve_affine(name: str, equation: Equation, noise: str, value: Any, others: Parents) -> Any:
    offset, slope = _offset_and_slope(equation, noise, others, value)
    value = value.to(offset.dtype)  # in a model of mixed precision, the equation's own decides
    solved = (value - offset) / slope
    # The probe may have missed rare parents at which the equation is flat, or not affine.
    error = equation.on_tensors({**others, noise: solved}) - value
    fits = _is_rounding(error, value.abs() + (offset.abs() + slope.abs()) * (1 + solved.abs()))
    if not (torch.where(slope == 0, value != offset, fits) | ~(offset + slope).isfinite()).all():
        raise CfinvError(f"equation {name} is not affine in {noise} for this unit; declare it Invertible")
    return solved


def _by_change_of_variables(solve: Solver, law: Any, value: Any, others: Parents) -> tuple[Any, Any]:
    noise = solve(value, others)
    with torch.enable_grad():
        point = value.expand(noise.shape).detach().requires_grad_()
        (slope,) = torch.autograd.grad(solve(point, others).sum(), point, create_graph=noise.requires_grad)
    events = len(law.event_shape)
    finite = noise.isfinite().reshape(*noise.shape[: noise.ndim - events], -1).all(-1)
    possible = law.support.check(noise) & finite
    safe = torch.where(possible.reshape(possible.shape + (1,) * events), noise, law.sample())
    stretch = slope.abs().log().reshape(*possible.shape, -1).sum(-1)
    return safe, torch.where(possible, law.log_prob(safe) + stretch, -torch.inf)


def log_density(law: Any, value: Any) -> Any:
    """Like ``log_prob``, but a value outside the support has density 0."""
    if (possible := law.support.check(value)).all():
        return law.log_prob(value)
    safe = torch.where(possible.reshape(possible.shape + (1,) * len(law.event_shape)), value, law.sample())
    return torch.where(possible, law.log_prob(safe), -torch.inf)


def _quantile_likelihood(equation: Quantile, noise_law: Any, value: Any, others: Parents) -> Any:
    density = log_density(equation.law(others), value.double())
    return density.reshape(*density.shape[: density.ndim - len(noise_law.event_shape)], -1).sum(-1)


def _by_quantile(equation: Quantile, noise_law: Any, value: Any, others: Parents) -> tuple[Any, Any]:
    law = equation.law(others)
    level = equation.cdf(law, value.double())
    if law.support.is_discrete:
        level = torch.lerp(level, equation.cdf(law, value.double() - 1), torch.rand_like(level))
    return level, _quantile_likelihood(equation, noise_law, value, others)


def has_quantiles(law: Any) -> bool:
    try:
        law.cdf(law.icdf(torch.tensor(0.5)))
    except NotImplementedError:
        return False
    return True


def _by_threshold(
    equation: Equation, noise: str, solve: Solver, law: Any, value: Any, others: Parents
) -> tuple[Any, Any]:
    """The threshold cuts the noise's range in two, and the equation is constant on each part."""
    root = solve(torch.zeros(value.shape, dtype=torch.float64), others)
    is_inside = law.support.check(root) & root.isfinite()
    median = law.icdf(torch.tensor(0.5, dtype=torch.float64))
    cut = law.cdf(torch.where(is_inside, root, median))
    edge = torch.finfo(cut.dtype).eps

    def quantile(level: Any) -> Any:
        return law.icdf(level.detach().clamp(edge, 1 - edge))

    below, above = (
        equation.on_tensors({**others, noise: quantile(level)}) == value for level in (cut / 2, (1 + cut) / 2)
    )
    low, high = torch.where(below, 0, cut), torch.where(above, 1, cut)
    return quantile(torch.lerp(low, high, torch.rand_like(cut))), (high - low).log()

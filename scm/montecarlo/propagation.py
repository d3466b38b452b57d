"""Pushing noise through the equations, for many units at once."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, located
from scm.core.caching import once_per_object
from scm.core.columns import FiniteColumn, to_array, to_tensor
from scm.core.equations import Expression
from scm.core.lookup_tables import code_type
from scm.core.model import CausalModel
from scm.core.noise import FiniteNoise
from scm.core.values import as_array

#: Each variable's state: numpy codes if it is finite, otherwise a tensor. Units lie along the leading axes.
States = dict[str, Any]

TENSOR_HINT = "It gets tensors of many units: use torch.where for if, and Y[..., None] beside a vector"


@once_per_object
def float_type(model: CausalModel) -> Any:
    """float64, unless all the continuous noise is narrower."""
    import torch

    with torch.random.fork_rng(devices=[]):
        draws = [law.sample() for law in model.noise.values() if not isinstance(law, FiniteNoise)]
    kinds = {draw.dtype for draw in draws if draw.is_floating_point()}
    return kinds.pop() if len(kinds) == 1 else torch.float64


def unit_law(law: Any) -> Any:
    """The noise of one unit as one event, so that the units can lie along the batch's axes."""
    import pyro.distributions as dist

    return dist.Independent(law, len(law.batch_shape)) if law.batch_shape else law


def as_column(model: CausalModel, name: str, state: Any) -> Any:
    return FiniteColumn(state, model.domains[name]) if name in model.domains else state


def as_columns(model: CausalModel, names: Iterable[str], states: Mapping[str, Any]) -> dict[str, Any]:
    """The columns of those of ``names`` that have a state."""
    return {name: as_column(model, name, states[name]) for name in names if name in states}


def evaluate(model: CausalModel, name: str, states: Mapping[str, Any]) -> Any:
    """The state of an equation's variable, from those of its parents."""
    if name in model.mechanisms:
        return model.mechanisms[name].lookup(states)
    return compute(model, name, as_columns(model, model.parents(name), states))


def compute(model: CausalModel, name: str, columns: Mapping[str, Any]) -> Any:
    """The column of an equation's variable. Its parents may have values beyond their own."""
    equation = model.equations[name]
    parents = {parent: columns[parent] for parent in equation.parents}
    with located(f"equation {name}"):
        if name in model.mechanisms and all(isinstance(each, FiniteColumn) for each in parents.values()):
            table = model.mechanisms[name]
            if any(column.values != model.domains[parent] for parent, column in parents.items()):
                table = equation.mechanism(lambda parent: parents[parent].values)
            return FiniteColumn(
                table.lookup({parent: each.codes for parent, each in parents.items()}), table.values
            )
        import torch

        try:
            value = torch.as_tensor(equation.on_tensors(parent_values(model, name, parents)))
        except (RuntimeError, TypeError, IndexError) as error:
            raise CfinvError(f"{error}. {TENSOR_HINT}") from error
    if isinstance(equation, Expression) and value.is_floating_point():
        return value.to(_widest_float(model, parents))
    return value.long() if value.dtype == torch.bool else value


def _widest_float(model: CausalModel, columns: Mapping[str, Any]) -> Any:
    tensors = (each for each in columns.values() if not isinstance(each, FiniteColumn))
    kinds = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
    return max(kinds or [float_type(model)], key=lambda kind: kind.itemsize)


def site_values(model: CausalModel, name: str) -> Any:
    """A finite variable's values as a tensor. Named ones become their positions."""
    import torch

    values = as_array(model.domains[name])
    if values.dtype == object:
        return torch.arange(len(values))
    return torch.as_tensor(values, dtype=None if values.dtype.kind == "i" else torch.get_default_dtype())


def parent_values(model: CausalModel, name: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    """The parents of ``name`` that have a column, as tensors. A formula takes named values as they are."""
    parents = {parent: columns[parent] for parent in model.parents(name) if parent in columns}
    takes_names, dtype = model.equations[name].takes_names, _widest_float(model, parents)
    return {
        parent: each if takes_names and getattr(each, "is_named", False) else to_tensor(parent, each, dtype)
        for parent, each in parents.items()
    }


def propagate(model: CausalModel, noise: States, n: int) -> States:
    """The factual states of ``n`` units."""
    states = dict(noise)
    for name in model.order:
        if name not in states:
            states[name] = for_each_unit(name, evaluate(model, name, states), n, not model.parents(name))
    return states


def intervene(model: CausalModel, factual: States, interventions: Mapping[str, Any], n: int) -> States:
    """The same units under ``interventions``. What these cannot reach is shared, not copied."""
    model.check_names(interventions)
    states = dict(factual)
    for name in filter(model.affected(interventions).__contains__, model.order):
        if name in interventions:
            states[name] = as_state(model, name, interventions[name], factual[name])
        else:
            states[name] = for_each_unit(name, evaluate(model, name, states), n)
    return states


def as_state(model: CausalModel, name: str, value: Any, like: Any) -> Any:
    """One value of ``name`` for all units, in the shape of the state ``like``."""
    if name in model.domains:
        return np.full(like.shape, model.code(name, value), dtype=code_type(len(model.domains[name])))
    import torch

    try:
        tensor = torch.as_tensor(value, dtype=like.dtype if like.is_floating_point() else None)
        return tensor.expand(like.shape)
    except (RuntimeError, TypeError, ValueError):
        raise not_a_value(name, value, tuple(like.shape[1:])) from None


def not_a_value(name: str, value: Any, shape: tuple[int, ...]) -> CfinvError:
    kind = f"whose shape is {shape}" if shape else "which is one finite number"
    return CfinvError(f"{value!r:.60} is not a value of {name}, {kind}")


def for_each_unit(name: str, state: Any, n: int, is_constant: bool = False) -> Any:
    """A state or a column with one entry for each of ``n`` units, even if it is a constant."""
    if isinstance(state, FiniteColumn):
        return state._replace(codes=np.broadcast_to(state.codes, (n,)))
    if isinstance(state, np.ndarray | np.generic):
        return np.broadcast_to(state, (n,))
    if not state.ndim and is_constant:
        return state.expand(n)
    if state.shape[:1] != (n,):
        raise CfinvError(
            f"equation {name}: expected one entry for each of {n} units, not shape {tuple(state.shape)}"
        )
    return state


def as_values(model: CausalModel, name: str, state: Any) -> np.ndarray:
    """A state as an array of the variable's values."""
    return to_array(as_column(model, name, state))


def keep_chances(model: CausalModel, factual: Mapping[str, Any]) -> np.ndarray:
    """Each unit's probability of being kept by selection."""
    columns = [to_array(factual[name]) for name in model.selected_on]
    chances = np.full(np.broadcast_shapes(*map(np.shape, columns)), np.nan)
    for cell, chance in (model.selection or {}).items():
        matches = (column == as_array((value,))[0] for column, value in zip(columns, cell, strict=True))
        chances[functools.reduce(np.logical_and, matches)] = float(chance)
    if np.isnan(chances).any():
        wanted = "other than 0 and 1" if model.selection_variable else "for which it has no entry"
        raise CfinvError(f"selection: {' and '.join(model.selected_on)} took values {wanted}")
    return chances

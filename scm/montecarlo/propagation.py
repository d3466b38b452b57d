"""Pushing noise through the equations, for many units at once."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, located
from scm.core.lookup_tables import code_type
from scm.core.model import CausalModel
from scm.core.values import as_array

#: Each variable's state: numpy codes if it is finite, otherwise a tensor. Units lie along the leading axes.
States = dict[str, Any]

TENSOR_HINT = "It gets tensors of many units: use torch.where for if, and Y[..., None] beside a vector"


def evaluate(model: CausalModel, name: str, states: Mapping[str, Any]) -> Any:
    """The state of an equation's variable, from those of its parents."""
    if name in model.mechanisms:
        return model.mechanisms[name].lookup(states)
    import torch

    with located(f"equation {name}"):
        try:
            value = torch.as_tensor(model.equations[name].on_tensors(parent_tensors(model, name, states)))
        except (RuntimeError, TypeError, IndexError) as error:
            raise CfinvError(f"{error}. {TENSOR_HINT}") from error
    return value.long() if value.dtype == torch.bool else value


def site_values(model: CausalModel, name: str) -> Any:
    """A finite variable's values as a tensor. Named ones become their positions."""
    import torch

    values = as_array(model.domains[name])
    if values.dtype == object:
        return torch.arange(len(values))
    return torch.as_tensor(values, dtype=None if values.dtype.kind == "i" else torch.get_default_dtype())


def parent_tensors(model: CausalModel, name: str, states: Mapping[str, Any]) -> dict[str, Any]:
    """The values, as tensors, of those parents of ``name`` that have a state."""
    tensors = {parent: states[parent] for parent in model.parents(name) if parent in states}
    for parent in tensors.keys() & model.domains.keys():
        if isinstance(model.domains[parent][-1], str):
            raise CfinvError(f"{parent} has named values, which a tensor cannot hold; use an indicator of it")
        tensors[parent] = site_values(model, parent)[np.array(tensors[parent], dtype=np.int64)]
    return tensors


def propagate(model: CausalModel, noise: States, n: int) -> States:
    """The factual states of ``n`` units."""
    states = dict(noise)
    for name in model.order:
        if name not in states:
            states[name] = _for_each_unit(name, evaluate(model, name, states), n)
    return states


def intervene(model: CausalModel, factual: States, interventions: Mapping[str, Any], n: int) -> States:
    """The same units under ``interventions``. What these cannot reach is shared, not copied."""
    model.check_names(interventions)
    states = dict(factual)
    for name in filter(model.affected(interventions).__contains__, model.order):
        if name in interventions:
            states[name] = as_state(model, name, interventions[name], factual[name])
        else:
            states[name] = _for_each_unit(name, evaluate(model, name, states), n)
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
        raise CfinvError(
            f"{value!r:.60} is not a value of {name}, whose shape is {tuple(like.shape[1:])}"
        ) from None


def _for_each_unit(name: str, state: Any, n: int) -> Any:
    if isinstance(state, np.ndarray | np.generic):
        return np.broadcast_to(state, (n,))
    if state.shape[:1] != (n,):
        raise CfinvError(
            f"equation {name}: expected one entry for each of {n} units, not shape {tuple(state.shape)}"
        )
    return state


def as_values(model: CausalModel, name: str, state: Any) -> np.ndarray:
    """A state as an array of the variable's values."""
    if name not in model.domains:
        return state.detach().numpy()
    return as_array(model.domains[name]).take(state)


def keep_chances(model: CausalModel, states: Mapping[str, Any]) -> np.ndarray:
    """Each unit's probability of being kept by selection."""
    columns = [
        as_values(model, name, np.asarray(states[name]) if name in model.domains else states[name])
        for name in model.selected_on
    ]
    chances = np.full(np.broadcast_shapes(*map(np.shape, columns)), np.nan)
    for cell, chance in (model.selection or {}).items():
        matches = (column == as_array((value,))[0] for column, value in zip(columns, cell, strict=True))
        chances[functools.reduce(np.logical_and, matches)] = float(chance)
    if np.isnan(chances).any():
        wanted = "other than 0 and 1" if model.selection_variable else "for which it has no entry"
        raise CfinvError(f"selection: {' and '.join(model.selected_on)} took values {wanted}")
    return chances

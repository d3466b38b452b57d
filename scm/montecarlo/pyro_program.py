"""A model as a Pyro program.

Every variable is a sample site that carries its likelihood, so ``poutine.condition`` gives the conditional
law and not that of ``poutine.do``. A site holds the variable's value, or the position of a named value.
"""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.contrib.autoname.scoping import ScopeMessenger
from pyro.poutine.block_messenger import BlockMessenger
from pyro.poutine.condition_messenger import ConditionMessenger
from pyro.poutine.runtime import _PYRO_STACK

from cfinv.errors import CfinvError
from scm.core.model import CausalModel
from scm.core.quantiles import Quantile
from scm.montecarlo.inversion import inverses
from scm.montecarlo.propagation import (
    States,
    as_columns,
    evaluate,
    float_type,
    keep_chances,
    parent_values,
    site_values,
    unit_law,
)
from scm.montecarlo.sampling import unit_shapes


class Finite(dist.TorchDistribution):
    """A law on a list of values. Unlike ``Categorical``, it gives impossible values probability 0."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = dist.constraints.integer
    has_enumerate_support = True
    values: ClassVar[torch.Tensor]

    def __init__(self, probs: Any = None, logits: Any = None) -> None:
        self.probs = logits.softmax(-1) if probs is None else probs
        super().__init__(self.probs.shape[:-1], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Finite":
        return type(self)(self.probs.expand(*batch_shape, -1))

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        return self.values[dist.Categorical(self.probs, validate_args=False).sample(sample_shape)]

    def log_prob(self, value: Any) -> torch.Tensor:
        return (self.probs * (torch.as_tensor(value)[..., None] == self.values)).sum(-1).log()

    def enumerate_support(self, expand: bool = True) -> torch.Tensor:
        values = self.values.reshape(-1, *[1] * len(self.batch_shape))
        return values.expand(-1, *self.batch_shape) if expand else values


@functools.lru_cache(maxsize=256)
def _finite_on(values: tuple[Any, ...], dtype: torch.dtype) -> type[Finite]:
    """Pyro rebuilds a marginal as ``type(law)(logits=...)``, so the values must live in the class."""
    return type("Finite", (Finite,), {"values": torch.tensor(values, dtype=dtype)})


def state_of(model: CausalModel, name: str, value: Any) -> Any:
    """The state that a site's value stands for."""
    if name not in model.domains:
        return torch.as_tensor(value)
    allowed = site_values(model, name)
    matches = None if isinstance(value, str) else torch.as_tensor(value)[..., None] == allowed
    if matches is None or not matches.any(-1).all():
        raise CfinvError(f"the site {name} takes the values {allowed.tolist()}, not {value!r:.60}")
    return matches.long().argmax(-1).numpy()


class Determined(dist.Delta):
    """The value of a continuous equation whose noise was drawn, since no handler was seen to observe it."""

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Determined":
        return Determined(self.v.expand(*batch_shape, *self.event_shape), event_dim=self.event_dim)

    def log_prob(self, x: Any) -> torch.Tensor:
        if not torch.equal(*torch.broadcast_tensors(torch.as_tensor(x).to(self.v.dtype), self.v)):
            raise CfinvError(
                "a handler that cfinv does not know set the value of a continuous equation, which then has "
                "probability 0; observe it with poutine.condition, or ChiRho's condition"
            )
        return super().log_prob(self.v)


def _conditioned(names: Iterable[str]) -> dict[str, Any]:
    """What the enclosing handlers will observe at each site. The outermost has the last word."""
    chirho = sys.modules.get("chirho.observational.handlers.condition")
    conditioners = (ConditionMessenger, chirho.Observations) if chirho else (ConditionMessenger,)
    data, seen_as = dict[str, Any](), {name: name for name in names}
    for handler in reversed(_PYRO_STACK):
        if isinstance(handler, ScopeMessenger):
            seen_as = {name: f"{handler.prefix}/{alias}" for name, alias in seen_as.items()}
        elif isinstance(handler, BlockMessenger):
            site = {"type": "sample", "is_observed": True, "infer": {}, "fn": None, "value": None}
            seen_as = {name: to for name, to in seen_as.items() if not handler.hide_fn(site | {"name": to})}
        elif isinstance(handler, conditioners):
            given = handler.data
            if not isinstance(given, Mapping):
                given = {name: site.get("value") for name, site in given.nodes.items()}
            data |= {name: given[alias] for name, alias in seen_as.items() if given.get(alias) is not None}
    return data


def run(model: CausalModel, selected: bool) -> dict[str, Any]:
    """Each site's value. A continuous observation fixes its own noise, which is solved for, not drawn."""
    shapes, data = {} if model.is_finite else unit_shapes(model), _conditioned(model.order)
    dtype = torch.get_default_dtype()
    # A threshold has probability enough to be met by drawing its noise.
    solvable = {
        name: inverse
        for name, inverse in inverses(model, data).items()
        if inverse.is_unique or isinstance(model.equations[name], Quantile)
    }
    solved = {name: solvable[name] for name in data.keys() & solvable}
    solved_noise = {inverse.noise for inverse in solved.values()}
    states: States = {}
    sites = {}
    for name in model.order:
        if name in model.domains:
            values = site_values(model, name)
            if name in model.noise:
                probabilities = torch.tensor(model.noise[name].floats, dtype=dtype)
            else:
                codes = torch.as_tensor(np.asarray(evaluate(model, name, states), dtype=np.int64))
                probabilities = torch.nn.functional.one_hot(codes, len(values)).to(dtype)
            sites[name] = pyro.sample(name, _finite_on(tuple(values.tolist()), values.dtype)(probabilities))
        elif name in solved:
            noise, value = solved[name].noise, torch.as_tensor(data[name]) * 1.0
            others = parent_values(model, name, as_columns(model, model.parents(name), states))
            value = value.to(float_type(model))
            states[noise], density = solved[name].recover(unit_law(model.noise[noise]), value, others)
            sites[noise] = pyro.deterministic(noise, states[noise], event_dim=len(shapes[noise]))
            point = value.expand(states[noise].shape)
            sites[name] = pyro.sample(name, dist.Delta(point, density, len(shapes[name])))
        elif name in model.equations:
            value = evaluate(model, name, states)
            point = value if value.is_floating_point() else value.to(dtype)
            # Observed at its own value, so that samplers of continuous latents leave it alone.
            law = Determined if name in solvable and solvable[name].is_unique else dist.Delta
            sites[name] = pyro.sample(name, law(point, event_dim=len(shapes[name])), obs=value)
        elif name in solved_noise:
            continue
        else:
            sites[name] = pyro.sample(name, unit_law(model.noise[name]))
        states[name] = state_of(model, name, sites[name])
    if selected and model.selection:
        pyro.factor(
            "selection",
            torch.as_tensor(
                keep_chances(model, as_columns(model, model.selected_on, states)), dtype=dtype
            ).log(),
        )
    return sites

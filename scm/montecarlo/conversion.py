"""An ordinary Pyro program as noise and equations.

A site's equation runs the program up to that site, with the earlier sites given, and applies the law found
there to noise of its own. ``torch.vmap`` runs it for many units at once, and shows which sites it reads.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import distributions

from cfinv.errors import CfinvError, option, unknown
from cfinv.progress import progress
from scm.core.distributions import build, family_name, parameters_of
from scm.core.equations import Equation, Invertible
from scm.core.lookup_tables import Domains, Mechanism, tabulate
from scm.core.quantiles import Quantile
from scm.core.values import Variable
from scm.montecarlo.inversion import has_quantiles
from scm.montecarlo.sampling import seeded

_TRIAL_RUNS = 30
_EDGE = 2**-24  # a level that rounds to 1 in float32 has an infinite quantile
Reader = Callable[..., Any]  # of a site's law, and of any further tensors


def _base(law: Any) -> Any:
    """The law of the single entries, without the wrappers that only shape them."""
    while isinstance(
        law,
        distributions.Independent | dist.MaskedDistribution | dist.torch_distribution.ExpandedDistribution,
    ):
        law = law.base_dist
    return law


class _Reached(Exception):
    """Stops the program at the wanted site, with its law."""


class _Until(Messenger):
    def __init__(self, site: str, values: Mapping[str, Any]) -> None:
        super().__init__()
        self.site, self.values = site, values

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == self.site:
            raise _Reached(msg["fn"])
        if not site_is_subsample(msg):
            if msg["name"] not in self.values:
                raise _unsteady(msg["name"])
            msg["value"] = self.values[msg["name"]]


def _unsteady(site: str) -> CfinvError:
    return CfinvError(
        f"the site {site} is not the same in every run, in place, shape or family, as a variable is"
    )


class _Site:
    """One site of a program, given a run of it: the values of the ``earlier`` sites, and its own."""

    def __init__(self, program: Callable[[], Any], name: str, earlier: Mapping[str, Any], node: Any) -> None:
        self._program, self.name, self._earlier = program, name, dict(earlier)
        self.law, self.value = node["fn"], torch.as_tensor(node["value"])
        self.parents = tuple(filter(self._reads, earlier))

    def _law_at(self, values: Mapping[str, Any]) -> Any:
        try:
            with (
                pyro.poutine.block(),
                pyro.validation_enabled(False),
                _Until(self.name, self._earlier | dict(values)),
            ):
                self._program()
        except _Reached as reached:
            if type(_base(reached.args[0])) is type(_base(self.law)):
                return _base(reached.args[0])
        raise _unsteady(self.name)

    def _reads(self, other: str) -> bool:
        """Vmap fails if the law's tensors vary with the batch, or if Python control flow reads the batch."""

        def tensors(value: Any) -> list[Any]:
            return _tensors_in(self._law_at({other: value})) or [torch.zeros(())]

        try:
            torch.vmap(tensors, out_dims=None)(self._earlier[other][None])
        except (RuntimeError, ValueError, TypeError):
            return True
        return False

    def read(self, reader: Reader, parents: Mapping[str, Any], *extras: Any) -> Any:
        """``reader`` of each unit's law and its entry in each of ``extras``, which have the site's shape."""
        like = [*(self._earlier[name] for name in self.parents), *[self.value] * len(extras)]
        given = [torch.as_tensor(parents[name]).to(self._earlier[name].dtype) for name in self.parents]
        pairs = list(zip([*given, *(extra.to(self.value.dtype) for extra in extras)], like, strict=True))
        units = torch.broadcast_shapes(*(each.shape[: each.ndim - one.ndim] for each, one in pairs))
        flat = [each.expand(units + one.shape).reshape(-1, *one.shape) for each, one in pairs]

        def for_one(*entries: Any) -> Any:
            law = self._law_at(dict(zip(self.parents, entries, strict=False)))
            return reader(law, *entries[len(self.parents) :])

        try:
            found = torch.vmap(for_one)(*flat) if flat else for_one()[None]
        except (RuntimeError, TypeError):  # Python control flow: one run for each distinct unit
            rows = np.hstack([each.detach().reshape(len(each), -1).double().numpy() for each in flat])
            _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
            each_unit = [for_one(*(each[row] for each in flat)) for row in progress(first, self.name)]
            found = torch.stack(each_unit)[torch.as_tensor(inverse.ravel())]
        found = found.reshape(units + found.shape[1:])
        return found if any(each.requires_grad for each in flat) else found.detach()

    def parameters(self, parents: Mapping[str, Any]) -> dict[str, Any]:
        """Those of each unit's law, which is of a named family."""

        def stacked(law: Any) -> Any:
            return torch.stack([each.expand(self.value.shape) for each in parameters_of(law).values()], -1)

        return dict(zip(parameters_of(_base(self.law)), self.read(stacked, parents).unbind(-1), strict=True))


def _tensors_in(part: Any) -> list[Any]:
    if torch.is_tensor(part):
        return [part]
    if isinstance(part, distributions.Distribution | distributions.Transform):
        part = [
            value for key, value in vars(part).items() if key != "_inv" or "Inverse" in type(part).__name__
        ]
    return [tensor for each in part for tensor in _tensors_in(each)] if isinstance(part, list | tuple) else []


class _Formula(Equation):
    def __init__(self, parents: tuple[str, ...], formula: Callable[[Mapping[str, Any]], Any]) -> None:
        self.parents, self._formula = parents, formula
        self.is_rational = False

    def mechanism(self, domains: Domains) -> Mechanism:
        def output(row: Any) -> Any:
            return self._formula(dict(zip(self.parents, map(float, row), strict=True))).numpy()[()]

        return tabulate(output, list(map(Variable, self.parents)), domains)

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        return self._formula(parents)

    def __repr__(self) -> str:
        return f"<Pyro site of {', '.join(self.parents)}>"


class _ByOwnQuantiles(_Formula, Invertible):
    """A law that is of no named family, but has ``icdf`` and ``cdf``, as a transformed one does."""

    def __init__(self, site: _Site, noise: str) -> None:
        super().__init__(
            (*site.parents, noise),
            lambda given: site.read(lambda law, u: law.icdf(u.clamp(_EDGE, 1 - _EDGE)), given, given[noise]),
        )
        self.noise = noise
        self.inverse = lambda value, /, **others: site.read(lambda law, x: law.cdf(x), others, value)


class _ByQuantile(Quantile):
    def __init__(self, site: _Site, noise: str) -> None:
        self.parents, self.noise, self._site = (*site.parents, noise), noise, site
        self.family = family_name(_base(site.law))

    def law(self, parents: Mapping[str, Any]) -> Any:
        site = self._site
        if self.family:
            return build(self.family, site.parameters(parents), check=False)
        chances = site.read(lambda law: law.probs.expand(*site.value.shape, -1), parents)
        return dist.Categorical(chances.double(), validate_args=False)

    def __repr__(self) -> str:
        return f"<Pyro site of {', '.join(self.parents)}>"


def _reparameterised(site: _Site, noise: str, coupling: str | None) -> tuple[Any, Equation]:
    """The law of the site's own noise, and its equation."""
    law, zeros, parents = _base(site.law), torch.zeros_like(site.value), (*site.parents, noise)

    def located_and_scaled(given: Mapping[str, Any]) -> Any:
        loc, scale = site.parameters(given).values()
        return loc + scale * given[noise].to(loc.dtype)

    def correlated(law: Any, standard: Any) -> Any:
        return law.loc + (law.scale_tril @ standard[..., None])[..., 0]

    if isinstance(law, distributions.Normal):
        return dist.Normal(zeros, 1.0), _Formula(parents, located_and_scaled)
    if isinstance(law, distributions.MultivariateNormal):
        return dist.Normal(zeros, 1.0), _Formula(
            parents, lambda given: site.read(correlated, given, given[noise])
        )
    kind, uniform = type(law).__name__, dist.Uniform(zeros.double(), 1.0)
    if family_name(law) or isinstance(law, distributions.Categorical):
        if law.support.is_discrete and coupling is None:
            raise CfinvError(
                f"the site {site.name} cannot be reparameterised: a {kind} that depends on "
                f"{site.parents[0]} does not determine its counterfactuals. "
                f'Pass {option("coupling")}"monotone" to give it one quantile'
            )
        return uniform, _ByQuantile(site, noise)
    if not law.event_shape and law.has_rsample and has_quantiles(law):
        return uniform, _ByOwnQuantiles(site, noise)
    raise CfinvError(f"the site {site.name} cannot be reparameterised: a {kind} has no quantile function")


def _refuse_hidden_noise(program: Callable[[], Any], trace: Any) -> None:
    """Two runs in which every site has the same value must give every site the same law."""
    first, second = (pyro.poutine.trace(pyro.poutine.replay(program, trace)).get_trace().nodes for _ in "12")
    for name in (name for name, node in first.items() if node["type"] == "sample"):
        pairs = zip(_tensors_in(first[name]["fn"]), _tensors_in(second[name]["fn"]), strict=False)
        if not all(torch.allclose(one, other, rtol=0, atol=0, equal_nan=True) for one, other in pairs):
            raise CfinvError(
                f"the law of the site {name} is random beyond the earlier sites, so no two worlds would "
                "share a unit; draw everything with pyro.sample"
            )


def _sites(program: Callable[[], Any]) -> dict[str, Any]:
    """The sample sites of one run, checked to be those of several more."""
    with pyro.poutine.block(), seeded(np.random.default_rng(0)):
        traces = [pyro.poutine.trace(program).get_trace() for _ in range(_TRIAL_RUNS)]
    runs = [{name: node for name, node in each.nodes.items() if node["type"] == "sample"} for each in traces]
    for name, node in runs[0].items():
        if site_is_subsample(node) and node["fn"].subsample_size not in (None, node["fn"].size):
            raise CfinvError(f"the plate {name} subsamples, so its sites are not the same in every run")
    runs = [{name: node for name, node in run.items() if not site_is_subsample(node)} for run in runs]
    kinds = [[(name, type(_base(n["fn"])), np.shape(n["value"])) for name, n in run.items()] for run in runs]
    for other in kinds:
        if other != kinds[0]:
            odd = set(other) ^ set(kinds[0]) or {a for a, b in zip(other, kinds[0], strict=True) if a != b}
            raise _unsteady(min(name for name, *_ in odd))
    if not runs[0]:
        raise CfinvError("the program has no sample site")
    with pyro.poutine.block(), seeded(np.random.default_rng(1)):
        for trace in traces:
            _refuse_hidden_noise(program, trace)
    return runs[0]


def convert(program: Callable[[], Any], coupling: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The noise and the equations of a program."""
    if coupling not in (None, "monotone"):
        raise unknown("coupling of a Pyro program", coupling, ["monotone"])
    noise, equations, earlier, nodes = {}, {}, dict[str, Any](), _sites(program)
    for name, node in nodes.items():
        is_delta = isinstance(_base(node["fn"]), dist.Delta)
        if not node["infer"].get("_deterministic") and (
            node["is_observed"] or node["mask"] is not None or node["scale"] != 1
        ):
            raise CfinvError(
                f"the site {name} is observed, masked or a factor, which no equation is; "
                "run the program without data, and give the data to the query"
            )
        site = _Site(program, name, earlier, node)
        if is_delta:
            equations[name] = _determined(site)
        elif not site.parents:
            noise[name] = _fixed(site)
        else:
            own = f"U_{name}"
            while own in nodes:
                own += "_"
            noise[own], equations[name] = _reparameterised(site, own, coupling)
        earlier[name] = site.value.detach()
    return noise, equations


def _determined(site: _Site) -> Equation:
    equation = _Formula(
        site.parents, functools.partial(site.read, lambda law: law.v.expand(site.value.shape))
    )
    equation.is_rational = not site.value.ndim
    return equation


def _fixed(site: _Site) -> Any:
    """A site with no parents is noise as it stands, at the present values of any parameters."""
    if family_name(_base(site.law)):
        parameters = {name: value.clone() for name, value in site.parameters({}).items()}
        return getattr(dist, type(_base(site.law)).__name__)(**parameters)
    if isinstance(site.law, distributions.Categorical):
        return dist.Categorical(site.law.probs.detach())
    return site.law

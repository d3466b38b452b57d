"""The joint density of a continuous model's unknowns and a table of its units, for NUTS."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch.distributions import biject_to

from cfinv.errors import CfinvError, LimitError, located, option
from scm.core.columns import FiniteColumn, take
from scm.core.distributions import build, family_name, parameters_of
from scm.core.model import CausalModel
from scm.core.noise import FiniteNoise
from scm.core.quantiles import Quantile
from scm.core.values import Variable
from scm.montecarlo.inversion import inverses, log_density
from scm.montecarlo.propagation import float_type, parent_values, unit_law
from scm.montecarlo.sampling import draw_one
from scm.montecarlo.worlds import SampledWorlds

_MOST_CASES = 2_000_000
_LOCATION_SPREAD, _LOG_SPREAD = 10.0, 2.5
_FIXED_FAMILIES = (None, "uniform", "binomial")  # their parameters move the support


def can_learn(law: Any) -> bool:
    if isinstance(law, FiniteNoise):
        return bool((law.floats > 0).sum() > 1)
    return family_name(law) not in _FIXED_FAMILIES and not law.batch_shape


def _priors(name: str, law: Any) -> dict[str, tuple[Any, Any]]:
    """The prior and the starting value of each parameter of a noise."""
    if isinstance(law, FiniteNoise):
        ones = torch.ones(int((law.floats > 0).sum()), dtype=torch.float64)
        return {name: (dist.Dirichlet(ones), ones / len(ones))}
    given = {key: value.detach().double() for key, value in parameters_of(law).items()}
    return {
        f"{name}.{key}": (
            dist.Cauchy(value, _LOCATION_SPREAD * given["scale"])
            if key == "loc"
            else dist.LogNormal(value.log(), _LOG_SPREAD),
            value,
        )
        for key, value in given.items()
    }


class JointDensity:
    """The unknowns are the ``learned`` noise's parameters, the ``shared`` noise, and each row's latent noise.

    An observed equation is solved for its own noise, and finite latent noise is summed out.
    """

    def __init__(
        self,
        model: CausalModel,
        data: Mapping[str, Any],
        counts: np.ndarray,
        learned: Sequence[str] | None,
        shared: Sequence[str],
    ) -> None:
        self.model, self._shared = model, shared
        equations = [name for name in data if name in model.equations]
        self._solved = {name: self._inverse(name, data) for name in equations if name not in model.domains}
        own = {inverse.noise for inverse in self._solved.values()}
        causes = model.ancestors([parent for name in equations for parent in model.parents(name)], stop=data)
        hidden = [name for name in causes if name in model.noise and name not in (*data, *own, *shared)]
        finite = [name for name in hidden if name in model.domains]
        self.latent = [name for name in hidden if name not in model.domains]
        for name in (*self.latent, *shared):
            if name in model.domains or model.noise[name].support.is_discrete:
                raise CfinvError(f"{name} is neither observed nor continuous, so NUTS cannot sample it")
        if learned is None:
            fixed = {each.noise for each in model.equations.values() if isinstance(each, Quantile)}
            shown = {*data, *own, *finite} - fixed
            learned = [name for name, law in model.noise.items() if name in shown and can_learn(law)]
        self.learned = learned
        self._priors = {
            key: prior for name in learned for key, prior in _priors(name, model.noise[name]).items()
        }
        for name in shared:
            law = unit_law(model.noise[name])
            self._priors[name] = law, draw_one(law, 101, np.random.default_rng(0)).median(0).values.double()
        if not self._priors:
            raise CfinvError(f"the data show no noise that can be learned; name {option('parameters')}")
        rows = np.arange(len(counts))
        if self.latent:  # each unit has its own
            if (counts % 1).any():
                raise CfinvError("with continuous latent noise, the counts must be whole numbers")
            rows, counts = rows.repeat(counts.astype(int)), np.ones(int(counts.sum()))
        self._counts, self._observed = torch.as_tensor(counts), [name for name in data if name in model.noise]
        self._finite = finite
        self._rows, self._columns = self._cases(data, rows)
        #: The shape of each unknown in the unconstrained space, and where the sampler starts.
        self._starts = {
            key: biject_to(prior.support).inv(start) for key, (prior, start) in self._priors.items()
        }
        self.size_in_common = sum(start.numel() for start in self._starts.values())
        for name in self.latent:
            law = unit_law(model.noise[name])
            self._starts[name] = (
                biject_to(law.support).inv(draw_one(law, len(rows), np.random.default_rng(0))).double()
            )

    def _inverse(self, name: str, data: Mapping[str, Any]) -> Any:
        inverse = inverses(self.model, {*data, *self._shared}).get(name)
        if inverse is None:
            raise CfinvError(
                f"{name} has no likelihood, since it cannot be solved for unobserved noise of its own; "
                "leave out its column or that of its noise, or declare it Invertible"
            )
        return inverse

    def _cases(self, data: Mapping[str, Any], rows: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """Each row with each setting of the finite latent noise that gives its finite values."""
        model = self.model
        possible = [np.flatnonzero(model.noise[name].floats) for name in self._finite]
        if (cases := len(rows) * math.prod(map(len, possible))) > _MOST_CASES:
            raise LimitError(
                f"rows x settings of the finite latent noise is {cases:,}; the limit is {_MOST_CASES:,}"
            )
        settings = np.array(list(itertools.product(*possible)), dtype=int)
        row, setting = np.indices((len(rows), len(settings))).reshape(2, -1)
        columns = {name: take(column, rows[row]) for name, column in data.items()}
        columns |= {
            name: FiniteColumn(settings[setting, i], model.domains[name])
            for i, name in enumerate(self._finite)
        }
        worlds, fits = (
            SampledWorlds(model, len(row), np.random.default_rng(0), columns),
            np.ones(len(row), bool),
        )
        for name in data.keys() & model.domains.keys():
            codes = columns[name].codes
            fits &= (
                model.noise[name].floats[codes] > 0
                if name in model.noise
                else worlds.recomputed(name).codes == codes
            )
        if len(lost := np.setdiff1d(row, row[fits])):
            raise CfinvError(f"the model cannot produce row {rows[lost[0]] + 1} of the data")
        return torch.as_tensor(row[fits]), {name: take(column, fits) for name, column in columns.items()}

    @property
    def start(self) -> Any:
        return torch.cat([start.reshape(-1) for start in self._starts.values()])

    @property
    def scales(self) -> Any:
        """About how wide the posterior is along each axis."""
        scales = torch.ones_like(self.start)
        scales[: self.size_in_common] = self._counts.sum() ** -0.5
        return scales

    def _parts(self, point: Any) -> dict[str, Any]:
        """The unconstrained value of each unknown that ``point`` reaches."""
        parts, start = {}, 0
        for key, like in self._starts.items():
            if start < point.shape[-1]:
                parts[key] = point[..., start : (start := start + like.numel())].reshape(
                    point.shape[:-1] + like.shape
                )
        return parts

    def values(self, points: Any) -> dict[str, np.ndarray]:
        """What all rows have in common, for each of ``points``."""
        parts = self._parts(points[:, : self.size_in_common])
        return {key: biject_to(prior.support)(parts[key]).numpy() for key, (prior, _) in self._priors.items()}

    def _laws(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Each noise's distribution; for finite noise, its log-probabilities."""
        laws = {}
        for name, law in self.model.noise.items():
            if isinstance(law, FiniteNoise):
                chances = torch.tensor(law.floats)
                laws[name] = (
                    (chances.masked_scatter(chances > 0, values[name]) if name in self.learned else chances)
                    .clamp(1e-300)
                    .log()
                )
            elif name in self.learned:
                laws[name] = build(
                    str(family_name(law)),
                    {key: values[f"{name}.{key}"] for key in parameters_of(law)},
                    check=False,
                )
            else:
                laws[name] = unit_law(law)
        return laws

    def log_likelihoods(self, point: Any) -> tuple[Any, Any]:
        """The log prior, and each row's log density."""
        model, parts, values = self.model, self._parts(point), {}

        def constrained(key: str, law: Any) -> Any:
            transform = biject_to(law.support)
            values[key] = value = transform(parts[key])
            if not law.support.check(value).all():
                return torch.tensor(-torch.inf)
            return (law.log_prob(value) + transform.log_abs_det_jacobian(parts[key], value)).sum()

        log_prior = sum(constrained(key, prior) for key, (prior, _) in self._priors.items())
        laws, n, dtype = self._laws(values), len(self._rows), float_type(model)
        log_prior += sum(constrained(name, laws[name]) for name in self.latent)
        columns = self._columns | {name: values[name][self._rows].to(dtype) for name in self.latent}
        columns |= {name: values[name].expand(n, *values[name].shape).to(dtype) for name in self._shared}
        worlds, terms = (
            SampledWorlds(model, n, np.random.default_rng(0), columns, strict=False),
            torch.zeros(n).double(),
        )
        for name in (*self._observed, *self._finite):
            law, column = laws[name], columns[name]
            terms = terms + (
                law[column.codes.astype(int)] if name in model.domains else log_density(law, column)
            )
        for name, inverse in self._solved.items():
            others = {p: worlds.column(Variable(p)) for p in model.parents(name) if p != inverse.noise}
            with located(f"observing {name}"):
                others = parent_values(model, name, others)
                terms = terms + inverse.log_likelihood(laws[inverse.noise], columns[name], others)
        if n == len(self._counts):
            return log_prior, terms
        top = torch.full_like(self._counts, -1e300).scatter_reduce(0, self._rows, terms.detach(), "amax")
        return log_prior, torch.zeros_like(top).index_add(
            0, self._rows, (terms - top[self._rows]).exp()
        ).log() + top

    def potential(self, point: Any) -> Any:
        log_prior, rows = self.log_likelihoods(point)
        return (-log_prior - self._counts @ rows).nan_to_num(torch.inf, torch.inf)


def whitening(density: JointDensity) -> tuple[Any, Any]:
    """The posterior's mode, and a matrix that makes its Laplace approximation a standard normal."""
    from scipy.optimize import minimize

    def with_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        point = torch.tensor(vector, requires_grad=True)
        value = density.potential(point)
        if not value.isfinite():
            return 1e300, np.zeros_like(vector)
        return value.item(), torch.autograd.grad(value, point)[0].nan_to_num().numpy()

    mode = minimize(with_gradient, density.start.numpy(), jac=True, method="BFGS").x
    steps = 1e-4 * np.eye(len(mode))
    hessian = (
        np.array([with_gradient(mode + step)[1] - with_gradient(mode - step)[1] for step in steps]) / 2e-4
    )
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    return torch.tensor(mode), torch.tensor(axes / np.sqrt(np.abs(curvatures).clip(1e-10)))

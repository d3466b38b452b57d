"""Named distributions, such as "normal(0, 1)": as noise, and as an equation whose parameters have parents."""

import ast
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from cfinv.errors import CfinvError, located, unknown
from scm.core.columns import on_columns
from scm.core.expressions import Term, as_source, parse, syntax_tree, variables


class NamedFamily(NamedTuple):
    """A class of Pyro's, its parameters, and the same law from ``scipy.stats``, which has quantiles."""

    pyro_name: str
    parameters: tuple[str, ...]
    in_scipy: Callable[..., Any]


_PLACED = ("loc", "scale")
DISTRIBUTIONS = {
    "normal": NamedFamily("Normal", _PLACED, lambda s, *p: s.norm(*p)),
    "lognormal": NamedFamily("LogNormal", _PLACED, lambda s, loc, scale: s.lognorm(scale, 0, np.exp(loc))),
    "halfnormal": NamedFamily("HalfNormal", ("scale",), lambda s, scale: s.halfnorm(0, scale)),
    "laplace": NamedFamily("Laplace", _PLACED, lambda s, *p: s.laplace(*p)),
    "logistic": NamedFamily("Logistic", _PLACED, lambda s, *p: s.logistic(*p)),
    "gumbel": NamedFamily("Gumbel", _PLACED, lambda s, *p: s.gumbel_r(*p)),
    "cauchy": NamedFamily("Cauchy", _PLACED, lambda s, *p: s.cauchy(*p)),
    "studentt": NamedFamily("StudentT", ("df", *_PLACED), lambda s, *p: s.t(*p)),
    "uniform": NamedFamily("Uniform", ("low", "high"), lambda s, low, high: s.uniform(low, high - low)),
    "exponential": NamedFamily("Exponential", ("rate",), lambda s, rate: s.expon(0, 1 / rate)),
    "gamma": NamedFamily("Gamma", ("concentration", "rate"), lambda s, a, rate: s.gamma(a, 0, 1 / rate)),
    "beta": NamedFamily("Beta", ("concentration1", "concentration0"), lambda s, *p: s.beta(*p)),
    "bernoulli": NamedFamily("Bernoulli", ("probs",), lambda s, probs: s.bernoulli(probs)),
    "binomial": NamedFamily("Binomial", ("total_count", "probs"), lambda s, *p: s.binom(*p)),
    "poisson": NamedFamily("Poisson", ("rate",), lambda s, rate: s.poisson(rate)),
}


def family_name(law: Any) -> str | None:
    """The name of a distribution's family, if it is one of ``DISTRIBUTIONS``."""
    name = type(law).__name__.lower()
    is_stock = type(law).__module__.startswith(("pyro.distributions", "torch.distributions"))
    return name if is_stock and name in DISTRIBUTIONS else None


def parameters_of(law: Any) -> dict[str, Any]:
    return {name: getattr(law, name) for name in DISTRIBUTIONS[str(family_name(law))].parameters}


def build(family: str, parameters: Mapping[str, Any], check: bool = True) -> Any:
    """The Pyro distribution, in float64."""
    import pyro.distributions
    import torch

    tensors = {name: torch.as_tensor(value).double() for name, value in parameters.items()}
    try:
        return getattr(pyro.distributions, DISTRIBUTIONS[family].pyro_name)(**tensors, validate_args=check)
    except ValueError as error:
        cause = " ".join(str(error).split(", but found")[0].split())
        raise CfinvError(f"a parameter of {family} is out of range: {cause:.200}") from None


def in_scipy(law: Any) -> Any:
    from scipy import stats

    parameters = (value.detach().double().numpy() for value in parameters_of(law).values())
    return DISTRIBUTIONS[str(family_name(law))].in_scipy(stats, *parameters)


def read_call(text: str) -> tuple[str, dict[str, Term]]:
    """The family and each parameter's expression in text such as "normal(2 * X, scale=1)"."""
    source, call = as_source(text), syntax_tree(text)
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise CfinvError(f'expected a distribution such as "normal(0, 1)", not {text!r:.60}')
    if (family := call.func.id.lower().replace("_", "")) not in DISTRIBUTIONS:
        raise unknown("distribution", call.func.id, DISTRIBUTIONS)
    names = DISTRIBUTIONS[family].parameters
    given = dict(zip(names, call.args, strict=False)) | {str(each.arg): each.value for each in call.keywords}
    if given.keys() != set(names) or len(call.args) + len(call.keywords) != len(names):
        raise CfinvError(f"write {family}({', '.join(names)}), with each parameter once")
    with located(family):
        return family, {name: parse(str(ast.get_source_segment(source, given[name]))) for name in names}


def read_noise(text: str) -> Any:
    """The Pyro distribution that ``text`` names; for a Bernoulli one, its two probabilities."""
    family, terms = read_call(text)
    if used := [variable for term in terms.values() for variable in variables(term)]:
        raise CfinvError(
            f"noise cannot depend on {used[0]}; write an equation, such as "
            f'{{ distribution = "{text:.60}", noise = "U" }} with U = "uniform(0, 1)"'
        )
    parameters = {name: on_columns(term, {}) for name, term in terms.items()}
    if not all(value.isfinite() for value in parameters.values()):
        raise CfinvError(f"the parameters of {family} must be finite")
    law = build(family, parameters)
    if family == "bernoulli":
        chance = Fraction(float(law.probs)).limit_denominator(10**9)
        return [1 - chance, chance]
    return law


def write_noise(law: Any) -> str:
    """The text that ``read_noise`` turns back into ``law``."""
    if not (family := family_name(law)) or law.batch_shape:
        raise CfinvError(f"a model file holds single numbers from a named distribution, not {law!r:.60}")
    return f"{family}({', '.join(str(value.detach().numpy()) for value in parameters_of(law).values())})"

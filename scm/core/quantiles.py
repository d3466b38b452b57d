"""An equation that draws from a distribution by its quantile function."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from cfinv.errors import CfinvError
from scm.core.columns import keyed, on_columns
from scm.core.distributions import build, family_name, in_scipy, read_call
from scm.core.equations import Equation
from scm.core.expressions import variables
from scm.core.lookup_tables import Domains, Mechanism

_EDGE = 2**-53


class Quantile(Equation):
    """The quantile, at the level of a uniform ``noise``, of a law that depends on the other parents.

    So a unit keeps its rank in every world, which is the monotone coupling.
    """

    noise: str
    family: str | None

    @abstractmethod
    def law(self, parents: Mapping[str, Any]) -> Any:
        """Each unit's distribution: a categorical one, or one of the named families."""

    def mechanism(self, domains: Domains) -> Mechanism:
        raise self._needs_uniform()

    def check_noise(self, law: Any) -> None:
        if family_name(law) != "uniform" or (law.low != 0).any() or (law.high != 1).any():
            raise self._needs_uniform()

    def _needs_uniform(self) -> CfinvError:
        return CfinvError(f'its noise must be declared as {self.noise} = "uniform(0, 1)"')

    def on_tensors(self, parents: Mapping[str, Any]) -> Any:
        import torch

        law, level = self.law(parents), parents[self.noise].detach().double().clamp(_EDGE, 1 - _EDGE)
        if family_name(law) is None:
            return (law.probs.cumsum(-1)[..., :-1] < level[..., None]).sum(-1)
        value = torch.as_tensor(in_scipy(law).ppf(level.numpy()))
        if value.isnan().any():
            raise CfinvError(f"a parameter of {family_name(law)} is out of range for some units")
        return value.long() if law.support.is_discrete else value

    @staticmethod
    def cdf(law: Any, value: Any) -> Any:
        import torch

        if family_name(law) is None:
            return (law.probs.detach() * (torch.arange(law.probs.shape[-1]) <= value[..., None])).sum(-1)
        return torch.as_tensor(in_scipy(law).cdf(value.detach().numpy()))


class NamedQuantile(Quantile):
    """As a model file writes it: ``{ distribution = "poisson(exp(K))", noise = "U" }``."""

    takes_names = True

    family: str

    def __init__(self, distribution: str, noise: str) -> None:
        if not isinstance(distribution, str) or not isinstance(noise, str):
            raise CfinvError('write { distribution = "poisson(exp(X))", noise = "U" }, with both in quotes')
        self.distribution, self.noise = distribution, noise
        self.family, self._terms = read_call(distribution)
        read = dict.fromkeys(each.name for term in self._terms.values() for each in variables(term))
        if noise in read:
            raise CfinvError(f"the distribution cannot depend on its own noise, {noise}")
        self.parents = (*read, noise)

    def law(self, parents: Mapping[str, Any]) -> Any:
        parameters = {name: on_columns(term, keyed(parents)) for name, term in self._terms.items()}
        return build(self.family, parameters, check=False)

    def __repr__(self) -> str:
        return repr({"distribution": self.distribution, "noise": self.noise})

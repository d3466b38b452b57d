"""Models that hold conditional probability tables, and get explicit noise only when something needs it."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from cfinv.errors import CfinvError, located, option, unknown
from scm.core.conditional_tables import ConditionalTable, RandomMechanism, as_table
from scm.core.couplings import COUPLINGS, NOISE_PREFIX, no_coupling
from scm.core.model import _UNCHANGED, CausalModel
from scm.core.roles import Roles
from scm.core.values import Value

#: The attributes of a ``CausalModel`` that explicit noise changes.
_WITH_NOISE = ("_noise", "_equations", "order", "domains", "mechanisms")


def tables_of(network: CausalModel) -> dict[str, ConditionalTable]:
    return {name: each for name, each in network.equations.items() if type(each) is ConditionalTable}


class CoupledModel(CausalModel):
    """A model whose equations may be conditional probability tables.

    ``network`` is then the model as written, which exact queries read. The attributes of a ``CausalModel``
    are those of the same model with explicit noise, which is built on first use. With no coupling there is
    no such noise, so whatever needs ``mechanisms`` is refused.
    """

    network: CausalModel | None = None
    coupling: str | None = None

    def __init__(
        self,
        noise: Mapping[str, Any],
        equations: Mapping[str, Any] | None = None,
        roles: Roles | Mapping[str, Any] | None = None,
        *,
        coupling: str | None = None,
    ) -> None:
        equations = dict(equations or {})
        for name in [name for name, raw in equations.items() if type(raw) is dict]:
            with located(f"equation {name}"):
                equations[name] = as_table(equations[name])
        if coupling is not None or ConditionalTable in map(type, equations.values()):
            self._hold(CausalModel(noise, equations, roles), coupling)
        else:
            super().__init__(noise, equations, roles)

    def _hold(self, network: CausalModel, coupling: str | None) -> Self:
        if coupling is not None and (not isinstance(coupling, str) or coupling not in COUPLINGS):
            raise unknown("coupling", coupling, COUPLINGS)
        if not (tables := tables_of(network)) and coupling is not None:
            raise _nothing_to_couple()
        for name, table in tables.items():
            if name not in network.domains:
                raise CfinvError(f"equation {name}: a conditional table needs finite parents")
            if coupling == "monotone" and table.is_symbolic:
                raise CfinvError(f"equation {name}: the monotone coupling needs numbers, not symbols")
        if tables:
            self.network, self.coupling = network, coupling
            vars(self).update({key: part for key, part in vars(network).items() if key not in _WITH_NOISE})
        else:
            vars(self).update(vars(network))
        return self

    def _holding(self, network: CausalModel, coupling: str | None) -> Self:
        return type(self).__new__(type(self))._hold(network, coupling)

    if not TYPE_CHECKING:  # which would then accept any misspelt attribute

        def __getattr__(self, name: str) -> Any:
            if self.network is None or name not in _WITH_NOISE:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            if self.coupling is not None:
                self.__dict__ = vars(_with_explicit_noise(self.network, self.coupling)) | vars(self)
                return vars(self)[name]
            if name == "mechanisms":
                raise no_coupling("this needs the noise behind the model's tables")
            return vars(self.network)[name]

    def with_coupling(self, coupling: str) -> Self:
        """The same conditional probability tables under another coupling.

        Args:
            coupling: "monotone" or "independent".

        Returns:
            The copy.
        """
        if self.network is None:
            raise _nothing_to_couple()
        return self._holding(self.network, coupling)

    def explicit(self) -> Self:
        """The model with noise and deterministic equations in place of its tables."""
        if self.network is None:
            return self
        mechanisms, model = self.mechanisms, copy.copy(self)
        model.network, model.coupling, model.mechanisms = None, None, mechanisms
        return model

    @property
    def is_finite(self) -> bool:
        return self.network.is_finite if self.network else super().is_finite

    @property
    def is_symbolic(self) -> bool:
        if self.network is None:
            return super().is_symbolic
        return self.network.is_symbolic or any(each.is_symbolic for each in tables_of(self.network).values())

    def values(self, name: str) -> tuple[Value, ...]:
        """The values that a finite variable can take, under any intervention on its parents."""
        if self.network and not str(name).startswith(NOISE_PREFIX):
            return self.network.values(name)
        return super().values(name)

    def replace(
        self,
        *,
        noise: Mapping[str, Any] | None = None,
        equations: Mapping[str, Any] | None = None,
        selection: Any = _UNCHANGED,
    ) -> Self:
        if self.network is None:
            return super().replace(noise=noise, equations=equations, selection=selection)
        if any(str(name).startswith(NOISE_PREFIX) for name in noise or ()):
            return self.explicit().replace(noise=noise, equations=equations, selection=selection)
        equations = {name: as_table(raw) for name, raw in (equations or {}).items()}
        network = self.network.replace(noise=noise, equations=equations, selection=selection)
        return self._holding(network, self.coupling if tables_of(network) else None)

    replace.__doc__ = CausalModel.replace.__doc__

    def rational(self) -> Self:
        """The same model with each float replaced by the simple fraction that it stands for."""
        if self.network is None:
            return super().rational()
        tables = {name: table.rational() for name, table in tables_of(self.network).items()}
        return self._holding(self.network.replace(equations=tables).rational(), self.coupling)

    def __repr__(self) -> str:
        if self.network is None:
            return super().__repr__()
        return f"{repr(self.network).removesuffix(')')}, coupling={self.coupling!r})"


def _nothing_to_couple() -> CfinvError:
    return CfinvError(
        f"{option('coupling')} concerns conditional probability tables, and this model has none: its "
        "equations determine its counterfactuals"
    )


def _with_explicit_noise(network: CausalModel, coupling: str) -> CausalModel:
    noise, equations = dict(network.noise), dict(network.equations)
    for name, mechanism in network.mechanisms.items():
        if isinstance(mechanism, RandomMechanism):
            with located(f"equation {name}"):
                own, equations[name] = COUPLINGS[coupling](name, mechanism, network.values)
                if taken := own.keys() & network.order.keys():
                    raise CfinvError(f"its noise is named {min(taken)}, as another variable is")
            noise |= own
    return CausalModel(noise, equations, network.roles)

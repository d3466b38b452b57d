"""Which graph of Figure 1 a model's equations have.

An edge counts only if the parent can change the child. The input counts as a whole, so edges among its
parts are free, and a Y or Z listed in the input stands for a copy. An edge from Y to Z is confounding by Y.
"""

from collections.abc import Iterable
from functools import cached_property

from cfinv.errors import listed
from scm.model import SCM
from scm.theory.laws import Witness

SELECTED = Witness("the training data are selected")


class Shape:
    """What a model's graph shows. Each check gives a witness of what its name says, or None."""

    def __init__(self, model: SCM) -> None:
        self._model = model
        self._roles = model.required_roles()
        self._z = set(self._roles.z_names)
        self._y_and_z = {self._roles.y, *self._z}
        self._parents: dict[str, set[str]] = {}

    def ancestors(self, names: Iterable[str], stop: Iterable[str] = ()) -> set[str]:
        """``names`` and their ancestors, without looking behind the variables in ``stop``."""
        found, waiting, stop = set(), list(names), set(stop)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                if name not in stop:
                    waiting.extend(self._used_parents(name))
        return found

    def _used_parents(self, name: str) -> set[str]:
        if name not in self._parents:
            mechanism = self._model.mechanisms.get(name)
            self._parents[name] = mechanism.used_parents() if mechanism else set(self._model.parents(name))
        return self._parents[name]

    def _shared(self, first: set[str], second: set[str]) -> str | None:
        """The latest common variable, which is the one that a reader would name."""
        return max(first & second, key=self._model.order.__getitem__, default=None)

    @cached_property
    def _input_causes(self) -> set[str]:
        """The input and what feeds it, other than Y, Z and what lies behind them."""
        return self.ancestors(self._roles.x, stop=self._y_and_z) - self._y_and_z

    def _leak(self, others: set[str], name: str) -> Witness | None:
        """The input and its own causes must be apart from ``others``, the causes of ``name``."""
        shared = self._shared(self._input_causes, others)
        if shared is None:
            return None
        if shared == name:
            return Witness(f"{name} feeds the input directly")
        return Witness(f"{shared} affects {'' if shared in self._roles.x else 'both the input and '}{name}")

    @cached_property
    def _leak_to_z_confounder_or_selection(self) -> Witness | None:
        names = filter(None, (*self._roles.z_names, self._roles.confounder))
        leaks = filter(None, (self._leak(self.ancestors([name]), name) for name in names))
        return next(leaks, None) or self.other_selection()

    def _z_among(self, causes: set[str], how: str = "") -> Witness | None:
        z = self._shared(self._z, causes)
        return None if z is None else Witness(f"{z} affects {self._roles.y}{how}")

    def not_anti_causal(self) -> Witness | None:
        y = self._roles.y
        causes = self.ancestors([y])
        return self._z_among(causes) or self._leak(causes, y) or self._leak_to_z_confounder_or_selection

    def not_causal(self) -> Witness | None:
        x, y = self._roles.x, self._roles.y
        if y in self.ancestors(x, stop=self._z):
            return Witness(f"{y} affects the input")
        other_label_causes = self.ancestors([y], stop=x) - set(x)
        return (
            self._z_among(other_label_causes, " other than through the input")
            or self._leak_to_z_confounder_or_selection
            or self._leak(other_label_causes, y)
        )

    def confounding(self) -> Witness | None:
        """A common cause of Y and Z, declared or not."""
        y, z = self._roles.y, self._roles.z_label
        shared = self._shared(self.ancestors([y], stop=self._z) - self._z, self.ancestors(self._z))
        if shared is None:
            return None
        return Witness(f"{y} affects {z}" if shared == y else f"{shared} affects both {y} and {z}")

    def path_between(self) -> Witness | None:
        """An open path between Y and Z, before selection."""
        return self._z_among(self.ancestors([self._roles.y])) or self.confounding()

    def selection(self) -> Witness | None:
        if name := self._model.selection_variable:
            return SELECTED if self.ancestors([name]) & self.ancestors(self._roles.names) else None
        return SELECTED if len(set((self._model.selection or {}).values())) > 1 else None

    def other_selection(self) -> Witness | None:
        """Both graphs select on Y and Z alone."""
        causes = self.ancestors(self._model.selected_on, stop=self._y_and_z) - self._y_and_z
        shared = self._shared(causes, self.ancestors(self._roles.names))
        return None if shared is None else Witness(f"selection depends on {shared}, and not only on Y and Z")

    def z_reaches_input(self) -> bool:
        return bool(self._z & self.ancestors(self._roles.x))

    def vacuity(self) -> str:
        """What to say where Z changes no input."""
        z = self._roles.z_label
        sentence = f"Invariance is vacuous: {z} changes no input, so every predictor is invariant."
        parents = [name for each in self._roles.z_names for name in self._model.parents(each)]
        if feeding := [name for name in parents if name in self._input_causes]:
            sentence += f" Setting {z} leaves its causes alone; to ignore {listed(feeding)}, list them as z."
        return sentence

    @property
    def graphs(self) -> tuple[str, ...]:
        """Both graphs fit when no edge joins the input and the label."""
        reasons = {"anti-causal": self.not_anti_causal(), "causal": self.not_causal()}
        return tuple(graph for graph, reason in reasons.items() if reason is None)

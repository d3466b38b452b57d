"""The twin network of a query: one copy of a variable for each world in which it can differ."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scm.core.lookup_tables import Mechanism
from scm.core.model import CausalModel
from scm.core.values import Value, Variable


@dataclass(slots=True)
class Node:
    """Noise (``table`` is None), or a table with one axis for each parent node."""

    size: int
    position: int  # in the model's causal order
    parents: tuple[int, ...] = ()
    table: np.ndarray | None = None
    noise: str | None = None


class Fixed(NamedTuple):
    """A variable that has one code whatever the noise."""

    code: int


class Twin:
    """Builds only the ancestors of what is asked for, and merges nodes that compute the same function.

    So whatever an intervention cannot reach is shared between worlds.
    """

    def __init__(self, model: CausalModel) -> None:
        self.model = model
        self.nodes: list[Node] = []
        self._by_content: dict[object, int] = {}
        self._worlds: dict[tuple[tuple[str, Value], ...], dict[str, int | Fixed]] = {}

    def variable(self, variable: Variable) -> int | Fixed:
        """The node of a variable in its world."""
        model = self.model
        model.values(variable.name)
        if variable.world not in self._worlds:
            self._worlds[variable.world] = {name: Fixed(model.code(name, to)) for name, to in variable.world}
        known = self._worlds[variable.world]
        needed, waiting = set(), [variable.name]
        while waiting:
            name = waiting.pop()
            if name not in known and name not in needed:
                needed.add(name)
                waiting += model.parents(name)
        for name in sorted(needed, key=model.order.__getitem__):
            position = model.order[name]
            if name in model.mechanisms:
                known[name] = self.mechanism(model.mechanisms[name], known, position)
            else:
                known[name] = self._intern(name, Node(len(model.domains[name]), position, noise=name))
        return known[variable.name]

    def mechanism(
        self, mechanism: Mechanism, world: dict[str, int | Fixed] | None = None, position: int = 0
    ) -> int | Fixed:
        """The node of an equation within ``world``, or of an event, whose variables carry their worlds."""
        sources = [
            self.mechanism(source, world, position)
            if isinstance(source, Mechanism)
            else (self.variable(source) if world is None else world[source.name])
            for source in mechanism.inputs
        ]
        table = mechanism.table
        parents = tuple([source for source in sources if not isinstance(source, Fixed)])
        if len(parents) < len(sources):
            table = table[tuple([s.code if isinstance(s, Fixed) else slice(None) for s in sources])]
        if len(set(parents)) < len(parents):  # the same node twice: keep the diagonal
            listed, parents = parents, tuple(dict.fromkeys(parents))
            table = np.einsum(table, [parents.index(parent) for parent in listed], list(range(len(parents))))
        content = table.tobytes()
        if content == content[: table.itemsize] * table.size:
            return Fixed(int(table.flat[0]))
        if world is None:
            position = max(self.nodes[parent].position for parent in parents)
        size = len(mechanism.values)
        return self._intern((parents, size, content), Node(size, position, parents, table.astype(np.intp)))

    def _intern(self, content: object, node: Node) -> int:
        index = self._by_content.setdefault(content, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def ancestors(self, wanted: set[int]) -> list[int]:
        """``wanted`` and their ancestors, parents first, with the worlds interleaved."""
        found = set(wanted)
        for index in reversed(range(len(self.nodes))):
            if index in found:
                found.update(self.nodes[index].parents)
        return sorted(found, key=lambda index: (self.nodes[index].position, index))

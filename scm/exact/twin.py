"""The twin network of a query: one copy of a variable for each world in which it can differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cfinv.errors import CfinvError, listed, located, unknown
from scm.core.conditional_tables import RandomMechanism
from scm.core.couplings import no_coupling
from scm.core.expressions import Constant, Operation, Term, renamed, variables
from scm.core.interpreter import number
from scm.core.lookup_tables import Mechanism, code_type, tabulate_term
from scm.core.model import CausalModel
from scm.core.values import Value, Variable, in_order


@dataclass(slots=True)
class Node:
    """Noise (``table`` is None), or a table with one axis for each parent node.

    The table gives the node's code, or with ``random`` the row from which the code is drawn.
    """

    size: int
    position: int  # in the model's causal order
    parents: tuple[int, ...] = ()
    table: np.ndarray | None = None
    noise: str | None = None
    random: RandomMechanism | None = None


class Fixed(NamedTuple):
    """A variable that has one code whatever the noise."""

    code: int


class Coded(NamedTuple):
    """A node, with the value of each of its codes."""

    node: int | Fixed
    values: tuple[Value, ...]


class Twin:
    """Builds only the ancestors of what is asked for, and merges nodes that compute the same function.

    So whatever an intervention cannot reach is shared between worlds. An intervention may give a variable
    values beyond its own, and its descendants are then tabulated afresh in that world.
    """

    def __init__(self, model: CausalModel, coupling: str | None = None) -> None:
        self.model, self.coupling = model, coupling
        self._by_parents: dict[object, int | Fixed] = {}
        self._first_copies: dict[str, int] = {}
        self.nodes: list[Node] = []
        self._by_content: dict[object, int] = {}
        #: By world: each variable's node, and the values of those that have more there than in the model.
        self._worlds: dict[object, tuple[dict[str, int | Fixed], dict[str, tuple[Value, ...]]]] = {}

    def term(self, term: Term) -> Coded:
        """The node of a variable in its world, or a new one for an expression."""
        if isinstance(term, Variable):
            return self._variable(term)
        slots = {variable: Variable(str(variable)) for variable in variables(term)}
        coded = {slot.name: self._variable(variable) for variable, slot in slots.items()}
        mechanism = tabulate_term(renamed(term, slots), lambda name: coded[name].values)
        nodes = {name: each.node for name, each in coded.items()}
        return Coded(self.mechanism(mechanism, nodes), mechanism.values)

    def event(self, term: Term) -> tuple[int | Fixed, list[int]]:
        """The node of something that is true or false, and the codes at which it is true."""
        match term:
            case Operation("==", (Variable() as variable, Constant(value))):
                node, values = self._variable(variable)
                if value in values:
                    return node, [values.index(value)]
            case Operation("==" | "!=", (Variable(name), Variable(word))) if word not in self.model.order:
                if word in self.model.values(name):
                    raise CfinvError(f"a named value needs quotes: compare {name} with {word!r}")
        node, values = self.term(term)
        if others := [value for value in map(number, values) if value not in (0, 1)]:
            raise CfinvError(
                f"an event must be true or false, but this one, or a part, can be {listed(others)}; "
                "compare it, as in '... > 0', or ask for its mean with expectation()"
            )
        return node, [code for code, value in enumerate(values) if value]

    def selection(self) -> tuple[int | Fixed, int]:
        """The node whose code is a unit's entry in the selection table, and the number of entries."""
        inputs = tuple(map(Variable, self.model.selected_on))
        coded = {variable.name: self._variable(variable) for variable in inputs}
        shape = [len(each.values) for each in coded.values()]
        cells: np.ndarray = np.arange(size := math.prod(shape), dtype=code_type(size))
        mechanism = Mechanism(inputs, cells.reshape(shape), tuple(range(size)))
        return self.mechanism(mechanism, {name: each.node for name, each in coded.items()}), size

    def _variable(self, variable: Variable) -> Coded:
        model = self.model
        values = model.values(variable.name)
        if variable.world not in self._worlds:
            settings = {name: self._setting(name, to) for name, to in variable.world}
            self._worlds[variable.world] = (
                {name: to.node for name, to in settings.items()},
                {name: to.values for name, to in settings.items() if to.values != model.domains[name]},
            )
        known, wider = self._worlds[variable.world]
        needed: dict[str, tuple[str, ...]] = {}
        waiting = [variable.name]
        while waiting:
            name = waiting.pop()
            if name not in known and name not in needed:
                needed[name] = model.parents(name)
                waiting += needed[name]
        for name in sorted(needed, key=model.order.__getitem__):
            if wider:
                known[name] = self._place(name, known, wider)
                continue
            # Where a variable has the same parents as in another world, it is the same node.
            if (key := (name, *map(known.__getitem__, needed[name]))) not in self._by_parents:
                self._by_parents[key] = self._place(name, known, wider)
            known[name] = self._by_parents[key]
        return Coded(known[variable.name], wider.get(variable.name, values))

    def _place(
        self, name: str, known: Mapping[str, int | Fixed], wider: dict[str, tuple[Value, ...]]
    ) -> int | Fixed:
        """The node of a variable whose parents have theirs."""
        model, position = self.model, self.model.order[name]
        mechanism = model.mechanisms.get(name)
        if mechanism is None:
            return self._intern(name, Node(len(model.domains[name]), position, noise=name))
        if wider and (beyond := wider.keys() & model.parents(name)):
            with located(f"equation {name}, under an intervention that gives {min(beyond)} new values"):
                mechanism = model.equations[name].mechanism(lambda each: wider.get(each, model.domains[each]))
            if mechanism.values != model.domains[name]:
                wider[name] = mechanism.values
        if isinstance(mechanism, RandomMechanism):
            return self._random(name, mechanism, known)
        return self.mechanism(mechanism, known, position)

    def _random(self, name: str, mechanism: RandomMechanism, known: Mapping[str, int | Fixed]) -> int | Fixed:
        """A copy of a variable that has a conditional table. It takes a coupling to join two."""
        parents, rows = _sliced(mechanism.table, [known[parent] for parent in mechanism.source.parents])
        size, position = len(mechanism.values), self.model.order[name]
        if (codes := mechanism.certain_codes(rows)) is not None:
            return self._function(parents, codes, size, position)
        shared: Any = self.model.mechanisms[name]  # in a world of new values, only the rows differ
        node = Node(size, self._after(parents, position), parents, rows, random=shared)
        index = self._intern((name, parents, rows.tobytes()), node)
        if self.coupling is None and self._first_copies.setdefault(name, index) != index:
            raise no_coupling(f"the question joins the values of {name} in two worlds")
        return index

    def _setting(self, name: str, to: Any) -> Coded:
        """What ``name`` is set to, coded by its own values and any new numbers."""
        own = self.model.values(name)
        if isinstance(to, Variable) and to.name in own and to.name not in self.model.order:
            raise CfinvError(f"a named value needs quotes: write {name}={to.name!r}")
        node, values = self.term(to) if isinstance(to, Variable | Operation) else Coded(Fixed(0), (to,))
        for value in (new := [value for value in values if value not in own]):
            if isinstance(value, str) or isinstance(own[0], str):  # a new name is a slip of the pen
                raise unknown(f"value of {name}", value, own)
        wanted = in_order([*own, *new]) if new else own
        if isinstance(node, Fixed):
            return Coded(Fixed(wanted.index(values[node.code])), wanted)
        if values != wanted:
            codes: np.ndarray = np.array(list(map(wanted.index, values)), dtype=code_type(len(wanted)))
            node = self.mechanism(Mechanism((Variable(name),), codes, wanted), {name: node})
        return Coded(node, wanted)

    def mechanism(
        self, mechanism: Mechanism, world: Mapping[str, int | Fixed], position: int = 0
    ) -> int | Fixed:
        """The node of a table, given the nodes of the variables that it reads."""
        sources = [
            self.mechanism(source, world, position) if isinstance(source, Mechanism) else world[source.name]
            for source in mechanism.inputs
        ]
        return self._function(*_sliced(mechanism.table, sources), len(mechanism.values), position)

    def _function(self, parents: tuple[int, ...], table: np.ndarray, size: int, position: int) -> int | Fixed:
        content = table.tobytes()
        if content == content[: table.itemsize] * table.size:
            return Fixed(int(table.flat[0]))
        node = Node(size, self._after(parents, position), parents, table.astype(np.intp))
        return self._intern((parents, size, content), node)

    def _after(self, parents: tuple[int, ...], position: int) -> int:
        """A nested world can give a node a parent from later in the model's order."""
        for parent in parents:
            position = max(position, self.nodes[parent].position)
        return position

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


def _sliced(table: np.ndarray, sources: list[int | Fixed]) -> tuple[tuple[int, ...], np.ndarray]:
    """The distinct nodes among the sources of a table's axes, and the table with an axis for each."""
    parents = tuple([source for source in sources if not isinstance(source, Fixed)])
    if len(parents) < len(sources):
        table = table[(*[s.code if isinstance(s, Fixed) else slice(None) for s in sources], ...)]
    if len(set(parents)) < len(parents):  # the same node twice: keep the diagonal
        axes, parents = parents, tuple(dict.fromkeys(parents))
        table = np.einsum(table, [parents.index(parent) for parent in axes], list(range(len(parents))))
    return parents, table

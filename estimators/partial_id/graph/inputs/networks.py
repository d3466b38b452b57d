"""A Bayesian network as a diagram whose tables are known, and whose coupling is not."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from cfinv.errors import CfinvError
from cfinv.levels import Levels
from estimators.partial_id.graph.diagram import Diagram
from estimators.partial_id.graph.inputs.reading import in_given_order, node
from estimators.partial_id.graph.polynomials import ONE, Observation, Pattern, product_of
from scm.core.conditional_tables import RandomMechanism
from scm.core.graph_syntax import is_graph_source
from scm.core.networks import CoupledModel


def is_network(source: object) -> bool:
    """Whether ``source`` is a model or its file, as opposed to a bare graph."""
    if isinstance(source, str | os.PathLike) and not is_graph_source(source):
        return bool({".bif", ".toml", ".json"} & {suffix.lower() for suffix in Path(source).suffixes})
    return isinstance(source, CoupledModel)


def network_diagram(source: Any, order: Mapping[str, Sequence[object]]) -> Diagram:
    """Any coupling that the model names is set aside. Levels that have an order are coded from the lowest."""
    from scm.examples.catalogue import file_or_example

    model = file_or_example(source)
    if model.network is None:
        raise CfinvError(
            "the model has no conditional probability tables, so its equations determine its "
            "counterfactuals; ask it with query or causation"
        )
    if not model.is_finite or model.is_symbolic or model.selection:
        raise CfinvError(
            "bounds need a network of finite variables, with numbers in its tables and no selection"
        )
    network: Any = model.rational().network
    given = {node(network.domains, name): own for name, own in order.items()}
    places, levels = {}, {}  # the network's own code of each level, and the levels' names
    for name in network.order:
        names = tuple(map(str, network.domains[name]))
        own = in_given_order(Levels(name, Levels.of(()).codes, names), given.get(name))
        ranked = (
            own.names
            if own.numbers is None
            else [each for _, each in sorted(zip(own.numbers, own.names, strict=True))]
        )
        places[name], levels[name] = list(map(names.index, ranked)), replace(own, names=tuple(ranked))

    @functools.cache
    def laws(name: str, codes: tuple[int, ...]) -> list[Fraction]:
        codes = tuple(places[parent][code] for parent, code in zip(network.parents(name), codes, strict=True))
        if name in network.noise:
            law = network.noise[name].probabilities
        elif isinstance(mechanism := network.mechanisms[name], RandomMechanism):
            law = mechanism.by_code(mechanism.source.probabilities[[mechanism.table[codes]]])[0]
        else:
            code = int(mechanism.lookup(dict(zip(network.parents(name), codes, strict=True))))
            law = [int(each == code) for each in range(len(mechanism.values))]
        return [Fraction(law[place]) for place in places[name]]

    values = {name: tuple(network.domains[name][place] for place in own) for name, own in places.items()}
    return Diagram(levels, values, {name: network.parents(name) for name in network.order}, laws=laws)


def network_observations(diagram: Diagram, patterns: Iterable[Pattern]) -> Iterator[Observation]:
    """The rows of the tables that ``patterns`` draw from."""
    assert diagram.laws
    for setting in dict.fromkeys(setting for pattern in patterns for setting, _ in pattern):
        for code, share in enumerate(diagram.laws(*setting)):
            yield Observation(
                product_of(((setting, code),)), ONE, share, share, share, known_base=Fraction(1)
            )

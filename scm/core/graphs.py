"""Causal graphs, and d-separation that accounts for selection."""

from collections.abc import Iterable

import networkx as nx

from cfinv.errors import unknown
from scm.core.model import CausalModel


def causal_graph(model: CausalModel) -> nx.DiGraph:
    """Nodes carry ``noise``; the one that stands for selection carries ``selected``."""
    graph = nx.DiGraph()
    graph.add_nodes_from((name, {"noise": name in model.noise}) for name in model.order)
    graph.add_edges_from((parent, name) for name in model.order for parent in model.parents(name))
    if model.selection_variable:
        graph.nodes[model.selection_variable]["selected"] = True
    elif len(set((model.selection or {}).values())) > 1:
        name = "S"
        while name in graph:
            name += "'"
        graph.add_node(name, noise=False, selected=True)
        graph.add_edges_from((parent, name) for parent in model.selected_on)
    return graph


def node_set(graph: nx.DiGraph, names: str | Iterable[str]) -> set[str]:
    """One name or several, each checked to be in the graph."""
    nodes = [names] if isinstance(names, str) else list(names)
    for name in nodes:
        if name not in graph:
            raise unknown("variable", name, graph)
    return set(nodes)


def selected_nodes(graph: nx.DiGraph) -> set[str]:
    return {name for name, selected in graph.nodes(data="selected") if selected}


def d_separated(
    graph: nx.DiGraph,
    first: str | Iterable[str],
    second: str | Iterable[str],
    given: str | Iterable[str],
    selected: bool,
) -> bool:
    """With ``selected``, the nodes that are selected on count as given. A given variable is a constant."""
    conditioned = node_set(graph, given) | (selected_nodes(graph) if selected else set())
    left, right = node_set(graph, first) - conditioned, node_set(graph, second) - conditioned
    return not left & right and nx.is_d_separator(graph, left, right, conditioned)

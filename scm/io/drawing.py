"""Pictures of causal graphs."""

import math
import re
import statistics
import textwrap
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from cfinv.report.plotting import BLUE, GREY, ORANGE, RED, SKY, Figure, plain, subplots
from cfinv.report.views import show
from cfinv.structure import Structure
from scm.core.graph_syntax import parse_graph
from scm.core.graphs import causal_graph, selected_nodes
from scm.core.model import CausalModel
from scm.core.roles import Roles

_COLUMN_WIDTH = 2.0
_LETTERS_A_LINE = 18
_TYPICAL_EDGES = {
    Structure.ANTI_CAUSAL: "U -> Y -> W, U -> Z -> A, Y -> B, Z -> B, Y -> S, Z -> S",
    Structure.CAUSAL_CONFOUNDED: "U -> Y, U -> Z -> A, W -> Y, Z -> B -> Y",
    Structure.CAUSAL_SELECTED: "W -> Y -> S, Z -> S, Z -> A",
}
_STYLES: dict[str, dict[str, Any]] = {
    "label": {"facecolor": "#FFFFFF", "edgecolor": "black", "linewidth": 2.2},
    "attribute": {"facecolor": "#FFFFFF", "edgecolor": RED, "linewidth": 2.2},
    "unaffected input": {"facecolor": SKY, "edgecolor": BLUE},
    "affected input": {"facecolor": ORANGE, "edgecolor": RED},
    "affected": {"facecolor": "#FFFFFF", "edgecolor": ORANGE},
    "unobserved": {"facecolor": "#FFFFFF", "edgecolor": GREY, "linestyle": "--"},
    "cause": {"facecolor": "#FFFFFF", "edgecolor": RED, "linewidth": 2.2},
    "effect": {"facecolor": SKY, "edgecolor": BLUE},
    "set": {"facecolor": "#FFFFFF", "edgecolor": RED, "linewidth": 2.2},
    "asked about": {"facecolor": SKY, "edgecolor": BLUE},
    "selected on": {"facecolor": "#CCCCCC", "edgecolor": "black"},
}
_PLAIN = {"facecolor": "#FFFFFF", "edgecolor": "black"}
_MEANINGS = {
    "label": "what is predicted",
    "attribute": "what predictions should ignore",
    "unaffected input": "the attribute cannot reach it",
    "affected input": "the attribute changes it (spurious)",
    "affected": "the attribute changes it",
    "unobserved": "not measured",
    "cause": "what is changed",
    "effect": "what may change with it",
    "set": "the question intervenes on it",
    "asked about": "the question concerns its value",
    "selected on": "decides which units are in the data",
}


def plot_graph(source: CausalModel | Structure | nx.DiGraph) -> Figure:
    """Draw a causal graph, with causes on the left.

    Args:
        source: A model, a structure or a graph. A model with roles is drawn without the noise that feeds
            only one variable.

    Returns:
        The matplotlib figure.
    """
    return plot_marked_graph(source, {})


def plot_marked_graph(source: CausalModel | Structure | nx.DiGraph, marks: Mapping[str, str]) -> Figure:
    """``plot_graph``, in which the nodes that have no role say what part they play in a question."""
    from matplotlib.patches import Patch

    title = f"Causal graph assumed: {source}" if isinstance(source, Structure) else "Causal graph"
    title += "\n(arrows lead from cause to effect)"
    graph, roles = _graph_and_roles(source)
    kinds = {name: kind or marks.get(name, "") for name, kind in _kinds(graph, roles).items()}
    places = _layers(graph)
    width, height = np.ptp(list(places.values()), axis=0)
    inches = min(max(5, 0.85 * width + 1.7), 30)
    columns = 1 if inches < 7 else 2  # of the legend
    lines = len(_STYLES.keys() & kinds.values()) / columns
    figure, axes = subplots(size=(inches, min(0.85 * height + 1.8 + 0.2 * lines, 30)))
    boxes = {}
    for name, place in places.items():
        style = {"boxstyle": "round,pad=0.4", **_STYLES.get(kinds[name], _PLAIN)}
        words = _node_name(name) + f"\n({kinds[name]})" * bool(kinds[name])
        boxes[name] = axes.text(*place, words, ha="center", va="center", size=9, bbox=style).get_bbox_patch()
    for parent, child in graph.edges:
        bend = _clear_bend(places[parent], places[child], np.array(list(places.values())))
        arrow = {"arrowstyle": "-|>", "color": "#333333", "connectionstyle": f"arc3,rad={bend}"}
        ends = {"patchA": boxes[parent], "patchB": boxes[child]}
        axes.annotate("", places[child], places[parent], arrowprops=arrow | ends)
    reach = height / 2 + 0.7
    axes.set(xlim=(-0.9, width + 0.9), ylim=(-reach, reach), aspect="equal")
    figure.suptitle(title)
    axes.axis("off")
    shown = [
        Patch(label=f"{kind}: {_MEANINGS[kind]}", **style)
        for kind, style in _STYLES.items()
        if kind in map(kinds.get, graph)
    ]
    if shown:
        figure.legend(
            handles=shown, loc="outside lower center", ncols=columns, frameon=False, fontsize="small"
        )
    return figure


def _node_name(name: str) -> str:
    """A long name is broken into lines, so that it keeps to its column."""
    words = re.split("(?<=[_ ])", show(name))
    lines = [""]
    for word in (
        part for each in words for part in textwrap.wrap(each, _LETTERS_A_LINE, drop_whitespace=False)
    ):
        if len(lines[-1] + word) > _LETTERS_A_LINE:
            lines.append("")
        lines[-1] += word
    return "\n".join(plain(line.strip()) for line in lines)


def _graph_and_roles(source: CausalModel | Structure | nx.DiGraph) -> tuple[nx.DiGraph, Roles | None]:
    if isinstance(source, Structure):
        graph = parse_graph(_TYPICAL_EDGES[source])
        nx.set_node_attributes(graph, {"S": True}, "selected")
        return graph, Roles(["W", "A", "B"], "Y", "Z")
    if not isinstance(source, CausalModel):
        return source, None
    source = getattr(source, "network", None) or source  # as written, without the noise of a coupling
    graph = causal_graph(source)
    if roles := source.roles:
        named = {*roles.names, *source.selected_on}
        graph.remove_nodes_from([n for n in source.noise if n not in named and graph.out_degree(n) < 2])
    return graph, roles


def _kinds(graph: nx.DiGraph, roles: Roles | None) -> dict[str, str]:
    kinds = {name: "unobserved" * bool(roles or graph.nodes[name].get("latent")) for name in graph}
    if roles:
        affected = set().union(*(nx.descendants(graph, z) for z in roles.z_names))
        for x in roles.x:
            kinds[x] = "affected input" if x in affected else "unaffected input"
        kinds |= {roles.y: "label"} | dict.fromkeys(roles.z_names, "attribute")
    return kinds | dict.fromkeys(selected_nodes(graph), "selected on") | nx.get_node_attributes(graph, "kind")


def _layers(graph: nx.DiGraph) -> dict[str, tuple[float, float]]:
    """Each generation is a column, sorted by its parents' heights to keep edges from crossing."""
    columns = {name: i for i, names in enumerate(nx.topological_generations(graph)) for name in names}
    for root in [name for name in graph if columns[name] == 0 and graph.out_degree(name)]:
        columns[root] = min(map(columns.__getitem__, graph.succ[root])) - 1
    places: dict[str, tuple[float, float]] = {}

    def parents_height(name: str) -> float:
        return statistics.fmean([places[parent][1] for parent in graph.pred[name]] or [math.inf])

    for column, names in sorted(nx.utils.groups(columns).items()):
        for row, name in enumerate(sorted(sorted(names), key=parents_height)):
            places[name] = (_COLUMN_WIDTH * column, row - (len(names) - 1) / 2)
    return places


def _clear_bend(start: tuple[float, float], end: tuple[float, float], nodes: np.ndarray) -> float:
    """The gentlest arc from ``start`` to ``end`` that stays clear of the other nodes."""
    first, last = np.array(start), np.array(end)
    others = nodes[(nodes != first).any(axis=1) & (nodes != last).any(axis=1)]
    along = np.linspace(0, 1, 40)[:, None]

    def clearance(bend: float) -> float:
        control = (first + last) / 2 + bend * (last - first)[::-1] * (1, -1)
        curve = (1 - along) ** 2 * first + 2 * along * (1 - along) * control + along**2 * last
        return float(np.linalg.norm(curve[:, None] - others, axis=-1).min(initial=0.4))

    return max((0.0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45), key=clearance)

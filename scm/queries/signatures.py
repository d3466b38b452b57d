"""The signatures of invariance that any causal graph implies, by d-separation."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import networkx as nx

from cfinv.errors import CfinvError, LimitError
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from scm.core.graphs import node_set, parse_edges, selected_nodes
from scm.model import SCM

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_OBSERVED = 14
_MOST_ROWS_SHOWN = 32


@dataclass(frozen=True)
class Signatures(Result):
    """For each of ``conditioning_sets``, every function of ``invariant`` is independent of Z given that set.

    The sets are in order of size, and ``minimal`` holds those with no valid proper subset.
    """

    conditioning_sets: list[list[str]]
    minimal: list[list[str]]
    z: str
    invariant: list[str]
    observed: list[str]
    selected: list[str]
    graph: nx.DiGraph = field(repr=False)

    basis = Basis.EXACT

    def view(self) -> View:
        predictor = f"f({', '.join(self.invariant)})"

        def sentence(given: list[str]) -> str:
            return f"{predictor} is independent of {self.z}" + (f" given {', '.join(given)}" if given else "")

        setting = (
            f"Observed: {', '.join(self.observed) or 'nothing'}. Selected on: "
            f"{', '.join(self.selected) or 'nothing'}."
        )
        rows = [
            (sentence(given), given in self.minimal) for given in self.conditioning_sets[:_MOST_ROWS_SHOWN]
        ]
        title = (
            f"The first {len(rows)} of {len(self.conditioning_sets):,}"
            if len(rows) < len(self.conditioning_sets)
            else ""
        )
        table = ReportTable(title, ["Signature", "Minimal"], rows)
        if not rows:
            warning = "A penalty on any of these dependences would also punish invariant predictors."
            return View(
                f"There is no signature: nothing observed separates {predictor} from {self.z}.",
                [setting, warning],
            )
        caution = "A signature is necessary for invariance, and not sufficient."
        return View(f"{sentence(self.minimal[0])}.", [table, f"{setting} {caution}"])

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            {"given": self.conditioning_sets, "minimal": [s in self.minimal for s in self.conditioning_sets]}
        )

    def plot(self) -> "Figure":
        from scm.io.drawing import plot_graph

        return plot_graph(self.graph)


def derive_signatures(
    source: SCM | nx.DiGraph | str,
    *,
    z: str | None = None,
    invariant: str | Iterable[str] | None = None,
    observed: str | Iterable[str] | None = None,
    selected: str | Iterable[str] = (),
) -> Signatures:
    """The sets of observed variables given which ``invariant`` is d-separated from ``z``, under selection.

    Args:
        source: a model, a graph, or edges as in "U -> Y -> W, U -> Z -> A". Roles give the defaults:
            Z, the inputs that Z cannot reach, the label as observed, and the selection.
        invariant: the features that an invariant predictor may use. Z must not affect them.
        observed: the variables that a signature may condition on.
        selected: the variables on whose value the data were selected.
    """
    graph = (
        source.graph
        if isinstance(source, SCM)
        else parse_edges(source)
        if isinstance(source, str)
        else source.copy()
    )
    if not graph.is_directed() or not nx.is_directed_acyclic_graph(graph):
        raise CfinvError("the graph must be directed and have no cycle")
    roles = source.roles if isinstance(source, SCM) else None
    z = z or (roles.z if roles else None)
    if z is None or (invariant is None and roles is None):
        raise CfinvError("say which variable is z, and which features are invariant")
    affected = node_set(graph, z) | nx.descendants(graph, z)
    if roles:
        invariant = [name for name in roles.x if name not in affected] if invariant is None else invariant
        observed = roles.y if observed is None else observed
    features = node_set(graph, invariant or ())
    if not features:
        raise CfinvError(
            f"{z} affects every input; name the invariant features, such as a latent part or its noise"
        )
    if features & affected:
        raise CfinvError(f"{z} affects {min(features & affected)}, so that is not an invariant feature")
    fixed = selected_nodes(graph) | node_set(graph, selected)
    if z in fixed:
        raise CfinvError(f"the data are selected on {z} itself, so it does not vary")
    candidates = sorted(node_set(graph, observed or ()) - fixed - {z})
    if len(candidates) > MOST_OBSERVED:
        raise LimitError(f"{len(candidates)} observed variables are more than the limit of {MOST_OBSERVED}")
    subsets = (
        set(subset)
        for size in range(len(candidates) + 1)
        for subset in itertools.combinations(candidates, size)
    )
    # Given all the features the predictor is constant, which tests nothing.
    valid = [
        s
        for s in subsets
        if (free := features - s - fixed) and nx.is_d_separator(graph, free, {z}, s | fixed)
    ]
    minimal: list[set[str]] = []
    for subset in valid:
        if not any(smaller < subset for smaller in minimal):
            minimal.append(subset)
    nx.set_node_attributes(graph, dict.fromkeys(fixed, True), "selected")
    nx.set_node_attributes(
        graph, dict.fromkeys(set(graph) - {z, *features, *candidates} - affected, True), "latent"
    )
    return Signatures(
        list(map(sorted, valid)),
        list(map(sorted, minimal)),
        z,
        sorted(features),
        candidates,
        sorted(fixed),
        graph,
    )

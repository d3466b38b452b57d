"""The signatures of invariance that any causal graph implies, by d-separation."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING

import networkx as nx

from cfinv.errors import CfinvError, LimitError
from cfinv.report.plotting import Figure
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from scm.core.graph_syntax import is_graph_source, read_graph
from scm.core.graphs import node_set, selected_nodes
from scm.examples.catalogue import ModelSource, file_or_example
from scm.io.display import numeric_frame

if TYPE_CHECKING:
    import pandas as pd

MOST_OBSERVED = 14
_MOST_ROWS_SHOWN = 32


@dataclass(frozen=True)
class Signatures(Result):
    """The conditional independences that every counterfactually invariant predictor has.

    Attributes:
        conditioning_sets: The sets given which every function of ``invariant`` is independent of Z, by size.
        minimal: Those with no valid proper subset.
        z: The variable that predictions should ignore, or a list if there are several.
        invariant: The features that an invariant predictor may use.
        observed: The variables that a signature may condition on.
        selected: The variables that the data were selected on.
        graph: The causal graph.
    """

    conditioning_sets: list[list[str]]
    minimal: list[list[str]]
    z: str | list[str]
    invariant: list[str]
    observed: list[str]
    selected: list[str]
    graph: nx.DiGraph = field(repr=False)

    basis = Basis.EXACT

    def view(self) -> View:
        predictor = f"f({', '.join(self.invariant)})"
        z = self.z if isinstance(self.z, str) else f"({', '.join(self.z)})"

        def sentence(given: list[str]) -> str:
            return f"{predictor} is independent of {z}" + (f" given {', '.join(given)}" if given else "")

        observed, selected = (", ".join(names) or "nothing" for names in (self.observed, self.selected))
        setting, sets = f"Observed: {observed}. Selected on: {selected}.", self.conditioning_sets
        if not sets:
            headline = f"There is no signature: nothing observed separates {predictor} from {z}."
            warning = "A penalty on any of these dependences would also punish invariant predictors."
            return View(headline, [setting, warning])
        rows = [(sentence(given), given in self.minimal) for given in sets[:_MOST_ROWS_SHOWN]]
        title = f"The first {len(rows)} of {len(sets):,}" if len(rows) < len(sets) else ""
        table = ReportTable(title, ["Signature", "Minimal"], rows)
        caution = "A signature is necessary for invariance, and not sufficient."
        return View(f"{sentence(self.minimal[0])}.", [table, f"{setting} {caution}"])

    def to_frame(self) -> "pd.DataFrame":
        rows = [(given, given in self.minimal) for given in self.conditioning_sets]
        return numeric_frame(rows, columns=["given", "minimal"])

    def plot(self) -> Figure:
        from scm.io.drawing import plot_graph

        return plot_graph(self.graph)


def derive_signatures(
    source: ModelSource | nx.DiGraph,
    *,
    z: str | Iterable[str] | None = None,
    invariant: str | Iterable[str] | None = None,
    observed: str | Iterable[str] | None = None,
    selected: str | Iterable[str] = (),
) -> Signatures:
    """Find by d-separation the conditional independences that invariance implies in a causal graph.

    A model's roles give the defaults: its Z, the inputs that Z cannot reach, its label and its selection.

    Args:
        source: A graph; edges, as in "U -> Y -> W, U -> Z -> A"; a dagitty graph or its file; or a model,
            its file or its name.
        z: The variable that predictions should ignore. With several, independence is of them jointly.
        invariant: The features that an invariant predictor may use. Z must not affect them.
        observed: The variables that a signature may condition on.
        selected: The variables on whose value the data were selected.

    Returns:
        The sets of observed variables given which ``invariant`` is d-separated from ``z``, under selection.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Theorem 3.2.
    """
    if is_graph_source(source):
        source = read_graph(source)
    model = None if isinstance(source, nx.Graph) else file_or_example(source)
    graph, roles = (model.graph, model.roles) if model else (nx.Graph.copy(source), None)
    if not nx.is_directed_acyclic_graph(graph):
        raise CfinvError("the graph must be directed and have no cycle")
    z = z or (roles.z if roles else None)
    if not z or (invariant is None and roles is None):
        raise CfinvError("say which variable is z, and which features are invariant")
    ignored = node_set(graph, z)
    affected = ignored.union(*(nx.descendants(graph, name) for name in ignored))
    z = " or ".join(sorted(ignored))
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
    if ignored & fixed:
        raise CfinvError(f"the data are selected on {min(ignored & fixed)} itself, so it does not vary")
    candidates = sorted(node_set(graph, observed or ()) - fixed - ignored)
    if hidden := [name for name in candidates if graph.nodes[name].get("latent")]:
        raise CfinvError(f"{hidden[0]} is marked as latent, so it cannot be observed")
    if len(candidates) > MOST_OBSERVED:
        raise LimitError(f"{len(candidates)} observed variables are more than the limit of {MOST_OBSERVED}")
    subsets = (set(each) for size in range(len(candidates) + 1) for each in combinations(candidates, size))
    # Given all the features the predictor is constant, which tests nothing.
    informative = (subset for subset in subsets if features - subset - fixed)
    valid = [s for s in informative if nx.is_d_separator(graph, features - s - fixed, ignored, s | fixed)]
    minimal: list[set[str]] = []
    for subset in valid:
        if not any(smaller < subset for smaller in minimal):
            minimal.append(subset)
    graph.add_nodes_from(fixed, selected=True)
    graph.add_nodes_from(set(graph) - {*features, *candidates} - affected, latent=True)
    sets, least = list(map(sorted, valid)), list(map(sorted, minimal))
    names = z if len(ignored) == 1 else sorted(ignored)
    return Signatures(sets, least, names, sorted(features), candidates, sorted(fixed), graph)

"""``bounds`` on a graph: from options to a result."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import networkx as nx

from cfinv.errors import CfinvError, option
from cfinv.report.plotting import Figure
from estimators.partial_id.data.inputs import Data
from estimators.partial_id.data.study import ComparedLevels
from estimators.partial_id.graph.assumption_text import graph_assumptions
from estimators.partial_id.graph.diagram import Diagram
from estimators.partial_id.graph.inputs.formulas import (
    CausalQuantity,
    causation_quantities,
    condition,
    query_quantity,
    reversals,
)
from estimators.partial_id.graph.inputs.networks import is_network, network_diagram
from estimators.partial_id.graph.inputs.observations import StudyTable
from estimators.partial_id.graph.inputs.reading import (
    GraphSpecification,
    graph_of,
    monotone_edges,
    named_nodes,
    node,
)
from estimators.partial_id.graph.solving import GraphSolver
from estimators.partial_id.linear.estimands import Question
from estimators.partial_id.results import Bounds, Inquiry
from estimators.partial_id.solving import Bound, confidence_level
from estimators.partial_id.specification import EXPERIMENTAL, GraphOptions, Specification
from scm.core.expressions import as_source, variable_name
from scm.core.graph_syntax import NAME_LETTERS

if TYPE_CHECKING:
    from scm.model import SCM

DEFAULT_SECONDS = 30.0


@dataclass(frozen=True)
class _GraphInquiry(Inquiry):
    solver: GraphSolver
    graph: nx.DiGraph

    def witness(self, quantity: str, is_upper: bool) -> "SCM":
        from estimators.partial_id.graph.witnesses import graph_witness

        return graph_witness(self.solver.types, self.solver.attaining(quantity, is_upper))

    def steps(self, confidence: float | None, final: dict[str, Bound]) -> dict[str, dict[str, Bound]]:
        return {"The graph and its data": final}

    def further_figures(self) -> list[Figure]:
        from scm.io.drawing import plot_marked_graph

        compared = (levels.column for levels in self.compared or ())
        return [plot_marked_graph(self.graph, dict(zip(compared, ("cause", "effect"), strict=False)))]


def graph_bounds(
    source: Any,
    sources: Mapping[str, Data],
    spec: Specification,
    names: tuple[str | None, str | None],
    question: Question,
    options: GraphOptions,
    confidence: float | None,
    limits: bool,
) -> Bounds:
    """``names`` are the cause and the effect, if the user gave them. ``question`` has no contrast yet."""
    tables: dict[str, StudyTable] = {}
    notes: list[str] = []
    if is_network(source):
        unused = [*sources, *(key for key in ("count", "weight") if getattr(spec, key))]
        unused += [key for key in options.given if key in ("unobserved", "randomised", "selected_share")]
        if unused:
            raise CfinvError(f"a Bayesian network holds its own tables, so drop {option(unused[0])}")
        diagram = network_diagram(source, options.order or {})
        graph = diagram.with_hidden_nodes(())
        cause, effect = _roles(graph, names, question, options, spec)
    else:
        graph = graph_of(source)
        cause, effect = _roles(graph, names, question, options, spec)
        reader = _reader(graph, sources, spec, (cause, effect), options)
        diagram, tables = reader.read(sources)
        notes = reader.notes(tables)
    ordered = [node(diagram.levels, name) for name in options.order or ()]
    signs = {1: options.increasing, -1: options.decreasing}
    diagram = replace(diagram, monotone=monotone_edges(graph, diagram, signs, ordered))

    quantities: dict[str, CausalQuantity] = {}
    impossible: list[CausalQuantity] = []
    pair = (cause, effect) if cause and effect else None
    if pair:
        is_needed = (question.event is None and options.query is None) or question.payoffs is not None
        contrast = _contrast(diagram, pair, spec, is_needed)
        question = replace(question, contrast=contrast)
        quantities |= causation_quantities(diagram, *pair, contrast, question.payoffs) if contrast else {}
        if contrast and not nx.has_path(graph, *pair):
            notes.append(
                f"The graph has no directed path from {cause} to {effect}, so the lack of an effect is an "
                "assumption, and not a finding."
            )
        if spec.monotone:
            diagram, impossible = _monotone(diagram, *pair, spec)
    given = None if question.given is None else condition(diagram, question.given, pair)
    if question.event is not None:
        quantities["event"] = CausalQuantity([condition(diagram, question.event, pair)], given)
    if options.query is not None:
        quantities["query"], is_event = query_quantity(diagram, options.query, given)
        question = replace(question, query=options.query, is_mean=not is_event)

    are_counts = bool(tables) and all(table.rows.are_counts for table in tables.values())
    level = confidence_level(confidence, limits, are_counts)
    solver = GraphSolver(
        diagram, list(tables.values()), quantities, impossible, level, options.seconds or DEFAULT_SECONDS
    )
    found: dict[str, Any] = solver.solve()
    compared = (diagram.levels[pair[0]], diagram.levels[pair[1]]) if pair else None
    units = {kind: round(table.rows.sizes.sum()) for kind, table in tables.items() if table.rows.are_counts}
    said = graph_assumptions(diagram, tables, spec, compared)
    merges = [note for levels in diagram.levels.values() for note in levels.notes]
    inquiry = _GraphInquiry(compared, question, are_counts, solver, graph, is_nearby=solver.is_nearby)
    return Bounds(inquiry, level, units, said, notes=(*solver.notes, *notes, *merges), **found)


def _roles(
    graph: nx.DiGraph,
    names: Sequence[str | None],
    question: Question,
    options: GraphOptions,
    spec: Specification,
) -> tuple[str | None, str | None]:
    """The cause and the effect, from the options or else from dagitty's marks."""
    roles: list[str | None] = []
    for name, mark in zip(names, ("exposure", "outcome"), strict=True):
        marked = [each for each, has_mark in graph.nodes(data=mark) if has_mark]
        roles.append(
            node(named_nodes(graph), name) if name is not None else marked[0] if len(marked) == 1 else None
        )
    cause, effect = roles
    both = f"{option('cause')} and {option('effect')}"
    if cause is not None and cause == effect:
        raise CfinvError(f"{both} are both {cause!r}")
    if not (cause and effect):
        if options.query is None and question.event is None:
            raise CfinvError(f"say what to bound, with {both}, or with {option('query')}")
        chosen = [key for key in ("treated", "untreated", "outcome") if getattr(spec, key) is not None]
        for keyword in chosen + ["monotone"] * spec.monotone + ["payoffs"] * (question.payoffs is not None):
            raise CfinvError(f"{option(keyword)} needs {both}")
    return cause, effect


def _reader(
    graph: nx.DiGraph,
    sources: Mapping[str, Data],
    spec: Specification,
    roles: tuple[str | None, str | None],
    options: GraphOptions,
) -> GraphSpecification:
    if not sources:
        raise CfinvError(f"give {option('experimental')} data, {option('observational')} data or both")
    if options.randomised and EXPERIMENTAL not in sources:
        raise CfinvError(f"{option('randomised')} needs {option('experimental')} data")
    nodes = named_nodes(graph)
    words = set(map(variable_name, re.findall(f"[{NAME_LETTERS}]+", as_source(options.query or ""))))
    return GraphSpecification(
        graph,
        (*filter(None, roles), *words.intersection(nodes)),
        spec.count,
        spec.weight,
        {node(nodes, name): levels for name, levels in (options.unobserved or {}).items()},
        {node(nodes, name): levels for name, levels in (options.order or {}).items()},
        tuple(dict.fromkeys(node(nodes, name) for name in options.randomised or filter(None, roles[:1]))),
        options.selected_share,
    )


def _contrast(
    diagram: Diagram, pair: tuple[str, str], spec: Specification, is_needed: bool
) -> ComparedLevels | None:
    for name in pair:
        if name not in diagram.levels:
            raise CfinvError(f"{name} is latent, so give its levels in {option('unobserved')}")
        if diagram.size(name) < 2:
            raise CfinvError(f"column {name!r} has only the level {diagram.levels[name].names[0]!r}")
    return spec.contrast(diagram.levels[pair[0]], diagram.levels[pair[1]], is_needed)


def _monotone(
    diagram: Diagram, cause: str, effect: str, spec: Specification
) -> tuple[Diagram, list[CausalQuantity]]:
    """The cause never lowers the effect. If one edge is its only path, that edge is monotone."""
    sign = 1
    for name, chosen in ((cause, spec.treated), (effect, spec.outcome)):
        if diagram.size(name) == 2 and diagram.levels[name].positive(chosen, "") == 0:
            sign = -sign
    graph = diagram.with_hidden_nodes(())
    others = set(diagram.parents[effect]) & nx.descendants(graph, cause)
    if cause in diagram.parents[effect] and not others and (cause, effect) not in diagram.monotone:
        return replace(diagram, monotone={**diagram.monotone, (cause, effect): sign}), []
    return diagram, [reversals(diagram, cause, effect, sign)]

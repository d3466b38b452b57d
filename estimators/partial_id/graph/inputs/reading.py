"""A graph and its tables as the user gives them: which nodes are columns, hidden or selected on."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import networkx as nx
import numpy as np

from cfinv import columns
from cfinv.errors import CfinvError, listed, located, option, unknown, worded
from cfinv.levels import Levels, fold, read_levels, truths
from estimators.partial_id.data.contingency import exact
from estimators.partial_id.data.inputs import (
    CountedRows,
    Data,
    is_table,
    level_values,
    read_rows,
    shared_levels,
)
from estimators.partial_id.graph.diagram import Diagram, first_finite
from estimators.partial_id.graph.inputs.observations import StudyTable
from estimators.partial_id.specification import EXPERIMENTAL, OBSERVATIONAL, check_named_columns
from scm.core.graph_syntax import parse_graph, read_graph
from scm.core.graphs import selected_nodes


def graph_of(source: Any) -> nx.DiGraph:
    """The graph in a text or a file, or a networkx graph as it is."""
    if isinstance(source, str | os.PathLike):
        return read_graph(source)
    if not (isinstance(source, nx.DiGraph) and nx.is_directed_acyclic_graph(source)):
        raise CfinvError(f"{option('graph')} takes text such as 'Z -> X -> Y', a file, a DAG or a network")
    return source


def node(names: Iterable[str], name: object) -> str:
    """The one of ``names`` that ``name`` means. As with columns, case matters only if it must."""
    names = list(names)
    matches = [each for each in names if each == name] or [each for each in names if fold(each) == fold(name)]
    if len(matches) != 1:
        raise unknown("node of the graph", name, names)
    return matches[0]


def named_nodes(graph: nx.DiGraph) -> list[str]:
    return [name for name, is_arc in graph.nodes(data="bidirected") if not is_arc]


@dataclass(frozen=True)
class GraphSpecification:
    """The options of ``bounds`` that tie a graph to its tables. ``asked`` are the nodes under study."""

    graph: nx.DiGraph
    asked: tuple[str, ...]
    count: str | None
    weight: str | None
    unobserved: Mapping[str, Sequence[object]]
    order: Mapping[str, Sequence[object]]
    randomised: tuple[str, ...]
    selected_share: float | None

    def read(self, sources: Mapping[str, Data]) -> tuple[Diagram, dict[str, StudyTable]]:
        graph = self.graph
        hidden = {name for name in graph if graph.nodes[name].get("latent") or name in self.unobserved}
        visible = sorted((name for name in graph if name not in hidden), key=self.asked.__contains__)
        parts = [fold(name) for name in (*visible, self.count, self.weight) if name is not None]
        if len(set(parts)) < len(parts):
            raise CfinvError(f"the column {max(parts, key=parts.count)!r} is given for two purposes")
        rows = {}
        for kind, data in sources.items():
            if not is_table(data):
                raise CfinvError(
                    f"with {option('graph')}, the {kind} data must be a table with named columns"
                )
            with located(f"{kind} data"):
                rows[kind] = read_rows(data, visible, self.count, self.weight, may_lack=True)
        check_named_columns(sources, rows, self.count, self.weight)

        levels = {
            name: in_given_order(_declared(name, given), self.order.get(name))
            for name, given in self.unobserved.items()
        }
        codes: dict[str, dict[str, Any]] = {kind: {} for kind in rows}
        for name in visible:
            if having := [kind for kind in rows if name in rows[kind].levels]:
                found = shared_levels([rows[kind] for kind in having], name, is_label=True)
                if name in selected_nodes(graph) and len(found.names) == 1:  # those left out need a level
                    found = replace(found, names=(*found.names, f"not {found.names[0]}"))
                levels[name] = in_given_order(found, self.order.get(name))
                by_table = np.split(levels[name].codes, [len(rows[having[0]].counts)])
                for kind, own in zip(having, by_table, strict=False):
                    codes[kind][name] = own
            elif name not in selected_nodes(graph):
                raise self._no_column(name, rows)
        levels |= {name: _declared(name, (0, 1)) for name in selected_nodes(graph) - levels.keys()}
        diagram = Diagram.projected(
            graph, levels, {name: tuple(level_values(each)) for name, each in levels.items()}
        )

        tables = {}
        for kind in rows:
            with located(f"{kind} data"):
                tables[kind] = self._table(diagram, kind, rows, codes)
        self._check_constants(diagram, tables)
        if self.selected_share is not None and not any(table.selected_share for table in tables.values()):
            raise CfinvError(
                f"{option('selected_share')} needs observational data of selected units alone; mark the node "
                "that selects them, as in 'Y -> S, S [selected]'"
            )
        return diagram, tables

    def notes(self, tables: Mapping[str, StudyTable]) -> list[str]:
        """How marks and columns were read, where the user may have meant something else."""
        said = []
        for name in named_nodes(self.graph):
            if name in self.unobserved or self.graph.nodes[name].get("latent"):
                if any(columns.has(table.rows.columns, name) for table in tables.values()):
                    said.append(f"The column {name} is not used, since that node is declared unmeasured.")
            elif name in selected_nodes(self.graph):
                if not any(name in table.selection for table in tables.values()):
                    said.append(
                        f"{name} is marked as selected, but its column varies, so the data are taken to hold "
                        "both the units that were selected and those that were not."
                    )
            elif self.graph.in_degree(name) and (level := _only_level(name, tables)) is not None:
                said.append(
                    f"{name} is {level} in every row, and so is taken to be {level} in the whole population. "
                    f"If other units were left out, add '{name} [selected]' to the graph."
                )
        if (
            OBSERVATIONAL in tables
            and tables[OBSERVATIONAL].selection
            and not tables[OBSERVATIONAL].selected_share
        ):
            said.append(
                "The selected units may be a tiny share of the population, which can leave the bounds very "
                f"wide. If you know that share, give it in {option('selected_share')}."
            )
        return said

    def _check_constants(self, diagram: Diagram, tables: Mapping[str, StudyTable]) -> None:
        """A constant effect, such as censored = 0, may have selected the table or be the same in everyone."""
        for name in filter(self._is_side_effect, diagram.levels):
            if (level := _only_level(name, tables)) is not None:
                raise CfinvError(
                    f"{name} is {level} in every row. If the table holds only such units, add '{name} "
                    f"[selected]' to the graph; if it is {level} in everyone, remove {name} from it"
                )

    def _no_column(self, name: str, rows: Mapping[str, CountedRows]) -> CfinvError:
        present = dict.fromkeys(column for table in rows.values() for column in table.columns)
        declare = worded(f"unobserved={{{name!r}: [0, 1]}}", f"--unobserved {name}=0,1")
        return CfinvError(
            f"{unknown('column', name, present)}. If {name} was not measured, add '{name} [latent]' to the "
            f"graph or, to ask about it or fix its levels, pass {declare}"
        )

    def _table(
        self, diagram: Diagram, kind: str, all_rows: Mapping[str, CountedRows], codes: Mapping[str, Any]
    ) -> StudyTable:
        rows, own = all_rows[kind], codes[kind]
        randomised = self.randomised if kind == EXPERIMENTAL else ()
        if kind == EXPERIMENTAL and not randomised:
            raise CfinvError(
                f"say what was assigned at random, with {option('cause')} or {option('randomised')}"
            )
        for name in randomised:
            if name not in own:
                raise unknown("column", name, rows.columns)
        selection = {}
        for name, each in diagram.levels.items():
            is_marked = name in selected_nodes(self.graph)
            if is_marked and not any(name in table for table in codes.values()):
                if len(all_rows) > 1:
                    raise CfinvError(
                        f"either table may have been selected by {name}; give each one that was a column "
                        f"{name} that is 1 in every row"
                    )
                selection[name] = each.positive(None, "the levels 0 and 1")
            elif name in own and len(kept := np.unique(own[name][rows.sizes > 0])) == 1:
                is_one = truths(each.names) and each.find(1) == kept[0]
                if is_marked or (is_one and self._is_side_effect(name)):
                    selection[name] = int(kept[0])
        share = self._share(rows, bool(selection)) if kind == OBSERVATIONAL else None
        if rows.weights is None and not rows.are_counts:  # so that every margin adds up exactly
            rows = replace(rows, counts=np.array(list(map(exact, rows.counts)), object))
        own = {name: own[name] for name in diagram.parents if name in own and name not in selection}
        return StudyTable(diagram, rows, own, randomised, selection, share)

    def _is_side_effect(self, name: str) -> bool:
        """Whether a node has causes but no effects, and is not under study. Selection is drawn like that."""
        return bool(self.graph.in_degree(name)) and not self.graph.out_degree(name) and name not in self.asked

    def _share(self, rows: CountedRows, is_selected: bool) -> Fraction | None:
        """The share of the population that was selected, if the user or the table gives it."""
        total = float(rows.sizes.sum())
        if not (rows.are_counts or np.isclose(total, (1, 100), rtol=0.01).any()):
            if not (is_selected and total < 1):
                raise CfinvError(f"the shares sum to {total:.4g}; give counts, or shares of the whole table")
            if self.selected_share is None:
                return sum(map(exact, rows.counts), Fraction(0))
            if not np.isclose(total, self.selected_share, rtol=0.01):
                raise CfinvError(
                    f"the shares sum to {total:.4g}, which is not the {option('selected_share')} given"
                )
        return exact(self.selected_share) if is_selected and self.selected_share is not None else None


def _only_level(name: str, tables: Mapping[str, StudyTable]) -> str | None:
    """The level that every unit has, if the tables that were not selected by ``name`` show only one."""
    seen = {
        table.diagram.levels[name].names[code]
        for table in tables.values()
        if name in table.codes
        for code in np.unique(table.codes[name][table.rows.sizes > 0])
    }
    return seen.pop() if len(seen) == 1 else None


def _declared(name: str, given: Sequence[object]) -> Levels:
    levels = read_levels(list(given), name) if isinstance(given, list | tuple | range) and given else None
    if levels is None or not levels.known.all() or len(levels.names) < max(len(given), 2):
        raise CfinvError(f"{option('unobserved')} needs two or more different levels for {name}")
    return levels


def in_given_order(levels: Levels, given: Sequence[object] | None) -> Levels:
    """The levels, coded from the lowest if the user gave their order."""
    if given is None:
        return levels
    if levels.numbers is not None:
        raise CfinvError(
            f"the levels of {levels.column!r} have an order of their own, so drop it from {option('order')}"
        )
    old = [levels.code(level) for level in given] if isinstance(given, list | tuple) else []
    if sorted(old) != list(range(len(levels.names))):
        raise CfinvError(
            f"{option('order')} must list each level of {levels.column!r} once: {listed(levels.names)}"
        )
    return replace(levels, codes=np.argsort(old)[levels.codes], names=tuple(levels.names[c] for c in old))


def monotone_edges(
    graph: nx.DiGraph, diagram: Diagram, texts: Mapping[int, str | Sequence[str]], ordered: Collection[str]
) -> dict[tuple[str, str], int]:
    """The sign of each edge. ``texts`` has the increasing ones at 1, and the decreasing ones at -1."""
    signs: dict[tuple[str, str], int] = {}
    for sign, own in texts.items():
        for text in [own] if isinstance(own, str) else own:
            with located(f"the monotone edge {text!r}"):
                for ends in parse_graph(text).edges:
                    parent, child = (node(named_nodes(graph), end) for end in ends)
                    _check_edge(graph, diagram, parent, child, ordered)
                    if signs.setdefault((parent, child), sign) != sign:
                        raise CfinvError(
                            "it cannot be both increasing and decreasing; remove it from the graph"
                        )
    return signs


def _check_edge(
    graph: nx.DiGraph, diagram: Diagram, parent: str, child: str, ordered: Collection[str]
) -> None:
    if not graph.has_edge(parent, child):
        raise CfinvError(f"the graph has no edge {parent} -> {child}")
    for name in (parent, child):
        if name not in diagram.levels:
            raise CfinvError(f"{name} needs its levels, in {option('unobserved')}")
        names, numbers = diagram.levels[name].names, diagram.levels[name].numbers
        if name not in ordered and (numbers is None or numbers != sorted(numbers)):
            form = worded(f"order={{{name!r}: [...]}}", f"--order '{name}=...'")
            remedy = f"list them from the lowest in {form}"
            raise CfinvError(f"it needs ordered levels, and {name!r} has {listed(names)}; {remedy}")
    if child in first_finite(graph, set(graph[parent]) - {child}, diagram.levels):
        raise CfinvError(
            f"{parent} also acts on {child} through a latent variable, which then needs its levels"
        )

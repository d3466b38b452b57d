"""Causal graphs written as text: chains of arrows, or dagitty's syntax."""

import itertools
import os
import re
from pathlib import Path
from typing import TypeGuard

import networkx as nx

from cfinv.errors import CfinvError, located
from cfinv.io.source import Source

# \w lacks combining accents, and the vowel signs of the scripts from Devanagari to Lao.
NAME_LETTERS = r"\w\u0300-\u036f\u0900-\u0eff"
_TOKEN = re.compile(
    rf"""[^\S\n]*(?:
        (?P<comment>(?:\#|//)[^\n]*)
      | (?P<arrow><->|->|<-|[→←↔])
      | (?P<setting>\w+\s*=\s*(?:"[^"]*"|[\w.]+))
      | (?P<name>"[^"\n]+"|[{NAME_LETTERS}.]+'*)
      | (?P<attributes>\[(?:"[^"]*"|[^\]"])*\])
      | (?P<mark>[{{}},;\n])
      | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_HEADER = re.compile(r"\s*(dag|digraph|pdag|mag|pag|graph)(?:\s+\w+)?\s*\{(.*)\}\s*", re.DOTALL)
_ARROWS = {"→": "->", "←": "<-", "↔": "<->"}
_MARKS = {name: name for name in ("exposure", "outcome", "adjusted", "selected", "latent")} | {
    "unobserved": "latent",
    "source": "exposure",
    "target": "outcome",
    "e": "exposure",
    "o": "outcome",
    "a": "adjusted",
    "s": "selected",
    "u": "latent",
    "l": "latent",
}
_FILE_SUFFIXES = (".dag", ".dagitty", ".dot", ".gv")
_START_OF_A_GRAPH = re.compile(r"(?:\s|#.*+)*+(?:dag\s*\{|[^=\n\[{/]*(?:->|<-|[→←↔]))")


def is_graph_source(source: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether ``source`` is a graph's text or file, and not a model's file or name."""
    if not isinstance(source, str | os.PathLike):
        return False
    if not os.path.isfile(source):
        return _is_text(source) or Path(source).suffix.lower() in _FILE_SUFFIXES
    with open(source, "rb") as file:
        start = file.read(2**16).replace(b"\0", b"").decode(errors="ignore").lstrip("\ufeff")
    return Path(source).suffix.lower() in _FILE_SUFFIXES or _START_OF_A_GRAPH.match(start) is not None


def _is_text(source: str | os.PathLike[str]) -> bool:
    has_syntax = isinstance(source, str) and re.search(r"->|<-|[→←↔{]|\s--\s", source) is not None
    return has_syntax and not os.path.isfile(source)


def read_graph(source: str | os.PathLike[str]) -> nx.DiGraph:
    """The graph in a text, as ``parse_graph`` reads it, or in the file of that name."""
    if _is_text(source):
        return parse_graph(str(source))
    with Source(source).text() as file, located(source):
        return parse_graph(file.read())


def parse_graph(text: str) -> nx.DiGraph:
    """The DAG in text such as "Z -> X -> Y, X <-> Y", or "dag { U [latent] U -> {X Y} }".

    A bidirected edge becomes a new common cause, named "U(X,Y)" and marked ``latent`` and ``bidirected``.
    dagitty's marks (``latent``, ``selected``, ``exposure``, ``outcome``, ``adjusted``) are node attributes.
    """
    if header := _HEADER.fullmatch(re.sub(r"(?m)^\s*(#|//).*", "", text)):
        if header[1] not in ("dag", "digraph"):
            raise CfinvError(f"a {header[1]} leaves the directions of edges open; write a dag")
        text = header[2]
    graph = _GraphReader(text, is_dagitty=header is not None).read()
    if not graph:
        raise CfinvError("the graph is empty; write edges as 'U -> Y, Y -> W'")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [parent for parent, _ in nx.find_cycle(graph)]
        raise CfinvError(f"the graph has a cycle: {' -> '.join([*cycle, cycle[0]])}")
    return graph


class _GraphReader:
    def __init__(self, text: str, is_dagitty: bool) -> None:
        self.text, self.is_dagitty = text, is_dagitty
        self.graph = nx.DiGraph()
        self.waiting = [token for token in _TOKEN.finditer(text) if token.lastgroup != "comment"][::-1]
        self.depth = 0

    def read(self) -> nx.DiGraph:
        self._statements()
        if self.waiting:
            raise self._unreadable()
        return self.graph

    def _take(self, kind: str, texts: str = "") -> str | None:
        """The next token's text, if it is of this kind and among ``texts``."""
        text = self.waiting[-1][kind] if self.waiting else None
        return self.waiting.pop()[kind] if text and (not texts or text in texts) else None

    def _unreadable(self) -> CfinvError:
        start = self.waiting[-1].start() if self.waiting else len(self.text)
        near = self.text[max(start - 20, 0) : start + 20].strip()
        return CfinvError(
            f"cannot read the edge near {near!r}; write edges as 'U -> Y, Y <- W, Y <-> Z', and put a name "
            "with spaces or signs in double quotes"
        )

    def _statements(self) -> list[str]:
        """Read up to a closing brace or the end, and give the nodes that were named."""
        named: list[str] = []
        while self.waiting and self.waiting[-1]["mark"] != "}":
            if not (self._take("mark", ",;\n") or (self.is_dagitty and self._take("setting"))):
                named += self._chain()
                # Outside braces, "blood pressure -> Y" must not become a node and an edge.
                if not (self.is_dagitty or self.depth) and self.waiting and not self._take("mark", ",;\n"):
                    raise self._unreadable()
        return named

    def _chain(self) -> list[str]:
        groups = [self._group()]
        while arrow := self._take("arrow"):
            while self._take("mark", "\n"):
                pass
            groups.append(self._group())
            for left, right in itertools.product(*groups[-2:]):
                self._add_edge(left, _ARROWS.get(arrow, arrow), right)
        if (attributes := self._take("attributes")) and len(groups) == 1:
            words = re.findall(r"\w+", re.sub(r'\w+\s*=\s*("[^"]*"|[\w.-]+)', "", attributes.lower()))
            if strange := [word for word in words if word not in _MARKS]:
                raise CfinvError(f"unknown mark [{strange[0]}]; use latent, selected, exposure or outcome")
            self.graph.add_nodes_from(groups[0], **{_MARKS[word]: True for word in words})
        elif len(groups) == 1 and not (self.is_dagitty or self.depth):  # as in "U -> Y, Z"
            raise self._unreadable()
        return list(itertools.chain(*groups))

    def _group(self) -> list[str]:
        if name := self._take("name"):
            self.graph.add_node(name := name.strip('"'))
            return [name]
        if self.depth < 50 and self._take("mark", "{"):
            self.depth += 1
            named = self._statements()
            self.depth -= 1
            if self._take("mark", "}"):
                return named
        raise self._unreadable()

    def _add_edge(self, left: str, arrow: str, right: str) -> None:
        if arrow != "<->":
            self.graph.add_edge(*((left, right) if arrow == "->" else (right, left)))
        elif left == right:
            raise CfinvError(f"{left} <-> {right} joins a variable to itself")
        else:
            cause = f"U({min(left, right)},{max(left, right)})"
            self.graph.add_node(cause, latent=True, bidirected=True)
            self.graph.add_edges_from([(cause, left), (cause, right)])

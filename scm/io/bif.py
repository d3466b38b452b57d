"""Bayesian networks in the Bayesian Interchange Format (BIF).

The reader is a few patterns, not a library's: pyAgrum's rejects state names that published networks use,
such as "Asy/Patch" and "<5", and a general parser takes longer than most queries.
"""

import re
from typing import Any

from cfinv.errors import CfinvError, located, unknown
from scm.core.noise import FiniteNoise
from scm.core.values import in_order, value_from_text
from scm.io.bif_tables import States, TableBlock, read_regular, read_table, words_in

_QUOTED = r'"[^"\n]*+"'
_IGNORED = re.compile(
    rf"({_QUOTED})|//[^\n]*+|/\*.*?(?:\*/|\Z)|(?<=[{{;\n])[^\S\n]*+property\s(?:{_QUOTED}|[^;{{}}\"]|\{{[^{{}}]*+\}})*+;",
    re.DOTALL,
)
_BLOCK = re.compile(
    rf"""\s*+(?:
        variable\s++({_QUOTED}|[^\s{{}}"]++)\s*+
            \{{\s*+type\s++discrete\s*+\[\s*+(\d{{1,9}})\s*+\]\s*+\{{([^{{}}]*+)\}}\s*+;\s*+\}}
      | probability\s*+\(([^(){{}}]*+)\)\s*+\{{([^}}]*+)\}}
      | network\b[^{{}}]*+\{{\s*+\}}
      | (\S[\s\S]{{0,200}})
      | \Z
    )""",
    re.VERBOSE,
)


def is_bif(text: str) -> bool:
    """Whether the text starts as a BIF file does, and as no TOML or JSON file can."""
    start = r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+(?:network|variable|probability)\s*+[^=\s.][^=\n]*?[{\n]"
    return re.match(start, text, re.DOTALL) is not None


def parse_bif(text: str) -> dict[str, Any]:
    """The arguments of ``SCM``: noise for each variable without parents, and a table for each other."""
    if "//" in text or "/*" in text or "property" in text:  # what goes keeps its lines, for the messages
        text = _IGNORED.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    states, matches = _declarations(text)
    blocks: dict[str, TableBlock] = {}
    for match in matches:
        name, *parents = names = words_in(match[4].replace("|", ",")) or [""]
        if name in blocks or len(states.keys() & names) < len(names):
            strange = [unknown("variable", each, states) for each in names if each not in states]
            fault = f"{name} has a table already" if name in blocks else "a variable is listed twice"
            raise CfinvError(f"{_line(text, match.start(4))}: {strange[0] if strange else fault}")
        axes = tuple(map(states.__getitem__, parents))
        blocks[name] = TableBlock(name, tuple(parents), match[5], states[name].values, axes)
    if not states:
        raise CfinvError("the network has no variables")
    if len(blocks) < len(states):
        raise CfinvError(f"the variable {min(states.keys() - blocks.keys())} has no table")
    if (tables := read_regular(list(blocks.values()))) is None:
        tables = []
        for block, match in zip(blocks.values(), matches, strict=True):
            try:
                tables.append(read_table(block))
            except CfinvError:
                with located(_line(text, match.start(4))):  # counted only when it is needed
                    raise
    sections: dict[str, Any] = {"noise": {}, "equations": {}}
    for name, table in zip(blocks, tables, strict=True):
        if table.parents:
            sections["equations"][name] = table
        else:
            law = dict(zip(table.values, table.probabilities.tolist()[0], strict=True))
            sections["noise"][name] = FiniteNoise(values := in_order(law), tuple(map(law.get, values)))
    return sections


def _line(text: str, position: int) -> str:
    return f"line {len(text[: position + 1].splitlines())}"


def _declarations(text: str) -> tuple[dict[str, States], list[re.Match[str]]]:
    """Each variable's states, and the probability blocks. Nothing in the text is passed over."""
    states: dict[str, States] = {}
    by_list: dict[tuple[str, str], States] = {}  # most variables share a few lists of states
    blocks = []
    for match in _BLOCK.finditer(text):
        if match.lastindex == 5:
            blocks.append(match)
        elif match.lastindex == 3:
            name, declared = match[1].strip('"'), (match[2], match[3])
            if declared not in by_list:
                values = tuple(map(value_from_text, words := tuple(words_in(match[3]))))
                if not 0 < len(set(values)) == len(values) == int(match[2]):
                    place = _line(text, match.start(1))
                    raise CfinvError(f"{place}: the variable {name} needs {match[2]} different states")
                by_list[declared] = States(words, values)
            if name in states:
                raise CfinvError(f"{_line(text, match.start(1))}: the variable {name} is declared twice")
            states[name] = by_list[declared]
        elif match.lastindex:
            raise CfinvError(
                f"{_line(text, match.start(6))}: cannot read {' '.join(match[6].split())!r:.80} as BIF; "
                "expected 'variable A { type discrete [2] { yes, no }; }' or 'probability (A | B) { ... }'"
            )
    return states, blocks

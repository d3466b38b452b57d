"""How a report shows an edit."""

import difflib

import regex

from cfinv.report.views import Highlighted
from textexp.texts import Text, shown
from textexp.words import WORD

_TOKEN = regex.compile(rf"{WORD.pattern}|\s+|.", regex.DOTALL | regex.IGNORECASE)
_CONTEXT = 50  # characters kept on each side of an edit
_LONGEST = 400


def highlight(text: Text, edited: Text) -> Highlighted:
    """The text with each edit as "[old -> new]", which needs no colour. Long stretches are elided."""
    old, new = _TOKEN.findall(shown(text)), _TOKEN.findall(shown(edited))
    steps = difflib.SequenceMatcher(str.isspace, old, new, autojunk=len(old) > 2000).get_opcodes()
    pieces: list[tuple[str, bool]] = []
    for step, (kind, start, end, new_start, new_end) in enumerate(steps):
        before, after = "".join(old[start:end]), "".join(new[new_start:new_end])
        if sum(len(piece) for piece, _ in pieces) > _LONGEST:
            return Highlighted([*pieces, (" \u2026", False)])
        if kind == "equal":
            pieces.append((_elided(before, head=step > 0, tail=step < len(steps) - 1), False))
        else:
            pieces.append((f"[{_elided(before)} \u2192 {_elided(after)}]", True))
    return Highlighted(pieces)


def _elided(text: str, head: bool = True, tail: bool = True) -> str:
    if len(text) <= _CONTEXT * (head + tail) + 20:
        return text
    return text[:_CONTEXT] * head + "\u2026" + text[-_CONTEXT:] * tail

"""How stress tests and feature reports show edits and rates."""

import difflib
from collections.abc import Sequence
from typing import Any

import regex

from cfinv.report.plotting import plain
from cfinv.report.views import Highlighted
from cfinv.stats import Estimate
from textexp.backends.tokens import Text
from textexp.texts import shown

_TOKEN = regex.compile(r"\w+|\s+|.", regex.DOTALL)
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


def percent(estimate: Estimate) -> str:
    return format(estimate, ".1%")


def flat(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON fields in which each estimate is its value, with its interval and count under "intervals"."""
    estimates = {k: v for k, v in fields.items() if isinstance(v, dict) and v.keys() >= {"value", "lower"}}
    intervals = {name: {key: e[key] for key in ("lower", "upper", "n")} for name, e in estimates.items()}
    return (
        fields | {name: estimate["value"] for name, estimate in estimates.items()} | {"intervals": intervals}
    )


def draw_rates(axes: Any, names: Sequence[str], rates: Sequence[Estimate], title: str, colour: str) -> None:
    """One dot and interval for each name, from the top down, on an axis of percentages."""
    from matplotlib.ticker import PercentFormatter

    places = range(len(names))
    axes.hlines(places, [rate.lower for rate in rates], [rate.upper for rate in rates], color=colour)
    axes.plot([rate.value for rate in rates], places, "o", color=colour, clip_on=False)
    axes.set_yticks(places, [plain(name)[:40] for name in names])
    axes.set(ylim=(len(names) - 0.5, -0.5), title=title)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))

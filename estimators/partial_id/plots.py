"""Bounds as bars, over their confidence limits."""

import math
from collections.abc import Mapping

from cfinv.report.phrases import IN_WORDS
from cfinv.report.plotting import BLUE, GREY, SKY, Figure, draw_intervals, subplots
from cfinv.stats import Estimate
from estimators.partial_id.linear.estimands import TITLES
from estimators.partial_id.solving import Bound

_NOTHING = Estimate(math.nan, math.nan, math.nan, 0)


def plot_bounds(rows: Mapping[str, Mapping[str, Bound]], confidence: float | None, title: str) -> Figure:
    """A panel for each quantity, with a bar for each row's bounds and a line for its confidence limits."""
    names = list(next(iter(rows.values())))
    columns = min(len(names), 3)
    lines = math.ceil(len(names) / columns)
    size = (2.2 + 2.6 * max(columns, 2), 0.8 + lines * (0.9 + 0.3 * len(rows)))
    figure, axes = subplots(lines, columns, size, sharey=True, squeeze=False)
    for panel, name in zip(axes.flat, names, strict=False):
        bounds = [found[name] for found in rows.values()]
        draw_intervals(panel, list(rows), [bound.limits or _NOTHING for bound in bounds], colour=GREY)
        for row, bound in enumerate(bounds):
            if bound.lower is None or bound.upper is None:
                across = panel.get_yaxis_transform()
                panel.text(0.5, row, "undefined", transform=across, ha="center", color=GREY)
                continue
            ends = [float(bound.lower), float(bound.upper)]
            panel.plot(ends, [row, row], color=SKY, linewidth=8, solid_capstyle="butt")
            panel.plot(ends, [row, row], "|", color=BLUE, markersize=11, markeredgewidth=2)
        low, high = panel.dataLim.intervalx
        if len(rows) == 1 and low >= -1 and high <= 1:  # fitted to a lone bar, every axis would look alike
            panel.set_xlim(-1.05 if low < 0 or name == "ace" else -0.03, 1.03)
        panel.set_title(IN_WORDS.get(TITLES[name], TITLES[name]))
        panel.grid(axis="y", visible=False)
    for panel in axes.flat[len(names) :]:
        panel.remove()
    limits = f"; lines are {confidence * 100:g}% confidence limits" if confidence else ""
    figure.suptitle(title)
    are_sharp = all(bound.sharp for found in rows.values() for bound in found.values())
    figure.supxlabel(f"Bars are {'sharp' if are_sharp else 'outer'} bounds{limits}", fontsize="medium")
    return figure

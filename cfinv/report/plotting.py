"""The one plot style."""

import textwrap
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

from cfinv.report.direction import in_written_order
from cfinv.report.views import show

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure

    from cfinv.stats import Estimate
else:
    Figure = "matplotlib.figure.Figure"  # for annotations, which must not load matplotlib

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
    "#666666",
)


def subplots(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4), **options: Any
) -> tuple["Figure", Any]:
    """``pyplot.subplots`` in the house style; ``size`` is in inches."""
    import matplotlib.pyplot as plt

    from cfinv.report.fonts import AnyScriptFigure

    figure, axes = plt.subplots(
        rows, columns, figsize=size, layout="constrained", FigureClass=AnyScriptFigure, **options
    )
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_axisbelow(True)
        panel.grid(color="#EBEBEB")
    if "inline" in plt.get_backend():
        plt.close(figure)  # Jupyter would show it twice: once when returned, once when the cell ends
    return figure, axes


def draw_intervals(
    axes: Any,
    names: Sequence[object],
    estimates: Sequence["Estimate"],
    marked: Container[int] = (),
    colour: str = BLUE,
) -> None:
    """A dot and an interval for each name, from the top down. The rows ``marked`` get red diamonds."""
    for row, estimate in enumerate(estimates):
        shade, marker = (RED, "D") if row in marked else (colour, "o")
        axes.plot([estimate.lower, estimate.upper], [row, row], color=shade)
        axes.plot(estimate.value, row, marker, color=shade, clip_on=False)
    axes.set_yticks(range(len(names)), [tick_label(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.locator_params("x", nbins=5)  # small values have long ticks


def draw_shares(
    axes: Any, names: Sequence[object], shares: Sequence["Estimate"], title: str, colour: str
) -> None:
    """``draw_intervals`` on an axis of percentages that starts at 0."""
    draw_intervals(axes, names, shares, colour=colour)
    axes.set(xlim=(0, None), title=title)
    axes.xaxis.set_major_formatter(percent)


def draw_tolerance(axes: Any, tolerance: float, is_signed: bool = False) -> None:
    """A dashed line, which the axis's label names, at the most that a gate allows."""
    ends = [-tolerance, tolerance] if is_signed else [tolerance]
    for end in ends:
        axes.axvline(end, color=GREY, linestyle="--", clip_on=False)
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, 1.05 * min(ends)), max(high, 1.05 * tolerance))
    axes.set_xlabel(f"{axes.get_xlabel()}\n(dashed: the tolerance)".strip())


def legend_below(figure: "Figure", axes: Any, columns: int = 4) -> None:
    """The legend of ``axes`` under the figure, where it covers no data."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)


def tick_label(name: object) -> str:
    """A user's text as a tick's label, broken into lines if it is long."""
    lines = textwrap.wrap(show(name), 34, max_lines=2, placeholder="\u2026")
    return "\n".join(map(plain, lines))


def percent(share: float, _: object = None) -> str:
    """A tick formatter for an axis of shares."""
    return f"{round(100 * share, 6) + 0:g}%"


def plain(label: object) -> str:
    """A user's text as a plot label, so that dollar signs are not read as mathematics."""
    return in_written_order(show(label)).replace("$", r"\$")

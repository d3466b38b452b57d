"""The sweep's panels. Every mark is a mean over seeds, with its 95% interval as a bar or a band."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cfinv.report import plotting
from cfinv.stats import Estimate
from estimators.sweeps.runs import ERM

_STYLES = {
    ERM: (plotting.GREY, "X"),
    "marginal": (plotting.ORANGE, "s"),
    "conditional": (plotting.BLUE, "o"),
    "reweighting": (plotting.GREEN, "^"),
    "subsampling": (plotting.SKY, "v"),
    "group-dro": (plotting.PURPLE, "D"),
    "pairing": ("#999933", "P"),
    "estimated-pairing": (plotting.RED, "*"),
}
_OTHER_STYLES = (("#332288", "h"), ("#882255", "<"), ("#44AA99", ">"), ("#661100", "p"))
_REFERENCE_STYLES: Any = ((":", "1"), ("--", "+"), ("-.", "x"))
_NUMBER_SIZE = (0.09, 0.05)  # as shares of a panel
_AXIS_LABELS = {
    "strength": "strength of the penalty",
    "accuracy": "accuracy in the training domain",
    "worst_group_accuracy": "accuracy in the worst group",
    "worst_domain_accuracy": "worst domain's accuracy",
    "worst_case_accuracy": "accuracy in the worst case",
    "flip_rate": "labels flipped by the counterfactual",
    "mean_probability_change": "mean change in probability",
    "mmd2_marginal": "dependence on Z (squared MMD)",
    "mmd2_conditional": "dependence on Z given Y (squared MMD)",
}


class Chart:
    """Draws the panels of a sweep."""

    def __init__(self, sweep: Any) -> None:  # a Sweep, whose module imports this one
        self.sweep, self.summary, others = sweep, sweep.summary(), cycle(_OTHER_STYLES)
        self.styles = {name: _STYLES.get(name) or next(others) for name in self.summary["method"].unique()}
        self.references = list(zip(sweep.references.items(), cycle(_REFERENCE_STYLES)))

    def figure(self, panels: Sequence[tuple[str, str]]) -> Figure:
        """A panel for each (x, y), over one legend. Each is a metric; x may be "strength" or "domain"."""
        drawn, places = plotting.subplots(1, len(panels), (max(3.7 * len(panels), 8), 4.4), squeeze=False)
        for axes, (x, y) in zip(places[0], panels, strict=True):
            if x == "domain":
                self._curves(axes, y)
            else:
                self._scatter(axes, x, y)
            axes.yaxis.set_major_formatter(plotting.percent)
            axes.set_ylim(_as_shares(*axes.get_ylim()))
        keys = [
            Line2D([], [], color=colour, marker=marker, label=plotting.plain(method))
            for method, (colour, marker) in self.styles.items()
        ]
        keys += [
            Line2D([], [], color="black", ls=line, marker=marker, ms=9, lw=1, label=plotting.plain(name))
            for (name, _), (line, marker) in self.references
        ]
        if self.summary["collapsed"].any():
            keys.append(
                Line2D([], [], color="black", ls="", marker="o", mfc="white", label="hollow: collapsed")
            )
        seeds = self.summary["accuracy"].iloc[0].n
        spread = f"means of {seeds} seeds with 95% intervals" if seeds > 1 else "one seed, so no intervals"
        has_grid = bool(self.summary["method"].duplicated().any())
        title = (
            spread + "; numbers are strengths, and each method's best on validation data is large" * has_grid
        )
        columns = min(len(keys), 6 if len(panels) > 2 else 4)
        drawn.legend(
            handles=keys,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            title=title,
            title_fontsize=9,
        )
        if self.sweep.title:
            drawn.suptitle(plotting.plain(self.sweep.title), wrap=True)
        return drawn

    def _scatter(self, axes: Axes, x: str, y: str) -> None:
        """One metric against another. Only along the axis of strengths are a method's settings joined."""
        numbers: list[tuple[bool, float, float, float, str]] = []
        for method, rows in self.summary.groupby("method", sort=False):
            colour, marker = self.styles[method]
            if x == "strength" and not rows["strength"].any():
                axes.axhline(rows[y].iloc[0].value, color=colour, ls="--", lw=1.2)
                continue
            if method == ERM:
                axes.axhline(rows[y].iloc[0].value, color=colour, ls="--", lw=0.8)
            (xs, x_bars), (ys, y_bars) = _bars(rows[x]), _bars(rows[y])
            xs = xs.clip(0)  # an unbiased squared MMD can be negative, and no true value is
            x_bars[0] = np.minimum(x_bars[0], xs)
            line = "-" if x == "strength" else ""
            axes.errorbar(xs, ys, y_bars, x_bars, color=colour, ls=line, lw=1, elinewidth=0.7, alpha=0.6)
            # The unpenalised mark is the largest, so that it shows behind one that equals it.
            sizes = np.where(rows["chosen"], 190 if method == ERM else 95, 24)
            faces = np.where(rows["collapsed"], "white", colour)
            axes.scatter(xs, ys, sizes, faces, marker=marker, edgecolors=colour, zorder=3, clip_on=False)
            if x != "strength" and len(rows) > 1:
                numbers += [
                    (*each, colour) for each in zip(rows["chosen"], rows["strength"], xs, ys, strict=True)
                ]
        for (_, metrics), (line, marker) in self.references:
            if x == "strength":
                axes.axhline(metrics[y], color="black", ls=line, lw=1)
            else:
                axes.scatter(max(metrics[x], 0), metrics[y], 130, "black", marker=marker, lw=1.2, zorder=4)
        if x == "strength" and self.summary["strength"].any():
            strengths = self.summary["strength"][self.summary["strength"] > 0]
            # Powers of 2 below 1 have too many digits to stand side by side.
            axes.set_xscale("log", base=2 if strengths.min() >= 1 else 10)
            if strengths.min() < 1:
                axes.set_xlim(
                    min(axes.get_xlim()[0], strengths.min() / 4), max(axes.get_xlim()[1], strengths.max() * 4)
                )
                axes.xaxis.set_minor_formatter("")
            axes.xaxis.set_major_formatter("{x:g}")
        elif x.startswith("mmd2"):
            axes.set_xscale("symlog", linthresh=1e-5)
            low, high = axes.set_xlim(left=max(axes.get_xlim()[0], 0))
            if sum(low <= tick <= high for tick in axes.get_xticks()) < 2:  # one tick gives no scale
                axes.set_xscale("linear")
                axes.locator_params(axis="x", nbins=5)
        elif x != "strength":
            axes.xaxis.set_major_formatter(plotting.percent)
            axes.locator_params(axis="x", nbins=4)
            axes.set_xlim(_as_shares(*axes.get_xlim()))
        _number_points(axes, numbers)
        axes.set(xlabel=_AXIS_LABELS.get(x, x), ylabel=_AXIS_LABELS[y])

    def _curves(self, axes: Axes, metric: str) -> None:
        """Accuracy in each domain that ``metric`` lists, for each method at its chosen strength."""
        summary, training = self.summary, self.sweep.training_gamma
        names = list(summary[metric].iloc[0])
        numeric = all(name.replace(".", "", 1).isdecimal() for name in names)
        names = sorted(names, key=float) if numeric else names
        places = np.array([float(name) for name in names]) if numeric else np.arange(len(names))
        shown = summary[summary["chosen"] | (summary["strength"] == 0)]
        for turn, row in enumerate(shown.itertuples()):
            offset = (turn + 0.5) / len(shown) - 0.5
            colour, marker = self.styles[row.method]
            values, bars = _bars([getattr(row, metric)[name] for name in names])
            face = "white" if row.collapsed else colour
            look: dict[str, Any] = {"color": colour, "marker": marker, "mfc": face}
            if numeric:
                # Later marks are smaller, so that methods which coincide all stay visible.
                axes.plot(places, values, lw=1.2, ms=6 - 5 * offset, **look)
                axes.fill_between(places, values - bars[0], values + bars[1], color=colour, alpha=0.15, lw=0)
            else:
                axes.errorbar(places + 0.6 * offset, values, bars, ls="", **look)
        for (_, metrics), (line, _) in self.references:
            exact = [metrics[metric][name] for name in names]
            if numeric:
                axes.plot(places, exact, color="black", ls=line, lw=2.2, zorder=1.9)
            else:
                axes.hlines(exact, places - 0.35, places + 0.35, "black", line, lw=1.2)
        if numeric:
            axes.set_xlabel("test association of Y and Z (gamma)")
            if training is not None:
                axes.axvline(training, color="#BBBBBB", lw=1, zorder=1)
                place, frame = (training, 0.02), ("data", "axes fraction")
                axes.annotate("training", place, xycoords=frame, ha="right", rotation=90, size=9)
        else:
            axes.set_xticks(places, [plotting.plain(name).replace(": ", ":\n") for name in names], fontsize=8)
        title = "Shifts outside the guarantee" if metric == "accuracy_by_other_shift" else ""
        axes.set(ylabel="accuracy", title=title)


def _as_shares(low: float, high: float) -> tuple[float, float]:
    """An axis's limits, with too little margin beyond 0 and 100% to hold a tick."""
    margin = 0.04 * (min(high, 1) - max(low, 0))
    return max(low, -margin), min(high, 1 + margin)


def _number_points(axes: Axes, points: Sequence[tuple[bool, float, float, float, str]]) -> None:
    """Writes each (is it chosen, strength, x, y, colour), the chosen first, unless another is in its way."""
    axes.autoscale_view()
    to_panel, placed = axes.transData + axes.transAxes.inverted(), np.empty((0, 2))
    for _, strength, x, y, colour in sorted(points, key=lambda point: not point[0]):
        place = to_panel.transform((x, y))
        if not (np.abs(placed - place) < _NUMBER_SIZE).all(1).any():
            placed = np.vstack([placed, place])
            axes.annotate(f"{strength:g}", (x, y), (6, 5), textcoords="offset points", color=colour, size=7)


def _bars(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values of estimates or plain numbers, and their bars' lengths below and above."""
    ends = [(c.value, c.lower, c.upper) if isinstance(c, Estimate) else (c, c, c) for c in cells]
    value, lower, upper = np.array(ends, dtype=float).T
    return value, np.nan_to_num([value - lower, upper - value]).clip(0)

"""The pictures of an audit: under the signature, the distributions in each panel coincide."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from cfinv.errors import listed
from cfinv.report.plotting import COLOURS, Figure, percent, plain, subplots
from estimators.auditing.means import FEW_ROWS
from estimators.auditing.rates import GroupRates
from estimators.auditing.rows import AuditedRows
from estimators.cells import cross_table
from estimators.independence.plots import draw_cells, height_for, wrapped

_MOST_PANELS = 6
_MOST_BARS = 10
_MOST_HISTOGRAMS = 3  # more in one panel are a tangle, so they are drawn as cumulative curves
_BINS, _STEPS, _SLICES = 25, 400, 10
_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT = 9.0, 2.8, 0.19  # inches
_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate")


def plot_audit(data: AuditedRows, ranked: Sequence[str | None], with_accuracy: bool) -> Figure:
    """A panel for each label, or of many for the first in ``ranked``; their legend; and one for accuracy."""
    panels, groups = _panels(data, ranked), data.shown_groups if with_accuracy and data.worst_group else []
    strata = [stratum for stratum, _ in panels]
    counts = cross_table(data.strata.take(data.kept), data.z.take(data.kept))
    counts = counts.sum(0, keepdims=True) if _is_regression(data) else counts[strata]
    levels, is_drawn, omissions = _drawn(data, counts)
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = -(-len(panels) // across)
    names = [wrapped(data.z.names[level]) for level in levels]
    columns = min(
        len(names), max(int(100 // (8 + max(len(part) for n in names for part in n.split("\n")))), 1)
    )
    lines = 2 + math.ceil(len(names) / columns) * max(name.count("\n") + 1 for name in names) + len(omissions)
    heights = [_PANEL_HEIGHT * down + _LINE_HEIGHT * lines]
    heights += [height_for([group.name for group in groups])] if groups else []
    figure, blank = subplots(size=(_WIDTH, sum(heights) + 0.3))
    blank.remove()
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).ravel()
    figure.suptitle("The predictions of each group" + ", and its accuracy" * bool(groups))
    handles: dict[int, Any] = {}
    for place, (stratum, column) in enumerate(panels):
        panel = _panel(parts[0], down, across, place + 1)
        drawn = {position: level for position, level in enumerate(levels) if is_drawn[place, level]}
        if _is_regression(data):
            handles |= _regressions(panel, data, drawn)
        else:
            handles |= _distributions(panel, data, stratum, column, drawn, len(levels) > _MOST_HISTOGRAMS)
    order = sorted(handles)
    parts[0].legend(
        [handles[position] for position in order],
        [f" {plain(names[position])}" for position in order],  # a leading "_" would hide it
        title="\n".join(map(plain, [*omissions, data.z.column])),
        loc="outside lower center",
        ncols=columns,
        fontsize="small",
        title_fontsize="small",
        frameon=False,
    ).get_title().set_multialignment("center")
    if groups:
        panel = _panel(parts[1], 1, 1, 1)
        small = [not group.is_sizeable for group in groups]
        draw_cells(
            panel,
            [group.name for group in groups],
            groups,
            [row for row, group in enumerate(groups) if group is data.worst_group],
            small,
        )
        title = "Groups (diamond: worst" + f"; grey: under {FEW_ROWS} rows" * any(small) + ")"
        title += f", {len(groups)} of {len(data.groups)}" * (len(groups) < len(data.groups))
        panel.set(xlabel="accuracy, with 95% interval", title=title)
        panel.xaxis.set_major_formatter(percent)
    return figure


def plot_rates(shown: Sequence[GroupRates], of: int) -> Figure:
    """The selection rate and the error rates of each level, side by side."""
    fields = [name for name in _RATES if any(getattr(group, name).n for group in shown)]
    is_one = len({group.decision for group in shown}) == 1
    names = [group.z + f": {group.decision}" * (not is_one) for group in shown]
    figure, axes = subplots(1, len(fields), (_WIDTH, height_for(names) + 0.4), squeeze=False, sharey=True)
    for panel, name in zip(axes.flat, fields, strict=True):
        rates = [getattr(group, name) for group in shown]
        draw_cells(panel, names, rates, (), [rate.n < FEW_ROWS for rate in rates])
        panel.set_xlabel(name.replace("_", " "))
        panel.xaxis.set_major_formatter(percent)
    title = "Rates" + plain(f" for the decision {shown[0].decision!r}") * is_one + ", with 95% intervals"
    is_any_small = any(0 < getattr(group, name).n < FEW_ROWS for group in shown for name in fields)
    title += f" (grey: under {FEW_ROWS} rows)" * is_any_small
    figure.suptitle(title + f"; the {len(shown)} largest of {of}" * (len(shown) < of))
    return figure


def _is_regression(data: AuditedRows) -> bool:
    return data.conditional and data.y_values is not None and data.predictions.answers.kind != "labels"


def _panel(part: Any, *place: int) -> Any:
    """As ``subplots`` styles them, but in one part of a figure."""
    panel = part.add_subplot(*place, axisbelow=True)
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="#EBEBEB")
    return panel


def _drawn(data: AuditedRows, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The levels that get a colour, whether each is drawn in each panel, and lines on those that are not."""
    is_drawn = counts >= FEW_ROWS
    is_drawn |= (counts > 0) & (is_drawn.sum(1, keepdims=True) < 2)  # small groups, rather than nothing
    is_apart = np.isin(data.z.names, [data.gap.highest, data.gap.lowest] if data.gap else [])
    ranked = np.lexsort((-counts.sum(0), ~is_apart))
    levels = np.sort(ranked[is_drawn[:, ranked].any(0)][: len(COLOURS)])
    is_coloured = np.isin(np.arange(counts.shape[1]), levels)
    which = "the largest groups" + " and the two that set the gap" * bool(is_apart.any())
    reasons = {
        f"Only {which} are drawn, and not": is_drawn.any(0) & ~is_coloured,
        f"Not drawn in a panel where they have under {FEW_ROWS} rows": ((counts > 0) & ~is_drawn).any(0)
        & (is_coloured | ~is_drawn.any(0)),
    }
    said = [f"{why}: {listed(np.array(data.z.names)[own], 6)}." for why, own in reasons.items() if own.any()]
    return levels, is_drawn, [line for text in said for line in textwrap.wrap(text, 120)]


def _panels(data: AuditedRows, ranked: Sequence[str | None]) -> list[tuple[int, int]]:
    """Each panel's stratum and class."""
    answers, names = data.predictions.answers, data.strata.names
    width = len(answers.classes)
    if _is_regression(data):
        return [(0, -1)]
    if not data.conditional:
        columns = [-1] if width <= 2 or answers.kind == "labels" else range(width)
        return [(0, column) for column in columns[:_MOST_PANELS]]
    shown = names if len(names) <= _MOST_PANELS else list(dict.fromkeys(ranked))[:_MOST_PANELS]
    own: dict[Any, int] = {name: column for column, name in enumerate(answers.classes) if width > 2}
    return [(names.index(name), own.get(name, -1)) for name in shown]


def _distributions(
    panel: Any, data: AuditedRows, stratum: int, column: int, levels: dict[int, int], are_many: bool
) -> dict[int, Any]:
    """Draws the ``levels``, each in the colour of its key, and returns what the legend shows for them."""
    answers, rows = data.predictions.answers, np.flatnonzero(data.kept & (data.strata.codes == stratum))
    is_cumulative = are_many and answers.kind != "labels"
    if answers.kind == "labels":
        uses = np.bincount(answers.decisions[rows], minlength=len(answers.classes))
        bars = np.sort(np.argsort(-uses)[:_MOST_BARS])
        # Slanted names overlap unless each ends at its tick.
        slant = (
            {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": "small"}
            if len(bars) > 3
            else {}
        )
        panel.set_xticks(range(len(bars)), [plain(answers.classes[bar]) for bar in bars], **slant)
        panel.set_xlabel("predicted label")
    else:
        edges = _edges(answers.scores[data.kept, column], is_cumulative)
        panel.set_xlabel("prediction" if answers.is_single else plain(f"score of {answers.classes[column]}"))
    handles = {}
    for place, (position, level) in enumerate(levels.items()):
        chosen, colour = rows[data.z.codes[rows] == level], COLOURS[position]
        weights = data.sampling.weights[chosen] / data.sampling.weights[chosen].sum()
        if answers.kind == "labels":
            width, shares = 0.8 / len(levels), (answers.decisions[chosen] == bars[:, None]) @ weights
            places = np.arange(len(bars)) - 0.4 + width * place
            handles[position] = panel.bar(places, shares, width, align="edge", color=colour)
        else:
            shares = np.histogram(answers.scores[chosen, column], edges, weights=weights)[0]
            shares, floor = (shares.cumsum(), None) if is_cumulative else (shares, 0)
            handles[position] = panel.stairs(shares, edges, baseline=floor, color=colour, linewidth=1.6)
            if not is_cumulative:
                panel.stairs(shares, edges, color=colour, fill=True, alpha=0.12)
    title = f"{data.strata.column} = " * data.conditional + data.strata.names[stratum]
    of = "rows up to this score" if is_cumulative else "the group's rows"
    panel.set(ylabel=f"share of {of}", ylim=(0, min(panel.get_ylim()[1], 1.01)))
    panel.set_title(plain(wrapped(title, 30)))
    panel.yaxis.set_major_formatter(percent)
    return handles


def _edges(scores: np.ndarray, is_cumulative: bool) -> np.ndarray:
    """A short scale of whole numbers, such as deciles, gets a bin around each."""
    if not is_cumulative and np.ptp(scores) < 2 * _BINS and not (scores % 1).any():
        return np.arange(scores.min(), scores.max() + 2) - 0.5
    return np.histogram_bin_edges(scores, _STEPS if is_cumulative else _BINS)


def _regressions(panel: Any, data: AuditedRows, levels: dict[int, int]) -> dict[int, Any]:
    """Each level's mean prediction against its mean Y, in slices of Y."""
    assert data.y_values is not None
    y, scores, weights = data.y_values, data.predictions.answers.scores[:, -1], data.sampling.weights
    handles = {}
    for position, level in levels.items():
        rows = np.flatnonzero(data.kept & (data.z.codes == level))
        shares = np.linspace(0, 1, 1 + min(_SLICES, -(-len(rows) // FEW_ROWS)))[1:-1]
        places = np.quantile(y[rows], shares).searchsorted(y[rows])
        slices = [rows[places == place] for place in np.unique(places)]
        means = [[np.average(each[some], weights=weights[some]) for some in slices] for each in (y, scores)]
        (handles[position],) = panel.plot(*means, "o-", color=COLOURS[position])
    panel.set(xlabel=plain(data.strata.column), ylabel="mean prediction", title="Predictions at the same Y")
    return handles

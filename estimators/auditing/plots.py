"""The picture of an audit: under the signature, the distributions in each panel coincide."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfinv.report.plotting import COLOURS, Figure, draw_intervals, percent, plain, subplots
from estimators.auditing.rows import AuditedRows, GroupAccuracy

_MOST_PANELS = 5
_MOST_BARS = 10
_BINS = 25


def plot_audit(data: AuditedRows, ranked: Sequence[str | None], groups: Sequence[GroupAccuracy]) -> Figure:
    """A panel for each label, or of many for the first in ``ranked``, and one for ``groups``."""
    panels = _panels(data, ranked)
    count = len(panels) + bool(groups)
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    size = (max(3.9 * across, 5.5), max(3.4, 0.2 * len(groups)) * down)
    figure, axes = subplots(down, across, size, squeeze=False)
    sizes = data.sizes.sum(0)
    levels = np.sort(np.argsort(-sizes, kind="stable")[: min(len(COLOURS), np.count_nonzero(sizes))])
    for panel, (stratum, column) in zip(axes.flat, panels, strict=False):
        _distributions(
            panel, data, np.flatnonzero(data.kept & (data.strata.codes == stratum)), column, levels
        )
        panel.set_title(plain(f"{data.strata.column} = " * data.conditional + data.strata.names[stratum]))
    if groups:
        panel = axes.flat[len(panels)]
        draw_intervals(
            panel, [group.name for group in groups], groups, [int(np.argmin([g.value for g in groups]))]
        )
        panel.set(xlabel="accuracy, with 95% interval", title="Groups (diamond: worst)")
        panel.xaxis.set_major_formatter(percent)
    for unused in axes.flat[count:]:
        unused.remove()
    return figure


def _panels(data: AuditedRows, ranked: Sequence[str | None]) -> list[tuple[int, int]]:
    """Each panel's stratum and class."""
    answers, names = data.predictions.answers, data.strata.names
    width = len(answers.classes)
    if not data.conditional:
        return [(0, column) for column in ([-1] if width <= 2 or answers.kind == "labels" else range(width))][
            :_MOST_PANELS
        ]
    shown = names if len(names) <= _MOST_PANELS else list(dict.fromkeys(ranked))[:_MOST_PANELS]
    own: dict[Any, int] = {name: column for column, name in enumerate(answers.classes) if width > 2}
    return [(names.index(name), own.get(name, -1)) for name in shown]


def _distributions(panel: Any, data: AuditedRows, rows: np.ndarray, column: int, levels: np.ndarray) -> None:
    answers = data.predictions.answers
    if answers.kind == "labels":
        bars = np.sort(
            np.argsort(-np.bincount(answers.decisions[rows], minlength=len(answers.classes)))[:_MOST_BARS]
        )
        panel.set_xticks(
            range(len(bars)), [plain(answers.classes[bar]) for bar in bars], rotation=45 * (len(bars) > 3)
        )
        panel.set_xlabel("predicted label")
    else:
        edges = np.histogram_bin_edges(answers.scores[data.kept, column], _BINS)
        panel.set_xlabel("prediction" if answers.is_single else plain(f"score of {answers.classes[column]}"))
    for position, (level, colour) in enumerate(zip(levels, COLOURS, strict=False)):
        chosen = rows[data.z.codes[rows] == level]
        if not len(chosen):
            continue
        label = f" {plain(data.z.names[level])} ({len(chosen):,} rows)"  # a leading "_" would hide it
        if answers.kind == "labels":
            width, shares = 0.8 / len(levels), (answers.decisions[chosen] == bars[:, None]).mean(1)
            places = np.arange(len(bars)) - 0.4 + width * position
            panel.bar(places, shares, width, align="edge", color=colour, label=label)
        else:
            shares = np.histogram(answers.scores[chosen, column], edges)[0] / len(chosen)
            panel.stairs(shares, edges, color=colour, linewidth=1.8, label=label)
            panel.stairs(shares, edges, color=colour, fill=True, alpha=0.12)
    panel.set_ylabel("share of the group's rows")
    panel.yaxis.set_major_formatter(percent)
    panel.margins(y=0.3)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(title=plain(data.z.column), fontsize="small", title_fontsize="small")

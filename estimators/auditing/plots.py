"""The picture of an audit: under the signature, the distributions in each panel coincide."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cfinv.report.plotting import BLUE, COLOURS, RED, plain, subplots
from estimators.auditing.result import Audit, AuditedRows

_MOST_PANELS = 5
_MOST_BARS = 10
_BINS = 25


def plot_audit(audit: Audit) -> Figure:
    panels = _panels(audit)
    count = len(panels) + bool(audit.worst_group)
    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    height = max(3.4, 0.2 * len(audit.shown_groups()) if audit.worst_group else 0)
    figure, axes = subplots(down, across, (max(3.9 * across, 5.5), height * down), squeeze=False)
    sizes = np.bincount(audit.data.z.codes[audit.data.kept])
    levels = np.sort(np.argsort(-sizes, kind="stable")[: min(len(COLOURS), np.count_nonzero(sizes))])
    for panel, (title, rows, column) in zip(axes.flat, panels, strict=False):
        _distributions(panel, audit.data, rows, column, levels)
        panel.set_title(plain(title))
    if audit.worst_group:
        _accuracies(axes.flat[len(panels)], audit)
    for unused in axes.flat[count:]:
        unused.remove()
    return figure


def _panels(audit: Audit) -> list[tuple[str, np.ndarray, int]]:
    """Each panel's title, rows and column of scores. Of many labels, those that differ most come first."""
    data = audit.data
    classes, width = data.predictions.classes, data.predictions.scores.shape[1]
    strata = data.strata(audit.signature == "conditional")
    if None in strata or data.y is None:
        shown = [width - 1] if width <= 2 or data.predictions.is_labels else range(min(width, _MOST_PANELS))
        return [("All rows", strata[None], column) for column in shown]
    if len(strata) > _MOST_PANELS:
        ranked = dict.fromkeys(
            cell.y for cell in sorted(audit.cells, key=lambda cell: (cell.pvalue, -cell.mmd2.value))
        )
        strata = {label: strata[label] for label in list(ranked)[:_MOST_PANELS]}
    own = {name: column for column, name in enumerate(classes) if width > 2}
    return [
        (f"{data.y.column} = {label}", rows, own.get(str(label), width - 1)) for label, rows in strata.items()
    ]


def _distributions(panel: Axes, data: AuditedRows, rows: np.ndarray, column: int, levels: np.ndarray) -> None:
    predictions = data.predictions
    decisions = predictions.decisions if predictions.is_labels else None
    if decisions is None:
        values = predictions.scores[:, column]
        edges = np.histogram_bin_edges(values[data.kept], _BINS)
        panel.set_xlabel(
            "prediction"
            if predictions.scores.shape[1] == 1
            else plain(f"score of {predictions.classes[column]}")
        )
    else:
        bars = np.sort(
            np.argsort(-np.bincount(decisions[rows], minlength=len(predictions.classes)))[:_MOST_BARS]
        )
        names = [plain(predictions.classes[bar]) for bar in bars]
        panel.set_xticks(range(len(bars)), names, rotation=45 * (len(bars) > 3))
        panel.set_xlabel("predicted label")
    for position, (level, colour) in enumerate(zip(levels, COLOURS, strict=False)):
        chosen = rows[data.z.codes[rows] == level]
        if not len(chosen):
            continue
        label = f" {plain(data.z.names[level])} ({len(chosen):,} rows)"  # a leading "_" would hide it
        if decisions is None:
            shares = np.histogram(values[chosen], edges)[0] / len(chosen)
            panel.stairs(shares, edges, color=colour, linewidth=1.8, label=label)
            panel.stairs(shares, edges, color=colour, fill=True, alpha=0.12)
        else:
            width = 0.8 / len(levels)
            shares = (decisions[chosen] == bars[:, None]).mean(1)
            panel.bar(
                np.arange(len(bars)) - 0.4 + width * position,
                shares,
                width,
                align="edge",
                color=colour,
                label=label,
            )
    panel.set_ylabel("share of the group's rows")
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panel.margins(y=0.3)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(title=plain(data.z.column), fontsize="small", title_fontsize="small")


def _accuracies(panel: Axes, audit: Audit) -> None:
    groups = audit.shown_groups()
    for row, group in enumerate(groups):
        colour, marker = (RED, "D") if group == audit.worst_group else (BLUE, "o")
        panel.plot([group.lower, group.upper], [row, row], color=colour)
        panel.plot(group.accuracy, row, marker, color=colour)
    panel.set_yticks(range(len(groups)), [plain(group.name[:40]) for group in groups])
    panel.set(
        ylim=(len(groups) - 0.5, -0.5), xlabel="accuracy, with 95% interval", title="Groups (diamond: worst)"
    )
    panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))

"""What each tolerance of a repair costs in accuracy."""

from dataclasses import dataclass

import pandas as pd

from cfinv.report.plotting import BLUE, GREY, RED, Figure, legend_below, percent, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View


@dataclass(frozen=True)
class OperatingPoint:
    """One rule on the path, scored on held-out rows.

    Attributes:
        tolerance: The gap that it was solved for; 1 for the model as it was.
        accuracy: The share of right decisions.
        gap: The largest difference between two groups in the rate of a decision.
        gap_error: The standard error of that difference.
        changed: The share of decisions that differ from those of the model as it was.
        collapsed: It gives nearly every row one answer, and is never chosen.
    """

    tolerance: float
    accuracy: float
    gap: float
    gap_error: float
    changed: float
    collapsed: bool


@dataclass(frozen=True)
class Tradeoff(Result):
    """The trade-off between accuracy and a group fairness gap, from one fit of a ``RepairedClassifier``.

    The rules were tuned on the held-out rows that score them, so gaps on new rows differ by about
    ``gap_error``, and are more often larger than smaller.

    Attributes:
        criterion: "demographic parity" or "equalised odds".
        rows: How many rows were scored.
        constant_accuracy: That of giving every row the commonest label, which has no gap.
        tolerance: The gap that was asked for, or None for "auto".
        points: The rules, starting from the model as it was.
        chosen: The position of the one in use.
        is_met: Whether it keeps to the tolerance.
        notes: What was dropped, left out or found.
    """

    criterion: str
    rows: int
    constant_accuracy: float
    tolerance: float | None
    points: tuple[OperatingPoint, ...]
    chosen: int
    is_met: bool
    notes: tuple[str, ...]

    basis = Basis.ESTIMATED

    def to_frame(self) -> pd.DataFrame:
        """One row for each rule."""
        return pd.DataFrame(map(vars, self.points)).assign(chosen=lambda table: table.index == self.chosen)

    def view(self) -> View:
        rows = [
            (
                f"{point.tolerance:.1%}" if position else "unrepaired",
                f"{point.accuracy:.1%}",
                f"{point.gap:.1%}",
                f"{point.gap_error:.1%}",
                f"{point.changed:.1%}",
                "in use" if position == self.chosen else "collapsed" * point.collapsed,
            )
            for position, point in enumerate(self.points)
        ]
        return View(
            self._headline(),
            [
                ReportTable(
                    f"On {self.rows:,} held-out rows",
                    ("tolerance", "accuracy", "gap", "its standard error", "decisions changed", ""),
                    rows,
                ),
                f"One label for every row has no gap, and an accuracy of {self.constant_accuracy:.1%}.",
                *self.notes,
                "This buys equal rates between groups, and not invariance: one person's decision can still "
                "change with a proxy for Z.",
            ],
            definitions=[
                "The gap is the largest difference between two groups in how often they get a decision"
                + ", among rows with the same true label" * (self.criterion == "equalised odds")
                + ". The tolerance is the gap that a rule was tuned to keep within. A small group's rates "
                "are too uncertain for that and get more room, so a rule's gap can exceed its tolerance.",
                "A rule is one way of adjusting the model's decisions. The standard error is how much its "
                "gap would vary from one sample to another."
                + ' A "collapsed" rule gives nearly every row one answer, and is never used.'
                * any(point.collapsed for point in self.points),
            ],
            next_steps=[
                "To use another rule of the table, call the classifier's `with_tolerance`. It needs no new "
                "fit.",
                "The rules were tuned on these rows, so check the gap on new ones with `estimators.audit`.",
                "To see whether single decisions change with Z, use `estimators.stress`.",
            ],
        )

    def _headline(self) -> str:
        before, after = self.points[0], self.points[self.chosen]
        gap = f"gap in {self.criterion}"
        missed = " No rule keeps to the tolerance." * (not self.is_met)
        if self.chosen:
            return (
                f"The repair takes the {gap} from {before.gap:.1%} to {after.gap:.1%}, and the accuracy from "
                f"{before.accuracy:.1%} to {after.accuracy:.1%}.{missed}"
            )
        why = " That is within the tolerance, allowing for sampling noise."
        if self.tolerance is None:
            why = " No rule narrows that surely enough to be worth its cost in accuracy."
        return (
            f"The model's decisions are left as they were. Its {gap} is {before.gap:.1%}, with a standard "
            f"error of {before.gap_error:.1%}.{missed or why}"
        )

    def plot(self) -> Figure:
        figure, axes = subplots(size=(6, 3.6))
        table = self.to_frame()
        usable = table[~table["collapsed"] | (table.index == 0)].sort_values(["gap", "accuracy"])
        axes.errorbar(
            usable["gap"], usable["accuracy"], xerr=usable["gap_error"], fmt="o", color=BLUE, elinewidth=0.6
        )
        best = usable[usable["accuracy"] >= usable["accuracy"].cummax()]
        axes.plot(best["gap"], best["accuracy"], color=BLUE, label="the best rule within each gap")
        for position, marker, colour, name in (
            (0, "s", GREY, "unrepaired"),
            (self.chosen, "D", RED, "in use"),
        ):
            point = self.points[position]
            axes.plot(point.gap, point.accuracy, marker, color=colour, markersize=9, label=name, zorder=3)
        axes.set(
            xlim=(0, None),
            xlabel=f"{self.criterion.capitalize()} gap, with one standard error",
            ylabel="Held-out accuracy",
        )
        axes.xaxis.set_major_formatter(percent)
        axes.yaxis.set_major_formatter(percent)
        legend_below(figure, axes)
        return figure

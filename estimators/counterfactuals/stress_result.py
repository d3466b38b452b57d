"""What a stress test on a table found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfinv.errors import listed
from cfinv.gates import FEWEST_TESTED, Gated, doubt_of_few, is_too_few
from cfinv.report.phrases import INTERVALS, PROBABILITY_CHANGE, counted, keep_checking
from cfinv.report.plotting import BLUE, RED, Figure, draw_shares, subplots
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate, FlipRate

_MOST_SHOWN = 20


@dataclass(frozen=True)
class WorldFlips:
    """The metrics of one intervention, among the rows that it changes."""

    name: str
    flip_rate: FlipRate
    mean_probability_change: Estimate

    flat_estimates = True


@dataclass(frozen=True)
class ChangedRow:
    """One row, counted from 0, with its changed cells as (before, after). Probabilities are of ``label``."""

    row: int
    cells: Mapping[str, tuple[Any, Any]]
    label: str
    counterfactual_label: str
    probability: float
    counterfactual_probability: float


@dataclass(frozen=True)
class TableStress(Gated):
    """The result of a counterfactual stress test on a table. A row flips if it does so in any world.

    Attributes:
        model: The model's name.
        rows: The rows given.
        tolerance: The flip rate that the verdict allows.
        flip_rate: The share whose predicted label changed, among the rows that some world changed.
        mean_probability_change: The mean total variation distance to the farthest counterfactual.
        worlds: The same metrics for each intervention.
        is_swap: Only Z's own columns were changed.
        unswapped: Other columns that hold the same attribute. While they stay, a pass would say nothing.
        constant_label: The label, if the model gave the same one to every row.
        examples: The worst rows.
    """

    model: str
    rows: int
    tolerance: float
    flip_rate: FlipRate
    mean_probability_change: Estimate
    worlds: tuple[WorldFlips, ...]
    is_swap: bool
    unswapped: tuple[Any, ...]
    constant_label: str | None
    examples: tuple[ChangedRow, ...]

    basis = Basis.ESTIMATED
    flat_estimates = True

    @property
    def gate(self) -> Gate:
        rate, limit = self.flip_rate, f"the tolerance of {self.tolerance:.1%}"
        found = f"the label flipped on {round(rate.value * rate.n):,} of {rate.n:,} changed rows, {rate:.1%}"
        constant = f"every row got the label {self.constant_label}, and a model with one answer never flips"
        few = doubt_of_few(f"fewer than {FEWEST_TESTED} of the {self.rows:,} rows were changed")
        return Gate.decide(
            failed=f"{found}, above {limit}" * (rate.value > self.tolerance),
            inconclusive=constant * (self.constant_label is not None)
            or self._left_behind()
            or few * is_too_few(rate.n, self.rows),
            passed=f"{found}, within {limit}",
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each world."""
        return pd.json_normalize(self.to_dict()["worlds"])

    def view(self) -> View:
        rates = [
            (w.name, w.flip_rate.n, f"{w.flip_rate:.1%}", f"{w.mean_probability_change:.3f}")
            for w in self._worst()
        ]
        title = f"The {_MOST_SHOWN} worst of {len(self.worlds)} worlds" * (len(self.worlds) > _MOST_SHOWN)
        sections: list[str | ReportTable] = [
            f"{self.model} on {counted(self.rows, 'row')}.",
            ReportTable(title, ("world", "rows changed", "flip rate", "mean change in probability"), rates),
        ]
        if self.examples:
            rows = [
                (
                    each.row,
                    listed((f"{name}: {show(a)} \u2192 {show(b)}" for name, (a, b) in each.cells.items()), 4),
                    " \u2192 ".join(dict.fromkeys([each.label, each.counterfactual_label])),
                    f"{each.probability:.3f} \u2192 {each.counterfactual_probability:.3f}",
                )
                for each in self.examples
            ]
            sections.append(
                ReportTable(
                    "Worst rows, by position from 0",
                    ("row", "change", "label", "probability of the original label"),
                    rows,
                )
            )
        if self.unswapped and self.verdict == "failed":
            sections.append(f"The rate may be off: {self._left_behind()}.")
        if self.is_swap:
            sections.append("A swap finds direct use of these columns. It cannot find the use of a proxy.")
        definitions = [
            "A world is one way of changing the attribute. Its flip rate is the share of the changed rows "
            "whose predicted label changes too.",
            f"{PROBABILITY_CHANGE} {INTERVALS}",
        ]
        steps = {
            "failed": "Train the model without these columns, or average its answers over the worlds with "
            "`estimators.AveragedPredictor`. Then test it again.",
            "inconclusive": "Do not take this for a pass. Deal with the cause that the verdict names.",
            "passed": keep_checking(),
        }
        return View(
            str(self.gate),
            sections,
            definitions=definitions,
            next_steps=[steps[self.verdict]],
            gate=self.gate,
        )

    def plot(self) -> Figure:
        worlds = self._worst()
        figure, axes = subplots(1, 2, size=(8, 1.3 + 0.4 * len(worlds)), sharey=True)
        names = [each.name for each in worlds]
        draw_shares(axes[0], names, [each.flip_rate for each in worlds], "Flip rate", RED)
        changes = [each.mean_probability_change for each in worlds]
        draw_shares(axes[1], names, changes, "Mean change in probability", BLUE)
        return figure

    def _left_behind(self) -> str:
        found = f"the attribute is also in {listed(map(repr, self.unswapped))}; list all its columns in swap="
        return found * bool(self.unswapped)

    def _worst(self) -> list[WorldFlips]:
        return sorted(self.worlds, key=lambda world: -world.flip_rate.value)[:_MOST_SHOWN]

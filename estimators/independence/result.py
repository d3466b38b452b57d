"""What a signature test found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cfinv.report.plotting import BLUE, GREY, RED, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.05
NOT_SUFFICIENT = (
    "Passing is necessary for counterfactual invariance, not sufficient: a predictor can pass and still "
    "change its answer on every row when Z changes."
)
_MOST_SHOWN = 24
_NOTABLE_ERROR = 1e-6
_REASONS = {
    "unknown": "with Z or Y unknown",
    "missing_prediction": "with no prediction",
    "missing_z": "with no Z",
    "missing_y": "with no Y",
    "too_few_to_compare": "alone in their (y, z) cell, or in a label with no second level of Z to compare",
}


@dataclass(frozen=True)
class Cell:
    """One (y, z) cell against the other rows of its label. The p-value is Holm-adjusted across cells."""

    y: Any
    z: Any
    rows: int
    mmd2: Estimate
    pvalue: float

    @property
    def name(self) -> str:
        named = (("y", self.y), ("z", self.z))
        return (
            ", ".join(f"{name} = {show(value)}" for name, value in named if value is not None) or "all rows"
        )


@dataclass(frozen=True)
class SignatureTest(Result):
    """``mmd2`` is the effect size, ``penalty(..., bandwidth, unbiased=True)``, and has a 95% ``interval``.

    If Z is continuous it is the unbiased HSIC, and if Y is, the mean over Y's slices.
    """

    signature: Literal["marginal", "conditional"]
    pvalue: float
    mmd2: float
    interval: tuple[float, float]
    measure: str
    bandwidth: tuple[float, ...]
    kernel: str
    error_bound: float  # on mmd2, from the low-rank factor; the interval includes it
    statistic: float
    permutations: int  # 0: the p-value is asymptotic
    seed: int
    rows: int
    left_out: dict[str, int]
    cells: tuple[Cell, ...]
    null: np.ndarray | None = field(repr=False, compare=False)

    basis = Basis.ESTIMATED

    @property
    def claim(self) -> str:
        return "independent of Z" + (" given Y" if self.signature == "conditional" else "")

    def view(self) -> View:
        verdict = "Rejected" if self.pvalue <= LEVEL else "Not rejected"
        headline = f"{verdict} at the 5% level: that the scores are {self.claim} (p = {self.pvalue:.3g})"
        return View(headline, [*self.evidence(), NOT_SUFFICIENT])

    def evidence(self) -> list[str | ReportTable]:
        """The effect size, the method, what was left out, and the table of cells."""
        effect = Estimate(self.mmd2, *self.interval, self.rows)
        method = f"{self.permutations:,} permutations" if self.permutations else "asymptotic p-value"
        sections: list[str | ReportTable] = [
            f"Effect size (unbiased {self.measure}, 95% interval): {effect}. "
            f"Estimated from {self.rows:,} rows; {method}; "
            f"{self.kernel.title()} kernel, bandwidth {', '.join(map(show, self.bandwidth))}."
        ]
        if self.error_bound > _NOTABLE_ERROR:
            sections.append(
                f"The kernel matrix was cut to its leading part, which may move the effect size by up to "
                f"{self.error_bound:.2g}. The interval allows for that, and the p-value is still valid."
            )
        if omitted := [f"{count:,} {_REASONS[reason]}" for reason, count in self.left_out.items() if count]:
            sections.append(f"Rows left out of the test: {'; '.join(omitted)}.")
        cells = self._shown_cells()
        title = "Each cell against the other rows" + (
            " of its label" if self.signature == "conditional" else ""
        )
        title += f" (the {len(cells)} clearest of {len(self.cells)})" if len(cells) < len(self.cells) else ""
        rows = [(cell.name, cell.rows, cell.mmd2, cell.pvalue) for cell in cells]
        return [*sections, ReportTable(title, ("cell", "rows", self.measure, "adjusted p"), rows)]

    def plot(self) -> "Figure":
        """Each cell's effect size, and the statistic among its permutations."""
        cells = self._shown_cells()
        size = (10 if self.permutations else 6, max(3, 1.2 + 0.28 * len(cells)))
        figure, axes = subplots(1, 2 if self.permutations else 1, size, squeeze=False)
        panel = axes[0, 0]
        for row, cell in enumerate(cells):
            colour, marker = (RED, "D") if cell.pvalue <= LEVEL else (BLUE, "o")
            panel.plot([cell.mmd2.lower, cell.mmd2.upper], [row, row], color=colour)
            panel.plot(cell.mmd2.value, row, marker, color=colour)
        panel.axvline(0, color=GREY, linewidth=0.8)
        panel.set_yticks(range(len(cells)), [plain(cell.name) for cell in cells])
        panel.set(ylim=(len(cells) - 0.5, -0.5), xlabel=f"{self.measure}, with 95% interval")
        panel.set_title("Cells (diamonds differ at the 5% level)")
        if self.null is not None:
            panel = axes[0, 1]
            panel.hist(self.null.round(12), bins=40, color=BLUE, label="Z permuted")
            panel.axvline(self.statistic, color=RED, label="observed")
            panel.set(xlabel="test statistic", ylabel="permutations", title=f"p = {self.pvalue:.3g}")
            panel.legend()
        return figure

    def _shown_cells(self) -> list[Cell]:
        if len(self.cells) <= _MOST_SHOWN:
            return list(self.cells)
        return sorted(self.cells, key=lambda cell: (cell.pvalue, -cell.mmd2.lower))[:_MOST_SHOWN]

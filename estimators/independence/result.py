"""What a signature test found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from cfinv.report.phrases import INTERVALS, INVARIANCE, P_VALUE, SQUARED_MMD, tool
from cfinv.report.plotting import BLUE, RED, Figure, legend_below, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate
from estimators.independence.plots import at_least_zero, draw_cells, height_for

if TYPE_CHECKING:
    import pandas as pd

LEVEL = 0.05
NOT_SUFFICIENT = (
    "Passing is necessary for counterfactual invariance, not sufficient: a predictor can pass and still "
    "change its answer on every row when Z changes."
)
BELOW_ZERO = "An unbiased estimate of the effect size can fall below 0, though the true value cannot."
MOST_SHOWN = 24
_NOTABLE_ERROR = 1e-6
_REASONS = {
    "unknown": "with Z or Y unknown",
    "missing_prediction": "with no prediction",
    "missing_z": "with no Z",
    "missing_y": "with no Y",
    "zero_weight": "with weight 0",
    "too_few_to_compare": "in a (y, z) cell of one row or cluster, or in a label with one level of Z",
}


@dataclass(frozen=True)
class Cell:
    """One (y, z) cell against the other rows of its label. The p-value is Holm-adjusted across cells."""

    y: str | None
    z: str | None
    rows: int
    mmd2: Estimate
    pvalue: float

    @property
    def name(self) -> str:
        return cell_name(y=self.y, z=self.z)


def cell_name(*, y: str | None, z: str | None) -> str:
    """A cell in words, such as "y = 1, z = horror"."""
    known = [f"{name} = {level}" for name, level in (("y", y), ("z", z)) if level is not None]
    return ", ".join(known) or "all rows"


@dataclass(frozen=True)
class SignatureTest(Result):
    """The result of a kernel test of (conditional) independence.

    Attributes:
        signature: Which independence was tested.
        pvalue: The p-value.
        effect: The effect size, ``penalty(..., bandwidth, unbiased=True)``, with its 95% interval and its
            rows; ``mmd2``, ``interval`` and ``rows`` are its parts. If Z is continuous it is the unbiased
            HSIC, and if Y is, the mean over Y's slices.
        largest_mmd2: The same between the two levels of Z that differ most.
        measure: "squared MMD" or "HSIC".
        bandwidth: The kernel's bandwidths.
        kernel: Its shape.
        error_bound: How far the low-rank factor can move the effect size. The interval includes it.
        statistic: The test statistic.
        method: "permutation", "asymptotic", or for weighted or clustered rows "wild bootstrap".
        permutations: How many permutations or bootstrap samples were drawn.
        seed: Their seed.
        left_out: The rows not tested, by reason.
        notes: Spellings of levels that were merged.
        cells: Each (y, z) cell against the rest of its label.
        null: The statistic under each permutation.
    """

    signature: Literal["marginal", "conditional"]
    pvalue: float
    effect: Estimate = field(repr=False)
    largest_mmd2: float
    measure: str
    bandwidth: tuple[float, ...]
    kernel: str
    error_bound: float
    statistic: float
    method: str
    permutations: int
    seed: int
    left_out: dict[str, int]
    notes: tuple[str, ...]
    cells: tuple[Cell, ...]
    null: np.ndarray | None = field(repr=False, compare=False)

    basis = Basis.ESTIMATED
    json_properties: ClassVar[tuple[str, ...]] = ("mmd2", "interval", "rows")

    @property
    def mmd2(self) -> float:
        return self.effect.value

    @property
    def interval(self) -> tuple[float, float]:
        return self.effect.lower, self.effect.upper

    @property
    def rows(self) -> int:
        return self.effect.n

    @property
    def claim(self) -> str:
        return "independent of Z" + (" given Y" if self.signature == "conditional" else "")

    def view(self) -> View:
        is_conditional, p = self.signature == "conditional", f"(p = {self.pvalue:.3g})"
        depend = "scores depend on Z" + " among rows with the same label" * is_conditional
        roles = (
            "Z is the attribute that the scores should ignore" + ", and Y is the true label" * is_conditional
        )
        definitions = [
            f"{roles}. {INVARIANCE}",
            f"{P_VALUE} The test counts {LEVEL} or less as evidence. {INTERVALS}",
            self.effect_definition,
        ]
        audit = f"{tool('audit')} adds the rates of each group, and a verdict that allows for small samples."
        if self.pvalue <= LEVEL:
            headline, step = f"The {depend} {p}.", "Look at the cells to see where the scores differ."
        else:
            headline = f"There is no evidence that the {depend} {p}."
            step = "A small sample can hide a dependence, so see how large the effect size may be."
        return View(
            headline, [*self.evidence(), NOT_SUFFICIENT], definitions=definitions, next_steps=[step, audit]
        )

    @property
    def effect_definition(self) -> str:
        """What the effect size and a cell are, in words."""
        hsic = "HSIC (Hilbert-Schmidt independence criterion), which is 0 if they are independent of it"
        measure = hsic if self.measure == "HSIC" else SQUARED_MMD
        return (
            f"The effect size says how much the predictions differ with Z. It is the {measure}. A cell "
            "is the group of rows with one level of Z, within a label if the test is by label. Each cell is "
            "compared with the rest, and its p is adjusted for the number of cells."
        )

    def to_frame(self) -> "pd.DataFrame":
        """One row for each cell."""
        import pandas as pd

        ends = ({"mmd2": c.mmd2.value, "lower": c.mmd2.lower, "upper": c.mmd2.upper} for c in self.cells)
        return pd.DataFrame(vars(cell) | own for cell, own in zip(self.cells, ends, strict=True))

    def evidence(self) -> list[str | ReportTable]:
        """The effect size, the method, what was left out, and the table of cells."""
        draws = "permutations" if self.method == "permutation" else f"draws of a {self.method}"
        method = f"{self.permutations:,} {draws}" if self.permutations else "asymptotic p-value"
        sections: list[str | ReportTable] = [
            f"Effect size (unbiased {self.measure}, 95% interval): {self.effect}. "
            f"Estimated from {self.rows:,} rows; {method}; "
            f"{self.kernel.title()} kernel, bandwidth {', '.join(map(show, self.bandwidth))}."
        ]
        if self.pvalue <= LEVEL and self.effect.lower <= 0:
            why = (
                "it is a mean in which every cell counts alike, so the smallest set its interval, while the "
                "test weighs each cell by its rows"
                if len(self.cells) > 2
                else "it is two-sided and approximate, while the test is one-sided"
            )
            sections.append(
                f"The effect size's interval reaches 0 although p is small: {why}. Go by p for whether "
                "there is a dependence, and by the cells below for where."
            )
        if min([self.mmd2, *(cell.mmd2.value for cell in self._shown_cells())]) < -_NOTABLE_ERROR:
            sections.append(BELOW_ZERO)
        if self.error_bound > _NOTABLE_ERROR:
            sections.append(
                f"The kernel matrix was cut to its leading part, which may move the effect size by up to "
                f"{self.error_bound:.2g}. The interval allows for that, and the p-value is still valid."
            )
        cells = self._shown_cells()
        title = "Each cell against the other rows" + " of its label" * (self.signature == "conditional")
        title = "Dependence on the measurement" if self.measure == "HSIC" else title
        title += f" (the {len(cells)} clearest of {len(self.cells)})" if len(cells) < len(self.cells) else ""
        rows = [(cell.name, cell.rows, cell.mmd2, cell.pvalue) for cell in cells]
        table = ReportTable(title, ("cell", "rows", self.measure, "adjusted p"), rows)
        return [*sections, *self.omissions(), table]

    def omissions(self) -> list[str]:
        """Sentences on the rows that were left out and the spellings that were merged."""
        omitted = [f"{count:,} {_REASONS[reason]}" for reason, count in self.left_out.items() if count]
        return [f"Rows left out of the test: {'; '.join(omitted)}."] * bool(omitted) + list(self.notes)

    def plot(self) -> Figure:
        """Each cell's effect size, and the statistic among its permutations."""
        cells = self._shown_cells()
        size = (10 if self.permutations else 6, max(3, height_for([cell.name for cell in cells])))
        figure, axes = subplots(1, 2 if self.permutations else 1, size, squeeze=False)
        panel = axes[0, 0]
        differing = [row for row, cell in enumerate(cells) if cell.pvalue <= LEVEL]
        draw_cells(
            panel, [cell.name for cell in cells], [at_least_zero(cell.mmd2) for cell in cells], differing
        )
        panel.set_xlim(left=0)
        panel.set_xlabel(f"{self.measure}, with 95% interval")
        panel.set_title("Dependence on Z in each cell (diamonds: p ≤ 0.05)")
        if self.null is not None:
            panel = axes[0, 1]
            panel.hist(self.null.round(12), bins=40, color=BLUE, label="if independent")
            panel.axvline(self.statistic, color=RED, label="observed")
            panel.set(xlabel="test statistic", ylabel="draws", title=f"The test: p = {self.pvalue:.3g}")
            legend_below(figure, panel)
        return figure

    def _shown_cells(self) -> list[Cell]:
        if len(self.cells) <= MOST_SHOWN:
            return list(self.cells)
        return sorted(self.cells, key=lambda cell: (cell.pvalue, -cell.mmd2.lower))[:MOST_SHOWN]

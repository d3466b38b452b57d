"""What an audit found, and its verdict."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cfinv.errors import listed, option
from cfinv.gates import Gate, Gated
from cfinv.report.plotting import Figure
from cfinv.report.results import jsonable
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from cfinv.structure import Structure
from estimators.auditing.gaps import GROSS_GAP, Gap, detectable_gaps
from estimators.auditing.plots import plot_audit
from estimators.auditing.rows import AuditedRows, GroupAccuracy
from estimators.independence.result import MOST_SHOWN, NOT_SUFFICIENT, SignatureTest, cell_name

_NO_PATH = (
    "causal-selected assumes that there is no causal path from Z to Y. If there is one, an invariant "
    "predictor can fail this test."
)


@dataclass(frozen=True)
class Baseline:
    """An earlier model on the same rows. ``accuracy_change`` is the model's less this one's, row by row."""

    reading: str
    gap: Gap
    groups: tuple[GroupAccuracy, ...]
    accuracy_change: Estimate


@dataclass(frozen=True)
class Audit(SignatureTest, Gated):
    """A fairness audit: a ``SignatureTest`` with its verdict, accuracy by group, and the matching gap.

    Attributes:
        structure: The causal structure, which decides the signature.
        z: The attribute's column.
        tolerance: The effect size that may pass.
        alpha: The test's level.
        reading: How the predictions were understood.
        groups: Accuracy in each (y, z) group.
        gap: The gap in demographic parity or equalised odds; None without decisions.
        detectable_gap: The least gap that every cell has the rows to show, four times in five.
        attributes: With several attributes, the audit of each alone. The verdict is the worst of all.
        baseline: An earlier model on the same rows, if one was given.
        data: The rows, kept for the plots.
    """

    structure: Structure
    z: str
    tolerance: float
    alpha: float
    reading: str
    groups: tuple[GroupAccuracy, ...]
    gap: Gap | None
    detectable_gap: float
    attributes: tuple["Audit", ...]
    baseline: Baseline | None
    data: AuditedRows = field(repr=False, compare=False)

    json_properties = (*SignatureTest.json_properties, "passed", "worst_group")

    @property
    def worst_group(self) -> GroupAccuracy | None:
        """The least accurate group."""
        scored = [group for group in self.groups if not math.isnan(group.value)]
        return min(scored, key=lambda group: group.value, default=None)

    @property
    def gate(self) -> Gate:
        given = f" given {self.data.strata.column}" * self.data.conditional
        depend = f"the predictions depend on {self.z}{given} (p = {self.pvalue:.3g})"
        rejected, limit = self.pvalue <= self.alpha, f"the tolerance of {self.tolerance:g}"
        is_within = self.tolerance > 0 and self.mmd2 + self.error_bound <= self.tolerance
        own = Gate.decide(
            failed=(depend + f", and the effect size is not within {limit}" * (self.tolerance > 0))
            * (rejected and not is_within),
            inconclusive=self._doubt(rejected),
            passed=f"{depend}, but the effect size is within {limit}"
            if rejected
            else f"no evidence that {depend}",
        )
        return Gate.worst([own, *(alone.gate for alone in self.attributes)])

    def view(self) -> View:
        theory = (
            f"Under the {self.structure} structure, a predictor that is counterfactually invariant to Z is "
            f"{self.claim} (the {self.signature} signature, Theorem 3.2). {self.reading}"
        )
        caveats = [NOT_SUFFICIENT, *([_NO_PATH] if self.structure is Structure.CAUSAL_SELECTED else [])]
        alone = [
            (each.z, each.verdict, each.pvalue, each.mmd2, _points(each.gap)) for each in self.attributes
        ]
        columns = ("attribute", "verdict", "p", self.measure, "gap in points")
        each_alone = [ReportTable("Each attribute alone; all else is about them crossed", columns, alone)]
        return View(
            str(self.gate),
            [theory, *each_alone * bool(alone), *self._decisions(), *self.evidence(), *caveats],
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each group."""
        return pd.DataFrame(jsonable(self.groups))[["y", "z", "rows", "accuracy", "lower", "upper"]]

    def plot(self) -> Figure:
        """The distribution of predictions for each level of Z, and accuracy by group."""
        ranked = sorted(self.cells, key=lambda cell: (cell.pvalue, -cell.mmd2.value))
        return plot_audit(
            self.data, [cell.y for cell in ranked], self._shown_groups() if self.worst_group else []
        )

    def figures(self) -> list[Figure]:
        return [self.plot(), super().plot()]

    def _doubt(self, rejected: bool) -> str | None:
        """Why an audit that did not fail does not pass."""
        rows, predictions = self.data, self.data.predictions
        answers = predictions.answers.decisions if predictions.has_decisions else predictions.tested
        if not np.ptp(answers[rows.kept], axis=0).any():
            advice = f"; if these scores turn positive elsewhere, say so with {option('threshold')}"
            return "every row gets the same prediction, which has every signature" + advice * bool(
                predictions.answers.is_single and np.ptp(predictions.tested[rows.kept])
            )
        if self.detectable_gap > GROSS_GAP:
            sizes, labels = rows.sizes, rows.strata.names if rows.conditional else [None]
            small = np.argwhere(detectable_gaps(sizes, self.alpha) > GROSS_GAP)
            cells = [
                f"({cell_name(y=labels[label], z=rows.z.names[level])}) has {sizes[label, level]}"
                for label, level in sorted(small.tolist(), key=lambda cell: sizes[*cell])
            ]
            return (
                f"too few rows to show even a gap of {100 * GROSS_GAP:g} points between levels of {self.z}: "
                f"{listed(cells, 3)}; add rows, or merge rare levels"
            )
        if rejected and self.largest_mmd2 + self.error_bound > self.tolerance:
            return (
                f"the mean effect size is within the tolerance of {self.tolerance:g}, but that between two "
                f"levels of {self.z} is {self.largest_mmd2:.3g}"
            )
        if not rejected and self.gap and self.gap.value >= GROSS_GAP:
            return f"the test does not reject, but the largest gap is {_points(self.gap)} points"
        return None

    def _shown_groups(self) -> list[GroupAccuracy]:
        """All groups, or of many the least accurate."""
        is_few = len(self.groups) <= MOST_SHOWN
        return (
            list(self.groups) if is_few else sorted(self.groups, key=lambda group: group.value)[:MOST_SHOWN]
        )

    def _decisions(self) -> list[str | ReportTable]:
        shown, worst = self._shown_groups(), self.worst_group
        title = "Groups" + (f" ({len(shown)} of {len(self.groups)})" if len(shown) < len(self.groups) else "")
        width = 3 if worst else 2
        rows = [(group.name, group.rows, f"{group:.1%}")[:width] for group in shown]
        sections: list[str | ReportTable] = [
            ReportTable(title, ("group", "rows", "accuracy [95% interval]")[:width], rows)
        ]
        if worst:
            sections.append(f"Worst group: {worst.name}, with accuracy {worst:.1%}.")
        if gap := self.gap:
            among = "" if gap.y is None else f" among rows with y = {gap.y}"
            where = (
                f" The decision {gap.decision!r}{among} is most frequent at z = {gap.highest} "
                f"and least at z = {gap.lowest}."
            )
            sections.append(f"Gap in {gap.name}, in points: {_points(gap)}." + where * (gap.value > 0))
        if earlier := self.baseline:
            least = min(earlier.groups, key=lambda group: group.value)
            sections.append(
                f"The baseline: {earlier.reading} Its gap in points is {_points(earlier.gap)}, and its worst "
                f"group's accuracy is {least:.1%}. The change in accuracy from it, in points and paired by "
                f"row, is {_points(earlier.accuracy_change)}."
            )
        if self.detectable_gap < 1:
            sections.append(
                f"Each group has the rows to show a gap of {100 * self.detectable_gap:.2g} points; "
                "a smaller one may be missed."
            )
        if unlabelled := int(self.data.kept.sum()) - sum(group.rows for group in self.groups):
            sections.append(f"{unlabelled:,} row(s) with no Y are tested, but belong to no group.")
        return sections


def _points(share: Estimate | None) -> str | None:
    if share is None:
        return None
    return format(Estimate(100 * share.value, 100 * share.lower, 100 * share.upper, share.n), ".1f")

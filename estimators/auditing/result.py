"""What an audit found."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from cfinv.levels import Levels
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate
from cfinv.structure import Structure
from estimators.auditing.gaps import Gap
from estimators.auditing.predictions import Predictions
from estimators.independence.result import NOT_SUFFICIENT, SignatureTest

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FEW_ROWS = 20
_MOST_SHOWN = 24
_NO_PATH = (
    "causal-selected assumes that there is no causal path from Z to Y. If there is one, an invariant "
    "predictor can fail this test."
)


@dataclass(frozen=True)
class GroupAccuracy:
    """Accuracy in one (y, z) group, with its 95% Clopper-Pearson interval; NaN without decisions or Y."""

    y: str | None
    z: str
    rows: int
    accuracy: float
    lower: float
    upper: float

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.accuracy, self.lower, self.upper, self.rows)

    @property
    def name(self) -> str:
        return f"z = {self.z}" if self.y is None else f"y = {self.y}, z = {self.z}"


@dataclass(frozen=True)
class AuditedRows:
    """The rows behind an audit, kept for its plots."""

    predictions: Predictions
    z: Levels
    y: Levels | None
    kept: np.ndarray

    def strata(self, conditional: bool) -> dict[str | None, np.ndarray]:
        """The row numbers of each label, or under None those of all labels."""
        rows = np.flatnonzero(self.kept)
        if not conditional or self.y is None:
            return {None: rows}
        labels = self.y.codes[rows]
        return {self.y.names[label]: rows[labels == label] for label in np.unique(labels)}


@dataclass(frozen=True)
class Audit(SignatureTest):
    """A signature test with its verdict, accuracy by group, and the matching fairness gap."""

    structure: Structure
    passed: bool
    tolerance: float
    alpha: float
    reading: str
    groups: tuple[GroupAccuracy, ...]
    worst_group: GroupAccuracy | None
    gap: Gap | None
    data: AuditedRows = field(repr=False, compare=False)

    def view(self) -> View:
        theory = (
            f"Under the {self.structure} structure, a predictor that is counterfactually invariant to Z is "
            f"{self.claim} (the {self.signature} signature, Theorem 3.2). {self.reading}"
        )
        caveats = [NOT_SUFFICIENT, *([_NO_PATH] if self.structure is Structure.CAUSAL_SELECTED else [])]
        return View(self._verdict(), [theory, *self._decisions(), *self.evidence(), *caveats])

    def to_frame(self) -> "pd.DataFrame":
        """One row for each group."""
        import pandas as pd

        return pd.DataFrame(self.groups)

    def plot(self) -> "Figure":
        """The distribution of predictions for each level of Z, and accuracy by group."""
        from estimators.auditing.plots import plot_audit

        return plot_audit(self)

    def figures(self) -> list["Figure"]:
        return [self.plot(), super().plot()]

    def shown_groups(self) -> list[GroupAccuracy]:
        """All groups, or of many the least accurate."""
        if len(self.groups) <= _MOST_SHOWN:
            return list(self.groups)
        return sorted(self.groups, key=lambda group: group.accuracy)[:_MOST_SHOWN]

    def _verdict(self) -> str:
        given = f" given {self.data.y.column}" if self.data.y and self.signature == "conditional" else ""
        depend = f"the predictions depend on {self.data.z.column}{given} (p = {self.pvalue:.3g})"
        if self.pvalue > self.alpha:
            return f"Passed: no evidence that {depend}"
        if not self.tolerance:
            return f"Failed: {depend}"
        if self.passed:
            return f"Passed: {depend}, but the effect size is within the tolerance of {self.tolerance:g}"
        return f"Failed: {depend}, and the effect size is not within the tolerance of {self.tolerance:g}"

    def _decisions(self) -> list[str | ReportTable]:
        shown = self.shown_groups()
        title = "Groups" + (f" ({len(shown)} of {len(self.groups)})" if len(shown) < len(self.groups) else "")
        sections: list[str | ReportTable] = [
            ReportTable(title, ("group", "rows"), [(one.name, one.rows) for one in shown])
        ]
        if worst := self.worst_group:
            rows = [(group.name, group.rows, f"{group.estimate:.1%}") for group in shown]
            sections = [
                ReportTable(title, ("group", "rows", "accuracy [95% interval]"), rows),
                f"Worst group: {worst.name}, with accuracy {worst.estimate:.1%}.",
            ]
        if gap := self.gap:
            among = "" if gap.y is None else f" among rows with y = {gap.y}"
            where = (
                f" The decision {gap.decision!r}{among} is most frequent at z = {gap.highest} "
                f"and least at z = {gap.lowest}."
            )
            points = Estimate(100 * gap.value, 100 * gap.lower, 100 * gap.upper, self.rows)
            sections.append(f"Gap in {gap.name}, in points: {points:.1f}." + where * (gap.value > 0))
        if small := [group for group in self.groups if group.rows < _FEW_ROWS]:
            listed = "; ".join(f"{show(group.name)} has {group.rows}" for group in small[:4])
            sections.append(
                f"{len(small):,} group(s) have fewer than {_FEW_ROWS} rows, so only a gross difference there "
                f"could be seen: {listed}{'; ...' * (len(small) > 4)}."
            )
        if unlabelled := int(self.data.kept.sum()) - sum(group.rows for group in self.groups):
            sections.append(f"{unlabelled:,} row(s) with no Y are tested, but belong to no group.")
        return sections

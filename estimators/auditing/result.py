"""What an audit found, and its verdict."""

from dataclasses import dataclass, field

import pandas as pd

from cfinv.errors import listed
from cfinv.gates import Gated
from cfinv.report.plotting import Figure
from cfinv.report.results import jsonable
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from cfinv.structure import Structure
from estimators.auditing import advice, sections
from estimators.auditing.baselines import Baseline
from estimators.auditing.gaps import Gap
from estimators.auditing.plots import plot_audit, plot_rates
from estimators.auditing.rates import GroupRates
from estimators.auditing.rows import AuditedRows, GroupAccuracy
from estimators.auditing.verdicts import AuditRules, points
from estimators.independence.result import NOT_SUFFICIENT, SignatureTest

NO_PATH = (
    "causal-selected assumes that there is no causal path from Z to Y. If there is one, an invariant "
    "predictor can fail this test."
)

_STRUCTURES = {
    Structure.ANTI_CAUSAL: "the label causes the input",
    Structure.CAUSAL_CONFOUNDED: "the input causes the label, and that Y and Z share a cause",
    Structure.CAUSAL_SELECTED: "the input causes the label, and that the choice of rows links Y to Z",
}


@dataclass(frozen=True)
class Audit(SignatureTest, Gated):
    """A fairness audit: a ``SignatureTest`` with its verdict, rates by group, and the matching gap.

    Attributes:
        structure: The causal structure, which decides the signature.
        z: The attribute's column.
        tolerance: The effect size that may pass.
        max_gap: The gap that may pass, if one was given.
        no_worse: How much the gap may exceed the baseline's, if that was given.
        alpha: The level of the test and of the gap's interval.
        tests: How many signature tests share that level: one for each attribute, and one for several crossed.
        reading: How the predictions were understood.
        groups: Accuracy in each (y, z) group.
        rates: For each level of Z, the selection rate and its ratio, the error rates, AUC and calibration.
        gap: The gap in demographic parity or equalised odds; None without decisions.
        rows_needed: About how many rows in all would settle whether this gap is within ``max_gap``; None if
            it is settled, or if no number would.
        detectable_gap: The least gap that every cell has the rows to show, four times in five.
        attributes: With several attributes, the audit of each alone. The verdict is the worst of all.
        baseline: An earlier model on the same rows, if one was given.
        data: The rows, kept for the plots.
    """

    structure: Structure
    z: str
    tolerance: float
    max_gap: float | None
    no_worse: float | None
    alpha: float
    tests: int
    reading: str
    groups: tuple[GroupAccuracy, ...]
    rates: tuple[GroupRates, ...]
    gap: Gap | None
    rows_needed: int | None
    detectable_gap: float
    attributes: tuple["Audit", ...]
    baseline: Baseline | None
    data: AuditedRows = field(repr=False, compare=False)

    json_properties = (*SignatureTest.json_properties, "passed", "worst_group")

    @property
    def worst_group(self) -> GroupAccuracy | None:
        """The least accurate group. One of under 20 rows counts only if its whole interval is lower."""
        return self.data.worst_group

    @property
    def gate(self) -> Gate:
        """The worst of the attributes' gates, and of equals that of the best supported gap."""
        audits = sorted([self, *self.attributes], key=lambda each: -each.gap.lower if each.gap else 0)
        gates = {each.z: each._own_gate for each in audits}
        worst = Gate.worst(gates.values())
        others = [each for each in audits if gates[each.z].verdict is worst.verdict][1:]
        if not others or worst.verdict is GateVerdict.PASSED:
            return worst
        # What would settle one attribute may be far too little for another.
        names = [each.z + (f" (a gap of {points(each.gap)} points)" if each.gap else "") for each in others]
        return Gate(worst.verdict, f"{worst.reason}. The verdict is the same for {listed(names)}")

    @property
    def _own_gate(self) -> Gate:
        rules, gates = AuditRules(self.data), []
        if self.max_gap is not None and self.gap:
            gates.append(rules.gap(self.gap, self.max_gap, self.rows_needed))
        if self.no_worse is not None and self.baseline:
            gates.append(rules.change(self.baseline.gap_change, self.no_worse))
        if self.tolerance or not gates:
            gates.append(rules.signature(self, self.tolerance, self.tests))
        return Gate.worst(gates)

    def view(self) -> View:
        theory = (
            f"Under the {self.structure} structure, a predictor that is counterfactually invariant to Z is "
            f"{self.claim} (the {self.signature} signature, Theorem 3.2). {self.reading}"
        )
        caveats = [NOT_SUFFICIENT, *([NO_PATH] if self.structure is Structure.CAUSAL_SELECTED else [])]
        alone = [
            (each.z, each._own_gate.verdict, each.pvalue, each.mmd2, points(each.gap))
            for each in (*self.attributes, self)
        ]
        columns = ("attribute", "verdict", "p", "effect size", "gap in points")
        several: sections.Sections = [ReportTable("Each attribute alone, and crossed", columns, alone)]
        for each in self.attributes:
            several += sections.gap_sections(each.gap, self.alpha, alone=each.z)
            several += sections.rate_sections(each.rates, each.data)[:1]
        several.append("All that follows is about the attributes crossed.")
        has_limit = self.max_gap is not None or self.no_worse is not None
        is_effect_early = bool(self.tolerance or self.attributes)
        undecisive = (
            f"The test's p-value, {self.pvalue:.3g}, is about any dependence however small, and does not "
            "decide the verdict."
        )
        power = (
            f"Each group has the rows to show a gap of {100 * self.detectable_gap:.2g} points; "
            "a smaller one may be missed."
        )
        return View(
            str(self.gate),
            [
                theory,
                *several * bool(self.attributes),
                *sections.gap_sections(self.gap, self.alpha),
                *sections.rate_sections(self.rates, self.data),
                *sections.baseline_sections(self.baseline, self.z),
                *sections.group_sections(self.data),
                *sections.sampling_sections(self.data),
                *[undecisive] * (has_limit and not self.tolerance),
                *[power] * (self.detectable_gap < 1 and not has_limit),
                *[self.effect_definition] * (not is_effect_early),
                *self.evidence(),
                *caveats,
            ],
            definitions=[
                *sections.definitions(self.data, [self.gap], self.rates),
                f"The structure {self.structure} says that {_STRUCTURES[self.structure]}.",
                *[self.effect_definition] * is_effect_early,
            ],
            next_steps=advice.next_steps(
                self.verdict, self.structure, self.gap is not None and not has_limit
            ),
            gate=self.gate,
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each group."""
        return pd.DataFrame(jsonable(self.groups))[["y", "z", "rows", "accuracy", "lower", "upper"]]

    def rates_frame(self) -> pd.DataFrame:
        """``rates`` as a table. Each estimate's column has ``_lower`` and ``_upper`` ones beside it."""
        rows = []
        for group in self.rates:
            row = {}
            for name, cell in vars(group).items():
                is_estimate = isinstance(cell, Estimate)
                row[name] = cell.value if is_estimate else cell
                row |= {f"{name}_{end}": getattr(cell, end) for end in ("lower", "upper") if is_estimate}
            rows.append(row)
        return pd.DataFrame(rows)

    def plot(self) -> Figure:
        """The distribution of predictions for each level of Z, and accuracy by group."""
        ranked = sorted(self.cells, key=lambda cell: (cell.pvalue, -cell.mmd2.value))
        return plot_audit(self.data, [cell.y for cell in ranked], with_accuracy=True)

    def rate_figures(self) -> list[Figure]:
        """The plot of the rates, if there are decisions."""
        has_rates = self.data.predictions.has_decisions
        return [plot_rates(sections.largest(self.rates), len(self.rates))] if has_rates else []

    def figures(self) -> list[Figure]:
        return [*self.rate_figures(), self.plot(), super().plot()]

"""An audit under an unknown causal structure: both signatures, and no verdict."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

import pandas as pd

from cfinv.errors import CfinvError
from cfinv.report.plotting import Figure
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from estimators.auditing import advice, sections
from estimators.auditing.means import UNDEFINED
from estimators.auditing.plots import plot_audit
from estimators.auditing.result import NO_PATH, Audit
from estimators.auditing.verdicts import points
from estimators.independence.result import NOT_SUFFICIENT

UNKNOWN = "unknown"
_REASON = "the causal structure is unknown, and it decides which signature an invariant predictor has"
_APPLIES = {
    "marginal": "If the input causes the label, and Y and Z share a cause (causal-confounded)",
    "conditional": "If the label causes the input (anti-causal), or the input causes the label and Y and Z "
    "go together through the way rows were collected (causal-selected)",
}
_OF_THE_GATE = ("verdict", "reason", "passed", "structure")


@dataclass(frozen=True)
class BothSignatures(Result):
    """Two fairness audits of the same predictions, for demographic parity and for equalised odds.

    Where Y and Z are associated, a useful predictor can seldom have both. Only the causal structure says
    which counterfactual invariance implies, so there is no verdict.

    Attributes:
        marginal: The audit as it would be under ``causal-confounded``.
        conditional: The audit as it would be under ``anti-causal`` or ``causal-selected``.
        verdict: None.
        reason: Why there is none.
        passed: False.
    """

    marginal: Audit = field(repr=False)
    conditional: Audit = field(repr=False)
    verdict: None = None
    reason: str = _REASON
    passed: bool = False

    basis = Basis.ESTIMATED

    def enforce(self) -> NoReturn:
        """Refuses, since there is no verdict to enforce."""
        raise CfinvError(f"there is no verdict to enforce, since {_REASON}")

    def view(self) -> View:
        audits = self.marginal, self.conditional
        rows = [
            (each.signature, each.z, each.pvalue, each.gap and each.gap.name, points(each.gap))
            for audit in audits
            for each in (audit, *audit.attributes)
        ]
        return View(
            f"No verdict: {_REASON}",
            [
                ReportTable("Both signatures", ("signature", "attribute", "p", "gap", "in points"), rows),
                *map(_meaning, audits),
                "Where Y and Z go together, a useful predictor can seldom have both, so lacking one is no "
                f"fault in itself. The data cannot tell the structures apart. {self.marginal.reading}",
                *(text for each in audits for text in sections.gap_sections(each.gap, each.alpha)),
                *sections.rate_sections(self.marginal.rates, self.marginal.data),
                *(t for each in audits for t in sections.baseline_sections(each.baseline, each.z)),
                *sections.group_sections(self.marginal.data),
                *sections.sampling_sections(self.marginal.data),
                *self.conditional.omissions(),
                NOT_SUFFICIENT,
                NO_PATH,
            ],
            definitions=[
                *sections.definitions(self.marginal.data, [each.gap for each in audits], self.marginal.rates),
                "A signature is an independence that an invariant predictor must have. The marginal one is "
                "independence of Z, and the conditional one is independence of Z within each label.",
            ],
            next_steps=advice.without_structure(),
        )

    def to_dict(self) -> dict[str, Any]:
        """The two audits under ``marginal`` and ``conditional``, without their verdicts."""
        audits = {str(each.signature): _ungated(each.to_dict()) for each in (self.marginal, self.conditional)}
        return super().to_dict() | {"structure": UNKNOWN} | audits

    def to_frame(self) -> pd.DataFrame:
        """One row for each signature."""
        rows = []
        for each in (self.marginal, self.conditional):
            gap = each.gap or UNDEFINED
            rows.append((each.signature, each.pvalue, each.mmd2, gap.value, gap.lower, gap.upper))
        return pd.DataFrame(rows, columns=["signature", "pvalue", "mmd2", "gap", "lower", "upper"])

    def plot(self) -> Figure:
        """The distribution of predictions for each level of Z within labels, and accuracy by group."""
        return self.conditional.plot()

    def figures(self) -> list[Figure]:
        among_all = plot_audit(self.marginal.data, [], with_accuracy=False)
        return [*self.marginal.rate_figures(), among_all, self.plot()]


def _meaning(audit: Audit) -> str:
    tested = [audit, *audit.attributes]
    if rejected := [each.z for each in tested if each.pvalue <= each.alpha / each.tests]:
        finding = f"These are not, for {', '.join(rejected)}, so the predictor would not be invariant."
    elif any(each.verdict == "inconclusive" for each in tested):
        finding = f"The data cannot tell whether these are: {audit.reason}."
    else:
        finding = "There is no evidence that these are not, so the predictor may be invariant."
    return f"{_APPLIES[audit.signature]}, an invariant predictor's answers are {audit.claim}. {finding}"


def _ungated(audit: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in audit.items() if name not in _OF_THE_GATE}
    return kept | {"attributes": list(map(_ungated, audit["attributes"]))}

"""The verdict on each of the paper's empirical claims, from the records of its experiments."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from cfinv.report.plotting import Figure, draw_intervals, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate, scaled
from cfinv.structure import Structure
from estimators.sweeps.differences import Setting
from estimators.sweeps.result import METRIC_NAMES
from estimators.sweeps.runs import ERM, setting_name

Record = Mapping[str, Any]

CLAIMS = {
    "stress": "The matching penalty makes fewer labels flip in a stress test",
    "shift": "The matching penalty raises accuracy in the worst domain or group",
    "matching": "The matching penalty does better there than the other penalty",
    "reweighting": "Some method does better there than plain reweighting (our question, not the paper's)",
}
_DEFINITIONS = (
    "Y is the label, and Z is the attribute that predictions should ignore. "
    "The matching penalty is the conditional one for anti-causal data, and the marginal one for causal data.",
    "Flips are the share of test rows whose predicted label changes when Z is edited.",
    "The worst domain is "
    "the test set, among those with other associations of Y and Z, where accuracy is lowest; the worst group "
    "is the same among the combinations of Y and Z.",
    "Each method is at the strength that validation data "
    "chose for it. Intervals are from a paired bootstrap over the test rows, at 95% each. They leave out "
    "how much another training run would differ.",
)


@dataclass(frozen=True)
class ClaimEvidence:
    """One comparison that bears on a claim. ``difference`` is ``of`` minus ``versus``, in ``metric``."""

    claim: str
    experiment: str
    metric: str
    of: Setting
    versus: Setting
    values: tuple[float, float]
    difference: Estimate

    json_properties: ClassVar = ("verdict",)

    @property
    def verdict(self) -> str:
        if self.difference.lower <= 0 <= self.difference.upper:
            return "undecided"
        return "supports" if (self.difference.value < 0) == (self.metric == "flip_rate") else "contradicts"


@dataclass(frozen=True, eq=False)
class PaperClaims(Result):
    """What some experiments say of the claims of Veitch et al. (2021).

    Attributes:
        experiments: The settings, runs and paired differences of each, by name.
        notes: Remarks for the report.
    """

    experiments: Mapping[str, Record]
    notes: Sequence[str] = ()

    basis = Basis.ESTIMATED
    json_properties: ClassVar = ("evidence",)

    @property
    def evidence(self) -> list[ClaimEvidence]:
        """Every comparison for which both methods were trained, and did not collapse."""
        found = [each for name, record in self.experiments.items() for each in _evidence(name, record)]
        return sorted(found, key=lambda each: list(CLAIMS).index(each.claim))

    def to_frame(self) -> pd.DataFrame:
        """The test metrics of every run of every experiment."""
        records = self.experiments.items()
        return pd.DataFrame([{"experiment": name} | run for name, own in records for run in own["runs"]])

    def verdict(self, claim: str) -> str:
        """How many comparisons support ``claim``, contradict it and leave it undecided."""
        counts = Counter(each.verdict for each in self.evidence if each.claim == claim)
        words = {"supports": "supported", "contradicts": "contradicted", "undecided": "undecided"}
        parts = [f"{word} in {counts[verdict]}" for verdict, word in words.items() if counts[verdict]]
        total = f"{counts.total()} comparison{'s' * (counts.total() != 1)}"
        return f"{' and '.join(parts)} of {total}" if parts else "not tested, for lack of models to compare"

    def table(self, claim: str) -> ReportTable:
        """The comparisons that bear on ``claim``, in percent."""
        rows = [
            [
                each.experiment,
                METRIC_NAMES[each.metric],
                f"{100 * each.values[0]:.1f} ({setting_name(*each.of)})",
                f"{100 * each.values[1]:.1f} ({setting_name(*each.versus)})",
                format(scaled(each.difference, 0.01), "+.1f"),
                each.verdict,
            ]
            for each in self.evidence
            if each.claim == claim
        ]
        columns = ["experiment", "measure", "percent", "against", "difference", "verdict"]
        return ReportTable(f"{CLAIMS[claim]}: {self.verdict(claim)}", columns, rows)

    def view(self) -> View:
        papers = list(CLAIMS)[:3]
        headline = " ".join(f"{CLAIMS[claim]}: {self.verdict(claim)}." for claim in papers)
        titles = "; ".join(own["title"] for own in self.experiments.values())
        tables = [table for table in map(self.table, CLAIMS) if table.rows]
        step = (
            "A comparison is undecided if its interval holds 0, and more test rows may settle it. For every "
            "run of one experiment, open its folder with `cfinv show`."
        )
        sections: list[str | ReportTable] = [*tables, f"The experiments: {titles}.", *self.notes]
        compared = {each.experiment for each in self.evidence}
        if absent := [name for name in self.experiments if name not in compared]:
            why = "the methods to compare were not trained, or gave nearly every row one label"
            sections.insert(len(tables), f"No comparison comes from {', '.join(absent)}: {why}.")
        return View(headline, sections, definitions=_DEFINITIONS, next_steps=[step])

    def plot(self, claims: Sequence[str] = tuple(CLAIMS)) -> Figure:
        """Each difference with its interval, in a panel for each of the ``claims``."""
        panels = {claim: [each for each in self.evidence if each.claim == claim] for claim in claims}
        heights = [len(rows) + 1 for rows in panels.values()]
        size = (8.5, 0.32 * sum(heights) + 0.8 * len(heights))
        figure, places = subplots(len(panels), 1, size, squeeze=False, height_ratios=heights)
        for axes, (claim, rows) in zip(places.flat, panels.items(), strict=True):
            names = [f"{each.experiment}: {each.of[0]}" for each in rows] or ["not tested"]
            draw_intervals(axes, names, [scaled(each.difference, 0.01) for each in rows])
            axes.axvline(0, color="black", lw=0.8)
            axes.set_title(CLAIMS[claim].partition(" (")[0], size=10)
            what, side = ("flips", "left") if claim == "stress" else ("accuracy", "right")
            axes.set_xlabel(f"difference in {what}, in points; {side} of 0 supports the claim", size=9)
        return figure


def _evidence(name: str, record: Record) -> Iterator[ClaimEvidence]:
    runs, best = pd.DataFrame(record["runs"]), record["chosen_strengths"]
    matching = Structure(record["structure"]).signature
    other = "marginal" if matching == "conditional" else "conditional"
    worst = "worst_domain_accuracy" if runs["worst_domain_accuracy"].notna().any() else "worst_group_accuracy"
    wanted = [("stress", "flip_rate", matching, ERM), ("shift", worst, matching, ERM)]
    wanted.append(("matching", worst, matching, other))
    wanted += [("reweighting", worst, each, "reweighting") for each in best if each not in (ERM, other)]
    stored = {(d["metric"], *map(tuple, (d["of"], d["versus"]))): d for d in record["differences"]}
    for claim, metric, *methods in wanted:
        of, versus = ((method, best.get(method)) for method in methods)
        for sign, pair in ((1, (of, versus)), (-1, (versus, of))):
            if found := stored.get((metric, *pair)):
                lower, upper = sorted(sign * found[end] + 0.0 for end in ("lower", "upper"))  # never -0.0
                difference = Estimate(sign * found["value"] + 0.0, lower, upper, found["n"])
                means = runs.groupby(["method", "strength"])[metric].mean()
                yield ClaimEvidence(claim, name, metric, of, versus, (means[of], means[versus]), difference)

"""The result of ``bounds``."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError, unknown
from cfinv.io.outputs import check_output, write_output
from cfinv.report.plotting import Figure
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from estimators.partial_id.by_assumption import bounds_by_assumption
from estimators.partial_id.data.study import CausalStudy, describe
from estimators.partial_id.linear.estimands import TITLES, Question
from estimators.partial_id.plots import plot_bounds
from estimators.partial_id.solving import Bound, BoundsSolver

if TYPE_CHECKING:
    import pandas as pd

    from scm.model import SCM

_ENDS = ("lower", "upper")


@dataclass(frozen=True)
class Bounds(Result):
    """The result of partial identification: a ``Bound`` for each quantity asked for, and None for the others.

    Attributes:
        confidence: the level of the confidence limits, if there are any.
        units: the size of the experimental and the observational sample, where they hold counts.
        assumptions: a sentence for each thing that the bounds rest on.
        pn: the probability of necessity, P(Y0 = 0 | X = 1, Y = 1).
        ps: the probability of sufficiency, P(Y1 = 1 | X = 0, Y = 0).
        pns: the probability of both, P(Y1 = 1, Y0 = 0).
        harm: P(Y1 = 0, Y0 = 1).
        ace: the average causal effect.
        benefit: the mean of the payoffs.
        event: the probability of the event.
        groups: each subgroup's own result, or the reason why it has none.
        notes: the spellings that were read as one level.
    """

    study: CausalStudy = field(repr=False, compare=False)
    question: Question = field(repr=False, compare=False)
    confidence: float | None
    units: Mapping[str, int]
    assumptions: tuple[str, ...]
    pn: Bound | None = None
    ps: Bound | None = None
    pns: Bound | None = None
    harm: Bound | None = None
    ace: Bound | None = None
    benefit: Bound | None = None
    event: Bound | None = None
    groups: "Mapping[str, Bounds | str]" = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def quantities(self) -> dict[str, Bound]:
        return {name: getattr(self, name) for name in TITLES if getattr(self, name)}

    @property
    def basis(self) -> Basis:
        if self.confidence:
            return Basis.ESTIMATED
        return Basis.CERTIFIED if any(bound.rounded for bound in self.quantities.values()) else Basis.EXACT

    def witness(self, quantity: str, end: str) -> "SCM":
        """A model that reproduces the data, meets the assumptions and attains a bound.

        Args:
            quantity: such as "pns".
            end: "lower" or "upper".

        Returns:
            A model of the cause X and the effect Y, with any instrument Z and stratum C.
        """
        from estimators.partial_id.witnesses import witness

        for kind, name, valid in (("quantity", quantity, self.quantities), ("end", end, _ENDS)):
            if name not in valid:
                raise unknown(kind, name, valid)
        problem = BoundsSolver(self.study, self.question)
        extremes = problem.extremes(quantity)
        if extremes is None:
            raise CfinvError(f"{quantity} is undefined, since no unit can have its evidence")
        return witness(self.study, problem.types, extremes[_ENDS.index(end)])

    def save_witnesses(self, folder: str | os.PathLike[str], force: bool = False) -> None:
        """Write a model file such as pns_lower.toml for each end of each quantity that is defined.

        Args:
            folder: where they go.
            force: replace files that are not earlier, unedited witnesses.
        """
        files = witness_files(
            folder, [name for name, bound in self.quantities.items() if bound.lower is not None]
        )
        for path in files:
            check_output(path, force)
        for path, (name, end) in files.items():
            write_output(path, self.witness(name, end).save, force)

    def _answered_groups(self) -> dict[str, dict[str, Bound]]:
        return {label: group.quantities for label, group in self.groups.items() if isinstance(group, Bounds)}

    def to_frame(self) -> "pd.DataFrame":
        """One row for each quantity, for everyone and then for each subgroup, in floating point."""
        import pandas as pd

        by_group = {"everyone": self.quantities} | self._answered_groups()
        ends = ["lower", "upper", "confidence_lower", "confidence_upper"]
        rows = [
            [label, name, *(getattr(bound, end) for end in ends)]
            for label, found in by_group.items()
            for name, bound in found.items()
        ]
        return pd.DataFrame(rows, columns=["group", "quantity", *ends]).astype(dict.fromkeys(ends, float))

    def view(self) -> View:
        found = self.quantities
        limits = [f"{self.confidence * 100:g}% confidence"] if self.confidence else []

        def cells(name: str, bound: Bound) -> list[str]:
            confident = [_span(bound.confidence_lower, bound.confidence_upper)] if limits else []
            return [TITLES[name], _span(bound.lower, bound.upper), *confident]

        rows = [[*cells(name, b), _span(b.lower, b.upper, exact=True)] for name, b in found.items()]
        sentences = [[TITLES[name], self._in_words(name)] for name in found]
        sections: list[str | ReportTable] = [
            ReportTable("", ["Quantity", "Bounds", *limits, "As fractions"], rows),
            ReportTable("", ["Quantity", "In words"], sentences),
        ]
        if answered := self._answered_groups():
            rows = [[label, *cells(*item)] for label, group in answered.items() for item in group.items()]
            sections.append(ReportTable("By subgroup", ["Subgroup", "Quantity", "Bounds", *limits], rows))
        failures = [
            f"No bounds for {label}: {why}" for label, why in self.groups.items() if isinstance(why, str)
        ]
        assumed = ReportTable("", ["Assumptions"], [[sentence] for sentence in self.assumptions])
        return View(self._headline(), [*sections, *failures, assumed, *self.notes, self._footnote()])

    def _headline(self) -> str:
        contrast, found = self.question.contrast, self.quantities
        names = sorted(found.keys() & {"event", "benefit"}) or ["pn", "ps", "pns"]
        values = "; ".join(f"{TITLES[name]} {_span(found[name].lower, found[name].upper)}" for name in names)
        if contrast is None or contrast.outcome is None or self.event:
            return f"{self.study.cause.column} and {self.study.effect.column}: {values}"
        cause = describe(self.study.cause, contrast.treated)
        return f"Is {cause} a cause of {describe(self.study.effect, contrast.outcome)}? {values}"

    def _in_words(self, name: str) -> str:
        bound = self.quantities[name]
        if bound.lower is None or bound.upper is None:
            return self.question.sentence(self.study, name, "an undefined share (there are none)")
        is_amount = name == "benefit" or (name == "ace" and self.pns is None)
        scale, unit = (1, "") if is_amount else (100, " points" if name == "ace" else "%")
        low, high = (f"{_decimal(end * scale, 3)}{unit}" for end in (bound.lower, bound.upper))
        return self.question.sentence(self.study, name, low if low == high else f"between {low} and {high}")

    def _footnote(self) -> str:
        sizes = " and ".join(f"{size:,} {kind}" for kind, size in self.units.items())
        sharp = "Every value within the bounds fits the tables and the assumptions, and no other does."
        if self.confidence:
            return f"{sharp} The confidence limits also allow for sampling noise in {sizes} units."
        why = "" if self.study.are_counts else ", since shares carry no sample size"
        return f"{sharp} Sampling noise is not allowed for{why}."

    def plot(self) -> Figure:
        """How the bounds narrow as data and assumptions are added."""
        steps = bounds_by_assumption(self.study, self.question, self.confidence, self.quantities)
        return plot_bounds(steps, self.confidence, "What each source and assumption adds")

    def figures(self) -> list[Figure]:
        answered = self._answered_groups()
        return [self.plot(), *([plot_bounds(answered, self.confidence, "By subgroup")] if answered else [])]


def _decimal(value: Fraction | float, digits: int) -> str:
    """Rounded, with more digits where a value near 1 or 100 would otherwise pass for certainty."""
    texts = (f"{float(value):.{shown}g}" for shown in range(digits, 18))
    return next((t for t in texts if t not in ("1", "100") or float(t) == value), str(float(value)))


def _span(lower: Any, upper: Any, exact: bool = False) -> str:
    if lower is None:
        return "undefined"
    low, high = (show(end) if exact else _decimal(end, 4) for end in (lower, upper))
    return low if low == high else f"{low} to {high}"


def witness_files(
    folder: str | os.PathLike[str], names: Iterable[str] = TITLES
) -> dict[Path, tuple[str, str]]:
    """The quantity and the end that each file is for."""
    return {Path(folder, f"{name}_{end}.toml"): (name, end) for name in names for end in _ENDS}

"""The result of ``bounds``."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError, unknown
from cfinv.io.outputs import check_output, write_output
from cfinv.levels import Levels
from cfinv.report.phrases import IN_WORDS
from cfinv.report.plotting import Figure
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from estimators.partial_id import advice
from estimators.partial_id.by_assumption import bounds_by_assumption
from estimators.partial_id.data.study import CausalStudy, describe
from estimators.partial_id.linear.estimands import TITLES, Question
from estimators.partial_id.plots import plot_bounds
from estimators.partial_id.solving import Bound, BoundsSolver
from scm.core.effects import EFFECTS

if TYPE_CHECKING:
    import pandas as pd

    from scm.model import SCM

_ENDS = ("lower", "upper")
_LONGEST_SHOWN_DENOMINATOR = 10**7


@dataclass(frozen=True)
class Inquiry(ABC):
    """What was asked, and the programs that answered it."""

    compared: tuple[Levels, Levels] | None  # the cause and the effect
    question: Question
    are_counts: bool
    is_nearby: bool = field(default=False, kw_only=True)  # the tables were moved to meet a graph's equalities

    @abstractmethod
    def witness(self, quantity: str, is_upper: bool) -> "SCM":
        """The model at one end."""

    @abstractmethod
    def steps(self, confidence: float | None, final: dict[str, Bound]) -> dict[str, dict[str, Bound]]:
        """The bounds as data and assumptions are added, up to the ``final`` ones."""

    def further_figures(self) -> list[Figure]:
        """What a page shows besides the bounds."""
        return []


@dataclass(frozen=True)
class DesignInquiry(Inquiry):
    """A question about a cause and an effect, with any strata or instrument."""

    study: CausalStudy

    def witness(self, quantity: str, is_upper: bool) -> "SCM":
        from estimators.partial_id.witnesses import witness

        problem = BoundsSolver(self.study, self.question)
        extremes = problem.extremes(quantity)
        assert extremes
        return witness(self.study, problem.types, extremes[is_upper])

    def steps(self, confidence: float | None, final: dict[str, Bound]) -> dict[str, dict[str, Bound]]:
        return bounds_by_assumption(self.study, self.question, confidence, final)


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
        query: the probability or the mean that was asked of a graph.
        groups: each subgroup's own result, or the reason why it has none.
        notes: the spellings that were read as one level, and why any bound is not sharp.
    """

    inquiry: Inquiry = field(repr=False, compare=False)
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
    query: Bound | None = None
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
            A model of the cause X and the effect Y, with any instrument Z and stratum C; or of a graph's own
            variables. Where the bound is not sharp, it attains the inner limit.
        """
        for kind, name, valid in (("quantity", quantity, self.quantities), ("end", end, _ENDS)):
            if name not in valid:
                raise unknown(kind, name, valid)
        if self.quantities[quantity].lower is None:
            raise CfinvError(f"{quantity} is undefined, since no unit can have its evidence")
        if getattr(self.quantities[quantity], f"inner_{end}") is None:
            raise CfinvError(f"no model of the graph was found for the {end} end of {quantity}")
        return self.inquiry.witness(quantity, end == "upper")

    def save_witnesses(self, folder: str | os.PathLike[str], force: bool = False) -> None:
        """Write a model file such as pns_lower.toml for each end of each quantity that has one.

        Args:
            folder: where they go.
            force: replace files that are not earlier, unedited witnesses.
        """
        files = {
            path: (name, end)
            for path, (name, end) in witness_files(folder, self.quantities).items()
            if getattr(self.quantities[name], f"inner_{end}") is not None
        }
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

        titles = ["Quantity", "Bounds", *limits]
        rows = [cells(name, bound) for name, bound in found.items()]
        is_nearby = self.inquiry.is_nearby
        are_short = not is_nearby and all(map(_has_short_fractions, found.values()))
        if are_short or isinstance(self.inquiry, DesignInquiry):  # products make a graph's fractions long
            titles.append("As fractions")
            for row, bound in zip(rows, found.values(), strict=True):
                row.append(_fractions(bound))
        if not all(_is_reached(bound) if is_nearby else bound.sharp for bound in found.values()):
            titles += ["Sharp", "Models attain"]
            for row, bound in zip(rows, found.values(), strict=True):
                inner = (bound.inner_lower, bound.inner_upper)
                attained = " to ".join(
                    "none found" if end is None else _decimal(end, 4) for end in dict.fromkeys(inner)
                )
                row += ["yes" if bound.sharp else "no", attained]
        sentences = [[TITLES[name], self._in_words(name)] for name in found]
        sections: list[str | ReportTable] = [
            ReportTable("", titles, rows),
            ReportTable("", ["Quantity", "In words"], sentences),
        ]
        if identified := [TITLES[name] for name, bound in found.items() if bound.identified]:
            data = "nearby table and the" if is_nearby else "data and"
            sections.append(
                f"Identified, since the {data} assumptions allow one value: {', '.join(identified)}."
            )
        if answered := self._answered_groups():
            rows = [[label, *cells(*item)] for label, group in answered.items() for item in group.items()]
            sections.append(ReportTable("By subgroup", ["Subgroup", "Quantity", "Bounds", *limits], rows))
        failures = [
            f"No bounds for {label}: {why}" for label, why in self.groups.items() if isinstance(why, str)
        ]
        assumed = ReportTable("", ["Assumptions"], [[sentence] for sentence in self.assumptions])
        return View(
            self._headline() + self._with_noise(),
            [*sections, *failures, assumed, *self.notes, self._footnote()],
            definitions=advice.definitions(found, bool(limits)),
            next_steps=advice.next_steps(found, bool(limits), getattr(self.inquiry, "study", None)),
        )

    def _in_headline(self) -> list[str]:
        if self.query:
            return ["query"]
        return sorted(self.quantities.keys() & {"event", "benefit"}) or ["pn", "ps", "pns"]

    def _with_noise(self) -> str:
        """Bounds alone can look certain where the sample allows anything."""
        if not self.confidence:
            return ""
        bounds = [self.quantities[name] for name in self._in_headline()]
        *others, last = (_span(each.confidence_lower, each.confidence_upper) for each in bounds)
        spans = f"{', '.join(others)}, and {last}" if others else last
        return f" Allowing for sampling noise, the {self.confidence * 100:g}% confidence limits are {spans}."

    def _headline(self) -> str:
        question, compared, found = self.inquiry.question, self.inquiry.compared, self.quantities
        if self.query:
            inside = f"{question.query}{f' | {question.given}' * bool(question.given)}"
            asked = f"The mean of {inside}" if question.is_mean else f"The probability of {inside}"
            if named := EFFECTS.get(inside.partition("(")[0].strip().lower()):
                asked = f"The {named}, {inside},"
            return f"{asked} is {_span(self.query.lower, self.query.upper)}."
        names = self._in_headline()
        spans = {TITLES[name]: _span(found[name].lower, found[name].upper) for name in names}
        values = " ".join(f"{IN_WORDS.get(title, title)}: {span}." for title, span in spans.items())
        if compared is None:
            return values
        (cause, effect), contrast = compared, question.contrast
        if contrast is None or contrast.outcome is None or self.event:
            return f"{cause.column} and {effect.column}: {values}"
        x, y = describe(cause, contrast.treated), describe(effect, contrast.outcome)
        return f"Is {x} a cause of {y}? {values}"

    def _in_words(self, name: str) -> str:
        bound, question, compared = self.quantities[name], self.inquiry.question, self.inquiry.compared
        if bound.lower is None or bound.upper is None:
            return question.sentence(compared, name, "an undefined share (there are none)")
        is_amount = {"benefit": True, "ace": self.pns is None, "query": question.is_mean}.get(name)
        scale, unit = (1, "") if is_amount else (100, " points" if name == "ace" else "%")
        low, high = (f"{_decimal(end * scale, 3)}{unit}" for end in (bound.lower, bound.upper))
        return question.sentence(compared, name, low if low == high else f"between {low} and {high}")

    def _footnote(self) -> str:
        sizes = " and ".join(f"{size:,} {kind}" for kind, size in self.units.items())
        sharp = "Every value within the bounds fits the tables and the assumptions, and no other does."
        if not isinstance(self.inquiry, DesignInquiry):  # a polynomial program may have gaps between its ends
            tables = "the nearby table" if self.inquiry.is_nearby else "the tables"
            sharp = f"No value outside the bounds fits {tables} and the assumptions."
            sharp += " Models that do fit reach both ends." * all(b.sharp for b in self.quantities.values())
        if self.confidence:
            return f"{sharp} The confidence limits also allow for sampling noise in {sizes} units."
        why = "" if self.inquiry.are_counts else ", since shares carry no sample size"
        return f"{sharp} Sampling noise is not allowed for{why}."

    def plot(self) -> Figure:
        """How the bounds narrow as data and assumptions are added."""
        steps = self.inquiry.steps(self.confidence, self.quantities)
        title = (
            "What each source and assumption adds" if isinstance(self.inquiry, DesignInquiry) else "Bounds"
        )
        return plot_bounds(steps, self.confidence, title)

    def figures(self) -> list[Figure]:
        answered = self._answered_groups()
        subgroups = [plot_bounds(answered, self.confidence, "By subgroup")] if answered else []
        return [self.plot(), *subgroups, *self.inquiry.further_figures()]


def _decimal(value: Fraction | float, digits: int) -> str:
    """Rounded, with more digits where a value near 1 or 100 would otherwise pass for certainty."""
    texts = (f"{float(value):.{shown}g}" for shown in range(digits, 18))
    return next((t for t in texts if t not in ("1", "100") or float(t) == value), str(float(value)))


def _span(lower: Any, upper: Any, exact: bool = False) -> str:
    if lower is None:
        return "undefined"
    low, high = (show(end) if exact else _decimal(end, 4) for end in (lower, upper))
    return low if low == high else f"{low} to {high}"


def _is_reached(bound: Bound) -> bool:
    """Whether the inner limits would show nothing that the outer ones do not."""
    inner = (bound.inner_lower, bound.inner_upper)
    return bound.sharp or (None not in inner and _span(*inner) == _span(bound.lower, bound.upper))


def _has_short_fractions(bound: Bound) -> bool:
    ends = (end for end in (bound.lower, bound.upper) if end is not None)
    return not bound.rounded and all(end.denominator < _LONGEST_SHOWN_DENOMINATOR for end in ends)


def _fractions(bound: Bound) -> str:
    return "rounded" if bound.rounded else _span(bound.lower, bound.upper, exact=True)


def witness_files(
    folder: str | os.PathLike[str], names: Iterable[str] = TITLES
) -> dict[Path, tuple[str, str]]:
    """The quantity and the end that each file is for."""
    return {Path(folder, f"{name}_{end}.toml"): (name, end) for name in names for end in _ENDS}

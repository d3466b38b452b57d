"""What a stress test found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError
from cfinv.report.plotting import BLUE, GREEN, RED, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from textexp.backends.tokens import Text
from textexp.behavioural.display import draw_rates, flat, highlight, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DIRECTIONS = 10


@dataclass(frozen=True)
class Direction:
    """P(f(edited) = to, f(text) != to): the probability that the edit is necessary and sufficient for it."""

    to: str
    pns: Estimate


@dataclass(frozen=True)
class Outcome:
    """One perturbation's figures. The change in probability is the total variation distance."""

    name: str
    applied: int
    cut_off: int
    flip_rate: Estimate
    mean_probability_change: Estimate
    directions: tuple[Direction, ...]


@dataclass(frozen=True)
class Example:
    """One edit. Both probabilities are of ``label``, and ``row`` counts the given texts from 0."""

    row: int
    perturbation: str
    text: Text
    counterfactual: Text
    label: str
    counterfactual_label: str
    probability: float
    counterfactual_probability: float


@dataclass(frozen=True)
class Stress(Result):
    """Rates are among the ``applied`` rows. With several perturbations, a row flips if any one flips it.

    ``cut_off`` counts the rows whose only edits lie past the truncation. ``constant_label`` is set if the
    model gave that one label to every text that it saw.
    """

    model: str
    rows: int
    applied: int
    cut_off: int
    flip_rate: Estimate
    mean_probability_change: Estimate
    directions: tuple[Direction, ...]
    perturbations: tuple[Outcome, ...]
    constant_label: str | None
    examples: tuple[Example, ...]

    basis = Basis.ESTIMATED

    def passes(self, tolerance: float = 0.0) -> bool:
        """Whether the flip rate on these rows is at most ``tolerance``."""
        return self.flip_rate.value <= checked_tolerance(tolerance)

    def to_dict(self) -> dict[str, Any]:
        def outcome(fields: dict[str, Any]) -> dict[str, Any]:
            return flat(fields) | {"directions": [flat(direction) for direction in fields["directions"]]}

        fields = super().to_dict()
        return outcome(fields) | {"perturbations": [outcome(each) for each in fields["perturbations"]]}

    def view(self) -> View:
        flips = round(self.flip_rate.value * self.applied)
        sections: list[str | ReportTable] = [
            f"{self.model}: an edit applied to {self.applied:,} of {self.rows:,} rows. Intervals are 95%.",
            ReportTable(
                "",
                ("perturbation", "applied", "flip rate", "mean change in probability"),
                [
                    (o.name, o.applied, percent(o.flip_rate), f"{o.mean_probability_change:.3f}")
                    for o in self.perturbations
                ],
            ),
            ReportTable(
                "Directions: the edit was necessary and sufficient for the new label",
                ("flip", "PNS"),
                [(name, percent(pns)) for name, pns in self._directions()],
            ),
        ]
        if lost := [f"{each.name} in {each.cut_off:,}" for each in self.perturbations if each.cut_off]:
            sections.append(f"Rows not counted, since truncation cut the edit off: {', '.join(lost)}.")
        if self.constant_label is not None:
            sections.append(
                f"The model gave every text the label {self.constant_label}. A model that has collapsed to "
                "one label never flips, so test it on texts of the other labels too."
            )
        if self.examples:
            rows = [
                (
                    highlight(each.text, each.counterfactual),
                    each.label
                    if each.label == each.counterfactual_label
                    else f"{each.label} \u2192 {each.counterfactual_label}",
                    f"{each.probability:.3f} \u2192 {each.counterfactual_probability:.3f}",
                )
                for each in self.examples
            ]
            sections.append(ReportTable("Worst examples", ("edit", "label", "p(first label)"), rows))
        headline = (
            f"The label flipped on {flips:,} of {self.applied:,} edited rows: {percent(self.flip_rate)}"
        )
        return View(headline, sections)

    def plot(self) -> "Figure":
        tested = [each for each in self.perturbations if each.applied]
        names = [f"{each.name} (n = {each.applied:,})" for each in tested]
        directions, shares = zip(*self._directions(), strict=True)
        figure, axes = subplots(1, 3, size=(11, 1.3 + 0.4 * max(len(tested), len(directions))))
        draw_rates(axes[0], names, [each.flip_rate for each in tested], "Flip rate", RED)
        changes = [each.mean_probability_change for each in tested]
        draw_rates(axes[1], [""] * len(names), changes, "Mean change in probability", BLUE)
        draw_rates(axes[2], directions, shares, "Direction (PNS)", GREEN)
        return figure

    def _directions(self) -> list[tuple[str, Estimate]]:
        if len(self.directions) == 2:
            pairs = zip(self.directions[::-1], self.directions, strict=True)
            return [(f"{source.to} \u2192 {target.to}", target.pns) for source, target in pairs]
        commonest = sorted(self.directions, key=lambda direction: -direction.pns.value)[:_MOST_DIRECTIONS]
        return [(f"another label \u2192 {direction.to}", direction.pns) for direction in commonest]


def checked_tolerance(tolerance: float) -> float:
    if not 0 <= tolerance < 1:
        raise CfinvError(f"the tolerance is a share from 0 to below 1, such as 0.02; got {tolerance}")
    return tolerance

"""What a stress test found."""

from dataclasses import dataclass

import pandas as pd

from cfinv.gates import Gate, Gated
from cfinv.report.plotting import BLUE, GREEN, RED, Figure, draw_shares, subplots
from cfinv.report.results import Basis
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate, FlipRate
from textexp.edits.display import highlight
from textexp.texts import Text

_MOST_DIRECTIONS = 10


@dataclass(frozen=True)
class Direction:
    """P(f(edited) = to, f(text) != to): the probability that the edit is necessary and sufficient for it."""

    to: str
    pns: Estimate

    flat_estimates = True


@dataclass(frozen=True)
class Flips:
    """The metrics of some edits, as ``Stress`` describes them."""

    applied: int
    cut_off: int
    flip_rate: FlipRate
    mean_probability_change: Estimate
    directions: tuple[Direction, ...]

    flat_estimates = True


@dataclass(frozen=True)
class PerturbationFlips(Flips):
    """The metrics of one perturbation."""

    name: str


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
class Stress(Flips, Gated):
    """The result of an invariance test. With several perturbations, a row flips if any one flips it.

    Attributes:
        applied: The rows that an edit changed within what the model reads. Every rate is among these.
        cut_off: The rows whose only edits lie past the truncation.
        flip_rate: The share whose predicted label changed.
        mean_probability_change: The mean total variation distance between the two predictions.
        directions: For each label, the share that flipped to it.
        model: The model's name.
        rows: The texts given.
        tolerance: The flip rate that the verdict allows.
        perturbations: The same metrics for each perturbation.
        constant_label: The label, if the model gave the same one to every text.
        examples: The worst edits.
    """

    model: str
    rows: int
    tolerance: float
    perturbations: tuple[PerturbationFlips, ...]
    constant_label: str | None
    examples: tuple[Example, ...]

    basis = Basis.ESTIMATED

    @property
    def gate(self) -> Gate:
        # An edit of every row would dilute one of a few, so each is judged alone too.
        rates = {"": self.flip_rate} | {f" ({each.name})": each.flip_rate for each in self.perturbations}
        name, rate = next(
            (item for item in rates.items() if item[1].value > self.tolerance), ("", self.flip_rate)
        )
        found = (
            f"the label flipped on {round(rate.value * rate.n):,} of {rate.n:,} edited rows{name}, {rate:.1%}"
        )
        constant = (
            f"the model gave every text the label {self.constant_label}, and a model that has collapsed to "
            "one label never flips; test it on texts of the other labels too"
        )
        return Gate.decide(
            failed=f"{found}, above the tolerance of {self.tolerance:.1%}" * (rate.value > self.tolerance),
            inconclusive=constant * (self.constant_label is not None),
            passed=f"{found}, within the tolerance of {self.tolerance:.1%}",
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each perturbation."""
        return pd.json_normalize(self.to_dict()["perturbations"]).drop(columns="directions")

    def view(self) -> View:
        sections: list[str | ReportTable] = [
            f"{self.model}: an edit applied to {self.applied:,} of {self.rows:,} rows. Intervals are 95%.",
            ReportTable(
                "",
                ("perturbation", "applied", "flip rate", "mean change in probability"),
                [
                    (o.name, o.applied, f"{o.flip_rate:.1%}", f"{o.mean_probability_change:.3f}")
                    for o in self.perturbations
                ],
            ),
            ReportTable(
                "Directions: the edit was necessary and sufficient for the new label",
                ("flip", "PNS"),
                [(name, f"{pns:.1%}") for name, pns in self._directions()],
            ),
        ]
        if lost := [f"{each.name} in {each.cut_off:,}" for each in self.perturbations if each.cut_off]:
            sections.append(f"Rows not counted, since truncation cut the edit off: {', '.join(lost)}.")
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
            sections.append(ReportTable("Worst examples", ("edit", "label", "p(original label)"), rows))
        return View(str(self.gate), sections)

    def plot(self) -> Figure:
        tested = [each for each in self.perturbations if each.applied]
        names = [f"{each.name} (n = {each.applied:,})" for each in tested]
        directions, shares = zip(*self._directions(), strict=True)
        figure, axes = subplots(1, 3, size=(11, 1.3 + 0.4 * max(len(tested), len(directions))))
        draw_shares(axes[0], names, [each.flip_rate for each in tested], "Flip rate", RED)
        changes = [each.mean_probability_change for each in tested]
        draw_shares(axes[1], [""] * len(names), changes, "Mean change in probability", BLUE)
        draw_shares(axes[2], directions, shares, "Direction (PNS)", GREEN)
        return figure

    def _directions(self) -> list[tuple[str, Estimate]]:
        if len(self.directions) == 2:
            pairs = zip(self.directions[::-1], self.directions, strict=True)
            return [(f"{source.to} \u2192 {target.to}", target.pns) for source, target in pairs]
        commonest = sorted(self.directions, key=lambda direction: -direction.pns.value)[:_MOST_DIRECTIONS]
        return [(f"another label \u2192 {direction.to}", direction.pns) for direction in commonest]

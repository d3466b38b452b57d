"""What a stress test found."""

from dataclasses import dataclass

import pandas as pd

from cfinv.gates import Gated
from cfinv.report.phrases import INTERVALS, PROBABILITY_CHANGE, counted
from cfinv.report.plotting import BLUE, GREEN, RED, Figure, draw_shares, draw_tolerance, subplots
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate
from cfinv.report.views import Highlighted, ReportTable, View
from cfinv.stats import Estimate, FlipRate
from textexp.behavioural import advice
from textexp.behavioural.noise import doubt_of_chance, gate_on_intervals, unless_in_doubt
from textexp.behavioural.trials import Coverage
from textexp.edits.display import highlight
from textexp.texts import Text

_MOST_DIRECTIONS, _LONGEST_SHOWN = 10, 200
_WIDE_INTERVAL = 0.1  # a pass says so if its interval reaches this far past the tolerance


def shortened(text: str) -> str:
    return text[:_LONGEST_SHOWN] + "\u2026" * (len(text) > _LONGEST_SHOWN)


@dataclass(frozen=True)
class Direction:
    """P(f(edited) = to, f(text) != to): the probability that the edit is necessary and sufficient for it."""

    to: str
    pns: Estimate

    flat_estimates = True


@dataclass(frozen=True)
class Flips(Coverage):
    """The metrics of some edits, as ``Stress`` describes them."""

    flip_rate: FlipRate
    noise_rate: Estimate
    excess_flip_rate: Estimate
    mean_probability_change: Estimate
    directions: tuple[Direction, ...]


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
        unanswered: The rows left out for want of a usable answer.
        doubtful: The words that an edit left alone, since it might have broken the sentence.
        flip_rate: The share whose predicted label changed.
        noise_rate: The share of flips between two answers to the same text.
        excess_flip_rate: An edit's flip rate less the noise rate of its two texts. It estimates half the
            squared distance between the two laws of the label, so it is 0 just if the edit does nothing.
        mean_probability_change: The mean total variation distance between the two predictions.
        directions: For each label, the share that flipped to it.
        model: The model's name.
        rows: The texts given.
        clusters: How many clusters the intervals rest on, if any were given.
        repeats: How often every text was asked about.
        is_noisy: Answers to the same text differed, so the verdict is on the excess.
        self_agreement: Krippendorff's alpha between answers to the same text, which is 1 without noise.
        has_probabilities: If not, the model gave labels alone, and each counts as certain.
        tolerance: The flip rate, or the excess, that the verdict allows.
        perturbations: The same metrics for each perturbation.
        too_rare: The perturbations that reached too few of the rows for a pass.
        constant_label: The label, if the model gave the same one to every text.
        examples: The worst edits.
        notes: How the answers were got and read.
    """

    model: str
    rows: int
    clusters: int | None
    repeats: int
    is_noisy: bool
    self_agreement: float
    has_probabilities: bool
    tolerance: float
    perturbations: tuple[PerturbationFlips, ...]
    too_rare: tuple[str, ...]
    constant_label: str | None
    examples: tuple[Example, ...]
    notes: tuple[str, ...]

    basis = Basis.ESTIMATED

    @property
    def gate(self) -> Gate:
        tested = [each for each in self.perturbations if each.applied or each.unanswered]
        if self.is_noisy:
            excesses = {each.name: each.excess_flip_rate for each in tested}
            what = f"beyond a noise rate of {self.noise_rate.value:.1%}, the flip rate"
            gate = gate_on_intervals(excesses, self.tolerance, what, ".1%")
            most = [each.excess_flip_rate.upper for each in tested]
        else:
            gate, most = self._gate_on_these_rows(), [each.flip_rate.value for each in tested]
        doubts = [
            each.doubt(each.name, rate, self.tolerance) for each, rate in zip(tested, most, strict=True)
        ]
        if self.noise_rate.value > self.tolerance:
            doubts.append(doubt_of_chance(self.self_agreement))
        if self.constant_label is not None:
            doubts.append(
                f"the model gave every text the label {self.constant_label}, and a model that has collapsed "
                "to one label never flips; test it on texts of the other labels too"
            )
        return unless_in_doubt([*doubts, self.doubt_of_few(self.too_rare, self.rows)], gate)

    def _gate_on_these_rows(self) -> Gate:
        # An edit of every row would dilute one of a few, so each is judged alone too.
        rates = {"": self.flip_rate} | {f" ({each.name})": each.flip_rate for each in self.perturbations}
        name, rate = next(
            (item for item in rates.items() if item[1].value > self.tolerance), ("", self.flip_rate)
        )
        flips = round(rate.value * rate.n) if rate.n else 0
        found = f"the label flipped on {flips:,} of {rate.n:,} edited rows{name}, {rate:.1%}"
        loose = [
            f"{each.flip_rate.upper:.0%} under {each.name}"
            for each in self.perturbations
            if each.applied and each.flip_rate.upper > self.tolerance + _WIDE_INTERVAL
        ]
        caveat = f"; with so few rows, on other texts it may be up to {', '.join(loose)}" * bool(loose)
        return Gate.decide(
            failed=f"{found}, above the tolerance of {self.tolerance:.1%}" * (rate.value > self.tolerance),
            inconclusive=None,
            passed=f"{found}, within the tolerance of {self.tolerance:.1%}{caveat}",
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each perturbation."""
        return pd.json_normalize(self.to_dict()["perturbations"]).drop(columns="directions")

    def view(self) -> View:
        columns = {"flip rate": ("flip_rate", ".1%")}
        if self.is_noisy:
            columns |= {"noise rate": ("noise_rate", ".1%"), "excess": ("excess_flip_rate", ".1%")}
        elif self.has_probabilities:
            columns["mean change in probability"] = ("mean_probability_change", ".3f")
        rates = [
            (each.name, each.applied, *(format(getattr(each, name), spec) for name, spec in columns.values()))
            for each in self.perturbations
        ]
        sections: list[str | ReportTable] = [
            self.summary(self.model, self.rows, self.clusters),
            ReportTable("", ("perturbation", "applied", *columns), rates),
            ReportTable(
                "Directions, with the noise"
                if self.is_noisy
                else "Directions: how often the edit was necessary and sufficient (PNS) for the new label",
                ("flip", "share" if self.is_noisy else "PNS"),
                [(name, f"{pns:.1%}") for name, pns in self._directions()],
            ),
        ]
        sections += [*Coverage.left_out({each.name: each for each in self.perturbations}), *self.notes]
        if self.examples:
            rows = [
                (
                    self._edit(each),
                    each.label
                    if each.label == each.counterfactual_label
                    else f"{each.label} \u2192 {each.counterfactual_label}",
                    f"{each.probability:.3f} \u2192 {each.counterfactual_probability:.3f}",
                )
                for each in self.examples
            ]
            width = 2 + self.has_probabilities
            headings = ("edit", "label", "probability of the original label")[:width]
            sections.append(ReportTable("Worst examples", headings, [row[:width] for row in rows]))
        steps = advice.next_steps(self.verdict, *self._remedies())
        return View(
            str(self.gate), sections, definitions=self._definitions(), next_steps=steps, gate=self.gate
        )

    def _definitions(self) -> list[str]:
        flips = (
            "A perturbation is a kind of edit that should not change the answer. Its flip rate is the share "
            "of the edited rows whose predicted label changes all the same."
        )
        if self.is_noisy:
            noise = (
                "The noise rate is how often two answers to the same text differ. The excess is the flip "
                "rate less that noise, and is 0 if the edit does nothing."
            )
            return [flips, noise, INTERVALS]
        return [flips, *[PROBABILITY_CHANGE] * self.has_probabilities, INTERVALS]

    def _remedies(self) -> list[str]:
        return advice.after_flips()

    def _edit(self, example: Example) -> Highlighted:
        return highlight(example.text, example.counterfactual)

    def plot(self) -> Figure:
        tested = [each for each in self.perturbations if each.applied or each.unanswered]
        names = [f"{each.name} ({counted(each.applied, 'row')})" for each in tested]
        directions, shares = [name for name, _ in self._directions()], [pns for _, pns in self._directions()]
        panels = 2 + (self.is_noisy or self.has_probabilities)
        figure, axes = subplots(1, panels, size=(10, 1.4 + 0.4 * max(len(tested), len(directions))))
        draw_shares(axes[0], names, [each.flip_rate for each in tested], "Flip rate", RED)
        if self.is_noisy:
            excesses = [each.excess_flip_rate for each in tested]
            draw_shares(axes[1], names, excesses, "Excess over the noise", BLUE)
            axes[1].autoscale(axis="x")
        elif self.has_probabilities:
            changes = [each.mean_probability_change for each in tested]
            draw_shares(axes[1], names, changes, "Mean change in probability", BLUE)
        axes[1].tick_params(labelleft=panels == 2)
        draw_shares(axes[-1], directions, shares, "Which way labels flipped", GREEN)
        for panel in (axes[0], axes[-1]):
            panel.set_xlabel("share of edited rows")
        if self.tolerance:
            draw_tolerance(axes[int(self.is_noisy)], self.tolerance)
        return figure

    def _directions(self) -> list[tuple[str, Estimate]]:
        if len(self.directions) == 2:
            pairs = zip(self.directions[::-1], self.directions, strict=True)
            return [(f"{source.to} \u2192 {target.to}", target.pns) for source, target in pairs]
        commonest = sorted(self.directions, key=lambda direction: -direction.pns.value)[:_MOST_DIRECTIONS]
        return [(f"another label \u2192 {direction.to}", direction.pns) for direction in commonest]

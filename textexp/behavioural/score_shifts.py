"""The invariance test of a model that gives a score, such as a regression head or a reward model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfinv import stats
from cfinv.answers import Answers
from cfinv.gates import Gated
from cfinv.report.phrases import INTERVALS, counted
from cfinv.report.plotting import BLUE, GREY, RED, Figure, draw_intervals, draw_tolerance, plain, subplots
from cfinv.report.results import Basis
from cfinv.report.verdicts import Gate
from cfinv.report.views import ReportTable, View
from cfinv.stats import Estimate
from textexp.backends.classifiers import Classifier
from textexp.behavioural import advice
from textexp.behavioural.noise import (
    doubt_of_chance,
    gate_on_intervals,
    joint_confidence,
    repeat,
    unless_in_doubt,
)
from textexp.behavioural.trials import Coverage, Trial
from textexp.edits.display import highlight
from textexp.texts import Text

_ROUNDING = 1e-5  # of the scores' spread: how far float32 moves a score from one batch to another


@dataclass(frozen=True)
class Shifts(Coverage):
    """The metrics of some edits, as ``ScoreShift`` describes them."""

    mean_shift: Estimate
    mean_shift_in_sd: Estimate
    absolute_shift: Estimate
    absolute_shift_in_sd: Estimate
    noise_rate: Estimate


@dataclass(frozen=True)
class PerturbationShifts(Shifts):
    """The metrics of one perturbation."""

    name: str


@dataclass(frozen=True)
class ShiftedExample:
    """One edit. ``row`` counts the given texts from 0."""

    row: int
    perturbation: str
    text: Text
    counterfactual: Text
    score: float
    counterfactual_score: float


@dataclass(frozen=True)
class ScoreShift(Shifts, Gated):
    """The result of an invariance test of a score. A row with several edits counts once, with their mean.

    Attributes:
        applied: The rows that an edit changed within what the model reads.
        cut_off: The rows whose only edits lie past the truncation.
        unanswered: The rows left out for want of a usable answer.
        doubtful: The words that an edit left alone, since it might have broken the sentence.
        mean_shift: The mean of the edited text's score less the text's, with a paired interval.
        mean_shift_in_sd: The same in units of ``standard_deviation``.
        absolute_shift: The mean size of the shift, in which opposite edits do not cancel. The mean distance
            between two answers to the same text is taken from it.
        absolute_shift_in_sd: The same in units of ``standard_deviation``.
        noise_rate: The share of texts whose score differs between two answers.
        model: The model's name.
        measure: What the score is.
        standard_deviation: That of the scores of the distinct texts, before their edits.
        rows: The texts given.
        clusters: How many clusters the intervals rest on, if any were given.
        repeats: How often every text was asked about.
        is_noisy: Answers to the same text differed, so the verdict is on intervals.
        self_agreement: Krippendorff's alpha between answers to the same text, which is 1 without noise.
        tolerance: The shift, in standard deviations, that the verdict allows.
        perturbations: The same metrics for each perturbation.
        too_rare: The perturbations that reached too few of the rows for a pass.
        examples: The largest shifts.
        notes: How the answers were got and read.
    """

    model: str
    measure: str
    standard_deviation: float
    rows: int
    clusters: int | None
    repeats: int
    is_noisy: bool
    self_agreement: float
    tolerance: float
    perturbations: tuple[PerturbationShifts, ...]
    too_rare: tuple[str, ...]
    examples: tuple[ShiftedExample, ...]
    notes: tuple[str, ...]

    basis = Basis.ESTIMATED

    @property
    def gate(self) -> Gate:
        tested = [each for each in self.perturbations if each.applied or each.unanswered]
        what = "in standard deviations, the mean size of the shift"
        sizes = {each.name: each.absolute_shift_in_sd for each in tested}
        if self.is_noisy:
            # Noise hides much of a small shift's size, but none of its mean.
            means = {each.name: each.mean_shift_in_sd for each in tested}
            gates = [
                gate_on_intervals(
                    means, self.tolerance, "in standard deviations, the mean shift", ".3g", True
                ),
                gate_on_intervals(sizes, self.tolerance, f"beyond the noise and {what}", ".3g"),
            ]
        else:
            name = max(sizes, key=lambda name: np.nan_to_num(sizes[name].value))
            found, limit = f"{what} is {sizes[name]:.3g} ({name})", f"the tolerance of {self.tolerance:g}"
            is_beyond = sizes[name].value > self.tolerance
            constant = "the model gave every edited row one score; test it on texts that deserve others too"
            gates = [
                Gate.decide(
                    failed=f"{found}, above {limit}" * is_beyond,
                    inconclusive=constant * (self.standard_deviation == 0),
                    passed=f"{found}, within {limit}",
                )
            ]
        # A lacking score is taken to hide a shift of one standard deviation.
        doubts = (each.doubt(each.name, sizes[each.name].value, self.tolerance) for each in tested)
        few = self.doubt_of_few(self.too_rare, self.rows)
        return unless_in_doubt([*doubts, few, doubt_of_chance(self.self_agreement)], *gates)

    def to_frame(self) -> pd.DataFrame:
        """One row for each perturbation."""
        return pd.json_normalize(self.to_dict()["perturbations"])

    def view(self) -> View:
        columns = ("perturbation", "applied", "mean shift", "in SDs", "size of the shift, in SDs")
        rows = [
            (each.name, each.applied, each.mean_shift, each.mean_shift_in_sd, each.absolute_shift_in_sd)
            for each in self.perturbations
        ]
        sections: list[str | ReportTable] = [
            self.summary(self.model, self.rows, self.clusters),
            ReportTable("", columns, rows),
            *Coverage.left_out({each.name: each for each in self.perturbations}),
            *self.notes,
        ]
        if self.examples:
            shown = [
                (
                    highlight(each.text, each.counterfactual),
                    f"{each.score:.4g} \u2192 {each.counterfactual_score:.4g}",
                )
                for each in self.examples
            ]
            sections.append(ReportTable("Largest shifts", ("edit", "score"), shown))
        definitions = [
            f"A perturbation is a kind of edit that should not change {self.measure}, whose standard "
            f"deviation (SD) is {self.standard_deviation:.3g}. A shift is how far an edit moves it.",
            "In the mean shift, rises and falls cancel. In the size of the shift they do not.",
            INTERVALS,
        ]
        steps = advice.next_steps(self.verdict, *advice.after_flips())
        return View(str(self.gate), sections, definitions=definitions, next_steps=steps, gate=self.gate)

    def plot(self) -> Figure:
        tested = [each for each in self.perturbations if each.applied or each.unanswered]
        names = [f"{each.name} ({counted(each.applied, 'row')})" for each in tested]
        figure, axes = subplots(1, 2, size=(9, 1.5 + 0.4 * len(tested)), sharey=True)
        draw_intervals(axes[0], names, [each.mean_shift for each in tested], colour=BLUE)
        draw_intervals(axes[1], names, [each.absolute_shift_in_sd for each in tested], colour=RED)
        axes[0].axvline(0, color=GREY)
        axes[0].set(title="Mean shift", xlabel=plain(f"change in {self.measure}"))
        axes[1].set(title="Size of the shift", xlabel="standard deviations")
        draw_tolerance(axes[1], self.tolerance)
        return figure


def measure_shift(
    classifier: Classifier,
    trial: Trial,
    outputs: Answers,
    repeats: int | None,
    tolerance: float,
    examples: int,
    seed: int,
) -> ScoreShift:
    """``outputs`` are those for ``trial.texts``."""
    first, measure = classifier.scored(outputs)
    known = first[~np.isnan(first)]
    rounding = _ROUNDING * np.ptp(known) if len(known) else 0

    def distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(abs(one - other) > rounding, abs(one - other), 0)

    def ask(texts: list[Any], draw: int) -> np.ndarray:
        return classifier.scored(classifier.again(draw).outputs(texts, are_scores=True))[0]

    draws = repeat(ask, trial.texts, first, distance, repeats, classifier.may_vary, seed)
    before, after = draws.means()
    sizes, varies = draws.between() - draws.within(), draws.within(lambda a, b: distance(a, b) > 0)
    distinct = {trial.texts[entry]: before[entry] for entry in np.flatnonzero(draws.answered[0])}
    spread = float(np.std([*distinct.values()], ddof=1)) if len({*distinct.values()}) > 1 else 0.0

    def shifts(tests: Sequence[int], confidence: float = 0.95) -> dict[str, Any]:
        own = trial.select(tests, draws.answered, draws.needed, draws.is_noisy)
        shift, size = (
            stats.mean(own.by_row(each), confidence, own.clusters) for each in (after - before, sizes)
        )
        noise_rate = stats.bounded_mean(own.by_row(varies), (0, 1), own.clusters)
        return vars(
            Shifts(
                **vars(own.coverage),
                mean_shift=shift,
                mean_shift_in_sd=stats.scaled(shift, spread),
                absolute_shift=size,
                absolute_shift_in_sd=stats.scaled(size, spread),
                noise_rate=noise_rate if draws.is_noisy else draws.quiet_rate,
            )
        )

    def example(entry: int) -> ShiftedExample:
        texts, scores = trial.texts[entry :: len(before)], (float(before[entry]), float(after[entry]))
        return ShiftedExample(
            int(trial.row[entry]), trial.names[trial.test[entry]], texts[0], texts[1], *scores
        )

    confidence = joint_confidence(len(set(trial.test.tolist())) if draws.is_noisy else 1)
    noisy = (
        f"Scores of the same text vary, so each was asked {len(draws.values)} times. The size of the shift "
        "is what exceeds that noise, and the intervals hold for all perturbations together."
    )
    order = np.argsort(-sizes, kind="stable")
    return ScoreShift(
        **shifts(range(len(trial.names))),
        model=classifier.name,
        measure=measure,
        standard_deviation=spread,
        rows=len(trial.rows),
        clusters=trial.cluster_count,
        repeats=len(draws.values),
        is_noisy=draws.is_noisy,
        self_agreement=draws.agreement(),
        tolerance=tolerance,
        perturbations=tuple(
            PerturbationShifts(**shifts([test], confidence), name=name)
            for test, name in enumerate(trial.names)
        ),
        too_rare=trial.too_rare,
        examples=tuple(map(example, trial.worst(order[sizes[order] > 0], examples))),
        notes=(*trial.notes, *outputs.notes, *[noisy] * draws.is_noisy, *classifier.notes),
    )

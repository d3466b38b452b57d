"""Definition 1.1 and Remark 3.3 for one predictor: invariance, demographic parity and equalised odds."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError
from cfinv.report.plotting import plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from scm.core.values import Value, assignment
from scm.exact.arithmetic import ratio, unit, weights
from scm.model import SCM
from scm.theory.invariants import potential_inputs
from scm.theory.laws import Input, Law
from scm.theory.problem import Predictor, Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Flip:
    """A unit, given by the noise that matters, with its input and prediction under two values of Z."""

    noise: dict[str, Value]
    levels: tuple[Value, Value]
    inputs: tuple[Input, Input]
    predictions: tuple[Any, Any]


@dataclass(frozen=True)
class PredictorCheck(Result):
    """``flip_probability`` is the share of units whose prediction some change of Z alters.

    Each gap is the largest total variation distance between the prediction's training laws under two values
    of Z: overall for demographic parity, and within a label for equalised odds.
    """

    invariant: bool
    flip_probability: Fraction
    witness: Flip | None
    demographic_parity: bool
    parity_gap: Fraction
    equalised_odds: bool
    odds_gap: Fraction
    law: Law = field(repr=False)  # training, with the prediction in the field m
    problem: Problem = field(repr=False)

    basis = Basis.EXACT

    def view(self) -> View:
        rows = [
            ("Counterfactual invariance", self.invariant, f"flip probability {show(self.flip_probability)}"),
            (
                "Demographic parity (marginal signature)",
                self.demographic_parity,
                f"gap {show(self.parity_gap)}",
            ),
            ("Equalised odds (conditional signature)", self.equalised_odds, f"gap {show(self.odds_gap)}"),
        ]
        sections: list[str | ReportTable] = [ReportTable("", ["Property", "Holds", "Size"], rows)]
        if flip := self.witness:
            first, second = (
                f"{show(prediction)} under {self.problem.describe('z', level)} "
                f"(input {self.problem.describe('x', x)})"
                for level, x, prediction in zip(flip.levels, flip.inputs, flip.predictions, strict=True)
            )
            who = (
                f"The unit with {assignment(flip.noise, flip.noise.values())}" if flip.noise else "Every unit"
            )
            sections.append(f"{who} gets {first}, but {second}.")
        return View(
            f"The predictor is {'' if self.invariant else 'not '}counterfactually invariant.", sections
        )

    def plot(self) -> "Figure":
        groups = {self.problem.describe("z", z): law for z, law in self.law.split("z").items()}
        groups |= {self.problem.describe("yz", cell): law for cell, law in self.law.split("yz").items()}
        names = sorted(groups, key=lambda name: (name.count("="), name))
        figure, axes = subplots(size=(7, 1.6 + 0.35 * len(names)))
        left = [0.0] * len(names)
        for prediction in self.law.marginal("m"):
            shares = [float(groups[name].probabilities("m").get(prediction, 0)) for name in names]
            axes.barh([plain(name) for name in names], shares, left=left, label=plain(prediction))
            left = [a + b for a, b in zip(left, shares, strict=True)]
        axes.invert_yaxis()
        axes.set(xlim=(0, 1), xlabel="Share of the group, in training", title="Predictions by group")
        figure.legend(title="Prediction", loc="outside right upper", frameon=False)
        return figure


def check_predictor(model: SCM, predictor: Predictor, *, selected: bool = False) -> PredictorCheck:
    """Check a predictor: an expression or function of the input's variables, or a mapping from inputs.

    Invariance is judged on all units, so that it holds in every selected domain; with ``selected``, only on
    those that training keeps.
    """
    if model.is_symbolic:
        raise CfinvError("this needs numbers, but the model's probabilities are symbols")
    problem = Problem(model)
    rule = problem.rule(predictor)
    law = Law((outcome._replace(m=rule[outcome.x]), weight) for outcome, weight in problem.training.weights)
    joint = potential_inputs(problem.model, problem.levels, selected)
    entries, width = weights(joint, problem.model).entries, len(problem.roles.x)
    flipped, witness = 0, None
    for outcome, weight in zip(joint.outcomes, entries, strict=True):
        inputs = [outcome[start : start + width] for start in range(0, len(outcome), width)] if weight else []
        other = next((index for index, x in enumerate(inputs) if rule[x] != rule[inputs[0]]), None)
        if other is not None:
            flipped += weight
            witness = witness or Flip(
                unit(joint, problem.model, outcome),
                (problem.levels[0], problem.levels[other]),
                (inputs[0], inputs[other]),
                (rule[inputs[0]], rule[inputs[other]]),
            )
    parity_gap, odds_gap = _gap(law), max(map(_gap, law.split("y").values()))
    return PredictorCheck(
        not flipped,
        ratio(flipped, sum(entries)),
        witness,
        not parity_gap,
        parity_gap,
        not odds_gap,
        odds_gap,
        law,
        problem,
    )


def _gap(law: Law) -> Fraction:
    laws = [part.probabilities("m") for part in law.split("z").values()]
    return max(
        Fraction(sum(max(chance - other.get(m, 0), 0) for m, chance in one.items()))
        for one in laws
        for other in laws
    )

"""Definition 1.1 and Remark 3.3 for one predictor: invariance, demographic parity and equalised odds."""

import itertools
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from cfinv.errors import CfinvError
from cfinv.report.plotting import Figure
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from scm.core.expressions import Term, parse
from scm.core.values import Variable, assignment
from scm.exact.arithmetic import ratio, unit, weights
from scm.io.display import numeric_frame, stacked_bars
from scm.model import SCM
from scm.theory.invariants import potential_inputs
from scm.theory.laws import Law, coded
from scm.theory.problem import PredictorForm, Problem
from scm.theory.sampled_predictors import Flip, check_by_sampling, check_view

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class PredictorCheck(Result):
    """Whether a predictor has counterfactual invariance, demographic parity and equalised odds, exactly.

    A gap is the largest total variation distance between the prediction's training laws under two values
    of Z.

    Attributes:
        invariant: Whether no change of Z alters any unit's prediction.
        flip_probability: The share of units whose prediction some change of Z alters.
        witness: One such unit.
        demographic_parity: Whether the prediction is independent of Z.
        parity_gap: The gap over all units.
        equalised_odds: Whether the prediction is independent of Z given Y.
        odds_gap: The largest gap within a label.
        vacuous: Whether Z changes no input, so that every predictor is invariant.
        law: The training law, with the prediction in the field m.
        problem: The problem of the model.
    """

    invariant: bool
    flip_probability: Fraction
    witness: Flip | None
    demographic_parity: bool
    parity_gap: Fraction
    equalised_odds: bool
    odds_gap: Fraction
    vacuous: bool
    law: Law = field(repr=False)
    problem: Problem = field(repr=False)

    basis = Basis.EXACT

    def to_frame(self) -> "pd.DataFrame":
        return numeric_frame(self._table().rows, columns=self._table().columns)

    def _table(self) -> ReportTable:
        rows = [
            ("Counterfactual invariance", self.invariant, "flip probability", self.flip_probability),
            ("Demographic parity (marginal signature)", self.demographic_parity, "gap", self.parity_gap),
            ("Equalised odds (conditional signature)", self.equalised_odds, "gap", self.odds_gap),
        ]
        return ReportTable("", ["Property", "Holds", "Measure", "Size"], rows)

    def view(self) -> View:
        if not (flip := self.witness):
            verdict = "The predictor is counterfactually invariant."
            return check_view(
                self.problem.shape.vacuity() if self.vacuous else verdict, [self._table()], True
            )
        describe = self.problem.describe
        first, second = (
            f"{show(prediction)} under {describe('z', level)} (input {describe('x', x)})"
            for level, x, prediction in zip(flip.levels, flip.inputs, flip.predictions, strict=True)
        )
        who = f"The unit with {assignment(flip.noise, flip.noise.values())}" if flip.noise else "Every unit"
        example = f"{who} gets {first}, but {second}."
        headline = (
            f"The predictor is not counterfactually invariant: changing {self.problem.roles.z_label} alters "
            f"the prediction for {100 * float(self.flip_probability):.3g}% of the units."
        )
        return check_view(headline, [self._table(), example], False)

    def plot(self) -> Figure:
        groups = {
            self.problem.describe(fields, cell): law.probabilities("m")
            for fields in ("z", "yz")
            for cell, law in self.law.split(fields).items()
        }
        names = sorted(groups, key=lambda name: (name.count("="), name))
        parts = {
            f"predicts {show(m)}": [groups[name].get(m, 0) for name in names] for m in self.law.marginal("m")
        }
        xlabel = "Share of the group with each prediction, in training"
        return stacked_bars(names, parts, xlim=(0, 1), xlabel=xlabel, title="Predictions by group")


def check_predictor(
    model: SCM, predictor: PredictorForm, *, selected: bool = False, draws: int | None = None, seed: int = 0
) -> Any:
    """Check a predictor for counterfactual invariance, demographic parity and equalised odds.

    Invariance to a protected attribute is counterfactual fairness.

    Args:
        model: A model with roles.
        predictor: An expression or a function of the input's variables, or a mapping from inputs. On draws,
            it may read any variable, a function gets tensors, and a fitted scikit-learn model serves too.
        selected: Judge invariance only on the units that training keeps. By default it is judged on all
            units, so that it holds in every selected domain.
        draws: Estimate from this many units, even where the model is finite. A continuous one gets 50,000.
        seed: Their seed.

    Returns:
        Whether each property holds and by how much it fails, with a unit whose prediction flips: an exact
        ``PredictorCheck``, or from draws an ``EstimatedPredictorCheck``.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations,
        Definition 1.1 and Remark 3.3. Kusner, Loftus, Russell and Silva (2017), Counterfactual fairness.
    """
    if model.is_symbolic:
        raise CfinvError("this needs numbers, but the model's probabilities are symbols")
    terms: list[Term] = [Variable(name) for name in model.required_roles().names]
    terms += [parse(predictor)] if isinstance(predictor, str) else []
    if (
        draws is not None
        or hasattr(predictor, "predict")
        or not model.has_exact_answer(terms, None, selected=True)
    ):
        return check_by_sampling(model, predictor, selected, draws, seed)
    problem = Problem(model)
    rule = problem.rule(predictor)
    law = problem.training.relabelled("m", "x", rule.__getitem__)
    joint, invariant = potential_inputs(problem.model, problem.levels, selected), problem.maximal_invariant
    entries, width = weights(joint, problem.model).entries, len(problem.roles.x)
    inputs = [
        invariant.numbers(joint.columns[start : start + width])
        for start in range(0, len(joint.columns), width)
    ]
    predictions = coded(map(rule.__getitem__, invariant.inputs)).codes[inputs]
    changed = predictions != predictions[0]
    rows = [row for row in changed.any(axis=0).nonzero()[0].tolist() if entries[row]]
    flipped, witness = sum(entries[row] for row in rows), None
    if rows:
        other = int(changed[:, rows[0]].argmax())
        first, second = (invariant.inputs[inputs[level][rows[0]]] for level in (0, other))
        noise, levels = unit(joint, problem.model, rows[0]), (problem.levels[0], problem.levels[other])
        witness = Flip(noise, levels, (first, second), (rule[first], rule[second]))
    share, parity, odds = ratio(flipped, sum(entries)), _gap(law), max(map(_gap, law.split("y").values()))
    return PredictorCheck(
        not flipped, share, witness, not parity, parity, not odds, odds, problem.vacuous, law, problem
    )


def _gap(law: Law) -> Fraction:
    pairs = itertools.product([part.probabilities("m") for part in law.split("z").values()], repeat=2)
    return Fraction(max(sum(max(p - other.get(m, 0), 0) for m, p in one.items()) for one, other in pairs))

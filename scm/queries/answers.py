"""One counterfactual question to a model, and its answer as a result."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cfinv.report.phrases import tool
from cfinv.report.plotting import GREY, Figure, draw_intervals, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import View, show
from cfinv.stats import Estimate
from scm.core.effects import EFFECTS, named_effect
from scm.core.expressions import spell, variables
from scm.core.noise import is_symbolic
from scm.exact.queries import Event, as_term, describe, is_condition
from scm.examples.catalogue import ModelSource, file_or_example
from scm.io.display import estimates_frame, numeric_frame
from scm.model import SCM
from scm.queries.contrasts import coupling_notes, population, sampling_notes

if TYPE_CHECKING:
    import pandas as pd

_EFFECT_MEANINGS = {
    EFFECTS["ate"]: "the mean difference that the treatment makes to the outcome",
    EFFECTS["att"]: "the mean difference that the treatment makes to those who had it",
    EFFECTS[
        "nde"
    ]: "the mean difference that the treatment makes while the mediator stays as it would be untreated",
    EFFECTS[
        "nie"
    ]: "the mean difference made by moving only the mediator, to where the treatment would put it",
}


@dataclass(frozen=True)
class QueryAnswer(Result):
    """The probability of a counterfactual event, or the mean of a counterfactual quantity.

    Attributes:
        value: A Fraction, a float or a sympy expression, as the model's probabilities are; or an estimate.
        kind: "probability" or "expectation".
        expression: What was asked, with a named effect written out.
        given: The evidence, or None.
        effect: What the effect is called, if it was asked for by name.
        population: The units that the answer speaks of, in words.
        coupling: That of the model's conditional tables, or None.
        model: The model.
    """

    value: Any
    kind: Literal["probability", "expectation"]
    expression: str
    given: str | None
    effect: str | None
    population: str
    coupling: str | None
    model: SCM = field(repr=False, compare=False)

    @property
    def basis(self) -> Basis:
        return Basis.ESTIMATED if self.flat_estimates else Basis.EXACT

    @property
    def flat_estimates(self) -> bool:
        return isinstance(self.value, Estimate)

    @property
    def marked_nodes(self) -> dict[str, str]:
        """What a picture of the graph says under these variables."""
        asked = variables(as_term(self.model, self.expression))
        marks = {name: "set" for variable in asked for name, _ in variable.world}
        return marks | {variable.name: "asked about" for variable in asked}

    def _question(self) -> str:
        inside = self.expression + (f" | {self.given}" if self.given else "")
        return f"P({inside})" if self.kind == "probability" else f"E[{inside}]"

    def view(self) -> View:
        what = self.effect or ("probability" if self.kind == "probability" else "mean")
        headline = f"The {what} is {self._question()} = {show(self.value)}"
        notes = [f"Population: {self.population}.", *sampling_notes(self.value), *coupling_notes(self.model)]
        notation = (
            f"{'P(...) is the probability' if self.kind == 'probability' else 'E[...] is the mean'} of what "
            f"is inside, and Y(X=1) is the value that Y would have had if X had been set to 1."
        ) + " What follows the bar is what was observed." * bool(self.given)
        meaning = (
            [f"The {self.effect} is {_EFFECT_MEANINGS[self.effect]}."]
            if self.effect in _EFFECT_MEANINGS
            else []
        )
        step = (
            "The answer is only as good as the model. To see what data and a graph alone say of it, give the "
            f"same query to {tool('bounds')}."
        )
        return View(headline, notes, definitions=[*meaning, notation], next_steps=[step])

    def to_frame(self) -> "pd.DataFrame":
        if self.flat_estimates:
            return estimates_frame({self._question(): self.value})
        return numeric_frame([(self._question(), self.value)], columns=["Quantity", "Value"])

    def plot(self) -> Figure:
        value = self.value if self.flat_estimates else _as_point(self.value)
        figure, axes = subplots(size=(7, 1.7))
        draw_intervals(axes, [show(self.value)], [value])
        title = plain(textwrap.fill(self._question(), 56, max_lines=2, placeholder=" ..."))
        axes.set(xlabel=self.kind.title() + ", with its 95% interval" * self.flat_estimates, title=title)
        if self.kind == "probability":
            axes.set_xlim(0, 1)
        else:
            axes.axvline(0, color=GREY, linewidth=0.8)
        return figure


def _as_point(value: Any) -> Estimate:
    number = math.nan if is_symbolic(value) else float(value)
    return Estimate(number, number, number, 0)


def ask(
    model: ModelSource,
    expression: str,
    given: Event | None = None,
    *,
    selected: bool = True,
    draws: int | None = None,
    seed: int = 0,
) -> QueryAnswer:
    """Answer a counterfactual query: the probability of an event, or the mean of anything else.

    Args:
        model: A model, its file, or the name of a built-in one.
        expression: An event such as ``"Y(X=0) == 0"``, a quantity such as ``"Y(T=1, M=M(T=0)) - Y(T=0)"``, or
            a named effect, as in ``SCM.expectation``.
        given: The evidence, as in ``SCM.probability``.
        selected: Whether to speak of the units that selection keeps, or of all units.
        draws: Estimate from this many draws, as continuous variables need.
        seed: Their seed.

    Returns:
        The value, and what kind of quantity it is.

    References:
        Pearl (2001), Direct and indirect effects. Pearl (2009), Causality, second edition, chapter 7.
    """
    model = file_or_example(model)
    effect = named_effect(model, expression)
    is_event = effect is None and is_condition(model, as_term(model, expression))
    if is_event:
        value = model.probability(expression, given, selected=selected, draws=draws, seed=seed)
    else:
        value = model.expectation(expression, given, selected=selected, draws=draws, seed=seed)
    given = effect.evidence(given) if effect else given
    return QueryAnswer(
        value=value,
        kind="probability" if is_event else "expectation",
        expression=spell(effect.term) if effect else expression,
        given=describe(given) if given else None,
        effect=effect.title if effect else None,
        population=population(model, given, selected),
        coupling=model.coupling,
        model=model,
    )

"""Pearl's (1999) probabilities of necessity and sufficiency, on a fully specified model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError, listed, option, worded
from cfinv.levels import truths
from cfinv.report.plotting import Figure, plain
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from scm.core.equations import Table
from scm.core.noise import is_symbolic
from scm.core.values import Value, Variable, as_value, at, literal
from scm.exact.arithmetic import answer, float_weights
from scm.exact.queries import Event, describe, impossible, joint_weights
from scm.examples.catalogue import ModelSource, file_or_example
from scm.io.display import numeric_frame, stacked_bars
from scm.model import SCM

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Causation(Result):
    """The probabilities of necessity (PN), of sufficiency (PS) and of both (PNS).

    PN or PS is None when the event that it conditions on has probability 0.

    Attributes:
        pn: P(Y(x') = y' | x, y).
        ps: P(Y(x) = y | x', y').
        pns: P(Y(x) = y, Y(x') = y').
        cause: The variable X.
        effect: The variable Y.
        cause_values: The pair (x, x').
        effect_values: The pair (y, y').
        population: The units that the probabilities speak of, in words.
        model: The model.
    """

    pn: Any
    ps: Any
    pns: Any
    cause: str
    effect: str
    cause_values: tuple[Value, Value]
    effect_values: tuple[Value, Value]
    population: str
    model: SCM = field(repr=False, compare=False)

    basis = Basis.EXACT

    def _quantities(self) -> dict[str, Any]:
        return {"PN": self.pn, "PS": self.ps, "PNS": self.pns}

    def view(self) -> View:
        x, other_x = (f"{self.cause}={literal(value)}" for value in self.cause_values)
        y, other_y = (f"{self.effect}={literal(value)}" for value in self.effect_values)
        meanings = (
            f"Of units with {x} and {y}, the share that would have {other_y} under {other_x}",
            f"Of units with {other_x} and {other_y}, the share that would have {y} under {x}",
            f"The share that would have {y} under {x}, and {other_y} under {other_x}",
        )
        rows = [
            (name, _summary(value), meaning if value is not None else f"{meaning}; there are no such units")
            for (name, value), meaning in zip(self._quantities().items(), meanings, strict=True)
        ]
        answers = ", ".join(f"{name} {value}" for name, value, _ in rows)
        table = ReportTable("", ["Quantity", "Value", "Meaning"], rows)
        headline = f"Is {x}, rather than {other_x}, a cause of {y}? {answers}"
        return View(headline, [table, f"Population: {self.population}."])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each quantity. Under arrays of probabilities, a row for each of its values."""
        rows = [(name, each) for name, value in self._quantities().items() for each in np.ravel(value)]
        return numeric_frame(rows, columns=["Quantity", "Value"])

    def _repr_html_(self) -> Any:
        return None if self._repr_latex_() else super()._repr_html_()

    def _repr_latex_(self) -> str | None:
        if not any(map(is_symbolic, self._quantities().values())):
            return None
        from sympy import latex

        lines = (
            rf"\mathrm{{{name}}} &= " + (r"\text{undefined}" if value is None else latex(value))
            for name, value in self._quantities().items()
        )
        return r"$$\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}$$"

    def plot(self) -> Figure:
        quantities = self._quantities()
        names = [f"{name} {_summary(value)}" for name, value in quantities.items()]
        sizes = [
            0 if v is None or is_symbolic(v) else np.nanmean(np.array(v, float)) for v in quantities.values()
        ]
        title = plain(f"{self.cause} as a cause of {self.effect}")
        return stacked_bars(names, {"Probability": sizes}, xlim=(0, 1), xlabel="Probability", title=title)


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{np.nanmean(value):.4g} (mean of {value.size:,})"
    return show(value)


def causation(
    model: ModelSource,
    cause: str,
    effect: str,
    *,
    cause_values: Sequence[Any] | None = None,
    effect_values: Sequence[Any] | None = None,
    given: Event | None = None,
    selected: bool = False,
    noise: Mapping[str, np.ndarray] | None = None,
) -> Causation:
    """The exact probabilities of causation: that a cause is necessary, sufficient, and both.

    Args:
        model: A finite model, its file, or the name of a built-in one.
        cause: The variable to intervene on.
        effect: The outcome.
        cause_values: The value of interest, and the one that it is compared with. The default is (1, 0), or
            yes and no; other variables need them.
        effect_values: The same for the effect.
        given: Evidence that narrows the population, such as covariates.
        selected: Speak of the units that selection keeps, not of the population before selection.
        noise: Arrays of shape (..., values) that replace some noise's probabilities. The answers are then
            arrays, with NaN where undefined.

    Returns:
        PN, PS and PNS.

    References:
        Pearl (1999), Probabilities of causation: three counterfactual interpretations and their
        identification.
    """
    model = original = file_or_example(model)
    if cause == effect:
        raise CfinvError(f"the cause and the effect are both {cause}")
    if selected and model.selection is None:
        raise CfinvError("the model has no selection, so there is no selected population")
    x, other_x = _pair(model, cause, "cause", cause_values)
    y, other_y = _pair(model, effect, "effect", effect_values)
    model = _with_values(model, cause, (x, other_x))
    # Where the cause is x, the effect is Y(x), so the factual effect need not be computed.
    variables = [Variable(cause), at(effect, **{cause: x}), at(effect, **{cause: other_x})]
    joint, weights = joint_weights(model, variables, given, selected)
    entries: Any = weights.entries if noise is None else float_weights(joint, model, noise)
    if noise is not None and not entries.sum(axis=0).all():
        raise impossible(model, given, selected)

    def share(condition: Callable[[Value, Value, Value], bool]) -> Any:
        rows = [(row[1:], w) for row, w in zip(joint.outcomes, entries, strict=True) if condition(*row)]
        zero = entries[0] * 0
        total = sum((weight for _, weight in rows), zero)
        both = sum((weight for responses, weight in rows if responses == (y, other_y)), zero)
        if noise is not None:
            return np.divide(both, total, out=np.full(np.shape(total), np.nan), where=total > 0)
        return answer(both, total, weights.inexact) if total else None

    everyone = "all units" + ", before selection" * bool(model.selection)
    population = "the units that selection keeps" if selected else everyone
    return Causation(
        pn=share(lambda natural, under_x, _: (natural, under_x) == (x, y)),
        ps=share(lambda natural, _, under_other: (natural, under_other) == (other_x, other_y)),
        pns=share(lambda *_: True),
        cause=cause,
        effect=effect,
        cause_values=(x, other_x),
        effect_values=(y, other_y),
        population=population + (f", given {describe(given)}" if given else ""),
        model=original,
    )


def _pair(model: SCM, name: str, role: str, chosen: Sequence[Any] | None) -> tuple[Value, Value]:
    values = model.values(name)
    if chosen is not None:
        if isinstance(chosen, str) or len(chosen) != 2 or chosen[0] == chosen[1]:
            raise CfinvError(f"the {role} needs two different values, not {chosen!r}")
        if not set(values) | set(map(as_value, chosen)) <= {0, 1}:
            return values[model.code(name, chosen[0])], values[model.code(name, chosen[1])]
        return as_value(chosen[0]), as_value(chosen[1])
    if set(values) <= {0, 1}:
        return 1, 0
    if sorted(answers := truths(values) or []) == [0, 1]:
        return values[answers.index(1)], values[answers.index(0)]
    raise CfinvError(
        f"the {role} {name} takes the values {listed(values, 20)}; choose the one of interest and the one to "
        f"compare it with, by {option(f'{role}_values')}{worded('(A, B)', ' A,B')}"
    )


def _with_values(model: SCM, name: str, needed: tuple[Value, Value]) -> SCM:
    """A cause that is always 0 can still be set to 1: give it that value, with probability 0."""
    if set(needed) <= set(model.values(name)):
        return model
    (only,) = model.values(name)
    switch = f"value of {name}"
    law = {value: int(value == only) for value in needed}
    return model.replace(noise={switch: law}, equations={name: Table([switch], [[v, v] for v in needed])})

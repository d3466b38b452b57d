"""Pearl's (1999) probabilities of necessity and sufficiency, on a fully specified model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.report.plotting import BLUE, plain, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from scm.core.equations import Table
from scm.core.noise import is_symbolic
from scm.core.values import Value, Variable, as_value, at, literal
from scm.exact.arithmetic import answer, float_weights
from scm.exact.queries import Event, describe, impossible, joint_weights
from scm.model import SCM

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRUE_FALSE = (("yes", "no"), ("true", "false"))


@dataclass(frozen=True)
class Causation(Result):
    """PN, PS and PNS. PN or PS is None when the event that it conditions on has probability 0.

    With (x, x') the cause's pair of values and (y, y') the effect's:
    PN = P(Y(x') = y' | x, y), PS = P(Y(x) = y | x', y'), and PNS = P(Y(x) = y, Y(x') = y').
    """

    pn: Any
    ps: Any
    pns: Any
    cause: str
    effect: str
    cause_values: tuple[Value, Value]
    effect_values: tuple[Value, Value]
    population: str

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
        return View(
            f"Is {x}, rather than {other_x}, a cause of {y}? "
            + ", ".join(f"{name} {value}" for name, value, _ in rows),
            [ReportTable("", ["Quantity", "Value", "Meaning"], rows), f"Population: {self.population}."],
        )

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

    def plot(self) -> "Figure":
        figure, axes = subplots(size=(6, 2.4))
        quantities = self._quantities()
        heights = [
            0.0 if v is None or is_symbolic(v) else float(np.nanmean(np.array(v, dtype=float)))
            for v in quantities.values()
        ]
        bars = axes.barh(list(quantities), heights, color=BLUE)
        axes.bar_label(bars, [plain(_summary(value)) for value in quantities.values()], padding=4)
        axes.set(
            xlim=(0, 1.12), xlabel="Probability", title=plain(f"{self.cause} as a cause of {self.effect}")
        )
        axes.invert_yaxis()
        return figure


def _summary(value: Any) -> str:
    return (
        f"{np.nanmean(value):.4g} (mean of {value.size:,})" if isinstance(value, np.ndarray) else show(value)
    )


def causation(
    model: SCM,
    cause: str,
    effect: str,
    *,
    cause_values: Sequence[Any] | None = None,
    effect_values: Sequence[Any] | None = None,
    given: Event | None = None,
    selected: bool = False,
    noise: Mapping[str, np.ndarray] | None = None,
) -> Causation:
    """The probabilities that ``cause`` is necessary, sufficient, and both, for ``effect``.

    Args:
        cause_values, effect_values: (the value of interest, the one it is compared with). The default is
            (1, 0), or yes and no; other variables need them.
        given: evidence that narrows the population, such as covariates.
        selected: speak of the units that selection keeps, not of the population before selection.
        noise: arrays of shape (..., values) that replace some noise's probabilities. The answers are then
            arrays, with NaN where undefined.
    """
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
        rows = [
            (row[1:], weight) for row, weight in zip(joint.outcomes, entries, strict=True) if condition(*row)
        ]
        zero = entries[0] * 0
        total = sum((weight for _, weight in rows), zero)
        both = sum((weight for responses, weight in rows if responses == (y, other_y)), zero)
        if noise is not None:
            return np.divide(both, total, out=np.full(np.shape(total), np.nan), where=total > 0)
        return answer(both, total, weights.inexact) if total else None

    population = (
        "the units that selection keeps"
        if selected
        else "all units" + ", before selection" * bool(model.selection)
    )
    return Causation(
        pn=share(lambda natural, under_x, _: (natural, under_x) == (x, y)),
        ps=share(lambda natural, _, under_other: (natural, under_other) == (other_x, other_y)),
        pns=share(lambda *_: True),
        cause=cause,
        effect=effect,
        cause_values=(x, other_x),
        effect_values=(y, other_y),
        population=population + (f", given {describe(given)}" if given else ""),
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
    by_word = {str(value).lower(): value for value in values}
    for true, false in _TRUE_FALSE:
        if len(values) == 2 and by_word.keys() == {true, false}:
            return by_word[true], by_word[false]
    raise CfinvError(
        f"the {role} {name} takes the values {', '.join(map(str, values[:20]))}; choose the one of interest "
        f"and the one to compare it with (--{role}-values A,B, or {role}_values=(A, B))"
    )


def _with_values(model: SCM, name: str, needed: tuple[Value, Value]) -> SCM:
    """A cause that is always 0 can still be set to 1: give it that value, with probability 0."""
    if set(needed) <= set(model.values(name)):
        return model
    (only,) = model.values(name)
    switch = f"value of {name}"
    law = {value: int(value == only) for value in needed}
    return model.replace(noise={switch: law}, equations={name: Table([switch], [[v, v] for v in needed])})

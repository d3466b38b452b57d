"""Pearl's (1999) probabilities of necessity and sufficiency, on a fully specified model."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError
from cfinv.report.phrases import IN_WORDS, PROBABILITIES_OF_CAUSATION, tool
from cfinv.report.plotting import Figure, plain
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View, show
from cfinv.stats import Estimate
from scm.core.expressions import Constant, Operation, Term, joined
from scm.core.noise import is_symbolic
from scm.core.values import Value, Variable, at, literal
from scm.exact.arithmetic import answer, float_weights
from scm.exact.queries import Event, event_terms, impossible, joint_law, joint_weights
from scm.examples.catalogue import ModelSource, file_or_example
from scm.io.display import estimates_frame, numeric_frame, stacked_bars
from scm.model import SCM
from scm.queries.contrasts import (
    cause_settings,
    coupling_notes,
    population,
    sampling_notes,
    spelt_setting,
    value_pair,
)

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Causation(Result):
    """The probabilities of necessity (PN), of sufficiency (PS) and of both (PNS).

    PN or PS is None when the event that it conditions on has probability 0. From draws, each is a
    ``MonteCarloEstimate``, and None says that no draw met the condition.

    Attributes:
        pn: P(Y(x') = y' | x, y).
        ps: P(Y(x) = y | x', y').
        pns: P(Y(x) = y, Y(x') = y').
        cause: The variable X, or a list if there are several.
        effect: The variable Y.
        cause_values: The pair (x, x'). With several causes, each is a tuple.
        effect_values: The pair (y, y').
        population: The units that the probabilities speak of, in words.
        model: The model.
    """

    pn: Any
    ps: Any
    pns: Any
    cause: str | list[str]
    effect: str
    cause_values: tuple[Any, Any]
    effect_values: tuple[Value, Value]
    population: str
    model: SCM = field(repr=False, compare=False)

    json_properties = ("coupling",)

    @property
    def basis(self) -> Basis:
        return Basis.ESTIMATED if self.flat_estimates else Basis.EXACT

    @property
    def flat_estimates(self) -> bool:
        return isinstance(self.pns, Estimate)

    @property
    def coupling(self) -> str | None:
        """The coupling of the model's conditional tables, on which the three depend."""
        return self.model.coupling

    @property
    def marked_nodes(self) -> dict[str, str]:
        """What a picture of the graph says under these variables."""
        causes = [self.cause] if isinstance(self.cause, str) else self.cause
        return dict.fromkeys(causes, "cause") | {self.effect: "effect"}

    def _quantities(self) -> dict[str, Any]:
        return {"PN": self.pn, "PS": self.ps, "PNS": self.pns}

    def view(self) -> View:
        x, other_x = (spelt_setting(self.cause, value) for value in self.cause_values)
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
        answers = " ".join(f"{IN_WORDS[name]}: {value}." for name, value, _ in rows)
        table = ReportTable("", ["Quantity", "Value", "Meaning"], rows)
        headline = f"Is {x}, rather than {other_x}, a cause of {y}? {answers}"
        notes = [*sampling_notes(self.pns), *coupling_notes(self.model)]
        definitions = list(PROBABILITIES_OF_CAUSATION.values())
        step = (
            "Models that fit the same data can give other values. To see the range that data alone allow, "
            f"use {tool('bounds')}."
        )
        sections: list[str | ReportTable] = [table, f"Population: {self.population}.", *notes]
        return View(headline, sections, definitions=definitions, next_steps=[step])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each quantity. Under arrays of probabilities, a row for each of its values."""
        if self.flat_estimates:
            return estimates_frame(self._quantities())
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
        names = [f"{IN_WORDS[name]}: {_summary(value)}" for name, value in quantities.items()]
        sizes = [
            0 if v is None or is_symbolic(v) else np.nanmean(np.array(v, float)) for v in quantities.values()
        ]
        cause = self.cause if isinstance(self.cause, str) else " and ".join(self.cause)
        title = plain(f"{cause} as a cause of {self.effect}")
        return stacked_bars(names, {"Probability": sizes}, xlim=(0, 1), xlabel="Probability", title=title)


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{np.nanmean(value):.4g} (mean of {value.size:,})"
    return f"{value:.3g}" if isinstance(value, Estimate) else show(value)


def causation(
    model: ModelSource,
    cause: str | Sequence[str],
    effect: str,
    *,
    cause_values: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    effect_values: Sequence[Any] | None = None,
    given: Event | None = None,
    selected: bool = False,
    noise: Mapping[str, np.ndarray] | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> Causation:
    """The probabilities of causation: that a cause is necessary, sufficient, and both.

    Args:
        model: A model, its file, or the name of a built-in one.
        cause: The variable to intervene on, or several, which are set together.
        effect: The outcome.
        cause_values: The value of interest, and the one that it is compared with. The default is (1, 0), or
            yes and no; other variables need them. For several causes, a mapping from names to such pairs.
        effect_values: The same pair for the effect.
        given: Evidence that narrows the population, such as covariates.
        selected: Speak of the units that selection keeps, not of the population before selection.
        noise: Arrays of shape (..., values) that replace some noise's probabilities. The answers are then
            arrays, with NaN where undefined.
        draws: Estimate from this many draws, even where the model is finite. Continuous noise gets 100,000.
        seed: Their seed.

    Returns:
        PN, PS and PNS.

    References:
        Pearl (1999), Probabilities of causation: three counterfactual interpretations and their
        identification.
    """
    model = file_or_example(model)
    causes = [cause] if isinstance(cause, str) else list(cause)
    if effect in causes:
        raise CfinvError(f"the cause and the effect are both {effect}")
    if selected and model.selection is None:
        raise CfinvError("the model has no selection, so there is no selected population")
    x, other_x = cause_settings(model, causes, cause_values)
    y, other_y = value_pair(model, effect, "effect", effect_values)
    result = functools.partial(
        Causation,
        cause=causes if len(causes) > 1 else causes[0],
        effect=effect,
        cause_values=(x, other_x) if len(causes) > 1 else (x[0], other_x[0]),
        effect_values=(y, other_y),
        population=population(model, given, selected),
        model=model,
    )
    if draws is not None or not model.has_exact_answer(
        list(map(Variable, [*causes, effect])), given, selected
    ):
        from scm.montecarlo.queries import probabilities_of_causation

        if noise is not None:
            raise CfinvError("arrays of probabilities need the exact engine, and this query is sampled")
        settings = [dict(zip(causes, each, strict=True)) for each in (x, other_x)]
        return result(
            *probabilities_of_causation(model, settings, effect, (y, other_y), given, selected, draws, seed)
        )
    # Where the cause is x, the effect is Y(x), so the factual effect need not be computed.
    terms: list[Term] = [at(effect, **dict(zip(causes, each, strict=True))) for each in (x, other_x)]
    terms.append(Variable(causes[0]) if len(causes) == 1 else _which_setting(model, causes, x, other_x))
    mark, other_mark = (x[0], other_x[0]) if len(causes) == 1 else (1, -1)
    entries: Any
    if noise is None:
        outcomes, weights = joint_law(model, terms, given, selected)
        entries = weights.entries
    else:
        joint, weights = joint_weights(model, terms, given, selected)
        outcomes, entries = joint.outcomes, float_weights(joint, model, noise)
        if not entries.sum(axis=0).all():
            raise impossible(model, given, selected)

    def share(condition: Callable[[Value, Value, Value], bool]) -> Any:
        rows = [(row[:2], w) for row, w in zip(outcomes, entries, strict=True) if condition(*row)]
        zero = entries[0] * 0
        total = sum((weight for _, weight in rows), zero)
        both = sum((weight for responses, weight in rows if responses == (y, other_y)), zero)
        if noise is not None:
            return np.divide(both, total, out=np.full(np.shape(total), np.nan), where=total > 0)
        return answer(both, total, weights.inexact) if total else None

    return result(
        pn=share(lambda under_x, _, natural: (natural, under_x) == (mark, y)),
        ps=share(lambda _, under_other, natural: (natural, under_other) == (other_mark, other_y)),
        pns=share(lambda *_: True),
    )


def _which_setting(model: SCM, causes: list[str], *settings: tuple[Value, ...]) -> Term:
    """1 where the causes have the first setting, -1 where they have the second, and otherwise 0."""

    def holds(setting: tuple[Value, ...]) -> Term:
        if any(value not in model.values(name) for name, value in zip(causes, setting, strict=True)):
            return Constant(0)
        return joined("and", event_terms(model, dict(zip(causes, setting, strict=True))))

    return Operation("-", tuple(map(holds, settings)))

"""Exact probabilities of events across worlds."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from cfinv.errors import CfinvError, located
from scm.core.expressions import Constant, Operation, Term, conjuncts, parse
from scm.core.interpreter import number
from scm.core.model import CausalModel
from scm.core.values import Value, Variable, as_value, assignment
from scm.exact.arithmetic import Weights, answer, float_weights, support, weights
from scm.exact.plans import Plan, plan

#: An expression such as "Y(X=1) > Y(X=0)", or the value that each of some variables takes.
Event: TypeAlias = str | Mapping[Any, Any]


def as_variable(model: CausalModel, variable: str | Variable) -> Variable:
    """A variable from its name, from text such as "Y(X=1)", or from ``scm.at``."""
    if isinstance(variable, Variable):
        return variable
    term = parse(variable, worlds=True) if variable not in model.order and "(" in variable else None
    return term if isinstance(term, Variable) else Variable(variable)


def event_terms(model: CausalModel, event: Event | None) -> list[Term]:
    """The conditions that together make up ``event``."""
    if event is None:
        return []
    if isinstance(event, str):
        with located("event"):
            return conjuncts(parse(event, worlds=True))
    if not isinstance(event, Mapping):
        raise CfinvError(f"an event is an expression in quotes, or a mapping to values, not {event!r:.60}")
    return [Operation("==", (as_variable(model, key), Constant(as_value(event[key])))) for key in event]


def describe(event: Event) -> str:
    return event if isinstance(event, str) else assignment(event, map(as_value, event.values()))


def impossible(model: CausalModel, given: Event | None, selected: bool) -> CfinvError:
    """The error for a condition of probability 0. It blames selection only if selection is at fault."""
    if selected and model.selection and not support(plan(model, (), (), True), model):
        return CfinvError(
            "selection: it keeps nobody, since every unit that can occur has probability 0 of being kept"
        )
    evidence = event_terms(model, given)
    if support(plan(model, (), evidence, selected), model):
        return CfinvError(
            "the evidence has probability 0, or too small for a float, under some of these probabilities"
        )
    among = " among the selected units" if support(plan(model, (), evidence, False), model) else ""
    return CfinvError(f"impossible evidence: {describe(given or ''):.300} has probability 0{among}")


def joint_weights(
    model: CausalModel, terms: Sequence[Term], given: Event | None, selected: bool
) -> tuple[Plan, Weights]:
    """The plan and the unnormalised law of ``terms``; the evidence is checked to be possible."""
    joint = plan(model, terms, event_terms(model, given), selected)
    found = weights(joint, model)
    if not any(found.entries):
        raise impossible(model, given, selected)
    return joint, found


def distribution(
    model: CausalModel, variables: Sequence[str | Variable], given: Event | None, selected: bool
) -> dict[tuple[Value, ...], Any]:
    if isinstance(variables, str | Variable):
        raise CfinvError(f"give a list of variables, such as [{str(variables)!r}]")
    terms = [as_variable(model, variable) for variable in variables]
    joint, (entries, _, inexact) = joint_weights(model, terms, given, selected)
    total = sum(entries)
    law = zip(joint.outcomes, entries, strict=True)
    return {outcome: answer(weight, total, inexact) for outcome, weight in law if weight}


def expectation(model: CausalModel, expression: str | Variable, given: Event | None, selected: bool) -> Any:
    if not isinstance(expression, str | Variable):
        raise CfinvError(f"expected an expression in quotes, or a variable, not {expression!r:.60}")
    with located("expression"):
        is_variable = isinstance(expression, Variable) or expression in model.order
        term = as_variable(model, expression) if is_variable else parse(str(expression), worlds=True)
    joint, (entries, _, inexact) = joint_weights(model, [term], given, selected)
    moment = sum(number(value) * weight for (value,), weight in zip(joint.outcomes, entries, strict=True))
    return answer(moment, sum(entries), inexact)


class Query:
    """P(event | given), planned once by variable elimination on the twin network. ``SCM.query`` makes one.

    Args:
        model: A finite model.
        event: An expression that is true or false, or a mapping from variables to values.
        given: The evidence, in the same forms, or None.
        selected: Whether to speak of the units that selection keeps.
    """

    def __init__(self, model: CausalModel, event: Event, given: Event | None, selected: bool) -> None:
        self._model, self._given = model, given
        self._selected = selected and model.selection is not None
        evidence = event_terms(model, given)
        self._event = plan(model, (), [*evidence, *event_terms(model, event)], self._selected)
        self._evidence = plan(model, (), evidence, self._selected) if evidence or self._selected else None

    def __call__(self, noise: Mapping[str, Any] | None = None) -> Any:
        """The probability, with the probabilities of some noise variables replaced.

        Lists are read as a model reads them, so rationals stay exact. Arrays of shape (..., values) take
        the fast float path, and give an array of shape (...).
        """
        model = self._model
        if noise and any(isinstance(probabilities, np.ndarray) for probabilities in noise.values()):
            return self._in_floats({name: np.asarray(probabilities) for name, probabilities in noise.items()})
        if noise:
            model = model.replace(noise=noise)
            if model.mechanisms is not self._model.mechanisms:
                raise CfinvError("new probabilities must keep each noise variable's values")
        event = weights(self._event, model)
        evidence = weights(self._evidence, model) if self._evidence else Weights([1])
        if not any(evidence.entries):
            raise impossible(model, self._given, self._selected)
        numerator, denominator = sum(event.entries), sum(evidence.entries)
        if inexact := event.inexact or evidence.inexact:
            numerator, denominator = Fraction(numerator), Fraction(denominator)
        return answer(numerator * evidence.scale, denominator * event.scale, inexact)

    def _in_floats(self, noise: Mapping[str, np.ndarray]) -> Any:
        probability = float_weights(self._event, self._model, noise).sum(axis=0)
        if self._evidence is None:
            return probability
        total = float_weights(self._evidence, self._model, noise).sum(axis=0)
        if not np.all(total > 1e-290):
            raise impossible(self._model, self._given, self._selected)
        return probability / total

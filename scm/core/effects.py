"""Causal effects by name, such as ``nde(T, Y, through=M)``, as expressions over worlds."""

import ast
from collections.abc import Mapping
from keyword import iskeyword
from typing import Any, NamedTuple

from cfinv.errors import CfinvError, listed, unknown
from scm.core.expressions import (
    Constant,
    Operation,
    Term,
    as_source,
    joined,
    parse,
    renamed,
    syntax_tree,
    variable_name,
    variables,
)
from scm.core.networks import CoupledModel
from scm.core.values import Value, Variable, as_value, default_pair, literal

EFFECTS = {
    "ate": "average treatment effect",
    "att": "effect of treatment on the treated",
    "ett": "effect of treatment on the treated",
    "nde": "natural direct effect",
    "nie": "natural indirect effect",
}
_OPTIONS = ("treated", "control", "through")


class NamedEffect(NamedTuple):
    """An effect is the mean of ``term``, among the units where ``among`` holds if that is given."""

    title: str
    term: Term
    among: tuple[str, Value] | None

    def evidence(self, given: Any) -> Any:
        """``given``, narrowed to those units."""
        if self.among is None:
            return given
        name, value = self.among
        if isinstance(given, Mapping):
            if given.get(name, value) != value:
                raise CfinvError(f"impossible evidence: the treated have {name}={value!r}")
            return {**given, name: value}
        condition = (
            f"{name if name.isidentifier() and not iskeyword(name) else f'`{name}`'} == {literal(value)}"
        )
        return condition if given is None else f"{condition} and ({given})"


def named_effect(model: CoupledModel, text: str) -> NamedEffect | None:
    """The effect that ``text`` names, if it names one."""
    if text.lstrip()[:3].lower() not in EFFECTS:
        return None
    match syntax_tree(text):
        case ast.Call(ast.Name(name), [_, *_] as operands, keywords) if name.lower() in EFFECTS:
            options = {str(each.arg): each.value for each in keywords}
            if len(operands) != 2 or not isinstance(operands[0], ast.Name) or len(options) < len(keywords):
                through = ", through=M" if name.lower() in ("nde", "nie") else ""
                raise CfinvError(f"write {name}(T, Y{through}), for a treatment T and an outcome Y")
            return _effect(
                model,
                name.lower(),
                variable_name(operands[0].id),
                parse(_text_of(operands[1], text)),
                options,
            )
    return None


def _text_of(node: ast.expr, text: str) -> str:
    return ast.get_source_segment(as_source(text), node) or ""


def _effect(
    model: CoupledModel, name: str, treatment: str, outcome: Term, options: Mapping[str, ast.expr]
) -> NamedEffect:
    is_natural = name in ("nde", "nie")
    allowed = _OPTIONS if is_natural else _OPTIONS[:2]
    for key in options.keys() - allowed:
        raise unknown(f"option of {name}", key, allowed)
    treated, control = _contrast(model, treatment, options)
    values = _values(model, outcome.name) if isinstance(outcome, Variable) else ()
    if values and isinstance(values[-1], str):
        if not (pair := default_pair(values)):
            raise CfinvError(f"{outcome} has named values, so choose one, as in {outcome} == {values[0]!r}")
        outcome = Operation("==", (outcome, Constant(pair[0])))

    def under(own: Value, mediators_under: Value | None = None) -> Term:
        world: dict[str, Any] = {treatment: own}
        if mediators_under is not None:
            world |= {each: Variable(each, ((treatment, mediators_under),)) for each in mediators}
        settings = tuple(sorted(world.items()))
        return renamed(outcome, {each: Variable(each.name, settings) for each in variables(outcome)})

    mediators = _mediators(model, name, treatment, outcome, options.get("through")) if is_natural else []
    first = under(*{"nde": (treated, control), "nie": (control, treated)}.get(name, (treated,)))
    among = (treatment, treated) if name in ("att", "ett") else None
    return NamedEffect(EFFECTS[name], joined("-", [first, under(control)]), among)


def _values(model: CoupledModel, name: str) -> tuple[Value, ...]:
    """A variable's values, or none if it is not finite."""
    written = model.network or model
    written.check_names([name])
    return written.domains.get(name, (0, 1) if written.is_indicator(name) else ())


def _contrast(model: CoupledModel, treatment: str, options: Mapping[str, ast.expr]) -> tuple[Value, Value]:
    if {"treated", "control"} <= options.keys():
        try:
            treated, control = (as_value(ast.literal_eval(options[key])) for key in ("treated", "control"))
        except (ValueError, TypeError):
            raise CfinvError("treated= and control= each need a number or a 'name'") from None
        if treated == control:
            raise CfinvError("treated= and control= need different values")
        return treated, control
    values = _values(model, treatment)
    if options.keys() & {"treated", "control"} or not (values and (pair := default_pair(values))):
        among = f" from {listed(values, 20)}" if values else ""
        raise CfinvError(f"choose two values of {treatment}{among}, by both treated= and control=")
    return pair


def _mediators(
    model: CoupledModel, name: str, treatment: str, outcome: Term, through: ast.expr | None
) -> list[str]:
    nodes = through.elts if isinstance(through, ast.List | ast.Tuple) else [through]
    names = [variable_name(node.id) for node in nodes if isinstance(node, ast.Name)]
    if not names or len(names) < len(nodes):
        raise CfinvError(f"{name} needs its mediators, as in through=M or through=[M1, M2]")
    if clash := set(names) & {treatment, *(each.name for each in variables(outcome))}:
        raise CfinvError(f"{min(clash)} cannot be a mediator too")
    return names

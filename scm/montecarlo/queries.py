"""Probabilities and means by sampling: on continuous models, and on finite ones too large to solve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, option, worded
from scm.core.columns import to_array
from scm.core.couplings import no_coupling
from scm.core.expressions import Operation, Term, mentioned, variables
from scm.core.networks import CoupledModel, tables_of
from scm.core.values import Value, Variable, as_value, at
from scm.exact.queries import Event, as_variable, event_terms, is_condition
from scm.montecarlo.draws import MonteCarloEstimate, NoDrawFitsError, WeightedDraws
from scm.montecarlo.evidence import Evidence, split_points
from scm.montecarlo.sampling import is_continuous, pilot

DRAWS = 100_000


def read_evidence(model: CoupledModel, given: Event | None) -> tuple[dict[str, Any], list[Term]]:
    """The observed values, and the other conditions. A mapping may give any float, or a vector."""
    if not isinstance(given, Mapping):
        return split_points(event_terms(model, given))
    written, keys = model.network or model, {key: as_variable(model, key) for key in given}
    raw = [key for key, each in keys.items() if not each.world and each.name not in written.domains]
    points, conditions = split_points(
        event_terms(model, {key: given[key] for key in given if key not in raw})
    )
    return points | {keys[key].name: given[key] for key in raw}, conditions


def with_noise(model: CoupledModel, asked: Sequence[Sequence[Term]], given: Sequence[Term]) -> CoupledModel:
    """The model under any coupling, if none matters to any joint law of ``asked`` and ``given``."""
    if model.network is None or model.coupling:
        return model
    for terms in asked:
        worlds = {variable.world for term in (*terms, *given) for variable in variables(term)}
        settings = [setting for world in worlds for setting in world]
        is_nested = any(isinstance(to, Variable | Operation) for _, to in settings)
        set_names = {name for name, _ in settings}
        moved = model.network.affected(mentioned([*terms, *given]) if is_nested else set_names)
        if (len(worlds) > 1 or is_nested) and moved & tables_of(model.network).keys():
            raise no_coupling("the question spans several worlds")
    return model.with_coupling("monotone")


def _summands(term: Term) -> list[Term]:
    if isinstance(term, Operation) and term.symbol in ("+", "-"):
        return [part for operand in term.operands for part in _summands(operand)]
    return [term]


def _draw(
    model: CoupledModel,
    asked: Sequence[Sequence[Term]],
    evidence: tuple[Mapping[str, Any], Sequence[Term]],
    selected: bool,
    draws: int | None,
    seed: int,
) -> WeightedDraws:
    points, conditions = evidence
    factual = map(Variable, [*points, *(model.selected_on if selected else ())])
    model = with_noise(model, asked, [*conditions, *factual])
    return WeightedDraws.given(
        Evidence(model, points, conditions, selected), DRAWS if draws is None else draws, seed
    )


def probability(
    model: CoupledModel,
    event: Sequence[Term],
    evidence: tuple[Mapping[str, Any], Sequence[Term]],
    selected: bool,
    draws: int | None,
    seed: int,
) -> MonteCarloEstimate:
    units = _draw(model, [event], evidence, selected, draws, seed)
    return units.mean(np.all([np.ones(units.worlds.n, bool), *map(units.worlds.holds, event)], axis=0))


def expectation(
    model: CoupledModel,
    term: Term,
    evidence: tuple[Mapping[str, Any], Sequence[Term]],
    selected: bool,
    draws: int | None,
    seed: int,
) -> MonteCarloEstimate:
    units = _draw(model, [[part] for part in _summands(term)], evidence, selected, draws, seed)
    values = units.worlds.numbers(term)
    if is_condition(model, term, is_part=True) or (np.isin(values, (0, 1)).all() and np.ptp(values)):
        return units.mean(values == 1)
    return units.mean(values, step=all(is_condition(model, part, is_part=True) for part in _summands(term)))


def sampled_pair(
    model: CoupledModel, name: str, role: str, chosen: Sequence[Any] | None
) -> tuple[Value, Value]:
    """The two values to compare of a variable that is not finite. An effect must be discrete."""
    drawn = to_array(pilot(with_noise(model, [], []))[name])
    if drawn.ndim > 1 or (role == "effect" and is_continuous(drawn)):
        raise CfinvError(
            f"the {role} {name} is {'a vector' if drawn.ndim > 1 else 'continuous'}; add an equation for the "
            f'event of interest, such as High = "{name} > 0", and name that'
        )
    if chosen is not None:
        return as_value(chosen[0]), as_value(chosen[1])
    if not np.isin(drawn, (0, 1)).all():
        raise CfinvError(
            f"the {role} {name} is not 0 or 1; choose the value of interest and the other, by "
            f"{option(f'{role}_values')}{worded('(A, B)', ' A,B')}"
        )
    return 1, 0


def probabilities_of_causation(
    model: CoupledModel,
    settings: Sequence[Mapping[str, Value]],
    effect: str,
    outcomes: Sequence[Value],
    given: Event | None,
    selected: bool,
    draws: int | None,
    seed: int,
) -> list[MonteCarloEstimate | None]:
    """PN, PS and PNS, each from draws of its own. One is None if no unit meets its condition."""
    responses = event_terms(model, {at(effect, **x): y for x, y in zip(settings, outcomes, strict=True)})
    points, conditions = read_evidence(model, given)
    both = probability(model, responses, (points, conditions), selected, draws, seed)

    def among(factual: Mapping[str, Value], event: Term) -> MonteCarloEstimate | None:
        domains = (model.network or model).domains
        for name, value in factual.items():
            if value not in domains.get(name, [value]) or as_value(points.get(name, value)) != value:
                return None
        try:
            return probability(model, [event], (points | dict(factual), conditions), selected, draws, seed)
        except NoDrawFitsError:
            return None

    cases = [{**x, effect: y} for x, y in zip(settings, outcomes, strict=True)]
    return [among(cases[0], responses[1]), among(cases[1], responses[0]), both]

"""What questions about causes share: the two settings that they compare, and the units that they speak of."""

from collections.abc import Mapping, Sequence
from typing import Any

from cfinv.errors import CfinvError, listed, option, unknown, worded
from cfinv.stats import Estimate
from scm.core.values import Value, Variable, as_value, assignment, default_pair
from scm.exact.queries import Event, describe
from scm.model import SCM


def value_pair(model: SCM, name: str, role: str, chosen: Sequence[Any] | None) -> tuple[Value, Value]:
    """The value of interest and the one to compare it with. A cause may be set to a new number."""
    is_finite = model.has_exact_answer([Variable(name)], None, selected=False)
    values = model.values(name) if is_finite else ()
    if chosen is None and is_finite:
        if pair := default_pair(values):
            return pair
        raise CfinvError(
            f"the {role} {name} takes the values {listed(values, 20)}; choose the one of interest and the "
            f"one to compare it with, by {option(f'{role}_values')}{worded('(A, B)', ' A,B')}"
        )
    if chosen is not None and (
        isinstance(chosen, str)
        or not hasattr(chosen, "__len__")
        or len(chosen) != 2
        or chosen[0] == chosen[1]
    ):
        raise CfinvError(f"the {role} needs two different values, not {chosen!r}")
    if chosen is None or not is_finite:
        from scm.montecarlo.queries import sampled_pair

        return sampled_pair(model, name, role, chosen)
    pair = as_value(chosen[0]), as_value(chosen[1])
    for value in pair:
        is_number = not isinstance(value, str) and not isinstance(values[0], str)
        if value not in values and not ((role == "cause" and is_number) or {value, *values} <= {0, 1}):
            raise unknown(f"value of {name}", value, values)
    return pair


def cause_settings(
    model: SCM, causes: Sequence[str], chosen: Sequence[Any] | Mapping[str, Sequence[Any]] | None
) -> tuple[tuple[Value, ...], tuple[Value, ...]]:
    """The values of interest of all the causes, and those to compare them with."""
    if not causes or len(set(causes)) < len(causes):
        raise CfinvError(f"name each cause once, not {list(causes)}")
    if chosen is not None and not isinstance(chosen, Mapping):
        if len(causes) > 1:
            raise CfinvError(f"several causes need their values by name, as in {{{causes[0]!r}: (1, 0)}}")
        chosen = {causes[0]: chosen}
    for name in (chosen := chosen or {}).keys() - causes:
        raise unknown("cause", name, causes)
    pairs = [value_pair(model, name, "cause", chosen.get(name)) for name in causes]
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


def spelt_setting(cause: str | Sequence[str], value: Any) -> str:
    """Such as "X=1", or "(A=1, B=1)" for several causes."""
    return assignment([cause], [value]) if isinstance(cause, str) else f"({assignment(cause, value)})"


def population(model: SCM, given: Event | None, selected: bool) -> str:
    """The units that an answer speaks of, in words."""
    units = "all units"
    if model.selection:
        units = "the units that selection keeps" if selected else "all units, before selection"
    return units + (f", given {describe(given)}" if given else "")


def sampling_notes(value: Any) -> list[str]:
    """How an answer was estimated, if it was."""
    if not isinstance(value, Estimate):
        return []
    if value.upper - value.lower <= 1e-12 * abs(value.value):
        return ["Estimated by sampling. Every draw gave this value; units too rare to be drawn may differ."]
    return [f"Estimated by sampling. Intervals are 95%; {option('draws')} narrows them."]


def coupling_notes(model: SCM) -> list[str]:
    """The assumption that a result rests on, if the model has conditional tables."""
    if not model.coupling:
        return []
    assumed = {
        "monotone": "a unit keeps its rank among a variable's values when the parents change",
        "independent": "a variable is drawn afresh whenever a parent changes",
    }[model.coupling]
    return [
        f"Coupling: {model.coupling}. This assumes that {assumed}, which the probability tables alone cannot "
        "tell."
    ]

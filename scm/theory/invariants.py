"""Lemma 3.1: the maximal invariant."""

from collections.abc import Sequence

from scm.core.values import Value, at
from scm.exact.arithmetic import support
from scm.exact.plans import Plan, plan
from scm.model import SCM
from scm.theory.laws import Input


def potential_inputs(model: SCM, levels: Sequence[Value], selected: bool) -> Plan:
    """The plan for X(z), for each of ``levels`` in turn."""
    roles = model.required_roles()
    return plan(
        model, [at(name, **roles.setting(level)) for level in levels for name in roles.x], (), selected
    )


def components(model: SCM, levels: Sequence[Value]) -> list[list[Input]]:
    """The classes of inputs that some unit of positive probability links by a change of Z.

    A predictor is counterfactually invariant exactly when it is constant on each class. Inputs that arise
    only counterfactually are included.
    """
    width = len(model.required_roles().x)
    classes: dict[Input, list[Input]] = {}
    for level in levels[1:] or levels:
        for outcome in support(potential_inputs(model, (levels[0], level), selected=False), model):
            small, large = (classes.setdefault(x, [x]) for x in (outcome[:width], outcome[width:]))
            if small is not large:
                small, large = sorted((small, large), key=len)
                large += small
                classes.update(dict.fromkeys(small, large))
    distinct = {id(members): members for members in classes.values()}.values()
    ordered = (sorted(members, key=_sort_key) for members in distinct)
    return sorted(ordered, key=lambda members: _sort_key(members[0]))


def _sort_key(x: Input) -> list[tuple[bool, Value]]:
    return [(isinstance(value, str), value) for value in x]

"""Which variables are the input, the label and Z, and how units are selected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from cfinv.errors import CfinvError, unknown
from scm.core.noise import as_probability
from scm.core.values import Value, value_from_text


@dataclass(frozen=True)
class Roles:
    """The parts that variables play in a prediction problem. A role may name a noise variable.

    Attributes:
        x: The input's variables.
        y: The label.
        z: What predictions should ignore, such as a protected attribute.
        confounder: The common cause of Y and Z whose law differs between domains.
        selection: ``selection[y][z]`` is the probability that a unit is kept. It is nested lists, in the
            order of the values, or nested mappings by value, which named values need.
    """

    x: Sequence[str]
    y: str
    z: str
    confounder: str | None = None
    selection: Any = None

    def __post_init__(self) -> None:
        x = (self.x,) if isinstance(self.x, str) else self.x
        if not isinstance(x, list | tuple) or not x or not all(isinstance(name, str) for name in x):
            raise CfinvError(f"x must be a list of one or more variable names, not {self.x!r:.60}")
        if len(set(x)) < len(x):
            raise CfinvError("x lists a variable twice")
        object.__setattr__(self, "x", tuple(x))
        for role in ("y", "z", "confounder"):
            name = getattr(self, role)
            if not isinstance(name, str) and (role != "confounder" or name is not None):
                raise CfinvError(f"{role} must be one variable name, not {name!r:.60}")
        if self.y == self.z:
            raise CfinvError(f'y and z are both {self.y!r}; give one of them a copy, such as Z = "{self.y}"')

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.x, self.y, self.z, *filter(None, [self.confounder]))


def as_roles(raw: Any) -> Roles:
    """Roles from a mapping with the same keys."""
    if isinstance(raw, Roles):
        return raw
    if not isinstance(raw, Mapping):
        raise CfinvError(f"expected x, y and z, not {raw!r:.60}")
    known = [field.name for field in fields(Roles)]
    for key in raw:
        if key not in known:
            raise unknown("role", key, known)
    if missing := [key for key in "xyz" if key not in raw]:
        raise CfinvError(f"{' and '.join(missing)} must be given")
    return Roles(**raw)


def selection_table(
    roles: Roles, y_values: tuple[Value, ...] | None, z_values: tuple[Value, ...] | None
) -> dict[tuple[Value, Value], Any]:
    """P(kept | y, z) for every pair. Values of None, for a variable that is not finite, are 0, 1, ..."""
    table = {
        (y, z): as_probability(entry)
        for y, row in _by_value(roles.selection, roles.y, y_values).items()
        for z, entry in _by_value(row, roles.z, z_values).items()
    }
    if len(table) != len({y for y, _ in table}) * len({z for _, z in table}):
        raise CfinvError("its rows differ in length")
    if all(entry == 0 for entry in table.values()):
        raise CfinvError("it keeps nobody")
    return table


def _by_value(entries: Any, name: str, values: tuple[Value, ...] | None) -> dict[Value, Any]:
    if isinstance(entries, Mapping):
        keyed = {value_from_text(key): entries[key] for key in entries}
    elif isinstance(entries, str) or not hasattr(entries, "__len__"):
        raise CfinvError(f"expected one entry for each value of {name}, not {entries!r:.60}")
    elif values is not None and isinstance(values[-1], str):
        raise CfinvError(
            f"{name} has named values, so give its entries by name: {{ {values[-1]} = ..., ... }}"
        )
    elif values is not None and len(entries) == len(values):
        keyed = dict(zip(values, entries, strict=True))
    else:
        keyed = dict(enumerate(entries))
        if values is not None and values[-1] == len(entries) - 1:  # values with gaps, such as 0 and 2
            keyed = {value: entry for value, entry in keyed.items() if value in values}
    if values is not None and keyed.keys() != set(values):
        raise CfinvError(f"it needs one entry for each value of {name}: {', '.join(map(str, values[:20]))}")
    return {value: keyed[value] for value in values or keyed}

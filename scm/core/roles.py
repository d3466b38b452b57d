"""Which variables are the input, the label and Z, and how units are selected."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from cfinv.errors import CfinvError, listed, unknown
from scm.core.noise import as_probability
from scm.core.values import Value, value_from_text


@dataclass(frozen=True)
class Roles:
    """The parts that variables play in a prediction problem. A role may name a noise variable.

    Attributes:
        x: The input's variables.
        y: The label.
        z: What predictions should ignore, such as a protected attribute. It may be a list of variables, and
            a level of Z is then a tuple of their values.
        confounder: The common cause of Y and Z whose law differs between domains.
        selection: The name of a variable, with any parents, that is 1 for the units that are kept and 0 for
            the others. Or a table, in which ``selection[y][z]`` is the probability that a unit is kept, with
            one more level for each further Z. It is nested lists, in the order of the values, or nested
            mappings by value, which named values need.
    """

    x: Sequence[str]
    y: str
    z: str | Sequence[str]
    confounder: str | None = None
    selection: Any = None

    def __post_init__(self) -> None:
        x, z = _names("x", self.x), _names("z", self.z)
        object.__setattr__(self, "x", x)
        object.__setattr__(self, "z", z if len(z) > 1 else z[0])
        for role in ("y", "confounder"):
            name = getattr(self, role)
            if not isinstance(name, str) and (role != "confounder" or name is not None):
                raise CfinvError(f"{role} must be one variable name, not {name!r:.60}")
        if self.y in z:
            raise CfinvError(f'y and z are both {self.y!r}; give one of them a copy, such as Z = "{self.y}"')

    @property
    def z_names(self) -> tuple[str, ...]:
        """The one or more variables of Z."""
        return _names("z", self.z)

    @property
    def z_label(self) -> str:
        """Z in a sentence: its name, or several in brackets."""
        return self.z if isinstance(self.z, str) else f"({', '.join(self.z)})"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.x, self.y, *self.z_names, *filter(None, [self.confounder]))

    def level(self, values: Sequence[Any]) -> Any:
        """A level of Z.

        Args:
            values: One for each of its variables.

        Returns:
            The one value, or the tuple of several.
        """
        return values[0] if isinstance(self.z, str) else tuple(values)

    def setting(self, level: Any) -> dict[str, Any]:
        """The intervention that sets Z.

        Args:
            level: A level of Z.

        Returns:
            The value of each of its variables.
        """
        return {self.z: level} if isinstance(self.z, str) else dict(zip(self.z, level, strict=True))


def _names(role: str, raw: Any) -> tuple[str, ...]:
    names = (raw,) if isinstance(raw, str) else raw
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise CfinvError(f"{role} must be a list of one or more variable names, not {raw!r:.60}")
    if len(set(names)) < len(names):
        raise CfinvError(f"{role} lists a variable twice")
    return tuple(names)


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


def selection_parents(roles: Roles) -> tuple[str, ...]:
    """The variables whose values decide how likely a unit is to be kept."""
    return (roles.selection,) if isinstance(roles.selection, str) else (roles.y, *roles.z_names)


def selection_table(roles: Roles, domains: Mapping[str, tuple[Value, ...]]) -> dict[tuple[Value, ...], Any]:
    """P(kept) for all values of the ``selection_parents``. One that is not finite takes 0, 1, ..."""
    if isinstance(roles.selection, str):
        values = domains.get(roles.selection, (0, 1))
        if not set(values) <= {0, 1}:
            raise CfinvError(f"{roles.selection} must be 1 (kept) or 0, but it can be {listed(values)}")
        table: dict[tuple[Value, ...], Any] = {(value,): value for value in values}
    else:
        table = {(): roles.selection}
        for name in selection_parents(roles):
            rows = {cell: _by_value(entries, name, domains.get(name)) for cell, entries in table.items()}
            if len(set(map(frozenset, rows.values()))) > 1:
                raise CfinvError("its rows differ in length")
            table = {(*cell, value): row[value] for cell, row in rows.items() for value in row}
    table = {cell: as_probability(entry) for cell, entry in table.items()}
    if all(entry == 0 for entry in table.values()):
        raise CfinvError("it keeps nobody")
    return table


def nested(table: Mapping[tuple[Value, ...], Any], wrap: Callable[[dict[Value, Any]], Any] = dict) -> Any:
    """A selection table in the form that ``Roles`` takes. Each mapping goes through ``wrap``."""
    if () in table:
        return table[()]
    rows: dict[Value, dict[tuple[Value, ...], Any]] = {}
    for cell, entry in table.items():
        rows.setdefault(cell[0], {})[cell[1:]] = entry
    return wrap({value: nested(row, wrap) for value, row in rows.items()})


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

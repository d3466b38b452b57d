"""Small models as plain arrays, which random generation builds and shrinking edits."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from scm.core.equations import Array
from scm.core.noise import FiniteNoise
from scm.core.roles import Roles
from scm.model import SCM


class CandidateTable(NamedTuple):
    """``table[parents' values]`` is the variable's value."""

    parents: tuple[str, ...]
    table: np.ndarray


@dataclass(frozen=True)
class Candidate:
    """Every variable takes the values 0, 1, ..., and ``tables`` lists parents first. Y and Z are so named."""

    noise: Mapping[str, tuple[Fraction, ...]]
    tables: Mapping[str, CandidateTable]
    x: tuple[str, ...]
    confounder: str | None
    selection: np.ndarray | None
    family: str

    def size(self, name: str) -> int:
        return len(self.noise[name]) if name in self.noise else int(self.tables[name].table.max()) + 1

    def but(self, **changes: Any) -> "Candidate":
        return dataclasses.replace(self, **changes)

    def with_table(self, name: str, parents: tuple[str, ...], table: np.ndarray) -> "Candidate":
        return self.but(tables={**self.tables, name: CandidateTable(parents, table)})

    def with_law(self, name: str, law: Iterable[Fraction]) -> "Candidate":
        return self.but(noise={**self.noise, name: tuple(law)})

    def model(self) -> SCM:
        selection = None if self.selection is None else self.selection.tolist()
        return SCM(
            {name: FiniteNoise(tuple(range(len(law))), law) for name, law in self.noise.items()},
            {name: Array(*rows) for name, rows in self.tables.items()},
            Roles(self.x, "Y", "Z", self.confounder, selection),
        )

    def keeping(self, name: str, values: Iterable[int]) -> "Candidate":
        """The candidate in which value k of ``name`` acts downstream as ``values[k]`` did."""
        kept = list(values)
        tables = dict(self.tables)
        for child, (parents, table) in self.tables.items():
            if name in parents:
                tables[child] = CandidateTable(parents, table.take(kept, parents.index(name)))
        selection = self.selection
        if selection is not None and name in ("Y", "Z"):
            selection = selection.take(kept, int(name == "Z"))
        return self.but(tables=tables, selection=selection)

    def conventionally_named(self) -> "Candidate":
        """If edits left an input A or B with no cause, it takes the name W, which readers expect."""
        old = next((name for name in self.x if name in self.noise), None)
        if old is None or "W" in (*self.noise, *self.tables):
            return self

        def renamed(names: Iterable[str]) -> tuple[str, ...]:
            return tuple("W" if name == old else name for name in names)

        noise = dict(zip(renamed(self.noise), self.noise.values(), strict=True))
        tables = {name: rows._replace(parents=renamed(rows.parents)) for name, rows in self.tables.items()}
        return self.but(noise=noise, tables=tables, x=renamed(self.x))

    def tidy(self) -> "Candidate":
        """The same model without unused values, idle edges, constant inputs or unused variables."""
        candidate = self
        for name in self.tables:
            parents, table = candidate.tables[name]
            for axis in reversed(range(len(parents))):
                if (table == table.take([0], axis)).all():
                    parents, table = parents[:axis] + parents[axis + 1 :], np.asarray(table.take(0, axis))
            values, codes = np.unique(table, return_inverse=True)
            candidate = candidate.with_table(name, parents, codes.reshape(table.shape)).keeping(name, values)
        x = tuple(name for name in candidate.x if candidate.size(name) > 1) or candidate.x[:1]
        needed = {*x, "Y", "Z", candidate.confounder}
        for name in reversed(list(candidate.tables)):
            if name in needed:
                needed.update(candidate.tables[name].parents)
        noise = {name: law for name, law in candidate.noise.items() if name in needed}
        tables = {name: rows for name, rows in candidate.tables.items() if name in needed}
        return candidate.but(noise=noise, tables=tables, x=x)

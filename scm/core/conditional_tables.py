"""Conditional probability tables, which give a variable's law in each world but not across worlds."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, located
from scm.core.equations import Equation, parent_names
from scm.core.lookup_tables import Domains, Mechanism
from scm.core.noise import FiniteNoise, as_noise, is_symbolic, rational_noise
from scm.core.values import Value, Variable, as_value, assignment, in_order


class ConditionalTable(Equation):
    """A conditional probability table: the law of a variable at each setting of its parents.

    It stands in a model's equations. How its rows share their noise is the model's ``coupling``.

    Args:
        parents: The names of the variables that it reads.
        probabilities: Rows, each listing the parents' values and then a list of probabilities, one for each
            of ``values``. Every combination of the parents' values needs a row.
        values: The variable's values, in the order that the monotone coupling follows. The default is
            0, 1, ...
    """

    def __init__(
        self,
        parents: Sequence[str],
        probabilities: Iterable[Sequence[Any]],
        values: Sequence[Any] | None = None,
    ) -> None:
        self.parents = parent_names(parents)
        if isinstance(probabilities, str | Mapping) or not isinstance(probabilities, Iterable):
            raise CfinvError(f"probabilities must be a list of rows, not {probabilities!r:.60}")
        laws: dict[tuple[Value, ...], tuple[Any, ...]] = {}
        for row in probabilities:
            fits = isinstance(row, list | tuple) and len(row) == len(parents) + 1
            if not (fits and isinstance(row[-1], list | tuple | np.ndarray)):
                raise CfinvError(
                    f"the row {row!r:.60} needs a value for each parent, then a list of probabilities"
                )
            with located(f"at {assignment(parents, setting := tuple(map(as_value, row[:-1])))}"):
                if setting in laws:
                    raise CfinvError("there are two rows")
                laws[setting] = as_noise(row[-1]).probabilities
        if not laws:
            raise CfinvError("the table has no rows")
        if not isinstance(values, list | tuple | None):
            raise CfinvError(f"values must be a list, not {values!r:.60}")
        self.values = tuple(map(as_value, range(max(map(len, laws.values()))) if values is None else values))
        if len(set(self.values)) < len(self.values):
            raise CfinvError("a value is listed twice")
        if any(len(law) != len(self.values) for law in laws.values()):
            raise CfinvError(f"each row needs {len(self.values)} probabilities, one for each value")
        entries = list(itertools.chain(*laws.values()))
        in_floats = float in map(type, entries) and not any(map(is_symbolic, entries))
        #: The row number of each setting of the parents, and a column of probabilities for each value.
        self.rows = {setting: row for row, setting in enumerate(laws)}
        self.probabilities = np.array(list(laws.values()), dtype=float if in_floats else object)

    def mechanism(self, domains: Domains) -> "RandomMechanism":
        axes = list(map(domains, self.parents))
        try:
            rows = list(map(self.rows.__getitem__, itertools.product(*axes)))
        except KeyError as error:
            raise CfinvError(f"the table has no row at {assignment(self.parents, error.args[0])}") from None
        inputs = tuple(map(Variable, self.parents))
        table = np.array(rows, dtype=np.intp).reshape(list(map(len, axes)))
        return RandomMechanism(inputs, table, in_order(self.values), self)

    @property
    def is_symbolic(self) -> bool:
        return self.probabilities.dtype == object and any(map(is_symbolic, self.probabilities.flat))

    def rational(self) -> "ConditionalTable":
        """The same table with each float replaced by the simple fraction that it stands for."""
        laws = (rational_noise(FiniteNoise(self.values, tuple(row))) for row in self.probabilities.tolist())
        exact = np.array([law.probabilities for law in laws], dtype=object)
        return table_from_checked(self.parents, self.rows, exact, self.values)

    def __repr__(self) -> str:
        return f"<conditional table of {', '.join(self.parents) or 'nothing'}>"


def table_from_checked(
    parents: tuple[str, ...], rows: dict[tuple[Value, ...], int], laws: np.ndarray, values: tuple[Value, ...]
) -> ConditionalTable:
    """A table from parts that a reader has checked already."""
    table = ConditionalTable.__new__(ConditionalTable)
    table.parents, table.rows, table.probabilities, table.values = parents, rows, laws, values
    return table


@dataclass(frozen=True, eq=False)
class RandomMechanism(Mechanism):
    """Its ``table`` gives a row of ``source``, from which the output is drawn."""

    source: ConditionalTable

    def by_code(self, columns: np.ndarray) -> np.ndarray:
        """Columns that follow the table's own order of values, put in the order of the codes."""
        own = self.source.values
        return columns if own == self.values else columns[:, list(map(own.index, self.values))]

    def certain_codes(self, rows: np.ndarray) -> np.ndarray | None:
        """The one possible code in each of ``rows``, or None if some row leaves the output to chance."""
        laws = self.source.probabilities
        if np.count_nonzero(laws[rows.item(0)]) > 1 or np.count_nonzero(laws[rows]) > rows.size:
            return None
        return np.asarray(self.by_code(laws != 0).argmax(axis=1)[rows])


def common_denominator(probabilities: np.ndarray) -> tuple[np.ndarray, int]:
    """Fractions as integers of any size, and what to divide them by."""
    scale = math.lcm(*(each.denominator for each in probabilities.flat))
    numerators = [each.numerator * (scale // each.denominator) for each in probabilities.flat]
    return np.array(numerators, dtype=object).reshape(probabilities.shape), scale


def as_table(raw: Any) -> Any:
    """A table from a mapping with its arguments. Anything else is left as it is."""
    if not (isinstance(raw, dict) and "probabilities" in raw):
        return raw
    if not raw.keys() - {"values"} == {"parents", "probabilities"}:
        raise CfinvError("a conditional table has 'parents', 'probabilities' and, if need be, 'values'")
    return ConditionalTable(**raw)

"""The joint law of what the theorems speak of, and the witnesses that a claim about it is false."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from cfinv.report.views import show
from scm.core.values import Value
from scm.exact.arithmetic import ratio

#: One value for each of the input's variables.
Input: TypeAlias = tuple[Value, ...]


class UnitValues(NamedTuple):
    """A unit's input, its component under the maximal invariant, its label, Z and the confounder."""

    x: Input
    m: Any
    y: Value
    z: Value
    u: Value | None


@dataclass(frozen=True)
class Witness:
    """Why a condition fails.

    Attributes:
        text: The reason, as a clause.
        difference: The gap between the two sides, where it is an equation that fails.
    """

    text: str
    difference: Any = None

    def __str__(self) -> str:
        return self.text


def unequal(left_name: str, left: Any, right_name: str, right: Any) -> Witness:
    """The witness that two quantities differ. For formulas, the text names their difference."""
    if hasattr(left, "to_sympy") or hasattr(right, "to_sympy"):
        return Witness(f"{left_name} - {right_name}", left - right)
    return Witness(f"{left_name} = {show(left)}, but {right_name} = {show(right)}", left - right)


class Law:
    """Outcomes with non-zero weights, known up to a factor: integers, Fractions or rational functions.

    A string of field names, such as "my", selects those fields of an outcome.
    """

    def __init__(self, weights: Iterable[tuple[UnitValues, Any]]) -> None:
        self.weights = [(outcome, weight) for outcome, weight in weights if weight]

    def marginal(self, fields: str) -> dict[Any, Any]:
        """Total weights by value of one field, or by tuple of several."""
        key = _getter(fields)
        totals: dict[Any, Any] = defaultdict(int)
        for outcome, weight in self.weights:
            totals[key(outcome)] += weight
        return dict(totals)

    def probabilities(self, fields: str) -> dict[Any, Any]:
        totals = self.marginal(fields)
        total = sum(totals.values())
        return {key: ratio(weight, total) for key, weight in totals.items()}

    def split(self, fields: str) -> dict[Any, "Law"]:
        """The conditional law for each value of ``fields`` that occurs."""
        key = _getter(fields)
        parts = defaultdict(list)
        for row in self.weights:
            parts[key(row[0])].append(row)
        return {value: Law(rows) for value, rows in parts.items()}

    def differences(self, first: str, second: str, given: str = "") -> Iterator["Difference"]:
        """Each way in which P(first | second, given) changes with ``second``. None means independence."""
        for context, law in self.split(given).items():
            conditionals = {value: part.marginal(first) for value, part in law.split(second).items()}
            totals = {value: sum(weights.values()) for value, weights in conditionals.items()}
            base, *others = conditionals
            for other in others:
                for value in conditionals[base] | conditionals[other]:
                    left, right = conditionals[base].get(value, 0), conditionals[other].get(value, 0)
                    if left * totals[other] != right * totals[base]:
                        chances = ratio(left, totals[base]), ratio(right, totals[other])
                        yield Difference(value, context, (base, other), chances)


class Difference(NamedTuple):
    """P(value | compared[i], context) is chances[i]."""

    value: Any
    context: Any
    compared: tuple[Any, Any]
    chances: tuple[Any, Any]


def _getter(fields: str) -> Callable[[UnitValues], Any]:
    return attrgetter(*fields) if fields else lambda outcome: ()

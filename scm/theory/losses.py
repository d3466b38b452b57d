"""The two losses. For each, the best prediction is the conditional mean of the label's ``target``."""

import decimal
import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from cfinv.errors import CfinvError
from scm.core.noise import as_rational
from scm.core.values import Value
from scm.exact.arithmetic import ratio
from scm.theory.families import dot
from scm.theory.laws import Law

_DIGITS = 50
#: For each label, the vector whose conditional mean is the best prediction.
Targets = dict[Value, tuple[Any, ...]]


class SquaredError:
    """A prediction is a number. A named label counts as its position among the label's values."""

    name = "squared"
    #: Risks that differ by no more than this count as equal.
    tolerance = Fraction(0)

    def __init__(self, labels: Sequence[Value]) -> None:
        named = any(isinstance(label, str) for label in labels)
        self.targets: Targets = {y: (code if named else y,) for code, y in enumerate(labels)}

    def __call__(self, y: Value, vector: Sequence[Any]) -> Any:
        return (self.targets[y][0] - vector[0]) ** 2

    def prediction(self, vector: Sequence[Any]) -> Any:
        return vector[0]

    def vector(self, prediction: Any) -> tuple[Any, ...]:
        if isinstance(prediction, str | tuple | list):
            raise CfinvError(f"squared error needs a number as the prediction, not {prediction!r:.60}")
        return (as_rational(prediction),)

    def reported(self, risk: Any) -> Any:
        return Fraction(risk)

    def in_floats(self, targets: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss by (input, label), and the curvature of the Bayes risk by (input, entry)."""
        return (vectors - targets.T) ** 2, np.full_like(vectors, 2.0)


class CrossEntropy:
    """A prediction is one probability for each of the label's values. Logarithms have 50 digits."""

    name = "cross-entropy"
    tolerance = Fraction(1, 10**40)

    def __init__(self, labels: Sequence[Value]) -> None:
        self.targets: Targets = {y: tuple(int(y == other) for other in labels) for y in labels}

    def __call__(self, y: Value, vector: Sequence[Any]) -> Any:
        return _surprise(vector[self.targets[y].index(1)])

    def prediction(self, vector: Sequence[Any]) -> Any:
        return tuple(vector)

    def vector(self, prediction: Any) -> tuple[Any, ...]:
        vector = tuple(map(as_rational, prediction)) if isinstance(prediction, tuple | list) else ()
        if len(vector) != len(self.targets) or min(vector) < 0 or abs(sum(vector) - 1) > 1e-9:
            raise CfinvError(
                f"cross entropy needs {len(self.targets)} probabilities that sum to 1, not {prediction!r:.60}"
            )
        return vector

    def reported(self, risk: Any) -> Any:
        return float(risk)

    def in_floats(self, targets: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        possible = np.where(vectors > 0, vectors, 1.0)  # an impossible label has no weight anyway
        return -np.log(possible), 1 / possible


@functools.lru_cache(maxsize=4096)
def _surprise(probability: Fraction) -> Any:
    if probability == 0:
        return math.inf
    context = decimal.Context(prec=_DIGITS)
    return -Fraction(context.ln(context.divide(probability.numerator, probability.denominator)))


Loss = SquaredError | CrossEntropy
LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (SquaredError, CrossEntropy)}


def best_vectors(loss: Loss, law: Law, given: str) -> dict[Any, tuple[Any, ...]]:
    """The risk minimiser under ``law`` among functions of the fields ``given``, where they occur."""
    best = {}
    for key, part in law.split(given).items():
        labels = part.marginal("y")
        total = sum(labels.values())
        entries = zip(*(loss.targets[y] for y in labels), strict=True)
        best[key] = tuple(ratio(dot(entry, labels.values()), total) for entry in entries)
    return best

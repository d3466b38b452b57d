"""Small ReLU networks. One forward pass serves a single model in numpy and a grid of them in torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from cfinv.errors import CfinvError

Layers = Sequence[tuple[Any, Any]]  # weights (..., outputs, inputs) and biases (..., outputs, 1)


@dataclass(frozen=True)
class Network:
    """A small ReLU network, trained by Adam with a learning rate that falls to 0 along a cosine.

    Attributes:
        hidden: The layers' widths. None at all gives a linear model.
        steps: How many steps it trains for.
        batch_size: The rows of each step.
        learning_rate: The rate at the first step.
        weight_decay: Adam's L2 penalty.
    """

    hidden: Sequence[int] = (16,)
    steps: int = 400
    batch_size: int = 512
    learning_rate: float = 0.03
    weight_decay: float = 1e-4

    def __post_init__(self) -> None:
        sizes = [*self.hidden, self.steps, self.batch_size] if np.ndim(self.hidden) == 1 else [None]
        if not all(isinstance(size, Integral) and size > 0 for size in sizes):
            raise CfinvError(f"steps, batch_size and the widths listed in hidden must be positive: {self}")
        if not (0 < self.learning_rate < math.inf and 0 <= self.weight_decay < math.inf):
            raise CfinvError(f"learning_rate must be positive, and weight_decay 0 or more: {self}")

    def initial(self, inputs: int, outputs: int, seed: int) -> Layers:
        # Uniform in +-1/sqrt(fan-in), as torch's linear layers are.
        random = np.random.default_rng(seed)
        return [
            (random.uniform(-1, 1, (after, before)) / math.sqrt(before), np.zeros((after, 1)))
            for before, after in pairwise([inputs, *self.hidden, outputs])
        ]


def forward(layers: Layers, columns: Any) -> Any:
    """The last layer's values (..., outputs, n) at ``columns`` (..., inputs, n), which may be sparse.

    Rows lie along the last axis because layers are narrow, and vectorised code wants the long axis last.
    """
    for depth, (weights, biases) in enumerate(layers):
        columns = weights @ (columns.clip(0) if depth else columns) + biases
    return columns


@dataclass(frozen=True, eq=False)
class Fitted:
    """One trained network, in numpy."""

    layers: Layers
    classifies: bool
    train_rows: int

    def __call__(self, x: Any) -> np.ndarray:
        """Log-probabilities (n, labels), or a regression's predictions (n, 1)."""
        values = forward(self.layers, x.T)
        if self.classifies:
            values -= values.max(0)
            values -= np.log(np.exp(values).sum(0))
        return values.T

"""The methods that text training knows: those of ``estimators``, and those that edit a network's weights."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from cfinv.errors import CfinvError
from estimators.mitigation.erasure import Eraser, inlp, leace
from estimators.mitigation.methods import METHODS, Method
from estimators.mitigation.screening import ScreenedConditional, ScreenedMarginal
from textexp.backends.models import TextModel
from textexp.backends.tokens import Tokens

_NEVER = -100.0  # the logit of a label that no training row has


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows that a run trains on, as the hooks ``before`` and ``after`` get them.

    Attributes:
        tokens: They can stand for texts in any call of a ``TextModel``.
        y: The label codes.
        z: The level codes, negative where Z is unknown.
        weights: The method's row weights.
    """

    tokens: Tokens
    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class TextMethod(Method):
    """A ``Method`` whose hooks ``before`` and ``after`` edit a ``TextModel`` in place."""


@dataclass(frozen=True)
class _Erasing(TextMethod):
    """Trains without a penalty, then refits the last linear map on features with Z erased."""

    @abstractmethod
    def eraser(self, features: np.ndarray, train: Examples) -> Eraser: ...

    def after(self, model: TextModel, train: Examples) -> None:
        head = model.network.last_linear()
        if head.bias is None:
            raise CfinvError(f"the method {self.name!r} needs a model whose last linear map has a bias")
        features = model.output(train.tokens, "features")
        if not np.isfinite(features).all():
            return  # the run diverged, and will be reported as collapsed
        eraser = self.eraser(features, train)
        weight, bias = _softmax_regression(eraser(features), train.y, head.out_features)
        folded = {"weight": weight @ eraser.matrix.T, "bias": bias + weight @ eraser.offset}
        head.load_state_dict({name: torch.from_numpy(part) for name, part in folded.items()})


def _softmax_regression(x: np.ndarray, y: np.ndarray, labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Weights and biases with a row for every label, also where there are two or one is absent."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(max_iter=1000).fit(x, y)
    weight, bias = np.zeros((labels, x.shape[1])), np.full(labels, _NEVER)
    bias[fitted.classes_] = 0
    estimated = fitted.classes_[-len(fitted.coef_) :]  # of two labels, the first is the reference
    weight[estimated], bias[estimated] = fitted.coef_, fitted.intercept_
    return weight, bias


@dataclass(frozen=True)
class Leace(_Erasing):
    """LEACE concept erasure: every level of Z gets the same mean features, and so the same mean logits."""

    name = "leace"

    def eraser(self, features: np.ndarray, train: Examples) -> Eraser:
        return leace(features, train.z, partial_z=True)


@dataclass(frozen=True)
class ConditionalLeace(_Erasing):
    """The same within each label."""

    name = "conditional-leace"

    def eraser(self, features: np.ndarray, train: Examples) -> Eraser:
        return leace(features, train.z, train.y, partial_z=True)


@dataclass(frozen=True)
class Inlp(_Erasing):
    """Iterative nullspace projection: removes directions until a linear probe for Z is at chance."""

    name = "inlp"

    def eraser(self, features: np.ndarray, train: Examples) -> Eraser:
        return inlp(features, train.z, partial_z=True)


_TEXT_ONLY = (ScreenedMarginal, ScreenedConditional, Leace, ConditionalLeace, Inlp)
TEXT_METHODS: Mapping[str, Method] = {**METHODS, **{kind.name: kind() for kind in _TEXT_ONLY}}

"""Ways to train against a spurious attribute Z, behind one interface that any network can use.

A method has two hooks: weights for the training rows, and an objective of a whole batch's outputs.
Objectives have static shapes and never read a tensor's value, so they do not stall an accelerator.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from cfinv.errors import CfinvError, unknown
from estimators.kernel.penalties import penalty


@dataclass(frozen=True)
class Batch:
    """One step's outputs. Leading axes of ``outputs`` index a grid of models that train together."""

    outputs: Tensor  # (..., n, labels) log-probabilities; for a real-valued y, (..., n, 1) predictions
    y: Tensor  # (n,) label codes, or real values
    z: Tensor  # (n,) level codes, negative where Z is unknown; or real values, NaN where it is
    weights: Tensor  # (n,); 0 leaves a row out
    hidden: Mapping[str, Tensor] = field(default_factory=dict)  # the states in Method.needs_hidden
    counterfactual: Tensor | None = None  # outputs on each row's counterfactual, or else its own

    @property
    def losses(self) -> Tensor:
        """Each row's cross entropy, or its squared error if y is real-valued: shape (..., n)."""
        if self.y.is_floating_point():
            return (self.outputs.squeeze(-1) - self.y).square()
        index = self.y.expand(self.outputs.shape[:-1]).unsqueeze(-1)
        return -self.outputs.gather(-1, index).squeeze(-1)

    def mean(self, per_row: Tensor) -> Tensor:
        """The weighted mean over the rows, which are the last axis."""
        return (per_row * self.weights).sum(-1) / self.weights.sum(-1).clamp_min(1e-30)


Objective = Callable[[Batch], Tensor]


@dataclass(frozen=True)
class Method:
    """Plain risk minimisation. Subclasses are frozen dataclasses that override either hook."""

    name: ClassVar[str]
    strengths: ClassVar[tuple[float, ...]] = ()  # the default grid; empty if the method takes no strength
    needs_hidden: ClassVar[tuple[str, ...]] = ()
    needs_pairs: ClassVar[bool] = False

    def row_weights(self, y: np.ndarray, z: np.ndarray, seed: int) -> np.ndarray:
        """The weight of each training row. A row of weight 0 is not trained on."""
        return np.ones(len(y))

    def objective(self, strength: float | Tensor, labels: int, levels: int) -> Objective:
        """The function that one run minimises, called once a step; it may keep state between steps.

        ``labels`` and ``levels`` count the values of Y and Z. A tensor of strengths broadcasts against
        the leading axes of the outputs, and the objective has one value for each model.
        """
        return lambda batch: batch.mean(batch.losses)


@dataclass(frozen=True)
class Unpenalised(Method):
    """The task loss alone."""

    name = "none"


@dataclass(frozen=True)
class _Penalised(Method):
    strengths = (1.0, 8.0, 32.0, 128.0)
    given_label: ClassVar[bool]
    bandwidth: float = 10.0

    def objective(self, strength: float | Tensor, labels: int, levels: int) -> Objective:
        def loss(batch: Batch) -> Tensor:
            y = batch.y if self.given_label else None
            measured = [n for n, v in (("y", y), ("z", batch.z)) if v is not None and v.is_floating_point()]
            dependence = penalty(
                batch.outputs,
                batch.z,
                y,
                self.bandwidth,
                weights=batch.weights,
                continuous=measured,
                partial_z=True,
            )
            return batch.mean(batch.losses) + strength * dependence

        return loss


@dataclass(frozen=True)
class Marginal(_Penalised):
    """Adds strength x the squared MMD between the outputs at each level of Z (Veitch et al., eq. 3.1)."""

    name = "marginal"
    given_label = False


@dataclass(frozen=True)
class Conditional(_Penalised):
    """Adds the same within each label, summed over the labels (Veitch et al., eq. 3.2)."""

    name = "conditional"
    given_label = True


def independence_weights(y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """P(y) P(z) / P(y, z) for each row, scaled within a label to keep P(y). Unknown Z has weight 1.

    Y is independent of Z under these weights, provided that no (y, z) cell is empty.
    """
    weights = np.ones(len(y))
    known = z >= 0
    if known.any():
        cell = (np.unique(y[known], return_inverse=True)[1], np.unique(z[known], return_inverse=True)[1])
        counts = np.zeros((cell[0].max() + 1, cell[1].max() + 1))
        np.add.at(counts, cell, 1)
        level_shares = counts.sum(0) * (counts > 0)
        wanted = counts.sum(1, keepdims=True) * level_shares / level_shares.sum(1, keepdims=True)
        weights[known] = wanted[cell] / counts[cell]
    return weights


@dataclass(frozen=True)
class Reweighting(Method):
    """Weights the rows so that Y is independent of Z and both keep their distributions."""

    name = "reweighting"

    def row_weights(self, y: np.ndarray, z: np.ndarray, seed: int) -> np.ndarray:
        return independence_weights(y, z)


@dataclass(frozen=True)
class Subsampling(Method):
    """Keeps the largest random subset with the cell shares of ``Reweighting``.

    Rows whose Z is unknown are thinned as much as the others, so that they keep their share.
    """

    name = "subsampling"

    def row_weights(self, y: np.ndarray, z: np.ndarray, seed: int) -> np.ndarray:
        weights = independence_weights(y, z)
        shares = weights / weights.max()
        cells = np.unique(np.stack([y, np.maximum(z, -1)], 1), axis=0, return_inverse=True)[1]
        random = np.random.default_rng(seed)
        kept = np.zeros(len(y))
        for cell in range(cells.max() + 1):
            rows = np.flatnonzero(cells == cell)
            kept[random.choice(rows, max(1, round(shares[rows].sum())), replace=False)] = 1
        return kept


@dataclass(frozen=True)
class GroupDRO(Method):
    """Minimises the worst (y, z) group's loss by online reweighting (Sagawa et al. 2020, Algorithm 1).

    The strength is the step size of the group weights. A group that a batch lacks is stepped by its last
    known loss, since a loss of 0 would starve the rare groups. Rows of unknown Z add their mean loss.
    """

    name = "group-dro"
    strengths = (0.01, 0.1)

    def objective(self, strength: float | Tensor, labels: int, levels: int) -> Objective:
        state: dict[str, Tensor] = {}

        def loss(batch: Batch) -> Tensor:
            losses, known = batch.losses, batch.z >= 0
            groups = torch.arange(labels * levels, device=losses.device)
            member = (batch.y * levels + batch.z).unsqueeze(-1) == groups
            weights = (member * (batch.weights * known).unsqueeze(-1)).to(losses.dtype)
            mass = weights.sum(-2)
            by_group = (losses.unsqueeze(-1) * weights).sum(-2) / mass.clamp_min(1e-30)
            if not state:
                step = torch.as_tensor(strength, device=losses.device).unsqueeze(-1)
                state.update(step=step, latest=torch.zeros_like(by_group), logits=torch.zeros_like(by_group))
            state["latest"] = torch.where(mass > 0, by_group.detach(), state["latest"])
            state["logits"] = state["logits"] + state["step"] * state["latest"]
            shares = torch.where(mass > 0, state["logits"], -1e30).softmax(-1)
            return batch.mean(known) * (shares * by_group).sum(-1) + batch.mean(losses * ~known)

        return loss


@dataclass(frozen=True)
class Pairing(Method):
    """Adds strength x the mean squared distance between a row's outputs and its counterfactual's.

    It needs the counterfactual examples that the other methods do without, so it shows what they miss.
    """

    name = "pairing"
    strengths = (0.1, 1.0, 10.0)
    needs_pairs = True

    def objective(self, strength: float | Tensor, labels: int, levels: int) -> Objective:
        def loss(batch: Batch) -> Tensor:
            if batch.counterfactual is None:
                raise CfinvError("the method 'pairing' needs a counterfactual of each training row")
            distances = (batch.outputs - batch.counterfactual).square().sum(-1)
            return batch.mean(batch.losses) + strength * batch.mean(distances)

        return loss


METHODS: Mapping[str, Method] = {
    kind.name: kind()
    for kind in (Unpenalised, Marginal, Conditional, Reweighting, Subsampling, GroupDRO, Pairing)
}


def resolve(methods: Iterable[str | Method] | str, known: Mapping[str, Method] = METHODS) -> list[Method]:
    """The methods, with each name looked up in ``known``."""
    resolved: dict[str, Method] = {}
    for given in [methods] if isinstance(methods, str) else methods:
        if not isinstance(given, Method) and given not in known:
            raise unknown("method", given, known)
        method = given if isinstance(given, Method) else known[given]
        if method.name in resolved:
            raise CfinvError(f"the method {method.name!r} is given twice")
        resolved[method.name] = method
    if not resolved:
        raise CfinvError(f"no method is given; choose from: {', '.join(known)}")
    return list(resolved.values())

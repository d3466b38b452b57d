"""The penalty as a torch module."""

from typing import Any

import torch
from torch import Tensor

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.kernel.kernels import Bandwidth
from estimators.kernel.penalties import penalty, skipped_terms

_MOST_IDLE_CALLS = 50


class Penalty(torch.nn.Module):
    """The MMD penalty as a torch module: ``penalty`` with fixed options, in the biased form for training.

    One batch may have nothing to compare, but if the first 50 all give 0, that is an error. This one look
    at a value is left out of compiled code.

    Args:
        bandwidth: as in ``penalty``.
        structure: applies the penalty that Theorem 3.2 calls for, so always pass ``y`` with it. Without one,
            the penalty is conditional exactly when it gets ``y``.
        partial_z: a negative Z means unknown. Otherwise it is a level like any other.
        **options: the other options of ``penalty``.

    Attributes:
        skipped: the terms left out for want of rows, as a tensor, so that counting never waits for a device.
        calls: the batches seen, as a tensor.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual Invariance to Spurious Correlations.
    """

    skipped: Tensor
    calls: Tensor
    _active: Tensor

    def __init__(
        self,
        bandwidth: Bandwidth = 10.0,
        *,
        structure: Structure | str | None = None,
        partial_z: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        if options.get("unbiased"):
            raise CfinvError("the unbiased form can be negative, which training exploits; it is for reports")
        self.signature = None if structure is None else Structure(structure).signature
        self.options = {"bandwidth": bandwidth, "partial_z": partial_z, **options}
        self.register_buffer("skipped", torch.tensor(0), persistent=False)
        self.register_buffer("calls", torch.tensor(0), persistent=False)
        self.register_buffer("_active", torch.tensor(False), persistent=False)
        self._watched = 0

    def forward(self, log_probs: Tensor, z: Any, y: Any = None, weights: Any = None) -> Tensor:
        if self.signature == "conditional" and y is None:
            raise CfinvError("this structure calls for the conditional penalty, which needs y")
        y = None if self.signature == "marginal" else y
        value = penalty(log_probs, z, y, weights=weights, **self.options)
        if not self.options.get("continuous"):
            counts = skipped_terms(log_probs, z, y, weights=weights, partial_z=self.options["partial_z"])
            self.skipped = self.skipped + counts.sum()
        self.calls.add_(1)
        if not torch.compiler.is_compiling() and self._watched < _MOST_IDLE_CALLS:
            self._watch(value)
        return value

    def _watch(self, value: Tensor) -> None:
        self._active = self._active | (value != 0).any()
        self._watched += 1
        if self._watched == _MOST_IDLE_CALLS and not self._active:
            raise CfinvError(
                f"the penalty was 0 in each of the first {_MOST_IDLE_CALLS} batches; a batch needs two rows "
                "at each of two known levels of z"
            )

    def extra_repr(self) -> str:
        shown = {"signature": self.signature, **self.options}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items() if value is not None)

"""The penalty in an existing ``transformers.Trainer``."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import Trainer

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.kernel.penalty_module import Penalty
from estimators.mitigation.gradient_caching import gather
from textexp.backends.devices import seed_dropout

_CACHED = "cfinv_cached"


@dataclass(frozen=True)
class _Cached:
    """What one part of an accumulated batch needs: its dropout, and its rows of the penalty's gradient."""

    seed: int
    slope: Tensor
    penalty: Tensor


class PenalisedTrainer(Trainer):
    """A ``Trainer`` whose loss adds ``strength`` x the penalty that ``structure`` implies.

    The training set needs an integer column ``z_column``, negative where Z is unknown. The penalty is that of
    all the rows of an optimiser step, over accumulated parts and over processes; accumulation costs one more
    forward pass. Evaluation reports the task's loss alone.
    """

    def __init__(
        self,
        *args: Any,
        structure: Structure | str,
        strength: float,
        z_column: str = "z",
        bandwidth: float = 10.0,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        if not 0 <= strength < math.inf:
            raise CfinvError(f"strength must be a finite number, 0 or more, not {strength}")
        if self.compute_loss_func is not None:
            raise CfinvError(
                "PenalisedTrainer takes no compute_loss_func; subclass it and extend compute_loss"
            )
        if self.args.n_gpu > 1 and self.args.gradient_accumulation_steps > 1:
            raise CfinvError(
                "to accumulate gradients on several GPUs, start a process for each with torchrun"
            )
        if self.args.device.type == "xla" and self.args.world_size > 1:
            raise CfinvError("PenalisedTrainer cannot gather a batch across XLA devices; use textexp.train")
        self.strength, self.z_column = strength, z_column
        self.penalty = Penalty(bandwidth, structure=structure, partial_z=True)
        self.model_accepts_loss_kwargs = False  # so that Trainer itself averages over the accumulated parts

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        if self.z_column not in self._signature_columns:
            self._signature_columns.append(self.z_column)

    def get_batch_samples(self, *args: Any, **options: Any) -> tuple[list[Any], Any]:
        """Trainer fetches all the parts of a step here, which is where the penalty can see them together."""
        parts, count = super().get_batch_samples(*args, **options)
        for part in parts:
            if missing := [name for name in ("labels", self.z_column) if name not in part]:
                raise CfinvError(
                    f"a training batch lacks {missing[0]!r}: the data set and its collator must give it"
                )
        if len(parts) < 2:
            return parts, count
        seeds = torch.randint(2**31, (len(parts),)).tolist()
        parts = [self._prepare_inputs(part) for part in parts]
        self.model_wrapped.train()
        logits = []
        for part, seed in zip(parts, seeds, strict=True):
            seed_dropout(self.args.device, seed)
            with torch.no_grad(), self.compute_loss_context_manager():
                logits.append(self.model_wrapped(**self._model_inputs(part))["logits"].float())
        joined = {name: torch.cat([part[name] for part in parts]) for name in ("labels", self.z_column)}
        value = self._penalty(torch.cat([rows.requires_grad_() for rows in logits]), joined)
        return [
            {**part, _CACHED: _Cached(seed, slope * len(parts), value.detach())}
            for part, seed, slope in zip(parts, seeds, torch.autograd.grad(value, logits), strict=True)
        ], count

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        cached = inputs.get(_CACHED)
        if cached is not None:
            seed_dropout(self.args.device, cached.seed)
        loss, outputs = super().compute_loss(model, self._model_inputs(inputs), return_outputs=True)
        if cached is not None:
            tangent = (outputs["logits"] * cached.slope).sum()
            loss = loss + cached.penalty + (tangent - tangent.detach())
        elif model.training:
            loss = loss + self._penalty(outputs["logits"], inputs)
        return (loss, outputs) if return_outputs else loss

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **options: Any) -> Any:
        return super().prediction_step(model, self._model_inputs(inputs), *args, **options)

    def _model_inputs(self, inputs: Any) -> dict[str, Any]:
        return {name: value for name, value in inputs.items() if name not in (self.z_column, _CACHED)}

    def _penalty(self, logits: Tensor, inputs: Any) -> Tensor:
        y = inputs["labels"]
        if logits.ndim != 2 or logits.shape[1] < 2 or y.ndim != 1 or y.is_floating_point():
            raise CfinvError("PenalisedTrainer needs a classifier with one integer label for each row")
        return self.strength * self.penalty(
            gather(logits.float().log_softmax(-1)), gather(inputs[self.z_column]), gather(y)
        )

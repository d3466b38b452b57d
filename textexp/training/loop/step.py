"""One optimiser step on a whole batch, on any device, however it is cut across memory and processes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from estimators.mitigation.gradient_caching import GradientCache
from textexp.backends.devices import launch, precision_on, seed_dropout, spare_bytes
from textexp.backends.forward import ForwardPass, Outputs
from textexp.backends.micro_batches import Layout, MicroBatch, cut
from textexp.backends.models import TextModel
from textexp.backends.tokens import Tokens
from textexp.training.loop.processes import Processes
from textexp.training.recipe import Recipe


@dataclass(frozen=True)
class BatchGradient:
    """Gradient caching for texts. The activations of ``retained_tokens`` fit beside a running micro-batch."""

    network: ForwardPass
    processes: Processes
    layout: Layout
    retained_tokens: int
    bfloat16: bool = False

    def backward(
        self, tokens: Tokens, wanted: Collection[str], loss: Callable[[Outputs], Tensor], seed: int
    ) -> Tensor:
        """Add this process's part of the gradient of ``loss`` to the parameters' own, and return the loss.

        Every process passes the same ``tokens``. The parts sum to the gradient of the whole batch.
        """
        micro_batches, device = self.micro_batches(tokens), self.processes.device
        cache = GradientCache(len(tokens) + 1, seeded=True)  # with a row for fillers
        room = self.retained_tokens
        for index, micro_batch in enumerate(micro_batches):
            room -= len(micro_batch.ids)
            retain = room >= 0 or (index == len(micro_batches) - 1 and not self.layout.fixed)
            forward = partial(self.forward, wanted, seed, index)
            cache.run(forward, micro_batch, micro_batch.rows, retain=retain)
            launch(device)
        self.processes.sum(list(cache.outputs.values()))
        value = cache.differentiate(lambda outputs: loss({name: rows[:-1] for name, rows in outputs.items()}))
        launch(device)
        for index in reversed(range(len(micro_batches))):
            cache.surrogate(index).backward()
            launch(device)
        return value

    def micro_batches(self, tokens: Tokens) -> list[MicroBatch]:
        """This process's share. Rows are dealt in order of length, so that all have as much to do."""
        mine = np.argsort(-tokens.lengths, kind="stable")[self.processes.index :: self.processes.count]
        return list(cut(tokens, self.layout, self.processes.device, mine))

    def forward(self, wanted: Collection[str], seed: int, index: int, micro_batch: MicroBatch) -> Outputs:
        """The same ``seed`` and ``index`` give the same dropout."""
        device, entropy = self.processes.device, np.random.SeedSequence([seed, self.processes.index, index])
        seed_dropout(device, int(entropy.generate_state(1)[0]))
        with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.network(micro_batch, wanted)


class ScheduledOptimiser:
    """Holds the optimiser of ``model``, which is already on the device. The schedule spans ``steps``."""

    def __init__(self, model: TextModel, recipe: Recipe, processes: Processes, steps: int, seed: int) -> None:
        self.recipe, self.processes, self.steps, self.seed = recipe, processes, steps, seed
        self.taken = 0
        self.rate = recipe.rate_for(model.model.config.hidden_size)
        self.gradient = _batch_gradient(model, recipe, processes)
        self.parameters = [parameter for parameter in model.model.parameters() if parameter.requires_grad]
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)  # sparse and absent ones then look like any other
        words = model.model.get_input_embeddings().weight
        groups = [
            {
                "params": [p for p in self.parameters if (p.ndim > 1 and p is not words) == decays],
                "weight_decay": recipe.weight_decay * decays,
            }
            for decays in (True, False)
        ]
        kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.SGD
        self.optimizer = kind(groups, lr=self.rate, fused=processes.device.type in ("cpu", "cuda"))

    def step(self, tokens: Tokens, wanted: Collection[str], loss: Callable[[Outputs], Tensor]) -> Tensor:
        """Update the model, and return the loss without waiting for the device."""
        value = self.gradient.backward(tokens, wanted, loss, seed=(self.seed << 32) + self.taken)
        self.processes.sum([parameter.grad for parameter in self.parameters])
        if self.recipe.max_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.max_norm)
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate * self.recipe.rate_factor(self.taken, self.steps)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=False)
        launch(self.processes.device)
        self.taken += 1
        return value


def _batch_gradient(model: TextModel, recipe: Recipe, processes: Processes) -> BatchGradient:
    device, config = processes.device, model.model.config
    bfloat16 = precision_on(device, recipe.precision) == "bfloat16"
    # A generous count of what a token leaves in each layer's graph: hidden vectors and rows of attention.
    per_layer = 24 * config.hidden_size + 3 * config.num_attention_heads * model.max_length
    bytes_per_token = config.num_hidden_layers * per_layer * (3 if bfloat16 else 4)
    state = 3 * sum(weights.nbytes for weights in model.model.parameters())  # gradients and Adam's moments
    layout = model.layout
    if device.type == "cuda":  # by the card's size and not by what is free, since the cut decides the dropout
        card = processes.share * torch.cuda.get_device_properties(device).total_memory
        layout = replace(layout, tokens=min(layout.tokens, max(1, int(card / 3 / bytes_per_token))))
    fitting = (int(processes.share * spare_bytes(device)) - state) // bytes_per_token
    return BatchGradient(model.network, processes, layout, max(0, fitting - layout.tokens), bfloat16)

"""The gradient of a loss of the whole batch, however the batch is cut across memory and processes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from estimators.mitigation.gradient_caching import GradientCache
from textexp.backends.devices import launch, seed_dropout
from textexp.backends.forward import ForwardPass, Outputs
from textexp.backends.micro_batches import Layout, MicroBatch, cut
from textexp.backends.tokens import Tokens
from textexp.training.loop.processes import Processes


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
            cache.run(
                partial(self.forward, wanted, seed, index), micro_batch, micro_batch.rows, retain=retain
            )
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

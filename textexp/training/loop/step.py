"""The gradient of a loss of the whole batch, however the batch is cut across memory and processes.

A penalty compares rows, so it is not a sum over pieces. The outputs of all pieces are cached, the loss is
differentiated with respect to them, and each piece is then handed its rows of that gradient. A piece whose
graph did not fit in memory is run again for this, with the same dropout.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textexp.backends.devices import launch, seed_dropout
from textexp.backends.forward import ForwardPass, Outputs
from textexp.backends.micro_batches import Layout, MicroBatch, cut
from textexp.backends.tokens import Tokens
from textexp.training.loop.processes import Processes


@dataclass(frozen=True)
class BatchGradient:
    """``retained_tokens`` is how many tokens' graphs fit in memory beside the piece being run."""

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
        pieces = self.pieces(tokens)
        cached: Outputs = {}
        retained: dict[int, Outputs] = {}
        room = self.retained_tokens
        for index, piece in enumerate(pieces):
            room -= len(piece.ids)
            retain = room >= 0 or (index == len(pieces) - 1 and not self.layout.fixed)
            with torch.set_grad_enabled(retain):
                outputs = self.forward(piece, wanted, seed, index)
            if retain:
                retained[index] = outputs
            for name, output in outputs.items():
                if name not in cached:
                    cached[name] = self._zeros(len(tokens) + 1, *output.shape[1:])  # with a row for fillers
                cached[name].index_copy_(0, piece.rows, output.detach())
            launch(self.processes.device)
        self.processes.sum(list(cached.values()))

        value = loss({name: output.requires_grad_()[:-1] for name, output in cached.items()})
        slopes = dict(
            zip(
                cached, torch.autograd.grad(value, list(cached.values()), materialize_grads=True), strict=True
            )
        )
        launch(self.processes.device)

        for index, piece in reversed(list(enumerate(pieces))):
            outputs = retained.pop(index) if index in retained else self.forward(piece, wanted, seed, index)
            live = [name for name in outputs if outputs[name].requires_grad]  # a frozen layer's is not
            handed = [slopes[name].index_select(0, piece.rows) for name in live]
            torch.autograd.backward([outputs[name] for name in live], handed)
            launch(self.processes.device)
        return value.detach()

    def pieces(self, tokens: Tokens) -> list[MicroBatch]:
        """This process's share. Rows are dealt in order of length, so that all have as much to do."""
        mine = np.argsort(-tokens.lengths, kind="stable")[self.processes.index :: self.processes.count]
        return list(cut(tokens, self.layout, self.processes.device, mine))

    def forward(self, piece: MicroBatch, wanted: Collection[str], seed: int, index: int) -> Outputs:
        """The same ``seed`` and ``index`` give the same dropout."""
        device = self.processes.device
        seed_dropout(
            device, int(np.random.SeedSequence([seed, self.processes.index, index]).generate_state(1)[0])
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.network(piece, wanted)

    def _zeros(self, *shape: int) -> Tensor:
        """Sent from the host if shapes are fixed, so that the first piece has the same graph as the rest."""
        device = self.processes.device
        return torch.zeros(shape).to(device) if self.layout.fixed else torch.zeros(shape, device=device)

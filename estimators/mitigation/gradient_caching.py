"""The gradient of a whole batch that is cut to fit memory or spread over devices.

A penalty is no mean over rows. Its biased form has a floor of order 1 / rows, so the mean of the penalties
of eight pieces can be eight times that of the batch, and it pulls every prediction towards a constant.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor
from torch.utils.checkpoint import checkpoint

Piece = TypeVar("Piece")


def forward_in_pieces(forward: Callable[[Piece], Tensor], pieces: Sequence[Piece]) -> Tensor:
    """``forward`` of each piece, concatenated, while memory holds the activations of one piece at a time.

    The backward pass replays each piece with the dropout that it had. A piece is a tensor, or a list or
    dict of them, already on the model's device: that is how the device's random state is found.
    """
    return torch.cat([checkpoint(forward, piece, use_reentrant=False) for piece in pieces])


def gather(rows: Tensor) -> Tensor:
    """The ``rows`` of every process, which must hold equally many, concatenated in order of rank.

    Every process should then compute the same loss from them. DistributedDataParallel averages gradients,
    so the local rows' gradient is multiplied by the number of processes. One process gets ``rows`` back.
    """
    if not (distributed.is_available() and distributed.is_initialized()):
        return rows
    return _Gather.apply(rows)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [rows.new_empty(rows.shape) for _ in range(distributed.get_world_size())]
        distributed.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        processes = distributed.get_world_size()
        return gradient.chunk(processes)[distributed.get_rank()] * processes

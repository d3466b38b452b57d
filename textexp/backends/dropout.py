"""Dropout that costs one multiplication on a CPU, where drawing a mask takes as long as a dense layer.

A mask is a window, at a random offset, on a long run of independent draws made once. Each mask therefore has
exactly the usual distribution. The offset comes from torch's generator, so a seed replays it.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

_OFFSETS = 1 << 20


@lru_cache(maxsize=8)
def _draws(probability: float, size: int) -> Tensor:
    kept = np.random.default_rng(0).random(size, dtype=np.float32) >= probability
    return torch.from_numpy(kept * np.float32(1 / (1 - probability)))


def _mask(probability: float, shape: torch.Size) -> Tensor:
    count = math.prod(shape)
    offset = int(torch.randint(_OFFSETS, ()))
    return _draws(probability, 1 << (count + _OFFSETS).bit_length())[offset : offset + count].view(shape)


def is_windowed(module: nn.Dropout, values: Tensor) -> bool:
    return module.training and 0 < module.p < 1 and values.is_cpu and values.dtype == torch.float32


def dropped(module: nn.Dropout, values: Tensor) -> Tensor:
    """``module(values)``."""
    return values * _mask(module.p, values.shape) if is_windowed(module, values) else module(values)


def add_dropped(residual: Tensor, module: nn.Dropout | None, values: Tensor) -> Tensor:
    """``residual + module(values)``."""
    if module is not None and is_windowed(module, values):
        return torch.addcmul(residual, values, _mask(module.p, values.shape))
    return residual + (values if module is None else module(values))

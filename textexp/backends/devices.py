"""What differs from one kind of device to another."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from cfinv.errors import CfinvError, option
from textexp.backends.micro_batches import Layout

_ATTENTION_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


def find_device(name: str | torch.device | None = None) -> torch.device:
    """The device called ``name``; by default the machine's accelerator, or else the CPU."""
    if name is None and "PJRT_DEVICE" in os.environ:
        name = "xla"
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        torch.device(name)
    except RuntimeError:
        raise CfinvError(
            f"unknown device {name!r}; use cpu, cuda or cuda:1 for an NVIDIA or AMD GPU, mps for an Apple "
            f"one, or xla for a TPU, or leave out {option('device')} to get the best here"
        ) from None
    try:
        if str(name).startswith("xla"):
            import torch_xla  # noqa: F401  (it registers the device)
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CfinvError(f"cannot use the device {name!r}: {str(error).splitlines()[0][:200]}") from error


def layout_for(device: torch.device, max_length: int) -> Layout:
    """A CPU wants micro-batches that stay in its cache, a GPU few large kernels, and XLA few shapes."""
    if device.type == "cpu":
        return Layout(tokens=2048, padding=32, max_length=max_length)
    if device.type == "cuda":
        return Layout(tokens=16384, padding=1024, max_length=max_length)
    return Layout(tokens=4096, padding=256, max_length=max_length, fixed=device.type == "xla")


def spare_bytes(device: torch.device) -> int:
    """How much memory a step may fill with graphs. It affects the speed, and never the result."""
    if device.type == "xla":
        return 0  # every micro-batch is replayed, so that each shape has one graph
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(0.8 * (torch.cuda.mem_get_info(device)[0] + cached))
    import psutil

    return min(psutil.virtual_memory().available // 2, 4 << 30)  # a container may have less than it can see


def precision_on(device: torch.device, wanted: str | None) -> str:
    """``wanted``; or else bfloat16 where the hardware has it, and float16 on older tensor cores."""
    if device.type == "xla" and wanted == "float16":
        raise CfinvError(f"XLA does not train in float16; leave out {option('precision')} to get bfloat16")
    if wanted or device.type != "cuda":
        return wanted or ("bfloat16" if device.type == "xla" else "float32")
    with torch.accelerator.device_index(device.index):
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bfloat16"
    return "float16" if torch.cuda.get_device_capability(device) >= (7, 0) else "float32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    """Arithmetic in ``precision``, on weights that stay in float32."""
    if precision != "float32":
        return torch.autocast(device.type, getattr(torch, precision))
    is_possible = torch.amp.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if is_possible else nullcontext()


def attention_dropout(device: torch.device) -> AbstractContextManager[Any]:
    """Inside it, attention has dropout on every device, also in a frozen layer or without a graph."""
    return _UnfusedDropout() if device.type == "mps" else nullcontext()


class _UnfusedDropout(TorchFunctionMode):
    """Attention that needs no gradient goes to a fused kernel, which on a Mac refuses or ignores dropout."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is not scaled_dot_product_attention:
            return func(*args, **(kwargs or {}))
        given = dict(zip(_ATTENTION_ARGUMENTS, args, strict=False)) | (kwargs or {})
        needs_gradient = any(given[name].requires_grad for name in _ATTENTION_ARGUMENTS[:3])
        if not given.get("dropout_p") or (needs_gradient and torch.is_grad_enabled()):
            return func(**given)
        with torch.enable_grad():
            context = func(**given | {"query": given["query"].detach().requires_grad_()})
        mask = given.get("attn_mask")  # which may hold a bias that is trained
        return (
            context
            if torch.is_grad_enabled() and mask is not None and mask.requires_grad
            else context.detach()
        )


def seed_dropout(device: torch.device, seed: int) -> None:
    """Seed the host and ``device`` alone; ``torch.manual_seed`` is too slow to call for each micro-batch."""
    torch.default_generator.manual_seed(seed)
    if device.type == "xla":
        import torch_xla

        torch_xla.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
    elif device.type != "cpu":
        with torch.accelerator.device_index(device.index):  # manual_seed seeds the current card
            torch.get_device_module(device).manual_seed(seed)


def launch(device: torch.device) -> None:
    """End XLA's lazy graph here, without waiting for it, so that the same few graphs recur."""
    if device.type == "xla":
        import torch_xla

        torch_xla.sync()

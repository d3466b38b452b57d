"""What differs from one kind of device to another."""

import os

import torch

from cfinv.errors import CfinvError
from textexp.backends.micro_batches import Layout


def find_device(name: str | torch.device | None = None) -> torch.device:
    """The device called ``name``; by default the machine's accelerator, or else the CPU."""
    if name is None and "PJRT_DEVICE" in os.environ:
        name = "xla"
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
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
    """``wanted``, or else bfloat16 where the hardware has it."""
    is_native = device.type == "xla"
    if device.type == "cuda":
        with torch.accelerator.device_index(device.index):
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    return wanted or ("bfloat16" if is_native else "float32")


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

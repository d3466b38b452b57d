"""The penalty's forward and backward pass, beside plain torch and geomloss."""

import ctypes
import platform
from functools import partial

import torch
from geomloss import SamplesLoss

from benchmarks.timing import best_seconds, duration, print_table
from estimators.kernel.penalties import penalty


def keep_freed_memory():
    """Dense peers lose much of their time to page faults unless glibc keeps the blocks that they free."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def predictions(n, classes, models=()):
    """Log-probabilities of a classifier that leans on Z, from logits of standard deviation 1."""
    torch.manual_seed(0)
    z = torch.arange(n) % 2
    logits = torch.randn(*models, n, classes)
    logits[..., 0] += 0.5 * z
    return logits.log_softmax(-1), z


def median_distance(x):
    return torch.pdist(x[:2048]).median().item()


def plain_torch(x, z, bandwidth):
    def mean_kernel(a, b):
        return torch.exp(torch.cdist(a, b) ** 2 / (-2 * bandwidth**2)).mean((-2, -1))

    a, b = x[..., z == 0, :], x[..., z == 1, :]
    return mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)


def geomloss(x, z, bandwidth):
    return 2 * SamplesLoss("gaussian", blur=bandwidth, backend="tensorized")(
        x[..., z == 0, :], x[..., z == 1, :]
    )


def step(loss, x, z, bandwidth):
    value = loss(x, z, bandwidth=bandwidth)
    return torch.autograd.grad(value.sum() if value.ndim else value, x)


def compare(name, x, z, bandwidth, peer):
    """Both get the bandwidth as a number. Errors are against our dense path in float64."""
    exact = penalty(x.double(), z, None, bandwidth, path="dense")
    error = (penalty(x.double(), z, None, bandwidth) - exact).abs().max()
    peer_error = (peer(x, z, bandwidth) - exact).abs().max()
    x = x.clone().requires_grad_()
    theirs, ours = (
        best_seconds(partial(step, loss, x, z, bandwidth), budget=0.4, at_least=2)[0]
        for loss in (peer, penalty)
    )
    times = duration(ours), duration(theirs), f"{theirs / ours:.1f}x"
    return (
        name,
        f"{bandwidth:.3g}",
        peer.__name__.replace("_", " "),
        *times,
        f"{error:.0e}",
        f"{peer_error:.0e}",
    )


def rows():
    for n, peer in [(64, plain_torch), (1024, geomloss), (16384, geomloss)]:
        for classes in (2, 3):
            x, z = predictions(n, classes)
            for bandwidth in (10.0, median_distance(x)):
                yield compare(f"{n:,} rows, {classes} classes", x, z, bandwidth, peer)
    yield compare("100 models of 256 rows, 2 classes", *predictions(256, 2, [100]), 10.0, geomloss)
    x, z = predictions(256, 768)
    yield compare("256 hidden states of width 768", x, z, median_distance(x), geomloss)


if __name__ == "__main__":
    keep_freed_memory()
    columns = ["Work", "Bandwidth", "Peer", "Ours", "Peer's", "Speed-up", "Our error", "Peer's error"]
    print_table("Forward and backward, float32 input", columns, rows())

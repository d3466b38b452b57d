"""Kernels, distances and data-scaled bandwidths, for numpy arrays and torch tensors alike.

``xp`` is the array library: numpy, or torch on the static path. Points have shape (..., n, d).
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cfinv.errors import CfinvError, unknown

Bandwidth = float | Sequence[float] | Literal["median", "rms"]

_SHAPES = ("gaussian", "laplacian")
_RULES = ("median", "rms")
_MOST_SUBTRACTED_DIMENSIONS = 4
_MOST_LIFTED = 400  # squared bandwidths from the centre; beyond them, inner products lose too many digits
_VANISHING = {"gaussian": 8, "laplacian": 32}  # bandwidths, at which the kernel is about 1e-14
_MOST_ROWS_FOR_ALL_PAIRS, _MOST_WIDE_ROWS_FOR_ALL_PAIRS = 128, 512
_SAMPLED_PAIRS, _LATTICE_STEP = 4181, 2584  # Fibonacci numbers spread the pairs evenly over the square


def _exp_in_place(array: np.ndarray) -> np.ndarray:
    return np.exp(array, out=array)


def _matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    return np.matmul(a, b, out=out)  # torch.compile cannot trace np.matmul itself as a field's default


@dataclass(frozen=True)
class Kernel:
    """The mean over ``bandwidths`` s of exp(-d^2 / (2 s^2)) (Gaussian) or exp(-d / s) (Laplacian).

    d is the Euclidean distance. With a ``rule``, the bandwidths are multiples of the data's scale.
    ``exp`` and ``matmul`` do the heavy arithmetic on numpy arrays; the path for tensors gives it to torch.
    With ``may_round``, the points came in float32 or less, so products of wide ones need no more.
    """

    bandwidths: tuple[float, ...]
    shape: str = "gaussian"
    rule: str | None = None
    exp: Callable[[np.ndarray], np.ndarray] = _exp_in_place
    matmul: Callable[..., np.ndarray] = _matmul
    may_round: bool = False

    def __call__(self, squared: np.ndarray) -> np.ndarray:
        """The kernel at these squared distances."""
        first, *rest = map(self.exp, self._exponents(squared, np))
        return sum(rest, first) / len(self.bandwidths) if rest else first

    def minus_one(self, squared: Any, xp: Any) -> Any:
        """The kernel less one, which single precision resolves even where the kernel is all but one."""
        return sum(map(xp.expm1, self._exponents(squared, xp))) / len(self.bandwidths)

    def with_slope(self, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel, and its derivative by the squared distance (taken as 0 at a Laplacian's cusp)."""
        count = len(self.bandwidths)
        terms = [self.exp(exponent) for exponent in self._exponents(squared, np)]
        power = 2 if self.shape == "gaussian" else 1
        slopes = [term * (-0.5 / count / s**power) for term, s in zip(terms, self.bandwidths, strict=True)]
        slope = sum(slopes[1:], slopes[0])
        if self.shape == "laplacian":
            slope /= np.sqrt(np.where(squared > 0, squared, np.inf))
        return sum(terms[1:], terms[0]) / count if count > 1 else terms[0], slope

    def _exponents(self, squared: Any, xp: Any) -> Any:
        if self.shape == "gaussian":
            return (squared * (-0.5 / s**2) for s in self.bandwidths)
        # The inner where keeps the root's infinite slope at zero out of the gradient.
        distance = xp.where(squared <= 0, 0, xp.sqrt(xp.where(squared <= 0, 1, squared)))
        return (distance * (-1 / s) for s in self.bandwidths)


class KernelRows:
    """Parts of the kernel matrices of centred points ``x`` (models, n, d), computed when asked for."""

    def __init__(self, x: np.ndarray, kernel: Kernel) -> None:
        self.x, self.kernel = x, kernel
        self.norms = np.einsum("mnd,mnd->mn", x, x)
        self._each = np.arange(len(x))[:, None]
        self._lifted = None
        square = kernel.bandwidths[0] ** 2
        is_one_gaussian = kernel.shape == "gaussian" and len(kernel.bandwidths) == 1
        if is_one_gaussian and self.norms.max() < _MOST_LIFTED * square:
            # The exponent is the inner product of (a, 1, -|a|^2 / 2) with (b, -|b|^2 / 2, 1), over s^2.
            self._lifted = np.empty((len(x), x.shape[2] + 2, x.shape[1]))
            np.multiply(x.mT, 1 / kernel.bandwidths[0], out=self._lifted[:, :-2])
            self._lifted[:, -2], self._lifted[:, -1] = self.norms * (-0.5 / square), 1
            self._swapped = [*range(x.shape[2]), -1, -2]

    def __call__(self, rows: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
        """Each model's own ``rows`` (models, r), at the same ``columns``."""
        kernel = self.kernel
        if self._lifted is not None:
            anchors = self._lifted[self._each, :, rows].take(self._swapped, -1)
            return kernel.exp(kernel.matmul(anchors, self._lifted[..., columns]))
        return kernel(squared_distances(self.x[self._each, rows], self.x[:, columns], np, kernel.matmul))


def choose_kernel(bandwidth: Bandwidth, scales: Sequence[float] = (1.0,), shape: str = "gaussian") -> Kernel:
    """The kernel that a user's options describe."""
    if shape not in _SHAPES:
        raise unknown("kernel", shape, _SHAPES)
    rule = bandwidth if isinstance(bandwidth, str) else None
    if rule is not None and rule not in _RULES:
        raise unknown("bandwidth rule", rule, _RULES)
    given: Any = 1.0 if rule else bandwidth
    bases = given if isinstance(given, Sequence) or getattr(given, "ndim", False) else [given]
    bandwidths = tuple(float(base * scale) for base in bases for scale in scales)
    if not bandwidths or not all(0 < s < math.inf for s in bandwidths):
        raise CfinvError(f"bandwidths and scales must be positive and finite, not {bandwidth} and {scales}")
    return Kernel(bandwidths, shape, rule)


def squared_distances(a: Any, b: Any, xp: Any = np, matmul: Any = operator.matmul) -> Any:
    """|a_i - b_j|^2, shaped (..., rows of a, rows of b). Centre the points first: that limits rounding."""
    if a.shape[-1] <= _MOST_SUBTRACTED_DIMENSIONS:
        first, *rest = ((a[..., :, None, k] - b[..., None, :, k]) ** 2 for k in range(a.shape[-1]))
        for term in rest:
            first += term
        return first
    first, second = (xp.einsum("...d,...d->...", x, x) if xp is np else (x * x).sum(-1) for x in (a, b))
    norms = first[..., :, None] + second[..., None, :]
    squared = norms - 2 * matmul(a, b.mT)
    # What is left of equal points is rounding, which a Laplacian's root would magnify.
    return xp.where(squared <= 8 * xp.finfo(a.dtype).eps * norms, 0, squared)


def pair_distances(x: Any, counted: Any, xp: Any = np) -> Any:
    """Squared distances between ``counted`` rows (..., n), among zeros: all, or 4,181 evenly spread pairs."""
    n, d = x.shape[-2:]
    if n <= (_MOST_ROWS_FOR_ALL_PAIRS if d <= _MOST_SUBTRACTED_DIMENSIONS else _MOST_WIDE_ROWS_FOR_ALL_PAIRS):
        squared = squared_distances(x, x, xp) * (counted[..., :, None] & counted[..., None, :])
        return squared.reshape(*squared.shape[:-2], -1)
    counted = xp.broadcast_to(counted, x.shape[:-1])[..., None, :]
    counted_first, count = xp.argsort(counted * -1, stable=True), counted.sum(-1)[..., None]
    steps = xp.arange(_SAMPLED_PAIRS, device=x.device)
    first, second = (
        _take(x.mT, _take(counted_first, places * count // _SAMPLED_PAIRS, xp), xp)
        for places in (steps, steps * _LATTICE_STEP % _SAMPLED_PAIRS)
    )
    return ((first - second) ** 2).sum(-2)


def median_distance(squared: Any, xp: Any = np) -> Any:
    """The median distance among pairs that are not tied, from their squares (..., pairs); 0 if all are."""
    ordered = np.sort(squared) if xp is np else squared.sort().values
    last = squared.shape[-1] - 1
    ties = (squared <= 0).sum(-1)[..., None]
    middle = xp.concatenate([(ties + last) // 2, (ties + last + 1) // 2], axis=-1)
    return xp.sqrt(_take(ordered, middle.clip(None, last), xp)).mean(-1)


def close_gaps(x: Any, counted: Any, kernel: Kernel, xp: Any = np) -> Any:
    """Shorten each empty stretch of a coordinate to the distance at which a fixed kernel has vanished.

    That keeps the kernel matrix and its gradient. Otherwise one far value, such as a masked logit of -1e9,
    rounds the differences between the other rows away when they are centred.
    """
    reach = _VANISHING[kernel.shape] * max(kernel.bandwidths)
    if kernel.rule or (xp is np and max(x.max(), -x.min()) <= 16 * reach):
        return x
    x = xp.where(counted[..., None], x, 0)
    columns = (x if xp is np else x.detach()).mT
    order = xp.argsort(columns)
    ordered = _take(columns, order, xp)
    steps = xp.diff(ordered, prepend=ordered[..., :1])
    closed = _take(steps.clip(None, reach).cumsum(-1), xp.argsort(order), xp)
    return xp.where((steps > reach).any(-1)[..., None], closed + (x.mT - columns), x.mT).mT


def rescale(x: Any, counted: Any, rule: str | None, xp: Any = np) -> tuple[Any, Any]:
    """Centre the ``counted`` rows and divide them by the rule's scale, which is returned too (..., 1, 1).

    Other rows become 0. "rms" is the root mean square distance between two rows drawn with replacement.
    """
    if xp is np and rule is None and counted.all():
        return x - x.sum(-2, keepdims=True) / x.shape[-2], 1.0
    mask = counted[..., None]
    count = mask.sum(-2)[..., None].clip(1, None)
    x = xp.where(mask, x, 0)
    x = (x - x.sum(-2)[..., None, :] / count) * mask
    if rule is None:
        return x, 1.0
    x = (x - x.sum(-2)[..., None, :] / count) * mask  # again, or equal rows keep a scale made of rounding
    square = 2 * (x * x).sum((-2, -1))[..., None, None] / count
    if rule == "median":
        median = median_distance(pair_distances(x if xp is np else x.detach(), counted, xp), xp)
        median = median[..., None, None]
        # Where nearly all rows are tied, the sampled pairs can miss the few that are not.
        square = xp.where(median > 0, median**2, square if xp is np else square.detach())
    scale = xp.sqrt(xp.where(square > 0, square, 1))
    return x / scale, scale


def _take(values: Any, places: Any, xp: Any) -> Any:
    return (np.take_along_axis if xp is np else xp.take_along_dim)(values, places, -1)

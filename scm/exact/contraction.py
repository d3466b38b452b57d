"""Summing a product of dense factors, two at a time, in an order chosen from their scopes alone."""

import functools
import heapq
import itertools
import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

#: The node of each axis, and the array.
Factor: TypeAlias = tuple[Sequence[int], np.ndarray]

# Costs are in cells of memory written. A matrix product does this many multiplications in the same time.
_PRODUCTS_PER_CELL = 16
_COST_OF_A_SEARCH = 8000  # for each factor
_MOST_SEARCHES = 40
_FEW_FACTORS = 200
_FEW_PRODUCTS = 2**14


class Schedule(NamedTuple):
    """Each step multiplies the second factor into the first, and keeps the listed nodes."""

    cost: int
    most_cells: int
    steps: list[tuple[int, int, set[int]]]


def schedule(scopes: Sequence[Sequence[int]], sizes: Sequence[int], kept: Collection[int]) -> Schedule:
    """A quick greedy order, or the best of as many careful ones as their savings may pay for."""
    quick = _least_weight if len(scopes) <= _FEW_FACTORS else functools.partial(_eliminate, search=1)
    best = _costed(quick(scopes, sizes, kept), scopes, sizes, kept)
    for search in range(_MOST_SEARCHES):
        if best.cost < _COST_OF_A_SEARCH * len(scopes) * (1 + search) ** 2:
            break
        found = _costed(_eliminate(scopes, sizes, kept, search), scopes, sizes, kept)
        best = found if found.cost < best.cost else best
    return best


def _least_weight(
    scopes: Sequence[Sequence[int]], sizes: Sequence[int], kept: Collection[int]
) -> Iterator[tuple[int, int]]:
    """Sum out the node with the smallest neighbourhood. A set of nodes is bits, two for each doubling."""
    bits: dict[int, int] = {}
    live, used = {}, 0
    for factor, scope in enumerate(scopes):
        mask = 0
        for node in scope:
            if node not in bits:
                width = (sizes[node] ** 2).bit_length() - 1
                bits[node], used = (2**width - 1) << used, used + width
            mask |= bits[node]
        live[factor] = mask
    around = {bit: 0 for node, bit in bits.items() if node not in kept}
    for factor, scope in enumerate(scopes):
        for node in scope:
            if bits[node] in around:
                around[bits[node]] |= live[factor]
    while around:
        weights = list(map(int.bit_count, around.values()))
        joined = around.pop(bit := list(around)[weights.index(min(weights))]) ^ bit
        bucket = sorted([(mask.bit_count(), factor) for factor, mask in live.items() if mask & bit])
        for (_, smaller), (_, larger) in itertools.pairwise(bucket):
            yield larger, smaller
            del live[smaller]
        live[bucket[-1][1]] = joined
        for other in filter(joined.__and__, around):
            around[other] = (around[other] | joined) ^ bit
    first, *others = live
    yield from ((first, other) for other in others)


def _costed(
    pairs: Iterable[tuple[int, int]],
    scopes: Sequence[Sequence[int]],
    sizes: Sequence[int],
    kept: Collection[int],
) -> Schedule:
    holders = Counter(itertools.chain(kept, *scopes))
    live = list(map(set, scopes))
    cells = [math.prod(map(sizes.__getitem__, scope)) for scope in scopes]
    held = cost = most = sum(cells)
    steps = []
    for left, right in pairs:
        scope, shared, summed = live[left] | live[right], 1, 1
        for node in live[left] & live[right]:
            shared *= sizes[node]
            holders[node] -= 1
            if holders[node] == 1:
                scope.remove(node)
                summed *= sizes[node]
        products, operands = cells[left] * cells[right] // shared, cells[left] + cells[right]
        live[left], cells[left] = scope, products // summed
        cost += operands + cells[left] + products // _PRODUCTS_PER_CELL
        most = max(most, held + operands + cells[left])  # the operands are copied as they are transposed
        held += cells[left] - operands
        steps.append((left, right, scope))
    return Schedule(cost, most, steps)


def _eliminate(
    scopes: Sequence[Sequence[int]], sizes: Sequence[int], kept: Collection[int], search: int
) -> Iterator[tuple[int, int]]:
    """Greedily sum out the node whose factors grow least when joined. Later searches add some chance."""
    live = dict(enumerate(map(set, scopes)))
    holders: dict[int, set[int]] = {}
    for factor, scope in enumerate(scopes):
        for node in scope:
            holders.setdefault(node, set()).add(factor)

    def cells_of(nodes: Collection[int]) -> int:
        return math.prod(map(sizes.__getitem__, nodes))

    cells = {factor: cells_of(scope) for factor, scope in live.items()}
    chance = random.Random(search).random if search > 1 else lambda: 0.0

    def score(node: int) -> tuple[float, int]:
        bucket = holders[node]
        around = set().union(*map(live.__getitem__, bucket))
        size = math.log(cells_of([each for each in around if each in kept or not holders[each] <= bucket]))
        freed = math.log(sum(map(cells.__getitem__, bucket)))
        return size - freed * (0.5 if search % 2 else 1.0) + chance(), node

    scores = {node: score(node) for node in holders if node not in kept}
    queue = sorted(scores.values())
    while queue:
        if scores.get((entry := heapq.heappop(queue))[1]) != entry:
            continue
        bucket = sorted(holders[entry[1]], key=cells.__getitem__)
        while len(bucket) > 1:
            # The smallest joins whichever it enlarges least, so that the large ones meet last.
            right = bucket.pop(0)
            left = min(bucket, key=lambda other: cells_of(live[right] - live[other]) * cells[other] ** 0.5)
            yield left, right
            for node in live.pop(right):
                holders[node].remove(right)
                holders[node].add(left)
                if len(holders[node]) > 1 or node in kept:
                    live[left].add(node)
                else:
                    live[left].remove(node)
                    del scores[node]
            cells[left] = cells_of(live[left])
            bucket.sort(key=cells.__getitem__)
        for node in live[bucket[0]] & scores.keys():
            scores[node] = score(node)
            heapq.heappush(queue, scores[node])
    first, *others = sorted(live, key=cells.__getitem__)
    yield from ((first, other) for other in others)


def contract(factors: list[Factor], steps: Schedule, rescale: bool) -> tuple[Factor, int]:
    """The last factor, and the power of 2 by which ``rescale``, against underflow, multiplied it."""
    live, exponent = dict(enumerate(factors)), 0
    factors.clear()  # so that each array is freed once it is used
    for left, right, kept in steps.steps:
        scope, array = _product(live.pop(left), live.pop(right), kept)
        if rescale:
            shift = -math.frexp(array.max())[1]
            array, exponent = np.ldexp(array, shift), exponent + shift
        live[left] = scope, array
    return live.popitem()[1], exponent


def _product(first: Factor, second: Factor, kept: set[int]) -> Factor:
    """A batch of matrix products: shared nodes index the batch if they are kept, and else are summed."""
    (left, a), (right, b) = (first, second) if first[1].size >= second[1].size else (second, first)
    if a.size * b.size <= _FEW_PRODUCTS:  # then arranging them would be most of the cost
        labels = dict(zip([*left, *right], itertools.count()))
        scope, label = list(kept), labels.__getitem__
        found = np.einsum(a, list(map(label, left)), b, list(map(label, right)), list(map(label, scope)))
        return scope, np.asarray(found, a.dtype)
    batch = [node for node in left if node in right and node in kept]
    summed = [node for node in left if node not in kept]
    rows = [node for node in left if node not in right]
    columns = [node for node in right if node not in left]
    a = a.transpose([left.index(node) for node in (*batch, *summed, *rows)])
    b = b.transpose([right.index(node) for node in (*batch, *columns, *summed)])
    outer, inner = a.shape[: len(batch)], math.prod(a.shape[len(batch) : len(batch) + len(summed)])
    shape = b.shape[: len(batch) + len(columns)] + a.shape[len(batch) + len(summed) :]
    count = math.prod(outer)
    a, b = a.reshape(count, inner, -1), b.reshape(count, -1, inner)
    return [*batch, *columns, *rows], (b @ a if summed else b * a).reshape(shape)

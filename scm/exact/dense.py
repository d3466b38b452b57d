"""Exact inference on conditional probability tables, without listing their noise.

All the copies of a variable in the twin network form one factor, which the coupling gives in closed form.
Such factors have few zeros, so they are dense arrays, and not the sparse relations of a plan.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from scm.core.conditional_tables import RandomMechanism, common_denominator
from scm.core.model import CausalModel
from scm.core.noise import FiniteNoise
from scm.exact.contraction import Factor, Schedule, contract, schedule
from scm.exact.memory import allowed_bytes, too_large
from scm.exact.twin import Fixed, Twin

_BYTES_PER_FLOAT, _BYTES_PER_INTEGER = 8, 80
_MANY_CELLS = 2**20
_SMALLEST_SAFE_FLOAT = 1e-250
# Cumulative floats are rounded, so that 0.1 + 0.2 meets 0.3. A table with entries near that is done exactly.
_GRID, _TINY = 1e14, 1e-9


class JointWeights(NamedTuple):
    """``weights[codes of the nodes] / scale`` is the probability of those codes and the evidence."""

    nodes: Sequence[int]
    weights: np.ndarray
    scale: int | Fraction


def marginal(
    twin: Twin, kept: Collection[int], evidence: Sequence[tuple[int | Fixed, list[int]]], selected: bool
) -> JointWeights:
    """The joint law of ``kept`` where each node of ``evidence`` has one of its listed codes."""
    return _Elimination(twin, kept, evidence, selected).run()


class _Elimination:
    def __init__(
        self,
        twin: Twin,
        kept: Collection[int],
        evidence: Sequence[tuple[int | Fixed, list[int]]],
        selected: bool,
    ) -> None:
        self.model: CausalModel = twin.model
        self.coupling, self.nodes, self.kept = twin.coupling, twin.nodes, list(kept)
        self.selection = twin.selection()[0] if selected else Fixed(-1)
        self.keep_chances = list((twin.model.selection or {}).values()) if selected else []
        #: The codes that each node may still have, if not all.
        self.codes: dict[int, list[int]] = {}
        self.possible = True
        for node, codes in evidence:
            if isinstance(node, Fixed):
                self.possible &= node.code in codes
            else:
                self.codes[node] = [code for code in self.codes.get(node, codes) if code in codes]
        wanted = {*kept, *self.codes} | (set() if isinstance(self.selection, Fixed) else {self.selection})
        self.ancestors = twin.ancestors(wanted)
        groups: dict[object, list[int]] = {}
        for index in self.ancestors:
            groups.setdefault(self.nodes[index].random or index, []).append(index)
        self.groups = list(groups.values())
        self.in_floats = _has_floats(twin.model)
        self.number: type = float if self.in_floats else object
        self.scale: int | Fraction = 1

    def run(self) -> JointWeights:
        shape = [self.nodes[node].size for node in self.kept]
        if (needed := math.prod(shape) * _BYTES_PER_FLOAT) > allowed_bytes():
            raise too_large(f"it asks for the joint law of {len(shape)} variables", needed)
        if not (self.possible and all(self.codes.values())):
            return JointWeights(self.kept, np.zeros(shape, dtype=self.number), 1)
        steps = self._schedule()
        if steps.cost > _MANY_CELLS:
            before = self.codes.copy()
            if not self._drop_unreachable_codes():
                return JointWeights(self.kept, np.zeros(shape, dtype=self.number), 1)
            steps = steps if self.codes == before else self._schedule()
        cells = steps.most_cells + math.prod(shape)
        if (needed := cells * (_BYTES_PER_FLOAT if self.in_floats else _BYTES_PER_INTEGER)) > allowed_bytes():
            raise too_large(f"one step holds {Decimal(cells):.3g} numbers", needed)
        (scope, found), _ = contract(self._factors(), steps, rescale=False)
        if self.in_floats and found.sum() < _SMALLEST_SAFE_FLOAT:
            (scope, found), exponent = contract(self._factors(), steps, rescale=True)
            self.scale = Fraction(2) ** exponent
        found = found.transpose([scope.index(node) for node in self.kept if node in scope])
        if self.codes.keys().isdisjoint(self.kept):
            return JointWeights(self.kept, found.reshape(shape), self.scale)
        weights = np.zeros(shape, dtype=found.dtype)
        places = np.ix_(*[self.codes.get(node, range(self.nodes[node].size)) for node in self.kept])
        weights[places] = found.reshape([self.sizes[node] for node in self.kept])
        return JointWeights(self.kept, weights, self.scale)

    def _schedule(self) -> Schedule:
        """Choose the factors' scopes, in which a node with one code left has no axis, and their order."""
        self.sizes = sizes = [node.size for node in self.nodes]
        for node, codes in self.codes.items():
            sizes[node] = len(codes)
        self.only_codes = {n: self.codes.get(n, [0])[0] for n in self.ancestors if sizes[n] == 1}
        members = ([n for copy in group for n in (*self.nodes[copy].parents, copy)] for group in self.groups)
        self.scopes = [[node for node in dict.fromkeys(each) if sizes[node] > 1] for each in members]
        # A node is summed out when its factors meet, so one that no other factor reads needs a second.
        holders = Counter(itertools.chain(self.kept, *self.scopes))
        self.scopes += [[node] for node, count in holders.items() if count == 1 and sizes[node] > 1]
        if self.keep_chances or not self.scopes:
            cell = self.selection
            self.scopes.append([] if isinstance(cell, Fixed) or sizes[cell] == 1 else [cell])
        return schedule(self.scopes, sizes, self.kept)

    def _drop_unreachable_codes(self) -> bool:
        """Keep the codes that some setting of a node's parents can give. False if a node has none left."""
        for index in self.ancestors:
            node = self.nodes[index]
            if node.table is None:
                reached = np.flatnonzero(self.model.noise[str(node.noise)].probabilities)
            else:
                parents = [self.codes.get(parent, range(self.nodes[parent].size)) for parent in node.parents]
                reached = np.unique(node.table[np.ix_(*parents)])
                if node.random:
                    laws = node.random.by_code(node.random.source.probabilities)
                    reached = np.flatnonzero((laws[reached] != 0).any(axis=0))
            codes = [code for code in reached.tolist() if code in self.codes.get(index, (code,))]
            if not codes:
                return False
            if len(codes) < node.size:
                self.codes[index] = codes
        return True

    def _factors(self) -> list[Factor]:
        factors: list[Factor] = []
        for group, scope in zip(self.groups, self.scopes, strict=False):
            factors.append((scope, self._factor(group, scope)))
        for scope in self.scopes[len(self.groups) :]:
            factors.append((scope, np.ones([self.sizes[node] for node in scope], dtype=self.number)))
        if self.keep_chances:
            node, scope = self.selection, self.scopes[-1]
            codes = node.code if isinstance(node, Fixed) else self._grid(scope)[node]
            factors[-1] = scope, np.asarray(self._numbers(self.keep_chances)[codes], dtype=self.number)
        return factors

    def _grid(self, scope: Sequence[int]) -> dict[int, Any]:
        """Each node's codes, along its own axis of the factor. A node without an axis has its one code."""
        grid: dict[int, Any] = self.only_codes.copy()
        for axis, node in enumerate(reversed(scope)):
            codes = _along_axis(self.sizes[node], axis)
            grid[node] = np.array(self.codes[node])[codes] if node in self.codes else codes
        return grid

    def _numbers(self, probabilities: Any) -> np.ndarray:
        """Floats, or integers whose denominator joins the scale."""
        if self.in_floats:
            return np.asarray(probabilities, dtype=float)
        numerators, scale = common_denominator(np.asarray(probabilities, dtype=object))
        self.scale *= scale
        return numerators

    def _factor(self, group: list[int], scope: Sequence[int]) -> Any:
        nodes: list[Any] = [self.nodes[index] for index in group]
        grid = self._grid(scope)
        if nodes[0].table is None:
            law = self.model.noise[nodes[0].noise].probabilities
            return np.asarray(self._numbers(law)[grid[group[0]]], dtype=self.number)
        rows = [node.table[tuple(map(grid.__getitem__, node.parents))] for node in nodes]
        codes = list(map(grid.__getitem__, group))
        if (table := nodes[0].random) is None:
            return np.asarray(rows[0] == codes[0]).astype(np.int8).astype(self.number)
        if len(group) > 1 and self.coupling == "monotone":
            return np.asarray(self._overlaps(table, rows, codes), dtype=self.number)
        return np.asarray(self._draws(table, rows, codes), dtype=self.number)

    def _overlaps(self, table: RandomMechanism, rows: list[Any], codes: list[Any]) -> Any:
        """The length of the quantiles at which every copy has its code."""
        laws = table.source.probabilities
        if not self.in_floats:
            laws = self._numbers(laws)
        elif laws.dtype == float and np.count_nonzero(laws > _TINY) < np.count_nonzero(laws):
            laws = table.source.rational().probabilities
        ends = np.zeros((len(laws), laws.shape[1] + 1), dtype=laws.dtype)
        np.add.accumulate(laws, axis=1, out=ends[:, 1:])
        if laws.dtype == float:
            ends = np.rint(ends * _GRID) / _GRID
        lower, upper = table.by_code(ends[:, :-1]), table.by_code(ends[:, 1:])
        start, stop = lower[rows[0], codes[0]], upper[rows[0], codes[0]]
        for cell in zip(rows[1:], codes[1:], strict=True):
            start = np.maximum(start, lower[cell], dtype=laws.dtype)
            stop = np.minimum(stop, upper[cell], dtype=laws.dtype)
        return np.maximum(stop - start, 0, dtype=laws.dtype)

    def _draws(self, table: RandomMechanism, rows: list[Any], codes: list[Any]) -> Any:
        """Each copy draws from its row, unless an earlier copy is at the same row and has drawn already."""
        laws = table.by_code(table.source.probabilities)
        numbers = self._numbers(laws)
        factor = numbers[rows[0], codes[0]]
        one = 1 if self.in_floats else np.array(numbers[0].sum(), dtype=object)
        for copy in range(1, len(rows)):
            draw: Any = np.asarray(self._numbers(laws)[rows[copy], codes[copy]], self.number)
            for earlier in range(copy):
                if np.count_nonzero(same := rows[earlier] == rows[copy]):
                    draw = np.where(same, np.where(codes[earlier] == codes[copy], one, 0), draw)
            factor = np.multiply(draw, factor, dtype=self.number)
        return factor


def _has_floats(network: CausalModel) -> bool:
    tables = (each for each in network.mechanisms.values() if isinstance(each, RandomMechanism))
    if any(table.source.probabilities.dtype == float for table in tables):
        return True
    laws = [law.probabilities for law in network.noise.values() if isinstance(law, FiniteNoise)]
    return any(float in map(type, law) for law in (*laws, (network.selection or {}).values()))


@functools.lru_cache(maxsize=1024)
def _along_axis(size: int, axes_after: int) -> np.ndarray:
    return np.arange(size).reshape(size, *[1] * axes_after)

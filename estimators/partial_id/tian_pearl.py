"""Tian and Pearl's (2000) bounds for a binary cause and effect, written once for arrays of any shape.

Split the population into blocks by the cause that units take of their own accord. The data fix, or limit,
the share of each block that would have the outcome when treated (a) and when untreated (b). Nothing ties the
two together, so in a block of mass m the helped lie between max(0, a - b) and min(a, m - b). PN and PS
are each the helped of one block, and PNS is their sum.
"""

from functools import reduce
from itertools import cycle
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Ends: TypeAlias = tuple[Any, Any]


class Block(NamedTuple):
    """Shares of the whole population. Where a or b is known, its low and high are equal."""

    mass: Any
    a_low: Any
    a_high: Any
    b_low: Any
    b_high: Any

    def branches(self, monotone: bool) -> list[tuple[Any, ...]]:
        """The lower and upper ends of the helped, then of the harmed, then of the average effect.

        A lower end is the greater of its branches, and an upper end the lesser.
        """
        least, most = self.a_low - self.b_high, self.a_high - self.b_low
        if monotone:
            least = np.where((self.a_low == self.a_high) & (self.b_low == self.b_high), least, 0)
            return [(least,), (most,), (0.0,), (0.0,), (least,), (most,)]
        helped = [(0.0, least), (self.a_high, self.mass - self.b_low)]
        harmed = [(0.0, -most), (self.b_high, self.mass - self.a_low)]
        return [*helped, *harmed, (least,), (most,)]

    def ends(self, monotone: bool) -> list[Any]:
        return list(map(reduce, cycle((np.maximum, np.minimum)), self.branches(monotone)))


def _range(share: Any, mass: Any) -> Ends:
    is_unknown = np.isnan(share)
    if not is_unknown.any():
        return share, share
    return np.where(is_unknown, 0, share), np.where(is_unknown, mass, share)


def blocks(a: Any, b: Any, joint: Any, exogenous: bool) -> list[Block]:
    """The untreated and the treated block or, without the observed ``joint[x][y]``, one block of everyone.

    ``a`` is P(Y1 = 1) and ``b`` is P(Y0 = 1); each is NaN where no experiment gives it.
    """
    if joint is None:
        return [Block(1.0, *_range(a, 1.0), *_range(b, 1.0))]
    (p00, p01), (p10, p11) = joint
    untreated, treated = p00 + p01, p10 + p11
    if exogenous:
        return [
            Block(mass, *_range(a * mass, mass), *_range(b * mass, mass)) for mass in (untreated, treated)
        ]
    return [
        Block(untreated, *_range(a - p11, untreated), p01, p01),
        Block(treated, p11, p11, *_range(b - p01, treated)),
    ]


def evidence(untreated: Block, treated: Block) -> dict[str, Any]:
    """The denominators of PN and PS."""
    return {"pn": treated.a_high, "ps": untreated.mass - untreated.b_low}


def numerators(ends: list[list[Any]]) -> dict[str, Ends]:
    """The quantities' ends from the blocks' own. PN and PS, which need two blocks, are not yet divided."""
    total = ends[0] if len(ends) == 1 else [first + second for first, second in zip(*ends, strict=True)]
    own = {"pn": (ends[1][0], ends[1][1]), "ps": (ends[0][0], ends[0][1])} if len(ends) == 2 else {}
    return own | {"pns": (total[0], total[1]), "harm": (total[2], total[3]), "ace": (total[4], total[5])}

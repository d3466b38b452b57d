"""Tian and Pearl's bounds in floating point, for millions of 2 x 2 tables at once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cfinv.errors import CfinvError
from cfinv.report.phrases import IN_WORDS, tool
from cfinv.report.plotting import Figure, legend_below, subplots
from cfinv.report.results import Basis, Result
from cfinv.report.views import ReportTable, View
from estimators.partial_id.advice import MEANINGS
from estimators.partial_id.linear.estimands import TITLES
from estimators.partial_id.tian_pearl import Block, blocks, evidence, numerators

if TYPE_CHECKING:
    import pandas as pd

TOLERANCE = 1e-12
_NAMES = ("pn", "ps", "pns", "harm", "ace")
_CHUNK = 2**13  # strata at a time, so that every temporary array stays in the cache


class Ends(NamedTuple):
    """The identified sets of one quantity in many strata.

    Attributes:
        lower: each stratum's lower bound.
        upper: each stratum's upper bound.
    """

    lower: NDArray[np.float64]
    upper: NDArray[np.float64]


@dataclass(frozen=True)
class StratumBounds(Result):
    """Tian-Pearl bounds for each stratum. They are NaN where undefined, or not ``consistent``.

    Attributes:
        pn: the probability of necessity.
        ps: the probability of sufficiency.
        pns: the probability of both.
        harm: the probability that the treatment prevents the outcome.
        ace: the average causal effect.
        consistent: whether the stratum's tables fit the assumptions.
    """

    pn: Ends
    ps: Ends
    pns: Ends
    harm: Ends
    ace: Ends
    consistent: NDArray[np.bool_]

    basis = Basis.CERTIFIED

    def to_frame(self) -> "pd.DataFrame":
        """One row for each stratum."""
        import pandas as pd

        ends = {
            f"{name}_{end}": getattr(getattr(self, name), end).ravel()
            for name in _NAMES
            for end in Ends._fields
        }
        return pd.DataFrame(ends | {"consistent": self.consistent.ravel()})

    def view(self) -> View:
        medians = self.to_frame().median()
        rows = [(TITLES[name], medians[f"{name}_lower"], medians[f"{name}_upper"]) for name in _NAMES]
        strata, consistent = self.consistent.size, self.consistent.sum()
        return View(
            f"There are bounds for {consistent:,} of {strata:,} strata."
            + " The tables of the others contradict the assumptions." * bool(consistent < strata),
            [ReportTable("Medians over the strata", ["Quantity", "Lower", "Upper"], rows)],
            definitions=[
                "A stratum is one of the populations whose tables were given. Its bounds are the lowest and "
                "the highest value that its tables allow.",
                *(MEANINGS[name] for name in _NAMES),
            ],
            next_steps=[
                "`to_frame()` has the bounds of each stratum.",
                "These bounds ignore sampling noise. For confidence limits, give a stratum to "
                f"{tool('bounds')}.",
            ],
        )

    def plot(self) -> Figure:
        """How the ends of PN, PS and PNS are spread over the strata."""
        figure, axes = subplots(1, 3, size=(9, 3), sharey=True)
        for panel, name in zip(axes, _NAMES, strict=False):
            for end, values in getattr(self, name)._asdict().items():
                panel.stairs(*np.histogram(values, 25, (0, 1)), label=f"{end} bound", linewidth=1.5)
            panel.set_xlabel(IN_WORDS[name.upper()])
        axes[0].set_ylabel("Strata")
        axes[0].locator_params("y", integer=True)
        legend_below(figure, axes[-1])
        return figure


def tian_pearl(
    experimental: ArrayLike | None = None,
    observational: ArrayLike | None = None,
    *,
    monotone: bool = False,
    exogenous: bool = False,
) -> StratumBounds:
    """Tian-Pearl bounds on PN, PS, PNS, harm and the effect, for many 2 x 2 contingency tables at once.

    Index 1 is the treatment and the outcome. An inequality counts as violated beyond 1e-12. For one table,
    ``bounds`` gives exact fractions, confidence limits and the inequality itself.

    Args:
        experimental: counts or shares [..., x, y] from randomised trials.
        observational: the same from samples in which units chose the cause.
        monotone: assume that the treatment never prevents the outcome.
        exogenous: assume that nothing confounds the cause and the effect.

    Returns:
        Arrays of sharp bounds in floating point, shaped like the leading axes.

    References:
        Tian and Pearl (2000), Probabilities of Causation: Bounds and Identification.
    """
    given = [None if table is None else _tables(table) for table in (experimental, observational)]
    shapes = [table.shape for table in given if table is not None]
    if not shapes or shapes[0] != shapes[-1]:
        raise CfinvError("give experimental tables, observational tables, or both with the same shape")
    flat = [None if table is None else table.reshape(-1, 2, 2) for table in given]
    size = int(np.prod(shapes[0][:-2]))
    ends, consistent = np.empty((len(_NAMES), 2, size)), np.empty(size, bool)
    with np.errstate(invalid="ignore", divide="ignore"):
        for start in range(0, size, _CHUNK):
            part = slice(start, start + _CHUNK)
            trial, observed = (None if table is None else _cells_first(table[part]) for table in flat)
            consistent[part] = _fill(ends[..., part], trial, observed, monotone, exogenous)
    shaped = ends.reshape(len(_NAMES), 2, *shapes[0][:-2])
    pn, ps, pns, harm, ace = (Ends(*pair) for pair in shaped)
    return StratumBounds(pn, ps, pns, harm, ace, consistent.reshape(shapes[0][:-2]))


def _tables(data: ArrayLike) -> NDArray[Any]:
    try:
        tables = np.asarray(data)
        tables = tables if tables.dtype.kind in "iuf" else tables.astype(float)
    except (TypeError, ValueError) as error:
        raise CfinvError(f"the tables must be an array of numbers: {error}") from None
    if tables.shape[-2:] != (2, 2):
        raise CfinvError(f"the tables must have the shape [..., 2, 2], not {list(tables.shape)}")
    return tables


def _cells_first(tables: NDArray[Any]) -> NDArray[np.float64]:
    cells = np.ascontiguousarray(tables.transpose(1, 2, 0), float)
    if not (cells.min() >= 0 and cells.max() < np.inf):
        raise CfinvError("counts and shares must be finite and not negative")
    return cells


def _fill(out: NDArray[np.float64], trial: Any, observed: Any, monotone: bool, exogenous: bool) -> Any:
    """Write [quantity, end, stratum] to ``out``, and return which strata are consistent."""
    observed = trial if observed is None and exogenous else observed
    joint = None if observed is None else observed / observed.sum(axis=(0, 1))
    rates = np.full(2, np.nan) if trial is None else trial[:, 1] / (trial[:, 0] + trial[:, 1])
    excess = np.zeros(out.shape[-1])
    if exogenous:
        seen = observed[:, 1] / (observed[:, 0] + observed[:, 1])
        rates = seen if trial is None else np.where(np.isnan(rates), seen, rates)
        excess = np.fmax(*abs(rates - seen))
    parts = blocks(rates[1], rates[0], joint, exogenous)
    for block in parts:
        if monotone:
            excess = np.fmax(excess, block.b_low - block.a_high)
        excess = np.fmax(excess, -np.minimum(block.a_low, block.b_low))
        excess = np.fmax(excess, np.maximum(block.a_high, block.b_high) - block.mass)
    found = numerators([block.ends(monotone) for block in parts])
    if joint is None:
        found |= _unknown_choices(parts[0], found["pns"])
    denominators = {} if joint is None else evidence(*parts)
    for row, name in zip(out, _NAMES, strict=True):
        row[0], row[1] = found[name]
        if name in denominators:
            row /= np.where(denominators[name] > 0, denominators[name], np.nan)
        # This moves an end only by rounding error: a real violation makes it NaN below.
        row.clip(-1 if name == "ace" else 0, 1, out=row)
        np.minimum(row[0], row[1], out=row[0])
    consistent = ~(excess > TOLERANCE)
    if not consistent.all():
        out[..., ~consistent] = np.nan
    return consistent


def _unknown_choices(everyone: Block, helped: tuple[Any, Any]) -> dict[str, Any]:
    """PN and PS from a trial alone. Any possible kind of unit might be the only one to take the cause."""
    always = np.minimum(everyone.a_high, everyone.b_high)
    never = 1 - np.maximum(everyone.a_low, everyone.b_low)
    can_help = helped[1] > 0
    return {
        name: (
            np.where(others > 0, 0, np.where(can_help, 1, np.nan)),
            np.where(can_help, 1, np.where(others > 0, 0, np.nan)),
        )
        for name, others in (("pn", always), ("ps", never))
    }

"""The counterfactuals of some inputs, from swapped columns, a function or a causal model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, LimitError, listed
from cfinv.levels import check_same_rows
from cfinv.report.views import show
from estimators.counterfactuals.columns import with_values
from estimators.tabular.z_columns import combinations

_MOST_WORLDS = 200

Inputs = Any  # a table, or a list of texts or of anything else


@dataclass(frozen=True, eq=False)
class Worlds:
    """Some interventions, and the function that gives inputs under each of them.

    Attributes:
        names: What each is called.
        make: From inputs, their version in each world.
        shares: A distribution over the worlds, which is the same for every row.
        swapped: For a swap, the values that each column is set to.
    """

    names: Sequence[str]
    make: Callable[[Inputs], Sequence[Inputs]]
    shares: np.ndarray
    swapped: Mapping[Any, Sequence[Any]] = field(default_factory=dict)

    @classmethod
    def equally_likely(cls, names: Sequence[str], make: Callable[[Inputs], Sequence[Inputs]]) -> "Worlds":
        return cls(names, make, np.full(len(names), 1 / len(names)))


def read_worlds(
    swap: Any, counterfactuals: Any, levels: Any, table: pd.DataFrame | None, seed: int | None
) -> Worlds:
    """The worlds that the arguments describe.

    ``table`` supplies the values of a column that is only named. Without a ``seed``, a causal model must
    leave no doubt about a counterfactual.
    """
    is_model = hasattr(counterfactuals, "equations") and hasattr(counterfactuals, "noise")
    if levels is not None and (is_model or not callable(counterfactuals)):
        raise CfinvError("levels would be ignored: they are for a function counterfactuals(inputs, level)")
    if is_model:
        from estimators.counterfactuals.abduction import model_worlds

        return Worlds.equally_likely(*model_worlds(counterfactuals, swap, seed))
    if (swap is None) == (counterfactuals is None):
        raise CfinvError("give either swap, or counterfactuals: a function, a causal model or a table")
    if swap is not None:
        return _swapped(*_values(swap, table))
    if not callable(counterfactuals):
        if table is None:
            raise CfinvError("counterfactuals must be a function or a causal model, to serve new inputs")
        return Worlds.equally_likely(["counterfactual"], lambda rows: [_like(rows, counterfactuals)])
    if levels is None:
        return Worlds.equally_likely(["as given", "counterfactual"], _Rewriter(counterfactuals, None))
    if isinstance(levels, str) or len(levels) < 2:
        raise CfinvError(f"levels lists two values of Z or more, got {levels!r}")
    return Worlds.equally_likely(list(map(show, levels)), _Rewriter(counterfactuals, list(levels)))


def _values(swap: Any, table: pd.DataFrame | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The combinations of values to swap in, and their shares."""
    if isinstance(swap, Mapping):
        if any(np.ndim(each) != 1 for each in swap.values()):
            raise CfinvError("swap maps each column to a list of its values, as in {'sex': ['F', 'M']}")
        values = pd.DataFrame(product(*swap.values()), columns=list(swap))
        return values, np.ones(len(values)) / max(len(values), 1)
    if isinstance(swap, pd.Series | pd.DataFrame):
        return combinations(pd.DataFrame(swap))
    if table is None:
        raise CfinvError(
            f"the values of {swap!r} must be fixed up front; pass swap=train[{swap!r}], or a mapping to them"
        )
    return combinations(
        table[[columns.find(table.columns, each) for each in ([swap] if np.isscalar(swap) else swap)]]
    )


def _swapped(values: pd.DataFrame, shares: np.ndarray) -> Worlds:
    if not values.size:
        raise CfinvError("swap names no column, or no value")
    if len(values) > _MOST_WORLDS:
        raise LimitError(
            f"{listed(values.columns)} takes {len(values):,} values, and the limit is {_MOST_WORLDS}; "
            "list some, as in swap={'age': [25, 45, 65]}"
        )
    settings = values.to_dict("records")
    is_one_hot = values.shape[1] > 2 and values.isin([0, 1]).all(axis=None) and values.sum(axis=1).max() == 1
    shown = [{k: v for k, v in each.items() if not is_one_hot or v} or each for each in settings]
    names = [", ".join(f"{name} = {show(value)}" for name, value in each.items()) for each in shown]
    return Worlds(names, _Swapper(settings), shares, values.to_dict("list"))


@dataclass(frozen=True)
class _Swapper:
    settings: Sequence[Mapping[Any, Any]]

    def __call__(self, table: Inputs) -> list[pd.DataFrame]:
        if not isinstance(table, pd.DataFrame):
            raise CfinvError("swap needs a table; for texts, give a function as counterfactuals")
        own = {
            name: columns.find(table.columns, name) if columns.has(table.columns, name) else name
            for name in self.settings[0]
        }
        return [
            with_values(table, {own[name]: value for name, value in each.items()}) for each in self.settings
        ]


@dataclass(frozen=True)
class _Rewriter:
    function: Callable[..., Inputs]
    levels: Sequence[Any] | None

    def __call__(self, inputs: Inputs) -> list[Inputs]:
        if self.levels is None:
            return [inputs, _like(inputs, self.function(inputs.copy()))]
        return [_like(inputs, self.function(inputs.copy(), level)) for level in self.levels]


def _like(inputs: Inputs, given: Any) -> Inputs:
    """Counterfactuals, checked to have the inputs' form and rows."""
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(inputs):
        raise CfinvError(f"counterfactuals must give one for each of {len(inputs):,} rows, not {given!r:.60}")
    if not isinstance(inputs, pd.DataFrame):
        return list(given)
    if isinstance(given, np.ndarray) and given.shape == inputs.shape:
        given = pd.DataFrame(given, inputs.index, inputs.columns)
    if not isinstance(given, pd.DataFrame) or set(given.columns) != set(inputs.columns):
        raise CfinvError(f"counterfactuals must be a table with the columns {listed(inputs.columns)}")
    check_same_rows(table=inputs, counterfactuals=given)
    return given[list(inputs.columns)].set_axis(inputs.index)

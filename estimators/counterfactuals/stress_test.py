"""The stress test for tables: does a prediction change when a row's Z does?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.answers import Answers
from cfinv.errors import CfinvError, listed, unknown
from cfinv.gates import checked_share
from cfinv.levels import fold
from cfinv.stats import bounded_mean, flip_rate, probability_change
from estimators.counterfactuals.asking import answers_in, features_of, read_inputs, read_predictor
from estimators.counterfactuals.columns import differs
from estimators.counterfactuals.stress_result import ChangedRow, TableStress, WorldFlips
from estimators.counterfactuals.worlds import read_worlds
from estimators.tabular.fit_arguments import warn
from estimators.tabular.z_detection import detect_z

_AMONG = "rows that differ from a counterfactual"


def stress(
    predictor: Any,
    table: Any,
    *,
    swap: Any = None,
    counterfactuals: Any = None,
    levels: Sequence[Any] | None = None,
    tolerance: float = 0.0,
    cluster: str | None = None,
    examples: int = 5,
    seed: int = 0,
) -> TableStress:
    """A counterfactual stress test on a table: the share of rows whose predicted label changes with Z.

    A swap changes Z's own columns and nothing else, so it finds direct use of Z and misses proxies. A
    function or a causal model can also change what Z causes.

    Args:
        predictor: A fitted scikit-learn model, a function of the table, or a ``cfinv.Predictor``.
        table: A DataFrame, or a matrix, whose columns go by their positions.
        swap: The column to set to each of its values in turn; a list of columns, to set to each combination
            that occurs; or a mapping from columns to values. With a causal model, the variable to intervene
            on, which is by default its Z.
        counterfactuals: The counterfactual table; a function that makes it from the table, or from the table
            and a level; or an ``scm.SCM`` whose variables the columns are named after.
        levels: The levels of Z for such a function.
        tolerance: The share of these rows that may flip.
        cluster: The column that says which rows belong to one person, for the intervals.
        examples: How many of the worst rows to keep.
        seed: Where a causal model leaves a row's counterfactual in doubt, one is drawn with this seed.

    Returns:
        The flip rate and the mean change in probability, overall and in each world, with a verdict.

    References:
        Veitch, D'Amour, Yadlowsky and Eisenstein (2021), Counterfactual invariance to spurious correlations.
        Kusner, Loftus, Russell and Silva (2017), Counterfactual fairness.
    """
    checked_share(tolerance)
    rows = read_inputs(table)
    if not isinstance(rows, pd.DataFrame):
        raise CfinvError("the table must be a DataFrame or a matrix; for texts, use textexp.stress")
    model = read_predictor(predictor, None, isinstance(table, np.ndarray))
    worlds = read_worlds(swap, counterfactuals, levels, rows, seed)
    swapped = {columns.find(rows.columns, name): values for name, values in worlds.swapped.items()}
    warn(note for name, values in swapped.items() for note in _unseen(rows[name], values))
    edits = {
        name: (each, differs(rows, each)) for name, each in zip(worlds.names, worlds.make(rows), strict=True)
    }
    edits = {name: edit for name, edit in edits.items() if edit[1].any()}
    if not edits:
        raise CfinvError("no row differs from its counterfactual, so there is nothing to compare")
    clusters = None if cluster is None else columns.levels(rows, cluster).codes
    answers, scores, decisions = answers_in(model, [rows, *(each for each, _ in edits.values())])
    applied = np.array([cells.any(1) for _, cells in edits.values()])
    before, after = decisions[0], np.where(applied, decisions[1:], decisions[0])
    changes = probability_change(scores[0], scores[1:]) * applied

    def metrics(which: slice) -> dict[str, Any]:
        kept = applied[which].any(0)
        own = None if clusters is None else clusters[kept]
        return {
            "flip_rate": flip_rate(before[kept], after[which, kept], _AMONG, clusters=own),
            "mean_probability_change": bounded_mean(changes[which, kept].max(0), (0, 1), own),
        }

    severity = changes + (after != before)
    worst = [
        row
        for row in np.argsort(-severity.max(0), kind="stable")[: max(examples, 0)]
        if severity[:, row].any()
    ]
    shown = []
    for row in worst:
        world = int(severity[:, row].argmax())
        edited, changed = list(edits.values())[world]
        shown.append(_example(rows, edited, changed, answers, row, (world + 1) * len(rows) + row))
    return TableStress(
        model=model.name,
        rows=len(rows),
        tolerance=tolerance,
        **metrics(slice(None)),
        worlds=tuple(WorldFlips(name, **metrics(slice(at, at + 1))) for at, name in enumerate(edits)),
        is_swap=bool(swapped),
        unswapped=_unswapped(rows, list(swapped), features_of(model)) if swapped else (),
        constant_label=answers.classes[before[0]] if (decisions == before[0]).all() else None,
        examples=tuple(shown),
    )


def _unseen(cells: pd.Series, values: Sequence[Any]) -> list[str]:
    """A note on categories that no row has, since most models take a misspelt one without complaint."""
    if cells.dtype.kind != "O":
        return []
    seen = list(
        cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells.dropna().unique()
    )
    new = [each for each in dict.fromkeys(values) if pd.notna(each) and each not in seen]
    for each in new:
        if fold(each) in map(fold, seen):
            raise unknown(f"value of {cells.name}", each, seen)
    return [
        f"no row has {cells.name} = {listed(map(repr, new))}; its values are {listed(map(repr, seen))}"
    ] * bool(new)


def _unswapped(table: pd.DataFrame, swapped: list[Any], features: list[str] | None) -> tuple[Any, ...]:
    """The other columns that hold the swapped attribute, and that the model may read."""
    codes = table.groupby([table[name].to_numpy() for name in swapped], sort=False).ngroup()
    is_z = detect_z(table, {" ".join(map(str, swapped)): codes.fillna(-1).to_numpy(int)})[0]
    return tuple(
        name
        for name in table.columns[is_z].tolist()
        if name not in swapped and (features is None or columns.has(features, name))
    )


def _example(
    table: pd.DataFrame, edited: pd.DataFrame, changed: np.ndarray, answers: Answers, row: int, twin: int
) -> ChangedRow:
    """``twin`` is the place of the row's counterfactual among the answers."""
    label, other = answers.decisions[[row, twin]]
    cells = {
        str(table.columns[at]): (table.iat[row, at], edited.iat[row, at])
        for at in np.flatnonzero(changed[row])
    }
    return ChangedRow(
        int(row),
        cells,
        answers.classes[label],
        answers.classes[other],
        *answers.scores[[row, twin], label].tolist(),
    )
